//! Hive's identifiers, each a type of its own so that swapping two fails to compile.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A transaction, unique within a metastore.
    TxnId(i64)
}
id! {
    /// One transaction's writes to one table, unique within that table.
    WriteId(i64)
}
id! {
    /// A position in the warehouse's commit order. Snapshots and table versions are such positions.
    CommitSeq(i64)
}
id! {
    /// Tells apart the outputs that share a write id.
    StatementId(u16)
}
id! {
    /// A bucket of a bucketed table, or a writer's number in an unbucketed one.
    BucketId(u32)
}

impl StatementId {
    /// The highest id that fits the 12 bits that a row id has for it.
    pub const MAX: Self = Self(4095);
}

impl BucketId {
    /// The highest bucket that fits the 12 bits that a row id has for it.
    pub const MAX: Self = Self(4095);
}

/// A row's identity within its partition, which SQL calls `ROW__ID`. Orders as events do in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId {
    /// The write that inserted the row: Hive's `originalTransaction`.
    pub write_id: WriteId,
    /// Codec, bucket and statement id packed as Hive's `BucketCodec` does. Never re-encoded.
    pub bucket: i32,
    /// The row's number among those with the same write id and `bucket`.
    pub row: i64,
}
