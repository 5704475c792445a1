//! Owners that die, sleep or fall idle.

use std::time::Instant;

use crate::*;

const WRITE: &str = "BEGIN; UPDATE t SET n = 99 WHERE id = 1; INSERT INTO t VALUES (3, 99)";
const NEEDS_THE_TABLE: &str = "ALTER TABLE t SET TBLPROPERTIES ('k'='v')";
const ALL: &str = "SELECT n FROM t ORDER BY id";

/// Long enough for a live process's heartbeats on a loaded machine.
const SHORT_TIMEOUT: &str = "hive.txn.timeout=4s";

/// Only the embedded metastore can see a process die, so with it the timeout is never reached.
#[test]
fn waiter_goes_on_when_the_holder_is_killed() {
    let warehouse = Warehouse::with_two_rows();
    let timeout = if warehouse.backend.0.is_some() { SHORT_TIMEOUT } else { "hive.txn.timeout=1d" };
    let (mut holder, mut waiter) = (warehouse.client(&[timeout]), warehouse.client(&[]));
    holder.run(WRITE);
    waiter.send_blocked(NEEDS_THE_TABLE);
    let killed = Instant::now();
    drop(holder);
    waiter.receive().unwrap();
    println!("the waiter finished {:?} after the kill", killed.elapsed());

    assert_eq!(waiter.run(ALL), ["10", "20"]);
    warehouse.run(&["compact"], &[]);
    assert_eq!(warehouse.ls("t"), ["delta_0000001_0000001_0000"]);
    assert_eq!(waiter.run(&format!("{ALL}; SHOW TRANSACTIONS")), ["10", "20"]);
}

/// Stops a process outside any metastore call. Stopped inside one, it would hold up everyone else.
fn freeze(warehouse: &Warehouse, process: &Process) {
    eventually(|| {
        process.signal("STOP");
        let (mut probe, start) =
            (Process::start(warehouse.command(&["compact"], &NO_COMPACTOR)), Instant::now());
        eventually(|| probe.has_exited() || start.elapsed() > Duration::from_secs(10));
        let is_clear = probe.has_exited();
        if !is_clear {
            process.signal("CONT");
        }
        is_clear
    });
}

#[test]
fn owner_stopped_past_its_timeout_gets_no_such_transaction_and_its_rows_never_appear() {
    let warehouse = Warehouse::with_two_rows();
    let mut sleeper = warehouse.client(&[SHORT_TIMEOUT]);
    sleeper.run(WRITE);
    let txn = columns(&warehouse.sql("SHOW TRANSACTIONS"), &[0]).remove(0);
    freeze(&warehouse, &sleeper.process);
    warehouse.sql(&format!("{NEEDS_THE_TABLE}; UPDATE t SET n = 11 WHERE id = 1"));
    warehouse.sql("ALTER TABLE t COMPACT 'major' AND WAIT");
    assert_eq!(warehouse.ls("t").len(), 1);

    sleeper.process.signal("CONT");
    sleeper.fails("COMMIT", &format!("No such transaction txnid:{txn}"));
    assert_eq!(sleeper.run(ALL), ["11", "20"]);
    sleeper.close();
    warehouse.run(&["compact"], &[]);
    assert_eq!(warehouse.sql(ALL), ["11", "20"]);
}

#[test]
fn heartbeats_carry_a_holder_and_a_waiter_past_their_timeout() {
    let warehouse = Warehouse::with_two_rows();
    let (mut holder, mut waiter) = (warehouse.client(&[SHORT_TIMEOUT]), warehouse.client(&[SHORT_TIMEOUT]));
    holder.run(WRITE);
    waiter.send_blocked(NEEDS_THE_TABLE);
    std::thread::sleep(Duration::from_secs(5));
    // A process with a shorter timeout judges the others by theirs.
    warehouse.run(&["compact"], &[NO_COMPACTOR[0], NO_COMPACTOR[1], "hive.txn.timeout=1ms"]);
    holder.run("COMMIT");
    waiter.receive().unwrap();
    assert_eq!(waiter.run(ALL), ["99", "20", "99"]);
}

#[test]
fn idle_transaction_is_aborted_although_its_process_is_alive() {
    let warehouse = Warehouse::with_two_rows();
    let mut idler = warehouse.client(&[]);
    idler.run(&format!("{WRITE}; SET skep.txn.idle.timeout=1s; SELECT 1"));
    warehouse.client(&[]).run(NEEDS_THE_TABLE);
    idler.fails("COMMIT", "skep.txn.idle.timeout");
    assert_eq!(idler.run(ALL), ["10", "20"]);
}

/// `SKEP_TEST_POSTGRES_RESTART` is a shell command that restarts the server.
#[test]
#[ignore = "needs PostgreSQL"]
fn holder_and_waiter_survive_a_postgres_restart() {
    let _server = crate::POSTGRES.write();
    let restart = backend::required("SKEP_TEST_POSTGRES_RESTART");
    let warehouse = Warehouse::with_two_rows();
    assert!(warehouse.backend.0.is_some(), "this test needs SKEP_TEST_POSTGRES to be set");
    let (mut holder, mut waiter) = (warehouse.client(&[]), warehouse.client(&[]));
    holder.run(WRITE);
    waiter.send_blocked(NEEDS_THE_TABLE);
    assert!(Command::new("sh").args(["-c", &restart]).status().unwrap().success());
    assert_eq!(columns(&warehouse.sql("SHOW LOCKS t"), &[4]), ["ACQUIRED", "WAITING"]);
    holder.run("COMMIT");
    waiter.receive().unwrap();
    assert_eq!(waiter.run(ALL), ["99", "20", "99"]);
}
