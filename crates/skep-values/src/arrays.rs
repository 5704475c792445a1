//! Makes arrays of numbers and of text in a tight loop, with no [`Value`](crate::Value) in between.

use arrow::array::{BooleanBufferBuilder, NullBufferBuilder, PrimitiveArray, StringViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::ArrowPrimitiveType;

/// The longest text that a view holds itself.
const INLINE_BYTES: usize = 12;
/// A block of text is closed once it has this many bytes.
const BLOCK_BYTES: usize = 2 << 20;

/// The array of what `each` gives for each of `rows`. It is not asked about a row that is among `nulls`.
#[inline]
pub fn numbers<T: ArrowPrimitiveType>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut each: impl FnMut(usize) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    let mut values = vec![T::Native::default(); rows];
    let mut undefined = Vec::new();
    let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
    for (row, value) in values.iter_mut().enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            match each(row) {
                Some(result) => *value = result,
                None => undefined.push(row),
            }
        }
    }
    PrimitiveArray::new(values.into(), with_nulls_at(&undefined, rows, nulls))
}

fn with_nulls_at(places: &[usize], rows: usize, nulls: Option<&NullBuffer>) -> Option<NullBuffer> {
    if places.is_empty() {
        return nulls.cloned();
    }
    let mut valid = BooleanBufferBuilder::new(rows);
    valid.append_n(rows, true);
    places.iter().for_each(|row| valid.set_bit(*row, false));
    NullBuffer::union(nulls, Some(&valid.finish().into()))
}

/// Builds an array of text. Unlike with Arrow's builder, a value can be written in parts, straight to its place.
pub struct TextBuilder {
    views: Vec<u128>,
    nulls: NullBufferBuilder,
    closed: Vec<Buffer>,
    /// The block being filled. It ends in the value being written, from `start` on.
    block: String,
    start: usize,
}

impl TextBuilder {
    /// A builder that expects about this many values.
    pub fn new(rows: usize) -> Self {
        Self {
            views: Vec::with_capacity(rows),
            nulls: NullBufferBuilder::new(rows),
            closed: Vec::new(),
            block: String::new(),
            start: 0,
        }
    }

    /// How many values it has.
    pub fn rows(&self) -> usize {
        self.views.len()
    }

    /// Adds a value.
    #[inline]
    pub fn push(&mut self, text: &str) {
        if text.len() <= INLINE_BYTES {
            self.views.push(inline_view(text.as_bytes()));
            self.nulls.append_non_null();
        } else {
            self.block.push_str(text);
            self.end_value();
        }
    }

    /// Adds `NULL`.
    #[inline]
    pub fn push_null(&mut self) {
        self.views.push(0);
        self.nulls.append_null();
    }

    /// Adds a value, or `NULL`.
    #[inline]
    pub fn push_option(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.push(text),
            None => self.push_null(),
        }
    }

    /// Adds the value that `write` appends to a string, whose earlier contents it must leave alone.
    #[inline]
    pub fn push_with<T>(&mut self, write: impl FnOnce(&mut String) -> T) -> T {
        let outcome = write(&mut self.block);
        self.end_value();
        outcome
    }

    #[inline]
    fn end_value(&mut self) {
        let text = &self.block[self.start..];
        self.nulls.append_non_null();
        if text.len() <= INLINE_BYTES {
            self.views.push(inline_view(text.as_bytes()));
            self.block.truncate(self.start);
            return;
        }
        assert!(u32::try_from(text.len()).is_ok(), "no function makes a string of 4 GiB");
        self.views.push(make_view(text.as_bytes(), self.closed.len() as u32, self.start as u32));
        if self.block.len() >= BLOCK_BYTES {
            self.close_block();
        }
        self.start = self.block.len();
    }

    fn close_block(&mut self) {
        self.closed.push(std::mem::take(&mut self.block).into_bytes().into());
    }

    /// The array of the values added.
    pub fn finish(mut self) -> StringViewArray {
        if !self.block.is_empty() {
            self.close_block();
        }
        // SAFETY: each view was made from a whole `str`, which it holds or which lies at its offset in its block.
        unsafe { StringViewArray::new_unchecked(self.views.into(), self.closed, self.nulls.finish()) }
    }
}

/// The view of at most twelve bytes. Loads that overlap take fewer branches than a copy of each length would.
#[inline]
fn inline_view(bytes: &[u8]) -> u128 {
    let length = bytes.len();
    let word = |at: usize| u64::from(u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes")));
    let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
    let (low, high) = match length {
        0 => (0, 0),
        1..4 => (byte(0) | byte(length / 2) | byte(length - 1), 0),
        4..8 => (word(0) | word(length - 4) << (8 * (length - 4)), 0),
        _ => (word(0) | word(4) << 32, word(length - 4) >> (8 * (INLINE_BYTES - length))),
    };
    length as u128 | u128::from(low) << 32 | u128::from(high) << 96
}

#[cfg(test)]
mod tests {
    use arrow::array::Array;

    use super::*;

    #[test]
    fn text_of_every_length_makes_a_valid_array() {
        let long = "é".repeat(BLOCK_BYTES);
        let short = (0..=20).map(|length| &"abcdefghijklmnopqrst"[..length]);
        let texts = Vec::from_iter(short.clone().chain([long.as_str()]).chain(short));
        let mut builder = TextBuilder::new(0);
        for text in &texts {
            builder.push(text);
            builder.push_null();
            builder.push_with(|out| out.push_str(text));
        }
        let array = builder.finish();
        array.to_data().validate_full().unwrap();
        assert!(array.iter().eq(texts.iter().flat_map(|text| [Some(*text), None, Some(*text)])));
    }
}
