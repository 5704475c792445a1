//! Encodes timestamps, around a hole in the format.
//!
//! Readers take a second off any instant before 1970 that has a millisecond or more of fraction, so such an
//! instant is stored a second high. For 1969-12-31 23:59:59.5 UTC that gives an instant in 1970, which
//! readers leave alone: Hive gets its own value back a second late. The hole is at an instant, though, and a
//! `timestamp` is a wall clock, so a stripe that needs that second is written in a zone some hours west of
//! UTC, where the hole falls on another. Every reader then gets the right value.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type};
use skep_core::HiveType;

use super::column::{Context, Encoded, Encoder, Written};
use super::summary::{Extent, Observer};
use crate::compression::Codec;
use crate::encoding::{IntEncoder, Sign};
use crate::error::WriteError;
use crate::proto::Encoding;
use crate::proto::StreamKind::{Data, Secondary};
use crate::time::{NANOS_PER_SECOND, ORC_EPOCH};
use crate::{bloom, schema};

/// The zones to choose from, in hours west of Greenwich.
pub const ZONES: std::ops::RangeInclusive<i64> = 0..=12;
const MAX_SECONDS: u64 = 999_998_000_000;

pub fn zone_name(hours_west: i64) -> String {
    if hours_west == 0 { "UTC".to_owned() } else { format!("Etc/GMT+{hours_west}") }
}

/// A bit for each of the [`ZONES`] whose hole a timestamp in `array`, of type `ty`, falls in.
pub fn unusable_zones(ty: &HiveType, array: &ArrayRef) -> u32 {
    if *ty == HiveType::Timestamp {
        let zone = |(second, nano): (i64, i64)| {
            let hours = (-1i64).saturating_sub(second) / 3600;
            if ZONES.contains(&hours) && is_in_hole(second + hours * 3600, nano) { 1 << hours } else { 0 }
        };
        return split(array).into_iter().flatten().map(zone).fold(0, |all, zone| all | zone);
    }
    if !ty.contains(&|ty| *ty == HiveType::Timestamp) {
        return 0;
    }
    let children = schema::children(ty).into_iter().zip(super::nested::children(array).unwrap_or_default());
    children.fold(0, |all, (ty, child)| all | unusable_zones(ty, &child))
}

fn is_in_hole(instant: i64, nano: i64) -> bool {
    instant == -1 && nano >= 1_000_000
}

/// Each timestamp's seconds since 1970, and its nanoseconds.
fn split(array: &ArrayRef) -> Option<Vec<(i64, i64)>> {
    match array.data_type() {
        DataType::Decimal128(_, 9) => {
            let nanos = array.as_primitive::<Decimal128Type>().values();
            Some(nanos.iter().map(|nanos| skep_values::time::split(*nanos)).collect())
        }
        DataType::Dictionary(_, plain) => split(&arrow::compute::cast(array, plain).ok()?),
        _ => None,
    }
}

/// Cuts off two or more decimal zeros, and counts them, less one, in the low three bits.
fn shorten_nanos(nano: i64) -> i64 {
    if nano == 0 || nano % 100 != 0 {
        return nano << 3;
    }
    let (mut digits, mut zeros) = (nano / 100, 1);
    while digits % 10 == 0 && zeros < 7 {
        (digits, zeros) = (digits / 10, zeros + 1);
    }
    digits << 3 | zeros
}

pub fn encoder(ty: &HiveType, codec: Codec) -> Box<dyn Encoder> {
    Box::new(Timestamps {
        ty: ty.clone(),
        seconds: IntEncoder::new(codec, Sign::Signed),
        nanos: IntEncoder::new(codec, Sign::Unsigned),
        marks: Vec::new(),
    })
}

struct Timestamps {
    ty: HiveType,
    seconds: IntEncoder,
    nanos: IntEncoder,
    marks: Vec<Vec<u64>>,
}

impl Encoder for Timestamps {
    fn write(&mut self, values: &ArrayRef, seen: &mut Observer, context: Context) -> Option<Written> {
        let values = split(values)?;
        let (min, max) = (*values.iter().min()?, *values.iter().max()?);
        if min.0.unsigned_abs().max(max.0.unsigned_abs()) > MAX_SECONDS {
            return Some(Err(WriteError::OutOfRange(self.ty.clone())));
        }
        let to_instant = if self.ty == HiveType::Timestamp { context.hours_west * 3600 } else { 0 };
        if values.iter().any(|(second, nano)| is_in_hole(second + to_instant, *nano)) {
            return Some(Err(WriteError::LastSecondOf1969));
        }
        let exact =
            |(second, nano): (i64, i64)| i128::from(second) * i128::from(NANOS_PER_SECOND) + i128::from(nano);
        seen.summary.extent.merge(&Extent::Integers(exact(min), exact(max), None));
        seen.hash(values.iter().map(|(second, nano)| bloom::hash_integer(second * 1000 + nano / 1_000_000)));
        let stored = |&(second, nano): &(i64, i64)| {
            second - ORC_EPOCH + i64::from(second + to_instant < 0 && nano >= 1_000_000)
        };
        self.seconds.write(&values.iter().map(stored).collect::<Vec<_>>());
        self.nanos.write(&values.iter().map(|(_, nano)| shorten_nanos(*nano)).collect::<Vec<_>>());
        Some(Ok(Vec::new()))
    }

    fn mark(&mut self) {
        let position = self.marks.push_mut(Vec::new());
        self.seconds.mark(position);
        self.nanos.mark(position);
    }

    fn size(&self) -> usize {
        self.seconds.size() + self.nanos.size()
    }

    fn finish(&mut self) -> Encoded {
        let streams = vec![(Data, self.seconds.finish()), (Secondary, self.nanos.finish())];
        Encoded::new(Encoding::DIRECT_V2, streams, &mut self.marks)
    }
}
