//! The operators that read and write Skep's tables, and their form on a cluster.
//!
//! A [`Runner`] drives DataFusion for one statement. Its plans [`scan`] pieces of files, join within a bound on
//! memory, and [`write`](mod@write) through a sink. The crates above share this one's [`Error`].
//!
//! Invariant: nothing here takes a lock or commits, and a plan's threads have stopped writing before its
//! call returns.

mod control;
pub mod distributed;
mod error;
mod join;
mod memory;
pub mod partition;
pub mod rewriter;
mod rows;
pub mod runner;
pub mod runtime;
pub mod scan;
mod verbatim;
pub mod write;

pub use control::Control;
pub use error::{Error, ErrorKind, Result};

pub use rows::{Rows, batch_of, schema_of};
pub use runner::Runner;
