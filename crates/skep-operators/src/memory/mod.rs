//! Keeps all the statements of a process within one limit on memory.
//!
//! Memory is of two kinds. What is *kept* lasts beyond one step: a join's table, or rows in a [`Spool`]. It is granted
//! while the process has room, and is otherwise spilled. What is *worked in*, such as a table of groups or a run being
//! sorted, is always granted, but each thread hands it on once it has reached its share. That share shrinks as more
//! statements run.
//!
//! Invariant: a statement never waits for memory, and fails for the lack of it only if one group or frame needs too much.

mod buckets;
mod file;
mod spool;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::resources_err;

pub(crate) use self::buckets::{Buckets, MAX_DEPTH};
pub(crate) use self::file::SpillFile;
pub(crate) use self::spool::Spool;
use crate::Result;

/// What all the reservations of the process hold.
static HELD: AtomicUsize = AtomicUsize::new(0);
/// How many runs the process has.
static RUNS: AtomicUsize = AtomicUsize::new(0);

/// With less than this, a thread would spill batches of a few rows.
const LEAST_WORK_BYTES: usize = 256 << 10;
/// With more than this, its work would only be slower.
const MOST_WORK_BYTES: usize = 512 << 20;

/// The bytes that the operators of all running statements hold.
pub fn held_bytes() -> usize {
    HELD.load(Relaxed)
}

/// How much the operators of a process may hold together.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimit {
    /// The bytes.
    pub bytes: usize,
    /// Told how many of them are free whenever they get fewer, so that a cache can give way.
    pub make_room: fn(usize),
}

/// One run's use of memory.
pub(crate) struct Memory(MemoryLimit);

impl Memory {
    pub fn new(limit: MemoryLimit) -> Arc<Self> {
        RUNS.fetch_add(1, Relaxed);
        Arc::new(Self(limit))
    }

    /// Two fifths of the limit are for work, and a thread may be at work for two operators at once.
    pub fn work_bytes(&self, threads: usize) -> usize {
        let share = self.0.bytes / 5 / RUNS.load(Relaxed).max(1) / threads;
        share.clamp(LEAST_WORK_BYTES, MOST_WORK_BYTES)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        RUNS.fetch_sub(1, Relaxed);
    }
}

/// Bytes that count against the limit until this is dropped.
pub(crate) struct Reservation {
    memory: Arc<Memory>,
    bytes: usize,
}

impl Reservation {
    pub fn new(memory: Arc<Memory>) -> Self {
        Self { memory, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Counts `bytes` that are being worked in.
    pub fn resize(&mut self, bytes: usize) {
        let limit = self.memory.0;
        if bytes > self.bytes {
            let held = HELD.fetch_add(bytes - self.bytes, Relaxed) + bytes - self.bytes;
            (limit.make_room)(limit.bytes.saturating_sub(held));
        } else {
            HELD.fetch_sub(self.bytes - bytes, Relaxed);
        }
        self.bytes = bytes;
    }

    /// Counts `bytes` more that are to be kept, if there is room.
    pub fn try_keep(&mut self, bytes: usize) -> bool {
        let has_room = held_bytes().saturating_add(bytes) <= self.memory.0.bytes / 3 * 2;
        if has_room {
            self.resize(self.bytes + bytes);
        }
        has_room
    }

    /// Counts `bytes` that cannot be spilled, or fails if those alone pass the limit. `what` names them.
    pub fn require(&mut self, bytes: usize, what: &str) -> Result<()> {
        if bytes > self.memory.0.bytes {
            return resources_err!("{what} takes over {} MB", self.memory.0.bytes >> 20);
        }
        self.resize(bytes);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
