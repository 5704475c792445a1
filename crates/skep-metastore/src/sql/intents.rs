//! Changing the catalog outside a commit, and keeping intents.

use skep_core::TxnId;

use super::SqlMetastore;
use super::driver::Json;
use crate::*;

impl CatalogChanges for SqlMetastore {
    fn reserve_table(&self, txn: TxnId, reservation: &Reservation) -> Result<Table> {
        self.write_durably(|tx| tx.reserve_table(txn, reservation)).map_err(Error::without_doubt)
    }

    fn apply(&self, txn: TxnId, changes: &[CatalogChange], steps: &FileSteps) -> Result<Applied> {
        self.write_durably(|tx| {
            let row = tx.live_txn(txn)?;
            let stamp = tx.next_stamp(&row)?;
            let mut applied = Applied { table: tx.change_catalog(stamp, changes)?, intent: None };
            if !steps.is_empty() {
                let id = tx.next_id()?;
                tx.run("INSERT INTO intents VALUES (?1, ?2, ?3)", &[&id, &txn, &Json(steps)])?;
                applied.intent = Some(Intent { id, txn, steps: steps.clone() });
            }
            Ok(applied)
        })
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
