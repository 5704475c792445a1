//! Makes a warehouse from a backup.
//!
//! A backup has no copy of the tables outside its warehouse, so the restored catalog points at the original's files.
//! Unless the restored warehouse is to take over, those tables become read-only before any command can open it.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use skep_core::partition::escape;
use skep_core::storage::{LocalStorage, Storage};
use skep_core::{Settings, SystemClock};
use skep_metastore::{
    CatalogChange, DroppedFilter, DroppedTable, Readers, SqlMetastore, Table, TxnKind, properties,
};

use super::{Copied, Copier, MANIFEST, Manifest, all_tables, is_inside, refusal};
use crate::{Engine, Error, Result};

/// Where the metastore waits until it is safe to use.
const UNFINISHED: &str = "_restoring";

/// What a restored warehouse may do to the files outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    /// Read them. A database that was outside puts its new tables in the restored warehouse.
    ReadOnly,
    /// All that the original could, which must no longer be in use.
    Writable,
}

fn read_manifest(backup: &Path) -> Result<Manifest> {
    let manifest = match LocalStorage.read(&backup.join(MANIFEST)) {
        Err(error) if error.is_not_found() => {
            return Err(refusal(backup, "it is not a backup, or not a finished one"));
        }
        bytes => serde_json::from_slice::<Manifest>(&bytes?).ok(),
    };
    let stays_inside = |path: &PathBuf| {
        path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    let manifest = manifest.filter(|manifest| manifest.keys().all(stays_inside));
    manifest.ok_or_else(|| refusal(&backup.join(MANIFEST), "it is damaged"))
}

/// Makes a warehouse in the new or empty directory `to` from the backup in `from`, checking every file.
pub fn restore(from: &Path, to: &Path, outside: Outside) -> Result<Copied> {
    let manifest = read_manifest(from)?;
    let mut copier = Copier::new(&LocalStorage, from, to)?;
    let unfinished = copier.to.join(UNFINISHED);
    let mut metastore = Copier::new(&LocalStorage, from, &unfinished)?;
    for (path, expected) in &manifest {
        let copier = if path.starts_with(SqlMetastore::DIRECTORY) { &mut metastore } else { &mut copier };
        match expected {
            None => copier.dir(path)?,
            Some(expected) if copier.file(path)? == *expected => {}
            Some(_) => return Err(Error::FileAltered(from.join(path))),
        }
    }
    metastore.finish()?;
    let mut copied = Copied::of(&manifest);
    copier.finish()?;
    if outside == Outside::ReadOnly {
        protect_outside(&unfinished, &mut copied)?;
    }
    LocalStorage
        .rename(&unfinished.join(SqlMetastore::DIRECTORY), &copier.to.join(SqlMetastore::DIRECTORY))?;
    LocalStorage.remove(&unfinished)?;
    copier.reopen()?;
    Ok(copied)
}

fn has_files_outside(engine: &Engine, table: &Table) -> Result<bool> {
    let partitions = engine.partitions_with_files(table)?;
    let locations = partitions.iter().filter_map(|partition| partition.location.as_ref());
    Ok(!locations.chain([&table.location]).all(|location| is_inside(location)))
}

/// Changes the catalog in `root` so that it leads no write outside the warehouse, and notes that in `copied`.
fn protect_outside(root: &Path, copied: &mut Copied) -> Result<()> {
    let clock = Arc::new(SystemClock);
    let store = Arc::new(SqlMetastore::open_embedded(root, clock.clone())?);
    let engine = Engine::new(root, Arc::new(LocalStorage), store, clock)?;
    let metastore = engine.metastore();
    let mut changes = Vec::new();
    for mut table in all_tables(metastore)? {
        if has_files_outside(&engine, &table)? {
            table.properties.set(properties::READ_ONLY, "true");
            copied.read_only.push(table.name.clone());
            changes.push(CatalogChange::AlterTable(table));
        }
    }
    for mut database in metastore.databases()?.into_iter().filter(|database| !is_inside(&database.location)) {
        database.location = format!("{}.db", escape(&database.name)).into();
        copied.moved_databases.push(database.name.clone());
        changes.push(CatalogChange::AlterDatabase(database));
    }
    let mut txn = engine.begin_maintenance(TxnKind::Service, &Settings::default())?;
    let store = engine.extension("a restoration")?;
    // Their files are the original's to remove.
    for DroppedTable { table, .. } in store.dropped_tables(DroppedFilter::All)? {
        if has_files_outside(&engine, &table)? {
            store.condemn(txn.id, table.id, Readers::ShutOut)?;
            store.forget_table(txn.id, table.id)?;
        }
    }
    changes.into_iter().for_each(|change| txn.defer(change));
    txn.commit()?;
    Ok(())
}
