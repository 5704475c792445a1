//! Committing through Hive.
//!
//! Hive checks updates and deletes against each other, by partition. It does not check that an overwrite has
//! seen every insert that its base will hide, so that is done here.

use std::collections::BTreeSet;

use skep_core::{TableName, TxnId, WriteId};
use skep_thrift::metastore::{self as wire, DataOperation, Service};
use skep_thrift::{Fault, FaultKind};

use super::{HiveMetastore, Open, of_txn};
use crate::*;

impl HiveMetastore {
    pub(super) fn commit_txn(&self, txn: TxnId, commit: &Commit) -> Result<()> {
        let open = self.with_txn(txn, |open| open.clone())?;
        for (id, write) in &commit.tables {
            let (table, write_id) = (self.bare_table(*id)?, self.write_id(txn, *id)?);
            self.require_nothing_missed(txn, &open, &table, write)?;
            // The partitions come first. They look empty until the commit, and no rows may be without one.
            // Every other change to the catalog has been made at once.
            for change in &commit.catalog {
                if let CatalogChange::AddPartitions(to, partitions) = change
                    && to == id
                {
                    self.add_partitions(&table, partitions)?;
                }
            }
            let names: Vec<_> = write.partitions.keys().cloned().collect();
            // Nothing is committed yet, whatever becomes of this.
            self.void_statistics(txn, &table, &names).map_err(Error::without_doubt)?;
            for (operation, changes) in [(DataOperation::UPDATE, true), (DataOperation::INSERT, false)] {
                let is_of_kind = |name: &&String| {
                    let own = &write.partitions[*name];
                    !name.is_empty() && changes == (own.replaced || !own.deleted.is_empty())
                };
                let (names, TableName { database, table }): (Vec<_>, _) =
                    (names.iter().filter(is_of_kind).cloned().collect(), table.name.clone());
                if !names.is_empty() {
                    let request = wire::DynamicPartitions {
                        txn: txn.0,
                        write_id: write_id.0,
                        database,
                        table,
                        names,
                        operation,
                    };
                    self.client.add_dynamic_partitions(request).map_err(of_txn(txn))?;
                }
            }
        }
        if let Some(output) = &commit.job {
            self.report_job(txn, output)?;
        }
        // Locks that came before the snapshot have left nothing to conflict with.
        let excl_write = Some(open.write_locks.iter().all(|(_, late)| !late));
        match self.client.commit_txn(wire::CommitTxn { id: txn.0, excl_write, table_parameter: None }) {
            Ok(()) => {
                self.txns.lock().remove(&txn);
                Ok(())
            }
            // Hive has only its message to tell a conflict from a timeout.
            Err(Fault { kind: FaultKind::TxnAborted, message }) if message.contains("write conflict") => {
                Err(Error::HiveConflict { txn, reason: message })
            }
            Err(fault) if fault.kind == FaultKind::TxnAborted || commit.is_empty() => Err(of_txn(txn)(fault)),
            // The call is repeated when it fails, so even an error may follow a commit.
            Err(fault) => {
                self.txns.lock().remove(&txn);
                Err(Error::OutcomeUnknown(Box::new(fault.into())))
            }
        }
    }

    fn require_nothing_missed(
        &self,
        txn: TxnId,
        open: &Open,
        table: &Table,
        write: &TableWrite,
    ) -> Result<()> {
        let replaces = write.partitions.values().any(|partition| partition.replaced);
        if !replaces && !write.merge_inserted {
            return Ok(());
        }
        let conflict =
            |reason: &str| Err(Error::HiveConflict { txn, reason: format!("{} {reason}", table.name) });
        let is_ours = |lock: &Lock| lock.object.table_name().as_ref() == Some(&table.name);
        let now = self.latest_view(table.id)?.write_ids;
        if open.write_locks.iter().any(|(lock, late)| *late && is_ours(lock)) {
            let then = self.view(txn, table.id)?.write_ids;
            let mut unseen =
                then.open().iter().copied().chain((then.high().0 + 1..=now.high().0).map(WriteId));
            if unseen.any(|id| now.is_valid(id)) {
                return conflict("was written after this transaction's snapshot");
            }
        }
        // Hive takes a write id before its lock. An insert that now waits for us may have a lower one than
        // our base, and would be hidden when it commits. Those that hold locks are in other partitions.
        let earlier =
            now.open().iter().filter(|id| open.write_ids.get(&table.id).is_some_and(|own| *id < own)).count();
        if replaces && earlier > 0 {
            let locks = self.describe_locks()?;
            let holders =
                locks.iter().filter(|lock| lock.acquired && is_ours(&lock.lock) && lock.txn != Some(txn));
            if earlier > holders.map(|lock| lock.txn).collect::<BTreeSet<_>>().len() {
                return conflict(
                    "has an earlier write that is still to come, and that this overwrite would hide",
                );
            }
        }
        Ok(())
    }
}
