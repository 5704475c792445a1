//! Conversions between Hive's types. Matches Hive's `PrimitiveObjectInspectorUtils`.
//!
//! `CAST('x' AS INT)` is `NULL` and `CAST(300 AS TINYINT)` is 44, as in Hive. Storing either value in such
//! a column is an error. Invariant: a strict cast never turns a value into `NULL`, wraps it or cuts it short.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Date32Type, Decimal128Type};
use chrono_tz::Tz;
use skep_core::{Form, HiveType};

use crate::{Builder, Result, Style, Value, ValueError, decimal, parse, time};

/// What a cast does with a value that does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strictness {
    /// What Hive does: `NULL`, or for some types wrapping or cutting short.
    Hive,
    /// Fails.
    Strict,
}

/// A cast's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cast {
    /// What to do with a value that does not fit.
    pub strictness: Strictness,
    /// The zone that relates instants to wall clocks.
    pub zone: Tz,
}

/// Whether there is a cast from `from` to `to`.
pub fn can_cast(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::*;
    let number = |ty: &HiveType| ty.is_numeric() || *ty == Boolean;
    let point_in_time = |ty: &HiveType| matches!(ty, Date | Timestamp | TimestampLocalTz);
    match (from, to) {
        _ if from == to => true,
        (Void, _) => true,
        (Array(from), Array(to)) => can_cast(from, to),
        (Map(k1, v1), Map(k2, v2)) => can_cast(k1, k2) && can_cast(v1, v2),
        (Struct(from), Struct(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(a, b)| can_cast(&a.ty, &b.ty))
        }
        (Union(from), Union(to)) => {
            from.len() <= to.len() && from.iter().zip(to).all(|(a, b)| can_cast(a, b))
        }
        _ if from.is_nested() || to.is_nested() => false,
        (_, IntervalYearMonth | IntervalDayTime | Void) => false,
        (Timestamp, _) if to.is_numeric() => true,
        (_, Timestamp) if from.is_numeric() => true,
        _ => {
            from.is_text()
                || to.is_text()
                || (number(from) && number(to))
                || (point_in_time(from) && point_in_time(to))
        }
    }
}

impl Cast {
    /// Casts an array that carries `from` in any form to one that carries `to` in `form`.
    pub fn array(self, array: &dyn Array, from: &HiveType, to: &HiveType, form: Form) -> Result<ArrayRef> {
        if (from, to) == (&HiveType::Timestamp, &HiveType::Date) {
            return Ok(Arc::new(array.as_primitive::<Decimal128Type>().unary::<_, Date32Type>(time::day_of)));
        }
        let mut builder = Builder::new(to, form);
        for row in 0..array.len() {
            builder.push(&self.value(Value::at(array, from, row), from, to)?)?;
        }
        builder.finish()
    }

    /// Casts one value. The types must satisfy [`can_cast`].
    pub fn value<'a>(self, value: Value<'a>, from: &HiveType, to: &HiveType) -> Result<Value<'a>> {
        Ok(match (value, from, to) {
            (value, ..) if from == to || value.is_null() => value,
            (Value::Array(elements), HiveType::Array(from), HiveType::Array(to)) => Value::Array(
                elements.into_iter().map(|element| self.value(element, from, to)).collect::<Result<_>>()?,
            ),
            (Value::Map(entries), HiveType::Map(k1, v1), HiveType::Map(k2, v2)) => {
                let entry = |(key, value)| Ok((self.value(key, k1, k2)?, self.value(value, v1, v2)?));
                Value::Map(entries.into_iter().map(entry).collect::<Result<_>>()?)
            }
            (Value::Struct(members), HiveType::Struct(from), HiveType::Struct(to)) => {
                let members = members.into_iter().zip(from.iter().zip(to));
                Value::Struct(
                    members
                        .map(|(member, (a, b))| self.value(member, &a.ty, &b.ty))
                        .collect::<Result<_>>()?,
                )
            }
            (Value::Union(tag, value), HiveType::Union(from), HiveType::Union(to)) => {
                Value::Union(tag, Box::new(self.value(*value, &from[tag as usize], &to[tag as usize])?))
            }
            (value, ..) => match self.primitive(&value, from, to) {
                Some(cast) => cast,
                None if self.strictness == Strictness::Hive => Value::Null,
                None => {
                    let text = value.to_text(from, Style::HiveNested, self.zone);
                    return Err(ValueError::DoesNotFit {
                        value: text.chars().take(80).collect(),
                        ty: to.clone(),
                    });
                }
            },
        })
    }

    /// Reads `text` as a primitive type, or gives `None` where the cast is `NULL` or an error.
    pub fn parse<'a>(self, text: &'a str, to: &HiveType) -> Option<Value<'a>> {
        self.primitive(&Value::Text(text.into()), &HiveType::String, to)
    }

    fn primitive<'a>(self, value: &Value<'a>, from: &HiveType, to: &HiveType) -> Option<Value<'a>> {
        let strict = self.strictness == Strictness::Strict;
        Some(match (value, to) {
            (Value::Bytes(_), HiveType::String) => value.clone(),
            (Value::Bytes(bytes), _) => {
                let text = Value::Text(String::from_utf8_lossy(bytes).into_owned().into());
                return self.primitive(&text, &HiveType::String, to);
            }
            (_, HiveType::String | HiveType::Varchar(_) | HiveType::Char(_)) => {
                Value::Text(self.text(value, from, to)?)
            }
            (Value::Text(text), HiveType::Binary) => Value::Bytes(text.as_bytes().to_vec().into()),
            (Value::Text(text), HiveType::Boolean) => {
                Value::Boolean(parse::boolean(text).or((!strict).then_some(!text.is_empty()))?)
            }
            (_, HiveType::Boolean) => Value::Boolean(double(value)? != 0.0),
            (_, HiveType::TinyInt) => Value::Int(self.integer(value, 8)?),
            (_, HiveType::SmallInt) => Value::Int(self.integer(value, 16)?),
            (_, HiveType::Int) => Value::Int(self.integer(value, 32)?),
            (_, HiveType::BigInt) => Value::Int(self.integer(value, 64)?),
            (_, HiveType::Float) => {
                let wide = double(value)?;
                let narrow = value.as_str().and_then(parse::floating).unwrap_or(wide as f32);
                (!strict || narrow.is_finite() == wide.is_finite()).then_some(Value::Float(narrow))?
            }
            (_, HiveType::Double) => Value::Double(double(value)?),
            (_, HiveType::Decimal(precision, scale)) => {
                let (digits, from_scale) = exact(value)?;
                let digits = decimal::rescale(digits, from_scale, *scale)
                    .filter(|digits| decimal::fits(*digits, *precision))?;
                Value::Decimal(digits, *scale)
            }
            (Value::Text(text), HiveType::Date) if !strict => Value::Date(parse::date_prefix(text)?.0),
            (_, HiveType::Date) => Value::Date(time::day_of(self.wall_clock(value)?)),
            (_, HiveType::Timestamp) => Value::Timestamp(self.wall_clock(value)?),
            (Value::Text(text), HiveType::TimestampLocalTz) => {
                Value::Instant(parse::instant(text, self.zone)?)
            }
            (_, HiveType::TimestampLocalTz) => {
                Value::Instant(time::to_instant(self.wall_clock(value)?, self.zone))
            }
            _ => return None,
        })
    }

    fn text<'a>(self, value: &Value<'a>, from: &HiveType, to: &HiveType) -> Option<Cow<'a, str>> {
        let text = match value {
            Value::Text(text) => text.clone(),
            Value::Boolean(value) => Cow::Borrowed(if *value { "TRUE" } else { "FALSE" }),
            other => other.to_text(from, Style::Hive, self.zone).into(),
        };
        let (HiveType::Varchar(length) | HiveType::Char(length)) = to else {
            return Some(text);
        };
        let mut end = text.char_indices().nth(*length as usize).map_or(text.len(), |(offset, _)| offset);
        if self.strictness == Strictness::Strict && text[end..].bytes().any(|b| b != b' ') {
            return None;
        }
        if matches!(to, HiveType::Char(_)) {
            end = text[..end].trim_end_matches(' ').len();
        }
        Some(match text {
            Cow::Borrowed(text) => Cow::Borrowed(&text[..end]),
            Cow::Owned(text) => Cow::Owned(text[..end].to_owned()),
        })
    }

    fn integer(self, value: &Value<'_>, bits: u32) -> Option<i64> {
        let lenient = self.strictness == Strictness::Hive;
        let wrap = |value: i64| value << (64 - bits) >> (64 - bits);
        let whole = match value {
            Value::Int(value) if lenient => wrap(*value),
            Value::Text(text) => parse::integer(text)?,
            // Java saturates at 32 or 64 bits, and then wraps to anything narrower.
            Value::Float(_) | Value::Double(_) if lenient => match double(value)? {
                wide if bits == 64 => wide as i64,
                wide => wrap(i64::from(wide as i32)),
            },
            Value::Float(_) | Value::Double(_) => {
                i64::try_from(double(value).filter(|wide| wide.is_finite())? as i128).ok()?
            }
            _ => exact(value)
                .and_then(|(digits, scale)| i64::try_from(digits / 10i128.pow(scale.into())).ok())?,
        };
        (wrap(whole) == whole).then_some(whole)
    }

    fn wall_clock(self, value: &Value<'_>) -> Option<i128> {
        match value {
            Value::Text(text) => parse::timestamp(text).map(|(wall, _)| wall),
            Value::Date(days) => Some(i128::from(*days) * time::DAY),
            Value::Timestamp(wall) => Some(*wall),
            Value::Instant(instant) => Some(time::to_wall_clock(*instant, self.zone)),
            seconds => {
                let (digits, scale) = exact(seconds)?;
                decimal::rescale(digits, scale, 9).filter(|nanos| decimal::fits(*nanos, 21))
            }
        }
    }
}

fn double(value: &Value<'_>) -> Option<f64> {
    match value {
        Value::Int(value) => Some(*value as f64),
        Value::Float(value) => Some(f64::from(*value)),
        Value::Double(value) => Some(*value),
        Value::Text(text) => parse::floating(text),
        other => exact(other).and_then(|(digits, scale)| decimal::text(digits, scale).parse().ok()),
    }
}

/// A number's digits and scale. A floating-point one stands for its shortest spelling.
fn exact(value: &Value<'_>) -> Option<(i128, u8)> {
    match value {
        Value::Boolean(value) => Some((i128::from(*value), 0)),
        Value::Int(value) => Some((i128::from(*value), 0)),
        Value::Float(value) => parse::decimal(&format!("{value:e}")),
        Value::Double(value) => parse::decimal(&format!("{value:e}")),
        Value::Decimal(digits, scale) => Some((*digits, *scale)),
        Value::Text(text) => parse::decimal(text),
        Value::Timestamp(nanos) => Some((*nanos, 9)),
        _ => None,
    }
}
