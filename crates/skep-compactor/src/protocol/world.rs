//! The model's state: the metastore's rows, the partition's directories, and how far each party has come.

use std::collections::{BTreeMap, BTreeSet};

use skep_acid::{DirName, Layout, Listing, Snapshot};
use skep_core::storage::Entry;
use skep_core::{Committed, StatementId, TxnId, ValidWriteIds, WriteId};
use skep_metastore::TableView;

/// Each write adds one row, whose row id is its write id.
pub type Row = WriteId;

/// A commit sequence number: how many commits there have been.
pub type Seq = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Insert,
    Overwrite,
    /// Inserts the one key that all merges share, unless it finds it.
    Merge,
    Reader,
    Worker,
}

/// A [`TableView`] that can be hashed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    high: WriteId,
    open: BTreeSet<WriteId>,
    aborted: BTreeSet<WriteId>,
    compactions: BTreeSet<TxnId>,
}

impl View {
    pub fn real(&self) -> TableView {
        TableView {
            write_ids: ValidWriteIds::new(
                self.high,
                self.open.clone(),
                self.aborted.iter().map(|id| *id..=*id),
            ),
            compactions: Committed::Only(self.compactions.clone()),
            later_compactions: BTreeSet::new(),
        }
    }
}

/// What a party does next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Next {
    Begin,
    GetView,
    List(View),
    /// Read these directories. A worker then publishes their rows under this name.
    Read(Vec<String>, Option<DirName>),
    Allocate,
    Publish(WriteId),
    Commit(Option<Row>),
    /// Check that the transaction is still open, and return rows that are right or wrong.
    Return(bool),
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Party {
    pub role: Role,
    pub next: Next,
    /// Its registered snapshot, while its transaction is open.
    pub snapshot: Option<Seq>,
    pub open_write: Option<WriteId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Commit {
    pub role: Role,
    pub snapshot: Seq,
    pub row: Option<Row>,
}

/// What the metastore told the cleaner.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    pub seq: Seq,
    pub now: View,
    pub running: BTreeSet<TxnId>,
    pub forgettable: BTreeSet<WriteId>,
    pub floor: Seq,
    pub horizon: View,
    pub readers: Vec<(TxnId, View)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cleaner {
    Idle,
    Planned(Plan),
    /// It removes each directory, and then drops the metastore's rows.
    Listed {
        doomed: BTreeSet<String>,
        aborts: BTreeSet<WriteId>,
        compactions: BTreeSet<TxnId>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    /// A party's transaction id is its place here, from 1.
    pub parties: Vec<Party>,
    pub cleaner: Cleaner,
    pub dirs: BTreeMap<String, Vec<Row>>,
    pub last_write_id: WriteId,
    pub commits: Vec<Commit>,
    /// Each aborted write that is remembered, and the party that made it.
    pub aborted: BTreeMap<WriteId, usize>,
    pub compactions: BTreeMap<TxnId, Seq>,
    /// Whether a reader has returned wrong rows, or lost a file while it was registered.
    pub misread: bool,
}

pub fn txn_id(party: usize) -> TxnId {
    TxnId(party as i64 + 1)
}

impl World {
    /// Two rows have been inserted.
    pub fn new(cast: &[Role]) -> Self {
        let party = |role: &Role| Party { role: *role, next: Next::Begin, snapshot: None, open_write: None };
        let rows = [WriteId(1), WriteId(2)];
        Self {
            parties: cast.iter().map(party).collect(),
            cleaner: Cleaner::Idle,
            dirs: rows.map(|id| (DirName::delta(id, StatementId(0)).to_string(), vec![id])).into(),
            last_write_id: rows[1],
            commits: rows.map(|id| Commit { role: Role::Insert, snapshot: 0, row: Some(id) }).into(),
            aborted: BTreeMap::new(),
            compactions: BTreeMap::new(),
            misread: false,
        }
    }

    /// As the metastore's `view_at`. A write id that is neither open nor known to be aborted counts as committed.
    pub fn view_at(&self, seq: Seq) -> View {
        let later = self.commits[seq..].iter().filter_map(|commit| commit.row);
        let mut open =
            BTreeSet::from_iter(self.parties.iter().filter_map(|party| party.open_write).chain(later));
        let mut high = self.last_write_id;
        while open.remove(&high) {
            high.0 -= 1;
        }
        let compactions =
            self.compactions.iter().filter(|(_, at)| **at <= seq).map(|(txn, _)| *txn).collect();
        View { high, open, aborted: self.aborted.keys().copied().collect(), compactions }
    }

    pub fn listing(&self) -> Listing {
        let entries = self.dirs.keys().map(|name| Entry { name: name.clone(), is_dir: true }).collect();
        Listing { entries, ..Listing::default() }
    }

    pub fn layout(&self, view: &View) -> Option<Layout> {
        let TableView { write_ids, compactions, .. } = view.real();
        Layout::choose(&self.listing(), &Snapshot::new(write_ids, compactions)).ok()
    }

    /// The directories that `view` reads, unless it finds its history gone.
    pub fn live(&self, view: &View) -> Option<Vec<String>> {
        Some(self.layout(view)?.live().map(|(name, _)| name.to_owned()).collect())
    }

    /// The rows of these directories, unless one has gone.
    pub fn rows_in(&self, names: &[String]) -> Option<Vec<Row>> {
        let mut rows =
            names.iter().map(|name| self.dirs.get(name).cloned()).collect::<Option<Vec<_>>>()?.concat();
        rows.sort_unstable();
        Some(rows)
    }

    /// What a reader would get that began now.
    pub fn latest_rows(&self) -> Vec<Row> {
        self.live(&self.view_at(self.commits.len()))
            .and_then(|names| self.rows_in(&names))
            .unwrap_or_default()
    }

    /// The rows that the commits up to `seq` would leave if they ran one after another.
    pub fn rows_due(&self, seq: Seq) -> Vec<Row> {
        let first =
            self.commits[..seq].iter().rposition(|commit| commit.role == Role::Overwrite).unwrap_or(0);
        Vec::from_iter(BTreeSet::from_iter(self.commits[first..seq].iter().filter_map(|commit| commit.row)))
    }

    pub fn merged_among(&self, rows: &[Row]) -> usize {
        let merged = self.commits.iter().filter(|commit| commit.role == Role::Merge);
        merged.filter_map(|commit| commit.row).filter(|row| rows.contains(row)).count()
    }
}
