//! Picks the directories that a compaction may rewrite.
//!
//! Invariant: a job covers only write ids below the lowest open one, takes all directories of a write id or
//! none, and never splits a streaming batch. Otherwise its output would hide a write that commits later.

use serde::{Deserialize, Serialize};
use skep_core::{TxnId, ValidWriteIds, WriteId};

use super::{DirKind, DirName, Layout};

/// How much a compaction rewrites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompactionKind {
    /// Deltas, as one delta and one delete delta.
    Minor,
    /// Everything, as a base.
    Major,
}

/// What a compaction reads, and the write ids that its output covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompactionInputs {
    /// Minor or major.
    pub kind: CompactionKind,
    /// The names of the original files and their directories.
    pub originals: Vec<String>,
    /// The names of the base, deltas and delete deltas, in that order.
    pub directories: Vec<String>,
    /// The lowest write id of a minor compaction.
    pub min: WriteId,
    /// The highest write id.
    pub max: WriteId,
}

impl CompactionInputs {
    /// The base or delta that transaction `txn` makes of these.
    pub fn output(&self, txn: TxnId) -> DirName {
        let base = DirName { compaction: Some(txn), ..DirName::base(self.max) };
        match self.kind {
            CompactionKind::Major => base,
            CompactionKind::Minor => DirName { kind: DirKind::Delta, min: self.min, ..base },
        }
    }
}

impl Layout {
    /// What a compaction should read, given the `write_ids` that this layout was chosen with, or `None` if
    /// it would achieve nothing. A minor one takes the oldest `max_deltas` directories, or more if that is
    /// what two write ids have. A major one has no limit.
    pub fn compaction_inputs(
        &self,
        kind: CompactionKind,
        write_ids: &ValidWriteIds,
        max_deltas: usize,
    ) -> Option<CompactionInputs> {
        let mut bound =
            write_ids.min_open().map_or(write_ids.high(), |open| WriteId(open.0.saturating_sub(1)));
        let live: Vec<_> = self.live().collect();
        for (_, dir) in live.iter().rev() {
            if dir.min <= bound && bound < dir.max {
                bound = WriteId(dir.min.0 - 1);
            }
        }
        let base = self.base();
        if base.is_some_and(|(_, base)| base.max > bound) {
            return None;
        }
        let deltas: Vec<_> =
            live.into_iter().filter(|(_, dir)| dir.kind != DirKind::Base && dir.max <= bound).collect();
        let (originals, taken) = match kind {
            CompactionKind::Major => {
                let originals: Vec<_> = self.originals().map(|item| item.name.clone()).collect();
                if originals.is_empty() && deltas.is_empty() {
                    return None;
                }
                (originals, base.into_iter().chain(deltas).collect())
            }
            // Beside a compacted delta of one write id, Hive would ignore its delete delta.
            CompactionKind::Minor => (Vec::new(), oldest_ranges(&deltas, max_deltas)?.to_vec()),
        };
        let (mins, maxes) = (taken.iter().map(|(_, dir)| dir.min), taken.iter().map(|(_, dir)| dir.max));
        let (min, max) = (mins.min().unwrap_or_default(), maxes.max().unwrap_or_default());
        let directories = taken.into_iter().map(|(name, _)| name.to_owned()).collect();
        Some(CompactionInputs { kind, originals, directories, min, max })
    }
}

/// The longest start of `deltas`, of at least two ranges of write ids, that splits none and is within `most`.
fn oldest_ranges<'a, 'b>(deltas: &'a [(&'b str, DirName)], most: usize) -> Option<&'a [(&'b str, DirName)]> {
    let is_boundary = |end: &usize| deltas.get(*end).is_none_or(|(_, next)| next.min > deltas[end - 1].1.max);
    let mut ends = (1..=deltas.len()).filter(is_boundary).skip(1);
    let shortest = ends.next()?;
    Some(&deltas[..ends.take_while(|end| *end <= most).last().unwrap_or(shortest)])
}
