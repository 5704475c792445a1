//! Encodes integers in run-length encoding 2.
//!
//! Java's writer looks at one value at a time and cuts a run at every three equal values. This one takes
//! 512 values, measures them in a few branch-free passes, and writes them as one run: a fixed step, varying
//! steps, offsets from the minimum, or the plain values. Long runs also decode fastest. Repeats inside
//! a run are left to the compression codec.

use super::varint::{self, zigzag};
use super::{Output, Sign, bits};
use crate::compression::Codec;

const RUN: usize = 512;
const DIRECT: u8 = 1;
const PATCHED: u8 = 2;
const DELTA: u8 = 3;

pub struct IntEncoder {
    output: Output,
    sign: Sign,
    /// Fewer than `RUN` values.
    pending: Vec<i64>,
}

impl IntEncoder {
    pub fn new(codec: Codec, sign: Sign) -> Self {
        Self { output: Output::new(codec), sign, pending: Vec::new() }
    }

    pub fn write(&mut self, mut values: &[i64]) {
        if !self.pending.is_empty() {
            let (head, rest) = values.split_at(values.len().min(RUN - self.pending.len()));
            self.pending.extend_from_slice(head);
            if self.pending.len() == RUN {
                self.end_run();
            }
            values = rest;
        }
        let (runs, rest) = values.as_chunks::<RUN>();
        self.output.append(|out| runs.iter().for_each(|run| encode(run, self.sign, out)));
        self.pending.extend_from_slice(rest);
    }

    pub fn write_repeated(&mut self, value: i64, count: usize) {
        self.end_run();
        self.output.append(|out| {
            (0..count)
                .step_by(RUN)
                .for_each(|done| sequence(value, 0, RUN.min(count - done), self.sign, out));
        });
    }

    /// Starts a new run and records where.
    pub fn mark(&mut self, positions: &mut Vec<u64>) {
        self.end_run();
        self.output.mark(positions);
        positions.push(0);
    }

    pub fn size(&self) -> usize {
        self.output.size() + self.pending.capacity() * 8
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.end_run();
        self.pending = Vec::new();
        self.output.finish()
    }

    fn end_run(&mut self) {
        if !self.pending.is_empty() {
            self.output.append(|out| encode(&self.pending, self.sign, out));
            self.pending.clear();
        }
    }
}

fn stored(value: i64, sign: Sign) -> u64 {
    if sign == Sign::Signed { zigzag(value) } else { value as u64 }
}

fn code_of(highest: u64) -> u8 {
    bits::code_for(64 - highest.leading_zeros())
}

fn steps(values: &[i64]) -> impl Iterator<Item = i64> {
    values[1..].iter().zip(values).map(|(next, value)| next.wrapping_sub(*value))
}

fn encode(values: &[i64], sign: Sign, out: &mut Vec<u8>) {
    let (first, count) = (values[0], values.len());
    let all_bits = values.iter().fold(0, |bits, value| bits | stored(*value, sign));
    let plain = code_of(all_bits);
    // Below 2^61 no difference overflows.
    if count > 3 && all_bits < 1 << 61 {
        let step = values[1] - first;
        let (uneven, rises, falls) = steps(values)
            .fold((0, 0, 0), |(uneven, rises, falls), s| (uneven | s ^ step, rises | s, falls | -s));
        if uneven == 0 {
            return sequence(first, step, count, sign, out);
        }
        // With no negative step, `rises` holds the bits of every step's size; `falls` likewise.
        let sizes = rises.max(falls);
        if sizes >= 0 && code_of(sizes as u64) < plain {
            return monotonic(values, code_of(sizes as u64).max(1), sign, out);
        }
        let (min, max) = range(values, all_bits);
        let narrow = code_of((max - min) as u64);
        if narrow < 31 && (bits::width_of(plain) - bits::width_of(narrow.min(plain))) * count > 128 {
            return offsets(values, min, narrow, out);
        }
    }
    header(DIRECT, plain, count, out);
    pack(plain, values.iter().map(|value| stored(*value, sign)), out);
}

fn range(values: &[i64], all_bits: u64) -> (i64, i64) {
    // Baseline x86-64 has no vector comparison of 64-bit integers.
    if all_bits < 1 << 31 {
        let narrow = values.iter().map(|value| *value as i32);
        let (min, max) = narrow.fold((i32::MAX, i32::MIN), |(min, max), v| (min.min(v), max.max(v)));
        return (min.into(), max.into());
    }
    values.iter().fold((i64::MAX, i64::MIN), |(min, max), v| (min.min(*v), max.max(*v)))
}

fn header(kind: u8, code: u8, count: usize, out: &mut Vec<u8>) {
    out.extend([kind << 6 | code << 1 | ((count - 1) >> 8) as u8, (count - 1) as u8]);
}

fn pack(code: u8, values: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
    let mut padded = [0; RUN];
    let count = padded.iter_mut().zip(values).map(|(slot, value)| *slot = value).count();
    bits::pack(bits::width_of(code), &padded[..count.next_multiple_of(8)], count, out);
}

fn sequence(first: i64, step: i64, count: usize, sign: Sign, out: &mut Vec<u8>) {
    if count < 3 {
        let values = [first, first + step];
        return encode(&values[..count], sign, out);
    }
    header(DELTA, 0, count, out);
    varint::put(stored(first, sign).into(), out);
    varint::put(zigzag(step).into(), out);
}

fn monotonic(values: &[i64], code: u8, sign: Sign, out: &mut Vec<u8>) {
    // The first step gives the direction, so it may not be zero.
    let repeats = steps(values).take_while(|step| *step == 0).count();
    if repeats > 0 {
        sequence(values[0], 0, repeats, sign, out);
    }
    let values = &values[repeats..];
    if values.len() < 3 {
        return encode(values, sign, out);
    }
    header(DELTA, code, values.len(), out);
    varint::put(stored(values[0], sign).into(), out);
    varint::put(zigzag(values[1] - values[0]).into(), out);
    pack(code, steps(&values[1..]).map(i64::unsigned_abs), out);
}

/// A patched run. Readers insist on at least one patch, so it has one that changes nothing.
fn offsets(values: &[i64], base: i64, code: u8, out: &mut Vec<u8>) {
    let base_bytes = (65 - base.unsigned_abs().leading_zeros()).div_ceil(8) as usize;
    let sign_and_magnitude = base.unsigned_abs() | u64::from(base < 0) << (base_bytes * 8 - 1);
    header(PATCHED, code, values.len(), out);
    out.extend([(base_bytes as u8 - 1) << 5, 1]);
    out.extend_from_slice(&sign_and_magnitude.to_be_bytes()[8 - base_bytes..]);
    pack(code, values.iter().map(|value| (value - base) as u64), out);
    out.push(0);
}
