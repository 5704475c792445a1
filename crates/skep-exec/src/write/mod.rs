//! Writing rows to a table's files.
//!
//! Every write is a stream of rows in the table's columns. A *router* checks them and groups them by
//! partition, and a *sink* gives each partition its writer. Nothing is visible until the sink has published
//! and the transaction has committed; a plain table has no commit, so it is published last.

mod files;
mod part;
mod router;
mod rules;
pub mod sent;
mod sink;

pub use files::{FileSet, FileWriter, Finished, bucketing};
pub use part::{Part, Written};
pub use router::Router;
pub use rules::Rules;
pub(crate) use sent::{SentBucketing, SentWrite, attempt_dir};
pub use sink::{Counts, Destination, Locate, Sink};
