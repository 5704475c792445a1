//! Compacting what was not written as a full ACID table here, rebalancing, and reading the past.

use crate::*;

const ALL: &str = "SELECT id FROM t ORDER BY id";
const COMPACT: &str = "ALTER TABLE t COMPACT 'major' AND WAIT";

#[test]
fn plain_orc_table_turns_transactional_in_place_and_for_good() {
    let warehouse = Warehouse::new(
        "CREATE TABLE t (id int) STORED AS ORC; INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3);
         ALTER TABLE t SET TBLPROPERTIES ('transactional'='true'); DELETE FROM t WHERE id = 2",
    );
    assert_eq!(warehouse.ls("t"), ["000000_0", "000000_0_copy_1", "delete_delta_10000001_10000001_0000"]);
    let with_ids = "SELECT ROW__ID, id FROM t ORDER BY id";
    let before = warehouse.sql(with_ids);
    assert_eq!(warehouse.sql(&format!("{COMPACT}; {with_ids}")), before);
    assert_eq!((warehouse.ls("t").len(), columns(&before, &[1])), (1, vec!["1".into(), "3".into()]));
    let back = warehouse.failure(&[], "ALTER TABLE t SET TBLPROPERTIES ('transactional'='false')");
    assert_mentions(&back, "cannot be changed");
}

#[test]
fn adopted_directory_keeps_its_rows_through_changes_and_compaction_and_its_files_after_a_drop() {
    let source = Warehouse::new(&format!(
        "CREATE TABLE t (id int) PARTITIONED BY (p int) {ACID}; INSERT INTO t VALUES (1, 1), (2, 2);
         INSERT INTO t VALUES (3, 1); {COMPACT}; DELETE FROM t WHERE id = 1"
    ));
    let (location, before) = (source.dir.path().join("t"), source.ls("t/p=1"));
    let warehouse = Warehouse::new(&format!(
        "CREATE TABLE t (id int) PARTITIONED BY (p int) STORED AS ORC LOCATION '{}'
         TBLPROPERTIES ('transactional'='true', 'hive.txn.valid.writeids'='all')",
        location.display()
    ));
    warehouse.run(&["compact"], &[]);
    assert_eq!((warehouse.sql(ALL), source.ls("t/p=1")), (vec!["2".into(), "3".into()], before));
    warehouse.sql(&format!("INSERT INTO t VALUES (4, 1); UPDATE t SET id = 5 WHERE id = 2; {COMPACT}"));
    assert_eq!(warehouse.sql(&format!("{ALL}; DROP TABLE t")), ["3", "4", "5"]);
    assert_eq!(["t/p=1", "t/p=2"].map(|partition| source.ls(partition).len()), [1, 1]);
}

#[test]
fn insert_only_table_is_compacted_in_its_own_format() {
    for format in ["TEXTFILE", "PARQUET", "ORC"] {
        let warehouse = Warehouse::new(&format!(
            "CREATE TABLE t (id int) STORED AS {format}
             TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only', 'skep.history.retention'='0s');
             INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)"
        ));
        for (kind, prefix) in [("minor", "delta_0000001_0000003_v"), ("major", "base_0000003_v")] {
            assert_eq!(
                warehouse.sql(&format!("ALTER TABLE t COMPACT '{kind}' AND WAIT; {ALL}")),
                ["1", "2", "3"]
            );
            let names = warehouse.ls("t");
            assert!(names.len() == 1 && names[0].starts_with(prefix), "{format}: {names:?}");
        }
    }
}

#[test]
fn rebalancing_renumbers_rows_in_order_and_conflicts_with_a_change_to_the_old_ones() {
    let warehouse = Warehouse::with_two_rows();
    warehouse.sql("INSERT INTO t VALUES (3, 30), (4, 40)");
    let mut late = warehouse.client(&[]);
    late.run(&format!("CREATE TABLE u (a int) {ACID}; BEGIN; SELECT * FROM u"));
    warehouse.sql("ALTER TABLE t COMPACT 'rebalance' CLUSTERED INTO 2 BUCKETS ORDER BY id DESC AND WAIT");
    let renumbered = warehouse
        .sql("SELECT id, ROW__ID.writeid, ROW__ID.rowid FROM t ORDER BY ROW__ID.bucketid, ROW__ID.rowid");
    assert_eq!(columns(&renumbered, &[0, 1, 2]), ["4 3 0", "3 3 1", "2 3 0", "1 3 1"]);
    late.fails("DELETE FROM t WHERE id = 1; COMMIT", "write conflict");
}

#[test]
fn past_is_readable_while_it_is_retained_and_an_error_afterwards() {
    let warehouse = Warehouse::with_two_rows();
    warehouse.sql("ALTER TABLE t SET TBLPROPERTIES ('skep.history.retention'='7d')");
    warehouse.sql(&format!("DELETE FROM t WHERE id = 1; {COMPACT}; INSERT OVERWRITE TABLE t VALUES (3, 30)"));
    warehouse.run(&["compact"], &[]);
    let mut versions = columns(&warehouse.sql("SHOW HISTORY t"), &[0]);
    versions.sort_by_key(|version| version.parse::<i64>().unwrap());
    let [first, second, third] = &versions[..] else { panic!("{versions:?}") };
    let as_of = |version| format!("SELECT id FROM t FOR SYSTEM_VERSION AS OF {version} ORDER BY id");
    assert_eq!(warehouse.sql(&[first, second, third].map(as_of).join(";")), ["1", "2", "2", "3"]);
    let changes =
        format!("SELECT id, _change FROM table_changes('t', {first}, {third}) ORDER BY _version, id");
    assert_eq!(columns(&warehouse.sql(&changes), &[0, 1]), ["1 delete", "2 delete", "3 insert"]);

    warehouse.sql("ALTER TABLE t SET TBLPROPERTIES ('skep.history.retention'='0s')");
    warehouse.run(&["compact"], &[]);
    assert_eq!(warehouse.ls("t"), ["base_0000003"]);
    for gone in [as_of(second), changes] {
        assert_mentions(&warehouse.failure(&[], &gone), "no longer available");
    }
}
