//! Chooses the order of a group of joins.
//!
//! A join costs by the rows that it builds, probes and gives. For a few relations every order is tried, by dynamic
//! programming. For more, the join with the smallest result is made first, again and again. A join without keys is made
//! only when no other is left.

mod build;
mod rows;

use std::rc::Rc;

use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;

use self::rows::Estimator;
use super::facts::Facts;
use super::join_graph::{Graph, Set, members};

/// Trying every order takes time that triples with each relation.
const MOST_FOR_EVERY_ORDER: usize = 9;
/// What a built row costs, where a probing row costs 1; and what each of its columns adds.
const BUILD_COST: f64 = 3.0;
const COLUMN_COST: f64 = 0.5;

/// A way to join some relations.
struct Tree {
    set: Set,
    rows: f64,
    cost: f64,
    /// The side to build, and the side that probes. A relation by itself has neither.
    sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

/// The plan for `graph`, given each relation's own plan and what is known of it.
pub(super) fn ordered(graph: &Graph<'_>, inputs: Vec<(LogicalPlan, Facts)>) -> Result<(LogicalPlan, Facts)> {
    let (plans, facts): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
    let search = Search { graph, estimator: Estimator::new(graph, &facts) };
    let leaves: Vec<_> = (0..plans.len()).map(|relation| search.leaf(relation)).collect();
    let tree = search.every_order(&leaves).unwrap_or_else(|| search.smallest_first(leaves));
    let plan = build::plan(graph, &tree, plans)?;
    let places: Vec<_> = graph.outputs.iter().map(|column| graph.places.get(column).copied()).collect();
    let table_rows = facts.iter().map(|facts| facts.table_rows).fold(tree.rows, f64::max);
    let facts = Facts::new(plan.schema(), tree.rows, table_rows, move |place| {
        places[place].map(|(relation, place)| facts[relation].column(place))
    });
    Ok((plan, facts))
}

struct Search<'a> {
    graph: &'a Graph<'a>,
    estimator: Estimator,
}

impl Search<'_> {
    fn leaf(&self, relation: usize) -> Rc<Tree> {
        Rc::new(Tree { set: 1 << relation, rows: self.estimator.own_rows(relation), cost: 0.0, sides: None })
    }

    /// Whether the two sets may be joined at all.
    fn may_join(&self, one: Set, other: Set) -> bool {
        let is_served = |inner: Set, outer: Set| {
            self.graph
                .lone_dependent(inner)
                .map(|dependent| dependent.on.iter().all(|term| term.needs & !(inner | outer) == 0))
        };
        match (is_served(one, other), is_served(other, one)) {
            (Some(_), Some(_)) => false,
            (Some(is_served), None) | (None, Some(is_served)) => is_served,
            (None, None) => true,
        }
    }

    /// Whether there is more to joining them than pairing all their rows.
    fn are_linked(&self, one: Set, other: Set) -> bool {
        self.graph.lone_dependent(one).or(self.graph.lone_dependent(other)).is_some()
            || self.estimator.have_key(one, other)
    }

    fn build_cost(&self, tree: &Tree) -> f64 {
        let columns: usize =
            members(tree.set).map(|at| self.graph.relations[at].plan.schema().fields().len()).sum();
        tree.rows * (BUILD_COST + COLUMN_COST * columns as f64)
    }

    fn joined(&self, one: &Rc<Tree>, other: &Rc<Tree>, rows: f64) -> Tree {
        let building = |build: &Tree, probe: &Tree| self.build_cost(build) + probe.rows;
        let (build, probe) =
            if building(one, other) < building(other, one) { (one, other) } else { (other, one) };
        let cost = one.cost + other.cost + building(build, probe) + rows;
        Tree { set: one.set | other.set, rows, cost, sides: Some((build.clone(), probe.clone())) }
    }

    /// The cheapest tree, unless there are too many relations, or some are not linked to the others.
    fn every_order(&self, leaves: &[Rc<Tree>]) -> Option<Rc<Tree>> {
        if leaves.len() > MOST_FOR_EVERY_ORDER {
            return None;
        }
        let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << leaves.len()];
        leaves.iter().for_each(|leaf| best[leaf.set as usize] = Some(leaf.clone()));
        for set in (1..best.len()).filter(|set| !set.is_power_of_two()) {
            let mut cheapest: Option<Tree> = None;
            // Each part of the set that lacks its last relation, so that every split comes once.
            let others = set & !(1 << set.ilog2());
            for part in std::iter::successors(Some(others), |part| {
                Some((part - 1) & others).filter(|next| *next != 0)
            }) {
                let (Some(one), Some(other)) = (&best[part], &best[set ^ part]) else { continue };
                if self.may_join(one.set, other.set) && self.are_linked(one.set, other.set) {
                    let rows =
                        cheapest.as_ref().map_or_else(|| self.estimator.rows(set as Set), |tree| tree.rows);
                    let tree = self.joined(one, other, rows);
                    cheapest = cheapest.filter(|cheapest| cheapest.cost <= tree.cost).or(Some(tree));
                }
            }
            best[set] = cheapest.map(Rc::new);
        }
        best.pop().flatten()
    }

    fn smallest_first(&self, mut trees: Vec<Rc<Tree>>) -> Rc<Tree> {
        let mut rows_of = std::collections::HashMap::new();
        while trees.len() > 1 {
            let pairs = (0..trees.len()).flat_map(|other| (0..other).map(move |one| (one, other)));
            let allowed: Vec<_> =
                pairs.filter(|(one, other)| self.may_join(trees[*one].set, trees[*other].set)).collect();
            let mut linked = allowed.clone();
            linked.retain(|(one, other)| self.are_linked(trees[*one].set, trees[*other].set));
            let sized = if linked.is_empty() { allowed } else { linked }.into_iter().map(|(one, other)| {
                let set = trees[one].set | trees[other].set;
                (*rows_of.entry(set).or_insert_with(|| self.estimator.rows(set)), one, other)
            });
            let (rows, one, other) =
                sized.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the order as written is allowed");
            let other = trees.remove(other);
            trees[one] = Rc::new(self.joined(&trees[one], &other, rows));
        }
        trees.remove(0)
    }
}
