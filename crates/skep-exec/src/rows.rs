//! A statement's result.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use skep_core::{Field, Form, HiveType};
use skep_values::{Builder, Tz, Value};

use crate::Result;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;
type Ending = Box<dyn FnOnce(bool) -> Result<()> + Send>;

/// The rows of a result, as they are computed. A query holds its snapshot and locks until the last batch
/// has been taken or this is dropped. Nothing follows an error.
pub struct Rows {
    columns: Vec<Field>,
    schema: SchemaRef,
    /// The zone that its instants are shown in.
    pub zone: Tz,
    changed: Option<u64>,
    batches: Option<Batches>,
    /// Told whether all went well.
    ending: Option<Ending>,
}

/// The Arrow schema that carries `columns` in `form`.
pub fn schema_of(columns: &[Field], form: Form) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(|column| column.to_arrow(form)).collect::<Vec<_>>()))
}

/// A batch of `rows`, each of which has a value for every column.
pub fn batch_of(columns: &[Field], form: Form, rows: &[Vec<Value<'_>>]) -> Result<RecordBatch> {
    let array = |(index, column): (usize, &Field)| {
        Builder::collect(&column.ty, form, rows.iter().map(|row| row[index].clone()))
    };
    let arrays = columns.iter().enumerate().map(array).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(schema_of(columns, form), arrays, &options)?)
}

impl Rows {
    /// The rows of `batches`, which have `columns`.
    pub fn new(
        columns: Vec<Field>,
        form: Form,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        let schema = schema_of(&columns, form);
        Self { columns, schema, zone: Tz::UTC, changed: None, batches: Some(Box::new(batches)), ending: None }
    }

    /// The result of a statement that has none.
    pub fn none() -> Self {
        Self::new(Vec::new(), Form::Query, std::iter::empty())
    }

    /// The result of a statement that changed so many rows.
    pub fn of_change(rows: u64) -> Self {
        let mut result = Self::none();
        result.changed = Some(rows);
        result
    }

    /// A result that is already in memory.
    pub fn of_values(columns: Vec<Field>, form: Form, rows: &[Vec<Value<'_>>]) -> Result<Self> {
        let batch = batch_of(&columns, form, rows)?;
        Ok(Self::new(columns, form, (!rows.is_empty()).then_some(Ok(batch)).into_iter()))
    }

    /// Rows whose columns are all strings.
    pub fn of_text<const N: usize>(
        names: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result<Self> {
        let rows: Vec<_> =
            rows.into_iter().map(|row| row.map(|text| Value::Text(text.into())).to_vec()).collect();
        Self::of_values(names.map(|name| Field::new(name, HiveType::String)).to_vec(), Form::Query, &rows)
    }

    /// Calls `ending` once, with whether the rows ended without an error.
    pub fn on_end(mut self, ending: impl FnOnce(bool) -> Result<()> + Send + 'static) -> Self {
        self.ending = Some(Box::new(ending));
        self
    }

    /// The columns. A statement without a result has none.
    pub fn columns(&self) -> &[Field] {
        &self.columns
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The zone to show instants in.
    pub fn zone(&self) -> Tz {
        self.zone
    }

    /// How many rows a write inserted, updated or deleted.
    pub fn changed(&self) -> Option<u64> {
        self.changed
    }

    /// Gives a plan's batch the user's column names, and the one Arrow type that each Hive type has.
    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let array = |(array, field): (&ArrayRef, &FieldRef)| match array.data_type() == field.data_type() {
            true => Ok(array.clone()),
            false => arrow::compute::cast(array, field.data_type()),
        };
        let arrays = batch.columns().iter().zip(self.schema.fields()).map(array).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }

    fn end(&mut self, well: bool) -> Result<()> {
        self.batches = None;
        self.ending.take().map_or(Ok(()), |ending| ending(well))
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.batches.as_mut()?.next().map(|batch| self.conform(&batch?)) {
            Some(Ok(batch)) => Some(Ok(batch)),
            // A reader that has lapsed finds files missing. The lapse is the cause to name.
            Some(Err(error)) => Some(Err(self.end(false).err().unwrap_or(error))),
            None => self.end(true).err().map(Err),
        }
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        // No one is left to tell, and the next statement of an open transaction finds out for itself.
        self.end(true).ok();
    }
}

impl std::fmt::Debug for Rows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rows").field("columns", &self.columns).finish_non_exhaustive()
    }
}
