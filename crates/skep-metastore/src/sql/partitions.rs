//! Changing partitions.
//!
//! A dropped partition of a transactional table keeps its row among the past ones, and its directory, for as long as
//! its history lasts.

use std::collections::BTreeMap;

use skep_core::{CommitSeq, WriteId};

use super::ddl::Stamp;
use super::driver::{Json, Tx};
use super::{LATEST, SEQ};
use crate::*;

impl Tx<'_> {
    /// Adds those that do not exist, as part of the commit that has just been numbered.
    pub(super) fn add_partitions(&mut self, table: TableId, partitions: &[Partition]) -> Result<()> {
        for partition in partitions.iter().filter(|partition| !partition.name.is_empty()) {
            let body = Json(Partition { modified: self.now, ..partition.clone() });
            let sql = "INSERT INTO partitions VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
            self.run(sql, &[&table, &partition.name, &SEQ, &body])?;
        }
        Ok(())
    }

    fn store_partition(&mut self, table: TableId, name: &str, partition: &Partition) -> Result<bool> {
        let sql =
            "UPDATE partitions SET name = ?3, body = ?4 WHERE table_id = ?1 AND name = ?2 RETURNING table_id";
        self.exists(sql, &[&table, &name, &partition.name, &Json(partition)])
    }

    pub(super) fn alter_partition(&mut self, id: TableId, name: &str, partition: &Partition) -> Result<()> {
        let table = self.undropped_table(id)?.name;
        if name != partition.name && self.partition(id, &partition.name, LATEST)?.is_some() {
            return Err(Error::PartitionExists { table, partition: partition.name.clone() });
        }
        let partition = Partition { modified: self.now, ..partition.clone() };
        if !self.store_partition(id, name, &partition)? {
            return Err(Error::NoSuchPartition { table, partition: name.to_owned() });
        }
        Ok(())
    }

    pub(super) fn annotate_partition(
        &mut self,
        table: TableId,
        name: &str,
        annotation: &Annotation,
    ) -> Result<()> {
        if let Some(mut partition) = self.partition(table, name, LATEST)? {
            annotation.apply_to_properties(&mut partition.properties);
            self.store_partition(table, name, &partition)?;
        }
        Ok(())
    }

    pub(super) fn drop_partitions(
        &mut self,
        stamp: Stamp,
        id: TableId,
        names: &[String],
        spared_below: Option<WriteId>,
    ) -> Result<()> {
        let table = self.undropped_table(id)?;
        for name in names {
            let sql = "DELETE FROM partitions WHERE table_id = ?1 AND name = ?2 RETURNING created_seq, body";
            let Some((from, body)) = self.first::<(CommitSeq, String)>(sql, &[&id, name])? else {
                return Err(Error::NoSuchPartition { table: table.name, partition: name.clone() });
            };
            if table.is_transactional() {
                self.run(
                    "INSERT INTO past_partitions VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                     ON CONFLICT (table_id, name, to_seq) DO UPDATE SET spared = excluded.spared",
                    &[&id, name, &stamp.seq, &from, &spared_below.unwrap_or_default(), &body],
                )?;
                let jobs = self.jobs_of(id, name)?;
                self.cancel_jobs(&jobs, "its partition was dropped")?;
                self.run("DELETE FROM jobs WHERE table_id = ?1 AND part = ?2", &[&id, name])?;
            }
        }
        Ok(())
    }

    pub(super) fn dropped_partitions(
        &mut self,
        table: TableId,
        filter: &PartitionFilter,
    ) -> Result<Vec<Partition>> {
        macro_rules! select {
            ($condition:literal) => {
                concat!(
                    "SELECT body FROM past_partitions past WHERE table_id = ?1 AND ",
                    $condition,
                    " AND NOT EXISTS (SELECT 1 FROM partitions WHERE table_id = ?1 AND name = past.name)
                     ORDER BY to_seq"
                )
            };
        }
        let mut past: Vec<Partition> = match filter {
            PartitionFilter::Names(names) => self.bodies(select!("name = ANY((?2))"), &[&table, names])?,
            _ => self.bodies(select!("TRUE"), &[&table])?,
        };
        past.retain(|partition| {
            matches!(filter, PartitionFilter::Names(_)) || filter.matches(&partition.name)
        });
        let latest: BTreeMap<_, _> =
            past.into_iter().map(|partition| (partition.name.clone(), partition)).collect();
        Ok(latest.into_values().collect())
    }

    /// Does nothing if the partition has been made again, or has anything left to clean.
    pub(super) fn forget_partition(&mut self, table: TableId, name: &str) -> Result<()> {
        let sql = "SELECT 1 FROM partitions WHERE table_id = ?1 AND name = ?2
                   UNION ALL SELECT 1 FROM cleanups WHERE table_id = ?1 AND part = ?2 AND seq > 0";
        if self.exists(sql, &[&table, &name])? {
            return Ok(());
        }
        // An open transaction may still have to lose a conflict to the drop.
        let oldest = self.oldest_snapshot()?.unwrap_or(LATEST);
        let sql = "DELETE FROM changes WHERE table_id = ?1 AND part = ?2 AND seq <= ?3";
        self.run(sql, &[&table, &name, &oldest])?;
        [
            "UPDATE changes SET cleaned = 1 WHERE table_id = ?1 AND part = ?2",
            "DELETE FROM past_partitions WHERE table_id = ?1 AND name = ?2",
            "DELETE FROM visible_compactions WHERE table_id = ?1 AND part = ?2",
            "DELETE FROM cleanups WHERE table_id = ?1 AND part = ?2",
            "DELETE FROM jobs WHERE table_id = ?1 AND part = ?2",
        ]
        .into_iter()
        .try_for_each(|sql| self.run(sql, &[&table, &name]))
    }
}
