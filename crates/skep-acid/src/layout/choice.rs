//! Picks the directories a snapshot reads: the newest base it can use, then the deltas above that base.
//!
//! With write id 7 open, `base_5 delta_6_6 delta_7_7 delta_8_8` yields `base_5 delta_6_6 delta_8_8`.
//! A wider delta stands in for the narrower ones that it covers.
//!
//! A past version may read a base that was made after it, such as `base_8_v20` for write id 6. It then skips the rows
//! of later writes, and adds `_history_delta_0_8_v20`, which has the rows that were left out of that base.
//!
//! Invariant: each visible write id is read from one place only. Matches Hive's `AcidUtils.getAcidState`,
//! except that an uncommitted overwrite is never usable and twin compactions count once.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use skep_core::storage::{Entry, Storage, is_hidden};
use skep_core::{TxnId, WriteId};

use super::names::{DirKind, DirName, METADATA_FILE};
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

/// The names in a partition's directory.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The directory.
    pub partition: PathBuf,
    /// Its entries.
    pub entries: Vec<Entry>,
    /// The bases with no `_v` suffix that Hive 3's marker file says a compaction wrote.
    pub marked_compacted: BTreeSet<String>,
}

impl Listing {
    /// Lists `partition`, which is empty if it does not exist.
    pub fn read(storage: &dyn Storage, partition: &Path) -> Result<Self> {
        Self::read_for(storage, partition, None)
    }

    /// With a `snapshot`, it does not open the bases that one of its overwrites hides. History keeps many.
    fn read_for(storage: &dyn Storage, partition: &Path, snapshot: Option<&Snapshot>) -> Result<Self> {
        let entries = match storage.list(partition) {
            Err(error) if error.is_not_found() => Vec::new(),
            entries => entries?,
        };
        let bases = entries.iter().filter(|entry| entry.is_dir && entry.name.starts_with("base_"));
        let bases = bases.filter_map(|entry| Some((&entry.name, DirName::parse(&entry.name)?)));
        let is_usable = |base: DirName| {
            snapshot.is_some_and(|snapshot| {
                [true, false].map(|compacted| visibility(base, compacted, snapshot)) == [State::Live; 2]
            })
        };
        let usable = bases.clone().filter(|(_, base)| is_usable(*base)).map(|(_, base)| base.max).max();
        let mut marked_compacted = BTreeSet::new();
        for (name, base) in bases.filter(|(_, base)| Some(base.max) >= usable) {
            if base.compaction.is_none() && is_marked_compacted(storage, &partition.join(name))? {
                marked_compacted.insert(name.clone());
            }
        }
        Ok(Self { partition: partition.to_owned(), entries, marked_compacted })
    }

    /// Whether a compaction wrote `dir`, the entry called `name`.
    pub fn is_compacted(&self, name: &str, dir: DirName) -> bool {
        dir.compaction.is_some() || self.marked_compacted.contains(name) || dir.max.0 < 0
    }

    /// The transactions in `_v` suffixes, those of staging directories too.
    pub fn compactions(&self) -> BTreeSet<TxnId> {
        let parse =
            |entry: &Entry| DirName::parse_any(&entry.name).or_else(|| DirName::parse_staging(&entry.name));
        self.entries.iter().filter_map(|entry| parse(entry)?.compaction).collect()
    }
}

fn is_marked_compacted(storage: &dyn Storage, base: &Path) -> Result<bool> {
    let path = base.join(METADATA_FILE);
    let bytes = match storage.read(&path) {
        Err(error) if error.is_not_found() => return Ok(false),
        bytes => bytes?,
    };
    let marker: serde_json::Value =
        serde_json::from_slice(&bytes).map_err(|_| Error::BadEvents { path, problem: "it is not JSON" })?;
    Ok(marker["dataFormat"] == "compacted")
}

/// What an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemKind {
    /// A base, delta or delete delta.
    Directory(DirName),
    /// What a major compaction dropped. It is live only for a version from before that.
    History(DirName),
    /// One of those in the making, or abandoned. It is never live.
    Staging(DirName),
    /// A file, or a directory of files, from before the table was transactional.
    Original {
        /// Whether it is a directory.
        is_dir: bool,
    },
}

/// What an entry is to a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The snapshot reads it.
    Live,
    /// Something live supersedes it, or it is staging that outlived its committed transaction.
    Obsolete,
    /// All its writes, or its compaction, were aborted.
    Aborted,
    /// A write or compaction in it had not committed when the snapshot was taken.
    NotYetVisible,
}

/// An entry of a partition's directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// Its name as it is on disk.
    pub name: String,
    /// What it is.
    pub kind: ItemKind,
    /// What it is to the snapshot.
    pub state: State,
}

impl Item {
    /// Its parsed name, if it is a base, delta or delete delta.
    pub fn directory(&self) -> Option<DirName> {
        match self.kind {
            ItemKind::Directory(name) => Some(name),
            _ => None,
        }
    }

    /// As [`directory`](Self::directory), for history too.
    pub fn published(&self) -> Option<DirName> {
        match self.kind {
            ItemKind::Directory(name) | ItemKind::History(name) => Some(name),
            _ => None,
        }
    }

    /// Whether it is from before the table was transactional.
    pub fn is_original(&self) -> bool {
        matches!(self.kind, ItemKind::Original { .. })
    }
}

/// A partition as one snapshot sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The partition's directory.
    pub partition: PathBuf,
    /// Everything but other programs' hidden entries: originals, bases, deltas by write id, history and staging.
    pub items: Vec<Item>,
}

impl Layout {
    /// Lists `partition` and classifies what it holds.
    pub fn read(storage: &dyn Storage, partition: &Path, snapshot: &Snapshot) -> Result<Self> {
        Self::choose(&Listing::read_for(storage, partition, Some(snapshot))?, snapshot)
    }

    /// Classifies a listing. Fails on a malformed base or delta name, and with [`Error::HistoryGone`].
    pub fn choose(listing: &Listing, snapshot: &Snapshot) -> Result<Self> {
        let mut items = Vec::with_capacity(listing.entries.len());
        for entry in &listing.entries {
            items.extend(classify(listing, entry, snapshot)?);
        }
        items.sort_by_key(|item| match item.kind {
            ItemKind::Original { .. } => (0, None),
            ItemKind::Directory(dir) => {
                let compacted = (dir.compaction, listing.marked_compacted.contains(&item.name));
                let order = (dir.min, Reverse(dir.max), dir.statement, dir.kind, Reverse(compacted));
                (if dir.kind == DirKind::Base { 1 } else { 2 }, Some(order))
            }
            ItemKind::History(_) => (3, None),
            ItemKind::Staging(_) => (4, None),
        });
        let mut layout = Self { partition: listing.partition.clone(), items };
        let base = layout.choose_base(listing, snapshot)?;
        layout.choose_deltas(base.unwrap_or_default().max(WriteId(0)), snapshot);
        Ok(layout)
    }

    /// Leaves one base live, or else the originals, and returns its write id.
    fn choose_base(&mut self, listing: &Listing, snapshot: &Snapshot) -> Result<Option<WriteId>> {
        let usable = || self.live().filter(|(_, dir)| dir.kind == DirKind::Base);
        // Of equals, the first is the compactor's.
        let best =
            usable().min_by_key(|(_, dir)| Reverse(dir.max)).map(|(name, dir)| (name.to_owned(), dir.max));
        let Some((best, write_id)) = best else {
            let committed =
                |dir: DirName| dir.compaction.is_none_or(|txn| snapshot.compactions.contains(txn));
            let mut bases = self.items.iter().filter_map(|item| Some((item, item.directory()?)));
            return match bases.find(|(item, dir)| {
                dir.kind == DirKind::Base && committed(*dir) && item.state != State::Aborted
            }) {
                Some((oldest, dir)) if listing.is_compacted(&oldest.name, dir) => {
                    Err(Error::HistoryGone { partition: self.partition.clone(), base: oldest.name.clone() })
                }
                _ => Ok(None),
            };
        };
        for item in self.items.iter_mut().filter(|item| item.state == State::Live && item.name != best) {
            if item.is_original() || item.directory().is_some_and(|dir| dir.kind == DirKind::Base) {
                item.state = State::Obsolete;
            }
        }
        Ok(Some(write_id))
    }

    /// Keeps the deltas that add something to the write ids up to `covered`.
    fn choose_deltas(&mut self, mut covered: WriteId, snapshot: &Snapshot) {
        let mut last: Option<DirName> = None;
        for item in self.items.iter_mut().filter(|item| item.state == State::Live) {
            let Some(dir) = item.directory().filter(|dir| dir.kind != DirKind::Base) else { continue };
            let next = WriteId(covered.0.saturating_add(1)).max(dir.min);
            let same_range =
                last.filter(|last| (last.min, last.max, last.statement) == (dir.min, dir.max, dir.statement));
            let keep = match same_range {
                Some(last) => last.kind != dir.kind,
                None if dir.max > covered => snapshot.any_valid(next, dir.max),
                None => dir.max == covered && last.is_some_and(|last| last.statement.is_some()),
            };
            if keep {
                (covered, last) = (dir.max, Some(dir));
            } else if dir.max > covered && !snapshot.all_ended(next, dir.max) {
                item.state = State::NotYetVisible;
            } else {
                item.state = State::Obsolete;
            }
        }
    }

    /// The live base and then the live deltas and delete deltas, each by its name on disk and parsed.
    pub fn live(&self) -> impl Iterator<Item = (&str, DirName)> {
        self.in_state(State::Live).filter_map(|item| Some((item.name.as_str(), item.directory()?)))
    }

    /// The live base.
    pub fn base(&self) -> Option<(&str, DirName)> {
        self.live().next().filter(|(_, dir)| dir.kind == DirKind::Base)
    }

    /// The live originals.
    pub fn originals(&self) -> impl Iterator<Item = &Item> {
        self.in_state(State::Live).filter(|item| item.is_original())
    }

    /// The live history, which only a past version has.
    pub fn history(&self) -> impl Iterator<Item = (&str, DirName)> {
        let live =
            self.in_state(State::Live).filter_map(|item| Some((item.name.as_str(), item.published()?)));
        live.filter(|(_, dir)| dir.is_history)
    }

    /// The items in `state`.
    pub fn in_state(&self, state: State) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.state == state)
    }
}

/// The item as it would be if nothing superseded it.
fn classify(listing: &Listing, entry: &Entry, snapshot: &Snapshot) -> Result<Option<Item>> {
    let name = &entry.name;
    let (kind, state) = if let Some(dir) = DirName::parse_staging(name) {
        let state = match visibility(dir, dir.compaction.is_some(), snapshot) {
            State::Live if snapshot.own(dir.max).is_some() => State::NotYetVisible,
            State::Live => State::Obsolete,
            state => state,
        };
        (ItemKind::Staging(dir), state)
    } else if let Some(dir) = DirName::parse_any(name).filter(|dir| dir.is_history) {
        (ItemKind::History(dir), visibility(dir, true, snapshot))
    } else if is_hidden(name) {
        return Ok(None);
    } else if entry.is_dir && DirName::is_reserved(name) {
        let expected = "Hive names a base or delta";
        let dir = DirName::parse(name)
            .ok_or_else(|| Error::UnknownName { path: listing.partition.join(name), expected })?;
        (ItemKind::Directory(dir), visibility(dir, listing.is_compacted(name, dir), snapshot))
    } else {
        (ItemKind::Original { is_dir: entry.is_dir }, State::Live)
    };
    Ok(Some(Item { name: name.clone(), kind, state }))
}

fn visibility(dir: DirName, compacted: bool, snapshot: &Snapshot) -> State {
    let live_if = |visible| if visible { State::Live } else { State::NotYetVisible };
    let ids = &snapshot.write_ids;
    if let Some(txn) = dir.compaction {
        if snapshot.failed_compactions.contains(&txn) {
            return State::Aborted;
        } else if !snapshot.compactions.contains(txn) {
            return State::NotYetVisible;
        } else if dir.is_history {
            return if snapshot.reads_later(dir) { State::Live } else { State::Obsolete };
        } else if dir.kind == DirKind::Base && snapshot.reads_later(dir) {
            return State::Live;
        }
    }
    match snapshot.own(dir.max).filter(|_| dir.min == dir.max && !compacted) {
        Some(own) => live_if(dir.statement.unwrap_or_default() < own.first_hidden),
        // It holds all that came before, so it is of use even if its last write was aborted.
        None if compacted && dir.kind == DirKind::Base => {
            live_if(snapshot.all_ended(WriteId(i64::MIN), dir.max))
        }
        None if ids.all_aborted(dir.min, dir.max) => State::Aborted,
        None => live_if(snapshot.any_valid(dir.min, dir.max)),
    }
}
