//! What every other Skep crate shares: ids, Hive's types and names, settings, the clock and storage.
//!
//! Invariant: nothing here knows a file format, a transaction or SQL.

mod clock;
mod committed;
mod ids;
mod names;
mod nonce;
mod parallel;
pub mod partition;
pub mod settings;
pub mod storage;
mod types;
mod valid_write_ids;

pub use clock::{Clock, Millis, SystemClock, TestClock};
pub use committed::Committed;
pub use ids::{BucketId, CommitSeq, RowId, StatementId, TxnId, WriteId};
pub use names::{Properties, TableName};
pub use nonce::nonce;
pub use parallel::map_in_parallel;
pub use settings::Settings;
pub use types::{Field, Form, HiveType, MAX_DECIMAL_PRECISION, NANOSECONDS, POWERS_OF_TEN, Precision};
pub use valid_write_ids::{ParseWriteIdsError, ValidWriteIds};
