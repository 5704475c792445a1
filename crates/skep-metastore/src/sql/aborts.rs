//! Aborting transactions, and remembering them for as long as it matters.
//!
//! An owner that was aborted from outside may only be paused, and may wake to create files. It is kept as a
//! ghost until it says that it has stopped or its process is seen dead. A write id is forgotten only when
//! it has no ghost and its files are gone, since a forgotten write id reads as committed.

use skep_core::TxnId;

use super::driver::Tx;
use super::transactions::TxnRow;
use crate::*;

impl Tx<'_> {
    /// A guest has no owner here, and can only time out.
    pub(super) fn owner_is_dead(&self, owner: &str) -> bool {
        !owner.is_empty() && self.owners.is_some_and(|owners| owners.is_dead(owner))
    }

    /// How an open transaction should be aborted, if it has died or timed out.
    pub(super) fn lapse_of(&self, txn: &TxnRow) -> Option<Abort> {
        if self.owner_is_dead(&txn.owner) {
            return Some(Abort::Stopped);
        }
        txn.has_timed_out(self.now).then_some(Abort::Foreign)
    }

    /// Whether a transaction is open, after aborting it if it has lapsed.
    pub(super) fn survives(&mut self, id: TxnId) -> Result<bool> {
        let Some(txn) = self.txn(id)?.filter(|txn| !txn.aborted) else { return Ok(false) };
        self.lapse_of(&txn).map_or(Ok(true), |how| self.abort(id, how).map(|()| false))
    }

    pub(super) fn abort(&mut self, id: TxnId, how: Abort) -> Result<()> {
        let Some(txn) = self.txn(id)?.filter(|txn| !txn.aborted) else {
            // The locks went with the earlier abort, and the table may have moved since. So the owner's
            // word that its files are gone counts for nothing, and the cleaner has to look.
            return if how == Abort::Foreign { Err(Error::NoSuchTxn(id)) } else { self.dismiss_ghost(id) };
        };
        if how != Abort::Clean {
            self.run(
                "INSERT INTO aborted_writes SELECT table_id, write_id, write_id, txn_id, 0 FROM open_writes
                 WHERE txn_id = ?1",
                &[&id],
            )?;
        }
        if how == Abort::Foreign {
            let mut tables: Vec<TableId> =
                self.all("SELECT table_id FROM open_writes WHERE txn_id = ?1", &[&id])?;
            if let TxnKind::Compaction(table) | TxnKind::Cleaning(table) = txn.about.kind {
                tables.push(table);
            }
            tables.extend(self.reserved_tables(id)?.into_iter().map(|(table, _)| table));
            self.contest_intents_of(&txn)?;
            for table in tables {
                self.run(
                    "INSERT INTO ghosts VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
                    &[&table, &id, &txn.owner],
                )?;
            }
        }
        if let TxnKind::Compaction(table) = txn.about.kind {
            if how != Abort::Clean {
                self.run("INSERT INTO failed_compactions VALUES (?1, ?2)", &[&id, &table])?;
            }
            self.requeue_job_of(id)?;
        }
        self.abandon_reservations(id)?;
        self.release(id)?;
        match how {
            Abort::Clean => self.run("DELETE FROM txns WHERE id = ?1", &[&id]),
            _ => self.run("UPDATE txns SET aborted = 1 WHERE id = ?1", &[&id]),
        }
    }

    fn dismiss_ghost(&mut self, id: TxnId) -> Result<()> {
        self.run("DELETE FROM ghosts WHERE txn_id = ?1", &[&id])?;
        self.run("DELETE FROM contested_paths WHERE txn_id = ?1", &[&id])?;
        self.run(
            "UPDATE aborted_writes SET swept = 0
             WHERE txn_id = ?1 AND table_id NOT IN (SELECT table_id FROM dropped_tables)",
            &[&id],
        )?;
        self.drop_settled_txns()
    }

    pub(super) fn dismiss_dead_ghosts(&mut self) -> Result<()> {
        let sql = "SELECT txn_id, owner FROM ghosts WHERE owner <> ''
                   UNION SELECT txn_id, owner FROM contested_paths WHERE owner <> ''";
        for (txn, owner) in self.all::<(TxnId, String)>(sql, &[])? {
            if self.owner_is_dead(&owner) {
                self.dismiss_ghost(txn)?;
            }
        }
        Ok(())
    }

    /// Stops listing the aborted transactions that the cleaner has no work for.
    pub(super) fn drop_settled_txns(&mut self) -> Result<()> {
        self.run(
            "DELETE FROM txns WHERE aborted = 1
             AND NOT EXISTS (SELECT 1 FROM aborted_writes WHERE txn_id = txns.id AND swept = 0)",
            &[],
        )
    }

    pub(super) fn reap(&mut self) -> Result<Vec<TxnId>> {
        self.dismiss_dead_ghosts()?;
        let mut reaped = Vec::new();
        for txn in self.txns()?.iter().filter(|txn| !txn.aborted) {
            if let Some(how) = self.lapse_of(txn) {
                self.abort(txn.id, how)?;
                reaped.push(txn.id);
            }
        }
        self.drop_settled_txns()?;
        self.forget_past_definitions()?;
        if let Some(owners) = self.owners {
            owners.sweep();
        }
        Ok(reaped)
    }
}
