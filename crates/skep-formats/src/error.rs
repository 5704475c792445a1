//! Why a file cannot be read or written.

use std::path::PathBuf;

use skep_core::storage::StorageError;
use skep_values::ValueError;

/// A file, or a table's description of its files, that cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the fields")]
pub enum FormatError {
    #[error("{}, line {line}: {problem}", path.display())]
    Line { path: PathBuf, line: u64, problem: String },
    #[error("line {line}: {problem}")]
    Header { line: u64, problem: String },
    #[error("{}, column {column}: {source}", path.display())]
    Column { path: PathBuf, column: String, source: ValueError },
    #[error("{} is not a readable Parquet file: {source}", path.display())]
    Parquet { path: PathBuf, source: parquet::errors::ParquetError },
    #[error("{} has no rows to take its columns from", .0.display())]
    NoColumns(PathBuf),
    #[error("{} has no column {column}", path.display())]
    NoSuchColumn { path: PathBuf, column: String },
    #[error("{} is compressed with {codec}, which Skep does not read as text; use gzip, bzip2, deflate or zstd", path.display())]
    Codec { path: PathBuf, codec: &'static str },
    #[error(
        "Skep does not support the SerDe {0}; it has OrcSerde, ParquetHiveSerDe, LazySimpleSerDe, OpenCSVSerde and JsonSerDe"
    )]
    UnknownSerde(String),
    #[error("the property {key} cannot be '{}'; it takes {allowed}", value.escape_debug())]
    Property { key: &'static str, value: String, allowed: &'static str },
    #[error(
        "column {column}: the value {value:?} holds a separator or line break, which this text table cannot store; \
             declare it with ESCAPED BY and 'serialization.escape.crlf'='true', or store it as ORC"
    )]
    Unstorable { column: String, value: String },
    #[error(
        "column {column}: Parquet's INT96 cannot hold {value}, since Hive's calendar for it lacks 1582-10-05 to \
         1582-10-14; store it as ORC"
    )]
    SkippedDay { column: String, value: String },
    #[error(
        "column {column}: Parquet has no type for instants that have nanoseconds and reach beyond the years 1677 \
         to 2262; cast them to timestamp, or store them as ORC"
    )]
    FarInstant { column: String },
    #[error("the reading was cancelled")]
    Cancelled,
    #[error("cannot write Parquet: {0}")]
    ParquetWrite(#[from] parquet::errors::ParquetError),
    #[error("cannot compress: {0}")]
    Compress(std::io::Error),
    #[error(transparent)]
    Value(#[from] ValueError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// The result of reading or writing a file.
pub type Result<T> = std::result::Result<T, FormatError>;
