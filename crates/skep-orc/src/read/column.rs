//! Reads any rows of one column of a stripe, in ascending order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::decoder::Decoder;
use super::selection::Rows;
use super::{Column, Stripe};
use crate::BATCH_ROWS;
use crate::error::{Decoded, Result};

/// A cursor over one column of a [`Stripe`]. It reads nothing until asked, and reaches the rows it is asked
/// for through the row index, so the row groups in between cost nothing.
pub struct ColumnReader {
    stripe: Arc<Stripe>,
    column: Column,
    decoder: Option<Decoder>,
    /// The next row, counted from the start of the stripe.
    position: u64,
}

impl ColumnReader {
    /// A reader of `column`, which must come from the stripe's own [`Tail`](super::Tail).
    pub fn new(stripe: &Arc<Stripe>, column: Column) -> Self {
        Self { stripe: stripe.clone(), column, decoder: None, position: 0 }
    }

    /// The values at the file positions `rows`, or only those at the ascending offsets `pick` within them.
    ///
    /// # Panics
    /// If `rows` reaches outside the stripe, or `pick` outside `rows`.
    pub fn read(&mut self, rows: Range<u64>, pick: Option<&[u32]>) -> Result<ArrayRef> {
        let all = self.stripe.rows();
        assert!(all.start <= rows.start && rows.end <= all.end, "rows {rows:?} lie outside the stripe");
        let wanted = Rows { count: (rows.end - rows.start) as usize, parent: None, pick };
        self.read_at(rows.start - all.start, wanted).map_err(|fault| self.stripe.error(fault))
    }

    fn read_at(&mut self, start: u64, rows: Rows) -> Decoded<ArrayRef> {
        // A decoder that fails is not put back, so a later call starts afresh.
        let (mut decoder, mut position) = match self.decoder.take().filter(|_| self.position <= start) {
            Some(decoder) => (decoder, self.position),
            None => (Decoder::for_column(&self.stripe, &self.column)?, 0),
        };
        let stride = self.stripe.tail.row_index_stride();
        if let Some(group) = start.checked_div(stride).filter(|group| group * stride > position)
            && decoder.is_indexed(&self.stripe)?
        {
            decoder.seek(&self.stripe, group as usize)?;
            position = group * stride;
        }
        while position < start {
            let count = (start - position).min(BATCH_ROWS as u64);
            decoder.read(&self.stripe, Rows { count: count as usize, parent: None, pick: Some(&[]) })?;
            position += count;
        }
        let array = decoder.read(&self.stripe, rows)?;
        (self.decoder, self.position) = (Some(decoder), start + rows.count as u64);
        Ok(array)
    }
}
