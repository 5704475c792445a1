//! How `skep.memory.limit` is divided.
//!
//! Operators and the cache of decoded rows share half of it, and the cache has only what the operators leave.
//! Footers may have an eighth. The rest is for batches on their way, for writers, and for the allocator's slack.

use std::sync::{Arc, LazyLock};

use skep_acid::{Cache, RowCache, RowCacheUse};
use skep_core::Settings;
use skep_operators::{MemoryLimit, held_bytes};

/// The limit is on the process, so all its warehouses have one cache.
static ROW_CACHE: LazyLock<Arc<RowCache>> = LazyLock::new(Arc::default);

/// The bytes that operators may hold, if there is a limit.
pub(crate) fn operator_bytes(settings: &Settings) -> Option<usize> {
    settings.memory_limit.map(|limit| (limit / 2) as usize)
}

/// How much of the `free` bytes the cache may fill. Its many small entries leave gaps that the allocator cannot give back.
fn cache_bytes(free: usize) -> usize {
    free / 2
}

pub(crate) fn limit(settings: &Settings) -> MemoryLimit {
    MemoryLimit {
        bytes: operator_bytes(settings).unwrap_or(usize::MAX),
        make_room: |free| ROW_CACHE.shrink_to(cache_bytes(free)),
    }
}

/// What a statement does with the cache of decoded rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// It keeps what it decodes, as a query does.
    Fill,
    /// It takes what is there. A write wants a few rows of many columns, which nobody may ask for again.
    Find,
}

/// A statement's use of the cache, unless that is turned off.
pub fn row_cache(settings: &Settings, caching: Caching) -> Option<Arc<RowCacheUse>> {
    let size = Some(settings.cache_size as usize).filter(|size| *size > 0)?;
    let shared = limit(settings).bytes;
    let capacity = move || size.min(cache_bytes(shared.saturating_sub(held_bytes())));
    Some(Arc::new(match caching {
        Caching::Fill => RowCacheUse::filling(ROW_CACHE.clone(), capacity),
        Caching::Find => RowCacheUse::finding(ROW_CACHE.clone()),
    }))
}

/// A warehouse's cache of listings, footers and deletes.
pub fn footer_cache(settings: &Settings) -> Cache {
    const MOST_BYTES: u64 = 1 << 30;
    Cache::new(settings.memory_limit.map_or(MOST_BYTES, |limit| MOST_BYTES.min(limit / 8)) as usize)
}
