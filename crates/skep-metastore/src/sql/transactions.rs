//! A transaction's life: opening, heartbeats, its snapshot and its write ids.
//!
//! A snapshot is a commit sequence number. For one table it becomes Hive's valid write id list: a write id
//! is open if its transaction is, or if it committed after the snapshot. Working that out reads only the
//! writes since the snapshot, never the table's whole history.

use skep_core::{CommitSeq, Millis, TxnId, ValidWriteIds, WriteId};

use super::at_once::NEW_TXN;
use super::driver::{Asked, Json, Now, Param, Tx};
use super::{SEQ, SqlMetastore};
use crate::*;

pub(super) struct TxnRow {
    pub id: TxnId,
    pub aborted: bool,
    pub snapshot: Option<CommitSeq>,
    pub started: Millis,
    pub heartbeat: Millis,
    pub owner: String,
    pub about: NewTxn,
}

type Columns = (TxnId, bool, CommitSeq, Millis, Millis, String, Json<NewTxn>);

impl From<Columns> for TxnRow {
    fn from((id, aborted, snapshot, started, heartbeat, owner, Json(about)): Columns) -> Self {
        Self {
            id,
            aborted,
            snapshot: (snapshot.0 >= 0).then_some(snapshot),
            started,
            heartbeat,
            owner,
            about,
        }
    }
}

/// The rows of a view's query. Each begins with the number of the part of the query that gave it.
pub(super) struct AskedView(Asked<(i64, i64, i64)>);

impl AskedView {
    /// The view, unless the table has been condemned.
    pub fn get(&self) -> Result<Option<TableView>> {
        let rows = self.0.rows()?;
        let part = |wanted| rows.iter().filter(move |(part, ..)| *part == wanted);
        let Some(mut high) = part(0).map(|(_, high, _)| WriteId(*high)).next() else { return Ok(None) };
        let mut open: Vec<_> = part(1).map(|(_, id, _)| WriteId(*id)).collect();
        open.sort_unstable();
        while open.pop_if(|last| *last == high).is_some() {
            high.0 -= 1;
        }
        let aborted = part(2).map(|(_, first, last)| WriteId(*first)..=WriteId(*last));
        Ok(Some(TableView {
            write_ids: ValidWriteIds::new(high, open, aborted),
            compactions: skep_core::Committed::Only(part(3).map(|(_, txn, _)| TxnId(*txn)).collect()),
            later_compactions: Default::default(),
        }))
    }
}

impl TxnRow {
    pub fn has_timed_out(&self, now: Millis) -> bool {
        now > self.heartbeat + self.about.timeout
    }
}

impl Tx<'_> {
    pub(super) fn txn(&mut self, id: TxnId) -> Result<Option<TxnRow>> {
        let sql = "SELECT id, aborted, snapshot, started, heartbeat, owner, body FROM txns WHERE id = ?1";
        Ok(self.first::<Columns>(sql, &[&id])?.map(TxnRow::from))
    }

    pub(super) fn txns(&mut self) -> Result<Vec<TxnRow>> {
        let sql = "SELECT id, aborted, snapshot, started, heartbeat, owner, body FROM txns ORDER BY id";
        Ok(self.all::<Columns>(sql, &[])?.into_iter().map(TxnRow::from).collect())
    }

    /// A transaction that has timed out is refused even before the housekeeper has been round, so that its
    /// fate does not depend on who else happens to be running.
    pub(super) fn live_txn(&mut self, id: TxnId) -> Result<TxnRow> {
        self.txn(id)?.filter(|txn| !txn.aborted && !txn.has_timed_out(self.now)).ok_or(Error::NoSuchTxn(id))
    }

    pub(super) fn snapshot_of(&mut self, id: TxnId) -> Result<CommitSeq> {
        self.live_txn(id)?.snapshot.ok_or(Error::NoSnapshot(id))
    }

    pub(super) fn oldest_snapshot(&mut self) -> Result<Option<CommitSeq>> {
        self.first(
            "SELECT snapshot FROM txns WHERE aborted = 0 AND snapshot >= 0 ORDER BY snapshot LIMIT 1",
            &[],
        )
    }

    /// Asks what the snapshot `seq` sees of a table.
    pub(super) fn ask_view(&mut self, table: TableId, seq: &dyn Param) -> Result<AskedView> {
        let sql = "SELECT 0, s.next_write_id - 1, 0 FROM table_states s JOIN tables t ON t.id = s.table_id
                       WHERE s.table_id = ?1 AND t.dropped < 2
                   UNION ALL SELECT 1, write_id, 0 FROM open_writes WHERE table_id = ?1
                   UNION ALL SELECT 1, write_id, 0 FROM committed_writes WHERE table_id = ?1 AND seq > ?2
                   UNION ALL SELECT 2, first_id, last_id FROM aborted_writes WHERE table_id = ?1
                   UNION ALL SELECT 3, txn_id, 0 FROM visible_compactions WHERE table_id = ?1 AND seq <= ?2";
        self.ask(sql, &[&table, seq]).map(AskedView)
    }

    /// Fails if the table has been condemned.
    pub(super) fn view_at(&mut self, table: TableId, seq: CommitSeq) -> Result<TableView> {
        let view = self.ask_view(table, &seq)?;
        self.wait()?;
        view.get()?.ok_or(Error::TableDropped(table))
    }

    pub(super) fn open_txn(&mut self, new: &NewTxn) -> Result<Asked<TxnId>> {
        // A guest's writers do not stop when this process does.
        let owners = self.owners.filter(|_| !new.kind.is_guest());
        let owner = owners.map(|owners| owners.own_name()).transpose()?.unwrap_or_default();
        let snapshot: &dyn Param = if new.kind == TxnKind::Guest { &SEQ } else { &CommitSeq(-1) };
        self.run("UPDATE counter SET next_txn = next_txn + 1", &[])?;
        let sql = "INSERT INTO txns VALUES (?1, 0, ?2, ?3, ?3, ?4, ?5)";
        self.run(sql, &[&NEW_TXN, snapshot, &Now, &owner, &Json(new)])?;
        self.outcome(NEW_TXN)
    }

    /// Ends a transaction, and leaves no record of it.
    pub(super) fn forget_txn(&mut self, txn: TxnId) -> Result<()> {
        self.release(txn)?;
        self.run("DELETE FROM txns WHERE id = ?1", &[&txn])
    }

    /// Drops what a transaction holds only while it is open.
    pub(super) fn release(&mut self, txn: TxnId) -> Result<()> {
        [
            "DELETE FROM locks WHERE txn_id = ?1",
            "DELETE FROM lock_claims WHERE txn_id = ?1",
            "DELETE FROM pins WHERE txn_id = ?1",
            "DELETE FROM open_writes WHERE txn_id = ?1",
            "DELETE FROM guest_writes WHERE txn_id = ?1",
        ]
        .into_iter()
        .try_for_each(|sql| self.run(sql, &[&txn]))
    }
}

impl Transactions for SqlMetastore {
    fn open_txn(&self, new: &NewTxn) -> Result<TxnId> {
        let id = self.write(|tx| tx.open_txn(new))?.one()?;
        if !new.kind.is_guest() {
            self.opened.lock().insert(id, new.clone());
        }
        Ok(id)
    }

    fn start(&self, start: &Start<'_>) -> Result<Option<Started>> {
        self.start_at_once(start)
    }

    fn heartbeat(&self, txns: &[TxnId]) -> Result<Vec<TxnId>> {
        self.write(|tx| {
            let mut lost = Vec::new();
            for txn in txns {
                match tx.live_txn(*txn) {
                    Ok(_) => tx.run("UPDATE txns SET heartbeat = ?2 WHERE id = ?1", &[txn, &Now])?,
                    Err(Error::NoSuchTxn(_)) => lost.push(*txn),
                    Err(error) => return Err(error),
                }
            }
            Ok(lost)
        })
    }

    fn check_txn(&self, txn: TxnId) -> Result<()> {
        self.read(|tx| tx.live_txn(txn).map(drop))
    }

    fn lock(&self, txn: TxnId, request: &LockRequest) -> Result<LockStatus> {
        match self.lock_at_once(txn, request)? {
            Some(status) => Ok(status),
            None => self.write(|tx| tx.request_lock(txn, request)),
        }
    }

    fn check_lock(&self, txn: TxnId, id: LockId) -> Result<LockStatus> {
        // Waiters poll, so they stay off the counter row until there is something to do.
        match self.read(|tx| tx.live_blocker(txn, id))? {
            Some(blocker) => Ok(LockStatus::Waiting(id, blocker)),
            None => self.write(|tx| tx.try_grant(txn, id)),
        }
    }

    fn unlock(&self, txn: TxnId, id: LockId) -> Result<()> {
        let sql = "DELETE FROM locks WHERE id = ?1 AND txn_id = ?2 RETURNING id";
        self.write(|tx| {
            tx.run("DELETE FROM lock_claims WHERE lock_id = ?1", &[&id])?;
            tx.exists(sql, &[&id, &txn])?.then_some(()).ok_or(Error::NoSuchLock(id))
        })
    }

    fn view(&self, txn: TxnId, table: TableId) -> Result<TableView> {
        self.read(|tx| tx.snapshot_of(txn).and_then(|snapshot| tx.view_at(table, snapshot)))
    }

    fn latest_view(&self, table: TableId) -> Result<TableView> {
        self.read(|tx| tx.view_at(table, super::LATEST))
    }

    fn allocate_write_id(&self, txn: TxnId, table: TableId) -> Result<WriteId> {
        self.reserve(|tx| tx.allocate_write_ids(txn, table, 1))
    }

    fn commit(&self, txn: TxnId, commit: &Commit) -> Result<Option<CommitSeq>> {
        let version =
            if commit.is_empty() && (self.end_at_once(txn)? || self.write(|tx| tx.end_if_read_only(txn))?) {
                None
            } else if let Some(version) = self.commit_at_once(txn, commit)? {
                Some(version)
            } else {
                Some(self.write_durably(|tx| tx.commit(txn, commit))?)
            };
        self.opened.lock().remove(&txn);
        Ok(version)
    }

    fn abort(&self, txn: TxnId, how: Abort) -> Result<()> {
        self.opened.lock().remove(&txn);
        self.write(|tx| tx.abort(txn, how))
    }

    fn reap(&self) -> Result<Vec<TxnId>> {
        self.write(|tx| tx.reap())
    }

    fn transactions(&self) -> Result<Vec<TxnInfo>> {
        let info = |txn: TxnRow| TxnInfo {
            id: txn.id,
            state: if txn.aborted { TxnState::Aborted } else { TxnState::Open },
            started: txn.started,
            last_heartbeat: txn.heartbeat,
            user: txn.about.user,
            host: txn.about.host,
            kind: txn.about.kind,
        };
        Ok(self.read(|tx| tx.txns())?.into_iter().map(info).collect())
    }

    fn locks(&self) -> Result<Vec<LockInfo>> {
        self.read(|tx| tx.describe_locks())
    }
}
