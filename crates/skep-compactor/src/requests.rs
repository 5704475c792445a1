//! `ALTER TABLE … COMPACT`, `AND WAIT` and `ABORT COMPACTIONS`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use skep_core::{Properties, Settings};
use skep_metastore::properties::REBALANCE_BUCKETS;
use skep_metastore::{
    Acid, CompactionKind, Error as StoreError, Job, JobId, JobRequest, JobState, PartitionFilter, Table,
};

use crate::worker::Stop;
use crate::{Compactor, Error, Report, Result};

/// The table property that names the queue for its jobs.
const POOL_PROPERTY: &str = "hive.compactor.worker.pool";

/// How many buckets a row id has room for.
const MOST_BUCKETS: u32 = 4096;

/// How often `AND WAIT` looks again: at Skep's metastore, and at Hive's.
pub(crate) const POLL: Duration = Duration::from_millis(25);
const POLL_OF_HIVE: Duration = Duration::from_millis(500);

/// A user's request for compaction.
#[derive(Clone, Debug)]
pub struct Request {
    /// What to do.
    pub kind: CompactionKind,
    /// Which partitions. Unless it is `All`, it must find at least one.
    pub partitions: PartitionFilter,
    /// `POOL 'q'`.
    pub pool: Option<String>,
    /// `WITH OVERWRITE TBLPROPERTIES`. A key may have Hive's prefix `tblprops.`.
    pub properties: Properties,
    /// The SQL text after a rebalancing's `ORDER BY`.
    pub order_by: Option<String>,
}

impl Request {
    /// For every partition, with no options.
    pub fn new(kind: CompactionKind) -> Self {
        Self {
            kind,
            partitions: PartitionFilter::All,
            pool: None,
            properties: Properties::default(),
            order_by: None,
        }
    }

    /// Adds a rebalancing's `CLUSTERED INTO n BUCKETS`, which its rewriter finds in
    /// [`RewritePlan::buckets`](crate::RewritePlan::buckets). Set [`properties`](Self::properties) first.
    pub fn clustered_into(mut self, buckets: u32) -> Self {
        self.properties.set(REBALANCE_BUCKETS, buckets.to_string());
        self
    }
}

/// A queue's name as it is stored. Hive calls the unnamed one `default`.
pub(crate) fn pool(name: &str) -> &str {
    if name.eq_ignore_ascii_case("default") { "" } else { name }
}

fn check(table: &Table, request: &Request) -> Result<()> {
    let buckets = request.properties.get(REBALANCE_BUCKETS);
    let is_count = |text: &str| text.parse().is_ok_and(|count| (1..=MOST_BUCKETS).contains(&count));
    let reason = match (request.kind, table.acid()) {
        (_, Acid::Plain) => return Err(skep_txn::Error::NotTransactional(table.name.clone()).into()),
        (CompactionKind::Rebalance, Acid::InsertOnly) => "it is insert-only",
        (CompactionKind::Rebalance, _) if table.bucketing.is_some() => "its rows must stay in their buckets",
        (CompactionKind::Minor | CompactionKind::Major, _) if request.order_by.is_some() => {
            return Err(Error::OrderWithoutRebalance);
        }
        (CompactionKind::Minor | CompactionKind::Major, _) if buckets.is_some() => {
            return Err(Error::BucketsWithoutRebalance);
        }
        _ if !buckets.is_none_or(is_count) => "the number of buckets must be from 1 to 4096",
        _ => return Ok(()),
    };
    Err(Error::CannotRebalance { table: table.name.clone(), reason })
}

impl Compactor {
    /// The request that the initiator would make.
    pub(crate) fn job_request(
        &self,
        table: &Table,
        partition: &str,
        kind: CompactionKind,
        settings: &Settings,
    ) -> JobRequest {
        JobRequest {
            table: table.id,
            partition: partition.to_owned(),
            kind,
            pool: pool(table.properties.get(POOL_PROPERTY).unwrap_or(&settings.job_queue)).to_owned(),
            properties: Properties::default(),
            order_by: None,
            manual: false,
            initiator_host: self.engine.host().to_owned(),
            initiator_id: std::process::id().to_string(),
        }
    }

    /// Queues a job for each partition, whatever the thresholds and `NO_AUTO_COMPACTION` say, and returns
    /// them. It needs no transaction and no lock.
    pub fn request(&self, table: &Table, request: &Request, settings: &Settings) -> Result<Vec<Job>> {
        check(table, request)?;
        let partitions = self.engine.metastore().partitions(table.id, &request.partitions)?;
        let missing = match &request.partitions {
            PartitionFilter::Names(names) => {
                names.iter().find(|name| partitions.iter().all(|found| found.name != **name))
            }
            PartitionFilter::Prefix(prefix) => partitions.is_empty().then_some(prefix),
            PartitionFilter::All => None,
        };
        if let Some(partition) = missing.cloned() {
            return Err(StoreError::NoSuchPartition { table: table.name.clone(), partition }.into());
        }
        let enqueue = |name: &str| {
            let default = self.job_request(table, name, request.kind, settings);
            Ok(self.engine.metastore().enqueue(&JobRequest {
                pool: request.pool.as_deref().map_or(default.pool.clone(), |name| pool(name).to_owned()),
                properties: request.properties.clone(),
                order_by: request.order_by.clone(),
                manual: true,
                ..default
            })?)
        };
        partitions.iter().map(|partition| enqueue(&partition.name)).collect()
    }

    /// `AND WAIT`: returns when the jobs have ended, running here any that no worker has taken, and then
    /// cleans if this process has a cleaner. Fails with the error of the first that failed or was aborted.
    /// The caller must hold no lock on the table.
    pub fn wait(&self, jobs: &[Job], settings: &Settings, cancel: &AtomicBool) -> Result<()> {
        let mut failure = None;
        for job in jobs {
            if let Some(Job { id, state: state @ (JobState::Failed | JobState::Aborted), message, .. }) =
                self.see_through(job.id, settings, cancel)?
            {
                failure.get_or_insert(Error::JobFailed {
                    job: id,
                    state,
                    message: message.unwrap_or_default(),
                });
            }
        }
        if settings.runs_cleaner() {
            Report::log(|report| self.clean_after(jobs, settings, cancel, report));
        }
        failure.map_or(Ok(()), Err)
    }

    /// Waits its turn behind any other cleaner, which may be halfway or have planned before the jobs ended.
    fn clean_after(
        &self,
        jobs: &[Job],
        settings: &Settings,
        cancel: &AtomicBool,
        report: &mut Report,
    ) -> Result<()> {
        let tables: BTreeSet<_> = jobs.iter().map(|job| job.request.table).collect();
        loop {
            self.clean(|table| tables.contains(&table), settings, report)?;
            if !std::mem::take(&mut report.met_another_cleaner) || cancel.load(Ordering::Relaxed) {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    /// The job once it has ended, unless its record has gone with its table or out of the history.
    pub(crate) fn see_through(
        &self,
        id: JobId,
        settings: &Settings,
        cancel: &AtomicBool,
    ) -> Result<Option<Job>> {
        loop {
            let job = match self.engine.metastore().job(id) {
                Ok(job) if job.state.is_pending() => job,
                Err(StoreError::NoSuchJob(_)) => return Ok(None),
                ended => return Ok(Some(ended?)),
            };
            if cancel.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            if job.state == JobState::Working || !self.run_job(&job, settings, Stop::on(cancel))? {
                // Its worker may have died, and there may be no server to notice.
                self.housekeep(settings, &mut Report::default())?;
                std::thread::sleep(if self.engine.is_beside_hive() { POLL_OF_HIVE } else { POLL });
            }
        }
    }

    /// `ABORT COMPACTIONS`, for one job that is waiting or running. Its worker stops, and cannot commit.
    pub fn abort(&self, job: JobId) -> Result<()> {
        Ok(self.engine.metastore().abort_job(job)?)
    }
}
