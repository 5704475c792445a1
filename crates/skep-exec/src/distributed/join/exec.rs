//! The operator that collects a join's left side, and then joins in memory or through files.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream as Stream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, SpillMetrics,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::fed::Fed;
use super::grace::{Grace, all, keeping, unaccounted};
use super::{Allowance, Plan, TABLE_ENTRY_BYTES};

/// The work that a join's streams share. It ends with a stream for each to take.
type Start = Shared<BoxFuture<'static, Result<Arc<Mutex<Vec<Option<Stream>>>>, Arc<DataFusionError>>>>;

pub(super) struct SpillingJoinExec {
    /// It never runs itself, so the plan keeps no table alive.
    join: Arc<HashJoinExec>,
    allowance: Arc<Allowance>,
    /// For each stream that has yet to start, its share in what another has started.
    starts: Mutex<Vec<Option<Start>>>,
    metrics: ExecutionPlanMetricsSet,
}

/// The memory of a table that is kept whole.
struct Room {
    /// From the joins' allowance, and from the statement's pool.
    reservations: [MemoryReservation; 2],
    is_exceeded: AtomicBool,
}

/// Reads `input` until it ends or `room` does, and gives a stream of all its rows.
async fn collect(input: Stream, room: Arc<Room>) -> Result<Stream> {
    let (schema, mut input) = (input.schema(), input.fuse());
    let (mut batches, mut memory) = (Vec::new(), RecordBatchMemoryCounter::new());
    while !room.is_exceeded.load(Relaxed) {
        let Some(batch) = input.try_next().await? else { break };
        let bytes = memory.count_batch(&batch) + batch.num_rows() * TABLE_ENTRY_BYTES;
        batches.push(Ok(batch));
        if room.reservations.iter().any(|reservation| reservation.try_grow(bytes).is_err()) {
            room.is_exceeded.store(true, Relaxed);
        }
    }
    let collected =
        keeping(Box::pin(RecordBatchStreamAdapter::new(schema.clone(), stream::iter(batches))), room);
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, collected.chain(input))))
}

/// Gives all the streams of `join`.
async fn start(
    join: Arc<HashJoinExec>,
    context: Arc<TaskContext>,
    allowance: Arc<Allowance>,
    metrics: SpillMetrics,
) -> Result<Vec<Stream>> {
    let streams = |plan: &Plan, context: &Arc<TaskContext>| -> Result<Vec<Stream>> {
        (0..plan.output_partitioning().partition_count())
            .map(|stream| plan.execute(stream, context.clone()))
            .collect()
    };
    let reservations = [&allowance.tables, context.memory_pool()]
        .map(|pool| MemoryConsumer::new("a join's table").register(pool));
    let room = Arc::new(Room { reservations, is_exceeded: AtomicBool::new(false) });
    let mut collecting = Vec::new();
    for input in streams(join.left(), &context)? {
        collecting.push(collect(input, room.clone()));
    }
    let left = all(collecting).await?;
    if room.is_exceeded.load(Relaxed) {
        drop(room);
        return Grace::new(join, context, &allowance, &metrics).run(left).await;
    }
    let inputs = vec![
        Fed::replacing(join.left(), left),
        Fed::replacing(join.right(), streams(join.right(), &context)?),
    ];
    let mut whole = join.builder().reset_state().with_new_children(inputs)?.build()?;
    for filter in join.dynamic_expressions_produced() {
        if let Ok(filter) = (filter as Arc<dyn Any + Send + Sync>).downcast() {
            whole = whole.with_dynamic_filter_expr(filter)?;
        }
    }
    let outputs = streams(&(Arc::new(whole) as Plan), &unaccounted(&context))?;
    Ok(outputs.into_iter().map(|output| keeping(output, room.clone())).collect())
}

impl SpillingJoinExec {
    pub fn new(join: &HashJoinExec, allowance: Arc<Allowance>) -> Result<Self> {
        let (join, metrics) = (Arc::new(join.builder().build()?), ExecutionPlanMetricsSet::new());
        Ok(Self { join, allowance, starts: Mutex::default(), metrics })
    }

    fn start_of(&self, stream: usize, context: Arc<TaskContext>) -> Start {
        let mut starts = self.starts.lock();
        if let Some(start) = starts.get_mut(stream).and_then(Option::take) {
            return start;
        }
        let streams =
            start(self.join.clone(), context, self.allowance.clone(), SpillMetrics::new(&self.metrics, 0));
        let offered = async move { Ok(Arc::new(Mutex::new(streams.await?.into_iter().map(Some).collect()))) };
        let start: Start = offered.boxed().shared();
        let count = self.properties().partitioning.partition_count();
        *starts = (0..count).map(|other| (other != stream).then(|| start.clone())).collect();
        start
    }
}

impl fmt::Debug for SpillingJoinExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.join.fmt(f)
    }
}

impl DisplayAs for SpillingJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Spilling")?;
        self.join.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingJoinExec {
    fn name(&self) -> &str {
        "SpillingHashJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.join.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.join.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let join = self.join.builder().with_new_children(children)?.build()?;
        Ok(Arc::new(Self::new(&join, self.allowance.clone())?))
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<Stream> {
        let (start, metrics) = (self.start_of(number, context), BaselineMetrics::new(&self.metrics, number));
        let own = async move {
            let streams = start.await.map_err(DataFusionError::Shared)?;
            let own = streams.lock().get_mut(number).and_then(Option::take);
            own.ok_or_else(|| internal_datafusion_err!("a join has no stream {number}"))
        };
        let batches =
            stream::once(own).try_flatten().inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
