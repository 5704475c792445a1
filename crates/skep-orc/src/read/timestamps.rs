//! Decodes timestamps from a stream of seconds and a stream of nanoseconds.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use skep_core::{HiveType, NANOSECONDS};
use skep_values::{JavaZone, calendar};

use super::Stripe;
use super::decoder::Values;
use super::selection::Selection;
use crate::encoding::{IntDecoder, Positions, Sign};
use crate::error::{Decoded, ReadError, corrupt};
use crate::proto::StreamKind::{Data, Secondary};
use crate::time::{self, NANOS_PER_SECOND};

/// Over 30,000 years either side of 1970: all that [`NANOSECONDS`] holds.
const SECONDS: std::ops::Range<i64> = -999_999_000_000..999_999_000_000;

pub fn decoder(stripe: &Stripe, id: usize, to: &HiveType) -> Decoded<Box<dyn Values>> {
    let zone = match (&stripe.tail.nodes[id].ty, stripe.time_zone()) {
        (HiveType::TimestampLocalTz, _) => JavaZone::UTC,
        (_, name) => JavaZone::parse(name).ok_or_else(|| ReadError::TimeZone(name.to_owned()))?,
    };
    Ok(Box::new(Timestamps {
        seconds: stripe.integers(id, Data, Sign::Signed)?,
        nanos: stripe.integers(id, Secondary, Sign::Unsigned)?,
        epoch: time::epoch(zone),
        zone,
        to: to.clone(),
    }))
}

struct Timestamps {
    seconds: IntDecoder,
    nanos: IntDecoder,
    zone: JavaZone,
    epoch: i64,
    to: HiveType,
}

impl Values for Timestamps {
    fn read(&mut self, stripe: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        let seconds = selection.keep(self.seconds.take(selection.stored)?, |value| value);
        let nanos = selection.keep(self.nanos.take(selection.stored)?, expand_nanos);
        let is_hybrid = stripe.tail.writer.hybrid_calendar;
        let mut values = vec![0; seconds.len()];
        for ((value, second), mut nano) in values.iter_mut().zip(seconds).zip(nanos) {
            let mut instant = second.saturating_add(self.epoch);
            if !SECONDS.contains(&instant) {
                return Err(ReadError::OutOfRange(self.to.clone()).into());
            }
            if (0..NANOS_PER_SECOND).contains(&nano) {
                // Java rounds the seconds of a time before 1970 towards zero.
                instant -= i64::from((instant < 0) & (nano >= 1_000_000));
            } else if (1 - NANOS_PER_SECOND..0).contains(&nano) {
                // Arrow's C++ writer does so too, but leaves the fraction negative.
                instant -= 1;
                nano += NANOS_PER_SECOND;
            } else {
                return Err(corrupt("a timestamp's fraction is a second or more"));
            }
            let mut wall = instant + self.zone.legacy_offset_at(instant);
            if is_hybrid {
                wall = calendar::hybrid_seconds_to_proleptic(wall);
            }
            *value = i128::from(wall) * i128::from(NANOS_PER_SECOND) + i128::from(nano);
        }
        let values = selection.spread(values);
        Ok(Arc::new(Decimal128Array::new(values.into(), selection.nulls).with_data_type(NANOSECONDS)))
    }

    fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.seconds.seek(positions)?;
        self.nanos.seek(positions)
    }
}

/// The low three bits count the decimal zeros that were cut off, less one.
fn expand_nanos(stored: i64) -> i64 {
    const SCALES: [i64; 8] = [1, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    (stored >> 3).saturating_mul(SCALES[(stored & 7) as usize])
}
