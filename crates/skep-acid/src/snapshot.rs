//! What a reader may see of one table.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use skep_core::{Committed, StatementId, TxnId, ValidWriteIds, WriteId};

use crate::layout::DirName;

/// The writes and compactions of one table that a reader sees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The committed writes.
    pub write_ids: ValidWriteIds,
    /// The compactions, named by `_v` suffixes, that committed before the snapshot.
    pub compactions: Committed,
    /// For a past version, those among them that came later. Their output and history are judged row by row.
    pub later_compactions: BTreeSet<TxnId>,
    /// Compactions that will never commit. Their output is aborted, and not merely not yet visible.
    pub failed_compactions: BTreeSet<TxnId>,
    /// The reader's own uncommitted writes. These override `write_ids`.
    pub own: Vec<OwnWrite>,
}

/// A write id of the reader's own transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnWrite {
    /// The write id.
    pub write_id: WriteId,
    /// The first statement id that must not be seen. A base counts as statement 0.
    pub first_hidden: StatementId,
}

impl Snapshot {
    /// Sees these writes and compactions, and has no writes of its own.
    pub fn new(write_ids: ValidWriteIds, compactions: Committed) -> Self {
        Self {
            write_ids,
            compactions,
            later_compactions: BTreeSet::new(),
            failed_compactions: BTreeSet::new(),
            own: Vec::new(),
        }
    }

    /// Takes everything to be committed, for want of a metastore to ask.
    pub fn all() -> Self {
        Self::new(ValidWriteIds::all(), Committed::All)
    }

    /// Sees the events of one write and no other, for [`Table::plan_events`](crate::Table::plan_events).
    pub fn only(write_id: WriteId) -> Self {
        let earlier = WriteId(i64::MIN)..=WriteId(write_id.0.saturating_sub(1));
        Self::new(ValidWriteIds::new(write_id, [], [earlier]), Committed::All)
    }

    /// Whether a compaction that came after the snapshot wrote `dir`, and it is read all the same.
    pub fn reads_later(&self, dir: DirName) -> bool {
        dir.compaction.is_some_and(|txn| self.later_compactions.contains(&txn))
    }

    pub(crate) fn own(&self, id: WriteId) -> Option<&OwnWrite> {
        self.own.iter().find(|own| own.write_id == id)
    }

    pub(crate) fn is_valid(&self, id: WriteId) -> bool {
        self.own(id).is_some() || self.write_ids.is_valid(id)
    }

    pub(crate) fn any_valid(&self, min: WriteId, max: WriteId) -> bool {
        self.own.iter().any(|own| (min..=max).contains(&own.write_id)) || self.write_ids.any_valid(min, max)
    }

    pub(crate) fn all_valid(&self, min: WriteId, max: WriteId) -> bool {
        if min == max { self.is_valid(min) } else { self.write_ids.all_valid(min, max) }
    }

    /// Whether every write from `min` to `max` had ended, one way or the other.
    pub(crate) fn all_ended(&self, min: WriteId, max: WriteId) -> bool {
        max <= self.write_ids.high() && !self.write_ids.open().iter().any(|id| (min..=max).contains(id))
    }
}
