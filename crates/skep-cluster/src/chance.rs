//! Keeps a result from mixing two runs of a task whose rows depend on chance.
//!
//! When an executor is lost, the scheduler runs its tasks again. If one drew `rand()`, or took any ten rows for a
//! `LIMIT`, the second run gives other rows. Tasks above it that had finished saw the first run's, and the rest
//! see the second's, so a row can be lost or doubled. Each task therefore reports the streams that it ran, and
//! such a job fails if one ran twice.

use std::collections::HashSet;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use skep_exec::distributed::Plan;

const COUNTER_PREFIX: &str = "skep ran ";

/// The name of the counter by which a task says that it ran a stream.
pub(crate) fn run_counter(stage: usize, stream: usize) -> String {
    format!("{COUNTER_PREFIX}{stage}.{stream}")
}

/// Whether a job's `counters` say that some stream ran twice.
pub(crate) fn has_run_twice<'a>(counters: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = HashSet::new();
    counters.filter(|name| name.starts_with(COUNTER_PREFIX)).any(|name| !seen.insert(name))
}

/// Whether several tasks of `plan` share rows that a second run might not give again.
pub(crate) fn shares_chance_rows(plan: &Plan) -> Result<bool> {
    visit(plan, false)
}

fn visit(plan: &Plan, is_shared: bool) -> Result<bool> {
    // A shuffle divides its input among tasks, and a join may give each a copy of one side.
    let is_shared = is_shared || plan.is::<RepartitionExec>();
    if is_shared && depends_on_chance(plan)? {
        return Ok(true);
    }
    let children = plan.children();
    for child in &children {
        if visit(child, is_shared || children.len() > 1)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the operator draws random numbers, or heeds the order in which rows happen to arrive.
fn depends_on_chance(operator: &Plan) -> Result<bool> {
    let is_window = operator.is::<WindowAggExec>() || operator.is::<BoundedWindowAggExec>();
    if is_window || operator.fetch().is_some() || operator.is::<GlobalLimitExec>() {
        return Ok(true);
    }
    if let Some(aggregate) = operator.downcast_ref::<AggregateExec>()
        && *aggregate.mode() != AggregateMode::Partial
    {
        // Lists keep their order of arrival, and floating-point sums round by it.
        let mut results = aggregate.aggr_expr().iter().map(|function| function.field());
        if results.any(|result| result.data_type().is_floating() || result.data_type().is_nested()) {
            return Ok(true);
        }
    }
    let outcome = operator.apply_expressions(&mut |expr| {
        Ok(if is_volatile(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(outcome == TreeNodeRecursion::Stop)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::datatypes::Schema;
    use datafusion::physical_plan::Partitioning;
    use datafusion::physical_plan::empty::EmptyExec;

    use super::*;

    fn limited(input: Plan) -> Plan {
        Arc::new(GlobalLimitExec::new(input, 0, Some(10)))
    }

    fn shuffled(input: Plan) -> Plan {
        Arc::new(RepartitionExec::try_new(input, Partitioning::RoundRobinBatch(4)).unwrap())
    }

    #[test]
    fn a_limit_is_shared_only_below_a_shuffle() {
        let rows: Plan = Arc::new(EmptyExec::new(Arc::new(Schema::empty())));
        assert!(shares_chance_rows(&shuffled(limited(rows.clone()))).unwrap());
        assert!(!shares_chance_rows(&limited(shuffled(rows))).unwrap());
    }

    #[test]
    fn only_the_same_stream_of_the_same_stage_counts_as_a_second_run() {
        let once = [run_counter(1, 0), run_counter(1, 1), run_counter(2, 0), "rows".into(), "rows".into()];
        assert!(!has_run_twice(once.iter().map(String::as_str)));
        assert!(has_run_twice(once.iter().chain([&run_counter(1, 1)]).map(String::as_str)));
    }
}
