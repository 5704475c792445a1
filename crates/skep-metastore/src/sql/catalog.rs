//! Reading the catalog, and keeping intents.

use std::collections::BTreeSet;
use std::path::Path;

use skep_core::{CommitSeq, TableName, TxnId};

use super::SqlMetastore;
use super::driver::{Json, Tx};
use crate::*;

impl Tx<'_> {
    pub(super) fn database(&mut self, name: &str) -> Result<Option<Database>> {
        Ok(self.bodies("SELECT body FROM databases WHERE name = ?1", &[&name.to_lowercase()])?.pop())
    }

    pub(super) fn require_database(&mut self, name: &str) -> Result<Database> {
        self.database(name)?.ok_or_else(|| Error::NoSuchDatabase(name.to_owned()))
    }

    pub(super) fn table_named(&mut self, name: &TableName) -> Result<Option<Table>> {
        let sql = "SELECT body FROM tables WHERE reserved_by = 0 AND db = ?1 AND name = ?2";
        Ok(self.bodies(sql, &[&name.database, &name.table])?.pop())
    }

    pub(super) fn table(&mut self, id: TableId) -> Result<Table> {
        self.bodies("SELECT body FROM tables WHERE id = ?1", &[&id])?.pop().ok_or(Error::TableDropped(id))
    }

    /// The table, if it is still what it was at `snapshot`.
    pub(super) fn table_at(&mut self, id: TableId, snapshot: CommitSeq) -> Result<Table> {
        let table = self.table(id)?;
        if table.version > snapshot { Err(Error::TableChanged(table.name)) } else { Ok(table) }
    }

    pub(super) fn partition(
        &mut self,
        table: TableId,
        name: &str,
        at: CommitSeq,
    ) -> Result<Option<Partition>> {
        let sql = "SELECT body FROM partitions WHERE table_id = ?1 AND name = ?2 AND created_seq <= ?3";
        Ok(self.bodies(sql, &[&table, &name, &at])?.pop())
    }

    fn partitions(
        &mut self,
        table: &Table,
        filter: &PartitionFilter,
        at: CommitSeq,
    ) -> Result<Vec<Partition>> {
        let mut found = Vec::new();
        match filter {
            _ if !table.is_partitioned() => {
                found.extend((filter.matches("") && !table.is_view()).then(|| table.new_partition("")));
            }
            PartitionFilter::Names(names) => {
                for name in BTreeSet::from_iter(names) {
                    found.extend(self.partition(table.id, name, at)?);
                }
            }
            PartitionFilter::Prefix(prefix) if !prefix.is_empty() => {
                let prefix = prefix.trim_end_matches('/');
                found.extend(self.partition(table.id, prefix, at)?);
                // `0` is the character after `/`.
                found.extend(self.bodies::<Partition>(
                    "SELECT body FROM partitions WHERE table_id = ?1 AND name > ?2 AND name < ?3
                     AND created_seq <= ?4 ORDER BY name",
                    &[&table.id, &format!("{prefix}/"), &format!("{prefix}0"), &at],
                )?);
            }
            PartitionFilter::All | PartitionFilter::Prefix(_) => {
                let sql =
                    "SELECT body FROM partitions WHERE table_id = ?1 AND created_seq <= ?2 ORDER BY name";
                found = self.bodies(sql, &[&table.id, &at])?;
            }
        }
        Ok(found)
    }
}

impl Catalog for SqlMetastore {
    fn databases(&self) -> Result<Vec<Database>> {
        self.read(|tx| tx.bodies("SELECT body FROM databases ORDER BY name", &[]))
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        self.read(|tx| tx.database(name))
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        self.read(|tx| {
            let name = tx.require_database(database)?.name;
            tx.bodies("SELECT body FROM tables WHERE reserved_by = 0 AND db = ?1 ORDER BY name", &[&name])
        })
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.read(|tx| tx.table_named(name))
    }

    fn table_by_id(&self, id: TableId) -> Result<Option<Table>> {
        self.read(|tx| {
            Ok(tx.bodies("SELECT body FROM tables WHERE id = ?1 AND reserved_by = 0", &[&id])?.pop())
        })
    }

    fn partitions(
        &self,
        table: TableId,
        filter: &PartitionFilter,
        snapshot: Option<CommitSeq>,
    ) -> Result<Vec<Partition>> {
        let at = snapshot.unwrap_or(CommitSeq(i64::MAX));
        self.read(|tx| tx.table_at(table, at).and_then(|table| tx.partitions(&table, filter, at)))
    }

    fn apply(&self, txn: TxnId, changes: &[CatalogChange], steps: &FileSteps) -> Result<Applied> {
        self.write_durably(|tx| {
            tx.live_txn(txn)?;
            let (seq, _) = tx.next_seq()?;
            let mut applied = Applied { seq, table: None, intent: None };
            for change in changes {
                applied.table = tx.change_catalog(txn, seq, change)?.or(applied.table);
            }
            if !steps.is_empty() {
                let id = tx.next_id()?;
                tx.run("INSERT INTO intents VALUES (?1, ?2, ?3)", &[&id, &txn, &Json(steps)])?;
                applied.intent = Some(Intent { id, txn, steps: steps.clone() });
            }
            tx.run("UPDATE txns SET snapshot = ?2 WHERE id = ?1", &[&txn, &seq])?;
            Ok(applied)
        })
    }

    fn is_haunted(&self, location: &Path) -> Result<bool> {
        self.write(|tx| Ok(tx.haunting(location)?.is_some()))
    }

    fn intents(&self) -> Result<Vec<Intent>> {
        let rows = self.read(|tx| tx.all("SELECT id, txn_id, body FROM intents ORDER BY id", &[]))?;
        Ok(rows.into_iter().map(|(id, txn, Json(steps))| Intent { id, txn, steps }).collect())
    }

    fn claim_intent(&self, txn: TxnId, id: i64) -> Result<Option<Intent>> {
        self.write(|tx| {
            tx.live_txn(txn)?;
            match tx.first("SELECT txn_id, body FROM intents WHERE id = ?1", &[&id])? {
                Some((owner, Json(steps))) if owner == txn || !tx.survives(owner)? => {
                    tx.run("UPDATE intents SET txn_id = ?2 WHERE id = ?1", &[&id, &txn])?;
                    Ok(Some(Intent { id, txn, steps }))
                }
                _ => Ok(None),
            }
        })
    }

    fn update_intent(&self, Intent { id, txn, steps }: &Intent) -> Result<()> {
        self.write_durably(|tx| {
            tx.live_txn(*txn)?;
            if steps.is_empty() {
                tx.run("DELETE FROM intents WHERE id = ?1 AND txn_id = ?2", &[id, txn])
            } else {
                tx.run("UPDATE intents SET body = ?3 WHERE id = ?1 AND txn_id = ?2", &[id, txn, &Json(steps)])
            }
        })
    }
}
