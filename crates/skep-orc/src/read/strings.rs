//! Decodes text and binary, stored either as lengths and bytes or as indexes into a dictionary of those.
//!
//! Text becomes Arrow views. A dictionary's views are built once for the stripe, so decoding a row
//! copies 16 bytes, and its bytes are shared by every batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BinaryViewArray, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use skep_core::{Form, HiveType};

use super::Stripe;
use super::decoder::Values;
use super::selection::Selection;
use crate::encoding::{Input, IntDecoder, Positions, Sign};
use crate::error::{Decoded, corrupt, within};
use crate::limits;
use crate::proto::{Encoding, StreamKind};

/// The longest value that a view holds in itself.
const INLINE: usize = 12;

/// The start and length of a value.
type Span = (u32, u32);

pub fn decoder(stripe: &Stripe, id: usize, form: Form) -> Decoded<Box<dyn Values>> {
    let ty = &stripe.tail.nodes[id].ty;
    let target = match (ty, form) {
        (HiveType::Binary, _) => Target::Binary,
        (_, Form::Lossless) => Target::Bytes,
        _ => Target::Text,
    };
    let encoding = stripe.encoding(id)?;
    let is_dictionary = matches!(encoding.kind(), Encoding::DICTIONARY | Encoding::DICTIONARY_V2);
    let mut direct = Direct {
        bytes: stripe.input(id, if is_dictionary { StreamKind::Dictionary } else { StreamKind::Data }),
        lengths: stripe.integers(id, StreamKind::Length, Sign::Unsigned)?,
        padded: matches!(ty, HiveType::Char(_)),
        target,
    };
    if !is_dictionary {
        return Ok(Box::new(direct));
    }
    let stored = within(encoding.dictionary_size().into(), limits::ELEMENTS, "the size of a dictionary")?;
    let entries = direct.views(&Selection { stored, pick: None, nulls: None })?;
    Ok(Box::new(Dictionary {
        entries,
        indexes: stripe.integers(id, StreamKind::Data, Sign::Unsigned)?,
        target,
    }))
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    /// `Utf8View`, with invalid UTF-8 replaced.
    Text,
    /// `BinaryView`.
    Bytes,
    Binary,
}

/// Invariant: each view is empty or made by [`view`] over `bytes`, and is UTF-8 if the target is text.
struct Views {
    views: Vec<u128>,
    bytes: Buffer,
}

impl Views {
    fn into_array(self, nulls: Option<NullBuffer>, target: Target) -> Decoded<ArrayRef> {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        let buffers: Vec<_> = Some(self.bytes).filter(|bytes| !bytes.is_empty()).into_iter().collect();
        if target == Target::Text {
            // SAFETY: the invariant of `Views`, and the lengths were just compared.
            return Ok(Arc::new(unsafe {
                StringViewArray::new_unchecked(self.views.into(), buffers, nulls)
            }));
        }
        // SAFETY: as above.
        let array = unsafe { BinaryViewArray::new_unchecked(self.views.into(), buffers, nulls) };
        if target == Target::Bytes {
            return Ok(Arc::new(array));
        }
        let total =
            within(array.lengths().map(u64::from).sum(), limits::STRING_BYTES, "the size of a batch")?;
        let mut bytes = Vec::with_capacity(total);
        array.bytes_iter().for_each(|value| bytes.extend_from_slice(value));
        let offsets = OffsetBuffer::from_lengths(array.lengths().map(|length| length as usize));
        Ok(Arc::new(BinaryArray::try_new(offsets, bytes.into(), array.nulls().cloned())?))
    }
}

/// The view of a span of `bytes`, which has 16 bytes of padding at its end.
#[inline]
fn view(bytes: &[u8], (start, length): Span) -> u128 {
    let head = u128::from_le_bytes(*bytes[start as usize..].first_chunk().expect("padding follows"));
    let rest = if length as usize <= INLINE {
        head & ((1 << (length * 8)) - 1)
    } else {
        u128::from(head as u32) | u128::from(start) << 64
    };
    u128::from(length) | rest << 32
}

struct Direct {
    bytes: Input,
    lengths: IntDecoder,
    /// Whether trailing spaces are to be dropped.
    padded: bool,
    target: Target,
}

impl Direct {
    /// The views of the kept values.
    fn views(&mut self, selection: &Selection) -> Decoded<Views> {
        let (mut bytes, mut spans) = self.spans(selection)?;
        let slice = |(start, length): Span| start as usize..(start + length) as usize;
        if self.padded {
            for span in &mut spans {
                span.1 = bytes[slice(*span)]
                    .iter()
                    .rposition(|byte| *byte != b' ')
                    .map_or(0, |last| last as u32 + 1);
            }
        }
        if self.target == Target::Text && !is_text(&bytes, &spans) {
            let mut mended = Vec::with_capacity(bytes.len());
            for span in &mut spans {
                let text = String::from_utf8_lossy(&bytes[slice(*span)]);
                within((mended.len() + text.len()) as u64, limits::STRING_BYTES, "the size of a batch")?;
                *span = (mended.len() as u32, text.len() as u32);
                mended.extend_from_slice(text.as_bytes());
            }
            bytes = mended;
        }
        bytes.extend_from_slice(&[0; 16]);
        let views = spans.iter().map(|span| view(&bytes, *span)).collect();
        if spans.iter().all(|(_, length)| *length as usize <= INLINE) {
            bytes = Vec::new();
        }
        Ok(Views { views, bytes: Buffer::from_vec(bytes) })
    }

    /// Bytes that hold the kept values, and where each lies.
    fn spans(&mut self, selection: &Selection) -> Decoded<(Vec<u8>, Vec<Span>)> {
        let lengths = self.lengths.take(selection.stored)?;
        let (all_bits, total) =
            lengths.iter().fold((0, 0u64), |(bits, sum), n| (bits | *n as u64, sum.wrapping_add(*n as u64)));
        within(all_bits, limits::STRING_BYTES, "the length of a string")?;
        let total = within(total, limits::STRING_BYTES, "the size of a batch")?;
        let mut end = 0;
        let mut next_span = |length: i64| {
            end += length as u32;
            (end - length as u32, length as u32)
        };
        if let Some(pick) = selection.pick.as_ref().filter(|pick| pick.len() * 4 < lengths.len()) {
            let (mut bytes, mut next) = (Vec::new(), 0);
            for offset in pick.iter().map(|offset| *offset as usize) {
                self.bytes.drain(lengths[next..offset].iter().sum::<i64>() as usize, |_| {})?;
                self.bytes.drain(lengths[offset] as usize, |piece| bytes.extend_from_slice(piece))?;
                next = offset + 1;
            }
            self.bytes.drain(lengths[next..].iter().sum::<i64>() as usize, |_| {})?;
            return Ok((bytes, selection.keep(lengths, next_span)));
        }
        let mut bytes = Vec::with_capacity(total.min(1 << 22) + 16);
        self.bytes.drain(total, |piece| bytes.extend_from_slice(piece))?;
        let spans: Vec<_> = lengths.iter().map(|length| next_span(*length)).collect();
        Ok((bytes, if selection.pick.is_some() { selection.keep(&spans, |span| span) } else { spans }))
    }
}

fn is_text(bytes: &[u8], spans: &[Span]) -> bool {
    bytes.is_ascii()
        || simdutf8::basic::from_utf8(bytes).is_ok_and(|text| {
            let is_boundary = |offset: u32| text.is_char_boundary(offset as usize);
            spans.iter().all(|(start, length)| is_boundary(*start) && is_boundary(start + length))
        })
}

impl Values for Direct {
    fn read(&mut self, _: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        let Views { views, bytes } = self.views(&selection)?;
        Views { views: selection.spread(views), bytes }.into_array(selection.nulls, self.target)
    }

    fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.bytes.seek(positions)?;
        self.lengths.seek(positions)
    }
}

struct Dictionary {
    entries: Views,
    indexes: IntDecoder,
    target: Target,
}

impl Values for Dictionary {
    fn read(&mut self, _: &Stripe, selection: Selection) -> Decoded<ArrayRef> {
        let (indexes, entries) = (self.indexes.take(selection.stored)?, &self.entries.views[..]);
        // The sign bit is set if an index is negative or beyond the last entry.
        let last = entries.len() as i64 - 1;
        if indexes.iter().fold(0, |signs, index| signs | index | last.wrapping_sub(*index)) < 0 {
            return Err(corrupt("a string lies outside its dictionary"));
        }
        let views = selection.spread(selection.keep(indexes, |index| entries[index as usize]));
        Views { views, bytes: self.entries.bytes.clone() }.into_array(selection.nulls, self.target)
    }

    fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.indexes.seek(positions)
    }
}
