//! Hash joins that keep an executor's task within `skep.memory.limit`.
//!
//! DataFusion's hash join cannot spill, and an estimate cannot say whether its table will fit. So under a
//! limit each join first collects the rows of its table. If they fit, DataFusion's join runs on them as it
//! would have. If not, both sides are divided among files by the hash of their keys, and each pair of files
//! is joined by itself, or divided again.
//!
//! Invariant: either way, each output stream has the rows, partitioning and order that the plan promised.

mod buckets;
mod exec;
mod fed;
mod grace;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;

type Plan = Arc<dyn ExecutionPlan>;

/// What a join's table takes for each row, besides the row.
const TABLE_ENTRY_BYTES: usize = 32;

/// The memory that one statement's joins may take from its pool.
#[derive(Debug)]
struct Allowance {
    /// For all the tables that are kept whole.
    tables: Arc<dyn MemoryPool>,
    /// For the tables that one join builds from files at a time.
    bucket_bytes: usize,
    /// For the rows that one join holds on their way to files.
    buffer_bytes: usize,
}

/// `plan` with joins that spill rather than outgrow their share of a `pool` of this many bytes.
pub(crate) fn with_spilling_joins(plan: Plan, pool: usize) -> Result<Plan> {
    let tables = Arc::new(GreedyMemoryPool::new(pool / 2));
    let allowance = Arc::new(Allowance { tables, bucket_bytes: pool / 6, buffer_bytes: pool / 16 });
    let wrap = |node: Plan| {
        Ok(match node.downcast_ref::<HashJoinExec>() {
            // With NOT IN, one null key decides for every row, so the rows cannot be divided.
            Some(join) if !join.null_aware => {
                Transformed::yes(Arc::new(exec::SpillingJoinExec::new(join, allowance.clone())?) as Plan)
            }
            _ => Transformed::no(node),
        })
    };
    Ok(plan.transform_up(wrap)?.data)
}
