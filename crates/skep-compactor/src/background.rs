//! Compaction without a server: the writing process does it on a thread, as `git gc --auto` does.
//!
//! It looks only at the tables that this process has written. At exit it finishes small jobs and cleans,
//! and gives large jobs back to the queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};
use skep_acid::{Layout, Snapshot, list_files};
use skep_core::{Millis, Settings};
use skep_metastore::{Job, PartitionFilter, Table, TableId};
use skep_txn::ReadView;

use crate::worker::{Stop, file_kind};
use crate::{Compactor, Report, Result};

/// What a job costs at the least, in bytes of input, so that thousands of tiny ones do not hold up an exit.
const JOB_OVERHEAD: u64 = 256 << 10;

/// A process's background compactor. Its thread starts with the first write. Dropping it finishes it.
#[derive(Debug)]
pub struct Background {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Debug)]
struct Shared {
    compactor: Compactor,
    inbox: Mutex<BTreeMap<TableId, Visit>>,
    changed: Condvar,
    exiting: AtomicBool,
    /// Bytes of input taken on since the exit began.
    spent: AtomicU64,
}

/// A table to look at, with the settings of the connection that last wrote it.
#[derive(Debug)]
struct Visit {
    written: BTreeSet<String>,
    settings: Settings,
}

impl Background {
    /// Starts nothing yet.
    pub fn new(compactor: Compactor) -> Self {
        let (inbox, changed, exiting, spent) = Default::default();
        Self {
            shared: Arc::new(Shared { compactor, inbox, changed, exiting, spent }),
            thread: Mutex::new(None),
        }
    }

    /// Notes a commit to these partitions, from [`Committed::written`](skep_txn::Committed::written).
    /// It does no I/O.
    pub fn after_commit(&self, table: &Table, partitions: &[String], settings: &Settings) {
        if !settings.initiator_on && settings.worker_threads == 0 && !settings.runs_cleaner() {
            return;
        }
        let mut thread = self.thread.lock();
        let mut inbox = self.shared.inbox.lock();
        let mut written = inbox.remove(&table.id).map(|visit| visit.written).unwrap_or_default();
        written.extend(partitions.iter().cloned());
        inbox.insert(table.id, Visit { written, settings: settings.clone() });
        self.shared.changed.notify_one();
        thread.get_or_insert_with(|| {
            let (shared, thread) =
                (self.shared.clone(), thread::Builder::new().name("skep-compactor".into()));
            thread.spawn(move || shared.run()).expect("the process can start one more thread")
        });
    }

    /// Has the workers and the cleaner look at a table, as after `ALTER TABLE … COMPACT`.
    pub fn wake(&self, table: &Table, settings: &Settings) {
        self.after_commit(table, &[], settings);
    }

    /// For a process about to exit: finishes jobs up to `skep.compactor.exit.job.size`, cleans, and stops the
    /// thread. Call it after this process's transactions have ended, or they hold the cleaner back.
    pub fn finish(&self) {
        let mut thread = self.thread.lock();
        let inbox = self.shared.inbox.lock();
        self.shared.exiting.store(true, Ordering::Relaxed);
        self.shared.changed.notify_one();
        drop(inbox);
        thread.take().map(JoinHandle::join);
        self.shared.exiting.store(false, Ordering::Relaxed);
        self.shared.spent.store(0, Ordering::Relaxed);
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Shared {
    fn run(&self) {
        let (mut housekeeping_due, mut unfinished) = (Millis::default(), BTreeMap::<TableId, Visit>::new());
        let mut inbox = self.inbox.lock();
        loop {
            if inbox.is_empty() && !self.exiting.load(Ordering::Relaxed) {
                match unfinished.values().map(|visit| visit.settings.cleaner_interval).min() {
                    Some(period) => _ = self.changed.wait_for(&mut inbox, period),
                    None => self.changed.wait(&mut inbox),
                }
            }
            let last_round = self.exiting.load(Ordering::Relaxed);
            let mut visits = std::mem::take(&mut *inbox);
            // Tables where a reader held the cleaner back are looked at again when there is nothing new.
            if visits.is_empty() || last_round {
                std::mem::take(&mut unfinished)
                    .into_iter()
                    .for_each(|(id, visit)| _ = visits.entry(id).or_insert(visit));
            }
            MutexGuard::unlocked(&mut inbox, || {
                for (id, mut visit) in visits {
                    unfinished.remove(&id);
                    Report::log(|report| {
                        let now = self.compactor.engine.clock().now();
                        if now >= housekeeping_due {
                            housekeeping_due = now + visit.settings.reaper_interval;
                            report.errors.extend(
                                self.compactor.housekeep(&visit.settings, &mut Report::default()).err(),
                            );
                        }
                        if self.visit(id, &mut visit, report)? {
                            unfinished.insert(id, visit);
                        }
                        Ok(())
                    });
                }
            });
            if last_round {
                return;
            }
        }
    }

    /// Initiates, works and cleans in one table, and says whether to come back.
    fn visit(
        &self,
        id: TableId,
        Visit { written, settings }: &mut Visit,
        report: &mut Report,
    ) -> Result<bool> {
        let (compactor, written) = (&self.compactor, std::mem::take(written));
        let Some(table) = compactor.engine.metastore().table_by_id(id)? else { return Ok(false) };
        if settings.initiator_on && !written.is_empty() {
            let checked =
                compactor.check_table(&table, &PartitionFilter::Names(Vec::from_iter(written)), settings);
            report.note(checked, "examine", &table.name);
        }
        let admit = |job: &Job| {
            // A job that cannot be measured is left to fail in the worker, which records why.
            let (bytes, limit) = (self.input_bytes(&table, job).unwrap_or(0), settings.exit_job_size);
            let has_time = || self.spent.fetch_add(bytes.max(JOB_OVERHEAD), Ordering::Relaxed) < limit;
            let admitted = !self.exiting.load(Ordering::Relaxed) || (bytes <= limit && has_time());
            admitted
                .then_some(Stop { waiting: &self.exiting, working: (bytes > limit).then_some(&self.exiting) })
        };
        compactor.work(&|table| table == id, &admit, settings.worker_threads, settings, report)?;
        Ok(settings.runs_cleaner() && compactor.clean(|table| table == id, settings, report)?)
    }

    fn input_bytes(&self, table: &Table, job: &Job) -> Result<u64> {
        let engine = &self.compactor.engine;
        let filter = PartitionFilter::Names(vec![job.request.partition.clone()]);
        let Some(partition) = engine.metastore().partitions(table.id, &filter, None)?.pop() else {
            return Ok(0);
        };
        let snapshot = Snapshot::from(ReadView::from(engine.metastore().latest_view(table.id)?));
        let (storage, dir) = (&**engine.storage(), engine.partition_dir(table, &partition));
        let layout = Layout::read(storage, &dir, &snapshot)?;
        let files =
            match layout.compaction_inputs(file_kind(job.request.kind), &snapshot.write_ids, usize::MAX) {
                Some(inputs) => [inputs.originals, inputs.directories].concat(),
                // A rebalancing rewrites even a lone base.
                None => layout.base().map(|(name, _)| name.to_owned()).into_iter().collect(),
            };
        let size = |name: &String| {
            Ok(list_files(storage, &dir.join(name))?.iter().map(|file| file.size).sum::<u64>())
        };
        files.iter().map(size).sum()
    }
}
