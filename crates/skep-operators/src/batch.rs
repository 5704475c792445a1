//! Making, measuring and rearranging batches.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, RecordBatchOptions, UInt32Array, make_array,
};
use arrow::compute::{cast, concat, interleave, take};
use arrow::datatypes::{ByteViewType, DataType, Field, Schema, SchemaRef};

use crate::{BATCH_BYTES, BATCH_ROWS, Result, Stream, stream};

/// A schema whose fields have `types`, and their places for names.
pub(crate) fn schema_of(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let field = |(place, ty): (usize, DataType)| Field::new(place.to_string(), ty, true);
    Arc::new(Schema::new(Vec::from_iter(types.into_iter().enumerate().map(field))))
}

/// The batch of `columns`. Nested types that differ from the schema's in names or in nullability are brought into line.
pub(crate) fn assemble(schema: &SchemaRef, mut columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    for (column, field) in columns.iter_mut().zip(schema.fields()) {
        if column.data_type() != field.data_type() {
            *column = cast(column, field.data_type())?;
        }
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// The rows of `batch` at `places`.
pub(crate) fn take_rows(batch: &RecordBatch, places: &UInt32Array) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| take(column, places, None));
    assemble(batch.schema_ref(), columns.collect::<Result<_, _>>()?, places.len())
}

/// The rows at `places`, each of which is a batch and a row of it. There is at least one batch.
pub(crate) fn gather(batches: &[RecordBatch], places: &[(usize, usize)]) -> Result<RecordBatch> {
    if let [only] = batches {
        return take_rows(only, &UInt32Array::from_iter_values(places.iter().map(|(_, row)| *row as u32)));
    }
    let columns = (0..batches[0].num_columns()).map(|column| interleave(&column_of(batches, column), places));
    assemble(batches[0].schema_ref(), columns.collect::<Result<_, _>>()?, places.len())
}

/// All of `batches` as one. There is at least one.
pub(crate) fn join_up(batches: &[RecordBatch]) -> Result<RecordBatch> {
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    let columns = (0..batches[0].num_columns()).map(|column| concat(&column_of(batches, column)));
    assemble(batches[0].schema_ref(), columns.collect::<Result<_, _>>()?, rows)
}

fn column_of(batches: &[RecordBatch], column: usize) -> Vec<&dyn Array> {
    batches.iter().map(|batch| batch.column(column).as_ref()).collect()
}

/// How many rows make a batch, where `rows` of them take `bytes`.
pub(crate) fn rows_per_batch(rows: usize, bytes: usize) -> usize {
    (BATCH_BYTES.saturating_mul(rows) / bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// `batch` in slices of the usual size.
pub(crate) fn sliced(batch: RecordBatch) -> Stream {
    let rows = batch.num_rows();
    let step = rows_per_batch(rows, used_bytes(&batch));
    stream::of((0..rows).step_by(step).map(move |start| batch.slice(start, step.min(rows - start))))
}

/// The memory that the rows of `batch` need. Its buffers may hold more.
pub fn used_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| array_bytes(column)).sum()
}

fn array_bytes(array: &dyn Array) -> usize {
    match array.data_type() {
        DataType::Utf8View => view_bytes(array.as_string_view()),
        DataType::BinaryView => view_bytes(array.as_binary_view()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|member| array_bytes(member)).sum(),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            repeated_bytes(list.value_offsets(), list.values())
        }
        DataType::Map(..) => repeated_bytes(array.as_map().value_offsets(), array.as_map().entries()),
        ty => match ty.primitive_width() {
            Some(width) => array.len() * width,
            None => {
                array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size())
            }
        },
    }
}

fn view_bytes<T: ByteViewType>(array: &GenericByteViewArray<T>) -> usize {
    let outside = if array.data_buffers().is_empty() { 0 } else { array.total_buffer_bytes_used() };
    size_of::<u128>() * array.len() + outside
}

fn repeated_bytes(offsets: &[i32], elements: &dyn Array) -> usize {
    let first = offsets[0] as usize;
    let end = offsets[offsets.len() - 1] as usize;
    size_of_val(offsets) + array_bytes(&elements.slice(first, end - first))
}

/// `batch`, keeping little alive that its rows do not need. A slice, or text that was filtered, may point into far
/// larger buffers.
pub(crate) fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact_column = |column: &ArrayRef| {
        let needed = array_bytes(column);
        if column.get_buffer_memory_size() <= needed + needed / 2 + 256 {
            return Ok(column.clone());
        }
        if matches!(column.data_type(), DataType::Utf8View | DataType::BinaryView) && has_text_outside(column)
        {
            return without_unused_text(column.clone());
        }
        let every_row = UInt32Array::from_iter_values(0..column.len() as u32);
        without_unused_text(take(column, &every_row, None)?)
    };
    let columns = batch.columns().iter().map(compact_column).collect::<Result<_>>()?;
    assemble(batch.schema_ref(), columns, batch.num_rows())
}

fn has_text_outside(views: &dyn Array) -> bool {
    array_bytes(views) > size_of::<u128>() * views.len()
}

fn without_unused_text(array: ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        ty if ty.is_nested() => {
            let data = array.to_data();
            let compact_child = |child| Ok(without_unused_text(make_array(child))?.into_data());
            let children = data.child_data().iter().cloned().map(compact_child).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array,
    })
}
