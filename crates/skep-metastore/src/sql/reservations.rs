//! A new table from its reservation to its commit.
//!
//! A directory's write ids restart with a new table, unless the directory is contested. Then the new table continues
//! above the old ids and counts them as aborted, so whatever a ghost creates is invisible and whatever it removes is
//! not ours.

use std::path::{Path, PathBuf};

use skep_core::{CommitSeq, TxnId, WriteId};

use super::ddl::Stamp;
use super::driver::{Json, Tx};
use super::paths::{claim_of, key};
use crate::*;

/// `location` with the ending `.v<id>`, in place of any such ending that it has. Hive 4 names tables so under
/// `hive.acid.createtable.softdelete`.
fn numbered(location: &Path, id: TableId) -> PathBuf {
    let text = key(location);
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let stem =
        text.rsplit_once(".v").filter(|(_, number)| is_number(number)).map_or(&*text, |(stem, _)| stem);
    format!("{stem}.v{:07}", id.0).into()
}

impl Tx<'_> {
    pub(super) fn reserve_table(&mut self, txn: TxnId, reservation: &Reservation) -> Result<Table> {
        let Reservation { table, is_numbered, removes_files, existing } = reservation;
        self.live_txn(txn)?;
        let id = TableId(self.next_id()?);
        let mut table = Table { id, version: CommitSeq(0), created: self.now, ..table.clone() };
        if *is_numbered {
            table.location = numbered(&table.location, id);
        }
        self.require_free_location(&table)?;
        let claim = if *removes_files { key(&table.location) } else { claim_of(&table) };
        self.run(
            "INSERT INTO tables VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, ?7)",
            &[&id, &table.name.database, &table.name.table, &txn, &claim, &Json(&table), removes_files],
        )?;
        // Until its commit, every version is from before its creation.
        self.run("INSERT INTO table_states VALUES (?1, 1, ?2, 0, 0, 0)", &[&id, &super::LATEST])?;
        if let Some(existing) = existing {
            self.record_existing_writes(id, existing)?;
        }
        let first = WriteId(existing.as_ref().map_or(0, |existing| existing.highest.0) + 1);
        if let Some(highest) = self.inherit_ghosts(&table)?.filter(|highest| first <= *highest) {
            self.run("INSERT INTO aborted_writes VALUES (?1, ?2, ?3, 0, 1)", &[&id, &first, &highest])?;
            self.continue_write_ids(id, highest)?;
        }
        Ok(table)
    }

    /// Gives a reserved table its name.
    pub(super) fn create_table(&mut self, stamp: Stamp, table: &Table) -> Result<Table> {
        let table = Table { version: stamp.seq, created: stamp.time, ..table.clone() };
        self.require_free_name(&table.name)?;
        self.store_table(&table)?;
        let sql = "UPDATE tables SET reserved_by = 0 WHERE id = ?1 AND reserved_by = ?2 RETURNING id";
        if !self.exists(sql, &[&table.id, &stamp.txn])? {
            return Err(Error::TableDropped(table.id));
        }
        self.run("UPDATE table_states SET created_seq = ?2 WHERE table_id = ?1", &[&table.id, &stamp.seq])?;
        // No commit gave an adopted table its rows, so its changes cannot be listed from the start.
        self.run(
            "UPDATE table_states SET history_from = ?2, history_time = ?3
             WHERE table_id = ?1 AND EXISTS (SELECT 1 FROM changes WHERE table_id = ?1 AND part = ?4)",
            &[&table.id, &stamp.seq, &stamp.time, &EXISTING_FILES],
        )?;
        Ok(table)
    }

    /// The tables that `txn` has reserved, each with whether an abort removes its files.
    pub(super) fn reserved_tables(&mut self, txn: TxnId) -> Result<Vec<(TableId, bool)>> {
        self.all("SELECT id, removes_files FROM tables WHERE reserved_by > 0 AND reserved_by = ?1", &[&txn])
    }

    /// Condemns the tables that `txn` has reserved and given no name.
    pub(super) fn abandon_reservations(&mut self, txn: TxnId) -> Result<()> {
        for (id, removes_files) in self.reserved_tables(txn)? {
            let version = self.latest_seq()?;
            let time = self.now;
            self.retire_table(
                id,
                &Removal {
                    version,
                    time,
                    expires: time,
                    removes_files,
                    successor: None,
                    successor_columns: Vec::new(),
                },
            )?;
            self.run("UPDATE tables SET reserved_by = 0, dropped = 2 WHERE id = ?1", &[&id])?;
        }
        Ok(())
    }

    fn continue_write_ids(&mut self, table: TableId, highest: WriteId) -> Result<()> {
        let sql =
            "UPDATE table_states SET next_write_id = ?2 + 1 WHERE table_id = ?1 AND next_write_id <= ?2";
        self.run(sql, &[&table, &highest])
    }

    pub(super) fn record_existing_writes(&mut self, table: TableId, existing: &ExistingWrites) -> Result<()> {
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
                "INSERT INTO changes VALUES (?1, 0, ?2, 1, 0, ?3, ?4, 0)",
                &[&table, &partition, &Json(&dirs), &Vec::<u8>::new()],
            )?;
        }
        Ok(())
    }
}
