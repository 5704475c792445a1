//! Streaming ingest: many small commits to one table that share their files.
//!
//! Rows are checked as they are written, and held in memory until their commit. So between commits the
//! open *batch* holds nothing that could be lost, and a watcher may close it at any moment: when it is ten
//! seconds old, or when somebody waits for its lock. The next commit opens another. Only a commit too large
//! to hold goes to the files early, and keeps its batch open until it ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use skep_core::TableName;
use skep_exec::write::bucketing;
use skep_formats::records::Dialect;
use skep_metastore::{Acid, SourceOffset, Table};
use skep_session::{Context, Control, Error, Result, Session};
use skep_txn::{Access, Batch, Operation};

use crate::batches::Batches;
use crate::{Feed, columns};

pub(crate) const ACTION: &str = "stream into";
/// The rows of a commit that are held in memory, unless `skep.memory.limit` allows less.
const HELD_BYTES: usize = 64 << 20;

/// Appends rows to a full ACID table. Dropping it rolls back the rows since the last commit.
pub struct Stream {
    /// First, so that the batch has closed before the warehouse finishes its compactions.
    batches: Batches,
    pub(crate) table: Table,
    pub(crate) source: Option<String>,
    pub(crate) offset: Option<String>,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    rows: u64,
    /// Whether rows since the last commit have been lost, so that no commit may follow before a rollback.
    failed: bool,
    /// What `SHOW LOCKS` gives as the statement.
    label: String,
    pub(crate) session: Session,
}

impl Stream {
    /// A stream into the table `name`, with the `session`'s user and settings but transactions of its own.
    /// With a `source`, commits may carry that source's offset.
    pub fn open(session: &Session, name: &str, source: Option<&str>) -> Result<Self> {
        let cx = session.context("")?;
        let table = cx.stored_table(&skep_hiveql::parse_table_name(name)?, ACTION)?;
        let is_sorted = table.bucketing.as_ref().is_some_and(|bucketing| !bucketing.sorted_by.is_empty());
        let refusal = match table.acid() {
            _ if cx.is_temporary(&table.name)? => Some("it is temporary"),
            _ if is_sorted => Some("its buckets are SORTED BY, and a stream cannot keep them so"),
            Acid::Full => None,
            _ => Some(
                "it is not a full ACID table; create it STORED AS ORC TBLPROPERTIES ('transactional'='true')",
            ),
        };
        refusal.map_or(Ok(()), |reason| Err(Error::refused(ACTION, &table.name, reason)))?;
        let store = session.warehouse().engine().extension("streaming ingest")?;
        Ok(Self {
            batches: Batches::start(session.warehouse().clone(), session.settings().clone())?,
            source: source.map(str::to_owned),
            offset: source.map(|source| store.source_offset(table.id, source)).transpose()?.flatten(),
            held: Vec::new(),
            held_bytes: 0,
            rows: 0,
            failed: false,
            label: format!("streaming into {}", table.name),
            session: session.sibling(),
            table,
        })
    }

    /// Its table.
    pub fn table(&self) -> &TableName {
        &self.table.name
    }

    /// Cancels a wait for the table's lock, and gives warnings.
    pub fn control(&self) -> &Arc<Control> {
        self.session.control()
    }

    /// The source's last committed offset.
    pub fn offset(&self) -> Option<&str> {
        self.offset.as_deref()
    }

    /// How many rows await their commit.
    pub fn pending_rows(&self) -> u64 {
        self.rows
    }

    /// Whether those rows keep a batch open that would otherwise have closed.
    pub fn is_overdue(&self) -> bool {
        self.batches.is_overdue()
    }

    /// Adds rows, whose columns are matched by name and cast as `INSERT` would. A column that is left out
    /// gets its default. If a row does not fit, none of them is added.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let cx = self.context()?;
        let rows = columns::of_batch(&cx, &self.table, rows)?;
        cx.rules(&self.table)?.test(&rows)?;
        self.hold(rows)
    }

    /// Adds each of `batches`. Some of them cannot be taken back alone, so a failure after the first costs
    /// all the rows since the last commit.
    pub fn write_all(&mut self, mut batches: impl RecordBatchReader) -> Result<()> {
        self.control().reset();
        let before = self.rows;
        let written = batches.try_for_each(|rows| self.control().check().and_then(|()| self.write(&rows?)));
        self.failed |= written.is_err() && self.rows != before;
        written
    }

    /// Adds the rows of complete JSON or CSV records. If one is bad, none of them is added.
    pub fn write_text(&mut self, text: &[u8], dialect: Dialect) -> Result<()> {
        let (mut feed, mut batches) = (Feed::new(self, dialect)?, Vec::new());
        feed.push(text);
        feed.end();
        while let Some(checked) = feed.check(self, usize::MAX)? {
            batches.push(checked.map_err(|bad| Error::BadRecord(Box::new(bad)))?);
        }
        batches.into_iter().try_for_each(|rows| self.hold(rows))
    }

    /// Durably commits the rows since the last commit, and says how many they were. With an `offset`, it
    /// fails if another stream has committed one of the same source meanwhile.
    pub fn commit(&mut self, offset: Option<&str>) -> Result<u64> {
        let next = match (&self.source, offset) {
            (Some(source), Some(offset)) => {
                Some(SourceOffset { source: source.clone(), offset: offset.into() })
            }
            (None, None) => None,
            (Some(_), None) if self.rows == 0 => None,
            (Some(_), None) => return Err(self.refused("a stream with a source commits with an offset")),
            (None, Some(_)) => {
                return Err(self.refused("an offset needs a source; name one when opening the stream"));
            }
        };
        if self.rows == 0 && !self.failed && (offset.is_none() || offset == self.offset()) {
            return Ok(0);
        }
        let previous = self.offset.clone();
        self.write_out(|batch| Ok(batch.commit(next, previous).map(drop)?))?;
        self.offset = offset.map(str::to_owned);
        Ok(std::mem::take(&mut self.rows))
    }

    /// Forgets the rows since the last commit.
    pub fn rollback(&mut self) {
        self.batches.roll_back();
        (self.held, self.held_bytes, self.rows, self.failed) = (Vec::new(), 0, 0, false);
    }

    pub(crate) fn refused(&self, reason: &str) -> Error {
        Error::refused(ACTION, &self.table.name, reason)
    }

    pub(crate) fn context(&self) -> Result<Context<'_>> {
        if self.failed { Err(Error::StreamFailed) } else { self.session.context(&self.label) }
    }

    fn memory_limit(&self) -> usize {
        self.session.settings().memory_limit.map_or(HELD_BYTES, |limit| HELD_BYTES.min(limit as usize / 8))
    }

    /// Takes rows that are known to be good.
    pub(crate) fn hold(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() > 0 {
            self.rows += rows.num_rows() as u64;
            self.held_bytes += columns::memory_of(&rows);
            self.held.push(rows);
        }
        if self.held_bytes > self.memory_limit() { self.write_out(|_| Ok(())) } else { Ok(()) }
    }

    /// Gives the held rows to the open batch, or to a new one, and then calls `finish` on it.
    fn write_out(&mut self, finish: impl FnOnce(&mut Batch) -> Result<()>) -> Result<()> {
        self.control().reset();
        let (cx, limit) = (self.context()?, 2 * self.memory_limit());
        let work = |batch: &mut Batch| {
            let mut partitions = BTreeMap::<_, Vec<_>>::new();
            for rows in &self.held {
                for (name, rows) in columns::by_partition(&cx, &self.table, rows)? {
                    partitions.entry(name).or_default().push(rows);
                }
            }
            let most = cx.settings.max_dynamic_partitions;
            if most > 0 && partitions.len() > most {
                let reason =
                    format!("a commit writes more than hive.exec.max.dynamic.partitions={most} partitions");
                return Err(self.refused(&reason));
            }
            for (name, pieces) in partitions {
                pieces.iter().try_for_each(|rows| batch.insert(&name, rows))?;
                batch.relieve(limit)?;
            }
            finish(batch)
        };
        let result = self.batches.with(|size| self.open_batch(&cx, size), work);
        cx.report();
        (self.held, self.held_bytes, self.failed) = (Vec::new(), 0, result.is_err());
        result
    }

    fn open_batch(&self, cx: &Context<'_>, size: u32) -> Result<Batch> {
        let (ours, mut txn) = (&self.table, cx.session.begin(&cx.settings)?);
        cx.waiting(|wait| txn.lock(&[Access::table(ours, Operation::Write)], wait))?;
        // Its properties and partitions may have changed since the last batch, but not what a row must be.
        let table = txn.table(&ours.name)?;
        if (table.id, &table.columns, &table.partition_columns, &table.checks, &table.bucketing)
            != (ours.id, &ours.columns, &ours.partition_columns, &ours.checks, &ours.bucketing)
        {
            return Err(
                self.refused("it has been replaced, or its columns or constraints have changed; start again")
            );
        }
        let bucketing = bucketing(&table)?;
        Ok(Batch::open(txn, table, bucketing, size)?)
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream")
            .field("table", &self.table.name)
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}
