//! Finds the files in a partition that no commit wrote, and that were not there when the table became transactional.
//!
//! By its name alone, `000000_0` beside a base is superseded. But if another program put it there after the
//! compaction, its rows are nowhere else. So the cleaner spares such files, and `skep check` reports them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use skep_acid::{
    DataFile, DirKind, DirName, Item, ItemKind, Layout, State, bucket_of_original, list_files,
    parse_bucket_file,
};
use skep_metastore::{Acid, DirRecord, EXISTING_FILES, FileRecord, LockInfo, LockMode, Table, properties};

use crate::ddl::CONVERTED;
use crate::{Engine, Result};

/// What the metastore knows of one partition's files.
#[derive(Debug)]
pub struct Accounts<'a> {
    engine: &'a Engine,
    table: &'a Table,
    /// The names of the committed files, by their directories.
    committed: BTreeMap<String, BTreeSet<String>>,
    /// The sizes of the files that it was adopted or converted with, by their paths in the partition.
    existing: BTreeMap<PathBuf, u64>,
    /// Whether the table has files from before it was transactional, and no list of them.
    has_unlisted_files: bool,
}

/// Whether Hive's readers of full ACID tables take a file called `name`.
fn has_hives_name(name: &str) -> bool {
    let name = name.strip_suffix("_flush_length").unwrap_or(name);
    parse_bucket_file(name).is_some() || bucket_of_original(name).is_some()
}

impl Engine {
    /// The accounts of a partition, unless the metastore is Hive's, which keeps none.
    pub fn accounts<'a>(&'a self, table: &'a Table, partition: &str) -> Result<Option<Accounts<'a>>> {
        let Some(store) = self.metastore().extension() else { return Ok(None) };
        let mut committed: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let mut existing = BTreeMap::new();
        for DirRecord { name, files } in store.recorded_dirs(table.id, partition)? {
            if name == EXISTING_FILES {
                existing.extend(files.into_iter().map(|file| (PathBuf::from(file.name), file.size)));
            } else {
                committed.entry(name).or_default().extend(files.into_iter().map(|file| file.name));
            }
        }
        let had_files = table.properties.is_true(properties::ADOPTED)
            || self.metastore().latest_view(table.id)?.write_ids.high() >= CONVERTED;
        let has_unlisted_files = had_files && store.recorded_dirs(table.id, EXISTING_FILES)?.is_empty();
        Ok(Some(Accounts { engine: self, table, committed, existing, has_unlisted_files }))
    }

    /// The files in the aborted directory `dir` that no writer of `table` would have made. No record lists the others.
    pub fn strays_in_aborted(&self, table: &Table, dir: &Path) -> Result<Vec<PathBuf>> {
        if table.acid() == Acid::InsertOnly {
            return Ok(Vec::new());
        }
        let files = self.files_below(dir)?.into_iter().filter(|file| file.size > 0).map(|file| file.path);
        Ok(files
            .filter(|path| !has_hives_name(&path.file_name().unwrap_or_default().to_string_lossy()))
            .collect())
    }

    /// The files now in `location`, as the record of what a table was adopted or converted with.
    pub(crate) fn existing_files(&self, location: &Path) -> Result<Vec<FileRecord>> {
        let dir = self.path(location);
        let record = |file: DataFile| FileRecord {
            name: file.path.strip_prefix(&dir).unwrap_or(&file.path).to_string_lossy().into_owned(),
            size: file.size,
            crc32: 0,
            rows: 0,
        };
        Ok(self.files_below(&dir)?.into_iter().map(record).collect())
    }

    /// None, if `path` is gone or is being removed.
    fn files_below(&self, path: &Path) -> Result<Vec<DataFile>> {
        match list_files(&**self.storage(), path) {
            Err(skep_acid::Error::Storage(error)) if error.is_not_found() => Ok(Vec::new()),
            files => Ok(files?),
        }
    }
}

impl Accounts<'_> {
    /// The files at or below `item` that they do not explain. A file of no bytes holds
    /// nothing to lose.
    pub fn strays(&self, layout: &Layout, item: &Item) -> Result<Vec<PathBuf>> {
        let path = layout.partition.join(&item.name);
        match (item.kind, item.state) {
            (ItemKind::Staging(_), _) => return Ok(Vec::new()),
            (_, State::Aborted) => return self.engine.strays_in_aborted(self.table, &path),
            (ItemKind::Directory(dir), State::NotYetVisible) if !self.has_no_writer(dir)? => {
                return Ok(Vec::new());
            }
            _ => {}
        }
        let mut files = self.engine.files_below(&path)?;
        files.retain(|file| file.size > 0 && !self.explains(layout, item, file));
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    /// Whether `dir` has write ids that the table has not given out, and would pass for committed once it has.
    fn has_no_writer(&self, dir: DirName) -> Result<bool> {
        let metastore = self.engine.metastore();
        // A view leaves out the highest write ids while they are open.
        let writes = |lock: &LockInfo| {
            lock.lock.mode > LockMode::SharedRead
                && lock.lock.object.table_name().as_ref() == Some(&self.table.name)
        };
        Ok(dir.compaction.is_none()
            && !metastore.locks()?.iter().any(writes)
            && dir.min > metastore.latest_view(self.table.id)?.write_ids.high())
    }

    fn explains(&self, layout: &Layout, item: &Item, file: &DataFile) -> bool {
        let path = file.path.strip_prefix(&layout.partition).unwrap_or(&file.path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(committed) = self.committed.get(&item.name) else {
            let could_be_data = self.table.acid() == Acid::InsertOnly || has_hives_name(&name);
            return self.existing.get(path) == Some(&file.size) || self.has_unlisted_files && could_be_data;
        };
        // A stream's files outgrow its commits, and Hive leaves its earlier attempts at a bucket.
        let is_stream = |dir: DirName| {
            let is_batch = dir.statement.is_none() || committed.is_empty();
            dir.kind == DirKind::Delta && dir.compaction.is_none() && is_batch
        };
        let is_streamed = item.directory().is_some_and(is_stream) && has_hives_name(&name);
        let is_attempt = || {
            let bucket = |name: &str| {
                parse_bucket_file(name.rsplit('/').next()?).filter(|(_, attempt)| attempt.is_some())
            };
            bucket(&name).is_some_and(|own| {
                committed.iter().filter_map(|name| bucket(name)).any(|last| last.0 == own.0 && last.1 > own.1)
            })
        };
        let inner = path.strip_prefix(&item.name).unwrap_or(path);
        committed.contains(&*inner.to_string_lossy()) || is_streamed || is_attempt()
    }

    /// Whether the entry called `name` was there when the table became transactional.
    pub fn existed(&self, name: &str) -> bool {
        let mut from_there = self.existing.range(PathBuf::from(name)..);
        from_there.next().is_some_and(|(path, _)| path.starts_with(name))
    }
}
