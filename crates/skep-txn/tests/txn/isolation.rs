use skep_core::StatementId;

use crate::Change::*;
use crate::*;

fn sees(txn: &Transaction, table: &Table, output: Output) -> bool {
    let view = txn.view(table).unwrap();
    let hidden =
        view.hidden_from.is_some_and(|(id, first)| id == output.write_id && output.statement >= first);
    view.write_ids.is_valid(output.write_id) && !hidden
}

#[test]
fn overlapping_writes_conflict_only_on_a_row_a_replacement_or_two_upserts() {
    let f = fixture();
    let table = f.create(acid("t", &["p"]));
    for (first, second, partition, conflicts) in [
        (Insert, Insert, "p=1", false),
        (Delete(1), Delete(2), "p=1", false),
        (Delete(1), Delete(1), "p=1", true),
        (Delete(1), Delete(1), "p=2", false),
        (Overwrite, Insert, "p=1", true),
        (Insert, Overwrite, "p=1", true),
        (Overwrite, Overwrite, "p=2", false),
        (MergeInsert, MergeInsert, "p=2", true),
    ] {
        let (mut winner, mut loser) = (f.begin(), f.begin());
        let output = write(&mut loser, &table, partition, second).unwrap();
        write(&mut winner, &table, "p=1", first).unwrap();
        winner.commit().unwrap();
        let error = loser.commit().err();
        assert_eq!(error.is_some(), conflicts, "{first:?} then {second:?} in {partition}");
        assert!(error.is_none_or(|e| e.is_write_conflict()
            && e.is_retryable()
            && e.to_string().contains("write conflict")));
        let id = output.write_id.to_string();
        let kept = f.ls(&format!("t/{partition}")).iter().any(|dir| dir.split('_').nth(1) == Some(&id));
        assert_eq!(kept, !conflicts);
    }
}

#[test]
fn commit_shows_in_all_tables_at_once_and_only_to_later_snapshots() {
    let f = fixture();
    let tables = [f.create(acid("a", &["p"])), f.create(acid("b", &["p"]))];
    let mut writer = f.begin();
    let outputs = tables.each_ref().map(|table| write(&mut writer, table, "p=1", Insert).unwrap());
    assert_eq!(writer.partitions(&tables[0], &PartitionFilter::All).unwrap().len(), 1);
    let before = f.begin();
    assert_eq!(writer.commit().unwrap().written.len(), 2);
    let after = f.begin();
    for (table, output) in tables.iter().zip(outputs) {
        assert_eq!([&before, &after].map(|txn| sees(txn, table, output)), [false, true]);
        assert_eq!(
            [&before, &after].map(|txn| txn.partitions(table, &PartitionFilter::All).unwrap().len()),
            [0, 1]
        );
    }
}

#[test]
fn transaction_sees_its_earlier_statements_but_not_the_running_one() {
    let f = fixture();
    let table = f.create(acid("t", &[]));
    let (mut txn, mut other) = (f.begin(), f.begin());
    let theirs = write(&mut other, &table, "", Insert).unwrap();
    let mut outputs = Vec::new();
    for change in [Insert, Delete(0), Overwrite, Overwrite, Insert, Insert] {
        let output = write(&mut txn, &table, "", change).unwrap();
        assert!(!sees(&txn, &table, output), "{output:?}");
        txn.end_statement();
        outputs.push(output);
        assert!(outputs.iter().all(|own| sees(&txn, &table, *own)) && !sees(&txn, &table, theirs));
    }
    let ids: Vec<_> = outputs.iter().map(|output| (output.write_id.0, output.statement.0)).collect();
    assert_eq!(ids, [(2, 0), (2, 1), (3, 0), (4, 0), (5, 0), (5, 1)]);
}

#[test]
fn further_write_id_is_taken_when_statement_ids_run_out() {
    let f = fixture();
    let (table, mut txn) = (f.create(acid("t", &[])), f.begin());
    let outputs: Vec<_> = (0..4097).map(|_| txn.new_output(&table, OutputKind::Delta).unwrap()).collect();
    assert_eq!(outputs[4095], Output { write_id: WriteId(1), statement: StatementId::MAX });
    assert_eq!(outputs[4096], Output { write_id: WriteId(2), statement: StatementId(0) });
}

#[test]
fn rollback_removes_its_directories_and_leaves_no_record() {
    let f = fixture();
    let (table, mut txn) = (f.create(acid("t", &[])), f.begin());
    write(&mut txn, &table, "", Insert).unwrap();
    txn.staging_dir(&f.engine.table_dir(&table)).unwrap();
    drop(txn);
    assert_eq!(f.ls("t"), [""; 0]);
    assert_eq!(f.engine.show_transactions().unwrap(), []);
    assert_eq!(f.run(|txn| write(txn, &table, "", Insert)).unwrap().write_id, WriteId(2));
}

#[test]
fn output_that_was_never_recorded_cannot_commit_and_stays_aborted() {
    let f = fixture();
    let (table, mut txn) = (f.create(acid("t", &[])), f.begin());
    let output = txn.new_output(&table, OutputKind::Delta).unwrap();
    assert!(matches!(txn.commit(), Err(Error::UnrecordedWrite(_))));
    assert!(f.begin().view(&table).unwrap().write_ids.is_aborted(output.write_id));
}

#[test]
fn late_owner_gets_no_such_transaction_and_its_rows_never_appear() {
    let f = fixture();
    let (table, mut txn) = (f.create(acid("t", &[])), f.begin());
    let (id, output) = (txn.id(), write(&mut txn, &table, "", Insert).unwrap());
    f.clock.advance(Duration::from_secs(299));
    f.engine.heartbeat().unwrap();
    f.clock.advance(Duration::from_secs(299));
    assert_eq!(f.engine.metastore().reap().unwrap(), []);
    f.clock.advance(Duration::from_secs(2));
    assert_eq!(f.engine.metastore().reap().unwrap(), [id]);
    assert_eq!(f.engine.show_transactions().unwrap()[0].state.to_string(), "ABORTED");
    assert!(txn.check_alive().unwrap_err().is_aborted());
    assert!(txn.commit().unwrap_err().to_string().starts_with(&format!("No such transaction txnid:{id}")));
    assert!(!sees(&f.begin(), &table, output));
    assert_eq!(f.ls("t"), [""; 0]);
}

#[test]
fn heartbeat_thread_keeps_a_busy_transaction_alive() {
    let f = fixture();
    let txn = f.engine.session("ada").begin(&settings(&[("hive.txn.timeout", "20ms")])).unwrap();
    let has_beaten = || {
        std::thread::sleep(Duration::from_millis(1));
        f.engine.show_transactions().unwrap()[0].last_heartbeat == f.engine.clock().now()
    };
    for _ in 0..3 {
        f.clock.advance(Duration::from_millis(15));
        assert!((0..60_000).any(|_| has_beaten()), "no heartbeat came");
    }
    txn.commit().unwrap();
}

#[test]
fn idle_transaction_is_aborted_although_its_process_heartbeats() {
    let f = fixture();
    let (mut idle, busy) = (f.begin(), f.begin());
    idle.end_statement();
    for _ in 0..18 {
        idle.check_alive().unwrap();
        f.clock.advance(Duration::from_secs(200));
        f.engine.heartbeat().unwrap();
    }
    let states: Vec<_> = f.engine.show_transactions().unwrap().iter().map(|txn| txn.state).collect();
    assert_eq!(states, [TxnState::Aborted, TxnState::Open]);
    assert!(matches!(idle.start_statement(&Settings::default()), Err(Error::Idle(_))));
    busy.commit().unwrap();
}

#[test]
fn abort_transactions_frees_locks_and_names_an_unknown_id() {
    let f = fixture();
    let (table, mut txn) = (f.create(acid("t", &[])), f.begin());
    write(&mut txn, &table, "", Insert).unwrap();
    let error = f.engine.abort_transactions(&[skep_core::TxnId(999), txn.id()]).unwrap_err();
    assert!(error.to_string().contains("txnid:999"));
    lock(&mut f.statement(), Access::table(&table, Operation::Define)).unwrap();
    assert!(txn.commit().unwrap_err().is_aborted());
}

type Ddl = fn(&mut Transaction, &Table) -> Result<()>;

const DEFINITION_CHANGES: [Ddl; 4] = [
    |txn, table| txn.alter_table(Table { owner: "bob".into(), ..table.clone() }).map(drop),
    |txn, table| txn.rename_table(table, &TableName::new("default", "u")).map(drop),
    |txn, table| txn.drop_table(table, Retain::History),
    |txn, table| txn.replace_table(table, acid("t", &["p"]), NewRows::None).map(drop),
];

#[test]
fn snapshot_keeps_its_definitions_and_cannot_write_to_one_that_has_changed() {
    let drop_partition: Ddl = |txn, table| txn.drop_partitions(table, &["p=1".into()], Default::default());
    for change in DEFINITION_CHANGES.into_iter().chain([drop_partition]) {
        let f = fixture();
        let name = f.create(acid("t", &["p"])).name;
        let table = f.lookup("t").unwrap();
        let output = f.run(|txn| write(txn, &table, "p=1", Insert)).unwrap();
        let mut old = f.begin();
        f.run(|txn| change(txn, &table)).unwrap();
        assert_eq!(old.table(&name).unwrap(), table);
        assert_eq!(old.catalog().tables("default").unwrap(), std::slice::from_ref(&table));
        assert_eq!(old.partitions(&table, &PartitionFilter::All).unwrap().len(), 1);
        assert!(sees(&old, &table, output));
        let written = write(&mut old, &table, "p=1", Insert).and_then(|_| old.commit());
        assert!(written.unwrap_err().is_retryable());
    }
}

#[test]
fn change_of_definition_loses_to_a_write_that_it_has_not_seen() {
    for change in DEFINITION_CHANGES {
        let f = fixture();
        let table = f.create(acid("t", &["p"]));
        let mut old = f.begin();
        f.run(|txn| write(txn, &table, "p=1", Insert)).unwrap();
        change(&mut old, &table).unwrap();
        assert!(old.commit().unwrap_err().is_write_conflict());
        assert_eq!((f.lookup("t"), f.ls("")), (Some(table), vec!["t".to_owned()]));
    }
}

#[test]
fn statistics_and_comments_conflict_with_nothing() {
    let f = fixture();
    let table = f.create(acid("t", &[]));
    let (mut writer, mut analyst) = (f.begin(), f.begin());
    let mut commented = table.clone();
    commented.properties.set("comment", "new");
    f.run(|txn| txn.alter_table(commented)).unwrap();
    write(&mut writer, &table, "", Insert).unwrap();
    let properties = [("numRows".to_owned(), Some("1".to_owned()))].into();
    analyst.annotate(&table, Annotation { properties, ..Annotation::default() }).unwrap();
    writer.commit().unwrap();
    analyst.commit().unwrap();
    let stored = f.lookup("t").unwrap();
    assert_eq!(
        (stored.properties.get("comment"), stored.properties.get("numRows")),
        (Some("new"), Some("1"))
    );
}

#[test]
fn of_two_that_claim_one_name_the_second_fails() {
    let f = fixture();
    let mut old = f.begin();
    f.create(acid("t", &[]));
    assert!(old.create_table(acid("t", &[]), NewRows::None).unwrap_err().is_retryable());
}

#[test]
fn begin_refuses_plain_writes_and_dummy_refuses_transactions() {
    let f = fixture();
    let (table, transactional) = (f.create(plain("p", &[])), f.create(acid("t", &[])));
    let written = write_plain(&mut f.begin(), &table, "", PlainWrite::Append, &["a"]);
    assert!(matches!(written, Err(Error::PlainWriteInTransaction(_))));

    let (session, dummy) = (f.engine.session("ada"), settings(&[DUMMY]));
    assert!(matches!(session.begin_explicit(&dummy), Err(Error::BeginUnderDummy)));
    let mut txn = session.begin(&dummy).unwrap();
    assert!(matches!(txn.table(&transactional.name), Err(Error::TransactionalUnderDummy(_))));
    assert!(matches!(
        txn.create_table(acid("u", &[]), NewRows::None),
        Err(Error::TransactionalUnderDummy(_))
    ));
    assert_eq!(f.engine.show_transactions().unwrap(), []);
}
