//! Decimal arithmetic by Hive's rules: its result types, rounding half away from zero, and `NULL` on
//! overflow or division by zero. Matches Hive's `GenericUDFOPPlus` and its siblings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, i256};
use skep_core::POWERS_OF_TEN;

use super::{fits, largest_narrow_size, shift};
use crate::arrays::numbers;

/// The scale that a result keeps however many integer digits it needs.
const MIN_ADJUSTED_SCALE: u8 = 6;

/// An arithmetic operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operation {
    /// The precision and scale that hold every result, were there no limit of 38 digits.
    fn exact_shape(self, (p1, s1): (u8, u8), (p2, s2): (u8, u8)) -> (u8, u8) {
        let (integer, scale) = match self {
            Self::Add | Self::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
            Self::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Self::Divide => (p1 - s1 + s2, MIN_ADJUSTED_SCALE.max(s1 + p2 + 1)),
            Self::Remainder => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        };
        (integer + scale, scale)
    }

    /// The precision and scale that Hive gives the result.
    pub fn result_shape(self, left: (u8, u8), right: (u8, u8)) -> (u8, u8) {
        match self.exact_shape(left, right) {
            (precision @ ..=38, scale) => (precision, scale),
            (precision, scale) => {
                (38, 38u8.saturating_sub(precision - scale).max(scale.min(MIN_ADJUSTED_SCALE)))
            }
        }
    }

    /// Applies the operation row by row. An array of one value stands for that value in every row.
    pub fn apply(
        self,
        left: &Decimal128Array,
        right: &Decimal128Array,
        (precision, scale): (u8, u8),
    ) -> ArrayRef {
        let rows = if left.len() == 1 { right.len() } else { left.len() };
        let nulls = |side: &Decimal128Array| match side.len() {
            1 => side.is_null(0).then(|| NullBuffer::new_null(rows)),
            _ => side.nulls().cloned(),
        };
        let nulls = NullBuffer::union(nulls(left).as_ref(), nulls(right).as_ref());
        let results = match self.apply_narrow(left, right, (precision, scale)) {
            Some(values) => Decimal128Array::new(values.into(), nulls),
            None if let Some(quotients) =
                self.divide_narrow(left, right, nulls.as_ref(), (precision, scale)) =>
            {
                quotients
            }
            None => {
                let s1 = left.scale() as u8;
                let s2 = right.scale() as u8;
                let at = |side: &[i128], row: usize| side[row.min(side.len() - 1)];
                let (left, right) = (&left.values()[..], &right.values()[..]);
                numbers(rows, nulls.as_ref(), |row| {
                    self.exact(at(left, row), s1, at(right, row), s2, scale)
                        .filter(|value| fits(*value, precision))
                })
            }
        };
        Arc::new(results.with_data_type(DataType::Decimal128(precision, scale as i8)))
    }

    /// The common case, where nothing rounds and nothing can overflow, so no row needs a branch.
    fn apply_narrow(
        self,
        left: &Decimal128Array,
        right: &Decimal128Array,
        result: (u8, u8),
    ) -> Option<Vec<i128>> {
        let shape = |side: &Decimal128Array| (side.precision(), side.scale() as u8);
        let exact = self.exact_shape(shape(left), shape(right));
        let factor = |side: &Decimal128Array| POWERS_OF_TEN[usize::from(exact.1 - side.scale() as u8)];
        let fits_64_bits = |side: &Decimal128Array| {
            side.precision() <= 18
                || side.values().iter().fold(true, |all, value| all & (*value == i128::from(*value as i64)))
        };
        match self {
            Self::Add | Self::Subtract if exact == result => {
                let sign = if self == Self::Add { 1 } else { -1 };
                Some(weighted_sum(left.values(), factor(left), right.values(), sign * factor(right)))
            }
            // The product of two 64-bit integers is below 10^38.
            Self::Multiply if exact.1 == result.1 && fits_64_bits(left) && fits_64_bits(right) => {
                Some(combine(left.values(), right.values(), |a, b| {
                    i128::from(a as i64) * i128::from(b as i64)
                }))
            }
            _ => None,
        }
    }

    /// The quotients, if this is a division in which every step fits 64 bits.
    fn divide_narrow(
        self,
        left: &Decimal128Array,
        right: &Decimal128Array,
        nulls: Option<&NullBuffer>,
        (precision, scale): (u8, u8),
    ) -> Option<Decimal128Array> {
        let exponent =
            (scale + right.scale() as u8).checked_sub(left.scale() as u8).filter(|_| self == Self::Divide)?;
        let factor = i64::try_from(*POWERS_OF_TEN.get(usize::from(exponent))?).ok()?;
        let largest = i64::try_from(largest_narrow_size(left)?).ok()?.checked_mul(factor)?;
        largest_narrow_size(right).filter(|_| fits(largest.into(), precision))?;
        let rows = if left.len() == 1 { right.len() } else { left.len() };
        let at = |side: &[i128], row: usize| side[row.min(side.len() - 1)] as i64;
        let (left, right) = (&left.values()[..], &right.values()[..]);
        Some(numbers(rows, nulls, |row| {
            let dividend = at(left, row) * factor;
            let divisor = at(right, row);
            let size = (dividend.unsigned_abs() + divisor.unsigned_abs() / 2)
                .checked_div(divisor.unsigned_abs())? as i64;
            Some(i128::from(if (dividend < 0) == (divisor < 0) { size } else { -size }))
        }))
    }

    /// One result at `scale`.
    #[inline]
    fn exact(self, a: i128, s1: u8, b: i128, s2: u8, scale: u8) -> Option<i128> {
        self.in_128_bits(a, s1, b, s2, scale).or_else(|| self.in_256_bits(a, s1, b, s2, scale))
    }

    /// One result at `scale`, unless a step on the way to it overflows.
    #[inline]
    fn in_128_bits(self, a: i128, s1: u8, b: i128, s2: u8, scale: u8) -> Option<i128> {
        let power = |exponent: u8| POWERS_OF_TEN.get(usize::from(exponent)).copied();
        let up = shift;
        let common = s1.max(s2);
        let (dividend, divisor) = match self {
            Self::Add => (up(a, common - s1)?.checked_add(up(b, common - s2)?)?, power(common - scale)?),
            Self::Subtract => (up(a, common - s1)?.checked_sub(up(b, common - s2)?)?, power(common - scale)?),
            Self::Remainder => {
                (up(a, common - s1)?.checked_rem(up(b, common - s2)?)?, power(common - scale)?)
            }
            Self::Multiply => (a.checked_mul(b)?, power(s1 + s2 - scale)?),
            Self::Divide => (up(a, (scale + s2).saturating_sub(s1))?, up(b, s1.saturating_sub(scale + s2))?),
        };
        if divisor == 1 {
            return Some(dividend);
        }
        // Adding half the divisor first rounds half away from zero.
        let size = divisor.unsigned_abs();
        let raised = dividend.unsigned_abs() + size / 2;
        let quotient = match (u64::try_from(raised), u64::try_from(size)) {
            (Ok(raised), Ok(size)) => raised.checked_div(size)?.into(),
            _ => i128::try_from(raised.checked_div(size)?).ok()?,
        };
        Some(if (dividend < 0) == (divisor < 0) { quotient } else { -quotient })
    }

    fn in_256_bits(self, a: i128, s1: u8, b: i128, s2: u8, scale: u8) -> Option<i128> {
        let power = |exponent: u8| i256::from_i128(10).checked_pow(exponent.into());
        let up = |value: i128, by: u8| i256::from_i128(value).checked_mul(power(by)?);
        let common = s1.max(s2);
        let (value, value_scale) = match self {
            Self::Add => (up(a, common - s1)?.checked_add(up(b, common - s2)?)?, common),
            Self::Subtract => (up(a, common - s1)?.checked_sub(up(b, common - s2)?)?, common),
            Self::Remainder => (up(a, common - s1)?.checked_rem(up(b, common - s2)?)?, common),
            Self::Multiply => (i256::from_i128(a).checked_mul(i256::from_i128(b))?, s1 + s2),
            Self::Divide => {
                let (dividend, divisor) =
                    (up(a, (scale + s2).saturating_sub(s1))?, up(b, s1.saturating_sub(scale + s2))?);
                return divide_rounding(dividend, divisor);
            }
        };
        divide_rounding(value, power(value_scale - scale)?)
    }
}

fn divide_rounding(dividend: i256, divisor: i256) -> Option<i128> {
    let quotient = dividend.checked_div(divisor)?;
    let remainder = (dividend - quotient * divisor).wrapping_abs();
    let away = remainder >= divisor.wrapping_abs() - remainder;
    (if away { quotient + dividend.signum() * divisor.signum() } else { quotient }).to_i128()
}

/// `left` times `a` plus `right` times `b`, which cannot overflow. A constant side is multiplied only once.
fn weighted_sum(left: &[i128], a: i128, right: &[i128], b: i128) -> Vec<i128> {
    match (left, a, right, b) {
        ([only], 2.., ..) => weighted_sum(&[only.wrapping_mul(a)], 1, right, b),
        (_, _, [only], ..=0 | 2..) => weighted_sum(left, a, &[only.wrapping_mul(b)], 1),
        (_, 1, _, 1) => combine(left, right, i128::wrapping_add),
        (_, 1, _, -1) => combine(left, right, i128::wrapping_sub),
        _ => combine(left, right, |x, y| x.wrapping_mul(a).wrapping_add(y.wrapping_mul(b))),
    }
}

fn combine<T>(left: &[i128], right: &[i128], each: impl Fn(i128, i128) -> T) -> Vec<T> {
    match (left, right) {
        ([a], right) => right.iter().map(|b| each(*a, *b)).collect(),
        (left, [b]) => left.iter().map(|a| each(*a, *b)).collect(),
        (left, right) => left.iter().zip(right).map(|(a, b)| each(*a, *b)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use arrow::datatypes::Decimal128Type;

    use super::Operation::*;
    use super::*;

    #[test]
    fn the_shortcuts_for_arrays_give_what_256_bits_give() {
        let array = |values: &[Option<i128>], (precision, scale): (u8, u8)| {
            Decimal128Array::from(values.to_vec()).with_precision_and_scale(precision, scale as i8).unwrap()
        };
        let small = [Some(0), Some(1), Some(-5), None, Some(15), Some(-99_999), Some(3), Some(-2)];
        let shapes = [(5, 0), (7, 2), (18, 9), (38, 10)];
        for operation in [Add, Subtract, Multiply, Divide, Remainder] {
            for (left, right) in shapes.iter().flat_map(|left| shapes.map(|right| (*left, right))) {
                let result = operation.result_shape(left, right);
                let exact = |a: Option<i128>, b: Option<i128>| {
                    operation
                        .in_256_bits(a?, left.1, b?, right.1, result.1)
                        .filter(|value| fits(*value, result.0))
                };
                for constant in small {
                    let found = operation.apply(&array(&small, left), &array(&[constant], right), result);
                    assert!(
                        found.as_primitive::<Decimal128Type>().iter().eq(small.map(|a| exact(a, constant)))
                    );
                    let found = operation.apply(&array(&[constant], left), &array(&small, right), result);
                    assert!(
                        found.as_primitive::<Decimal128Type>().iter().eq(small.map(|b| exact(constant, b)))
                    );
                }
            }
        }
    }

    #[test]
    fn results_in_128_bits_are_those_in_256() {
        let sizes =
            [0, 1, 2, 5, 15, 149, 150, 999_999, i128::from(i64::MAX), 10i128.pow(30) + 5, 10i128.pow(38) - 1];
        let (values, mut narrow) = (sizes.map(|size| [size, -size]).concat(), 0);
        for operation in [Add, Subtract, Multiply, Divide, Remainder] {
            for (s1, s2) in [(0, 0), (2, 0), (1, 7), (20, 20), (38, 3)] {
                let (_, scale) = operation.result_shape((38, s1), (38, s2));
                for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (*a, *b))) {
                    if let Some(found) = operation.in_128_bits(a, s1, b, s2, scale) {
                        assert_eq!(
                            Some(found),
                            operation.in_256_bits(a, s1, b, s2, scale),
                            "{operation:?} {a} {b}"
                        );
                        narrow += 1;
                    }
                }
            }
        }
        assert!(narrow > 5000, "{narrow}");
    }
}
