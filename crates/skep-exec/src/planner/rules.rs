//! Which of DataFusion's rewrites run, and in what order. Left to itself it runs them all until nothing changes.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, config::ConfigOptions};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, TableScanBuilder};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_duplicated_expr::EliminateDuplicatedExpr;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_join::EliminateJoin;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::optimize_unions::OptimizeUnions;
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use datafusion::optimizer::scalar_subquery_to_join::ScalarSubqueryToJoin;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{
    Analyzer, ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule,
};

use super::sharing::{map_queries, with_single_uses_inlined};
use crate::Control;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// A filter stays above a projection if computing its columns in place would add more nodes to it than this. Through a
/// chain of projections that each use a column twice, it would double with every one.
const MOST_GROWTH: usize = 64;
/// A filter that has this many nodes may not grow at all.
const LARGE_FILTER: usize = 256;
/// Each round of rewrites turns at least one level of subqueries into joins.
const MOST_ROUNDS: usize = 4;

static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
    let mut options = ConfigOptions::new();
    options.optimizer.max_passes = 1;
    Arc::new(options)
});

/// `plan`, with its subqueries as joins, its filters as low as they go, and only the columns that it needs.
pub(crate) fn optimize(plan: LogicalPlan, control: &Arc<Control>) -> crate::Result<LogicalPlan> {
    Ok(map_queries(with_single_uses_inlined(plan)?, &mut |query| optimize_query(query, control))?)
}

fn optimize_query(plan: LogicalPlan, control: &Arc<Control>) -> Result<LogicalPlan> {
    let apply = |plan, rules: Vec<Rule>| {
        let stoppable = |rule| Arc::new(Stoppable { rule, control: control.clone() }) as Rule;
        let optimizer = Optimizer::with_rules(rules.into_iter().map(stoppable).collect());
        optimizer.optimize(plan, &OptimizerContext::new_with_config_options(OPTIONS.clone()), |_, _| {})
    };
    let plan = Analyzer::new().execute_and_check(with_narrow_joins(plan)?, &OPTIONS, |_, _| {})?;
    let mut plan = apply(plan, first_round())?;
    for _ in 1..MOST_ROUNDS {
        if has_subquery_to_join(&plan)? {
            plan = apply(plan, first_round())?;
        }
    }
    apply(plan, last_round())
}

fn first_round() -> Vec<Rule> {
    vec![
        Arc::new(OptimizeUnions::new()),
        Arc::new(SimplifyExpressions::new()),
        Arc::new(ReplaceDistinctWithAggregate::new()),
        Arc::new(EliminateJoin::new()),
        Arc::new(DecorrelatePredicateSubquery::new()),
        Arc::new(ScalarSubqueryToJoin::new()),
        Arc::new(ExtractEquijoinPredicate::new()),
        Arc::new(EliminateDuplicatedExpr::new()),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateCrossJoin::new()),
        Arc::new(EliminateLimit::new()),
        Arc::new(EliminateOuterJoin::new()),
        Arc::new(PushDownLimit::new()),
        Arc::new(PushDownSmallFilter),
    ]
}

/// Filters that have moved down may now be constant, or may make an outer join an inner one.
fn last_round() -> Vec<Rule> {
    vec![
        Arc::new(SimplifyExpressions::new()),
        Arc::new(ExtractEquijoinPredicate::new()),
        Arc::new(EliminateFilter::new()),
        Arc::new(PropagateEmptyRelation::new()),
        Arc::new(EliminateOuterJoin::new()),
        Arc::new(PushDownSmallFilter),
        Arc::new(OptimizeProjections::new()),
        Arc::new(CommonSubexprEliminate::new()),
    ]
}

fn has_subquery_to_join(plan: &LogicalPlan) -> Result<bool> {
    let needs_join = |expr: &Expr| {
        Ok(match expr {
            Expr::Exists(_) | Expr::InSubquery(_) => true,
            Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
            _ => false,
        })
    };
    let stop_at = |found| if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue };
    let end = plan
        .apply_with_subqueries(|node| node.apply_expressions(|expr| expr.exists(needs_join).map(stop_at)))?;
    Ok(end == TreeNodeRecursion::Stop)
}

/// `plan`, with only the columns that it names in each scan below a join. Every rewrite copies a join's columns. The
/// analyser, which comes next, brings the schemas above into line.
fn with_narrow_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut named = HashSet::<Column>::new();
    let mut has_join = false;
    plan.apply_with_subqueries(|node| {
        has_join |= matches!(node, LogicalPlan::Join(_));
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = expr
                    && !named.contains(column)
                {
                    named.insert(column.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    if !has_join {
        return Ok(plan);
    }
    let narrow = |input: LogicalPlan| match input {
        LogicalPlan::TableScan(scan) if scan.projection.is_none() => {
            let columns = scan.projected_schema.columns();
            let places = (0..columns.len()).filter(|place| named.contains(&columns[*place])).collect();
            Ok(Transformed::yes(LogicalPlan::TableScan(
                TableScanBuilder::from(scan).with_projection(Some(places)).build()?,
            )))
        }
        other => Ok(Transformed::no(other)),
    };
    let narrowed = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Join(_) => node.map_children(narrow),
        other => Ok(Transformed::no(other)),
    });
    Ok(narrowed?.data)
}

/// A rule that fails at its next node once the statement is cancelled.
#[derive(Debug)]
struct Stoppable {
    rule: Rule,
    control: Arc<Control>,
}

impl OptimizerRule for Stoppable {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        self.control.check()?;
        self.rule.rewrite(plan, config)
    }
}

/// DataFusion's rule, except for the terms that would grow too much.
#[derive(Debug)]
struct PushDownSmallFilter;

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
