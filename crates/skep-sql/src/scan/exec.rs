//! The scan as one of DataFusion's operators.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use skep_orc::BATCH_ROWS;

use super::{Piece, Reader};

/// The share of rows that a filter is taken to keep, as DataFusion does when it knows no better.
const SELECTIVITY: f64 = 0.2;

#[derive(Debug)]
pub(super) struct ScanExec {
    name: String,
    reader: Arc<Reader>,
    /// The pieces of each stream.
    streams: Vec<Vec<Piece>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// Cuts `pieces` into at most `count` runs of about equal size. Neighbours stay together, so rows that are
/// copied stay as clustered as they were.
fn spread(pieces: &[Piece], count: usize) -> Vec<Vec<Piece>> {
    let weight = |piece: &Piece| u128::from(piece.bytes) + 4096;
    let (total, mut before) = (pieces.iter().map(weight).sum::<u128>(), 0);
    let mut streams = vec![Vec::new(); count];
    for piece in pieces {
        streams[((before + weight(piece) / 2) * count as u128 / total) as usize].push(piece.clone());
        before += weight(piece);
    }
    streams.retain(|stream| !stream.is_empty());
    streams.resize(streams.len().max(1), Vec::new());
    streams
}

/// Joins the small batches that filters and small files give.
fn coalesced(
    schema: SchemaRef,
    mut input: impl Iterator<Item = crate::Result<RecordBatch>>,
) -> impl Iterator<Item = crate::Result<RecordBatch>> {
    let has_columns = !schema.fields().is_empty();
    let mut pending =
        BatchCoalescer::new(schema, BATCH_ROWS).with_biggest_coalesce_batch_size(Some(BATCH_ROWS / 4));
    let mut next = move || {
        while !pending.has_completed_batch() {
            match input.next().transpose()? {
                Some(batch) if has_columns => pending.push_batch(batch)?,
                Some(batch) => return Ok(Some(batch)),
                None => {
                    pending.finish_buffered_batch()?;
                    break;
                }
            }
        }
        Ok(pending.next_completed_batch())
    };
    std::iter::from_fn(move || next().transpose())
}

impl ScanExec {
    pub fn new(name: String, reader: Arc<Reader>, pieces: &[Piece], threads: usize) -> Self {
        let streams = spread(pieces, threads);
        let (equivalences, partitioning) = (
            EquivalenceProperties::new(reader.schema.clone()),
            Partitioning::UnknownPartitioning(streams.len()),
        );
        let properties = Arc::new(PlanProperties::new(
            equivalences,
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { name, reader, streams, properties, metrics: ExecutionPlanMetricsSet::new() }
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self.reader.schema.fields().iter().map(|field| field.name().as_str()).collect();
        let pieces = self.streams.iter().flatten();
        let files: std::collections::BTreeSet<_> = pieces.clone().map(Piece::path).collect();
        write!(
            f,
            "Scan: {}, columns=[{}], files={}, pieces={}",
            self.name,
            columns.join(", "),
            files.len(),
            pieces.count()
        )?;
        self.reader.filter.iter().try_for_each(|(test, _)| write!(f, ", filter={}", test.0))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.reader.filter.as_ref().map_or(Ok(TreeNodeRecursion::Continue), |(test, _)| visit(&test.0))
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, stream: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, metrics) = (self.reader.schema.clone(), BaselineMetrics::new(&self.metrics, stream));
        let mut batches =
            coalesced(schema.clone(), self.reader.clone().read_all(self.streams[stream].clone()));
        let measured = std::iter::from_fn(move || {
            let _timer = metrics.elapsed_compute().timer();
            Some(
                batches
                    .next()?
                    .inspect(|batch| metrics.record_output(batch.num_rows()))
                    .map_err(DataFusionError::from),
            )
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, futures::stream::iter(measured))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    /// An exact count answers `count(*)` with no reading.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let streams = args.partition().map_or(&self.streams[..], |stream| &self.streams[stream..=stream]);
        let rows = streams.iter().flatten().map(|piece| piece.rows as usize).sum::<usize>();
        let count = match self.reader.filter {
            Some(_) => Precision::Inexact((rows as f64 * SELECTIVITY).ceil() as usize),
            None if streams.iter().flatten().all(|piece| piece.exact) => Precision::Exact(rows),
            None => Precision::Inexact(rows),
        };
        let width: usize = self
            .reader
            .schema
            .fields()
            .iter()
            .map(|field| field.data_type().primitive_width().unwrap_or(32))
            .sum();
        let bytes = count.to_inexact().map(|rows| rows.saturating_mul(width));
        Ok(Arc::new(
            Statistics::new_unknown(&self.reader.schema).with_num_rows(count).with_total_byte_size(bytes),
        ))
    }
}
