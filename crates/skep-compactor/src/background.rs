//! Compaction without a server: the writing process does it on a thread, as `git gc --auto` does.
//!
//! It looks only at the tables that this process has written. At exit it finishes small jobs and cleans,
//! and gives large jobs back to the queue. Of a large minor job it does the part that is small, or one big
//! load would let every later one-row delta pile up behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use skep_acid::{Layout, Snapshot, State};
use skep_core::{Millis, Settings, WriteId};
use skep_metastore::{CompactionKind, Job, PartitionFilter, Table, TableId};
use skep_txn::ReadView;

use crate::worker::{Stop, file_kind};
use crate::{Compactor, Report, Result, policy};

/// What a job costs at the least, in bytes of input, so that thousands of tiny ones do not hold up an exit.
const JOB_OVERHEAD: u64 = 256 << 10;

/// Between its rounds it rests for as long as this many calls to the metastore take. A round that compacts makes a
/// few dozen, and others' commits wait for some of them. So the farther the metastore, the more deltas each one takes.
const REST_IN_CALLS: u32 = 1500;
const LONGEST_REST: Duration = Duration::from_secs(5);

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
    /// Whether someone has asked for a round, so that it is not to rest first.
    is_urgent: AtomicBool,
    /// Bytes of input taken on since the exit began.
    spent: AtomicU64,
}

/// A table to look at, with the settings of the connection that last wrote it.
#[derive(Debug)]
struct Visit {
    written: BTreeSet<String>,
    settings: Settings,
    /// If the last cleaning was held back, when to try again. A long reader must not cost every commit one.
    retry_cleaning: Option<Millis>,
}

impl Background {
    /// Starts nothing yet.
    pub fn new(compactor: Compactor) -> Self {
        let (inbox, changed, exiting, is_urgent, spent) = Default::default();
        Self {
            shared: Arc::new(Shared { compactor, inbox, changed, exiting, is_urgent, spent }),
            thread: Mutex::new(None),
        }
    }

    /// Notes a commit to these partitions, from [`Committed::written`](skep_txn::Committed::written).
    /// It does no I/O.
    pub fn after_commit(&self, table: &Table, partitions: &[String], settings: &Settings) {
        // A job that an exit cut short could not be put back in Hive's queue as it was.
        let is_off = !settings.initiator_on && settings.worker_threads == 0 && !settings.runs_cleaner();
        if is_off || self.shared.compactor.engine.is_beside_hive() {
            return;
        }
        let mut thread = self.thread.lock();
        let mut inbox = self.shared.inbox.lock();
        let mut written = inbox.remove(&table.id).map(|visit| visit.written).unwrap_or_default();
        written.extend(partitions.iter().cloned());
        inbox.insert(table.id, Visit { written, settings: settings.clone(), retry_cleaning: None });
        self.shared.changed.notify_one();
        thread.get_or_insert_with(|| {
            let (shared, thread) =
                (self.shared.clone(), thread::Builder::new().name("skep-compactor".into()));
            thread.spawn(move || shared.run()).expect("the process can start one more thread")
        });
    }

    /// Has the workers and the cleaner look at a table, as after `ALTER TABLE … COMPACT`.
    pub fn wake(&self, table: &Table, settings: &Settings) {
        self.shared.is_urgent.store(true, Ordering::Relaxed);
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
            // Tables where a reader held the cleaner back are looked at again.
            for (id, earlier) in std::mem::take(&mut unfinished) {
                let retry_cleaning = earlier.retry_cleaning.filter(|_| !last_round);
                visits.entry(id).or_insert(earlier).retry_cleaning = retry_cleaning;
            }
            MutexGuard::unlocked(&mut inbox, || {
                for (id, mut visit) in visits {
                    Report::log(|report| {
                        let now = self.compactor.engine.clock().now();
                        if now >= housekeeping_due {
                            housekeeping_due = now + visit.settings.reaper_interval;
                            let failure = self.housekeep(&visit.settings, report).err();
                            report.errors.extend(failure);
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
            self.rest(&mut inbox);
        }
    }

    fn rest(&self, inbox: &mut MutexGuard<'_, BTreeMap<TableId, Visit>>) {
        let is_wanted =
            || self.exiting.load(Ordering::Relaxed) || self.is_urgent.swap(false, Ordering::Relaxed);
        if is_wanted() {
            return;
        }
        let start = Instant::now();
        // If it fails, so will the next round, which reports it.
        MutexGuard::unlocked(inbox, || self.compactor.engine.metastore().now().ok());
        let end = start + (start.elapsed() * REST_IN_CALLS).min(LONGEST_REST);
        while !is_wanted() && !self.changed.wait_until(inbox, end).timed_out() {}
    }

    /// With no server, nobody else would come to the tables that were dropped a day ago.
    fn housekeep(&self, settings: &Settings, report: &mut Report) -> Result<()> {
        self.compactor.housekeep(settings, report)?;
        if settings.runs_cleaner() {
            // `SHOW COMPACTIONS` has any failure, which is no concern of this process's user.
            self.compactor.remove_expired(&|_| true, settings, &mut Report::default())?;
        }
        Ok(())
    }

    /// Initiates, works and cleans in one table, and says whether to come back.
    fn visit(
        &self,
        id: TableId,
        Visit { written, settings, retry_cleaning }: &mut Visit,
        report: &mut Report,
    ) -> Result<bool> {
        let (compactor, written) = (&self.compactor, std::mem::take(written));
        let Some(table) = compactor.engine.metastore().table_by_id(id)? else {
            return Ok(settings.runs_cleaner()
                && compactor.remove_expired(&|table| table == id, settings, report)?);
        };
        if settings.initiator_on && !written.is_empty() {
            let checked =
                compactor.check_table(&table, &PartitionFilter::Names(Vec::from_iter(written)), settings);
            report.note(checked, "examine", &table.name);
        }
        let was_exiting = self.exiting.load(Ordering::Relaxed);
        let admit = |job: &Job| self.admit(&table, job, settings.exit_job_size);
        compactor.work(&|table| table == id, &admit, settings.worker_threads, settings, report)?;
        // A job that the exit cut short may yet be done in part.
        let cut_short = !was_exiting && self.exiting.load(Ordering::Relaxed);
        let now = compactor.engine.clock().now();
        if !report.jobs.is_empty() || retry_cleaning.is_none_or(|due| now >= due) {
            let held_back =
                settings.runs_cleaner() && compactor.clean(|table| table == id, settings, report)?;
            *retry_cleaning = held_back.then(|| now + settings.cleaner_interval);
        }
        Ok(retry_cleaning.is_some() || cut_short)
    }

    /// Takes on any job until the exit begins, and from then on `limit` bytes of them.
    fn admit(&self, table: &Table, job: &Job, limit: u64) -> Option<Stop<'_>> {
        // A job that cannot be measured is left to fail in the worker, which records why.
        let inputs = self.inputs(table, job).unwrap_or_default();
        let (mut bytes, mut oldest) = (inputs.iter().map(|(_, bytes)| bytes).sum::<u64>(), None);
        if self.exiting.load(Ordering::Relaxed) {
            if bytes > limit {
                let may_shrink = job.request.kind == CompactionKind::Minor && !job.request.manual;
                let tail = policy::small_tail(&inputs, limit).filter(|_| may_shrink)?;
                (oldest, bytes) = (Some(tail.0), tail.1);
            }
            if self.spent.fetch_add(bytes.max(JOB_OVERHEAD), Ordering::Relaxed) >= limit {
                return None;
            }
        }
        Some(Stop { waiting: &self.exiting, working: (bytes > limit).then_some(&self.exiting), oldest })
    }

    /// The bytes that a job would read, by the first write id of their directories.
    fn inputs(&self, table: &Table, job: &Job) -> Result<Vec<(WriteId, u64)>> {
        let engine = &self.compactor.engine;
        let filter = PartitionFilter::Names(vec![job.request.partition.clone()]);
        let Some(partition) = engine.metastore().partitions(table.id, &filter)?.pop() else {
            return Ok(Vec::new());
        };
        let snapshot = Snapshot::from(ReadView::from(engine.metastore().latest_view(table.id)?));
        let (storage, dir) = (&**engine.storage(), engine.partition_dir(table, &partition));
        let layout = Layout::read(storage, &dir, &snapshot)?;
        let names: BTreeSet<_> =
            match layout.compaction_inputs(file_kind(job.request.kind), &snapshot.write_ids, usize::MAX) {
                Some(inputs) => inputs.originals.into_iter().chain(inputs.directories).collect(),
                None if job.request.kind == CompactionKind::Rebalance => {
                    layout.in_state(State::Live).map(|item| item.name.clone()).collect()
                }
                None => BTreeSet::new(),
            };
        let mut sizes = BTreeMap::<WriteId, u64>::new();
        for item in layout.items.iter().filter(|item| names.contains(&item.name)) {
            let first = item.directory().map(|dir| dir.min).unwrap_or_default();
            *sizes.entry(first).or_default() += layout.size_of(storage, item)?;
        }
        Ok(Vec::from_iter(sizes))
    }
}
