//! Transactions, locks and DDL against real directories. Data files are stand-ins: nothing here reads them.

#[path = "../../../skep-metastore/tests/metastore/backend.rs"]
mod backend;
mod ddl;
mod isolation;
mod locks;
mod troubled_hive;
mod zookeeper;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backend::Backend;
use skep_core::storage::{LocalStorage, Storage};
use skep_core::{BucketId, Field, HiveType, Settings, TableName, TestClock, WriteId};
use skep_metastore::{Error as StoreError, *};
use skep_txn::{Error, Result, *};
use tempfile::TempDir;

struct Fixture {
    engine: Engine,
    clock: Arc<TestClock>,
    _backend: Backend,
    _dir: TempDir,
}

fn fixture() -> Fixture {
    let (backend, dir, clock) =
        (Backend::from_environment(), TempDir::new().unwrap(), Arc::<TestClock>::default());
    let metastore = Arc::new(backend.open(dir.path(), clock.clone()));
    let engine = Engine::new(dir.path(), Arc::new(LocalStorage), metastore, clock.clone()).unwrap();
    Fixture { engine, clock, _backend: backend, _dir: dir }
}

fn settings(pairs: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    pairs.iter().for_each(|(key, value)| assert_eq!(settings.set(key, value).unwrap(), None));
    settings
}

const DUMMY: (&str, &str) = ("hive.txn.manager", "DummyTxnManager");
const NO_WAIT: (&str, &str) = ("hive.lock.numretries", "0");

fn plain(name: &str, partition_keys: &[&str]) -> Table {
    let column = |name: &&str| Field::new(*name, HiveType::Int).into();
    let mut table = Table::new(TableName::new("default", name), vec![column(&"a")], FileFormat::Orc.into());
    table.partition_columns = partition_keys.iter().map(column).collect();
    table
}

fn acid(name: &str, partition_keys: &[&str]) -> Table {
    let mut table = plain(name, partition_keys);
    table.properties.set("Transactional", "TRUE");
    table
}

impl Fixture {
    fn statement(&self) -> Transaction {
        self.engine.session("ada").begin(&settings(&[NO_WAIT])).unwrap()
    }

    /// `BEGIN`, and a first statement that takes the snapshot.
    fn begin(&self) -> Transaction {
        let mut txn = self.engine.session("ada").begin_explicit(&Settings::default()).unwrap();
        txn.start_statement(&settings(&[NO_WAIT])).unwrap();
        txn.lock(&[], &Wait::default()).unwrap();
        txn
    }

    fn run<T>(&self, body: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut txn = self.statement();
        let result = body(&mut txn)?;
        txn.commit().map(|_| result)
    }

    fn create(&self, table: Table) -> Table {
        let id = self.run(|txn| txn.create_table(table, NewRows::None)).unwrap().id;
        self.engine.metastore().table_by_id(id).unwrap().unwrap()
    }

    fn lookup(&self, name: &str) -> Option<Table> {
        self.engine.metastore().table(&TableName::new("default", name)).unwrap()
    }

    /// The entries of a directory in the warehouse, hidden ones too.
    fn ls(&self, dir: &str) -> Vec<String> {
        let entries = LocalStorage.list(&self.engine.path(Path::new(dir))).unwrap_or_default();
        entries.into_iter().map(|entry| entry.name).filter(|name| name != "_metastore").collect()
    }

    fn put(&self, path: &str, contents: &str) {
        let path = self.engine.path(Path::new(path));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Insert,
    Delete(u64),
    Overwrite,
    MergeInsert,
}

/// One statement that publishes one directory. It takes the weakest lock, so that only conflicts protect it.
fn write(txn: &mut Transaction, table: &Table, partition: &str, change: Change) -> Result<Output> {
    txn.lock(&[Access::partition(table, partition, Operation::Write)], &Wait::default())?;
    let replaced = matches!(change, Change::Overwrite);
    let output = txn.new_output(table, if replaced { OutputKind::Base } else { OutputKind::Delta })?;
    let Output { write_id, statement } = output;
    let name = if replaced {
        format!("base_{write_id}")
    } else {
        format!("delta_{write_id}_{write_id}_{statement}")
    };
    std::fs::create_dir_all(txn.engine().table_dir(table).join(partition).join(&name)).unwrap();
    let mut write =
        PartitionWrite { dirs: vec![DirRecord { name, files: vec![] }], replaced, ..Default::default() };
    if let Change::Delete(row) = change {
        write.deleted.insert((WriteId(0), 1 << 29), [row].into());
    }
    let (partitions, merge_inserted) =
        ([(partition.to_owned(), write)].into(), matches!(change, Change::MergeInsert));
    txn.record(table, TableWrite { partitions, merge_inserted, ..TableWrite::default() })?;
    Ok(output)
}

/// Writes one file for each of `contents` into a partition of a plain table.
fn write_plain(
    txn: &mut Transaction,
    table: &Table,
    partition: &str,
    how: PlainWrite,
    contents: &[&str],
) -> Result<()> {
    let staging = txn.staging_dir(&txn.engine().table_dir(table))?;
    let stage = |text: &&str| {
        std::fs::write(staging.join(text), text).unwrap();
        StagedFile { path: staging.join(text), bucket: BucketId(0), extension: String::new() }
    };
    txn.publish_plain(table, how, &[(partition.to_owned(), contents.iter().map(stage).collect())].into())
}

fn lock(txn: &mut Transaction, access: Access) -> Result<()> {
    txn.lock(&[access], &Wait::new("SELECT 'a:b'"))
}
