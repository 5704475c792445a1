//! Databases, and the names and patterns that calls carry.

use regex::{Regex, RegexBuilder};
use skep_metastore::{Error, hive};
use skep_thrift::FaultKind;
use skep_thrift::metastore::Database;

use super::Guest;
use super::fault::{Result, refuse};

/// A database's name or pattern without the catalog that Hive 3 and later put in front: `@hive#sales`.
/// There, `!` stands for the empty name.
pub(super) fn bare(database: &str) -> &str {
    let name =
        database.strip_prefix('@').and_then(|rest| rest.split_once('#')).map_or(database, |(_, name)| name);
    if name == "!" { "" } else { name }
}

/// The metastore's patterns have `*` for any text, `.` for any character, and `|` between choices.
pub(super) fn matcher(pattern: &str) -> Result<Regex> {
    let pattern = if pattern.is_empty() { "*".into() } else { pattern.replace(".*", "*") };
    let pattern = regex::escape(&pattern).replace("\\*", ".*").replace("\\.", ".").replace("\\|", "|");
    Ok(RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(true).build()?)
}

impl Guest<'_> {
    fn shown(&self, database: &skep_metastore::Database) -> Database {
        hive::database_to(database, &self.engine().path(&database.location))
    }

    pub(super) fn databases(&self, pattern: &str) -> Result<Vec<Database>> {
        let (wanted, all) = (matcher(bare(pattern))?, self.store().databases()?);
        Ok(all.iter().filter(|found| wanted.is_match(&found.name)).map(|found| self.shown(found)).collect())
    }

    pub(super) fn database_names(&self, pattern: &str) -> Result<Vec<String>> {
        Ok(self.databases(pattern)?.into_iter().map(|database| database.name).collect())
    }

    pub(super) fn database(&self, name: &str) -> Result<Database> {
        let found = self.store().database(bare(name))?;
        Ok(self.shown(&found.ok_or_else(|| Error::NoSuchDatabase(bare(name).into()))?))
    }

    pub(super) fn add_database(&self, database: Database) -> Result<()> {
        self.define(|txn| txn.create_database(hive::database_from(database)))
    }

    pub(super) fn change_database(&self, name: &str, database: Database) -> Result<()> {
        let database = hive::database_from(database);
        if !database.name.eq_ignore_ascii_case(bare(name)) {
            return refuse(FaultKind::Meta, "a database cannot be renamed");
        }
        self.engine().storage().permit(&database.location)?;
        self.define(|txn| txn.alter_database(database))
    }

    pub(super) fn remove_database(&self, name: &str, delete_data: bool, cascade: bool) -> Result<()> {
        for table in self.store().tables(bare(name))?.iter().filter(|_| cascade) {
            self.require_capability(table)?;
            super::tables::require_deletion(table, delete_data)?;
        }
        self.define(|txn| txn.drop_database(bare(name), cascade.then_some(skep_txn::Retain::Nothing)))
    }
}
