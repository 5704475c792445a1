//! Measures partitions and queues the jobs that they are due.
//!
//! Only one process at a time goes round the warehouse, under a lease. A writer also checks the partitions
//! that it has just committed to. The queue takes no second job of a kind for a partition, so the two agree.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use skep_acid::{DirKind, Item, ItemKind, Layout, Snapshot, State};
use skep_core::{Settings, TableName};
use skep_metastore::{
    CompactionKind, JobRequest, JobState, Partition, PartitionFilter, Table, TxnKind, properties,
};
use skep_txn::ReadView;

use crate::cleaner::aborted_in;
use crate::policy::{self, Shape};
use crate::worker::file_kind;
use crate::{Compactor, Error, Report, Result};

/// The prefix of table properties that override a setting for the initiator.
const THRESHOLD_PREFIX: &str = "compactorthreshold.";

fn thresholds_of(table: &Table, settings: &Settings) -> Result<Settings> {
    let mut settings = settings.clone();
    for (key, value) in table.properties.iter() {
        if let Some(setting) = key.to_lowercase().strip_prefix(THRESHOLD_PREFIX) {
            settings.set(setting, value)?;
        }
    }
    Ok(settings)
}

/// Whether a writer or worker that was aborted may have left `item`. One that was only paused can do so after the
/// cleaner has been, and if its machine is another, nobody sees it stop. So only looking finds what it left.
fn may_be_debris(item: &Item) -> bool {
    match (item.kind, item.state) {
        (_, State::Aborted) | (ItemKind::Staging(_), State::Obsolete) => true,
        (
            ItemKind::Staging(dir) | ItemKind::Directory(dir) | ItemKind::History(dir),
            State::NotYetVisible,
        ) => dir.compaction.is_some(),
        _ => false,
    }
}

impl Compactor {
    /// One round of the initiator over one table or all, after any other process's round has ended.
    /// Hive's metastore runs its own.
    pub(crate) fn initiate(
        &self,
        only: Option<&TableName>,
        settings: &Settings,
        stop: &AtomicBool,
        report: &mut Report,
    ) -> Result<()> {
        let metastore = self.engine.metastore();
        if self.engine.is_beside_hive() {
            return Ok(());
        }
        let lease = self.engine.begin_maintenance(TxnKind::Service, settings)?;
        while !metastore.try_lease(lease.id(), "initiator")? {
            if stop.load(Ordering::Relaxed) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let mut tables = Vec::new();
        match only {
            Some(name) => tables.extend(metastore.table(name)?),
            None => {
                for database in metastore.databases()? {
                    match metastore.tables(&database.name) {
                        Err(skep_metastore::Error::NoSuchDatabase(_)) => {}
                        found => tables.extend(found?),
                    }
                }
            }
        }
        for table in tables.iter().take_while(|_| !stop.load(Ordering::Relaxed)) {
            report.note(self.check_table(table, &PartitionFilter::All, settings), "examine", &table.name);
        }
        Ok(lease.commit().map(drop)?)
    }

    /// Queues what is due in some of a table's partitions. Named ones are taken to have just been written.
    pub(crate) fn check_table(
        &self,
        table: &Table,
        filter: &PartitionFilter,
        settings: &Settings,
    ) -> Result<()> {
        let metastore = self.engine.metastore();
        let opts_out =
            |properties: &skep_core::Properties| properties.is_true(properties::NO_AUTO_COMPACTION);
        if !table.is_transactional()
            || opts_out(&table.properties)
            || metastore.database(&table.name.database)?.is_none_or(|database| opts_out(&database.properties))
        {
            return Ok(());
        }
        let snapshot = ReadView::from(metastore.latest_view(table.id)?).into();
        let just_written = *filter != PartitionFilter::All;
        for partition in metastore.partitions(table.id, filter)? {
            if opts_out(&partition.properties) {
                continue;
            }
            let request = self.job_request(table, &partition.name, CompactionKind::Major, settings);
            let checked =
                self.check_partition(table, &partition, &snapshot, just_written, &request, settings);
            match checked {
                // No lock is held, so a compaction and its cleaning may have come between view and listing.
                Ok(()) | Err(Error::Files(skep_acid::Error::HistoryGone { .. })) => {}
                Err(error) if error.is_interruption() => return Err(error),
                Err(error) => self.decline(&request, &error.to_string(), settings)?,
            }
        }
        Ok(())
    }

    fn check_partition(
        &self,
        table: &Table,
        partition: &Partition,
        snapshot: &Snapshot,
        just_written: bool,
        request: &JobRequest,
        settings: &Settings,
    ) -> Result<()> {
        let (metastore, settings) = (self.engine.metastore(), &thresholds_of(table, settings)?);
        let layout =
            Layout::read(&**self.engine.storage(), &self.engine.partition_dir(table, partition), snapshot)?;
        if !just_written && layout.items.iter().any(may_be_debris) {
            self.engine.extension("cleaning")?.ask_for_cleaning(table.id, &partition.name)?;
        }
        let mut shape = self.measure(&layout, snapshot)?;
        if just_written && policy::due(&shape, settings, false).is_some() {
            shape.row_ratio = self.row_ratio(table, partition, &layout)?;
        }
        if policy::due(&shape, settings, false).is_none() {
            return Ok(());
        }
        let jobs = metastore.jobs(Some((table.id, &partition.name)))?;
        if jobs.iter().any(|job| job.state == JobState::Working) {
            return Ok(());
        }
        let major_is_queued =
            jobs.iter().any(|job| job.state.is_pending() && job.request.kind == CompactionKind::Major);
        let Some(kind) = policy::due(&shape, settings, major_is_queued) else { return Ok(()) };
        let request = JobRequest { kind, ..request.clone() };
        if let Some(last) = policy::barred_by(&jobs, settings, metastore.now()?) {
            let (count, error) =
                (settings.failed_compacts_threshold, last.message.as_deref().unwrap_or_default());
            return self.decline(
                &request,
                &format!("the last {count} compactions failed, the latest with: {error}"),
                settings,
            );
        }
        let write_ids = &snapshot.write_ids;
        match (layout.compaction_inputs(file_kind(kind), write_ids, usize::MAX), write_ids.min_open()) {
            (Some(_), _) => Ok(metastore.enqueue(&request).map(drop)?),
            (None, Some(open)) => self.decline(&request, &format!("write id {open} is still open"), settings),
            (None, None) => Ok(()),
        }
    }

    pub(crate) fn decline(&self, request: &JobRequest, reason: &str, settings: &Settings) -> Result<()> {
        self.engine.metastore().record_not_initiated(request, reason)?;
        Ok(self.engine.metastore().prune_jobs(
            request.table,
            &request.partition,
            policy::retention(settings),
        )?)
    }

    fn measure(&self, layout: &Layout, snapshot: &Snapshot) -> Result<Shape> {
        let is_delta = |item: &&Item| item.directory().is_some_and(|dir| dir.kind != DirKind::Base);
        let (deltas, base): (Vec<_>, Vec<_>) = layout.in_state(State::Live).partition(is_delta);
        let bytes = |items: &[&Item]| -> skep_acid::Result<u64> {
            items.iter().map(|item| layout.size_of(&**self.engine.storage(), item)).sum()
        };
        let dirs = layout.items.iter().filter_map(|item| item.directory());
        let aborted: BTreeSet<_> = dirs.flat_map(|dir| aborted_in(dir, &snapshot.write_ids)).collect();
        // Bytes matter only as a ratio of the two.
        let base_bytes = if deltas.is_empty() { 0 } else { bytes(&base)? };
        Ok(Shape {
            deltas: deltas.len(),
            delta_bytes: if base_bytes == 0 { 0 } else { bytes(&deltas)? },
            base_bytes,
            row_ratio: None,
            aborted: aborted.len(),
        })
    }

    /// The live deltas' events over the base's rows, if the commit records have them all.
    fn row_ratio(&self, table: &Table, partition: &Partition, layout: &Layout) -> Result<Option<f64>> {
        let (Some(extension), Some((base, _))) = (self.engine.metastore().extension(), layout.base()) else {
            return Ok(None);
        };
        let recorded = extension.recorded_dirs(table.id, &partition.name)?;
        let rows = |name: &str| {
            let dir = recorded.iter().rfind(|dir| dir.name == name)?;
            Some(dir.files.iter().map(|file| file.rows).sum::<u64>())
        };
        let in_deltas: Option<u64> = layout.live().skip(1).map(|(name, _)| rows(name)).sum();
        Ok(in_deltas.zip(rows(base)).map(|(deltas, base)| deltas as f64 / base as f64))
    }
}
