//! The model's state: the catalog, the files, and how far each party has come.

use std::collections::{BTreeMap, BTreeSet};

use skep_metastore::LockMode;

/// A place in [`Warehouse::parties`]. Each party writes one row, which is this number.
pub type PartyId = usize;

/// A place in [`Warehouse::tables`].
pub type TableId = usize;

pub type WriteId = u8;
pub type Rows = BTreeSet<usize>;

/// The row that the first table starts with.
const FIRST_ROW: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    T,
    U,
}

impl Name {
    pub const ALL: [Self; 2] = [Self::T, Self::U];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Path {
    /// `DIR/t`.
    Default(Name),
    /// `DIR/t.v<id>`.
    Numbered(TableId),
}

/// A statement on the table called `t`, or else a cleaner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Reader,
    Insert,
    /// After `BEGIN` and another statement, so its snapshot is older than its lock.
    InsertInBlock,
    /// With one row.
    Create,
    /// The same, with the `LOCATION` `DIR/t`.
    CreateAtLocation,
    /// `CREATE OR REPLACE`, with the old rows and one more.
    Replace,
    ReplaceInBlock,
    Drop,
    /// To `u`.
    Rename,
    /// As `u`.
    Undrop,
    /// Removes one dropped table.
    Cleaner,
}

impl Role {
    pub fn is_in_block(self) -> bool {
        matches!(self, Self::InsertInBlock | Self::ReplaceInBlock)
    }

    pub fn locks(self) -> &'static [(Name, LockMode)] {
        match self {
            Self::Reader => &[(Name::T, LockMode::SharedRead)],
            Self::Insert | Self::InsertInBlock => &[(Name::T, LockMode::SharedWrite)],
            Self::Replace | Self::ReplaceInBlock => &[(Name::T, LockMode::ExclWrite)],
            Self::Create | Self::CreateAtLocation | Self::Drop => &[(Name::T, LockMode::Exclusive)],
            Self::Rename => &[(Name::T, LockMode::Exclusive), (Name::U, LockMode::Exclusive)],
            Self::Undrop => &[(Name::U, LockMode::Exclusive)],
            Self::Cleaner => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Life {
    Reserved,
    Named(Name),
    Dropped,
    Condemned,
    Forgotten,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    pub life: Life,
    pub path: Path,
    pub last_write_id: WriteId,
    /// The write ids that a reader takes. Any other is open or aborted.
    pub committed: BTreeSet<WriteId>,
    /// Those that may wake and act in its directory. Once it is forgotten, they contest its path.
    pub ghosts: BTreeSet<PartyId>,
}

/// What a party does next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Next {
    Begin,
    Lock,
    Read,
    /// Check that the transaction is still open, and return rows that are right or wrong.
    Return(bool),
    ChoosePath,
    CheckEmpty(Path),
    Reserve(Path),
    CheckEmptyAgain,
    Allocate,
    Publish,
    Commit,
    /// Only the flaws do this: remove or move what is at the table's path.
    ActByName(Path),
    List,
    CheckLease(BTreeSet<WriteId>),
    Remove(BTreeSet<WriteId>),
    Stopped,
}

/// What a snapshot has under the name `t`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Seen {
    pub table: TableId,
    pub committed: BTreeSet<WriteId>,
    pub rows_due: Rows,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Party {
    pub role: Role,
    pub next: Next,
    pub is_open: bool,
    pub has_locks: bool,
    pub seen: Option<Seen>,
    /// The table that it has reserved, has a write id in, or has the cleaner's lease on.
    pub target: Option<TableId>,
    /// The rows that it writes.
    pub rows: Rows,
    pub write_id: Option<WriteId>,
}

impl Party {
    pub fn new(role: Role, next: Next) -> Self {
        Self {
            role,
            next,
            is_open: false,
            has_locks: false,
            seen: None,
            target: None,
            rows: Rows::new(),
            write_id: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Warehouse {
    pub parties: Vec<Party>,
    pub tables: Vec<Table>,
    /// The rows of each delta, by its directory and its write id.
    pub deltas: BTreeMap<(Path, WriteId), Rows>,
    /// The rows that each table would have if the commits had run one after another.
    pub due: BTreeMap<TableId, Rows>,
    pub timeouts_left: usize,
    /// Whether a reader has returned wrong rows.
    pub misread: bool,
    /// Whether a statement outside `BEGIN` has lost a conflict.
    pub lost_under_lock: bool,
}

impl Warehouse {
    /// The table `t` has one row.
    pub fn new(cast: &[Role], timeouts: usize) -> Self {
        let path = Path::Default(Name::T);
        let life = Life::Named(Name::T);
        Self {
            parties: cast.iter().map(|role| Party::new(*role, Next::Begin)).collect(),
            tables: vec![Table { life, path, last_write_id: 1, committed: [1].into(), ghosts: [].into() }],
            deltas: [((path, 1), [FIRST_ROW].into())].into(),
            due: [(0, [FIRST_ROW].into())].into(),
            timeouts_left: timeouts,
            misread: false,
            lost_under_lock: false,
        }
    }

    pub fn named(&self, name: Name) -> Option<TableId> {
        self.tables.iter().position(|table| table.life == Life::Named(name))
    }

    /// The write ids of the deltas at `path`.
    pub fn list(&self, path: Path) -> BTreeSet<WriteId> {
        self.deltas.keys().filter(|(at, _)| *at == path).map(|(_, id)| *id).collect()
    }

    pub fn rows_at(&self, path: Path, write_ids: &BTreeSet<WriteId>) -> Rows {
        write_ids.iter().filter_map(|id| self.deltas.get(&(path, *id))).flatten().copied().collect()
    }

    /// What a reader would get that began now.
    pub fn latest_rows(&self, name: Name) -> Rows {
        let Some(id) = self.named(name) else { return Rows::new() };
        self.rows_at(self.tables[id].path, &self.tables[id].committed)
    }

    pub fn rows_due(&self, name: Name) -> Rows {
        self.named(name).map(|id| self.due[&id].clone()).unwrap_or_default()
    }

    pub fn is_claimed(&self, path: Path) -> bool {
        self.tables.iter().any(|table| table.path == path && table.life != Life::Forgotten)
    }

    /// The forgotten tables at `path` that still have ghosts.
    pub fn contesting(&self, path: Path) -> impl Iterator<Item = &Table> {
        let forgotten = self.tables.iter().filter(|table| table.life == Life::Forgotten);
        forgotten.filter(move |table| table.path == path && !table.ghosts.is_empty())
    }

    pub fn reuses_a_path(&self) -> bool {
        self.named(Name::T).is_some_and(|id| id > 0 && self.tables[id].path == self.tables[0].path)
    }
}
