//! Run-length encoding of bytes, and of bits packed into bytes, highest first.
//!
//! A header below 128 repeats the next byte `header + 3` times. Any other starts `256 - header` literals.

use arrow::buffer::{BooleanBuffer, Buffer};

use super::{Input, Positions};
use crate::error::Decoded;

const MIN_RUN: usize = 3;
const MAX_RUN: usize = 130;
const MAX_LITERALS: usize = 128;

pub fn encode_bytes(mut values: &[u8], out: &mut Vec<u8>) {
    while let Some(&first) = values.first() {
        let mut length = values.iter().take(MAX_RUN).take_while(|value| **value == first).count();
        if length >= MIN_RUN {
            out.extend([(length - MIN_RUN) as u8, first]);
        } else {
            let run = values.windows(MIN_RUN).take(MAX_LITERALS).position(|w| w[0] == w[1] && w[1] == w[2]);
            length = run.unwrap_or(values.len().min(MAX_LITERALS));
            out.push((length as u8).wrapping_neg());
            out.extend_from_slice(&values[..length]);
        }
        values = &values[length..];
    }
}

/// Encodes bytes of an Arrow bitmap, whose bits run lowest first.
pub fn encode_bits(bitmap: &[u8], out: &mut Vec<u8>) {
    encode_bytes(&bitmap.iter().map(|byte| byte.reverse_bits()).collect::<Vec<_>>(), out);
}

pub struct ByteDecoder {
    input: Input,
    values: Vec<u8>,
    taken: usize,
}

impl ByteDecoder {
    pub fn new(input: Input) -> Self {
        Self { input, values: Vec::new(), taken: 0 }
    }

    pub fn take(&mut self, count: usize) -> Decoded<&[u8]> {
        self.values.drain(..std::mem::take(&mut self.taken));
        while self.values.len() < count {
            match usize::from(self.input.byte()?) {
                run @ ..128 => self.values.resize(self.values.len() + run + MIN_RUN, self.input.byte()?),
                literals => self.values.extend_from_slice(self.input.take(256 - literals)?),
            }
        }
        self.taken = count;
        Ok(&self.values[..count])
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.input.seek(positions)?;
        self.taken = self.values.len();
        self.take(positions.next_in_run()?).map(drop)
    }
}

pub struct BitDecoder {
    bytes: ByteDecoder,
    /// The last byte taken, in Arrow's order, of which the highest `spare` bits are unread.
    last: u8,
    spare: usize,
}

impl BitDecoder {
    pub fn new(input: Input) -> Self {
        Self { bytes: ByteDecoder::new(input), last: 0, spare: 0 }
    }

    pub fn take(&mut self, count: usize) -> Decoded<BooleanBuffer> {
        let fresh = self.bytes.take(count.saturating_sub(self.spare).div_ceil(8))?;
        let bitmap: Vec<u8> = [self.last].into_iter().chain(fresh.iter().map(|b| b.reverse_bits())).collect();
        let offset = 8 - self.spare;
        (self.last, self.spare) = (bitmap[bitmap.len() - 1], bitmap.len() * 8 - offset - count);
        Ok(BooleanBuffer::new(Buffer::from_vec(bitmap), offset, count))
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.bytes.seek(positions)?;
        self.spare = 0;
        self.take(positions.next_in_run()?).map(drop)
    }
}
