//! INT96, Hive's timestamp: eight bytes of nanoseconds into a day, and four of that day's Julian number.
//!
//! It is the one Parquet type that holds both nanoseconds and every year. Arrow cannot write it, and reads
//! it only to 64 bits. But its pages are the same as those of any other 12 fixed bytes, so Arrow is told that
//! the column is of that type, and the bytes are converted here.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, FixedSizeBinaryArray};
use arrow::datatypes::Decimal128Type;
use parquet::basic::Type as Physical;
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{SchemaDescriptor, Type};
use skep_core::NANOSECONDS;
use skep_values::{ValueError, calendar, decimal, time};

use super::encoder::Dialect;
use super::schema::with_leaves;
use crate::{FormatError, Result};

const BYTES: i32 = 12;
/// The Julian number of 1970-01-01.
const EPOCH_DAY: i64 = 2_440_588;

/// `schema` with 12 fixed bytes in place of each INT96.
pub(super) fn disguised(schema: &SchemaDescriptor) -> ParquetResult<SchemaDescriptor> {
    with_leaves(schema, |leaf| {
        let is_int96 = leaf.get_physical_type() == Physical::INT96;
        is_int96.then(|| {
            Type::primitive_type_builder(leaf.name(), Physical::FIXED_LEN_BYTE_ARRAY).with_length(BYTES)
        })
    })
}

/// Undoes [`disguised`], for a schema of Skep's, in which no other column is bare fixed bytes.
pub(super) fn revealed(schema: &SchemaDescriptor) -> ParquetResult<SchemaDescriptor> {
    with_leaves(schema, |leaf| {
        let is_disguised = leaf.get_physical_type() == Physical::FIXED_LEN_BYTE_ARRAY
            && leaf.get_basic_info().logical_type_ref().is_none();
        is_disguised.then(|| Type::primitive_type_builder(leaf.name(), Physical::INT96))
    })
}

/// The nanoseconds since 1970 that `values` count, in their writer's calendar and zone.
pub(super) fn decode(values: &FixedSizeBinaryArray) -> skep_values::Result<Decimal128Array> {
    let nanos = |row| {
        if values.is_null(row) {
            return Ok(0);
        }
        let (of_day, day) = values.value(row).split_at(8);
        let of_day = i64::from_le_bytes(of_day.try_into().expect("they are eight bytes"));
        let day = i32::from_le_bytes(day.try_into().expect("they are four bytes"));
        let nanos = i128::from(i64::from(day) - EPOCH_DAY) * time::DAY + i128::from(of_day);
        if decimal::fits(nanos, 21) { Ok(nanos) } else { Err(ValueError::TooFar) }
    };
    let nanos = (0..values.len()).map(nanos).collect::<skep_values::Result<Vec<_>>>()?;
    Ok(Decimal128Array::new(nanos.into(), values.nulls().cloned()).with_data_type(NANOSECONDS))
}

/// The timestamps of `column` as Hive writes them in UTC. Hive 4 counts their days in the hybrid calendar.
pub(super) fn encode(timestamps: &ArrayRef, column: &str, dialect: Dialect) -> Result<ArrayRef> {
    let mut bytes = Vec::with_capacity(timestamps.len() * BYTES as usize);
    for nanos in timestamps.as_primitive::<Decimal128Type>() {
        let nanos = nanos.unwrap_or(0);
        let (day, of_day) = time::divide(nanos, time::DAY as i64);
        let day = if dialect == Dialect::Hive3 { Some(day) } else { calendar::proleptic_to_hybrid(day) };
        let Some(day) = day else {
            return Err(FormatError::SkippedDay {
                column: column.to_owned(),
                value: time::timestamp_text(nanos),
            });
        };
        bytes.extend(of_day.to_le_bytes());
        bytes.extend(((day + EPOCH_DAY) as i32).to_le_bytes());
    }
    let values = FixedSizeBinaryArray::try_new(BYTES, bytes.into(), timestamps.nulls().cloned());
    Ok(Arc::new(values.map_err(ValueError::from)?))
}
