//! Scalar subqueries on a cluster.
//!
//! DataFusion shares a subquery's value through memory, which tasks on several machines do not have. So each
//! subquery runs first, as a job of its own, and its value takes its place.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use skep_functions::PlanError;

use crate::Result;
use crate::runner::{Runner, Spread};

fn value_of(runner: &Runner, subquery: &LogicalPlan) -> Result<ScalarValue> {
    let mut value = None;
    for batch in runner.stream(runner.physical(subquery, Spread::Cluster)?)? {
        let batch = batch?;
        if batch.num_rows() > 1 || value.replace(ScalarValue::try_from_array(batch.column(0), 0)?).is_some() {
            return Err(PlanError::SubqueryRows.into());
        }
    }
    Ok(value.map_or_else(|| ScalarValue::try_new_null(subquery.schema().field(0).data_type()), Ok)?)
}

/// `plan`, whose scans are resolved, with a literal for each scalar subquery.
pub(crate) fn with_subquery_values(runner: &Runner, plan: LogicalPlan) -> Result<LogicalPlan> {
    let substitute = |expr| {
        Ok(match expr {
            Expr::ScalarSubquery(inner) => {
                Transformed::yes(Expr::Literal(value_of(runner, &inner.subquery)?, None))
            }
            other => Transformed::no(other),
        })
    };
    let plan = plan.transform_up_with_subqueries(|node| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(substitute)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(plan?.data)
}
