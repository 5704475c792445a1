//! A transaction from `begin` to its commit or rollback, and its reading of the catalog.

use std::collections::BTreeMap;
use std::path::PathBuf;

use skep_core::{CommitSeq, Settings, TableName, TxnId};
use skep_metastore::{
    self as metastore, Abort, AsOf, Commit, CommitRecord, JobOutput, NewTxn, Partition, PartitionFilter,
    Table, TableId, TxnKind,
};

use crate::locking::Locks;
use crate::writes::Writes;
use crate::{Access, Engine, Error, Operation, ReadView, Result};

/// An open transaction. Dropping it rolls it back.
///
/// After any error, roll it back. Every thread that writes files for it must have stopped by then: a
/// rollback tells the metastore so, and a directory published later could become visible.
#[derive(Debug)]
pub struct Transaction {
    pub(crate) engine: Engine,
    pub(crate) id: TxnId,
    pub(crate) kind: TxnKind,
    pub(crate) user: String,
    pub(crate) settings: Settings,
    pub(crate) snapshot: Option<CommitSeq>,
    pub(crate) locks: Locks,
    pub(crate) writes: BTreeMap<TableId, Writes>,
    /// Staging directories to remove at the end.
    pub(crate) staging: Vec<PathBuf>,
    /// Whether it has recorded an intent that only its failure would carry out.
    pub(crate) has_undo: bool,
    /// Whether it has made a change that no rollback undoes: DDL, or a write to a plain table.
    pub(crate) has_applied: bool,
    ended: bool,
}

/// What a commit made visible.
#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// Its place in the commit order, unless it wrote to no transactional table.
    pub version: Option<CommitSeq>,
    /// The transactional tables that it wrote, each with the names of the partitions written.
    pub written: Vec<(Table, Vec<String>)>,
}

impl Transaction {
    pub(crate) fn open(engine: &Engine, user: &str, kind: TxnKind, settings: &Settings) -> Result<Self> {
        let new = NewTxn {
            kind,
            user: user.to_owned(),
            host: engine.host().to_owned(),
            timeout: settings.txn_timeout,
        };
        let id = engine.metastore().open_txn(&new)?;
        engine.0.heartbeats.add(id, settings);
        Ok(Self {
            engine: engine.clone(),
            id,
            kind,
            user: new.user,
            settings: settings.clone(),
            snapshot: None,
            locks: Locks::default(),
            writes: BTreeMap::new(),
            staging: Vec::new(),
            has_undo: false,
            has_applied: false,
            ended: false,
        })
    }

    /// Its id.
    pub fn id(&self) -> TxnId {
        self.id
    }

    /// The engine that it runs in.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Whether it runs under DummyTxnManager.
    pub fn is_dummy(&self) -> bool {
        self.kind == TxnKind::Dummy
    }

    /// Its snapshot, once it has taken locks.
    pub fn snapshot(&self) -> Option<CommitSeq> {
        self.snapshot
    }

    /// Starts a statement inside `BEGIN`, with the connection's present settings.
    /// Fails if the transaction has been aborted.
    pub fn start_statement(&mut self, settings: &Settings) -> Result<()> {
        self.settings = settings.clone();
        self.engine.0.heartbeats.mark_busy(self.id)?;
        self.check_alive()
    }

    /// Ends a statement inside `BEGIN`. Later ones see its writes, and the transaction is idle until then.
    pub fn end_statement(&mut self) {
        self.writes.values_mut().for_each(Writes::end_statement);
        self.engine.0.heartbeats.mark_idle(self.id, self.settings.txn_idle_timeout);
    }

    /// Fails if the transaction has been aborted or has lost its locks. Call it at the end of a read: the
    /// cleaner does not spare a lapsed reader's files, so its rows cannot be trusted. `commit` checks too.
    pub fn check_alive(&self) -> Result<()> {
        self.locks.zookeeper.as_ref().map_or(Ok(()), |holder| holder.check())?;
        Ok(self.engine.metastore().check_txn(self.id)?)
    }

    /// The table or view called `name`. Fails if there is none, if it has been created, renamed, altered
    /// or stripped of a partition since the snapshot, or if this manager cannot use it.
    pub fn table(&self, name: &TableName) -> Result<Table> {
        let table = self
            .engine
            .metastore()
            .table(name)?
            .ok_or_else(|| metastore::Error::NoSuchTable(name.clone()))?;
        let locked_as_it_is =
            self.locks.assumed.get(name).is_none_or(|assumed| *assumed == table.is_transactional());
        if !locked_as_it_is || self.snapshot_for(&table).is_some_and(|snapshot| table.version > snapshot) {
            return Err(metastore::Error::TableChanged(table.name).into());
        }
        self.admit(&[Access::table(&table, Operation::Read)])?;
        Ok(table)
    }

    /// One statement reads a plain table as it is now, under its locks.
    fn snapshot_for(&self, table: &Table) -> Option<CommitSeq> {
        self.snapshot.filter(|_| table.is_transactional() || self.kind == TxnKind::Explicit)
    }

    /// The partitions that the snapshot sees and those that the transaction has written, by name.
    /// An unpartitioned table has one, called `""`. Fails as [`table`](Self::table) does.
    pub fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        let mut partitions =
            self.engine.metastore().partitions(table.id, filter, self.snapshot_for(table))?;
        if let Some(writes) = self.writes.get(&table.id) {
            partitions.extend(writes.partitions.values().filter(|own| filter.matches(&own.name)).cloned());
            partitions.sort_by(|a, b| a.name.cmp(&b.name));
            partitions.dedup_by(|a, b| a.name == b.name);
        }
        Ok(partitions)
    }

    /// What to read of a transactional table: the snapshot, and the transaction's earlier statements.
    /// Call this before listing the table's files.
    pub fn view(&self, table: &Table) -> Result<ReadView> {
        let view = self.engine.metastore().view(self.id, table.id)?;
        Ok(match self.writes.get(&table.id) {
            Some(writes) => writes.extend_view(view),
            None => view.into(),
        })
    }

    /// What a transactional table was at some version or time. Its files then stay until the transaction
    /// ends. Fails if they are gone.
    pub fn view_as_of(&self, table: &Table, as_of: AsOf) -> Result<ReadView> {
        require_transactional(table)?;
        Ok(self.engine.extension("time travel")?.view_as_of(self.id, table.id, as_of)?.into())
    }

    /// The commits to a transactional table after version `from` up to `to`, for `table_changes`. Every
    /// version from `from` on stays readable. The rows that a commit deleted or replaced are in the view as
    /// of the version before it, which for a table's first commit may be earlier than the table.
    pub fn changes(&self, table: &Table, from: CommitSeq, to: CommitSeq) -> Result<Vec<CommitRecord>> {
        require_transactional(table)?;
        Ok(self.engine.extension("table_changes")?.changes(self.id, table.id, from, to)?)
    }

    /// Commits, durably. On an error it has been rolled back, unless the error is
    /// [`OutcomeUnknown`](metastore::Error::OutcomeUnknown), when its files are left for the cleaner to judge, or
    /// [`Unfinished`](Error::Unfinished).
    pub fn commit(self) -> Result<Committed> {
        // A plain table that is created with its rows is still removed by a rollback.
        let is_past_undoing = self.has_applied && !self.has_undo;
        self.finish(None)
            .map_err(|error| if is_past_undoing { Error::Unfinished(Box::new(error)) } else { error })
    }

    /// Commits as the worker of a compaction, which fails if the job is no longer this transaction's.
    pub fn commit_job(self, job: JobOutput) -> Result<Committed> {
        self.finish(Some(job))
    }

    fn finish(mut self, job: Option<JobOutput>) -> Result<Committed> {
        self.engine.0.heartbeats.mark_busy(self.id)?;
        self.locks.zookeeper.as_ref().map_or(Ok(()), |holder| holder.check())?;
        let (mut commit, mut written) = (Commit { job, ..Commit::default() }, Vec::new());
        for (id, writes) in &self.writes {
            commit.tables.insert(*id, writes.to_commit()?);
            written.push((writes.table.clone(), writes.partitions.keys().cloned().collect()));
        }
        self.remove_staging()?;
        let outcome = self.engine.metastore().commit(self.id, &commit);
        if let Err(metastore::Error::OutcomeUnknown(_)) = outcome {
            // This does nothing if the commit went through. If it fails too, the timeout settles it.
            self.engine.metastore().abort(self.id, Abort::Stopped).ok();
            self.end();
        }
        let version = outcome?;
        self.end();
        Ok(Committed { version, written })
    }

    /// Rolls back: removes the transaction's directories and frees its locks. Whatever fails here, its
    /// writes never become visible.
    pub fn rollback(mut self) -> Result<()> {
        self.undo()
    }

    fn undo(&mut self) -> Result<()> {
        // Files go first, while the locks still keep the table where it is.
        let removed = self.remove_staging().and_then(|()| self.remove_published());
        let how = if matches!(removed, Ok(true)) { Abort::Clean } else { Abort::Stopped };
        let aborted = self.engine.metastore().abort(self.id, how);
        self.end();
        aborted?;
        if self.has_undo {
            self.engine.finish_orphaned_intents(&self.settings)?;
        }
        removed.map(drop)
    }

    pub(crate) fn end(&mut self) {
        self.ended = true;
        self.engine.0.heartbeats.remove(self.id);
        if let Some(holder) = self.locks.zookeeper.take() {
            self.engine.0.zookeeper.give_back(holder);
        }
    }
}

pub(crate) fn require_transactional(table: &Table) -> Result<()> {
    table.is_transactional().then_some(()).ok_or_else(|| Error::NotTransactional(table.name.clone()))
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.ended
            && let Err(error) = self.undo()
        {
            tracing::warn!("txn {} was not rolled back cleanly: {error}", self.id);
        }
    }
}
