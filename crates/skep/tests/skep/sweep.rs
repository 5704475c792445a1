//! Strikes a statement at each of its storage and metastore calls in turn.
//!
//! After a failure or a kill, every table is wholly as before or wholly as after, and as after if the statement was
//! acknowledged. After a pause past the timeout, others go on and use the same names again, and the woken process
//! changes nothing of theirs. By default it strikes a sample of the calls, and with `SKEP_TEST_FULL=1` every one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skep_session::{ErrorKind, Warehouse};

use crate::rig::{self, Rig, must, run, size};
use crate::store::Fate;

const PAST_THE_TIMEOUT: Duration = Duration::from_secs(301);

const ACID: &str = "CREATE TRANSACTIONAL TABLE t (id INT) PARTITIONED BY (p INT)";
const PLAIN: &str = "CREATE TABLE t (id INT) PARTITIONED BY (p INT)";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    Error(Fate),
    Kill,
    Pause,
}

/// What the user is told.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Done,
    Failed,
    Unknown,
}

/// The rows of each table.
type Contents = BTreeMap<String, Vec<String>>;

fn contents(rig: &Rig) -> Contents {
    let mut session = rig.session();
    let names = must(&mut session, "SHOW TABLES");
    names
        .into_iter()
        .map(|name| (name.clone(), must(&mut session, &format!("SELECT * FROM {name}"))))
        .collect()
}

#[derive(Clone)]
struct Sweep {
    /// Creates the table `t`, which then gets 1 and 2 in `p=1`.
    create: &'static str,
    /// What else comes first.
    prepare: &'static str,
    /// What is struck. With none, that is a pass of the compactor.
    operation: &'static str,
    /// What others do while it is paused. Any of it may be refused.
    meanwhile: String,
}

impl Sweep {
    /// Others drop whatever there is, and make the same names again.
    fn new(create: &'static str, operation: &'static str) -> Self {
        let again = format!("{create}; INSERT INTO t VALUES (7, 1); INSERT INTO t VALUES (8, 1), (9, 2)");
        Self { create, prepare: "", operation, meanwhile: format!("DROP TABLE t PURGE; {again}") }
    }

    fn meanwhile(self, script: &str) -> Self {
        Self { meanwhile: script.to_owned(), ..self }
    }

    fn rig(&self) -> Arc<Rig> {
        let rig = Rig::new();
        must(
            &mut rig.session(),
            &format!("{}; INSERT INTO t VALUES (1, 1), (2, 1); {}", self.create, self.prepare),
        );
        Arc::new(rig)
    }

    fn act(&self, warehouse: &Warehouse) -> Verdict {
        if self.operation.is_empty() {
            let is_clean = rig::pass(warehouse).is_ok_and(|errors| errors.is_empty());
            return if is_clean { Verdict::Done } else { Verdict::Failed };
        }
        match run(&mut rig::session(warehouse), self.operation) {
            Ok(_) => Verdict::Done,
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Verdict::Unknown,
            Err(_) => Verdict::Failed,
        }
    }

    /// Runs the operation, and shows `strike` each call from its first transaction on, with its number.
    fn attempt(
        &self,
        rig: &Rig,
        strike: impl Fn(usize, &'static str) -> Fate + Send + Sync + 'static,
    ) -> Verdict {
        // Other threads of the process wait here while one is paused.
        let made = Mutex::new(None);
        let hook = move |call| {
            if call == "heartbeat" {
                return Fate::Works;
            }
            match &mut *made.lock() {
                Some(count) => strike(std::mem::replace(count, *count + 1), call),
                none => {
                    *none = (call == "open_txn").then_some(0);
                    Fate::Works
                }
            }
        };
        self.act(&rig.process(Arc::new(hook)))
    }

    fn fail(&self, target: usize, blow: Blow, [before, after]: &[Contents; 2]) {
        let rig = self.rig();
        let verdict = self.attempt(&rig, move |call, _| match blow {
            Blow::Error(fate) if call == target => fate,
            Blow::Kill if call >= target => Fate::Fails,
            _ => Fate::Works,
        });
        rig.clock.advance(PAST_THE_TIMEOUT);
        let found = contents(&rig);
        assert!(found == *after || (found == *before && verdict != Verdict::Done), "{found:?}");
        assert_stays(&rig, &found);
        if found != *after {
            assert_eq!(self.act(&rig.warehouse), Verdict::Done, "it cannot be run again");
            assert_stays(&rig, after);
        }
    }

    fn pause(&self, target: usize, ends: &[Contents; 2]) {
        let rig = self.rig();
        let left = Arc::new(Mutex::new(None));
        let (others, script, noted, ends) = (rig.clone(), self.meanwhile.clone(), left.clone(), ends.clone());
        let go_on = move || {
            others.clock.advance(PAST_THE_TIMEOUT);
            let found = contents(&others);
            others.tidy();
            let mut session = others.session();
            let engine = others.warehouse.engine();
            let location = engine.path(&engine.catalog().existing_database("d").unwrap().location).join("t");
            session.set("hivevar:location", location.to_str().unwrap()).unwrap();
            script.split(';').for_each(|sql| drop(run(&mut session, sql)));
            *noted.lock() = Some((ends.contains(&found), contents(&others)));
        };
        self.attempt(&rig, move |call, _| {
            if call == target {
                std::thread::scope(|scope| scope.spawn(&go_on).join().ok());
            }
            Fate::Works
        });
        let (was_whole, left) = left.lock().take().expect("the others went on");
        assert!(was_whole, "the others found it half done");
        assert!(
            left.values().flatten().any(|row| row.starts_with('7')),
            "the others wrote nothing: {left:?}"
        );
        assert_stays(&rig, &left);
    }

    fn run(&self) {
        let rig = self.rig();
        let before = contents(&rig);
        let calls = Arc::new(Mutex::new(Vec::new()));
        let noted = calls.clone();
        let verdict = self.attempt(&rig, move |_, call| {
            noted.lock().push(call);
            Fate::Works
        });
        assert_eq!(verdict, Verdict::Done);
        let ends = [before, contents(&rig)];
        let blows = [Blow::Pause, Blow::Kill, Blow::Error(Fate::Fails), Blow::Error(Fate::ReplyLost)];
        for (target, call) in calls.lock().iter().enumerate() {
            for (place, blow) in blows.into_iter().enumerate() {
                let is_dangerous = blow == Blow::Pause && matches!(*call, "remove" | "rename");
                if is_dangerous || (target + 7 * place) % size(29, 1) == 0 {
                    println!("{blow:?} at call {target}, {call}");
                    if blow == Blow::Pause {
                        self.pause(target, &ends)
                    } else {
                        self.fail(target, blow, &ends)
                    }
                }
            }
        }
    }
}

/// Checks the rows, then cleans, and checks them and their files again.
#[track_caller]
fn assert_stays(rig: &Rig, expected: &Contents) {
    assert_eq!(contents(rig), *expected);
    rig.tidy();
    assert_eq!(contents(rig), *expected, "after cleaning");
    rig.warehouse
        .check(None, |name, checked| assert!(checked.faults.is_empty(), "{name}: {checked:?}"))
        .unwrap();
}

const SAME_PARTITION: &str = "ALTER TABLE t DROP IF EXISTS PARTITION (p = 1); INSERT INTO t VALUES (7, 1); INSERT INTO t VALUES (8, 1)";

#[test]
fn update() {
    Sweep::new(ACID, "UPDATE t SET p = 2 WHERE id = 1").run();
}

#[test]
fn drop_and_purge() {
    Sweep::new(ACID, "DROP TABLE t PURGE").run();
}

#[test]
fn drop_with_a_successor_at_the_same_location() {
    let again =
        format!("DROP TABLE t PURGE; {ACID} LOCATION '${{hivevar:location}}'; INSERT INTO t VALUES (7, 1)");
    Sweep::new(ACID, "DROP TABLE t PURGE").meanwhile(&again).run();
}

#[test]
fn swap() {
    let swap = "BEGIN; CREATE TRANSACTIONAL TABLE n AS SELECT id + 2 AS id FROM t; DROP TABLE t; ALTER TABLE n RENAME TO t; COMMIT";
    Sweep::new(ACID, swap).meanwhile("CREATE TRANSACTIONAL TABLE n AS SELECT 7 AS id").run();
}

#[test]
fn replace() {
    Sweep::new(ACID, "CREATE OR REPLACE TRANSACTIONAL TABLE t AS SELECT id + 2 AS id FROM t").run();
}

#[test]
fn restore() {
    let restore = "RESTORE TABLE t TO VERSION AS OF (SELECT min(version) FROM sys.history)";
    Sweep { prepare: "UPDATE t SET p = 2 WHERE id = 1", ..Sweep::new(ACID, restore) }.run();
}

#[test]
fn drop_partition() {
    Sweep::new(ACID, "ALTER TABLE t DROP PARTITION (p = 1) PURGE").meanwhile(SAME_PARTITION).run();
}

#[test]
fn compaction_with_history() {
    Sweep { prepare: "DELETE FROM t WHERE id = 1; ALTER TABLE t COMPACT 'major'", ..Sweep::new(ACID, "") }
        .run();
}

#[test]
fn plain_create_as() {
    Sweep::new(PLAIN, "CREATE TABLE n AS SELECT id FROM t")
        .meanwhile("DROP TABLE n; CREATE TABLE n AS SELECT 7 AS id")
        .run();
}

#[test]
fn plain_overwrite() {
    let overwrite = "INSERT OVERWRITE TABLE t VALUES (3, 1)";
    Sweep::new(PLAIN, overwrite)
        .meanwhile("INSERT OVERWRITE TABLE t VALUES (7, 1); INSERT INTO t VALUES (8, 1)")
        .run();
}

#[test]
fn a_paused_plain_insert_that_others_finish_is_not_reported_as_undone() {
    let both = "FROM (SELECT 3 AS id, 1 AS p) s INSERT INTO t SELECT id, p INSERT INTO u SELECT id";
    for operation in ["INSERT INTO t VALUES (3, 1)", both] {
        let sweep = Sweep { prepare: "CREATE TABLE u (id INT)", ..Sweep::new(PLAIN, operation) };
        let mut verdicts = Vec::new();
        // The pause comes later each time, until it misses the statement.
        while verdicts.last() != Some(&Verdict::Done) {
            let (rig, target) = (sweep.rig(), verdicts.len());
            let (before, others) = (contents(&rig), rig.clone());
            let verdict = sweep.attempt(&rig, move |call, _| {
                if call == target {
                    others.clock.advance(PAST_THE_TIMEOUT);
                    std::thread::scope(|scope| scope.spawn(|| contents(&others)).join().ok());
                }
                Fate::Works
            });
            assert!(
                verdict != Verdict::Failed || contents(&rig) == before,
                "at call {target} of {operation}"
            );
            verdicts.push(verdict);
        }
        assert!(verdicts.contains(&Verdict::Unknown), "{verdicts:?}");
    }
}

#[test]
fn plain_drop() {
    Sweep::new(PLAIN, "DROP TABLE t").run();
}

#[test]
fn plain_rename() {
    Sweep::new(PLAIN, "ALTER TABLE t RENAME TO u").run();
}

#[test]
fn plain_drop_partition() {
    Sweep::new(PLAIN, "ALTER TABLE t DROP PARTITION (p = 1)").meanwhile(SAME_PARTITION).run();
}

#[test]
fn plain_rename_partition() {
    Sweep::new(PLAIN, "ALTER TABLE t PARTITION (p = 1) RENAME TO PARTITION (p = 2)")
        .meanwhile(SAME_PARTITION)
        .run();
}
