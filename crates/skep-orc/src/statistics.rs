//! What a file's statistics prove, given the mistakes that its writer is known to have made.
//!
//! Invariant: a bound that is reported holds for every value as Skep reads it. When in doubt there is none.

use skep_core::HiveType;
use skep_values::calendar;
use skep_values::time::SECONDS_PER_DAY;

use crate::predicate::Literal;
use crate::{WRITER_ID, proto};

/// What is known of a column's values in a file, stripe or row group.
#[derive(Clone, Debug, PartialEq)]
pub struct Statistics {
    /// How many are not null.
    pub values: Option<u64>,
    /// Whether any may be null.
    pub may_have_nulls: bool,
    /// No value is below the first or above the second. Exact for integers; others may be wider.
    pub bounds: Option<(Literal, Literal)>,
}

impl Statistics {
    pub(crate) const UNKNOWN: Self = Self { values: None, may_have_nulls: true, bounds: None };

    /// The least and greatest value of an integer column.
    pub fn integer_range(&self) -> Option<(i64, i64)> {
        match self.bounds {
            Some((Literal::Integer(min), Literal::Integer(max))) => Some((min, max)),
            _ => None,
        }
    }
}

/// Who wrote a file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Provenance {
    /// 0 is Java ORC, and so Hive.
    pub implementation: u32,
    /// Raised with each fix to the writer.
    pub version: u32,
    /// Whether days before 1582-10-15 are Julian.
    pub hybrid_calendar: bool,
}

impl Provenance {
    pub fn is_java(self) -> bool {
        self.implementation == 0
    }

    pub fn is_skep(self) -> bool {
        self.implementation == WRITER_ID
    }

    /// Interprets the statistics of `rows` rows of a column of type `ty`.
    pub fn interpret(self, stored: &proto::Statistics, ty: &HiveType, rows: u64) -> Statistics {
        Statistics {
            // Some writers leave an empty message where they kept no statistics.
            values: stored.values.filter(|values| *values > 0 || stored.has_null == Some(true) || rows == 0),
            // `has_null` does not count the rows in which an enclosing struct is null.
            may_have_nulls: stored.has_null == Some(true) || stored.values != Some(rows),
            bounds: self.bounds(stored, ty).filter(|(min, max)| min.compare(max).is_some_and(|o| o.is_le())),
        }
    }

    fn bounds(self, stored: &proto::Statistics, ty: &HiveType) -> Option<(Literal, Literal)> {
        // The first writer merged maximums wrongly, and ordered strings as UTF-16.
        if self.version == 0 {
            return None;
        }
        match ty {
            HiveType::Boolean => {
                let trues = *stored.boolean.as_ref()?.count.first()?;
                Some((Literal::Boolean(trues == stored.values?), Literal::Boolean(trues > 0)))
            }
            _ if ty.is_integer() => {
                let range = stored.integer.as_ref()?;
                Some((Literal::Integer(range.min?), Literal::Integer(range.max?)))
            }
            HiveType::Float | HiveType::Double => {
                let range =
                    stored.double.as_ref().filter(|range| range.sum.is_some_and(|sum| !sum.is_nan()))?;
                Some((Literal::Double(range.min?), Literal::Double(range.max?)))
            }
            // Version 4 fixed null decimals, and version 6 broke the bounds of narrow ones.
            HiveType::Decimal(precision, _) => {
                let faulty = self.is_java() && (self.version < 4 || (self.version == 6 && *precision <= 18));
                let range = stored.decimal.as_ref().filter(|_| !faulty)?;
                Some((parse_decimal(range.min.as_ref()?)?, parse_decimal(range.max.as_ref()?)?))
            }
            _ if ty.is_text() => {
                let range = stored.string.as_ref()?;
                let text = |bytes: &Vec<u8>| Literal::Text(String::from_utf8_lossy(bytes).into_owned());
                let min = range.min.as_ref().or(range.lower_bound.as_ref())?;
                Some((text(min), text(range.max.as_ref().or(range.upper_bound.as_ref())?)))
            }
            HiveType::Date => {
                let range = stored.date.as_ref()?;
                let date = |day: i32| {
                    Literal::Date(if self.hybrid_calendar {
                        calendar::hybrid_to_proleptic(day.into()) as i32
                    } else {
                        day
                    })
                };
                Some((date(range.min?), date(range.max?)))
            }
            HiveType::Timestamp | HiveType::TimestampLocalTz if self.version >= 6 => {
                let range = stored.timestamp.as_ref()?;
                let (min, max) = (range.min_millis?, range.max_millis?);
                if self.hybrid_calendar && min / 1000 <= (calendar::FIRST_GREGORIAN_DAY + 1) * SECONDS_PER_DAY
                {
                    return None;
                }
                // Other writers misplace values near a change of the clocks, and before 1970.
                let slack = i128::from(if self.is_skep() { 0 } else { SECONDS_PER_DAY * 1000 });
                let (min, max) = (i128::from(min) - slack, i128::from(max) + slack + 1);
                Some((Literal::Timestamp(min * 1_000_000), Literal::Timestamp(max * 1_000_000 - 1)))
            }
            _ => None,
        }
    }
}

fn parse_decimal(text: &str) -> Option<Literal> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    Some(Literal::Decimal([whole, fraction].concat().parse().ok()?, fraction.len().try_into().ok()?))
}

/// A decimal as Hive spells it in statistics, bloom filters and conversions: with no trailing zeros.
pub(crate) fn decimal_text(unscaled: i128, scale: u8) -> String {
    let digits = format!("{:01$}", unscaled.unsigned_abs(), usize::from(scale) + 1);
    let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
    let fraction = fraction.trim_end_matches('0');
    [if unscaled < 0 { "-" } else { "" }, whole, if fraction.is_empty() { "" } else { "." }, fraction]
        .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_from_faulty_writers_are_ignored() {
        let text = |text: &str| Some(text.to_owned());
        let stored = proto::Statistics {
            values: Some(2),
            integer: Some(proto::IntegerRange { min: Some(1), max: Some(2), sum: None }),
            decimal: Some(proto::DecimalRange { min: text("-0.5"), max: text("2"), sum: None }),
            double: Some(proto::DoubleRange { min: Some(1.0), max: Some(1.0), sum: Some(f64::NAN) }),
            timestamp: Some(proto::TimestampRange {
                min_millis: Some(0),
                max_millis: Some(1),
                ..Default::default()
            }),
            ..Default::default()
        };
        let trusted = |ty: HiveType| -> Vec<u32> {
            let java = |version| Provenance { implementation: 0, version, hybrid_calendar: true };
            (0..=7).filter(|version| java(*version).interpret(&stored, &ty, 2).bounds.is_some()).collect()
        };
        assert_eq!(trusted(HiveType::Int), [1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(trusted(HiveType::Decimal(10, 2)), [4, 5, 7]);
        assert_eq!(trusted(HiveType::Decimal(20, 2)), [4, 5, 6, 7]);
        assert_eq!(trusted(HiveType::Timestamp), [6, 7]);
        assert_eq!(trusted(HiveType::Double), [0u32; 0]);
    }

    #[test]
    fn decimals_are_spelled_without_trailing_zeros() {
        let spelled =
            [(1000, 2), (-50, 2), (0, 3), (1200, 0)].map(|(value, scale)| decimal_text(value, scale));
        assert_eq!(spelled, ["10", "-0.5", "0", "1200"]);
    }
}
