//! The initiator, workers and cleaner, safe to run in any number of processes at once.
//!
//! The initiator queues a job for a partition that passes a threshold. A worker rewrites the partition's
//! directories as a transaction of its own. The cleaner removes what no snapshot reads any more.
//!
//! | To | Use |
//! | --- | --- |
//! | `ALTER TABLE … COMPACT [AND WAIT]` | [`Compactor::request`], then [`Compactor::wait`] or [`Background::wake`] |
//! | `SHOW COMPACTIONS`, `ABORT COMPACTIONS` | [`Compactor::show`], [`Compactor::abort`] |
//! | `PURGE HISTORY` | [`Compactor::drop_dead_rows`], then [`Compactor::erase_history`] |
//! | `skep compact` | [`Compactor::pass`] |
//! | `skep serve` | [`Service`] |
//! | Compact without a server | [`Background`] |
//! | Rewrite insert-only tables, and rebalance | Implement [`Rewriter`] |
//!
//! Invariant: minor and major compaction and cleaning change no registered snapshot's rows or row ids, and
//! block no reader or writer.

mod background;
mod backlog;
mod cleaner;
mod compactor;
mod error;
mod initiator;
mod policy;
#[cfg(test)]
mod protocol;
mod purge;
mod requests;
mod rewriter;
mod service;
mod show;
mod worker;

pub use background::Background;
pub use compactor::{Compactor, Report};
pub use error::{Error, Result};
pub use requests::Request;
pub use rewriter::{RewriteError, RewritePlan, Rewriter, Task};
pub use service::Service;
pub use show::CompactionRow;
pub use skep_metastore::{CompactionKind, Job, JobId, JobState};
