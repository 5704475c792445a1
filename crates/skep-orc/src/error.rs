//! What can go wrong in reading and writing ORC.

use std::path::{Path, PathBuf};

use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use skep_core::HiveType;
use skep_core::storage::StorageError;

/// The result of reading or writing ORC.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to read or write ORC.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("cannot read ORC file {}: {cause}", path.display())]
    Read { path: PathBuf, cause: Box<ReadError> },
    #[error("cannot store column {column} in ORC: {cause}")]
    Write { column: String, cause: Box<WriteError> },
    #[error("table property {name} cannot be '{value}'; it must be {allowed}")]
    Property { name: &'static str, value: String, allowed: &'static str },
}

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum ReadError {
    #[error("it does not start with the letters ORC, so it is in another format")]
    NotOrc,
    #[error("it does not end in an ORC footer, so it is truncated or still being written")]
    Truncated,
    #[error("it is corrupt: {0}")]
    Corrupt(&'static str),
    #[error("it is corrupt: its {part} does not parse ({source})")]
    Metadata { part: &'static str, source: prost::DecodeError },
    #[error("it is corrupt: a {0} block does not decompress")]
    Decompression(crate::Compression),
    #[error("it is corrupt or too large: {what} exceeds the limit of {limit}")]
    Limit { what: &'static str, limit: usize },
    #[error("it uses {0}, which Skep does not support")]
    Unsupported(&'static str),
    #[error("it was written in the unknown time zone '{0}'")]
    TimeZone(String),
    #[error("a column stored as {from} cannot be read as {to}")]
    Conversion { from: HiveType, to: HiveType },
    #[error("it holds a value outside the range of {0}")]
    OutOfRange(HiveType),
    #[error("its values do not fit the requested type: {0}")]
    Arrow(#[from] ArrowError),
}

/// Why a column cannot be written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum WriteError {
    #[error("ORC has no type {0}")]
    UnsupportedType(HiveType),
    #[error("its type is nested more than {} levels deep", crate::limits::NESTING)]
    TooDeep,
    #[error("it has type {expected}, but was given Arrow {found}")]
    Mismatch { expected: HiveType, found: DataType },
    #[error("a value does not fit {0}")]
    OutOfRange(HiveType),
    #[error("ORC has no encoding for an instant with a fraction in the last second of 1969")]
    LastSecondOf1969,
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

impl WriteError {
    pub(crate) fn in_column(self, column: &str) -> Error {
        Error::Write { column: column.to_owned(), cause: Box::new(self) }
    }
}

/// A read failure on its way up to the code that knows the file's name.
#[derive(Debug)]
pub(crate) enum Fault {
    Storage(Box<StorageError>),
    Read(Box<ReadError>),
}

pub(crate) type Decoded<T> = Result<T, Fault>;

impl Fault {
    pub(crate) fn in_file(self, path: &Path) -> Error {
        match self {
            Self::Storage(error) => Error::Storage(*error),
            Self::Read(cause) => Error::Read { path: path.to_owned(), cause },
        }
    }
}

impl From<StorageError> for Fault {
    fn from(error: StorageError) -> Self {
        Self::Storage(Box::new(error))
    }
}

impl From<ReadError> for Fault {
    #[cold]
    fn from(error: ReadError) -> Self {
        Self::Read(Box::new(error))
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        ReadError::Arrow(error).into()
    }
}

#[cold]
pub(crate) fn corrupt(what: &'static str) -> Fault {
    ReadError::Corrupt(what).into()
}

/// `amount` as a `usize`, if it is at most `limit`.
pub(crate) fn within(amount: u64, limit: usize, what: &'static str) -> Decoded<usize> {
    if amount <= limit as u64 { Ok(amount as usize) } else { Err(ReadError::Limit { what, limit }.into()) }
}
