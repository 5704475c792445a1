//! What a scan makes of its filters: partitions to skip, and stripes, row groups and buckets to skip.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use skep_acid::{Bucketing, Comparison, Literal, Output, Predicate};
use skep_core::{BucketId, Field, HiveType};
use skep_metastore::Partition;
use skep_values::Value;

use super::shape::{Shape, Slot};
use crate::{Result, partition};

/// What a filter depends on.
#[derive(PartialEq)]
pub(super) enum Reach {
    Stored,
    Constants,
}

/// What `filter` depends on, if a scan can apply it.
pub fn reach(shape: &Shape, filter: &Expr) -> Option<Reach> {
    use Expr::*;
    let foreign = |expr: &Expr| {
        Ok(matches!(
            expr,
            ScalarSubquery(_) | InSubquery(_) | Exists(_) | SetComparison(_) | OuterReferenceColumn(..)
        ))
    };
    if filter.is_volatile() || filter.exists(foreign).unwrap_or(true) {
        return None;
    }
    let mut reaches = filter.column_refs().into_iter().map(|column| match shape.slot(&column.name)? {
        Slot::Stored(_) => Some(Reach::Stored),
        Slot::Constant(_) => Some(Reach::Constants),
        Slot::FileName => None,
    });
    let first = reaches.next()??;
    reaches.all(|other| other.as_ref() == Some(&first)).then_some(first)
}

/// A compiled condition.
#[derive(Clone, Debug)]
pub(super) struct Test(pub Arc<dyn PhysicalExpr>);

impl Test {
    pub fn new(filters: &[Expr], schema: Schema) -> Result<Option<Self>> {
        let Some(filter) = conjunction(filters.iter().cloned()) else { return Ok(None) };
        Ok(Some(Self(create_physical_expr(
            &filter,
            &DFSchema::try_from(schema)?,
            &ExecutionProps::new(),
            &Default::default(),
        )?)))
    }

    pub fn on(&self, batch: &RecordBatch) -> datafusion::error::Result<BooleanArray> {
        Ok(self.0.evaluate(batch)?.into_array(batch.num_rows())?.as_boolean().clone())
    }
}

/// A scan's filters, all of which must hold.
pub struct Filters<'a> {
    shape: &'a Shape,
    /// Those that test what the files hold.
    pub on_stored: Vec<Expr>,
    on_constants: Vec<Expr>,
}

impl<'a> Filters<'a> {
    /// Sorts the `filters` of a scan of `shape`.
    pub fn new(shape: &'a Shape, filters: &[Expr]) -> Self {
        let all = unnormalize_cols(filters.iter().cloned()).into_iter().flat_map(split_conjunction_owned);
        let (on_constants, on_stored) =
            all.partition(|filter| reach(shape, filter) == Some(Reach::Constants));
        Self { shape, on_stored, on_constants }
    }

    /// The longest prefix of partition names that equalities fix.
    pub fn prefix(&self) -> String {
        let fixed = |field: &Field| {
            // Equal floating-point values may be spelled differently.
            let exact = !matches!(field.ty, HiveType::Float | HiveType::Double);
            let values = self.on_constants.iter().find_map(|filter| {
                allowed_values(filter, &field.name).filter(|all| exact && all.len() == 1)
            })?;
            Some(Value::at(&values[0].to_array().ok()?, &field.ty, 0).into_owned())
        };
        partition::name(&self.shape.constants, self.shape.constants.iter().map_while(fixed))
    }

    /// Those of `partitions` that pass, each with its values.
    pub fn select(&self, partitions: Vec<Partition>) -> Result<Vec<(Partition, Vec<Value<'static>>)>> {
        let passing = self.passing(&super::partitions::values_of(&self.shape.constants, &partitions)?)?;
        let with_values = |place: usize| {
            Ok((
                partitions[place].clone(),
                partition::values(&self.shape.constants, &partitions[place].name)?,
            ))
        };
        passing.into_iter().map(with_values).collect()
    }

    /// The places of the partitions that pass, among those that have the rows of `values`.
    pub fn passing(&self, values: &RecordBatch) -> Result<Vec<usize>> {
        let every = 0..values.num_rows();
        let Some(test) = Test::new(&self.on_constants, (*values.schema()).clone())? else {
            return Ok(every.collect());
        };
        let passes = test.on(values)?;
        Ok(every.filter(|row| passes.is_valid(*row) && passes.value(*row)).collect())
    }

    /// Text that the filters of two scans of a table share only if they are the same.
    pub(super) fn identity(&self) -> String {
        let mut identity = String::new();
        for filter in self.on_stored.iter().chain(&self.on_constants) {
            identity += &format!("{filter:?} ");
        }
        identity
    }

    /// A condition for ORC's statistics that holds wherever the filters do.
    pub fn predicate(&self) -> Predicate {
        Predicate::And(self.on_stored.iter().filter_map(|filter| self.translate(filter)).collect())
    }

    fn stored(&self, expr: &Expr) -> Option<(usize, &HiveType)> {
        match expr {
            Expr::Column(column) => match self.shape.slot(&column.name)? {
                Slot::Stored(Output::Column(index, _)) => Some((index, &self.shape.stored[index].ty)),
                _ => None,
            },
            _ => None,
        }
    }

    fn translate(&self, filter: &Expr) -> Option<Predicate> {
        Some(match filter {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                Predicate::And([left, right].into_iter().filter_map(|side| self.translate(side)).collect())
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                Predicate::Or(vec![self.translate(left)?, self.translate(right)?])
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (index, ty) = self.stored(left)?;
                compare(index, *op, literal(right, ty)?)?
            }
            Expr::InList(list) if !list.negated => {
                let (index, ty) = self.stored(&list.expr)?;
                let literals = list.list.iter().map(|item| literal(item, ty));
                Predicate::In(index, literals.collect::<Option<_>>()?)
            }
            Expr::IsNull(inner) => Predicate::IsNull(self.stored(inner)?.0),
            Expr::IsNotNull(inner) => Predicate::IsNotNull(self.stored(inner)?.0),
            _ => return None,
        })
    }

    /// The only buckets that can hold a passing row, if equalities fix the bucket columns.
    pub fn buckets(&self, bucketing: &Bucketing) -> Option<BTreeSet<BucketId>> {
        let fields: Vec<_> = bucketing.columns.iter().map(|index| &self.shape.stored[*index]).collect();
        let array = |field: &&Field| {
            // Values of other types may compare equal and hash apart.
            let exact = field.ty.is_integer()
                || matches!(field.ty, HiveType::String | HiveType::Date | HiveType::Boolean);
            let values = self.on_stored.iter().find_map(|filter| allowed_values(filter, &field.name))?;
            let usable = exact
                && (fields.len() == 1 || values.len() == 1)
                && !values.iter().any(|value| value.to_string().contains('\u{fffd}'));
            usable.then(|| ScalarValue::iter_to_array(values.into_iter().cloned()).ok())?
        };
        let arrays = fields.iter().map(array).collect::<Option<Vec<_>>>()?;
        let hashes = skep_acid::hash_columns(
            arrays.iter().zip(fields.iter().map(|field| &field.ty)),
            bucketing.version,
        )
        .ok()?;
        Some(hashes.into_iter().map(|hash| bucketing.bucket(hash)).collect())
    }
}

/// `filters` in the order to apply them: those that compare one column with constants, by column and the
/// cheapest to decode first, and then the rest together.
pub(super) fn in_stages(shape: &Shape, filters: &[Expr]) -> Vec<Vec<Expr>> {
    let rank = |filter: &Expr| {
        use Expr::*;
        let is_other = |expr: &Expr| {
            Ok(!matches!(
                expr,
                Column(_) | Literal(..) | BinaryExpr(_) | InList(_) | IsNull(_) | IsNotNull(_) | Not(_)
            ))
        };
        let columns = Vec::from_iter(filter.column_refs());
        let ([column], Ok(false)) = (&columns[..], filter.exists(is_other)) else { return None };
        let index = shape.schema.index_of(&column.name).ok()?;
        Some((shape.schema.field(index).data_type().primitive_width().unwrap_or(32), index))
    };
    let mut stages: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for filter in filters {
        stages.entry(rank(filter).unwrap_or((usize::MAX, 0))).or_default().push(filter.clone());
    }
    stages.into_values().collect()
}

/// The values that `filter` allows the column `name`, if it lists them.
fn allowed_values<'e>(filter: &'e Expr, name: &str) -> Option<Vec<&'e ScalarValue>> {
    let is_it = |expr: &Expr| expr.try_as_col().is_some_and(|column| column.name == name);
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_it(left) => {
            Some(vec![right.as_literal()?])
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some([allowed_values(left, name)?, allowed_values(right, name)?].concat())
        }
        Expr::InList(list) if !list.negated && is_it(&list.expr) => {
            list.list.iter().map(Expr::as_literal).collect()
        }
        _ => None,
    }
}

fn compare(index: usize, operator: Operator, literal: Literal) -> Option<Predicate> {
    let comparison = match operator {
        Operator::Eq | Operator::IsNotDistinctFrom => Comparison::Eq,
        Operator::NotEq => Comparison::NotEq,
        Operator::Lt => Comparison::Lt,
        Operator::LtEq => Comparison::LtEq,
        Operator::Gt => Comparison::Gt,
        Operator::GtEq => Comparison::GtEq,
        _ => return None,
    };
    Some(Predicate::Compare(index, comparison, literal))
}

fn literal(expr: &Expr, ty: &HiveType) -> Option<Literal> {
    literal_of(Value::at(&expr.as_literal()?.to_array().ok()?, ty, 0))
}

pub(super) fn literal_of(value: Value<'_>) -> Option<Literal> {
    Some(match value {
        Value::Boolean(value) => Literal::Boolean(value),
        Value::Int(value) => Literal::Integer(value),
        Value::Float(value) => Literal::Double(value.into()),
        Value::Double(value) => Literal::Double(value),
        Value::Decimal(digits, scale) => Literal::Decimal(digits, scale),
        Value::Text(text) => Literal::Text(text.into_owned()),
        Value::Date(days) => Literal::Date(days),
        Value::Timestamp(nanos) => Literal::Timestamp(nanos),
        _ => return None,
    })
}
