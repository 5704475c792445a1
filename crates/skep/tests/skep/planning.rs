//! What the planner and the caches spare a query, and that its rows stay right.

use super::*;

#[track_caller]
fn plan_line(lab: &mut Lab, query: &str, words: &str) -> String {
    let plan = lab.rows(&format!("EXPLAIN ANALYZE {query}"));
    plan.iter().find(|line| line.contains(words)).unwrap_or_else(|| panic!("{}", plan.join("\n"))).clone()
}

#[test]
fn partitions_that_a_joins_keys_rule_out_are_not_opened() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE sales PARTITIONED BY (day) {ACID} AS SELECT value AS amount, value % 40 AS day FROM range(4000);
         CREATE TABLE days {ACID} AS SELECT value AS day, value DIV 2 AS pair FROM range(40)"
    ));
    let query = "SELECT count(*), sum(amount) FROM sales JOIN days ON sales.day = days.day WHERE pair = 3";
    assert_eq!(lab.rows(query), ["200\t397300"]);
    let scan = plan_line(&mut lab, query, "Scan: default.sales");
    assert!(scan.contains("pieces_left=2"), "{scan}");
}

#[test]
fn tables_are_joined_by_their_keys_whatever_order_the_query_names_them_in() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t {ACID} AS SELECT value AS k, value + 1 AS next FROM range(20000)"));
    let query = "SELECT count(*) FROM t a, t c, t e, t b, t d
                 WHERE a.next = b.k AND b.next = c.k AND c.next = d.k AND d.next = e.k";
    let plan = lab.rows(&format!("EXPLAIN {query}"));
    let joins: Vec<_> = plan.iter().filter(|line| line.contains("Join:")).collect();
    assert!(joins.len() == 4 && joins.iter().all(|line| line.contains("next")), "{plan:#?}");
    assert_eq!(lab.rows(query), ["19996"]);
}

#[test]
fn with_query_that_is_used_twice_is_computed_once() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t {ACID} AS SELECT value % 10 AS k, value AS v FROM range(50000)"));
    let query = "WITH g AS (SELECT k, sum(v) AS total FROM t GROUP BY k)
                 SELECT count(*) FROM g a JOIN g b ON a.total < b.total";
    let plan = lab.rows(&format!("EXPLAIN {query}"));
    assert_eq!(plan.iter().filter(|line| line.contains("Scan: default.t")).count(), 1, "{plan:#?}");
    assert_eq!(lab.rows(query), ["45"]);
}

#[test]
fn chain_of_with_queries_that_each_use_the_last_twice_has_a_small_plan() {
    let step =
        |n| format!("q{n} AS (SELECT a.k, a.v + b.v AS v FROM q{0} a JOIN q{0} b ON a.k = b.k)", n - 1);
    let steps: Vec<_> = (1..=24).map(step).collect();
    let query = format!(
        "WITH q0 AS (SELECT value AS k, value AS v FROM range(3)), {} SELECT v FROM q24",
        steps.join(", ")
    );
    let mut lab = Lab::new();
    assert_eq!(lab.rows(&query), ["0", "16777216", "33554432"]);
    assert!(lab.rows(&format!("EXPLAIN {query}")).len() < 2000);
}

#[test]
fn semi_joins_and_intersections_of_one_repeated_key_give_each_row_once() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t {ACID} AS SELECT 7 AS k, value AS v FROM range(300000)"));
    assert_eq!(lab.rows("SELECT k FROM t INTERSECT SELECT k FROM t"), ["7"]);
    assert_eq!(lab.rows("SELECT count(*) FROM t WHERE k IN (SELECT k FROM t)"), ["300000"]);
    assert_eq!(
        lab.rows("SELECT count(*) FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE a.k = b.k)"),
        ["0"]
    );
}

#[test]
fn cached_rows_follow_every_change_to_their_table() {
    let mut lab = Lab::new();
    let create =
        |rows| format!("CREATE TABLE t {ACID} AS SELECT value AS a, value * 2 AS b FROM range({rows})");
    lab.run(&create(30000));
    for (change, expected) in [
        ("", "30000\t899970000"),
        ("DELETE FROM t WHERE a >= 20000", "20000\t399980000"),
        ("UPDATE t SET b = 0 WHERE a >= 10000", "20000\t99990000"),
        ("ALTER TABLE t COMPACT 'major' AND WAIT", "20000\t99990000"),
        ("ALTER TABLE t CHANGE b b DECIMAL(25,1)", "20000\t99990000.0"),
        (&format!("DROP TABLE t PURGE; {}", create(100)), "100\t9900"),
        ("INSERT OVERWRITE TABLE t VALUES (1, 5)", "1\t5"),
    ] {
        lab.run(change);
        for _ in 0..3 {
            assert_eq!(lab.rows("SELECT count(*), sum(b) FROM t"), [expected], "after {change}");
        }
    }
}

#[test]
fn outer_join_becomes_inner_only_where_later_keys_drop_its_padding() {
    let mut lab = Lab::new();
    lab.run("CREATE TABLE a AS SELECT value AS k FROM range(3); CREATE TABLE b AS SELECT value + 1 AS k FROM range(3);
             CREATE TABLE c AS SELECT nullif(value, 4) AS k FROM range(5)");
    for (kind, condition, runs_as, rows) in [
        ("LEFT", "b.k = c.k", "Inner", "1,2"),
        ("LEFT", "a.k = c.k", "Outer", "0,1,2"),
        ("LEFT", "b.k <=> c.k", "Outer", "0,1,2"),
        ("LEFT", "coalesce(b.k, 0) = c.k", "Outer", "0,1,2"),
        ("RIGHT", "a.k = c.k", "Inner", "1,2"),
        ("FULL", "a.k = c.k", "Outer", "0,1,2"),
        ("FULL", "b.k = c.k", "Outer", "1,2,NULL"),
        ("FULL", "a.k = c.k AND b.k = c.k", "Inner", "1,2"),
    ] {
        let query = format!("SELECT a.k FROM a {kind} JOIN b ON a.k = b.k JOIN c ON {condition}");
        assert_eq!(lab.rows(&query).join(","), rows, "{query}");
        let plan = lab.rows(&format!("EXPLAIN {query}"));
        let inner_joins = plan.iter().filter(|line| line.contains("Join: Inner")).count();
        assert_eq!(inner_joins, if runs_as == "Inner" { 2 } else { 1 }, "{query}\n{plan:#?}");
    }
}

#[test]
fn statements_of_over_a_thousand_columns_give_each_its_own_value() {
    let list = |item: &str| Vec::from_iter((1..=1100).map(|n| item.replace('#', &n.to_string()))).join(", ");
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t ({}, spare INT) {ACID}; INSERT INTO t VALUES ({}, 0), ({}, 1);
         MERGE INTO t USING t s ON t.c1 = -s.c1 AND s.spare = 0
         WHEN MATCHED THEN UPDATE SET {} WHEN NOT MATCHED THEN INSERT VALUES ({}, 2)",
        list("c# INT"),
        list("#"),
        list("-#"),
        list("c# = s.c# * 10"),
        list("s.c# - 1"),
    ));
    assert_eq!(lab.rows("SELECT spare, c1, c1100 FROM t"), ["0\t1\t1100", "1\t10\t11000", "2\t-2\t-1101"]);
    let query = format!("SELECT {} FROM t WHERE spare = 1", list("c# DIV 10 + 0"));
    assert_eq!(lab.rows(&query), [list("#").replace(", ", "\t")]);
}

#[test]
fn deep_chains_of_subqueries_and_with_queries_are_planned() {
    let mut lab = Lab::new();
    lab.run("CREATE TABLE t AS SELECT value AS k FROM range(3)");
    let nested = |around: &str| {
        (0..40).fold("SELECT max(k) FROM t".to_owned(), |inner, _| around.replace('?', &inner))
    };
    assert_eq!(lab.rows(&nested("SELECT nullif((?), 0) + 1")), ["42"]);
    assert_eq!(lab.rows(&nested("SELECT k FROM t WHERE k IN (?)")), ["2"]);
    assert_eq!(lab.rows(&nested("SELECT min(k) FROM t WHERE EXISTS (?)")), ["0"]);
    let correlated =
        |inner: String, n| format!("SELECT 1 FROM t t{n} WHERE t{n}.k = t{}.k AND EXISTS ({inner})", n + 1);
    let chain = |levels| {
        format!(
            "SELECT k FROM t t{levels} WHERE EXISTS ({})",
            (0..levels).fold("SELECT 1".into(), correlated)
        )
    };
    assert_eq!(lab.rows(&chain(7)), ["0", "1", "2"]);
    lab.fails(&chain(40), &["nest at most 12"]);
    let step = |n| format!("c{n} AS (SELECT CASE WHEN k > 0 THEN k + 1 ELSE k END AS k FROM c{})", n - 1);
    let steps = Vec::from_iter((1..=60).map(step)).join(", ");
    assert_eq!(
        lab.rows(&format!("WITH c0 AS (SELECT k FROM t), {steps} SELECT k FROM c60 WHERE k > 5")),
        ["61", "62"]
    );
}
