//! Remembers what was learned from files that never change.
//!
//! Entries live in two generations. When the young one is full it replaces the old, and a hit in the old one
//! moves back. That approximates least-recently-used eviction with no bookkeeping on a hit.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

/// A table's id, a path, and for a file the length that was read.
type Key = (u64, PathBuf, Option<u64>);
/// A value and its size in bytes.
type Entry = (Arc<dyn Any + Send + Sync>, usize);

/// Directory listings, footers and deleted row ids, shared by every scan. It holds no rows and no open files.
pub struct Cache {
    capacity: usize,
    generations: Mutex<Generations>,
}

#[derive(Default)]
struct Generations {
    young: HashMap<Key, Entry>,
    young_bytes: usize,
    old: HashMap<Key, Entry>,
}

impl Cache {
    /// A cache of about `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, generations: Mutex::default() }
    }

    pub(super) fn get<T: Any + Send + Sync>(
        &self,
        table: u64,
        path: &Path,
        length: Option<u64>,
    ) -> Option<Arc<T>> {
        let (key, mut generations) = ((table, path.to_owned(), length), self.generations.lock());
        if let Some((value, _)) = generations.young.get(&key) {
            return value.clone().downcast().ok();
        }
        let (value, size) = generations.old.remove(&key)?;
        generations.insert(key, (value.clone(), size), self.capacity / 2);
        value.downcast().ok()
    }

    pub(super) fn put<T: Any + Send + Sync>(
        &self,
        table: u64,
        path: &Path,
        length: Option<u64>,
        value: Arc<T>,
        size: usize,
    ) {
        let size = size + path.as_os_str().len() + size_of::<(Key, Entry)>();
        self.generations.lock().insert((table, path.to_owned(), length), (value, size), self.capacity / 2);
    }
}

impl Generations {
    fn insert(&mut self, key: Key, entry: Entry, limit: usize) {
        if entry.1 > limit {
            return;
        }
        if self.young_bytes + entry.1 > limit {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += entry.1;
        self.young.insert(key, entry);
    }
}

impl Default for Cache {
    /// 128 MiB.
    fn default() -> Self {
        Self::new(128 << 20)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_in_use_stay_and_the_rest_are_bounded() {
        let (cache, path) = (Cache::new(10_000), Path::new("f"));
        for length in 0..100 {
            cache.put(1, path, Some(length), Arc::new(length), 1000);
            assert_eq!(cache.get(1, path, Some(0)), Some(Arc::new(0u64)));
        }
        assert_eq!(cache.get::<u64>(2, path, Some(0)), None);
        let generations = cache.generations.lock();
        assert!(generations.young.len() + generations.old.len() <= 10);
    }
}
