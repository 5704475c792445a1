//! Scans: a partition is planned as one [`Split`] for each stripe, and each split is read by itself.
//!
//! Hive merges sorted inserts with sorted deletes. Here deletes are bitmaps that travel with the split, so
//! reading needs no merge and no order, and usually does not even decode the event columns.

mod cache;
mod chunk;
mod column;
mod dense;
mod file;
mod filter;
mod found;
mod lru;
mod mask;
mod plan;
mod projection;
mod read;
mod row_cache;
mod split;

use std::sync::Arc;

pub use cache::Cache;
pub use filter::RowFilter;
use parking_lot::Mutex;
pub(crate) use plan::Sources;
pub use plan::{Events, Plan, Pruning};
pub use read::{Output, Read, SplitReader};
pub use row_cache::{RowCache, RowCacheUse};
use skep_core::Field;
use skep_core::storage::Storage;
pub use split::Split;

/// A table of ORC files, ready to plan and read. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Table {
    storage: Arc<dyn Storage>,
    columns: Arc<[Field]>,
    cache: Option<(Arc<Cache>, u64)>,
    last_projection: Arc<Mutex<Option<projection::Projection>>>,
}

impl Table {
    /// A table with these columns, leaving out the partition columns. Older files are converted to them.
    pub fn new(storage: Arc<dyn Storage>, columns: impl Into<Arc<[Field]>>) -> Self {
        Self { storage, columns: columns.into(), cache: None, last_projection: Arc::default() }
    }

    /// Keeps listings, footers and deletes in `cache`. No two tables that ever share a path may share an id.
    pub fn with_cache(self, cache: Arc<Cache>, table_id: u64) -> Self {
        Self { cache: Some((cache, table_id)), ..self }
    }
}
