//! The schema of an event file. Matches Hive's `OrcRecordUpdater`.

use std::path::Path;
use std::sync::Arc;

use skep_core::storage::Storage;
use skep_core::{Field, Form, HiveType};
use skep_orc::{Column, Matching, Reader, Tail};

use crate::error::{Error, Result};

pub const INSERT: i32 = 0;
/// Only in version 1.
pub const UPDATE: i32 = 1;
pub const DELETE: i32 = 2;

/// The positions of an event's fields.
pub const OPERATION: usize = 0;
pub const ORIGINAL: usize = 1;
pub const BUCKET: usize = 2;
pub const ROW_ID: usize = 3;
pub const CURRENT: usize = 4;
pub const ROW: usize = 5;

pub const NAMES: [&str; 6] =
    ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];
pub const VERSION_KEY: &str = "hive.acid.version";
pub const STATS_KEY: &str = "hive.acid.stats";
pub const KEY_INDEX_KEY: &str = "hive.acid.key.index";

/// The fields of an event whose row has `columns`.
pub fn fields(columns: &[Field]) -> Vec<Field> {
    use HiveType::{BigInt, Int, Struct};
    let types = [Int, BigInt, Int, BigInt, BigInt, Struct(columns.to_vec())];
    NAMES.into_iter().zip(types).map(|(name, ty)| Field::new(name, ty)).collect()
}

/// The five columns before `row`.
pub fn header_columns(tail: &Tail) -> Vec<Column> {
    tail.project(&[], &fields(&[])[..ROW], Matching::Position, Form::Lossless)
}

/// The fields of `row`, if the file holds events.
pub fn row_fields(tail: &Tail) -> Option<&[Field]> {
    let HiveType::Struct(fields) = tail.schema() else { return None };
    let named = fields.len() == NAMES.len()
        && fields.iter().zip(NAMES).all(|(f, name)| f.name.eq_ignore_ascii_case(name));
    match &fields.get(ROW)?.ty {
        HiveType::Struct(row) if named => Some(row),
        _ => None,
    }
}

pub fn user_metadata<'a>(tail: &'a Tail, key: &str) -> Option<&'a [u8]> {
    tail.user_metadata().find(|(name, _)| *name == key).map(|(_, value)| value)
}

/// Every event in a file, as it is stored: the five event columns and `row`. An open streaming file is
/// read up to its last flush. Fails if the file holds plain rows, or nothing yet.
pub fn dump_events(storage: &dyn Storage, path: &Path, form: Form) -> Result<Reader> {
    let refuse = |problem| Err(Error::BadEvents { path: path.to_owned(), problem });
    let length = crate::layout::flushed_length(storage, path)?;
    if length == Some(0) {
        return refuse("nothing has been flushed to it yet");
    }
    let file = storage.open(path)?;
    let tail = Arc::new(Tail::read(&file, length)?);
    if row_fields(&tail).is_none() {
        return refuse("it holds plain rows and not events");
    }
    let columns = tail.project(&[], &tail.fields(), Matching::Position, form);
    Ok(Reader::new(file, tail, columns))
}
