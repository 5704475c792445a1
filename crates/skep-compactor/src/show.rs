//! `SHOW COMPACTIONS`.

use skep_core::Millis;
use skep_metastore::{Job, JobState};

use crate::{Compactor, Result};

/// `<host>-compactor-<db>.<table>.<partition>`.
pub(crate) fn job_name(host: &str, job: &Job) -> String {
    let partition = &job.request.partition;
    format!("{host}-compactor-{}{}{partition}", job.table, if partition.is_empty() { "" } else { "." })
}

/// One job, as it is shown.
#[derive(Clone, Debug, PartialEq)]
pub struct CompactionRow {
    /// The job, for filtering and for typed columns.
    pub job: Job,
    /// The error that it failed with, or what it is waiting for.
    pub reason: Option<String>,
}

impl CompactionRow {
    /// Hive 4.1's columns, spelled as there. All are strings.
    pub const COLUMNS: [&str; 20] = [
        "compactionid",
        "dbname",
        "tabname",
        "partname",
        "type",
        "state",
        "workerhost",
        "workerid",
        "enqueuetime",
        "starttime",
        "duration",
        "hadoopjobid",
        "errormessage",
        "initiatorhost",
        "initiatorid",
        "poolname",
        "txnid",
        "nexttxnid",
        "committime",
        "hightestwriteid",
    ];

    /// What Hive shows where a value is missing.
    pub const NO_VALUE: &str = " --- ";

    /// The name of its queue.
    pub fn pool(&self) -> &str {
        if self.job.request.pool.is_empty() { "default" } else { &self.job.request.pool }
    }

    /// Its value in each of [`COLUMNS`](Self::COLUMNS). Times and the duration are in milliseconds.
    pub fn values(&self) -> [Option<String>; 20] {
        let (job, request, worker) = (&self.job, &self.job.request, self.job.worker.as_ref());
        let time = |time: Option<Millis>| time.map(|time| time.0.to_string());
        [
            Some(job.id.to_string()),
            Some(job.table.database.clone()),
            Some(job.table.table.clone()),
            Some(request.partition.clone()).filter(|name| !name.is_empty()),
            Some(request.kind.to_string()),
            Some(job.state.to_string()),
            worker.map(|(host, _)| host.clone()),
            worker.map(|(_, id)| id.clone()),
            time(Some(job.enqueued)),
            time(job.started),
            job.duration().map(|duration| duration.as_millis().to_string()),
            worker.map(|(host, _)| job_name(host, job)),
            self.reason.clone(),
            Some(request.initiator_host.clone()),
            Some(if request.manual { "manual".to_owned() } else { request.initiator_id.clone() }),
            Some(self.pool().to_owned()),
            job.txn.map(|txn| txn.to_string()),
            job.next_txn.map(|txn| txn.to_string()),
            time(job.next_txn.and(job.ended)),
            job.highest_write_id.map(|id| id.to_string()),
        ]
    }
}

impl Compactor {
    /// Every queued and running job, and the history that is kept of the others, by id.
    pub fn show(&self) -> Result<Vec<CompactionRow>> {
        let jobs = self.engine.metastore().jobs(None)?;
        let running: Vec<_> = jobs.iter().filter(|job| job.state == JobState::Working).collect();
        let locks = if running.is_empty() { Vec::new() } else { self.engine.metastore().locks()? };
        let row = |job: &Job| {
            let mut row = CompactionRow { job: job.clone(), reason: job.message.clone() };
            let same_partition = |other: &&&Job| {
                (other.request.table, &other.request.partition) == (job.request.table, &job.request.partition)
            };
            let waiting_for = match (job.state, running.iter().find(same_partition)) {
                (JobState::Initiated, Some(other)) => {
                    Some(format!("compaction {} of the same partition", other.id))
                }
                (JobState::Initiated, None) => {
                    Some(format!("a worker of pool '{}', in skep compact or skep serve", row.pool()))
                }
                (JobState::Working, _) => {
                    let blocker =
                        locks.iter().filter(|lock| lock.txn == job.txn).find_map(|lock| lock.blocked_by);
                    locks.iter().find(|lock| Some(lock.id) == blocker).map(|lock| {
                        let holder = lock.txn.map_or(lock.user.clone(), |txn| format!("txn {txn}"));
                        format!("the {} lock of {holder}", lock.lock.mode)
                    })
                }
                (JobState::ReadyForCleaning, _) if job.message.is_none() => Some("the cleaner".to_owned()),
                _ => None,
            };
            if let Some(what) = waiting_for {
                row.reason = Some(format!(
                    "{}waiting for {what}",
                    row.reason.map_or(String::new(), |news| news + "; ")
                ));
            }
            row
        };
        Ok(jobs.iter().map(row).collect())
    }
}
