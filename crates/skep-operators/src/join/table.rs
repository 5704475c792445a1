//! The built side of a join: its rows, and which of them have each key.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::Ready;
use super::kind::Alone;
use crate::batch::{join_up, rows_per_batch};
use crate::keys::{ABSENT, KeyTable, bounds, for_each_known, integers};
use crate::memory::{Reservation, Spool};
use crate::plan::evaluate_all;
use crate::{BATCH_ROWS, Result, Run, Stream, stream};

/// One integer key is looked up in an array, if its range is at most this, or eight times its rows.
const DIRECT_RANGE: u64 = 1 << 18;

/// Finds the number of a key.
enum Index {
    /// There are no keys, so every row has number 0.
    Single,
    /// The number of each integer from `low` on, and then [`ABSENT`].
    Direct {
        low: i64,
        numbers: Vec<u32>,
    },
    Hashed(Box<KeyTable>),
}

/// The rows of key `n` are `rows[starts[n]..starts[n + 1]]`.
struct Repeats {
    starts: Vec<u32>,
    rows: Vec<u32>,
}

pub(super) struct Table {
    pub join: Arc<Ready>,
    pub run: Run,
    pub rows: RecordBatch,
    /// How many pairs make a batch.
    pub batch_rows: usize,
    keys: Vec<ArrayRef>,
    index: Index,
    /// Absent if every row has a key of its own, whose number is the row's.
    repeats: Option<Repeats>,
    /// For each row, whether it has matched; and for each key, how many of its rows have not. Both are empty unless
    /// the table's rows can come alone.
    matched: Vec<AtomicBool>,
    unmatched: Vec<AtomicU32>,
    _room: Reservation,
}

impl Ready {
    /// What a table takes for each row, beside the row.
    pub(super) fn row_overhead(&self) -> usize {
        32 + 12 * self.build_keys.len()
    }
}

impl Index {
    /// The index of `keys`, the number of each of its `rows`, and how many numbers there are.
    fn of(run: &Run, keys: &[ArrayRef], rows: usize, nulls_match: bool) -> Result<(Self, Vec<u32>, usize)> {
        if keys.is_empty() {
            return Ok((Self::Single, vec![0; rows], 1));
        }
        if let ([key], false) = (keys, nulls_match)
            && let Some(values) = integers(key)
            && let Some((low, high)) = bounds(&values, key.nulls())
            && high.abs_diff(low) < DIRECT_RANGE.max(8 * rows as u64)
        {
            let mut numbers = vec![ABSENT; high.abs_diff(low) as usize + 2];
            let mut of_rows = vec![ABSENT; rows];
            let mut count = 0;
            for_each_known(&values, key.nulls(), |row, value| {
                let number = &mut numbers[value.abs_diff(low) as usize];
                if *number == ABSENT {
                    *number = count;
                    count += 1;
                }
                of_rows[row] = *number;
            });
            return Ok((Self::Direct { low, numbers }, of_rows, count as usize));
        }
        let types: Vec<_> = keys.iter().map(|key| key.data_type().clone()).collect();
        let mut table = KeyTable::new(&types, rows)?;
        let mut of_rows = Vec::with_capacity(rows);
        for first in (0..rows).step_by(BATCH_ROWS) {
            run.check()?;
            let some: Vec<_> =
                keys.iter().map(|key| key.slice(first, BATCH_ROWS.min(rows - first))).collect();
            of_rows.extend(table.add(&some)?.into_iter().map(|number| number as u32));
        }
        let count = table.len();
        Ok((Self::Hashed(Box::new(table)), of_rows, count))
    }
}

impl Repeats {
    /// Sorts the rows by the `numbers` of their keys, of which there are `count`.
    fn of(numbers: &[u32], count: usize) -> Self {
        let numbered = || numbers.iter().enumerate().filter(|(_, number)| **number != ABSENT);
        let mut starts = vec![0; count + 1];
        numbered().for_each(|(_, number)| starts[*number as usize] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        // Each is now its key's end, and goes back to its start as the rows are put in from the last.
        let mut rows = vec![0; total as usize];
        for (row, number) in numbered().rev() {
            starts[*number as usize] -= 1;
            rows[starts[*number as usize] as usize] = row as u32;
        }
        Self { starts, rows }
    }
}

impl Table {
    /// The memory for a table of `rows`, if there is that much.
    pub fn room_for(run: &Run, join: &Ready, rows: &Spool) -> Option<Reservation> {
        let mut room = run.reserve();
        let bytes = rows.bytes() + rows.spilled_bytes() + rows.rows() * join.row_overhead();
        if bytes <= run.work_bytes() {
            room.resize(bytes);
            return Some(room);
        }
        (rows.rows() < ABSENT as usize / 4 && room.try_keep(bytes)).then_some(room)
    }

    pub fn build(run: &Run, join: &Arc<Ready>, rows: Spool, mut room: Reservation) -> Result<Arc<Self>> {
        let batch_rows = rows_per_batch(rows.rows().max(1), rows.bytes());
        room.resize(rows.bytes() + rows.rows() * join.row_overhead());
        let batches = rows.stream(run).collect::<Result<Vec<_>>>()?;
        let rows = match batches.is_empty() {
            true => RecordBatch::new_empty(join.build_schema.clone()),
            false => join_up(&batches)?,
        };
        drop(batches);
        let keys = evaluate_all(&join.build_keys, &rows)?;
        let (index, numbers, count) = Index::of(run, &keys, rows.num_rows(), join.nulls_match)?;
        let repeats = (count != rows.num_rows() || keys.is_empty()).then(|| Repeats::of(&numbers, count));
        let mut table = Self {
            join: join.clone(),
            run: run.clone(),
            rows,
            batch_rows,
            keys,
            index,
            repeats,
            matched: Vec::new(),
            unmatched: Vec::new(),
            _room: room,
        };
        if join.kind.build != Alone::Never {
            table.matched.resize_with(table.rows.num_rows(), AtomicBool::default);
            table.unmatched =
                (0..count as u32).map(|key| AtomicU32::new(table.span(key).len() as u32)).collect();
        }
        Ok(Arc::new(table))
    }

    /// The values of its keys, a column for each.
    pub fn keys(&self) -> &[ArrayRef] {
        &self.keys
    }

    pub fn has_unique_keys(&self) -> bool {
        self.repeats.is_none()
    }

    /// For each row of the probing side's `batch`, the number of its key, or [`ABSENT`].
    pub fn find(&self, batch: &RecordBatch) -> Result<Vec<u32>> {
        let keys = evaluate_all(&self.join.probe_keys, batch)?;
        let mut found = match &self.index {
            _ if self.rows.num_rows() == 0 => return Ok(vec![ABSENT; batch.num_rows()]),
            Index::Single => vec![0; batch.num_rows()],
            Index::Direct { low, numbers } => {
                let last = numbers.len() as u64 - 1;
                let number = |value: &i64| numbers[(value.wrapping_sub(*low) as u64).min(last) as usize];
                integers(&keys[0]).expect("both sides' keys have one type").iter().map(number).collect()
            }
            Index::Hashed(table) => table.find(&keys)?,
        };
        let union = |all: Option<NullBuffer>, key: &ArrayRef| {
            NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref())
        };
        if let Some(nulls) = keys.iter().fold(None, union).filter(|_| !self.join.nulls_match) {
            (!nulls.inner()).set_indices().for_each(|row| found[row] = ABSENT);
        }
        Ok(found)
    }

    /// The positions of the rows that have `key`, for [`add_rows`](Self::add_rows).
    #[inline]
    pub fn span(&self, key: u32) -> Range<u32> {
        match &self.repeats {
            Some(repeats) => repeats.starts[key as usize]..repeats.starts[key as usize + 1],
            None => key..key + 1,
        }
    }

    #[inline]
    pub fn add_rows(&self, span: Range<u32>, rows: &mut Vec<u32>) {
        match &self.repeats {
            Some(repeats) => rows.extend_from_slice(&repeats.rows[span.start as usize..span.end as usize]),
            None => rows.extend(span),
        }
    }

    /// Notes that `row`, which has `key`, has matched.
    #[inline]
    pub fn mark(&self, key: u32, row: u32) {
        let matched = &self.matched[row as usize];
        if !matched.load(Relaxed) && !matched.swap(true, Relaxed) {
            self.unmatched[key as usize].fetch_sub(1, Relaxed);
        }
    }

    /// Whether every row that has `key` has matched.
    #[inline]
    pub fn is_settled(&self, key: u32) -> bool {
        self.unmatched[key as usize].load(Relaxed) == 0
    }

    /// Its rows that come alone, once all of the probing side has been joined.
    pub fn rows_alone(self: Arc<Self>) -> Result<Stream> {
        let count = self.matched.len();
        let step = self.batch_rows;
        let some = move |first: usize| {
            let matched = &self.matched[first..count.min(first + step)];
            let flags = BooleanBuffer::collect_bool(matched.len(), |row| matched[row].load(Relaxed));
            self.join.build_rows_alone(&self.rows.slice(first, matched.len()), &flags)
        };
        Ok(if count == 0 { stream::of([]) } else { Box::new((0..count).step_by(step).map(some)) })
    }
}
