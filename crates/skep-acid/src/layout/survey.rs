//! Learns about a table from its directory alone, to adopt it or to read it with no metastore.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use skep_core::storage::{Storage, is_hidden};
use skep_core::{Field, TxnId, WriteId, partition};
use skep_orc::Tail;

use super::{BucketFile, DirKind, Item, ItemKind, Layout, Listing, bucket_files, original_files};
use crate::error::Result;
use crate::{Pruning, Snapshot, Table, events};

/// What adopting a partition must take account of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// The highest write id in any name, or 0.
    pub highest_write_id: WriteId,
    /// The transactions in the `_v` suffixes of complete directories.
    pub compactions: BTreeSet<TxnId>,
    /// Whether a live delta is of ACID version 1. Always false if the files were not opened.
    pub version_1: bool,
}

/// Surveys one partition. For a `full_acid` table it also reads every live file's footer, and so fails on
/// any that a scan would refuse.
pub fn survey(storage: &Arc<dyn Storage>, partition: &Path, full_acid: bool) -> Result<Survey> {
    let (listing, snapshot) = (Listing::read(&**storage, partition)?, Snapshot::all());
    let layout = Layout::choose(&listing, &snapshot)?;
    let write_id = |item: &Item| match item.kind {
        ItemKind::Directory(dir) | ItemKind::History(dir) | ItemKind::Staging(dir) => dir.max,
        ItemKind::Original { .. } => WriteId(0),
    };
    let table = Table::new(storage.clone(), Vec::new());
    Ok(Survey {
        highest_write_id: layout.items.iter().map(write_id).fold(WriteId(0), Ord::max),
        compactions: layout.items.iter().filter_map(|item| item.directory()?.compaction).collect(),
        version_1: full_acid && table.plan_layout(&layout, &snapshot, &Pruning::default())?.version_1,
    })
}

/// The paths, such as `year=2024/city=Oslo`, of the deepest `key=value` directories below `table`, sorted.
/// If there are none, the only path is `""`.
pub fn find_partitions(storage: &dyn Storage, table: &Path) -> Result<Vec<String>> {
    let (mut found, mut pending) = (Vec::new(), vec![String::new()]);
    while let Some(name) = pending.pop() {
        let entries = storage.list(&table.join(&name))?.into_iter();
        let below: Vec<_> = entries
            .filter(|entry| {
                entry.is_dir && !is_hidden(&entry.name) && partition::parse(&entry.name).is_some()
            })
            .map(|entry| if name.is_empty() { entry.name } else { format!("{name}/{}", entry.name) })
            .collect();
        if below.is_empty() {
            found.push(name);
        }
        pending.extend(below);
    }
    found.sort();
    Ok(found)
}

/// The columns of the newest live ORC file in `partition`, or `None` if it has no file. Since columns are
/// only ever added or widened, these can read the older files too.
pub fn infer_columns(
    storage: &dyn Storage,
    partition: &Path,
    snapshot: &Snapshot,
) -> Result<Option<Vec<Field>>> {
    let layout = Layout::read(storage, partition, snapshot)?;
    let columns_of = |files: Vec<BucketFile>| -> Result<_> {
        let Some(file) = files.last() else { return Ok(None) };
        let tail = Tail::read(&storage.open(&file.path)?, Some(file.length))?;
        Ok(Some(events::row_fields(&tail).map_or_else(|| tail.fields(), <[Field]>::to_vec)))
    };
    let newest_in = |deletes: bool| -> Result<_> {
        let dirs: Vec<_> =
            layout.live().filter(|(_, dir)| (dir.kind == DirKind::DeleteDelta) == deletes).collect();
        let mut found =
            dirs.iter().rev().map(|(name, _)| columns_of(bucket_files(storage, &partition.join(name))?.0));
        found.find_map(Result::transpose).transpose()
    };
    if let Some(columns) = newest_in(false)? {
        return Ok(Some(columns));
    }
    match columns_of(original_files(storage, partition, layout.originals().map(|item| item.name.as_str()))?)?
    {
        None => newest_in(true),
        found => Ok(found),
    }
}
