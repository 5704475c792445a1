//! Joins two sides through files, a pair of buckets at a time: the Grace hash join.

use std::sync::Arc;

use datafusion::common::JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
use datafusion::common::NullEquality;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream as Stream, TaskContext};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, SpillManager};
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::buckets::{Bucket, Side};
use super::fed::Fed;
use super::{Allowance, Plan};

/// Rows that share a bucket after this many divisions are taken to share their key.
const MAX_DEPTH: u64 = 5;
/// About how many files one side of a join writes at once.
const OPEN_FILES: usize = 64;

/// The left and right rows with some hashes.
type Pair = (Bucket, Bucket);

pub(super) struct Grace {
    join: Arc<HashJoinExec>,
    context: Arc<TaskContext>,
    left: Side,
    right: Side,
    /// What each stream may always take for a table.
    bucket_bytes: usize,
}

/// A context for a join whose table has been accounted for.
pub(super) fn unaccounted(context: &TaskContext) -> Arc<TaskContext> {
    Arc::new(TaskContext::default().with_session_config(context.session_config().clone()))
}

/// The outcomes of `tasks`, which run at once, and stop if this is dropped.
pub(super) async fn all<T: Send + 'static>(
    tasks: Vec<impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let mut outcomes = Vec::new();
    for task in tasks.into_iter().map(SpawnedTask::spawn) {
        outcomes.push(async {
            task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
        });
    }
    try_join_all(outcomes).await
}

/// `batches`, which keep `kept` until they end.
pub(super) fn keeping(batches: Stream, kept: impl Send + 'static) -> Stream {
    let (schema, mut kept) = (batches.schema(), Some(kept));
    let end = stream::poll_fn(move |_| {
        kept.take();
        std::task::Poll::Ready(None)
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.chain(end)))
}

impl Grace {
    pub fn new(
        join: Arc<HashJoinExec>,
        context: Arc<TaskContext>,
        allowance: &Allowance,
        metrics: &SpillMetrics,
    ) -> Arc<Self> {
        let streams = join.properties().partitioning.partition_count();
        let side = |input: &Plan, keys| Side {
            keys,
            files: SpillManager::new(context.runtime_env(), metrics.clone(), input.schema()),
            nulls_match: join.null_equality() == NullEquality::NullEqualsNull,
            fan_out: (OPEN_FILES / streams).clamp(4, 16),
            buffer_bytes: allowance.buffer_bytes / streams,
        };
        let (left_keys, right_keys) = join.on().iter().cloned().unzip();
        let (left, right) = (side(join.left(), left_keys), side(join.right(), right_keys));
        Arc::new(Self { left, right, bucket_bytes: allowance.bucket_bytes / streams, join, context })
    }

    /// Spills `left`, which are the streams of the left side, and then the right side. Gives the join's streams.
    pub async fn run(self: Arc<Self>, left: Vec<Stream>) -> Result<Vec<Stream>> {
        let left = self.spill(left, |grace| &grace.left).await?;
        let streams = self.join.properties().partitioning.partition_count();
        let right = (0..streams).map(|stream| self.join.right().execute(stream, self.context.clone()));
        let right = right.collect::<Result<_>>()?;
        let right = self.spill(right, |grace| &grace.right).await?;
        let pools_right = *self.join.partition_mode() == PartitionMode::CollectLeft
            && matches!(self.join.join_type(), Left | LeftSemi | LeftAnti | LeftMark | Full);
        let mut work = vec![Vec::new(); streams];
        for bucket in 0..self.left.fan_out {
            if pools_right {
                // Whether a left row has a match is known only from all the right streams together.
                let mut together = Bucket::default();
                right.iter().for_each(|buckets| together.add(&buckets[bucket]));
                work[bucket % streams].push((left[0][bucket].clone(), together));
                continue;
            }
            for (stream, pairs) in work.iter_mut().enumerate() {
                pairs.push((left[stream % left.len()][bucket].clone(), right[stream][bucket].clone()));
            }
        }
        work.into_iter().map(|pairs| self.as_promised(self.clone().join_each(pairs, 1))).collect()
    }

    async fn spill(
        self: &Arc<Self>,
        streams: Vec<Stream>,
        side: fn(&Self) -> &Side,
    ) -> Result<Vec<Vec<Bucket>>> {
        let mut tasks = Vec::new();
        for stream in streams {
            let grace = self.clone();
            tasks.push(async move { side(&grace).divide(stream, 0).await });
        }
        all(tasks).await
    }

    /// Restores the order and the limit that the join would have given `rows`.
    fn as_promised(&self, rows: Stream) -> Result<Stream> {
        let mut plan = Fed::single(rows);
        if let Some(order) = self.join.properties().output_ordering() {
            plan = Arc::new(SortExec::new(order.clone(), plan));
        }
        if let Some(fetch) = self.join.fetch() {
            plan = Arc::new(LocalLimitExec::new(plan, fetch));
        }
        plan.execute(0, self.context.clone())
    }

    fn join_each(self: Arc<Self>, pairs: Vec<Pair>, depth: u64) -> Stream {
        let schema = self.join.schema();
        let batches = stream::iter(pairs).then(move |pair| self.clone().join_pair(pair, depth)).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }

    fn join_pair(self: Arc<Self>, (left, right): Pair, depth: u64) -> BoxFuture<'static, Result<Stream>> {
        async move {
            let swaps = right.table_bytes < left.table_bytes;
            let bytes = left.table_bytes.min(right.table_bytes);
            let (left, right) = (self.left.read(left), self.right.read(right));
            let memory = MemoryConsumer::new("the rows of one join key").register(self.context.memory_pool());
            if bytes <= self.bucket_bytes {
                memory.grow(bytes);
            } else if depth < MAX_DEPTH {
                let left = self.left.divide(left, depth).await?;
                let right = self.right.divide(right, depth).await?;
                return Ok(self.join_each(left.into_iter().zip(right).collect(), depth + 1));
            } else {
                memory.try_grow(bytes)?;
            }
            let join = self.join.builder().reset_state().with_fetch(None);
            let join = join.with_partition_mode(PartitionMode::CollectLeft);
            let join = join.with_new_children(vec![Fed::single(left), Fed::single(right)])?.build()?;
            let plan = if swaps { join.swap_inputs(PartitionMode::CollectLeft)? } else { Arc::new(join) };
            Ok(keeping(plan.execute(0, unaccounted(&self.context))?, memory))
        }
        .boxed()
    }
}
