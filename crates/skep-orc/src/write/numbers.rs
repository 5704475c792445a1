//! Encodes booleans, integers, dates, floating-point numbers and decimals.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal64Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type,
};
use skep_core::HiveType;

use super::column::{Bits, Context, Encoded, Encoder, Written};
use super::summary::{Extent, Observer};
use crate::bloom;
use crate::compression::Codec;
use crate::encoding::{IntEncoder, Output, Sign, encode_bytes, varint};
use crate::error::WriteError;
use crate::proto::Encoding;
use crate::proto::StreamKind::{Data, Secondary};
use crate::statistics::decimal_text;

pub fn encoder(ty: &HiveType, codec: Codec) -> Box<dyn Encoder> {
    let (data, integers) = (Output::new(codec), IntEncoder::new(codec, Sign::Signed));
    match *ty {
        HiveType::Boolean => Box::new(Booleans { bits: Bits::new(), codec }),
        HiveType::TinyInt | HiveType::Float | HiveType::Double => {
            Box::new(Plain { ty: ty.clone(), data, marks: Vec::new() })
        }
        HiveType::Decimal(precision, scale) => {
            Box::new(Decimals { precision, scale, digits: data, scales: integers, marks: Vec::new() })
        }
        _ => Box::new(Integers { ty: ty.clone(), data: integers, marks: Vec::new() }),
    }
}

struct Booleans {
    bits: Bits,
    codec: Codec,
}

impl Encoder for Booleans {
    fn write(&mut self, values: &ArrayRef, seen: &mut Observer, _: Context) -> Option<Written> {
        let bits = values.as_boolean_opt()?.values();
        self.bits.bits.append_buffer(bits);
        seen.summary.extent.merge(&Extent::Integers(0, 1, Some(bits.count_set_bits() as i128)));
        Some(Ok(Vec::new()))
    }

    fn mark(&mut self) {
        self.bits.mark();
    }

    fn size(&self) -> usize {
        self.bits.bits.len() / 8
    }

    fn finish(&mut self) -> Encoded {
        let (stream, mut positions) = std::mem::replace(&mut self.bits, Bits::new()).encode(self.codec);
        Encoded::new(Encoding::DIRECT, vec![(Data, stream)], &mut positions)
    }
}

/// Bytes and floating-point numbers.
struct Plain {
    ty: HiveType,
    data: Output,
    marks: Vec<Vec<u64>>,
}

impl Encoder for Plain {
    fn write(&mut self, values: &ArrayRef, seen: &mut Observer, _: Context) -> Option<Written> {
        match self.ty {
            HiveType::TinyInt => {
                let values = values.as_primitive_opt::<Int8Type>()?.values();
                observe_integers(values.iter().map(|value| i64::from(*value)), seen);
                self.data.append(|out| encode_bytes(values.inner(), out));
            }
            HiveType::Float => {
                let values = values.as_primitive_opt::<Float32Type>()?.values();
                observe_doubles(values.iter().map(|value| f64::from(*value)), seen);
                self.data.append(|out| out.extend(values.iter().flat_map(|value| value.to_le_bytes())));
            }
            _ => {
                let values = values.as_primitive_opt::<Float64Type>()?.values();
                observe_doubles(values.iter().copied(), seen);
                self.data.append(|out| out.extend(values.iter().flat_map(|value| value.to_le_bytes())));
            }
        }
        Some(Ok(Vec::new()))
    }

    fn mark(&mut self) {
        let mut position = Vec::new();
        self.data.mark(&mut position);
        position.extend((self.ty == HiveType::TinyInt).then_some(0));
        self.marks.push(position);
    }

    fn size(&self) -> usize {
        self.data.size()
    }

    fn finish(&mut self) -> Encoded {
        Encoded::new(Encoding::DIRECT, vec![(Data, self.data.finish())], &mut self.marks)
    }
}

fn observe_integers(values: impl Iterator<Item = i64> + Clone, seen: &mut Observer) {
    seen.summary.extent.merge(&Extent::of_narrow(values.clone()));
    seen.hash(values.map(bloom::hash_integer));
}

fn observe_doubles(values: impl Iterator<Item = f64> + Clone, seen: &mut Observer) {
    let start = (f64::NAN, f64::NAN, 0.0);
    let (min, max, sum) = values.clone().fold(start, |(min, max, sum), v| (v.min(min), v.max(max), sum + v));
    seen.summary.extent.merge(&Extent::Doubles(min, max, sum));
    seen.hash(values.map(bloom::hash_double));
}

struct Integers {
    ty: HiveType,
    data: IntEncoder,
    marks: Vec<Vec<u64>>,
}

impl Integers {
    fn put(&mut self, values: &[i64], seen: &mut Observer) {
        observe_integers(values.iter().copied(), seen);
        self.data.write(values);
    }

    fn widen<T: Copy + Into<i64>>(&mut self, values: &[T], seen: &mut Observer) {
        self.put(&values.iter().map(|value| (*value).into()).collect::<Vec<_>>(), seen);
    }
}

impl Encoder for Integers {
    fn write(&mut self, values: &ArrayRef, seen: &mut Observer, _: Context) -> Option<Written> {
        match self.ty {
            HiveType::SmallInt => self.widen(values.as_primitive_opt::<Int16Type>()?.values(), seen),
            HiveType::Int => self.widen(values.as_primitive_opt::<Int32Type>()?.values(), seen),
            HiveType::Date => self.widen(values.as_primitive_opt::<Date32Type>()?.values(), seen),
            _ => self.put(values.as_primitive_opt::<Int64Type>()?.values(), seen),
        }
        Some(Ok(Vec::new()))
    }

    fn mark(&mut self) {
        self.data.mark(self.marks.push_mut(Vec::new()));
    }

    fn size(&self) -> usize {
        self.data.size()
    }

    fn finish(&mut self) -> Encoded {
        Encoded::new(Encoding::DIRECT_V2, vec![(Data, self.data.finish())], &mut self.marks)
    }
}

struct Decimals {
    precision: u8,
    scale: u8,
    digits: Output,
    scales: IntEncoder,
    marks: Vec<Vec<u64>>,
}

impl Encoder for Decimals {
    fn write(&mut self, values: &ArrayRef, seen: &mut Observer, _: Context) -> Option<Written> {
        let values = match *values.data_type() {
            DataType::Decimal128(_, scale) if scale == self.scale as i8 => {
                values.as_primitive::<Decimal128Type>().clone()
            }
            DataType::Decimal64(_, scale) if scale == self.scale as i8 => {
                values.as_primitive::<Decimal64Type>().unary(i128::from)
            }
            _ => return None,
        };
        let values = &values.values()[..];
        let extent = if values
            .iter()
            .fold(0, |wide, value| wide | (value >> 64) as i64 ^ (*value as i64) >> 63)
            == 0
        {
            Extent::of_narrow(values.iter().map(|value| *value as i64))
        } else {
            Extent::of_wide(values)
        };
        let Extent::Integers(min, max, _) = extent else {
            unreachable!("decimals are summarised as integers")
        };
        let magnitude = min.unsigned_abs().max(max.unsigned_abs());
        if magnitude >= 10u128.pow(self.precision.into()) {
            return Some(Err(WriteError::OutOfRange(HiveType::Decimal(self.precision, self.scale))));
        }
        seen.summary.extent.merge(&extent);
        seen.hash(values.iter().map(|value| bloom::hash_bytes(decimal_text(*value, self.scale).as_bytes())));
        self.digits.append(|out| varint::put_all(values, magnitude, out));
        self.scales.write_repeated(self.scale.into(), values.len());
        Some(Ok(Vec::new()))
    }

    fn mark(&mut self) {
        let position = self.marks.push_mut(Vec::new());
        self.digits.mark(position);
        self.scales.mark(position);
    }

    fn size(&self) -> usize {
        self.digits.size() + self.scales.size()
    }

    fn finish(&mut self) -> Encoded {
        let streams = vec![(Data, self.digits.finish()), (Secondary, self.scales.finish())];
        Encoded::new(Encoding::DIRECT_V2, streams, &mut self.marks)
    }
}
