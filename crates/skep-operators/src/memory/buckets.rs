//! Divides rows among spools by the hash of their keys, so that each can be worked on by itself.

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};

use super::{Reservation, Spool};
use crate::batch::{gather, rows_per_batch, used_bytes};
use crate::keys::canonical;
use crate::{BATCH_ROWS, Result, Run, Stream};

/// Rows that still share a bucket after this many divisions are taken to share their key.
pub(crate) const MAX_DEPTH: u64 = 4;

/// One thread's share of the buckets.
pub(crate) struct Buckets {
    run: Run,
    /// Rows that share a bucket at one depth are spread at the next.
    depth: u64,
    /// Each bucket gets its rows from several batches at once, or it would fill with tiny ones.
    held: Vec<RecordBatch>,
    held_rows: usize,
    counted: Reservation,
    /// For each bucket, its rows among those that are held.
    places: Vec<Vec<(usize, usize)>>,
    spools: Vec<Spool>,
}

impl Buckets {
    pub fn new(run: &Run, depth: u64) -> Self {
        let count = (4 * run.threads()).next_power_of_two().clamp(16, 256);
        Self {
            run: run.clone(),
            depth,
            held: Vec::new(),
            held_rows: 0,
            counted: run.reserve(),
            places: vec![Vec::new(); count],
            spools: vec![Spool::default(); count],
        }
    }

    /// Divides all of `streams` by the `keys` of each batch.
    pub fn divide(
        run: &Run,
        streams: Vec<Stream>,
        depth: u64,
        keys: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Sync,
    ) -> Result<Vec<Spool>> {
        let shares = run.each(streams, |stream| {
            let mut buckets = Self::new(run, depth);
            for batch in stream {
                let batch = batch?;
                buckets.push(&keys(&batch)?, batch)?;
            }
            buckets.finish()
        })?;
        Ok(Self::unite(run, shares))
    }

    /// The buckets that several threads' `shares` make together.
    pub fn unite(run: &Run, shares: Vec<Vec<Spool>>) -> Vec<Spool> {
        let mut united = Self::new(run, 0).spools;
        for share in shares {
            united.iter_mut().zip(share).for_each(|(bucket, part)| bucket.append(part));
        }
        united
    }

    pub fn push(&mut self, keys: &[ArrayRef], batch: RecordBatch) -> Result<()> {
        let mut hashes = vec![0; batch.num_rows()];
        let keys: Vec<_> = keys.iter().map(canonical).collect();
        create_hashes(&keys, &QualityRandomState::with_seed(self.depth + 1), &mut hashes)?;
        let last = self.places.len() - 1;
        for (row, hash) in hashes.into_iter().enumerate() {
            self.places[(hash >> 32) as usize & last].push((self.held.len(), row));
        }
        let bytes = used_bytes(&batch) + batch.num_rows() * size_of::<(usize, usize)>();
        self.counted.resize(self.counted.bytes() + bytes);
        self.held_rows += batch.num_rows();
        self.held.push(batch);
        let is_enough = self.held_rows >= self.places.len() * BATCH_ROWS / 2;
        if is_enough || self.counted.bytes() > self.run.work_bytes() / 2 {
            self.hand_on()?;
        }
        Ok(())
    }

    fn hand_on(&mut self) -> Result<()> {
        let step = rows_per_batch(self.held_rows, self.counted.bytes());
        for (places, spool) in self.places.iter_mut().zip(&mut self.spools) {
            for places in places.chunks(step) {
                spool.push(&self.run, &gather(&self.held, places)?)?;
            }
            places.clear();
        }
        self.held.clear();
        self.held_rows = 0;
        self.counted.resize(0);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Spool>> {
        self.hand_on()?;
        Ok(self.spools)
    }
}
