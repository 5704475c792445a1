//! Reads tables and their partitions' directories, no more of them than a page shows.

use skep_acid::{DirKind, Layout, Snapshot};
use skep_metastore::{Acid, Partition, PartitionFilter, Table};
use skep_txn::{Engine, ReadView};

use crate::error::{Error, Result};
use crate::paging::{Paging, Selection};
use crate::picture::Picture;
use crate::units;

/// Besides its bases, so many of a partition's newest directories have their sizes measured.
const MEASURED_DIRECTORIES: usize = 200;

/// A table, with some of its partitions.
pub(crate) struct TableCard {
    pub table: Table,
    pub partitions: Vec<PartitionRow>,
    pub paging: Paging,
}

pub(crate) struct PartitionRow {
    pub name: String,
    /// One partition that cannot be read must not hide the others.
    pub picture: Result<Picture>,
}

/// Every table, by database and name.
pub(crate) fn all(engine: &Engine) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    for database in engine.metastore().databases()? {
        match engine.metastore().tables(&database.name) {
            Err(skep_metastore::Error::NoSuchDatabase(_)) => {}
            found => tables.extend(found?.into_iter().filter(|table| !table.is_view())),
        }
    }
    Ok(tables)
}

fn snapshot(engine: &Engine, table: &Table) -> Result<Snapshot> {
    Ok(ReadView::from(engine.metastore().latest_view(table.id)?).into())
}

fn picture(engine: &Engine, table: &Table, partition: &Partition, seen: &Snapshot) -> Result<Picture> {
    let (storage, dir) = (&**engine.storage(), engine.partition_dir(table, partition));
    let mut layout = match Layout::read(storage, &dir, seen) {
        // No lock is held, so a compaction and its cleaning may have come since the snapshot.
        Err(skep_acid::Error::HistoryGone { .. }) => Layout::read(storage, &dir, &snapshot(engine, table)?),
        layout => layout,
    }?;
    // The picture is of the directories that Hive sees.
    layout.items.retain(|item| item.published().is_none_or(|dir| !dir.is_history));
    let mut items = Vec::new();
    for (place, item) in layout.items.iter().enumerate() {
        let is_base = item.directory().is_some_and(|name| name.kind == DirKind::Base);
        let is_measured = is_base || layout.items.len() - place <= MEASURED_DIRECTORIES;
        items.push((item, is_measured.then(|| layout.size_of(storage, item)).transpose()?));
    }
    Ok(Picture::new(&items))
}

impl TableCard {
    /// `table` with a page of `size` partitions. They run from the last name down, as that is often the newest.
    pub fn read(engine: &Engine, table: Table, selection: &Selection, size: usize) -> Result<Self> {
        let read = || {
            let mut all = engine.metastore().partitions(table.id, &PartitionFilter::All)?;
            all.reverse();
            let (shown, paging) = selection.of(all, size, |partition| partition.name.clone());
            let seen = table.is_transactional().then(|| snapshot(engine, &table)).transpose()?;
            let row = |partition: Partition| {
                Some(PartitionRow {
                    picture: picture(engine, &table, &partition, seen.as_ref()?),
                    name: partition.name,
                })
            };
            Ok((shown.into_iter().filter_map(row).collect(), paging))
        };
        match read() {
            Ok((partitions, paging)) => Ok(Self { table, partitions, paging }),
            Err(Error::Metastore(skep_metastore::Error::TableDropped(_))) => {
                Err(Error::NoSuchTable(table.name))
            }
            Err(error) => Err(error),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self.table.acid() {
            Acid::Full => "full ACID",
            Acid::InsertOnly => "insert-only",
            Acid::Plain => "not transactional",
        }
    }

    pub fn comment(&self) -> Option<String> {
        self.table.properties.get("comment").map(units::clipped)
    }

    pub fn partition_count(&self) -> Option<String> {
        self.table.is_partitioned().then(|| units::counted(self.paging.found, "partition"))
    }
}
