//! A table's past: how long it is kept, and reading it.
//!
//! A table that has been replaced or rebuilt is a new table, in a new directory. The one that it replaced is its
//! *predecessor*, and has the earlier part of its history.

use std::time::Duration;

use skep_core::settings::parse_duration;
use skep_core::{CommitSeq, Properties};
use skep_metastore::{
    AsOf, CommitRecord, DroppedFilter, DroppedTable, Partition, PartitionFilter, Table, properties,
};

use crate::transaction::require_transactional;
use crate::{CatalogView, Engine, Error, ReadView, Result, Transaction};

/// How long history is kept unless a property says otherwise.
const DEFAULT_RETENTION: Duration = Duration::from_secs(86_400);

/// The retention that `properties` give, if they give one.
pub(crate) fn retention_in(properties: &Properties) -> Result<Option<Duration>> {
    let key = properties::HISTORY_RETENTION;
    let parse = |text: &str| {
        let allowed = "a duration such as 7d or 12h";
        parse_duration(&text.to_lowercase(), Duration::from_secs(1)).ok_or_else(|| Error::BadProperty {
            key,
            value: text.into(),
            allowed,
        })
    };
    properties.get(key).map(parse).transpose()
}

impl CatalogView {
    /// For how long the versions of `table` stay readable: by its own property, or its database's, or the warehouse's.
    /// Hive's metastore keeps none.
    pub fn retention(&self, table: &Table) -> Result<Duration> {
        let Some(extension) = self.engine().metastore().extension() else { return Ok(Duration::ZERO) };
        if let Some(own) = retention_in(&table.properties)? {
            return Ok(own);
        }
        let database = self.database(&table.name.database)?.unwrap_or_default();
        if let Some(inherited) = retention_in(&database.properties)? {
            return Ok(inherited);
        }
        Ok(retention_in(&extension.warehouse_properties()?)?.unwrap_or(DEFAULT_RETENTION))
    }
}

impl Engine {
    /// The tables that `table` has replaced and that are not yet forgotten, the latest first.
    pub fn predecessors(&self, table: &Table) -> Result<Vec<DroppedTable>> {
        let Some(extension) = self.metastore().extension() else { return Ok(Vec::new()) };
        let mut chain: Vec<DroppedTable> = Vec::new();
        let mut last = table.id;
        while let Some(earlier) = extension.dropped_tables(DroppedFilter::PredecessorOf(last))?.pop() {
            last = chain.push_mut(earlier).table.id;
        }
        Ok(chain)
    }

    /// Those of the [predecessors](Self::predecessors) that can still be read, up to the first that cannot.
    pub fn readable_predecessors(&self, table: &Table) -> Result<Vec<DroppedTable>> {
        let is_readable = |earlier: &DroppedTable| !earlier.is_condemned && earlier.table.is_transactional();
        Ok(self.predecessors(table)?.into_iter().take_while(is_readable).collect())
    }

    /// The table that had the rows of `table` at some point: itself or a predecessor.
    pub fn table_as_of(&self, table: &Table, as_of: AsOf) -> Result<Table> {
        let was_there = |earlier: &DroppedTable| match as_of {
            AsOf::Version(version) => version < earlier.removal.version,
            AsOf::Time(time) => time < earlier.removal.time,
            AsOf::Oldest => true,
        };
        let oldest = self.readable_predecessors(table)?.into_iter().take_while(was_there).last();
        // It goes by the name that is locked.
        Ok(oldest
            .map_or_else(|| table.clone(), |earlier| Table { name: table.name.clone(), ..earlier.table }))
    }
}

/// A transactional table at one point of its past.
#[derive(Clone, Debug)]
pub struct Past {
    /// The commit that it is just after.
    pub version: CommitSeq,
    /// What to read.
    pub view: ReadView,
}

impl Transaction {
    /// What a transactional table was at some version or time. Its files then stay until the transaction
    /// ends. Fails if they are gone.
    pub fn past(&self, table: &Table, as_of: AsOf) -> Result<Past> {
        require_transactional(table)?;
        let (version, view) = self.engine.extension("time travel")?.view_as_of(self.id, table.id, as_of)?;
        Ok(Past { version, view: view.into() })
    }

    /// The partitions that `table` had in the `past`, by name.
    pub fn past_partitions(
        &self,
        table: &Table,
        past: &Past,
        filter: &PartitionFilter,
    ) -> Result<Vec<Partition>> {
        Ok(self.engine.extension("time travel")?.catalog_at(past.version).partitions(table.id, filter)?)
    }

    /// The commits to a transactional table after version `from` up to `to`, for `table_changes`. Every
    /// version from `from` on stays readable. The rows that a commit deleted or replaced are in the view as
    /// of the version before it, which for a table's first commit may be earlier than the table.
    pub fn changes(&self, table: &Table, from: CommitSeq, to: CommitSeq) -> Result<Vec<CommitRecord>> {
        require_transactional(table)?;
        Ok(self.engine.extension("table_changes")?.changes(self.id, table.id, from, to)?)
    }
}
