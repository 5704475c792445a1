//! What is removed, when, and for whose sake it stays.

use skep_core::CommitSeq;
use skep_metastore::{AsOf, PartitionFilter, TxnKind};

use crate::*;

fn with_a_compaction(properties: &[(&str, &str)]) -> Fixture {
    let f = Fixture::new(properties);
    f.insert_each(1..=2);
    f.compact(Major);
    f
}

const UNCLEANED: [&str; 3] = ["base_2_v", "delta_1", "delta_2"];

pub fn first_version(f: &Fixture) -> CommitSeq {
    f.engine.extension("history").unwrap().history(f.table.id).unwrap()[0].version
}

pub fn read_as_of(f: &Fixture, txn: &Transaction, version: CommitSeq) -> skep_txn::Result<Vec<i32>> {
    let snapshot = txn.past(&f.table, AsOf::Version(version))?.view.into();
    Ok(values(&rows::scan(f.engine.storage(), &f.dir(), &snapshot)))
}

#[test]
fn old_reader_keeps_its_snapshot_and_holds_back_only_what_it_reads() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=2);
    let (mut reader, rows) = (f.begin(), f.rows());
    f.compact(Major);
    f.change("", Change::delete(1));
    f.compact(Major);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_3_v", "delta_1", "delta_2"]);
    assert_mentions(f.reason(), &format!("waiting for txn {} (ada@", reader.id()));
    assert_eq!(read(&mut reader, &f.table, ""), rows);

    reader.commit().unwrap();
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_3_v"]);
    assert_eq!(f.jobs(), ["MAJOR succeeded"; 2]);
}

#[test]
fn and_wait_cleans_after_a_cleaner_that_is_already_at_work() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=2);
    let rival = f.engine.begin_maintenance(TxnKind::Cleaning(f.table.id), &settings(&[])).unwrap();
    assert!(f.engine.metastore().try_lease(rival.id(), &format!("cleaner {}", f.table.id)).unwrap());
    let jobs = f.request(Major);
    f.work(&[]);
    let wait = |cancelled| f.compactor.wait(&jobs, &settings(&[]), &AtomicBool::new(cancelled)).unwrap();
    wait(true);
    std::thread::scope(|scope| {
        scope.spawn(|| wait(false));
        std::thread::sleep(SECOND / 5);
        assert_eq!(f.ls(), UNCLEANED);
        rival.commit().unwrap();
    });
    assert_eq!(f.ls(), ["base_2_v"]);
}

#[test]
fn statement_holds_back_only_the_partitions_that_it_has_locked() {
    let f = Fixture::partitioned();
    ["p=1", "p=2"].into_iter().for_each(|partition| f.change(partition, Change::insert([1])));
    let mut reader = f.statement();
    let rows = read(&mut reader, &f.table, "p=1");
    f.compact(Major);
    f.clean(&[]);
    assert_eq!(f.ls_in("p=1"), ["base_1_v", "delta_1"]);
    assert_eq!(f.ls_in("p=2"), ["base_2_v"]);
    assert_eq!(read(&mut reader, &f.table, "p=1"), rows);
    let cleaned = reader.lock(&[Access::partition(&f.table, "p=2", Operation::Read)], &Wait::default());
    assert_mentions(cleaned.unwrap_err(), "have been cleaned");
}

#[test]
fn lapsed_reader_holds_nothing_back_and_gets_an_error() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=2);
    let mut reader = f.engine.session("ada").begin(&settings(&[("hive.txn.timeout", "300s")])).unwrap();
    read(&mut reader, &f.table, "");
    f.compact(Major);
    f.clock.advance(301 * SECOND);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_2_v"]);
    assert!(reader.view(&f.table).unwrap_err().is_aborted());
    assert!(reader.check_alive().unwrap_err().is_aborted());
}

#[test]
fn what_an_overwrite_replaced_is_removed_with_no_job() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=2);
    f.change("", Change::overwrite([3]));
    f.clean(&[]);
    assert_eq!((f.ls(), f.jobs()), (vec!["base_3".into()], vec![]));
}

/// On S3, a table with no files has no directory.
#[test]
fn sweep_finds_no_fault_with_a_table_that_has_no_directory() {
    let f = Fixture::partitioned();
    let _paused = f.paused_writer("p=1", 1);
    std::fs::remove_dir_all(f.dir()).unwrap();
    let report = f.pass(&[NO_INITIATOR, CLEANER]);
    assert_eq!((report.removed, report.errors.len()), (0, 0));
}

#[test]
fn aborted_directories_and_abandoned_staging_go_even_from_a_partition_that_never_appeared() {
    let f = Fixture::partitioned();
    f.change("p=1", Change::insert([1]));
    let (mut live, mut dead) = (f.statement(), f.statement());
    let staging = live.staging_dir(&f.dir().join("p=1")).unwrap();
    for partition in ["p=1", "p=2"] {
        write(&mut dead, &f.table, partition, Change::insert([2]));
        dead.staging_dir(&f.dir().join(partition)).unwrap();
    }
    f.engine.abort_transactions(&[dead.id()]).unwrap();
    assert_eq!(f.pass(&[NO_INITIATOR, CLEANER]).removed, 4);
    assert_eq!(f.ls_in("p=1"), [staging.file_name().unwrap().to_str().unwrap(), "delta_1"]);
    assert_eq!(f.ls_in("p=2"), NONE);
}

#[test]
fn abort_is_remembered_while_its_writer_could_wake() {
    let f = Fixture::new(&[]);
    let paused = f.paused_writer("", 1);
    let (published, kept) = (f.dir().join("delta_0000001_0000001_0000"), f.engine.root().join("kept"));
    std::fs::rename(&published, &kept).unwrap();
    f.insert_each([2]);
    f.compact(Minor);
    f.clean(&[]);
    std::fs::rename(&kept, &published).unwrap();
    assert_eq!(f.values(), [2]);

    drop(paused);
    f.clean(&[]);
    assert_eq!((f.ls(), f.values()), (vec!["delta_2".into()], vec![2]));
    // Only a local owner is waited for. A remote one's abort is remembered for good.
    let aborted = f.engine.metastore().latest_view(f.table.id).unwrap().write_ids.aborted().len();
    assert_eq!(aborted, usize::from(f.backend.0.is_some()));
    assert_eq!(f.engine.show_transactions().unwrap(), []);
}

#[test]
fn what_a_writer_publishes_after_the_cleaner_has_been_goes_with_the_next_pass() {
    let f = Fixture::new(&[]);
    let _writer = f.paused_writer("", 1);
    f.clean(&[]);
    for name in ["delta_0000001_0000001_0001", "base_0000001_v0000001"] {
        f.engine.storage().create_dir_all(&f.dir().join(name)).unwrap();
        f.pass(&[]);
        assert_eq!(f.ls(), NONE);
    }
}

#[test]
fn no_cleanup_on_a_table_or_a_partition_keeps_everything() {
    let mut f = with_a_compaction(&[("NO_CLEANUP", "true")]);
    f.clean(&[]);
    assert_eq!(f.ls(), UNCLEANED);
    assert_mentions(f.reason(), "NO_CLEANUP");

    f.set_property("no_cleanup", "false");
    f.clean(&[]);
    assert_eq!((f.ls(), f.reason()), (vec!["base_2_v".into()], String::new()));

    let f = Fixture::partitioned();
    ["p=1", "p=2"].into_iter().for_each(|partition| f.change(partition, Change::insert([1])));
    let mut kept = f.engine.metastore().partitions(f.table.id, &PartitionFilter::All).unwrap().remove(0);
    kept.properties.set("no_cleanup", "true");
    f.run(|txn| txn.alter_partition(&f.table, kept).unwrap());
    f.compact(Major);
    let _paused = f.paused_writer("p=1", 3);
    f.clean(&[]);
    assert_eq!(f.ls_in("p=1"), ["base_1_v", "delta_1", "delta_3"]);
    assert_eq!(f.ls_in("p=2"), ["base_2_v"]);
}

#[test]
fn cleaner_delay_keeps_old_directories_for_readers_that_cannot_register() {
    let (f, delayed) = (with_a_compaction(&[]), [("hive.compactor.delayed.cleanup.enabled", "true")]);
    f.clock.advance(299 * SECOND);
    f.clean(&delayed);
    assert_eq!(f.ls(), UNCLEANED);
    assert_mentions(f.reason(), "the cleaner's delay");
    f.clock.advance(SECOND);
    f.clean(&delayed);
    assert_eq!(f.ls(), ["base_2_v"]);
}

#[test]
fn reader_of_the_past_holds_the_cleaner_back() {
    let f = with_a_compaction(&[]);
    let (reader, version) = (f.begin(), first_version(&f));
    assert_eq!(read_as_of(&f, &reader, version).unwrap(), [1]);
    f.clean(&[]);
    assert_eq!(f.ls(), UNCLEANED);
    assert_mentions(f.reason(), &format!("waiting for txn {}", reader.id()));
}

#[test]
fn reader_of_the_past_that_comes_after_the_cleaner_has_planned_is_spared() {
    let f = Arc::new(with_a_compaction(&[]));
    let (reader, version) = (Arc::new(f.begin()), first_version(&f));
    let (shared, late) = (f.clone(), reader.clone());
    let disk = Disk::before("list", move || _ = read_as_of(&shared, &late, version).unwrap());
    let cleaner = settings(&[NO_INITIATOR, CLEANER]);
    Compactor::new(f.process(disk), None).pass(None, &cleaner, &AtomicBool::new(false)).unwrap();
    assert_eq!(read_as_of(&f, &reader, version).unwrap(), [1]);
}

#[test]
fn conflict_is_found_after_the_winners_files_have_been_cleaned() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=2);
    let mut loser = f.begin();
    f.change("", Change::delete(1));
    f.compact(Major);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_3_v", "delta_1", "delta_2"]);
    write(&mut loser, &f.table, "", Change::delete(1));
    assert!(loser.commit().unwrap_err().is_write_conflict());
}

#[test]
fn metastore_keeps_no_record_of_directories_that_are_gone() {
    let f = Fixture::new(&[]);
    for id in 1..=4 {
        f.insert_each([id]);
        f.compact(Major);
        f.clean(&[]);
    }
    let store = f.engine.extension("cleaning").unwrap();
    let recorded = store.recorded_dirs(f.table.id, "").unwrap();
    assert_eq!(Vec::from_iter(recorded.iter().map(|dir| short(&dir.name))), ["base_4_v"]);
    let seen = f.engine.metastore().latest_view(f.table.id).unwrap().compactions;
    assert!(matches!(&seen, skep_core::Committed::Only(txns) if txns.len() == 1), "{seen:?}");
    assert_eq!(store.backlog().unwrap(), []);
}

#[test]
fn report_counts_what_was_superseded_and_what_was_aborted() {
    let f = Fixture::partitioned();
    f.change("p=1", Change::insert([1]));
    f.compact(Major);
    let _writers = ["p=2", "p=3"].map(|partition| f.paused_writer(partition, 2));
    f.engine.storage().create_dir_all(&f.dir().join("p=1/_staging_delta_0000001_0000001_0001")).unwrap();
    assert_eq!(f.pass(&[NO_INITIATOR, CLEANER]).removed, 4);
    assert_eq!(f.ls_in("p=1"), ["base_1_v"]);
}

#[test]
fn abort_in_a_feeds_directory_is_remembered_until_a_compaction_drops_its_events() {
    let f = Fixture::new(&[]);
    let mut txn = f.statement();
    txn.lock(&[Access::table(&f.table, Operation::Write)], &Wait::default()).unwrap();
    let mut batch = skep_txn::Batch::open(txn, f.table.clone(), None, 3).unwrap();
    batch.insert("", &rows::batch(&[1])).and_then(|()| batch.commit(None, None)).unwrap();
    // The offset is wrong, and the commit is refused after its rows have been made readable.
    let offset = skep_metastore::SourceOffset { source: "feed".into(), offset: "2".into() };
    batch.insert("", &rows::batch(&[2])).unwrap();
    batch.commit(Some(offset), Some("1".into())).unwrap_err();
    drop(batch);
    let aborts = || f.engine.metastore().latest_view(f.table.id).unwrap().write_ids.aborted().len();
    f.clean(&[]);
    assert_eq!((f.values(), aborts()), (vec![1], 1));
    f.compact(Major);
    f.clean(&[]);
    assert_eq!((f.values(), aborts()), (vec![1], 0));
}

#[test]
fn no_cleanup_keeps_aborted_directories_too() {
    let f = with_a_compaction(&[("no_cleanup", "true")]);
    let _writer = f.paused_writer("", 3);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_2_v", "delta_1", "delta_2", "delta_3"]);
}
