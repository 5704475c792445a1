//! Big-endian bit packing. Eight values of `W` bits fill exactly `W` bytes, so with `W` a constant every
//! shift and offset in a group of eight is one too, and the compiler unrolls the group without branches.

/// The widths that a 5-bit code can name.
const WIDTHS: [u8; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32,
    40, 48, 56, 64,
];

macro_rules! for_width {
    ($width:expr, $function:ident $arguments:tt) => {
        for_width!($width, $function $arguments,
            1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 26 28 30 32 40 48 56 64)
    };
    ($width:expr, $function:ident $arguments:tt, $($constant:literal)*) => {
        match $width {
            $($constant => $function::<$constant> $arguments,)*
            other => unreachable!("{other} bits is not a width that ORC packs"),
        }
    };
}

/// The width that the low five bits of `code` name.
pub fn width_of(code: u8) -> usize {
    WIDTHS[usize::from(code & 31)].into()
}

/// The code of the narrowest width of at least `bits`, which is at most 64.
pub fn code_for(bits: u32) -> u8 {
    WIDTHS.partition_point(|width| u32::from(*width) < bits) as u8
}

/// Fills `out`, whose length is a multiple of 8. Up to 72 bytes beyond the values may be loaded.
pub fn unpack(width: usize, padded: &[u8], out: &mut [i64]) {
    for_width!(width, unpack_groups(padded, out));
}

fn unpack_groups<const W: usize>(padded: &[u8], out: &mut [i64]) {
    for (group, values) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let bytes = &padded[group * W..][..W + 8];
        for (index, value) in values.iter_mut().enumerate() {
            let bit = index * W;
            let word = u64::from_be_bytes(*bytes[bit / 8..].first_chunk().expect("eight bytes follow"));
            *value = (word << (bit % 8) >> (64 - W)) as i64;
        }
    }
}

/// Appends `count` values. `values` is padded with zeros to a multiple of 8, and each fits `width` bits.
pub fn pack(width: usize, values: &[u64], count: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + values.len() / 8 * width + 8, 0);
    let room = &mut out[start..];
    for_width!(width, pack_groups(values, room));
    out.truncate(start + (count * width).div_ceil(8));
}

fn pack_groups<const W: usize>(values: &[u64], out: &mut [u8]) {
    for (group, values) in values.as_chunks::<8>().0.iter().enumerate() {
        let mut words = [0u64; 9];
        for (index, value) in values.iter().enumerate() {
            let (word, offset) = (index * W / 64, index * W % 64);
            words[word] |= value << (64 - W) >> offset;
            if offset + W > 64 {
                words[word + 1] |= value << (128 - W - offset);
            }
        }
        let room = &mut out[group * W..][..W.next_multiple_of(8)];
        for (bytes, word) in room.as_chunks_mut::<8>().0.iter_mut().zip(words) {
            *bytes = word.to_be_bytes();
        }
    }
}
