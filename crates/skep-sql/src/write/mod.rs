//! Writing tables and files.
//!
//! Every write is a stream of rows in the table's columns. A *router* checks them and groups them by
//! partition, and a *sink* gives each partition its writer. Nothing is visible until the sink has published
//! and the transaction has committed; a plain table has no commit, so it is published last.

mod change;
mod export;
mod files;
mod insert;
mod load;
mod part;
mod restore;
mod rewrite;
mod router;
mod rules;
mod sent;
mod sink;
mod writing;

pub(crate) use change::{delete, merge, update};
pub(crate) use export::{copy, write_file};
pub(crate) use files::{FileSet, bucketing};
pub(crate) use insert::{insert, truncate};
pub(crate) use load::{Load, load};
pub(crate) use restore::restore;
pub(crate) use rewrite::{Stored, rebuild};
pub(crate) use rules::Rules;
pub(crate) use sent::{SentBucketing, SentWrite, attempt_dir};
pub(crate) use writing::{Writing, live_rows, target};
