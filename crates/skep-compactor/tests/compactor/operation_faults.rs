//! Each kind of change is all or nothing, whichever call fails and whenever the process or the power dies.

use std::collections::BTreeMap;

use skep_core::BucketId;
use skep_core::storage::Appender;
use skep_txn::{Batch, PlainWrite, StagedFile};

use crate::power::{Power, read_tree};
use crate::rows::{Fallible, try_write};
use crate::sweep::sweep;
use crate::*;

fn name(table: &str) -> TableName {
    TableName::new("default", table)
}

fn acid() -> Table {
    let partition_columns = vec![Field::new("p", HiveType::Int).into()];
    Table { partition_columns, ..definition(&[("orc.compress", "NONE")]) }
}

fn plain() -> Table {
    Table { properties: Default::default(), ..acid() }
}

fn stored(engine: &Engine) -> Fallible<Table> {
    Ok(engine.metastore().table(&name("t"))?.ok_or("there is no table t")?)
}

fn begin(engine: &Engine) -> Fallible<Transaction> {
    Ok(engine.session("ada").begin(&settings(&[]))?)
}

/// Commits what `body` does to the table `t`.
fn statement(body: impl Fn(&mut Transaction, &Table) -> Fallible<()>) -> impl Fn(&Engine) -> Fallible<()> {
    move |engine| {
        let (table, mut txn) = (stored(engine)?, begin(engine)?);
        body(&mut txn, &table)?;
        Ok(txn.commit().map(drop)?)
    }
}

fn change(partition: &str, change: Change) -> impl Fn(&Engine) -> Fallible<()> {
    statement(move |txn, table| try_write(txn, table, partition, change.clone()))
}

/// A file for each value.
fn write_plain(
    txn: &mut Transaction,
    table: &Table,
    partition: &str,
    how: PlainWrite,
    values: &[i32],
) -> Fallible<()> {
    txn.lock(&[Access::partition(table, partition, Operation::Write)], &Wait::default())?;
    let (staging, mut files) = (txn.staging_dir(&txn.engine().table_dir(table))?, Vec::new());
    for value in values.iter().map(i32::to_string) {
        let mut file = Appender::new(txn.engine().storage().clone(), staging.join(&value));
        file.put(value.as_bytes()).and_then(|_| file.sync())?;
        files.push(StagedFile { path: staging.join(value), bucket: BucketId(0), extension: String::new() });
    }
    Ok(txn.publish_plain(table, how, &BTreeMap::from([(partition.to_owned(), files)]))?)
}

/// The transactional table `t`, with 1 and 2 in `p=1`.
fn two_rows(f: &Fixture) {
    f.run(|txn| txn.create_table(acid(), NewRows::None).unwrap());
    change("p=1", Change::insert([1, 2]))(&f.engine).unwrap();
}

/// Then 1 becomes 3.
fn two_writes(f: &Fixture) {
    two_rows(f);
    change("p=1", Change { insert: vec![3], ..Change::delete(1) })(&f.engine).unwrap();
}

fn two_plain_rows(f: &Fixture) {
    let table = f.run(|txn| txn.create_table(plain(), NewRows::None).unwrap());
    f.run(|txn| write_plain(txn, &table, "p=1", PlainWrite::Append, &[1, 2]).unwrap());
}

/// A pass, which is acknowledged if nothing failed.
fn pass(engine: &Engine, pairs: &[(&str, &str)]) -> Fallible<Report> {
    let mut report =
        Compactor::new(engine.clone(), None).pass(None, &settings(pairs), &AtomicBool::new(false))?;
    report.errors.pop().map_or(Ok(report), |error| Err(error.into()))
}

fn compaction(kind: CompactionKind) -> impl Fn(&Engine) -> Fallible<()> {
    move |engine| {
        Compactor::new(engine.clone(), None).request(
            &stored(engine)?,
            &Request::new(kind),
            &settings(&[]),
        )?;
        match &pass(engine, &[NO_INITIATOR, NO_CLEANER])?.jobs[..] {
            [job] if job.state == JobState::ReadyForCleaning => Ok(()),
            jobs => Err(format!("{jobs:?}").into()),
        }
    }
}

/// A feed with one row, which it has yet to commit.
fn feed(engine: &Engine) -> Fallible<Batch> {
    let (table, mut txn) = (stored(engine)?, begin(engine)?);
    txn.lock(&[Access::table(&table, Operation::Write)], &Wait::default())?;
    let mut batch = Batch::open(txn, table, None, 2)?;
    batch.insert("p=1", &rows::batch(&[3]))?;
    Ok(batch)
}

#[test]
fn insert() {
    sweep(two_rows, change("p=2", Change::insert([3])), &[("t/p=1", &[1, 2]), ("t/p=2", &[3])]);
}

#[test]
fn update() {
    sweep(two_rows, change("p=1", Change { insert: vec![3], ..Change::delete(1) }), &[("t/p=1", &[2, 3])]);
}

#[test]
fn merge() {
    let merge = statement(|txn, table| {
        try_write(txn, table, "p=1", Change::delete(1))?;
        try_write(txn, table, "p=2", Change { merges: true, ..Change::insert([4]) })
    });
    sweep(two_rows, merge, &[("t/p=1", &[2]), ("t/p=2", &[4])]);
}

#[test]
fn overwrite() {
    sweep(two_rows, change("p=1", Change::overwrite([3])), &[("t/p=1", &[3])]);
}

#[test]
fn rollback() {
    let rollback = |engine: &Engine| {
        let (table, mut txn) = (stored(engine)?, begin(engine)?);
        try_write(&mut txn, &table, "p=1", Change::insert([3]))?;
        Ok(txn.rollback()?)
    };
    sweep(two_rows, rollback, &[("t/p=1", &[1, 2])]);
}

#[test]
fn streamed_commit() {
    sweep(two_rows, |engine| Ok(feed(engine)?.commit(None, None).map(drop)?), &[("t/p=1", &[1, 2, 3])]);
}

#[test]
fn streamed_rollback() {
    sweep(two_rows, |engine| Ok(feed(engine)?.relieve(0)?), &[("t/p=1", &[1, 2])]);
}

#[test]
fn create() {
    let create = |engine: &Engine| {
        let mut txn = begin(engine)?;
        txn.create_table(definition(&[]), NewRows::None)?;
        Ok(txn.commit().map(drop)?)
    };
    sweep(|_| {}, create, &[("t/", &[])]);
}

#[test]
fn create_as_select() {
    let create = |engine: &Engine| {
        let mut txn = begin(engine)?;
        let table = txn.create_table(plain(), NewRows::Follow)?;
        write_plain(&mut txn, &table, "p=1", PlainWrite::Append, &[1])?;
        Ok(txn.commit().map(drop)?)
    };
    sweep(|_| {}, create, &[("t/p=1", &[1])]);
}

#[test]
fn drop_table() {
    sweep(two_rows, statement(|txn, table| Ok(txn.drop_table(table, Retain::Nothing)?)), &[]);
}

#[test]
fn replace_table() {
    let replace = statement(|txn, table| {
        let new = txn.replace_table(table, acid(), NewRows::Follow)?;
        try_write(txn, &new, "p=2", Change::insert([3]))
    });
    sweep(two_rows, replace, &[("t/p=2", &[3])]);
}

#[test]
fn major_compaction_with_history() {
    let prepare = |f: &Fixture| {
        two_writes(f);
        let mut table = stored(&f.engine).unwrap();
        table.properties.extend([A_DAY_OF_HISTORY]);
        f.run(|txn| txn.alter_table(table).unwrap());
    };
    sweep(prepare, compaction(Major), &[("t/p=1", &[2, 3])]);
}

#[test]
fn drop_partition() {
    sweep(
        two_rows,
        statement(|txn, table| Ok(txn.drop_partitions(table, &["p=1".to_owned()], Default::default())?)),
        &[],
    );
}

#[test]
fn rename_table() {
    sweep(
        two_rows,
        statement(|txn, table| Ok(txn.rename_table(table, &name("u")).map(drop)?)),
        &[("u/p=1", &[1, 2])],
    );
}

#[test]
fn plain_rename_partition() {
    let nested = |f: &Fixture| {
        let partition_columns = ["p", "q"].map(|key| Field::new(key, HiveType::Int).into()).into();
        f.run(|txn| txn.create_table(Table { partition_columns, ..plain() }, NewRows::None).unwrap());
        let table = stored(&f.engine).unwrap();
        f.run(|txn| write_plain(txn, &table, "p=1/q=1", PlainWrite::Append, &[1]).unwrap());
    };
    let rename = statement(|txn, table| Ok(txn.rename_partition(table, "p=1/q=1", "p=2/q=1")?));
    sweep(nested, rename, &[("t/p=2/q=1", &[1])]);
}

#[test]
fn plain_insert() {
    let insert = statement(|txn, table| write_plain(txn, table, "p=2", PlainWrite::Append, &[3, 4]));
    sweep(two_plain_rows, insert, &[("t/p=1", &[1, 2]), ("t/p=2", &[3, 4])]);
}

#[test]
fn plain_overwrite() {
    let overwrite = statement(|txn, table| write_plain(txn, table, "p=1", PlainWrite::Overwrite, &[3, 4, 5]));
    sweep(two_plain_rows, overwrite, &[("t/p=1", &[3, 4, 5])]);
}

#[test]
fn minor_compaction() {
    sweep(two_writes, compaction(Minor), &[("t/p=1", &[2, 3])]);
}

#[test]
fn major_compaction() {
    sweep(two_writes, compaction(Major), &[("t/p=1", &[2, 3])]);
}

#[test]
fn cleaning() {
    let superseded_and_aborted = |f: &Fixture| {
        two_rows(f);
        compaction(Major)(&f.engine).unwrap();
        let mut txn = f.statement();
        write(&mut txn, &stored(&f.engine).unwrap(), "p=2", Change::insert([9]));
        f.engine.metastore().abort(txn.id(), skep_metastore::Abort::Stopped).unwrap();
        // Its owner has died, and removes nothing.
        std::mem::forget(txn);
    };
    sweep(
        superseded_and_aborted,
        |engine| pass(engine, &[NO_INITIATOR, CLEANER]).map(drop),
        &[("t/p=1", &[1, 2])],
    );
}

#[test]
fn what_another_engine_wrote_is_made_durable() {
    let f = Fixture::new(&[]);
    let power = Arc::new(Power::on(&f.dir()));
    f.insert_each([1]);
    let files = skep_acid::Table::new(Disk::plain().powered_by(&power), f.table.fields());
    files.find_written(&f.dir(), &[skep_core::WriteId(1)], true).unwrap();
    let data = PathBuf::from("delta_0000001_0000001_0000/bucket_00000");
    assert_eq!(power.survivors().get(&data), Some(&read_tree(&f.dir())[&data]));
}

#[test]
fn a_write_makes_its_directory_durable_whoever_made_it() {
    for (f, partition) in [(Fixture::partitioned(), "p=1"), (Fixture::new(&[]), "")] {
        if partition.is_empty() {
            std::fs::remove_dir(f.dir()).unwrap();
        }
        let power = Arc::new(Power::on(f.engine.root()));
        if !partition.is_empty() {
            std::fs::create_dir(f.dir().join(partition)).unwrap();
        }
        change(partition, Change::insert([1]))(&f.process(Disk::plain().powered_by(&power))).unwrap();
        assert_eq!(power.survivors(), read_tree(f.engine.root()));
    }
}
