//! Keeps one copy of each long text, so that two keys are equal exactly if their views are.
//!
//! An Arrow view is 16 bytes. It holds a short text itself, and otherwise the text's length, start and place.

use arrow::array::{Array, BinaryViewArray};
use arrow::buffer::Buffer;
use hashbrown::HashTable;

/// The longest text that a view holds itself.
const INLINE_BYTES: u32 = 12;
const FIRST_BLOCK_BYTES: usize = 4 << 10;
const BLOCK_BYTES: usize = 1 << 20;

/// Stands for a null. No text is this long.
pub(super) const NULL_VIEW: u128 = u32::MAX as u128;
/// Stands for a long text that is not kept.
const UNKNOWN_VIEW: u128 = u128::MAX;

#[derive(Clone, Copy)]
struct Kept {
    hash: u32,
    length: u32,
    block: u32,
    start: u32,
}

impl Kept {
    fn text(self, blocks: &[Vec<u8>]) -> &[u8] {
        &blocks[self.block as usize][self.start as usize..][..self.length as usize]
    }

    /// `view`, pointing at this copy.
    fn in_place_of(self, view: u128) -> u128 {
        u128::from(view as u64) | u128::from(self.block) << 64 | u128::from(self.start) << 96
    }
}

/// The table takes a hash's lowest bits for a place, and its highest for a tag.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[derive(Default)]
pub(super) struct Texts {
    hasher: ahash::RandomState,
    kept: HashTable<Kept>,
    blocks: Vec<Vec<u8>>,
    block_bytes: usize,
}

/// Gives `each` the view of every row, with those of long texts replaced by `long`.
#[inline]
fn for_each_view(
    array: &BinaryViewArray,
    mut long: impl FnMut(u128, &[u8]) -> u128,
    mut each: impl FnMut(usize, u128),
) {
    if array.data_buffers().is_empty() {
        array.views().iter().enumerate().for_each(|(row, view)| each(row, *view));
    } else {
        // Neighbours often come from one row of a join, or one entry of a dictionary.
        let mut last = (0, 0);
        for (row, view) in array.views().iter().copied().enumerate() {
            if view as u32 <= INLINE_BYTES {
                each(row, view);
            } else if array.is_valid(row) {
                if view != last.0 {
                    last = (view, long(view, array.value(row)));
                }
                each(row, last.1);
            }
        }
    }
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| each(row, NULL_VIEW));
    }
}

impl Texts {
    pub fn bytes(&self) -> usize {
        self.kept.allocation_size() + self.block_bytes
    }

    /// Gives `each` the view of every row of `array`, keeping the texts that are new.
    #[inline]
    pub fn add_all(&mut self, array: &BinaryViewArray, each: impl FnMut(usize, u128)) {
        for_each_view(array, |view, text| self.add(text).in_place_of(view), each);
    }

    /// As [`add_all`](Self::add_all), but a new text gets a view that equals no other.
    #[inline]
    pub fn find_all(&self, array: &BinaryViewArray, each: impl FnMut(usize, u128)) {
        let find = |view, text: &[u8]| {
            self.find(self.hash(text), text).map_or(UNKNOWN_VIEW, |kept| kept.in_place_of(view))
        };
        for_each_view(array, find, each);
    }

    fn hash(&self, text: &[u8]) -> u32 {
        self.hasher.hash_one(text) as u32
    }

    #[inline]
    fn find(&self, hash: u32, text: &[u8]) -> Option<Kept> {
        self.kept.find(widened(hash), |kept| kept.hash == hash && kept.text(&self.blocks) == text).copied()
    }

    #[inline]
    fn add(&mut self, text: &[u8]) -> Kept {
        let hash = self.hash(text);
        self.find(hash, text).unwrap_or_else(|| self.keep(hash, text))
    }

    fn keep(&mut self, hash: u32, text: &[u8]) -> Kept {
        if self.blocks.last().is_none_or(|last| last.capacity() - last.len() < text.len()) {
            let capacity = self.block_bytes.clamp(FIRST_BLOCK_BYTES, BLOCK_BYTES).max(text.len());
            self.blocks.push(Vec::with_capacity(capacity));
            self.block_bytes += capacity;
        }
        let block = self.blocks.len() - 1;
        let start = self.blocks[block].len();
        self.blocks[block].extend_from_slice(text);
        let kept = Kept { hash, length: text.len() as u32, block: block as u32, start: start as u32 };
        self.kept.insert_unique(widened(hash), kept, |other| widened(other.hash));
        kept
    }

    /// The buffers that its views point into.
    pub fn into_buffers(self) -> Vec<Buffer> {
        self.blocks.into_iter().map(Buffer::from_vec).collect()
    }
}
