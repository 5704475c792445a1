//! The compactor inside a writing process, and inside a server.

use skep_compactor::{Background, Service};
use skep_metastore::{TxnKind, TxnState};

use crate::*;

/// A command that inserts and exits.
fn command(f: &Fixture, ids: impl IntoIterator<Item = i32>, pairs: &[(&str, &str)]) {
    let background = Background::new(f.compactor.clone());
    f.change("", Change::insert(ids));
    background.after_commit(&f.table, &[String::new()], &settings(pairs));
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let held = (0..6000).any(|_| {
        std::thread::sleep(SECOND / 100);
        holds()
    });
    assert!(held, "it did not happen within a minute");
}

fn noise(rows: i32) -> impl Iterator<Item = i32> {
    (1..=rows).map(|id| id.wrapping_mul(id).wrapping_mul(7919))
}

#[test]
fn commands_that_exit_at_once_keep_a_table_compact() {
    let f = Fixture::new(&[]);
    for id in 1..=60 {
        command(&f, [id], &[]);
        assert!(f.ls().len() <= 11, "{:?}", f.ls());
    }
    assert_eq!(f.values(), Vec::from_iter(1..=60));
}

#[test]
fn one_row_does_not_rewrite_a_small_table_for_the_size_of_its_footer() {
    let f = Fixture::new(&[]);
    f.change("", Change::overwrite(1..=100));
    command(&f, [101], &[]);
    assert_eq!(f.jobs(), NONE);
    command(&f, 102..=111, &[]);
    assert_eq!(f.ls(), ["base_3_v"]);
}

#[test]
fn large_job_stays_queued_at_exit_and_small_deltas_do_not_pile_up_behind_it() {
    let f = Fixture::new(&[]);
    f.change("", Change::insert(noise(30_000)));
    for id in 1..=35 {
        let background = Background::new(f.compactor.clone());
        f.insert_each([-id]);
        background.after_commit(
            &f.table,
            &[String::new()],
            &settings(&[("skep.compactor.exit.job.size", "40KB")]),
        );
        background.finish();
        assert!(f.ls().len() <= 11, "{:?}", f.ls());
    }
    assert!(f.ls().contains(&"delta_1".to_owned()));
    assert_eq!(f.jobs()[..2], ["MAJOR initiated", "MINOR succeeded"]);
    f.pass(&[]);
    assert_eq!((f.ls(), f.values().len()), (vec!["base_36_v".into()], 30_035));
}

#[test]
fn process_with_the_compactor_off_does_nothing() {
    let f = Fixture::new(&[]);
    (1..=12).for_each(|id| command(&f, [id], &[NO_INITIATOR, NO_WORKER]));
    assert_eq!((f.ls().len(), f.jobs()), (12, vec![]));
}

#[test]
fn writing_process_comes_back_to_clean_when_a_reader_has_gone() {
    let (f, often) = (Fixture::new(&[]), settings(&[("hive.compactor.cleaner.run.interval", "10ms")]));
    f.insert_each(1..=11);
    let (reader, background) = (f.begin(), Background::new(f.compactor.clone()));
    background.after_commit(&f.table, &[String::new()], &often);
    eventually(|| !f.jobs().is_empty() && f.reason().starts_with("waiting for txn"));
    drop(reader);
    eventually(|| {
        f.clock.advance(SECOND);
        f.ls() == ["base_11_v"]
    });
}

#[test]
fn writing_process_comes_back_to_clean_at_its_next_commit_if_nothing_held_it_back() {
    let f = Fixture::new(&[]);
    f.insert_each([1]);
    let background = Background::new(f.compactor.clone());
    for id in 2..=3 {
        f.change("", Change::overwrite([id]));
        background.wake(&f.table, &settings(&[]));
        eventually(|| f.ls() == [format!("base_{id}")] && f.engine.show_transactions().unwrap().is_empty());
    }
}

#[test]
fn cleaning_that_is_held_back_is_not_tried_after_every_commit_but_is_at_exit() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=2);
    let reader = f.begin();
    f.compact(Major);
    let calls = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let count = |wanted| calls.lock().iter().filter(|call| **call == wanted).count();
    let made = calls.clone();
    let engine = f.with_store(move |call| {
        made.lock().push(call);
        disk::Fate::Works
    });
    let background = Background::new(Compactor::new(engine, None));
    for visits in 1..=4 {
        background.wake(&f.table, &settings(&[]));
        eventually(|| count("pending_jobs") >= visits);
    }
    assert_eq!(count("plan_cleaning"), 1);
    drop(reader);
    background.finish();
    assert_eq!(f.ls(), ["base_2_v"]);
}

#[test]
fn server_runs_each_part_at_its_own_period() {
    let f = Fixture::new(&[]);
    let silent = f.engine.session("ada").begin(&settings(&[("hive.txn.timeout", "1d")])).unwrap();
    let is_open = || {
        f.engine
            .show_transactions()
            .unwrap()
            .iter()
            .any(|txn| (txn.id, txn.state) == (silent.id(), TxnState::Open))
    };
    f.insert_each(1..=11);
    let periods = [("hive.compactor.check.interval", "1d"), ("hive.timedout.txn.reaper.start", "2d")];
    let _service = Service::start(&f.compactor, &settings(&periods));
    eventually(|| f.ls().contains(&"base_11_v".to_owned()) && f.jobs() != ["MAJOR working"]);
    f.clock.advance(5 * SECOND);
    eventually(|| f.jobs() == ["MAJOR succeeded"]);

    f.insert_each(12..=22);
    assert_eq!(f.jobs().len(), 1);
    f.clock.advance(DAY);
    eventually(|| f.jobs().len() == 2 && f.ls().contains(&"base_22_v".to_owned()));
    assert!(is_open());
    f.clock.advance(DAY);
    eventually(|| !is_open());
}

#[test]
fn housekeeper_comes_back_after_its_interval_and_no_sooner() {
    let f = Fixture::new(&[]);
    let begin = || f.engine.session("ada").begin(&settings(&[("hive.txn.timeout", "1d")])).unwrap();
    let is_open = |id| {
        f.engine.show_transactions().unwrap().iter().any(|txn| (txn.id, txn.state) == (id, TxnState::Open))
    };
    let first = begin();
    f.clock.advance(2 * DAY);
    let periods = [
        ("hive.timedout.txn.reaper.start", "0s"),
        ("hive.timedout.txn.reaper.interval", "5d"),
        ("hive.compactor.check.interval", "1d"),
    ];
    let _service = Service::start(&f.compactor, &settings(&periods));
    eventually(|| !is_open(first.id()));

    // The initiator's round shows that the server has seen the time pass.
    let second = begin();
    f.insert_each(1..=11);
    f.clock.advance(2 * DAY);
    eventually(|| !f.jobs().is_empty());
    assert!(is_open(second.id()));
    f.clock.advance(4 * DAY);
    eventually(|| !is_open(second.id()));
}

#[test]
fn server_takes_over_a_job_as_soon_as_its_worker_has_lapsed() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=2);
    let (job, kind) = (f.request(Major)[0].id, TxnKind::Compaction(f.table.id));
    let silent = f.engine.begin_maintenance(kind, &settings(&[("hive.txn.timeout", "300s")])).unwrap();
    f.engine.metastore().claim_job(silent.id(), job, "1", DAY).unwrap().unwrap();
    let _service =
        Service::start(&f.compactor, &settings(&[NO_INITIATOR, ("hive.timedout.txn.reaper.start", "1d")]));
    f.clock.advance(301 * SECOND);
    eventually(|| f.jobs() == ["MAJOR ready for cleaning"]);
}
