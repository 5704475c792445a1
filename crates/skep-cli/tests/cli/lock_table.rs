//! The locks that each statement takes, as `EXPLAIN LOCKS` lists them.

use crate::*;

/// Checks statements against their locks, written as `S t1, X t1/p=1`. All take S on the database first.
fn check(warehouse: &Warehouse, settings: &[&str], cases: &[(&str, &str)]) {
    let mut client = warehouse.client(settings);
    for (statement, locks) in cases {
        let row = |lock: &str| match lock.split_once(' ').unwrap() {
            ("S", object) => format!("default.{object}\tSHARED_READ"),
            ("X", object) => format!("default.{object}\tEXCLUSIVE"),
            (mode, object) => format!("default.{object}\t{mode}"),
        };
        let expected = ["default\tSHARED_READ".to_owned()].into_iter().chain(locks.split(", ").map(row));
        assert_eq!(
            client.run(&format!("EXPLAIN LOCKS {statement}")),
            Vec::from_iter(expected),
            "{statement}"
        );
    }
}

#[test]
fn plain_tables_take_s_and_x_under_either_manager() {
    let warehouse = Warehouse::new(
        "CREATE TABLE flat (a int); CREATE TABLE t1 (a int) PARTITIONED BY (p int);
         CREATE TABLE t2 (a int) PARTITIONED BY (p int); CREATE TABLE t3 (a int) PARTITIONED BY (p int, q int);
         ALTER TABLE t1 ADD PARTITION (p=1) PARTITION (p=2); CREATE DATABASE other",
    );
    let cases = [
        ("SELECT * FROM flat", "S flat"),
        ("INSERT INTO flat VALUES (1)", "X flat"),
        ("ALTER TABLE flat SET FILEFORMAT ORC", "X flat"),
        ("SELECT * FROM t1 WHERE p = 1", "S t1, S t1/p=1"),
        ("SELECT * FROM t1", "S t1, S t1/p=1, S t1/p=2"),
        ("INSERT INTO t2 PARTITION (p=2) SELECT a FROM t1 WHERE p = 1", "S t1, S t1/p=1, S t2, X t2/p=2"),
        (
            "INSERT INTO t3 PARTITION (p=2, q=3) SELECT a FROM t1 WHERE p = 1",
            "S t1, S t1/p=1, S t3, S t3/p=2, X t3/p=2/q=3",
        ),
        ("INSERT INTO t3 PARTITION (p=2, q) SELECT a, a FROM flat", "S flat, S t3, X t3/p=2"),
        ("INSERT OVERWRITE TABLE t2 PARTITION (p) SELECT a, a FROM flat", "S flat, X t2"),
        ("ALTER TABLE t1 RENAME TO t9", "X t1, X t9"),
        ("ALTER TABLE t1 ADD COLUMNS (b int)", "X t1"),
        ("ALTER TABLE t1 REPLACE COLUMNS (b int)", "X t1"),
        ("ALTER TABLE t1 CHANGE COLUMN a b bigint", "X t1"),
        ("ALTER TABLE t1 SET TBLPROPERTIES ('k'='v')", "X t1"),
        ("ALTER TABLE t1 ADD PARTITION (p=3)", "S t1, X t1/p=3"),
        ("ALTER TABLE t1 DROP PARTITION (p=1)", "S t1, X t1/p=1"),
        ("ALTER TABLE t1 TOUCH PARTITION (p=1)", "S t1, X t1/p=1"),
        ("ALTER TABLE t1 SET SERDEPROPERTIES ('field.delim'=',')", "S t1"),
        ("ALTER TABLE t1 SET SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'", "S t1"),
        ("ALTER TABLE t1 SET FILEFORMAT ORC", "S t1"),
        ("DROP TABLE t1", "X t1"),
    ];
    for settings in [&[][..], &[DUMMY]] {
        check(&warehouse, settings, &cases);
        assert_eq!(warehouse.sql_with(settings, "EXPLAIN LOCKS DROP DATABASE other"), ["other\tEXCLUSIVE"]);
    }
    assert_eq!(warehouse.sql("SHOW PARTITIONS t1; SELECT * FROM flat"), ["p=1", "p=2"]);
}

#[test]
fn transactional_tables_take_the_four_modes() {
    let warehouse = Warehouse::new(&format!(
        "CREATE TABLE s (a int) {ACID}; CREATE TABLE t (a int) {ACID};
         CREATE TABLE u (a int) PARTITIONED BY (p int) {ACID}; ALTER TABLE u ADD PARTITION (p=1)"
    ));
    let cases = [
        ("SELECT * FROM t", "S t"),
        ("INSERT INTO t SELECT * FROM s", "S s, SHARED_WRITE t"),
        ("INSERT INTO u PARTITION (p=1) VALUES (1)", "S u, SHARED_WRITE u/p=1"),
        ("UPDATE t SET a = 1", "SHARED_WRITE t"),
        ("DELETE FROM t", "SHARED_WRITE t"),
        ("MERGE INTO t USING s ON t.a = s.a WHEN MATCHED THEN DELETE", "S s, SHARED_WRITE t"),
        (
            "MERGE INTO t USING s ON t.a = s.a WHEN NOT MATCHED THEN INSERT VALUES (s.a)",
            "S s, SHARED_WRITE t",
        ),
        (
            "MERGE INTO t USING s ON t.a = s.a + rand() WHEN NOT MATCHED THEN INSERT VALUES (s.a)",
            "S s, EXCL_WRITE t",
        ),
        ("INSERT OVERWRITE TABLE t VALUES (1)", "EXCL_WRITE t"),
        ("TRUNCATE TABLE t", "EXCL_WRITE t"),
        ("ALTER TABLE t ADD COLUMNS (b int)", "X t"),
        ("ALTER TABLE u DROP PARTITION (p=1)", "S u, X u/p=1"),
        ("DROP TABLE t", "X t"),
    ];
    check(&warehouse, &[], &cases);
}
