//! Removes the directories that nobody can read any more.
//!
//! Debris (aborted writes, failed compactions, abandoned staging) was never readable, and goes at once. A
//! superseded directory goes once the history floor has been raised past it, unless a registered snapshot
//! would itself read it. With `delta_1 delta_2 base_2_v7 delta_3 base_3_v9` and a reader from before `v7`,
//! `base_2_v7` and `delta_3` go while the first two deltas stay.
//!
//! Nothing superseded goes while what replaces it is damaged, and a file that no commit accounts for never goes.
//!
//! The metastore is always asked before the directory is listed, so whatever is newer than its answer looks
//! unfinished and is left alone.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use skep_acid::{DirKind, DirName, ItemKind, Layout, Listing, Snapshot, State, find_partitions};
use skep_core::settings::parse_duration;
use skep_core::{Settings, TxnId, ValidWriteIds, WriteId};
use skep_metastore::{
    Chore, Cleaned, CleaningPlan, EXISTING_FILES, Extension, PartitionFilter, Sweep, Table, TableId,
    TableView, TxnKind, properties,
};
use skep_txn::{Access, Operation, ReadView, Transaction, Wait, staging_owner};

use crate::{Compactor, Report, Result, policy};

fn snapshot(view: &TableView) -> Snapshot {
    ReadView::from(view.clone()).into()
}

/// The partition as it is now, with the output of ended compactions that never committed marked aborted.
pub(crate) fn current_layout(listing: &Listing, now: &Sweep) -> Result<Layout> {
    let failed = |txn: &TxnId| now.txns.has_ended(*txn) && !now.view.compactions.contains(*txn);
    let failed_compactions = listing.compactions().into_iter().filter(failed).collect();
    Ok(Layout::choose(listing, &Snapshot { failed_compactions, ..snapshot(&now.view) })?)
}

/// The entries that no snapshot ever could read.
pub(crate) fn debris(listing: &Listing, current: &Layout, now: &Sweep) -> BTreeSet<String> {
    let leftover = current.in_state(State::Obsolete).filter(|item| matches!(item.kind, ItemKind::Staging(_)));
    let abandoned = |name: &&String| staging_owner(name).is_some_and(|txn| now.txns.has_ended(txn));
    let staging = listing.entries.iter().map(|entry| &entry.name).filter(abandoned);
    current.in_state(State::Aborted).chain(leftover).map(|item| &item.name).chain(staging).cloned().collect()
}

/// The superseded entries that may go, and a reader for whose sake others stay.
pub(crate) fn superseded(
    listing: &Listing,
    current: &Layout,
    plan: &CleaningPlan,
) -> Result<(BTreeSet<String>, Option<TxnId>)> {
    let names = |layout: &Layout, state| {
        layout.in_state(state).map(|item| item.name.clone()).collect::<BTreeSet<_>>()
    };
    let at_floor = Layout::choose(listing, &snapshot(&plan.horizon))?;
    let (mut doomed, mut held_by) =
        (&names(&at_floor, State::Obsolete) & &names(current, State::Obsolete), None);
    for (txn, view) in &plan.readers {
        let read = names(&Layout::choose(listing, &snapshot(view))?, State::Live);
        if !doomed.is_disjoint(&read) {
            doomed = &doomed - &read;
            held_by.get_or_insert(*txn);
        }
    }
    Ok((doomed, held_by))
}

/// The bases and deltas of `layout` that are not among `removed`.
pub(crate) fn survivors<'a>(
    layout: &'a Layout,
    removed: &'a BTreeSet<String>,
) -> impl Iterator<Item = (&'a String, DirName)> {
    layout
        .items
        .iter()
        .filter(|item| !removed.contains(&item.name))
        .filter_map(|item| Some((&item.name, item.directory()?)))
}

/// The aborted writes whose events `dir` may hold. A streaming batch has them among committed ones, and
/// a compaction's output has none.
pub(crate) fn aborted_in(dir: DirName, write_ids: &ValidWriteIds) -> impl Iterator<Item = WriteId> {
    let min = if dir.kind == DirKind::Base { dir.max } else { dir.min };
    let ranges = write_ids.aborted().iter().filter(move |_| dir.compaction.is_none());
    ranges.flat_map(move |range| min.0.max(range.start().0)..=dir.max.0.min(range.end().0)).map(WriteId)
}

/// How long a table's superseded directories are kept.
fn keep_time(table: &Table, settings: &Settings) -> Duration {
    let delay = if settings.delayed_cleanup { settings.cleaner_delay } else { Duration::ZERO };
    let retention = table.properties.get(properties::HISTORY_RETENTION);
    retention.map_or(delay, |text| {
        parse_duration(text, Duration::from_secs(1)).unwrap_or(Duration::MAX).max(delay)
    })
}

/// One cleaning of one table, which has the table's lease and a lock that keeps DDL away.
struct Cleaning<'a> {
    compactor: &'a Compactor,
    store: &'a dyn Extension,
    table: &'a Table,
    txn: Transaction,
    settings: &'a Settings,
}

impl Compactor {
    /// One round of the cleaner over the tables that `wanted` picks. Says whether any has work left.
    pub(crate) fn clean(
        &self,
        wanted: impl Fn(TableId) -> bool,
        settings: &Settings,
        report: &mut Report,
    ) -> Result<bool> {
        // Hive's metastore runs its own cleaner.
        let Some(store) = self.engine.metastore().extension() else { return Ok(false) };
        let mut chores = store.chores()?;
        chores.retain(|chore| wanted(chore.table));
        for chore in &chores {
            if let Some(table) = self.engine.metastore().table_by_id(chore.table)? {
                let outcome = self.clean_table(store, &table, chore, settings, report);
                report.note(outcome, "clean", &table.name);
            }
        }
        Ok(!chores.is_empty() && store.chores()?.iter().any(|chore| wanted(chore.table)))
    }

    fn clean_table(
        &self,
        store: &dyn Extension,
        table: &Table,
        chore: &Chore,
        settings: &Settings,
        report: &mut Report,
    ) -> Result<()> {
        let (metastore, mut impatient) = (self.engine.metastore(), settings.clone());
        impatient.set("hive.lock.numretries", "0")?;
        let mut txn = self.engine.begin_maintenance(TxnKind::Cleaning(table.id), &impatient)?;
        if !metastore.try_lease(txn.id(), &format!("cleaner {}", table.id))? {
            report.met_another_cleaner = true;
            return Ok(());
        }
        txn.lock(&[Access::table(table, Operation::Read)], &Wait::new("cleaner"))?;
        if metastore.table_by_id(table.id)?.is_none_or(|now| now.version != table.version) {
            return Ok(());
        }
        let cleaning = Cleaning { compactor: self, store, table, txn, settings };
        let forbidden = table.properties.is_true(properties::NO_CLEANUP) || table.is_read_only();
        for partition in cleaning.txn.partitions(table, &PartitionFilter::Names(chore.partitions.clone()))? {
            if forbidden || partition.properties.is_true(properties::NO_CLEANUP) {
                store.note_cleaning(
                    table.id,
                    &partition.name,
                    "old directories are kept because NO_CLEANUP is set",
                )?;
                continue;
            }
            let outcome =
                cleaning.clean_partition(&partition.name, &self.engine.partition_dir(table, &partition));
            if let Err(error) = &outcome {
                store.note_cleaning(table.id, &partition.name, &format!("the cleaner failed: {error}"))?;
            }
            report.removed += report.note(outcome, "clean", &table.name).unwrap_or(0);
        }
        let sweep = store.plan_sweep(table.id)?;
        // An abort that shares a streaming batch's directory can be forgotten only after a compaction.
        if !forbidden && (chore.aborted || sweep.aborted.iter().any(|(_, stopped)| *stopped)) {
            report.removed += cleaning.sweep(&sweep)?;
        }
        Ok(cleaning.txn.commit().map(drop)?)
    }
}

impl Cleaning<'_> {
    fn remove(&self, dir: &Path, names: &BTreeSet<String>) -> Result<usize> {
        let engine = &self.compactor.engine;
        let as_owner = if names.is_empty() { None } else { engine.storage().as_owner_of(dir)? };
        let storage = as_owner.as_ref().map_or(engine.storage(), |(_, storage)| storage);
        names.iter().try_for_each(|name| storage.remove(&dir.join(name)))?;
        // Even with nothing to remove: an earlier cleaner may have died between removing and syncing.
        engine.sync_dirs([dir])?;
        Ok(names.len())
    }

    fn clean_partition(&self, name: &str, dir: &Path) -> Result<usize> {
        let engine = &self.compactor.engine;
        let plan = self.store.plan_cleaning(self.table.id, name, keep_time(self.table, self.settings))?;
        let listing = Listing::read(&**engine.storage(), dir)?;
        let current = current_layout(&listing, &plan.now)?;
        let (mut doomed, held_by) = superseded(&listing, &current, &plan)?;
        let accounts =
            engine.accounts(self.table, name)?.expect("a metastore that is cleaned keeps accounts");
        for item in &current.items {
            if doomed.contains(&item.name) && !accounts.strays(&current, item)?.is_empty() {
                doomed.remove(&item.name);
            }
        }
        self.verify_successors(name, &current, &doomed)?;
        if !doomed.is_empty() && !self.store.raise_floor(self.txn.id(), &plan)? {
            return Ok(0);
        }
        doomed.extend(self.removable_debris(&listing, &current, &plan.now)?);
        for item in current.items.iter().filter(|item| item.kind == ItemKind::Original { is_dir: false }) {
            if doomed.contains(&item.name) {
                engine.remove_hadoop_checksum(&dir.join(&item.name))?;
            }
        }
        let removed = self.remove(dir, &doomed)?;
        let mut remaining: BTreeSet<_> = survivors(&current, &doomed).map(|(name, _)| name.clone()).collect();
        if current.items.iter().any(|item| !doomed.contains(&item.name) && accounts.existed(&item.name)) {
            remaining.insert(EXISTING_FILES.to_owned());
        }
        let cleaned = Cleaned {
            remaining,
            compactions: survivors(&current, &doomed).filter_map(|(_, dir)| dir.compaction).collect(),
            held_by,
        };
        self.store.finish_cleaning(self.txn.id(), &plan, &cleaned)?;
        engine.metastore().prune_jobs(self.table.id, name, policy::retention(self.settings))?;
        Ok(removed)
    }

    /// The debris, without the directories that someone has put a file of their own in.
    fn removable_debris(&self, listing: &Listing, current: &Layout, now: &Sweep) -> Result<BTreeSet<String>> {
        let mut names = debris(listing, current, now);
        for item in current.in_state(State::Aborted).filter(|item| item.directory().is_some()) {
            let dir = current.partition.join(&item.name);
            if !self.compactor.engine.strays_in_aborted(self.table, &dir)?.is_empty() {
                names.remove(&item.name);
            }
        }
        Ok(names)
    }

    /// Fails unless the compactions that replace the `doomed` entries are intact. Those may be the only sound copy.
    fn verify_successors(&self, partition: &str, current: &Layout, doomed: &BTreeSet<String>) -> Result<()> {
        let replaced: Vec<_> = current.items.iter().filter(|item| doomed.contains(&item.name)).collect();
        let covers = |new: DirName, old: Option<DirName>| match old {
            Some(old) => old.max <= new.max && (new.kind == DirKind::Base || new.min <= old.min),
            None => new.kind == DirKind::Base,
        };
        let successors: Vec<_> = current
            .live()
            .filter(|(_, new)| {
                new.compaction.is_some() && replaced.iter().any(|old| covers(*new, old.directory()))
            })
            .map(|(_, new)| new)
            .collect();
        if successors.is_empty() {
            return Ok(());
        }
        // If one of a delta and its delete delta is lost, the listing does not have it.
        let with_twin = |new: &DirName| match new.kind {
            DirKind::Base => vec![new.to_string()],
            _ => vec![DirName { kind: DirKind::Delta, ..*new }.to_string(), new.deletes().to_string()],
        };
        let names: Vec<_> = successors.iter().flat_map(with_twin).collect();
        let names = names.iter().map(String::as_str).collect();
        self.compactor
            .engine
            .verify_checksums((self.table, partition), &current.partition, &names, |_, _| Ok(false))
    }

    /// Removes debris from every partition. A killed writer leaves no word of where it wrote, and the
    /// partitions that it would have added are in no catalog.
    fn sweep(&self, sweep: &Sweep) -> Result<usize> {
        let (engine, table) = (&self.compactor.engine, self.table);
        let (storage, root) = (&**engine.storage(), engine.table_dir(table));
        let partitions = engine.metastore().partitions(table.id, &PartitionFilter::All, None)?;
        let mut dirs: BTreeSet<_> =
            partitions.iter().map(|partition| engine.partition_dir(table, partition)).collect();
        if table.is_partitioned() && storage.status(&root)?.is_some() {
            dirs.extend(
                find_partitions(storage, &root)?.iter().map(|name| root.join(name)).chain([root.clone()]),
            );
        }
        let kept = partitions.iter().filter(|partition| partition.properties.is_true(properties::NO_CLEANUP));
        let kept: BTreeSet<_> = kept.map(|partition| engine.partition_dir(table, partition)).collect();
        let (mut removed, mut remaining) = (0, Vec::new());
        for dir in &dirs {
            let listing = Listing::read(storage, dir)?;
            let current = current_layout(&listing, sweep)?;
            let doomed = if kept.contains(dir) {
                BTreeSet::new()
            } else {
                self.removable_debris(&listing, &current, sweep)?
            };
            removed += self.remove(dir, &doomed)?;
            let write_ids = &sweep.view.write_ids;
            remaining.extend(survivors(&current, &doomed).flat_map(|(_, dir)| aborted_in(dir, write_ids)));
        }
        self.store.finish_sweep(self.txn.id(), sweep, &remaining)?;
        Ok(removed)
    }
}
