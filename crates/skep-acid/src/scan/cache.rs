//! Remembers what was learned from files that never change.

use std::any::Any;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::lru::Lru;

/// A table's id, a path, and for a file the length that was read.
type Key = (u64, OsString, Option<u64>);

/// Directory listings, footers and deleted row ids, shared by every scan. It holds no rows and no open files.
pub struct Cache {
    capacity: usize,
    entries: Lru<Key, Arc<dyn Any + Send + Sync>>,
}

impl Cache {
    /// A cache of about `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Lru::default() }
    }

    /// What was learned of the first `length` bytes of a table's file, or of all of a directory.
    pub fn get<T: Any + Send + Sync>(&self, table: u64, path: &Path, length: Option<u64>) -> Option<Arc<T>> {
        self.entries.get(&(table, path.into(), length))?.downcast().ok()
    }

    /// Keeps a `value` of about `size` bytes for [`get`](Self::get).
    pub fn put<T: Any + Send + Sync>(
        &self,
        table: u64,
        path: &Path,
        length: Option<u64>,
        value: Arc<T>,
        size: usize,
    ) {
        self.entries.put((table, path.into(), length), value, size + path.as_os_str().len(), self.capacity);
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
        let kept = (0..100).filter(|length| cache.get::<u64>(1, path, Some(*length)).is_some());
        assert!((5..=10).contains(&kept.count()));
    }
}
