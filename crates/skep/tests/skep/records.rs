//! CSV and JSON mean the same by every way in.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{ACID, Lab};

impl Lab {
    /// The rows of `t` after each way of filling it from `text`, or the error.
    fn each_way_in(&mut self, name: &str, text: &str) -> Vec<Result<Vec<String>, String>> {
        self.write(name, text);
        let load = format!("LOAD DATA LOCAL INPATH '${{dir}}/{name}' INTO TABLE t");
        let insert = format!("INSERT INTO t SELECT * FROM '${{dir}}/{name}'");
        let mut outcomes = Vec::new();
        for statement in [Some(load), Some(insert), None] {
            self.run("TRUNCATE TABLE t");
            let outcome = match statement {
                Some(statement) => self.connection.execute(&statement).map(drop),
                None => self.stream_text(name, text),
            };
            let rows = self.rows("SELECT * FROM t");
            assert!(outcome.is_ok() || rows.is_empty(), "a refused file left {rows:?}");
            outcomes.push(outcome.map(|()| rows).map_err(|error| error.to_string()));
        }
        outcomes
    }

    fn stream_text(&mut self, name: &str, text: &str) -> skep::Result<()> {
        let mut writer = self.connection.stream("t")?;
        if name.ends_with(".csv") {
            writer.write_csv(text)?
        } else {
            writer.write_json(text)?
        }
        writer.commit().map(drop)
    }

    #[track_caller]
    fn loads(&mut self, name: &str, text: &str, rows: &[&str]) {
        for (way, outcome) in self.each_way_in(name, text).into_iter().enumerate() {
            assert_eq!(outcome, Ok(rows.iter().map(|row| row.to_string()).collect()), "way {way}: {text}");
        }
    }

    #[track_caller]
    fn refuses(&mut self, name: &str, text: &str, words: &[&str]) {
        for (way, outcome) in self.each_way_in(name, text).into_iter().enumerate() {
            let error = outcome.expect_err(text);
            assert!(words.iter().all(|word| error.contains(word)), "way {way}: {error}");
            assert!(way == 2 || error.contains(name), "way {way}: {error}");
        }
    }

    /// The type and the values of the column `v` of a file.
    fn inferred(&mut self, cells: &[&str]) -> (String, Vec<String>) {
        let lines: String = cells.iter().zip(0..).map(|(cell, n)| format!("{n},\"{cell}\"\n")).collect();
        self.write("v.csv", format!("n,v\n{lines}"));
        self.run("DROP VIEW IF EXISTS f; CREATE VIEW f AS SELECT * FROM '${dir}/v.csv'");
        let ty = self.rows("DESCRIBE f")[1].split('\t').nth(1).unwrap().to_owned();
        (ty, self.try_rows("SELECT v FROM f ORDER BY n").unwrap())
    }
}

fn with_table(columns: &str) -> Lab {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t ({columns}) {ACID}"));
    lab
}

#[test]
fn the_tables_types_decide_how_a_cell_is_read() {
    let mut lab = with_table("n INT, s STRING, at TIMESTAMP");
    lab.loads(
        "a.csv",
        "n,s,at\n1,1.10,2024-01-31T10:00:00+02:00\n2,2.0,\n",
        &["1\t1.10\t2024-01-31 10:00:00", "2\t2.0\tNULL"],
    );
    lab.loads(
        "a.csv",
        "n,s,at\n1,31/01/2024,31/01/2024 10:00 +02:00\n",
        &["1\t31/01/2024\t2024-01-31 10:00:00"],
    );
    lab.loads(
        "a.csv",
        "n,s,at\n1,\"\",\n2,,\n3, x ,\n4,TRUE,\n",
        &["1\t\tNULL", "2\tNULL\tNULL", "3\t x \tNULL", "4\tTRUE\tNULL"],
    );
    lab.loads("a.json", "{\"n\":1,\"s\":1.10,\"at\":null}", &["1\t1.10\tNULL"]);
    lab.refuses("a.csv", "n,s,at\n1,a,\n2.7,b,\n", &["line 3", "2.7"]);
    lab.refuses("a.csv", "n,s,at\n1,a,\nNA,b,\n", &["line 3", "NA"]);
    lab.refuses("a.csv", "n,s,at\n1,a,01/02/2024\n", &["line 2", "two ways", "day-first"]);
    lab.refuses("a.json", "{\"n\":1,\"s\":\"\",\"at\":null}\n{\"n\":2.7}", &["line 2", "2.7"]);
}

#[test]
fn nested_values_follow_the_rules_of_columns() {
    let mut lab = with_table("m MAP<STRING,INT>, items ARRAY<STRUCT<id:INT,day:DATE>>");
    let row = "{\"A\":1}\t[{\"id\":4,\"day\":\"2024-01-31\"}]";
    lab.loads("a.json", r#"{"m":{"A":1},"items":[{"Day":"31.01.2024","id":4}]}"#, &[row]);
    lab.refuses("a.json", r#"{"m":null,"items":[{"id":4,"tier":"gold"}]}"#, &["line 1", "tier"]);
    lab.refuses("a.json", r#"{"m":{"A":1.5},"items":[]}"#, &["line 1", "1.5"]);
    lab.write("a.json", r#"{"items":[{"id":4,"tier":"gold"}]}"#);
    lab.run("LOAD DATA LOCAL INPATH '${dir}/a.json' INTO TABLE t OPTIONS (ignore_unknown=true)");
    assert_eq!(lab.rows("SELECT items[0].id FROM t"), ["4"]);
}

#[test]
fn a_first_line_that_could_be_a_row_is_never_dropped() {
    let mut lab = with_table("name STRING, city STRING, age INT");
    lab.loads("a.csv", "alice,paris,30\nbob,rome,41\n", &["alice\tparis\t30", "bob\trome\t41"]);
    lab.refuses("a.csv", "alice,paris,\nbob,rome,41\n", &["line 1", "header"]);

    let mut lab = with_table("given STRING, family STRING");
    lab.loads("a.csv", "Given,Family\nBo,Chen\n", &["Bo\tChen"]);
    lab.refuses("a.csv", "Ada,Lovelace\nBo,Chen\n", &["line 1", "header"]);
    lab.fails("LOAD DATA INPATH '${dir}/a.csv' INTO TABLE t", &["OPTIONS (header=false)"]);
    lab.fails("SELECT * FROM '${dir}/a.csv'", &["read_csv(…, header=false)"]);
    assert_eq!(lab.rows("SELECT `_c0` FROM read_csv('${dir}/a.csv', header => false)"), ["Ada", "Bo"]);
    assert_eq!(lab.rows("SELECT ada FROM '${dir}/a.csv'"), ["Bo"]);
    lab.run("LOAD DATA LOCAL INPATH '${dir}/a.csv' INTO TABLE t OPTIONS (header=true)");
    lab.run("LOAD DATA INPATH '${dir}/a.csv' INTO TABLE t OPTIONS (header=false)");
    assert_eq!(lab.rows("SELECT given FROM t"), ["Ada", "Bo", "Bo"]);
}

#[test]
fn a_declared_header_is_not_looked_for_among_the_rows() {
    let mut lab = with_table("id INT, name STRING");
    lab.write("a.csv", "a,b,c\n1,x\n2,y\n");
    lab.fails(
        "LOAD DATA INPATH '${dir}/a.csv' INTO TABLE t OPTIONS (header=true)",
        &["line 1", "one for each"],
    );
    lab.write("a.csv", "who,\nbob,rome\ncy,oslo\n");
    assert_eq!(lab.rows("SELECT count(*) FROM read_csv('${dir}/a.csv', header=true)"), ["2"]);
}

#[test]
fn without_a_table_a_header_needs_evidence() {
    let mut lab = Lab::new();
    for (text, rows) in [
        ("alice,paris,30\nbob,rome,41\n", Some(2)),
        ("alice,NA,30\nbob,1,41\n", Some(2)),
        ("alice,paris\nbob,paris\n", Some(2)),
        ("alice,1990\nbob,1985\n", Some(2)),
        ("alice,,\nbob,rome,41\ncy,oslo,52\n", None),
        ("x17,5\n1,6\n2,7\n", None),
        ("alice,NA\nbob,41\n", None),
        ("who,age\nbob,41\n", Some(1)),
        ("land,2020,2021\nfr,1,2\n", Some(1)),
        ("Name,City\nbob,rome\n", Some(1)),
        ("who,place\nBob,Rome\nCy,Oslo\n", Some(2)),
        (",total\na,1\nb,2\n", Some(2)),
        ("Report,,\n\nwho,place,age\nbob,rome,41\n", Some(1)),
        ("People,,Facts,\nwho,place,age,size\nbob,rome,41,2\n", Some(1)),
    ] {
        lab.write("a.csv", text);
        match (lab.try_rows("SELECT * FROM '${dir}/a.csv'"), rows) {
            (Ok(found), Some(rows)) => assert_eq!(found.len(), rows, "{text}"),
            (Err(error), None) => assert!(error.to_string().contains("header=false"), "{text}: {error}"),
            (found, _) => panic!("{text}: {found:?}"),
        }
    }
}

#[test]
fn inference_changes_no_value() {
    let mut lab = Lab::new();
    for cells in [
        &["007", "12"][..],
        &["+4915112345678", "+3312345678"],
        &["1E5", "12E3"],
        &["NA", "44", "45"],
        &["192.168.100.200", "192.168.100.201"],
        &["491 511 234", "331 234 567"],
        &["10.2.300", "11.4.100"],
        &["5d", "7d"],
        &["2024-01-31T10:00:00+02:00", "2024-01-31T10:00:00Z"],
        &["01/02/2024", "03/04/2024"],
        &["1234567890123456789012345678901234567890", "1"],
        &["0.1234567890123456789012345678901234567891", "0.5"],
        &["1.0e400", "1.5"],
    ] {
        assert_eq!(
            lab.inferred(cells),
            ("string".into(), cells.iter().map(|cell| cell.to_string()).collect())
        );
    }
    for (cells, ty, values) in [
        (["9223372036854775807", "NULL"], "bigint", ["9223372036854775807", "NULL"]),
        (["12345678901234567890", "1"], "decimal(20,0)", ["12345678901234567890", "1"]),
        (
            ["0.12345678901234567891", "1"],
            "decimal(21,20)",
            ["0.12345678901234567891", "1.00000000000000000000"],
        ),
        (["9007199254740993", "1.5e0"], "decimal(17,1)", ["9007199254740993.0", "1.5"]),
        (["1.25E+03", "NaN"], "double", ["1250.0", "NaN"]),
        (["1,234.5", "1,000"], "double", ["1234.5", "1000.0"]),
        (
            ["9999-12-31 23:59:59.123456789", "2024-01-31"],
            "timestamp",
            ["9999-12-31 23:59:59.123456789", "2024-01-31 00:00:00"],
        ),
        (["05/02/2024", "31/01/2024"], "date", ["2024-02-05", "2024-01-31"]),
    ] {
        assert_eq!(lab.inferred(&cells), (ty.into(), values.map(String::from).into()));
    }
    lab.warnings();
    lab.inferred(&["1", "n/a", "3"]);
    let warning = lab.warnings();
    assert!(["line 3", "n/a", "nullstr"].iter().all(|word| warning.contains(word)), "{warning}");
}

#[test]
fn the_rest_of_a_file_settles_a_value_with_two_meanings() {
    let mut lab = with_table("day DATE, qty INT, price DECIMAL(9,3)");
    let filler = "2024-01-01\t1\t1\n".repeat(9000);
    lab.write("a.tsv", format!("day\tqty\tprice\n{filler}05/02/2024\t1.200\t1.500\n31/01/2024\t3\t0,5\n"));
    lab.run("LOAD DATA LOCAL INPATH '${dir}/a.tsv' INTO TABLE t; INSERT INTO t SELECT * FROM '${dir}/a.tsv'");
    let expected =
        ["2024-01-01\t1\t1.000\t18000", "2024-01-31\t3\t0.500\t2", "2024-02-05\t1200\t1500.000\t2"];
    assert_eq!(lab.rows("SELECT day, qty, price, count(*) FROM t GROUP BY day, qty, price"), expected);
}

#[test]
fn load_gives_what_a_record_leaves_out_its_default() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n INT, s STRING DEFAULT 'new') PARTITIONED BY (p INT) {ACID}"));
    lab.write("a.json", "{\"n\":1,\"p\":1}\n{\"n\":2,\"s\":null,\"p\":2}\n");
    lab.write("a.csv", "N\n3\n");
    lab.write("empty.csv", "\u{feff}\r\n");
    lab.run("LOAD DATA INPATH '${dir}/a.json' INTO TABLE t; LOAD DATA INPATH '${dir}/a.csv' INTO TABLE t PARTITION (p=3)");
    lab.fails("LOAD DATA INPATH '${dir}/empty.csv' OVERWRITE INTO TABLE t PARTITION (p=3)", &["is empty"]);
    assert_eq!(lab.rows("SELECT * FROM t"), ["1\tnew\t1", "2\tNULL\t2", "3\tnew\t3"]);
}

#[test]
fn a_star_does_not_swap_columns() {
    let mut lab = with_table("a STRING, b STRING");
    lab.write("a.json", r#"{"b":"2","a":"1"}"#);
    lab.fails("INSERT INTO t SELECT * FROM '${dir}/a.json'", &["(b, a)", "order"]);
}

#[test]
fn options_say_what_a_file_does_not() {
    let mut lab = Lab::new();
    lab.write("a.dat", b"made today\n01/02/2024:1.234:'Zo\xeb: x':-\n");
    let options = "skip=1, delim=':', quote=\"'\", encoding='latin1', nullstr='-', columns='day,n,s,x', \
                   date_order='day-first', decimal_mark='comma'";
    let read = |more: &str| format!("SELECT * FROM read_csv('${{dir}}/a.dat', {options}{more})");
    assert_eq!(lab.rows(&read("")), ["2024-02-01\t1234\tZoë: x\tNULL"]);
    assert_eq!(lab.rows(&read(", all_varchar=true")), ["01/02/2024\t1.234\tZoë: x\tNULL"]);
    assert_eq!(lab.rows(&read(", types='n DECIMAL(6,1)'")), ["2024-02-01\t1234.0\tZoë: x\tNULL"]);
    lab.fails(&read(", types='other INT'"), &["no column other"]);
    lab.fails(&read(", headr=true"), &["no option headr"]);
    lab.fails(&read(", skip=2"), &["given twice"]);
    lab.write("b.dat", r#"{"m":{"a":1}}"#);
    assert_eq!(lab.rows("SELECT m['a'] FROM read_json('${dir}/b.dat', types='m MAP<STRING,INT>')"), ["1"]);
    lab.fails("SELECT * FROM read_json('${dir}/b.dat', header=true)", &["is for CSV"]);
}

#[test]
fn files_that_are_read_together_share_their_types() {
    let mut lab = Lab::new();
    lab.write("parts/a.csv", "k,v\na,1\n");
    lab.write("parts/b.csv", "k;v\nb;2.5\n");
    lab.write("parts/c.csv", "k,v\n");
    assert_eq!(lab.rows("SELECT * FROM '${dir}/parts'"), ["a\t1.0", "b\t2.5"]);
    lab.write("parts/d.csv", "k,w\nc,3\n");
    lab.fails("SELECT * FROM '${dir}/parts'", &["d.csv", "(k, w)"]);
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn exported_text_comes_back_as_it_was(
        width in 1..3usize,
        cells in prop::collection::vec(prop::sample::select(vec![
            "NULL", "NULL", "''", "' '", "' a '", "'\\\\N'", "'NULL'", "'a,b'", "'\"'", "'a\\r\\nb'", "'007'", "'a\\;b'",
        ]), 2..12),
    ) {
        let columns = ["a", "b"][..width].iter().map(|name| format!("{name} STRING"));
        let mut lab = with_table(&columns.collect::<Vec<_>>().join(", "));
        let rows: Vec<_> = cells.chunks_exact(width).map(|row| format!("({})", row.join(", "))).collect();
        lab.run(&format!("INSERT INTO t VALUES {}; COPY t TO '${{dir}}/out.csv'", rows.join(", ")));
        let query = format!("SELECT a IS NULL, {} IS NULL, t.* FROM t", ["a", "b"][width - 1]);
        let before = lab.rows(&query);
        for statement in [
            "LOAD DATA LOCAL INPATH '${dir}/out.csv' OVERWRITE INTO TABLE t",
            "INSERT OVERWRITE TABLE t SELECT * FROM '${dir}/out.csv'",
        ] {
            lab.run(statement);
            prop_assert_eq!(&lab.rows(&query), &before, "{}", statement);
        }
    }
}

#[test]
fn lines_of_a_file_that_is_read_in_parts_keep_their_order() {
    let mut lab = Lab::new();
    let filler = "x".repeat(400);
    let lines = (1..=45_000).map(|n| format!("{n},{filler}\n"));
    lab.write("t/long.csv", String::from_iter(lines));
    lab.run("SET skep.threads=4;
             CREATE EXTERNAL TABLE t (n INT, s STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '${dir}/t'");
    let in_order = Vec::from_iter((1..=45_000).map(|n| n.to_string()));
    for from in ["t", "(SELECT `_c0` AS n FROM read_csv('${dir}/t/long.csv', header=false)) f"] {
        assert!(!lab.rows(&format!("EXPLAIN SELECT n FROM {from}")).concat().contains("pieces=1"));
        assert!(lab.try_rows(&format!("SELECT n FROM {from}")).unwrap() == in_order, "{from}");
        let numbered = format!("SELECT n, row_number() OVER () AS line FROM {from}");
        assert_eq!(lab.rows(&format!("SELECT count(*) FROM ({numbered}) w WHERE n = line")), ["45000"]);
    }
}
