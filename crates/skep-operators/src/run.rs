//! What the operators of one statement share: its threads, its memory, its spill file, and whether to stop.
//!
//! A statement's threads are its own. The system shares the cores among them and those of other statements, so a small
//! query never waits for a large one to yield.

use std::fmt;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use datafusion::error::DataFusionError;
use parking_lot::Mutex;

use crate::Result;
use crate::memory::{Memory, MemoryLimit, Reservation, SpillFile};

/// Enough for a plan as deep as the parser allows. Only the pages that are touched cost memory.
pub const STACK_BYTES: usize = 256 << 20;

type Check = dyn Fn() -> Result<()> + Send + Sync;

/// What the other threads fail with, once one has failed or nobody reads on.
#[derive(Debug, thiserror::Error)]
#[error("the statement has stopped")]
struct Stopped;

fn is_only_stopped(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::External(cause) if cause.is::<Stopped>())
}

/// One run of a plan. Clones share it.
#[derive(Clone)]
pub struct Run {
    threads: usize,
    memory: Arc<Memory>,
    pub(crate) spill_file: Arc<SpillFile>,
    check: Arc<Check>,
    /// The flag that stops this part of the run, after those that stop the parts around it.
    stops: Vec<Arc<AtomicBool>>,
    /// Counts what the operator that holds this clone spills.
    pub(crate) spilled_bytes: Arc<AtomicU64>,
}

impl Run {
    /// A run on up to `threads` threads. It ends as soon as `check` fails, with that error.
    pub fn new(
        threads: usize,
        limit: MemoryLimit,
        check: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            threads,
            memory: Memory::new(limit),
            spill_file: Arc::default(),
            check: Arc::new(check),
            stops: vec![Arc::default()],
            spilled_bytes: Arc::default(),
        }
    }

    /// The most streams that a node gives.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// How many streams `rows` rows are worth.
    pub fn threads_for(&self, rows: usize) -> usize {
        (rows / crate::ROWS_PER_THREAD).clamp(1, self.threads)
    }

    /// Fails if the work is to stop.
    pub fn check(&self) -> Result<()> {
        (self.check)()?;
        if self.is_stopped() { Err(DataFusionError::External(Box::new(Stopped))) } else { Ok(()) }
    }

    /// Makes every stream of this run fail soon, since nobody will read on.
    pub fn stop(&self) {
        self.stops.last().expect("a run has its own flag").store(true, Relaxed);
    }

    fn is_stopped(&self) -> bool {
        self.stops.iter().any(|stop| stop.load(Relaxed))
    }

    /// A part of this run that can be stopped by itself.
    pub(crate) fn part(&self) -> Self {
        let mut part = self.clone();
        part.stops.push(Arc::default());
        part
    }

    /// An empty reservation of memory.
    pub(crate) fn reserve(&self) -> Reservation {
        Reservation::new(self.memory.clone())
    }

    /// The memory that one thread may use for one operator's work before it spills.
    pub(crate) fn work_bytes(&self) -> usize {
        self.memory.work_bytes(self.threads)
    }

    /// Gives each of `items` to `work`, on the run's threads, and returns the results in order. The first failure stops
    /// the run. All the threads have ended by the time this returns.
    pub fn each<I: Send, T: Send>(
        &self,
        items: Vec<I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let helpers = items.len().min(self.threads).saturating_sub(1);
        if helpers == 0 {
            return items.into_iter().map(work).collect();
        }
        let queue = Mutex::new(items.into_iter().enumerate());
        let results = Mutex::new(Vec::new());
        let failure = Mutex::new(None);
        let next = || queue.lock().next();
        let serve = || {
            while let Some((place, item)) = next() {
                match work(item) {
                    Ok(result) => results.lock().push((place, result)),
                    Err(error) => {
                        let mut failure = failure.lock();
                        if failure.as_ref().is_none_or(is_only_stopped) {
                            *failure = Some(error);
                        }
                        return self.stop();
                    }
                }
            }
        };
        thread::scope(|scope| {
            let spawn = |_| {
                let thread = thread::Builder::new().name("skep-query".into()).stack_size(STACK_BYTES);
                // Without a helper the work only takes longer.
                thread.spawn_scoped(scope, serve).ok()
            };
            let helpers: Vec<_> = (0..helpers).filter_map(spawn).collect();
            serve();
            for helper in helpers {
                helper.join().unwrap_or_else(|panic| resume_unwind(panic));
            }
        });
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        let mut results = results.into_inner();
        results.sort_by_key(|(place, _)| *place);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("threads", &self.threads).finish_non_exhaustive()
    }
}
