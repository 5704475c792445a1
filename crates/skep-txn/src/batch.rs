//! A streaming batch: consecutive write ids, committed one after another into the same files.
//!
//! One transaction holds the batch's `SHARED_WRITE` lock and its write ids, and is kept alive as any other.
//! With ids 5 to 14, a partition that gets its first rows from id 7 has them in `delta_7_14`.
//!
//! Invariant: the ids that are left at the end are forgotten only if no reader can reach an event that bears
//! one. Otherwise they are aborted, and compaction drops those events.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::RangeInclusive;

use arrow::array::RecordBatch;
use skep_acid::{Bucketing, StreamedDelta, WriteSpec};
use skep_core::storage::is_remote;
use skep_core::{CommitSeq, Millis, StatementId, WriteId};
use skep_metastore::{Abort, Action, BatchCommit, Partition, SourceOffset, Table, TableWrite};

use crate::ddl::require_partition_name;
use crate::{Access, Destination, Operation, Result, Transaction, lock_list, partition_write};

const FEATURE: &str = "streaming ingest";

/// An open batch. Dropping it rolls back the rows since its last commit, which must follow any error.
pub struct Batch {
    txn: Transaction,
    table: Table,
    bucketing: Option<Bucketing>,
    opened: Millis,
    ids: RangeInclusive<WriteId>,
    /// The write id that rows now get.
    current: WriteId,
    rows: u64,
    deltas: BTreeMap<String, StreamedDelta>,
    /// The partitions that appear with the next commit.
    new_partitions: Vec<Partition>,
    /// Whether `current` may have left what closing cannot undo: half a directory, or events under a footer,
    /// which may even have been committed.
    exposed: bool,
}

impl Batch {
    /// Takes `size` write ids of a full ACID table, on which `txn` holds the lock for writing. On a
    /// remote store, where a file cannot grow, it takes one.
    pub fn open(txn: Transaction, table: Table, bucketing: Option<Bucketing>, size: u32) -> Result<Self> {
        let size = if is_remote(&txn.engine.table_dir(&table)) { 1 } else { size };
        let first = txn.engine.extension(FEATURE)?.allocate_batch(txn.id, table.id, size)?;
        Ok(Self {
            opened: txn.engine.clock().now(),
            txn,
            table,
            bucketing,
            ids: first..=WriteId(first.0 + i64::from(size) - 1),
            current: first,
            rows: 0,
            deltas: BTreeMap::new(),
            new_partitions: Vec::new(),
            exposed: false,
        })
    }

    /// The table as it was when the batch was opened.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// When it was opened.
    pub fn opened(&self) -> Millis {
        self.opened
    }

    /// How many commits it has made.
    pub fn commits(&self) -> u32 {
        (self.current.0 - self.ids.start().0) as u32
    }

    /// Whether it has no write id left.
    pub fn is_spent(&self) -> bool {
        !self.ids.contains(&self.current)
    }

    /// Whether it holds rows that await their commit.
    pub fn has_rows(&self) -> bool {
        self.rows > 0
    }

    /// The partitions that it has written.
    pub fn partitions(&self) -> Vec<String> {
        self.deltas.keys().cloned().collect()
    }

    /// Fails if it has been aborted.
    pub fn check_alive(&self) -> Result<()> {
        self.txn.check_alive()
    }

    /// Whether somebody waits for a lock that conflicts with this batch's.
    pub fn is_awaited(&self) -> Result<bool> {
        let (ours, all) = (
            lock_list(&[Access::table(&self.table, Operation::Write)]),
            self.txn.engine.metastore().locks()?,
        );
        Ok(all
            .iter()
            .any(|other| !other.acquired && ours.iter().any(|lock| lock.conflicts_with(&other.lock))))
    }

    /// Adds rows of the table's columns to the partition `name`, which need not exist.
    pub fn insert(&mut self, name: &str, rows: &RecordBatch) -> Result<()> {
        let delta = match self.deltas.entry(name.to_owned()) {
            Entry::Occupied(delta) => delta.into_mut(),
            Entry::Vacant(place) => {
                let (engine, table) = (&self.txn.engine, &self.table);
                require_partition_name(table, name)?;
                let Destination { partition, is_new } =
                    self.txn.catalog.destinations(table, &[name.to_owned()])?.remove(0);
                self.new_partitions.extend(is_new.then(|| partition.clone()));
                let dir = engine.partition_dir(table, &partition);
                let spec = WriteSpec {
                    properties: table.properties.clone(),
                    bucketing: self.bucketing.clone(),
                    ..WriteSpec::delta(&dir, &table.fields(), self.current, StatementId(0))
                };
                let created = StreamedDelta::create(engine.storage().clone(), spec, *self.ids.end());
                place.insert(created.inspect_err(|_| self.exposed = true)?)
            }
        };
        self.rows += rows.num_rows() as u64;
        Ok(delta.insert(self.current, rows)?)
    }

    /// Writes the buffered rows out if they take more than `limit` bytes.
    pub fn relieve(&mut self, limit: usize) -> Result<()> {
        if self.deltas.values().map(StreamedDelta::buffered_bytes).sum::<usize>() > limit {
            self.deltas.values_mut().try_for_each(StreamedDelta::spill)?;
        }
        Ok(())
    }

    /// Durably commits the rows since the last commit. With an `offset`, it fails unless that source's last
    /// committed one is still `previous`.
    pub fn commit(&mut self, offset: Option<SourceOffset>, previous: Option<String>) -> Result<CommitSeq> {
        let mut write = TableWrite {
            operation: Action::Stream.into(),
            rows_inserted: self.rows,
            source_offset: offset,
            ..TableWrite::default()
        };
        self.exposed = true;
        for (name, delta) in &mut self.deltas {
            write.partitions.extend(delta.flush()?.map(|files| (name.clone(), partition_write(files))));
        }
        let commit = BatchCommit {
            table: self.table.id,
            write_id: self.current,
            write,
            new_partitions: std::mem::take(&mut self.new_partitions),
            previous_offset: previous,
        };
        let version = self.txn.engine.extension(FEATURE)?.commit_in_batch(self.txn.id, &commit)?;
        (self.current.0, self.rows, self.exposed) = (self.current.0 + 1, 0, false);
        Ok(version)
    }

    fn end(&mut self) -> Result<()> {
        // Files go first, while the lock still keeps the table where it is. Once that is lost, the paths may
        // be another table's, and what lies there is left to the cleaner.
        let tidied = self.txn.check_alive().and_then(|()| {
            let uncommitted = |delta: &StreamedDelta| delta.first() == self.current && !self.exposed;
            let tidy = |delta| if uncommitted(&delta) { delta.remove() } else { delta.close() };
            Ok(std::mem::take(&mut self.deltas).into_values().try_for_each(tidy)?)
        });
        let how = if tidied.is_ok() && !self.exposed { Abort::Clean } else { Abort::Stopped };
        let aborted = self.txn.engine.metastore().abort(self.txn.id, how);
        self.txn.end();
        aborted?;
        tidied.or_else(|error| if error.is_aborted() { Ok(()) } else { Err(error) })
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::warn!("the streaming batch of txn {} was not closed cleanly: {error}", self.txn.id);
        }
    }
}
