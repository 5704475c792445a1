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

#[test]
fn join_larger_than_the_memory_limit_sorts_and_merges() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t {ACID} AS SELECT value AS n, 399999 - value AS m FROM range(400000)"));
    lab.run("SET skep.memory.limit=20MB; SET skep.threads=2");
    let query = "SELECT count(*), min(a.n + b.n), max(a.m + b.m) FROM t a JOIN t b ON a.n = b.m";
    assert!(lab.rows(&format!("EXPLAIN {query}")).iter().any(|line| line.contains("SortMergeJoin")));
    assert_eq!(lab.rows(query), ["400000\t399999\t399999"]);
}
