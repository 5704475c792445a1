//! Batches put by for later: in memory while there is room, and then in the spill file.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;

use super::Reservation;
use super::file::Spilled;
use crate::batch::{compacted, used_bytes};
use crate::{Result, Run, Stream, stream};

/// What a batch in memory takes for each column, beside its values.
const COLUMN_OVERHEAD: usize = 256;

enum Place {
    Memory { batch: RecordBatch, _counted: Reservation },
    File(Spilled),
}

#[derive(Clone)]
struct Stored {
    place: Arc<Place>,
    rows: usize,
    bytes: usize,
}

/// Batches in order. Clones share them, and each is freed once the last clone has read it.
#[derive(Clone, Default)]
pub(crate) struct Spool {
    batches: Vec<Stored>,
    rows: usize,
    bytes: usize,
}

impl Spool {
    /// All that `streams` give.
    pub fn of(run: &Run, streams: Vec<Stream>) -> Result<Self> {
        let parts = run.each(streams, |stream| Self::of_stream(run, stream))?;
        Ok(parts.into_iter().collect())
    }

    pub fn of_stream(run: &Run, stream: Stream) -> Result<Self> {
        let mut spool = Self::default();
        for batch in stream {
            spool.push(run, &batch?)?;
        }
        Ok(spool)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The memory that its rows take, or would.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The part of that which is in the file.
    pub fn spilled_bytes(&self) -> usize {
        let spilled = self.batches.iter().filter(|stored| matches!(*stored.place, Place::File(_)));
        spilled.map(|stored| stored.bytes).sum()
    }

    /// The size of its largest batch.
    pub fn largest_batch(&self) -> usize {
        self.batches.iter().map(|stored| stored.bytes).max().unwrap_or(0)
    }

    pub fn push(&mut self, run: &Run, batch: &RecordBatch) -> Result<()> {
        run.check()?;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let batch = compacted(batch)?;
        let rows = batch.num_rows();
        let bytes = used_bytes(&batch) + COLUMN_OVERHEAD * batch.num_columns();
        let mut counted = run.reserve();
        let place = if bytes == 0 || counted.try_keep(bytes) {
            Place::Memory { batch, _counted: counted }
        } else {
            let spilled = run.spill_file.write(&batch, bytes)?;
            run.spilled_bytes.fetch_add(spilled.length as u64, Relaxed);
            Place::File(spilled)
        };
        self.add(Stored { place: Arc::new(place), rows, bytes });
        Ok(())
    }

    fn add(&mut self, stored: Stored) {
        self.rows += stored.rows;
        self.bytes += stored.bytes;
        self.batches.push(stored);
    }

    pub fn append(&mut self, other: Self) {
        other.batches.into_iter().for_each(|stored| self.add(stored));
    }

    /// Cuts it into parts that each take at most `bytes`, if a row takes `row_overhead` more, or are one batch.
    pub fn cut(self, bytes: usize, row_overhead: usize) -> Vec<Self> {
        let mut parts = vec![Self::default()];
        for stored in self.batches {
            let last = &parts[parts.len() - 1];
            if last.rows > 0 && last.bytes + stored.bytes + (last.rows + stored.rows) * row_overhead > bytes {
                parts.push(Self::default());
            }
            parts.last_mut().expect("there is a part").add(stored);
        }
        parts
    }

    /// Its batches, in order.
    pub fn stream(self, run: &Run) -> Stream {
        let run = run.clone();
        Box::new(self.batches.into_iter().map(move |stored| {
            run.check()?;
            match &*stored.place {
                Place::Memory { batch, .. } => Ok(batch.clone()),
                Place::File(spilled) => spilled.read(),
            }
        }))
    }

    /// Its batches, in as many streams as they are worth.
    pub fn streams(self, run: &Run) -> Vec<Stream> {
        let count = run.threads_for(self.rows);
        if count == 1 {
            return vec![self.stream(run)];
        }
        let share = self.bytes / (count * 8);
        stream::queued(self.cut(share, 0).into_iter().map(|part| part.stream(run)).collect(), count)
    }
}

impl FromIterator<Spool> for Spool {
    fn from_iter<I: IntoIterator<Item = Spool>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.append(part));
        all
    }
}
