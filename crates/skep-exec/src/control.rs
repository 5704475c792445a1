//! What another thread can see of a running statement, and do to it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::{Error, Result};

/// The most warnings kept for a caller that never takes them.
const MAX_WARNINGS: usize = 1000;

/// A session's cancellation flag, progress and warnings.
#[derive(Debug, Default)]
pub struct Control {
    /// Whether the running statement is to stop.
    pub cancelled: AtomicBool,
    /// The size of all that the statement is to read.
    pub bytes_planned: AtomicU64,
    pub(crate) bytes_read: AtomicU64,
    warnings: Mutex<Vec<String>>,
}

impl Control {
    /// Makes the running statement fail soon. It has no effect on the next one.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// The share of its input that the running statement has read, from 0 to 1, once that is known.
    pub fn progress(&self) -> Option<f64> {
        let planned = self.bytes_planned.load(Relaxed);
        (planned > 0).then(|| (self.bytes_read.load(Relaxed) as f64 / planned as f64).min(1.0))
    }

    /// The warnings since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// Keeps a warning, unless it has that one.
    pub fn warn(&self, warning: impl Into<String>) {
        let (mut warnings, warning) = (self.warnings.lock(), warning.into());
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Readies it for the next statement.
    pub fn reset(&self) {
        self.cancelled.store(false, Relaxed);
        self.bytes_planned.store(0, Relaxed);
        self.bytes_read.store(0, Relaxed);
    }

    /// Fails if the statement has been cancelled.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
