//! Moves filters towards their scans, unless that would make them much larger.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// A filter stays above a projection if computing its columns in place would add more nodes to it than this. Through a
/// chain of projections that each use a column twice, it would double with every one.
const MOST_GROWTH: usize = 64;
/// A filter that has this many nodes may not grow at all.
const LARGE_FILTER: usize = 256;

/// DataFusion's rule, except for the terms that would grow too much.
#[derive(Debug)]
pub(super) struct PushDownSmallFilter;

impl OptimizerRule for PushDownSmallFilter {
    fn name(&self) -> &str {
        "push_down_small_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let push_down = |plan| PushDownFilter::new().rewrite(plan, config);
        let mut terms = Vec::new();
        let mut below = &plan;
        while let LogicalPlan::Filter(filter) = below {
            terms.splice(..0, split_conjunction(&filter.predicate));
            below = &filter.input;
        }
        let LogicalPlan::Projection(projection) = below else { return push_down(plan) };
        let (staying, moving): (Vec<_>, Vec<_>) =
            terms.into_iter().partition(|term| would_swell(term, projection));
        let Some(staying) = conjunction(staying.into_iter().cloned()) else { return push_down(plan) };
        let mut input = below.clone();
        if let Some(moving) = conjunction(moving.into_iter().cloned()) {
            input = push_down(LogicalPlan::Filter(Filter::try_new(moving, Arc::new(input))?))?.data;
        }
        Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(staying, Arc::new(input))?)))
    }
}

fn size(expr: &Expr) -> usize {
    let mut nodes = 0;
    let count = |expr: &Expr| {
        nodes += usize::from(!matches!(expr, Expr::Alias(_)));
        Ok(TreeNodeRecursion::Continue)
    };
    expr.apply(count).expect("counting cannot fail");
    nodes
}

fn would_swell(term: &Expr, projection: &Projection) -> bool {
    let growth_by = |(column, uses): (&Column, usize)| {
        projection
            .schema
            .maybe_index_of_column(column)
            .map_or(0, |place| uses * (size(&projection.expr[place]) - 1))
    };
    let growth: usize = term.column_refs_counts().into_iter().map(growth_by).sum();
    growth > MOST_GROWTH || (growth > 1 && size(term) > LARGE_FILTER)
}
