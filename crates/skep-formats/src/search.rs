//! Finds the end of a short piece of text, such as a cell, eight bytes at a time.
//!
//! `memchr` is faster over long distances, but calling it costs more than looking through a usual cell does.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES << 7;

/// Has the high bit of the first byte of `word` that is below `limit`, and of none before it.
#[inline]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH_BITS
}

#[inline]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// The place of the first byte that `marks` marks in its word.
#[inline]
fn first(bytes: &[u8], marks: impl Fn(u64) -> u64) -> Option<usize> {
    let (words, rest) = bytes.as_chunks();
    let place =
        |word| Some(marks(u64::from_le_bytes(word))).filter(|bits| *bits != 0).map(u64::trailing_zeros);
    for (index, word) in words.iter().enumerate() {
        if let Some(bit) = place(*word) {
            return Some(8 * index + bit as usize / 8);
        }
    }
    let in_rest = rest.iter().position(|byte| marks((*byte).into()) & 0x80 != 0)?;
    Some(8 * words.len() + in_rest)
}

/// The place of the first `separator` or line end.
#[inline]
pub(crate) fn cell_end(bytes: &[u8], separator: u8) -> Option<usize> {
    first(bytes, |word| equal(word, separator) | equal(word, b'\n') | equal(word, b'\r'))
}

/// The place of the first byte that cannot stand as it is in a JSON string.
#[inline]
pub(crate) fn json_string_end(bytes: &[u8]) -> Option<usize> {
    first(bytes, |word| equal(word, b'"') | equal(word, b'\\') | below(word, b' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_told_apart_in_every_place() {
        for byte in 0..=u8::MAX {
            for place in 0..19 {
                let mut bytes = "é-!#".repeat(4).into_bytes();
                bytes[place] = byte;
                assert_eq!(cell_end(&bytes, b','), b",\n\r".contains(&byte).then_some(place));
                assert_eq!(
                    json_string_end(&bytes),
                    (byte < b' ' || b"\"\\".contains(&byte)).then_some(place)
                );
            }
        }
    }
}
