//! Bloom filters, bit for bit as Java ORC's `BloomFilterUtf8` builds them.
//!
//! A value's 64-bit hash is split in halves `a` and `b`, and probe `i` tests bit `a + i * b`.

use std::f64::consts::LN_2;

use crate::proto;

/// The bloom filter of one column in one row group.
#[derive(Clone, Debug)]
pub struct Bloom {
    bits: Vec<u8>,
    probes: u32,
}

impl Bloom {
    /// An empty filter that holds `entries` values with the false positive probability `fpp`.
    pub fn new(entries: usize, fpp: f64) -> Self {
        let entries = entries.max(1) as f64;
        let words = ((-entries * fpp.ln() / (LN_2 * LN_2)) as usize / 64 + 1).min(1 << 24);
        let probes = ((words * 64) as f64 / entries * LN_2).round().max(1.0) as u32;
        Self { bits: vec![0; words * 8], probes }
    }

    /// The filter that a file stores, unless it makes no sense.
    pub fn parse(stored: proto::Bloom) -> Option<Self> {
        let probes = stored.hashes();
        let bits =
            stored.bytes.unwrap_or_else(|| stored.words.iter().flat_map(|w| w.to_le_bytes()).collect());
        (!bits.is_empty() && bits.len().is_multiple_of(8) && probes <= 1024).then_some(Self { bits, probes })
    }

    pub fn into_proto(self) -> proto::Bloom {
        proto::Bloom { hashes: Some(self.probes), words: Vec::new(), bytes: Some(self.bits) }
    }

    pub fn size(&self) -> usize {
        self.bits.len()
    }

    pub fn insert(&mut self, hash: u64) {
        for bit in self.positions(hash) {
            self.bits[bit / 8] |= 1 << (bit % 8);
        }
    }

    pub fn may_contain(&self, hash: u64) -> bool {
        self.positions(hash).all(|bit| self.bits[bit / 8] & 1 << (bit % 8) != 0)
    }

    fn positions(&self, hash: u64) -> impl Iterator<Item = usize> + use<> {
        let (first, step, size) = (hash as i32, (hash >> 32) as i32, self.bits.len() * 8);
        (1..=self.probes as i32).map(move |probe| {
            let mixed = first.wrapping_add(probe.wrapping_mul(step));
            (mixed ^ (mixed >> 31)) as usize % size
        })
    }
}

/// Thomas Wang's integer hash, with Java's signed shifts.
pub fn hash_integer(value: i64) -> u64 {
    let mut key = (!value).wrapping_add(value << 21);
    key = (key ^ key >> 24).wrapping_mul(265);
    key = (key ^ key >> 14).wrapping_mul(21);
    key ^= key >> 28;
    key.wrapping_add(key << 31) as u64
}

pub fn hash_double(value: f64) -> u64 {
    hash_integer(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64)
}

/// Hive's 64-bit variant of Murmur3, which runs one lane of the 128-bit hash.
pub fn hash_bytes(bytes: &[u8]) -> u64 {
    let scramble = |word: u64| {
        word.wrapping_mul(0x87c3_7b91_1142_53d5).rotate_left(31).wrapping_mul(0x4cf5_ad43_2745_937f)
    };
    let (words, tail) = bytes.as_chunks::<8>();
    let mut hash = words.iter().fold(104_729, |hash: u64, word| {
        (hash ^ scramble(u64::from_le_bytes(*word))).rotate_left(27).wrapping_mul(5).wrapping_add(0x52dc_e729)
    });
    hash ^= scramble(tail.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)));
    hash ^= bytes.len() as u64;
    hash = (hash ^ hash >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
    hash = (hash ^ hash >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    hash ^ hash >> 33
}
