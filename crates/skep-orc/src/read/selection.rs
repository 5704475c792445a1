//! From rows to stored values and back.
//!
//! ORC stores nothing for a null, not even a presence bit if the enclosing struct is null, whereas Arrow
//! keeps a slot for it. A caller may also want only some rows. So a decoder takes `stored` values from its
//! streams, keeps those in `pick`, and spreads them over the slots that `nulls` leaves.

use std::borrow::Cow;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{BooleanBuffer, NullBuffer};

/// The rows that a decoder is asked for.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// How many to advance by.
    pub count: usize,
    /// Those in which the enclosing value is null.
    pub parent: Option<&'a NullBuffer>,
    /// The ascending offsets of those to return, if not all.
    pub pick: Option<&'a [u32]>,
}

impl Rows<'_> {
    pub fn all(count: usize) -> Self {
        Self { count, parent: None, pick: None }
    }

    /// How many are returned.
    pub fn kept(&self) -> usize {
        self.pick.map_or(self.count, <[u32]>::len)
    }

    /// `nulls` for the returned rows only.
    pub fn keep_nulls(&self, nulls: Option<&NullBuffer>) -> Option<NullBuffer> {
        let (nulls, Some(pick)) = (nulls?, self.pick) else { return nulls.cloned() };
        Some(BooleanBuffer::collect_bool(pick.len(), |index| nulls.is_valid(pick[index] as usize)).into())
    }
}

/// The same request in terms of stored values.
pub struct Selection<'a> {
    /// How many to take from the streams.
    pub stored: usize,
    /// The offsets of those to keep, if not all.
    pub pick: Option<Cow<'a, [u32]>>,
    /// The nulls of the result.
    pub nulls: Option<NullBuffer>,
}

impl<'a> Selection<'a> {
    pub fn new(rows: Rows<'a>, nulls: Option<&NullBuffer>) -> Self {
        let Some(all) = nulls else {
            return Self { stored: rows.count, pick: rows.pick.map(Cow::Borrowed), nulls: None };
        };
        let among_stored = |pick: &[u32]| {
            let mut wanted = pick.iter().map(|row| *row as usize).filter(|row| all.is_valid(*row)).peekable();
            let stored = all.valid_indices().zip(0..);
            stored.filter_map(|(row, offset)| wanted.next_if_eq(&row).map(|_| offset)).collect()
        };
        Self {
            stored: rows.count - all.null_count(),
            pick: rows.pick.map(among_stored),
            nulls: rows.keep_nulls(nulls),
        }
    }

    /// Converts the kept ones among the stored `values`.
    #[inline]
    pub fn keep<S: Copy, T>(&self, values: &[S], mut convert: impl FnMut(S) -> T) -> Vec<T> {
        match &self.pick {
            None => values.iter().map(|value| convert(*value)).collect(),
            Some(pick) => pick.iter().map(|offset| convert(values[*offset as usize])).collect(),
        }
    }

    /// Puts a default value in the slot of each null.
    pub fn spread<T: Copy + Default>(&self, kept: Vec<T>) -> Vec<T> {
        let Some(nulls) = &self.nulls else { return kept };
        let mut slots = vec![T::default(); nulls.len()];
        nulls.valid_indices().zip(kept).for_each(|(slot, value)| slots[slot] = value);
        slots
    }
}

/// Places `bits` in the slots that `nulls` leaves, and clears the rest.
pub fn spread_bits(bits: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    let Some(nulls) = nulls else { return bits };
    let mut slots = BooleanBufferBuilder::new(nulls.len());
    slots.append_n(nulls.len(), false);
    nulls.valid_indices().zip(&bits).for_each(|(slot, bit)| slots.set_bit(slot, bit));
    slots.finish()
}
