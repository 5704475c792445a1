//! Changes to the catalog, and the file steps that go with them.
//!
//! The catalog and the file system cannot change together. So the steps are recorded as an intent in the
//! same database transaction as the change, and are carried out afterwards: by the same transaction, or
//! if it dies, by the next one to lock the object.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use skep_core::{CommitSeq, TxnId, WriteId};

use crate::{Database, FileRecord, LockObject, Partition, Table, TableId};

/// One change to the catalog.
#[derive(Clone, Debug)]
pub enum CatalogChange {
    /// Adds a database.
    CreateDatabase(Database),
    /// Replaces the database of the same name.
    AlterDatabase(Database),
    /// Drops an empty database.
    DropDatabase(String),
    /// Adds a table, with the partitions and writes already in its directory.
    CreateTable(Table, Vec<Partition>, Option<ExistingWrites>),
    /// Adds a table that no name finds until the transaction commits, and that an abort removes.
    /// Committing also withdraws the transaction's intents, which serve to undo it.
    ReserveTable(Table),
    /// Replaces the table of the same id, unless it has changed since `version`. May rename it.
    /// With [`ExistingWrites`], its transactional history starts here.
    AlterTable(Table, Option<ExistingWrites>),
    /// Drops a table with its partitions and history.
    DropTable(TableId),
    /// Adds those of the partitions that do not exist.
    AddPartitions(TableId, Vec<Partition>),
    /// Replaces the named partition. May rename it.
    AlterPartition(TableId, String, Partition),
    /// Drops the named partitions.
    DropPartitions(TableId, Vec<String>),
}

/// The writes that a directory holds from before Skep kept its transactions.
#[derive(Clone, Debug, Default)]
pub struct ExistingWrites {
    /// The highest write id in use. New ones continue above it.
    pub highest: WriteId,
    /// The write ids that never committed.
    pub aborted: Vec<RangeInclusive<WriteId>>,
    /// The transaction ids in `_v` suffixes, which all count as committed.
    pub compactions: Vec<TxnId>,
    /// Each partition's files, by their paths in it. Only their sizes are known.
    pub files: Vec<(String, Vec<FileRecord>)>,
}

/// Among a partition's [recorded directories](crate::Extension::recorded_dirs), the name of the one that lists its
/// [existing files](ExistingWrites::files). As a partition's name, it has a record if the table's files were listed.
pub const EXISTING_FILES: &str = "*";

/// Moves and removals of live files, safe to start again after a crash at any point.
/// Paths are relative to the warehouse, or absolute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSteps {
    /// The objects whose files these are.
    pub objects: Vec<LockObject>,
    /// Done first, in order. A move whose source is gone or whose target exists has been done.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// Done once the moves are recorded as done.
    pub removals: Vec<PathBuf>,
    /// Directories to remove last, each only if it is empty.
    pub prunings: Vec<PathBuf>,
}

impl FileSteps {
    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.moves.is_empty() && self.removals.is_empty() && self.prunings.is_empty()
    }
}

/// File steps that have been recorded and not finished.
#[derive(Clone, Debug, PartialEq)]
pub struct Intent {
    /// Tells it from other intents.
    pub id: i64,
    /// The transaction that is to carry it out.
    pub txn: TxnId,
    /// What is left to do.
    pub steps: FileSteps,
}

/// The outcome of changing the catalog.
#[derive(Clone, Debug)]
pub struct Applied {
    /// The change's place in the commit order, which is now the transaction's snapshot.
    pub seq: CommitSeq,
    /// The last table created or altered, as stored.
    pub table: Option<Table>,
    /// The recorded steps, if there were any.
    pub intent: Option<Intent>,
}
