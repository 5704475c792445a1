//! The schema, as numbered steps. A released step never changes; a new one is added after it.

use crate::{Error, Result};

const STEPS: [&str; 5] = [
    include_str!("migrations/0001_initial.sql"),
    include_str!("migrations/0002_guests.sql"),
    include_str!("migrations/0003_guest_commits.sql"),
    include_str!("migrations/0004_home.sql"),
    include_str!("migrations/0005_versioned_catalog.sql"),
];

/// The version that this build reads and writes.
pub(super) const CURRENT: usize = STEPS.len();

/// The SQLite script that brings a schema from version `found` to [`CURRENT`].
pub(super) fn for_sqlite(found: i64) -> Result<String> {
    let found = found as usize;
    Ok(STEPS.get(found..).ok_or(Error::NewerSchema { found, known: CURRENT })?.concat())
}

/// The same for PostgreSQL, where text must sort by bytes for prefix ranges to work.
pub(super) fn for_postgres(found: i64) -> Result<String> {
    let script = for_sqlite(found)?.replace(" WITHOUT ROWID", "").replace(" BLOB", " BYTEA");
    Ok(script.replace(" TEXT", " TEXT COLLATE \"C\""))
}
