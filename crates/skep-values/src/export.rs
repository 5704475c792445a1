//! Gives timestamps and intervals Arrow's own types, for other systems. Only here can a digit be cut.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, make_array, new_empty_array};
use arrow::datatypes::{DataType, Decimal128Type, TimeUnit};
use skep_core::{Form, HiveType, Precision};

use crate::{Result, ValueError, map_scalars, time};

/// What keeps some times from fitting Arrow's types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeExtent {
    /// One has digits below a microsecond.
    pub has_nanos: bool,
    /// One is outside the years 1677 to 2262.
    pub is_far: bool,
}

impl TimeExtent {
    /// Takes in the timestamps and intervals anywhere in `array`, which carries `ty`.
    pub fn include(&mut self, array: &ArrayRef, ty: &HiveType) -> Result<()> {
        if !ty.contains(&HiveType::counts_nanoseconds) {
            return Ok(());
        }
        let mut visit = |scalars: &ArrayRef, ty: &HiveType| -> Result<ArrayRef> {
            if ty.counts_nanoseconds() {
                for nanos in scalars.as_primitive::<Decimal128Type>().iter().flatten() {
                    self.has_nanos |= time::divide(nanos, 1000).1 != 0;
                    self.is_far |= i64::try_from(nanos).is_err();
                }
            }
            Ok(scalars.clone())
        };
        map_scalars(array, ty, &mut visit).map(drop)
    }
}

/// `array`, which carries `ty`, with its timestamps and intervals in Arrow's types. Microseconds round down.
pub fn export(array: &ArrayRef, ty: &HiveType, precision: Precision) -> Result<ArrayRef> {
    if !ty.contains(&HiveType::counts_nanoseconds) {
        return Ok(array.clone());
    }
    map_scalars(array, ty, &mut |scalars, ty| export_scalars(scalars, ty, precision))
}

/// The Arrow type that [`export`] gives `ty`.
pub fn exported_type(ty: &HiveType, precision: Precision) -> DataType {
    let empty = new_empty_array(&ty.to_arrow(Form::Query));
    export(&empty, ty, precision).expect("an empty array fits any type").data_type().clone()
}

fn export_scalars(array: &ArrayRef, ty: &HiveType, precision: Precision) -> Result<ArrayRef> {
    let unit = match precision {
        Precision::Micros => TimeUnit::Microsecond,
        Precision::Nanos => TimeUnit::Nanosecond,
    };
    let data_type = match ty {
        HiveType::Timestamp => DataType::Timestamp(unit, None),
        HiveType::TimestampLocalTz => DataType::Timestamp(unit, Some(Arc::from("+00:00"))),
        HiveType::IntervalDayTime => DataType::Duration(unit),
        _ => return Ok(array.clone()),
    };
    let nanos = array.as_primitive::<Decimal128Type>();
    let ticks: Int64Array = match precision {
        Precision::Micros => nanos.unary(|nanos| time::divide(nanos, 1000).0),
        Precision::Nanos => nanos.try_unary(|nanos| {
            i64::try_from(nanos).map_err(|_| ValueError::OutsideNanos(time::timestamp_text(nanos)))
        })?,
    };
    Ok(make_array(arrow::array::ArrayData::from(ticks).into_builder().data_type(data_type).build()?))
}
