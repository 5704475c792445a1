//! What compaction and cleaning can fail with.

use skep_core::TableName;
use skep_core::settings::SettingsError;
use skep_core::storage::StorageError;
use skep_metastore::{JobId, JobState};

use crate::RewriteError;

/// The result of a call on the compactor.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to queue, run or clean a compaction.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    /// Metastore errors are among these.
    #[error(transparent)]
    Txn(#[from] skep_txn::Error),
    /// Storage errors are among these.
    #[error(transparent)]
    Files(#[from] skep_acid::Error),
    #[error(transparent)]
    Rewriter(RewriteError),
    #[error("in a compactorthreshold table property: {0}")]
    Threshold(#[from] SettingsError),
    #[error("this process cannot rebalance, or compact insert-only tables: it has no query engine")]
    NoRewriter,
    #[error("table {table} cannot be rebalanced: {reason}")]
    CannotRebalance { table: TableName, reason: &'static str },
    #[error("the history of {table} cannot be erased: {reason}")]
    CannotPurge { table: TableName, reason: &'static str },
    #[error("ORDER BY applies only to COMPACT 'rebalance'")]
    OrderWithoutRebalance,
    #[error("CLUSTERED INTO applies only to COMPACT 'rebalance'")]
    BucketsWithoutRebalance,
    #[error("compaction {job} {state}: {message}")]
    JobFailed { job: JobId, state: JobState, message: String },
    #[error("cancelled; the compaction stays queued")]
    Cancelled,
    #[error("cannot {action} {table}: {source}")]
    InTable { action: &'static str, table: TableName, source: Box<Error> },
}

impl From<skep_metastore::Error> for Error {
    fn from(error: skep_metastore::Error) -> Self {
        Self::Txn(error.into())
    }
}

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        Self::Files(error.into())
    }
}

impl Error {
    /// Whether the work was only kept from finishing, by DDL, an abort or an exit. That is no failure.
    pub(crate) fn is_interruption(&self) -> bool {
        use skep_txn::Error::{Cancelled, IntentTimeout, LockTimeout, Metastore};
        match self {
            Self::Cancelled | Self::Txn(Cancelled | LockTimeout { .. } | IntentTimeout(_)) => true,
            Self::Txn(Metastore(skep_metastore::Error::JobLost(_))) => true,
            Self::Txn(error) => error.is_retryable() || error.is_aborted(),
            _ => false,
        }
    }

    pub(crate) fn in_table(self, action: &'static str, table: &TableName) -> Self {
        Self::InTable { action, table: table.clone(), source: Box::new(self) }
    }
}
