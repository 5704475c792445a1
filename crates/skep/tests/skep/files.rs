//! Files in and out, as people save them.

use crate::{ACID, Lab};

const CLEAN: &str = "id,name,price,day\n1,Zoë,1.50,2024-01-31\n2,\"Smith, J\",,2024-02-29\n";
const ROWS: [&str; 2] = ["1\tZoë\t1.50\t2024-01-31", "2\tSmith, J\tNULL\t2024-02-29"];

fn utf_16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn csv_as_people_save_it_loads_as_the_clean_file_does() {
    let variants = [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(),
        utf_16(CLEAN),
        CLEAN.trim_end().into(),
        format!("Price list\n\n{CLEAN}\n,,,\n").into_bytes(),
        "day,price,name,id\n2024-01-31,1.50,Zoë,1\n2024-02-29,,\"Smith, J\",2\n".into(),
        "ID;Name;Price;Day\n1;Zoë;1.50;2024-01-31\n2;Smith, J;;2024-02-29\n".into(),
        "id\tname\tprice\tday\n1\tZoë\t1.50\t31/01/2024\n2\tSmith, J\t\t29/02/2024\n".into(),
    ];
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (id INT, name STRING, price DECIMAL(5,2), day DATE) {ACID}"));
    for bytes in variants {
        lab.write("in.csv", &bytes);
        lab.run("INSERT OVERWRITE TABLE t SELECT id, name, price, day FROM '${dir}/in.csv'");
        assert_eq!(lab.rows("SELECT * FROM t"), ROWS, "{}", bytes.escape_ascii());
        lab.run("LOAD DATA LOCAL INPATH '${dir}/in.csv' OVERWRITE INTO TABLE t");
        assert_eq!(lab.rows("SELECT * FROM t"), ROWS, "{}", bytes.escape_ascii());
    }
}

#[test]
fn json_as_people_save_it_loads_as_the_clean_file_does() {
    let mut lab = Lab::new();
    lab.run("CREATE EXTERNAL TABLE t (id INT, tags ARRAY<STRING>) STORED AS JSONFILE LOCATION '${dir}/json'");
    for text in [
        "{\"id\":1,\"tags\":[\"a\"]}\n{\"id\":2}\n",
        "\u{feff}{\"ID\":1,\"Tags\":[\"a\"]}\r\n\r\n{\"id\":2,\"tags\":null}",
        "[\n {\n  \"id\": 1,\n  \"tags\": [\"a\"]\n },\n {\"id\": 2}\n]\n",
    ] {
        lab.write("json/in.json", text);
        assert_eq!(lab.rows("SELECT * FROM t"), ["1\t[\"a\"]", "2\tNULL"], "{text}");
        assert_eq!(
            lab.rows("SELECT id, tags FROM '${dir}/json/in.json'"),
            ["1\t[\"a\"]", "2\tNULL"],
            "{text}"
        );
    }
}

#[test]
fn bad_file_is_refused_with_its_line() {
    let mut lab = Lab::new();
    lab.write("ragged.csv", "a,b\n1,2\n3,4,5\n6,7\n");
    lab.write("broken.json", "{\"a\":1}\n{\"a\":2}\n{\"a\":\n");
    lab.write("data.xlsx", "PK");
    lab.fails("SELECT * FROM '${dir}/ragged.csv'", &["ragged.csv", "line 3"]);
    lab.fails("SELECT * FROM '${dir}/broken.json'", &["broken.json", "line 3"]);
    lab.fails("SELECT * FROM '${dir}/data.xlsx'", &["data.xlsx", ".csv"]);
    lab.fails("SELECT * FROM '${dir}/absent.csv'", &["absent.csv", "no such file"]);
}

#[test]
fn bad_text_field_is_null_with_a_count_and_an_example() {
    let mut lab = Lab::new();
    lab.write("in.txt", "id|n\n1|10\n2|ten\n3|\\N\n4|4x\n");
    lab.run(
        "CREATE TABLE t (id INT, n INT) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' TBLPROPERTIES ('skip.header.line.count'='1');
         LOAD DATA INPATH '${dir}/in.txt' INTO TABLE t",
    );
    let warning = lab.warnings();
    assert!(["2 ", "ten", "in.txt", "line 3"].iter().all(|word| warning.contains(word)), "{warning}");
    assert_eq!(lab.rows("SELECT * FROM t"), ["1\t10", "2\tNULL", "3\tNULL", "4\tNULL"]);
    assert!(!lab.path("in.txt").exists());
}

#[test]
fn rolled_back_load_keeps_its_file() {
    let mut lab = Lab::new();
    lab.write("in.csv", "n\n1\n");
    lab.run(&format!(
        "CREATE TABLE t (n INT) {ACID}; BEGIN; LOAD DATA INPATH '${{dir}}/in.csv' INTO TABLE t; ROLLBACK"
    ));
    assert!(lab.path("in.csv").exists());
    lab.run("BEGIN; LOAD DATA INPATH '${dir}/in.csv' INTO TABLE t; COMMIT");
    assert_eq!((lab.rows("SELECT * FROM t"), lab.path("in.csv").exists()), (vec!["1".to_owned()], false));
}

#[test]
fn copied_rows_read_back_in_every_format() {
    let mut lab = Lab::new();
    let query = "SELECT * FROM (VALUES (1, 'a \"b\", c', 1.25, true), (2, 'é', NULL, false)) t (id, s, d, b)";
    for name in ["o.parquet", "o.orc", "o.csv", "o.tsv", "o.json", "o.csv.gz", "o.jsonl.zst"] {
        assert_eq!(lab.connection.execute(&format!("COPY ({query}) TO '${{dir}}/out/{name}'")).unwrap(), 2);
        assert_eq!(lab.rows(&format!("SELECT * FROM '${{dir}}/out/{name}'")), lab.rows(query), "{name}");
    }
    lab.fails(
        "COPY (SELECT assert_true(value < 5) IS NULL AS ok FROM range(9)) TO '${dir}/out/o.csv'",
        &["assert_true"],
    );
    assert_eq!(
        (lab.rows("SELECT count(*) FROM '${dir}/out/*.csv'"), lab.files("out").len()),
        (vec!["2".to_owned()], 7)
    );
}

#[test]
fn compressed_text_is_written_and_read() {
    let mut lab = Lab::new();
    lab.run(
        "SET hive.exec.compress.output=true; SET mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress.GzipCodec;
         CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2)",
    );
    assert_eq!(lab.files("warehouse/t"), ["000000_0.gz", "000000_0_copy_1.gz"]);
    assert_eq!(lab.rows("SELECT sum(n) FROM t"), ["3"]);
}

#[test]
fn parquet_statistics_skip_row_groups_and_change_no_result() {
    let mut lab = Lab::new();
    let columns = "(n INT, s STRING, d DECIMAL(20,2), day DATE, at TIMESTAMP, x DOUBLE)";
    lab.run(&format!(
        "CREATE TABLE p {columns} STORED AS PARQUET; CREATE TABLE t {columns} STORED AS TEXTFILE"
    ));
    let long = "z".repeat(200);
    for rows in [
        "(1, 'a', -1.5, '1500-01-01', '1969-12-31 23:59:59.5', 1), (2, 'b', 2, '2020-01-02', '2020-01-02 00:00:00', 2)",
        &format!(
            "(5, 'é', 300, '2024-01-01', '9999-12-31 00:00:00', cast('NaN' AS double)), (NULL, '{long}', 7, NULL, NULL, 0)"
        ),
        "(NULL, NULL, NULL, NULL, NULL, NULL)",
    ] {
        lab.run(&format!("INSERT INTO p VALUES {rows}; INSERT INTO t VALUES {rows}"));
    }
    for (condition, read) in [
        ("n = 2", 1),
        ("n IN (3, 4)", 0),
        ("n <> 5", 1),
        ("n IS NULL", 2),
        ("n > 4 OR s = 'a'", 2),
        (&format!("s = '{long}'"), 1),
        ("s > 'b'", 1),
        ("d < 0", 1),
        ("day < DATE '1582-01-01'", 1),
        ("at > TIMESTAMP '2300-01-01 00:00:00'", 1),
        ("x > 5", 2),
    ] {
        let query = |table| format!("SELECT * FROM {table} WHERE {condition}");
        assert_eq!(lab.rows(&query("p")), lab.rows(&query("t")), "{condition}");
        let plan = lab.rows(&format!("EXPLAIN {}", query("p"))).concat();
        assert!(plan.contains(&format!("pieces={read}")), "{plan}");
    }
}
