//! Damaged files are named, and never read as fewer rows.

use crate::{ACID, Lab};

#[test]
fn truncated_orc_file_is_named_and_nothing_changes() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n INT) {ACID}; INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)"));
    let name = "delta_0000002_0000002_0000/bucket_00000";
    let (path, before) = (lab.path("warehouse/t").join(name), lab.files("warehouse/t"));
    let whole = std::fs::read(&path).unwrap();
    for length in [whole.len() - 1, whole.len() / 2, 3, 0] {
        std::fs::write(&path, &whole[..length]).unwrap();
        for sql in [
            "SELECT * FROM t",
            "SELECT count(*) FROM t",
            "UPDATE t SET n = 0",
            "ALTER TABLE t COMPACT 'major' AND WAIT",
        ] {
            lab.fails(sql, &[name]);
        }
        assert_eq!(lab.files("warehouse/t"), before);
    }
    std::fs::write(&path, whole).unwrap();
    assert_eq!(lab.rows("SELECT * FROM t"), ["1", "2"]);
}

#[test]
fn lost_directory_is_named_and_an_overwrite_gets_past_it() {
    for (compaction, lost) in [
        (None, "delta_0000001"),
        (None, "delete_delta"),
        (Some("minor"), "delete_delta"),
        (Some("major"), "base"),
    ] {
        let mut lab = Lab::new();
        lab.run(&format!(
            "CREATE TABLE t (n INT) {ACID}; INSERT INTO t VALUES (1), (2); UPDATE t SET n = 3 WHERE n = 2"
        ));
        compaction.iter().for_each(|kind| lab.run(&format!("ALTER TABLE t COMPACT '{kind}' AND WAIT")));
        let file = lab.files("warehouse/t").into_iter().find(|file| file.starts_with(lost)).unwrap();
        std::fs::remove_dir_all(lab.path("warehouse/t").join(file).parent().unwrap()).unwrap();
        lab.fails("SELECT * FROM t", &[lost, "is missing"]);
        lab.fails("ANALYZE TABLE t COMPUTE STATISTICS", &[lost, "is missing"]);
        if compaction.is_none() {
            let created = lab.rows("SHOW HISTORY t")[0].split('\t').next().unwrap().to_owned();
            lab.fails(&format!("SELECT * FROM table_changes('t', {created})"), &[lost, "is missing"]);
        }
        lab.run("INSERT OVERWRITE TABLE t VALUES (9)");
        assert_eq!(lab.rows("SELECT * FROM t"), ["9"]);
    }
}

#[test]
fn plain_table_over_deltas_is_refused() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n INT) {ACID}; INSERT INTO t VALUES (1)"));
    std::fs::rename(lab.path("warehouse/t"), lab.path("copy")).unwrap();
    lab.run("CREATE EXTERNAL TABLE e (n INT) STORED AS ORC LOCATION '${dir}/copy'");
    lab.fails("SELECT * FROM e", &["belongs to a transactional table"]);
}

#[test]
fn exports_cannot_replace_tables_or_the_warehouse() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n INT) {ACID}; INSERT INTO t VALUES (1)"));
    for dir in ["", "/warehouse", "/warehouse/t", "/elsewhere/../warehouse/_metastore"] {
        lab.fails(&format!("INSERT OVERWRITE DIRECTORY '${{dir}}{dir}' SELECT 1"), &[]);
    }
    lab.fails("COPY (SELECT 1) TO '${dir}/warehouse/t/x.orc'", &["default.t"]);
    lab.fails("LOAD DATA INPATH '${dir}/warehouse/t' INTO TABLE t", &["transactional table"]);
    let file = "${dir}/warehouse/t/delta_0000001_0000001_0000/bucket_00000";
    lab.fails(&format!("LOAD DATA INPATH '{file}' INTO TABLE t"), &["default.t"]);
    assert_eq!(lab.rows("SELECT * FROM t"), ["1"]);
}
