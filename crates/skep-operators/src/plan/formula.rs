//! Expressions that name their columns by place, so that equal ones in different parts of a statement are equal.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::Result;
use crate::batch::assemble;

/// An expression over a node's input. Column `"3"` is the input's fourth, and placeholder `"0"` is the value of the
/// node's first subquery.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Formula(pub Expr);

fn number(name: &str) -> usize {
    name.parse().expect("a formula's names are numbers")
}

impl Formula {
    pub fn column(place: usize) -> Self {
        Self(Expr::Column(Column::new_unqualified(place.to_string())))
    }

    pub fn subquery(place: usize) -> Self {
        Self(Expr::Placeholder(Placeholder::new_with_field(place.to_string(), None)))
    }

    /// Its place, if it is just a column.
    pub fn as_column(&self) -> Option<usize> {
        self.0.try_as_col().map(|column| number(&column.name))
    }

    /// Its place, if it is just the value of a subquery.
    pub fn as_subquery(&self) -> Option<usize> {
        if let Expr::Placeholder(placeholder) = &self.0 { Some(number(&placeholder.id)) } else { None }
    }

    /// The column of `input` that has the same values, perhaps as narrower integers.
    pub fn source(&self, input: &Schema) -> Option<usize> {
        let Expr::Cast(widening) = &self.0 else { return self.as_column() };
        let place = number(&widening.expr.try_as_col()?.name);
        let is_integer = input.field(place).data_type().is_signed_integer();
        (is_integer && *widening.field.data_type() == DataType::Int64).then_some(place)
    }

    /// The places of the columns that it uses, in order.
    pub fn columns(&self) -> Vec<usize> {
        let mut places: Vec<_> =
            self.0.column_refs().into_iter().map(|column| number(&column.name)).collect();
        places.sort_unstable();
        places
    }

    /// The same expression, with each column called what `name` makes of its place.
    pub fn renamed(&self, name: impl Fn(usize) -> String) -> Self {
        let rename = |expr| {
            Ok(match expr {
                Expr::Column(column) => {
                    Transformed::yes(Expr::Column(Column::new_unqualified(name(number(&column.name)))))
                }
                other => Transformed::no(other),
            })
        };
        Self(self.0.clone().transform_up(rename).expect("renaming cannot fail").data)
    }

    /// The expression with the `values` of its subqueries, and the schema of just the columns that it uses.
    pub fn bind(&self, input: &Schema, values: &[ScalarValue]) -> Result<(Expr, SchemaRef)> {
        let field =
            |place: usize| Field::new(place.to_string(), input.field(place).data_type().clone(), true);
        let schema = Arc::new(Schema::new(Vec::from_iter(self.columns().into_iter().map(field))));
        let fill_in = |expr| {
            Ok(match expr {
                Expr::Placeholder(own) => {
                    Transformed::yes(Expr::Literal(values[number(&own.id)].clone(), None))
                }
                other => Transformed::no(other),
            })
        };
        let expr =
            if values.is_empty() { self.0.clone() } else { self.0.clone().transform_up(fill_in)?.data };
        Ok((expr, schema))
    }

    pub fn compile(&self, input: &Schema, values: &[ScalarValue]) -> Result<Compiled> {
        if let Some(place) = self.as_column() {
            return Ok(Compiled::Column(place, input.field(place).data_type().clone()));
        }
        let (expr, schema) = self.bind(input, values)?;
        let logical = DFSchema::try_from(schema.clone())?;
        let expr = create_physical_expr(&expr, &logical, &ExecutionProps::new(), &Default::default())?;
        Ok(Compiled::Computed { expr, columns: self.columns(), schema })
    }
}

/// A formula that is ready for batches.
#[derive(Clone, Debug)]
pub(crate) enum Compiled {
    Column(usize, DataType),
    /// `expr` is over `schema`, which has just the input's `columns`.
    Computed {
        expr: Arc<dyn PhysicalExpr>,
        columns: Vec<usize>,
        schema: SchemaRef,
    },
}

impl Compiled {
    pub fn data_type(&self) -> Result<DataType> {
        match self {
            Self::Column(_, ty) => Ok(ty.clone()),
            Self::Computed { expr, schema, .. } => expr.data_type(schema),
        }
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.evaluate_with(batch.num_rows(), |place| Ok(batch.column(place).clone()))
    }

    /// Its values for `rows` rows, of which `column` gives each column that it asks for.
    pub fn evaluate_with(&self, rows: usize, column: impl Fn(usize) -> Result<ArrayRef>) -> Result<ArrayRef> {
        match self {
            Self::Column(place, _) => column(*place),
            Self::Computed { expr, columns, schema } => {
                let used = columns.iter().map(|place| column(*place)).collect::<Result<_>>()?;
                expr.evaluate(&assemble(schema, used, rows)?)?.into_array(rows)
            }
        }
    }

    /// The rows for which a condition is true.
    pub fn test(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        self.test_with(batch.num_rows(), |place| Ok(batch.column(place).clone()))
    }

    pub fn test_with(
        &self,
        rows: usize,
        column: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<BooleanBuffer> {
        let verdicts = cast(&self.evaluate_with(rows, column)?, &DataType::Boolean)?;
        let verdicts = verdicts.as_boolean();
        Ok(match verdicts.nulls() {
            Some(nulls) => verdicts.values() & nulls.inner(),
            None => verdicts.values().clone(),
        })
    }
}

pub(crate) fn evaluate_all(formulas: &[Compiled], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    formulas.iter().map(|formula| formula.evaluate(batch)).collect()
}
