//! Changing the catalog.
//!
//! A directory's write ids restart with a new table, unless a paused writer or cleaner of the old one (a
//! ghost) could still act there. Then the new table continues above the old ids and counts them as aborted,
//! so whatever the ghost creates is invisible and whatever it removes is not ours.

use std::path::Path;

use skep_core::{CommitSeq, TableName, TxnId, WriteId};

use super::driver::{Json, Tx};
use crate::*;

fn key(location: &Path) -> String {
    location.to_string_lossy().into_owned()
}

fn managed_location(table: &Table) -> String {
    if table.kind == TableKind::Managed { key(&table.location) } else { String::new() }
}

impl Tx<'_> {
    pub(super) fn change_catalog(
        &mut self,
        txn: TxnId,
        seq: CommitSeq,
        change: &CatalogChange,
    ) -> Result<Option<Table>> {
        match change {
            CatalogChange::CreateDatabase(database) => {
                if self.database(&database.name)?.is_some() {
                    return Err(Error::DatabaseExists(database.name.clone()));
                }
                self.run("INSERT INTO databases VALUES (?1, ?2)", &[&database.name, &Json(database)])?;
            }
            CatalogChange::AlterDatabase(database) => {
                self.require_database(&database.name)?;
                self.run(
                    "UPDATE databases SET body = ?2 WHERE name = ?1",
                    &[&database.name, &Json(database)],
                )?;
            }
            CatalogChange::DropDatabase(name) => {
                let name = self.require_database(name)?.name;
                if self.exists("SELECT 1 FROM tables WHERE db = ?1 LIMIT 1", &[&name])? {
                    return Err(Error::DatabaseNotEmpty(name));
                }
                self.run("DELETE FROM databases WHERE name = ?1", &[&name])?;
            }
            CatalogChange::CreateTable(table, partitions, existing) => {
                let table = self.create_table(table, TxnId(0), seq, existing.as_ref())?;
                self.add_partitions(table.id, partitions, seq)?;
                return Ok(Some(table));
            }
            CatalogChange::ReserveTable(table) => return self.create_table(table, txn, seq, None).map(Some),
            CatalogChange::AlterTable(table, existing) => {
                return self.alter_table(table, seq, existing.as_ref()).map(Some);
            }
            CatalogChange::DropTable(id) => self.drop_table(*id)?,
            CatalogChange::AddPartitions(id, partitions) => {
                self.table(*id)?;
                self.add_partitions(*id, partitions, seq)?;
            }
            CatalogChange::AlterPartition(id, name, partition) => {
                self.alter_partition(*id, name, partition, seq)?
            }
            CatalogChange::DropPartitions(id, names) => {
                let table = self.cut_history(*id, seq)?;
                for name in names {
                    self.require_partition(&table, name)?;
                    for sql in [
                        "DELETE FROM partitions WHERE table_id = ?1 AND name = ?2",
                        "DELETE FROM changes WHERE table_id = ?1 AND part = ?2",
                        "DELETE FROM visible_compactions WHERE table_id = ?1 AND part = ?2",
                        "DELETE FROM jobs WHERE table_id = ?1 AND part = ?2",
                        "DELETE FROM cleanups WHERE table_id = ?1 AND part = ?2",
                    ] {
                        self.run(sql, &[id, name])?;
                    }
                }
            }
        }
        Ok(None)
    }

    fn require_free_name(&mut self, name: &TableName) -> Result<()> {
        self.require_database(&name.database)?;
        self.table_named(name)?.map_or(Ok(()), |_| Err(Error::TableExists(name.clone())))
    }

    /// Dropping or cleaning a managed table must never remove another one's files.
    fn require_free_location(&mut self, table: &Table) -> Result<()> {
        let location = managed_location(table);
        if location.is_empty() {
            return Ok(());
        }
        let mut others: Vec<Table> = self.bodies(
            "SELECT body FROM tables WHERE managed_location > ?1 AND managed_location < ?2 LIMIT 2",
            &[&format!("{location}/"), &format!("{location}0")],
        )?;
        for dir in table.location.ancestors().map(key).filter(|dir| !dir.is_empty()) {
            others.extend(
                self.bodies::<Table>("SELECT body FROM tables WHERE managed_location = ?1", &[&dir])?,
            );
        }
        match others.into_iter().find(|other| other.id != table.id) {
            Some(other) => Err(Error::LocationInUse { location: table.location.clone(), table: other.name }),
            None => Ok(()),
        }
    }

    fn create_table(
        &mut self,
        table: &Table,
        reserved_by: TxnId,
        seq: CommitSeq,
        existing: Option<&ExistingWrites>,
    ) -> Result<Table> {
        let id = TableId(self.next_id()?);
        let table = Table { id, version: seq, created: self.now, ..table.clone() };
        self.require_free_name(&table.name)?;
        self.require_free_location(&table)?;
        self.run(
            "INSERT INTO tables VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            &[
                &id,
                &table.name.database,
                &table.name.table,
                &reserved_by,
                &managed_location(&table),
                &Json(&table),
            ],
        )?;
        self.run("INSERT INTO table_states VALUES (?1, 1, ?2, 0, 0, 0)", &[&id, &seq])?;
        if let Some(existing) = existing {
            self.start_history(id, seq, existing)?;
        }
        if let Some((old, highest)) = self.haunting(&table.location)? {
            self.run(
                "INSERT INTO ghosts SELECT ?1, txn_id, owner FROM ghosts WHERE table_id = ?2",
                &[&id, &old],
            )?;
            let first = WriteId(existing.map_or(0, |existing| existing.highest.0) + 1);
            if first <= highest {
                self.run("INSERT INTO aborted_writes VALUES (?1, ?2, ?3, 0, 1)", &[&id, &first, &highest])?;
                self.continue_write_ids(id, highest)?;
            }
        }
        Ok(table)
    }

    fn continue_write_ids(&mut self, table: TableId, highest: WriteId) -> Result<()> {
        let sql =
            "UPDATE table_states SET next_write_id = ?2 + 1 WHERE table_id = ?1 AND next_write_id <= ?2";
        self.run(sql, &[&table, &highest])
    }

    fn forget_versions_before(&mut self, table: TableId, seq: CommitSeq) -> Result<()> {
        let sql = "UPDATE table_states SET history_from = ?2, history_time = ?3 WHERE table_id = ?1";
        self.run(sql, &[&table, &seq, &{ self.now }])
    }

    fn start_history(&mut self, table: TableId, seq: CommitSeq, existing: &ExistingWrites) -> Result<()> {
        self.forget_versions_before(table, seq)?;
        self.continue_write_ids(table, existing.highest)?;
        for range in &existing.aborted {
            self.run(
                "INSERT INTO aborted_writes VALUES (?1, ?2, ?3, 0, 1)",
                &[&table, range.start(), range.end()],
            )?;
        }
        for txn in &existing.compactions {
            let sql = "INSERT INTO visible_compactions VALUES (?1, '*', ?2, 0) ON CONFLICT DO NOTHING";
            self.run(sql, &[&table, txn])?;
            // A compaction of ours under the same id would be visible before it had committed.
            self.run("UPDATE counter SET next_txn = ?1 + 1 WHERE next_txn <= ?1", &[txn])?;
        }
        let listed = existing.files.iter().filter(|(_, files)| !files.is_empty()).cloned();
        for (partition, files) in listed.chain([(EXISTING_FILES.to_owned(), Vec::new())]) {
            let dirs = vec![DirRecord { name: EXISTING_FILES.to_owned(), files }];
            self.run(
                "INSERT INTO changes VALUES (?1, ?2, ?3, 1, 0, ?4, ?5)",
                &[&table, &seq, &partition, &Json(&dirs), &Vec::<u8>::new()],
            )?;
        }
        Ok(())
    }

    fn store_table(&mut self, table: &Table) -> Result<()> {
        self.run(
            "UPDATE tables SET db = ?2, name = ?3, managed_location = ?4, body = ?5 WHERE id = ?1",
            &[&table.id, &table.name.database, &table.name.table, &managed_location(table), &Json(table)],
        )
    }

    fn alter_table(
        &mut self,
        table: &Table,
        seq: CommitSeq,
        existing: Option<&ExistingWrites>,
    ) -> Result<Table> {
        let old = self.table_at(table.id, table.version)?;
        let table = Table { version: seq, created: old.created, ..table.clone() };
        if table.name != old.name {
            self.require_free_name(&table.name)?;
        }
        self.require_free_location(&table)?;
        if table.location != old.location {
            self.retire_path(&old)?;
        }
        self.store_table(&table)?;
        if let Some(existing) = existing {
            self.start_history(table.id, seq, existing)?;
        }
        Ok(table)
    }

    /// The tables that `txn` has reserved and not yet made visible.
    pub(super) fn reserved_tables(&mut self, txn: TxnId) -> Result<Vec<Table>> {
        self.bodies("SELECT body FROM tables WHERE reserved_by = ?1", &[&txn])
    }

    pub(super) fn reveal_table(&mut self, table: Table, seq: CommitSeq) -> Result<()> {
        self.require_free_name(&table.name)?;
        self.run("UPDATE tables SET reserved_by = 0 WHERE id = ?1", &[&table.id])?;
        self.run("UPDATE table_states SET created_seq = ?2 WHERE table_id = ?1", &[&table.id, &seq])?;
        self.store_table(&Table { version: seq, ..table })
    }

    pub(super) fn drop_table(&mut self, id: TableId) -> Result<()> {
        let table = self.table(id)?;
        self.retire_path(&table)?;
        [
            "DELETE FROM tables WHERE id = ?1",
            "DELETE FROM table_states WHERE table_id = ?1",
            "DELETE FROM partitions WHERE table_id = ?1",
            "DELETE FROM committed_writes WHERE table_id = ?1",
            "DELETE FROM aborted_writes WHERE table_id = ?1",
            "DELETE FROM commits WHERE table_id = ?1",
            "DELETE FROM changes WHERE table_id = ?1",
            "DELETE FROM source_offsets WHERE table_id = ?1",
            "DELETE FROM visible_compactions WHERE table_id = ?1",
            "DELETE FROM jobs WHERE table_id = ?1",
            "DELETE FROM cleanups WHERE table_id = ?1",
            "DELETE FROM failed_compactions WHERE table_id = ?1",
        ]
        .into_iter()
        .try_for_each(|sql| self.run(sql, &[&id]))
    }

    fn retire_path(&mut self, table: &Table) -> Result<()> {
        self.run(
            "INSERT INTO retired_paths SELECT ?1, table_id, next_write_id - 1 FROM table_states
             WHERE table_id = ?2 AND EXISTS (SELECT 1 FROM ghosts WHERE table_id = ?2)
             ON CONFLICT (location) DO UPDATE SET table_id = excluded.table_id, highest = excluded.highest",
            &[&key(&table.location), &table.id],
        )
    }

    /// The earlier table at `location` and its highest write id, if it still has ghosts.
    pub(super) fn haunting(&mut self, location: &Path) -> Result<Option<(TableId, WriteId)>> {
        self.dismiss_dead_ghosts()?;
        self.run("DELETE FROM retired_paths WHERE table_id NOT IN (SELECT table_id FROM ghosts)", &[])?;
        self.first("SELECT table_id, highest FROM retired_paths WHERE location = ?1", &[&key(location)])
    }

    pub(super) fn add_partitions(
        &mut self,
        table: TableId,
        partitions: &[Partition],
        seq: CommitSeq,
    ) -> Result<()> {
        for partition in partitions.iter().filter(|partition| !partition.name.is_empty()) {
            let body = Json(Partition { modified: self.now, ..partition.clone() });
            let sql = "INSERT INTO partitions VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
            self.run(sql, &[&table, &partition.name, &seq, &body])?;
        }
        Ok(())
    }

    fn require_partition(&mut self, table: &Table, name: &str) -> Result<Partition> {
        let missing = || Error::NoSuchPartition { table: table.name.clone(), partition: name.to_owned() };
        self.partition(table.id, name, CommitSeq(i64::MAX))?.ok_or_else(missing)
    }

    /// Records that rows left the table at `seq` other than by a commit, so older snapshots are void.
    fn cut_history(&mut self, id: TableId, seq: CommitSeq) -> Result<Table> {
        let table = Table { version: seq, ..self.table(id)? };
        self.forget_versions_before(id, seq)?;
        self.store_table(&table).map(|()| table)
    }

    fn alter_partition(
        &mut self,
        id: TableId,
        name: &str,
        partition: &Partition,
        seq: CommitSeq,
    ) -> Result<()> {
        let table = self.table(id)?;
        let old = self.require_partition(&table, name)?;
        if old.name != partition.name || old.location != partition.location {
            self.cut_history(id, seq)?;
        }
        if old.name != partition.name {
            if self.partition(id, &partition.name, seq)?.is_some() {
                return Err(Error::PartitionExists { table: table.name, partition: partition.name.clone() });
            }
            for sql in [
                "UPDATE changes SET part = ?3 WHERE table_id = ?1 AND part = ?2",
                "UPDATE visible_compactions SET part = ?3 WHERE table_id = ?1 AND part = ?2",
                "UPDATE jobs SET part = ?3 WHERE table_id = ?1 AND part = ?2",
                "UPDATE cleanups SET part = ?3 WHERE table_id = ?1 AND part = ?2",
            ] {
                self.run(sql, &[&id, &name, &partition.name])?;
            }
        }
        let body = Json(Partition { modified: self.now, ..partition.clone() });
        let sql = "UPDATE partitions SET name = ?3, body = ?4 WHERE table_id = ?1 AND name = ?2";
        self.run(sql, &[&id, &name, &partition.name, &body])
    }
}
