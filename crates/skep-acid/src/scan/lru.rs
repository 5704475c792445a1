//! A map of bounded size that forgets what was used longest ago.

use std::hash::Hash;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hashlink::LruCache;
use parking_lot::Mutex;

/// What the map itself takes for an entry.
const ENTRY_OVERHEAD: usize = 128;

pub(super) struct Lru<K, V> {
    /// Each value with its size.
    entries: Mutex<LruCache<K, (V, usize)>>,
    bytes: AtomicUsize,
}

impl<K: Eq + Hash, V> Default for Lru<K, V> {
    fn default() -> Self {
        Self { entries: Mutex::new(LruCache::new_unbounded()), bytes: AtomicUsize::new(0) }
    }
}

impl<K: Eq + Hash, V: Clone> Lru<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.entries.lock().get(key).map(|(value, _)| value.clone())
    }

    /// Adds a `value` of `bytes`, and keeps the whole within `capacity`.
    pub fn put(&self, key: K, value: V, bytes: usize, capacity: usize) {
        let bytes = bytes + ENTRY_OVERHEAD;
        if bytes <= capacity / 2 {
            self.bytes.fetch_add(bytes, Relaxed);
            if let Some((_, replaced)) = self.entries.lock().insert(key, (value, bytes)) {
                self.bytes.fetch_sub(replaced, Relaxed);
            }
        }
        self.shrink_to(capacity);
    }

    pub fn shrink_to(&self, capacity: usize) {
        while self.bytes.load(Relaxed) > capacity {
            let Some((_, (_, bytes))) = self.entries.lock().remove_lru() else { return };
            self.bytes.fetch_sub(bytes, Relaxed);
        }
    }
}
