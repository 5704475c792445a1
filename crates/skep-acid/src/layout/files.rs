//! The data files inside bases, deltas and directories of originals.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_core::BucketId;
use skep_core::storage::{Storage, StorageError, is_hidden};

use super::names::{SIDE_FILE_SUFFIX, bucket_of_original, parse_bucket_file};
use super::{DirKind, DirName, Item, Layout, State};
use crate::error::{Error, Result};

/// Whether `file` lies right in a base or delta.
pub fn is_in_delta(file: &Path) -> bool {
    file.parent().and_then(Path::file_name).and_then(|dir| DirName::parse(dir.to_str()?)).is_some()
}

/// A file of any format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
}

/// The file at `path`, or those anywhere below it that are not hidden, sorted by their paths as text.
pub fn list_files(storage: &dyn Storage, path: &Path) -> Result<Vec<DataFile>> {
    list_all(storage, vec![(path.to_owned(), None)])
}

/// As [`list_files`], for one base, delta or directory of plain files. Fails if it has a base or delta within it, as
/// overlapping compactions of Hive 3 leave.
pub fn list_rows(storage: &dyn Storage, path: &Path) -> Result<Vec<DataFile>> {
    unless_nested(path, list_files(storage, path)?)
}

fn unless_nested(top: &Path, files: Vec<DataFile>) -> Result<Vec<DataFile>> {
    match files.iter().find_map(|file| enclosing_delta(&file.path, top)) {
        Some(inner) => Err(Error::Nested(inner.to_owned())),
        None => Ok(files),
    }
}

/// The base or delta below `top` that `file` lies in, at any depth.
pub fn enclosing_delta<'a>(file: &'a Path, top: &Path) -> Option<&'a Path> {
    let mut dirs = file.ancestors().skip(1).take_while(|dir| dir.starts_with(top) && *dir != top);
    dirs.find(|dir| DirName::parse(&file_name(dir)).is_some())
}

/// The files at or below the `pending` paths. One that comes with a size is known to be a file.
fn list_all(storage: &dyn Storage, mut pending: Vec<(PathBuf, Option<u64>)>) -> Result<Vec<DataFile>> {
    let mut files = Vec::new();
    while let Some((path, size)) = pending.pop() {
        if let Some(size) = size {
            files.push(DataFile { path, size });
            continue;
        }
        let missing = || StorageError::of("examine", &path)(io::ErrorKind::NotFound.into());
        let status = storage.status(&path)?.ok_or_else(missing)?;
        if status.is_dir {
            let visible =
                storage.list_with_sizes(&path)?.into_iter().filter(|(entry, _)| !is_hidden(&entry.name));
            pending.extend(visible.map(|(entry, size)| (path.join(entry.name), size)));
        } else {
            files.push(DataFile { path, size: status.size });
        }
    }
    files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    Ok(files)
}

impl Layout {
    /// The files with rows in the live originals, base and deltas: all that an insert-only table's scan reads.
    pub fn data_files(&self, storage: &dyn Storage) -> Result<Vec<DataFile>> {
        let mut files = Vec::new();
        for item in self.in_state(State::Live) {
            let path = self.partition.join(&item.name);
            if item.directory().is_some_and(|dir| dir.kind == DirKind::DeleteDelta) {
                return Err(Error::UnknownName { path, expected: "a directory of an insert-only table" });
            }
            files.extend(list_rows(storage, &path)?.into_iter().filter(|file| file.size > 0));
        }
        Ok(files)
    }

    /// The bytes of data in `item`: 0 if it has just been removed.
    pub fn size_of(&self, storage: &dyn Storage, item: &Item) -> Result<u64> {
        match list_files(storage, &self.partition.join(&item.name)) {
            Err(Error::Storage(error)) if error.is_not_found() => Ok(0),
            files => Ok(files?.iter().map(|file| file.size).sum()),
        }
    }
}

/// An ORC file of a full ACID table that is not empty.
#[derive(Clone, Debug)]
pub struct BucketFile {
    pub path: PathBuf,
    /// How much of it to read.
    pub length: u64,
    pub bucket: BucketId,
    /// Whether it is named as a plain file is.
    pub may_be_plain: bool,
}

/// The files of a base or delta, and whether a streaming writer has left a side file among them.
pub fn bucket_files(storage: &dyn Storage, dir: &Path) -> Result<(Vec<BucketFile>, bool)> {
    // Side files are read first: one that goes missing in between leaves a complete file.
    let (mut flushed, mut paths) = (BTreeMap::new(), Vec::new());
    let entries = storage.list_with_sizes(dir)?;
    // A file that was still growing when it was listed may be longer by now.
    let settled = !entries.iter().any(|(entry, _)| entry.name.ends_with(SIDE_FILE_SUFFIX));
    for (entry, size) in entries.into_iter().filter(|(entry, _)| !is_hidden(&entry.name)) {
        match entry.name.strip_suffix(SIDE_FILE_SUFFIX).map(|data| dir.join(data)) {
            Some(data) => flushed.extend(flushed_length(storage, &data)?.map(|length| (data, length))),
            None => paths.push((dir.join(entry.name), size.filter(|_| settled))),
        }
    }
    let (mut files, mut attempts) = (Vec::new(), BTreeMap::new());
    for DataFile { path, size } in unless_nested(dir, list_all(storage, paths)?)? {
        let length = flushed.get(&path).copied().unwrap_or(size);
        match parse_bucket_file(&file_name(&path)) {
            _ if length == 0 => {}
            Some((bucket, attempt)) => {
                // Attempts at one task write the same rows, and the last is the one that finished.
                let task =
                    attempts.entry((path.parent().map(Path::to_owned), bucket)).or_insert_with(BTreeMap::new);
                task.insert(attempt, BucketFile { path, length, bucket, may_be_plain: false });
            }
            None => files.push(plain(DataFile { path, size }, "bucket_00000 or 000000_0 is")?),
        }
    }
    files.extend(attempts.into_values().filter_map(|task| task.into_values().next_back()));
    Ok((files, !flushed.is_empty()))
}

/// The original files at or below `names`, in the order that numbers their rows.
pub fn original_files<'a>(
    storage: &dyn Storage,
    partition: &Path,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<BucketFile>> {
    let files = list_all(storage, names.into_iter().map(|name| (partition.join(name), None)).collect())?;
    unless_nested(partition, files)?
        .into_iter()
        .filter(|file| file.size > 0)
        .map(|file| plain(file, "000000_0 or 000000_0_copy_1 is"))
        .collect()
}

fn plain(DataFile { path, size }: DataFile, expected: &'static str) -> Result<BucketFile> {
    match bucket_of_original(&file_name(&path)) {
        Some(bucket) => Ok(BucketFile { path, length: size, bucket, may_be_plain: true }),
        None => Err(Error::UnknownName { path, expected }),
    }
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The last whole length in the side file of `data`, if it has one.
pub fn flushed_length(storage: &dyn Storage, data: &Path) -> Result<Option<u64>> {
    let mut side = data.as_os_str().to_owned();
    side.push(SIDE_FILE_SUFFIX);
    match storage.read(Path::new(&side)) {
        Err(error) if error.is_not_found() => Ok(None),
        lengths => Ok(Some(lengths?.as_chunks().0.last().map_or(0, |length| u64::from_be_bytes(*length)))),
    }
}
