//! Transactions as the metastore records them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_core::{Committed, Millis, TxnId, ValidWriteIds, WriteId};

use crate::{LockRequest, LockStatus, Table, TableId};

/// What a transaction is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TxnKind {
    /// One statement. The cleaner spares only what it has locked.
    Statement,
    /// `BEGIN … COMMIT`. It may yet read any table, so the cleaner spares its whole snapshot.
    Explicit,
    /// DummyTxnManager's stand-in, which only owns locks and intents.
    Dummy,
    /// A compaction of this table. It gives way to a request for `EXCLUSIVE`.
    Compaction(TableId),
    /// A cleaning of this table.
    Cleaning(TableId),
    /// Holds a lease, or finishes intents.
    Service,
    /// Another engine's. It has its snapshot from the start, and outlives the process that opened it.
    Guest,
    /// Holds a lock that another engine took outside any transaction.
    GuestLock,
}

impl TxnKind {
    /// Whether it belongs to another engine.
    pub fn is_guest(self) -> bool {
        matches!(self, Self::Guest | Self::GuestLock)
    }
}

/// A transaction to open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewTxn {
    /// What it is for.
    pub kind: TxnKind,
    /// Who runs it.
    pub user: String,
    /// Where it runs.
    pub host: String,
    /// The silence after which it is aborted.
    pub timeout: Duration,
}

/// The state of a listed transaction. Displays as Hive's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxnState {
    /// Running.
    Open,
    /// Aborted, and not yet tidied away.
    Aborted,
}

impl fmt::Display for TxnState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Open { "OPEN" } else { "ABORTED" })
    }
}

/// A row of `SHOW TRANSACTIONS`. Hive's columns are `txnid`, `state`, `startedtime`,
/// `lastheartbeattime`, `user` and `host`.
#[derive(Clone, Debug, PartialEq)]
pub struct TxnInfo {
    /// Its id.
    pub id: TxnId,
    /// Open or aborted.
    pub state: TxnState,
    /// When it was opened.
    pub started: Millis,
    /// When it was last heard from.
    pub last_heartbeat: Millis,
    /// Who runs it.
    pub user: String,
    /// Where it runs.
    pub host: String,
    /// What it is for.
    pub kind: TxnKind,
}

/// What the caller of an abort can vouch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    /// Nothing: the owner may still be writing. Fails unless the transaction is open.
    Foreign,
    /// Its writers have stopped, but may have left files.
    Stopped,
    /// Its writers have stopped, and have durably removed their files.
    Clean,
}

/// What a snapshot sees of one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableView {
    /// The writes it sees.
    pub write_ids: ValidWriteIds,
    /// The transaction ids in `_v` suffixes that it sees. A directory with any other suffix is invisible.
    pub compactions: Committed,
    /// For a past version, those among them that came later, and whose output and history it reads row by row.
    pub later_compactions: BTreeSet<TxnId>,
}

/// What a statement knows before it begins, so that it can [start](crate::Transactions::start) in one step.
#[derive(Clone, Copy, Debug)]
pub struct Start<'a> {
    /// Its transaction.
    pub txn: &'a NewTxn,
    /// Its locks.
    pub locks: &'a LockRequest,
    /// The tables and views whose definitions it wants.
    pub tables: &'a [TableId],
    /// The transactional tables that it reads.
    pub reads: &'a [TableId],
    /// The one that it needs a write id for.
    pub writes: Option<&'a Table>,
}

/// A statement's transaction, which has its locks and its snapshot.
#[derive(Clone, Debug)]
pub struct Started {
    /// Its id.
    pub id: TxnId,
    /// The grant.
    pub status: LockStatus,
    /// Those of the tables that still exist.
    pub tables: Vec<Table>,
    /// What it sees of those that it reads.
    pub views: BTreeMap<TableId, TableView>,
    /// Its write id, which is durable.
    pub write_id: Option<WriteId>,
}
