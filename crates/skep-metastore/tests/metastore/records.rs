use skep_core::{CommitSeq, WriteId};

use crate::*;

fn commit(store: &SqlMetastore, txn: TxnId, table: &Table, write: TableWrite) -> CommitSeq {
    store.commit(txn, &Commit { tables: [(table.id, write)].into(), ..Commit::default() }).unwrap().unwrap()
}

#[test]
fn snapshot_becomes_hives_valid_write_id_list() {
    let Fixture { store, .. } = &fixture();
    let table = create(store, "t");
    let txns = [(); 5].map(|()| begin(store));
    for (txn, expected) in txns.iter().zip(1..) {
        assert_eq!(store.allocate_write_id(*txn, table.id).unwrap(), WriteId(expected));
    }
    store.abort(txns[0], Abort::Foreign).unwrap();
    commit(store, txns[3], &table, TableWrite::default());
    let reader = begin(store);
    commit(store, txns[1], &table, TableWrite::default());
    commit(store, txns[4], &table, TableWrite::default());
    assert_eq!(store.view(reader, table.id).unwrap().write_ids.to_hive("t"), "t:4:2:2,3:1");
    assert_eq!(store.latest_view(table.id).unwrap().write_ids.to_hive("t"), "t:5:3:3:1");
}

#[test]
fn commit_record_comes_back_as_it_went_in() {
    let Fixture { store, clock, .. } = &fixture();
    let table = create(store, "t");
    let file = FileRecord { name: "bucket_00000".into(), size: 1 << 40, crc32: u32::MAX, rows: 7 };
    let partition = PartitionWrite {
        dirs: vec![DirRecord { name: "delete_delta_0000001_0000001_0000".into(), files: vec![file] }],
        deleted: [((WriteId(0), 1 << 29), [1, 1 << 40].into()), ((WriteId(9), -1), (0..9000).collect())]
            .into(),
        replaced: false,
    };
    let write = TableWrite {
        operation: Action::Delete.into(),
        rows_deleted: 7,
        partitions: [("p=1".to_owned(), partition)].into(),
        source_offset: Some(SourceOffset { source: "feed".into(), offset: "42".into() }),
        ..TableWrite::default()
    };
    let version = commit(store, begin(store), &table, write.clone());

    let records = store.changes(begin(store), table.id, CommitSeq(0), version).unwrap();
    let [CommitRecord { summary, partitions }] = &records[..] else { panic!("{records:?}") };
    assert_eq!(*partitions, write.partitions);
    assert_eq!((summary.version, summary.time), (version, skep_core::Clock::now(&**clock)));
    assert_eq!((&*summary.user, &*summary.operation.to_string(), summary.rows_deleted), ("ada", "DELETE", 7));
    assert_eq!(store.history(table.id).unwrap(), std::slice::from_ref(summary));
    assert_eq!(store.source_offset(table.id, "feed").unwrap().as_deref(), Some("42"));
    assert_eq!(store.changes(begin(store), table.id, version, version).unwrap(), []);
}

#[test]
fn past_is_found_by_version_or_time_and_only_within_the_tables_life() {
    let Fixture { store, clock, .. } = &fixture();
    let table = create(store, "t");
    let versions = [(); 2].map(|()| {
        clock.advance(Duration::from_secs(10));
        let txn = begin(store);
        store.allocate_write_id(txn, table.id).unwrap();
        commit(store, txn, &table, TableWrite::default())
    });
    let reader = begin(store);
    let high = |as_of| store.view_as_of(reader, table.id, as_of).map(|(_, view)| view.write_ids.high().0);
    assert_eq!([table.version, versions[0], versions[1]].map(|v| high(AsOf::Version(v)).unwrap()), [0, 1, 2]);
    let after = |seconds| AsOf::Time(table.created + Duration::from_secs(seconds));
    assert_eq!([9, 10, 19, 99].map(|seconds| high(after(seconds)).unwrap()), [0, 1, 1, 2]);
    assert!(matches!(high(AsOf::Version(CommitSeq(99))), Err(Error::FutureVersion { .. })));
    assert!(matches!(high(AsOf::Time(skep_core::Millis(0))), Err(Error::BeforeCreation(_))));
}

#[test]
fn partitions_are_found_by_name_or_by_whole_components() {
    let Fixture { store, .. } = &fixture();
    let table = create(store, "t");
    let all = ["p=1 /q=a", "p=1/q=B", "p=1/q=a", "p=10/q=a", "p=é/q=a"];
    change(store, CatalogChange::AddPartitions(table.id, all.map(|name| table.new_partition(name)).into()))
        .unwrap();
    let names = |filter, snapshot| -> Vec<_> {
        store
            .catalog_at(snapshot)
            .partitions(table.id, &filter)
            .unwrap()
            .into_iter()
            .map(|found| found.name)
            .collect()
    };
    assert_eq!(names(PartitionFilter::All, CommitSeq(i64::MAX)), all);
    assert_eq!(names(PartitionFilter::Prefix("p=1".into()), CommitSeq(i64::MAX)), all[1..3]);
    assert_eq!(
        names(PartitionFilter::Names(vec!["p=2/q=a".into(), all[4].into()]), CommitSeq(i64::MAX)),
        all[4..]
    );
    assert_eq!(names(PartitionFilter::All, table.version), [""; 0]);
}

#[test]
fn table_ids_are_never_reused_and_a_stale_alteration_is_refused() {
    let Fixture { store, .. } = &fixture();
    let first = create(store, "t");
    change(store, CatalogChange::DropTable(first.clone(), Disposal::default())).unwrap();
    let second = create(store, "t");
    assert_ne!(first.id, second.id);
    change(store, CatalogChange::AlterTable(second.clone())).unwrap();
    assert!(matches!(change(store, CatalogChange::AlterTable(second)), Err(Error::TableChanged(_))));
}

#[test]
fn many_processes_create_one_metastore_at_once() {
    let _server = SERVER.read();
    for _ in 0..5 {
        let (backend, dir, start) =
            (Backend::from_environment(), TempDir::new().unwrap(), std::sync::Barrier::new(8));
        let first_txn = || {
            start.wait();
            open(&backend.open(&dir.path().join("new"), Arc::<TestClock>::default())).0
        };
        let mut ids =
            std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(first_txn)).map(|t| t.join().unwrap()));
        ids.sort_unstable();
        assert_eq!(ids, [1, 2, 3, 4, 5, 6, 7, 8]);
    }
}

#[tokio::test]
async fn calls_work_from_inside_a_runtime() {
    let Fixture { store, .. } = &fixture();
    assert!((0..300).all(|_| store.databases().unwrap().len() == 1));
}

#[test]
fn failed_compaction_stays_aborted_for_other_engines_until_its_debris_is_cleaned() {
    let Fixture { store, .. } = &fixture();
    let table = create(store, "t");
    let (user, host, timeout) = ("ada".into(), "here".into(), Duration::from_secs(300));
    let new = NewTxn { kind: TxnKind::Compaction(table.id), user, host, timeout };
    let [stopped, paused] = [Abort::Stopped, Abort::Foreign].map(|how| {
        let txn = store.open_txn(&new).unwrap();
        store.abort(txn, how).unwrap();
        txn
    });
    store.reap().unwrap();
    assert!(store.transactions().unwrap().is_empty());
    assert_eq!(Vec::from_iter(store.uncommitted().unwrap().aborted), [stopped, paused]);
    let plan = store.plan_cleaning(table.id, "p=1", Keep::default()).unwrap();
    store.finish_cleaning(open(store), &plan, &Cleaned::default()).unwrap();
    assert_eq!(Vec::from_iter(store.uncommitted().unwrap().aborted), [paused]);
}
