//! The keys of joins and groups: numbering the distinct ones, and testing whether one may be among them.

mod filter;
mod table;
mod texts;
mod words;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};

pub use self::filter::{KeyFilter, KeySet};
pub(crate) use self::table::{ABSENT, KeyTable};

/// `array`, with one spelling for floating-point values that are the same key: `-0.0` is `0.0`, and all NaNs are one.
pub(crate) fn canonical(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => {
            let one_spelling = |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 };
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(one_spelling))
        }
        DataType::Float64 => {
            let one_spelling = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(one_spelling))
        }
        _ => array.clone(),
    }
}

/// The values of an array of integers or dates, with anything in the places of nulls.
pub fn integers(array: &dyn Array) -> Option<ScalarBuffer<i64>> {
    fn widened<T: Copy + Into<i64>>(values: &[T]) -> ScalarBuffer<i64> {
        values.iter().map(|value| (*value).into()).collect()
    }
    Some(match array.data_type() {
        DataType::Int8 => widened(array.as_primitive::<Int8Type>().values()),
        DataType::Int16 => widened(array.as_primitive::<Int16Type>().values()),
        DataType::Int32 => widened(array.as_primitive::<Int32Type>().values()),
        DataType::Date32 => widened(array.as_primitive::<Date32Type>().values()),
        DataType::Int64 => array.as_primitive::<Int64Type>().values().clone(),
        _ => return None,
    })
}

/// Calls `each` with the row and the value of each of `values` that is not null.
#[inline]
pub(crate) fn for_each_known(values: &[i64], nulls: Option<&NullBuffer>, mut each: impl FnMut(usize, i64)) {
    match nulls {
        None => values.iter().enumerate().for_each(|(row, value)| each(row, *value)),
        Some(nulls) => nulls.valid_indices().for_each(|row| each(row, values[row])),
    }
}

/// The least and the greatest of `values` that are not null.
pub(crate) fn bounds(values: &[i64], nulls: Option<&NullBuffer>) -> Option<(i64, i64)> {
    let mut low = i64::MAX;
    let mut high = i64::MIN;
    for_each_known(values, nulls, |_, value| {
        low = low.min(value);
        high = high.max(value);
    });
    (low <= high).then_some((low, high))
}

/// Spreads every bit of `state` and `word` over the result.
#[inline]
fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}
