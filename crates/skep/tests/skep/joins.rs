//! Joins that narrow their scans, or do not fit in memory.

use super::*;

/// `big` has 60,000 rows and `few` has five, one with a null key. Both have a Parquet twin, whose scans take
/// no filter from a join.
fn tables() -> Lab {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE big {ACID} AS SELECT nullif(value, 9) AS id, value * 7 % 60000 AS other FROM range(60000);
         CREATE TABLE few {ACID} AS SELECT nullif(value * 7001, 0) AS id, value AS other FROM range(5);
         DELETE FROM big WHERE id = 14002;
         CREATE TABLE big_twin STORED AS PARQUET AS SELECT * FROM big;
         CREATE TABLE few_twin STORED AS PARQUET AS SELECT * FROM few"
    ));
    lab
}

#[test]
fn a_joins_keys_narrow_the_scan_of_its_other_side() {
    let plan = tables().rows("EXPLAIN ANALYZE SELECT big.other FROM few JOIN big ON few.id = big.id");
    let scan = plan.iter().find(|line| line.contains("Scan: default.big")).unwrap();
    assert!(scan.contains("join_filters=1") && scan.contains("output_rows=3,"), "{scan}");
}

#[test]
fn narrowed_scans_give_the_same_rows() {
    let mut lab = tables();
    for query in [
        "SELECT * FROM few f JOIN big b ON f.id <=> b.id",
        "SELECT * FROM few f LEFT JOIN big b ON f.id = b.id",
        "SELECT count(*), count(f.id) FROM few f FULL JOIN big b ON f.id = b.id",
        "SELECT * FROM few f WHERE NOT EXISTS (SELECT 1 FROM big b WHERE b.id = f.id)",
        "SELECT * FROM big a JOIN big b ON a.other = b.id JOIN few f ON f.id = b.other",
        "SELECT * FROM big a JOIN big b ON a.other = b.id JOIN few f ON f.id = a.other",
        "SELECT * FROM big a LEFT JOIN big b ON a.other = b.id AND b.id > 30000 JOIN few f ON f.id <=> b.id WHERE a.id < 3",
        "SELECT * FROM (SELECT other % 9 AS other, count(*) FROM big GROUP BY other % 9) b JOIN few f ON f.other = b.other",
        "SELECT * FROM (SELECT other, max(id) AS id FROM big GROUP BY other) b JOIN few f ON f.id = b.id",
        "SELECT * FROM (SELECT id FROM big ORDER BY id LIMIT 8000) b JOIN few f ON f.id = b.id",
    ] {
        let expected = lab.rows(&query.replace("big", "big_twin").replace("few", "few_twin"));
        assert!(!expected.is_empty(), "{query}");
        assert_eq!(lab.rows(query), expected, "{query}");
    }
}

/// The rows of `query`, which are the same with no memory limit as under one that makes a join spill.
#[track_caller]
fn spilled(lab: &mut Lab, query: &str) -> Vec<String> {
    lab.run("SET skep.memory.limit=none");
    let expected = lab.rows(query);
    lab.run("SET skep.memory.limit=1MB");
    assert_eq!(lab.rows(query), expected, "{query}");
    let plan = lab.rows(&format!("EXPLAIN ANALYZE {query}"));
    let spills = |line: &String| line.contains("Join:") && !line.contains("spilled_bytes=0,");
    assert!(plan.iter().any(spills), "{query}\n{}", plan.join("\n"));
    expected
}

#[test]
fn joins_of_every_kind_spill_and_give_the_same_rows() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE a {ACID} AS SELECT if(value % 3 = 0, NULL, value DIV 2) AS k, value AS v FROM range(90000);
         CREATE TABLE b {ACID} AS SELECT nullif(value + 20000, 20007) AS k, concat('text number ', value) AS s
         FROM range(70000)"
    ));
    let totals = "count(*), count(a.k), count(b.k), sum(a.v), max(b.s)";
    for threads in [1, 3] {
        lab.run(&format!("SET skep.threads={threads}"));
        for query in [
            format!("SELECT {totals} FROM a JOIN b ON a.k = b.k"),
            format!("SELECT {totals} FROM a LEFT JOIN b ON a.k = b.k AND a.v + b.k > 90000"),
            format!("SELECT {totals} FROM a RIGHT JOIN b ON a.k = b.k"),
            format!("SELECT {totals} FROM a FULL JOIN b ON a.k = b.k"),
            format!("SELECT {totals} FROM a JOIN b ON a.k <=> b.k"),
            "SELECT count(*), sum(v) FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.k = a.k)".into(),
            "SELECT count(*), max(s) FROM b WHERE NOT EXISTS (SELECT 1 FROM a WHERE b.k = a.k)".into(),
            "SELECT count(*), sum(v) FROM a WHERE v < 9 OR EXISTS (SELECT 1 FROM b WHERE b.k = a.k)".into(),
            "SELECT count(*) FROM (SELECT a.v FROM a JOIN b ON a.k = b.k LIMIT 12345) few".into(),
            "SELECT count(*), sum(n) FROM (SELECT v % 9, count(*) AS n FROM a JOIN b ON a.k = b.k GROUP BY v % 9) g".into(),
        ] {
            assert_eq!(spilled(&mut lab, &query).len(), 1);
        }
    }
}

#[test]
fn join_spills_when_its_estimate_is_far_too_low_and_its_rows_share_a_key() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t {ACID} AS SELECT 7 AS k, 1 AS x, 1 AS y, 1 AS z, value AS v FROM range(200000);
         CREATE TABLE u {ACID} AS SELECT cast(value AS int) AS k FROM range(60000)"
    ));
    let query = "SELECT count(*), sum(v) FROM t JOIN u ON t.k = u.k WHERE x = 1 AND y = 1 AND z = 1";
    assert_eq!(spilled(&mut lab, query), ["200000\t19999900000"]);
}

#[test]
fn join_that_fits_under_a_memory_limit_still_narrows_its_scan() {
    let mut lab = tables();
    lab.run("SET skep.memory.limit=100MB");
    let plan = lab.rows("EXPLAIN ANALYZE SELECT big.other FROM few JOIN big ON few.id = big.id");
    let scan = plan.iter().find(|line| line.contains("Scan: default.big")).unwrap();
    assert!(scan.contains("output_rows=3,"), "{scan}");
}
