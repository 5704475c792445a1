//! Time travel and `table_changes`.

use crate::Lab;

fn versions(lab: &mut Lab) -> Vec<String> {
    lab.try_rows("SHOW HISTORY t")
        .unwrap()
        .iter()
        .map(|row| row.split('\t').next().unwrap().to_owned())
        .collect()
}

fn changed_table(properties: &str) -> (Lab, Vec<String>) {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t (n INT) PARTITIONED BY (p STRING) STORED AS ORC TBLPROPERTIES ('transactional'='true' {properties});
         INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'b');
         UPDATE t SET n = 20 WHERE n = 2;
         BEGIN; INSERT INTO t VALUES (4, 'a'), (5, 'a'); DELETE FROM t WHERE n IN (1, 4); COMMIT;
         INSERT OVERWRITE TABLE t PARTITION (p='b') VALUES (6)"
    ));
    let versions = versions(&mut lab);
    (lab, versions)
}

#[test]
fn retained_versions_and_changes_outlive_compaction() {
    let (mut lab, v) = changed_table(", 'skep.history.retention'='7d'");
    for step in
        ["SELECT 1", "ALTER TABLE t COMPACT 'minor' AND WAIT", "ALTER TABLE t COMPACT 'major' AND WAIT"]
    {
        lab.run(step);
        assert_eq!(lab.rows(&format!("SELECT n FROM t FOR SYSTEM_VERSION AS OF {}", v[1])), ["1", "20", "3"]);
        let changes = lab.rows(&format!(
            "SELECT _version - {}, _change, n, p FROM table_changes('t', {0}, {})",
            v[0], v[3]
        ));
        assert_eq!(
            changes,
            [
                "1\tdelete\t2\ta",
                "1\tinsert\t20\ta",
                "2\tdelete\t1\ta",
                "2\tinsert\t5\ta",
                "3\tdelete\t3\tb",
                "3\tinsert\t6\tb"
            ],
            "{step}"
        );
    }
    assert_eq!(
        lab.rows("SELECT sum(if(_change = 'insert', n, -n)) FROM table_changes('t', 0)"),
        lab.rows("SELECT sum(n) FROM t")
    );
}

#[test]
fn past_reads_in_todays_columns_and_by_time() {
    let (mut lab, v) = changed_table(", 'skep.history.retention'='7d'");
    lab.run("ALTER TABLE t ADD COLUMNS (note STRING)");
    assert_eq!(
        lab.rows(&format!("SELECT * FROM t FOR SYSTEM_VERSION AS OF {} WHERE p = 'b'", v[0])),
        ["3\tNULL\tb"]
    );
    let last = lab.try_rows("SHOW HISTORY t").unwrap().pop().unwrap();
    let [_, time, facts @ ..] = &last.split('\t').collect::<Vec<_>>()[..] else { panic!("{last}") };
    assert_eq!(facts, ["ada", "INSERT OVERWRITE", "1", "1"]);
    assert_eq!(lab.rows(&format!("SELECT n FROM t FOR SYSTEM_TIME AS OF '{time}'")), ["20", "5", "6"]);
    lab.fails("SELECT n FROM t FOR SYSTEM_TIME AS OF '2001-01-01 00:00:00'", &["default.t"]);
    lab.fails("SELECT n FROM t FOR SYSTEM_VERSION AS OF 999", &["999"]);
}

#[test]
fn version_that_is_gone_is_an_error() {
    for removal in ["ALTER TABLE t COMPACT 'major' AND WAIT", "ALTER TABLE t DROP PARTITION (p='a') PURGE"] {
        let (mut lab, v) = changed_table(", 'skep.history.retention'='0s'");
        lab.run(removal);
        lab.fails(&format!("SELECT n FROM t FOR SYSTEM_VERSION AS OF {}", v[0]), &["default.t"]);
        lab.fails(&format!("SELECT n FROM table_changes('t', {})", v[0]), &["default.t"]);
    }
}
