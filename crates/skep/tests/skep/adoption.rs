//! Scanning and adopting directories that others wrote.

use crate::{ACID, Lab};

const ALL: &str = ", 'hive.txn.valid.writeids'='all'";

fn adopting(dir: &str, shape: &str, properties: &str) -> String {
    format!(
        "CREATE TABLE u {shape} STORED AS ORC LOCATION '{dir}' TBLPROPERTIES ('transactional'='true'{properties})"
    )
}

fn scan(lab: &Lab, dir: &str, valid: Option<&str>) -> skep::Result<Vec<String>> {
    let mut rows: Vec<_> =
        skep::scan(lab.path(dir), valid)?.into_text()?.iter().map(|row| row.join("\t")).collect();
    rows.sort();
    Ok(rows)
}

/// The table `t` has the committed row 1, and the delta of a rolled back write that holds 2.
fn with_aborted_write() -> Lab {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t (n INT) {ACID}; ALTER TABLE t SET TBLPROPERTIES ('no_cleanup'='true');
         INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)"
    ));
    lab.copy("warehouse/t", "copy");
    let txns = lab.warehouse.connect().query("SHOW TRANSACTIONS").unwrap().into_text().unwrap();
    let open = txns.iter().map(|txn| txn[0].parse::<u64>().unwrap()).min().unwrap();
    lab.warehouse.connect().execute(&format!("ABORT TRANSACTIONS {open}")).unwrap();
    assert!(lab.path("warehouse/t/delta_0000002_0000002_0000").exists());
    lab
}

#[test]
fn a_directory_in_a_warehouse_shows_only_committed_rows() {
    let source = with_aborted_write();
    assert_eq!(scan(&source, "warehouse/t", None).unwrap(), ["1"]);
    let mut lab = Lab::new();
    lab.run(&adopting(source.path("warehouse/t").to_str().unwrap(), "(n INT)", ""));
    assert_eq!(lab.rows("SELECT * FROM u"), ["1"]);
}

#[test]
fn a_table_outside_its_warehouse_is_known_to_that_warehouse() {
    let mut lab = Lab::new();
    lab.run(&adopting("${dir}/far", "(n INT)", ""));
    lab.run("INSERT INTO u VALUES (1); BEGIN; INSERT INTO u VALUES (2)");
    assert_eq!(lab.warehouse.scan(lab.path("far")).unwrap().into_text().unwrap(), [["1"]]);
}

#[test]
fn a_write_that_is_still_open_stops_an_adoption() {
    let mut source = Lab::new();
    source.run(&format!("CREATE TABLE t (n INT) {ACID}; BEGIN; INSERT INTO t VALUES (2)"));
    let adopt = adopting(source.path("warehouse/t").to_str().unwrap(), "(n INT)", "");
    Lab::new().fails(&adopt, &["delta_0000001_0000001_0000", "not been committed"]);
}

#[test]
fn a_bare_directory_needs_a_word_on_its_writes() {
    let source = with_aborted_write();
    let error = scan(&source, "copy", None).unwrap_err().to_string();
    assert!(error.contains("valid_write_ids") && error.contains("word all"), "{error}");
    assert_eq!(scan(&source, "copy", Some("t:2:::2")).unwrap(), ["1"]);
    assert_eq!(scan(&source, "copy", Some("all")).unwrap(), ["1", "2"]);

    let mut lab = Lab::new();
    let copy = source.path("copy").display().to_string();
    lab.fails(&adopting(&copy, "(n INT)", ""), &["hive.txn.valid.writeids", "word all"]);
    lab.fails(&adopting(&copy, "(n INT)", ", 'hive.txn.valid.writeids'=''"), &["is empty"]);
    lab.run(&format!(
        "CREATE TABLE p (n INT) PARTITIONED BY (k INT) {ACID}; CREATE TABLE plain (n INT) STORED AS ORC"
    ));
    lab.fails(&format!("ALTER TABLE p ADD PARTITION (k=1) LOCATION '{copy}'"), &["already holds files"]);
    lab.fails(&format!("LOAD DATA LOCAL INPATH '{copy}' INTO TABLE plain"), &["transactional table"]);
    lab.run(&adopting(&copy, "(n INT)", ", 'hive.txn.valid.writeids'='t:9223372036854775807:::2'"));
    assert_eq!(lab.rows("SELECT * FROM u"), ["1"]);
}

#[test]
fn what_a_finished_compaction_left_is_beyond_doubt() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n INT) {ACID}; INSERT INTO t VALUES (1)"));
    lab.copy("warehouse/t", "unfinished");
    lab.run("ALTER TABLE t COMPACT 'major' AND WAIT");
    lab.copy("warehouse/t", "finished");
    lab.copy("warehouse/t/.", "unfinished");
    assert_eq!(scan(&lab, "finished", None).unwrap(), ["1"]);
    assert!(scan(&lab, "unfinished", None).is_err());
    lab.run(&adopting("${dir}/finished", "(n INT)", ""));
    lab.run("INSERT INTO u VALUES (2)");
    assert_eq!(lab.rows("SELECT * FROM u"), ["1", "2"]);
}

#[test]
fn other_engines_names_are_read() {
    let mut lab = Lab::new();
    lab.run("COPY (SELECT 1 AS n, 'a' AS s) TO '${dir}/one.orc'; COPY (SELECT 'b' AS s, 2 AS n) TO '${dir}/swapped.orc'");
    lab.copy("one.orc", "spark/Day=01/part-00000-1f2e-c000.snappy.orc");
    lab.copy("swapped.orc", "spark/Day=02/20240131_120000");
    assert_eq!(scan(&lab, "spark", None).unwrap(), ["1\ta\t01", "2\tb\t02"]);

    lab.copy("one.orc", "trino/Day=01/000000_204518837465019283746550192837465501928");
    lab.copy("one.orc", "trino/day=1/000000_0");
    let adopt = adopting("${dir}/trino", "(n INT, s STRING) PARTITIONED BY (day INT)", "");
    lab.fails(&adopt, &["Day=01", "both stand for"]);
    std::fs::rename(lab.path("trino/day=1"), lab.path("trino/day=2")).unwrap();
    lab.run(&format!("{adopt}; INSERT INTO u VALUES (3, 'c', 1); DELETE FROM u WHERE n = 1 AND day = 1"));
    lab.run("ALTER TABLE u SET TBLPROPERTIES ('skep.history.retention'='0s'); ALTER TABLE u COMPACT 'major' AND WAIT");
    assert_eq!(lab.rows("SELECT * FROM u"), ["1\ta\t2", "3\tc\t1"]);
    assert!(lab.files("trino").iter().all(|file| file.contains("/base_")), "{:?}", lab.files("trino"));
    lab.run("ALTER TABLE u DROP PARTITION (day=1); MSCK REPAIR TABLE u");
    assert_eq!(lab.rows("SELECT * FROM u"), ["1\ta\t2"]);
}

#[test]
fn a_delta_inside_another_is_refused() {
    for properties in ["", ", 'transactional_properties'='insert_only'"] {
        let mut lab = Lab::new();
        lab.run(&format!(
            "CREATE TABLE t (n INT) STORED AS ORC TBLPROPERTIES ('transactional'='true'{properties});
             INSERT INTO t VALUES (1)"
        ));
        let delta = "delta_0000001_0000001_0000";
        lab.copy("warehouse/t", "copy");
        lab.copy("copy/.", &format!("warehouse/t/{delta}"));
        lab.copy("warehouse/t", "nested");
        let inner = format!("{delta}/{delta}");
        lab.fails("SELECT * FROM t", &[&inner]);
        lab.fails("ALTER TABLE t COMPACT 'major' AND WAIT", &[&inner]);
        lab.fails(&adopting("${dir}/nested", "(n INT)", &format!("{properties}{ALL}")), &[&inner]);
    }
}

#[test]
fn the_rows_say_which_hash_bucketed_them() {
    for (version, other) in [("1", "2"), ("2", "1")] {
        let mut lab = Lab::new();
        let shape = |buckets| format!("(n INT) CLUSTERED BY (n) INTO {buckets} BUCKETS");
        lab.run(&format!(
            "CREATE TABLE t {} STORED AS ORC TBLPROPERTIES ('transactional'='true', 'bucketing_version'='{version}');
             INSERT INTO t SELECT value FROM range(40)",
            shape(4)
        ));
        lab.copy("warehouse/t", "copy");
        lab.fails(&adopting("${dir}/copy", &shape(5), ALL), &["neither of Hive's hashes"]);
        let declared = format!("{ALL}, 'bucketing_version'='{other}'");
        lab.fails(
            &adopting("${dir}/copy", &shape(4), &declared),
            &[&format!("'bucketing_version'='{version}'")],
        );
        lab.run(&adopting("${dir}/copy", &shape(4), ALL));
        for n in 0..8 {
            assert_eq!(lab.rows(&format!("SELECT n FROM u WHERE n = {n}")), [n.to_string()]);
        }
        assert_eq!(lab.warnings(), "");
    }
}

#[test]
fn no_file_keeps_hadoops_checksum_of_an_earlier_one() {
    let mut lab = Lab::new();
    lab.run("CREATE TABLE t (n INT) STORED AS ORC; INSERT INTO t VALUES (1)");
    lab.write("warehouse/t/.000000_0.crc", "of the first file");
    lab.write("warehouse/t/.000000_0_copy_1.crc", "of a file that is gone");
    lab.run("INSERT INTO t VALUES (2)");
    assert_eq!(lab.files("warehouse/t"), [".000000_0.crc", "000000_0", "000000_0_copy_1"]);
    lab.run("INSERT OVERWRITE TABLE t VALUES (3)");
    assert_eq!(lab.files("warehouse/t"), ["000000_0"]);

    lab.write("out/.a.orc.crc", "old");
    lab.run("COPY t TO '${dir}/out/a.orc'");
    assert_eq!(lab.files("out"), ["a.orc"]);
    lab.copy("out/a.orc", "warehouse/t/part-0");
    lab.write("warehouse/t/.000000_0_copy_1.crc", "old");
    lab.run("ALTER TABLE t SET TBLPROPERTIES ('transactional'='true')");
    assert_eq!(lab.files("warehouse/t"), ["000000_0", "000000_0_copy_1"]);
}
