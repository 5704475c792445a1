//! Walks plans that have [shared queries](SharedQuery), visiting each of those once.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan};
use skep_binder::SharedQuery;

type Rewrite<'a> = dyn FnMut(LogicalPlan) -> Result<LogicalPlan> + 'a;

fn shared_by(node: &LogicalPlan) -> Option<(&TableScan, &SharedQuery)> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    Some((scan, SharedQuery::of(scan)?))
}

/// Shows `visit` every node of `plan`, of its subqueries and of the queries that it shares.
pub fn for_each_node(plan: &LogicalPlan, visit: &mut dyn FnMut(&LogicalPlan) -> Result<()>) -> Result<()> {
    let mut seen = Vec::new();
    let mut waiting = Vec::new();
    let mut walk = |plan: &LogicalPlan, waiting: &mut Vec<Arc<LogicalPlan>>| {
        plan.apply_with_subqueries(|node| {
            if let Some((_, query)) = shared_by(node).filter(|(_, query)| !seen.contains(&query.number)) {
                seen.push(query.number);
                waiting.push(query.plan.clone());
            }
            visit(node).map(|()| TreeNodeRecursion::Continue)
        })
    };
    walk(plan, &mut waiting)?;
    while let Some(query) = waiting.pop() {
        walk(&query, &mut waiting)?;
    }
    Ok(())
}

/// Applies `rewrite` to each query that `plan` shares, and then to `plan`. It must keep their columns.
pub(super) fn map_queries(plan: LogicalPlan, rewrite: &mut Rewrite<'_>) -> Result<LogicalPlan> {
    let mut shares_any = false;
    plan.apply_with_subqueries(|node| {
        shares_any |= shared_by(node).is_some();
        Ok(TreeNodeRecursion::Continue)
    })?;
    if shares_any { map_each_once(plan, rewrite, &mut HashMap::new()) } else { rewrite(plan) }
}

fn map_each_once(
    plan: LogicalPlan,
    rewrite: &mut Rewrite<'_>,
    done: &mut HashMap<usize, Arc<SharedQuery>>,
) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| {
        let Some((scan, query)) = shared_by(&node) else { return Ok(Transformed::no(node)) };
        if !done.contains_key(&query.number) {
            let plan = Arc::new(map_each_once((*query.plan).clone(), rewrite, done)?);
            done.insert(query.number, Arc::new(SharedQuery { plan, ..query.clone() }));
        }
        let source = provider_as_source(done[&query.number].clone());
        Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan.clone() })))
    })?;
    rewrite(plan.data)
}

/// `plan`, with what `replace` gives in place of any node that it gives something for.
pub fn map_scans(
    plan: LogicalPlan,
    replace: &mut dyn FnMut(&LogicalPlan) -> Result<Option<LogicalPlan>>,
) -> Result<LogicalPlan> {
    map_queries(plan, &mut |query| {
        let replaced = query.transform_up_with_subqueries(|node| {
            Ok(replace(&node)?.map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(replaced?.data)
    })
}

/// `plan`, with each shared query that `is_inlined` in the place of its scans.
fn inlined(plan: LogicalPlan, is_inlined: &dyn Fn(&SharedQuery) -> bool) -> Result<LogicalPlan> {
    map_scans(plan, &mut |node| {
        let Some((scan, query)) = shared_by(node).filter(|(_, query)| is_inlined(query)) else {
            return Ok(None);
        };
        let columns = scan.projected_schema.columns().into_iter().map(Expr::Column);
        LogicalPlanBuilder::from(query.plan.clone())
            .alias(scan.table_name.clone())?
            .project(columns)?
            .build()
            .map(Some)
    })
}

/// Filters can move into a query that is part of the plan.
pub(super) fn with_single_uses_inlined(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut uses = HashMap::<usize, usize>::new();
    for_each_node(&plan, &mut |node| {
        if let Some((_, query)) = shared_by(node) {
            *uses.entry(query.number).or_default() += 1;
        }
        Ok(())
    })?;
    if uses.is_empty() {
        Ok(plan)
    } else {
        inlined(plan, &|query| uses[&query.number] == 1 && !query.stays_apart)
    }
}

/// `plan` for operators that can share nothing.
pub(crate) fn unshared(plan: LogicalPlan) -> Result<LogicalPlan> {
    inlined(plan, &|_| true)
}
