//! Divides one side of a join among temporary files by the hash of its keys.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use arrow::compute::interleave_record_batch;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream as Stream, SpillFile};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use skep_orc::BATCH_ROWS;

use super::TABLE_ENTRY_BYTES;

/// Rows in files. A file is removed with the last bucket that has it.
#[derive(Clone, Default)]
pub(super) struct Bucket {
    files: Vec<Arc<dyn SpillFile>>,
    /// The memory that a table of the rows would take.
    pub table_bytes: usize,
}

impl Bucket {
    pub fn add(&mut self, other: &Self) {
        self.files.extend(other.files.iter().cloned());
        self.table_bytes += other.table_bytes;
    }
}

/// How one side of a join is spilled.
pub(super) struct Side {
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub files: SpillManager,
    /// Whether a null key can match.
    pub nulls_match: bool,
    /// The number of buckets that a stream is divided among.
    pub fan_out: usize,
    /// The most that a stream holds before it writes.
    pub buffer_bytes: usize,
}

impl Side {
    /// Divides `input` among buckets. Rows that share one at some `depth` are spread at the next.
    pub async fn divide(&self, mut input: Stream, depth: u64) -> Result<Vec<Bucket>> {
        let create = |_| Ok((self.files.create_in_progress_file("a join")?, 0, Vec::new()));
        let mut outputs = (0..self.fan_out).map(create).collect::<Result<Vec<_>>>()?;
        let (mut held, mut memory) = (Vec::new(), RecordBatchMemoryCounter::new());
        loop {
            let batch = input.try_next().await?;
            let is_end = batch.is_none();
            if let Some(batch) = batch {
                for (row, bucket) in self.buckets_of(&batch, depth)?.into_iter().enumerate() {
                    outputs[bucket as usize].2.push((held.len(), row));
                }
                memory.count_batch(&batch);
                held.push(batch);
            }
            // Each file gets its rows from many batches at once, or it would fill with tiny ones.
            if is_end || held.len() >= self.fan_out || memory.memory_usage() > self.buffer_bytes {
                let batches: Vec<_> = held.iter().collect();
                for (file, table_bytes, rows) in &mut outputs {
                    for rows in rows.chunks(BATCH_ROWS) {
                        *table_bytes += file.append_batch(&interleave_record_batch(&batches, rows)?)?;
                        *table_bytes += rows.len() * TABLE_ENTRY_BYTES;
                    }
                    rows.clear();
                }
                (held, memory) = (Vec::new(), RecordBatchMemoryCounter::new());
            }
            if is_end {
                let finished = outputs.into_iter().map(|(mut file, table_bytes, _)| {
                    Ok(Bucket { files: Vec::from_iter(file.finish()?), table_bytes })
                });
                return finished.collect();
            }
        }
    }

    fn buckets_of(&self, batch: &RecordBatch, depth: u64) -> Result<Vec<u64>> {
        let rows = batch.num_rows();
        let keys = self.keys.iter().map(|key| key.evaluate(batch)?.into_array(rows));
        let (keys, mut hashes) = (keys.collect::<Result<Vec<_>>>()?, vec![0; rows]);
        create_hashes(&keys, &QualityRandomState::with_seed(depth + 1), &mut hashes)?;
        let nulls =
            keys.iter().fold(None, |all, key| NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref()));
        // A row that matches nothing may go anywhere, and there may be too many for one bucket.
        if let Some(nulls) = nulls.filter(|_| !self.nulls_match) {
            (!nulls.inner()).set_indices().for_each(|row| hashes[row] = row as u64);
        }
        hashes.iter_mut().for_each(|hash| *hash %= self.fan_out as u64);
        Ok(hashes)
    }

    pub fn read(&self, bucket: Bucket) -> Stream {
        let files = self.files.clone();
        let open = move |file| files.read_spill_as_stream_unbuffered(file, None);
        let batches = stream::iter(bucket.files).map(open).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.files.schema().clone(), batches))
    }
}
