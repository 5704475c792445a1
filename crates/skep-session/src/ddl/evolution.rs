//! Tells whether a table's existing files would be misread under another definition.
//!
//! ORC and delimited text find a column by its position, so it may be renamed but not moved. Parquet and
//! JSON find it by its name, so it may be moved but not renamed. A type may only widen.

use std::collections::BTreeSet;

use skep_acid::{Matching, list_files};
use skep_core::{Field, HiveType};
use skep_exec::scan::matching;
use skep_metastore::{Acid, FileFormat, Partition, PartitionFilter, StorageFormat, Table};
use skep_txn::Transaction;

use super::storage::matches_by_name;
use crate::context::Context;
use crate::{Error, Result};

/// Hive's switch for changing a column to any type.
const STRICT_TYPES: &str = "hive.metastore.disallow.incompatible.col.type.changes";

fn integer_digits(ty: &HiveType) -> Option<u8> {
    use HiveType::*;
    match ty {
        TinyInt => Some(3),
        SmallInt => Some(5),
        Int => Some(10),
        BigInt => Some(19),
        Decimal(precision, scale) => Some(precision - scale),
        _ => None,
    }
}

/// Whether `to` holds every value of `from`.
pub(crate) fn widens(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::*;
    match (from, to) {
        _ if from == to => true,
        (Decimal(_, from_scale), Decimal(_, scale)) => {
            from_scale <= scale && integer_digits(from) <= integer_digits(to)
        }
        _ if from.is_integer() && (to.is_integer() || matches!(to, Decimal(..))) => {
            integer_digits(from) <= integer_digits(to)
        }
        (TinyInt | SmallInt, Float) | (TinyInt | SmallInt | Int | BigInt | Float | Decimal(..), Double) => {
            true
        }
        (Char(from) | Varchar(from), Varchar(to)) | (Char(from), Char(to)) => from <= to,
        (Date, Timestamp) => true,
        (_, String) => !from.is_nested() && *from != Binary,
        (Array(from), Array(to)) => widens(from, to),
        (Map(from_key, from), Map(key, to)) => from_key == key && widens(from, to),
        (Struct(from), Struct(to)) => {
            from.len() <= to.len()
                && from.iter().zip(to).all(|(from, to)| from.name == to.name && widens(&from.ty, &to.ty))
        }
        _ => false,
    }
}

/// Why files of `format` that were written for `old` cannot be read for `new`, if they cannot.
fn column_misreading(
    cx: &Context<'_>,
    old: &Table,
    new: &Table,
    format: &StorageFormat,
    renamed: Option<(&str, &str)>,
) -> Option<String> {
    let (before, after, by_name) = (old.fields(), new.fields(), matches_by_name(old, format));
    let any_type = format.file == FileFormat::Text
        && cx.settings.get(STRICT_TYPES).is_some_and(|value| value.eq_ignore_ascii_case("false"));
    for (index, Field { name, ty }) in before.iter().enumerate() {
        let new_name = renamed.filter(|(from, _)| from == name).map_or(name.as_str(), |(_, to)| to);
        let kept = after.iter().position(|field| field.name == new_name);
        let successor = match kept {
            Some(_) if by_name && new_name != name => {
                return Some(format!("its files find columns by name, so {name} cannot be renamed"));
            }
            Some(place) if !by_name && place != index => {
                return Some(format!("its files find columns by position, so {name} cannot move"));
            }
            None if by_name
                && after.iter().any(|field| before.iter().all(|other| other.name != field.name)) =>
            {
                return Some(format!(
                    "its files find columns by name, so {name} cannot be renamed; drop and add columns in separate statements"
                ));
            }
            None if by_name => continue,
            None if index >= after.len() && format.file == FileFormat::Orc => {
                return Some(format!(
                    "ORC files find columns by position, so {name} cannot be dropped; DROP COLUMN {name} rewrites them"
                ));
            }
            _ => after.get(kept.unwrap_or(index)),
        };
        let Some(Field { ty: to, .. }) = successor else { continue };
        if ty != to && old.bucketing.as_ref().is_some_and(|bucketing| bucketing.columns.contains(name)) {
            return Some(format!("{name} chooses each row's bucket, and {to} would hash differently"));
        } else if !(any_type
            || widens(ty, to) && (format.file != FileFormat::Orc || skep_orc::can_convert(ty, to)))
        {
            return Some(format!(
                "{name} holds values of {ty}, which {to} cannot all hold; ALTER COLUMN {name} TYPE {to} rewrites them"
            ));
        }
    }
    None
}

/// Why the files of `partition` cannot be read as `format`, if they cannot. An external table's owner may know better.
pub(super) fn format_misreading(
    cx: &Context<'_>,
    txn: &Transaction,
    table: &Table,
    partition: &Partition,
    format: &StorageFormat,
) -> Result<Option<String>> {
    let is_misread = format.file != partition.format.file
        && table.is_declared_managed()
        && !files_of(cx, txn, table, partition)?.is_empty();
    Ok(is_misread.then(|| {
        format!("its files are {:?}, and would not read as {:?}", partition.format.file, format.file)
    }))
}

/// The partitions that hold files of `table`, for its present or for its history.
fn all_partitions(txn: &Transaction, table: &Table) -> Result<Vec<Partition>> {
    let mut partitions = txn.engine().partitions_with_files(table)?;
    let stored: BTreeSet<_> = partitions.iter().map(|partition| partition.name.clone()).collect();
    let own = txn.partitions(table, &PartitionFilter::All)?;
    partitions.extend(own.into_iter().filter(|partition| !stored.contains(&partition.name)));
    Ok(partitions)
}

pub(super) fn has_files(cx: &Context<'_>, txn: &Transaction, table: &Table) -> Result<bool> {
    for partition in all_partitions(txn, table)? {
        if !files_of(cx, txn, table, &partition)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn files_of(
    cx: &Context<'_>,
    txn: &Transaction,
    table: &Table,
    partition: &Partition,
) -> Result<Vec<skep_acid::DataFile>> {
    let dir = txn.engine().partition_dir(table, partition);
    Ok(if cx.storage.status(&dir)?.is_some() { list_files(&*cx.storage, &dir)? } else { Vec::new() })
}

/// A transactional table reads by position, so files that were read by name must agree with both.
fn check_order(cx: &Context<'_>, table: &Table, files: &[skep_acid::DataFile]) -> Result<()> {
    for file in files.iter().filter(|file| file.size > 0) {
        let found = skep_orc::Tail::read(&cx.storage.open(&file.path)?, None)?.fields();
        let agrees = |(file, own): (&Field, &Field)| {
            file.name.eq_ignore_ascii_case(&own.name) || file.name.starts_with("_col")
        };
        if found.len() > table.columns.len() || !found.iter().zip(&table.fields()).all(agrees) {
            return Err(Error::path(
                &file.path,
                format!(
                    "its columns are not those of {} in order, as a transactional table needs",
                    table.name
                ),
            ));
        }
    }
    Ok(())
}

/// Why `new` would misread files of `old`, if it would. `renamed` is a column's old and new name.
pub(super) fn misreading(
    cx: &Context<'_>,
    txn: &Transaction,
    old: &Table,
    new: &Table,
    renamed: Option<(&str, &str)>,
) -> Result<Option<String>> {
    let rehashed = old.bucketing.is_some() && old.bucketing_version() != new.bucketing_version();
    let converted = matching(old) == Matching::Name && new.acid() != Acid::Plain;
    if old.is_view()
        || !(rehashed
            || converted
            || old.fields() != new.fields()
            || (old.format != new.format && !old.is_partitioned()))
    {
        return Ok(None);
    }
    for partition in all_partitions(txn, old)? {
        if !old.is_partitioned()
            && let Some(reason) = format_misreading(cx, txn, old, &partition, &new.format)?
        {
            return Ok(Some(reason));
        }
        if converted && partition.format.file == FileFormat::Orc {
            check_order(cx, new, &files_of(cx, txn, old, &partition)?)?;
        }
        let reason = rehashed.then(|| "its rows are already in buckets by the other hash".to_owned());
        if let Some(reason) = reason.or_else(|| column_misreading(cx, old, new, &partition.format, renamed))
            && !files_of(cx, txn, old, &partition)?.is_empty()
        {
            return Ok(Some(reason));
        }
    }
    Ok(None)
}
