//! Hive's types and the Arrow types that carry them.
//!
//! Arrow has no timestamp that holds both year 9999 and nanoseconds, so inside Skep a timestamp is a 128-bit
//! count of nanoseconds, [`NANOSECONDS`]. Nor has Arrow a string that holds the invalid UTF-8 that Hive lets
//! through, so code that only moves rows (compaction, the columns that an `UPDATE` leaves alone) takes
//! strings as bytes, in [`Form::Lossless`].

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{self as arrow_types, DataType, Fields, UnionFields, UnionMode};
use serde::{Deserialize, Serialize};

/// The most digits that a Hive decimal holds.
pub const MAX_DECIMAL_PRECISION: u8 = 38;

/// Ten to the power of each precision or scale that a decimal may have.
pub const POWERS_OF_TEN: [i128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Carries timestamps and day-time intervals. Its integer counts nanoseconds, for a timestamp since 1970.
pub const NANOSECONDS: DataType = DataType::Decimal128(21, 9);

/// How strings are held in Arrow. Every other type is the same in both forms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    /// `Utf8View`, which Arrow's kernels compute on.
    #[default]
    Query,
    /// `BinaryView`: exactly what the file holds.
    Lossless,
}

/// The unit of Arrow's own timestamp and duration types, where values leave Skep in those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// Microseconds, which reach every year that Hive does.
    #[default]
    Micros,
    /// Nanoseconds, which reach from 1677 to 2262.
    Nanos,
}

/// The type of a Hive column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HiveType {
    /// The type of an untyped `NULL`. No column has it.
    Void,
    /// `boolean`.
    Boolean,
    /// 8-bit integer.
    TinyInt,
    /// 16-bit integer.
    SmallInt,
    /// 32-bit integer.
    Int,
    /// 64-bit integer.
    BigInt,
    /// 32-bit floating point.
    Float,
    /// 64-bit floating point.
    Double,
    /// `decimal(precision, scale)`.
    Decimal(u8, u8),
    /// Text of any length.
    String,
    /// Text of at most this many characters.
    Varchar(u32),
    /// Text of this many characters. In Arrow it has no trailing spaces; it is padded when shown.
    Char(u32),
    /// Bytes.
    Binary,
    /// A day of the proleptic Gregorian calendar.
    Date,
    /// A wall-clock time with no zone.
    Timestamp,
    /// An instant: `timestamp with local time zone`.
    TimestampLocalTz,
    /// Years and months. Only expressions have it.
    IntervalYearMonth,
    /// Days down to fractions of a second. Only expressions have it.
    IntervalDayTime,
    /// `array<element>`.
    Array(Box<HiveType>),
    /// `map<key, value>`.
    Map(Box<HiveType>, Box<HiveType>),
    /// `struct<name:type, …>`.
    Struct(Vec<Field>),
    /// `uniontype<type, …>`.
    Union(Vec<HiveType>),
}

/// A named type: a column, or a member of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// The name.
    pub name: String,
    /// The type.
    pub ty: HiveType,
}

impl Field {
    /// A field called `name` of type `ty`.
    pub fn new(name: impl Into<String>, ty: HiveType) -> Self {
        Self { name: name.into(), ty }
    }

    /// The Arrow field that carries this one. Every Hive value may be null.
    pub fn to_arrow(&self, form: Form) -> arrow_types::Field {
        arrow_types::Field::new(&self.name, self.ty.to_arrow(form), true)
    }
}

impl HiveType {
    /// The Arrow type that carries this type in `form`.
    pub fn to_arrow(&self, form: Form) -> DataType {
        let field =
            |name: &str, ty: &Self, nullable| arrow_types::Field::new(name, ty.to_arrow(form), nullable);
        match self {
            Self::Void => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::String | Self::Varchar(_) | Self::Char(_) if form == Form::Lossless => DataType::BinaryView,
            Self::String | Self::Varchar(_) | Self::Char(_) => DataType::Utf8View,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp | Self::TimestampLocalTz | Self::IntervalDayTime => NANOSECONDS,
            Self::IntervalYearMonth => DataType::Interval(arrow_types::IntervalUnit::YearMonth),
            Self::Array(element) => DataType::List(Arc::new(field("item", element, true))),
            Self::Map(key, value) => {
                let entry = Fields::from(vec![field("key", key, false), field("value", value, true)]);
                DataType::Map(Arc::new(arrow_types::Field::new_struct("entries", entry, false)), false)
            }
            Self::Struct(fields) => DataType::Struct(fields.iter().map(|f| f.to_arrow(form)).collect()),
            Self::Union(variants) => {
                let tagged = (0..=i8::MAX).zip(variants);
                let fields = tagged.map(|(tag, ty)| (tag, Arc::new(field(&tag.to_string(), ty, true))));
                DataType::Union(fields.collect::<UnionFields>(), UnionMode::Sparse)
            }
        }
    }

    /// Whether this is `tinyint`, `smallint`, `int` or `bigint`.
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    /// Whether this is an integer, floating-point or decimal type.
    pub fn is_numeric(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float | Self::Double | Self::Decimal(..))
    }

    /// Whether this is `string`, `varchar` or `char`.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Varchar(_) | Self::Char(_))
    }

    /// Whether this is carried as [`NANOSECONDS`].
    pub fn counts_nanoseconds(&self) -> bool {
        matches!(self, Self::Timestamp | Self::TimestampLocalTz | Self::IntervalDayTime)
    }

    /// Whether values of this type hold other values.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_) | Self::Union(_))
    }

    /// Whether `test` holds for this type or for any type inside it.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(element) => element.contains(test),
                Self::Map(key, value) => key.contains(test) || value.contains(test),
                Self::Struct(fields) => fields.iter().any(|field| field.ty.contains(test)),
                Self::Union(variants) => variants.iter().any(|ty| ty.contains(test)),
                _ => false,
            }
    }
}

/// Hive's spelling, as `DESCRIBE` shows it.
impl fmt::Display for HiveType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Boolean => f.write_str("boolean"),
            Self::TinyInt => f.write_str("tinyint"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Int => f.write_str("int"),
            Self::BigInt => f.write_str("bigint"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::String => f.write_str("string"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Binary => f.write_str("binary"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::TimestampLocalTz => f.write_str("timestamp with local time zone"),
            Self::IntervalYearMonth => f.write_str("interval_year_month"),
            Self::IntervalDayTime => f.write_str("interval_day_time"),
            Self::Array(element) => write!(f, "array<{element}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let members: Vec<_> = fields.iter().map(|m| format!("{}:{}", m.name, m.ty)).collect();
                write!(f, "struct<{}>", members.join(","))
            }
            Self::Union(variants) => {
                let variants: Vec<_> = variants.iter().map(Self::to_string).collect();
                write!(f, "uniontype<{}>", variants.join(","))
            }
        }
    }
}
