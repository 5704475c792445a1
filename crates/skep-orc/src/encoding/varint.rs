//! Base-128 varints and zigzag signs. Decimals are stored as nothing else, so runs of them decode in bulk.

use super::Input;
use crate::error::{Decoded, corrupt};

const CONTINUES: u64 = 0x8080_8080_8080_8080;
/// The ends of the values in a block where all are of one length.
const ONE_BYTE_EACH: u64 = u64::MAX;
const TWO_BYTES_EACH: u64 = 0xaaaa_aaaa_aaaa_aaaa;

pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

pub fn put(mut value: u128, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn get(input: &mut Input) -> Decoded<u128> {
    let mut value = 0;
    for shift in (0..128).step_by(7) {
        let byte = input.byte()?;
        value |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(corrupt("a number has more than 128 bits"))
}

pub fn get_signed(input: &mut Input) -> Decoded<i128> {
    get(input).map(|value| (value >> 1) as i128 ^ -((value & 1) as i128))
}

/// Appends signed `values`, none of which exceeds `magnitude`.
pub fn put_all(values: &[i128], magnitude: u128, out: &mut Vec<u8>) {
    if magnitude < 1 << 6 {
        return out.extend(values.iter().map(|value| zigzag(*value as i64) as u8));
    }
    if magnitude >= 1 << 55 {
        return values.iter().for_each(|value| put((value << 1 ^ value >> 127) as u128, out));
    }
    let mut end = out.len();
    let longest = (129 - magnitude.leading_zeros()).div_ceil(7) as usize;
    out.resize(end + values.len() * longest + 8, 0);
    let room = &mut out[..];
    for value in values {
        let mut word = zigzag(*value as i64);
        word = word & 0x0fff_ffff | (word & 0x00ff_ffff_f000_0000) << 4;
        word = word & 0x0000_3fff_0000_3fff | (word & 0x0fff_c000_0fff_c000) << 2;
        word = word & 0x007f_007f_007f_007f | (word & 0x3f80_3f80_3f80_3f80) << 1;
        let last = (word | 1).ilog2() / 8;
        room[end..end + 8].copy_from_slice(&(word | CONTINUES & ((1 << (last * 8)) - 1)).to_le_bytes());
        end += last as usize + 1;
    }
    out.truncate(end);
}

/// Appends `count` signed values to `out`.
pub fn get_all(input: &mut Input, count: usize, out: &mut Vec<i128>) -> Decoded<()> {
    let target = out.len() + count;
    while out.len() < target {
        let mut used = 0;
        let padded = input.padded();
        while used + 64 <= input.available() && out.len() < target {
            match get_block(padded[used..].first_chunk().expect("padding follows"), target - out.len(), out) {
                0 => break,
                bytes => used += bytes,
            }
        }
        input.advance(used);
        if out.len() < target {
            out.push(get_signed(input)?);
        }
    }
    Ok(())
}

/// Passes over `count` signed values, and appends those at the ascending offsets `pick` to `out`.
pub fn get_picked(input: &mut Input, count: usize, mut pick: &[u32], out: &mut Vec<i128>) -> Decoded<()> {
    let mut done = 0;
    while done < count {
        let (padded, mut used) = (input.padded(), 0);
        while used + 64 <= input.available() {
            let block = padded[used..].first_chunk().expect("padding follows");
            let ends = ends_in(block);
            let next_done = done + ends.count_ones() as usize;
            if next_done > count || longer_than_eight(ends) {
                break;
            }
            let (mut starts, mut passed) = (ends << 1 | 1, done);
            while let Some(offset) = pick.first().map(|at| *at as usize).filter(|at| *at < next_done) {
                let start = match ends {
                    ONE_BYTE_EACH => offset - done,
                    TWO_BYTES_EACH => (offset - done) * 2,
                    _ => {
                        (passed..offset).for_each(|_| starts &= starts - 1);
                        passed = offset;
                        starts.trailing_zeros() as usize
                    }
                };
                out.push(of_eight_bytes(bytes_at(block, start)));
                pick = &pick[1..];
            }
            (done, used) = (next_done, used + 64 - ends.leading_zeros() as usize);
        }
        input.advance(used);
        if done < count {
            let value = get_signed(input)?;
            if pick.first() == Some(&(done as u32)) {
                out.push(value);
                pick = &pick[1..];
            }
            done += 1;
        }
    }
    Ok(())
}

/// A bit for each of the first 64 bytes, set where a value ends.
#[inline]
fn ends_in(block: &[u8; 72]) -> u64 {
    let mut ends = 0;
    for (index, word) in block[..64].as_chunks::<8>().0.iter().enumerate() {
        let last_bytes = !u64::from_le_bytes(*word) & CONTINUES;
        ends |= last_bytes.wrapping_mul(0x0002_0408_1020_4081) >> 56 << (index * 8);
    }
    ends
}

/// A bit for each byte from which four in a row do not end a value.
#[inline]
fn four_more(ends: u64) -> u64 {
    let two_more = !ends & !ends >> 1;
    two_more & two_more >> 2
}

#[inline]
fn longer_than_eight(ends: u64) -> bool {
    four_more(ends) & four_more(ends) >> 4 != 0
}

/// The bytes, at most eight, of the value at `start`.
#[inline]
fn bytes_at(block: &[u8; 72], start: usize) -> u64 {
    let word = u64::from_le_bytes(*block[start & 63..].first_chunk().expect("eight bytes follow"));
    let last_bytes = !word & CONTINUES;
    word & (last_bytes ^ last_bytes.wrapping_sub(1))
}

#[inline]
fn of_eight_bytes(word: u64) -> i128 {
    let word = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let word = word & 0x0000_3fff_0000_3fff | (word & 0x3fff_0000_3fff_0000) >> 2;
    i128::from(unzigzag(word & 0x0fff_ffff | word >> 32 << 28))
}

/// Decodes up to `most` values that end in the first 64 bytes, and returns the bytes used: none if some
/// value is longer than 8. Finding every end first lets the values decode independently of each other.
#[inline]
fn get_block(block: &[u8; 72], most: usize, out: &mut Vec<i128>) -> usize {
    let mut ends = ends_in(block);
    let count = most.min(ends.count_ones() as usize);
    if ends == ONE_BYTE_EACH {
        out.extend(block[..count].iter().map(|byte| i128::from(unzigzag((*byte).into()))));
        return count;
    } else if ends == TWO_BYTES_EACH {
        let pairs = block.as_chunks::<2>().0[..count].iter();
        out.extend(
            pairs.map(|[low, high]| i128::from(unzigzag(u64::from(low & 0x7f) | u64::from(*high) << 7))),
        );
        return count * 2;
    } else if longer_than_eight(ends) {
        return 0;
    }
    let (all_short, mut start) = (four_more(ends) == 0, 0);
    let mut next = || {
        let word = bytes_at(block, start);
        start = ends.trailing_zeros() as usize + 1;
        ends &= ends - 1;
        word
    };
    if all_short {
        out.extend((0..count).map(|_| {
            let word = next() as u32;
            let word = word & 0x007f_007f | (word & 0x7f00_7f00) >> 1;
            i128::from(unzigzag((word & 0x3fff | word >> 16 << 14).into()))
        }));
    } else {
        out.extend((0..count).map(|_| of_eight_bytes(next())));
    }
    start
}
