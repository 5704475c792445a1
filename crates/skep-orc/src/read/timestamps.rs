//! Decodes timestamps from a stream of seconds and a stream of nanoseconds.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, TimestampMicrosecondArray, TimestampNanosecondArray};
use skep_core::{Form, HiveType};

use super::Stripe;
use super::decoder::Values;
use super::selection::Selection;
use crate::encoding::{IntDecoder, Positions, Sign};
use crate::error::{Decoded, ReadError, corrupt};
use crate::proto::StreamKind::{Data, Secondary};
use crate::time::{self, NANOS_PER_SECOND, Zone};

/// Over 30,000 years either side of 1970: all that [`skep_core::LOSSLESS_TIMESTAMP`] holds.
const SECONDS: std::ops::Range<i64> = -999_999_000_000..999_999_000_000;

pub fn decoder(stripe: &Stripe, id: usize, to: &HiveType, form: Form) -> Decoded<Box<dyn Values>> {
    let zone = match (&stripe.tail.nodes[id].ty, stripe.time_zone()) {
        (HiveType::TimestampLocalTz, _) => Zone::UTC,
        (_, name) => Zone::parse(name).ok_or_else(|| ReadError::TimeZone(name.to_owned()))?,
    };
    Ok(Box::new(Timestamps {
        seconds: stripe.integers(id, Data, Sign::Signed)?,
        nanos: stripe.integers(id, Secondary, Sign::Unsigned)?,
        epoch: zone.epoch(),
        zone,
        to: to.clone(),
        form,
    }))
}

struct Timestamps {
    seconds: IntDecoder,
    nanos: IntDecoder,
    zone: Zone,
    epoch: i64,
    to: HiveType,
    form: Form,
}

impl Values for Timestamps {
    fn read(&mut self, stripe: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        let mut seconds = selection.keep(self.seconds.take(selection.stored)?, |value| value);
        let mut nanos = selection.keep(self.nanos.take(selection.stored)?, expand_nanos);
        for (second, nano) in seconds.iter_mut().zip(&mut nanos) {
            let mut instant = second.saturating_add(self.epoch);
            if !SECONDS.contains(&instant) {
                return Err(ReadError::OutOfRange(self.to.clone()).into());
            }
            match *nano {
                // Java rounds the seconds of a time before 1970 towards zero.
                1_000_000..NANOS_PER_SECOND => instant -= i64::from(instant < 0),
                0..1_000_000 => {}
                // Arrow's C++ writer does so too, but leaves the fraction negative.
                -999_999_999..0 => (instant, *nano) = (instant - 1, *nano + NANOS_PER_SECOND),
                _ => return Err(corrupt("a timestamp's fraction is a second or more")),
            }
            *second = instant + self.zone.offset_at(instant);
            if stripe.tail.writer.hybrid_calendar {
                *second = time::hybrid_seconds_to_proleptic(*second);
            }
        }
        assemble(stripe, &selection.spread(seconds), &selection.spread(nanos), selection, &self.to, self.form)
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

fn assemble(
    stripe: &Stripe,
    seconds: &[i64],
    nanos: &[i64],
    selection: Selection,
    to: &HiveType,
    form: Form,
) -> Decoded<ArrayRef> {
    let (pairs, data_type, nulls) = (seconds.iter().zip(nanos), to.to_arrow(form), selection.nulls);
    let exact =
        |(second, nano): (&i64, &i64)| i128::from(*second) * i128::from(NANOS_PER_SECOND) + i128::from(*nano);
    Ok(match form {
        Form::Lossless => {
            Arc::new(Decimal128Array::new(pairs.map(exact).collect(), nulls).with_data_type(data_type))
        }
        Form::Nanos => {
            let values: Result<Vec<_>, _> = pairs.map(|pair| i64::try_from(exact(pair))).collect();
            let values = values.map_err(|_| ReadError::NanosecondRange)?;
            Arc::new(TimestampNanosecondArray::new(values.into(), nulls).with_data_type(data_type))
        }
        Form::Micros => {
            if nanos.iter().any(|nano| nano % 1000 != 0) {
                stripe.note_dropped_digits();
            }
            let values = pairs.map(|(second, nano)| second * 1_000_000 + nano / 1000);
            Arc::new(TimestampMicrosecondArray::new(values.collect(), nulls).with_data_type(data_type))
        }
    })
}
