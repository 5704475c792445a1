//! Decimals as their digits and a scale: rescaling, rounding and spelling them, and [arithmetic](Operation).

mod arithmetic;

use std::cmp::Ordering;

use arrow::array::Decimal128Array;
use skep_core::{HiveType, POWERS_OF_TEN};

pub use self::arithmetic::Operation;

/// The precision and scale of the narrowest decimal that holds every value of `ty`.
pub fn shape(ty: &HiveType) -> Option<(u8, u8)> {
    match ty {
        HiveType::TinyInt => Some((3, 0)),
        HiveType::SmallInt => Some((5, 0)),
        HiveType::Int => Some((10, 0)),
        HiveType::BigInt => Some((19, 0)),
        HiveType::Decimal(precision, scale) => Some((*precision, *scale)),
        _ => None,
    }
}

/// How many digits `value` has.
pub fn digits(value: i128) -> u8 {
    value.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1)
}

/// Whether `value` has at most `precision` digits.
#[inline]
pub fn fits(value: i128, precision: u8) -> bool {
    value.unsigned_abs() < POWERS_OF_TEN[usize::from(precision)].unsigned_abs()
}

/// `value` over ten to the `exponent`, rounded toward zero, and the remainder.
#[inline]
pub fn divide(value: i128, exponent: u8) -> (i128, i128) {
    let unit = POWERS_OF_TEN[usize::from(exponent)];
    // Dividing 128 bits is many times slower, and dividing by a constant is a multiplication.
    let quotient = match (i64::try_from(value), exponent) {
        (_, 0) => value,
        (Ok(narrow), 1) => (narrow / 10).into(),
        (Ok(narrow), 2) => (narrow / 100).into(),
        (Ok(narrow), ..=18) => (narrow / unit as i64).into(),
        _ => value / unit,
    };
    (quotient, value - quotient * unit)
}

/// `value` times ten to the `exponent`, unless that overflows.
#[inline]
pub fn shift(value: i128, exponent: u8) -> Option<i128> {
    let factor = *POWERS_OF_TEN.get(usize::from(exponent))?;
    match i64::try_from(value) {
        Ok(narrow) if exponent <= 18 => Some(i128::from(narrow) * i128::from(factor as i64)),
        _ => value.checked_mul(factor),
    }
}

/// The digits of a decimal at another scale.
#[inline]
pub fn rescale(value: i128, from: u8, to: u8) -> Option<i128> {
    if to >= from {
        return shift(value, to - from);
    }
    let (kept, rest) = divide(value, from - to);
    Some(kept + value.signum() * i128::from(rest.abs() >= POWERS_OF_TEN[usize::from(from - to)] >> 1))
}

/// The digits of a decimal, given with its own scale, as a `decimal(precision, scale)`.
#[inline]
pub fn fit((value, own_scale): (i128, u8), precision: u8, scale: u8) -> Option<i128> {
    rescale(value, own_scale, scale).filter(|digits| fits(*digits, precision))
}

/// `values` without their last `dropped` digits, if all fit 64 bits and all results have at most `precision` digits.
/// `carry` gives what to add to a value's size first, from whether it is negative and the unit that is dropped.
#[inline]
pub fn drop_narrow_digits(
    values: &Decimal128Array,
    dropped: u8,
    precision: u8,
    carry: impl Fn(bool, u64) -> u64,
) -> Option<Decimal128Array> {
    let unit = u64::try_from(POWERS_OF_TEN[usize::from(dropped)]).ok().filter(|_| dropped <= 18)?;
    let largest = largest_narrow_size(values)? / unit + 1;
    let kept = |value: i128| {
        let value = value as i64;
        let size = ((value.unsigned_abs() + carry(value < 0, unit)) / unit) as i64;
        i128::from(if value < 0 { -size } else { size })
    };
    fits(largest.into(), precision).then(|| values.unary(kept))
}

/// A size that none of `values` passes, and that is at most about twice the largest, unless one needs over 62 bits.
fn largest_narrow_size(values: &Decimal128Array) -> Option<u64> {
    let bits = values.values().iter().fold(0, |bits, value| bits | (value ^ (value >> 127)));
    (bits < 1 << 62).then_some(bits as u64 + 1)
}

/// The powers of ten that the shortcuts for doubles use. Each is an exact double.
const DOUBLE_POWERS: [f64; 19] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18];

/// The double nearest to a decimal.
#[inline]
pub fn to_double(value: i128, scale: u8) -> f64 {
    match DOUBLE_POWERS.get(usize::from(scale)) {
        // Both are exact doubles, so their quotient is correctly rounded.
        Some(power) if value.unsigned_abs() <= 1 << 53 => value as i64 as f64 / power,
        _ => text(value, scale).parse().expect("a decimal's text is a number"),
    }
}

/// For rounding the shortest spelling of `size`, which is not negative, to the nearest digits at `scale`: the lower
/// of the two candidates, and how the spelling compares with the point halfway between them. `None` if it is too long.
///
/// The halfway point has at most 15 digits, so it is the shortest spelling of its own double. Comparing the doubles
/// therefore compares the spellings.
#[inline]
pub fn halfway(size: f64, scale: u8) -> Option<(i64, Ordering)> {
    let power = DOUBLE_POWERS[..=15].get(usize::from(scale))?;
    let lower = Some(size * power).filter(|scaled| *scaled < 1e13)? as i64;
    Some((lower, size.partial_cmp(&((lower as f64 + 0.5) / power))?))
}

/// A decimal's text, with exactly `scale` digits after the point.
pub fn text(value: i128, scale: u8) -> String {
    let mut text = String::new();
    write(&mut text, value, scale);
    text
}

/// Appends [`text`] to `out`.
pub fn write(out: &mut String, value: i128, scale: u8) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    if value < 0 {
        out.push('-');
    }
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        out.push('.');
        (fraction.len()..scale.into()).for_each(|_| out.push('0'));
        out.push_str(fraction);
    }
}

/// The same number without trailing zeros after the point.
pub fn normalize(mut value: i128, mut scale: u8) -> (i128, u8) {
    while scale > 0 && value % 10 == 0 {
        (value, scale) = (value / 10, scale - 1);
    }
    (value, scale)
}
