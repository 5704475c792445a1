//! Conditions that rule out files, stripes and row groups without decoding them.
//!
//! Invariant: a predicate only ever discards rows for which it is false or null. It does not filter the
//! rest, so the caller still applies its own condition. There is no `NOT`: push it into the comparisons.

use std::cmp::Ordering;

use arrow::datatypes::i256;
use serde::{Deserialize, Serialize};
use skep_core::HiveType;
use skep_values::calendar::FIRST_GREGORIAN_DAY;

use crate::bloom::{self, Bloom};
use crate::statistics::{Provenance, Statistics, decimal_text};

/// A condition on columns, which are numbered by their place in a list that comes with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Predicate {
    /// All hold. With none, it is true: see [`Predicate::TRUE`].
    And(Vec<Predicate>),
    /// At least one holds.
    Or(Vec<Predicate>),
    /// `column <comparison> literal`.
    Compare(usize, Comparison, Literal),
    /// `column IN (literal, …)`.
    In(usize, Vec<Literal>),
    /// `column IS NULL`.
    IsNull(usize),
    /// `column IS NOT NULL`.
    IsNotNull(usize),
}

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the usual ones")]
pub enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

/// A value that is not null. One of another kind than its column rules nothing out, except that integers
/// and decimals compare with each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Literal {
    /// For `boolean`.
    Boolean(bool),
    /// For any integer type.
    Integer(i64),
    /// For `double`, and for `float` widened exactly.
    Double(f64),
    /// Unscaled value and scale.
    Decimal(i128, u8),
    /// For `string`, `varchar`, and `char` without trailing spaces.
    Text(String),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since 1970.
    Timestamp(i128),
}

impl Literal {
    pub(crate) fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(b)),
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(b)),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Date(a), Self::Date(b)) => Some(a.cmp(b)),
            (Self::Timestamp(a), Self::Timestamp(b)) => Some(a.cmp(b)),
            _ => Some(self.at_full_scale()?.cmp(&other.at_full_scale()?)),
        }
    }

    fn at_full_scale(&self) -> Option<i256> {
        let (unscaled, scale) = match self {
            Self::Integer(value) => (i128::from(*value), 0),
            Self::Decimal(unscaled, scale) => (*unscaled, *scale),
            _ => return None,
        };
        i256::from_i128(unscaled).checked_mul(i256::from_i128(10i128.pow(38u8.checked_sub(scale)?.into())))
    }
}

/// What is known of one column in some rows.
pub(crate) struct Evidence<'a> {
    /// The column's type in the file.
    pub ty: &'a HiveType,
    pub statistics: Statistics,
    pub bloom: Option<&'a Bloom>,
    pub writer: Provenance,
}

impl Default for Predicate {
    fn default() -> Self {
        Self::TRUE
    }
}

impl Predicate {
    /// Rules nothing out. It can stand for any condition that has no other translation.
    pub const TRUE: Self = Self::And(Vec::new());

    /// The columns mentioned, each with whether it is tested for equality.
    pub(crate) fn columns(&self) -> Vec<(usize, bool)> {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::columns).collect(),
            Self::Compare(column, Comparison::Eq, _) | Self::In(column, _) => vec![(*column, true)],
            Self::Compare(column, ..) | Self::IsNull(column) | Self::IsNotNull(column) => {
                vec![(*column, false)]
            }
        }
    }

    /// Whether a row may satisfy this, given each column's type and statistics from a file of any format.
    pub fn may_hold_given<'a>(&self, known: impl Fn(usize) -> (&'a HiveType, Statistics)) -> bool {
        // The writer matters only to bloom filters.
        let writer = Provenance { implementation: 0, version: 0, hybrid_calendar: false };
        self.may_hold(&|column| {
            let (ty, statistics) = known(column);
            Evidence { ty, statistics, bloom: None, writer }
        })
    }

    /// Whether a row may satisfy this, given the evidence on each column.
    pub(crate) fn may_hold<'a>(&self, on: &impl Fn(usize) -> Evidence<'a>) -> bool {
        match self {
            Self::And(parts) => parts.iter().all(|part| part.may_hold(on)),
            Self::Or(parts) => parts.iter().any(|part| part.may_hold(on)),
            Self::Compare(column, comparison, literal) => on(*column).allows(*comparison, literal),
            Self::In(column, literals) => {
                let evidence = on(*column);
                literals.iter().any(|literal| evidence.allows(Comparison::Eq, literal))
            }
            Self::IsNull(column) => on(*column).statistics.may_have_nulls,
            Self::IsNotNull(column) => on(*column).statistics.values != Some(0),
        }
    }
}

impl Evidence<'_> {
    fn allows(&self, comparison: Comparison, literal: &Literal) -> bool {
        if self.statistics.values == Some(0) {
            return false;
        }
        let equality = comparison == Comparison::Eq;
        let stored_may = |literal: &Literal| {
            self.bounds_allow(comparison, literal) && (!equality || self.bloom_allows(literal))
        };
        match (self.ty, literal) {
            // Replacing invalid UTF-8 moves a string, though never past one that is all ASCII.
            (_, Literal::Text(text)) if is_mended(text) || (!equality && !text.is_ascii()) => true,
            // Padding changes the order, and not every writer pads.
            (HiveType::Char(length), Literal::Text(text)) => {
                let padded = || Literal::Text(format!("{text:0$}", usize::from(*length as u16)));
                !equality || *length > 255 || stored_may(literal) || stored_may(&padded())
            }
            _ => stored_may(literal),
        }
    }

    fn bounds_allow(&self, comparison: Comparison, literal: &Literal) -> bool {
        let Some((min, max)) = &self.statistics.bounds else { return true };
        if let (Literal::Text(min), Literal::Text(max), Literal::Text(text)) = (min, max, literal)
            && !text.is_ascii()
            && (is_mended(min) || is_mended(max))
        {
            return true;
        }
        let (Some(min), Some(max)) = (min.compare(literal), max.compare(literal)) else { return true };
        // Arrow orders -0.0 below 0.0, whereas statistics take them for one value.
        let is_zero = *literal == Literal::Double(0.0);
        match comparison {
            Comparison::Eq => min.is_le() && max.is_ge(),
            Comparison::NotEq => is_zero || min.is_ne() || max.is_ne(),
            Comparison::Lt if !is_zero => min.is_lt(),
            Comparison::Gt if !is_zero => max.is_gt(),
            Comparison::Lt | Comparison::LtEq => min.is_le(),
            Comparison::Gt | Comparison::GtEq => max.is_ge(),
        }
    }

    fn bloom_allows(&self, literal: &Literal) -> bool {
        let Some(filter) = self.bloom else { return true };
        let writer = self.writer;
        let hash = match (self.ty, literal) {
            (ty, Literal::Integer(value)) if ty.is_integer() => bloom::hash_integer(*value),
            (HiveType::Float | HiveType::Double, Literal::Double(value)) if *value != 0.0 => {
                bloom::hash_double(*value)
            }
            // Before version 5, text was hashed in the writer's default character set.
            (ty, Literal::Text(text)) if ty.is_text() && (writer.version >= 5 || text.is_ascii()) => {
                bloom::hash_bytes(text.as_bytes())
            }
            (HiveType::Date, Literal::Date(day))
                if !writer.hybrid_calendar || i64::from(*day) >= FIRST_GREGORIAN_DAY =>
            {
                bloom::hash_integer((*day).into())
            }
            (HiveType::Decimal(..), Literal::Decimal(unscaled, scale))
                if writer.is_skep() || writer.version >= 7 =>
            {
                bloom::hash_bytes(decimal_text(*unscaled, *scale).as_bytes())
            }
            (HiveType::Timestamp | HiveType::TimestampLocalTz, Literal::Timestamp(nanos))
                if writer.is_skep() =>
            {
                bloom::hash_integer(nanos.div_euclid(1_000_000) as i64)
            }
            _ => return true,
        };
        filter.may_contain(hash)
    }
}

fn is_mended(text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER)
}
