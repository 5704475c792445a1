//! A hash table that numbers distinct keys from 0, in the order that they first come. Null equals null in it.

use std::hint::black_box;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::mix;
use super::texts::Texts;
use super::words::Layout;
use crate::Result;

/// Stands for the number of a key that is not in the table.
pub(crate) const ABSENT: u32 = u32::MAX;

/// Rows are looked up this many at a time.
const STEP_ROWS: usize = 256;
/// More slots than this do not stay in a core's own cache.
const CACHED_SLOTS: usize = 1 << 15;

pub(crate) struct KeyTable {
    layout: Layout,
    texts: Texts,
    slots: Slots,
}

/// Open addressing over keys of some width. At most half the slots are in use.
struct Slots {
    seed: u64,
    /// Zero, or a key's hash above one more than its number. A key belongs at the top bits of its hash.
    slots: Vec<u64>,
    /// The words of each key, in order.
    keys: Vec<u64>,
    count: usize,
}

/// Calls a method with the width of a key as a constant, which is 0 for any of the less common.
macro_rules! by_width {
    ($width:expr, $slots:expr, $method:ident($($argument:expr),*)) => {
        match $width {
            1 => $slots.$method::<1>(1, $($argument),*),
            2 => $slots.$method::<2>(2, $($argument),*),
            3 => $slots.$method::<3>(3, $($argument),*),
            4 => $slots.$method::<4>(4, $($argument),*),
            other => $slots.$method::<0>(other, $($argument),*),
        }
    };
}

impl Slots {
    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    fn make_room(&mut self, more: usize) {
        let needed = 2 * (self.count + more);
        if needed <= self.slots.len() {
            return;
        }
        let old = std::mem::replace(&mut self.slots, vec![0; needed.next_power_of_two()]);
        for slot in old.into_iter().filter(|slot| *slot != 0) {
            let mut at = self.home((slot >> 32) as u32);
            while self.slots[at] != 0 {
                at = (at + 1) & (self.slots.len() - 1);
            }
            self.slots[at] = slot;
        }
    }

    /// Hashes one step's keys. In a large table it also reads where they belong: these reads do not depend on each
    /// other, so their cache misses overlap, as those of the lookups would not.
    #[inline(always)]
    fn prepare(&self, width: usize, words: &[u64], hashes: &mut [u32; STEP_ROWS]) {
        for (hash, key) in hashes.iter_mut().zip(words.chunks_exact(width)) {
            *hash = (mix(key.iter().fold(self.seed, |state, word| mix(state, *word)), 0) >> 32) as u32;
        }
        if self.slots.len() > CACHED_SLOTS {
            let mut firsts = [0; STEP_ROWS];
            for (first, hash) in firsts.iter_mut().zip(&*hashes) {
                let slot = self.slots[self.home(*hash)];
                *first = if (slot >> 32) as u32 == *hash { slot as u32 } else { 0 };
            }
            let key_of = |first: &u32| self.keys.get(first.saturating_sub(1) as usize * width);
            black_box(firsts.iter().filter_map(key_of).fold(0, |all, word| all ^ word));
        }
    }

    /// The number of `key`, or else the empty slot that it belongs in.
    #[inline(always)]
    fn find(&self, key: &[u64], hash: u32) -> std::result::Result<u32, usize> {
        let mut at = self.home(hash);
        loop {
            let slot = self.slots[at];
            if slot == 0 {
                return Err(at);
            } else if (slot >> 32) as u32 == hash {
                let number = slot as u32 - 1;
                let kept = &self.keys[number as usize * key.len()..][..key.len()];
                if kept.iter().zip(key).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0 {
                    return Ok(number);
                }
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    fn find_all<const WIDTH: usize>(&self, width: usize, words: &[u64], numbers: &mut [u32]) {
        let width = if WIDTH == 0 { width } else { WIDTH };
        let mut hashes = [0; STEP_ROWS];
        for (words, numbers) in words.chunks(STEP_ROWS * width).zip(numbers.chunks_mut(STEP_ROWS)) {
            self.prepare(width, words, &mut hashes);
            for ((key, hash), number) in words.chunks_exact(width).zip(&hashes).zip(numbers) {
                *number = self.find(key, *hash).unwrap_or(ABSENT);
            }
        }
    }

    fn add_all<const WIDTH: usize>(&mut self, width: usize, words: &[u64], numbers: &mut [usize]) {
        let width = if WIDTH == 0 { width } else { WIDTH };
        let mut hashes = [0; STEP_ROWS];
        for (words, numbers) in words.chunks(STEP_ROWS * width).zip(numbers.chunks_mut(STEP_ROWS)) {
            self.make_room(STEP_ROWS);
            self.prepare(width, words, &mut hashes);
            for ((key, hash), number) in words.chunks_exact(width).zip(&hashes).zip(numbers) {
                *number = match self.find(key, *hash) {
                    Ok(known) => known as usize,
                    Err(empty) => {
                        self.keys.extend_from_slice(key);
                        self.count += 1;
                        self.slots[empty] = u64::from(*hash) << 32 | self.count as u64;
                        self.count - 1
                    }
                };
            }
        }
    }
}

impl KeyTable {
    /// An empty table of keys that have at least one column, with room for `expected` of them.
    pub fn new(types: &[DataType], expected: usize) -> Result<Self> {
        let layout = Layout::new(types)?;
        // With a seed that anyone knows, keys could be chosen to collide.
        let seed = ahash::RandomState::new().hash_one(0);
        let keys = Vec::with_capacity(expected * layout.width);
        let mut slots = Slots { seed, slots: Vec::new(), keys, count: 0 };
        slots.make_room(expected + STEP_ROWS);
        Ok(Self { layout, texts: Texts::default(), slots })
    }

    /// How many keys it has.
    pub fn len(&self) -> usize {
        self.slots.count
    }

    pub fn bytes(&self) -> usize {
        size_of::<u64>() * (self.slots.slots.len() + self.slots.keys.capacity()) + self.texts.bytes()
    }

    /// The number of each row's key. New keys get the next numbers.
    pub fn add(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        let mut numbers = vec![0; keys[0].len()];
        if !numbers.is_empty() {
            let words = self.layout.encode(keys, |views, word, words| {
                self.texts.add_all(views, |row, view| words.put_wide(row, word, view));
            })?;
            by_width!(self.layout.width, self.slots, add_all(&words, &mut numbers));
        }
        Ok(numbers)
    }

    /// The number of each row's key, or [`ABSENT`].
    pub fn find(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let mut numbers = vec![0; keys[0].len()];
        if !numbers.is_empty() {
            let words = self.layout.encode(keys, |views, word, words| {
                self.texts.find_all(views, |row, view| words.put_wide(row, word, view));
            })?;
            by_width!(self.layout.width, self.slots, find_all(&words, &mut numbers));
        }
        Ok(numbers)
    }

    /// The keys, in order.
    pub fn into_columns(self) -> Result<Vec<ArrayRef>> {
        drop(self.slots.slots);
        self.layout.decode(&self.slots.keys, &self.texts.into_buffers())
    }
}
