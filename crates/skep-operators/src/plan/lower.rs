//! Turns an optimised logical plan into nodes, in one pass.
//!
//! Each node gets a number that depends only on what it does and on its inputs' numbers. So when a `WITH` query, a view
//! or a subquery comes twice and was optimised alike, its aggregates and windows are recognised, and computed once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, NullEquality, NullHandling, not_impl_err};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    self as logical, Expr, FetchType, GroupingSet, LogicalPlan, SkipType, TableScan,
};

use super::node::Read;
use super::{Formula, Leaf, Node, Shortcuts, Step};
use crate::Result;
use crate::aggregate::{Aggregate, Call};
use crate::join::{Join, Kind};
use crate::sort::{Sort, SortKey};
use crate::unnest::Unnest;
use crate::window::Window;

/// The nodes for `plan`, in which the left input of each join is the one to build. `leaf` says what each scan reads.
pub fn lower(
    plan: &LogicalPlan,
    shortcuts: Shortcuts,
    leaf: &dyn Fn(&TableScan) -> Result<Leaf>,
) -> Result<Arc<Node>> {
    let mut lowering = Lowering {
        shortcuts,
        leaf,
        identities: HashMap::default(),
        unique_nodes: 0,
        results: HashMap::new(),
        queries: HashMap::new(),
    };
    let root = lowering.node(plan)?;
    count_parents(&root);
    Ok(root)
}

fn count_parents(node: &Node) {
    if node.parents.fetch_add(1, Relaxed) == 0 {
        node.inputs.iter().chain(&node.subqueries).for_each(|child| count_parents(child));
    }
}

struct Lowering<'a> {
    shortcuts: Shortcuts,
    leaf: &'a dyn Fn(&TableScan) -> Result<Leaf>,
    /// The identity of each step over children of some identities.
    identities: HashMap<(Step, Vec<usize>), usize, ahash::RandomState>,
    /// How many nodes have an identity of their own.
    unique_nodes: usize,
    /// The aggregates and windows so far, by identity.
    results: HashMap<usize, Arc<Node>>,
    /// The shared queries so far, by number.
    queries: HashMap<usize, Arc<Node>>,
}

/// The parts of a node that is being made.
#[derive(Default)]
struct Parts {
    inputs: Vec<Arc<Node>>,
    subqueries: Vec<Arc<Node>>,
    /// Whether it may give other rows each time, as `rand()` does.
    is_unique: bool,
}

/// Finds the places of columns, in time that does not grow with their number.
struct Places<'a> {
    schemas: Vec<&'a DFSchema>,
    by_name:
        HashMap<&'a str, Vec<(Option<&'a datafusion::common::TableReference>, usize)>, ahash::RandomState>,
}

impl<'a> Places<'a> {
    /// The places in `schemas`, laid side by side.
    fn new(schemas: &[&'a DFSchema]) -> Self {
        let mut by_name = HashMap::<_, Vec<_>, _>::default();
        for (place, (relation, field)) in schemas.iter().flat_map(|schema| schema.iter()).enumerate() {
            by_name.entry(field.name().as_str()).or_default().push((relation, place));
        }
        Self { schemas: schemas.to_vec(), by_name }
    }

    fn of(&self, column: &Column) -> Result<usize> {
        let namesakes = self.by_name.get(column.name.as_str()).map_or(&[][..], Vec::as_slice);
        let exact = namesakes.iter().find(|(relation, _)| *relation == column.relation.as_ref());
        match exact.or(namesakes.first().filter(|_| column.relation.is_none())) {
            Some((_, place)) => Ok(*place),
            None => self.schemas[0].index_of_column(column),
        }
    }
}

/// The columns of `logical`, under the names that the user gave them.
fn schema_of(logical: &DFSchema) -> SchemaRef {
    let field = |field: &Arc<Field>| {
        let numbered = field.name().rsplit_once('#').filter(|(_, number)| number.parse::<u64>().is_ok());
        Field::new(numbered.map_or(field.name().as_str(), |(name, _)| name), field.data_type().clone(), true)
    };
    Arc::new(Schema::new(Vec::from_iter(logical.fields().iter().map(field))))
}

impl Lowering<'_> {
    fn make(&mut self, step: Step, parts: Parts, schema: SchemaRef) -> Arc<Node> {
        let next = self.identities.len() + self.unique_nodes;
        let identity = if parts.is_unique || !self.shortcuts.shared_results {
            self.unique_nodes += 1;
            next
        } else {
            let children = parts.inputs.iter().chain(&parts.subqueries).map(|child| child.identity);
            *self.identities.entry((step.clone(), children.collect())).or_insert(next)
        };
        let is_worth_sharing = matches!(step, Step::Aggregate(_) | Step::Window(_));
        let node = Arc::new(Node {
            step,
            inputs: parts.inputs,
            subqueries: parts.subqueries,
            schema,
            identity,
            shortcuts: self.shortcuts,
            parents: Default::default(),
            kept: Default::default(),
            counters: Default::default(),
        });
        if is_worth_sharing { self.results.entry(identity).or_insert(node).clone() } else { node }
    }

    fn formula(&mut self, expr: &Expr, places: &Places<'_>, parts: &mut Parts) -> Result<Formula> {
        let rewrite = |expr: Expr| {
            Ok(match expr {
                Expr::Column(column) => Transformed::yes(Formula::column(places.of(&column)?).0),
                Expr::Alias(alias) => Transformed::yes(*alias.expr),
                Expr::ScalarSubquery(subquery) => {
                    parts.subqueries.push(self.node(&subquery.subquery)?);
                    Transformed::yes(Formula::subquery(parts.subqueries.len() - 1).0)
                }
                Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => {
                    return not_impl_err!("a subquery in this place");
                }
                other => {
                    parts.is_unique |= other.is_volatile_node();
                    Transformed::no(other)
                }
            })
        };
        Ok(Formula(expr.clone().transform_up(rewrite)?.data))
    }

    fn formulas<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        places: &Places<'_>,
        parts: &mut Parts,
    ) -> Result<Vec<Formula>> {
        exprs.into_iter().map(|expr| self.formula(expr, places, parts)).collect()
    }

    fn node(&mut self, plan: &LogicalPlan) -> Result<Arc<Node>> {
        match plan {
            LogicalPlan::SubqueryAlias(alias) => return self.node(&alias.input),
            LogicalPlan::TableScan(scan) => return self.scan(scan),
            LogicalPlan::Projection(projection) => return self.projection(projection),
            _ => {}
        }
        let inputs = plan.inputs();
        let mut parts = Parts::default();
        for input in &inputs {
            parts.inputs.push(self.node(input)?);
        }
        let places = || Places::new(&[inputs[0].schema()]);
        let step = match plan {
            LogicalPlan::EmptyRelation(empty) => {
                parts.is_unique = !empty.produce_one_row;
                Step::Rows(usize::from(empty.produce_one_row))
            }
            LogicalPlan::Filter(filter) => {
                Step::Filter(self.formula(&filter.predicate, &places(), &mut parts)?)
            }
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => Step::Limit { skip, fetch },
                _ => return not_impl_err!("a LIMIT that is not a constant"),
            },
            LogicalPlan::Union(_) => Step::Union,
            LogicalPlan::Unnest(unnest) => Step::Unnest(Unnest {
                arrays: unnest.list_type_columns.iter().map(|(place, _)| *place).collect(),
                keeps_empty: unnest.options.null_handling != NullHandling::Drop,
            }),
            LogicalPlan::Join(join) => Step::Join(self.join(join, &mut parts)?),
            LogicalPlan::Aggregate(aggregate) => Step::Aggregate(self.aggregate(aggregate, &mut parts)?),
            LogicalPlan::Window(window) => {
                Step::Window(Window::new(self.formulas(&window.window_expr, &places(), &mut parts)?)?)
            }
            LogicalPlan::Sort(sort) => {
                let values = self.formulas(sort.expr.iter().map(|key| &key.expr), &places(), &mut parts)?;
                let keys = values.into_iter().zip(&sort.expr).map(|(value, key)| SortKey::new(value, key));
                Step::Sort(Sort { keys: keys.collect(), fetch: sort.fetch })
            }
            other => return not_impl_err!("running {}", other.display()),
        };
        Ok(self.make(step, parts, schema_of(plan.schema())))
    }

    fn scan(&mut self, scan: &TableScan) -> Result<Arc<Node>> {
        let schema = schema_of(&scan.projected_schema);
        match (self.leaf)(scan)? {
            Leaf::Source(source) => {
                let identity = source.identity();
                let parts = Parts { is_unique: identity.is_none(), ..Parts::default() };
                Ok(self.make(
                    Step::Read(Read { source, identity: identity.unwrap_or_default() }),
                    parts,
                    schema,
                ))
            }
            Leaf::Shared(number, query) => {
                if !self.queries.contains_key(&number) {
                    let node = self.node(&query)?;
                    self.queries.insert(number, node);
                }
                let every = || Vec::from_iter(0..query.schema().fields().len());
                let columns = scan.projection.clone().unwrap_or_else(every).into_iter().map(Formula::column);
                let parts = Parts { inputs: vec![self.queries[&number].clone()], ..Parts::default() };
                Ok(self.make(Step::Project(columns.collect()), parts, schema))
            }
        }
    }

    /// A projection of columns becomes part of the projection or the join below it.
    fn projection(&mut self, projection: &logical::Projection) -> Result<Arc<Node>> {
        let mut parts = Parts::default();
        let input = self.node(&projection.input)?;
        let formulas =
            self.formulas(&projection.expr, &Places::new(&[projection.input.schema()]), &mut parts)?;
        let schema = schema_of(&projection.schema);
        let columns: Option<Vec<_>> = formulas.iter().map(Formula::as_column).collect();
        let fused = match (&input.step, columns) {
            (_, Some(columns)) if columns.iter().copied().eq(0..input.schema.fields().len()) => {
                return Ok(input);
            }
            (Step::Join(join), Some(columns)) => Some(Step::Join(join.giving(&columns))),
            (Step::Project(below), Some(columns)) if columns.is_sorted_by(|a, b| a < b) => {
                Some(Step::Project(columns.iter().map(|place| below[*place].clone()).collect()))
            }
            _ => None,
        };
        let Some(fused) = fused else {
            parts.inputs.push(input);
            return Ok(self.make(Step::Project(formulas), parts, schema));
        };
        let is_unique = match &fused {
            Step::Join(join) => join.formulas().any(|formula| formula.0.is_volatile()),
            Step::Project(formulas) => formulas.iter().any(|formula| formula.0.is_volatile()),
            _ => false,
        };
        let parts = Parts { inputs: input.inputs.clone(), subqueries: input.subqueries.clone(), is_unique };
        Ok(self.make(fused, parts, schema))
    }

    fn join(&mut self, join: &logical::Join, parts: &mut Parts) -> Result<Join> {
        if join.null_aware {
            return not_impl_err!("a join that is aware of nulls");
        }
        let build = join.left.schema();
        let probe = join.right.schema();
        let build_keys = self.formulas(join.on.iter().map(|(key, _)| key), &Places::new(&[build]), parts)?;
        let probe_keys = self.formulas(join.on.iter().map(|(_, key)| key), &Places::new(&[probe]), parts)?;
        let condition = match &join.filter {
            Some(condition) => Some(self.formula(condition, &Places::new(&[build, probe]), parts)?),
            None => None,
        };
        let kind = Kind::of(join.join_type);
        Ok(Join {
            outputs: kind.outputs(build.fields().len(), probe.fields().len()),
            kind,
            build_keys,
            probe_keys,
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
            condition,
        })
    }

    fn aggregate(&mut self, aggregate: &logical::Aggregate, parts: &mut Parts) -> Result<Aggregate> {
        let places = Places::new(&[aggregate.input.schema()]);
        let keys = grouping_set_to_exprlist(&aggregate.group_expr)?;
        let sets = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
                Some(sets.iter().map(|set| keys.iter().map(|key| set.contains(key)).collect()).collect())
            }
            [Expr::GroupingSet(_)] => return not_impl_err!("a ROLLUP or CUBE that is not spelled out"),
            _ => None,
        };
        let keys = self.formulas(keys, &places, parts)?;
        let mut calls = Vec::new();
        for expr in &aggregate.aggr_expr {
            let Expr::AggregateFunction(call) = self.formula(expr, &places, parts)?.0 else {
                return not_impl_err!("the aggregate {expr}");
            };
            if !call.params.order_by.is_empty() {
                return not_impl_err!("the ordered aggregate {expr}");
            }
            calls.push(Call {
                function: call.func,
                args: call.params.args.into_iter().map(Formula).collect(),
                filter: call.params.filter.map(|filter| Formula(*filter)),
                is_distinct: call.params.distinct,
                ignores_nulls: call.params.null_treatment == Some(NullTreatment::IgnoreNulls),
            });
        }
        Ok(Aggregate { keys, sets, calls })
    }
}
