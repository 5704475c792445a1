//! What can go wrong with a table's files.

use std::path::PathBuf;

use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use skep_core::HiveType;
use skep_core::storage::StorageError;

/// The result of working on a table's files.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to list, read or write a table's files.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// Never [`skep_orc::Error::Storage`], which becomes [`Error::Storage`].
    #[error(transparent)]
    Orc(skep_orc::Error),
    /// From a [`RowFilter`](crate::RowFilter), or from values that make no Arrow array.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    #[error("{} is not named as {expected}; move it out of the table, and insert any rows that it holds", path.display())]
    UnknownName { path: PathBuf, expected: &'static str },
    #[error(
        "{} is a base or delta inside another directory, so its rows could count twice; if it is a copy, move it out \
         of the table",
        .0.display()
    )]
    Nested(PathBuf),
    #[error("{} is not a valid ACID file: {problem}", path.display())]
    BadEvents { path: PathBuf, problem: &'static str },
    #[error("{} was compacted into {base} after this snapshot, so the snapshot's rows are gone", partition.display())]
    HistoryGone { partition: PathBuf, base: String },
    #[error("{} holds ACID version 1 deltas, which only a major compaction can rewrite", partition.display())]
    Version1 { partition: PathBuf },
    #[error("cannot compact {} into {output}: {problem}", partition.display())]
    BadRewrite { partition: PathBuf, output: String, problem: &'static str },
    #[error("the compaction was cancelled")]
    Cancelled,
    #[error("{what} {value} is outside the range that a row id holds, 0 to 4095")]
    OutOfRange { what: &'static str, value: u32 },
    #[error("table property bucketing_version cannot be '{0}'; it must be 1 or 2")]
    BucketingVersion(String),
    #[error("cannot hash Arrow {found} as {expected}")]
    Unhashable { expected: HiveType, found: DataType },
    #[error("there is no column {index} among {columns}")]
    NoSuchColumn { index: usize, columns: usize },
    #[error("rows to delete must be named by ROW__ID values that are not null")]
    BadRowIds,
    #[error("a base cannot hold deletes")]
    DeleteInBase,
    #[error("{} is not in a transactional table, so its rows have no ROW__ID", path.display())]
    NoRowIds { path: PathBuf },
}

impl From<skep_orc::Error> for Error {
    fn from(error: skep_orc::Error) -> Self {
        match error {
            skep_orc::Error::Storage(error) => Self::Storage(error),
            other => Self::Orc(other),
        }
    }
}
