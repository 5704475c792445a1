//! Dropping tables and views, and bringing them back.
//!
//! A drop changes the catalog alone. The table keeps its directory for as long as its history is kept, and the cleaner
//! then removes it. A plain table has no history, so its files go as soon as the drop has committed.

use std::time::Duration;

use skep_core::TableName;
use skep_metastore::{CatalogChange, Disposal, DroppedFilter, DroppedTable, PartitionFilter, Table};

use super::require_name;
use crate::{Access, Engine, Error, Operation, Result, Transaction};

/// What a drop keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retain {
    /// The table, until its history expires.
    History,
    /// Nothing. The commit returns when the table and its predecessors are gone.
    Nothing,
}

impl Engine {
    /// The tables that `UNDROP` could bring back, in the order in which they were dropped.
    pub fn dropped_tables(&self) -> Result<Vec<DroppedTable>> {
        let mut dropped = self.extension("keeping dropped tables")?.dropped_tables(DroppedFilter::All)?;
        let now = self.metastore().now()?;
        dropped.retain(|dropped| !dropped.is_condemned && dropped.removal.expires > now);
        Ok(dropped)
    }
}

impl Transaction {
    /// Drops a table or view. Its files go only if it [owns them](Table::owns_files).
    pub fn drop_table(&mut self, table: &Table, retain: Retain) -> Result<()> {
        let table = self.locked_definition(table, Operation::Define)?;
        self.dispose(&table, retain, Disposal::default())
    }

    /// Drops a table that is locked. `disposal` names any successor, and the rest of it is filled in here.
    pub(super) fn dispose(&mut self, table: &Table, retain: Retain, disposal: Disposal) -> Result<()> {
        let removes_files = table.owns_files();
        if removes_files {
            self.require_removable(table)?;
        }
        let has_history = table.is_transactional() || !(removes_files || table.is_view());
        let keep = if has_history && retain == Retain::History {
            self.catalog.retention(table)?
        } else {
            Duration::ZERO
        };
        if self.engine.is_beside_hive() {
            // Its metastore removes the files.
        } else if retain == Retain::Nothing {
            self.erase(table)?;
        } else if has_history {
            self.leftovers.kept.push(table.clone());
        } else if removes_files {
            self.leftovers.doomed.push(table.clone());
        }
        self.locks.assumed.remove(&table.name);
        self.change(CatalogChange::DropTable(table.clone(), Disposal { keep, removes_files, ..disposal }))
            .map(drop)
    }

    /// Has a dropped table and its predecessors removed as soon as the transaction has committed.
    fn erase(&mut self, table: &Table) -> Result<()> {
        self.leftovers.doomed.push(table.clone());
        self.leftovers
            .doomed
            .extend(self.engine.predecessors(table)?.into_iter().map(|earlier| earlier.table));
        self.leftovers.erases = true;
        Ok(())
    }

    fn require_removable(&self, table: &Table) -> Result<()> {
        let partitions = self.catalog.latest().partitions(table, &PartitionFilter::All)?;
        for location in
            partitions.iter().filter_map(|partition| partition.location.as_ref()).chain([&table.location])
        {
            self.engine.require_removable(location)?;
            // The cleaner reaches further than a remote user may.
            self.engine.storage().permit(&self.engine.path(location))?;
        }
        Ok(())
    }

    /// Erases every dropped table that was called `name`, and says whether there was one.
    pub fn purge_dropped(&mut self, name: &TableName) -> Result<bool> {
        let Some(store) = self.engine.metastore().extension() else { return Ok(false) };
        let mut dropped = store.dropped_tables(DroppedFilter::All)?;
        let kept: Vec<_> = dropped.iter().map(|dropped| dropped.table.id).collect();
        dropped.retain(|dropped| dropped.table.name == *name);
        let mut was_any = false;
        for DroppedTable { table, removal, .. } in &dropped {
            // One that was replaced is the history of its successor, whatever that is called by now.
            if let Some(successor) = removal.successor
                && (kept.contains(&successor) || self.engine.metastore().table_by_id(successor)?.is_some())
            {
                continue;
            }
            was_any = true;
            self.lock_for_ddl(&[Access::name(name, Operation::Define)])?;
            self.erase(table)?;
        }
        Ok(was_any)
    }

    /// Brings back, under the name `to`, the table called `name` that was dropped last.
    pub fn undrop_table(&mut self, name: &TableName, to: &TableName) -> Result<()> {
        self.engine.extension("UNDROP")?;
        self.require_single_statement("UNDROP")?;
        require_name(&to.table)?;
        self.lock_for_ddl(&[Access::name(to, Operation::Define)])?;
        let last = self.engine.dropped_tables()?.into_iter().rfind(|dropped| dropped.table.name == *name);
        let table = last.ok_or_else(|| Error::NothingToUndrop(name.clone()))?.table;
        self.admit(&[Access::table(&table, Operation::Define)])?;
        self.require_free_name(to)?;
        self.defer(CatalogChange::UndropTable(table.id, to.clone()));
        Ok(())
    }
}
