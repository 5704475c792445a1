//! Guests in the database. What they are is in [`crate::guest`].

use std::collections::BTreeMap;
use std::time::Duration;

use skep_core::{CommitSeq, Millis, TxnId, WriteId};

use super::SqlMetastore;
use super::driver::Tx;
use super::transactions::TxnRow;
use crate::*;

/// How long a guest's commit is remembered. Hive's client gives up on a call well before.
const REMEMBERED: Duration = Duration::from_secs(3600);

impl Tx<'_> {
    /// Remembers that `txn` commits, if it is a guest's.
    pub(super) fn note_guest_commit(&mut self, txn: &TxnRow) -> Result<()> {
        if txn.about.kind != TxnKind::Guest {
            return Ok(());
        }
        let (now, oldest) = (self.now, Millis(self.now.0 - REMEMBERED.as_millis() as i64));
        self.run("DELETE FROM guest_commits WHERE at < ?1", &[&oldest])?;
        self.run("INSERT INTO guest_commits VALUES (?1, ?2)", &[&txn.id, &now])
    }

    /// The oldest snapshot of an open guest.
    pub(super) fn oldest_guest(&mut self) -> Result<Option<(CommitSeq, TxnId)>> {
        let guests = self.txns()?.into_iter().filter(|txn| !txn.aborted && txn.about.kind == TxnKind::Guest);
        Ok(guests.filter_map(|txn| Some((txn.snapshot?, txn.id))).min())
    }

    /// A guest plans and takes its write ids before it locks, so a table may have changed while it waited.
    pub(super) fn require_unchanged_for(&mut self, guest: &TxnRow, request: &LockRequest) -> Result<()> {
        let Some(snapshot) = guest.snapshot.filter(|_| guest.about.kind == TxnKind::Guest) else {
            return Ok(());
        };
        for table in self.all("SELECT DISTINCT table_id FROM open_writes WHERE txn_id = ?1", &[&guest.id])? {
            self.unchanged_table(table, snapshot)?;
        }
        let mut names: Vec<_> = request.locks.iter().filter_map(|lock| lock.object.table_name()).collect();
        names.dedup();
        for name in names {
            if self
                .table_named(&name, super::LATEST)?
                .is_some_and(|table| table.is_transactional() && table.version > snapshot)
            {
                return Err(Error::TableChanged(name));
            }
        }
        Ok(())
    }

    /// Whether the bases committed at `seq` are below all of `txn`'s write ids, and so hide none of its rows.
    pub(super) fn writes_above(&mut self, txn: TxnId, table: TableId, seq: CommitSeq) -> Result<bool> {
        let sql =
            "SELECT 1 FROM committed_writes theirs JOIN open_writes ours ON ours.table_id = theirs.table_id
                   WHERE theirs.table_id = ?1 AND theirs.seq = ?2 AND ours.txn_id = ?3
                   AND theirs.write_id > ours.write_id LIMIT 1";
        Ok(!self.exists(sql, &[&table, &seq, &txn])?)
    }

    /// Forgets the failed compactions of a table that has been cleaned since, unless their workers may wake.
    pub(super) fn forget_failed_compactions(&mut self, table: TableId) -> Result<()> {
        self.run(
            "DELETE FROM failed_compactions WHERE table_id = ?1
             AND NOT EXISTS (SELECT 1 FROM cleanups WHERE table_id = ?1 AND seq = 0)
             AND txn_id NOT IN (SELECT txn_id FROM ghosts WHERE table_id = ?1)",
            &[&table],
        )
    }
}

impl Guests for SqlMetastore {
    fn guest_state(&self, txn: TxnId) -> Result<Option<GuestState>> {
        self.read(|tx| {
            Ok(match tx.txn(txn)?.filter(|txn| txn.about.kind == TxnKind::Guest) {
                Some(txn) if txn.aborted => Some(GuestState::Aborted),
                Some(_) => Some(GuestState::Open),
                None => tx
                    .exists("SELECT 1 FROM guest_commits WHERE txn_id = ?1", &[&txn])?
                    .then_some(GuestState::Committed),
            })
        })
    }

    fn note_guest_write(
        &self,
        txn: TxnId,
        table: TableId,
        partitions: &[String],
        deletes: bool,
    ) -> Result<()> {
        self.write_durably(|tx| {
            tx.live_txn(txn)?;
            let sql = "INSERT INTO guest_writes VALUES (?1, ?2, ?3, ?4) ON CONFLICT (txn_id, table_id, part)
                       DO UPDATE SET deletes = 1 WHERE excluded.deletes = 1";
            partitions.iter().try_for_each(|partition| tx.run(sql, &[&txn, &table, partition, &deletes]))
        })
    }

    fn guest_writes(&self, txn: TxnId) -> Result<BTreeMap<TableId, GuestWrite>> {
        self.read(|tx| {
            tx.live_txn(txn)?;
            let mut writes = BTreeMap::<TableId, GuestWrite>::new();
            let sql = "SELECT table_id, write_id FROM open_writes WHERE txn_id = ?1 ORDER BY write_id";
            for (table, write_id) in tx.all::<(TableId, WriteId)>(sql, &[&txn])? {
                writes.entry(table).or_default().write_ids.push(write_id);
            }
            let sql = "SELECT table_id, part, deletes FROM guest_writes WHERE txn_id = ?1";
            for (table, partition, deletes) in tx.all(sql, &[&txn])? {
                writes.entry(table).or_default().partitions.insert(partition, deletes);
            }
            Ok(writes)
        })
    }

    fn is_guest_stale(&self, txn: TxnId) -> Result<bool> {
        self.read(|tx| {
            let snapshot = tx.snapshot_of(txn)?;
            tx.exists(
                "SELECT 1 FROM guest_writes ours JOIN changes theirs ON theirs.table_id = ours.table_id
                 WHERE ours.txn_id = ?1 AND ours.deletes = 1 AND theirs.seq > ?2 AND theirs.compaction = 0
                 AND (ours.part = '' OR ours.part = theirs.part) LIMIT 1",
                &[&txn, &snapshot],
            )
        })
    }

    fn guest_holding(&self, lock: LockId) -> Result<Option<(TxnId, TxnKind)>> {
        self.read(|tx| {
            let Some(id) = tx.first("SELECT txn_id FROM locks WHERE id = ?1", &[&lock])? else {
                return Ok(None);
            };
            let holder = tx.txn(id)?.map(|txn| (id, txn.about.kind));
            Ok(holder.filter(|(_, kind)| matches!(kind, TxnKind::Guest | TxnKind::GuestLock)))
        })
    }

    fn uncommitted(&self) -> Result<Uncommitted> {
        self.read(|tx| {
            let aborted = "SELECT id FROM txns WHERE aborted = 1 UNION SELECT txn_id FROM failed_compactions";
            Ok(Uncommitted {
                highest: tx.one("SELECT next_txn - 1 FROM counter", &[])?,
                open: tx.all::<TxnId>("SELECT id FROM txns WHERE aborted = 0", &[])?.into_iter().collect(),
                aborted: tx.all::<TxnId>(aborted, &[])?.into_iter().collect(),
            })
        })
    }
}
