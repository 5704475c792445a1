//! One partition's part of a write.

use std::path::PathBuf;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Int32Type, Int64Type};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_acid::{DeltaWriter, Published, RowIdSet, Staging, WrittenFile};
use skep_core::storage::is_remote;
use skep_core::{BucketId, WriteId};
use skep_orc::FileSummary;
use skep_txn::StagedFile;

use super::FileSet;
use crate::Result;

pub(super) enum Writer {
    /// A writer of events, and the partition's directory.
    Events(Box<DeltaWriter>, PathBuf),
    Files(Box<FileSet>, Option<Staging>),
}

/// The writer of one partition.
pub struct Part {
    pub(super) writer: Writer,
    /// The rows that a `MERGE` has matched.
    matched: Mutex<RowIdSet>,
}

/// A finished part.
pub enum Written {
    /// The directories of a transactional table, which count once they are committed.
    Published(Published),
    /// The files of a plain table, which are yet to be moved in.
    Staged(Vec<StagedFile>),
}

/// What one executor's stream adds to a part.
#[derive(Serialize, Deserialize)]
pub(super) struct Share {
    /// Complete and synced.
    files: Vec<(BucketId, PathBuf, FileSummary)>,
    deleted: RowIdSet,
    pub matched: RowIdSet,
}

impl Part {
    pub(super) fn new(writer: Writer) -> Self {
        Self { writer, matched: Mutex::default() }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        match &self.writer {
            Writer::Events(writer, _) => writer.buffered_bytes(),
            Writer::Files(files, _) => files.buffered_bytes(),
        }
    }

    pub(super) fn is_remote(&self) -> bool {
        match &self.writer {
            Writer::Events(_, dir) => is_remote(dir),
            Writer::Files(files, _) => is_remote(files.dir()),
        }
    }

    pub(super) fn flush(&self) -> Result<()> {
        match &self.writer {
            Writer::Events(writer, _) => Ok(writer.flush()?),
            Writer::Files(files, _) => files.flush(),
        }
    }

    /// Notes the matched `row_ids`, and says whether all are new.
    pub(super) fn match_once(&self, row_ids: &dyn Array) -> bool {
        let (ids, mut matched) = (row_ids.as_struct(), self.matched.lock());
        let (writes, rows) =
            (ids.column(0).as_primitive::<Int64Type>(), ids.column(2).as_primitive::<Int64Type>());
        let buckets = ids.column(1).as_primitive::<Int32Type>();
        (0..ids.len()).filter(|row| ids.is_valid(*row)).all(|row| {
            matched
                .entry((WriteId(writes.value(row)), buckets.value(row)))
                .or_default()
                .insert(rows.value(row) as u64)
        })
    }

    /// Completes and syncs its files.
    pub fn finish(self) -> Result<Written> {
        Ok(match self.writer {
            Writer::Events(writer, _) => Written::Published(writer.publish()?),
            Writer::Files(files, Some(staging)) => Written::Published(files.publish(staging)?),
            Writer::Files(files, None) => {
                Written::Staged(files.finish()?.into_iter().map(|finished| finished.file).collect())
            }
        })
    }

    /// As [`match_once`](Self::match_once), for the rows that an executor matched.
    pub(super) fn match_all_once(&self, rows: &RowIdSet) -> bool {
        let mut matched = self.matched.lock();
        rows.iter().all(|(key, rows)| {
            let known = matched.entry(*key).or_default();
            let are_new = known.is_disjoint(rows);
            *known |= rows;
            are_new
        })
    }

    /// Completes an executor's files, for the coordinator to [take in](Self::take_in).
    pub(super) fn hand_over(self) -> Result<Share> {
        let (files, deleted) = match self.writer {
            Writer::Events(writer, dir) => {
                let (deleted, published) = (writer.take_deletes(), writer.publish()?);
                let loose = |WrittenFile { directory, name, size, crc32, rows }| {
                    let number = name.rsplit('_').next().and_then(|number| number.parse().ok());
                    let bucket = BucketId(number.expect("a file of events is named for its bucket"));
                    (bucket, dir.join(directory.to_string()).join(name), FileSummary { size, rows, crc32 })
                };
                (published.files.into_iter().map(loose).collect(), deleted)
            }
            Writer::Files(files, _) => {
                let finished = files.finish()?.into_iter();
                (
                    finished.map(|each| (each.file.bucket, each.file.path, each.summary)).collect(),
                    RowIdSet::new(),
                )
            }
        };
        Ok(Share { files, deleted, matched: self.matched.into_inner() })
    }

    /// Moves the files of `share` in, and gives the number of rows that it is the first to delete.
    pub(super) fn take_in(&self, share: Share) -> Result<u64> {
        let mut moves = share.files.into_iter();
        match &self.writer {
            Writer::Events(writer, _) => {
                moves.try_for_each(|(bucket, path, summary)| writer.adopt(bucket, &path, summary))?;
                Ok(writer.delete_all(&share.deleted))
            }
            Writer::Files(files, _) => {
                moves.try_for_each(|(bucket, path, summary)| files.adopt(bucket, &path, summary)).map(|()| 0)
            }
        }
    }
}
