//! Python's values as typed parameters.

use chrono::NaiveDate;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple,
    PyTzInfo,
};
use skep::Parameter;
use skep_core::{Form, HiveType, Precision};
use skep_values::{Builder, Cast, Strictness, TimeExtent, Tz, Value, decimal, export, parse, time};

use crate::errors::Failure;
use crate::values::decimal_class;

/// How deep lists and dictionaries may nest. One that holds itself would have no end.
const MAX_DEPTH: usize = 32;

type Typed = (Value<'static>, HiveType);

pub fn of(values: &[Bound<'_, PyAny>]) -> PyResult<Vec<Parameter>> {
    values.iter().map(|value| Ok(parameter(typed(value, 0)?).map_err(Failure::data)?)).collect()
}

fn parameter((value, ty): Typed) -> skep_values::Result<Parameter> {
    let array = Builder::collect(&ty, Form::Query, [value])?;
    let mut extent = TimeExtent::default();
    extent.include(&array, &ty)?;
    let precision = if extent.has_nanos { Precision::Nanos } else { Precision::Micros };
    Ok(export(&array, &ty, precision)?.into())
}

fn typed(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<Typed> {
    let py = value.py();
    Ok(if value.is_none() {
        (Value::Null, HiveType::Void)
    } else if let Ok(value) = value.cast::<PyBool>() {
        (Value::Boolean(value.is_true()), HiveType::Boolean)
    } else if value.is_instance_of::<PyInt>() {
        match value.extract::<i64>() {
            Ok(small) if i32::try_from(small).is_ok() => (Value::Int(small), HiveType::Int),
            Ok(large) => (Value::Int(large), HiveType::BigInt),
            Err(_) => exact(&value.str()?.to_cow()?)?,
        }
    } else if let Ok(value) = value.cast::<PyFloat>() {
        (Value::Double(value.value()), HiveType::Double)
    } else if value.is_instance_of::<PyString>() {
        (value.extract::<String>()?.into(), HiveType::String)
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        (bytes.as_bytes().to_vec().into(), HiveType::Binary)
    } else if let Ok(bytes) = value.cast::<PyByteArray>() {
        (bytes.to_vec().into(), HiveType::Binary)
    } else if value.is_instance(decimal_class(py)?)? {
        exact(&value.str()?.to_cow()?)?
    } else if value.is_instance_of::<PyDateTime>() {
        // pandas' missing time is a datetime that equals nothing.
        match value.eq(value)?.then(|| value.call_method0("utcoffset")).transpose()? {
            None => (Value::Null, HiveType::Timestamp),
            Some(offset) if offset.is_none() => (Value::Timestamp(wall_clock(value)?), HiveType::Timestamp),
            Some(_) => {
                let utc = value.call_method1("astimezone", (PyTzInfo::utc(py)?,))?;
                (Value::Instant(wall_clock(&utc)?), HiveType::TimestampLocalTz)
            }
        }
    } else if value.is_instance_of::<PyDate>() {
        (Value::Date(days(value)?), HiveType::Date)
    } else if depth >= MAX_DEPTH {
        return Err(Failure::data(format_args!("a parameter nests more than {MAX_DEPTH} deep")).into());
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        let (elements, ty) = alike(value, depth)?;
        (Value::Array(elements), HiveType::Array(ty.into()))
    } else if let Ok(map) = value.cast::<PyDict>() {
        let ((keys, key), (values, value)) = (alike(&map.keys(), depth)?, alike(&map.values(), depth)?);
        if keys.iter().any(Value::is_null) {
            return Err(Failure::data("a map's key cannot be None").into());
        }
        let key = if key == HiveType::Void { HiveType::String } else { key };
        (Value::Map(keys.into_iter().zip(values).collect()), HiveType::Map(key.into(), value.into()))
    } else if value.hasattr("dtype")? && value.hasattr("tolist")? && !is_numpy_time(value)? {
        typed(&value.call_method0("tolist")?, depth + 1)?
    } else {
        return Err(
            Failure::misuse(format!("a parameter cannot be of type {}", value.get_type().name()?)).into()
        );
    })
}

/// NumPy gives some of those as bare counts of nanoseconds.
fn is_numpy_time(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(matches!(value.getattr("dtype")?.getattr("kind")?.extract()?, 'M' | 'm'))
}

fn exact(text: &str) -> Result<Typed, Failure> {
    let (digits, scale) =
        parse::decimal(text).ok_or_else(|| Failure::data(format_args!("{text} does not fit a decimal")))?;
    Ok((Value::Decimal(digits, scale), HiveType::Decimal(decimal::digits(digits).max(scale).max(1), scale)))
}

fn days(date: &Bound<'_, PyAny>) -> PyResult<i32> {
    let part = |name| date.getattr(name)?.extract::<u32>();
    let date = NaiveDate::from_ymd_opt(part("year")? as i32, part("month")?, part("day")?);
    Ok(date.ok_or_else(|| Failure::data("the date does not exist"))?.to_epoch_days())
}

fn wall_clock(at: &Bound<'_, PyAny>) -> PyResult<i128> {
    let part = |name| at.getattr(name)?.extract::<u32>().map(i128::from);
    let seconds = (part("hour")? * 60 + part("minute")?) * 60 + part("second")?;
    // pandas' timestamps have three more digits than Python's.
    let nanos = if at.hasattr("nanosecond")? { part("nanosecond")? } else { 0 };
    Ok(i128::from(days(at)?) * time::DAY + seconds * time::SECOND + part("microsecond")? * 1000 + nanos)
}

/// The members of a collection, cast to the one type that holds them all.
fn alike(members: &Bound<'_, PyAny>, depth: usize) -> PyResult<(Vec<Value<'static>>, HiveType)> {
    let members =
        members.try_iter()?.map(|member| typed(&member?, depth + 1)).collect::<PyResult<Vec<_>>>()?;
    let widen = |known: HiveType, (_, ty): &Typed| {
        let common = skep_functions::operators::coerce::common_type(&known, ty).filter(|common| {
            !common.is_text() || [&known, ty].iter().all(|ty| ty.is_text() || **ty == HiveType::Void)
        });
        common.ok_or_else(|| Failure::data(format_args!("a list or dict cannot hold both {known} and {ty}")))
    };
    let common = members.iter().try_fold(HiveType::Void, widen)?;
    let cast = Cast { strictness: Strictness::Strict, zone: Tz::UTC };
    let values =
        members.into_iter().map(|(value, ty)| cast.value(value, &ty, &common).map_err(Failure::data));
    Ok((values.collect::<Result<_, _>>()?, common))
}
