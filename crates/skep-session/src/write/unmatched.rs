//! Keeps the keys of the rows that an upsert inserts, so that its commit can try them against newer rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{and, filter_record_batch, is_null};
use parking_lot::Mutex;
use skep_exec::runner::Consumer;

use crate::Result;

/// An upsert with more keys than this conflicts with every later write, and then runs again alone.
const MOST_BYTES: usize = 32 << 20;

/// The keys of one upsert.
pub(crate) struct Unmatched {
    /// Where its rows have the matched row's id, which the flags to delete and to insert follow.
    row_id: usize,
    /// How many columns at the end of its rows are the keys.
    keys: usize,
    /// The keys so far, and their size. There are none once that is too large.
    kept: Mutex<(Vec<RecordBatch>, usize)>,
}

impl Unmatched {
    /// For a table of `width` columns, its partition columns included.
    pub fn new(width: usize, keys: usize) -> Self {
        Self { row_id: width, keys, kept: Mutex::default() }
    }

    /// The keys, unless they were too many.
    pub fn keys(&self) -> Option<Vec<RecordBatch>> {
        let (batches, bytes) = &*self.kept.lock();
        (*bytes <= MOST_BYTES).then(|| batches.clone())
    }

    /// Keeps the keys of the new rows of `batch`, and gives it without the keys.
    fn take(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let first_key = batch.num_columns() - self.keys;
        let is_new = and(&is_null(batch.column(self.row_id))?, batch.column(self.row_id + 2).as_boolean())?;
        if is_new.true_count() > 0 {
            let keys = filter_record_batch(
                &batch.project(&Vec::from_iter(first_key..batch.num_columns()))?,
                &is_new,
            )?;
            let (batches, bytes) = &mut *self.kept.lock();
            *bytes += size_of::<RecordBatch>()
                + keys.columns().iter().map(Array::get_array_memory_size).sum::<usize>();
            batches.push(keys);
            if *bytes > MOST_BYTES {
                batches.clear();
            }
        }
        Ok(batch.project(&Vec::from_iter(0..first_key))?)
    }
}

/// Passes a write's rows on to `next`, after taking an upsert's keys from them.
pub(super) struct Tap<C> {
    pub unmatched: Option<Arc<Unmatched>>,
    pub next: C,
}

impl<C: Consumer> Consumer for Tap<C> {
    fn take(&mut self, batch: RecordBatch) -> Result<()> {
        match &self.unmatched {
            Some(unmatched) => self.next.take(unmatched.take(&batch)?),
            None => self.next.take(batch),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.next.finish()
    }
}
