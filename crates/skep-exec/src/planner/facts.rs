//! Estimates of what each node of a plan gives.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Expr, FetchType, GroupingSet, LogicalPlan};

use crate::scan::{ColumnFacts, Sample, TableScan, selectivity};

/// The rows of a source that says nothing of them, and of an array that is unnested.
const UNKNOWN_ROWS: f64 = 10_000.0;
const UNKNOWN_ELEMENTS: f64 = 4.0;

/// What is known of some rows. What is known of a column is worked out only if it is asked for.
#[derive(Clone)]
pub(super) struct Facts {
    pub rows: f64,
    /// The rows of the largest table below, before any filter. No key has more values than that.
    pub table_rows: f64,
    schema: DFSchemaRef,
    find: Rc<dyn Fn(usize) -> Option<ColumnFacts>>,
    found: Rc<RefCell<HashMap<usize, ColumnFacts>>>,
}

impl Facts {
    pub fn new(
        schema: &DFSchemaRef,
        rows: f64,
        table_rows: f64,
        find: impl Fn(usize) -> Option<ColumnFacts> + 'static,
    ) -> Self {
        let rows = rows.clamp(1.0, 1e30);
        Self {
            rows,
            table_rows: table_rows.max(1.0),
            schema: schema.clone(),
            find: Rc::new(find),
            found: Rc::default(),
        }
    }

    /// Of a column that nothing is known of, it says that every row has its own value.
    pub fn column(&self, place: usize) -> ColumnFacts {
        if let Some(known) = self.found.borrow().get(&place) {
            return *known;
        }
        let found = (self.find)(place).unwrap_or(ColumnFacts { distinct: self.rows, bounds: None });
        let found = ColumnFacts { distinct: found.distinct.clamp(1.0, self.rows), ..found };
        self.found.borrow_mut().insert(place, found);
        found
    }

    /// The values of `expr` over these rows.
    pub fn value(&self, expr: &Expr) -> ColumnFacts {
        let of_column = |column| self.schema.maybe_index_of_column(column).map(|place| self.column(place));
        match expr {
            Expr::Alias(alias) => self.value(&alias.expr),
            Expr::Cast(cast) if cast.field.data_type().is_integer() => self.value(&cast.expr),
            Expr::Column(column) if let Some(facts) = of_column(column) => facts,
            _ => {
                let distinct: f64 = expr
                    .column_refs()
                    .into_iter()
                    .filter_map(of_column)
                    .map(|facts| facts.distinct)
                    .product();
                ColumnFacts { distinct: distinct.min(self.rows), bounds: None }
            }
        }
    }

    /// Some of these rows, whose first columns are these rows' own.
    fn with_rows(&self, schema: &DFSchemaRef, rows: f64) -> Self {
        let input = self.clone();
        let width = self.schema.fields().len();
        Self::new(schema, rows, self.table_rows, move |place| (place < width).then(|| input.column(place)))
    }

    /// Rows whose first columns are `exprs` of these.
    fn computing(&self, schema: &DFSchemaRef, rows: f64, exprs: Vec<Expr>) -> Self {
        let input = self.clone();
        Self::new(schema, rows, self.table_rows, move |place| Some(input.value(exprs.get(place)?)))
    }

    /// Those of `node`, which is no join, given those of its `inputs`.
    pub fn of(node: &LogicalPlan, inputs: &[Self]) -> Self {
        let schema = node.schema();
        match (node, inputs) {
            (LogicalPlan::TableScan(_), _) if let Some(scan) = TableScan::of(node) => {
                let sample = Sample::new(&scan);
                Self::new(schema, sample.rows(), sample.table_rows(), move |place| sample.column(place))
            }
            (LogicalPlan::TableScan(scan), _) => {
                let rows = skep_binder::known_rows(scan).map_or(UNKNOWN_ROWS, |rows| rows as f64);
                Self::new(schema, rows, rows, |_| None)
            }
            (LogicalPlan::Projection(projection), [input]) => {
                input.computing(schema, input.rows, projection.expr.clone())
            }
            (LogicalPlan::Filter(filter), [input]) => {
                input.with_rows(schema, input.rows * selectivity(&filter.predicate))
            }
            (LogicalPlan::Aggregate(aggregate), [input]) => {
                let keys = Vec::from_iter(
                    grouping_set_to_exprlist(&aggregate.group_expr).into_iter().flatten().cloned(),
                );
                let groups =
                    keys.iter().map(|key| input.value(key).distinct).product::<f64>().min(input.rows);
                let sets = match &aggregate.group_expr[..] {
                    [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => sets.len().div_ceil(2),
                    _ => 1,
                };
                Self { table_rows: groups, ..input.computing(schema, groups * sets as f64, keys) }
            }
            (LogicalPlan::Limit(limit), [input])
                if let Ok(FetchType::Literal(Some(fetch))) = limit.get_fetch_type() =>
            {
                input.with_rows(schema, input.rows.min(fetch as f64))
            }
            (LogicalPlan::Sort(sort), [input]) if let Some(fetch) = sort.fetch => {
                input.with_rows(schema, input.rows.min(fetch as f64))
            }
            (LogicalPlan::Unnest(_), [input]) => input.with_rows(schema, input.rows * UNKNOWN_ELEMENTS),
            (_, [input]) => input.with_rows(schema, input.rows),
            _ => Self::of_union(schema, inputs.to_vec()),
        }
    }

    fn of_union(schema: &DFSchemaRef, inputs: Vec<Self>) -> Self {
        let rows = inputs.iter().map(|input| input.rows).sum();
        let table_rows = inputs.iter().map(|input| input.table_rows).sum();
        let unite = |one: ColumnFacts, other: ColumnFacts| {
            let bounds = one.bounds.zip(other.bounds).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
            let span = bounds.map_or(f64::MAX, |(low, high)| high.abs_diff(low) as f64 + 1.0);
            ColumnFacts { distinct: (one.distinct + other.distinct).min(span), bounds }
        };
        Self::new(schema, rows, table_rows, move |place| {
            inputs.iter().map(|input| input.column(place)).reduce(unite)
        })
    }
}
