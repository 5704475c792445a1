//! Lays a key of several columns out as a few 64-bit words, which are equal exactly if the keys are.
//!
//! A key of an `INT`, a `DATE` and a `STRING` takes four words: one for both numbers, two for the text's view, and one
//! for the bits that say which numbers are null.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, Decimal128Array, make_array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type};
use arrow::row::{RowConverter, SortField};

use super::canonical;
use super::texts::NULL_VIEW;
use crate::Result;

/// How a column's values become bits.
enum Form {
    /// Half a word, carried as this type.
    Half(DataType),
    /// A word, carried as this type.
    Word(DataType),
    /// A decimal whose digits fit in a word.
    ShortDecimal,
    LongDecimal,
    /// Text or bytes, as a view.
    View,
    /// A nested value, as a view of its bytes in Arrow's row format.
    Encoded(RowConverter),
}

/// A word of a key, and a bit of that.
#[derive(Clone, Copy, Default)]
struct Place {
    word: usize,
    bit: u32,
}

struct Column {
    ty: DataType,
    form: Form,
    value: Place,
    /// Unused by views, which have a value for null.
    null: Place,
}

/// Where each column of a key lies.
pub(super) struct Layout {
    columns: Vec<Column>,
    /// The words in a key.
    pub width: usize,
}

/// Hands out the room in a key.
#[derive(Default)]
struct Room {
    words: usize,
    spare_half: Option<Place>,
    spare_bit: Option<Place>,
}

impl Room {
    fn words(&mut self, count: usize) -> Place {
        self.words += count;
        Place { word: self.words - count, bit: 0 }
    }

    fn half(&mut self) -> Place {
        self.spare_half.take().unwrap_or_else(|| {
            let low = self.words(1);
            self.spare_half = Some(Place { bit: 32, ..low });
            low
        })
    }

    fn bit(&mut self) -> Place {
        let place = self.spare_bit.take().unwrap_or_else(|| self.half());
        self.spare_bit = Some(Place { bit: place.bit + 1, ..place }).filter(|next| next.bit % 32 != 0);
        place
    }
}

impl Form {
    fn of(ty: &DataType) -> Result<Self> {
        use DataType::*;
        Ok(match ty {
            Null | Boolean | Int8 | Int16 | UInt8 | UInt16 => Self::Half(Int32),
            Float32 | Float64 => Self::Word(Float64),
            Decimal128(..=18, _) => Self::ShortDecimal,
            Decimal128(..) => Self::LongDecimal,
            Utf8View | BinaryView | Utf8 | Binary => Self::View,
            _ if ty.primitive_width() == Some(4) => Self::Half(ty.clone()),
            _ if ty.primitive_width() == Some(8) => Self::Word(ty.clone()),
            _ => Self::Encoded(RowConverter::new(vec![SortField::new(ty.clone())])?),
        })
    }
}

fn as_views(array: &ArrayRef) -> Result<BinaryViewArray> {
    Ok(match array.data_type() {
        DataType::Utf8View => array.as_string_view().clone().to_binary_view(),
        DataType::Utf8 => cast(array, &DataType::Utf8View)?.as_string_view().clone().to_binary_view(),
        _ => cast(array, &DataType::BinaryView)?.as_binary_view().clone(),
    })
}

/// The words of a batch's keys, row after row.
pub(super) struct Words<'a> {
    words: &'a mut [u64],
    width: usize,
}

impl Words<'_> {
    /// Sets two words of a row, starting at `word`.
    #[inline]
    pub fn put_wide(&mut self, row: usize, word: usize, value: u128) {
        let pair = &mut self.words[row * self.width + word..][..2];
        pair[0] = value as u64;
        pair[1] = (value >> 64) as u64;
    }

    #[inline]
    fn put_all(&mut self, place: Place, values: impl Iterator<Item = u64>) {
        for (word, value) in self.words[place.word..].iter_mut().step_by(self.width).zip(values) {
            *word |= value << place.bit;
        }
    }

    fn put_nulls(&mut self, column: &Column, nulls: &NullBuffer) {
        for row in (!nulls.inner()).set_indices() {
            let key = &mut self.words[row * self.width..][..self.width];
            match column.form {
                Form::Half(_) => key[column.value.word] &= !(u64::from(u32::MAX) << column.value.bit),
                Form::LongDecimal => key[column.value.word..][..2].fill(0),
                _ => key[column.value.word] = 0,
            }
            key[column.null.word] |= 1 << column.null.bit;
        }
    }
}

impl Layout {
    pub fn new(types: &[DataType]) -> Result<Self> {
        let mut room = Room::default();
        let mut columns = Vec::new();
        for ty in types {
            let form = Form::of(ty)?;
            let (value, null) = match form {
                Form::Half(_) => (room.half(), room.bit()),
                Form::Word(_) | Form::ShortDecimal => (room.words(1), room.bit()),
                Form::LongDecimal => (room.words(2), room.bit()),
                Form::View | Form::Encoded(_) => (room.words(2), Place::default()),
            };
            columns.push(Column { ty: ty.clone(), form, value, null });
        }
        Ok(Self { columns, width: room.words })
    }

    /// The words of `keys`, which have at least one row. `put_views` sets those of a column of text, at some word.
    pub fn encode(
        &self,
        keys: &[ArrayRef],
        mut put_views: impl FnMut(&BinaryViewArray, usize, &mut Words<'_>),
    ) -> Result<Vec<u64>> {
        let rows = keys[0].len();
        let mut all = vec![0; rows * self.width];
        let mut words = Words { words: &mut all, width: self.width };
        for (column, array) in self.columns.iter().zip(keys) {
            let carried =
                |ty: &DataType| Ok::<_, arrow::error::ArrowError>(canonical(&cast(array, ty)?).to_data());
            let digits = || array.as_primitive::<Decimal128Type>().values().iter();
            match &column.form {
                Form::Half(ty) => {
                    let data = carried(ty)?;
                    words.put_all(
                        column.value,
                        data.buffer::<u32>(0)[..rows].iter().map(|half| u64::from(*half)),
                    );
                }
                Form::Word(ty) => {
                    words.put_all(column.value, carried(ty)?.buffer::<u64>(0)[..rows].iter().copied())
                }
                Form::ShortDecimal => words.put_all(column.value, digits().map(|digits| *digits as u64)),
                Form::LongDecimal => {
                    for (row, digits) in digits().enumerate() {
                        words.put_wide(row, column.value.word, *digits as u128);
                    }
                }
                Form::View => {
                    put_views(&as_views(array)?, column.value.word, &mut words);
                    continue;
                }
                Form::Encoded(converter) => {
                    let bytes = converter.convert_columns(&[cast(array, &column.ty)?])?.try_into_binary()?;
                    put_views(&BinaryViewArray::from(&bytes), column.value.word, &mut words);
                    continue;
                }
            }
            if let Some(nulls) = array.logical_nulls() {
                words.put_nulls(column, &nulls);
            }
        }
        Ok(all)
    }

    /// The columns of the keys in `words`, whose long texts lie in `texts`.
    pub fn decode(&self, words: &[u64], texts: &[Buffer]) -> Result<Vec<ArrayRef>> {
        self.columns.iter().map(|column| self.decode_column(column, words, texts)).collect()
    }

    fn decode_column(&self, column: &Column, words: &[u64], texts: &[Buffer]) -> Result<ArrayRef> {
        let rows = words.len() / self.width;
        let at = |row: usize, place: Place| words[row * self.width + place.word] >> place.bit;
        let value = |row| at(row, column.value);
        let wide =
            |row| u128::from(value(row)) | u128::from(words[row * self.width + column.value.word + 1]) << 64;
        let nulls = |is_known: &dyn Fn(usize) -> bool| {
            Some(NullBuffer::new(BooleanBuffer::collect_bool(rows, is_known)))
                .filter(|nulls| nulls.null_count() > 0)
        };
        let marked_nulls = || nulls(&|row| at(row, column.null) & 1 == 0);
        let primitive = |ty: &DataType, values: Buffer| {
            let data = ArrayData::builder(ty.clone()).len(rows).add_buffer(values).nulls(marked_nulls());
            Ok(cast(&make_array(data.build()?), &column.ty)?)
        };
        let decimal = |digits: Vec<i128>| -> ArrayRef {
            Arc::new(Decimal128Array::new(digits.into(), marked_nulls()).with_data_type(column.ty.clone()))
        };
        let views = || {
            let views = (0..rows).map(wide).map(|view| if view == NULL_VIEW { 0 } else { view }).collect();
            let nulls = nulls(&|row| wide(row) != NULL_VIEW);
            // SAFETY: each view is empty, or is a copy of one that holds its text, or points at its text in `texts`.
            unsafe { BinaryViewArray::new_unchecked(views, texts.to_vec(), nulls) }
        };
        match (&column.form, &column.ty) {
            (_, DataType::Null) => Ok(new_null_array(&column.ty, rows)),
            (Form::Half(ty), _) => primitive(ty, (0..rows).map(|row| value(row) as u32).collect()),
            (Form::Word(ty), _) => primitive(ty, (0..rows).map(value).collect()),
            (Form::ShortDecimal, _) => {
                Ok(decimal((0..rows).map(|row| i128::from(value(row) as i64)).collect()))
            }
            (Form::LongDecimal, _) => Ok(decimal((0..rows).map(|row| wide(row) as i128).collect())),
            // SAFETY: every value is a copy of a whole value of this column, which is text.
            (Form::View, DataType::Utf8View) => Ok(Arc::new(unsafe { views().to_string_view_unchecked() })),
            (Form::View, ty) => Ok(cast(&views(), ty)?),
            (Form::Encoded(converter), _) => {
                let parser = converter.parser();
                let views = views();
                Ok(converter.convert_rows(views.iter().flatten().map(|bytes| parser.parse(bytes)))?.remove(0))
            }
        }
    }
}
