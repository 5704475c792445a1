//! The compaction queue. A partition has at most one job running, so no range is compacted twice.

use std::time::Duration;

use skep_core::TxnId;

use super::SqlMetastore;
use super::driver::{Json, Param, Tx};
use crate::*;

/// Selects jobs with the present names of their tables and partitions.
macro_rules! select_jobs {
    ($condition:literal) => {
        concat!(
            "SELECT j.body, t.db, t.name, j.part FROM jobs j JOIN tables t ON t.id = j.table_id WHERE ",
            $condition,
            " ORDER BY j.id"
        )
    };
}

impl Tx<'_> {
    fn load_jobs(&mut self, sql: &'static str, params: &[&dyn Param]) -> Result<Vec<Job>> {
        let named = |(Json(mut job), database, table, partition): (Json<Job>, _, _, _)| {
            (job.table.database, job.table.table, job.request.partition) = (database, table, partition);
            job
        };
        Ok(self.all(sql, params)?.into_iter().map(named).collect())
    }

    pub(super) fn job(&mut self, id: JobId) -> Result<Option<Job>> {
        Ok(self.load_jobs(select_jobs!("j.id = ?1"), &[&id])?.pop())
    }

    pub(super) fn jobs_of(&mut self, table: TableId, partition: &str) -> Result<Vec<Job>> {
        self.load_jobs(select_jobs!("j.table_id = ?1 AND j.part = ?2"), &[&table, &partition])
    }

    pub(super) fn pending_jobs(&mut self) -> Result<Vec<Job>> {
        self.load_jobs(select_jobs!("j.pending > 0"), &[])
    }

    fn running_jobs(&mut self) -> Result<Vec<Job>> {
        self.load_jobs(select_jobs!("j.pending = 2"), &[])
    }

    pub(super) fn job_held_by(&mut self, txn: TxnId, id: JobId) -> Result<Job> {
        self.job(id)?
            .filter(|job| job.state == JobState::Working && job.txn == Some(txn))
            .ok_or(Error::JobLost(id))
    }

    pub(super) fn store_job(&mut self, job: &Job) -> Result<()> {
        let pending = i64::from(job.state.is_pending()) + i64::from(job.state == JobState::Working);
        self.run(
            "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (id) DO UPDATE SET pending = excluded.pending, body = excluded.body",
            &[&job.id, &job.request.table, &job.request.partition, &pending, &Json(job)],
        )
    }

    pub(super) fn note_job(&mut self, job: Job, message: &str) -> Result<()> {
        if job.message.as_deref() == Some(message) {
            return Ok(());
        }
        self.store_job(&Job { message: Some(message.to_owned()), ..job })
    }

    fn add_job(&mut self, request: &JobRequest, state: JobState, message: Option<&str>) -> Result<Job> {
        let job = Job {
            id: self.one("UPDATE counter SET next_job = next_job + 1 RETURNING next_job - 1", &[])?,
            table: self.table(request.table)?.name,
            request: request.clone(),
            state,
            message: message.map(str::to_owned),
            enqueued: self.now,
            started: None,
            deadline: None,
            ended: None,
            worker: None,
            txn: None,
            next_txn: None,
            highest_write_id: None,
        };
        self.store_job(&job).map(|()| job)
    }

    fn request_debris_removal(&mut self, job: &Job) -> Result<()> {
        self.request_sweeping(job.request.table, &job.request.partition)
    }

    /// Puts the job of an aborted transaction back in the queue. That is not a failure.
    pub(super) fn requeue_job_of(&mut self, txn: TxnId) -> Result<()> {
        for job in self.running_jobs()?.into_iter().filter(|job| job.txn == Some(txn)) {
            self.request_debris_removal(&job)?;
            let (state, message) =
                (JobState::Initiated, Some(format!("queued again after txn {txn} was aborted")));
            self.store_job(&Job {
                state,
                message,
                started: None,
                deadline: None,
                worker: None,
                txn: None,
                ..job
            })?;
        }
        Ok(())
    }

    fn end_job(&mut self, job: &Job, state: JobState, message: &str) -> Result<()> {
        if job.state == JobState::Working && state != JobState::Refused {
            self.request_debris_removal(job)?;
        }
        self.store_job(&Job {
            state,
            message: Some(message.to_owned()),
            ended: Some(self.now),
            ..job.clone()
        })
    }

    /// Ends those of `jobs` that are pending.
    pub(super) fn cancel_jobs(&mut self, jobs: &[Job], reason: &str) -> Result<()> {
        let mut pending = jobs.iter().filter(|job| job.state.is_pending());
        pending.try_for_each(|job| self.revoke_job(job, JobState::Aborted, reason))
    }

    /// Ends a pending job from outside.
    fn revoke_job(&mut self, job: &Job, state: JobState, message: &str) -> Result<()> {
        self.end_job(job, state, message)?;
        job.txn.map_or(Ok(()), |txn| self.abort(txn, Abort::Foreign))
    }
}

/// Whether `job` makes `request` needless. A running job's snapshot may be older than a user expects.
fn serves(job: &Job, request: &JobRequest) -> bool {
    let queued = &job.request;
    let alike = (&queued.pool, &queued.properties, &queued.order_by)
        == (&request.pool, &request.properties, &request.order_by);
    queued.kind == request.kind
        && if request.manual { job.state == JobState::Initiated && alike } else { job.state.is_pending() }
}

impl CompactionQueue for SqlMetastore {
    fn enqueue(&self, request: &JobRequest) -> Result<Job> {
        let body = |tx: &mut Tx<'_>| {
            tx.undropped_table(request.table)?;
            let jobs = tx.jobs_of(request.table, &request.partition)?;
            let existing = jobs.into_iter().find(|job| serves(job, request));
            existing.map_or_else(|| tx.add_job(request, JobState::Initiated, None), Ok)
        };
        // The initiator would ask again after a power failure, and a user would not.
        if request.manual { self.write_durably(body) } else { self.write(body) }
    }

    fn record_not_initiated(&self, request: &JobRequest, reason: &str) -> Result<()> {
        self.write(|tx| match tx.jobs_of(request.table, &request.partition)?.pop() {
            Some(last)
                if last.state == JobState::DidNotInitiate && last.message.as_deref() == Some(reason) =>
            {
                Ok(())
            }
            _ => tx.add_job(request, JobState::DidNotInitiate, Some(reason)).map(drop),
        })
    }

    fn job(&self, id: JobId) -> Result<Job> {
        self.read(|tx| tx.job(id))?.ok_or(Error::NoSuchJob(id))
    }

    fn jobs(&self, partition: Option<(TableId, &str)>) -> Result<Vec<Job>> {
        self.read(|tx| match partition {
            Some((table, partition)) => tx.jobs_of(table, partition),
            None => tx.load_jobs(select_jobs!("TRUE"), &[]),
        })
    }

    fn pending_jobs(&self) -> Result<Vec<Job>> {
        // Workers poll, so they stay off the counter row until some job's owner has lapsed.
        let (jobs, orphaned) = self.read(|tx| {
            let (jobs, mut orphaned) = (tx.pending_jobs()?, Vec::new());
            for txn in jobs.iter().filter_map(|job| job.txn) {
                orphaned.extend(tx.txn(txn)?.and_then(|row| tx.lapse_of(&row)).map(|_| txn));
            }
            Ok((jobs, orphaned))
        })?;
        if orphaned.is_empty() {
            return Ok(jobs);
        }
        self.write(|tx| {
            orphaned.iter().try_for_each(|txn| tx.survives(*txn).map(drop))?;
            tx.pending_jobs()
        })
    }

    fn claim_job(&self, txn: TxnId, id: JobId, worker: &str, timeout: Duration) -> Result<Option<Job>> {
        // Durable because the transaction's id is about to name directories, and must never be reused.
        self.write_durably(|tx| {
            let host = tx.live_txn(txn)?.about.host;
            let Some(mut job) = tx.job(id)?.filter(|job| job.state == JobState::Initiated) else {
                return Ok(None);
            };
            for other in tx.jobs_of(job.request.table, &job.request.partition)? {
                if let (JobState::Working, Some(holder)) = (other.state, other.txn)
                    && tx.survives(holder)?
                {
                    return Ok(None);
                }
            }
            (job.state, job.message, job.txn) = (JobState::Working, None, Some(txn));
            (job.started, job.deadline) = (Some(tx.now), Some(tx.now + timeout));
            job.worker = Some((host, worker.to_owned()));
            tx.store_job(&job).map(|()| Some(job))
        })
    }

    fn end_job(&self, txn: TxnId, id: JobId, state: JobState, message: &str) -> Result<()> {
        self.write(|tx| {
            let job = tx.job_held_by(txn, id)?;
            tx.end_job(&job, state, message)?;
            // A cleaner that came while the transaction was still open would leave its debris for good.
            tx.abort(txn, Abort::Stopped)
        })
    }

    fn abort_job(&self, id: JobId) -> Result<()> {
        self.write_durably(|tx| match tx.job(id)?.ok_or(Error::NoSuchJob(id))? {
            job if job.state.is_pending() => tx.revoke_job(&job, JobState::Aborted, "aborted by a user"),
            job => Err(Error::JobEnded { job: id, state: job.state }),
        })
    }

    fn expire_jobs(&self) -> Result<Vec<JobId>> {
        self.write(|tx| {
            let mut overdue = tx.running_jobs()?;
            overdue.retain(|job| job.deadline.is_some_and(|deadline| tx.now > deadline));
            for job in &overdue {
                tx.revoke_job(job, JobState::Failed, "the job ran past hive.compactor.worker.timeout")?;
                tx.add_job(&job.request, JobState::Initiated, None)?;
            }
            Ok(overdue.iter().map(|job| job.id).collect())
        })
    }

    fn prune_jobs(&self, table: TableId, partition: &str, retention: Retention) -> Result<()> {
        self.write(|tx| {
            let jobs = tx.jobs_of(table, partition)?;
            for (state, kept) in [
                (JobState::Succeeded, retention.succeeded),
                (JobState::Failed, retention.failed),
                (JobState::DidNotInitiate, retention.attempted),
                (JobState::Refused, retention.attempted),
                (JobState::Aborted, retention.attempted),
            ] {
                for job in jobs.iter().rev().filter(|job| job.state == state).skip(kept) {
                    tx.run("DELETE FROM jobs WHERE id = ?1", &[&job.id])?;
                }
            }
            Ok(())
        })
    }

    fn try_lease(&self, txn: TxnId, name: &str) -> Result<bool> {
        self.write(|tx| {
            tx.live_txn(txn)?;
            if let Some(holder) = tx.first("SELECT txn_id FROM leases WHERE name = ?1", &[&name])?
                && tx.survives(holder)?
            {
                return Ok(holder == txn);
            }
            let sql = "INSERT INTO leases VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET txn_id = excluded.txn_id";
            tx.run(sql, &[&name, &txn]).map(|()| true)
        })
    }
}
