//! An expression with its Hive type, and the ways to make one from others.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DataFusionError, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use datafusion::physical_expr::create_physical_expr;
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
    pub(crate) fn new(expr: Expr, ty: HiveType) -> Self {
        Self { expr, ty }
    }

    pub(crate) fn boolean(expr: Expr) -> Self {
        Self::new(expr, HiveType::Boolean)
    }

    pub(crate) fn literal(value: Value<'_>, ty: HiveType, form: Form) -> Result<Self> {
        let array = Builder::collect(&ty, form, [value])?;
        Ok(Self::new(Expr::Literal(ScalarValue::try_from_array(&array, 0)?, None), ty))
    }

    /// Applies `read` to the value, if this is a literal.
    pub(crate) fn constant<T>(&self, read: impl FnOnce(Value<'_>) -> Option<T>) -> Option<T> {
        let Expr::Literal(scalar, _) = &self.expr else { return None };
        read(Value::at(&scalar.to_array().ok()?, &self.ty, 0))
    }

    /// Computes an expression that reads no row, as an array of one value.
    pub(crate) fn evaluate(self, at: Position) -> Result<ArrayRef> {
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
        let schema = Arc::new(DFSchema::try_from(batch.schema())?);
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
        let expr = simplifier.simplify(simplifier.coerce(self.expr.clone(), &schema)?)?;
        let physical = create_physical_expr(&expr, &schema, &ExecutionProps::new(), &Default::default())?;
        Ok(physical.evaluate(batch)?.into_array(batch.num_rows())?)
    }

    /// An expression computed by `run`, which gets one array for each argument. A constant argument is an
    /// array of one value. If all are constant, so is the result, at once.
    ///
    /// Two kernels are taken to be the same if their names, types and arguments are.
    pub(crate) fn kernel(
        name: impl Into<String>,
        args: Vec<Typed>,
        ty: HiveType,
        form: Form,
        run: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        let literal = |arg: &Typed| arg.expr.as_literal().and_then(|scalar| scalar.to_array().ok());
        // A failure waits for a row that needs the value: it may be in a branch that is never taken.
        if let Some(Ok(array)) =
            args.iter().map(literal).collect::<Option<Vec<_>>>().map(|arrays| run(&arrays))
        {
            return Ok(Self::new(Expr::Literal(ScalarValue::try_from_array(&array, 0)?, None), ty));
        }
        let (exprs, arg_types) = args.into_iter().map(|arg| (arg.expr, arg.ty)).unzip();
        let identity = (name.into(), arg_types, ty.clone(), ty.to_arrow(form));
        let kernel = Kernel {
            identity,
            signature: Signature::variadic_any(Volatility::Immutable),
            run: Arc::new(run),
        };
        Ok(Self::new(ScalarUDF::from(kernel).call(exprs), ty))
    }

    /// An expression computed a row at a time from its arguments' values, nulls included.
    pub(crate) fn rows(
        name: impl Into<String>,
        args: Vec<Typed>,
        ty: HiveType,
        form: Form,
        each: impl for<'a> Fn(&'a [Value<'a>]) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (types, result): (Vec<_>, _) = (args.iter().map(|arg| arg.ty.clone()).collect(), ty.clone());
        Self::kernel(name, args, ty, form, move |arrays| {
            let rows = arrays.iter().map(|array| array.len()).find(|rows| *rows != 1).unwrap_or(1);
            let mut builder = Builder::new(&result, form);
            let mut values = vec![Value::Null; arrays.len()];
            for row in 0..rows {
                for ((value, array), ty) in values.iter_mut().zip(arrays).zip(&types) {
                    if row < array.len() {
                        *value = Value::at(array, ty, row);
                    }
                }
                builder.push(&each(&values)?)?;
            }
            Ok(builder.finish()?)
        })
    }
}

type Run = dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync;

struct Kernel {
    /// The name, the arguments' types, and the result's Hive and Arrow types.
    identity: (String, Vec<HiveType>, HiveType, DataType),
    signature: Signature,
    run: Arc<Run>,
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity.fmt(f)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.identity.0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.identity.3.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let constant = call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        if call.number_rows == 0 && !constant {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(&self.identity.3)));
        }
        let array = |arg: ColumnarValue| match arg {
            ColumnarValue::Array(array) => Ok(array),
            ColumnarValue::Scalar(scalar) => scalar.to_array(),
        };
        let arrays = call.args.into_iter().map(array).collect::<datafusion::error::Result<Vec<_>>>()?;
        let result = (self.run)(&arrays).map_err(|error| DataFusionError::External(Box::new(error)))?;
        Ok(if constant { ScalarValue::try_from_array(&result, 0)?.into() } else { result.into() })
    }
}
