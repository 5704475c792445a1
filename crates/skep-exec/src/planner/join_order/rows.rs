//! How many rows a set of joined relations has, whatever the order of the joins.
//!
//! It is the product of their rows, and of the share of pairs that each equality keeps. An equality that others imply is
//! left out, and several between two relations count as one key.

use std::collections::BTreeMap;

use datafusion::common::JoinType;
use datafusion::logical_expr::Expr;

use crate::planner::facts::Facts;
use crate::planner::join_graph::{Condition, Dependent, Graph, Set, members};
use crate::scan::{ColumnFacts, selectivity};

/// An anti join is taken to keep at least this share of its rows.
const LEAST_UNMATCHED: f64 = 0.1;

/// The share of all pairs of values that are equal. Only those where the bounds overlap can be.
fn share_of_equal(one: ColumnFacts, other: ColumnFacts) -> f64 {
    let width = |(low, high): (i64, i64)| (high as f64 - low as f64 + 1.0).max(1.0);
    let (one_within, other_within) = match one.bounds.zip(other.bounds) {
        Some((a, b)) => {
            let overlap = width((a.0.max(b.0), a.1.min(b.1)));
            (overlap / width(a), overlap / width(b))
        }
        None => (1.0, 1.0),
    };
    one_within * other_within / (one.distinct * one_within).max(other.distinct * other_within).max(1.0)
}

/// The equalities between the columns of two relations.
struct Link {
    one: usize,
    other: usize,
    /// For each, its class and the share of pairs that it keeps.
    equalities: Vec<(usize, f64)>,
    table_rows: f64,
}

/// The share that several equalities keep together. They are seldom independent: more often they are one table's key.
fn combined(shares: impl Iterator<Item = f64> + Clone, table_rows: f64) -> f64 {
    let least = shares.clone().fold(1.0, f64::min);
    shares.product::<f64>().max(least.min(1.0 / table_rows))
}

pub(super) struct Estimator {
    own_rows: Vec<f64>,
    /// What each relation multiplies a set's rows by.
    factors: Vec<f64>,
    /// The most selective first.
    links: Vec<Link>,
    classes: Vec<Set>,
    /// For each other condition, the relations that it needs and the share that it keeps.
    conditions: Vec<(Set, f64)>,
    /// The two sides of those that could be keys.
    keys: Vec<(Set, Set)>,
}

/// What is known of an expression over some relations.
fn value(expr: &Expr, needs: Set, facts: &[Facts]) -> ColumnFacts {
    let mut of_each = members(needs).map(|relation| facts[relation].value(expr));
    let first = of_each.next().expect("a key names a column");
    of_each.fold(first, |all, one| ColumnFacts { distinct: all.distinct.max(one.distinct), bounds: None })
}

fn share_of_key(condition: &Condition, facts: &[Facts]) -> Option<f64> {
    let (left, right) = condition.sides?;
    let (one, other, _) = condition.as_key(left, right)?;
    Some(share_of_equal(value(one, left, facts), value(other, right, facts)))
}

/// What joining the dependent `relation` multiplies the rows by.
fn factor_of(relation: usize, dependent: &Dependent, facts: &[Facts]) -> f64 {
    let own = &facts[relation];
    let inner: Set = 1 << relation;
    let needs = dependent.on.iter().fold(inner, |needs, term| needs | term.needs);
    let table_rows = members(needs).map(|at| facts[at].table_rows).fold(1.0, f64::max);
    let mut shares = Vec::new();
    let mut others = 1.0;
    let mut distinct = 1.0;
    for term in &dependent.on {
        match term.as_key(inner, !inner).zip(share_of_key(term, facts)) {
            Some(((key, ..), share)) => {
                shares.push(share);
                distinct *= own.value(key).distinct;
            }
            None => others *= selectivity(&term.expr),
        }
    }
    let share = combined(shares.into_iter(), table_rows);
    let matches = own.rows * share * others;
    let matched = (own.rows.min(distinct) * share).min(matches).min(1.0);
    match dependent.kind {
        JoinType::Inner => matches,
        JoinType::LeftSemi => matched,
        JoinType::LeftAnti => (1.0 - matched).max(LEAST_UNMATCHED),
        JoinType::LeftMark => 1.0,
        _ => matches.max(1.0),
    }
}

impl Estimator {
    pub fn new(graph: &Graph<'_>, facts: &[Facts]) -> Self {
        let mut between = BTreeMap::<_, Vec<_>>::new();
        for (class, columns) in graph.classes.iter().enumerate() {
            for (at, (other, other_place)) in columns.iter().enumerate() {
                for (one, place) in columns[..at].iter().filter(|(one, _)| one != other) {
                    let share =
                        share_of_equal(facts[*one].column(*place), facts[*other].column(*other_place));
                    between.entry((*one, *other)).or_default().push((class, share));
                }
            }
        }
        let link = |((one, other), equalities): ((usize, usize), _)| Link {
            one,
            other,
            equalities,
            table_rows: facts[one].table_rows.max(facts[other].table_rows),
        };
        let mut links: Vec<_> = between.into_iter().map(link).collect();
        let share = |link: &Link| combined(link.equalities.iter().map(|(_, share)| *share), link.table_rows);
        links.sort_by(|a, b| share(a).total_cmp(&share(b)));
        let factor = |(at, own): (usize, &Facts)| {
            graph.relations[at]
                .dependent
                .as_ref()
                .map_or(own.rows, |dependent| factor_of(at, dependent, facts))
        };
        let condition = |condition: &Condition| {
            (condition.needs, share_of_key(condition, facts).unwrap_or_else(|| selectivity(&condition.expr)))
        };
        Self {
            own_rows: facts.iter().map(|own| own.rows).collect(),
            factors: facts.iter().enumerate().map(factor).collect(),
            links,
            classes: graph
                .classes
                .iter()
                .map(|class| class.iter().fold(0, |set, (at, _)| set | 1 << at))
                .collect(),
            conditions: graph.conditions.iter().map(condition).collect(),
            keys: graph.conditions.iter().filter_map(|condition| condition.sides).collect(),
        }
    }

    pub fn own_rows(&self, relation: usize) -> f64 {
        self.own_rows[relation]
    }

    /// Whether a join of the two sets would have a key.
    pub fn have_key(&self, one: Set, other: Set) -> bool {
        let is_between = |a: Set, b: Set| a & !one == 0 && b & !other == 0;
        self.classes.iter().any(|class| class & one != 0 && class & other != 0)
            || self.keys.iter().any(|(a, b)| is_between(*a, *b) || is_between(*b, *a))
    }

    /// The rows of `set`, which has several relations.
    pub fn rows(&self, set: Set) -> f64 {
        // Sums of logarithms do not overflow.
        let mut logarithm: f64 = members(set).map(|at| self.factors[at].ln()).sum();
        logarithm += self
            .conditions
            .iter()
            .filter(|(needs, _)| needs & !set == 0)
            .map(|(_, share)| share.ln())
            .sum::<f64>();
        // Each is a class, and relations whose columns in it the equalities so far make equal.
        let mut equal = Vec::<(usize, Set)>::new();
        for link in self.links.iter().filter(|link| set >> link.one & set >> link.other & 1 == 1) {
            let both: Set = 1 << link.one | 1 << link.other;
            let mut shares = Vec::new();
            for (class, share) in &link.equalities {
                let touched =
                    Vec::from_iter(equal.extract_if(.., |(own, group)| own == class && *group & both != 0));
                if touched.iter().all(|(_, group)| group & both != both) {
                    shares.push(*share);
                }
                equal.push((*class, touched.iter().fold(both, |all, (_, group)| all | group)));
            }
            logarithm += combined(shares.into_iter(), link.table_rows).ln();
        }
        logarithm.exp().clamp(1.0, 1e30)
    }
}
