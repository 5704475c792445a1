//! Collects values into an array.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::*;
use skep_core::{Form, HiveType};

use crate::arrays::TextBuilder;
use crate::{Result, Value, ValueError, time};

/// Builds the array that carries a Hive type in one form.
pub struct Builder {
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: Values,
}

enum Values {
    /// Every type of fixed width that is at heart an integer. Narrowed when finished.
    Narrow(Vec<i64>),
    Wide(Vec<i128>),
    Floating(Vec<f64>),
    Text(TextBuilder),
    RawText(BinaryViewBuilder),
    Binary(BinaryBuilder),
    /// An array's elements or a map's keys and values, and how many each row has.
    Repeated(Vec<Builder>, Vec<usize>),
    Struct(Vec<Builder>),
    Union(Vec<Builder>, Vec<i8>),
}

impl Builder {
    /// An empty builder.
    pub fn new(ty: &HiveType, form: Form) -> Self {
        let data_type = ty.to_arrow(form);
        let child = |ty: &HiveType| Self::new(ty, form);
        let values = match (ty, &data_type) {
            (HiveType::Array(element), _) => Values::Repeated(vec![child(element)], Vec::new()),
            (HiveType::Map(key, value), _) => Values::Repeated(vec![child(key), child(value)], Vec::new()),
            (HiveType::Struct(fields), _) => {
                Values::Struct(fields.iter().map(|field| child(&field.ty)).collect())
            }
            (HiveType::Union(variants), _) => Values::Union(variants.iter().map(child).collect(), Vec::new()),
            (_, DataType::Decimal128(..)) => Values::Wide(Vec::new()),
            (_, DataType::Float32 | DataType::Float64) => Values::Floating(Vec::new()),
            (_, DataType::Utf8View) => Values::Text(TextBuilder::new(0)),
            (_, DataType::BinaryView) => Values::RawText(BinaryViewBuilder::with_capacity(0)),
            (_, DataType::Binary) => Values::Binary(BinaryBuilder::with_capacity(0, 0)),
            _ => Values::Narrow(Vec::new()),
        };
        Self { data_type, nulls: NullBufferBuilder::new(0), values }
    }

    /// The array of `values`, each of which is null or of type `ty`.
    pub fn collect<'a>(
        ty: &HiveType,
        form: Form,
        values: impl IntoIterator<Item = Value<'a>>,
    ) -> Result<ArrayRef> {
        let mut builder = Self::new(ty, form);
        values.into_iter().try_for_each(|value| builder.push(&value))?;
        builder.finish()
    }

    /// Adds a value, which is null or of the builder's type.
    #[inline]
    pub fn push(&mut self, value: &Value<'_>) -> Result<()> {
        match value {
            Value::Int(value) => self.push_integer(*value),
            Value::Double(value) => self.push_double(*value),
            Value::Decimal(digits, _) => self.push_wide(*digits),
            Value::Text(text) => self.push_text(text),
            _ => return self.push_other(value),
        }
        Ok(())
    }

    /// Adds an integer, or the days of a date.
    #[inline]
    pub fn push_integer(&mut self, value: i64) {
        let Values::Narrow(values) = &mut self.values else { self.refuse("an integer") };
        values.push(value);
        self.nulls.append_non_null();
    }

    /// Adds a `double`.
    #[inline]
    pub fn push_double(&mut self, value: f64) {
        let Values::Floating(values) = &mut self.values else { self.refuse("a double") };
        values.push(value);
        self.nulls.append_non_null();
    }

    /// Adds a decimal's digits, or the nanoseconds of a time that [is near](time::is_near).
    #[inline]
    pub fn push_wide(&mut self, value: i128) {
        let Values::Wide(values) = &mut self.values else { self.refuse("a decimal") };
        values.push(value);
        self.nulls.append_non_null();
    }

    /// Adds text.
    #[inline]
    pub fn push_text(&mut self, text: &str) {
        match &mut self.values {
            Values::Text(values) => values.push(text),
            Values::RawText(values) => values.append_value(text),
            _ => self.refuse("text"),
        }
        self.nulls.append_non_null();
    }

    #[cold]
    fn refuse(&self, what: &str) -> ! {
        unreachable!("{what} is never cast to {}", self.data_type)
    }

    /// The rarer cases of [`push`](Self::push), which would keep it from being inlined.
    fn push_other(&mut self, value: &Value<'_>) -> Result<()> {
        self.nulls.append(!value.is_null());
        match (&mut self.values, value) {
            (Values::Narrow(values), Value::Null) => values.push(0),
            (Values::Narrow(values), Value::Boolean(value)) => values.push(i64::from(*value)),
            (Values::Narrow(values), Value::Date(value) | Value::Months(value)) => {
                values.push(i64::from(*value))
            }
            (Values::Wide(values), Value::Null) => values.push(0),
            (Values::Wide(values), Value::Timestamp(nanos) | Value::Instant(nanos) | Value::Span(nanos)) => {
                if !time::is_near(*nanos) {
                    return Err(ValueError::TooFar);
                }
                values.push(*nanos);
            }
            (Values::Floating(values), Value::Null) => values.push(0.0),
            (Values::Floating(values), Value::Float(value)) => values.push(f64::from(*value)),
            (Values::Text(values), Value::Null) => values.push_null(),
            (Values::Text(values), Value::Bytes(bytes)) => values.push(&String::from_utf8_lossy(bytes)),
            (Values::RawText(values), Value::Null) => values.append_null(),
            (Values::RawText(values), Value::Bytes(bytes)) => values.append_value(bytes),
            (Values::Binary(values), Value::Null) => values.append_null(),
            (Values::Binary(values), Value::Bytes(bytes)) => values.append_value(bytes),
            (Values::Repeated(_, lengths), Value::Null) => lengths.push(0),
            (Values::Repeated(children, lengths), Value::Array(elements)) => {
                lengths.push(elements.len());
                elements.iter().try_for_each(|element| children[0].push(element))?;
            }
            (Values::Repeated(children, lengths), Value::Map(entries)) => {
                // No query can reach an entry whose key is null, and Arrow cannot hold one.
                let entries = entries.iter().filter(|(key, _)| !key.is_null());
                lengths.push(entries.clone().count());
                for (key, value) in entries {
                    children[0].push(key)?;
                    children[1].push(value)?;
                }
            }
            (Values::Struct(children), Value::Null) => {
                children.iter_mut().try_for_each(|child| child.push(value))?
            }
            (Values::Struct(children), Value::Struct(members)) => {
                children.iter_mut().zip(members).try_for_each(|(child, member)| child.push(member))?;
            }
            (Values::Union(children, tags), _) => {
                let (tag, inner) =
                    if let Value::Union(tag, inner) = value { (*tag, &**inner) } else { (0, value) };
                tags.push(tag);
                for (variant, child) in (0..=i8::MAX).zip(children) {
                    child.push(if variant == tag { inner } else { &Value::Null })?;
                }
            }
            _ => unreachable!("{value:?} is never cast to {}", self.data_type),
        }
        Ok(())
    }

    /// The array of the values added.
    pub fn finish(mut self) -> Result<ArrayRef> {
        let (rows, nulls, data_type) = (self.nulls.len(), self.nulls.finish(), self.data_type);
        let finish = |children: Vec<Self>| children.into_iter().map(Self::finish).collect::<Result<Vec<_>>>();
        macro_rules! array {
            ($arrow:ty, $values:expr) => {
                Arc::new(
                    PrimitiveArray::<$arrow>::new(
                        $values.into_iter().map(|value| value as _).collect(),
                        nulls,
                    )
                    .with_data_type(data_type.clone()),
                )
            };
        }
        Ok(match (self.values, &data_type) {
            (Values::Narrow(values), narrow) => match narrow {
                DataType::Null => Arc::new(NullArray::new(rows)),
                DataType::Boolean => {
                    Arc::new(BooleanArray::new(values.iter().map(|value| *value != 0).collect(), nulls))
                }
                DataType::Int8 => array!(Int8Type, values),
                DataType::Int16 => array!(Int16Type, values),
                DataType::Int32 => array!(Int32Type, values),
                DataType::Date32 => array!(Date32Type, values),
                DataType::Interval(_) => array!(IntervalYearMonthType, values),
                _ => array!(Int64Type, values),
            },
            (Values::Wide(values), _) => array!(Decimal128Type, values),
            (Values::Floating(values), DataType::Float32) => array!(Float32Type, values),
            (Values::Floating(values), _) => array!(Float64Type, values),
            (Values::Text(values), _) => Arc::new(values.finish()),
            (Values::RawText(mut values), _) => Arc::new(values.finish()),
            (Values::Binary(mut values), _) => Arc::new(values.finish()),
            (Values::Repeated(children, lengths), DataType::List(field)) => {
                let elements = finish(children)?.remove(0);
                Arc::new(ListArray::try_new(
                    field.clone(),
                    OffsetBuffer::from_lengths(lengths),
                    elements,
                    nulls,
                )?)
            }
            (Values::Repeated(children, lengths), DataType::Map(field, _)) => {
                let DataType::Struct(fields) = field.data_type() else {
                    unreachable!("a map's entries are structs")
                };
                let entries = StructArray::try_new(fields.clone(), finish(children)?, None)?;
                Arc::new(MapArray::try_new(
                    field.clone(),
                    OffsetBuffer::from_lengths(lengths),
                    entries,
                    nulls,
                    false,
                )?)
            }
            (Values::Struct(children), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new_with_length(fields.clone(), finish(children)?, nulls, rows)?)
            }
            (Values::Union(children, tags), DataType::Union(fields, _)) => {
                Arc::new(UnionArray::try_new(fields.clone(), tags.into(), None, finish(children)?)?)
            }
            _ => unreachable!("a builder's values match its type"),
        })
    }
}
