//! When a job is queued, and when it is not.

use skep_metastore::TxnKind;

use crate::disk::Fate;
use crate::*;

const NEVER_BY_SIZE: (&str, &str) = ("hive.compactor.delta.pct.threshold", "1000000");

#[test]
fn eleventh_delta_starts_a_major_without_a_base_and_a_minor_with_one() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=10);
    f.pass(&[]);
    assert_eq!(f.jobs(), NONE);
    f.insert_each([11]);
    f.pass(&[]);
    assert_eq!(f.ls(), ["base_11_v"]);

    f.insert_each(12..=20);
    f.change("", Change::delete(3));
    f.pass(&[NEVER_BY_SIZE]);
    assert_eq!(f.jobs(), ["MAJOR succeeded"]);
    f.insert_each([22]);
    f.pass(&[NEVER_BY_SIZE]);
    assert_eq!(f.jobs(), ["MAJOR succeeded", "MINOR succeeded"]);
    assert_eq!(f.ls(), ["base_11_v", "delete_delta_12_22_v", "delta_12_22_v"]);
}

#[test]
fn delta_bytes_above_the_share_of_the_base_start_a_major() {
    let f = Fixture::new(&[]);
    f.change("", Change::overwrite((0..20_000).map(|id: i32| id.wrapping_mul(id).wrapping_mul(7919))));
    f.insert_each([-1]);
    let size = |dir: &str| std::fs::metadata(f.dir().join(dir).join("bucket_00000")).unwrap().len() as f64;
    let share = size("delta_0000002_0000002_0000") / size("base_0000001");
    assert!(share < 0.1, "{share}");
    f.initiate(&[]);
    f.initiate(&[("hive.compactor.delta.pct.threshold", &(share * 1.001).to_string())]);
    assert_eq!(f.jobs(), NONE);
    f.initiate(&[("hive.compactor.delta.pct.threshold", &(share * 0.999).to_string())]);
    assert_eq!(f.jobs(), ["MAJOR initiated"]);
}

#[test]
fn aborted_transactions_above_the_threshold_start_a_major() {
    let (f, threshold) = (Fixture::new(&[]), [("hive.compactor.abortedtxn.threshold", "2")]);
    f.insert_each([1]);
    let _paused = [2, 3].map(|id| f.paused_writer("", id));
    f.initiate(&threshold);
    assert_eq!(f.jobs(), NONE);
    let _third = f.paused_writer("", 4);
    f.pass(&threshold);
    assert_eq!((f.jobs(), f.ls()), (vec!["MAJOR succeeded".into()], vec!["base_1_v".into()]));
}

#[test]
fn table_properties_override_thresholds_and_a_bad_one_is_reported() {
    let key = "compactorthreshold.hive.compactor.delta.num.threshold";
    let mut f = Fixture::new(&[(key, "many")]);
    f.insert_each(1..=3);
    f.initiate(&[]);
    assert_eq!(f.jobs(), ["MAJOR did not initiate"]);
    assert_mentions(f.reason(), "hive.compactor.delta.num.threshold");
    f.set_property(key, "2");
    f.pass(&[]);
    assert_eq!(f.ls(), ["base_3_v"]);
}

#[test]
fn no_auto_compaction_in_any_case_stops_only_the_initiator() {
    for key in ["NO_AUTO_COMPACTION", "no_auto_compaction", "No_Auto_Compaction"] {
        let f = Fixture::new(&[(key, "TRUE")]);
        f.insert_each(1..=2);
        f.pass(&[("hive.compactor.delta.num.threshold", "1")]);
        assert_eq!(f.jobs(), NONE);
        f.request(Major);
        f.pass(&[]);
        assert_eq!(f.ls(), ["base_2_v"]);
    }
}

#[test]
fn each_partition_is_judged_alone_and_queued_once() {
    let (f, threshold) = (Fixture::partitioned(), [("hive.compactor.delta.num.threshold", "2")]);
    for (id, partition) in (1..).zip(["p=1", "p=2", "p=1", "p=2", "p=1"]) {
        f.change(partition, Change::insert([id]));
    }
    (0..3).for_each(|_| f.initiate(&threshold));
    // The minor job is for a major one that stays queued.
    assert_eq!(f.jobs(), ["MAJOR initiated", "MINOR initiated"]);
    f.pass(&threshold);
    assert_eq!(f.ls_in("p=1"), ["base_5_v"]);
    assert_eq!(f.ls_in("p=2"), ["delta_2", "delta_4"]);
}

#[test]
fn two_failures_bar_a_partition_until_the_retry_time_or_a_manual_success() {
    let (f, threshold) = (Fixture::new(&[]), [("hive.compactor.delta.num.threshold", "1")]);
    let full = Disk::hooked(|call, _| if call == "create" { Fate::Fails } else { Fate::Works });
    let failing = Compactor::new(f.process(full), None);
    let fail = || failing.pass(None, &settings(&threshold), &AtomicBool::new(false)).unwrap().jobs.len();
    f.insert_each(1..=2);
    assert_eq!([fail(), fail(), fail(), fail()], [1, 1, 0, 0]);
    assert_eq!(f.jobs(), ["MAJOR failed", "MAJOR failed", "MAJOR did not initiate"]);
    assert_mentions(f.reason(), "the last 2 compactions failed");
    assert_mentions(f.reason(), "injected fault");

    f.clock.advance(7 * DAY);
    assert_eq!(fail(), 0);
    f.clock.advance(SECOND);
    assert_eq!([fail(), fail()], [1, 0]);

    f.compact(Major);
    f.insert_each(3..=4);
    f.pass(&threshold);
    assert_eq!(f.ls(), ["base_4_v"]);
}

#[test]
fn open_write_that_blocks_a_job_is_named() {
    let (f, threshold) = (Fixture::new(&[]), [("hive.compactor.delta.num.threshold", "1")]);
    let mut open = f.begin();
    write(&mut open, &f.table, "", Change::insert([1]));
    f.insert_each(2..=3);
    (0..2).for_each(|_| _ = f.pass(&threshold));
    assert_eq!(f.jobs(), ["MAJOR did not initiate"]);
    assert_eq!(f.reason(), "write id 1 is still open");
    open.commit().unwrap();
    f.pass(&threshold);
    assert_eq!((f.ls(), f.values()), (vec!["base_3_v".into()], vec![1, 2, 3]));
}

#[test]
fn only_one_initiator_runs_at_a_time() {
    let f = Fixture::new(&[]);
    let rival = f.engine.begin_maintenance(TxnKind::Service, &settings(&[])).unwrap();
    let (engine, id) = (f.engine.clone(), rival.id());
    let lease = Arc::new(parking_lot::Mutex::new(None));
    let during = lease.clone();
    let disk =
        Disk::before("list", move || *during.lock() = engine.metastore().try_lease(id, "initiator").ok());
    Compactor::new(f.process(disk), None).pass(None, &settings(&[]), &AtomicBool::new(false)).unwrap();
    assert_eq!(*lease.lock(), Some(false));
    assert!(f.engine.metastore().try_lease(id, "initiator").unwrap());
}

#[test]
fn history_keeps_the_last_few_jobs_of_each_state() {
    let f = Fixture::new(&[("no_auto_compaction", "true")]);
    let full = Disk::hooked(|call, _| if call == "create" { Fate::Fails } else { Fate::Works });
    let failing = Compactor::new(f.process(full), None);
    let count = |state: &str| f.jobs().iter().filter(|job| job.ends_with(state)).count();
    for id in 1..=5 {
        f.insert_each([id]);
        f.request(Major);
        failing.pass(None, &settings(&[]), &AtomicBool::new(false)).unwrap();
        (0..2).for_each(|_| f.compact(Major));
        f.clean(&[]);
    }
    assert_eq!(["succeeded", "failed", "refused"].map(count), [3, 3, 2]);
    f.request(Major);
    f.work(&[
        ("hive.compactor.history.retention.succeeded", "1"),
        ("hive.compactor.history.retention.failed", "2"),
        ("metastore.compactor.history.retention.did.not.initiate", "0"),
    ]);
    assert_eq!(["succeeded", "failed", "refused"].map(count), [1, 2, 0]);
}
