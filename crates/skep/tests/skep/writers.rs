//! Writers meet only where they touch: upserts by their keys, and serializable transactions by what they read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use skep_session::{ErrorKind, Session};

use crate::rig::{Rig, must, run, size};
use crate::store::Fate;

const SERIALIZABLE: &str = "BEGIN ISOLATION LEVEL SERIALIZABLE";

fn with_table() -> Rig {
    let rig = Rig::new();
    must(
        &mut rig.session(),
        "CREATE TRANSACTIONAL TABLE t (id INT, n INT) PARTITIONED BY (p INT); INSERT INTO t VALUES (1, 0, 1), (2, 0, 2)",
    );
    rig
}

/// Adds 1 to the row that `on` finds for `id`, or inserts it in partition `p`.
fn upsert(id: &str, on: &str, p: u32) -> String {
    format!(
        "MERGE INTO t USING (SELECT CAST({id} AS INT) AS id) s ON {on}
         WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1, {p})"
    )
}

/// Whether the open transaction of `session` commits. If it does not, it has lost a conflict.
#[track_caller]
fn commits(session: &mut Session) -> bool {
    let refusal = run(session, "COMMIT").err();
    refusal.inspect(|error| assert_eq!(error.kind(), ErrorKind::Conflict, "{error}")).is_none()
}

#[test]
fn an_upsert_loses_only_to_a_row_that_it_would_have_matched() {
    let equal = "t.id = s.id";
    for (ours, theirs, is_committed) in [
        (upsert("5", equal, 1), upsert("6", equal, 1), true),
        (upsert("5", equal, 1), upsert("5", equal, 1), false),
        (upsert("5", equal, 1), upsert("5", equal, 3), false),
        (upsert("5", "t.id = s.id AND t.p = 1", 1), upsert("5", "t.id = s.id AND t.p = 2", 2), true),
        (upsert("5", equal, 1), "INSERT INTO t VALUES (5, 0, 2)".into(), false),
        (upsert("5", equal, 1), "UPDATE t SET id = 5 WHERE id = 2".into(), false),
        (upsert("5", equal, 1), "DELETE FROM t WHERE id = 2".into(), true),
        (upsert("5", equal, 1), "INSERT INTO t VALUES (5, 0, 2); DELETE FROM t WHERE id = 5".into(), true),
        (upsert("NULL", equal, 1), upsert("NULL", equal, 1), true),
        (upsert("NULL", "t.id <=> s.id", 1), upsert("NULL", equal, 1), false),
        (upsert("5", "CAST(t.id AS STRING) = concat(s.id, '0')", 1), upsert("50", equal, 1), false),
        (upsert("5", "t.id = 7", 1), upsert("7", equal, 1), false),
        (upsert("5", "t.id = 7", 1), upsert("5", equal, 1), true),
        (format!("DELETE FROM t WHERE id = 1; {}", upsert("1", equal, 1)), upsert("6", equal, 1), true),
    ] {
        for compaction in ["", "ALTER TABLE t COMPACT 'major'"] {
            let rig = with_table();
            let mut session = rig.session();
            must(&mut session, "BEGIN; SELECT * FROM t");
            must(&mut rig.session(), &format!("{theirs}; {compaction}"));
            rig.tidy();
            must(&mut session, &ours);
            assert_eq!(commits(&mut session), is_committed, "{ours}\nafter {theirs}; {compaction}");
        }
    }
}

#[test]
fn upserts_of_the_same_keys_store_each_once_and_lose_no_increment() {
    let rig = with_table();
    let writers = size(4, 16);
    let rounds = 6;
    std::thread::scope(|scope| {
        for writer in 0..writers {
            let mut session = rig.session();
            scope.spawn(move || {
                must(&mut session, "SET hive.lock.numretries=100");
                for id in ["NULL", "10", "11"].iter().cycle().take(3 * rounds) {
                    must(&mut session, &upsert(id, "t.id <=> s.id", writer as u32 % 3));
                }
            });
        }
    });
    let expected = ["10", "11", "NULL"].map(|id| format!("{id} {}", writers * rounds));
    assert_eq!(must(&mut rig.session(), "SELECT id, n FROM t WHERE n > 0"), expected);
}

#[test]
fn a_serializable_transaction_loses_only_to_a_write_where_it_has_read() {
    let update = |id| format!("UPDATE t SET n = 1 WHERE p = {id}");
    for (ours, theirs, is_committed) in [
        (format!("SELECT sum(n) FROM t; {}", update(1)), update(2), false),
        (
            format!("SELECT * FROM t WHERE p > 2; {}", update(1)),
            "INSERT INTO t VALUES (3, 0, 3)".into(),
            false,
        ),
        (
            format!("SELECT * FROM t WHERE p = 2; {}", update(1)),
            "ALTER TABLE t DROP PARTITION (p = 2)".into(),
            false,
        ),
        (
            format!("SELECT * FROM t WHERE p IN (1, 4); {}", update(1)),
            "INSERT INTO t VALUES (3, 0, 3)".into(),
            true,
        ),
        (update(1), update(2), true),
        ("SELECT * FROM t".into(), update(2), true),
        ("CREATE TRANSACTIONAL TABLE u AS SELECT * FROM t".into(), update(2), false),
    ] {
        for (begin, is_committed) in [(SERIALIZABLE, is_committed), ("BEGIN", true)] {
            let rig = with_table();
            let mut session = rig.session();
            must(&mut session, &format!("{begin}; SELECT * FROM t WHERE p = 9"));
            must(&mut rig.session(), &theirs);
            must(&mut session, &ours);
            assert_eq!(commits(&mut session), is_committed, "{begin}; {ours}\nafter {theirs}");
        }
    }
}

/// A committed transaction: the version of each partition's counter that it read, and the one that it raised.
struct Done {
    read: BTreeMap<u32, u32>,
    raised: u32,
}

/// Whether no serial order of `history` gives each transaction what it read.
fn has_cycle(history: &[Done]) -> bool {
    let must_precede = |one: &Done, other: &Done| {
        let sees_it = other.read.get(&one.raised).is_some_and(|seen| *seen > one.read[&one.raised]);
        let misses_it = one.read.get(&other.raised).is_some_and(|seen| *seen <= other.read[&other.raised]);
        sees_it || misses_it
    };
    let mut left: BTreeSet<_> = (0..history.len()).collect();
    let can_be_next = |left: &BTreeSet<usize>, next: usize| {
        left.iter().all(|other| *other == next || !must_precede(&history[*other], &history[next]))
    };
    while let Some(next) = left.iter().copied().find(|next| can_be_next(&left, *next)) {
        left.remove(&next);
    }
    !left.is_empty()
}

/// Interleaves transactions that each read two counters and raise one of those.
fn race(begin: &str, seed: u64) -> Vec<Done> {
    let rig = with_table();
    must(&mut rig.session(), "INSERT INTO t VALUES (3, 0, 3), (4, 0, 4)");
    let mut random = StdRng::seed_from_u64(seed);
    let mut clients: Vec<(Session, Option<Done>)> = (0..3).map(|_| (rig.session(), None)).collect();
    let mut history = Vec::new();
    for _ in 0..size(60, 600) {
        let (session, open) = &mut clients[random.random_range(0..3)];
        if let Some(done) = open.take() {
            history.extend(commits(session).then_some(done));
            continue;
        }
        let raised = random.random_range(1..=4);
        let other = random.random_range(1..=4);
        let rows = must(session, &format!("{begin}; SELECT p, n FROM t WHERE p IN ({raised}, {other})"));
        let pairs = rows.iter().map(|row| row.split_once(' ').unwrap());
        let read = pairs.map(|(p, n)| (p.parse().unwrap(), n.parse().unwrap())).collect();
        must(session, &format!("UPDATE t SET n = n + 1 WHERE p = {raised}"));
        *open = Some(Done { read, raised });
    }
    history
}

#[test]
fn only_the_default_level_lets_a_history_have_a_cycle() {
    let seeds = 0..4;
    for seed in seeds.clone() {
        let history = race(SERIALIZABLE, seed);
        assert!(history.len() > 5 && !has_cycle(&history), "seed {seed}");
    }
    assert!(seeds.into_iter().any(|seed| has_cycle(&race("BEGIN", seed))));
}

#[test]
fn a_merge_opens_only_the_partitions_that_its_source_can_match() {
    let rig = with_table();
    let opened = Arc::new(AtomicUsize::new(0));
    let counted = opened.clone();
    let process = rig.process(Arc::new(move |call| {
        counted.fetch_add(usize::from(call == "list"), Ordering::Relaxed);
        Fate::Works
    }));
    let merge = "MERGE INTO t USING (SELECT id + 0 AS id, id AS p FROM keys) s ON s.p = t.p AND t.id = s.id
                 WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1, s.p)";
    must(&mut rig.session(), "CREATE TABLE keys (id INT); INSERT INTO keys VALUES (2), (99)");
    must(&mut rig.session(), "INSERT INTO t SELECT value, 0, value FROM range(10, 60)");
    must(&mut crate::rig::session(&process), merge);
    assert!(opened.load(Ordering::Relaxed) < 25, "{opened:?} listings");
    assert_eq!(must(&mut rig.session(), "SELECT id, n, p FROM t WHERE n > 0"), ["2 1 2", "99 1 99"]);
}
