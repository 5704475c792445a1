//! DDL, with its effects on files.
//!
//! Each call takes any lock that it needs and the transaction lacks, and is durable when it returns. Only
//! [`reserve_table`](crate::Transaction::reserve_table) waits for the commit. All are refused inside `BEGIN`.

mod databases;
mod existing;
mod partitions;
mod tables;

use std::path::Path;

pub(crate) use existing::CONVERTED;
pub use existing::Survey;
use skep_core::partition;
use skep_core::storage::{Entry, Url, is_hidden, is_remote};
use skep_metastore::{LockObject, SqlMetastore, Table};

use crate::{Access, Engine, Error, Result, Transaction, Wait};

/// A name becomes a path component, and part of `database.table`.
fn require_name(name: &str) -> Result<()> {
    let valid = !name.is_empty() && !name.contains(['.', '/']) && !name.contains(char::is_control);
    valid.then_some(()).ok_or_else(|| Error::BadName(name.to_owned()))
}

/// For DDL that would make or move something in the table's directory.
fn require_writable(table: &Table) -> Result<()> {
    if table.is_read_only() { Err(Error::ReadOnly(LockObject::table(&table.name))) } else { Ok(()) }
}

/// Fails unless `name` has exactly the table's partition keys, which also keeps it inside the table.
pub(crate) fn require_partition_name(table: &Table, name: &str) -> Result<()> {
    let keys = table.partition_columns.iter().map(|column| column.field.name.to_lowercase());
    let valid = !name.starts_with('/')
        && partition::parse(name).is_some_and(|spec| spec.into_iter().map(|(key, _)| key).eq(keys));
    valid
        .then_some(())
        .ok_or_else(|| Error::BadPartition { table: table.name.clone(), partition: name.to_owned() })
}

impl Engine {
    /// Fails if removing `location` would take the warehouse, its metastore or a whole store with it.
    pub(crate) fn require_removable(&self, location: &Path) -> Result<()> {
        let path = self.path(location);
        let is_bucket = Url::of(&path).is_some_and(|url| url.key.is_empty());
        let reserved = is_bucket
            || self.root().starts_with(&path)
            || path.starts_with(self.root().join(SqlMetastore::DIRECTORY));
        if reserved { Err(Error::ReservedLocation(path)) } else { Ok(()) }
    }

    /// The entries of `location`. A missing directory has none.
    pub fn entries(&self, location: &Path) -> Result<Vec<Entry>> {
        match self.storage().list(&self.path(location)) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            entries => Ok(entries?),
        }
    }

    /// Those that Hive does not ignore.
    fn visible_entries(&self, location: &Path) -> Result<Vec<Entry>> {
        Ok(self.entries(location)?.into_iter().filter(|entry| !is_hidden(&entry.name)).collect())
    }

    fn require_empty(&self, location: &Path) -> Result<()> {
        if self.visible_entries(location)?.is_empty() {
            Ok(())
        } else {
            Err(Error::LocationNotEmpty(self.path(location)))
        }
    }

    /// Clears the way for a directory to be moved to `location`.
    fn vacate(&self, location: &Path) -> Result<()> {
        let path = self.path(location);
        if self.storage().remove_if_empty(&path)? { Ok(()) } else { Err(Error::LocationNotEmpty(path)) }
    }

    fn make_dir(&self, location: &Path) -> Result<()> {
        let path = self.path(location);
        if self.storage().status(&path)?.is_none() { self.create_dir(&path) } else { self.sync_above(&path) }
    }

    /// Makes `dir` and the way to it durable, whether or not it exists.
    pub(crate) fn create_dir(&self, dir: &Path) -> Result<()> {
        self.storage().create_dir_durably(dir)?;
        dir.parent().map_or(Ok(()), |parent| self.sync_above(parent))
    }

    /// Syncs the warehouse's directories that lead to `path`. Whoever made them may have died before it could.
    fn sync_above(&self, path: &Path) -> Result<()> {
        self.sync_dirs(
            path.ancestors().skip(1).take_while(|dir| dir.starts_with(self.root()) && !is_remote(dir)),
        )
    }
}

impl Transaction {
    fn lock_for_ddl(&mut self, accesses: &[Access]) -> Result<()> {
        self.lock(accesses, &Wait::default())
    }
}
