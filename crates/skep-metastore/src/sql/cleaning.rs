//! The cleaner's bookkeeping: who may still read what, and which rows no snapshot needs.
//!
//! Each overwrite and compaction leaves a *cleanup*, which lasts as long as the history before it. When it expires,
//! the floor rises to it and what it superseded may go. The inputs of a lossless compaction may go long before.
//!
//! The floor shuts out readers yet to come. Readers that are already registered are listed one by
//! one with what they see, so each holds back only the directories that it would itself read.

use std::collections::{BTreeMap, BTreeSet};

use skep_core::{CommitSeq, Millis, TxnId, WriteId};

use super::ddl::Stamp;
use super::driver::{Json, Param, Tx};
use crate::*;

/// How many commits `SHOW HISTORY` keeps listing after their versions are gone.
const SUMMARIES_KEPT: i64 = 1000;

/// A row of `cleanups`.
struct Cleanup {
    id: i64,
    /// The commit that superseded something, or 0 if there is only debris to look for.
    seq: CommitSeq,
    time: Millis,
    job: JobId,
    is_lossless: bool,
    inputs: Vec<String>,
    is_retained: bool,
}

impl Tx<'_> {
    /// Notes that an overwrite, or the job with this `output`, has superseded directories of a partition.
    pub(super) fn request_cleaning(
        &mut self,
        stamp: Stamp,
        table: TableId,
        partition: &str,
        output: Option<&JobOutput>,
    ) -> Result<()> {
        let id = self.next_id()?;
        let job = output.map_or(JobId(0), |output| output.id);
        let (lossless, inputs) = match output.and_then(|output| output.lossless_inputs.as_deref()) {
            Some(inputs) => (stamp.txn, inputs),
            None => (TxnId(0), &[][..]),
        };
        self.run(
            "INSERT INTO cleanups VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0)",
            &[&table, &partition, &id, &stamp.seq, &stamp.time, &job, &lossless, &Json(inputs)],
        )
    }

    /// Notes that a partition may hold debris.
    pub(super) fn request_sweeping(&mut self, table: TableId, partition: &str) -> Result<()> {
        let id = self.next_id()?;
        let sql = "INSERT INTO cleanups VALUES (?1, ?2, ?3, 0, ?4, 0, 0, '[]', 0)";
        self.run(sql, &[&table, &partition, &id, &{ self.now }])
    }

    pub(super) fn backlog(&mut self) -> Result<Vec<Backlog>> {
        let mut backlog = BTreeMap::<TableId, Backlog>::new();
        let new = |table: &TableId| Backlog { table: *table, ..Backlog::default() };
        let sql = "SELECT table_id, part, MIN(retained), MIN(at) FROM cleanups
                   WHERE table_id NOT IN (SELECT table_id FROM dropped_tables) GROUP BY table_id, part";
        for (table, partition, is_retained, oldest) in self.all::<(_, _, bool, Millis)>(sql, &[])? {
            let partitions = &mut backlog.entry(table).or_insert_with_key(new).partitions;
            partitions.push((partition, is_retained.then_some(oldest)));
        }
        let sql = "SELECT DISTINCT table_id FROM aborted_writes
                   WHERE txn_id > 0 AND swept = 0 AND table_id NOT IN (SELECT table_id FROM dropped_tables)";
        for table in self.all(sql, &[])? {
            backlog.entry(table).or_insert_with_key(new).aborted = true;
        }
        Ok(backlog.into_values().collect())
    }

    pub(super) fn plan_sweep(&mut self, table: TableId) -> Result<Sweep> {
        let (seq, next) = self.one("SELECT seq, next_txn FROM counter", &[])?;
        let open = self.all::<TxnId>("SELECT id FROM txns WHERE aborted = 0", &[])?.into_iter().collect();
        let aborted = self.all(
            "SELECT DISTINCT a.txn_id, CASE WHEN g.txn_id IS NULL THEN 1 ELSE 0 END FROM aborted_writes a
             LEFT JOIN ghosts g ON g.table_id = a.table_id AND g.txn_id = a.txn_id
             WHERE a.table_id = ?1 AND a.txn_id > 0",
            &[&table],
        )?;
        Ok(Sweep { table, seq, view: self.view_at(table, seq)?, txns: OpenTxns { open, next }, aborted })
    }

    pub(super) fn finish_sweep(&mut self, sweep: &Sweep, remaining: &[WriteId]) -> Result<()> {
        let table = sweep.table;
        for (txn, had_stopped) in &sweep.aborted {
            let sql = "SELECT owner FROM ghosts WHERE table_id = ?1 AND txn_id = ?2";
            let ghost: Option<String> = self.first(sql, &[&table, txn])?;
            let sql = "SELECT first_id FROM aborted_writes WHERE table_id = ?1 AND txn_id = ?2";
            for id in self.all::<WriteId>(sql, &[&table, txn])? {
                let sql = match (had_stopped, &ghost) {
                    // It stopped during the sweep, and may have written behind it.
                    (false, None) => continue,
                    (true, _) if !remaining.contains(&id) => {
                        "DELETE FROM aborted_writes WHERE table_id = ?1 AND first_id = ?2"
                    }
                    // No one can see a remote process die, so there is nothing to wait for.
                    (false, Some(owner)) if owner.is_empty() => {
                        "UPDATE aborted_writes SET swept = 1, txn_id = 0 WHERE table_id = ?1 AND first_id = ?2"
                    }
                    _ => "UPDATE aborted_writes SET swept = 1 WHERE table_id = ?1 AND first_id = ?2",
                };
                self.run(sql, &[&table, &id])?;
            }
        }
        self.merge_lasting_aborts(table)?;
        self.drop_settled_txns()
    }

    fn merge_lasting_aborts(&mut self, table: TableId) -> Result<()> {
        let sql = "SELECT first_id, last_id FROM aborted_writes WHERE table_id = ?1 AND txn_id = 0 ORDER BY first_id";
        let ranges: Vec<(i64, i64)> = self.all(sql, &[&table])?;
        for run in ranges.chunk_by(|before, after| before.1 + 1 == after.0) {
            if let [(first, _), .., (_, last)] = run {
                let sql = "DELETE FROM aborted_writes WHERE table_id = ?1 AND first_id BETWEEN ?2 AND ?3";
                self.run(sql, &[&table, first, last])?;
                self.run("INSERT INTO aborted_writes VALUES (?1, ?2, ?3, 0, 1)", &[&table, first, last])?;
            }
        }
        Ok(())
    }

    fn lowest_pin(&mut self, table: TableId) -> Result<Option<(CommitSeq, TxnId)>> {
        let pin =
            self.first("SELECT seq, txn_id FROM pins WHERE table_id = ?1 ORDER BY seq LIMIT 1", &[&table])?;
        Ok(pin.into_iter().chain(self.oldest_guest()?).min())
    }

    /// The open transactions that may read `object` at a snapshot below `bound`.
    pub(super) fn readers_below(
        &mut self,
        object: &LockObject,
        bound: CommitSeq,
    ) -> Result<Vec<(TxnId, CommitSeq)>> {
        let queue = self.lock_queue()?;
        let has_locked = |txn| {
            let mut locks =
                queue.iter().filter(|queued| queued.txn == txn).flat_map(|queued| &queued.request.locks);
            locks.any(|lock| lock.touches(object))
        };
        let mut txns = self.txns()?;
        txns.retain(|txn| match txn.about.kind {
            _ if txn.aborted => false,
            TxnKind::Explicit | TxnKind::Guest => true,
            TxnKind::Statement | TxnKind::Compaction(_) => has_locked(txn.id),
            TxnKind::Dummy | TxnKind::Cleaning(_) | TxnKind::Service | TxnKind::GuestLock => false,
        });
        Ok(txns.iter().filter_map(|txn| Some((txn.id, txn.snapshot.filter(|seq| *seq < bound)?))).collect())
    }

    fn cleanups(&mut self, table: TableId, partition: &str) -> Result<Vec<Cleanup>> {
        let sql = "SELECT id, seq, at, job_id, txn_id, inputs, retained FROM cleanups
                   WHERE table_id = ?1 AND part = ?2 ORDER BY id";
        let cleanup = |(id, seq, time, job, is_lossless, Json(inputs), is_retained)| Cleanup {
            id,
            seq,
            time,
            job,
            is_lossless,
            inputs,
            is_retained,
        };
        Ok(self.all(sql, &[&table, &partition])?.into_iter().map(cleanup).collect())
    }

    fn partition_readers(&mut self, plan: &CleaningPlan) -> Result<Vec<(TxnId, CommitSeq)>> {
        let object = LockObject::partition(&self.table(plan.now.table)?.name, &plan.partition);
        self.readers_below(&object, plan.reach)
    }

    pub(super) fn plan_cleaning(
        &mut self,
        table: TableId,
        partition: &str,
        keep: Keep,
    ) -> Result<CleaningPlan> {
        let pin = self.lowest_pin(table)?;
        let now = self.plan_sweep(table)?;
        let floor = self.floor(table)?;
        let sql = "SELECT spared FROM past_partitions WHERE table_id = ?1 AND name = ?2 AND spared > 0
                   ORDER BY spared DESC LIMIT 1";
        let mut plan = CleaningPlan {
            partition: partition.to_owned(),
            keep,
            floor,
            horizon: now.view.clone(),
            now,
            inputs: BTreeSet::new(),
            reach: floor,
            versions: Vec::new(),
            readers: Vec::new(),
            spared_below: self.first(sql, &[&table, &partition])?,
            expired: Vec::new(),
            retained: Vec::new(),
            oldest: None,
            is_last: true,
            pinned_by: None,
        };
        let mut lossy_compactions = Vec::new();
        // The last lossless compaction whose inputs nobody needs.
        let mut files_at = floor;
        for cleanup in self.cleanups(table, partition)? {
            let Cleanup { id, seq, time, .. } = cleanup;
            plan.oldest = plan.oldest.or(Some(seq).filter(|seq| seq.0 > 0));
            let has_expired = seq.0 == 0 || seq <= floor || keep.has_expired(time, self.now);
            let is_delayed = !keep.delay.is_zero() && time + keep.delay > self.now;
            let holder = pin.filter(|(pinned, _)| *pinned < seq).map(|(_, txn)| txn);
            if has_expired && holder.is_none() {
                plan.floor = plan.floor.max(seq);
                plan.reach = plan.reach.max(seq);
                plan.expired.push(id);
                continue;
            }
            plan.is_last = false;
            if !cleanup.is_lossless && cleanup.job != JobId(0) {
                lossy_compactions.push(seq);
            }
            if has_expired || (cleanup.is_lossless && !cleanup.is_retained && holder.is_some()) {
                plan.pinned_by = holder;
            } else if !(cleanup.is_retained || (cleanup.is_lossless && is_delayed)) {
                if cleanup.is_lossless {
                    plan.reach = plan.reach.max(seq);
                    plan.inputs.extend(cleanup.inputs);
                }
                plan.retained.push(id);
            }
            if cleanup.is_lossless && (cleanup.is_retained || plan.retained.last() == Some(&id)) {
                files_at = seq;
            }
        }
        plan.horizon = self.past_view(table, plan.floor, files_at)?;
        for seq in lossy_compactions.into_iter().filter(|_| !plan.inputs.is_empty()) {
            plan.versions.push(self.past_view(table, CommitSeq(seq.0 - 1), files_at)?);
        }
        for (txn, snapshot) in self.partition_readers(&plan)? {
            plan.readers.push((txn, self.view_at(table, snapshot)?));
        }
        Ok(plan)
    }

    pub(super) fn raise_floor(&mut self, plan: &CleaningPlan) -> Result<bool> {
        let table = plan.now.table;
        let is_known = |(txn, _): &(TxnId, _)| plan.readers.iter().any(|(known, _)| known == txn);
        let safe = self.lowest_pin(table)?.is_none_or(|(pinned, _)| pinned >= plan.reach)
            && self.partition_readers(plan)?.iter().all(is_known);
        if safe {
            let sql = "UPDATE table_states SET floor_seq = ?2 WHERE table_id = ?1 AND floor_seq < ?2";
            self.run(sql, &[&table, &plan.floor])?;
        }
        Ok(safe)
    }

    pub(super) fn finish_cleaning(&mut self, plan: &CleaningPlan, cleaned: &Cleaned) -> Result<()> {
        let table = plan.now.table;
        let expired = BTreeSet::from_iter(&plan.expired);
        let retained = BTreeSet::from_iter(&plan.retained);
        for cleanup in self.cleanups(table, &plan.partition)? {
            let key: [&dyn Param; 3] = [&table, &plan.partition, &cleanup.id];
            let has_expired = expired.contains(&cleanup.id);
            let is_served = has_expired || (cleanup.is_lossless && retained.contains(&cleanup.id));
            let holder = if is_served { cleaned.held_by } else { plan.pinned_by };
            if is_served && holder.is_none() {
                let sql = if has_expired {
                    "DELETE FROM cleanups WHERE table_id = ?1 AND part = ?2 AND id = ?3"
                } else {
                    "UPDATE cleanups SET retained = 1, inputs = '[]' WHERE table_id = ?1 AND part = ?2 AND id = ?3"
                };
                self.run(sql, &key)?;
                if let Some(job) = self.job(cleanup.job)? {
                    self.store_job(&Job { state: JobState::Succeeded, message: None, ..job })?;
                }
            } else if !is_served && retained.contains(&cleanup.id) {
                self.run(
                    "UPDATE cleanups SET retained = 1 WHERE table_id = ?1 AND part = ?2 AND id = ?3",
                    &key,
                )?;
                match self.job(cleanup.job)? {
                    // A script that waits for its job must not wait for as long as history is kept.
                    Some(job) if plan.keep.history > plan.keep.delay => {
                        let message = Some("old directories are kept for skep.history.retention".to_owned());
                        self.store_job(&Job { state: JobState::Succeeded, message, ..job })?;
                    }
                    _ => self.note_delay(cleanup.job, None)?,
                }
            } else if !(cleanup.is_retained && (cleanup.is_lossless || holder.is_none())) {
                self.note_delay(cleanup.job, holder)?;
            }
        }
        self.forget_failed_compactions(table)?;
        self.prune(plan, cleaned)
    }

    /// Says on a job why its old directories are still there: for the sake of `reader`, or else of time.
    fn note_delay(&mut self, job: JobId, reader: Option<TxnId>) -> Result<()> {
        let Some(job) = self.job(job)? else { return Ok(()) };
        let Some(txn) = reader else {
            return self
                .note_job(job, "old directories are kept for skep.history.retention or the cleaner's delay");
        };
        let about = self.txn(txn)?.map(|row| format!(" ({}@{})", row.about.user, row.about.host));
        let owner = about.unwrap_or_default();
        self.note_job(job, &format!("waiting for txn {txn}{owner}, which may still read the old directories"))
    }

    fn prune(&mut self, plan: &CleaningPlan, cleaned: &Cleaned) -> Result<()> {
        let table = plan.now.table;
        let partition = &plan.partition;
        let sql = "SELECT txn_id FROM visible_compactions WHERE table_id = ?1 AND part = ?2 AND seq <= ?3";
        for txn in self.all::<TxnId>(sql, &[&table, partition, &plan.now.seq])? {
            if !cleaned.compactions.contains(&txn) {
                let sql = "DELETE FROM visible_compactions WHERE table_id = ?1 AND part = ?2 AND txn_id = ?3";
                self.run(sql, &[&table, partition, &txn])?;
            }
        }

        let floor = self.floor(table)?.min(plan.now.seq);
        let sql =
            "SELECT seq, dirs FROM changes WHERE table_id = ?1 AND part = ?2 AND cleaned = 0 AND seq <= ?3";
        for (seq, Json(dirs)) in
            self.all::<(CommitSeq, Json<Vec<DirRecord>>)>(sql, &[&table, partition, &plan.reach])?
        {
            let was_due = seq <= floor || dirs.iter().any(|dir| plan.inputs.contains(&dir.name));
            if was_due && !dirs.iter().any(|dir| cleaned.remaining.contains(&dir.name)) {
                let sql = "UPDATE changes SET cleaned = 1 WHERE table_id = ?1 AND part = ?2 AND seq = ?3";
                self.run(sql, &[&table, partition, &seq])?;
            }
        }

        // Write sets must outlive every transaction that overlaps them, whatever has been cleaned.
        let bound = self.oldest_snapshot()?.map_or(floor, |oldest| oldest.min(floor));
        self.run("DELETE FROM committed_writes WHERE table_id = ?1 AND seq <= ?2", &[&table, &bound])?;
        let sql = "DELETE FROM changes WHERE table_id = ?1 AND part = ?2 AND cleaned = 1 AND seq <= ?3";
        self.run(sql, &[&table, partition, &bound])?;
        self.run(
            "DELETE FROM past_partitions WHERE table_id = ?1 AND name = ?2 AND to_seq <= ?3 AND spared = 0
             AND EXISTS (SELECT 1 FROM partitions WHERE table_id = ?1 AND name = ?2)",
            &[&table, partition, &bound],
        )?;
        self.run(
            "DELETE FROM commits WHERE table_id = ?1 AND seq <
             (SELECT seq FROM commits WHERE table_id = ?1 AND seq <= ?2 ORDER BY seq DESC LIMIT 1 OFFSET ?3)",
            &[&table, &bound, &(SUMMARIES_KEPT - 1)],
        )
    }
}
