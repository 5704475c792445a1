//! The values that one key of a join has on its built side, for the other side's scans to test their rows against.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};

use super::{bounds, canonical, for_each_known, integers, mix};
use crate::Result;

/// Integers get a bit for each value of their range, if that takes at most this many bits, or 64 for each key.
const MOST_BITS: u64 = 1 << 23;
const BLOOM_BITS_PER_KEY: usize = 16;

/// Says that rows are of no use whose `column` is null or not among `keys`.
///
/// A node that is given one may leave such rows out, or give wrong ones that fail the filter too.
#[derive(Clone, Debug)]
pub struct KeyFilter {
    /// The place of the column.
    pub column: usize,
    /// Its useful values.
    pub keys: Arc<KeySet>,
}

/// Some values. It does no work until it is first asked about them.
#[derive(Debug)]
pub struct KeySet {
    values: ArrayRef,
    bounds: OnceLock<Option<(i64, i64)>>,
    members: OnceLock<Members>,
}

#[derive(Debug)]
enum Members {
    /// Bit `n` stands for `low + n`. The last word is empty.
    Exact { low: i64, words: Vec<u64> },
    /// A Bloom filter in which a value's bits share a word.
    Hashed(Vec<u64>),
}

/// The word and the bits that stand for a hash.
#[inline]
fn bloom_bits(hash: u64, words: usize) -> (usize, u64) {
    let word = ((hash >> 32) * words as u64) >> 32;
    (word as usize, 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63))
}

/// Integers hash alike whatever their width.
fn hashes(array: &ArrayRef) -> Result<Vec<u64>> {
    if let Some(values) = integers(array) {
        return Ok(values.iter().map(|value| mix(mix(0, *value as u64), 0)).collect());
    }
    let mut hashes = vec![0; array.len()];
    create_hashes([&canonical(array)], &QualityRandomState::with_seed(0), &mut hashes)?;
    Ok(hashes)
}

fn test_exact<T: Copy + Into<i64>>(values: &[T], low: i64, words: &[u64]) -> BooleanBuffer {
    let last = words.len() as u64 - 1;
    let is_member = |value: T| {
        let bit = value.into().wrapping_sub(low) as u64;
        words[(bit / 64).min(last) as usize] >> (bit % 64) & 1
    };
    let pack =
        |group: &[T]| group.iter().rev().fold(0u64, |word, value| word << 1 | is_member(*value)).to_le();
    BooleanBuffer::new(values.chunks(64).map(pack).collect(), 0, values.len())
}

impl KeySet {
    /// The set of `values`, without nulls.
    pub fn new(values: ArrayRef) -> Arc<Self> {
        Arc::new(Self { values, bounds: OnceLock::new(), members: OnceLock::new() })
    }

    /// How many values it was made of, counting repeats.
    pub fn rows(&self) -> usize {
        self.values.len()
    }

    /// The least and the greatest, if they are integers or dates.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        *self.bounds.get_or_init(|| bounds(&integers(&self.values)?, self.values.nulls()))
    }

    /// About what share of the integers from `low` to `high` it has.
    pub fn share_of(&self, (low, high): (i64, i64)) -> Result<f64> {
        let count = match self.members()? {
            Members::Hashed(_) => self.rows(),
            Members::Exact { low: origin, words } => {
                let word =
                    |value: i64| (value.saturating_sub(*origin).max(0) as usize / 64).min(words.len() - 1);
                let within = if high < *origin { &[] } else { &words[word(low)..=word(high)] };
                within.iter().map(|word| word.count_ones() as usize).sum()
            }
        };
        Ok((count as f64 / (high.abs_diff(low) as f64 + 1.0)).min(1.0))
    }

    fn members(&self) -> Result<&Members> {
        if let Some(members) = self.members.get() {
            return Ok(members);
        }
        let is_dense =
            |(low, high): &(i64, i64)| high.abs_diff(*low) < MOST_BITS.max(64 * self.rows() as u64);
        let members = match self.bounds().filter(is_dense).zip(integers(&self.values)) {
            Some(((low, high), values)) => {
                let mut words = vec![0; high.abs_diff(low) as usize / 64 + 2];
                for_each_known(&values, self.values.nulls(), |_, value| {
                    let bit = value.abs_diff(low) as usize;
                    words[bit / 64] |= 1 << (bit % 64);
                });
                Members::Exact { low, words }
            }
            None => {
                // Few keys get more bits each, so that hardly any partition is read in vain.
                let mut words = vec![0; (self.rows() * BLOOM_BITS_PER_KEY / 64).max(1024)];
                for hash in hashes(&self.values)? {
                    let (word, bits) = bloom_bits(hash, words.len());
                    words[word] |= bits;
                }
                Members::Hashed(words)
            }
        };
        Ok(self.members.get_or_init(|| members))
    }

    /// Which values of `array` may be in the set. It has the set's type, or both hold integers.
    pub fn test(&self, array: &ArrayRef) -> Result<BooleanBuffer> {
        let found = match (self.members()?, array.data_type()) {
            (Members::Exact { low, words }, DataType::Int32) => {
                test_exact(array.as_primitive::<Int32Type>().values(), *low, words)
            }
            (Members::Exact { low, words }, _) => match integers(array) {
                Some(values) => test_exact(&values, *low, words),
                None => BooleanBuffer::new_set(array.len()),
            },
            (Members::Hashed(words), _) => {
                let hashes = hashes(array)?;
                BooleanBuffer::collect_bool(hashes.len(), |row| {
                    let (word, bits) = bloom_bits(hashes[row], words.len());
                    words[word] & bits == bits
                })
            }
        };
        Ok(match array.logical_nulls() {
            Some(nulls) => &found & nulls.inner(),
            None => found,
        })
    }
}
