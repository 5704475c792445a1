//! An expression with its Hive type, and computing one at once.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column as PlanColumn, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use skep_core::{Form, HiveType};
use skep_hiveql::Position;
use skep_values::{Builder, Value};

use crate::Result;
use crate::error::invalid;

/// An expression and its Hive type. Its Arrow type is that type's carrier.
#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    /// The expression.
    pub expr: Expr,
    /// Its type.
    pub ty: HiveType,
}

impl Typed {
    /// `expr`, which must already be carried as a `ty`.
    pub fn new(expr: Expr, ty: HiveType) -> Self {
        Self { expr, ty }
    }

    /// A condition as a value.
    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, HiveType::Boolean)
    }

    /// A constant.
    pub fn literal(value: Value<'_>, ty: HiveType) -> Result<Self> {
        Self::literal_in(value, ty, Form::Query)
    }

    /// A constant that is carried in `form`.
    pub fn literal_in(value: Value<'_>, ty: HiveType, form: Form) -> Result<Self> {
        let array = Builder::collect(&ty, form, [value])?;
        Ok(Self::new(Expr::Literal(ScalarValue::try_from_array(&array, 0)?, None), ty))
    }

    /// Applies `read` to the value, if this is a literal.
    pub fn constant<T>(&self, read: impl FnOnce(Value<'_>) -> Option<T>) -> Option<T> {
        let Expr::Literal(scalar, _) = &self.expr else { return None };
        read(Value::at(&scalar.to_array().ok()?, &self.ty, 0))
    }

    /// Computes an expression that reads no row, as an array of one value.
    pub fn evaluate(self, at: Position) -> Result<ArrayRef> {
        if let Expr::Literal(scalar, _) = &self.expr {
            return Ok(scalar.to_array()?);
        }
        let reads_rows = |expr: &Expr| {
            use Expr::*;
            Ok(matches!(
                expr,
                ScalarSubquery(_)
                    | Exists(_)
                    | AggregateFunction(_)
                    | WindowFunction(_)
                    | OuterReferenceColumn(..)
            ))
        };
        if self.expr.exists(reads_rows)? {
            return invalid(at, "this value must be a constant; use SELECT to compute it from rows");
        }
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        self.evaluate_on(&RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?)
    }

    /// Computes the expression for each row of `batch`, whose fields are its columns.
    pub fn evaluate_on(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        Ok(self.physical(batch.schema())?.evaluate(batch)?.into_array(batch.num_rows())?)
    }

    /// The expression, ready to be computed on batches of `schema`.
    pub(crate) fn physical(&self, schema: SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
        let schema = Arc::new(DFSchema::try_from(schema)?);
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
        let expr = simplifier.simplify(simplifier.coerce(self.expr.clone(), &schema)?)?;
        Ok(create_physical_expr(&expr, &schema, &ExecutionProps::new(), &Default::default())?)
    }
}

/// The plan's column called `name`.
pub fn column(name: impl Into<String>) -> Expr {
    Expr::Column(PlanColumn::new_unqualified(name))
}
