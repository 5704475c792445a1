//! Feeds and streams: many small commits to one table.
//!
//! A [`Stream`] takes rows and commits them. A [`Feed`] gives it the records of JSON or CSV text, and knows how
//! far it has come.
//!
//! Invariant: the rows since the last commit become visible all together, with their offset, or never.

mod batches;
mod columns;
mod feed;
mod stream;

pub use feed::{Feed, Step};
pub use skep_formats::records::{BadRecord, Caller, Dialect, OptionError, Syntax};
pub use stream::Stream;
