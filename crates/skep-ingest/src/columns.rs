//! Gives a stream's rows the table's columns, and sorts them into partitions.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::take_record_batch;
use arrow::row::{RowConverter, SortField};
use skep_binder::Binder;
use skep_core::{Field, Form};
use skep_exec::partition;
use skep_exec::scan::NoTables;
use skep_functions::{PlanError, suggestion};
use skep_metastore::Table;
use skep_session::{Context, Error, Result, target};
use skep_values::{Value, import};

use crate::stream::ACTION;

/// The table's columns and then its partition columns, each with the form in which a stream holds it.
pub(crate) fn of_table(table: &Table) -> Vec<(Field, Form)> {
    let fields = table.fields().into_iter().chain(partition::fields(table));
    fields.map(|field| (field, Form::Query)).collect()
}

/// Rows of all the table's columns, from a batch that names some of them.
pub(crate) fn of_batch(cx: &Context<'_>, table: &Table, rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = of_table(table);
    let mut given = vec![None; columns.len()];
    for (field, array) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let name = field.name().to_lowercase();
        let Some(index) = columns.iter().position(|(column, _)| column.name == name) else {
            let hint = suggestion(&name, columns.iter().map(|(column, _)| column.name.as_str()));
            return Err(Error::refused(ACTION, &table.name, format!("it has no column {name}{hint}")));
        };
        let (column, form) = &columns[index];
        let array = import(array, &column.ty, *form, cx.env.zone)
            .map_err(|source| PlanError::Store { column: name.clone(), source })?;
        if given[index].replace(array).is_some() {
            return Err(Error::refused(ACTION, &table.name, format!("column {name} is given twice")));
        }
    }
    let column = |(array, (field, form)): (Option<ArrayRef>, &(Field, Form))| {
        let absent = BooleanArray::from(vec![array.is_none(); rows.num_rows()]);
        (array.unwrap_or_else(|| new_null_array(&field.ty.to_arrow(*form), rows.num_rows())), absent)
    };
    let (arrays, absent): (Vec<_>, Vec<_>) = given.into_iter().zip(&columns).map(column).unzip();
    with_defaults(cx, table, &arrays, &absent)
}

/// The rows of `arrays`, with each column's default where it is `absent`.
pub(crate) fn with_defaults(
    cx: &Context<'_>,
    table: &Table,
    arrays: &[ArrayRef],
    absent: &[BooleanArray],
) -> Result<RecordBatch> {
    let mut filled = Vec::new();
    for ((column, array), absent) in target(table).columns.into_iter().zip(arrays).zip(absent) {
        let array = match column.default.is_some() && absent.true_count() > 0 {
            true => {
                let default = Binder::new(&mut NoTables, cx.env.clone()).bind_default(&column)?;
                let rows = RecordBatch::try_from_iter([("", array.clone())])?;
                zip(absent, &default.evaluate_on(&rows)?, array)?
            }
            false => array.clone(),
        };
        filled.push((column.field.name, array, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(filled)?)
}

/// Each partition that has some of `rows`, and those rows without the partition columns.
pub(crate) fn by_partition(
    cx: &Context<'_>,
    table: &Table,
    rows: &RecordBatch,
) -> Result<Vec<(String, RecordBatch)>> {
    let (stored, keys) = (rows.project(&Vec::from_iter(0..table.columns.len()))?, partition::fields(table));
    let values = &rows.columns()[table.columns.len()..];
    if keys.is_empty() {
        return Ok(vec![(String::new(), stored)]);
    }
    let converter =
        RowConverter::new(values.iter().map(|array| SortField::new(array.data_type().clone())).collect())?;
    let (encoded, mut groups) = (converter.convert_columns(values)?, HashMap::<_, Vec<u32>>::new());
    encoded.iter().zip(0..).for_each(|(key, row)| groups.entry(key).or_default().push(row));
    let partition = |group: Vec<u32>| {
        let values =
            values.iter().zip(&keys).map(|(array, key)| Value::at(array, &key.ty, group[0] as usize));
        let name = partition::name_of_row(&cx.remarks, &keys, values.collect());
        let is_all = group.len() == rows.num_rows();
        Ok((
            name,
            if is_all { stored.clone() } else { take_record_batch(&stored, &UInt32Array::from(group))? },
        ))
    };
    groups.into_values().map(partition).collect()
}

/// Roughly the memory that holding `rows` takes.
pub(crate) fn memory_of(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|array| array.get_array_memory_size()).sum()
}
