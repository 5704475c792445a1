//! DDL as part of a commit, beside other connections and on the disk.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::rig::size;
use crate::{ACID, Lab};

/// The files of the warehouse that hold `text`.
fn holders(lab: &Lab, text: &str) -> Vec<String> {
    let holds = |file: &String| {
        let bytes = std::fs::read(lab.path("warehouse").join(file)).unwrap();
        bytes.windows(text.len()).any(|window| window == text.as_bytes())
    };
    lab.files("warehouse").into_iter().filter(holds).collect()
}

fn table_files(lab: &Lab) -> Vec<String> {
    lab.files("warehouse").into_iter().filter(|file| !file.starts_with("_metastore")).collect()
}

#[test]
fn readers_beside_swaps_never_get_an_error_or_a_mix() {
    let swaps = [
        format!("CREATE OR REPLACE TABLE t {ACID} AS SELECT n + 1 AS n FROM t"),
        format!(
            "BEGIN; CREATE TABLE u {ACID} AS SELECT n + 1 AS n FROM t; DROP TABLE t; ALTER TABLE u RENAME TO t; COMMIT"
        ),
        "CREATE OR REPLACE TABLE t AS SELECT n + 1 AS n FROM t".to_owned(),
    ];
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t {ACID} AS SELECT 0 AS n FROM range(3)"));
    let is_done = AtomicBool::new(false);
    let warehouse = lab.warehouse.clone();
    let read = || {
        let mut connection = warehouse.connect();
        let mut reads = 0;
        while !is_done.load(Ordering::Relaxed) {
            let rows = connection.query("SELECT n FROM t").unwrap().into_text().unwrap();
            assert!(rows.len() == 3 && rows.iter().all(|row| *row == rows[0]), "{rows:?}");
            reads += 1;
        }
        reads
    };
    let count = size(15, 1000);
    std::thread::scope(|scope| {
        let readers = [scope.spawn(read), scope.spawn(read)];
        let mut scripts = swaps.iter().flat_map(|swap| std::iter::repeat_n(swap, count));
        let outcome = scripts.try_for_each(|swap| lab.connection.execute_script(swap).map(drop));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
        assert!(readers.into_iter().all(|reader| reader.join().unwrap() > 0));
    });
    assert_eq!(lab.rows("SELECT DISTINCT n FROM t"), [(3 * count).to_string()]);
}

#[test]
fn others_see_nothing_of_a_transactions_ddl_and_a_rollback_leaves_no_file() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t {ACID} AS SELECT 1 AS n"));
    let before = table_files(&lab);
    lab.run(&format!(
        "BEGIN; CREATE DATABASE d; CREATE TABLE d.a (n INT) PARTITIONED BY (p INT) {ACID}; INSERT INTO d.a VALUES (1, 1);
         CREATE TABLE b AS SELECT 2 AS n; INSERT INTO b VALUES (3); CREATE VIEW v AS SELECT * FROM b;
         ALTER TABLE t ALTER COLUMN n TYPE TINYINT"
    ));
    assert_eq!(lab.rows("SELECT * FROM v"), ["2", "3"]);
    let mut other = lab.warehouse.connect();
    for (sql, expected) in [("SHOW TABLES", "t"), ("SHOW DATABASES", "default"), ("SELECT n FROM t", "1")] {
        assert_eq!(other.query(sql).unwrap().into_text().unwrap(), [[expected]]);
    }
    lab.run("ROLLBACK");
    assert_eq!((lab.rows("SHOW TABLES"), table_files(&lab)), (vec!["t".to_owned()], before));
    assert!(!lab.path("warehouse/d.db").exists() && !lab.path("warehouse/b").exists());
}

#[test]
fn transaction_goes_on_reading_a_table_that_has_been_rebuilt_or_dropped() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t {ACID} AS SELECT 1 AS a, 2 AS b; CREATE TABLE u {ACID} AS SELECT 3 AS c"
    ));
    lab.run("BEGIN; SELECT * FROM t");
    let script = "SET hive.lock.numretries=0; ALTER TABLE t DROP COLUMN a; DROP TABLE u";
    lab.warehouse.connect().execute_script(script).unwrap();
    assert_eq!(lab.rows("SELECT * FROM t, u"), ["1\t2\t3"]);
    lab.fails("INSERT INTO t VALUES (4, 5)", &["another transaction", "default.t"]);
    lab.run("ROLLBACK");
    assert_eq!(lab.rows("SELECT * FROM t"), ["2"]);
}

#[test]
fn purge_history_leaves_no_deleted_value_in_any_file() {
    let mut lab = Lab::new();
    lab.run(
        "CREATE TRANSACTIONAL TABLE t (id INT, s STRING, gone STRING) PARTITIONED BY (p STRING) TBLPROPERTIES ('orc.compress'='NONE');
         INSERT INTO t VALUES (1, 'secret-deleted', '', 'a'), (2, 'secret-updated', '', 'a'), (3, 'secret-overwritten', '', 'b'),
           (4, 'secret-dropped', '', 'secret-partition'), (5, 'secret-compacted', '', 'c'), (6, 'harmless', 'secret-column', 'c');
         ALTER TABLE t DROP COLUMN gone;
         ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS;
         DELETE FROM t WHERE s = 'secret-compacted'; ALTER TABLE t COMPACT 'major' AND WAIT;
         DELETE FROM t WHERE s = 'secret-deleted'; UPDATE t SET s = 'new' WHERE id = 2;
         INSERT OVERWRITE TABLE t VALUES (7, 'new', 'b'); ALTER TABLE t DROP PARTITION (p = 'secret-partition')",
    );
    assert!(holders(&lab, "secret").len() > 6);
    lab.run("ALTER TABLE t PURGE HISTORY");
    assert_eq!(holders(&lab, "secret"), [""; 0]);
    assert_eq!(lab.rows("SELECT id, s FROM t"), ["2\tnew", "6\tharmless", "7\tnew"]);
    lab.fails(
        "SELECT * FROM t FOR SYSTEM_VERSION AS OF (SELECT min(version) FROM sys.history)",
        &["no longer available"],
    );

    lab.run("DROP TABLE t; DROP TABLE t PURGE");
    assert_eq!((holders(&lab, "harmless"), table_files(&lab)), (vec![], vec![]));
}

#[test]
fn purging_a_partition_reaches_earlier_definitions_and_statistics() {
    let mut lab = Lab::new();
    lab.run(
        "CREATE TRANSACTIONAL TABLE t (s STRING, n INT) PARTITIONED BY (p INT) TBLPROPERTIES ('orc.compress'='NONE');
         INSERT INTO t VALUES ('secret', 1, 1), ('kept', 1, 2); ALTER TABLE t DROP COLUMN n;
         ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS; ALTER TABLE t DROP PARTITION (p = 1) PURGE",
    );
    assert_eq!(holders(&lab, "secret"), [""; 0]);
    assert_eq!(lab.rows("SELECT s FROM t"), ["kept"]);
}

#[test]
fn restoring_a_replaced_table_keeps_its_feeds_offset_and_todays_retention() {
    let mut lab = Lab::new();
    lab.run("CREATE TRANSACTIONAL TABLE t (n INT)");
    let mut feed = lab.connection.stream_from("t", "feed").unwrap();
    feed.commit_at("7").unwrap();
    drop(feed);
    lab.run(
        "INSERT INTO t VALUES (1);
         CREATE OR REPLACE TRANSACTIONAL TABLE t TBLPROPERTIES ('skep.history.retention'='30d') AS SELECT 2 AS n;
         RESTORE TABLE t TO VERSION AS OF (SELECT version FROM sys.history WHERE operation = 'INSERT')",
    );
    assert_eq!(lab.connection.stream_from("t", "feed").unwrap().offset(), Some("7"));
    assert_eq!(lab.rows("SHOW TBLPROPERTIES t ('skep.history.retention')"), ["skep.history.retention\t30d"]);
}

#[test]
fn purge_history_waits_for_a_reader_and_says_which() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t {ACID} AS SELECT 1 AS n"));
    let mut reader = lab.warehouse.connect();
    reader.execute_script("BEGIN; SELECT * FROM t").unwrap();
    lab.run("DELETE FROM t; SET hive.lock.numretries=1");
    lab.fails("ALTER TABLE t PURGE HISTORY", &["gave up waiting for txn"]);
    assert_eq!(reader.query("SELECT * FROM t").unwrap().into_text().unwrap(), [["1"]]);
    reader.execute_script("COMMIT").unwrap();
    lab.run("ALTER TABLE t PURGE HISTORY");
    assert!(table_files(&lab).iter().all(|file| file.starts_with("t/base_")));
}

#[test]
fn location_of_a_dropped_table_is_never_adopted_by_accident() {
    let mut lab = Lab::new();
    let create = |name: &str, columns: &str| {
        format!("CREATE TRANSACTIONAL TABLE {name} {columns} LOCATION '${{dir}}/there'")
    };
    lab.run(&format!("{}; INSERT INTO t VALUES (1); DROP TABLE t", create("t", "(n INT)")));
    let external = "CREATE EXTERNAL TABLE e (n INT) LOCATION '${dir}/there'".to_owned();
    for refused in [create("u", "(n INT)"), create("t", ""), external] {
        lab.fails(&refused, &["belongs to the dropped table default.t"]);
    }
    lab.write("there/000000_0", "somebody's file");
    lab.fails(&create("t", "(n INT)"), &["belongs to the dropped table default.t"]);
    std::fs::remove_file(lab.path("there/000000_0")).unwrap();
    lab.run(&create("t", "(n INT)"));
    assert_eq!((lab.rows("SELECT * FROM t"), lab.files("there")), (vec![], vec![]));
}

#[test]
fn path_of_a_name_finds_the_table_that_has_it() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t {ACID} AS SELECT 1 AS n; ALTER TABLE t RENAME TO u; CREATE TABLE t {ACID} AS SELECT 2 AS n"));
    assert!(lab.rows("dfs -ls ${dir}/warehouse/t").concat().contains("/t.v"));
    assert!(lab.rows("dfs -ls u").concat().contains("/t/delta_"));
    let files = skep_session::direct::Files::new(&Default::default(), None, "a list").unwrap();
    for (name, value) in [("u", 1), ("t", 2)] {
        let batch = files.scan(&lab.path("warehouse").join(name)).unwrap().next().unwrap().unwrap();
        assert_eq!(batch.column(0).as_ref(), &arrow::array::Int32Array::from(vec![value]));
    }
}

#[test]
fn analyze_estimates_many_distinct_values_closely() {
    let mut lab = Lab::new();
    lab.run("CREATE TABLE t STORED AS ORC AS SELECT value % 50000 AS n FROM range(100000); ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS");
    let facts = lab.rows("DESCRIBE FORMATTED t n");
    let distinct = facts.iter().find_map(|fact| fact.strip_prefix("distinct_count")).unwrap();
    let distinct: f64 = distinct.split_whitespace().next().unwrap().parse().unwrap();
    assert!((distinct / 50_000.0 - 1.0).abs() < 0.03, "{distinct}");
}
