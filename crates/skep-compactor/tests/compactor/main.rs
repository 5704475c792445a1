//! The compactor on real ORC files and a test clock, with SQLite or the server at `SKEP_TEST_POSTGRES`.
//! `SKEP_TEST_FULL=1` tries more deltas, faults and seeds.

#[path = "../../../skep-metastore/tests/metastore/backend.rs"]
mod backend;
mod batch_faults;
mod cleaner;
mod disk;
mod existing;
mod faults;
mod history;
mod hosts;
mod initiator;
mod model;
mod operation_faults;
mod power;
mod rows;
mod store;
mod sweep;
mod worker;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use backend::Backend;
use disk::Disk;
use rows::{Change, Row, read, values, write};
use skep_compactor::CompactionKind::{Major, Minor, Rebalance};
use skep_compactor::{CompactionKind, Compactor, Error, Job, JobState, Report, Request};
use skep_core::{Field, HiveType, Settings, TableName, TestClock};
use skep_metastore::{FileFormat, SqlMetastore, Table};
use skep_txn::{Access, Engine, NewRows, Operation, Retain, Transaction, Wait};
use tempfile::TempDir;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);

const A_DAY_OF_HISTORY: (&str, &str) = ("skep.history.retention", "1d");
const NO_INITIATOR: (&str, &str) = ("hive.compactor.initiator.on", "false");
const NO_WORKER: (&str, &str) = ("hive.compactor.worker.threads", "0");
const CLEANER: (&str, &str) = ("hive.compactor.cleaner.on", "true");
const NO_CLEANER: (&str, &str) = ("hive.compactor.cleaner.on", "false");

/// `SKEP_TEST_FULL=1` picks the larger size.
fn size<T>(quick: T, full: T) -> T {
    if std::env::var_os("SKEP_TEST_FULL").is_some() { full } else { quick }
}

/// Transactions outlast any move of the clock, unless `pairs` say otherwise.
fn settings(pairs: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    for (key, value) in [("hive.txn.timeout", "1000d"), ("skep.txn.idle.timeout", "0")].iter().chain(pairs) {
        assert_eq!(settings.set(key, value).unwrap(), None);
    }
    settings
}

/// The transactional table `t (id int)`. It keeps no history, unless `properties` say otherwise.
fn definition(properties: &[(&str, &str)]) -> Table {
    let columns = vec![Field::new("id", HiveType::Int).into()];
    let mut table = Table::new(TableName::new("default", "t"), columns, FileFormat::Orc.into());
    table.properties.set("transactional", "true");
    table.properties.set("skep.history.retention", "0s");
    table.properties.extend(properties.iter().copied());
    table
}

/// `delta_0000001_0000002_v0000009` as `delta_1_2_v`, and `delta_0000003_0000003_0000` as `delta_3`.
fn short(name: &str) -> String {
    let Some(dir) = skep_acid::DirName::parse_any(name) else { return name.to_owned() };
    let kind = name.split(|c: char| c.is_ascii_digit() || c == '-').next().unwrap();
    let is_range = dir.kind != skep_acid::DirKind::Base && dir.min != dir.max;
    let first = if is_range { format!("{}_", dir.min) } else { String::new() };
    format!("{kind}{first}{}{}", dir.max, if dir.compaction.is_some() { "_v" } else { "" })
}

/// A warehouse with one table.
struct Fixture {
    engine: Engine,
    compactor: Compactor,
    table: Table,
    metastore: Arc<SqlMetastore>,
    clock: Arc<TestClock>,
    backend: Backend,
    _dir: TempDir,
}

impl Fixture {
    /// The table is yet to be created.
    fn empty() -> Self {
        Self::open(TempDir::new().unwrap(), Backend::from_environment(), Disk::plain())
    }

    fn open(dir: TempDir, backend: Backend, disk: Arc<Disk>) -> Self {
        let clock = Arc::<TestClock>::default();
        let metastore = Arc::new(backend.open(dir.path(), clock.clone()));
        let engine = Engine::new(dir.path(), disk, metastore.clone(), clock.clone()).unwrap();
        let compactor = Compactor::new(engine.clone(), None);
        Self { engine, compactor, table: definition(&[]), metastore, clock, backend, _dir: dir }
    }

    fn of(table: Table) -> Self {
        let mut f = Self::empty();
        f.run(|txn| txn.create_table(table, NewRows::None).unwrap());
        f.table = f.stored();
        f
    }

    /// The table `t` as the metastore now has it.
    fn stored(&self) -> Table {
        self.engine.metastore().table(&TableName::new("default", "t")).unwrap().unwrap()
    }

    fn new(properties: &[(&str, &str)]) -> Self {
        Self::of(definition(properties))
    }

    /// The table is partitioned by `p`.
    fn partitioned_with(properties: &[(&str, &str)]) -> Self {
        let partition_columns = vec![Field::new("p", HiveType::Int).into()];
        Self::of(Table { partition_columns, ..definition(properties) })
    }

    fn partitioned() -> Self {
        Self::partitioned_with(&[])
    }

    /// Another process, with its own view of the disk.
    fn process(&self, disk: Arc<Disk>) -> Engine {
        let metastore = Arc::new(self.backend.open(self.engine.root(), self.clock.clone()));
        Engine::new(self.engine.root(), disk, metastore, self.clock.clone()).unwrap()
    }

    /// An engine whose every metastore call goes through `hook`.
    fn with_store(&self, hook: impl Fn(&'static str) -> disk::Fate + Send + Sync + 'static) -> Engine {
        let store = store::hooked(self.metastore.clone(), hook);
        Engine::new(self.engine.root(), Disk::plain(), store, self.clock.clone()).unwrap()
    }

    fn statement(&self) -> Transaction {
        self.engine.session("ada").begin(&settings(&[])).unwrap()
    }

    /// `BEGIN`, and a first statement that takes the snapshot.
    fn begin(&self) -> Transaction {
        let mut txn = self.engine.session("ada").begin_explicit(&settings(&[])).unwrap();
        txn.lock(&[], &Wait::default()).unwrap();
        txn
    }

    fn run<T>(&self, body: impl FnOnce(&mut Transaction) -> T) -> T {
        let mut txn = self.statement();
        let result = body(&mut txn);
        txn.commit().unwrap();
        result
    }

    fn set_property(&mut self, key: &str, value: &str) {
        self.table = self.stored();
        self.table.properties.set(key, value);
        self.run(|txn| txn.alter_table(self.table.clone()).unwrap());
        self.table = self.stored();
    }

    fn change(&self, partition: &str, change: Change) {
        self.run(|txn| write(txn, &self.table, partition, change));
    }

    /// Inserts each id in a transaction of its own.
    fn insert_each(&self, ids: impl IntoIterator<Item = i32>) {
        ids.into_iter().for_each(|id| self.change("", Change::insert([id])));
    }

    /// A write whose owner was aborted from outside after publishing, and has not noticed.
    fn paused_writer(&self, partition: &str, id: i32) -> Transaction {
        let mut txn = self.statement();
        write(&mut txn, &self.table, partition, Change::insert([id]));
        self.engine.abort_transactions(&[txn.id()]).unwrap();
        txn
    }

    fn rows(&self) -> Vec<Row> {
        self.run(|txn| read(txn, &self.table, ""))
    }

    fn values(&self) -> Vec<i32> {
        values(&self.rows())
    }

    fn dir(&self) -> PathBuf {
        self.engine.table_dir(&self.table)
    }

    /// The short names in a partition's directory, hidden ones too.
    fn ls_in(&self, partition: &str) -> Vec<String> {
        let entries = self.engine.storage().list(&self.dir().join(partition)).unwrap_or_default();
        entries.iter().map(|entry| short(&entry.name)).collect()
    }

    fn ls(&self) -> Vec<String> {
        self.ls_in("")
    }

    fn pass(&self, pairs: &[(&str, &str)]) -> Report {
        let report = self.compactor.pass(None, &settings(pairs), &AtomicBool::new(false)).unwrap();
        assert!(report.errors.is_empty(), "{:?}", report.errors);
        report
    }

    fn initiate(&self, pairs: &[(&str, &str)]) {
        self.pass(&[pairs, &[NO_WORKER, NO_CLEANER]].concat());
    }

    fn work(&self, pairs: &[(&str, &str)]) -> Vec<Job> {
        self.pass(&[pairs, &[NO_INITIATOR]].concat()).jobs
    }

    fn clean(&self, pairs: &[(&str, &str)]) {
        self.pass(&[pairs, &[NO_INITIATOR, NO_WORKER, CLEANER]].concat());
    }

    fn request(&self, kind: CompactionKind) -> Vec<Job> {
        self.compactor.request(&self.table, &Request::new(kind), &settings(&[])).unwrap()
    }

    /// Requests and runs a compaction, and leaves what it superseded.
    fn compact(&self, kind: CompactionKind) {
        self.request(kind);
        self.work(&[]);
    }

    /// The type and state of each row of `SHOW COMPACTIONS`.
    fn jobs(&self) -> Vec<String> {
        let rows = self.compactor.show().unwrap();
        rows.iter().map(|row| format!("{} {}", row.job.request.kind, row.job.state)).collect()
    }

    /// What `SHOW COMPACTIONS` says of its last job.
    fn reason(&self) -> String {
        self.compactor.show().unwrap().pop().unwrap().reason.unwrap_or_default()
    }
}

const NONE: [&str; 0] = [];

#[track_caller]
fn assert_mentions(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not mention {part:?}");
}
