//! `PURGE HISTORY`: erases every row that a table no longer has.
//!
//! Each partition that holds deleted rows is compacted without history. The cleaner then runs as if nothing were to
//! be kept, until the last reader of the old files has gone. No lock is held meanwhile.

use std::sync::atomic::{AtomicBool, Ordering};

use skep_acid::{DirKind, Layout, Snapshot};
use skep_core::{CommitSeq, Settings, WriteId};
use skep_metastore::{
    CompactionKind, Error as StoreError, JobState, Keep, Partition, PartitionFilter, Readers, Table,
    properties,
};
use skep_txn::{ReadView, Wait, lock_budget};

use crate::cleaner::{Round, aborted_in};
use crate::requests::POLL;
use crate::{Compactor, Error, Report, Request, Result};

impl Compactor {
    /// Rewrites the partitions whose live files hold rows that were deleted or aborted by write ids up to `highest`.
    /// None of those may still be open.
    pub fn drop_dead_rows(
        &self,
        table: &Table,
        highest: WriteId,
        settings: &Settings,
        cancel: &AtomicBool,
    ) -> Result<()> {
        let metastore = self.engine.metastore();
        // One that is under way would write the deleted rows again, as history.
        for job in metastore.pending_jobs()?.iter().filter(|job| job.request.table == table.id) {
            match metastore.abort_job(job.id) {
                Ok(()) | Err(StoreError::JobEnded { .. } | StoreError::NoSuchJob(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let mut request = Request::new(CompactionKind::Major);
        request.properties.set(properties::HISTORY_RETENTION, "0s");
        for partition in metastore.partitions(table.id, &PartitionFilter::All)? {
            if !self.has_dead_rows(table, &partition, highest)? {
                continue;
            }
            request.partitions = PartitionFilter::Names(vec![partition.name.clone()]);
            for job in self.request(table, &request, settings)? {
                if let Some(ended) = self.see_through(job.id, settings, cancel)?
                    && !matches!(ended.state, JobState::ReadyForCleaning | JobState::Succeeded)
                    && self.has_dead_rows(table, &partition, highest)?
                {
                    let message = ended.message.unwrap_or_default();
                    return Err(Error::JobFailed { job: job.id, state: ended.state, message });
                }
            }
            if self.has_dead_rows(table, &partition, highest)? {
                return Err(Error::CannotPurge {
                    table: table.name.clone(),
                    reason: "an earlier write to it is still open",
                });
            }
        }
        Ok(())
    }

    fn has_dead_rows(&self, table: &Table, partition: &Partition, highest: WriteId) -> Result<bool> {
        let snapshot = Snapshot::from(ReadView::from(self.engine.metastore().latest_view(table.id)?));
        let layout =
            Layout::read(&**self.engine.storage(), &self.engine.partition_dir(table, partition), &snapshot)?;
        let has_aborted = |dir| aborted_in(dir, &snapshot.write_ids).next().is_some();
        let mut earlier = layout.live().filter(|(_, dir)| dir.min <= highest);
        Ok(earlier.any(|(_, dir)| dir.kind == DirKind::DeleteDelta || has_aborted(dir)))
    }

    /// Fails if the cleaner may not work in these `partitions`.
    pub fn require_cleanable(&self, table: &Table, partitions: &[Partition]) -> Result<()> {
        let mut all = partitions.iter().map(|partition| &partition.properties).chain([&table.properties]);
        let reason = if table.is_read_only() {
            "it is read-only"
        } else if all.any(|properties| properties.is_true(properties::NO_CLEANUP)) {
            "no_cleanup is set on it or on a partition"
        } else {
            return Ok(());
        };
        Err(Error::CannotPurge { table: table.name.clone(), reason })
    }

    /// Removes all that is superseded in the partitions that `wanted` picks. The table's predecessors go too, since
    /// they hold the same rows. It waits for readers as it would for a lock, so the caller must hold none.
    pub fn erase_history(
        &self,
        table: &Table,
        wanted: &PartitionFilter,
        settings: &Settings,
        cancel: &AtomicBool,
    ) -> Result<()> {
        let store = self.engine.extension("PURGE")?;
        let clock = self.engine.clock();
        let deadline = clock.now() + lock_budget(settings);
        // Later commits have nothing to do with it.
        let last = store.plan_sweep(table.id)?.seq;
        loop {
            self.engine.metastore().reap()?;
            let Some(table) = self.engine.metastore().table_by_id(table.id)? else {
                return Err(skep_txn::Error::from(StoreError::TableDropped(table.id)).into());
            };
            let backlog =
                store.backlog()?.into_iter().find(|backlog| backlog.table == table.id).unwrap_or_default();
            let partitions =
                backlog.partitions.into_iter().map(|(name, _)| name).filter(|name| wanted.matches(name));
            let round = Round {
                table,
                partitions: partitions.collect(),
                has_aborts: backlog.aborted,
                keep: Keep::default(),
            };
            let mut report = Report::default();
            let outcome = self.clean_table(&round, settings, &mut report);
            report.note(outcome, "clean", &round.table.name);
            if let Some(error) = report.errors.pop() {
                return Err(error);
            }
            let Some(obstacle) = self.obstacle(&round, last)? else { break };
            if cancel.load(Ordering::Relaxed) {
                return Err(skep_txn::Error::Cancelled.into());
            } else if clock.now() >= deadline {
                return Err(Error::from(obstacle).in_table("erase the history of", &round.table.name));
            }
            std::thread::sleep(POLL);
        }
        let wait = Wait { cancel: Some(cancel), ..Wait::default() };
        for earlier in self.engine.predecessors(table)?.iter().rev() {
            self.engine.purge_dropped(&earlier.table, Readers::Await, settings, &wait)?;
        }
        Ok(store.scrub()?)
    }

    /// What keeps something that was superseded by commit `last` from going, if anything does.
    fn obstacle(&self, round: &Round, last: CommitSeq) -> Result<Option<skep_txn::Error>> {
        let store = self.engine.extension("PURGE")?;
        for partition in &round.partitions {
            let plan = store.plan_cleaning(round.table.id, partition, round.keep)?;
            if plan.oldest.is_some_and(|seq| seq <= last) {
                let reader = plan.readers.first().map(|(txn, _)| *txn).or(plan.pinned_by);
                return Ok(Some(reader.map_or(skep_txn::Error::CleanerTimeout, skep_txn::Error::StillRead)));
            }
        }
        Ok(None)
    }
}
