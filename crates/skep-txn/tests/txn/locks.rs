use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use Operation::*;

use crate::*;

fn explain(accesses: &[Access]) -> String {
    let rows: Vec<_> =
        lock_list(accesses).iter().map(|lock| format!("{} {}", lock.object, lock.mode)).collect();
    rows.join(", ").replace("default.", "").replace("SHARED_READ", "S").replace("EXCLUSIVE", "X")
}

#[test]
fn plain_tables_take_s_on_parents_in_lexicographic_order() {
    let (t1, t2) = (plain("t1", &["p"]), plain("t2", &["p", "q"]));
    let read = Access::partition(&t1, "p=1", Read);
    assert_eq!(explain(std::slice::from_ref(&read)), "default S, t1 S, t1/p=1 S");
    let insert = |partition| explain(&[Access::partition(&t2, partition, Write), read.clone()]);
    assert_eq!(insert("p=1/q=2"), "default S, t1 S, t1/p=1 S, t2 S, t2/p=1 S, t2/p=1/q=2 X");
    assert_eq!(insert("p=1"), "default S, t1 S, t1/p=1 S, t2 S, t2/p=1 X");
    assert_eq!(insert(""), "default S, t1 S, t1/p=1 S, t2 X");
    assert_eq!(explain(&[Access::table(&t1, Define), read]), "default S, t1 X, t1/p=1 S");
    assert_eq!(explain(&[Access::partition(&t1, "p=1", Define)]), "default S, t1 S, t1/p=1 X");
    assert_eq!(explain(&[Access::table(&t1, AlterFuture)]), "default S, t1 S");
    assert_eq!(explain(&[Access::database("DB", Define)]), "db X");
}

#[test]
fn transactional_tables_take_the_four_modes() {
    let table = acid("t", &[]);
    let with_read = |operation| explain(&[Access::table(&table, Read), Access::table(&table, operation)]);
    let expected = ["S", "SHARED_WRITE", "EXCL_WRITE", "X"].map(|mode| format!("default S, t {mode}"));
    assert_eq!([Read, Write, ExclusiveWrite, Define].map(with_read), expected);
    assert_eq!(explain(&[Access::table(&table, Write).excluding_writers()]), expected[2]);
}

/// The rules of S and X, for whichever manager `manager` selects.
pub fn check_shared_and_exclusive(manager: &[(&str, &str)]) {
    let f = fixture();
    let (table, session) = (f.create(plain("t", &["p"])), f.engine.session("ada"));
    let settings = settings(&[manager, &[NO_WAIT]].concat());
    let attempt = |partition, operation| {
        let mut txn = session.begin(&settings).unwrap();
        lock(&mut txn, Access::partition(&table, partition, operation)).map(|()| txn)
    };
    let reader = attempt("p=1", Read).unwrap();
    attempt("p=1", Read).unwrap();
    attempt("p=2", Write).unwrap();
    attempt("", AlterFuture).unwrap();
    assert!(matches!(attempt("", Define), Err(Error::LockTimeout { .. })));
    let refusal = attempt("p=1", Write).unwrap_err().to_string();
    assert!(refusal.contains("SHARED_READ lock on default.t/p=1") && refusal.contains("ada"), "{refusal}");
    let mut dropper = session.begin(&settings).unwrap();
    assert!(lock(&mut dropper, Access::database("default", Define)).is_err());

    let shown = session.show_locks(&settings, Some(&LockObject::partition(&table.name, "p=1"))).unwrap();
    let [info] = &shown[..] else { panic!("{shown:?}") };
    assert_eq!(
        (info.state(), info.lock.mode, info.since),
        ("ACQUIRED", LockMode::SharedRead, f.engine.clock().now())
    );
    assert!(info.statement.starts_with("SELECT 'a"));
    reader.commit().unwrap();
    let _writer = attempt("p=1", Write).unwrap();
    assert!(attempt("p=1", Read).is_err());
}

/// Each reader leaves only after the next one has its lock or is queued, so the table is never free.
pub fn check_writer_is_not_starved(manager: &[(&str, &str)]) {
    let f = fixture();
    let (table, settings) = (f.create(plain("t", &[])), settings(manager));
    let (arrivals, written) = (AtomicUsize::new(0), AtomicBool::new(false));
    let read = || {
        while !written.load(Ordering::SeqCst) {
            let mut txn = f.engine.session("reader").begin(&settings).unwrap();
            let on_wait = |_: &Blocker| _ = arrivals.fetch_add(1, Ordering::SeqCst);
            txn.lock(&[Access::table(&table, Read)], &Wait { on_wait: Some(&on_wait), ..Wait::default() })
                .unwrap();
            let ours = arrivals.fetch_add(1, Ordering::SeqCst) + 1;
            let someone_waits = || {
                f.engine
                    .session("ada")
                    .show_locks(&settings, None)
                    .unwrap()
                    .iter()
                    .filter(|l| !l.acquired)
                    .count()
                    > 1
            };
            while arrivals.load(Ordering::SeqCst) == ours
                && !written.load(Ordering::SeqCst)
                && !someone_waits()
            {}
        }
    };
    std::thread::scope(|scope| {
        (0..3).for_each(|_| _ = scope.spawn(read));
        while arrivals.load(Ordering::SeqCst) < 10 {
            std::thread::yield_now();
        }
        let mut writer = f.engine.session("writer").begin(&settings).unwrap();
        lock(&mut writer, Access::table(&table, Write)).unwrap();
        let held =
            f.engine.session("ada").show_locks(&settings, Some(&LockObject::table(&table.name))).unwrap();
        written.store(true, Ordering::SeqCst);
        let modes: Vec<_> = held.iter().filter(|info| info.acquired).map(|info| info.lock.mode).collect();
        assert_eq!(modes, [LockMode::Exclusive]);
    });
}

pub fn check_explicit_locks(manager: &[(&str, &str)]) {
    let f = fixture();
    let (table, settings) = (f.create(plain("t", &[])), settings(&[manager, &[NO_WAIT]].concat()));
    let (mut owner, mut other, object) =
        (f.engine.session("ada"), f.engine.session("bob"), LockObject::table(&table.name));
    let read = |session: &Session| lock(&mut session.begin(&settings).unwrap(), Access::table(&table, Read));
    for unlocks in [true, false] {
        owner.lock(&settings, Access::table(&table, Write), &Wait::new("LOCK TABLE t EXCLUSIVE")).unwrap();
        assert!(other.show_locks(&settings, Some(&object)).unwrap()[0].explicit);
        assert!(read(&owner).is_ok() && read(&other).is_err());
        assert!(matches!(other.unlock(&settings, &object), Err(Error::NotLocked(_))));
        if unlocks {
            owner.unlock(&settings, &object).unwrap()
        } else {
            owner = f.engine.session("ada")
        }
        read(&other).unwrap();
    }
    assert_eq!(other.show_locks(&settings, None).unwrap(), []);
}

#[test]
fn s_and_x_hold_in_the_metastore_under_either_manager() {
    check_shared_and_exclusive(&[]);
    check_shared_and_exclusive(&[DUMMY]);
}

#[test]
fn writer_gets_through_a_stream_of_readers_under_either_manager() {
    check_writer_is_not_starved(&[]);
    check_writer_is_not_starved(&[DUMMY]);
}

#[test]
fn explicit_lock_lasts_until_unlock_or_the_end_of_the_session() {
    check_explicit_locks(&[DUMMY]);
    let refused =
        fixture().engine.session("ada").lock(&settings(&[]), Access::database("d", Read), &Wait::default());
    assert!(matches!(refused, Err(Error::ExplicitLocksUnsupported)));
}

#[test]
fn default_wait_gives_up_after_91_minutes_42_point_3_seconds() {
    let budget = Duration::from_millis((91 * 60 + 42) * 1000 + 300);
    assert_eq!(lock_budget(&Settings::default()), budget);
    let f = fixture();
    let (table, settings) = (f.create(plain("t", &[])), settings(&[("hive.txn.timeout", "1d")]));
    let begin = || f.engine.session("ada").begin(&settings).unwrap();
    let holders = RefCell::new(vec![begin(), begin(), begin()]);
    holders.borrow_mut().iter_mut().for_each(|txn| lock(txn, Access::table(&table, Read)).unwrap());
    // The waiter reports each holder in turn, and so shows that it is still waiting 1 ms before the end.
    let steps = RefCell::new(vec![Duration::from_millis(1), budget - Duration::from_millis(1)]);
    let on_wait = |blocker: &Blocker| {
        assert_eq!(blocker.txn, Some(holders.borrow_mut().remove(0).id()));
        f.clock.advance(steps.borrow_mut().pop().unwrap());
    };
    let mut waiter = begin();
    let error =
        waiter.lock(&[Access::table(&table, Write)], &Wait { on_wait: Some(&on_wait), ..Wait::default() });
    let Err(Error::LockTimeout { blocker, .. }) = error else { panic!("{error:?}") };
    assert_eq!((blocker.txn, steps.borrow().len()), (Some(holders.borrow()[0].id()), 0));
    assert!(f.engine.metastore().locks().unwrap().iter().all(|info| info.acquired));
}

#[test]
fn wait_can_be_cancelled() {
    let f = fixture();
    let (table, mut holder, cancel) = (f.create(acid("t", &[])), f.statement(), AtomicBool::new(false));
    lock(&mut holder, Access::table(&table, ExclusiveWrite)).unwrap();
    let on_wait = |_: &Blocker| cancel.store(true, Ordering::SeqCst);
    let wait = Wait { statement: "", cancel: Some(&cancel), on_wait: Some(&on_wait), budget: None };
    let mut waiter = f.engine.session("bob").begin(&Settings::default()).unwrap();
    assert!(matches!(waiter.lock(&[Access::table(&table, Write)], &wait), Err(Error::Cancelled)));
}

#[test]
fn snapshot_is_taken_after_the_wait() {
    let f = fixture();
    let (table, mut holder) = (f.create(acid("t", &[])), f.statement());
    let output = write(&mut holder, &table, "", Change::Insert).unwrap();
    let holder = RefCell::new(Some(holder));
    let on_wait = |_: &Blocker| _ = holder.take().unwrap().commit().unwrap();
    let mut waiter = f.engine.session("bob").begin(&Settings::default()).unwrap();
    waiter
        .lock(&[Access::table(&table, ExclusiveWrite)], &Wait { on_wait: Some(&on_wait), ..Wait::default() })
        .unwrap();
    assert!(waiter.view(&table).unwrap().write_ids.is_valid(output.write_id));
}

#[test]
fn writers_without_concurrency_take_no_locks_and_lose_no_file() {
    let f = fixture();
    let (table, mut holder) = (f.create(plain("t", &[])), f.statement());
    lock(&mut holder, Access::table(&table, Define)).unwrap();
    let insert = || {
        let mut txn =
            f.engine.session("ada").begin(&settings(&[("hive.support.concurrency", "false")])).unwrap();
        lock(&mut txn, Access::table(&table, Write)).unwrap();
        write_plain(&mut txn, &table, "", PlainWrite::Append, &["a"]).unwrap();
        txn.commit().unwrap();
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| (0..5).for_each(|_| insert()))));
    assert_eq!(f.ls("t").len(), 20);
}
