//! Makes a transactional table of a directory that Hive wrote.

use std::collections::BTreeMap;

use skep_acid::{Committed, Layout, Snapshot, State, find_partitions, list_files, survey};
use skep_core::Field;
use skep_core::storage::is_hidden;
use skep_exec::partition;
use skep_metastore::properties::BUCKETING_VERSION;
use skep_metastore::{Acid, Table};
use skep_txn::{Survey, Transaction};

use super::bucket_hash::HashCheck;
use crate::context::Context;
use crate::direct::{Writes, parse_write_ids};
use crate::{Error, Result};

/// The table property that takes Hive's valid write id list, or `all`.
const VALID_WRITE_IDS: &str = "hive.txn.valid.writeids";

/// Whether `table` is transactional and its `LOCATION` is not empty.
pub(super) fn has_files(cx: &Context<'_>, table: &Table) -> Result<bool> {
    let exists = table.is_transactional()
        && (table.location.is_absolute() || skep_core::storage::is_remote(&table.location))
        && cx.storage.status(&table.location)?.is_some();
    let found = exists && cx.storage.list(&table.location)?.iter().any(|entry| !is_hidden(&entry.name));
    if found && let Some(dropped) = cx.warehouse.engine().dropped_table_at(&table.location)? {
        // A table that is made again there starts empty. One that is meant to have the rows must not erase them.
        if table.columns.is_empty() || table.properties.get(VALID_WRITE_IDS).is_some() {
            return Err(skep_txn::Error::LocationOfDropped {
                location: table.location.clone(),
                table: dropped.name,
            }
            .into());
        }
        return Ok(false);
    }
    if !found && table.properties.get(VALID_WRITE_IDS).is_some() {
        return Err(Error::refused(
            "create",
            &table.name,
            format!("{VALID_WRITE_IDS} is for a transactional table whose LOCATION has files"),
        ));
    }
    Ok(found)
}

fn columns_in(cx: &Context<'_>, table: &Table, partition: &str) -> Result<Vec<Field>> {
    let found = skep_acid::infer_columns(&*cx.storage, &table.location.join(partition), &Snapshot::all())?;
    Ok(found
        .unwrap_or_default()
        .into_iter()
        .map(|field| Field::new(field.name.to_lowercase(), field.ty))
        .collect())
}

/// Gives a full ACID table that declares no columns those of its files.
pub(super) fn infer_columns(cx: &Context<'_>, table: &mut Table) -> Result<()> {
    if table.columns.is_empty() && table.acid() == Acid::Full {
        let all = find_partitions(&*cx.storage, &table.location)?
            .iter()
            .map(|name| columns_in(cx, table, name))
            .collect::<Result<Vec<_>>>()?;
        table.columns =
            all.into_iter().max_by_key(Vec::len).unwrap_or_default().into_iter().map(Into::into).collect();
    }
    Ok(())
}

/// Columns match by position, and a compaction would drop any that the table lacks.
fn check_columns(cx: &Context<'_>, table: &Table, partition: &str) -> Result<()> {
    let (found, declared) = (columns_in(cx, table, partition)?, table.fields());
    let misplaced = |(index, (file, own)): (usize, (&Field, &Field))| {
        !skep_orc::can_convert(&file.ty, &own.ty)
            || declared.iter().position(|other| other.name == file.name).is_some_and(|place| place != index)
    };
    if found.len() > declared.len() || found.iter().zip(&declared).enumerate().any(misplaced) {
        let list: Vec<_> = found.iter().map(|field| format!("`{}` {}", field.name, field.ty)).collect();
        return Err(Error::refused(
            "adopt",
            &table.name,
            format!("its files have the columns ({}); declare all of them, in that order", list.join(", ")),
        ));
    }
    Ok(())
}

/// Which of the directory's writes count: those that the table's property lists, or that its metastore knows to be
/// committed, or all if the files leave no doubt.
fn committed_writes(cx: &Context<'_>, table: &mut Table) -> Result<Snapshot> {
    let listed = table.properties.remove(VALID_WRITE_IDS);
    let refuse = |reason: String| Error::refused("adopt", &table.name, reason);
    if let Some(list) = listed {
        let valid = parse_write_ids(&list).map_err(|error| refuse(error.to_string()))?;
        return Ok(Snapshot::new(valid, Committed::All));
    }
    let option = format!("the table property '{VALID_WRITE_IDS}'");
    let given = Some(cx.warehouse.engine());
    let owner = match Writes::of(&cx.storage, &table.location, given, &cx.settings, &option)? {
        Writes::Owned(owner) => owner,
        Writes::Known(snapshot) => return Ok(snapshot),
        Writes::Unknown(problem) => return Err(refuse(problem)),
    };
    // What a killed process left open is aborted.
    owner.engine.metastore().reap()?;
    let snapshot = owner.snapshot()?;
    for name in find_partitions(&*cx.storage, &table.location)? {
        let layout = Layout::read(&*cx.storage, &table.location.join(name), &snapshot)?;
        // It would count as aborted here, and this warehouse's cleaner would remove it.
        if let Some(item) = layout.in_state(State::NotYetVisible).next() {
            return Err(refuse(format!(
                "{} has not been committed in {}; let its transaction and the cleaner end, or give {option} a list \
                 of valid write ids",
                layout.partition.join(&item.name).display(),
                owner.table.name
            )));
        }
    }
    Ok(snapshot)
}

/// Each partition's name and its directory, which may be `Month=01` for `month=1`. An unpartitioned table has one.
fn partitions(cx: &Context<'_>, table: &Table) -> Result<BTreeMap<String, String>> {
    let keys = partition::fields(table);
    let mut found = BTreeMap::new();
    for directory in find_partitions(&*cx.storage, &table.location)? {
        let name = match partition::values(&keys, &directory) {
            Ok(values) => partition::name(&keys, values),
            // A dropped partition can leave the directories above it.
            Err(_) if list_files(&*cx.storage, &table.location.join(&directory))?.is_empty() => continue,
            Err(error) => return Err(error),
        };
        if let Some(other) = found.insert(name.clone(), directory.clone()) {
            let reason =
                format!("its directories {other} and {directory} both stand for the partition {name}");
            return Err(Error::refused("adopt", &table.name, reason));
        }
    }
    Ok(found)
}

pub(super) fn adopt(cx: &Context<'_>, txn: &mut Transaction, mut table: Table) -> Result<()> {
    let is_full = table.acid() == Acid::Full;
    let mut found = Survey::default();
    let mut version_1 = false;
    let directories = partitions(cx, &table)?;
    for directory in directories.values() {
        let dir = table.location.join(directory);
        if is_full {
            check_columns(cx, &table, directory)?;
        } else {
            Layout::read(&*cx.storage, &dir, &Snapshot::all())?.data_files(&*cx.storage)?;
        }
        let seen = survey(&cx.storage, &dir, is_full)?;
        found.highest_write_id = found.highest_write_id.max(seen.highest_write_id);
        found.compactions.extend(seen.compactions);
        version_1 |= seen.version_1;
    }
    found.compactions.sort_unstable();
    found.compactions.dedup();
    let snapshot = committed_writes(cx, &mut table)?;
    if let Some(mut check) = HashCheck::of(&table)? {
        directories.values().try_for_each(|directory| check.add(cx, &table, directory, &snapshot))?;
        check.settle(&mut table)?;
    }
    if table.properties.get(BUCKETING_VERSION).is_none() && version_1 {
        table.properties.set(BUCKETING_VERSION, "1");
    }
    found.partitions = directories.into_iter().filter(|(name, _)| !name.is_empty()).collect();
    txn.adopt_table(table, &found, &snapshot.write_ids)?;
    Ok(())
}
