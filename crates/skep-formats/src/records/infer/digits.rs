//! Which type holds every digit of a column of numbers.

use skep_core::HiveType;
use skep_values::parse::Plain;

/// A double holds this many digits exactly.
pub(super) const DOUBLE_DIGITS: i64 = 15;
const DECIMAL_DIGITS: i64 = 38;

/// What the numbers so far need.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Digits {
    /// The most digits before the point, and after it.
    whole: i64,
    scale: i64,
    /// Whether one has an exponent, or is not finite.
    is_floating: bool,
    outside_bigint: bool,
    outside_double: bool,
    outside_decimal: bool,
}

/// The digits of `mantissa`, without the zeros at either end.
fn significant(mantissa: &str) -> String {
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

/// Whether the nearest double prints with the digits of `number`.
fn survives_as_double(number: &str, mantissa: &str) -> bool {
    let printed = format!("{:e}", number.parse::<f64>().unwrap_or(f64::NAN));
    printed.split_once('e').is_some_and(|(own, _)| significant(own) == significant(mantissa))
}

impl Digits {
    /// Adds a number as Rust spells it.
    pub fn add(&mut self, number: &str) {
        if let Some(plain) = Plain::read(number)
            && (self.outside_double || i64::from(plain.whole + plain.scale) <= DOUBLE_DIGITS)
        {
            self.whole = self.whole.max(plain.whole.into());
            self.scale = self.scale.max(plain.scale.into());
            self.outside_bigint |= plain.scale > 0;
            return;
        }
        if number.ends_with(['N', 'y']) {
            self.is_floating = true;
            self.outside_decimal = true;
            return;
        }
        let (mantissa, exponent) = match number.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse().unwrap_or(i32::MAX))),
            None => (number, None),
        };
        let unsigned = mantissa.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let shift = i64::from(exponent.unwrap_or(0));
        self.whole = self.whole.max(whole.len() as i64 + shift);
        self.scale = self.scale.max(fraction.len() as i64 - shift);
        self.is_floating |= exponent.is_some();
        self.outside_bigint = self.outside_bigint || number.parse::<i64>().is_err();
        let is_short = exponent.is_none() && (whole.len() + fraction.len()) as i64 <= DOUBLE_DIGITS;
        self.outside_double = self.outside_double || !is_short && !survives_as_double(number, mantissa);
    }

    pub fn is_outside_double(&self) -> bool {
        self.outside_double
    }

    pub fn has_fraction(&self) -> bool {
        self.scale > 0
    }

    /// The type that keeps them all, if there is one.
    pub fn to_type(&self) -> Option<HiveType> {
        let precision = self.whole.max(1) + self.scale;
        let fits_decimal = precision <= DECIMAL_DIGITS && !self.outside_decimal;
        let prefers_double = self.is_floating || precision <= DOUBLE_DIGITS || !fits_decimal;
        if !self.outside_bigint && !self.is_floating {
            Some(HiveType::BigInt)
        } else if prefers_double && !self.outside_double {
            Some(HiveType::Double)
        } else {
            fits_decimal.then_some(HiveType::Decimal(precision as u8, self.scale as u8))
        }
    }
}
