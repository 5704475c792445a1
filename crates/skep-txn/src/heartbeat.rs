//! Keeps a process's transactions alive, from one thread that starts with the first of them.
//!
//! The thread beats through long statements and lock waits alike. It also aborts a transaction whose client
//! has left it idle, which the metastore cannot tell from a busy one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use skep_core::{Clock, Millis, Settings, TxnId};
use skep_metastore::{Abort, Metastore};

use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Heartbeats {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Debug)]
struct Shared {
    metastore: Arc<dyn Metastore>,
    clock: Arc<dyn Clock>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    txns: BTreeMap<TxnId, Pulse>,
    due: Option<Instant>,
    stopping: bool,
}

#[derive(Debug)]
struct Pulse {
    period: Duration,
    /// When it will have been idle for too long.
    idle_deadline: Option<Millis>,
}

impl Heartbeats {
    pub fn new(metastore: Arc<dyn Metastore>, clock: Arc<dyn Clock>) -> Self {
        let shared = Shared { metastore, clock, state: Mutex::default(), changed: Condvar::new() };
        Self { shared: Arc::new(shared), thread: Mutex::new(None) }
    }

    pub fn add(&self, txn: TxnId, settings: &Settings) {
        let period = (settings.txn_timeout / 4).min(Duration::from_secs(60));
        let mut state = self.shared.state.lock();
        state.txns.insert(txn, Pulse { period, idle_deadline: None });
        self.shared.beat_within(&mut state, period);
        self.thread.lock().get_or_insert_with(|| {
            let (shared, thread) =
                (self.shared.clone(), thread::Builder::new().name("skep-heartbeat".into()));
            thread.spawn(move || shared.run()).expect("the process can start one more thread")
        });
    }

    pub fn remove(&self, txn: TxnId) {
        self.shared.state.lock().txns.remove(&txn);
    }

    /// Starts counting a transaction's idle time. A `timeout` of zero means that there is no limit.
    pub fn mark_idle(&self, txn: TxnId, timeout: Duration) {
        let mut state = self.shared.state.lock();
        if let Some(pulse) = state.txns.get_mut(&txn).filter(|_| !timeout.is_zero()) {
            pulse.idle_deadline.get_or_insert(self.shared.clock.now() + timeout);
            self.shared.beat_within(&mut state, timeout);
        }
    }

    /// Stops counting, or fails if it is too late.
    pub fn mark_busy(&self, txn: TxnId) -> Result<()> {
        let now = self.shared.clock.now();
        if let Some(pulse) = self.shared.state.lock().txns.get_mut(&txn) {
            if pulse.idle_deadline.is_some_and(|deadline| now >= deadline) {
                return Err(Error::Idle(txn));
            }
            pulse.idle_deadline = None;
        }
        Ok(())
    }

    pub fn beat(&self) -> Result<()> {
        self.shared.beat()
    }
}

impl Shared {
    fn beat_within(&self, state: &mut State, time: Duration) {
        let due = Instant::now() + time.clamp(Duration::from_millis(1), Duration::from_secs(60));
        if state.due.is_none_or(|planned| due < planned) {
            state.due = Some(due);
            self.changed.notify_one();
        }
    }

    fn beat(&self) -> Result<()> {
        let (now, mut alive, mut idle) = (self.clock.now(), Vec::new(), Vec::new());
        for (txn, pulse) in &self.state.lock().txns {
            if pulse.idle_deadline.is_some_and(|deadline| now >= deadline) { &mut idle } else { &mut alive }
                .push(*txn);
        }
        // The owner of one that is lost finds out at its next call.
        if !alive.is_empty() {
            self.metastore.heartbeat(&alive)?;
        }
        // Not `Stopped`: the owner has yet to remove its files.
        idle.into_iter().try_for_each(|txn| match self.metastore.abort(txn, Abort::Foreign) {
            Ok(()) | Err(skep_metastore::Error::NoSuchTxn(_)) => Ok(()),
            Err(error) => Err(error.into()),
        })
    }

    fn run(&self) {
        let mut state = self.state.lock();
        while !state.stopping {
            match state.due {
                None => self.changed.wait(&mut state),
                Some(due) if Instant::now() < due => _ = self.changed.wait_until(&mut state, due),
                Some(_) => {
                    state.due = None;
                    if let Err(error) = MutexGuard::unlocked(&mut state, || self.beat()) {
                        tracing::warn!("heartbeat failed: {error}");
                    }
                    let now = self.clock.now();
                    let next = |pulse: &Pulse| match pulse.idle_deadline {
                        Some(deadline) if deadline > now => pulse.period.min(deadline.since(now)),
                        _ => pulse.period,
                    };
                    if let Some(time) = state.txns.values().map(next).min() {
                        self.beat_within(&mut state, time);
                    }
                }
            }
        }
    }
}

impl Drop for Heartbeats {
    fn drop(&mut self) {
        self.shared.state.lock().stopping = true;
        self.shared.changed.notify_one();
        self.thread.get_mut().take().map(JoinHandle::join);
    }
}
