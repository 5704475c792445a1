//! Adding, altering, renaming and dropping partitions.

use std::path::{Path, PathBuf};

use skep_acid::DirName;
use skep_metastore::{
    CatalogChange, Error as CatalogError, FileSteps, LockObject, Partition, PartitionFilter, Table, TableKind,
};

use super::{require_partition_name, require_writable};
use crate::{Access, Error, Operation, Result, Transaction};

/// The directories between a table's and the partition's, innermost first.
fn parents_within(table: &Table, name: &str) -> impl Iterator<Item = PathBuf> {
    let parents = Path::new(name).ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
    parents.map(|parent| table.location.join(parent))
}

impl Transaction {
    /// Locks the named partitions, and returns those that exist.
    fn lock_partitions(&mut self, table: &Table, names: &[String]) -> Result<Vec<Partition>> {
        for name in names {
            require_partition_name(table, name)?;
            if name.is_empty() {
                return Err(Error::BadPartition { table: table.name.clone(), partition: String::new() });
            }
        }
        let accesses: Vec<_> =
            names.iter().map(|name| Access::partition(table, name, Operation::Define)).collect();
        self.lock_for_ddl(&accesses)?;
        if self.table(&table.name)?.id != table.id {
            return Err(CatalogError::TableChanged(table.name.clone()).into());
        }
        Ok(self.engine.metastore().partitions(table.id, &PartitionFilter::Names(names.to_vec()), None)?)
    }

    fn lock_partition(&mut self, table: &Table, name: &str) -> Result<Partition> {
        let missing =
            || CatalogError::NoSuchPartition { table: table.name.clone(), partition: name.to_owned() };
        Ok(self.lock_partitions(table, &[name.to_owned()])?.pop().ok_or_else(missing)?)
    }

    /// How the catalog stores a user's path for a partition: not at all if it is the default one.
    fn partition_location(&self, table: &Table, partition: &Partition) -> Result<Option<PathBuf>> {
        let Some(path) = &partition.location else { return Ok(None) };
        let location = self.engine.location(path)?;
        if table.owns_files() {
            self.engine.require_removable(&location)?;
            if table.location.starts_with(&location) {
                return Err(Error::ReservedLocation(self.engine.path(&location)));
            }
        }
        Ok((location != table.location.join(&partition.name)).then_some(location))
    }

    /// Adds partitions made with [`Table::new_partition`], and their directories. A `location` is a user's
    /// path. One that exists is an error, unless `if_not_exists`. In a transactional table, a directory that
    /// already holds files is refused, since the table's snapshots know nothing of them.
    pub fn add_partitions(
        &mut self,
        table: &Table,
        mut partitions: Vec<Partition>,
        if_not_exists: bool,
    ) -> Result<()> {
        let names: Vec<_> = partitions.iter().map(|partition| partition.name.clone()).collect();
        let existing = self.lock_partitions(table, &names)?;
        if let Some(first) = existing.first().filter(|_| !if_not_exists) {
            return Err(CatalogError::PartitionExists {
                table: table.name.clone(),
                partition: first.name.clone(),
            }
            .into());
        }
        partitions.retain(|new| existing.binary_search_by(|old| old.name.cmp(&new.name)).is_err());
        for partition in &mut partitions {
            partition.location = self.partition_location(table, partition)?;
            if table.is_transactional() {
                self.require_no_visible_rows(table, &table.location_of(partition))?;
            }
        }
        for location in partitions.iter().map(|partition| table.location_of(partition)) {
            if table.is_read_only() && self.engine.storage().status(&self.engine.path(&location))?.is_none() {
                require_writable(table)?;
            }
            self.engine.make_dir(&location)?;
        }
        self.apply(&[CatalogChange::AddPartitions(table.id, partitions)], &FileSteps::default()).map(drop)
    }

    /// What an aborted write left in a directory is harmless. Anything else would show up as rows.
    fn require_no_visible_rows(&self, table: &Table, location: &Path) -> Result<()> {
        let view = self.engine.metastore().latest_view(table.id)?;
        // Hive adds a partition once it has written there, and before it commits.
        let is_pending = |dir: DirName| self.locks.waived && !view.write_ids.is_valid(dir.max);
        let is_aborted = |name: &str| {
            DirName::parse(name).is_some_and(|dir| {
                dir.compaction.is_none() && (view.write_ids.all_aborted(dir.min, dir.max) || is_pending(dir))
            })
        };
        let harmless = self.engine.visible_entries(location)?.iter().all(|entry| is_aborted(&entry.name));
        harmless.then_some(()).ok_or_else(|| Error::LocationNotEmpty(self.engine.path(location)))
    }

    /// Stores a changed copy of a partition. A changed `location` is a user's path, and moves no file.
    pub fn alter_partition(&mut self, table: &Table, mut partition: Partition) -> Result<()> {
        if self.lock_partition(table, &partition.name)?.location != partition.location {
            if table.is_transactional() {
                return Err(Error::TransactionalLocation(table.name.clone()));
            }
            partition.location = self.partition_location(table, &partition)?;
        }
        let change = CatalogChange::AlterPartition(table.id, partition.name.clone(), partition);
        self.apply(&[change], &FileSteps::default()).map(drop)
    }

    /// `TOUCH PARTITION`: sets its time of modification.
    pub fn touch_partition(&mut self, table: &Table, name: &str) -> Result<()> {
        let partition = self.lock_partition(table, name)?;
        self.alter_partition(table, partition)
    }

    /// Renames a partition. In a managed table, one at its default location moves to the new default one.
    pub fn rename_partition(&mut self, table: &Table, from: &str, to: &str) -> Result<()> {
        let both = self.lock_partitions(table, &[from.to_owned(), to.to_owned()])?;
        if both.iter().any(|partition| partition.name == to) {
            return Err(CatalogError::PartitionExists {
                table: table.name.clone(),
                partition: to.to_owned(),
            }
            .into());
        }
        let old = self.lock_partition(table, from)?;
        let (mut new, mut steps) = (Partition { name: to.to_owned(), ..old.clone() }, FileSteps::default());
        if table.kind == TableKind::Managed && old.location.is_none() {
            require_writable(table)?;
            self.engine.vacate(&table.location_of(&new))?;
            steps.objects = [from, to].map(|name| LockObject::partition(&table.name, name)).into();
            steps.moves.push((table.location_of(&old), table.location_of(&new)));
            steps.prunings.extend(parents_within(table, from));
        } else {
            new.location = Some(table.location_of(&old));
        }
        self.apply(&[CatalogChange::AlterPartition(table.id, old.name, new)], &steps).map(drop)
    }

    /// Drops the named partitions, which must all exist. Their files go if the table
    /// [owns them](Table::owns_files). An adopted table's move to a hidden `_dropped.<txn>` in its
    /// directory, where a new partition of the same name cannot see them.
    pub fn drop_partitions(&mut self, table: &Table, names: &[String]) -> Result<()> {
        let mut steps = FileSteps::default();
        for partition in self.lock_partitions(table, names)? {
            let location = table.location_of(&partition);
            steps.objects.push(LockObject::partition(&table.name, &partition.name));
            if table.owns_files() {
                self.engine.require_removable(&location)?;
                steps.removals.push(location);
                steps.prunings.extend(parents_within(table, &partition.name));
            } else if table.is_transactional() && location.starts_with(&table.location) {
                require_writable(table)?;
                steps.moves.push((
                    location,
                    table.location.join(format!("_dropped.{}", self.id)).join(&partition.name),
                ));
            }
        }
        let mut names = names.to_vec();
        names.sort_unstable();
        names.dedup();
        self.apply(&[CatalogChange::DropPartitions(table.id, names)], &steps).map(drop)
    }
}
