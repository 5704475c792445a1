//! One call of an aggregate function, and DataFusion's accumulators for it.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_empty_array};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, Expr, GroupsAccumulator};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr};

use crate::Result;
use crate::batch::schema_of;
use crate::plan::{Compiled, Formula, evaluate_all};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub function: Arc<AggregateUDF>,
    pub args: Vec<Formula>,
    pub filter: Option<Formula>,
    pub is_distinct: bool,
    pub ignores_nulls: bool,
}

impl Call {
    pub fn describe(&self, show: &dyn Fn(&Formula) -> String) -> String {
        let args: Vec<_> = self.args.iter().map(show).collect();
        let distinct = if self.is_distinct { "DISTINCT " } else { "" };
        let filter = self.filter.iter().map(|filter| format!(" FILTER {}", show(filter)));
        format!("{}({distinct}{}){}", self.function.name(), args.join(", "), String::from_iter(filter))
    }
}

/// A call's arguments for some rows, and which of those rows count, if not all.
pub(crate) type Inputs = (Vec<ArrayRef>, Option<BooleanArray>);

/// A call that is ready for rows. Its accumulators count every value that they are given, distinct or not.
pub(crate) struct Function {
    expr: Arc<AggregateFunctionExpr>,
    pub args: Vec<Compiled>,
    pub filter: Option<Compiled>,
    pub is_distinct: bool,
    pub state_types: Vec<DataType>,
}

impl Function {
    pub fn new(call: &Call, input: &Schema, values: &[ScalarValue]) -> Result<Self> {
        let args = call.args.iter().map(|arg| arg.compile(input, values)).collect::<Result<Vec<_>>>()?;
        let types = args.iter().map(Compiled::data_type).collect::<Result<Vec<_>>>()?;
        // Some functions need to see that an argument is a constant.
        let stand_in = |(place, arg): (usize, &Formula)| -> Arc<dyn PhysicalExpr> {
            match &arg.0 {
                Expr::Literal(value, _) => Arc::new(Literal::new(value.clone())),
                _ => Arc::new(Column::new(&place.to_string(), place)),
            }
        };
        let expr = AggregateExprBuilder::new(
            call.function.clone(),
            call.args.iter().enumerate().map(stand_in).collect(),
        )
        .schema(schema_of(types))
        .alias(call.function.name())
        .with_ignore_nulls(call.ignores_nulls)
        .build()?;
        Ok(Self {
            state_types: expr.state_fields()?.iter().map(|field| field.data_type().clone()).collect(),
            expr: Arc::new(expr),
            args,
            filter: call.filter.as_ref().map(|filter| filter.compile(input, values)).transpose()?,
            is_distinct: call.is_distinct,
        })
    }

    pub fn inputs(&self, batch: &RecordBatch) -> Result<Inputs> {
        let kept = self.filter.as_ref().map(|filter| filter.test(batch)).transpose()?;
        Ok((evaluate_all(&self.args, batch)?, kept.map(|kept| BooleanArray::new(kept, None))))
    }

    /// Inputs that add to no group. Without their filter, an accumulator would take it that every group has a value.
    pub(super) fn no_inputs(&self) -> Result<Inputs> {
        let args = self.args.iter().map(|arg| Ok(new_empty_array(&arg.data_type()?)));
        Ok((args.collect::<Result<_>>()?, Some(BooleanArray::from(Vec::<bool>::new()))))
    }

    /// An accumulator for any number of groups.
    pub fn for_groups(&self) -> Result<Box<dyn GroupsAccumulator>> {
        if self.expr.groups_accumulator_supported() {
            return self.expr.create_groups_accumulator();
        }
        let expr = self.expr.clone();
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || expr.create_accumulator())))
    }

    /// A faster one for where there is just one group.
    pub fn for_one_group(&self) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(OneGroup(self.expr.create_accumulator()?)))
    }
}

/// It looks at no group's number.
struct OneGroup(Box<dyn Accumulator>);

impl GroupsAccumulator for OneGroup {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        _: &[usize],
        kept: Option<&BooleanArray>,
        _: usize,
    ) -> Result<()> {
        match kept {
            Some(kept) if kept.true_count() == 0 => Ok(()),
            Some(kept) => {
                self.0.update_batch(&args.iter().map(|arg| filter(arg, kept)).collect::<Result<Vec<_>, _>>()?)
            }
            None => self.0.update_batch(args),
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], _: &[usize], _: usize) -> Result<()> {
        self.0.merge_batch(states)
    }

    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        self.0.evaluate()?.to_array()
    }

    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        self.0.state()?.iter().map(ScalarValue::to_array).collect()
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        datafusion::common::internal_err!("one group has no state for each row")
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
