//! A row group of one column, in a form that is small and quick to pick rows from.
//!
//! A number is kept as its distance from the least, and a text that repeats as its place in a list, in as few bytes as
//! the row group needs. A price that Arrow gives 16 bytes usually takes two or four.

use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, StringViewArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int32Type, Int64Type};

use crate::error::Result;

/// Texts are taken not to repeat if this many first rows have nearly as many values.
const TRIAL_ROWS: usize = 512;

/// An unsigned number for each row.
pub(super) enum Codes {
    One(Vec<u8>),
    Two(Vec<u16>),
    Four(Vec<u32>),
    Eight(Vec<u64>),
}

pub(super) enum Chunk {
    Numbers { ty: DataType, least: i64, codes: Codes, nulls: Option<NullBuffer> },
    Texts { distinct: StringViewArray, codes: Codes, nulls: Option<NullBuffer> },
    Plain(ArrayRef),
}

/// Some rows of a chunk: those of `span`, or only those at the offsets `pick` within it.
pub(super) struct Rows<'a> {
    pub span: Range<usize>,
    pub pick: Option<&'a [u32]>,
}

impl Rows<'_> {
    #[inline]
    fn of<C: Copy + Into<u64>, T>(&self, codes: &[C], value: impl Fn(u64) -> T) -> Vec<T> {
        let codes = &codes[self.span.clone()];
        match self.pick {
            None => codes.iter().map(|code| value((*code).into())).collect(),
            Some(pick) => pick.iter().map(|offset| value(codes[*offset as usize].into())).collect(),
        }
    }

    fn of_nulls(&self, nulls: Option<&NullBuffer>) -> Option<NullBuffer> {
        let nulls = nulls?;
        let Some(pick) = self.pick else {
            let is_all = self.span.len() == nulls.len();
            return Some(if is_all { nulls.clone() } else { nulls.slice(self.span.start, self.span.len()) });
        };
        let bytes = nulls.validity();
        let first = nulls.offset() + self.span.start;
        let bit = |offset: &u32| {
            u64::from(bytes[(first + *offset as usize) / 8] >> ((first + *offset as usize) % 8) & 1)
        };
        let word = |group: &[u32]| group.iter().rev().fold(0, |word, offset| word << 1 | bit(offset)).to_le();
        let picked = NullBuffer::new(BooleanBuffer::new(pick.chunks(64).map(word).collect(), 0, pick.len()));
        Some(picked).filter(|nulls| nulls.null_count() > 0)
    }
}

impl Codes {
    /// `codes`, none of which is above `greatest`.
    fn new(codes: impl Iterator<Item = u64>, greatest: u64) -> Self {
        match greatest {
            ..0x100 => Self::One(codes.map(|code| code as u8).collect()),
            0x100..0x1_0000 => Self::Two(codes.map(|code| code as u16).collect()),
            0x1_0000..0x1_0000_0000 => Self::Four(codes.map(|code| code as u32).collect()),
            _ => Self::Eight(codes.collect()),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::One(codes) => codes.len(),
            Self::Two(codes) => 2 * codes.len(),
            Self::Four(codes) => 4 * codes.len(),
            Self::Eight(codes) => 8 * codes.len(),
        }
    }

    #[inline]
    fn values<T>(&self, rows: &Rows<'_>, value: impl Fn(u64) -> T) -> Vec<T> {
        match self {
            Self::One(codes) => rows.of(codes, value),
            Self::Two(codes) => rows.of(codes, value),
            Self::Four(codes) => rows.of(codes, value),
            Self::Eight(codes) => rows.of(codes, value),
        }
    }
}

impl Chunk {
    pub fn new(array: &ArrayRef) -> Self {
        let packed = match array.data_type() {
            DataType::Int32 => Self::of_numbers(array.as_primitive::<Int32Type>(), i64::from),
            DataType::Date32 => Self::of_numbers(array.as_primitive::<Date32Type>(), i64::from),
            DataType::Int64 => Self::of_numbers(array.as_primitive::<Int64Type>(), |value| value),
            DataType::Decimal128(..) => {
                let decimals = array.as_primitive::<Decimal128Type>();
                let fit = decimals
                    .values()
                    .iter()
                    .fold(true, |all, digits| all & (*digits == i128::from(*digits as i64)));
                if fit { Self::of_numbers(decimals, |digits| digits as i64) } else { None }
            }
            DataType::Utf8View => Some(Self::of_texts(array.as_string_view())),
            _ => None,
        };
        packed.unwrap_or_else(|| Self::Plain(array.clone()))
    }

    fn of_numbers<T: ArrowPrimitiveType>(
        array: &PrimitiveArray<T>,
        narrow: impl Fn(T::Native) -> i64,
    ) -> Option<Self> {
        let mut values: Vec<_> = array.values().iter().map(|value| narrow(*value)).collect();
        if let Some(nulls) = array.nulls() {
            let known = nulls.valid_indices().next().map_or(0, |row| values[row]);
            (!nulls.inner()).set_indices().for_each(|row| values[row] = known);
        }
        let first = *values.first()?;
        let (mut least, mut greatest) = (first, first);
        for value in &values {
            // One test that is nearly always false costs less than keeping two bounds.
            if value.wrapping_sub(least) as u64 > greatest.abs_diff(least) {
                (least, greatest) = (least.min(*value), greatest.max(*value));
            }
        }
        let codes =
            Codes::new(values.iter().map(|value| value.wrapping_sub(least) as u64), greatest.abs_diff(least));
        Some(Self::Numbers { ty: array.data_type().clone(), least, codes, nulls: array.nulls().cloned() })
    }

    /// Equal texts that are short, or come from a dictionary, have equal views.
    fn of_texts(array: &StringViewArray) -> Self {
        let mut places = AHashMap::new();
        let mut firsts = Vec::new();
        let mut codes = Vec::with_capacity(array.len());
        for (row, view) in array.views().iter().enumerate() {
            codes.push(*places.entry(*view).or_insert_with(|| {
                firsts.push(row);
                firsts.len() as u32 - 1
            }));
            if firsts.len() > array.len() / 2 || (row == TRIAL_ROWS && firsts.len() > TRIAL_ROWS / 8 * 7) {
                // It may point into a dictionary of the whole stripe.
                let is_wasteful =
                    array.get_buffer_memory_size() > 16 * array.len() + 2 * array.total_buffer_bytes_used();
                return Self::Plain(Arc::new(if is_wasteful { array.gc() } else { array.clone() }));
            }
        }
        Self::Texts {
            distinct: StringViewArray::from_iter_values(firsts.iter().map(|row| array.value(*row))).gc(),
            codes: Codes::new(codes.into_iter().map(u64::from), firsts.len() as u64),
            nulls: array.nulls().cloned(),
        }
    }

    pub fn bytes(&self) -> usize {
        let of_nulls =
            |nulls: &Option<NullBuffer>| nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity());
        let own = match self {
            Self::Numbers { codes, nulls, .. } => codes.bytes() + of_nulls(nulls),
            Self::Texts { distinct, codes, nulls } => {
                distinct.get_buffer_memory_size() + codes.bytes() + of_nulls(nulls)
            }
            Self::Plain(array) => array.get_buffer_memory_size(),
        };
        size_of::<Self>() + own
    }

    pub fn read(&self, rows: &Rows<'_>) -> Result<ArrayRef> {
        fn array<T: ArrowPrimitiveType>(
            values: Vec<T::Native>,
            nulls: Option<NullBuffer>,
            ty: &DataType,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.clone()))
        }
        Ok(match self {
            Self::Numbers { ty, least, codes, nulls } => {
                let nulls = rows.of_nulls(nulls.as_ref());
                let least = *least;
                let narrow = move |code: u64| (least as i32).wrapping_add(code as i32);
                let wide = move |code: u64| least.wrapping_add(code as i64);
                match ty {
                    DataType::Int32 => array::<Int32Type>(codes.values(rows, narrow), nulls, ty),
                    DataType::Date32 => array::<Date32Type>(codes.values(rows, narrow), nulls, ty),
                    DataType::Int64 => array::<Int64Type>(codes.values(rows, wide), nulls, ty),
                    _ => array::<Decimal128Type>(codes.values(rows, |code| wide(code).into()), nulls, ty),
                }
            }
            Self::Texts { distinct, codes, nulls } => {
                let known: &[u128] = distinct.views();
                let views = codes.values(rows, |code| known[code as usize]);
                let nulls = rows.of_nulls(nulls.as_ref());
                // SAFETY: each view is one of `distinct`, whose buffers go with it. Views and nulls are of the same rows.
                Arc::new(unsafe {
                    StringViewArray::new_unchecked(views.into(), distinct.data_buffers().to_vec(), nulls)
                })
            }
            Self::Plain(array) => {
                let span = array.slice(rows.span.start, rows.span.len());
                match rows.pick {
                    Some(pick) => take(&span, &UInt32Array::from(pick.to_vec()), None)?,
                    None => span,
                }
            }
        })
    }
}
