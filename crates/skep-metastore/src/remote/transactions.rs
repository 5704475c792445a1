//! Transactions and snapshots. A snapshot is Hive's list of the transactions that had not committed.

use skep_core::{CommitSeq, Committed, Millis, TxnId, WriteId};
use skep_thrift::FaultKind;
use skep_thrift::metastore::{self as wire, Service};

use super::{HiveMetastore, Open, of_txn, retry};
use crate::*;

impl HiveMetastore {
    pub(super) fn view_at(&self, txns: &wire::ValidTxns, table: TableId) -> Result<TableView> {
        let (open, aborted) = hive::split_invalid_ids(&txns.invalid, &txns.aborted);
        let joined = |ids: &[i64]| ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        let lowest = open.first().copied().unwrap_or(i64::MAX);
        let valid_txns = Some(format!("{}:{lowest}:{}:{}", txns.high, joined(&open), joined(&aborted)));
        let request = wire::GetWriteIds { tables: vec![self.name_of(table)?.to_string()], valid_txns };
        let ids = self.client.get_valid_write_ids(request)?.tables.pop().ok_or(Error::TableDropped(table))?;
        let compactions =
            Committed::UpTo(TxnId(txns.high), txns.invalid.iter().copied().map(TxnId).collect());
        Ok(TableView {
            write_ids: hive::write_ids_from(&ids),
            compactions,
            later_compactions: Default::default(),
        })
    }

    /// The transaction's one write id for `table`.
    pub(super) fn write_id(&self, txn: TxnId, table: TableId) -> Result<WriteId> {
        if let Some(id) = self.with_txn(txn, |open| open.write_ids.get(&table).copied())? {
            return Ok(id);
        }
        let name = self.name_of(table)?;
        let request = wire::AllocateWriteIds {
            database: name.database,
            table: name.table,
            txns: vec![txn.0],
            again: None,
        };
        let given = self.client.allocate_table_write_ids(request).map_err(of_txn(txn))?.allocations.pop();
        let id = WriteId(given.ok_or(Error::NoSuchTxn(txn))?.write_id);
        self.with_txn(txn, |open| open.write_ids.insert(table, id)).map(|_| id)
    }
}

impl Transactions for HiveMetastore {
    /// Hive's own `hive.txn.timeout` applies, and not the one in `new`.
    fn open_txn(&self, new: &NewTxn) -> Result<TxnId> {
        let kind = matches!(new.kind, TxnKind::Compaction(_)).then_some(wire::TxnType::COMPACTION);
        let (user, host) = (self.harmless(&new.user), self.harmless(&new.host));
        let request = wire::OpenTxns {
            count: 1,
            user: user.clone(),
            host: host.clone(),
            agent: Some("skep".into()),
            kind,
            replication: None,
        };
        let id = TxnId(
            self.client
                .open_txns(request)?
                .ids
                .pop()
                .ok_or(Error::DamagedValue { expected: "a transaction" })?,
        );
        self.txns.lock().insert(id, Open { user, host, ..Open::default() });
        Ok(id)
    }

    fn heartbeat(&self, txns: &[TxnId]) -> Result<Vec<TxnId>> {
        let mut lost = Vec::new();
        for txn in txns {
            match self.check_txn(*txn) {
                Err(Error::NoSuchTxn(_)) => lost.push(*txn),
                outcome => outcome?,
            }
        }
        Ok(lost)
    }

    fn check_txn(&self, txn: TxnId) -> Result<()> {
        self.client.heartbeat(wire::Heartbeat { txn: Some(txn.0), lock: None }).map_err(of_txn(txn))
    }

    fn lock(&self, txn: TxnId, request: &LockRequest) -> Result<LockStatus> {
        self.request_lock(txn, request)
    }

    fn check_lock(&self, txn: TxnId, id: LockId) -> Result<LockStatus> {
        self.poll_lock(txn, id)
    }

    fn unlock(&self, txn: TxnId, id: LockId) -> Result<()> {
        self.client.unlock(wire::Id { id: id.0 }).map_err(of_txn(txn))
    }

    fn view(&self, txn: TxnId, table: TableId) -> Result<TableView> {
        let (snapshot, compacts) = self.with_txn(txn, |open| (open.snapshot.clone(), open.job.is_some()))?;
        let mut view = self.view_at(&snapshot.ok_or(Error::NoSnapshot(txn))?, table)?;
        if self.is_hive4 && !compacts {
            // Hive's cleaner can be set to go by this, in place of the oldest open transaction.
            let lowest = view.write_ids.min_open().map_or(view.write_ids.high().0 + 1, |id| id.0);
            match self
                .client
                .add_write_ids_to_min_history(txn.0, [(self.name_of(table)?.to_string(), lowest)].into())
            {
                // A second statement of the transaction finds the row there.
                Err(fault)
                    if matches!(fault.kind, FaultKind::Lost | FaultKind::Unreachable | FaultKind::Denied) =>
                {
                    return Err(fault.into());
                }
                _ => {}
            }
        }
        if !self.is_hive4 {
            view.compactions = Committed::All;
        }
        Ok(view)
    }

    fn latest_view(&self, table: TableId) -> Result<TableView> {
        self.view_at(&self.client.get_open_txns()?, table)
    }

    fn allocate_write_id(&self, txn: TxnId, table: TableId) -> Result<WriteId> {
        if self.with_txn(txn, |open| open.write_ids.contains_key(&table))? {
            return Err(Error::NotOnHive("an overwrite and another write of one table in one transaction"));
        }
        let id = self.write_id(txn, table)?;
        self.announce(txn, &self.name_of(table)?).map(|()| id)
    }

    fn commit(&self, txn: TxnId, commit: &Commit) -> Result<Option<CommitSeq>> {
        self.commit_txn(txn, commit).map(|()| None)
    }

    fn abort(&self, txn: TxnId, how: Abort) -> Result<()> {
        let open = if how == Abort::Foreign { None } else { self.txns.lock().remove(&txn) };
        let Open { created, job, write_ids, .. } = open.unwrap_or_default();
        let id = txn.0;
        // A table is dropped only while the lock on its name still holds.
        let is_alive = !created.is_empty() && self.check_txn(txn).is_ok();
        let dropped =
            created.into_iter().filter(|_| is_alive).try_for_each(|name| self.drop_table(name, true));
        let given_back = job.map_or(Ok(()), |job| self.give_back(job, "its worker was stopped"));
        // Hive lists every abort until its housekeeper comes, and one that wrote nothing need not be one.
        let is_empty = how == Abort::Clean && write_ids.is_empty() && given_back.is_ok();
        let committed =
            is_empty && self.client.commit_txn(wire::CommitTxn { id, ..Default::default() }).is_ok();
        let ended = if committed { Ok(()) } else { self.client.abort_txn(wire::Id { id }) };
        if how != Abort::Foreign && ended.as_ref().is_err_and(retry::may_pass) {
            retry::abort_later(&self.client, txn);
        }
        match ended.map_err(of_txn(txn)) {
            Err(Error::NoSuchTxn(_)) if how != Abort::Foreign => dropped.and(given_back),
            outcome => outcome.and(dropped).and(given_back),
        }
    }

    /// Hive's housekeeper does this.
    fn reap(&self) -> Result<Vec<TxnId>> {
        Ok(Vec::new())
    }

    fn transactions(&self) -> Result<Vec<TxnInfo>> {
        let info = |txn: wire::TxnInfo| TxnInfo {
            id: TxnId(txn.id),
            state: if txn.state == wire::TxnState::ABORTED { TxnState::Aborted } else { TxnState::Open },
            started: Millis(txn.started),
            last_heartbeat: Millis(txn.heartbeat),
            user: txn.user,
            host: txn.host,
            kind: TxnKind::Statement,
        };
        let mut txns: Vec<_> = self.client.get_open_txns_info()?.txns.into_iter().map(info).collect();
        txns.sort_by_key(|txn| txn.id);
        Ok(txns)
    }

    fn locks(&self) -> Result<Vec<LockInfo>> {
        self.describe_locks()
    }
}
