//! Makes joins and unions right across tasks, and keeps them as they were planned.
//!
//! Streams in one process share a join's table, and with it the knowledge of which of its rows have matched.
//! Tasks do not. And Ballista would choose each join's method and sides again, without regard to the
//! partitioning and order that the operators above it rely on.

use std::fmt;
use std::sync::Arc;

use datafusion::common::JoinType::{self, Inner, Right, RightAnti, RightMark, RightSemi};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties, replace_children_if_necessary,
};
use skep_exec::distributed::Plan;

/// A join that Ballista does not take for one.
#[derive(Debug)]
pub(crate) struct Sealed(pub Plan);

/// Whether each right row alone decides what it adds to the result.
fn is_decided_by_right(kind: &JoinType) -> bool {
    matches!(kind, Inner | Right | RightSemi | RightAnti | RightMark)
}

/// `plan` as one stream. Ballista ends a stage there, so every task above gets the same rows.
fn gathered(plan: &Plan) -> Plan {
    if plan.is::<CoalescePartitionsExec>() {
        plan.clone()
    } else {
        Arc::new(CoalescePartitionsExec::new(plan.clone()))
    }
}

/// `join`, with both sides divided among `streams` by its keys.
fn divided(join: &HashJoinExec, streams: usize) -> Result<Plan> {
    let left = join.left().downcast_ref::<CoalescePartitionsExec>().filter(|all| all.fetch().is_none());
    let left = left.map_or(join.left(), |all| all.input());
    let (left_keys, right_keys) = join.on().iter().cloned().unzip();
    let by = |side: &Plan, keys| {
        Ok(Arc::new(RepartitionExec::try_new(side.clone(), Partitioning::Hash(keys, streams))?) as Plan)
    };
    let sides = [by(left, left_keys), by(join.right(), right_keys)].into_iter().collect::<Result<_>>()?;
    join.builder().with_partition_mode(PartitionMode::Partitioned).with_new_children(sides)?.build_exec()
}

/// `join`, whose streams share its left side, in a form that needs no more than a copy of that side in each task.
fn apart(join: &Plan, is_decided_by_right: bool) -> Result<Plan> {
    let (left, right) = (join.children()[0], join.children()[1]);
    let streams = right.output_partitioning().partition_count();
    // Such a join promises no partitioning and no order, so it is free to change both.
    match join.downcast_ref::<HashJoinExec>() {
        _ if streams == 1 => Ok(join.clone()),
        _ if is_decided_by_right => {
            replace_children_if_necessary(join.clone(), vec![gathered(left), right.clone()])
        }
        Some(hash) if !hash.null_aware => divided(hash, streams),
        _ => replace_children_if_necessary(join.clone(), vec![left.clone(), gathered(right)]),
    }
}

/// `branch` of a union, in a stage of its own if it makes up its rows. Otherwise Ballista would replace that leaf
/// in all tasks but one, find that their lists of counters differ, and leave the job unfinished.
fn union_branch(branch: &Plan) -> Result<Plan> {
    let is_made_up = |node: &Plan| Ok(node.is::<EmptyExec>() || node.is::<PlaceholderRowExec>());
    let is_single = branch.output_partitioning().partition_count() == 1;
    Ok(if is_single && branch.exists(is_made_up)? { gathered(branch) } else { branch.clone() })
}

/// `plan` with joins and unions that are ready for the scheduler.
pub(crate) fn seal(plan: Plan) -> Result<Plan> {
    let seal = |node: Plan| {
        let join = if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            match join.partition_mode() {
                PartitionMode::Partitioned => node,
                _ => apart(&node, is_decided_by_right(join.join_type()) && !join.null_aware)?,
            }
        } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            apart(&node, is_decided_by_right(join.join_type()))?
        } else if node.is::<CrossJoinExec>() {
            apart(&node, true)?
        } else if node.is::<UnionExec>() {
            let branches = node.children().into_iter().map(union_branch).collect::<Result<_>>()?;
            return replace_children_if_necessary(node, branches).map(Transformed::yes);
        } else {
            return Ok(Transformed::no(node));
        };
        Ok(Transformed::yes(Arc::new(Sealed(join)) as Plan))
    };
    Ok(plan.transform_up(seal)?.data)
}

/// A task's `plan` with its joins in the open.
pub(crate) fn unseal(plan: Plan) -> Result<Plan> {
    let unseal = |node: Plan| {
        Ok(node
            .downcast_ref::<Sealed>()
            .map(|join| join.0.clone())
            .map_or(Transformed::no(node), Transformed::yes))
    };
    Ok(plan.transform_up(unseal)?.data)
}

impl DisplayAs for Sealed {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for Sealed {
    fn name(&self) -> &str {
        "SkepJoin"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.0.children()
    }

    /// Says which sides a task must read whole. The others are already divided as they should be, though the
    /// scheduler may no longer be able to prove it.
    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let mut sides = self.0.input_distribution_requirements().into_per_child();
        for side in sides.iter_mut().filter(|side| !matches!(side, Distribution::SinglePartition)) {
            *side = Distribution::UnspecifiedDistribution;
        }
        if self.children()[1].is::<CoalescePartitionsExec>() {
            sides[1] = Distribution::SinglePartition;
        }
        InputDistributionRequirements::new(sides)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; 2]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, sides: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(replace_children_if_necessary(self.0.clone(), sides)?)))
    }

    fn execute(&self, stream: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.0.execute(stream, context)
    }
}
