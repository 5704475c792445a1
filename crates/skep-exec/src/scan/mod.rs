//! Reading tables and files.
//!
//! The planner sees a [`Provider`]. Before the plan runs, each is given its *pieces*: stripes, row groups or
//! text files, which are plain data. A table of many partitions finds its pieces only as its scan starts.
//!
//! Invariant: a filter that a provider accepts is applied exactly, whatever the format.

mod ahead;
mod changes;
mod coalesce;
mod estimate;
mod exec;
mod files;
mod filters;
mod foreign;
mod no_tables;
mod partitions;
mod piece;
mod provider;
mod reader;
pub mod row_groups;
mod sample;
mod sent;
mod shape;
mod source;
mod streams;

pub(crate) use ahead::REQUESTS_AT_ONCE;
pub use changes::{Changes, Span};
pub(crate) use estimate::selectivity;
pub use files::{FileKind, dialect_of, open_columnar, open_files, piece_of_records};
pub use filters::Filters;
pub use foreign::Foreign;
pub use no_tables::NoTables;
pub use partitions::{Listed, Partitions, Unlisted};
pub use piece::{Content, Finder, POSITIONAL, Piece, matching};
pub use provider::{Origin, Provider, TableScan};
pub use reader::Reader;
pub(crate) use sample::{ColumnFacts, Sample};
pub(crate) use sent::{SentScan, with_sent_scans};
pub use shape::Shape;
pub(crate) use source::leaf;
