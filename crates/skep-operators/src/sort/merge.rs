//! Merges sorted runs. Of rows that tie, those of an earlier run come first.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::row::Rows;

use super::Order;
use crate::batch::{gather, rows_per_batch};
use crate::memory::{Reservation, Spool};
use crate::{Result, Run, Stream, stream};

/// The most runs that are merged at once.
const MOST_RUNS: usize = 128;

/// The rows of `runs` in order. A batch of each run is in memory, so many runs take several passes.
pub(super) fn merge(run: &Run, order: &Arc<Order>, mut runs: Vec<Spool>) -> Result<Stream> {
    loop {
        let largest = runs.iter().map(Spool::largest_batch).max().unwrap_or(0);
        let at_once = (run.work_bytes() / (2 * largest + 1)).clamp(2, MOST_RUNS);
        if runs.len() <= at_once * run.threads().min(2) {
            return merge_at_once(run, order, runs);
        }
        let mut groups = Vec::new();
        while !runs.is_empty() {
            groups.push(Vec::from_iter(runs.drain(..at_once.min(runs.len()))));
        }
        runs = run.each(groups, |group| Spool::of_stream(run, merge_at_once(run, order, group)?))?;
    }
}

fn merge_at_once(run: &Run, order: &Arc<Order>, mut runs: Vec<Spool>) -> Result<Stream> {
    if runs.len() <= 1 {
        return Ok(runs.pop().unwrap_or_default().stream(run));
    }
    let mut counted = run.reserve();
    counted.resize(runs.iter().map(|spool| 2 * spool.largest_batch()).sum());
    let step = rows_per_batch(runs.iter().map(Spool::rows).sum(), runs.iter().map(Spool::bytes).sum());
    let mut merge =
        Merge { order: order.clone(), step, heap: Vec::new(), cursors: Vec::new(), _counted: counted };
    for spool in runs {
        let mut rest = spool.stream(run);
        if let Some(batch) = rest.next().transpose()? {
            merge.heap.push(merge.cursors.len());
            merge.cursors.push(Cursor { keys: keys_of(order, &batch)?, batch, row: 0, place: 0, rest });
        }
    }
    (0..merge.heap.len() / 2).rev().for_each(|at| merge.sift_down(at));
    Ok(stream::from_fn(move || merge.next()))
}

fn keys_of(order: &Order, batch: &RecordBatch) -> Result<Rows> {
    let mut keys = order.no_keys();
    order.add_keys(&mut keys, batch)?;
    Ok(keys)
}

/// The next row of a run.
struct Cursor {
    batch: RecordBatch,
    keys: Rows,
    row: usize,
    /// The place of `batch` among those that the next output draws on.
    place: usize,
    rest: Stream,
}

struct Merge {
    order: Arc<Order>,
    /// How many rows make a batch.
    step: usize,
    cursors: Vec<Cursor>,
    /// The cursors that have rows left, as a heap with the least on top.
    heap: Vec<usize>,
    _counted: Reservation,
}

impl Merge {
    #[inline]
    fn is_before(&self, one: usize, other: usize) -> bool {
        let key = |at: usize| {
            let cursor = &self.cursors[self.heap[at]];
            (cursor.keys.row(cursor.row), self.heap[at])
        };
        key(one) < key(other)
    }

    fn sift_down(&mut self, mut at: usize) {
        loop {
            let mut child = 2 * at + 1;
            if child + 1 < self.heap.len() && self.is_before(child + 1, child) {
                child += 1;
            }
            if child >= self.heap.len() || !self.is_before(child, at) {
                return;
            }
            self.heap.swap(at, child);
            at = child;
        }
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let mut batches = Vec::new();
        for number in &self.heap {
            self.cursors[*number].place = batches.len();
            batches.push(self.cursors[*number].batch.clone());
        }
        let mut places = Vec::with_capacity(self.step);
        while places.len() < self.step
            && let Some(least) = self.heap.first()
        {
            let cursor = &mut self.cursors[*least];
            places.push((cursor.place, cursor.row));
            cursor.row += 1;
            if cursor.row == cursor.batch.num_rows() {
                if let Some(batch) = cursor.rest.next().transpose()? {
                    cursor.keys = keys_of(&self.order, &batch)?;
                    cursor.row = 0;
                    cursor.place = batches.len();
                    cursor.batch = batch.clone();
                    batches.push(batch);
                } else {
                    self.heap.swap_remove(0);
                }
            }
            self.sift_down(0);
        }
        if places.is_empty() { Ok(None) } else { gather(&batches, &places).map(Some) }
    }
}
