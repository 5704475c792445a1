//! The compaction queue's records.
//!
//! A job goes from `initiated` to `working` to `ready for cleaning` to `succeeded`. While it is `working`
//! it belongs to one transaction, and it goes back to `initiated` the moment that transaction is aborted.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_core::{Millis, Properties, TableName, TxnId, WriteId};

use crate::{DirRecord, TableId};

/// A compaction's id, which orders jobs by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub i64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a compaction does. Displays as Hive's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompactionKind {
    /// Rewrites deltas as one delta and one delete delta.
    Minor,
    /// Rewrites base and deltas as a new base.
    Major,
    /// Rewrites all rows into even files, with new row ids.
    Rebalance,
}

impl fmt::Display for CompactionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Minor => "MINOR",
            Self::Major => "MAJOR",
            Self::Rebalance => "REBALANCE",
        })
    }
}

/// Where a job stands. Displays as Hive's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobState {
    /// Waiting for a worker.
    Initiated,
    /// A worker has it.
    Working,
    /// Committed. What it superseded is still on disk.
    ReadyForCleaning,
    /// Committed and cleaned.
    Succeeded,
    /// Ended by an error.
    Failed,
    /// The initiator would have queued it, but could not. Older Hive says `attempted`.
    DidNotInitiate,
    /// The worker found nothing to do.
    Refused,
    /// Ended by `ABORT COMPACTIONS`.
    Aborted,
}

impl JobState {
    /// Whether it is waiting for a worker or has one.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Initiated | Self::Working)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Initiated => "initiated",
            Self::Working => "working",
            Self::ReadyForCleaning => "ready for cleaning",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::DidNotInitiate => "did not initiate",
            Self::Refused => "refused",
            Self::Aborted => "aborted",
        })
    }
}

/// A compaction to queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRequest {
    /// The table.
    pub table: TableId,
    /// The partition, or `""`.
    pub partition: String,
    /// What to do.
    pub kind: CompactionKind,
    /// The queue, or `""` for the default one.
    pub pool: String,
    /// Table properties to override for this job.
    pub properties: Properties,
    /// The SQL text after a rebalancing's `ORDER BY`.
    pub order_by: Option<String>,
    /// Whether a user asked for it.
    pub manual: bool,
    /// The host that asked.
    pub initiator_host: String,
    /// The process there.
    pub initiator_id: String,
}

/// A compaction, queued or past.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Its id.
    pub id: JobId,
    /// The table's present name.
    pub table: TableName,
    /// What was asked for.
    pub request: JobRequest,
    /// Where it stands.
    pub state: JobState,
    /// The error it failed with, or what it is waiting for.
    pub message: Option<String>,
    /// When it was queued.
    pub enqueued: Millis,
    /// When a worker took it.
    pub started: Option<Millis>,
    /// When its worker's time is up.
    pub deadline: Option<Millis>,
    /// When its worker committed or gave up.
    pub ended: Option<Millis>,
    /// Its worker's host and id.
    pub worker: Option<(String, String)>,
    /// Its worker's transaction.
    pub txn: Option<TxnId>,
    /// The first transaction to open after it committed.
    pub next_txn: Option<TxnId>,
    /// The highest write id that it covered.
    pub highest_write_id: Option<WriteId>,
}

impl Job {
    /// How long its worker took.
    pub fn duration(&self) -> Option<Duration> {
        Some(self.ended?.since(self.started?))
    }
}

/// The result of a job, to be committed.
#[derive(Clone, Debug)]
pub struct JobOutput {
    /// The job.
    pub id: JobId,
    /// The highest write id that it covered.
    pub highest_write_id: WriteId,
    /// The directories it published with its transaction's `_v` suffix.
    pub dirs: Vec<DirRecord>,
    /// The entries of the partition that it read, if every version that they hold can be read from its output.
    pub lossless_inputs: Option<Vec<String>>,
}

/// How many ended jobs to keep for each partition.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// Of those that succeeded.
    pub succeeded: usize,
    /// Of those that failed.
    pub failed: usize,
    /// Of those that did not initiate, and likewise of the refused and the aborted.
    pub attempted: usize,
}
