//! Judges a history of DDL, inserts and reads against a catalog on which they run one at a time.
//!
//! Each call must take effect at one instant between its start and its end. The checker goes through the starts and
//! ends in order, and keeps every catalog that some such choice of instants leads to. If an insert of 7 into `a`
//! overlaps an exchange of `a` and `b`, one catalog has 7 in `a` and one has it in `b`, until a read tells them apart.
//! A call that leaves no catalog is a breach. So no acknowledged row is lost, or turns up in another table.

use std::collections::{BTreeMap, BTreeSet};

/// Each row is a number that is inserted only once. It lies in the partition `row % 2`.
pub type Rows = BTreeSet<usize>;

/// What a statement or a transaction does to the tables that it names.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// It found these rows.
    Read(String, Rows),
    Insert(String, usize),
    Create(String),
    /// With `IF EXISTS`.
    Drop(String),
    Rename(String, String),
    Exchange(String, String),
    /// It writes the same rows again.
    Rebuild(String),
    DropPartition(String, usize),
    /// It brings back a version that had these rows.
    Restore(String, Rows),
}

/// What a client heard of its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    /// A table that it needs is missing, or a name that it wants is taken.
    Refused,
    Failed,
    /// It may or may not have taken effect.
    Unknown,
}

/// One call as its client saw it.
#[derive(Clone, Debug)]
pub struct Entry {
    /// When it was sent, by one counter for all clients. This also names it.
    pub start: usize,
    pub end: usize,
    pub call: Call,
    pub reply: Reply,
}

/// A breach, with the call that shows it.
#[derive(Debug, PartialEq, Eq)]
pub enum Breach {
    /// It missed a row that the table had in every order.
    LostRow { call: usize, row: usize },
    /// It found a row that the table had in no order.
    StrayRow { call: usize, row: usize },
    /// It was refused, though its tables were there and its names free.
    WrongRefusal { call: usize },
    /// No order explains it.
    Impossible { call: usize },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Table {
    rows: Rows,
    /// Every row that any of its versions had.
    ever: Rows,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Catalog {
    tables: BTreeMap<String, Table>,
    /// The calls that have not ended, and have already taken effect.
    applied: BTreeSet<usize>,
}

impl Catalog {
    fn refuses(&self, call: &Call) -> bool {
        let has = |name: &String| self.tables.contains_key(name);
        match call {
            Call::Create(name) => has(name),
            Call::Rename(from, to) => !has(from) || has(to),
            Call::Exchange(one, other) => !has(one) || !has(other),
            Call::Drop(_) => false,
            Call::Read(name, _)
            | Call::Insert(name, _)
            | Call::Rebuild(name)
            | Call::DropPartition(name, _)
            | Call::Restore(name, _) => !has(name),
        }
    }

    /// The catalog after `entry`, if that could have got its reply here.
    fn after(&self, entry: &Entry) -> Option<Self> {
        let is_refused = entry.reply == Reply::Refused;
        if self.refuses(&entry.call) != is_refused {
            return None;
        }
        let mut next = self.clone();
        next.applied.insert(entry.start);
        if is_refused || next.apply(&entry.call) { Some(next) } else { None }
    }

    /// Makes a call that is not refused, and says whether the rows that it saw are right.
    fn apply(&mut self, call: &Call) -> bool {
        match call {
            Call::Read(name, rows) => return self.table(name).rows == *rows,
            Call::Insert(name, row) => {
                self.table(name).rows.insert(*row);
                self.table(name).ever.insert(*row);
            }
            Call::Create(name) => _ = self.tables.insert(name.clone(), Table::default()),
            Call::Drop(name) => _ = self.tables.remove(name),
            Call::Rename(from, to) => {
                let table = self.table(from).clone();
                self.tables.remove(from);
                self.tables.insert(to.clone(), table);
            }
            Call::Exchange(one, other) => {
                let first = self.table(one).clone();
                let second = std::mem::replace(self.table(other), first);
                *self.table(one) = second;
            }
            Call::Rebuild(_) => {}
            Call::DropPartition(name, half) => self.table(name).rows.retain(|row| row % 2 != *half),
            Call::Restore(name, rows) => {
                self.table(name).rows.clone_from(rows);
                return rows.is_subset(&self.table(name).ever);
            }
        }
        true
    }

    fn table(&mut self, name: &str) -> &mut Table {
        self.tables.get_mut(name).expect("a call that is not refused has its tables")
    }
}

/// Checks a history that began with no tables. It should end with a read of each.
pub fn check(history: &[Entry]) -> Result<(), Breach> {
    let mut moments = BTreeMap::new();
    for entry in history.iter().filter(|entry| entry.reply != Reply::Failed) {
        moments.insert(entry.start, entry);
        moments.insert(entry.end, entry);
    }
    let mut running: Vec<&Entry> = Vec::new();
    let mut catalogs = BTreeSet::from([Catalog::default()]);
    for (moment, entry) in moments {
        if moment == entry.start {
            running.push(entry);
            continue;
        }
        let reachable = reach(catalogs, &running);
        running.retain(|other| other.start != entry.start);
        catalogs = BTreeSet::new();
        for mut catalog in reachable.iter().cloned() {
            if catalog.applied.remove(&entry.start) || entry.reply == Reply::Unknown {
                catalogs.insert(catalog);
            }
        }
        if catalogs.is_empty() {
            return Err(explain(entry, &reachable));
        }
    }
    Ok(())
}

/// The `catalogs`, and all that any of the `running` calls make of them in any order.
fn reach(mut catalogs: BTreeSet<Catalog>, running: &[&Entry]) -> BTreeSet<Catalog> {
    let mut pending = Vec::from_iter(catalogs.iter().cloned());
    while let Some(catalog) = pending.pop() {
        for entry in running.iter().filter(|entry| !catalog.applied.contains(&entry.start)) {
            if let Some(next) = catalog.after(entry)
                && catalogs.insert(next.clone())
            {
                pending.push(next);
            }
        }
    }
    catalogs
}

/// Says why `entry` fits none of the `catalogs`.
fn explain(entry: &Entry, catalogs: &BTreeSet<Catalog>) -> Breach {
    let call = entry.start;
    if entry.reply == Reply::Refused {
        return Breach::WrongRefusal { call };
    }
    let (Call::Read(name, found) | Call::Restore(name, found)) = &entry.call else {
        return Breach::Impossible { call };
    };
    let is_read = matches!(entry.call, Call::Read(..));
    let tables = catalogs.iter().filter_map(|catalog| catalog.tables.get(name));
    let allowed = Vec::from_iter(tables.map(|table| if is_read { &table.rows } else { &table.ever }));
    if let Some(&row) = found.iter().find(|row| allowed.iter().all(|rows| !rows.contains(row))) {
        return Breach::StrayRow { call, row };
    }
    let mut due = allowed.iter().flat_map(|rows| rows.difference(found));
    match due.find(|row| allowed.iter().all(|rows| rows.contains(row))) {
        Some(&row) if is_read => Breach::LostRow { call, row },
        _ => Breach::Impossible { call },
    }
}
