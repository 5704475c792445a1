//! The scan as one of DataFusion's operators.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use parking_lot::Mutex;
use skep_acid::RowFilter;
use skep_orc::BATCH_ROWS;

use super::ahead::read_ahead;
use super::estimate::Estimate;
use super::piece::Content;
use super::streams::Streams;
use super::{Piece, Reader};

#[derive(Debug)]
pub(super) struct ScanExec {
    name: String,
    pub reader: Arc<Reader>,
    pub filters: Vec<Expr>,
    pub streams: Streams,
    estimate: Estimate,
    /// Conditions that joins fill in as they run, the nearest join's last.
    hints: Mutex<Vec<(Arc<dyn PhysicalExpr>, RowFilter)>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// Joins the small batches that filters and small files give.
pub(super) fn coalesced(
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
    pub fn new(
        name: String,
        reader: Arc<Reader>,
        filters: &[Expr],
        pieces: &[Piece],
        threads: usize,
    ) -> Self {
        let streams = Streams::new(pieces, threads);
        let (equivalences, partitioning) = (
            EquivalenceProperties::new(reader.schema.clone()),
            Partitioning::UnknownPartitioning(streams.runs.len()),
        );
        let properties = Arc::new(PlanProperties::new(
            equivalences,
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        let estimate = Estimate::new(&reader, filters, pieces);
        Self {
            name,
            reader,
            filters: filters.to_vec(),
            streams,
            estimate,
            hints: Mutex::default(),
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// Lets the scan leave out the rows that fail `filter`, whose children stand for its columns `keys`.
    pub fn add_hint(&self, filter: Arc<dyn PhysicalExpr>, keys: &[usize]) -> Result<()> {
        // Only a stripe is decoded a column at a time.
        if self.streams.pieces().any(|piece| matches!(piece.content, Content::Stripe(_))) {
            let hint = self.reader.hint(filter.clone(), keys)?;
            self.hints.lock().extend(hint.map(|hint| (filter, hint)));
        }
        Ok(())
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self.reader.schema.fields().iter().map(|field| field.name().as_str()).collect();
        let pieces = self.streams.pieces();
        let files: std::collections::BTreeSet<_> = pieces.clone().map(Piece::path).collect();
        write!(
            f,
            "Scan: {}, columns=[{}], files={}, pieces={}",
            self.name,
            columns.join(", "),
            files.len(),
            pieces.count()
        )?;
        self.reader.filter.iter().try_for_each(|(test, _)| write!(f, ", filter={}", test.0))?;
        match self.hints.lock().len() {
            0 => Ok(()),
            hints => write!(f, ", join_filters={hints}"),
        }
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
        let filter = self.reader.filter.iter().map(|(test, _)| &test.0);
        // A join fills its filter in only if it finds it here.
        let hints = Vec::from_iter(self.hints.lock().iter().map(|(hint, _)| hint.clone()));
        filter.chain(&hints).apply_until_stop(visit)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, stream: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, metrics) = (self.reader.schema.clone(), BaselineMetrics::new(&self.metrics, stream));
        let reader = self.reader.with_hints(self.hints.lock().iter().rev().map(|(_, hint)| hint.clone()));
        let mut batches = coalesced(schema.clone(), read_ahead(reader, self.streams.start(stream)));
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

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let schema = &self.reader.schema;
        Ok(Arc::new(match args.partition().filter(|_| self.streams.runs.len() > 1) {
            Some(stream) => self.estimate.of(schema, self.streams.runs[stream].iter()).to_inexact(),
            None => self.estimate.of(schema, self.streams.pieces()),
        }))
    }
}
