//! Gathers the rows of a text file into batches.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use skep_core::{Field, Form};
use skep_values::{Builder, Cast, Strictness, Tz, ValueError};

use crate::{Batches, Remarks, Result};

pub(crate) const BATCH_ROWS: usize = 8192;

/// What to read from a file.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The table's columns.
    pub fields: Vec<Field>,
    /// The positions of the columns wanted, each with its form.
    pub wanted: Vec<(usize, Form)>,
    /// The zone of times that name none.
    pub zone: Tz,
    /// Where to count what was wrong but could be read past.
    pub remarks: Remarks,
}

impl Reading {
    pub(crate) fn cast(&self, strictness: Strictness) -> Cast {
        Cast { strictness, zone: self.zone }
    }

    pub(crate) fn batch(&self, columns: Vec<arrow::array::ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let fields: Vec<_> =
            self.wanted.iter().map(|(index, form)| self.fields[*index].to_arrow(*form)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)
            .map_err(ValueError::from)?)
    }

    /// Calls `row` until it says that there are no more. Each call adds a value to each builder.
    pub(crate) fn batches(
        self,
        mut row: impl FnMut(&Self, &mut [Builder]) -> Result<bool> + Send + 'static,
    ) -> Batches {
        let mut done = false;
        Box::new(std::iter::from_fn(move || {
            let mut next = || {
                let mut builders: Vec<_> = self
                    .wanted
                    .iter()
                    .map(|(index, form)| Builder::new(&self.fields[*index].ty, *form))
                    .collect();
                let mut rows = 0;
                while !done && rows < BATCH_ROWS {
                    done = true;
                    done = !row(&self, &mut builders)?;
                    rows += usize::from(!done);
                }
                let columns =
                    builders.into_iter().map(Builder::finish).collect::<std::result::Result<_, _>>()?;
                (rows > 0).then(|| self.batch(columns, rows)).transpose()
            };
            next().transpose()
        }))
    }
}
