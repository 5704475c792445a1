//! Decodes integer run-length encodings 1 (Hive 0.11) and 2, a whole run at a time.
//!
//! Arithmetic wraps, as Java's does: writers rely on it near the ends of the range.

use super::varint::{self, unzigzag};
use super::{Input, Positions, Sign, bits};
use crate::error::{Decoded, corrupt};

const MAX_RUN: usize = 512;

pub struct IntDecoder {
    input: Input,
    sign: Sign,
    version_2: bool,
    /// Decoded values lie at `taken..filled`. The rest is room for more.
    values: Vec<i64>,
    taken: usize,
    filled: usize,
}

impl IntDecoder {
    pub fn new(input: Input, sign: Sign, version_2: bool) -> Self {
        Self { input, sign, version_2, values: Vec::new(), taken: 0, filled: 0 }
    }

    /// The next `count` values.
    pub fn take(&mut self, count: usize) -> Decoded<&[i64]> {
        if self.filled - self.taken < count {
            self.values.copy_within(self.taken..self.filled, 0);
            (self.taken, self.filled) = (0, self.filled - self.taken);
        }
        while self.filled - self.taken < count {
            if self.values.len() < self.filled + MAX_RUN + 8 {
                self.values.resize(self.filled + MAX_RUN + 8, 0);
            }
            let mut run =
                Run { input: &mut self.input, sign: self.sign, out: &mut self.values[self.filled..] };
            self.filled += if self.version_2 { run.version_2() } else { run.version_1() }?;
        }
        self.taken += count;
        Ok(&self.values[self.taken - count..self.taken])
    }

    /// Passes over as many of the next `count` values as are `value` and can be told so without decoding
    /// a run, and returns how many that was.
    pub fn skip_repeats(&mut self, value: u8, count: usize) -> Decoded<usize> {
        let decoded = self.values[self.taken..self.filled].iter().take(count);
        let mut skipped = decoded.take_while(|found| **found == i64::from(value)).count();
        self.taken += skipped;
        while self.taken == self.filled && self.version_2 && self.sign == Sign::Signed && value < 64 {
            self.input.want(4)?;
            // A run of equal steps: its length, a first value of one byte, and a step of zero.
            let [header @ (0xc0 | 0xc1), low, first, 0, ..] = *self.input.padded() else { break };
            let length = (usize::from(header & 1) << 8 | usize::from(low)) + 1;
            if self.input.available() < 4 || first != value * 2 || skipped + length > count {
                break;
            }
            self.input.advance(4);
            skipped += length;
        }
        Ok(skipped)
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        self.input.seek(positions)?;
        self.taken = self.filled;
        self.take(positions.next_in_run()?).map(drop)
    }
}

/// Decodes one run into the start of `out`. The methods return its length.
struct Run<'a> {
    input: &'a mut Input,
    sign: Sign,
    out: &'a mut [i64],
}

impl Run<'_> {
    fn version_1(&mut self) -> Decoded<usize> {
        let header = usize::from(self.input.byte()?);
        if header < 128 {
            let step = self.input.byte()? as i8;
            let first = self.varint()?;
            return Ok(self.sequence(first, step.into(), header + 3));
        }
        for index in 0..256 - header {
            self.out[index] = self.varint()?;
        }
        Ok(256 - header)
    }

    fn version_2(&mut self) -> Decoded<usize> {
        let header = self.input.byte()?;
        if header >> 6 == 0 {
            let value = self.big_endian(usize::from(header >> 3) + 1)?;
            return Ok(self.sequence(self.signed(value), 0, usize::from(header & 7) + 3));
        }
        let length = (usize::from(header & 1) << 8 | usize::from(self.input.byte()?)) + 1;
        let code = header >> 1 & 31;
        match header >> 6 {
            1 => self.direct(bits::width_of(code), length),
            2 => self.patched(bits::width_of(code), length),
            _ => self.delta(code, length),
        }?;
        Ok(length)
    }

    fn direct(&mut self, width: usize, length: usize) -> Decoded<()> {
        unpack(self.input, width, length, self.out)?;
        if self.sign == Sign::Signed {
            self.out[..length].iter_mut().for_each(|value| *value = unzigzag(*value as u64));
        }
        Ok(())
    }

    /// Offsets from a base, and then the high bits of the few that did not fit.
    fn patched(&mut self, width: usize, length: usize) -> Decoded<()> {
        let (third, fourth) = (self.input.byte()?, self.input.byte()?);
        let (base_bytes, patch_width) = (usize::from(third >> 5) + 1, bits::width_of(third));
        let (entry_width, patches) =
            (u32::from(fourth >> 5) + 1 + patch_width as u32, usize::from(fourth & 31));
        if entry_width > 64 {
            return Err(corrupt("an integer patch is wider than 64 bits"));
        }
        let (stored, negative) = (self.big_endian(base_bytes)?, 1 << (base_bytes * 8 - 1));
        let base = if stored & negative == 0 { stored as i64 } else { -((stored ^ negative) as i64) };
        unpack(self.input, width, length, self.out)?;
        let mut entries = [0; 32];
        unpack(self.input, bits::width_of(bits::code_for(entry_width)), patches, &mut entries)?;
        let (values, mut index) = (&mut self.out[..length], 0);
        for &entry in &entries[..patches] {
            index += (entry as u64 >> patch_width) as usize;
            let value =
                values.get_mut(index).ok_or_else(|| corrupt("an integer patch lies outside its run"))?;
            *value |= (entry & (u64::MAX >> (64 - patch_width)) as i64).unbounded_shl(width as u32);
        }
        values.iter_mut().for_each(|value| *value = value.wrapping_add(base));
        Ok(())
    }

    /// A first value and step, then the sizes of further steps in the same direction, unless all are equal.
    fn delta(&mut self, code: u8, length: usize) -> Decoded<()> {
        let first = self.varint()?;
        let step = unzigzag(varint::get(self.input)? as u64);
        if code == 0 {
            self.sequence(first, step, length);
            return Ok(());
        }
        let further = length.checked_sub(2).ok_or_else(|| corrupt("a run of integer steps is too short"))?;
        let mut last = first.wrapping_add(step);
        (self.out[0], self.out[1]) = (first, last);
        unpack(self.input, bits::width_of(code), further, &mut self.out[2..])?;
        for value in &mut self.out[2..length] {
            last = if step < 0 { last.wrapping_sub(*value) } else { last.wrapping_add(*value) };
            *value = last;
        }
        Ok(())
    }

    fn sequence(&mut self, mut next: i64, step: i64, length: usize) -> usize {
        for value in &mut self.out[..length] {
            *value = next;
            next = next.wrapping_add(step);
        }
        length
    }

    fn signed(&self, stored: u64) -> i64 {
        if self.sign == Sign::Signed { unzigzag(stored) } else { stored as i64 }
    }

    fn varint(&mut self) -> Decoded<i64> {
        varint::get(self.input).map(|stored| self.signed(stored as u64))
    }

    fn big_endian(&mut self, bytes: usize) -> Decoded<u64> {
        Ok(self.input.take(bytes)?.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }
}

fn unpack(input: &mut Input, width: usize, count: usize, out: &mut [i64]) -> Decoded<()> {
    bits::unpack(
        width,
        input.take_padded((count * width).div_ceil(8))?,
        &mut out[..count.next_multiple_of(8)],
    );
    Ok(())
}
