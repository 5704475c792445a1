//! Runs HiveQL on Skep's tables.
//!
//! A statement flows one way. It is parsed, and prepared against the catalog as a *task*: the locks that it
//! needs, the tables that it assumed, and the work to do. A [`Session`] takes the locks, checks that the
//! tables are still as assumed, does the work and commits. Only the work reads or writes a table's files.
//!
//! Calls block. Queries run on a pool of threads that the process shares.
//!
//! Invariant: a statement changes nothing before it holds its locks, and its threads have stopped writing
//! before it returns.

mod check;
mod context;
mod control;
mod ddl;
pub mod direct;
pub mod distributed;
mod error;
mod explain;
mod join;
mod memory;
mod partition;
mod paths;
mod query;
mod rewriter;
mod rows;
mod runner;
mod runtime;
mod scan;
mod session;
mod show;
mod stream;
mod task;
mod transactions;
mod variables;
mod verbatim;
mod warehouse;
mod write;

pub use check::Checked;
pub use control::Control;
pub use error::{Error, ErrorKind, Result};
pub use rows::Rows;
pub use session::{Parameters, Session};
pub use show::matcher;
pub use skep_formats::records::{BadRecord, Caller, Dialect, NULL_ROW, OptionError, Syntax, null_row};
pub use stream::{Feed, Step, Stream};
pub use warehouse::Warehouse;
