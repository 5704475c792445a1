//! Whether a cast kept a value. A strict cast refuses what is out of range, but it rounds the rest.

use skep_core::HiveType;

use crate::{Cast, Style, Value};

/// Whether some value of `from` that fits `to` would be another value there.
pub fn may_round(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::*;
    match (from, to) {
        _ if from == to => false,
        (Array(from), Array(to)) => may_round(from, to),
        (Map(from_key, from), Map(key, to)) => may_round(from_key, key) || may_round(from, to),
        (Struct(from), Struct(to)) => from.iter().zip(to).any(|(from, to)| may_round(&from.ty, &to.ty)),
        (Union(from), Union(to)) => from.iter().zip(to).any(|(from, to)| may_round(from, to)),
        (_, String | Varchar(_) | Char(_) | Binary) | (Boolean, _) => false,
        (TinyInt | SmallInt | Int | BigInt, TinyInt | SmallInt | Int | BigInt | Decimal(..)) => false,
        (TinyInt | SmallInt, Float) | (TinyInt | SmallInt | Int | Float, Double) => false,
        (Decimal(precision, _), Double) => u32::from(*precision) > f64::DIGITS,
        (Decimal(_, from_scale), Decimal(_, scale)) => from_scale > scale,
        (Date, Timestamp) => false,
        _ => true,
    }
}

/// A number's sign, its digits without the zeros around them, and the power of ten of the first of those.
fn significant_digits(text: &str) -> Option<(bool, String, i64)> {
    let text = text.trim();
    let is_negative = text.starts_with('-');
    let unsigned = text.trim_start_matches(['+', '-']);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    if !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits = all.trim_start_matches('0');
    if digits.is_empty() {
        return Some((false, String::new(), 0));
    }
    let power = digits.len() as i64 - fraction.len() as i64 + i64::from(exponent.parse::<i32>().ok()?);
    Some((is_negative, digits.trim_end_matches('0').to_owned(), power))
}

impl Cast {
    /// Whether `value` of type `from` is still the same value as a `to`. Numbers are the same if they print as the
    /// same number, so `0.1` fits a `float` and `'01'` an `int`.
    pub fn keeps(self, value: &Value<'_>, from: &HiveType, to: &HiveType) -> bool {
        use HiveType::*;
        match (value, from, to) {
            _ if value.is_null() || !may_round(from, to) => true,
            (Value::Array(elements), Array(from), Array(to)) => {
                elements.iter().all(|element| self.keeps(element, from, to))
            }
            (Value::Map(entries), Map(from_key, from), Map(to_key, to)) => entries
                .iter()
                .all(|(key, value)| self.keeps(key, from_key, to_key) && self.keeps(value, from, to)),
            (Value::Struct(members), Struct(from), Struct(to)) => {
                let types = from.iter().zip(to);
                members.iter().zip(types).all(|(member, (from, to))| self.keeps(member, &from.ty, &to.ty))
            }
            (Value::Union(tag, value), Union(from), Union(to)) => {
                self.keeps(value, &from[*tag as usize], &to[*tag as usize])
            }
            _ => self.keeps_primitive(value, from, to).unwrap_or(false),
        }
    }

    fn keeps_primitive(self, value: &Value<'_>, from: &HiveType, to: &HiveType) -> Option<bool> {
        let cast = self.value(value.clone(), from, to).ok()?;
        let digits = |value: &Value<'_>, ty| significant_digits(&value.to_text(ty, Style::Hive, self.zone));
        let is_text = from.is_text() || *from == HiveType::Binary;
        Some(if to.is_numeric() && (from.is_numeric() || is_text) {
            digits(value, from) == digits(&cast, to)
        } else if is_text && *to == HiveType::Date {
            let time = self.value(value.clone(), from, &HiveType::Timestamp).ok()?;
            self.keeps(&time, &HiveType::Timestamp, to)
        } else {
            is_text || self.value(cast, to, from).ok()? == *value
        })
    }
}

#[cfg(test)]
mod tests {
    use skep_core::HiveType::*;

    use crate::{Cast, Strictness, Tz, Value};

    #[test]
    fn a_value_is_kept_only_if_no_digit_changes() {
        let cast = Cast { strictness: Strictness::Strict, zone: Tz::UTC };
        let cases = [
            ("0.1", Double, Float, true),
            ("0.1234567890123", Double, Float, false),
            ("NaN", Double, Float, true),
            ("16777216", Int, Float, true),
            ("16777217", Int, Float, false),
            ("9007199254740993", BigInt, Double, false),
            ("1.2500000000", Decimal(30, 10), Double, true),
            ("12345678901.1234567891", Decimal(30, 10), Double, false),
            ("1.20", Decimal(5, 2), Decimal(5, 1), true),
            ("1.25", Decimal(5, 2), Decimal(5, 1), false),
            ("1", Int, Boolean, true),
            ("5", Int, Boolean, false),
            ("1e3", Double, Int, true),
            (" 007", String, Int, true),
            ("-0.0", String, Decimal(3, 1), true),
            ("9007199254740993.5", String, BigInt, false),
            ("12345678901234567890123", String, Double, false),
            ("2024-01-02 00:00:00", String, Date, true),
            ("2024-01-02 00:00:01", String, Date, false),
            ("2024-01-02 00:00:00.5", Timestamp, Date, false),
        ];
        for (text, from, to, is_kept) in cases {
            let value = cast.parse(text, &from).unwrap();
            assert_eq!(cast.keeps(&value, &from, &to), is_kept, "{text} from {from} to {to}");
            let array = Value::Array(vec![Value::Null, value]);
            assert_eq!(cast.keeps(&array, &Array(from.into()), &Array(to.into())), is_kept, "[{text}]");
        }
    }
}
