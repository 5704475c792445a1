//! Gives each partition of a write its writer, keeps their memory in bounds, and publishes them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{and, filter, filter_record_batch, is_not_null, not, or};
use parking_lot::Mutex;
use skep_acid::{DeltaWriter, DirName, Staging, WriteKind, WriteSpec};
use skep_core::{BucketId, map_in_parallel};
use skep_metastore::{Acid, StorageFormat, Table};
use skep_txn::Output;

use super::part::{Part, Share, Writer};
use super::{FileSet, Rules, bucketing};
use crate::runner::Runner;
use crate::scan::REQUESTS_AT_ONCE;
use crate::{Error, Result};

/// The memory that a write's files may buffer together, unless `skep.memory.limit` allows less.
const BUFFER_BYTES: usize = 192 << 20;

/// Where a write's files go until they are published.
pub enum Destination {
    /// Bases or deltas that these ids name.
    Transactional(Output, WriteKind),
    /// This staging directory.
    Plain(PathBuf),
}

/// Gives the directory and the format of each partition of some names. They need not exist.
pub type Locate = Box<dyn Fn(&[String]) -> Result<Vec<(PathBuf, StorageFormat)>> + Send + Sync>;

/// What a write has done so far.
#[derive(Default)]
pub struct Counts {
    /// The rows inserted.
    pub inserted: AtomicU64,
    /// The rows deleted.
    pub deleted: AtomicU64,
    /// The inserted rows that replace no row.
    pub new: AtomicU64,
}

/// What all the streams of one write share.
pub struct Sink {
    /// The statement that writes.
    pub runner: Runner,
    /// Finds the partitions.
    pub locate: Locate,
    /// The table that is written.
    pub table: Table,
    /// What every row must pass.
    pub rules: Arc<Rules>,
    /// Where the files go.
    pub destination: Destination,
    /// Whether a row that is matched twice is an error.
    pub checks_cardinality: bool,
    /// Whether it takes one stream of many, whose files must bear its number however small they are.
    pub is_one_stream: bool,
    /// The partitions that have been written to, by name.
    pub parts: Mutex<BTreeMap<String, Arc<Part>>>,
    /// What it has done so far.
    pub counts: Counts,
}

impl Sink {
    /// The partition `name`, which need not exist.
    pub fn part(&self, name: &str) -> Result<Arc<Part>> {
        Ok(self.parts_named(&[name.to_owned()])?.remove(0))
    }

    /// The partitions `names`, which are looked for all at once.
    pub fn parts_named(&self, names: &[String]) -> Result<Vec<Arc<Part>>> {
        let mut parts = self.parts.lock();
        let new: BTreeSet<_> = names.iter().filter(|name| !parts.contains_key(*name)).cloned().collect();
        let limit = self.runner.settings.max_dynamic_partitions;
        if limit > 0 && parts.len() + new.len() > limit {
            return Err(Error::refused(
                "write",
                &self.table.name,
                format!("the statement writes more than hive.exec.max.dynamic.partitions={limit} partitions"),
            ));
        }
        if !new.is_empty() {
            let new = Vec::from_iter(new);
            for (name, (dir, format)) in new.iter().zip((self.locate)(&new)?) {
                let part = self.new_part(parts.len(), dir, format)?;
                parts.insert(name.clone(), Arc::new(part));
            }
        }
        Ok(names.iter().map(|name| parts[name].clone()).collect())
    }

    /// The part of this `number`, for the partition in `dir`.
    fn new_part(&self, number: usize, dir: PathBuf, format: StorageFormat) -> Result<Part> {
        let table = &self.table;
        let files = |dir: &Path| FileSet::new(&self.runner, dir, table, &format).map(Box::new);
        let writer = match self.destination {
            Destination::Plain(ref staging) => Writer::Files(files(&staging.join(number.to_string()))?, None),
            Destination::Transactional(Output { write_id, statement }, kind)
                if table.acid() == Acid::Full =>
            {
                let (properties, bucketing) = (table.properties.clone(), bucketing(table)?);
                let spec = WriteSpec {
                    partition: dir.clone(),
                    columns: table.fields(),
                    properties,
                    bucketing,
                    write_id,
                    statement,
                    kind,
                };
                Writer::Events(Box::new(DeltaWriter::new(self.runner.storage.clone(), spec)?), dir)
            }
            Destination::Transactional(Output { write_id, statement }, kind) => {
                let name = if kind == WriteKind::Base {
                    DirName::base(write_id)
                } else {
                    DirName::delta(write_id, statement)
                };
                let staging = Staging::create(self.runner.storage.clone(), &dir, name)?;
                Writer::Files(files(staging.path())?, Some(staging))
            }
        };
        Ok(Part::new(writer))
    }

    /// Takes rows that all belong in `part`. They have the columns of a [`skep_binder::Write`].
    pub fn write(&self, part: &Part, rows: &RecordBatch, writer: BucketId) -> Result<()> {
        let width = self.table.columns.len() + self.table.partition_columns.len();
        let ([row_ids, deletes, inserts], Writer::Events(events, _)) =
            (&rows.columns()[width..], &part.writer)
        else {
            self.counts.new.fetch_add(rows.num_rows() as u64, Relaxed);
            return self.insert(part, rows, writer);
        };
        let (deletes, inserts) = (deletes.as_boolean(), inserts.as_boolean());
        // A row that is inserted and not deleted is new, or is the second half of a move.
        if self.checks_cardinality && !part.match_once(&filter(row_ids, &or(deletes, &not(inserts)?)?)?) {
            return Err(Error::Cardinality(self.table.name.clone()));
        }
        self.counts.deleted.fetch_add(events.delete(&filter(row_ids, deletes)?)?, Relaxed);
        self.counts.new.fetch_add(and(inserts, &not(&is_not_null(row_ids)?)?)?.true_count() as u64, Relaxed);
        self.insert(part, &filter_record_batch(rows, inserts)?, writer)
    }

    fn insert(&self, part: &Part, rows: &RecordBatch, writer: BucketId) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.rules.test(rows)?;
        self.counts.inserted.fetch_add(rows.num_rows() as u64, Relaxed);
        let stored = rows.project(&Vec::from_iter(0..self.table.columns.len()))?;
        match (&part.writer, self.is_one_stream && self.table.bucketing.is_none()) {
            (Writer::Events(events, _), false) => Ok(events.insert(&stored, writer)?),
            (Writer::Events(events, _), true) => Ok(events.insert_into(writer, stored)?),
            (Writer::Files(files, _), false) => files.write(&stored, writer),
            (Writer::Files(files, _), true) => files.write_to(writer, &stored),
        }
    }

    /// Takes what an executor wrote for the partition `name`.
    pub(super) fn take_in(&self, name: &str, share: Share) -> Result<()> {
        let part = self.part(name)?;
        if !part.match_all_once(&share.matched) {
            return Err(Error::Cardinality(self.table.name.clone()));
        }
        self.counts.deleted.fetch_add(part.take_in(share)?, Relaxed);
        Ok(())
    }

    /// Adds a copy of the file `source` to `part`, which is not of a full ACID table.
    pub fn copy(&self, part: &Part, source: &Path, rows: u64) -> Result<()> {
        let Writer::Files(files, _) = &part.writer else { unreachable!("events are never copied") };
        self.counts.inserted.fetch_add(rows, Relaxed);
        self.counts.new.fetch_add(rows, Relaxed);
        files.copy(source, rows)
    }

    pub(super) fn buffer_limit(&self) -> usize {
        self.runner.settings.memory_limit.map_or(BUFFER_BYTES, |limit| BUFFER_BYTES.min(limit as usize / 8))
    }

    /// If the writers hold too much, has the fullest write their rows out until half of it is free.
    pub fn relieve(&self) -> Result<()> {
        let mut parts: Vec<_> =
            self.parts.lock().values().map(|part| (part.buffered_bytes(), part.clone())).collect();
        let mut total: usize = parts.iter().map(|(bytes, _)| bytes).sum();
        if total > self.buffer_limit() {
            parts.sort_by_key(|(bytes, _)| *bytes);
            while let Some((bytes, part)) = parts.pop().filter(|_| total > self.buffer_limit() / 2) {
                part.flush()?;
                total -= bytes;
            }
        }
        Ok(())
    }

    /// Completes every partition's files with `complete`, several at a time because most of it is waiting for the disk.
    pub fn finish<T: Send>(self, complete: fn(Part) -> Result<T>) -> Result<(BTreeMap<String, T>, Counts)> {
        let finish = |(name, part): (String, Arc<Part>)| {
            self.runner.control.check()?;
            Ok::<_, Error>((name, complete(Arc::into_inner(part).expect("every router has stopped"))?))
        };
        let parts = self.parts.into_inner();
        // Each holds its buffers already, but completing a large one takes as much again.
        let is_small_and_remote = |part: &Arc<Part>| part.is_remote() && part.buffered_bytes() <= 1 << 20;
        let at_once = if parts.values().all(is_small_and_remote) {
            REQUESTS_AT_ONCE
        } else {
            self.runner.threads() * 2
        };
        let written = map_in_parallel(parts, at_once, finish)?;
        Ok((written.into_iter().collect(), self.counts))
    }
}
