//! Removes the directories that nobody can read any more.
//!
//! Debris (aborted writes, failed compactions, abandoned staging) was never readable, and goes at once. So do the inputs
//! of a lossless compaction, whose output has every version. Any other superseded directory goes once the history floor
//! has been raised past it. But none goes while a registered snapshot would itself read it.
//! With `delta_1 delta_2 base_2_v7 delta_3 base_3_v9` and a reader from before `v7`, `base_2_v7` and `delta_3` go while
//! the first two deltas stay.
//!
//! Nothing superseded goes while what replaces it is damaged, and a file that no commit accounts for never goes.
//!
//! The metastore is always asked before the directory is listed, so whatever is newer than its answer looks
//! unfinished and is left alone.

use std::collections::BTreeSet;
use std::path::Path;

use skep_acid::{DirKind, DirName, Item, ItemKind, Layout, Listing, Snapshot, State, find_partitions};
use skep_core::{Settings, TxnId, ValidWriteIds, WriteId};
use skep_metastore::{
    Cleaned, CleaningPlan, EXISTING_FILES, Extension, Keep, Partition, PartitionFilter, Sweep, Table,
    TableView, TxnKind, properties,
};
use skep_txn::{Access, Operation, ReadView, Transaction, Wait, cleaner_lease, staging_owner};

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
    let mut doomed = &(&names(&at_floor, State::Obsolete) | &plan.inputs) & &names(current, State::Obsolete);
    for view in &plan.versions {
        doomed = &doomed - &names(&Layout::choose(listing, &snapshot(view))?, State::Live);
    }
    if let Some(bound) = plan.spared_below {
        let is_spared =
            |item: &&Item| item.is_original() || item.directory().is_some_and(|dir| dir.max < bound);
        current.items.iter().filter(is_spared).for_each(|item| _ = doomed.remove(&item.name));
    }
    let mut held_by = None;
    for (txn, view) in &plan.readers {
        let read = names(&Layout::choose(listing, &snapshot(view))?, State::Live);
        if !doomed.is_disjoint(&read) {
            doomed = &doomed - &read;
            held_by.get_or_insert(*txn);
        }
    }
    Ok((doomed, held_by))
}

/// The bases, deltas and history of `layout` that are not among `removed`.
pub(crate) fn survivors<'a>(
    layout: &'a Layout,
    removed: &'a BTreeSet<String>,
) -> impl Iterator<Item = (&'a String, DirName)> {
    layout
        .items
        .iter()
        .filter(|item| !removed.contains(&item.name))
        .filter_map(|item| Some((&item.name, item.published()?)))
}

/// The aborted writes whose events `dir` may hold. A streaming batch has them among committed ones, and
/// a compaction's output has none.
pub(crate) fn aborted_in(dir: DirName, write_ids: &ValidWriteIds) -> impl Iterator<Item = WriteId> {
    let min = if dir.kind == DirKind::Base { dir.max } else { dir.min };
    let ranges = write_ids.aborted().iter().filter(move |_| dir.compaction.is_none());
    ranges.flat_map(move |range| min.0.max(range.start().0)..=dir.max.0.min(range.end().0)).map(WriteId)
}

/// What to clean in one table.
#[derive(Clone, Debug)]
pub(crate) struct Round {
    pub table: Table,
    pub partitions: Vec<String>,
    /// Whether an aborted transaction may have left files, in any partition.
    pub has_aborts: bool,
    pub keep: Keep,
}

/// One cleaning of one table, which has the table's lease and a lock that keeps DDL away.
struct Cleaning<'a> {
    compactor: &'a Compactor,
    store: &'a dyn Extension,
    table: &'a Table,
    keep: Keep,
    txn: Transaction,
    settings: &'a Settings,
}

impl Compactor {
    pub(crate) fn clean_table(&self, round: &Round, settings: &Settings, report: &mut Report) -> Result<()> {
        let Round { table, keep, .. } = round;
        let metastore = self.engine.metastore();
        let store = self.engine.extension("cleaning")?;
        let mut txn = self.engine.begin_maintenance(TxnKind::Cleaning(table.id), settings)?;
        if !metastore.try_lease(txn.id(), &cleaner_lease(table.id))? {
            report.met_another_cleaner = true;
            return Ok(());
        }
        txn.lock(&[Access::table(table, Operation::Read)], &Wait::never("cleaner"))?;
        if metastore.table_by_id(table.id)?.is_none_or(|now| now.version != table.version) {
            return Ok(());
        }
        let mut cleaning = Cleaning { compactor: self, store, table, keep: *keep, txn, settings };
        let forbidden = table.properties.is_true(properties::NO_CLEANUP) || table.is_read_only();
        let wanted = PartitionFilter::Names(round.partitions.clone());
        let live = metastore.partitions(table.id, &wanted)?;
        let dropped =
            if table.is_partitioned() { store.dropped_partitions(table.id, &wanted)? } else { Vec::new() };
        for partition in live.iter().chain(&dropped) {
            if forbidden || partition.properties.is_true(properties::NO_CLEANUP) {
                store.note_cleaning(
                    table.id,
                    &partition.name,
                    "old directories are kept because NO_CLEANUP is set",
                )?;
                continue;
            }
            let is_dropped = dropped.binary_search_by(|each| each.name.cmp(&partition.name)).is_ok();
            let outcome = cleaning.clean_partition(partition, is_dropped);
            report.removed +=
                self.note_failure(table, &partition.name, outcome, settings, report)?.unwrap_or(0);
        }
        let sweep = store.plan_sweep(table.id)?;
        // An abort that shares a streaming batch's directory can be forgotten only after a compaction.
        if !forbidden && (round.has_aborts || sweep.aborted.iter().any(|(_, stopped)| *stopped)) {
            report.removed +=
                self.note_failure(table, "", cleaning.sweep(&sweep), settings, report)?.unwrap_or(0);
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

    fn clean_partition(&mut self, partition: &Partition, is_dropped: bool) -> Result<usize> {
        let engine = &self.compactor.engine;
        let name = &partition.name;
        let dir = &engine.partition_dir(self.table, partition);
        let plan = self.store.plan_cleaning(self.table.id, name, self.keep)?;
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
        self.verify_successors(&plan, &current, &doomed)?;
        let ends_versions = !doomed.is_empty() || !plan.expired.is_empty() || !plan.inputs.is_empty();
        if ends_versions && !self.store.raise_floor(self.txn.id(), &plan)? {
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
        let mut left = current.items.iter().filter(|item| !doomed.contains(&item.name));
        if is_dropped
            && plan.is_last
            && held_by.is_none()
            && let (Some(base), None) = (left.next(), left.next())
        {
            self.remove_dropped(partition, &base.name)?;
        }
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

    /// Removes the directory of a dropped partition, in which nothing is left but its empty `base`.
    fn remove_dropped(&mut self, partition: &Partition, base: &str) -> Result<()> {
        let engine = &self.compactor.engine;
        let table = self.table;
        // Whoever has a lock there may be about to make the partition again.
        let access = Access::partition(table, &partition.name, Operation::Define);
        match self.txn.lock(&[access], &Wait::never("cleaner")) {
            Err(skep_txn::Error::LockTimeout { .. }) => {
                return Ok(self.store.ask_for_cleaning(table.id, &partition.name)?);
            }
            locked => locked?,
        }
        if engine.catalog().partition(table, &partition.name)?.is_some() {
            return Ok(());
        }
        let dir = engine.partition_dir(table, partition);
        self.remove(&dir, &[base.to_owned()].into())?;
        let root = engine.table_dir(table);
        for empty in
            dir.ancestors().take_while(|above| *above == dir || (above.starts_with(&root) && *above != root))
        {
            engine.storage().remove_if_empty(empty)?;
        }
        Ok(self.store.forget_partition(self.txn.id(), table.id, &partition.name)?)
    }

    /// Fails unless the compactions that replace the `doomed` entries are intact. Those may be the only sound copy.
    fn verify_successors(
        &self,
        plan: &CleaningPlan,
        current: &Layout,
        doomed: &BTreeSet<String>,
    ) -> Result<()> {
        let is_replaced =
            |item: &&Item| doomed.contains(&item.name) && !matches!(item.kind, ItemKind::History(_));
        let replaced: Vec<_> = current.items.iter().filter(is_replaced).collect();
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
            DirKind::Base => [*new, new.history(), new.history().deletes()].map(|dir| dir.to_string()).into(),
            _ => vec![DirName { kind: DirKind::Delta, ..*new }.to_string(), new.deletes().to_string()],
        };
        let names: Vec<_> = successors.iter().flat_map(with_twin).collect();
        // History that has expired goes with the inputs, and some of it may be gone already.
        let has_expired = |dir: DirName| {
            dir.is_history
                && dir.compaction.is_some_and(|txn| {
                    plan.horizon.compactions.contains(txn) && !plan.horizon.later_compactions.contains(&txn)
                })
        };
        let is_kept = |name: &&str| !DirName::parse_any(name).is_some_and(has_expired);
        let names = names.iter().map(String::as_str).filter(is_kept).collect();
        self.compactor.engine.verify_checksums(
            (self.table, &plan.partition),
            &current.partition,
            &names,
            |_, _| Ok(false),
        )
    }

    /// Removes debris from every partition. A killed writer leaves no word of where it wrote, and the
    /// partitions that it would have added are in no catalog.
    fn sweep(&self, sweep: &Sweep) -> Result<usize> {
        let (engine, table) = (&self.compactor.engine, self.table);
        let (storage, root) = (&**engine.storage(), engine.table_dir(table));
        let partitions = engine.partitions_with_files(table)?;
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
