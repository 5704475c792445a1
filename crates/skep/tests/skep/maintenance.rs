//! Compaction and cleaning never make damage permanent.

use crate::Lab;

const INSERT_ONLY: &str = "'transactional'='true', 'transactional_properties'='insert_only'";
const NO_HISTORY: &str = "'skep.history.retention'='0s'";
const ADOPTED: &str = "'hive.txn.valid.writeids'='all'";

impl Lab {
    /// Changes a digit in the file of the table `t` that holds `amount-1000`, and gives the file's name.
    fn damage(&self, directory: &str) -> String {
        for name in self.files("warehouse/t").into_iter().filter(|name| name.starts_with(directory)) {
            let path = self.path("warehouse/t").join(&name);
            let mut bytes = std::fs::read(&path).unwrap();
            if let Some(place) = bytes.windows(11).position(|window| window == b"amount-1000") {
                bytes[place + 7] = b'9';
                std::fs::write(path, bytes).unwrap();
                return name;
            }
        }
        panic!("no file holds the value");
    }

    /// The contents of the data files below `dir`.
    fn contents(&self, dir: &str) -> Vec<String> {
        let files = self.files(dir).into_iter().filter(|name| !name.contains("/_"));
        files
            .map(|name| String::from_utf8_lossy(&std::fs::read(self.path(dir).join(name)).unwrap()).into())
            .collect()
    }
}

fn with_amounts(format: &str, properties: &str) -> Lab {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t (s STRING) STORED AS {format} TBLPROPERTIES ({properties}, 'orc.compress'='NONE');
         INSERT INTO t VALUES ('amount-1000'); INSERT INTO t VALUES ('b')"
    ));
    lab
}

#[test]
fn a_damaged_file_is_not_compacted() {
    for (format, properties, kinds) in [
        ("ORC", "'transactional'='true'", &["minor", "major", "rebalance"][..]),
        ("TEXTFILE", INSERT_ONLY, &["minor", "major"]),
    ] {
        let mut lab = with_amounts(format, properties);
        let name = lab.damage("delta");
        let before = lab.files("warehouse/t");
        for kind in kinds {
            lab.fails(&format!("ALTER TABLE t COMPACT '{kind}' AND WAIT"), &[&name, "damaged"]);
        }
        assert_eq!(lab.files("warehouse/t"), before);
    }
}

#[test]
fn the_inputs_of_a_damaged_base_are_not_cleaned() {
    let mut lab = with_amounts("ORC", "'transactional'='true', 'no_cleanup'='true'");
    lab.run("ALTER TABLE t COMPACT 'major' AND WAIT");
    let name = lab.damage("base");
    let before = lab.files("warehouse/t");
    lab.run("ALTER TABLE t UNSET TBLPROPERTIES ('no_cleanup')");
    lab.try_rows("ALTER TABLE t COMPACT 'major' AND WAIT").ok();
    assert_eq!(lab.files("warehouse/t"), before);
    assert!(lab.rows("SHOW COMPACTIONS").concat().contains(&name));
}

#[test]
fn a_text_table_keeps_its_lines() {
    let adopt = |lab: &mut Lab, shape: &str, properties: &str| {
        lab.run(&format!(
            "CREATE TABLE t (id INT, s VARCHAR(3)) {shape} LOCATION '${{dir}}/t'
             TBLPROPERTIES ({INSERT_ONLY}, {NO_HISTORY}, {ADOPTED}{properties})"
        ));
        let before = lab.rows("SELECT * FROM t");
        lab.run("ALTER TABLE t COMPACT 'major' AND WAIT");
        assert_eq!(lab.rows("SELECT * FROM t"), before);
        lab.contents("t")
    };
    let delimited = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','";
    for (shape, properties, files, expected) in [
        (
            delimited,
            "",
            ["x17,seventeen\r\n01,a", "3,b,extra\n"],
            &["x17,seventeen\r\n01,a\n3,b,extra\n"][..],
        ),
        (delimited, "", ["1,a\n", "\u{feff}2,b\n"], &["\u{feff}2,b\n", "1,a\n"]),
        (
            delimited,
            ", 'skip.header.line.count'='1'",
            ["id,s\n1,a\n", "id,s\n2,b\n"],
            &["id,s\n1,a\n", "id,s\n2,b\n"],
        ),
        (
            "STORED AS JSONFILE",
            "",
            ["{\"id\":1,\"more\":2}", "{\"id\":3}\n"],
            &["{\"id\":1,\"more\":2}\n{\"id\":3}\n"],
        ),
    ] {
        let mut lab = Lab::new();
        lab.write("t/delta_0000001_0000001_0000/000000_0", files[0]);
        lab.write("t/delta_0000002_0000002_0000/000000_0", files[1]);
        assert_eq!(adopt(&mut lab, shape, properties), expected);
    }
}

#[test]
fn compressed_text_stays_in_its_buckets() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "SET hive.exec.compress.output=true;
         CREATE TABLE t (n INT) CLUSTERED BY (n) INTO 2 BUCKETS TBLPROPERTIES ({INSERT_ONLY}, {NO_HISTORY});
         INSERT INTO t SELECT value FROM range(9); INSERT INTO t SELECT value FROM range(9)"
    ));
    let query = "SELECT n, regexp_extract(INPUT__FILE__NAME, '[^/]*$', 0) FROM t";
    let before = lab.rows(query);
    lab.run("ALTER TABLE t COMPACT 'major' AND WAIT");
    assert_eq!(lab.rows(query), before);
    assert_eq!(lab.contents("warehouse/t").len(), 2);
}

#[test]
fn columns_that_the_table_does_not_declare_survive_a_compaction() {
    for format in ["orc", "parquet"] {
        let mut lab = Lab::new();
        lab.run(&format!("COPY (SELECT 1 AS n, 'kept' AS s) TO '${{dir}}/a.{format}'"));
        lab.copy(&format!("a.{format}"), "t/delta_0000001_0000001_0000/000000_0");
        lab.run(&format!(
            "CREATE TABLE t (n INT) STORED AS {format} LOCATION '${{dir}}/t' TBLPROPERTIES ({INSERT_ONLY}, {ADOPTED});
             INSERT INTO t VALUES (2); ALTER TABLE t COMPACT 'major' AND WAIT; ALTER TABLE t ADD COLUMNS (s STRING)"
        ));
        assert_eq!(lab.rows("SELECT * FROM t"), ["1\tkept", "2\tNULL"]);
    }
}

#[test]
fn the_cleaner_removes_a_converted_tables_own_files_and_no_later_ones() {
    let mut lab = Lab::new();
    lab.run(
        "CREATE TABLE t (n INT) PARTITIONED BY (p INT) STORED AS ORC; INSERT INTO t VALUES (1, 2);
         ALTER TABLE t SET TBLPROPERTIES ('transactional'='true')",
    );
    lab.copy("warehouse/t/p=2/000000_0", "saved");
    lab.run("ALTER TABLE t COMPACT 'major' AND WAIT");
    assert!(!lab.path("warehouse/t/p=2/000000_0").exists());
    lab.copy("saved", "warehouse/t/p=2/000000_0");
    lab.run("INSERT INTO t VALUES (2, 2); ALTER TABLE t COMPACT 'major' AND WAIT");
    assert!(lab.path("warehouse/t/p=2/000000_0").exists());
}

#[test]
fn a_damaged_file_is_not_rebuilt() {
    let mut lab = with_amounts("ORC", "'transactional'='true'");
    let name = lab.damage("delta");
    lab.fails("ALTER TABLE t ADD COLUMN n INT DEFAULT 1", &[&name, "damaged"]);
}

#[test]
fn a_text_table_is_not_rebuilt_without_its_unfit_fields() {
    let mut lab = Lab::new();
    lab.run("CREATE TABLE t (a INT, b INT, c INT) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','");
    lab.write("warehouse/t/lines", "1,N/A,3\n");
    lab.fails("ALTER TABLE t DROP COLUMN c", &["would change values", "N/A"]);
    assert_eq!(lab.contents("warehouse/t"), ["1,N/A,3\n"]);
}

#[test]
fn a_job_succeeds_though_its_inputs_stay_as_history() {
    let mut lab = with_amounts("TEXTFILE", INSERT_ONLY);
    lab.run("ALTER TABLE t COMPACT 'major' AND WAIT");
    assert_eq!(lab.rows("SELECT state FROM sys.compactions"), ["succeeded"]);
    assert_eq!(lab.contents("warehouse/t").len(), 3);
}
