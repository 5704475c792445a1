//! Reading tables and files.
//!
//! The planner sees a [`Provider`]. Before the plan runs, each is given its *pieces*: stripes, row groups or
//! text files, which are plain data. `ScanExec` spreads those over the threads.
//!
//! Invariant: a filter that a provider accepts is applied exactly, whatever the format.

mod ahead;
mod changes;
mod estimate;
mod exec;
mod files;
mod filters;
mod join_keys;
mod no_tables;
mod piece;
mod provider;
mod reader;
pub mod row_groups;
mod sent;
mod shape;
mod streams;

pub(crate) use ahead::REQUESTS_AT_ONCE;
pub use changes::{Changes, Span};
pub use files::{FileKind, dialect_of, open_columnar, open_files, piece_of_records};
pub use filters::Filters;
pub(crate) use join_keys::connect_joins;
pub use no_tables::NoTables;
pub use piece::{Content, Finder, POSITIONAL, Piece, matching};
pub use provider::{Origin, Provider, TableScan};
pub use reader::Reader;
pub(crate) use sent::{SentScan, with_sent_scans};
pub use shape::Shape;
