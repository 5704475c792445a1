//! Partition values and directories.

use crate::{ACID, Lab};

#[test]
fn awkward_values_round_trip_and_stay_inside_the_table() {
    let values = [
        "a/b",
        "k=v",
        "100%",
        "%2F",
        " two words ",
        "Zürich",
        "..",
        "../../x",
        ".",
        "_hidden",
        "a\\b:c*?\"#[]{}^",
        "it's",
    ];
    for storage in [ACID, "STORED AS PARQUET"] {
        let mut lab = Lab::new();
        let literal = |value: &str| format!("'{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
        let rows: Vec<_> = values.iter().map(|value| format!("(1, {})", literal(value))).collect();
        lab.run(&format!(
            "CREATE TABLE t (n INT) PARTITIONED BY (p STRING) {storage}; INSERT INTO t VALUES {}, (1, NULL)",
            rows.join(", ")
        ));
        let mut expected: Vec<_> = values.into_iter().chain(["NULL"]).collect();
        expected.sort_unstable();
        assert_eq!(lab.rows("SELECT p FROM t"), expected);
        assert!(
            lab.files("")
                .iter()
                .all(|file| file.starts_with("warehouse/t/p=") || file.starts_with("warehouse/_metastore/"))
        );
        for value in values.map(literal) {
            lab.run(&format!("INSERT INTO t PARTITION (p={value}) VALUES (2)"));
            assert_eq!(lab.rows(&format!("SELECT sum(n) FROM t WHERE p = {value}")), ["3"], "{value}");
            lab.run(&format!("ALTER TABLE t DROP PARTITION (p={value}) PURGE"));
        }
        assert_eq!(lab.rows("SELECT n FROM t WHERE p IS NULL"), ["1"]);
        lab.run("ALTER TABLE t DROP PARTITION (p='__HIVE_DEFAULT_PARTITION__') PURGE");
        assert_eq!(lab.files("warehouse/t"), [""; 0]);
    }
}

#[test]
fn rows_of_every_partition_type_can_be_changed() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t (n INT) PARTITIONED BY (d DECIMAL(5,2), b BOOLEAN, f DOUBLE, c CHAR(4), at_time TIMESTAMP, day DATE) {ACID};
         INSERT INTO t VALUES (1, 10, true, 1e10, 'x', '2024-01-31 10:00:00.5', '2024-01-31'), (1, 0, NULL, -0.5, NULL, NULL, NULL);
         UPDATE t SET n = 2 WHERE d = 10 AND b AND c = 'x'; UPDATE t SET n = n + 1"
    ));
    assert_eq!(
        lab.rows("SELECT * FROM t"),
        [
            "2\t0.00\tNULL\t-0.5\tNULL\tNULL\tNULL",
            "3\t10.00\ttrue\t1.0E10\tx   \t2024-01-31 10:00:00.5\t2024-01-31"
        ]
    );
    assert_eq!(lab.rows("SHOW PARTITIONS t").len(), 2);
}

#[test]
fn repair_finds_directories_however_they_spell_their_values() {
    let mut lab = Lab::new();
    lab.write("logs/Year=2024/month=01/part-0", "1\n");
    lab.write("logs/Year=2024/month=12/part-0", "2\n");
    lab.write("logs/Year=2024/month=oops/part-0", "3\n");
    lab.run("CREATE EXTERNAL TABLE t (n INT) PARTITIONED BY (year INT, month INT) LOCATION '${dir}/logs'");
    assert_eq!(lab.rows("MSCK TABLE t").len(), 2);
    lab.run("MSCK REPAIR TABLE t; INSERT INTO t PARTITION (year=2024, month='01') VALUES (4)");
    assert!(lab.warnings().contains("month=oops"));
    assert_eq!(lab.rows("SELECT n FROM t WHERE year = 2024 AND month = 1"), ["1", "4"]);
    std::fs::remove_dir_all(lab.path("logs/Year=2024/month=12")).unwrap();
    lab.run("MSCK REPAIR TABLE t SYNC PARTITIONS");
    assert_eq!(lab.rows("SHOW PARTITIONS t"), ["year=2024/month=1"]);
}

#[test]
fn large_write_reaches_every_partition_under_a_small_memory_limit() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "SET skep.memory.limit=16MB; CREATE TABLE t (n BIGINT, s STRING) PARTITIONED BY (p INT) {ACID};
         INSERT INTO t SELECT value, concat('row ', value), value % 70 FROM range(70000)"
    ));
    assert_eq!(lab.rows("SELECT count(*), min(held), max(wrong) FROM (SELECT count(*) AS held, count(if(n % 70 = p AND s = concat('row ', n), NULL, 1)) AS wrong FROM t GROUP BY p) x"), ["70\t1000\t0"]);
}

#[test]
fn adopted_directory_keeps_its_rows_and_its_files() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE old (n INT, s STRING) PARTITIONED BY (p INT) {ACID}; INSERT INTO old VALUES (1, 'a', 1), (2, 'b', 2);
         ALTER TABLE old COMPACT 'major' AND WAIT; DELETE FROM old WHERE n = 1; INSERT INTO old VALUES (3, 'aborted', 1)"
    ));
    std::fs::rename(lab.path("warehouse/old"), lab.path("hive")).unwrap();
    let create = |columns: &str| {
        format!(
            "CREATE TABLE t {columns} STORED AS ORC LOCATION '${{dir}}/hive' TBLPROPERTIES ('transactional'='true', 'hive.txn.valid.writeids'='d.t:3:9223372036854775807::3')"
        )
    };
    lab.fails(&create("(n INT) PARTITIONED BY (p INT)"), &["`n` int, `s` string"]);
    lab.fails(&create("(n INT, s STRING)"), &["p=1", "partition columns"]);
    lab.run(&create("(n INT, s STRING) PARTITIONED BY (p INT)"));
    lab.run("INSERT INTO t VALUES (4, 'd', 1); UPDATE t SET s = 'B' WHERE n = 2");
    assert_eq!(lab.rows("SELECT n, s, row__id.writeid FROM t"), ["2\tB\t5", "4\td\t4"]);
    lab.run("DROP TABLE t");
    assert!(lab.files("hive").iter().any(|file| file.starts_with("p=2/base_0000001_v")));
}
