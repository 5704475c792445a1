//! Compares a partition's files with the commits that wrote them.
//!
//! The layout alone cannot tell a lost delta, or a file cut to nothing, from a write that never was: Hive
//! would just return fewer rows. The commit records can. They know nothing of adopted files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skep_acid::{DirKind, DirName, Layout, Snapshot, flushed_length};
use skep_core::storage::{self, FileReader};
use skep_metastore::{DirRecord, FileRecord, Partition, RecordedDirs, Table};

use crate::{Engine, Error, Result};

/// Whether `live` explains why `absent` is not read: it is a later compaction of some of the same writes, or
/// one of the inputs that `absent` was compacted from.
fn stands_in(live: DirName, absent: DirName) -> bool {
    let reaches = |one: DirName, other: DirName| one.kind == DirKind::Base || one.min <= other.max;
    // A delta and its delete delta need each other. One job may write several pairs, merging them in runs.
    let pair = |name: DirName| (name.min, name.max, name.compaction);
    let rewritten = live.kind == DirKind::Base || pair(live) != pair(absent);
    match (live.kind, absent.kind) {
        // An older base cannot stand in for an overwrite.
        (_, DirKind::Base) if absent.compaction.is_none() => {
            live.kind == DirKind::Base && live.max >= absent.max
        }
        _ => rewritten && reaches(live, absent) && reaches(absent, live),
    }
}

/// A file that a snapshot needs, as it was committed.
struct Needed {
    /// Its base or delta.
    directory: String,
    path: PathBuf,
    record: FileRecord,
    /// Whether it may have grown since.
    streamed: bool,
}

/// Whether `file` is the empty one of a base below which nothing is read. The cleaner removes such a base with its
/// dropped partition, which may be made again before the record has gone too.
fn hides_nothing(file: &Needed, layout: &Layout) -> bool {
    let FileRecord { name, size, rows, .. } = &file.record;
    // Only the rows of events are always counted.
    let is_empty = *size == 0 || (*rows == 0 && skep_acid::parse_bucket_file(name).is_some());
    let Some(base) = DirName::parse(&file.directory).filter(|dir| is_empty && dir.kind == DirKind::Base)
    else {
        return false;
    };
    layout.originals().next().is_none() && layout.live().all(|(_, live)| live == base || live.min > base.max)
}

/// The first bytes of a file.
#[derive(Debug)]
struct Start(Arc<dyn FileReader>, u64);

impl FileReader for Start {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn size(&self) -> u64 {
        self.1
    }

    fn read(&self, range: Range<u64>) -> storage::Result<bytes::Bytes> {
        self.0.read(range)
    }
}

impl Engine {
    /// Fails, naming the file, if one that `snapshot` needs is missing or is not the size that was committed.
    /// `layout` is the partition as that snapshot sees it.
    pub fn verify_files(
        &self,
        table: &Table,
        partition: &Partition,
        snapshot: &Snapshot,
        layout: &Layout,
    ) -> Result<()> {
        self.needed_files(table, partition, snapshot, layout)?
            .iter()
            .try_for_each(|file| self.verify_size(file))
    }

    /// The commit records of some `partitions`. Ask for them after listing their files.
    pub fn records_of(&self, table: &Table, partitions: &[String]) -> Result<RecordedDirs> {
        let Some(extension) = self.metastore().extension() else { return Ok(RecordedDirs::new()) };
        Ok(extension.recorded_dirs_of(table.id, partitions)?)
    }

    /// As [`verify_files`](Self::verify_files), with the partition's [records](Self::records_of) at hand.
    pub fn verify_against(&self, records: &[DirRecord], snapshot: &Snapshot, layout: &Layout) -> Result<()> {
        needed(committed(records, &layout.partition), snapshot, layout)
            .iter()
            .try_for_each(|file| self.verify_size(file))
    }

    /// As [`verify_files`](Self::verify_files), but it reads each file for its checksum, and gives every verdict.
    pub fn check_files(
        &self,
        table: &Table,
        partition: &Partition,
        snapshot: &Snapshot,
        layout: &Layout,
    ) -> Result<Vec<Result<()>>> {
        Ok(self
            .needed_files(table, partition, snapshot, layout)?
            .iter()
            .map(|file| self.verify_checksum(file))
            .collect())
    }

    /// As [`check_files`](Self::check_files), for those that a `past` snapshot needs and the `present` one does not.
    pub fn check_history(
        &self,
        table: &Table,
        partition: &Partition,
        past: (&Snapshot, &Layout),
        present: (&Snapshot, &Layout),
    ) -> Result<Vec<Result<()>>> {
        let checked = self.needed_files(table, partition, present.0, present.1)?;
        let checked: BTreeSet<_> = checked.into_iter().map(|file| file.path).collect();
        let needed = self.needed_files(table, partition, past.0, past.1)?;
        Ok(needed
            .iter()
            .filter(|file| !checked.contains(&file.path))
            .map(|file| self.verify_checksum(file))
            .collect())
    }

    /// Fails, naming the file, unless those committed in the `directories` of the partition in `dir` have their
    /// checksums. `is_verified` is asked before each is read, and may fail too.
    pub fn verify_checksums<E: From<Error>>(
        &self,
        (table, partition): (&Table, &str),
        dir: &Path,
        directories: &BTreeSet<&str>,
        is_verified: impl Fn(&Path, &FileRecord) -> std::result::Result<bool, E>,
    ) -> std::result::Result<(), E> {
        for file in self.committed_files(table, partition, dir)? {
            if directories.contains(file.directory.as_str()) && !is_verified(&file.path, &file.record)? {
                self.verify_checksum(&file)?;
            }
        }
        Ok(())
    }

    fn verify_checksum(&self, file: &Needed) -> Result<()> {
        self.verify_size(file)?;
        let found = Start(self.storage().open(&file.path)?, file.record.size).crc32()?;
        if found == file.record.crc32 { Ok(()) } else { Err(Error::FileAltered(file.path.clone())) }
    }

    fn verify_size(&self, Needed { path, record, streamed, .. }: &Needed) -> Result<()> {
        let mut size = self.storage().status(path)?.ok_or_else(|| Error::FileMissing(path.clone()))?.size;
        if *streamed {
            // It is read only as far as its side file says.
            size = flushed_length(&**self.storage(), path)?.map_or(size, |end| end.min(size));
        }
        if size < record.size || (size > record.size && !streamed) {
            return Err(Error::FileResized { path: path.clone(), size, committed: record.size });
        }
        Ok(())
    }

    fn needed_files(
        &self,
        table: &Table,
        partition: &Partition,
        snapshot: &Snapshot,
        layout: &Layout,
    ) -> Result<Vec<Needed>> {
        Ok(needed(self.committed_files(table, &partition.name, &layout.partition)?, snapshot, layout))
    }

    fn committed_files(&self, table: &Table, partition: &str, dir: &Path) -> Result<Vec<Needed>> {
        let records = self.records_of(table, &[partition.to_owned()])?.remove(partition).unwrap_or_default();
        Ok(committed(&records, dir))
    }
}

/// Those of a partition's committed `files` that `snapshot` needs.
fn needed(mut files: Vec<Needed>, snapshot: &Snapshot, layout: &Layout) -> Vec<Needed> {
    let live: BTreeMap<_, _> = layout.live().collect();
    let is_needed = |directory: &str| {
        let Some(name) = DirName::parse_any(directory) else { return false };
        if name.is_history {
            return snapshot.reads_later(name);
        }
        let is_later_base = name.kind == DirKind::Base && snapshot.reads_later(name);
        let visible = (is_later_base || snapshot.write_ids.any_valid(name.min, name.max))
            && name.compaction.is_none_or(|txn| snapshot.compactions.contains(txn));
        live.contains_key(directory) || visible && !live.values().any(|live| stands_in(*live, name))
    };
    files.retain(|file| is_needed(&file.directory) && !hides_nothing(file, layout));
    files
}

/// The files of the partition in `dir` that have a record, superseded ones too.
fn committed(records: &[DirRecord], dir: &Path) -> Vec<Needed> {
    // Each commit of a streaming batch records its delta again, with all the files that it then has.
    let latest: BTreeMap<_, _> = records.iter().cloned().map(|record| (record.name, record.files)).collect();
    let mut committed = Vec::new();
    for (directory, files) in latest {
        let Some(name) = DirName::parse_any(&directory) else { continue };
        committed.extend(files.into_iter().map(|record| Needed {
            path: dir.join(&directory).join(&record.name),
            directory: directory.clone(),
            record,
            streamed: name.may_be_streamed(),
        }));
    }
    committed
}
