//! A batch of a kernel's arguments, as plain numbers and text.
//!
//! A kernel takes a reader for each argument, and says what one row's result is:
//!
//! ```text
//! let end = a.dates(0);
//! let start = a.dates(1);
//! a.to_numbers::<Int32Type>(|row| Some(end.at(row) - start.at(row)))
//! ```
//!
//! The readers hide whether an argument is constant. A row where any argument is `NULL` is `NULL`, unasked.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::*;
use skep_core::HiveType;
use skep_values::arrays::{TextBuilder, numbers};
use skep_values::{Column, Value, ValueError, time};

use crate::{PlanError, Result};

/// A result, or what is wrong with an argument.
pub(crate) type Outcome<T> = std::result::Result<T, String>;

/// How many rows `arrays` stand for. An array of one value stands for that value in every row.
pub(crate) fn row_count(arrays: &[ArrayRef]) -> usize {
    arrays.iter().map(|array| array.len()).find(|rows| *rows != 1).unwrap_or(1)
}

/// Finds a row in an argument, which has only one if it is constant.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    mask: usize,
}

impl Rows {
    pub fn of(array: &dyn Array) -> Self {
        Self { mask: if array.len() == 1 { 0 } else { usize::MAX } }
    }

    #[inline]
    pub fn place(self, row: usize) -> usize {
        row & self.mask
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Numbers<'a, T>(&'a [T], Rows);

impl<T: Copy> Numbers<'_, T> {
    #[inline]
    pub fn at(self, row: usize) -> T {
        self.0[self.1.place(row)]
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Texts<'a> {
    Constant(Option<&'a str>),
    Varying(&'a StringViewArray),
}

impl<'a> Texts<'a> {
    /// The text of a row that is not `NULL`.
    #[inline]
    pub fn at(self, row: usize) -> &'a str {
        match self {
            Self::Constant(text) => text.unwrap_or_default(),
            Self::Varying(texts) => texts.value(row),
        }
    }

    #[inline]
    pub fn get(self, row: usize) -> Option<&'a str> {
        match self {
            Self::Constant(text) => text,
            Self::Varying(texts) => texts.is_valid(row).then(|| texts.value(row)),
        }
    }
}

/// An argument of any type.
pub(crate) struct Values<'a>(Column<'a>, Rows);

impl<'a> Values<'a> {
    #[inline]
    pub fn at(&self, row: usize) -> Value<'a> {
        self.0.at(self.1.place(row))
    }
}

/// What is made from an argument such as a pattern. It is made again only when the argument changes.
pub(crate) struct Prepared<'a, T, F> {
    texts: Texts<'a>,
    prepare: F,
    latest: Option<(&'a str, T)>,
}

impl<'a, T, F: Fn(&'a str) -> T> Prepared<'a, T, F> {
    pub fn new(texts: Texts<'a>, prepare: F) -> Self {
        Self { texts, prepare, latest: None }
    }

    #[inline]
    pub fn at(&mut self, row: usize) -> &T {
        let text = self.texts.at(row);
        if self.latest.as_ref().is_some_and(|(known, _)| !std::ptr::eq(*known, text) && *known != text) {
            self.latest = None;
        }
        &self.latest.get_or_insert_with(|| (text, (self.prepare)(text))).1
    }
}

pub(crate) struct Operands<'a> {
    pub arrays: &'a [ArrayRef],
    pub types: &'a [HiveType],
    /// The type that carries the result.
    pub carrier: &'a DataType,
    /// The function's name, for messages.
    pub function: &'static str,
}

impl<'a> Operands<'a> {
    pub fn rows(&self) -> usize {
        row_count(self.arrays)
    }

    /// The rows where some argument is `NULL`.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let rows = self.rows();
        let mut all = None;
        for array in self.arrays {
            let own = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
            if own.is_some() && array.len() != rows {
                return Some(NullBuffer::new_null(rows));
            }
            all = NullBuffer::union(all.as_ref(), own.as_ref());
        }
        all
    }

    pub fn numbers<T: ArrowPrimitiveType>(&self, index: usize) -> Numbers<'a, T::Native> {
        let array = &self.arrays[index];
        Numbers(array.as_primitive::<T>().values(), Rows::of(array))
    }

    pub fn ints(&self, index: usize) -> Numbers<'a, i32> {
        self.numbers::<Int32Type>(index)
    }

    /// An optional argument, which is `absent` if it was not given.
    pub fn ints_or(&self, index: usize, absent: &'a i32) -> Numbers<'a, i32> {
        if index < self.arrays.len() {
            self.ints(index)
        } else {
            Numbers(std::slice::from_ref(absent), Rows { mask: 0 })
        }
    }

    pub fn longs(&self, index: usize) -> Numbers<'a, i64> {
        self.numbers::<Int64Type>(index)
    }

    pub fn doubles(&self, index: usize) -> Numbers<'a, f64> {
        self.numbers::<Float64Type>(index)
    }

    pub fn dates(&self, index: usize) -> Numbers<'a, i32> {
        self.numbers::<Date32Type>(index)
    }

    /// A decimal's digits, or the nanoseconds of a time or an interval.
    pub fn wide(&self, index: usize) -> Numbers<'a, i128> {
        self.numbers::<Decimal128Type>(index)
    }

    pub fn texts(&self, index: usize) -> Texts<'a> {
        match self.arrays[index].as_string_view() {
            only if only.len() == 1 => Texts::Constant(only.is_valid(0).then(|| only.value(0))),
            texts => Texts::Varying(texts),
        }
    }

    /// An optional argument, which is `absent` if it was not given.
    pub fn texts_or(&self, index: usize, absent: &'a str) -> Texts<'a> {
        if index < self.arrays.len() { self.texts(index) } else { Texts::Constant(Some(absent)) }
    }

    pub fn values(&self, index: usize) -> Values<'a> {
        let array = &self.arrays[index];
        Values(Column::new(array, &self.types[index]), Rows::of(array))
    }

    pub fn bad_argument(&self, problem: String) -> PlanError {
        PlanError::BadArgument { function: self.function, problem }
    }

    /// The result, from each row's number.
    #[inline]
    pub fn to_numbers<T: ArrowPrimitiveType>(
        &self,
        each: impl FnMut(usize) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let results = numbers::<T>(self.rows(), self.nulls().as_ref(), each);
        Ok(Arc::new(results.with_data_type(self.carrier.clone())))
    }

    /// As [`to_numbers`](Self::to_numbers), where a row can fail.
    pub fn try_to_numbers<T: ArrowPrimitiveType>(
        &self,
        mut each: impl FnMut(usize) -> Result<Option<T::Native>>,
    ) -> Result<ArrayRef> {
        let mut failure = None;
        let results = self.to_numbers::<T>(|row| match failure {
            Some(_) => None,
            None => each(row).map_err(|error| failure = Some(error)).ok()?,
        });
        failure.map_or(results, Err)
    }

    /// The result, from each row's time or interval in nanoseconds.
    pub fn to_times(&self, mut each: impl FnMut(usize) -> Outcome<Option<i128>>) -> Result<ArrayRef> {
        self.try_to_numbers::<Decimal128Type>(|row| match each(row) {
            Ok(Some(nanos)) if !time::is_near(nanos) => Err(ValueError::TooFar.into()),
            outcome => outcome.map_err(|problem| self.bad_argument(problem)),
        })
    }

    /// The result, from whether each row passes `test`.
    pub fn to_booleans(&self, mut test: impl FnMut(usize) -> Outcome<bool>) -> Result<ArrayRef> {
        let nulls = self.nulls();
        let mut failure = None;
        let results = BooleanBuffer::collect_bool(self.rows(), |row| {
            failure.is_none()
                && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
                && test(row).map_err(|problem| failure = Some(problem)).unwrap_or_default()
        });
        match failure {
            Some(problem) => Err(self.bad_argument(problem)),
            None => Ok(Arc::new(BooleanArray::new(results, nulls))),
        }
    }

    /// The result, from `each`, which adds one value to the builder.
    #[inline]
    pub fn to_texts(&self, mut each: impl FnMut(usize, &mut TextBuilder)) -> Result<ArrayRef> {
        self.try_to_texts(|row, out| {
            each(row, out);
            Ok(())
        })
    }

    /// As [`to_texts`](Self::to_texts), where a row can fail.
    #[inline]
    pub fn try_to_texts(
        &self,
        mut each: impl FnMut(usize, &mut TextBuilder) -> Outcome<()>,
    ) -> Result<ArrayRef> {
        let nulls = self.nulls();
        let mut texts = TextBuilder::new(self.rows());
        for row in 0..self.rows() {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                texts.push_null();
            } else {
                each(row, &mut texts).map_err(|problem| self.bad_argument(problem))?;
            }
        }
        Ok(Arc::new(texts.finish()))
    }
}
