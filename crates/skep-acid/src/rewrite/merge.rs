//! Merges the splits of one bucket in order of row id.
//!
//! A file is opened only when the merge reaches the lowest id that it can hold. Version 2 files do not
//! overlap, so one is read at a time and whole batches pass through. Only version 1 updates interleave.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use skep_core::storage::{self, FileReader, Storage};
use skep_core::{Form, RowId};

use crate::error::Result;
use crate::row_id::RowIds;
use crate::scan::{Output, Read, Split, SplitReader, Table};

/// The rows of some splits with their ids, in order.
pub struct Merge {
    storage: Arc<dyn Storage>,
    table: Table,
    read: Read,
    /// Each file, by a bound on its next row id and a number that breaks ties.
    files: BTreeMap<(RowId, usize), Cursor>,
}

/// A place in one file.
#[derive(Default)]
struct Cursor {
    splits: VecDeque<Split>,
    reader: Option<SplitReader>,
    /// Never empty.
    batch: Option<(RowIds, RecordBatch)>,
}

impl Merge {
    /// Merges `splits`, in which those of one file are together and in order.
    pub fn new(storage: Arc<dyn Storage>, table: Table, columns: usize, splits: Vec<Split>) -> Self {
        let file = |(index, splits): (usize, &[Split])| {
            ((splits[0].lower_bound(), index), Cursor { splits: splits.to_vec().into(), ..Cursor::default() })
        };
        let files = splits.chunk_by(|a, b| a.path() == b.path()).enumerate().map(file).collect();
        let outputs = (0..columns).map(|index| Output::Column(index, Form::Lossless)).chain([Output::RowId]);
        Self { storage, table, read: Read::new(outputs.collect()), files }
    }

    fn next_rows(&mut self) -> Result<Option<(RowIds, RecordBatch)>> {
        while let Some(((bound, index), mut cursor)) = self.files.pop_first() {
            let Some((ids, rows)) = cursor.batch.take() else {
                cursor.batch = self.load(&mut cursor)?;
                if let Some((ids, _)) = &cursor.batch {
                    self.files.insert((ids.get(0).max(bound), index), cursor);
                }
                continue;
            };
            let limit = self.files.first_key_value().map(|((limit, _), _)| *limit);
            let end = match limit.filter(|limit| ids.get(ids.len() - 1) > *limit) {
                Some(limit) => (1..ids.len()).find(|row| ids.get(*row) > limit).unwrap_or(ids.len()),
                None => ids.len(),
            };
            if end < ids.len() {
                cursor.batch = Some((ids.slice(end..ids.len()), rows.slice(end, ids.len() - end)));
            }
            self.files.insert((ids.get(end.min(ids.len() - 1)), index), cursor);
            return Ok(Some((ids.slice(0..end), rows.slice(0, end))));
        }
        Ok(None)
    }

    fn load(&self, cursor: &mut Cursor) -> Result<Option<(RowIds, RecordBatch)>> {
        loop {
            if let Some(mut rows) = cursor.reader.as_mut().and_then(Iterator::next).transpose()? {
                let ids = RowIds::from_array(&rows.remove_column(rows.num_columns() - 1));
                return Ok(Some((ids.expect("a scan gives whole row ids"), rows)));
            }
            let Some(split) = cursor.splits.pop_front() else { return Ok(None) };
            let size = self.storage.open(split.path())?.size();
            let file = Reopened { storage: self.storage.clone(), path: split.path().to_owned(), size };
            cursor.reader = Some(self.table.read_from(Arc::new(file), &split, &self.read)?);
        }
    }
}

impl Iterator for Merge {
    type Item = Result<(RowIds, RecordBatch)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_rows().inspect_err(|_| self.files.clear()).transpose()
    }
}

/// A file that is opened for each read, so that a merge of any width needs one descriptor.
#[derive(Debug)]
struct Reopened {
    storage: Arc<dyn Storage>,
    path: PathBuf,
    size: u64,
}

impl FileReader for Reopened {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> storage::Result<Bytes> {
        self.storage.open(&self.path)?.read(range)
    }
}
