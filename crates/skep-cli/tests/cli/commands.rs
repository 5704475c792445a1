//! What the commands print, and how they exit.

use std::process::Command;

use crate::{ACID, NO_COMPACTOR, Warehouse, assert_mentions, binary, columns, succeeded};

/// The exit status, standard output and standard error of a command.
fn outcome(mut command: Command) -> (Option<i32>, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn path(warehouse: &Warehouse, name: &str) -> String {
    warehouse.dir.path().join(name).display().to_string()
}

#[test]
fn first_script_leaves_three_deltas_and_a_delete_delta() {
    let warehouse = Warehouse::new("");
    let listing = warehouse.sql(
        "SET hive.support.concurrency = true;  SET hive.enforce.bucketing = true;
         SET hive.txn.manager = org.apache.hadoop.hive.ql.lockmgr.DbTxnManager;
         SET hive.compactor.initiator.on = true;  SET hive.compactor.worker.threads = 1;
         CREATE TABLE emp (id int, name string, salary int) STORED AS ORC TBLPROPERTIES ('transactional' = 'true');
         INSERT INTO emp VALUES (1, 'Jerry', 5000);  INSERT INTO emp VALUES (2, 'Tom', 8000);
         INSERT INTO emp VALUES (3, 'Kate', 6000);   DELETE FROM emp WHERE id = 2;   -- a comment; not a statement
         dfs -ls -R emp;",
    );
    let dirs = [
        "delete_delta_0000004_0000004_0000",
        "delta_0000001_0000001_0000",
        "delta_0000002_0000002_0000",
        "delta_0000003_0000003_0000",
    ];
    let expected = dirs
        .iter()
        .flat_map(|dir| ["", "/_orc_acid_version", "/bucket_00000"].map(|file| format!("{dir}{file}")));
    assert!(listing.iter().map(|line| line.split_once("/emp/").unwrap().1).eq(expected), "{listing:#?}");
}

#[test]
fn each_format_prints_as_documented() {
    let warehouse = Warehouse::new("");
    let query = "SELECT CAST(1.5 AS DECIMAL(3,2)) AS d, NULL AS n, '' AS e, 'a,\"b\"' AS s, array(1, 2) AS a, TIMESTAMP '2024-01-31 10:00:00' AS t";
    let print = |format| warehouse.run(&["sql", "--format", format, "-e", query], &[]);
    assert_eq!(print("tsv"), ["1.50\tNULL\t\ta,\"b\"\t[1,2]\t2024-01-31 10:00:00"]);
    assert_eq!(print("csv"), ["d,n,e,s,a,t", "1.50,,\"\",\"a,\"\"b\"\"\",\"[1,2]\",2024-01-31 10:00:00"]);
    assert_eq!(
        print("json"),
        [r#"{"d":1.50,"n":null,"e":"","s":"a,\"b\"","a":[1,2],"t":"2024-01-31 10:00:00"}"#]
    );
    assert_eq!(print("table")[3], "| 1.50 | NULL |   | a,\"b\" | [1,2] | 2024-01-31 10:00:00 |");
    assert_eq!(
        warehouse.run(&["sql", "--format", "table", "-e", "SELECT '\\033[2J' AS s"], &[])[3],
        "| \\u{1b}[2J |"
    );
}

#[test]
fn first_error_ends_a_script_unless_forced() {
    let (warehouse, script) = (Warehouse::new(""), "SELECT ${n};\nSELECT 2 FROM;\nSELECT 3");
    let run = |more: &[&str]| {
        outcome(warehouse.command(&[&["sql", "--hivevar", "n=1", "-e", script], more].concat(), &[]))
    };
    let (status, output, errors) = run(&[]);
    assert_eq!((status, output.as_str()), (Some(1), "1\n"));
    assert!(errors.starts_with("FAILED: syntax error at line 2, column 14"), "{errors}");
    assert_eq!(run(&["--force"]), (Some(1), "1\n3\n".into(), errors));
    assert_eq!(run(&["--format", "xml"]).0, Some(2));
}

#[test]
fn script_is_read_as_editors_save_it() {
    let (warehouse, script) = (Warehouse::new(""), "-- Zoë's\nSELECT 'é',\n length('a\nb');\n\nSELECT 2");
    let (file, windows) =
        (path(&warehouse, "script.sql"), format!("\u{feff}{}", script.replace('\n', "\r\n")));
    for bytes in
        [script.into(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(warehouse.run(&["sql", "-f", &file], &[]), ["é\t3", "2"]);
    }
    std::fs::write(&file, b"SELECT 1;\nSELECT '\xe9'").unwrap();
    let (status, output, errors) = outcome(warehouse.command(&["sql", "-f", &file], &[]));
    assert_eq!((status, output.as_str()), (Some(1), "1\n"));
    assert_mentions(&errors, "script.sql is not UTF-8 text at line 2");
}

#[test]
fn later_sources_of_settings_win() {
    let warehouse = Warehouse::new("");
    let property = |key| format!("<property><name>{key}</name><value>1</value></property>");
    std::fs::write(
        path(&warehouse, "site.xml"),
        format!("<configuration>{}</configuration>", ["a", "b", "c"].map(property).concat()),
    )
    .unwrap();
    let arguments = [
        "sql",
        "--config",
        &path(&warehouse, "site.xml"),
        "-e",
        "SET c=3; SET a; SET b; SET c; SET hive.txn.timeuot=1",
    ];
    let (status, output, errors) = outcome(warehouse.command(&arguments, &["b=2", "c=2"]));
    assert_eq!((status, output.as_str()), (Some(0), "a=1\nb=2\nc=3\n"));
    assert!(errors.starts_with("WARNING: unknown setting hive.txn.timeuot"), "{errors}");
}

#[test]
fn scan_and_inspect_read_a_directory() {
    let warehouse = Warehouse::new(&format!(
        "CREATE TABLE t (n int) PARTITIONED BY (p string) {ACID}; INSERT INTO t VALUES (1, 'a/b'), (2, 'c'); DELETE FROM t WHERE n = 2"
    ));
    let (table, saved) = (path(&warehouse, "t"), path(&warehouse, "rows.parquet"));
    let (_, rows, warnings) = outcome(warehouse.command(&["scan", &table], &[]));
    assert_eq!((rows.as_str(), warnings.as_str()), ("1\ta/b\n", ""));
    warehouse.run(
        &["scan", &format!("{table}/p=c"), "--valid-write-ids", "t:1:9223372036854775807::", "-o", &saved],
        &[],
    );
    assert_eq!(warehouse.sql(&format!("SELECT n, p FROM '{saved}'")), ["2\tc"]);

    warehouse.sql_with(&NO_COMPACTOR[..1], "ALTER TABLE t PARTITION (p='a/b') COMPACT 'major' AND WAIT");
    assert_eq!(
        columns(&warehouse.run(&["inspect", &table], &[]), &[1, 2]),
        ["base live", "delta superseded", "delta live", "delete delta live"]
    );
    let file = format!("{table}/p=c/delete_delta_0000002_0000002_0000/bucket_00000");
    assert!(warehouse.run(&["inspect", &file], &[]).contains(&"rows\t1".to_owned()));
    assert_eq!(warehouse.run(&["inspect", "--events", &file], &[]), ["2\t1\t536870912\t0\t2\tNULL"]);
    assert_eq!(outcome(warehouse.command(&["scan", &path(&warehouse, "absent")], &[])).0, Some(1));
}

#[test]
fn scan_and_inspect_never_take_an_unknown_write_for_committed() {
    let warehouse = Warehouse::with_two_rows();
    let mut writer = warehouse.client(&[]);
    writer.run("BEGIN; INSERT INTO t VALUES (3, 30)");
    let table = path(&warehouse, "t");
    let copy = path(&warehouse, "copy");
    assert!(Command::new("cp").args(["-R", &table, &copy]).status().unwrap().success());
    assert_eq!(columns(&warehouse.run(&["scan", &table], &[]), &[0]), ["1", "2"]);
    assert_eq!(columns(&warehouse.run(&["inspect", &table], &[]), &[2]), ["live", "uncommitted"]);

    let (status, rows, error) = outcome(warehouse.command(&["scan", &copy], &[]));
    assert_eq!((status, rows.as_str()), (Some(1), ""));
    assert_mentions(&error, "--valid-write-ids");
    assert_eq!(columns(&warehouse.run(&["inspect", &copy], &[]), &[2]), ["unknown", "unknown"]);
    assert_eq!(warehouse.run(&["scan", &copy, "--valid-write-ids", "all"], &[]).len(), 3);
    assert_eq!(outcome(warehouse.command(&["scan", &copy, "--valid-write-ids", ""], &[])).0, Some(2));
}

/// A limit on file size fails a write part-way, as a full disk does, and needs no privilege to set.
#[test]
fn write_that_runs_out_of_room_names_the_file_and_changes_nothing() {
    let warehouse = Warehouse::with_two_rows();
    let mut limited = warehouse.aim(Command::new("sh"));
    limited.args(["-c", "trap '' XFSZ; ulimit -f 2048; exec \"$0\" sql -e \"$1\""]).arg(binary());
    limited.arg("INSERT INTO t SELECT rand() * 2e9, rand() * 2e9 FROM range(500000)");
    let (status, _, errors) = outcome(limited);
    assert_eq!(status, Some(1), "{errors}");
    assert!(errors.contains("bucket_0000") && errors.contains("File too large"), "{errors}");
    assert_eq!((warehouse.sql("SELECT count(*) FROM t"), warehouse.ls("t").len()), (vec!["2".to_owned()], 1));
}

#[test]
fn more_partitions_than_open_files_can_be_written_and_read() {
    let (warehouse, count) = (
        Warehouse::new(&format!("CREATE TABLE t (n bigint) PARTITIONED BY (p int) {ACID}")),
        crate::size(100, 2000),
    );
    let mut limited = warehouse.aim(Command::new("sh"));
    limited.args(["-c", "ulimit -n 64; exec \"$0\" sql -e \"$1\""]).arg(binary());
    limited.arg(format!("INSERT INTO t SELECT value, value % {count} FROM range({count} * 10); SELECT count(DISTINCT p), count(n) FROM t"));
    assert_eq!(succeeded(limited.output().unwrap()), [format!("{count}\t{}", count * 10)]);
}

#[test]
fn signal_rolls_back_a_script_that_is_waiting_for_input() {
    let warehouse = Warehouse::with_two_rows();
    let mut client = warehouse.client(&[]);
    client.run("BEGIN; DELETE FROM t");
    client.process.signal("TERM");
    assert_eq!(client.process.wait().code(), Some(130));
    assert_eq!((warehouse.sql("SELECT count(*) FROM t"), warehouse.ls("t").len()), (vec!["2".to_owned()], 1));
}
