//! Definitions: from a statement to the catalog's record of it. `skep-txn` stores that and moves the files.
//!
//! Invariant: a definition that is stored can be read and written. Every check runs before the change.

mod adopt;
mod alter;
mod analyze;
mod bucket_hash;
mod columns;
mod compact;
mod create;
mod database;
mod definition;
mod evolution;
mod partitions;
mod storage;
mod view;

pub(crate) use alter::{alter, drop_table};
pub(crate) use analyze::{COLUMN_STATISTICS, analyze};
pub(crate) use compact::abort_compactions;
pub(crate) use create::create_table;
pub(crate) use database::database;
pub(crate) use evolution::widens;
pub(crate) use partitions::repair;
pub(crate) use storage::storage_format;
pub(crate) use view::create_view;
