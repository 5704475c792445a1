//! Reading tables and files.
//!
//! The binder gets a [`Provider`] that knows only columns. Once the plan is optimised, each scan's filters
//! say which partitions to lock. Under the locks, the [`Resolver`] gives each scan its *pieces*: stripes,
//! row groups or text files, which are plain data. `ScanExec` spreads those over the threads.
//!
//! Invariant: a filter that a provider accepts is applied exactly, whatever the format.

mod changes;
mod estimate;
mod exec;
mod file_target;
mod files;
mod filters;
mod join_keys;
mod piece;
mod provider;
mod reader;
mod resolve;
mod row_groups;
mod sent;
mod shape;
mod streams;
mod tables;

pub(crate) use file_target::FileTarget;
pub(crate) use files::{FileKind, dialect_of, open_columnar, open_files, piece_of_records};
pub(crate) use join_keys::connect_joins;
pub(crate) use piece::{Finder, POSITIONAL, Piece, matching};
pub(crate) use provider::{Origin, Provider, TableScan};
pub(crate) use reader::Reader;
pub(crate) use resolve::Resolver;
pub(crate) use sent::{SentScan, with_sent_scans};
pub(crate) use shape::Shape;
pub(crate) use tables::{NoTables, Tables, as_of};
