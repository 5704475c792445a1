//! Brings arrays from other systems, such as Parquet files, into the Arrow types that Skep uses.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use chrono_tz::Tz;
use skep_core::{Field, Form, HiveType, MAX_DECIMAL_PRECISION, NANOSECONDS};

use crate::{Cast, Result, Strictness, ValueError, can_cast, decimal, time};

/// The Hive type that holds every value of an Arrow type.
pub fn hive_type_of(data_type: &DataType) -> Result<HiveType> {
    let foreign = || ValueError::ForeignType(data_type.clone());
    Ok(match data_type {
        DataType::Null => HiveType::Void,
        DataType::Boolean => HiveType::Boolean,
        DataType::Int8 => HiveType::TinyInt,
        DataType::Int16 | DataType::UInt8 => HiveType::SmallInt,
        DataType::Int32 | DataType::UInt16 => HiveType::Int,
        DataType::Int64 | DataType::UInt32 => HiveType::BigInt,
        DataType::UInt64 => HiveType::Decimal(20, 0),
        DataType::Float16 | DataType::Float32 => HiveType::Float,
        DataType::Float64 => HiveType::Double,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale)
            if *precision <= MAX_DECIMAL_PRECISION && *scale >= 0 =>
        {
            HiveType::Decimal(*precision, *scale as u8)
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => HiveType::String,
        DataType::Time32(_) | DataType::Time64(_) => HiveType::String,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            HiveType::Binary
        }
        DataType::Date32 | DataType::Date64 => HiveType::Date,
        DataType::Timestamp(_, None) => HiveType::Timestamp,
        DataType::Timestamp(_, Some(_)) => HiveType::TimestampLocalTz,
        DataType::Dictionary(_, values) => hive_type_of(values)?,
        DataType::List(element) | DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
            HiveType::Array(Box::new(hive_type_of(element.data_type())?))
        }
        DataType::Map(entries, _) => match hive_type_of(entries.data_type())? {
            HiveType::Struct(pair) if pair.len() == 2 => {
                HiveType::Map(pair[0].ty.clone().into(), pair[1].ty.clone().into())
            }
            _ => return Err(foreign()),
        },
        DataType::Struct(fields) => {
            let member = |field: &arrow::datatypes::FieldRef| {
                Ok(Field::new(field.name().to_lowercase(), hive_type_of(field.data_type())?))
            };
            HiveType::Struct(fields.iter().map(member).collect::<Result<_>>()?)
        }
        _ => return Err(foreign()),
    })
}

/// Converts a foreign array to one that carries `to` in `form`. Struct members are matched by name, and
/// missing ones are null. A value that does not fit is an error.
pub fn import(array: &ArrayRef, to: &HiveType, form: Form, zone: Tz) -> Result<ArrayRef> {
    import_as(array, &hive_type_of(array.data_type())?, to, form, zone)
}

/// As [`import`], for an array that is known to hold `from`, and whose timestamps may already be Skep's.
pub fn import_as(array: &ArrayRef, from: &HiveType, to: &HiveType, form: Form, zone: Tz) -> Result<ArrayRef> {
    let target = to.to_arrow(form);
    let exactly = |data_type: &DataType| {
        cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() })
    };
    let convert = |array: &ArrayRef, from: &HiveType, to: &HiveType| import_as(array, from, to, form, zone);
    Ok(match (array.data_type(), from, to, &target) {
        (DataType::Null, ..) => new_null_array(&target, array.len()),
        (DataType::Dictionary(_, values), ..) => convert(&exactly(values)?, from, to)?,
        (DataType::LargeList(element) | DataType::FixedSizeList(element, _), ..) => {
            convert(&exactly(&DataType::List(element.clone()))?, from, to)?
        }
        (DataType::List(_), HiveType::Array(found), HiveType::Array(element), DataType::List(field)) => {
            let list = array.as_list::<i32>();
            let elements = convert(list.values(), found, element)?;
            Arc::new(ListArray::try_new(
                field.clone(),
                list.offsets().clone(),
                elements,
                list.nulls().cloned(),
            )?)
        }
        (
            DataType::Map(..),
            HiveType::Map(found_key, found_value),
            HiveType::Map(key, value),
            DataType::Map(field, _),
        ) => {
            let (map, DataType::Struct(pair)) = (array.as_map(), field.data_type()) else {
                unreachable!("a map's entries are structs")
            };
            let columns =
                vec![convert(map.keys(), found_key, key)?, convert(map.values(), found_value, value)?];
            let entries = StructArray::try_new(pair.clone(), columns, None)?;
            Arc::new(MapArray::try_new(
                field.clone(),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                false,
            )?)
        }
        (
            DataType::Struct(_),
            HiveType::Struct(found),
            HiveType::Struct(wanted),
            DataType::Struct(fields),
        ) => {
            let member = |field: &Field| match found.iter().position(|f| f.name == field.name) {
                Some(index) => convert(array.as_struct().column(index), &found[index].ty, &field.ty),
                None => Ok(new_null_array(&field.ty.to_arrow(form), array.len())),
            };
            let members = wanted.iter().map(member).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                members,
                array.nulls().cloned(),
                array.len(),
            )?)
        }
        _ if from.is_nested() || !can_cast(from, to) => {
            return Err(ValueError::NoCast { from: from.clone(), to: to.clone() });
        }
        (source, ..) => {
            let own = match source {
                DataType::Timestamp(unit, _) => to_nanoseconds(array, *unit)?,
                _ => exactly(&from.to_arrow(Form::Query))?,
            };
            if from == to && *own.data_type() == target {
                own
            } else {
                Cast { strictness: Strictness::Strict, zone }.array(&own, from, to, form)?
            }
        }
    })
}

/// Arrow's timestamps, which count `unit`s, as Skep's.
pub fn to_nanoseconds(timestamps: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef> {
    let per_tick = match unit {
        TimeUnit::Second => time::SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    let ticks = arrow::compute::cast(timestamps, &DataType::Int64)?;
    let nanos = ticks.as_primitive::<Int64Type>().try_unary::<_, Decimal128Type, _>(|ticks| {
        Some(i128::from(ticks) * per_tick).filter(|nanos| decimal::fits(*nanos, 21)).ok_or(ValueError::TooFar)
    })?;
    Ok(Arc::new(nanos.with_data_type(NANOSECONDS)))
}
