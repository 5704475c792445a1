//! Makes an outer join inner where a filter, or the keys of a join above it, would drop the rows that it pads with NULLs.
//!
//! An inner join can be reordered, and passes keys down to both its sides.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{JoinType, LogicalPlan};
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(super) struct NarrowOuterJoins;

impl OptimizerRule for NarrowOuterJoins {
    fn name(&self) -> &str {
        "narrow_outer_joins"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let keys: Vec<Column> = match &plan {
            LogicalPlan::Join(join)
                if join.join_type == JoinType::Inner
                    && join.null_equality == NullEquality::NullEqualsNothing =>
            {
                let sides = join.on.iter().flat_map(|(left, right)| [left, right]);
                sides.filter_map(|key| key.try_as_col().cloned()).collect()
            }
            LogicalPlan::Filter(filter) if is_near_join(&filter.input) => {
                return EliminateOuterJoin::new().rewrite(plan, config);
            }
            _ => return Ok(Transformed::no(plan)),
        };
        plan.map_children(|side| without_padding(side, &keys))
    }
}

/// DataFusion's rule copies a filter through every projection below it, and each of those may double it.
fn is_near_join(mut plan: &LogicalPlan) -> bool {
    const MOST_PROJECTIONS: usize = 3;
    for _ in 0..MOST_PROJECTIONS {
        if let LogicalPlan::Projection(projection) = plan {
            plan = &projection.input;
        }
    }
    matches!(plan, LogicalPlan::Join(_))
}

/// `plan`, given that nobody wants its rows in which one of `keys` is NULL.
fn without_padding(plan: LogicalPlan, keys: &[Column]) -> Result<Transformed<LogicalPlan>> {
    let has_key = |plan: &LogicalPlan| keys.iter().any(|key| plan.schema().has_column(key));
    match plan {
        other if !has_key(&other) => Ok(Transformed::no(other)),
        LogicalPlan::Filter(_) => plan.map_children(|input| without_padding(input, keys)),
        LogicalPlan::Join(mut join) => {
            let kind = match (join.join_type, has_key(&join.left), has_key(&join.right)) {
                (JoinType::Left, _, true) | (JoinType::Right, true, _) | (JoinType::Full, true, true) => {
                    JoinType::Inner
                }
                (JoinType::Full, true, false) => JoinType::Left,
                (JoinType::Full, false, true) => JoinType::Right,
                (kind @ (JoinType::Inner | JoinType::Left | JoinType::Right), ..) => kind,
                _ => return Ok(Transformed::no(LogicalPlan::Join(join))),
            };
            let is_narrowed = std::mem::replace(&mut join.join_type, kind) != kind;
            Transformed::new_transformed(LogicalPlan::Join(join), is_narrowed)
                .transform_data(|join| join.map_children(|side| without_padding(side, keys)))
        }
        other => Ok(Transformed::no(other)),
    }
}
