//! Committing for another engine, and changing the catalog for it.
//!
//! A guest writes its own files. Its commit record is made from what is found under its write ids, so that
//! history and the checks on files cover its writes too.

use std::collections::{BTreeMap, BTreeSet};

use skep_acid::{DirKind, find_partitions};
use skep_core::{Settings, TxnId};
use skep_metastore::{
    Abort, Acid, Action, CatalogChange, Commit, GuestWrite, Partition, PartitionFilter, Table, TableWrite,
    TxnKind,
};

use crate::ddl::require_partition_name;
use crate::{Committed, Engine, Result, Transaction, partition_write};

impl Engine {
    /// Opens a transaction for a guest's DDL, which takes no locks. As with Hive's metastore, the guest holds
    /// them itself, and its call does not say under which transaction.
    pub fn begin_for_guest(&self, user: &str, settings: &Settings) -> Result<Transaction> {
        let mut txn = Transaction::open(self, user, TxnKind::Statement, settings)?;
        txn.locks.waived = true;
        Ok(txn)
    }

    /// Commits a guest's transaction. If that fails, it is aborted.
    pub fn commit_guest(&self, txn: TxnId) -> Result<Committed> {
        self.try_commit_guest(txn).inspect_err(|_| {
            // This does nothing if it has ended, and otherwise the timeout is there to repeat it.
            self.metastore().abort(txn, Abort::Foreign).ok();
        })
    }

    fn try_commit_guest(&self, txn: TxnId) -> Result<Committed> {
        let (mut commit, mut written) = (Commit::default(), Vec::new());
        for (id, said) in self.extension("serving other engines")?.guest_writes(txn)? {
            let table = match self.metastore().table_by_id(id)? {
                Some(table) => table,
                None if said.partitions.is_empty() => continue,
                None => return Err(skep_metastore::Error::TableDropped(id).into()),
            };
            let (write, new_partitions) = self.find_write(&table, &said)?;
            commit.catalog.extend(
                (!new_partitions.is_empty()).then_some(CatalogChange::AddPartitions(id, new_partitions)),
            );
            if !write.partitions.is_empty() {
                written.push((table, write.partitions.keys().cloned().collect()));
                commit.tables.insert(id, write);
            }
        }
        Ok(Committed { version: self.metastore().commit(txn, &commit)?, written, dropped: Vec::new() })
    }

    /// What a guest has written to `table`, and the partitions that this adds.
    fn find_write(&self, table: &Table, said: &GuestWrite) -> Result<(TableWrite, Vec<Partition>)> {
        let mut names: BTreeSet<_> = said
            .partitions
            .keys()
            .filter(|name| require_partition_name(table, name).is_ok())
            .cloned()
            .collect();
        let (root, named) = (self.table_dir(table), !names.is_empty());
        let filter = if named {
            PartitionFilter::Names(names.iter().cloned().collect())
        } else {
            PartitionFilter::All
        };
        let known = self.metastore().partitions(table.id, &filter)?.into_iter();
        let known: BTreeMap<_, _> = known.map(|partition| (partition.name.clone(), partition)).collect();
        names.extend(known.keys().cloned());
        if !named && table.is_partitioned() && self.storage().status(&root)?.is_some() {
            let on_disk = find_partitions(&**self.storage(), &root)?.into_iter();
            names.extend(on_disk.filter(|name| require_partition_name(table, name).is_ok()));
        }

        let (files, mut write) =
            (skep_acid::Table::new(self.storage().clone(), table.fields()), TableWrite::default());
        let mut kinds = BTreeSet::new();
        let mut new_partitions = Vec::new();
        for name in names {
            let partition = known.get(&name).cloned().unwrap_or_else(|| table.new_partition(&name));
            let dir = self.partition_dir(table, &partition);
            let found = files.find_written(&dir, &said.write_ids, table.acid() == Acid::Full)?;
            let deletes = said.partitions.get(&name) == Some(&true) || !found.deleted.is_empty();
            if found.directories.is_empty() && !deletes {
                continue;
            }
            for file in &found.files {
                match file.directory.kind {
                    DirKind::DeleteDelta => write.rows_deleted += file.rows,
                    _ => write.rows_inserted += file.rows,
                }
            }
            kinds.extend(found.directories.iter().map(|dir| dir.kind));
            if !known.contains_key(&name) && !found.directories.is_empty() {
                self.sync_dirs(dir.ancestors().skip(1).take_while(|above| above.starts_with(&root)))?;
                new_partitions.push(partition);
            }
            let mut change = partition_write(found);
            if deletes {
                change.claim_any_row();
            }
            write.partitions.insert(name, change);
        }
        write.operation =
            match [DirKind::Base, DirKind::Delta, DirKind::DeleteDelta].map(|kind| kinds.contains(&kind)) {
                [true, ..] => Action::Overwrite,
                [_, true, false] => Action::Insert,
                [_, false, true] => Action::Delete,
                _ => Action::Update,
            }
            .into();
        Ok((write, new_partitions))
    }
}
