//! The scan as one of DataFusion's operators, which is how it starts out in a plan for the cluster.

use std::fmt;
use std::sync::Arc;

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

use super::ahead::read_ahead;
use super::coalesce::coalesced;
use super::estimate::Estimate;
use super::streams::Streams;
use super::{Piece, Reader};

#[derive(Debug)]
pub(super) struct ScanExec {
    name: String,
    pub reader: Arc<Reader>,
    pub filters: Vec<Expr>,
    pub streams: Streams,
    estimate: Estimate,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub fn new(
        name: String,
        reader: Arc<Reader>,
        filters: &[Expr],
        pieces: &[Piece],
        threads: usize,
    ) -> Self {
        let streams = Streams::new(pieces.to_vec(), threads);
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
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        }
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
        self.reader.filter.iter().map(|(test, _)| &test.0).apply_until_stop(visit)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, stream: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, metrics) = (self.reader.schema.clone(), BaselineMetrics::new(&self.metrics, stream));
        let mut batches =
            coalesced(schema.clone(), read_ahead(self.reader.clone(), self.streams.start(stream)));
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
