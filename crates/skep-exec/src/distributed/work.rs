//! The one operator that Skep adds to a cluster's plans.
//!
//! A cluster knows how to give each task its share of rows in memory, but not of an operator that is foreign
//! to it. So whatever differs between the streams, such as a scan's pieces, is in an input of such rows.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_compactor::RewritePlan;

use super::{Plan, from_bytes, notes, rewrite, to_bytes};
use crate::runner::{Batches, Runner};
use crate::scan::SentScan;
use crate::write::{SentBucketing, SentWrite};

static REPORT: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("report", DataType::LargeBinary, false)])));

/// What to do with each stream of the inputs.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Work {
    /// Read the pieces that are its rows.
    Scan(SentScan),
    /// Add each row's bucket, as a last column.
    Bucket(SentBucketing),
    /// Write the first input to files that bear the second's number, and report them.
    Write(Box<SentWrite>),
    /// Compact, and report the output.
    Rewrite(Box<RewritePlan>),
}

/// `count` streams, each of one row that holds its number.
pub(crate) fn numbers(count: usize) -> Result<Plan> {
    let schema = Arc::new(Schema::new(vec![Field::new("stream", DataType::UInt32, false)]));
    let row = |number| {
        Ok(vec![RecordBatch::try_new(schema.clone(), vec![Arc::new(UInt32Array::from(vec![number]))])?])
    };
    let rows = (0..count as u32).map(row).collect::<Result<Vec<_>>>()?;
    Ok(MemorySourceConfig::try_new_exec(&rows, schema, None)?)
}

/// `value` as the one row of a stream.
pub(crate) fn report(value: &impl Serialize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        REPORT.clone(),
        vec![Arc::new(LargeBinaryArray::from_iter_values([to_bytes(value)?]))],
    )?)
}

/// Every stream's [`report`], unless `check` fails first.
pub(crate) fn reports<T: DeserializeOwned>(
    mut batches: Batches,
    check: impl Fn() -> crate::Result<()>,
) -> crate::Result<Vec<T>> {
    let mut values = Vec::new();
    while let Some(batch) = batches.next_unless(&check)? {
        for bytes in batch.column(0).as_binary::<i64>().iter().flatten() {
            values.push(from_bytes(bytes)?);
        }
    }
    Ok(values)
}

#[derive(Debug)]
pub(crate) struct WorkExec {
    pub(super) work: Arc<Work>,
    /// A scan's filters.
    pub(super) filters: Vec<Expr>,
    pub(super) runner: Runner,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl WorkExec {
    /// `work` on `inputs`, which have the same number of streams.
    pub fn plan(
        work: impl Into<Arc<Work>>,
        filters: Vec<Expr>,
        runner: &Runner,
        inputs: Vec<Plan>,
    ) -> Result<Plan> {
        let (work, streams) = (work.into(), |input: &Plan| input.output_partitioning().partition_count());
        let (schema, first) = match (&*work, &inputs[..]) {
            (Work::Scan(scan), [pieces]) => (scan.schema()?, pieces),
            (Work::Bucket(_), [rows]) => (SentBucketing::schema(&rows.schema()), rows),
            (Work::Write(_), [rows, numbers]) if streams(rows) == streams(numbers) => (REPORT.clone(), rows),
            (Work::Rewrite(_), [number]) => (REPORT.clone(), number),
            _ => return internal_err!("an operator's inputs do not fit it"),
        };
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(streams(first)),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Ok(Arc::new(Self { work, filters, runner: runner.clone(), inputs, properties }))
    }
}

impl DisplayAs for WorkExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WorkExec {
    fn name(&self) -> &str {
        match *self.work {
            Work::Scan(_) => "SkepScan",
            Work::Bucket(_) => "SkepBucket",
            Work::Write(_) => "SkepWrite",
            Work::Rewrite(_) => "SkepRewrite",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Self::plan(self.work.clone(), self.filters.clone(), &self.runner, inputs)
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (input, runner) = (self.inputs[0].execute(number, context.clone())?, self.runner.clone());
        let batches = match &*self.work {
            Work::Scan(scan) => {
                let read = scan.reader(&runner, &self.filters)?;
                input.map(move |pieces| read(&pieces?).map(stream::iter)).try_flatten().boxed()
            }
            Work::Bucket(bucketing) => {
                let (bucketing, schema) = (bucketing.clone(), self.schema());
                input.map(move |rows| bucketing.mark(&rows?, &schema)).boxed()
            }
            Work::Write(write) => {
                stream::once(write.clone().attempt(runner, input, self.inputs[1].execute(number, context)?))
                    .boxed()
            }
            Work::Rewrite(plan) => stream::once(rewrite::attempt(runner, plan.clone())).boxed(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(notes::counters(&self.runner))
    }
}
