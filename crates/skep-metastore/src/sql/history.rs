//! A table's past: its commits, and views of its old versions.
//!
//! A version is readable unless it is below the history floor. Reading one pins it in the same database
//! transaction as that check, and the cleaner never raises the floor above a pin.

use std::collections::BTreeMap;
use std::time::Duration;

use skep_core::{CommitSeq, TxnId, WriteId};

use super::SqlMetastore;
use super::commits::deleted_rows;
use super::driver::{Json, Tx};
use crate::*;

impl Tx<'_> {
    pub(super) fn floor(&mut self, table: TableId) -> Result<CommitSeq> {
        let floor = self.first("SELECT floor_seq FROM table_states WHERE table_id = ?1", &[&table])?;
        floor.ok_or(Error::TableDropped(table))
    }

    fn created_seq(&mut self, table: TableId) -> Result<CommitSeq> {
        self.one("SELECT created_seq FROM table_states WHERE table_id = ?1", &[&table])
    }

    /// Pins `version`, and returns the latest sequence number at which the table had the same rows.
    /// Reading there lets a version outlive a compaction of it.
    fn pin(&mut self, txn: TxnId, table: &Table, version: CommitSeq) -> Result<CommitSeq> {
        self.require_past(txn, version)?;
        let sql = "SELECT seq - 1 FROM commits WHERE table_id = ?1 AND seq > ?2 ORDER BY seq LIMIT 1";
        let same_rows = match self.first(sql, &[&table.id, &version])? {
            Some(before_next) => before_next,
            None => self.latest_seq()?,
        };
        let sql = "SELECT history_from, floor_seq FROM table_states WHERE table_id = ?1";
        let (history_from, floor): (CommitSeq, CommitSeq) = self.one(sql, &[&table.id])?;
        if version.max(CommitSeq(0)) < history_from || same_rows < floor {
            let sql = "SELECT seq FROM commits WHERE table_id = ?1 AND seq <= ?2 ORDER BY seq DESC LIMIT 1";
            let oldest = self.first(sql, &[&table.id, &floor])?.unwrap_or(history_from).max(history_from);
            return Err(Error::HistoryGone { table: table.name.clone(), version, oldest });
        }
        self.run(
            "INSERT INTO pins VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
            &[&table.id, &same_rows, &txn],
        )?;
        Ok(same_rows)
    }

    fn require_past(&mut self, txn: TxnId, version: CommitSeq) -> Result<()> {
        let latest = self.snapshot_of(txn)?;
        if version > latest { Err(Error::FutureVersion { version, latest }) } else { Ok(()) }
    }

    fn version_at(&mut self, txn: TxnId, table: &Table, as_of: AsOf) -> Result<CommitSeq> {
        let created = self.created_seq(table.id)?;
        match as_of {
            AsOf::Version(version) if version >= created => Ok(version),
            AsOf::Time(time) if time >= table.created => {
                let snapshot = self.snapshot_of(txn)?;
                let last = self.first(
                    "SELECT seq FROM commits WHERE table_id = ?1 AND seq <= ?2 AND at <= ?3 ORDER BY seq DESC LIMIT 1",
                    &[&table.id, &snapshot, &time],
                )?;
                let sql = "SELECT history_from FROM table_states WHERE table_id = ?1 AND history_time <= ?2";
                let cut = self.first(sql, &[&table.id, &time])?;
                Ok(last.max(cut).unwrap_or(created).max(created))
            }
            _ => Err(Error::BeforeCreation(table.name.clone())),
        }
    }

    fn commits_between(
        &mut self,
        table: TableId,
        from: CommitSeq,
        to: CommitSeq,
    ) -> Result<Vec<CommitRecord>> {
        let sql = "SELECT body FROM commits WHERE table_id = ?1 AND seq > ?2 AND seq <= ?3";
        let record =
            |summary: HistoryRow| (summary.version, CommitRecord { summary, partitions: BTreeMap::new() });
        let mut records: BTreeMap<_, _> =
            self.bodies(sql, &[&table, &from, &to])?.into_iter().map(record).collect();
        for (seq, partition, replaced, Json(dirs), deleted) in self.all::<(CommitSeq, _, _, _, Vec<u8>)>(
            "SELECT seq, part, replaced, dirs, deleted FROM changes
             WHERE table_id = ?1 AND seq > ?2 AND seq <= ?3 AND compaction = 0",
            &[&table, &from, &to],
        )? {
            let record = records.get_mut(&seq).ok_or(Error::DamagedValue { expected: "a known commit" })?;
            record
                .partitions
                .insert(partition, PartitionWrite { dirs, deleted: deleted_rows(&deleted)?, replaced });
        }
        Ok(records.into_values().collect())
    }
}

impl Extension for SqlMetastore {
    fn history(&self, table: TableId) -> Result<Vec<HistoryRow>> {
        self.read(|tx| tx.bodies("SELECT body FROM commits WHERE table_id = ?1 ORDER BY seq", &[&table]))
    }

    fn view_as_of(&self, txn: TxnId, table: TableId, as_of: AsOf) -> Result<TableView> {
        self.write(|tx| {
            let table = tx.table(table)?;
            let version = tx.version_at(txn, &table, as_of)?;
            let seq = tx.pin(txn, &table, version)?;
            tx.view_at(table.id, seq)
        })
    }

    fn changes(
        &self,
        txn: TxnId,
        table: TableId,
        from: CommitSeq,
        to: CommitSeq,
    ) -> Result<Vec<CommitRecord>> {
        if from > to {
            return Err(Error::BackwardRange { from, to });
        }
        self.write(|tx| {
            let table = tx.table(table)?;
            tx.require_past(txn, to)?;
            tx.pin(txn, &table, from)?;
            tx.commits_between(table.id, from, to)
        })
    }

    fn recorded_dirs(&self, table: TableId, partition: &str) -> Result<Vec<DirRecord>> {
        let sql = "SELECT dirs FROM changes WHERE table_id = ?1 AND part = ?2 ORDER BY seq";
        Ok(self.read(|tx| tx.bodies::<Vec<DirRecord>>(sql, &[&table, &partition]))?.concat())
    }

    fn source_offset(&self, table: TableId, source: &str) -> Result<Option<String>> {
        self.read(|tx| tx.source_offset(table, source))
    }

    fn allocate_batch(&self, txn: TxnId, table: TableId, count: u32) -> Result<WriteId> {
        self.write_durably(|tx| tx.allocate_write_ids(txn, table, count)).map_err(Error::without_doubt)
    }

    fn commit_in_batch(&self, txn: TxnId, commit: &BatchCommit) -> Result<CommitSeq> {
        self.write_durably(|tx| tx.commit_in_batch(txn, commit))
    }

    fn copy_to(&self, dir: &std::path::Path) -> Result<()> {
        self.backend.copy_to(&dir.join(Self::DIRECTORY))
    }

    fn chores(&self) -> Result<Vec<Chore>> {
        self.read(|tx| tx.chores())
    }

    fn plan_sweep(&self, table: TableId) -> Result<Sweep> {
        self.read(|tx| tx.plan_sweep(table))
    }

    fn finish_sweep(&self, txn: TxnId, sweep: &Sweep, remaining: &[WriteId]) -> Result<()> {
        self.write(|tx| tx.live_txn(txn).and_then(|_| tx.finish_sweep(sweep, remaining)))
    }

    fn plan_cleaning(&self, table: TableId, partition: &str, keep: Duration) -> Result<CleaningPlan> {
        self.read(|tx| tx.plan_cleaning(table, partition, keep))
    }

    fn raise_floor(&self, txn: TxnId, plan: &CleaningPlan) -> Result<bool> {
        self.write_durably(|tx| tx.live_txn(txn).and_then(|_| tx.raise_floor(plan)))
    }

    fn finish_cleaning(&self, txn: TxnId, plan: &CleaningPlan, cleaned: &Cleaned) -> Result<()> {
        self.write(|tx| tx.live_txn(txn).and_then(|_| tx.finish_cleaning(plan, cleaned)))
    }

    fn ask_for_cleaning(&self, table: TableId, partition: &str) -> Result<()> {
        self.write(|tx| {
            tx.table(table)?;
            if tx.exists("SELECT 1 FROM cleanups WHERE table_id = ?1 AND part = ?2", &[&table, &partition])? {
                return Ok(());
            }
            tx.request_cleaning(table, partition, CommitSeq(0), tx.now, None)
        })
    }

    fn note_cleaning(&self, table: TableId, partition: &str, reason: &str) -> Result<()> {
        self.write(|tx| {
            let jobs = tx.jobs_of(table, partition)?;
            let mut uncleaned = jobs.into_iter().filter(|job| job.state == JobState::ReadyForCleaning);
            uncleaned.try_for_each(|job| tx.note_job(job, reason))
        })
    }
}
