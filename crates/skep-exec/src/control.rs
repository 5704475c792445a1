//! What another thread can see of a running statement, and do to it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, Result};

/// The most warnings kept for a caller that never takes them.
const MAX_WARNINGS: usize = 1000;
/// How often a long statement asks whether its transaction has been aborted.
const WATCH_PERIOD: Duration = Duration::from_millis(700);

/// Says whether a statement's transaction has been aborted.
pub type IsAborted = dyn Fn() -> bool + Send + Sync;

/// A session's cancellation flag, progress and warnings.
#[derive(Debug, Default)]
pub struct Control {
    /// Whether the running statement is to stop.
    pub cancelled: AtomicBool,
    /// The size of all that the statement is to read.
    pub bytes_planned: AtomicU64,
    pub(crate) bytes_read: AtomicU64,
    warnings: Mutex<Vec<String>>,
    timer: Mutex<Option<Timer>>,
    /// Whom to ask, and when.
    watch: Mutex<Option<(Weak<IsAborted>, Instant)>>,
}

/// A thread that cancels the statement once its time is up.
#[derive(Debug)]
struct Timer {
    timeout: Duration,
    deadline: Instant,
    /// Dropping it ends the thread.
    _keep: mpsc::Sender<()>,
}

impl Timer {
    fn has_run_out(&self) -> bool {
        Instant::now() >= self.deadline
    }
}

impl Control {
    /// Makes the running statement fail soon. It has no effect on the next one.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Cancels the statement that is beginning after `timeout`, unless that is zero.
    pub fn cancel_after(self: &Arc<Self>, timeout: Duration) -> Result<()> {
        let Some(deadline) = Instant::now().checked_add(timeout).filter(|_| !timeout.is_zero()) else {
            return Ok(());
        };
        let (keep, kept) = mpsc::channel();
        *self.timer.lock() = Some(Timer { timeout, deadline, _keep: keep });
        let control = Arc::downgrade(self);
        let wait = move || {
            if kept.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout)
                && let Some(control) = control.upgrade()
                && let timer = control.timer.lock()
                && timer.as_ref().is_some_and(Timer::has_run_out)
            {
                control.cancel();
            }
        };
        std::thread::Builder::new().name("skep-timeout".into()).spawn(wait).map(drop).map_err(Error::Threads)
    }

    /// Cancels the running statement once `is_aborted` says so. It stops asking when that is dropped.
    pub fn watch(&self, is_aborted: &Arc<IsAborted>) {
        *self.watch.lock() = Some((Arc::downgrade(is_aborted), Instant::now() + WATCH_PERIOD));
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
        *self.timer.lock() = None;
        *self.watch.lock() = None;
        self.cancelled.store(false, Relaxed);
        self.bytes_planned.store(0, Relaxed);
        self.bytes_read.store(0, Relaxed);
    }

    /// Fails if the statement has been cancelled.
    pub fn check(&self) -> Result<()> {
        if self.due_watch().is_some_and(|is_aborted| is_aborted()) {
            self.cancel();
        }
        if self.cancelled.load(Relaxed) { Err(self.cancellation()) } else { Ok(()) }
    }

    /// The error of a statement that has been cancelled.
    pub fn cancellation(&self) -> Error {
        match self.timer.lock().as_ref().filter(|timer| timer.has_run_out()) {
            Some(timer) => Error::TimedOut(timer.timeout),
            None => Error::Cancelled,
        }
    }

    /// Whom to ask, if it is time.
    fn due_watch(&self) -> Option<Arc<IsAborted>> {
        let now = Instant::now();
        let mut watch = self.watch.try_lock()?;
        let (is_aborted, due) = watch.as_mut().filter(|(_, due)| now >= *due)?;
        *due = now + WATCH_PERIOD;
        is_aborted.upgrade()
    }
}
