//! Removing a dropped table's files, in a way that a remover may sleep and wake at any point.
//!
//! It lists what is there, checks that it still has the table's lease, and then removes just what it listed. A
//! directory goes whole only if its name can never be used again, and otherwise only once it is empty. If it wakes
//! after another has finished the job, the directory is contested, and a new table there has other names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use skep_acid::{DirName, bucket_of_original};
use skep_core::storage::{is_remote, real_path};
use skep_core::{Settings, TxnId};
use skep_metastore::{
    DroppedFilter, Error as CatalogError, Partition, PartitionFilter, Readers, Table, TableId, TxnKind,
};

use crate::wait::Waiter;
use crate::{Engine, Error, Result, Wait, staging_owner};

/// How an attempt to remove a dropped table came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removed {
    /// It is forgotten, and this many files and directories went with it.
    Gone(usize),
    /// This transaction may still read it.
    HeldBy(TxnId),
    /// Another cleaner is at work on it.
    Busy,
}

/// All that lies in some directories, by location.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    /// The files, and the directories that can go whole.
    pub entries: Vec<PathBuf>,
    /// The other directories, innermost first.
    pub dirs: Vec<PathBuf>,
}

/// The lease that one cleaner of a table holds at a time.
pub fn cleaner_lease(table: TableId) -> String {
    format!("cleaner {table}")
}

/// Whether `name` holds a write id or a transaction id.
fn is_unique(name: &str) -> bool {
    DirName::parse_any(name).or_else(|| DirName::parse_staging(name)).is_some()
        || staging_owner(name).is_some()
}

/// What a link leads to is not ours to remove.
fn is_link(path: &Path) -> bool {
    let own_place = path.parent().zip(path.file_name()).map(|(parent, name)| real_path(parent).join(name));
    !is_remote(path) && own_place.is_some_and(|place| place != real_path(path))
}

impl Engine {
    /// Adds the directory `location` and what it holds to `contents`.
    pub(crate) fn list_contents(&self, location: &Path, contents: &mut Contents) -> Result<()> {
        if is_link(&self.path(location)) {
            contents.entries.push(location.to_owned());
            return Ok(());
        }
        for entry in self.entries(location)? {
            if entry.is_dir && !is_unique(&entry.name) {
                self.list_contents(&location.join(entry.name), contents)?;
            } else {
                contents.entries.push(location.join(entry.name));
            }
        }
        contents.dirs.push(location.to_owned());
        Ok(())
    }

    /// The partitions that have files of `table`: its own, and the dropped ones that its history has.
    pub fn partitions_with_files(&self, table: &Table) -> Result<Vec<Partition>> {
        let mut partitions = self.metastore().partitions(table.id, &PartitionFilter::All)?;
        if let Some(extension) = self.metastore().extension().filter(|_| table.is_partitioned()) {
            partitions.extend(extension.dropped_partitions(table.id, &PartitionFilter::All)?);
        }
        Ok(partitions)
    }

    fn contents_of(&self, table: &Table) -> Result<Contents> {
        let mut contents = Contents::default();
        for partition in self.partitions_with_files(table)? {
            let Some(location) = partition.location.filter(|own| !own.starts_with(&table.location)) else {
                continue;
            };
            if !table.is_transactional() {
                self.list_contents(&location, &mut contents)?;
                continue;
            }
            // Nothing has claimed such a directory, and it may have been put to another use since the drop.
            let is_own = |name: &str| is_unique(name) || bucket_of_original(name).is_some();
            let own = self.entries(&location)?.into_iter().filter(|entry| is_own(&entry.name));
            contents.entries.extend(own.map(|entry| location.join(entry.name)));
            contents.dirs.push(location);
        }
        self.list_contents(&table.location, &mut contents)?;
        Ok(contents)
    }

    /// Removes a dropped table with its files, unless someone is in the way.
    pub fn remove_dropped(&self, id: TableId, readers: Readers, settings: &Settings) -> Result<Removed> {
        let store = self.extension("removing a dropped table")?;
        let Some(dropped) = store.dropped_tables(DroppedFilter::Id(id))?.pop() else {
            return Ok(Removed::Gone(0));
        };
        let txn = self.begin_maintenance(TxnKind::Cleaning(id), settings)?;
        if !self.metastore().try_lease(txn.id, &cleaner_lease(id))? {
            return Ok(Removed::Busy);
        }
        match store.condemn(txn.id, id, readers) {
            Ok(None) => {}
            Ok(Some(reader)) => return Ok(Removed::HeldBy(reader)),
            // It has been removed or brought back meanwhile.
            Err(CatalogError::TableDropped(_)) => return Ok(Removed::Gone(0)),
            Err(error) => return Err(error.into()),
        }
        let mut count = 0;
        if dropped.removal.removes_files {
            let contents = self.contents_of(&dropped.table)?;
            // Had the lease been lost, the listing could be of a new table's files.
            txn.check_alive()?;
            self.remove_contents(&dropped.table, &contents)?;
            count = contents.entries.len();
        }
        store.forget_table(txn.id, id)?;
        txn.commit()?;
        Ok(Removed::Gone(count))
    }

    fn remove_contents(&self, table: &Table, contents: &Contents) -> Result<()> {
        let as_owner = if contents.entries.is_empty() {
            None
        } else {
            self.storage().as_owner_of(&self.table_dir(table))?
        };
        let storage = as_owner.as_ref().map_or(self.storage(), |(_, storage)| storage);
        let mut touched = BTreeSet::new();
        for path in contents.entries.iter().map(|location| self.path(location)) {
            storage.remove(&path)?;
            touched.extend(path.parent().map(Path::to_owned));
        }
        for path in contents.dirs.iter().map(|location| self.path(location)) {
            storage.remove_if_empty(&path)?;
            touched.extend(path.parent().map(Path::to_owned));
        }
        // The directory of a dropped database goes with its last table.
        let home = table.location.parent().filter(|dir| dir.extension().is_some_and(|ending| ending == "db"));
        if let Some(home) = home
            && self.metastore().database(&table.name.database)?.is_none()
        {
            storage.remove_if_empty(&self.path(home))?;
        }
        self.sync_dirs(touched)
    }

    /// As [`remove_dropped`](Self::remove_dropped), but it waits for those in its way as it would for a lock.
    pub fn purge_dropped(
        &self,
        table: &Table,
        readers: Readers,
        settings: &Settings,
        wait: &Wait<'_>,
    ) -> Result<()> {
        let mut waiter = Waiter::new(wait, &**self.clock(), settings);
        let unremoved = |cause| Error::Unremoved { table: table.name.clone(), cause: Box::new(cause) };
        loop {
            match self.remove_dropped(table.id, readers, settings).map_err(unremoved)? {
                Removed::Gone(_) => return Ok(()),
                _ if waiter.may_go_on()? => waiter.pause(),
                Removed::HeldBy(reader) => return Err(unremoved(Error::StillRead(reader))),
                Removed::Busy => return Err(unremoved(Error::CleanerTimeout)),
            }
        }
    }
}
