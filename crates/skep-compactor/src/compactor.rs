//! The compactor's handle, and one pass of all its parts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use skep_core::{Settings, TableName};
use skep_metastore::{CompactionKind, Job, JobState, TableId};
use skep_txn::Engine;

use crate::worker::Stop;
use crate::{Error, Result, Rewriter};

/// A warehouse's compactor. Cheap to clone. It runs nothing until it is asked to.
#[derive(Clone, Debug)]
pub struct Compactor {
    pub(crate) engine: Engine,
    pub(crate) rewriter: Option<Arc<dyn Rewriter>>,
}

/// What a pass did.
#[derive(Debug, Default)]
pub struct Report {
    /// The jobs that it ran, as they then stood. A failed one has its error as its message.
    pub jobs: Vec<Job>,
    /// How many directories and files the cleaner removed.
    pub removed: usize,
    /// How many dead transactions the housekeeper aborted.
    pub aborted: usize,
    /// What went wrong with single tables. The pass went on without them.
    pub errors: Vec<Error>,
    /// Whether the cleaner passed over a table because another was at work there.
    pub met_another_cleaner: bool,
}

impl Report {
    /// Keeps the error of doing `action` to a table, unless the work was only interrupted.
    pub(crate) fn note<T>(
        &mut self,
        outcome: Result<T>,
        action: &'static str,
        table: &TableName,
    ) -> Option<T> {
        outcome
            .map_err(|error| {
                self.errors.extend((!error.is_interruption()).then(|| error.in_table(action, table)))
            })
            .ok()
    }

    /// For hosts with nobody to tell.
    pub(crate) fn log(run: impl FnOnce(&mut Self) -> Result<()>) {
        let mut report = Self::default();
        let failure = run(&mut report).err();
        report.errors.iter().chain(&failure).for_each(|error| tracing::warn!("compactor: {error}"));
    }
}

impl Compactor {
    /// Minor and major compaction of full ACID tables is native. Other jobs need `rewriter`.
    pub fn new(engine: Engine, rewriter: Option<Arc<dyn Rewriter>>) -> Self {
        Self { engine, rewriter }
    }

    /// One pass of housekeeper, initiator, workers and cleaner, to completion, for one table or all.
    ///
    /// Each part runs unless `settings` turn it off, and the workers serve only their own queue. Setting
    /// `cancel` ends the pass early and leaves its jobs queued.
    pub fn pass(&self, only: Option<&TableName>, settings: &Settings, cancel: &AtomicBool) -> Result<Report> {
        let metastore = self.engine.metastore();
        let find = |name: &TableName| {
            metastore.table(name)?.ok_or_else(|| skep_metastore::Error::NoSuchTable(name.clone()))
        };
        let table = only.map(find).transpose()?;
        if let Some(plain) = table.as_ref().filter(|table| !table.is_transactional()) {
            return Err(skep_txn::Error::NotTransactional(plain.name.clone()).into());
        }
        let wanted = |id| table.as_ref().is_none_or(|table| table.id == id);
        let mut report = Report::default();
        self.housekeep(settings, &mut report)?;
        if settings.initiator_on {
            self.initiate(only, settings, cancel, &mut report)?;
        }
        let admit = |_: &Job| (!cancel.load(Ordering::Relaxed)).then_some(Stop::on(cancel));
        self.work(&wanted, &admit, settings.worker_threads, settings, &mut report)?;
        if settings.runs_cleaner() && !cancel.load(Ordering::Relaxed) {
            self.clean(wanted, settings, &mut report)?;
        }
        for job in &mut report.jobs {
            if let Ok(cleaned) = metastore.job(job.id) {
                *job = cleaned;
            }
        }
        Ok(report)
    }

    pub(crate) fn housekeep(&self, settings: &Settings, report: &mut Report) -> Result<()> {
        self.engine.metastore().expire_jobs()?;
        report.aborted += self.engine.metastore().reap()?.len();
        // Files that cannot be moved or removed hold up only their own table.
        report.errors.extend(self.engine.finish_orphaned_intents(settings).err().map(Error::from));
        Ok(())
    }

    /// Tries each waiting job of this process's queue once, minor ones first, on up to `threads` threads.
    /// `admit` passes over a job, or says what would stop it.
    pub(crate) fn work<'a>(
        &self,
        wanted: &dyn Fn(TableId) -> bool,
        admit: &(dyn Fn(&Job) -> Option<Stop<'a>> + Sync),
        threads: usize,
        settings: &Settings,
        report: &mut Report,
    ) -> Result<()> {
        let mut jobs = self.engine.metastore().pending_jobs()?;
        let partition = |job: &Job| (job.request.table, job.request.partition.clone());
        let taken: BTreeSet<_> =
            jobs.iter().filter(|job| job.state == JobState::Working).map(partition).collect();
        jobs.retain(|job| {
            !taken.contains(&partition(job))
                && job.request.pool == crate::requests::pool(&settings.job_queue)
                && wanted(job.request.table)
        });
        jobs.sort_by_key(|job| (job.request.kind != CompactionKind::Minor, job.id));
        let (threads, report) = (threads.min(jobs.len()), Mutex::new(report));
        let queue = Mutex::new((jobs, BTreeSet::new()));
        // A thread passes over the jobs of a partition that another is working on, which will take them next.
        let next = |done: Option<&Job>| {
            let (jobs, busy) = &mut *queue.lock();
            done.map(|job| busy.remove(&partition(job)));
            jobs.iter().position(|job| busy.insert(partition(job))).map(|place| jobs.remove(place))
        };
        let worker = || {
            let mut current = next(None);
            while let Some(job) = current {
                let outcome = admit(&job).map_or(Ok(false), |stop| self.run_job(&job, settings, stop));
                let mut report = report.lock();
                if report.note(outcome, "compact", &job.table) == Some(true) {
                    report.jobs.extend(self.engine.metastore().job(job.id).ok());
                }
                current = next(Some(&job));
            }
        };
        std::thread::scope(|scope| {
            (1..threads).for_each(|_| _ = scope.spawn(worker));
            (threads > 0).then(worker);
        });
        Ok(())
    }
}
