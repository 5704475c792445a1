//! A write as it is sent to a cluster.
//!
//! Each stream has a sink of its own on an executor. That writes the new rows to files, and reports them with
//! the ids of the rows to delete. The coordinator's sink takes the reports in, and publishes as it always does.
//!
//! Invariant: no two streams write the same bucket of a partition, so no two give out the same row id.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Schema, SchemaRef, UInt32Type};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use skep_acid::{Bucketing, WriteKind};
use skep_core::storage::same_store;
use skep_core::{BucketId, Field, StatementId, WriteId, map_in_parallel, nonce};
use skep_metastore::{Acid, PartitionFilter, StorageFormat, Table};
use skep_txn::{Output, Transaction};

use super::part::{Part, Share};
use super::router::Router;
use super::sink::{Destination, Sink};
use super::{Rules, bucketing};
use crate::distributed::{Plan, Work, WorkExec, numbers, report, reports};
use crate::runner::{Consumer, Runner};
use crate::scan::NoTables;
use crate::{Error, Result};

const BUCKET: &str = "Bucket";

/// A directory in `scratch` that no other attempt at any task has.
pub(crate) fn attempt_dir(scratch: &Path) -> PathBuf {
    scratch.join(format!("{:016x}", nonce()))
}

/// Tells rows' buckets, so that each bucket can be brought to one stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SentBucketing(Bucketing, Vec<Field>);

impl SentBucketing {
    pub fn schema(input: &Schema) -> SchemaRef {
        let bucket = Arc::new(arrow::datatypes::Field::new(BUCKET, DataType::UInt32, false));
        Arc::new(Schema::new([input.fields(), &[bucket][..]].concat()))
    }

    pub fn mark(&self, rows: &RecordBatch, schema: &SchemaRef) -> datafusion::error::Result<RecordBatch> {
        let buckets = self.0.buckets_of(&self.1, rows.columns()).map_err(Error::from)?;
        let buckets = Arc::new(UInt32Array::from_iter_values(buckets.into_iter().map(|bucket| bucket.0)));
        Ok(RecordBatch::try_new(schema.clone(), [rows.columns(), &[buckets]].concat())?)
    }

    fn gather(self, runner: &Runner, rows: Plan) -> Result<Plan> {
        let streams = rows.output_partitioning().partition_count();
        let bucket = Arc::new(Column::new(BUCKET, rows.schema().fields().len()));
        let marked = WorkExec::plan(Work::Bucket(self), Vec::new(), runner, vec![rows])?;
        Ok(Arc::new(RepartitionExec::try_new(marked, Partitioning::Hash(vec![bucket], streams))?))
    }
}

/// What an executor's sink needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SentWrite {
    table: Table,
    /// The partitions whose format is not the table's.
    formats: BTreeMap<String, StorageFormat>,
    /// The partition of every row, if the statement names it.
    fixed: Option<String>,
    /// What a full ACID table's events bear.
    ids: Option<(WriteId, StatementId)>,
    checks_cardinality: bool,
    /// The columns of the rows. A bucket may follow them.
    width: usize,
    scratch: PathBuf,
}

/// What one stream did.
#[derive(Serialize, Deserialize)]
struct Report {
    stream: u32,
    inserted: u64,
    new: u64,
    shares: BTreeMap<String, Share>,
}

impl SentWrite {
    /// An executor's part: writes `rows` as the stream whose number is in `number`.
    pub async fn attempt(
        self: Box<Self>,
        runner: Runner,
        mut rows: SendableRecordBatchStream,
        number: SendableRecordBatchStream,
    ) -> datafusion::error::Result<RecordBatch> {
        let stream = number.try_collect::<Vec<_>>().await?[0].column(0).as_primitive::<UInt32Type>().value(0);
        let (fixed, columns) = (self.fixed.clone(), Vec::from_iter(0..self.width));
        let sink = Arc::new(self.sink(runner)?);
        let mut router =
            Router::new(sink.clone(), fixed.map(|name| sink.part(&name)).transpose()?, stream as usize);
        while let Some(batch) = rows.try_next().await? {
            router.take(batch.project(&columns)?)?;
        }
        router.finish()?;
        drop(router);
        let (shares, counts) =
            Arc::into_inner(sink).expect("the router has stopped").finish(Part::hand_over)?;
        report(&Report {
            stream,
            inserted: counts.inserted.into_inner(),
            new: counts.new.into_inner(),
            shares,
        })
    }

    fn sink(self, runner: Runner) -> Result<Sink> {
        let Self { table, formats, ids, checks_cardinality, scratch, .. } = self;
        let (dir, usual, made) = (attempt_dir(&scratch), table.format.clone(), AtomicUsize::new(0));
        let destination = ids.map_or(Destination::Plain(dir.clone()), |(write_id, statement)| {
            Destination::Transactional(Output { write_id, statement }, WriteKind::Delta)
        });
        let place = move |name: &String| {
            (dir.join(made.fetch_add(1, Relaxed).to_string()), formats.get(name).unwrap_or(&usual).clone())
        };
        let locate = Box::new(move |names: &[String]| Ok(names.iter().map(&place).collect()));
        let rules = Arc::new(Rules::bind(&mut NoTables, &runner.env, &table)?);
        let (parts, counts) = Default::default();
        Ok(Sink {
            runner,
            locate,
            table,
            rules,
            destination,
            checks_cardinality,
            is_one_stream: true,
            parts,
            counts,
        })
    }
}

/// Has the cluster write `rows` for `sink`. Says `false`, having written nothing, if it cannot.
pub fn write_on_cluster(
    sink: &Sink,
    txn: &mut Transaction,
    named: &[String],
    mut rows: Plan,
) -> Result<bool> {
    let (Sink { runner, table, .. }, engine) = (sink, txn.engine().clone());
    let (streams, width) = (rows.output_partitioning().partition_count(), rows.schema().fields().len());
    let filter = if named.is_empty() { PartitionFilter::All } else { PartitionFilter::Names(named.to_vec()) };
    let partitions = txn.catalog().latest().partitions(table, &filter)?;
    let home = match &partitions[..] {
        [only] if !named.is_empty() && only.location.is_some() => engine.partition_dir(table, only),
        _ => engine.table_dir(table),
    };
    let obstacle = match partitions.iter().all(|each| same_store(&engine.partition_dir(table, each), &home)) {
        false => Some("the table's partitions are on several stores"),
        true => (streams > BucketId::MAX.0 as usize + 1)
            .then_some("it has more streams than row ids can tell apart"),
    };
    if let Some(obstacle) = obstacle {
        runner.stay(obstacle);
        return Ok(false);
    }
    if let Some(bucketing) = bucketing(table)?.filter(|_| streams > 1) {
        rows = SentBucketing(bucketing, table.fields()).gather(runner, rows)?;
    }
    let unusual = partitions.into_iter().filter(|partition| partition.format != table.format);
    let write = SentWrite {
        table: table.clone(),
        formats: unusual.map(|partition| (partition.name, partition.format)).collect(),
        fixed: if let [name] = named { Some(name.clone()) } else { None },
        ids: match sink.destination {
            Destination::Transactional(output, _) if table.acid() == Acid::Full => {
                Some((output.write_id, output.statement))
            }
            _ => None,
        },
        checks_cardinality: sink.checks_cardinality,
        width,
        scratch: txn.staging_dir(&home)?,
    };
    let plan =
        WorkExec::plan(Work::Write(Box::new(write)), Vec::new(), runner, vec![rows, numbers(streams)?])?;
    let Some(batches) = runner.ship(plan)? else { return Ok(false) };
    let mut reports = reports::<Report>(batches, || runner.control.check())?;
    reports.sort_by_key(|report| report.stream);
    if !reports.iter().map(|report| report.stream).eq(0..streams as u32) {
        return Err(Error::Bug("the cluster did not run each stream of a write exactly once".into()));
    }
    let mut shares = Vec::new();
    for report in reports {
        sink.counts.inserted.fetch_add(report.inserted, Relaxed);
        sink.counts.new.fetch_add(report.new, Relaxed);
        shares.extend(report.shares);
    }
    map_in_parallel(shares, runner.threads() * 2, |(name, share)| {
        runner.control.check()?;
        sink.take_in(&name, share)
    })?;
    Ok(true)
}
