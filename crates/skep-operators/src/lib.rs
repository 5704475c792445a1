//! Runs a logical plan on one machine, within a bound on memory.
//!
//! DataFusion supplies the plan, its expressions and its accumulators. The operators are Skep's, because DataFusion's
//! share their threads with every other statement, and several of them can neither spill nor be stopped.
//!
//! [`lower`] turns the plan into [`Node`]s. Starting a node does all the work that must come before its first row, such
//! as building a join's table, and gives [`Stream`]s, which are plain iterators. So a statement is a series of
//! pipelines, one at a time, and each runs on all of the statement's threads. A join knows its keys before its other
//! side starts, and hands them down as [`KeyFilter`]s.
//!
//! Invariant: a node's streams are independent. They may be read at once or one after another, and none waits for
//! another.

mod aggregate;
mod batch;
mod join;
mod keys;
mod memory;
mod plan;
mod run;
mod simple;
mod sort;
pub mod stream;
mod unnest;
mod window;

pub use datafusion::error::Result;

pub use self::batch::used_bytes;
pub use self::keys::{KeyFilter, KeySet, integers};
pub use self::memory::{MemoryLimit, held_bytes};
pub use self::plan::{Leaf, Node, Shortcuts, Source, Wants, lower};
pub use self::run::{Run, STACK_BYTES};
pub use self::stream::Stream;

/// How many rows an operator aims to put in a batch.
const BATCH_ROWS: usize = 8192;
/// How many bytes it aims to stay below.
const BATCH_BYTES: usize = 4 << 20;
/// Fewer rows than this are not worth another thread.
pub const ROWS_PER_THREAD: usize = 16_000;
