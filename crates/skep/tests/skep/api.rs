//! What a program relies on.

use skep::arrow::datatypes::DataType;
use skep::{ErrorKind, Options, Warehouse};

use crate::{ACID, Lab};

#[test]
fn results_have_names_types_and_counts() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (id INT, name VARCHAR(9)) {ACID}"));
    assert_eq!(lab.connection.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')").unwrap(), 3);
    assert_eq!(lab.connection.execute("UPDATE t SET name = 'z' WHERE id > 1").unwrap(), 2);
    let merge = "MERGE INTO t USING (VALUES (1), (9)) s (id) ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'n')";
    assert_eq!(lab.connection.execute(merge).unwrap(), 2);
    let rows = lab.connection.query("SELECT id, name AS label, id * 1.5 FROM t").unwrap();
    let fields: Vec<_> = rows
        .schema()
        .fields()
        .iter()
        .map(|field| (field.name().clone(), field.data_type().clone()))
        .collect();
    assert_eq!(
        fields,
        [
            ("id".into(), DataType::Int32),
            ("label".into(), DataType::Utf8View),
            ("_c2".into(), DataType::Decimal128(13, 1))
        ]
    );
    assert_eq!(rows.hive_types(), ["int", "varchar(9)", "decimal(13,1)"]);
}

#[test]
fn errors_say_what_sort_they_are() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE emp (id TINYINT NOT NULL) {ACID}"));
    for (sql, words, kind) in [
        ("SELECT 1\nFROM emp WHERE", "line 2, column 15", ErrorKind::Syntax),
        ("SELECT * FROM emps", "default.emps does not exist; did you mean emp?", ErrorKind::NotFound),
        ("SELECT di FROM emp", "unknown column di at line 1, column 8", ErrorKind::Invalid),
        ("CREATE TABLE emp (a INT)", "default.emp", ErrorKind::AlreadyExists),
        ("INSERT INTO emp VALUES (1), (300)", "300", ErrorKind::Data),
        ("INSERT INTO emp SELECT value FROM range(200)", "column id", ErrorKind::Data),
        ("INSERT INTO emp VALUES (NULL)", "NOT NULL", ErrorKind::Constraint),
    ] {
        assert_eq!(lab.fails(sql, &[words]).kind(), kind, "{sql}");
    }
    assert_eq!(lab.files("warehouse/emp"), [""; 0]);
}

#[test]
fn unread_result_keeps_its_snapshot_through_a_compaction() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t {ACID} AS SELECT value AS n FROM range(100000); DELETE FROM t WHERE n < 10"
    ));
    let rows = lab.warehouse.connect().query("SELECT n FROM t").unwrap();
    lab.run("DELETE FROM t WHERE n < 50000; ALTER TABLE t COMPACT 'major' AND WAIT");
    assert_eq!(rows.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 99_990);
    assert_eq!(lab.rows("SHOW LOCKS"), [""; 0]);
}

#[test]
fn cancelled_write_leaves_nothing_and_the_connection_goes_on() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n BIGINT) {ACID}"));
    let (canceller, dir) = (lab.connection.canceller(), lab.path("warehouse/t"));
    let watcher = std::thread::spawn(move || {
        while std::fs::read_dir(&dir).unwrap().next().is_none() {
            std::thread::yield_now();
        }
        canceller.cancel();
    });
    assert_eq!(
        lab.fails("INSERT INTO t SELECT value FROM range(1000000000000)", &["cancelled"]).kind(),
        ErrorKind::Cancelled
    );
    watcher.join().unwrap();
    assert_eq!(
        (lab.rows("SELECT count(*) FROM t"), lab.files("warehouse/t")),
        (vec!["0".to_owned()], vec![])
    );
}

#[test]
fn second_committer_of_a_row_gets_a_conflict() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n INT) {ACID}; INSERT INTO t VALUES (0); BEGIN; UPDATE t SET n = 1"));
    lab.warehouse.connect().execute("UPDATE t SET n = 2").unwrap();
    assert_eq!(lab.fails("COMMIT", &["write conflict"]).kind(), ErrorKind::Conflict);
    assert!(!lab.connection.in_transaction());
    assert_eq!(lab.rows("SELECT n FROM t"), ["2"]);
}

#[test]
fn temporary_table_is_its_connections_alone() {
    let mut lab = Lab::new();
    lab.run("CREATE TABLE t AS SELECT 'lasting' AS s; CREATE TEMPORARY TABLE t AS SELECT 'own' AS s");
    assert_eq!(lab.rows("SELECT s FROM t"), ["own"]);
    assert_eq!(lab.warehouse.connect().query("SELECT s FROM t").unwrap().into_text().unwrap(), [["lasting"]]);
    lab.run("DROP TABLE t");
    assert_eq!(lab.rows("SELECT s FROM t"), ["lasting"]);
}

#[test]
fn moved_warehouse_still_works() {
    let dir = tempfile::tempdir().unwrap();
    let script = format!(
        "CREATE DATABASE d; CREATE TABLE d.t (n INT) PARTITIONED BY (p INT) {ACID}; INSERT INTO d.t VALUES (1, 2)"
    );
    Warehouse::open(dir.path().join("a")).unwrap().connect().execute_script(&script).unwrap();
    std::fs::rename(dir.path().join("a"), dir.path().join("b")).unwrap();
    let mut connection = Warehouse::open(dir.path().join("b")).unwrap().connect();
    connection.execute("UPDATE d.t SET n = 5").unwrap();
    assert_eq!(connection.query("SELECT * FROM d.t").unwrap().into_text().unwrap(), [["5", "2"]]);
}

#[test]
fn misspelt_option_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let error =
        Warehouse::open_with(dir.path(), &Options::default().setting("hive.txn.timeuot", "5s")).unwrap_err();
    assert!(error.to_string().contains("did you mean hive.txn.timeout"), "{error}");
}

#[test]
fn sort_larger_than_the_memory_limit_spills() {
    let mut lab = Lab::new();
    lab.run(&format!("SET skep.memory.limit=8MB; CREATE TABLE t {ACID} AS SELECT value AS n FROM range(1000000) ORDER BY -value"));
    assert_eq!(
        lab.rows("SELECT count(*), sum(n), max(if(row__id.rowid = 0, n, NULL)) FROM t"),
        ["1000000\t499999500000\t999999"]
    );
}

#[test]
fn a_change_that_fails_after_it_was_recorded_has_an_unknown_outcome() {
    let mut lab = Lab::new();
    lab.run("CREATE DATABASE d; CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    // The database's directory is a link to a disk that is away.
    std::fs::remove_dir(lab.path("warehouse/d.db")).unwrap();
    std::os::unix::fs::symlink(lab.path("disk"), lab.path("warehouse/d.db")).unwrap();
    let error = lab.connection.execute("ALTER TABLE t RENAME TO d.t").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown, "{error}");
    std::fs::create_dir(lab.path("disk")).unwrap();
    assert_eq!(lab.rows("SELECT * FROM d.t"), ["1"]);
}
