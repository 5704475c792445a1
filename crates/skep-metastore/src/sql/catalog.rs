//! Reading the catalog, now or as a snapshot sees it.
//!
//! The present rows are in `databases`, `tables` and `partitions`, each with the commit that it holds from. A row
//! that a commit changes or drops moves to a `past_…` table, with the commit that it held until.

use skep_core::{CommitSeq, TableName};

use super::driver::{Json, Tx};
use super::{LATEST, SqlMetastore};
use crate::*;

/// The catalog just after one commit.
pub(super) struct CatalogAt<'a> {
    pub store: &'a SqlMetastore,
    pub at: CommitSeq,
}

/// Selects the partitions of table `?1` that snapshot `?2` sees.
macro_rules! select_partitions {
    ($condition:literal) => {
        concat!(
            "SELECT body FROM (
                 SELECT name, body FROM partitions WHERE table_id = ?1 AND created_seq <= ?2 AND ",
            $condition,
            " UNION ALL SELECT name, body FROM past_partitions
                 WHERE table_id = ?1 AND from_seq <= ?2 AND to_seq > ?2 AND ",
            $condition,
            ") AS seen ORDER BY name"
        )
    };
}

impl Tx<'_> {
    pub(super) fn database(&mut self, name: &str, at: CommitSeq) -> Result<Option<Database>> {
        let sql = "SELECT body FROM databases WHERE name = ?1 AND from_seq <= ?2
                   UNION ALL SELECT body FROM past_databases WHERE name = ?1 AND from_seq <= ?2 AND to_seq > ?2";
        Ok(self.bodies(sql, &[&name.to_lowercase(), &at])?.pop())
    }

    pub(super) fn require_database(&mut self, name: &str, at: CommitSeq) -> Result<Database> {
        self.database(name, at)?.ok_or_else(|| Error::NoSuchDatabase(name.to_owned()))
    }

    pub(super) fn table_named(&mut self, name: &TableName, at: CommitSeq) -> Result<Option<Table>> {
        // A past row that the snapshot sees and a present one never both pass the test of their versions.
        let sql = "SELECT body FROM tables WHERE reserved_by = 0 AND dropped = 0 AND db = ?1 AND name = ?2
                   UNION ALL SELECT body FROM past_tables WHERE db = ?1 AND name = ?2 AND to_seq > ?3";
        let found: Vec<Table> = self.bodies(sql, &[&name.database, &name.table, &at])?;
        Ok(found.into_iter().find(|table| table.version <= at))
    }

    fn tables(&mut self, database: &str, at: CommitSeq) -> Result<Vec<Table>> {
        let database = self.require_database(database, at)?.name;
        let sql = "SELECT body FROM tables WHERE reserved_by = 0 AND dropped = 0 AND db = ?1
                   UNION ALL SELECT body FROM past_tables WHERE db = ?1 AND to_seq > ?2";
        let mut tables: Vec<Table> = self.bodies(sql, &[&database, &at])?;
        tables.retain(|table| table.version <= at);
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables)
    }

    /// The table as it last was, though it may be reserved or dropped. Fails once it is forgotten.
    pub(super) fn table(&mut self, id: TableId) -> Result<Table> {
        self.bodies("SELECT body FROM tables WHERE id = ?1", &[&id])?.pop().ok_or(Error::TableDropped(id))
    }

    /// The table, unless it has been dropped.
    pub(super) fn undropped_table(&mut self, id: TableId) -> Result<Table> {
        match self.first("SELECT body, dropped FROM tables WHERE id = ?1", &[&id])? {
            Some((Json(table), false)) => Ok(table),
            Some((Json(Table { name, .. }), true)) => Err(Error::TableChanged(name)),
            None => Err(Error::TableDropped(id)),
        }
    }

    /// The table, if it is still what it was at `snapshot`.
    pub(super) fn unchanged_table(&mut self, id: TableId, snapshot: CommitSeq) -> Result<Table> {
        let table = self.undropped_table(id)?;
        if table.version > snapshot { Err(Error::TableChanged(table.name)) } else { Ok(table) }
    }

    pub(super) fn partition(
        &mut self,
        table: TableId,
        name: &str,
        at: CommitSeq,
    ) -> Result<Option<Partition>> {
        Ok(self.bodies(select_partitions!("name = ?3"), &[&table, &at, &name])?.pop())
    }

    fn partitions(
        &mut self,
        table: TableId,
        filter: &PartitionFilter,
        at: CommitSeq,
    ) -> Result<Vec<Partition>> {
        let found = match filter {
            PartitionFilter::Names(names) => {
                self.ask(select_partitions!("name = ANY((?3))"), &[&table, &at, names])?
            }
            PartitionFilter::Prefix(prefix) if !prefix.is_empty() => {
                let prefix = prefix.trim_end_matches('/');
                // `0` is the character after `/`.
                self.ask(
                    select_partitions!("name >= ?3 AND name < ?5 AND (name = ?3 OR name > ?4)"),
                    &[&table, &at, &prefix, &format!("{prefix}/"), &format!("{prefix}0")],
                )?
            }
            PartitionFilter::All | PartitionFilter::Prefix(_) => {
                self.ask(select_partitions!("TRUE"), &[&table, &at])?
            }
        };
        let table = self.table(table)?;
        if !table.is_partitioned() {
            return Ok(Vec::from_iter(
                (filter.matches("") && !table.is_view()).then(|| table.new_partition("")),
            ));
        }
        Ok(found.rows()?.into_iter().map(|Json(partition)| partition).collect())
    }

    /// Drops the past definitions that no open transaction's snapshot sees.
    pub(super) fn forget_past_definitions(&mut self) -> Result<()> {
        let oldest = self.oldest_snapshot()?.unwrap_or(LATEST);
        self.run("DELETE FROM past_tables WHERE to_seq <= ?1", &[&oldest])?;
        self.run("DELETE FROM past_databases WHERE to_seq <= ?1", &[&oldest])
    }
}

impl Catalog for CatalogAt<'_> {
    fn databases(&self) -> Result<Vec<Database>> {
        let sql = "SELECT body FROM (
                       SELECT name, body FROM databases WHERE from_seq <= ?1
                       UNION ALL SELECT name, body FROM past_databases WHERE from_seq <= ?1 AND to_seq > ?1
                   ) AS seen ORDER BY name";
        self.store.read(|tx| tx.bodies(sql, &[&self.at]))
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        self.store.read(|tx| tx.database(name, self.at))
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        self.store.read(|tx| tx.tables(database, self.at))
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.store.read(|tx| tx.table_named(name, self.at))
    }

    fn table_by_id(&self, id: TableId) -> Result<Option<Table>> {
        let sql = "SELECT body FROM tables WHERE id = ?1 AND reserved_by = 0 AND dropped = 0
                   UNION ALL SELECT body FROM past_tables WHERE table_id = ?1 AND to_seq > ?2";
        let found: Vec<Table> = self.store.read(|tx| tx.bodies(sql, &[&id, &self.at]))?;
        Ok(found.into_iter().find(|table| table.version <= self.at))
    }

    fn partitions(&self, table: TableId, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        self.store.read(|tx| tx.partitions(table, filter, self.at))
    }
}

impl SqlMetastore {
    fn latest(&self) -> CatalogAt<'_> {
        CatalogAt { store: self, at: LATEST }
    }
}

impl Catalog for SqlMetastore {
    fn databases(&self) -> Result<Vec<Database>> {
        self.latest().databases()
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        self.latest().database(name)
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        self.latest().tables(database)
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.latest().table(name)
    }

    fn table_by_id(&self, id: TableId) -> Result<Option<Table>> {
        self.latest().table_by_id(id)
    }

    fn partitions(&self, table: TableId, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        self.latest().partitions(table, filter)
    }
}
