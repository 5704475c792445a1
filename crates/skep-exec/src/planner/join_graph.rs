//! A tree of joins as a set of relations and the conditions between them, which leaves their order open.
//!
//! Inner joins can be made in any order. The inner side of an outer, semi or anti join is a *dependent* relation: it can
//! only be joined by itself, in its own way, to a set that has every relation that its condition names. That is enough
//! to let the inner joins around it move, since `(a LEFT JOIN b) JOIN c` is `(a JOIN c) LEFT JOIN b` where `c` is not
//! compared with `b`.

use std::collections::HashMap;

use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, binary_expr};

/// Some relations, a bit for each.
pub(super) type Set = u64;

pub(super) fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

/// A relation, and the place of a column in it.
pub(super) type Place = (usize, usize);

pub(super) struct Relation<'a> {
    pub plan: &'a LogicalPlan,
    pub dependent: Option<Dependent>,
}

/// How a relation is joined, as the right input.
pub(super) struct Dependent {
    pub kind: JoinType,
    pub on: Vec<Condition>,
}

/// A term of a filter, or of a join's condition.
pub(super) struct Condition {
    pub expr: Expr,
    /// The relations that it names.
    pub needs: Set,
    /// If it is an equality that could be a key, those that each side names.
    pub sides: Option<(Set, Set)>,
}

pub(super) struct Graph<'a> {
    pub relations: Vec<Relation<'a>>,
    /// Columns that inner joins make equal to each other.
    pub classes: Vec<Vec<Place>>,
    /// What every row must pass besides.
    pub conditions: Vec<Condition>,
    /// The columns to give, in order.
    pub outputs: Vec<Column>,
    pub places: HashMap<Column, Place>,
}

fn only_picks_columns(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    projection.expr.iter().all(|expr| matches!(expr, Expr::Column(_))).then_some(&projection.input)
}

/// Whether `plan` is a join, perhaps below filters and choices of columns.
pub(super) fn is_over_join(plan: &LogicalPlan) -> bool {
    top_join(plan).is_some()
}

fn top_join(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) => Some(join).filter(|join| !join.null_aware),
        LogicalPlan::Filter(filter) if !filter.predicate.is_volatile() => {
            top_join(&filter.input).filter(|join| can_move(join))
        }
        other => top_join(only_picks_columns(other)?).filter(|join| can_move(join)),
    }
}

/// Whether other joins may move past it, or its own inputs be taken apart.
fn can_move(join: &Join) -> bool {
    use JoinType::*;
    let is_volatile =
        join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter).any(Expr::is_volatile);
    !is_volatile
        && matches!(join.join_type, Inner | Left | Right | LeftSemi | LeftAnti | RightSemi | RightAnti)
}

/// The terms of a join's condition.
fn terms(join: &Join) -> Vec<Expr> {
    let equals = match join.null_equality {
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        NullEquality::NullEqualsNothing => Operator::Eq,
    };
    let keys = join.on.iter().map(|(left, right)| binary_expr(left.clone(), equals, right.clone()));
    keys.chain(join.filter.iter().flat_map(split_conjunction).cloned()).collect()
}

/// A kind of join, and the terms of its condition.
type Joining = (JoinType, Vec<Expr>);

/// Takes a tree of joins apart.
#[derive(Default)]
struct Parts<'a> {
    /// Each with how it is joined, if it is dependent.
    relations: Vec<(&'a LogicalPlan, Option<Joining>)>,
    terms: Vec<Expr>,
}

impl<'a> Parts<'a> {
    /// Adds `plan`, as at most `room` relations.
    fn add(&mut self, plan: &'a LogicalPlan, room: usize) {
        if room < 2 || !top_join(plan).is_some_and(can_move) {
            return self.relations.push((plan, None));
        }
        self.take_apart(plan, room);
    }

    fn take_apart(&mut self, plan: &'a LogicalPlan, room: usize) {
        let join = match plan {
            LogicalPlan::Join(join) => join,
            LogicalPlan::Filter(filter) => {
                self.terms.extend(split_conjunction(&filter.predicate).into_iter().cloned());
                return self.take_apart(&filter.input, room);
            }
            projection => return self.take_apart(projection.inputs()[0], room),
        };
        let (outer, inner, kind) = match join.join_type {
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                (&*join.right, &*join.left, join.join_type.swap())
            }
            kind => (&*join.left, &*join.right, kind),
        };
        let before = self.relations.len();
        self.add(outer, if can_move(join) { room - 1 } else { 1 });
        if kind == JoinType::Inner && can_move(join) {
            self.terms.extend(terms(join));
            self.add(inner, room - (self.relations.len() - before));
        } else {
            self.relations.push((inner, Some((kind, terms(join)))));
        }
    }
}

impl<'a> Graph<'a> {
    /// The graph of `plan`, which [is over a join](is_over_join), unless two of its relations have the same column.
    pub fn of(plan: &'a LogicalPlan, outputs: Vec<Column>) -> Option<Self> {
        // A projection may hide one of two columns that have the same name, so it then tries the top join alone.
        [Set::BITS as usize, 2].into_iter().find_map(|room| {
            let mut parts = Parts::default();
            parts.take_apart(plan, room);
            Self::of_parts(parts, outputs.clone())
        })
    }

    fn of_parts(parts: Parts<'a>, outputs: Vec<Column>) -> Option<Self> {
        let mut places = HashMap::new();
        for (relation, (plan, _)) in parts.relations.iter().enumerate() {
            for (place, column) in plan.schema().columns().into_iter().enumerate() {
                if places.insert(column, (relation, place)).is_some() {
                    return None;
                }
            }
        }
        let mut graph =
            Self { relations: Vec::new(), classes: Vec::new(), conditions: Vec::new(), outputs, places };
        for (plan, dependent) in parts.relations {
            let dependent = match dependent {
                Some((kind, terms)) => Some(Dependent {
                    kind,
                    on: terms.into_iter().map(|term| graph.condition(term)).collect::<Option<_>>()?,
                }),
                None => None,
            };
            graph.relations.push(Relation { plan, dependent });
        }
        for term in parts.terms {
            let condition = graph.condition(term)?;
            match graph.equated_columns(&condition) {
                Some((one, other)) => graph.equate(one, other),
                None => graph.conditions.push(condition),
            }
        }
        Some(graph)
    }

    fn needs(&self, expr: &Expr) -> Option<Set> {
        expr.column_refs().into_iter().try_fold(0, |set, column| Some(set | 1 << self.places.get(column)?.0))
    }

    fn condition(&self, expr: Expr) -> Option<Condition> {
        let sides = match &expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) => {
                Some((self.needs(left)?, self.needs(right)?))
            }
            _ => None,
        };
        let sides = sides.filter(|(left, right)| *left != 0 && *right != 0 && left & right == 0);
        Some(Condition { needs: self.needs(&expr)?, expr, sides })
    }

    /// The two columns, if `condition` is a plain equality between relations that are not dependent.
    fn equated_columns(&self, condition: &Condition) -> Option<(Place, Place)> {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = &condition.expr else {
            return None;
        };
        let is_free = condition.sides.is_some()
            && members(condition.needs).all(|at| self.relations[at].dependent.is_none());
        Some((self.places[left.try_as_col()?], self.places[right.try_as_col()?])).filter(|_| is_free)
    }

    fn equate(&mut self, one: Place, other: Place) {
        let touched = self.classes.extract_if(.., |class| class.contains(&one) || class.contains(&other));
        let mut class: Vec<_> = touched.flatten().chain([one, other]).collect();
        class.sort_unstable();
        class.dedup();
        self.classes.push(class);
    }

    pub fn column(&self, (relation, place): Place) -> Column {
        self.relations[relation].plan.schema().qualified_field(place).into()
    }

    /// The relation, if `set` is just one that is dependent.
    pub fn lone_dependent(&self, set: Set) -> Option<&Dependent> {
        self.relations[set.trailing_zeros() as usize].dependent.as_ref().filter(|_| set.is_power_of_two())
    }
}

impl Condition {
    /// Its two sides as a key of a join, with the one on `left` first, and whether it lets nulls match.
    pub fn as_key(&self, left: Set, right: Set) -> Option<(&Expr, &Expr, bool)> {
        let (Expr::BinaryExpr(equality), Some((first, second))) = (&self.expr, self.sides) else {
            return None;
        };
        let nulls_match = equality.op != Operator::Eq;
        match (first & !left, second & !right, first & !right, second & !left) {
            (0, 0, ..) => Some((&equality.left, &equality.right, nulls_match)),
            (.., 0, 0) => Some((&equality.right, &equality.left, nulls_match)),
            _ => None,
        }
    }
}
