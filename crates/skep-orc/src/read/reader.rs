//! Reads a whole file as record batches.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use skep_core::storage::FileReader;

use super::{Column, ColumnReader, Stripe, Tail};
use crate::{BATCH_ROWS, Predicate, Result};

/// Consecutive rows of a file.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The position in the file of the first.
    pub first_row: u64,
    /// Their values.
    pub rows: RecordBatch,
}

/// An iterator over the batches of a file. It ends after its first error.
pub struct Reader {
    file: Arc<dyn FileReader>,
    tail: Arc<Tail>,
    columns: Vec<Column>,
    schema: SchemaRef,
    predicate: Predicate,
    stripes: Range<usize>,
    readers: Vec<ColumnReader>,
    runs: VecDeque<Range<u64>>,
}

impl Reader {
    /// Reads `columns` from every row of `file`.
    pub fn new(file: Arc<dyn FileReader>, tail: Arc<Tail>, columns: Vec<Column>) -> Self {
        Self {
            schema: Arc::new(Schema::new(columns.iter().map(Column::to_arrow).collect::<Vec<_>>())),
            stripes: 0..tail.stripes().len(),
            predicate: Predicate::TRUE,
            readers: Vec::new(),
            runs: VecDeque::new(),
            file,
            tail,
            columns,
        }
    }

    /// Skips the stripes and row groups in which no row satisfies `predicate`, over the reader's columns.
    pub fn with_predicate(self, predicate: Predicate) -> Self {
        Self { predicate, ..self }
    }

    /// The columns of every batch.
    pub fn fields(&self) -> Vec<skep_core::Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(run) = self.runs.pop_front() {
                let end = run.end.min(run.start + BATCH_ROWS as u64);
                if end < run.end {
                    self.runs.push_front(end..run.end);
                }
                let arrays = self.readers.iter_mut().map(|reader| reader.read(run.start..end, None));
                let options = RecordBatchOptions::new().with_row_count(Some((end - run.start) as usize));
                let rows = RecordBatch::try_new_with_options(
                    self.schema.clone(),
                    arrays.collect::<Result<_>>()?,
                    &options,
                );
                return Ok(Some(Batch {
                    first_row: run.start,
                    rows: rows.expect("columns decode to their own types"),
                }));
            }
            let Some(index) = self.stripes.next() else { return Ok(None) };
            if self.tail.may_match(&self.predicate, &self.columns, Some(index)) {
                let stripe = Stripe::open(self.file.clone(), self.tail.clone(), index)?;
                self.runs = stripe.select(&self.predicate, &self.columns)?.into();
                self.readers =
                    self.columns.iter().map(|column| ColumnReader::new(&stripe, column.clone())).collect();
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().inspect_err(|_| (self.stripes, self.runs) = Default::default()).transpose()
    }
}
