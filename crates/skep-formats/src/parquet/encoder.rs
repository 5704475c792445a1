//! Turns batches into the bytes of one Parquet file, whose types are fixed.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, ConvertedType, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};
use skep_core::{Field, Form, HiveType, Precision};
use skep_values::{Cast, Strictness, Tz, ValueError, export, map_scalars};

use super::schema::with_leaves;
use super::{int96, origin};
use crate::Result;

/// Whose reader the file must suit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Current,
    /// It reads timestamps only as INT96, and decimals only as fixed bytes.
    Hive3,
}

/// How a column stores its timestamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TimeType {
    Micros,
    Nanos,
    Int96,
}

pub(super) struct Encoder {
    writer: ArrowWriter<Vec<u8>>,
    schema: SchemaRef,
    fields: Vec<Field>,
    time_types: Vec<TimeType>,
    dialect: Dialect,
}

impl Encoder {
    pub fn new(
        fields: &[Field],
        time_types: Vec<TimeType>,
        codec: Compression,
        dialect: Dialect,
    ) -> Result<Self> {
        let mut arrow_fields = Vec::new();
        for (field, time_type) in fields.iter().zip(&time_types) {
            let empty =
                as_stored(&new_empty_array(&field.ty.to_arrow(Form::Query)), field, *time_type, dialect)?;
            arrow_fields.push(ArrowField::new(&field.name, empty.data_type().clone(), true));
        }
        let schema = Arc::new(Schema::new(arrow_fields));
        let mut stored = ArrowSchemaConverter::new().with_coerce_types(true).convert(&schema)?;
        if dialect == Dialect::Hive3 {
            stored = with_decimals_as_bytes(&stored)?;
        }
        // Without these marks Hive takes early dates to be hybrid, and INT96 to come from its own zone.
        let marks =
            [(origin::PROLEPTIC_DATES, "true"), (origin::TIME_ZONE, "UTC"), (origin::LEGACY_ZONES, "false")];
        let for_hive_3 = (dialect == Dialect::Hive3).then_some((origin::PROLEPTIC_INT96, "true"));
        let marks = marks
            .into_iter()
            .chain(for_hive_3)
            .map(|(key, value)| KeyValue::new(key.to_owned(), value.to_owned()));
        let settings = WriterProperties::builder()
            .set_compression(codec)
            .set_coerce_types(true)
            .set_key_value_metadata(Some(marks.collect()))
            .build();
        let options = ArrowWriterOptions::new()
            .with_properties(settings)
            .with_parquet_schema(stored)
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
        Ok(Self { writer, schema, fields: fields.to_vec(), time_types, dialect })
    }

    pub fn time_types(&self) -> &[TimeType] {
        &self.time_types
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().zip(&self.fields).zip(&self.time_types);
        let arrays =
            columns.map(|((array, field), time_type)| as_stored(array, field, *time_type, self.dialect));
        let batch = RecordBatch::try_new(self.schema.clone(), arrays.collect::<Result<_>>()?);
        Ok(self.writer.write(&batch.map_err(ValueError::from)?)?)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.writer.memory_size() + self.writer.inner().capacity()
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }

    /// Takes the bytes that are ready.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.writer.inner_mut())
    }

    /// Ends the file, and gives the rest of it.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        if !self.time_types.contains(&TimeType::Int96) {
            return Ok(self.writer.into_inner()?);
        }
        // Arrow's own footer calls INT96 fixed bytes, so the file ends with another in its place.
        self.flush()?;
        self.writer.sync().map_err(parquet::errors::ParquetError::from)?;
        let mut rest = self.take();
        let footer = with_int96(&self.writer.close()?)?;
        ParquetMetaDataWriter::new(&mut rest, &footer).finish()?;
        Ok(rest)
    }
}

/// `array`, in either form, as Arrow is to write it.
fn as_stored(array: &ArrayRef, field: &Field, time_type: TimeType, dialect: Dialect) -> Result<ArrayRef> {
    let ty = &field.ty;
    let array = if *array.data_type() == ty.to_arrow(Form::Query) {
        array.clone()
    } else {
        Cast { strictness: Strictness::Strict, zone: Tz::UTC }.array(array, ty, ty, Form::Query)?
    };
    match time_type {
        TimeType::Micros => Ok(export(&array, ty, Precision::Micros)?),
        TimeType::Nanos => Ok(export(&array, ty, Precision::Nanos)?),
        TimeType::Int96 => map_scalars(&array, ty, &mut |scalars, ty| match ty {
            HiveType::Timestamp => int96::encode(scalars, &field.name, dialect),
            _ => Ok(scalars.clone()),
        }),
    }
}

fn with_decimals_as_bytes(schema: &SchemaDescriptor) -> ParquetResult<SchemaDescriptor> {
    with_leaves(schema, |leaf| {
        let info = leaf.get_basic_info();
        if info.converted_type() != ConvertedType::DECIMAL {
            return None;
        }
        let largest = skep_core::POWERS_OF_TEN[leaf.get_precision() as usize] - 1;
        let bits_with_sign = i128::BITS - largest.leading_zeros() + 1;
        let bytes = Type::primitive_type_builder(leaf.name(), Physical::FIXED_LEN_BYTE_ARRAY)
            .with_length(bits_with_sign.div_ceil(8) as i32)
            .with_logical_type(info.logical_type_ref().cloned())
            .with_precision(leaf.get_precision())
            .with_scale(leaf.get_scale());
        Some(bytes)
    })
}

/// `footer` with its disguised columns declared as INT96, and with no page indexes.
fn with_int96(footer: &ParquetMetaData) -> ParquetResult<ParquetMetaData> {
    let file = footer.file_metadata();
    let schema = Arc::new(int96::revealed(file.schema_descr())?);
    let mut groups = Vec::new();
    for group in footer.row_groups() {
        let chunks =
            group.columns().iter().zip(schema.columns()).map(|(chunk, column)| chunk_of(chunk, column));
        let group = RowGroupMetaData::builder(schema.clone())
            .set_num_rows(group.num_rows())
            .set_total_byte_size(group.total_byte_size())
            .set_column_metadata(chunks.collect::<ParquetResult<_>>()?);
        groups.push(group.build()?);
    }
    let software = file.created_by().map(str::to_owned);
    let marks = file.key_value_metadata().cloned();
    let file = FileMetaData::new(file.version(), file.num_rows(), software, marks, schema, None);
    Ok(ParquetMetaData::new(file, groups))
}

fn chunk_of(chunk: &ColumnChunkMetaData, column: &ColumnDescPtr) -> ParquetResult<ColumnChunkMetaData> {
    let declared = ColumnChunkMetaData::builder(column.clone())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_compression(chunk.compression())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_data_page_offset(chunk.data_page_offset())
        .set_dictionary_page_offset(chunk.dictionary_page_offset());
    // The order of INT96's bytes is not that of its values.
    match chunk.statistics().filter(|_| column.physical_type() != Physical::INT96) {
        Some(statistics) => declared.set_statistics(statistics.clone()).build(),
        None => declared.build(),
    }
}
