//! The distinct strings of one column in one stripe, numbered in order of arrival.

use ahash::RandomState;
use arrow::array::BinaryViewArray;
use hashbrown::HashTable;

/// The longest value that an Arrow view holds in itself.
const INLINE: u32 = 12;

struct Entry {
    /// The whole view of a short value, and the length and first four bytes of a long one.
    key: u128,
    hash: u64,
    start: usize,
    /// The last row group that it appeared in.
    group: usize,
}

#[derive(Default)]
pub struct Dictionary {
    hasher: RandomState,
    table: HashTable<u32>,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * (size_of::<Entry>() + 8)
    }

    pub fn get(&self, id: u32) -> &[u8] {
        let entry = &self.entries[id as usize];
        &self.bytes[entry.start..][..entry.key as u32 as usize]
    }

    /// Appends the number of each of `values` to `ids`, and returns those that are new to row group `group`.
    pub fn intern(&mut self, values: &BinaryViewArray, group: usize, ids: &mut Vec<u32>) -> Vec<u32> {
        let mut fresh = Vec::new();
        ids.extend(values.views().iter().enumerate().map(|(row, &view)| {
            let (key, hash, found) = if view as u32 <= INLINE {
                let hash = self.hasher.hash_one(view);
                (view, hash, self.table.find(hash, |id| self.entries[*id as usize].key == view))
            } else {
                let value = values.value(row);
                let hash = self.hasher.hash_one(value);
                (u128::from(view as u64), hash, self.table.find(hash, |id| self.get(*id) == value))
            };
            let id = match found {
                Some(id) => *id,
                None => self.add(key, hash, values.value(row)),
            };
            let entry = &mut self.entries[id as usize];
            if entry.group != group {
                entry.group = group;
                fresh.push(id);
            }
            id
        }));
        fresh
    }

    #[inline(never)]
    fn add(&mut self, key: u128, hash: u64, value: &[u8]) -> u32 {
        let id = self.entries.len() as u32;
        self.entries.push(Entry { key, hash, start: self.bytes.len(), group: usize::MAX });
        self.bytes.extend_from_slice(value);
        self.table.insert_unique(hash, id, |id| self.entries[*id as usize].hash);
        id
    }

    /// Every number, in the order of the values.
    pub fn sorted(&self) -> Vec<u32> {
        let mut ids: Vec<u32> = (0..self.len() as u32).collect();
        ids.sort_unstable_by_key(|id| self.get(*id));
        ids
    }
}
