//! What the metastore tells the cleaner, and what it hears back.

use std::collections::BTreeSet;
use std::time::Duration;

use skep_core::{CommitSeq, Millis, TxnId, WriteId};

use crate::{TableId, TableView};

/// A live table that may hold something to remove.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backlog {
    /// The table.
    pub table: TableId,
    /// The partitions where a compaction or an overwrite has ended. One in which all that is left is history has the
    /// time of its oldest.
    pub partitions: Vec<(String, Option<Millis>)>,
    /// Whether an aborted transaction may have left files, in any partition.
    pub aborted: bool,
}

/// For how long the cleaner leaves what has been superseded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keep {
    /// What a past version needs.
    pub history: Duration,
    /// Anything.
    pub delay: Duration,
}

impl Keep {
    /// Whether the versions before a commit at `time` may go.
    pub fn has_expired(self, time: Millis, now: Millis) -> bool {
        let keep = self.history.max(self.delay);
        keep.is_zero() || time + keep <= now
    }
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
    /// For how long it keeps what is superseded.
    pub keep: Keep,
    /// The oldest version that must stay readable for readers yet to come.
    pub floor: CommitSeq,
    /// What that version sees. What it finds superseded may go, unless it is needed below.
    pub horizon: TableView,
    /// The inputs of lossless compactions. These may go too, whatever the floor.
    pub inputs: BTreeSet<String>,
    /// The last commit whose superseded directories are among those.
    pub reach: CommitSeq,
    /// The kept versions that may still read some of `inputs`, since a lossy compaction lies between.
    pub versions: Vec<TableView>,
    /// The registered snapshots below `reach` that may read this partition.
    pub readers: Vec<(TxnId, TableView)>,
    /// What has only lower write ids belongs to a dropped partition of an adopted table, and never goes.
    pub spared_below: Option<WriteId>,
    /// The requests for cleaning that this plan ends.
    pub expired: Vec<i64>,
    /// Those for which it leaves nothing but history.
    pub retained: Vec<i64>,
    /// The first commit that still has a request, if any has.
    pub oldest: Option<CommitSeq>,
    /// Whether the partition then has no request left.
    pub is_last: bool,
    /// A transaction whose reading of the past holds others back.
    pub pinned_by: Option<TxnId>,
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
