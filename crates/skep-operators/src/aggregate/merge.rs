//! Brings together the groups that several threads have made.
//!
//! Few groups are merged into one table. Many are divided by the hash of their keys, and each bucket is merged by itself.
//! A thread whose table outgrows its memory divides its groups early, and starts afresh.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

use super::function::{Function, Inputs};
use super::groups::{Gives, Groups, Shape};
use crate::batch::{sliced, used_bytes};
use crate::memory::{Buckets, MAX_DEPTH, Reservation, Spool};
use crate::{BATCH_ROWS, Result, Run, Stream, stream};

/// Up to this many groups are merged faster by one thread than they are divided among several.
const FEW_GROUPS: usize = 20_000;
const ONE_GROUP: &str = "the state of one group";

/// One thread's groups.
pub(super) struct Share {
    run: Run,
    shape: Arc<Shape>,
    groups: Groups,
    counted: Reservation,
    /// How many tables divide the thread's memory for work.
    sharers: usize,
    /// How often its rows have been divided.
    depth: u64,
    /// The states of the groups that it had earlier.
    earlier: Option<Buckets>,
}

impl Share {
    pub fn new(run: &Run, shape: &Arc<Shape>, sharers: usize) -> Result<Self> {
        let groups = Groups::new(shape, 0)?;
        Ok(Self {
            run: run.clone(),
            shape: shape.clone(),
            groups,
            counted: run.reserve(),
            sharers,
            depth: 0,
            earlier: None,
        })
    }

    /// As [`Groups::add_rows`], for this many `rows`.
    pub fn add_rows(
        &mut self,
        keys: &[ArrayRef],
        rows: usize,
        inputs: impl Fn(usize, &Function) -> Result<Option<Inputs>>,
    ) -> Result<()> {
        if rows > 0 {
            self.groups.add_rows(keys, inputs)?;
        }
        self.keep_within_memory()
    }

    pub fn add_states(&mut self, keys: &[ArrayRef], states: &[ArrayRef]) -> Result<()> {
        self.groups.add_states(keys, states)?;
        self.keep_within_memory()
    }

    /// Adds a batch of [states](Gives::States).
    fn add_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let (keys, states) = batch.columns().split_at(self.shape.key_types.len());
        self.add_states(keys, states)
    }

    fn keep_within_memory(&mut self) -> Result<()> {
        let bytes = self.groups.bytes();
        if self.groups.len() <= 1 || self.depth > MAX_DEPTH {
            return self.counted.require(bytes, ONE_GROUP);
        }
        self.counted.resize(bytes);
        // Growing a table, and emptying it, each take as much again for a moment.
        if 2 * bytes > self.run.work_bytes() / self.sharers { self.divide() } else { Ok(()) }
    }

    fn divide(&mut self) -> Result<()> {
        let groups = std::mem::replace(&mut self.groups, Groups::new(&self.shape, 0)?);
        let buckets = self.earlier.get_or_insert_with(|| Buckets::new(&self.run, self.depth));
        let states = groups.into_batch(&Gives::States)?;
        let step = 8 * BATCH_ROWS;
        for first in (0..states.num_rows()).step_by(step) {
            let some = states.slice(first, step.min(states.num_rows() - first));
            buckets.push(&some.columns()[..self.shape.key_types.len()], some.clone())?;
        }
        self.counted.resize(0);
        Ok(())
    }

    fn into_buckets(mut self) -> Result<Vec<Spool>> {
        self.divide()?;
        self.earlier.expect("it has been divided").finish()
    }

    /// Its finished groups.
    fn into_streams(self, gives: Gives, count: usize) -> Result<Vec<Stream>> {
        if self.earlier.is_some() {
            let run = self.run.clone();
            let shape = self.shape.clone();
            let depth = self.depth;
            return Ok(merge_buckets(&run, &shape, self.into_buckets()?, depth + 1, &gives, count));
        }
        let mut counted = self.counted;
        let batch = self.groups.into_batch(&gives)?;
        counted.resize(used_bytes(&batch));
        let count = self.run.threads_for(batch.num_rows()).min(count);
        let batches = sliced(batch).inspect(move |_| _ = &counted);
        Ok(stream::shared(Box::new(batches), count))
    }
}

/// The groups of all `shares`, each once.
pub(super) fn merge_shares(
    run: &Run,
    shape: &Arc<Shape>,
    mut shares: Vec<Share>,
    gives: Gives,
) -> Result<Vec<Stream>> {
    shares.retain(|share| share.groups.len() > 0 || share.earlier.is_some());
    shares.sort_by_key(|share| std::cmp::Reverse(share.groups.len()));
    let others: usize = shares.iter().skip(1).map(|share| share.groups.len()).sum();
    if shares.len() > 1 && (others > FEW_GROUPS || shares.iter().any(|share| share.earlier.is_some())) {
        let buckets = Buckets::unite(run, run.each(shares, Share::into_buckets)?);
        return Ok(merge_buckets(run, shape, buckets, 1, &gives, run.threads()));
    }
    let mut shares = shares.into_iter();
    let mut all = shares.next().map_or_else(|| Share::new(run, shape, 1), Ok)?;
    all.sharers = 1;
    for other in shares {
        all.add_batch(&other.groups.into_batch(&Gives::States)?)?;
    }
    all.into_streams(gives, run.threads())
}

/// At most `count` streams of the groups whose states lie in `buckets`.
fn merge_buckets(
    run: &Run,
    shape: &Arc<Shape>,
    buckets: Vec<Spool>,
    depth: u64,
    gives: &Gives,
    count: usize,
) -> Vec<Stream> {
    let merge_one = |bucket: Spool| {
        let run = run.clone();
        let shape = shape.clone();
        let gives = gives.clone();
        stream::later(move || {
            let mut share = Share::new(&run, &shape, 1)?;
            share.depth = depth;
            if bucket.bytes() + 32 * bucket.rows() < run.work_bytes() / 8 {
                share.groups = Groups::new(&shape, bucket.rows())?;
            }
            for batch in bucket.stream(&run) {
                share.add_batch(&batch?)?;
            }
            Ok(stream::chain(share.into_streams(gives, 1)?.into_iter().map(Ok)))
        })
    };
    stream::queued(buckets.into_iter().filter(|bucket| bucket.rows() > 0).map(merge_one).collect(), count)
}
