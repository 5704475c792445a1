//! Keeps columns of files that never change, decoded, a row group at a time.
//!
//! It holds every stored row, deleted or not, so an entry is right for any snapshot and is never out of date. Which rows
//! are live is worked out by each scan.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use skep_core::{Form, HiveType};

use super::chunk::Chunk;
use super::lru::Lru;

/// A row group of a column of a file, as a table of today reads it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// The [number](super::file::FileFacts::number) of the file.
    pub file: u64,
    pub first_row: u64,
    pub column: usize,
    pub ty: HiveType,
    pub form: Form,
}

/// Decoded rows, which any number of tables may share.
#[derive(Default)]
pub struct RowCache(Lru<Key, Arc<Chunk>>);

impl RowCache {
    /// Forgets rows until it takes at most `bytes`.
    pub fn shrink_to(&self, bytes: usize) {
        self.0.shrink_to(bytes);
    }
}

/// One statement's use of a [`RowCache`].
pub struct RowCacheUse {
    cache: Arc<RowCache>,
    /// How many bytes the cache may take now. It is absent if the statement adds nothing.
    capacity: Option<Box<dyn Fn() -> usize + Send + Sync>>,
    /// The size of all that the statement has found or added.
    used: AtomicUsize,
}

impl RowCacheUse {
    /// Takes what `cache` has, and adds nothing.
    pub fn finding(cache: Arc<RowCache>) -> Self {
        Self { cache, capacity: None, used: AtomicUsize::new(0) }
    }

    /// Also adds what it decodes, and keeps the cache within what `capacity` gives at the time.
    pub fn filling(cache: Arc<RowCache>, capacity: impl Fn() -> usize + Send + Sync + 'static) -> Self {
        Self { capacity: Some(Box::new(capacity)), ..Self::finding(cache) }
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<Chunk>> {
        let chunk = self.cache.0.get(key)?;
        self.used.fetch_add(chunk.bytes(), Relaxed);
        Some(chunk)
    }

    /// A statement that reads more than fits stops adding. It would only push out the rows that it read first, and find
    /// none of them when it runs again.
    pub(super) fn has_room(&self) -> bool {
        self.capacity.as_ref().is_some_and(|capacity| self.used.load(Relaxed) < capacity() / 8 * 7)
    }

    pub(super) fn put(&self, key: Key, chunk: Arc<Chunk>) {
        let bytes = chunk.bytes();
        self.used.fetch_add(bytes, Relaxed);
        self.cache.0.put(key, chunk, bytes, self.capacity.as_ref().map_or(0, |capacity| capacity()));
    }
}

impl fmt::Debug for RowCacheUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowCacheUse").field("used", &self.used).finish_non_exhaustive()
    }
}
