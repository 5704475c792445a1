//! Hive's compaction queue, as one of its workers sees it.
//!
//! A worker cannot choose its job, and is handed the oldest in its pool. So Skep asks only when that one is a
//! job that it can do, and otherwise waits for one of Hive's workers to take it.

use std::time::Duration;

use skep_core::{Millis, Properties, TableName, TxnId, WriteId};
use skep_thrift::metastore::{self as wire, Service};

use super::HiveMetastore;
use crate::*;

fn state(word: &str) -> JobState {
    use JobState::*;
    let states = [Initiated, Working, ReadyForCleaning, Succeeded, Failed, Refused, Aborted];
    states.into_iter().find(|state| state.to_string() == word).unwrap_or(DidNotInitiate)
}

/// A job's properties, which Hive stores as their count and then each text behind its length: `1:1:k2:vv`.
fn properties(mut text: &str) -> Option<Properties> {
    let mut next = |counted: bool| {
        let (number, rest) = text.split_once(':')?;
        let length = if counted { number.parse::<isize>().ok()?.max(0) as usize } else { 0 };
        let (own, rest) = rest.split_at(rest.char_indices().nth(length).map_or(rest.len(), |(at, _)| at));
        text = rest;
        Some(if counted { own } else { number })
    };
    (0..next(false)?.parse::<usize>().ok()?).map(|_| Some((next(true)?, next(true)?))).collect()
}

fn pool_of(name: &str) -> Option<String> {
    Some(name.to_owned()).filter(|name| !name.is_empty() && name != "default")
}

impl HiveMetastore {
    /// The jobs by id. Their tables' ids are not filled in.
    fn shown_jobs(&self, wanted: wire::ShowCompactions) -> Result<Vec<Job>> {
        let job = |shown: wire::Compaction| {
            let split =
                |name: String| name.rsplit_once('-').map(|(host, id)| (host.to_owned(), id.to_owned()));
            let (initiator_host, initiator_id) = shown.initiator.and_then(split).unwrap_or_default();
            let request = JobRequest {
                table: TableId::default(),
                partition: shown.partition.unwrap_or_default(),
                // A kind that Skep lacks is left to Hive, as rebalancing is.
                kind: hive::compaction_kind(shown.kind).unwrap_or(CompactionKind::Rebalance),
                pool: shown.pool.as_deref().and_then(pool_of).unwrap_or_default(),
                properties: Properties::default(),
                order_by: None,
                manual: initiator_id == "manual",
                initiator_host,
                initiator_id,
            };
            let known = |number: Option<i64>| number.filter(|number| *number > 0);
            Job {
                id: JobId(shown.id),
                table: TableName::new(&shown.database, &shown.table),
                request,
                state: state(&shown.state),
                message: shown.message,
                enqueued: Millis(shown.enqueued.unwrap_or(0)),
                started: known(shown.started).map(Millis),
                deadline: None,
                ended: known(shown.ended).map(Millis),
                worker: shown.worker.and_then(split),
                txn: known(shown.txn).map(TxnId),
                next_txn: known(shown.next_txn).map(TxnId),
                highest_write_id: known(shown.highest_write_id).map(WriteId),
            }
        };
        let mut jobs: Vec<_> = self.client.show_compact(wanted)?.compactions.into_iter().map(job).collect();
        jobs.sort_by_key(|job| job.id);
        Ok(jobs)
    }

    /// `job` with its table's id, if Skep can do it. Hive 3 could not read the `_v` suffix of its output.
    fn doable(&self, mut job: Job) -> Result<Option<Job>> {
        if !self.is_hive4 || job.request.kind == CompactionKind::Rebalance {
            return Ok(None);
        }
        Ok(match self.table(&job.table) {
            Ok(Some(table))
                if table.is_transactional() && table.is_partitioned() != job.request.partition.is_empty() =>
            {
                job.request.table = table.id;
                Some(job)
            }
            Ok(_) | Err(Error::Foreign { .. }) => None,
            Err(error) => return Err(error),
        })
    }

    /// Hive has no call that puts a job back, so it is refused and then asked for again.
    pub(super) fn give_back(&self, job: wire::Job, reason: &str) -> Result<()> {
        let message = Some(format!("queued again, since {reason}"));
        self.client.mark_refused(wire::Job { message, ..job.clone() })?;
        let stored = job.properties.as_deref().and_then(properties).unwrap_or_default();
        let properties = stored.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let wire::Job {
            database, table, partition, kind, pool, buckets, order_by, worker: initiator, ..
        } = job;
        let request = wire::Compact {
            database,
            table,
            partition,
            kind,
            properties,
            initiator,
            pool,
            buckets,
            order_by,
        };
        Ok(self.client.compact2(request).map(drop)?)
    }

    /// Marks `txn`'s job as done. Its output appears, and Hive's cleaner starts, when `txn` then commits.
    pub(super) fn report_job(&self, txn: TxnId, output: &JobOutput) -> Result<()> {
        let held = self.with_txn(txn, |open| open.job.take())?.ok_or(Error::JobLost(output.id))?;
        let now = self.job(output.id)?;
        if now.state != JobState::Working || now.txn != Some(txn) {
            return Err(Error::JobLost(output.id));
        }
        let job = wire::Job { highest_write_id: Some(output.highest_write_id.0), ..held };
        self.client.update_compactor_state(job.clone(), txn.0)?;
        Ok(self.client.mark_compacted(job)?)
    }
}

impl CompactionQueue for HiveMetastore {
    fn enqueue(&self, request: &JobRequest) -> Result<Job> {
        let storable = |(key, value): (&str, &str)| {
            if self.harmless(key) != key || self.harmless(value) != value {
                return Err(Error::Hive3Quotes(key.to_owned()));
            }
            Ok((key.to_owned(), value.to_owned()))
        };
        let TableName { database, table } = self.name_of(request.table)?;
        let queued = self.client.compact2(wire::Compact {
            database,
            table,
            partition: Some(request.partition.clone()).filter(|name| !name.is_empty()),
            kind: hive::compaction_type(request.kind),
            properties: request.properties.iter().map(storable).collect::<Result<_>>()?,
            initiator: Some(format!("{}-manual", request.initiator_host)),
            pool: pool_of(&request.pool),
            buckets: request
                .properties
                .get(properties::REBALANCE_BUCKETS)
                .and_then(|count| count.parse().ok()),
            order_by: request.order_by.as_ref().map(|keys| format!("ORDER BY {keys}")),
        })?;
        // Hive names a job that serves as well, or else says why it declines.
        self.job(JobId(queued.id)).map_err(|error| match (error, queued.message) {
            (Error::NoSuchJob(_), Some(reason)) => {
                skep_thrift::Fault::new(skep_thrift::FaultKind::Meta, reason).into()
            }
            (error, _) => error,
        })
    }

    fn record_not_initiated(&self, _: &JobRequest, _: &str) -> Result<()> {
        Err(Error::NotOnHive("the initiator"))
    }

    fn job(&self, id: JobId) -> Result<Job> {
        let jobs = self.shown_jobs(wire::ShowCompactions { id: Some(id.0), ..Default::default() })?;
        jobs.into_iter().find(|job| job.id == id).ok_or(Error::NoSuchJob(id))
    }

    fn jobs(&self, partition: Option<(TableId, &str)>) -> Result<Vec<Job>> {
        let wanted =
            partition.map(|(table, name)| self.name_of(table).map(|table| (table, name))).transpose()?;
        let mut jobs = self.shown_jobs(wire::ShowCompactions::default())?;
        jobs.retain(|job| {
            wanted.as_ref().is_none_or(|(table, name)| (table, *name) == (&job.table, &job.request.partition))
        });
        Ok(jobs)
    }

    /// Only those that wait, and that are ahead of any in their pool that Skep cannot do.
    fn pending_jobs(&self) -> Result<Vec<Job>> {
        let (mut jobs, mut blocked) = (Vec::new(), Vec::new());
        let waiting =
            self.shown_jobs(wire::ShowCompactions { state: Some("i".into()), ..Default::default() })?;
        for job in waiting.into_iter().filter(|job| job.state == JobState::Initiated) {
            let pool = job.request.pool.clone();
            match if blocked.contains(&pool) { None } else { self.doable(job)? } {
                Some(job) => jobs.push(job),
                None => blocked.push(pool),
            }
        }
        Ok(jobs)
    }

    /// The job that is returned is the oldest in the pool of `id`, and may be another.
    fn claim_job(&self, txn: TxnId, id: JobId, worker: &str, _: Duration) -> Result<Option<Job>> {
        let (pool, (user, host)) =
            (self.job(id)?.request.pool, self.with_txn(txn, |open| (open.user.clone(), open.host.clone()))?);
        if !self.pending_jobs()?.iter().any(|job| job.request.pool == pool) {
            return Ok(None);
        }
        let worker = format!("{host}-{worker}");
        let version = concat!("skep ", env!("CARGO_PKG_VERSION")).into();
        let request = wire::FindJob { worker, version, pool: pool_of(&pool) };
        let Some(mut held) = self.client.find_next_compact2(request)?.job else { return Ok(None) };
        // Hive's cleaner acts as this user, who must be able to write the partition as its worker does.
        held.run_as.get_or_insert(user);
        // From here on, an abort gives it back.
        self.with_txn(txn, |open| open.job = Some(held.clone()))?;
        let Some(mut job) = self.doable(self.job(JobId(held.id))?)? else { return Ok(None) };
        job.request.properties = held.properties.as_deref().and_then(properties).unwrap_or_default();
        self.client.update_compactor_state(wire::Job { highest_write_id: Some(0), ..held }, txn.0)?;
        Ok(Some(job))
    }

    fn run_job_as(&self, txn: TxnId, user: &str) -> Result<()> {
        self.with_txn(txn, |open| open.job.iter_mut().for_each(|job| job.run_as = Some(user.to_owned())))
    }

    fn end_job(&self, txn: TxnId, id: JobId, state: JobState, message: &str) -> Result<()> {
        let held = self.with_txn(txn, |open| open.job.take())?.ok_or(Error::JobLost(id))?;
        let job = wire::Job { message: Some(message.into()), ..held };
        if state == JobState::Refused {
            self.client.mark_refused(job)
        } else {
            self.client.mark_failed(job)
        }?;
        self.abort(txn, if state == JobState::Refused { Abort::Clean } else { Abort::Stopped })
    }

    fn abort_job(&self, id: JobId) -> Result<()> {
        let outcome = self.client.abort_compactions(wire::Ids { ids: vec![id.0] })?.by_id.remove(&id.0);
        match outcome {
            Some(outcome) if outcome.status.eq_ignore_ascii_case("success") => Ok(()),
            _ => Err(Error::JobEnded { job: id, state: self.job(id)?.state }),
        }
    }

    /// Hive's initiator does this.
    fn expire_jobs(&self) -> Result<Vec<JobId>> {
        Ok(Vec::new())
    }

    /// Hive's housekeeper does this.
    fn prune_jobs(&self, _: TableId, _: &str, _: Retention) -> Result<()> {
        Ok(())
    }

    fn try_lease(&self, _: TxnId, _: &str) -> Result<bool> {
        Err(Error::NotOnHive("writing with hive.support.concurrency=false"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_properties_are_read_back() {
        assert_eq!(properties("2:1:k3:a:é2:é1-1:"), Some([("k", "a:é"), ("é1", "")].into_iter().collect()));
        assert_eq!(properties("2:1:k"), None);
    }
}
