//! Creating, altering, renaming and dropping tables and views.

use std::path::PathBuf;
use std::time::Duration;

use skep_core::TableName;
use skep_core::partition::escape;
use skep_core::settings::parse_duration;
use skep_metastore::{
    Acid, CatalogChange, Error as CatalogError, FileFormat, FileSteps, LockObject, PartitionFilter, Table,
    TableKind, properties,
};

use super::require_name;
use crate::{Access, Error, Operation, Result, Transaction};

fn check_property(
    table: &Table,
    key: &'static str,
    allowed: &'static str,
    test: fn(&str) -> bool,
) -> Result<()> {
    match table.properties.get(key) {
        Some(value) if !test(&value.to_lowercase()) => {
            Err(Error::BadProperty { key, value: value.into(), allowed })
        }
        _ => Ok(()),
    }
}

/// Checks the properties that Skep acts on, and spells out those that Hive would.
fn settle_properties(table: &mut Table) -> Result<()> {
    use properties::*;
    check_property(table, TRANSACTIONAL, "true or false", |value| matches!(value, "true" | "false"))?;
    check_property(table, TRANSACTIONAL_PROPERTIES, "default or insert_only", |value| {
        matches!(value, "default" | "insert_only")
    })?;
    check_property(table, BUCKETING_VERSION, "1 or 2", |value| matches!(value, "1" | "2"))?;
    check_property(table, HISTORY_RETENTION, "a duration such as 7d or 12h", |value| {
        parse_duration(value, Duration::from_secs(1)).is_some()
    })?;
    let reason = match (table.acid(), &table.kind) {
        (Acid::Plain, _) => return Ok(()),
        (_, TableKind::External) => "it is external",
        (_, TableKind::View { .. }) => "it is a view",
        (Acid::Full, _) if table.format.file != FileFormat::Orc => {
            "full ACID needs STORED AS ORC; other formats need 'transactional_properties'='insert_only'"
        }
        (acid, _) => {
            let kind = if acid == Acid::Full { "default" } else { "insert_only" };
            table.properties.extend([(TRANSACTIONAL, "true"), (TRANSACTIONAL_PROPERTIES, kind)]);
            return Ok(());
        }
    };
    Err(Error::CannotBeTransactional { table: table.name.clone(), reason })
}

impl Transaction {
    /// Creates a table or view, and returns it as stored.
    ///
    /// An empty `location` means the default one; any other is a user's path. The owner and
    /// `bucketing_version=2` are filled in if missing. Files already there are refused for a transactional
    /// table (see [`adopt_table`](Self::adopt_table)) and for a managed one at the default location.
    pub fn create_table(&mut self, table: Table) -> Result<Table> {
        let must_be_empty = table.is_transactional()
            || (table.kind == TableKind::Managed && table.location.as_os_str().is_empty());
        let table = self.prepare_table(table)?;
        if !table.is_view() {
            let location = self.future_location(&table)?;
            if must_be_empty {
                self.engine.require_empty(&location)?;
            }
            if location == table.location {
                self.engine.make_dir(&location)?;
            }
        }
        self.store(CatalogChange::CreateTable(table, Vec::new(), None), &FileSteps::default())
    }

    /// Starts `CREATE TABLE AS`: like [`create_table`](Self::create_table), but the table appears only with
    /// the commit, and any failure removes it with its directory. Write to the returned table as to any
    /// other, with no further lock. Look up the source tables first.
    pub fn reserve_table(&mut self, table: Table) -> Result<Table> {
        let table = self.prepare_table(table)?;
        let location = self.future_location(&table)?;
        self.engine.require_removable(&location)?;
        self.engine.require_empty(&location)?;
        let mut undo = FileSteps { objects: vec![LockObject::table(&table.name)], ..FileSteps::default() };
        // Hidden files that were there before are not ours to remove.
        self.engine.vacate(&location)?;
        undo.removals.push(location);
        self.has_undo = true;
        let applied = self.engine.metastore().apply(self.id, &[CatalogChange::ReserveTable(table)], &undo)?;
        self.snapshot = Some(applied.seq);
        let table = applied.table.expect("reserving a table returns it");
        self.engine.make_dir(&table.location)?;
        Ok(table)
    }

    /// Locks a new table's name, checks the table and fills in its defaults. Beside Hive, the default location
    /// stays empty.
    pub(super) fn prepare_table(&mut self, mut table: Table) -> Result<Table> {
        require_name(&table.name.table)?;
        self.admit(&[Access::table(&table, Operation::Define)])?;
        self.lock_for_ddl(&[Access::name(&table.name, Operation::Define)])?;
        let default_location = self.default_location(&table.name)?;
        if self.engine.metastore().table(&table.name)?.is_some() {
            return Err(CatalogError::TableExists(table.name).into());
        }
        settle_properties(&mut table)?;
        if table.owner.is_empty() {
            table.owner.clone_from(&self.user);
        }
        if table.is_view() {
            return Ok(table);
        }
        if table.properties.get(properties::BUCKETING_VERSION).is_none() {
            table.properties.set(properties::BUCKETING_VERSION, "2");
        }
        if !table.location.as_os_str().is_empty() {
            table.location = self.engine.location(&table.location)?;
        } else if self.engine.is_beside_hive() {
            return Ok(table);
        } else {
            table.location = default_location;
        }
        if table.kind == TableKind::Managed {
            self.engine.require_removable(&table.location)?;
        }
        Ok(table)
    }

    /// Where a prepared `table` will be once it is stored.
    fn future_location(&self, table: &Table) -> Result<PathBuf> {
        if table.location.as_os_str().is_empty()
            && let Some(chosen) = self.engine.metastore().chosen_location(table)?
        {
            self.engine.storage().permit(&chosen)?;
            return Ok(chosen);
        }
        Ok(table.location.clone())
    }

    fn default_location(&self, name: &TableName) -> Result<PathBuf> {
        let database = self.engine.metastore().database(&name.database)?;
        let dir = database.ok_or_else(|| CatalogError::NoSuchDatabase(name.database.clone()))?.location;
        let location = dir.join(escape(&name.table));
        Ok(location.strip_prefix(".").unwrap_or(&location).to_owned())
    }

    pub(super) fn store(&mut self, change: CatalogChange, steps: &FileSteps) -> Result<Table> {
        Ok(self.apply(&[change], steps)?.expect("creating or altering a table returns it"))
    }

    /// The stored form of `table` once `operation` is locked, failing if that is no longer `table`'s version.
    fn current(&mut self, table: &Table, operation: impl Fn(&Table) -> Operation) -> Result<Table> {
        let fetch = |txn: &Self| match txn.engine.metastore().table_by_id(table.id)? {
            Some(stored) if stored.version == table.version => Ok::<_, Error>(stored),
            _ => Err(CatalogError::TableChanged(table.name.clone()).into()),
        };
        let stored = fetch(self)?;
        self.lock_for_ddl(&[Access::table(&stored, operation(&stored))])?;
        fetch(self)
    }

    /// Stores a changed copy of a table or view, and returns it as stored. Its name is not changed here.
    ///
    /// A changed `location` is a user's path, and moves no file. Setting `'transactional'='true'` converts
    /// a plain table in place, giving Hive's names to any files that lack them; the reverse is refused.
    /// Whether old files can be read with the new columns is for the caller to check.
    pub fn alter_table(&mut self, mut table: Table) -> Result<Table> {
        let old = self.current(&table, |old| {
            let only_format = *old == Table { format: old.format.clone(), ..table.clone() };
            if only_format && old.is_partitioned() { Operation::AlterFuture } else { Operation::Define }
        })?;
        table.name = old.name.clone();
        self.admit(&[Access::table(&table, Operation::Define)])?;
        if old.is_transactional() && table.acid() != old.acid() {
            return Err(Error::TransactionalForGood(table.name));
        }
        settle_properties(&mut table)?;
        if table.location != old.location {
            if table.is_transactional() {
                return Err(Error::TransactionalLocation(table.name));
            }
            table.location = self.engine.location(&table.location)?;
        }
        if table.kind == TableKind::Managed {
            self.engine.require_removable(&table.location)?;
        }
        if table.is_transactional() && !old.is_transactional() {
            return self.convert(table);
        }
        self.store(CatalogChange::AlterTable(table, None), &FileSteps::default())
    }

    /// Renames a table or view, and returns it as stored. As in Hive, a managed table at its default
    /// location moves to the new default one.
    pub fn rename_table(&mut self, table: &Table, to: &TableName) -> Result<Table> {
        require_name(&to.table)?;
        let old = self.current(table, |_| Operation::Define)?;
        self.lock_for_ddl(&[Access::name(to, Operation::Define)])?;
        let mut location = self.default_location(to)?;
        if self.engine.metastore().table(to)?.is_some() {
            return Err(CatalogError::TableExists(to.clone()).into());
        }
        let (mut table, mut steps) = (Table { name: to.clone(), ..old.clone() }, FileSteps::default());
        if self.engine.is_beside_hive() {
            // Hive's metastore decides whether the directory moves, and moves it.
            if old.owns_files() {
                self.engine.storage().permit(&self.engine.table_dir(&old))?;
                self.engine.storage().permit(&self.engine.path(&location))?;
            }
        } else if old.kind == TableKind::Managed
            && old.owns_files()
            && old.location == self.default_location(&old.name)?
        {
            // Our write ids are already given out, so we cannot step around a paused writer's.
            if self.engine.metastore().is_haunted(&location)? {
                location.set_extension(old.id.to_string());
            }
            self.engine.require_removable(&location)?;
            self.engine.vacate(&location)?;
            steps.objects = vec![LockObject::table(&old.name), LockObject::table(to)];
            steps.moves.push((old.location, location.clone()));
            table.location = location;
        }
        self.store(CatalogChange::AlterTable(table, None), &steps)
    }

    /// Drops a table or view. Its files go only if it [owns them](Table::owns_files).
    pub fn drop_table(&mut self, table: &Table) -> Result<()> {
        let table = self.current(table, |_| Operation::Define)?;
        let (objects, removals) = (vec![LockObject::table(&table.name)], self.files_to_drop(&table)?);
        self.apply(
            &[CatalogChange::DropTable(table.id)],
            &FileSteps { objects, removals, ..FileSteps::default() },
        )
        .map(drop)
    }

    pub(super) fn files_to_drop(&self, table: &Table) -> Result<Vec<PathBuf>> {
        if !table.owns_files() {
            return Ok(Vec::new());
        }
        let partitions = self.engine.metastore().partitions(table.id, &PartitionFilter::All, None)?;
        let elsewhere = partitions.into_iter().filter_map(|partition| partition.location);
        let locations: Vec<_> = elsewhere.chain([table.location.clone()]).collect();
        locations.iter().try_for_each(|location| self.engine.require_removable(location))?;
        Ok(locations)
    }
}
