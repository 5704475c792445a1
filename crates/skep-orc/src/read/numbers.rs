//! Decodes booleans, integers, dates, floating-point numbers and decimals.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Decimal128Array, PrimitiveArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use skep_core::{HiveType, POWERS_OF_TEN};
use skep_values::calendar;

use super::Stripe;
use super::decoder::Values;
use super::selection::{Selection, spread_bits};
use crate::encoding::{BitDecoder, ByteDecoder, Input, IntDecoder, Positions, Sign, varint};
use crate::error::{Decoded, ReadError};
use crate::proto::StreamKind::{Data, Secondary};

/// A decoder of column `id`, whose type is `to` but for a decimal's precision and scale.
pub fn decoder(stripe: &Stripe, id: usize, to: &HiveType) -> Decoded<Box<dyn Values>> {
    let (data, integers) = (|| stripe.input(id, Data), || stripe.integers(id, Data, Sign::Signed));
    Ok(match *to {
        HiveType::Boolean => Box::new(BitDecoder::new(data())),
        HiveType::TinyInt => Box::new(ByteDecoder::new(data())),
        HiveType::SmallInt => Integers::<Int16Type, _>::boxed(integers()?, |value| value as i16),
        HiveType::Int => Integers::<Int32Type, _>::boxed(integers()?, |value| value as i32),
        HiveType::BigInt => Integers::<Int64Type, _>::boxed(integers()?, |value| value),
        HiveType::Date if stripe.tail.writer.hybrid_calendar => {
            Integers::<Date32Type, _>::boxed(integers()?, |day| {
                calendar::hybrid_to_proleptic((day as i32).into()) as i32
            })
        }
        HiveType::Date => Integers::<Date32Type, _>::boxed(integers()?, |day| day as i32),
        HiveType::Float | HiveType::Double => {
            Box::new(Floats { input: data(), wide: *to == HiveType::Double })
        }
        HiveType::Decimal(precision, scale) => Box::new(Decimals {
            digits: data(),
            scales: stripe.integers(id, Secondary, Sign::Signed)?,
            narrowed: !matches!(stripe.tail.nodes[id].ty, HiveType::Decimal(p, s) if p <= precision && s == scale),
            precision,
            scale,
        }),
        _ => unreachable!("{to} has a decoder of its own"),
    })
}

fn primitive<T: ArrowPrimitiveType>(kept: Vec<T::Native>, selection: Selection) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(selection.spread(kept).into(), selection.nulls))
}

impl Values for BitDecoder {
    fn read(&mut self, _: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        let mut bits = self.take(selection.stored)?;
        if let Some(pick) = &selection.pick {
            bits = BooleanBuffer::collect_bool(pick.len(), |index| bits.value(pick[index] as usize));
        }
        Ok(Arc::new(BooleanArray::new(spread_bits(bits, selection.nulls.as_ref()), selection.nulls)))
    }

    fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        BitDecoder::seek(self, positions)
    }
}

impl Values for ByteDecoder {
    fn read(&mut self, _: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        Ok(primitive::<Int8Type>(selection.keep(self.take(selection.stored)?, |byte| byte as i8), selection))
    }

    fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        ByteDecoder::seek(self, positions)
    }
}

struct Integers<T, F> {
    decoder: IntDecoder,
    narrow: F,
    output: PhantomData<fn() -> T>,
}

impl<T: ArrowPrimitiveType, F: Fn(i64) -> T::Native + Send + 'static> Integers<T, F> {
    fn boxed(decoder: IntDecoder, narrow: F) -> Box<dyn Values> {
        Box::new(Self { decoder, narrow, output: PhantomData })
    }
}

impl<T: ArrowPrimitiveType, F: Fn(i64) -> T::Native + Send> Values for Integers<T, F> {
    fn read(&mut self, _: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        Ok(primitive::<T>(selection.keep(self.decoder.take(selection.stored)?, &self.narrow), selection))
    }

    fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.decoder.seek(positions)
    }
}

struct Floats {
    input: Input,
    wide: bool,
}

impl Values for Floats {
    fn read(&mut self, _: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        let bytes = self.input.take(selection.stored * if self.wide { 8 } else { 4 })?;
        Ok(if self.wide {
            primitive::<Float64Type>(selection.keep(bytes.as_chunks().0, f64::from_le_bytes), selection)
        } else {
            primitive::<Float32Type>(selection.keep(bytes.as_chunks().0, f32::from_le_bytes), selection)
        })
    }

    fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.input.seek(positions)
    }
}

/// Each value has a scale of its own, since Hive drops trailing zeros.
struct Decimals {
    digits: Input,
    scales: IntDecoder,
    /// Whether a value that fits the file's type may not fit the one wanted.
    narrowed: bool,
    precision: u8,
    scale: u8,
}

impl Decimals {
    fn kept_digits(&mut self, selection: &Selection) -> Decoded<Vec<i128>> {
        if let Some(pick) = selection.pick.as_ref().filter(|pick| pick.len() * 3 < selection.stored) {
            let mut kept = Vec::with_capacity(pick.len());
            varint::get_picked(&mut self.digits, selection.stored, pick, &mut kept)?;
            return Ok(kept);
        }
        let mut values = Vec::with_capacity(selection.stored.min(1 << 16));
        varint::get_all(&mut self.digits, selection.stored, &mut values)?;
        if let Some(pick) = &selection.pick {
            pick.iter().enumerate().for_each(|(index, offset)| values[index] = values[*offset as usize]);
            values.truncate(pick.len());
        }
        Ok(values)
    }
}

impl Values for Decimals {
    fn read(&mut self, _: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        let mut values = self.kept_digits(&selection)?;
        let usual = self.scales.skip_repeats(self.scale, selection.stored)?;
        let (scales, wanted) = (self.scales.take(selection.stored - usual)?, i64::from(self.scale));
        if self.narrowed || scales.iter().fold(0, |differs, scale| differs | scale ^ wanted) != 0 {
            let limit = POWERS_OF_TEN[usize::from(self.precision)].unsigned_abs();
            let scales = [&vec![wanted; usual], scales].concat();
            for (value, scale) in values.iter_mut().zip(selection.keep(&scales, |scale| scale)) {
                let rescaled =
                    rescale(*value, wanted.saturating_sub(scale)).filter(|v| v.unsigned_abs() < limit);
                *value = rescaled
                    .ok_or_else(|| ReadError::OutOfRange(HiveType::Decimal(self.precision, self.scale)))?;
            }
        }
        let array = Decimal128Array::new(selection.spread(values).into(), selection.nulls);
        Ok(Arc::new(array.with_precision_and_scale(self.precision, self.scale as i8)?))
    }

    fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.digits.seek(positions)?;
        self.scales.seek(positions)
    }
}

/// `value` times ten to the power `digits`, rounding halves away from zero.
fn rescale(value: i128, digits: i64) -> Option<i128> {
    let power = *POWERS_OF_TEN.get(digits.unsigned_abs() as usize)?;
    match (digits, i64::try_from(value)) {
        (0..=18, Ok(narrow)) => Some(i128::from(narrow) * i128::from(power as i64)),
        (0.., _) => value.checked_mul(power),
        _ => Some(value / power + value.signum() * i128::from((value % power).abs() >= power / 2)),
    }
}
