//! Partitions.

use skep_core::Properties;
use skep_metastore::{Action, Error, Partition, PartitionFilter, Table, TableWrite, hive};
use skep_thrift::metastore as wire;

use super::fault::Result;
use super::tables::{require_deletion, with_statistics_of};
use super::{Guest, filter};

/// Which of a table's partitions a call is about.
pub(super) enum Choice {
    Names(Vec<String>),
    /// Those that begin with these values, of which an empty one matches any.
    Values(Vec<String>),
    /// Those that pass a filter in the metastore's own language.
    Filter(String),
}

impl Choice {
    pub const ALL: Self = Self::Values(Vec::new());
}

/// Some partitions of one table.
pub(super) struct Chosen<'a> {
    guest: &'a Guest<'a>,
    table: Table,
    partitions: Vec<Partition>,
}

impl Chosen<'_> {
    /// The first `limit` of them. A negative one means all.
    pub fn first(mut self, limit: Option<i16>) -> Self {
        self.partitions.truncate(limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX));
        self
    }

    pub fn names(&self) -> Vec<String> {
        self.partitions.iter().map(|partition| partition.name.clone()).collect()
    }

    pub fn shown(&self) -> Result<Vec<wire::Partition>> {
        self.guest.require_capability(&self.table)?;
        let dir = |partition| self.guest.engine().partition_dir(&self.table, partition);
        let shown = |partition| hive::partition_to(&self.table, partition, &dir(partition));
        Ok(self.partitions.iter().map(shown).collect())
    }

    pub fn remove(&self, delete_data: bool) -> Result<()> {
        self.guest.require_capability(&self.table)?;
        require_deletion(&self.table, delete_data)?;
        let write = TableWrite { operation: Action::DropPartition.into(), ..TableWrite::default() };
        self.guest.define(|txn| txn.drop_partitions(&self.table, &self.names(), write))
    }
}

impl Guest<'_> {
    pub(super) fn partitions(&self, database: &str, table: &str, choice: Choice) -> Result<Chosen<'_>> {
        let table = self.table(database, table)?;
        let fetch = |filter| self.store().partitions(table.id, &filter);
        let mut partitions = match choice {
            Choice::Names(names) => fetch(PartitionFilter::Names(names))?,
            Choice::Filter(text) => filter::apply(&table, &text, fetch(PartitionFilter::All)?)?,
            Choice::Values(wanted) => {
                let mut found = fetch(match hive::partition_name(&table, &wanted) {
                    Ok(name) if wanted.iter().all(|value| !value.is_empty()) => {
                        PartitionFilter::Names(vec![name])
                    }
                    _ => PartitionFilter::All,
                })?;
                found.retain(|partition| {
                    let values = hive::partition_values(&partition.name);
                    wanted.iter().zip(values).all(|(wanted, value)| wanted.is_empty() || *wanted == value)
                });
                found
            }
        };
        partitions.retain(|partition| !partition.name.is_empty());
        Ok(Chosen { guest: self, table, partitions })
    }

    /// The one partition of this name, or else of these values, which must exist.
    pub(super) fn partition(
        &self,
        database: &str,
        table: &str,
        name: Option<String>,
        values: &[String],
    ) -> Result<Chosen<'_>> {
        let name = match name {
            Some(name) => name,
            None => hive::partition_name(&self.table(database, table)?, values)?,
        };
        let chosen = self.partitions(database, table, Choice::Names(vec![name.clone()]))?;
        if chosen.partitions.is_empty() {
            return Err(Error::NoSuchPartition { table: chosen.table.name, partition: name }.into());
        }
        Ok(chosen)
    }

    /// Adds partitions of one table, and returns those that were new.
    pub(super) fn add_all(
        &self,
        given: Vec<wire::Partition>,
        if_not_exists: bool,
    ) -> Result<Vec<wire::Partition>> {
        let Some(first) = given.first() else { return Ok(Vec::new()) };
        let table = self.table(&first.database, &first.table)?;
        self.require_capability(&table)?;
        let (mut new, (database, name)) = (Vec::new(), (&table.name.database, &table.name.table));
        for partition in given {
            let partition = hive::partition_from(&table, partition)?;
            new.push(Partition {
                properties: with_statistics_of(&Properties::default(), partition.properties),
                ..partition
            });
        }
        let mut names: Vec<_> = new.iter().map(|partition| partition.name.clone()).collect();
        let before = self.partitions(database, name, Choice::Names(names.clone()))?.names();
        self.define(|txn| txn.add_partitions(&table, new, if_not_exists))?;
        names.retain(|name| before.binary_search(name).is_err());
        self.partitions(database, name, Choice::Names(names))?.shown()
    }

    pub(super) fn change_all(&self, database: &str, table: &str, given: Vec<wire::Partition>) -> Result<()> {
        for partition in given {
            let chosen = self.partition(database, table, None, &partition.values)?;
            let (table, old) = (&chosen.table, &chosen.partitions[0]);
            let (given, unchanged) = (
                hive::partition_from(table, partition)?,
                hive::partition_from(table, chosen.shown()?.remove(0))?,
            );
            let moved = given.location.filter(|location| Some(location) != unchanged.location.as_ref());
            let new = Partition {
                format: if given.format == unchanged.format { old.format.clone() } else { given.format },
                location: moved.or(old.location.clone()),
                properties: with_statistics_of(&old.properties, given.properties),
                ..old.clone()
            };
            if new != *old {
                self.engine().storage().permit(&self.engine().partition_dir(table, &new))?;
                self.define(|txn| txn.alter_partition(table, new))?;
            }
        }
        Ok(())
    }
}
