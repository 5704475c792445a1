use skep_core::TxnId;

use crate::Change::*;
use crate::*;

fn name(table: &str) -> TableName {
    TableName::new("default", table)
}

#[test]
fn plain_inserts_get_hives_names_and_an_overwrite_replaces_one_partition() {
    let f = fixture();
    let table = f.create(plain("t", &["p"]));
    let put = |partition, how, files: &[&str]| f.run(|txn| write_plain(txn, &table, partition, how, files));
    put("p=1", PlainWrite::Append, &["a"]).unwrap();
    put("p=1", PlainWrite::Append, &["b", "c"]).unwrap();
    put("p=2", PlainWrite::Append, &["d"]).unwrap();
    assert_eq!(f.ls("t/p=1"), ["000000_0", "000000_0_copy_1", "000000_0_copy_2"]);
    put("p=1", PlainWrite::Overwrite, &["e"]).unwrap();
    assert_eq!((f.ls("t/p=1"), f.ls("t/p=2").len()), (vec!["000000_0".to_owned()], 1));
    put("p=2", PlainWrite::Overwrite, &[]).unwrap();
    assert_eq!((f.ls("t/p=2").len(), f.ls("t").len()), (0, 2));
    assert_eq!(f.statement().partitions(&table, &PartitionFilter::All).unwrap().len(), 2);
    for bad in ["", "q=1", "p=1/..", "/p=1"] {
        assert!(matches!(put(bad, PlainWrite::Append, &["x"]), Err(Error::BadPartition { .. })), "{bad}");
    }
}

#[test]
fn recreated_table_starts_afresh() {
    let f = fixture();
    for _ in 0..2 {
        let table = f.create(acid("t", &[]));
        f.run(|txn| write(txn, &table, "", Insert)).unwrap();
        assert_eq!(f.ls("t"), ["delta_1_1_0"]);
        f.run(|txn| txn.drop_table(&table, Retain::Nothing)).unwrap();
        assert_eq!(f.ls(""), [""; 0]);
    }
}

#[test]
fn write_ids_do_not_restart_while_a_paused_writer_could_wake() {
    let f = fixture();
    let (old, mut paused) = (f.create(acid("t", &[])), f.begin());
    let theirs = write(&mut paused, &old, "", Insert).unwrap();
    f.engine.abort_transactions(&[paused.id()]).unwrap();
    for _ in 0..2 {
        f.run(|txn| txn.drop_table(&f.lookup("t").unwrap(), Retain::Nothing)).unwrap();
        let new = f.create(Table { location: f.engine.root().join("t"), ..acid("t", &[]) });
        assert!(f.begin().view(&new).unwrap().write_ids.is_aborted(theirs.write_id));
    }
    f.run(|txn| write(txn, &f.lookup("t").unwrap(), "", Insert)).unwrap();
    paused.rollback().unwrap();
    assert_eq!(f.ls("t"), ["delta_2_2_0"]);

    f.run(|txn| txn.drop_table(&f.lookup("t").unwrap(), Retain::Nothing)).unwrap();
    let new = f.create(acid("t", &[]));
    assert_eq!(f.run(|txn| write(txn, &new, "", Insert)).unwrap().write_id, WriteId(1));
}

#[test]
fn transactional_table_keeps_its_directory_and_its_successor_gets_another() {
    let f = fixture();
    let table = f.create(acid("t", &[]));
    f.run(|txn| write(txn, &table, "", Insert)).unwrap();
    f.run(|txn| txn.rename_table(&table, &name("u"))).unwrap();
    let second = f.create(acid("t", &[]));
    assert_eq!(f.ls(""), ["t".to_owned(), format!("t.v{:07}", second.id.0)]);
    let taken = f.run(|txn| txn.rename_table(&second, &name("u")));
    assert!(matches!(taken, Err(Error::Metastore(StoreError::TableExists(_)))));

    f.run(|txn| txn.drop_table(&f.lookup("u").unwrap(), Retain::History)).unwrap();
    assert_eq!(f.ls("t"), ["delta_1_1_0"]);
    let inside = Table { location: f.engine.root().join("t"), kind: TableKind::External, ..plain("e", &[]) };
    assert!(matches!(
        f.run(|txn| txn.create_table(inside, NewRows::None)),
        Err(Error::LocationOfDropped { .. })
    ));
    f.run(|txn| txn.undrop_table(&name("u"), &name("v"))).unwrap();
    assert_eq!(f.lookup("v").unwrap().id, table.id);
}

#[test]
fn plain_table_moves_with_its_name_but_not_into_a_paused_writers_reach() {
    let f = fixture();
    let table = f.create(plain("t", &[]));
    let (other, mut paused) = (f.create(acid("v", &[])), f.begin());
    f.run(|txn| write_plain(txn, &table, "", PlainWrite::Append, &["a"])).unwrap();
    let table = f.run(|txn| txn.rename_table(&table, &name("u"))).unwrap();
    assert_eq!((f.ls(""), f.ls("u").len()), (vec!["u".to_owned(), "v".to_owned()], 1));

    write(&mut paused, &other, "", Insert).unwrap();
    f.engine.abort_transactions(&[paused.id()]).unwrap();
    f.run(|txn| txn.drop_table(&other, Retain::Nothing)).unwrap();
    f.run(|txn| txn.rename_table(&table, &other.name)).unwrap();
    assert_eq!(f.lookup("v").unwrap().location, Path::new("u"));
}

#[test]
fn ctas_appears_with_its_commit_or_leaves_nothing() {
    let f = fixture();
    for (table, commits) in
        [(acid("t", &["p"]), false), (plain("t", &["p"]), false), (acid("t", &["p"]), true)]
    {
        let mut txn = f.statement();
        let table = txn.create_table(table, NewRows::Follow).unwrap();
        if table.is_transactional() {
            write(&mut txn, &table, "p=1", Insert).unwrap();
        } else {
            write_plain(&mut txn, &table, "p=1", PlainWrite::Append, &["a"]).unwrap();
        }
        assert_eq!(f.lookup("t"), None);
        if commits { txn.commit().map(drop) } else { txn.rollback() }.unwrap();
        f.engine.metastore().reap().unwrap();
        assert_eq!((f.lookup("t").is_some(), f.ls("").len()), (commits, usize::from(commits)));
    }
    assert_eq!(f.ls("t/p=1"), ["delta_1_1_0"]);
}

#[test]
fn unusable_definitions_are_refused_and_leave_nothing() {
    let f = fixture();
    f.put("old/000000_0", "rows");
    let with = |mut table: Table, key: &str, value: &str| {
        table.properties.set(key, value);
        table
    };
    let refusals = [
        (Table { kind: TableKind::External, ..acid("t", &[]) }, "it is external"),
        (Table { format: FileFormat::Text.into(), ..acid("t", &[]) }, "needs STORED AS ORC"),
        (with(plain("t", &[]), "transactional", "yes"), "true or false"),
        (with(acid("t", &[]), "skep.history.retention", "long"), "such as 7d"),
        (plain("old", &[]), "already holds files"),
        (plain("..", &[]), "not a valid name"),
        (plain("_metastore", &[]), "the warehouse's own"),
        (Table { location: f.engine.root().into(), ..plain("t", &[]) }, "the warehouse's own"),
        (Table { name: TableName::new("nope", "t"), ..plain("t", &[]) }, "does not exist"),
    ];
    for (table, expected) in refusals {
        let error = f.run(|txn| txn.create_table(table, NewRows::None)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(f.ls(""), ["old"]);

    let first = f.create(plain("t", &[]));
    let inside = f.run(|txn| {
        txn.create_table(Table { location: f.engine.table_dir(&first), ..plain("u", &[]) }, NewRows::None)
    });
    assert!(matches!(inside, Err(Error::Metastore(StoreError::LocationInUse { .. }))));
}

#[test]
fn dropping_a_database_needs_cascade_and_spares_external_files() {
    let f = fixture();
    f.run(|txn| txn.create_database(Database { name: "DB".into(), ..Database::default() })).unwrap();
    f.create(Table { name: TableName::new("db", "t"), ..acid("t", &[]) });
    f.put("ext/data", "rows");
    let location = f.engine.root().join("db.db/../ext");
    let external =
        Table { name: TableName::new("db", "e"), kind: TableKind::External, location, ..plain("e", &[]) };
    assert_eq!(f.create(external).location, Path::new("ext"));
    assert_eq!(f.ls("db.db"), ["t"]);
    assert!(matches!(
        f.run(|txn| txn.drop_database("db", None)),
        Err(Error::Metastore(StoreError::DatabaseNotEmpty(_)))
    ));
    assert!(matches!(
        f.run(|txn| txn.drop_database("default", Some(Retain::History))),
        Err(Error::DropDefaultDatabase)
    ));
    f.run(|txn| txn.drop_database("db", Some(Retain::Nothing))).unwrap();
    assert_eq!([f.ls(""), f.ls("ext")].concat(), ["ext", "data"]);
}

#[test]
fn dropped_partition_is_hidden_by_an_empty_base_and_can_be_made_again() {
    let f = fixture();
    let table = f.create(acid("t", &["p", "q"]));
    let add = |name: &str, lenient| {
        f.run(|txn| txn.add_partitions(&table, vec![table.new_partition(name)], lenient))
    };
    add("p=1/q=1", false).unwrap();
    assert!(add("p=1/q=1", false).is_err() && add("p=1/q=1", true).is_ok());
    f.put("t/p=9/q=9/000000_0", "rows");
    assert!(matches!(add("p=9/q=9", false), Err(Error::LocationNotEmpty(_))));
    f.run(|txn| write(txn, &table, "p=1/q=1", Insert)).unwrap();

    f.clock.advance(Duration::from_secs(5));
    f.run(|txn| txn.touch_partition(&table, "p=1/q=1")).unwrap();
    assert_eq!(
        f.statement().partitions(&table, &PartitionFilter::All).unwrap()[0].modified,
        f.engine.clock().now()
    );
    let drop_partition =
        |name: &str| f.run(|txn| txn.drop_partitions(&table, &[name.into()], Default::default()));
    assert!(matches!(drop_partition("p=2/q=1"), Err(Error::Metastore(StoreError::NoSuchPartition { .. }))));
    drop_partition("p=1/q=1").unwrap();
    assert_eq!(f.ls("t/p=1/q=1"), ["base_0000002", "delta_1_1_0"]);
    assert_eq!(f.statement().partitions(&table, &PartitionFilter::All).unwrap(), []);
    let elsewhere =
        Partition { location: Some(f.engine.root().join("other")), ..table.new_partition("p=1/q=1") };
    let moved = f.run(|txn| txn.add_partitions(&table, vec![elsewhere], false));
    assert!(matches!(moved, Err(Error::PartitionKeptElsewhere { .. })));
    add("p=1/q=1", false).unwrap();
}

#[test]
fn new_format_applies_to_new_partitions_while_old_ones_are_being_read() {
    let f = fixture();
    let (table, mut reader) = (f.create(plain("t", &["p"])), f.statement());
    f.run(|txn| write_plain(txn, &table, "p=1", PlainWrite::Append, &["a"])).unwrap();
    lock(&mut reader, Access::partition(&table, "p=1", Operation::Read)).unwrap();
    f.run(|txn| txn.alter_table(Table { format: FileFormat::Text.into(), ..table })).unwrap();
    let table = f.lookup("t").unwrap();
    f.run(|txn| write_plain(txn, &table, "p=2", PlainWrite::Append, &["a"])).unwrap();
    let partitions = reader.partitions(&table, &PartitionFilter::All).unwrap();
    assert_eq!(Vec::from_iter(partitions.iter().map(|p| p.format.file)), [FileFormat::Orc, FileFormat::Text]);
    let renamed = f.run(|txn| txn.alter_table(Table { columns: Vec::new(), ..table }));
    assert!(matches!(renamed, Err(Error::LockTimeout { .. })));
}

#[test]
fn plain_orc_table_turns_transactional_for_good() {
    let f = fixture();
    let mut table = f.create(plain("t", &[]));
    table.properties.set("transactional", "true");
    f.put("t/000000_0", "ORC…");
    f.put("t/part-1.orc", "a,b");
    assert!(matches!(f.run(|txn| txn.alter_table(table.clone())), Err(Error::CannotConvert { .. })));
    f.put("t/part-1.orc", "ORC…");
    let mut table = f.run(|txn| txn.alter_table(table)).unwrap();
    assert_eq!(f.ls("t"), ["000000_0", "000000_0_copy_1"]);
    assert_eq!(f.run(|txn| write(txn, &table, "", Insert)).unwrap().write_id, WriteId(10_000_001));
    table.properties.set("transactional", "false");
    assert!(matches!(f.run(|txn| txn.alter_table(table)), Err(Error::TransactionalForGood(_))));
}

#[test]
fn adopted_table_continues_hives_ids_and_keeps_its_files() {
    let f = fixture();
    f.put("hive/p=1/base_5_v700/bucket_00000", "ORC");
    let survey = Survey {
        partitions: vec![("p=1".into(), "p=1".into())],
        highest_write_id: WriteId(12),
        compactions: vec![TxnId(700)],
    };
    let (table, valid) =
        (Table { location: f.engine.root().join("hive"), ..acid("t", &["p"]) }, "t:9:8:8:6".parse().unwrap());
    f.run(|txn| txn.adopt_table(table, &survey, &valid)).unwrap();
    let table = f.lookup("t").unwrap();
    assert!(table.properties.is_true("NO_AUTO_COMPACTION"));

    let txn = f.begin();
    let view = txn.view(&table).unwrap();
    assert!(txn.id() > TxnId(700) && view.compactions.contains(TxnId(700)));
    assert_eq!(view.write_ids.to_hive("t"), format!("t:12:{}::6,8,10,11,12", i64::MAX));
    assert_eq!(f.run(|txn| write(txn, &table, "p=1", Insert)).unwrap().write_id, WriteId(13));
    f.run(|txn| txn.drop_table(&table, Retain::Nothing)).unwrap();
    assert_eq!(f.ls("hive/p=1"), ["base_5_v700", "delta_13_13_0"]);
}

#[test]
fn moved_warehouse_still_works() {
    let dir = TempDir::new().unwrap();
    let engine = Engine::open(&dir.path().join("a"), None).unwrap();
    let mut txn = engine.session("ada").begin(&Settings::default()).unwrap();
    let name = txn.create_table(acid("t", &[]), NewRows::None).unwrap().name;
    txn.commit().unwrap();
    drop(engine);
    std::fs::rename(dir.path().join("a"), dir.path().join("b")).unwrap();
    let engine = Engine::open(&dir.path().join("b"), None).unwrap();
    let moved = engine.table_dir(&engine.metastore().table(&name).unwrap().unwrap());
    assert!(moved.ends_with("b/t") && moved.is_dir());
}
