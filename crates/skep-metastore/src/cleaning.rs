//! What the metastore tells the cleaner, and what it hears back.

use std::collections::BTreeSet;

use skep_core::{CommitSeq, Millis, TxnId};

use crate::{TableId, TableView};

/// A table that may hold something to remove.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chore {
    /// The table.
    pub table: TableId,
    /// The partitions where a compaction or an overwrite has ended.
    pub partitions: Vec<String>,
    /// Whether an aborted transaction may have left files, in any partition.
    pub aborted: bool,
}

/// The transactions that were running at one instant.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenTxns {
    /// Those that were open.
    pub open: BTreeSet<TxnId>,
    /// The first id that had not been given out.
    pub next: TxnId,
}

impl OpenTxns {
    /// Whether `txn` had committed or been aborted.
    pub fn has_ended(&self, txn: TxnId) -> bool {
        txn < self.next && !self.open.contains(&txn)
    }
}

/// The state of a table at one instant, for removing what aborted transactions left.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    /// The table.
    pub table: TableId,
    /// The latest commit.
    pub seq: CommitSeq,
    /// What a snapshot taken then sees.
    pub view: TableView,
    /// Who was running.
    pub txns: OpenTxns,
    /// The aborted transactions that wrote to the table, and whether each had provably stopped.
    pub aborted: Vec<(TxnId, bool)>,
}

/// Who still needs what in one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct CleaningPlan {
    /// The table at the instant of planning.
    pub now: Sweep,
    /// The partition.
    pub partition: String,
    /// The oldest version that must stay readable for readers yet to come.
    pub floor: CommitSeq,
    /// What that version sees. What it finds superseded may go, unless one of `readers` reads it.
    pub horizon: TableView,
    /// The registered snapshots below the floor that may read this partition.
    pub readers: Vec<(TxnId, TableView)>,
    /// The requests for cleaning that this plan serves.
    pub served: Vec<i64>,
    /// A transaction whose reading of the past keeps the floor down.
    pub pinned_by: Option<TxnId>,
    /// When retention lets the floor rise further.
    pub retained_until: Option<Millis>,
}

/// What a cleaning left in its partition.
#[derive(Clone, Debug, Default)]
pub struct Cleaned {
    /// The names of the directories that remain.
    pub remaining: BTreeSet<String>,
    /// The transaction ids in their `_v` suffixes.
    pub compactions: BTreeSet<TxnId>,
    /// A reader for whose sake some superseded directory remains.
    pub held_by: Option<TxnId>,
}
