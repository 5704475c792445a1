//! Makes the plan for a chosen order. Each condition goes in the first place that has its columns, and each join gives
//! only the columns that are still needed.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Projection};

use super::Tree;
use crate::planner::join_graph::{Condition, Graph, Place, Set, members};

pub(super) fn plan(graph: &Graph<'_>, tree: &Tree, relations: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    let mut builder = Builder {
        graph,
        relations: relations.into_iter().map(Some).collect(),
        is_applied: vec![false; graph.conditions.len()],
    };
    let joined = builder.joined(tree)?;
    let places = place_of_each(joined.schema(), &graph.outputs)?;
    picking(joined, &places)
}

fn place_of_each(schema: &DFSchema, columns: &[Column]) -> Result<Vec<usize>> {
    let places: std::collections::HashMap<_, _> = schema.columns().into_iter().zip(0..).collect();
    columns
        .iter()
        .map(|column| places.get(column).map_or_else(|| schema.index_of_column(column), |place| Ok(*place)))
        .collect()
}

/// The columns of `plan` at `places`.
fn picking(plan: LogicalPlan, places: &[usize]) -> Result<LogicalPlan> {
    if places.iter().copied().eq(0..plan.schema().fields().len()) {
        return Ok(plan);
    }
    let fields: Vec<_> = places.iter().map(|place| plan.schema().qualified_field(*place)).collect();
    let exprs = fields.iter().map(|field| Expr::Column((*field).into())).collect();
    let fields = fields.into_iter().map(|(relation, field)| (relation.cloned(), field.clone())).collect();
    let schema = Arc::new(DFSchema::new_with_metadata(fields, Default::default())?);
    Ok(LogicalPlan::Projection(Projection::try_new_with_schema(exprs, Arc::new(plan), schema)?))
}

fn filtered(plan: LogicalPlan, conditions: &[&Condition]) -> Result<LogicalPlan> {
    Ok(match conjunction(conditions.iter().map(|condition| condition.expr.clone())) {
        Some(predicate) => LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(plan))?),
        None => plan,
    })
}

struct Builder<'a> {
    graph: &'a Graph<'a>,
    relations: Vec<Option<LogicalPlan>>,
    /// For each of the graph's conditions.
    is_applied: Vec<bool>,
}

impl<'a> Builder<'a> {
    /// The conditions that `set` has the columns for, and that have not been applied below.
    fn due(&mut self, set: Set) -> Vec<&'a Condition> {
        let conditions = self.graph.conditions.iter().zip(&mut self.is_applied);
        let due = conditions.filter(|(condition, _)| condition.needs & !set == 0);
        due.filter_map(|(condition, is_applied)| (!std::mem::replace(is_applied, true)).then_some(condition))
            .collect()
    }

    /// The columns of `class` that a plan of `set` has to compare. Once a join has made them equal, one stands for all.
    fn to_compare(class: &[Place], set: Set) -> Vec<Place> {
        let mut within: Vec<_> =
            class.iter().copied().filter(|(relation, _)| set >> relation & 1 == 1).collect();
        if within.iter().any(|(relation, _)| *relation != within[0].0) {
            within.truncate(1);
        }
        within
    }

    /// A side of a join.
    fn input(&mut self, tree: &Tree) -> Result<Arc<LogicalPlan>> {
        let plan = self.joined(tree)?;
        if tree.sides.is_none() {
            return Ok(Arc::new(plan));
        }
        let graph = self.graph;
        let later = members(!tree.set)
            .filter_map(|at| graph.relations.get(at)?.dependent.as_ref())
            .flat_map(|dependent| &dependent.on);
        let open = graph.conditions.iter().filter(|condition| condition.needs & !tree.set != 0);
        let named =
            later.chain(open).flat_map(|condition| condition.expr.column_refs()).chain(&graph.outputs);
        let mut needed: HashSet<_> = named.filter_map(|column| graph.places.get(column).copied()).collect();
        for class in graph
            .classes
            .iter()
            .filter(|class| class.iter().any(|(relation, _)| tree.set >> relation & 1 == 0))
        {
            needed.extend(Self::to_compare(class, tree.set));
        }
        let columns = plan.schema().columns();
        let is_needed =
            |place: &usize| graph.places.get(&columns[*place]).is_none_or(|own| needed.contains(own));
        Ok(Arc::new(picking(plan, &Vec::from_iter((0..columns.len()).filter(is_needed)))?))
    }

    fn joined(&mut self, tree: &Tree) -> Result<LogicalPlan> {
        let graph = self.graph;
        let Some((build, probe)) = &tree.sides else {
            let plan =
                self.relations[tree.set.trailing_zeros() as usize].take().expect("a relation is joined once");
            return if graph.lone_dependent(tree.set).is_some() {
                Ok(plan)
            } else {
                filtered(plan, &self.due(tree.set))
            };
        };
        let left = self.input(build)?;
        let right = self.input(probe)?;
        let due = self.due(tree.set);
        let (kind, terms, afterwards) =
            match (graph.lone_dependent(build.set), graph.lone_dependent(probe.set)) {
                (Some(dependent), _) => (dependent.kind.swap(), dependent.on.iter().collect(), due),
                (_, Some(dependent)) => (dependent.kind, dependent.on.iter().collect(), due),
                _ => (JoinType::Inner, due, Vec::new()),
            };

        let mut keys = Vec::new();
        let column = |place: &Place| Expr::Column(graph.column(*place));
        for class in &graph.classes {
            let ones = Self::to_compare(class, build.set);
            let others = Self::to_compare(class, probe.set);
            if let (Some(one), Some((other, rest))) = (ones.first(), others.split_first()) {
                keys.extend(ones.iter().map(|one| (column(one), column(other))));
                keys.extend(rest.iter().map(|other| (column(one), column(other))));
            }
        }
        // A join's keys either all let nulls match, or none does.
        let key_of = |term: &&'a Condition| term.as_key(build.set, probe.set);
        let nulls_match =
            keys.is_empty() && terms.iter().filter_map(key_of).all(|(.., nulls_match)| nulls_match);
        let mut others = Vec::new();
        for term in &terms {
            match key_of(term).filter(|key| key.2 == nulls_match) {
                Some((one, other, _)) => keys.push((one.clone(), other.clone())),
                None => others.push(term.expr.clone()),
            }
        }
        let nulls = if nulls_match && !keys.is_empty() {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        };
        let join =
            Join::try_new(left, right, keys, conjunction(others), kind, JoinConstraint::On, nulls, false)?;
        filtered(LogicalPlan::Join(join), &afterwards)
    }
}
