//! Creating, altering and dropping databases.

use skep_core::partition::escape;
use skep_metastore::{CatalogChange, Database, Error as CatalogError, FileSteps, LockObject};

use super::require_name;
use crate::{Access, Error, Operation, Result, Transaction};

impl Transaction {
    /// Creates a database and its directory. An empty `location` means `<name>.db` in the warehouse, or
    /// what Hive's metastore chooses, and an empty `owner` the session's user.
    pub fn create_database(&mut self, mut database: Database) -> Result<()> {
        database.name = database.name.to_lowercase();
        require_name(&database.name)?;
        self.lock_for_ddl(&[Access::database(&database.name, Operation::Define)])?;
        if self.engine.metastore().database(&database.name)?.is_some() {
            return Err(CatalogError::DatabaseExists(database.name).into());
        }
        if !database.location.as_os_str().is_empty() {
            database.location = self.engine.location(&database.location)?;
            self.engine.make_dir(&database.location)?;
        } else if !self.engine.is_beside_hive() {
            database.location = format!("{}.db", escape(&database.name)).into();
            self.engine.make_dir(&database.location)?;
        }
        if database.owner.is_empty() {
            database.owner.clone_from(&self.user);
        }
        self.apply(&[CatalogChange::CreateDatabase(database)], &FileSteps::default()).map(drop)
    }

    /// Replaces a database's record. A new location applies to tables made from now on.
    pub fn alter_database(&mut self, mut database: Database) -> Result<()> {
        if self.locked_database(&database.name)?.location != database.location {
            database.location = self.engine.location(&database.location)?;
        }
        self.apply(&[CatalogChange::AlterDatabase(database)], &FileSteps::default()).map(drop)
    }

    /// Drops a database, which must be empty unless `cascade`. Its directory goes if nothing is left in it.
    pub fn drop_database(&mut self, name: &str, cascade: bool) -> Result<()> {
        if name.eq_ignore_ascii_case("default") {
            return Err(Error::DropDefaultDatabase);
        }
        let database = self.locked_database(name)?;
        let mut steps = FileSteps { objects: vec![LockObject::database(name)], ..FileSteps::default() };
        let mut changes = Vec::new();
        for table in if cascade { self.engine.metastore().tables(name)? } else { Vec::new() } {
            self.admit(&[Access::table(&table, Operation::Define)])?;
            steps.removals.extend(self.files_to_drop(&table)?);
            changes.push(CatalogChange::DropTable(table.id));
        }
        changes.push(CatalogChange::DropDatabase(database.name));
        if self.engine.require_removable(&database.location).is_ok() {
            steps.prunings.push(database.location);
        }
        self.apply(&changes, &steps).map(drop)
    }

    fn locked_database(&mut self, name: &str) -> Result<Database> {
        self.lock_for_ddl(&[Access::database(name, Operation::Define)])?;
        Ok(self
            .engine
            .metastore()
            .database(name)?
            .ok_or_else(|| CatalogError::NoSuchDatabase(name.to_owned()))?)
    }
}
