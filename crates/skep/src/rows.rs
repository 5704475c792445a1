//! A statement's result.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use skep_core::{Field, Precision};
use skep_values::{Style, Value, export, exported_type};

use crate::{Error, Result};

/// A result's batches, computed as they are taken. A query holds its snapshot and its locks until the last
/// has been taken or this is dropped.
#[derive(Debug)]
pub struct Rows {
    rows: skep_session::Rows,
    precision: Precision,
    schema: SchemaRef,
    has_failed: bool,
}

/// The schema in which the library gives `columns`.
pub(crate) fn exported_schema<'a>(
    columns: impl IntoIterator<Item = &'a Field>,
    precision: Precision,
) -> SchemaRef {
    let field = |column: &Field| ArrowField::new(&column.name, exported_type(&column.ty, precision), true);
    Arc::new(Schema::new(columns.into_iter().map(field).collect::<Vec<_>>()))
}

impl Rows {
    pub(crate) fn new(rows: skep_session::Rows, precision: Precision) -> Self {
        let schema = exported_schema(rows.columns(), precision);
        Self { rows, precision, schema, has_failed: false }
    }

    /// The schema of every batch. It has no fields if the statement has no result.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Each column's Hive type, such as `varchar(10)`.
    pub fn hive_types(&self) -> Vec<String> {
        self.rows.columns().iter().map(|column| column.ty.to_string()).collect()
    }

    /// How many rows the statement inserted, updated or deleted, if it is a write.
    pub fn changed(&self) -> Option<u64> {
        self.rows.changed()
    }

    /// Runs the statement to its end, and gives the number of rows that it changed.
    pub(crate) fn finish(mut self) -> Result<u64> {
        self.rows.try_for_each(|batch| batch.map(drop)).map_err(Error::new)?;
        Ok(self.changed().unwrap_or(0))
    }

    /// Takes all the remaining rows, with each value as Hive prints it, and so with every digit.
    pub fn into_text(self) -> Result<Vec<Vec<String>>> {
        let (columns, zone, mut rows) = (self.rows.columns().to_vec(), self.rows.zone(), Vec::new());
        for batch in self.rows {
            let batch = batch.map_err(Error::new)?;
            let cells = columns.iter().zip(batch.columns());
            let row = |row| {
                cells
                    .clone()
                    .map(|(column, array)| {
                        Value::at(array, &column.ty, row).to_text(&column.ty, Style::Hive, zone)
                    })
                    .collect()
            };
            rows.extend((0..batch.num_rows()).map(row));
        }
        Ok(rows)
    }

    /// `batch` with Arrow's own types for timestamps and intervals.
    fn exported(&self, batch: &RecordBatch) -> skep_session::Result<RecordBatch> {
        let columns = batch.columns().iter().zip(self.rows.columns());
        let arrays = columns.map(|(array, column)| export(array, &column.ty, self.precision));
        let arrays = arrays.collect::<skep_values::Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let batch = self.rows.next()?.and_then(|batch| self.exported(&batch));
        self.has_failed = batch.is_err();
        Some(batch.map_err(Error::new))
    }
}
