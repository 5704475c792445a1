//! Which part of a table's history a scan of `table_changes` covers.

use skep_core::{CommitSeq, Field};
use skep_metastore::Table;

/// The table for some of its history: itself, or a predecessor.
#[derive(Clone, Debug)]
pub struct Span {
    /// Its definition.
    pub table: Table,
    /// The commit that replaced it, and with what.
    pub end: Option<(CommitSeq, Table)>,
}

/// The changes after one version and up to another, of the spans that have the same columns.
#[derive(Clone, Debug)]
pub struct Changes {
    /// The newest first. There is at least one.
    pub spans: Vec<Span>,
    /// Those of today's columns that their rows have. Any other of the same name is an earlier one.
    pub columns: Vec<Field>,
    /// The version that they come after.
    pub from: CommitSeq,
    /// The last version, unless that is the newest.
    pub to: Option<CommitSeq>,
}

impl Changes {
    /// A table that has their columns.
    pub fn definition(&self) -> &Table {
        &self.spans[0].table
    }
}
