//! Running sums, counts, minima and maxima of numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, Schema,
};
use datafusion::common::ScalarValue;

use super::call::Partitions;
use crate::Result;
use crate::aggregate::Call;
use crate::plan::Compiled;

#[derive(Clone, Copy, PartialEq)]
enum Fold {
    Count,
    Sum,
    Min,
    Max,
}

pub(super) struct Running {
    fold: Fold,
    value: Compiled,
    ty: DataType,
    /// Whether a row's frame goes on to the last row that ties with it.
    has_peers: bool,
}

impl Running {
    /// `call` from the start of the partition to the current row, if it is one of these.
    pub fn new(call: &Call, has_peers: bool, input: &Schema, values: &[ScalarValue]) -> Result<Option<Self>> {
        use DataType::*;
        let ([value], None) = (&call.args[..], &call.filter) else { return Ok(None) };
        let value = value.compile(input, values)?;
        let own = value.data_type()?;
        let fold = match (call.function.name(), &own) {
            ("count", _) => Fold::Count,
            ("sum", Int64 | Float64 | Decimal128(..)) => Fold::Sum,
            ("min", Int32 | Int64 | Date32 | Float64 | Decimal128(..)) => Fold::Min,
            ("max", Int32 | Int64 | Date32 | Float64 | Decimal128(..)) => Fold::Max,
            _ => return Ok(None),
        };
        let ty = if fold == Fold::Sum { call.function.return_type(&[own])? } else { own };
        Ok(Some(Self { fold, value, ty, has_peers }))
    }

    pub fn compute(&self, partitions: &Partitions<'_>) -> Result<ArrayRef> {
        let values = self.value.evaluate(partitions.batch)?;
        let by_rows = match (self.fold, values.data_type()) {
            (Fold::Count, _) => counts(&values, partitions),
            (_, DataType::Int32) => self.folded::<Int32Type>(&values, partitions),
            (_, DataType::Int64) => self.folded::<Int64Type>(&values, partitions),
            (_, DataType::Date32) => self.folded::<Date32Type>(&values, partitions),
            (_, DataType::Float64) => self.folded::<Float64Type>(&values, partitions),
            _ => self.folded::<Decimal128Type>(&values, partitions),
        };
        if !self.has_peers || partitions.peers.len() == values.len() {
            return Ok(by_rows);
        }
        let mut last_peers = Vec::with_capacity(values.len());
        partitions.peers.iter().for_each(|tied| last_peers.resize(tied.end, tied.end as u32 - 1));
        Ok(take(&by_rows, &UInt32Array::from(last_peers), None)?)
    }

    fn folded<T: ArrowPrimitiveType>(&self, values: &ArrayRef, partitions: &Partitions<'_>) -> ArrayRef {
        let values = values.as_primitive::<T>();
        let mut results = Vec::with_capacity(values.len());
        let mut is_known = Vec::with_capacity(values.len());
        for partition in &partitions.ranges {
            let mut so_far: Option<T::Native> = None;
            for row in partition.clone() {
                if values.is_valid(row) {
                    let value = values.value(row);
                    so_far = Some(match (so_far, self.fold) {
                        (Some(sum), Fold::Sum) => sum.add_wrapping(value),
                        (Some(least), Fold::Min) if least.is_le(value) => least,
                        (Some(greatest), Fold::Max) if greatest.is_ge(value) => greatest,
                        _ => value,
                    });
                }
                results.push(so_far.unwrap_or_default());
                is_known.push(so_far.is_some());
            }
        }
        let nulls = NullBuffer::new(BooleanBuffer::from(is_known));
        Arc::new(PrimitiveArray::<T>::new(results.into(), Some(nulls)).with_data_type(self.ty.clone()))
    }
}

fn counts(values: &ArrayRef, partitions: &Partitions<'_>) -> ArrayRef {
    let nulls = values.logical_nulls();
    let mut counts = Vec::with_capacity(values.len());
    for partition in &partitions.ranges {
        let mut count = 0;
        for row in partition.clone() {
            count += i64::from(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            counts.push(count);
        }
    }
    Arc::new(Int64Array::from(counts))
}
