//! Hands the keys that a hash join has built to the scan that feeds its other side, so that rows which cannot
//! match are not decoded.
//!
//! DataFusion makes the filters and fills them in. It would route them too, but by column name, which takes
//! the wrong column wherever two have the same one. Here they are routed by position.

use std::sync::Arc;

use datafusion::common::JoinType::*;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::exec::ScanExec;
use crate::Result;

type Plan = Arc<dyn ExecutionPlan>;

/// Connects every join in `plan` whose keys come unchanged from one scan.
pub(crate) fn connect_joins(plan: &Plan) -> Result<()> {
    plan.apply(|node| {
        if let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
            for filter in join.dynamic_expressions_produced() {
                let keys = filter.children().into_iter().map(position).collect::<Option<_>>();
                if let Some((scan, keys)) = keys.and_then(|keys| source(join.right(), keys)) {
                    scan.add_hint(filter, &keys)?;
                }
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

fn position(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// The scan that the columns `keys` of `plan` come from, and their places in it. Leaving a row out of that
/// scan takes from `plan` only rows with the same keys, and changes no others.
fn source(plan: &Plan, keys: Vec<usize>) -> Option<(&ScanExec, Vec<usize>)> {
    let mapped =
        |map: &dyn Fn(usize) -> Option<usize>| keys.iter().map(|key| map(*key)).collect::<Option<Vec<_>>>();
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Some((scan, keys));
    } else if plan.fetch().is_some() {
        return None;
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
        let keys = mapped(&|key| Some(join.projection.as_ref().map_or(key, |kept| kept[key])))?;
        let width = join.left().schema().fields().len();
        return match join.join_type() {
            RightSemi | RightAnti => source(join.right(), keys),
            Inner | Left | LeftSemi | LeftAnti if keys.iter().all(|key| *key < width) => {
                source(join.left(), keys)
            }
            Inner | Right => {
                source(join.right(), keys.iter().map(|key| key.checked_sub(width)).collect::<Option<_>>()?)
            }
            _ => None,
        };
    }
    let keys = if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        mapped(&|key| position(&projection.expr()[key].expr))?
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        mapped(&|key| Some(filter.projection().as_ref().map_or(key, |kept| kept[key])))?
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let groups = Some(aggregate.group_expr())
            .filter(|groups| groups.is_single() && aggregate.limit_options().is_none())?;
        mapped(&|key| position(&groups.expr().get(key)?.0))?
    } else if plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<CooperativeExec>()
    {
        keys
    } else {
        return None;
    };
    source(plan.children()[0], keys)
}
