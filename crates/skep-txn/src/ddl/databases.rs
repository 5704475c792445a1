//! Creating, altering and dropping databases, and altering the warehouse.

use skep_core::Properties;
use skep_core::partition::escape;
use skep_metastore::{CatalogChange, Database, Disposal, Error as CatalogError};

use super::{Retain, require_name};
use crate::history::retention_in;
use crate::{Access, Error, Operation, Result, Transaction};

impl Transaction {
    /// Replaces the properties of the warehouse, which are defaults for those of its databases.
    pub fn alter_warehouse(&mut self, properties: Properties) -> Result<()> {
        retention_in(&properties)?;
        self.change(CatalogChange::AlterWarehouse(properties)).map(drop)
    }

    /// Creates a database and its directory. An empty `location` means `<name>.db` in the warehouse, or
    /// what Hive's metastore chooses, and an empty `owner` the session's user.
    pub fn create_database(&mut self, mut database: Database) -> Result<()> {
        database.name = database.name.to_lowercase();
        require_name(&database.name)?;
        retention_in(&database.properties)?;
        self.lock_for_ddl(&[Access::database(&database.name, Operation::Define)])?;
        if self.catalog.latest().database(&database.name)?.is_some() {
            return Err(CatalogError::DatabaseExists(database.name).into());
        }
        if !database.location.as_os_str().is_empty() {
            database.location = self.engine.location(&database.location)?;
            self.make_own_dir(&database.location)?;
        } else if !self.engine.is_beside_hive() {
            database.location = format!("{}.db", escape(&database.name)).into();
            self.make_own_dir(&database.location)?;
        }
        if database.owner.is_empty() {
            database.owner.clone_from(&self.user);
        }
        let dir = self.engine.path(&database.location);
        self.leftovers.emptied.retain(|emptied| *emptied != dir);
        self.change(CatalogChange::CreateDatabase(database)).map(drop)
    }

    /// Replaces a database's record. A new location applies to tables made from now on.
    pub fn alter_database(&mut self, mut database: Database) -> Result<()> {
        retention_in(&database.properties)?;
        if self.locked_database(&database.name)?.location != database.location {
            database.location = self.engine.location(&database.location)?;
        }
        self.change(CatalogChange::AlterDatabase(database)).map(drop)
    }

    /// Drops a database. It must be empty, unless `cascade` says what to keep of its tables. Its directory goes once
    /// nothing is left in it.
    pub fn drop_database(&mut self, name: &str, cascade: Option<Retain>) -> Result<()> {
        if name.eq_ignore_ascii_case("default") {
            return Err(Error::DropDefaultDatabase);
        }
        let database = self.locked_database(name)?;
        let tables = self.catalog.latest().tables(name)?;
        for table in &tables {
            cascade.ok_or_else(|| CatalogError::DatabaseNotEmpty(database.name.clone()))?;
            self.admit(&[Access::table(table, Operation::Define)])?;
        }
        for (table, retain) in tables.iter().zip(cascade.into_iter().cycle()) {
            self.dispose(table, retain, Disposal::default())?;
        }
        if self.engine.require_removable(&database.location).is_ok() && !self.engine.is_beside_hive() {
            self.leftovers.emptied.push(self.engine.path(&database.location));
        }
        self.change(CatalogChange::DropDatabase(database.name)).map(drop)
    }

    fn locked_database(&mut self, name: &str) -> Result<Database> {
        self.lock_for_ddl(&[Access::database(name, Operation::Define)])?;
        self.catalog.existing_database(name)
    }
}
