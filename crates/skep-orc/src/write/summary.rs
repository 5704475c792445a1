//! Statistics in the making: gathered for a row group, then merged into the stripe's and the file's.

use skep_core::HiveType;

use crate::bloom::Bloom;
use crate::proto;
use crate::statistics::decimal_text;

/// A longer minimum or maximum is stored as a bound.
const MAX_TEXT: usize = 1024;

/// A summary of some of a column's values.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// How many are not null.
    pub values: u64,
    pub has_null: bool,
    pub extent: Extent,
}

/// The least and greatest value, and the sum unless it overflowed.
#[derive(Clone, Debug, Default)]
pub enum Extent {
    #[default]
    Empty,
    /// Also booleans, days, unscaled decimals, nanoseconds, and the lengths of binary values.
    Integers(i128, i128, Option<i128>),
    Doubles(f64, f64, f64),
    /// The sum is of the lengths.
    Strings(Vec<u8>, Vec<u8>, u64),
}

/// What a column's encoder notes about the current row group.
pub struct Observer {
    pub summary: Summary,
    pub bloom: Option<Bloom>,
}

impl Observer {
    /// Adds values to the bloom filter, and only works out their `hashes` if there is one.
    pub fn hash(&mut self, hashes: impl Iterator<Item = u64>) {
        if let Some(bloom) = &mut self.bloom {
            hashes.for_each(|hash| bloom.insert(hash));
        }
    }
}

impl Extent {
    pub fn of_wide(values: &[i128]) -> Self {
        let (min, max) =
            values.iter().fold((i128::MAX, i128::MIN), |(min, max), v| (min.min(*v), max.max(*v)));
        Self::Integers(min, max, values.iter().try_fold(0i128, |sum, value| sum.checked_add(*value)))
    }

    pub fn of_narrow(values: impl Iterator<Item = i64>) -> Self {
        let start = (i64::MAX, i64::MIN, 0);
        let (min, max, sum) =
            values.fold(start, |(min, max, sum), v| (min.min(v), max.max(v), sum + i128::from(v)));
        Self::Integers(min.into(), max.into(), Some(sum))
    }

    /// Text from `min` to `max`. Of a long value, just enough is kept to tell that it is one.
    pub fn of_strings(min: &[u8], max: &[u8], total_length: u64) -> Self {
        let kept = |text: &[u8]| text[..text.len().min(MAX_TEXT + 1)].to_vec();
        Self::Strings(kept(min), kept(max), total_length)
    }

    pub fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Empty) => {}
            (Self::Integers(min, max, sum), Self::Integers(low, high, more)) => {
                (*min, *max) = ((*min).min(*low), (*max).max(*high));
                *sum = sum.zip(*more).and_then(|(sum, more)| sum.checked_add(more));
            }
            (Self::Doubles(min, max, sum), Self::Doubles(low, high, more)) => {
                (*min, *max, *sum) = (min.min(*low), max.max(*high), *sum + more);
            }
            (Self::Strings(min, max, sum), Self::Strings(low, high, more)) => {
                if low < min {
                    min.clone_from(low);
                }
                if high > max {
                    max.clone_from(high);
                }
                *sum += more;
            }
            _ => *self = other.clone(),
        }
    }
}

impl Summary {
    pub fn merge(&mut self, other: &Self) {
        self.values += other.values;
        self.has_null |= other.has_null;
        self.extent.merge(&other.extent);
    }

    /// Java tells a column's kind by which part is present, so one is written even with no values.
    pub fn to_proto(&self, ty: &HiveType) -> proto::Statistics {
        let mut stored = proto::Statistics {
            values: Some(self.values),
            has_null: Some(self.has_null),
            ..Default::default()
        };
        let (min, max, sum) = match self.extent {
            Extent::Integers(min, max, sum) => (Some(min), Some(max), sum),
            _ => (None, None, Some(0)),
        };
        let narrow = |value: Option<i128>| i64::try_from(value?).ok();
        match ty {
            HiveType::Boolean => {
                stored.boolean = Some(proto::TrueCount { count: vec![sum.unwrap_or(0) as u64] })
            }
            HiveType::Binary => stored.binary = Some(proto::ByteCount { total_length: narrow(sum) }),
            HiveType::Date => {
                stored.date =
                    Some(proto::DateRange { min: min.map(|day| day as i32), max: max.map(|day| day as i32) });
            }
            HiveType::Decimal(_, scale) => {
                let text = |value: Option<i128>| value.map(|value| decimal_text(value, *scale));
                let sum = sum.filter(|sum| sum.unsigned_abs() < 10u128.pow(38));
                stored.decimal = Some(proto::DecimalRange { min: text(min), max: text(max), sum: text(sum) });
            }
            HiveType::Timestamp | HiveType::TimestampLocalTz => {
                let millis = |nanos: Option<i128>| narrow(nanos.map(|nanos| nanos.div_euclid(1_000_000)));
                let beyond = |nanos: Option<i128>| nanos.map(|nanos| nanos.rem_euclid(1_000_000) as i32 + 1);
                stored.timestamp = Some(proto::TimestampRange {
                    min_millis: millis(min),
                    max_millis: millis(max),
                    min_nanos: beyond(min),
                    max_nanos: beyond(max),
                });
            }
            HiveType::Float | HiveType::Double => {
                stored.double = Some(match self.extent {
                    Extent::Doubles(min, max, sum) => {
                        proto::DoubleRange { min: Some(min), max: Some(max), sum: Some(sum) }
                    }
                    _ => proto::DoubleRange { sum: Some(0.0), ..Default::default() },
                });
            }
            _ if ty.is_integer() => {
                stored.integer =
                    Some(proto::IntegerRange { min: narrow(min), max: narrow(max), sum: narrow(sum) });
            }
            _ if ty.is_text() => stored.string = Some(self.string_range()),
            _ => {}
        }
        stored
    }

    fn string_range(&self) -> proto::StringRange {
        let mut range = proto::StringRange::default();
        let Extent::Strings(min, max, total_length) = &self.extent else { return range };
        range.total_length = Some(*total_length as i64);
        if min.len() <= MAX_TEXT {
            range.min = Some(min.clone());
        } else {
            range.lower_bound = Some(valid_prefix(min).into());
        }
        if max.len() <= MAX_TEXT {
            range.max = Some(max.clone());
        } else {
            range.upper_bound = Some(upper_bound(max));
        }
        range
    }
}

fn valid_prefix(long: &[u8]) -> &str {
    long[..MAX_TEXT].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A short string above every one that starts with `long`: a prefix with its last character raised.
fn upper_bound(long: &[u8]) -> Vec<u8> {
    let mut prefix = valid_prefix(long).to_owned();
    while let Some(last) = prefix.pop() {
        if let Some(next) = (last..=char::MAX).nth(1) {
            prefix.push(next);
            return prefix.into();
        }
    }
    vec![0xff; MAX_TEXT + 2]
}
