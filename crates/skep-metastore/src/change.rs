//! Changes to the catalog, and the file steps that go with those of plain tables.
//!
//! A change is normally part of a [`Commit`](crate::Commit), and touches no file. But a plain table is its files, and
//! the catalog and the file system cannot change together. So there the steps are recorded as an intent in the
//! same database transaction as the change, and are carried out afterwards: by the same transaction, or
//! if it dies, by the next one to lock the object.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use skep_core::{Properties, TableName, TxnId, WriteId};

use crate::{Database, Disposal, FileRecord, LockObject, Partition, Table, TableId};

/// One change to the catalog. One that is given a stored table fails if that has changed since its `version`.
#[derive(Clone, Debug)]
pub enum CatalogChange {
    /// Replaces the properties of the warehouse.
    AlterWarehouse(Properties),
    /// Adds a database.
    CreateDatabase(Database),
    /// Replaces the database of the same name.
    AlterDatabase(Database),
    /// Drops an empty database.
    DropDatabase(String),
    /// Gives a [reserved](crate::CatalogChanges::reserve_table) table its name. Hive's metastore needs no reservation.
    CreateTable(Table),
    /// Replaces the table of the same id. May rename it.
    AlterTable(Table),
    /// As `AlterTable`, for a plain table whose transactional history starts here.
    ConvertTable(Table, ExistingWrites),
    /// Drops a table.
    DropTable(Table, Disposal),
    /// Brings a dropped table back under this name.
    UndropTable(TableId, TableName),
    /// Changes statistics or comments, of a table or else of the named partition. It conflicts with nothing.
    Annotate(TableId, Option<String>, Annotation),
    /// Adds those of the partitions that do not exist.
    AddPartitions(TableId, Vec<Partition>),
    /// Replaces the named partition. May rename one of a plain table.
    AlterPartition(TableId, String, Partition),
    /// Drops the named partitions. In a transactional table, the same commit gives each an empty base.
    DropPartitions {
        /// The table.
        table: TableId,
        /// The partitions.
        names: Vec<String>,
        /// The write id of those bases, if the cleaner must leave the files that they hide.
        spared_below: Option<WriteId>,
    },
}

/// New values for what describes a table without defining it. `None` removes one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotation {
    /// Statistics and the comment, by property.
    pub properties: BTreeMap<String, Option<String>>,
    /// The comments of columns.
    pub comments: BTreeMap<String, Option<String>>,
}

impl Annotation {
    /// What makes `new` of `old`, if they differ in nothing but statistics and comments.
    pub fn between(old: &Table, new: &Table) -> Option<Self> {
        let mut annotation = Self::default();
        for (key, _) in old.properties.iter().chain(new.properties.iter()) {
            let value = new.properties.get(key);
            if (key == "comment" || crate::properties::is_statistic(key)) && old.properties.get(key) != value
            {
                annotation.properties.insert(key.to_owned(), value.map(str::to_owned));
            }
        }
        for (old, new) in old.columns.iter().zip(&new.columns).filter(|(old, new)| old.comment != new.comment)
        {
            annotation.comments.insert(old.field.name.clone(), new.comment.clone());
        }
        let mut annotated = old.clone();
        annotation.apply_to(&mut annotated);
        (annotated == *new).then_some(annotation)
    }

    /// Changes `table`.
    pub fn apply_to(&self, table: &mut Table) {
        self.apply_to_properties(&mut table.properties);
        for column in &mut table.columns {
            if let Some(comment) = self.comments.get(&column.field.name) {
                column.comment.clone_from(comment);
            }
        }
    }

    /// Changes the properties of a table or partition.
    pub fn apply_to_properties(&self, properties: &mut Properties) {
        for (key, value) in &self.properties {
            match value {
                Some(value) => properties.set(key, value),
                None => drop(properties.remove(key)),
            }
        }
    }
}

/// A new table, which claims its directory and may be written before a commit gives it its name.
#[derive(Clone, Debug)]
pub struct Reservation {
    /// The table.
    pub table: Table,
    /// Whether its location is taken, so that it gets a sibling that ends in `.v<id>`.
    pub is_numbered: bool,
    /// Whether an abort removes what is in its directory.
    pub removes_files: bool,
    /// The writes that the directory already holds.
    pub existing: Option<ExistingWrites>,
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
#[serde(default)]
pub struct FileSteps {
    /// The objects whose files these are.
    pub objects: Vec<LockObject>,
    /// The directories whose names the steps take away. They are [contested](crate::Dropped::contested_paths) if
    /// the owner is aborted before it has finished.
    pub vacated: Vec<PathBuf>,
    /// Removed first. A move may then take the name of one.
    pub replaced: Vec<PathBuf>,
    /// Done once those are recorded as removed, in order. A move whose source is gone or whose target exists has
    /// been done.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// Done once the moves are recorded as done.
    pub removals: Vec<PathBuf>,
    /// Directories to remove last, each only if it is empty.
    pub prunings: Vec<PathBuf>,
}

impl FileSteps {
    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.replaced.is_empty()
            && self.moves.is_empty()
            && self.removals.is_empty()
            && self.prunings.is_empty()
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

/// The outcome of changing the catalog at once.
#[derive(Clone, Debug)]
pub struct Applied {
    /// The last table created or altered, as stored.
    pub table: Option<Table>,
    /// The recorded steps, if there were any.
    pub intent: Option<Intent>,
}
