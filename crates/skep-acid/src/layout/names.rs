//! The names of directories and files. Matches Hive's `AcidUtils`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use skep_core::{BucketId, StatementId, TxnId, WriteId};

pub const VERSION_FILE: &str = "_orc_acid_version";
pub const METADATA_FILE: &str = "_metadata_acid";
pub const SIDE_FILE_SUFFIX: &str = "_flush_length";
const STAGING_PREFIX: &str = "_staging_";
const HISTORY_PREFIX: &str = "_history_";

/// What a directory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum DirKind {
    /// Every row as of one write id.
    Base,
    /// Inserted rows.
    Delta,
    /// The ids of deleted rows.
    DeleteDelta,
}

impl DirKind {
    const ALL: [Self; 3] = [Self::Base, Self::Delta, Self::DeleteDelta];

    fn prefix(self) -> &'static str {
        ["base_", "delta_", "delete_delta_"][self as usize]
    }
}

/// `base_W[_vT]`, `delta_MIN_MAX[_S][_vT]` or `delete_delta_MIN_MAX[_S][_vT]`. It displays as Hive pads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DirName {
    /// What it holds.
    pub kind: DirKind,
    /// The lowest write id. For a base, the same as `max`.
    pub min: WriteId,
    /// The highest write id.
    pub max: WriteId,
    /// The statement that wrote a delta. Compacted and streamed deltas have none.
    pub statement: Option<StatementId>,
    /// The transaction of the compaction that wrote it.
    pub compaction: Option<TxnId>,
    /// Whether it holds what a major compaction dropped. Its name then starts with `_history_`, which Hive ignores.
    pub is_history: bool,
}

impl DirName {
    /// The base that `INSERT OVERWRITE` or `TRUNCATE` writes.
    pub fn base(write_id: WriteId) -> Self {
        Self {
            kind: DirKind::Base,
            min: write_id,
            max: write_id,
            statement: None,
            compaction: None,
            is_history: false,
        }
    }

    /// The delta that one statement writes.
    pub fn delta(write_id: WriteId, statement: StatementId) -> Self {
        Self { kind: DirKind::Delta, statement: Some(statement), ..Self::base(write_id) }
    }

    /// The delete delta that goes with this delta.
    pub fn deletes(self) -> Self {
        Self { kind: DirKind::DeleteDelta, ..self }
    }

    /// The delta of the rows that were dropped in making this base. Its delete delta says which write deleted each.
    pub fn history(self) -> Self {
        Self { kind: DirKind::Delta, min: self.max.min(WriteId(0)), is_history: true, ..self }
    }

    /// As [`parse`](Self::parse), taking the names of history too.
    pub fn parse_any(name: &str) -> Option<Self> {
        match name.strip_prefix(HISTORY_PREFIX) {
            Some(rest) => {
                Some(Self { is_history: true, ..Self::parse(rest).filter(|dir| dir.compaction.is_some())? })
            }
            None => Self::parse(name),
        }
    }

    /// Parses one of Hive's names, with numbers of any width.
    pub fn parse(name: &str) -> Option<Self> {
        let (kind, rest) =
            DirKind::ALL.into_iter().find_map(|kind| Some((kind, name.strip_prefix(kind.prefix())?)))?;
        let (ids, compaction) = match rest.split_once("_v") {
            Some((ids, txn)) => (ids, Some(TxnId(digits(txn)?)).filter(|txn| txn.0 != 0)),
            None => (rest, None),
        };
        let (min, max, statement) = match (kind, &ids.split('_').collect::<Vec<_>>()[..]) {
            // Hive names the first compaction of a converted table with the lowest 64-bit number.
            (DirKind::Base, [id]) => id.parse().ok().map(|id| (id, id, None))?,
            (DirKind::Base, _) => return None,
            (_, [min, max]) => (digits(min)?, digits(max)?, None),
            (_, [min, max, statement]) => (digits(min)?, digits(max)?, Some(StatementId(digits(statement)?))),
            _ => return None,
        };
        (min <= max).then_some(Self {
            kind,
            min: WriteId(min),
            max: WriteId(max),
            statement,
            compaction,
            is_history: false,
        })
    }

    /// Whether Hive would take `name` for a base or delta, though it may not parse.
    pub(crate) fn is_reserved(name: &str) -> bool {
        DirKind::ALL.iter().any(|kind| name.starts_with(kind.prefix()))
    }

    /// The hidden name that it has while it is being written.
    pub fn staging_name(&self) -> String {
        format!("{STAGING_PREFIX}{self}")
    }

    /// The directory that a staging directory was to become. Its owner is `compaction`, or else the write `max`.
    pub fn parse_staging(name: &str) -> Option<Self> {
        Self::parse_any(name.strip_prefix(STAGING_PREFIX)?)
    }

    /// Whether a streaming batch may have written it, one transaction after another.
    pub fn may_be_streamed(&self) -> bool {
        self.min != self.max && self.compaction.is_none()
    }
}

impl fmt::Display for DirName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_history {
            f.write_str(HISTORY_PREFIX)?;
        }
        f.write_str(self.kind.prefix())?;
        if self.kind != DirKind::Base {
            write!(f, "{:07}_", self.min.0)?;
        }
        write!(f, "{:07}", self.max.0)?;
        if let Some(statement) = self.statement {
            write!(f, "_{:04}", statement.0)?;
        }
        self.compaction.map_or(Ok(()), |txn| write!(f, "_v{:07}", txn.0))
    }
}

fn digits<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}

pub fn bucket_file_name(bucket: BucketId) -> String {
    format!("bucket_{:05}", bucket.0)
}

/// The bucket and task attempt in `bucket_NNNNN[_A]`.
pub fn parse_bucket_file(name: &str) -> Option<(BucketId, Option<u32>)> {
    let numbers = name.strip_prefix("bucket_")?;
    match numbers.split_once('_') {
        Some((bucket, attempt)) => Some((BucketId(digits(bucket)?), Some(digits(attempt)?))),
        None => Some((BucketId(digits(numbers)?), None)),
    }
}

/// The bucket of a plain file named `NNNNNN_A[_copy_K]`. A full ACID table can hold no other plain file.
/// `A` and `K` may have any length: Trino makes the first of a UUID.
pub fn bucket_of_original(name: &str) -> Option<BucketId> {
    let mut pieces = name.split("_copy_");
    let (bucket, attempt) = pieces.next()?.split_once('_')?;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let numbered = pieces.chain([attempt]).all(is_number);
    // A name such as `20240131_120000` is a date, and no row id has room for such a bucket.
    digits(bucket).filter(|bucket| numbered && *bucket < 4096).map(BucketId)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hives_names_round_trip() {
        let names = [
            "base_0000022",
            "base_0000005_v0000019",
            "base_-9223372036854775808",
            "delta_10000001_10000001_0000",
            "delete_delta_0000002_0000007_v0000031",
            "_history_delete_delta_0000000_0000007_v0000031",
        ];
        for name in names {
            let parsed = DirName::parse_any(name).unwrap();
            assert_eq!(parsed.to_string(), name);
            assert_eq!(DirName::parse_staging(&parsed.staging_name()), Some(parsed));
        }
    }

    #[test]
    fn near_misses_are_not_names() {
        for name in ["base_", "base_1_2", "delta_1", "delta_2_1", "delta_1_1_x", "delta_1_1_v", "delta_+1_1"]
        {
            assert_eq!(DirName::parse(name), None, "{name}");
        }
        assert_eq!(bucket_of_original("000003_0_copy_12"), Some(BucketId(3)));
        assert_eq!(bucket_of_original("000001_93817264550918273645509182736455091827"), Some(BucketId(1)));
        assert_eq!(bucket_of_original("000003_0.orc"), None);
        assert_eq!(bucket_of_original("20240131_120000"), None);
        assert_eq!(parse_bucket_file("bucket_00002_1"), Some((BucketId(2), Some(1))));
        assert_eq!(parse_bucket_file("bucket_00002_flush_length"), None);
    }
}
