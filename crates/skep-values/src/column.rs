//! Reads many cells of one array.

use arrow::array::{Array, AsArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use skep_core::HiveType;

use crate::Value;

/// An array whose type has been looked at once, where [`Value::at`] looks at it for every cell.
pub struct Column<'a> {
    nulls: Option<&'a NullBuffer>,
    cells: Cells<'a>,
}

enum Cells<'a> {
    Int(&'a [i32]),
    BigInt(&'a [i64]),
    Double(&'a [f64]),
    Decimal(&'a [i128], u8),
    Date(&'a [i32]),
    Timestamp(&'a [i128]),
    Text(&'a StringViewArray),
    /// Where each row's elements start, and the elements.
    Array(&'a [i32], Box<Column<'a>>),
    Other(&'a dyn Array, &'a HiveType),
}

impl<'a> Column<'a> {
    /// The cells of `array`, which carries `ty`.
    pub fn new(array: &'a dyn Array, ty: &'a HiveType) -> Self {
        let cells = match (array.data_type(), ty) {
            (DataType::Int32, _) => Cells::Int(array.as_primitive::<Int32Type>().values()),
            (DataType::Int64, _) => Cells::BigInt(array.as_primitive::<Int64Type>().values()),
            (DataType::Float64, _) => Cells::Double(array.as_primitive::<Float64Type>().values()),
            (DataType::Date32, _) => Cells::Date(array.as_primitive::<Date32Type>().values()),
            (DataType::Decimal128(_, scale), HiveType::Decimal(..)) => {
                Cells::Decimal(array.as_primitive::<Decimal128Type>().values(), *scale as u8)
            }
            (DataType::Decimal128(..), HiveType::Timestamp) => {
                Cells::Timestamp(array.as_primitive::<Decimal128Type>().values())
            }
            (DataType::Utf8View, _) => Cells::Text(array.as_string_view()),
            (DataType::List(_), HiveType::Array(element)) => {
                let list = array.as_list::<i32>();
                Cells::Array(list.value_offsets(), Box::new(Self::new(list.values(), element)))
            }
            _ => Cells::Other(array, ty),
        };
        Self { nulls: array.nulls(), cells }
    }

    /// The cell at `row`.
    #[inline]
    pub fn at(&self, row: usize) -> Value<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Value::Null;
        }
        match &self.cells {
            Cells::Int(values) => Value::Int(values[row].into()),
            Cells::BigInt(values) => Value::Int(values[row]),
            Cells::Double(values) => Value::Double(values[row]),
            Cells::Decimal(values, scale) => Value::Decimal(values[row], *scale),
            Cells::Date(values) => Value::Date(values[row]),
            Cells::Timestamp(values) => Value::Timestamp(values[row]),
            Cells::Text(texts) => Value::Text(texts.value(row).into()),
            Cells::Array(offsets, elements) => elements.between(offsets[row], offsets[row + 1]),
            Cells::Other(array, ty) => Value::at(*array, ty, row),
        }
    }

    fn between(&self, start: i32, end: i32) -> Value<'a> {
        Value::Array((start..end).map(|row| self.at(row as usize)).collect())
    }
}
