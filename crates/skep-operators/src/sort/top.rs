//! Passes over the rows that cannot be among the first few.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;

use super::order::{Order, arrange};
use crate::batch::compacted;
use crate::{Result, Run, Stream, stream, used_bytes};

/// Some of the rows of `input`, among which are its first `count` in `order`.
pub(super) fn candidates(run: &Run, order: &Arc<Order>, count: usize, mut input: Stream) -> Stream {
    let mut top = Top {
        run: run.clone(),
        order: order.clone(),
        count,
        held: Vec::new(),
        rows: 0,
        bytes: 0,
        cutoff: None,
    };
    stream::later(move || {
        while let Some(batch) = input.next() {
            top.add(&batch?)?;
            // Rows this large are left to the sort, which can spill them.
            if top.bytes > top.run.work_bytes() {
                return Ok(Box::new(stream::of(top.held).chain(input)));
            }
        }
        top.trim()?;
        Ok(stream::of(top.held))
    })
}

struct Top {
    run: Run,
    order: Arc<Order>,
    count: usize,
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    /// The key of the last of the best rows so far, once there are enough.
    cutoff: Option<Vec<ArrayRef>>,
}

impl Top {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let better = match &self.cutoff {
            Some(cutoff) => filter_record_batch(batch, &self.before(batch, cutoff)?)?,
            None => batch.clone(),
        };
        self.hold(&better)?;
        if self.rows > 2 * self.count + 256 || self.bytes > self.run.work_bytes() {
            self.trim()?;
        }
        Ok(())
    }

    fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            self.rows += batch.num_rows();
            self.bytes += used_bytes(batch);
            self.held.push(compacted(batch)?);
        }
        Ok(())
    }

    /// Which rows of `batch` come before `cutoff`.
    fn before(&self, batch: &RecordBatch, cutoff: &[ArrayRef]) -> Result<BooleanArray> {
        let keys = self.order.values(batch)?;
        let columns = keys.iter().zip(cutoff).zip(&self.order.options);
        let comparators = columns.map(|((key, last), options)| make_comparator(key, last, *options));
        let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
        let is_before = |row| {
            let mut orderings = comparators.iter().map(|compare| compare(row, 0));
            orderings.find(|ordering| ordering.is_ne()) == Some(Ordering::Less)
        };
        Ok(BooleanArray::new(BooleanBuffer::collect_bool(batch.num_rows(), is_before), None))
    }

    /// Keeps only the first `count` of the rows held.
    fn trim(&mut self) -> Result<()> {
        if self.rows <= self.count {
            return Ok(());
        }
        let held = std::mem::take(&mut self.held);
        let mut keys = self.order.no_keys();
        held.iter().try_for_each(|batch| self.order.add_keys(&mut keys, batch))?;
        self.rows = 0;
        self.bytes = 0;
        let run = self.run.clone();
        arrange(&run, &held, keys, |batch| {
            self.hold(&batch.slice(0, batch.num_rows().min(self.count - self.rows)))
        })?;
        if let Some(last) = self.held.last() {
            self.cutoff = Some(self.order.values(&last.slice(last.num_rows() - 1, 1))?);
        }
        Ok(())
    }
}
