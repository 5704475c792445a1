//! Plans a query with DataFusion's operators, which are the ones that a cluster can send between machines.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use super::Plan;
use super::pool::Pool;
use crate::memory::operator_bytes;
use crate::runner::{Runner, Spread};
use crate::{Result, runtime};

/// A merge opens one spilled run for each so many bytes of its stream's share of the pool.
const SPILLED_RUN_BYTES: usize = 32 << 20;
/// Up to these sizes a join's table is built once for all streams, which spares shuffling the other side.
const SHARED_TABLE_BYTES: usize = 32 << 20;
const SHARED_TABLE_ROWS: usize = 1 << 20;

/// What DataFusion plans and runs with.
pub(crate) fn state(runner: &Runner, spread: Spread) -> Result<SessionState> {
    let streams = match spread {
        Spread::OneThread => 1,
        Spread::Threads => runner.threads(),
        Spread::Cluster => runner.settings.cluster_streams.min(1024),
    };
    let mut config =
        SessionConfig::new().with_target_partitions(streams).with_create_default_catalog_and_schema(false);
    let optimizer = &mut config.options_mut().optimizer;
    optimizer.hash_join_single_partition_threshold = SHARED_TABLE_BYTES;
    optimizer.hash_join_single_partition_threshold_rows = SHARED_TABLE_ROWS;
    let mut resources = RuntimeEnvBuilder::new();
    if let Some(pool) = operator_bytes(&runner.settings) {
        // Left to itself, a merge of spilled runs opens as many as fit, and starves the other sorts.
        let runs = (pool / streams / SPILLED_RUN_BYTES).max(2);
        resources = resources.with_memory_pool(Arc::new(Pool::new(pool))).with_max_spill_merge_fan_in(runs);
        let reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *reserve = (*reserve).min(pool / 8 / streams);
    }
    if let (Some(cluster), Spread::Cluster) = (&runner.cluster, spread) {
        config = cluster.configure(config);
    }
    Ok(SessionStateBuilder::new()
        .with_session_id(String::new())
        .with_config(config)
        .with_runtime_env(resources.build_arc()?)
        .build())
}

/// The operators for an optimised `plan`, whose scans are resolved and which shares no query.
pub(crate) fn physical(runner: &Runner, plan: LogicalPlan, state: &SessionState) -> Result<Plan> {
    let optimizer = Optimizer::with_rules(vec![Arc::new(SingleDistinctToGroupBy::new())]);
    let plan = optimizer.optimize(plan, &OptimizerContext::new(), |_, _| {})?;
    let planner = DefaultPhysicalPlanner::default();
    Ok(runtime::wait(planner.create_physical_plan(&plan, state), || runner.control.check())??)
}
