//! No digit of a timestamp is cut, however it is copied.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{ACID, Lab};

/// Times whose years and digits `seed` chooses, so that each of Parquet's three types is needed by some seed.
fn times(seed: u64) -> Vec<String> {
    let mut random = StdRng::seed_from_u64(seed);
    let years = if seed.is_multiple_of(2) { 1700..2250 } else { 1..10_000 };
    let unit = if seed % 4 < 2 { 1 } else { 1000 };
    let time = |_| {
        let fraction = random.random_range(1..1_000_000_000 / unit) * unit;
        let (year, month) = (random.random_range(years.clone()), random.random_range(1..10));
        format!("{year:04}-{month:02}-28 23:59:59.{fraction:09}").trim_end_matches('0').to_owned()
    };
    let mut times = Vec::from_iter((0..30).map(time));
    times.sort();
    times
}

#[test]
fn every_copy_keeps_every_digit() {
    for seed in 0..4 {
        let mut lab = Lab::new();
        let times = times(seed);
        lab.run(&format!(
            "CREATE TABLE t (at timestamp) {ACID}; INSERT INTO t VALUES ('{}')",
            times.join("'), ('")
        ));
        lab.run("INSERT OVERWRITE TABLE t SELECT * FROM t");
        for format in ["ORC", "PARQUET", "TEXTFILE", "JSONFILE"] {
            lab.run(&format!(
                "CREATE TABLE in_{format} STORED AS {format} AS SELECT at, array(named_struct('x', at)) AS nested FROM t"
            ));
            let copied = lab.rows(&format!("SELECT at FROM in_{format} WHERE nested[0].x = at"));
            assert_eq!(copied, times, "{format}, seed {seed}");
        }
        for format in ["orc", "parquet", "csv", "json"] {
            lab.run(&format!("COPY (SELECT * FROM t) TO '${{dir}}/t.{format}'"));
            let exported = lab.rows(&format!("SELECT CAST(at AS timestamp) FROM '${{dir}}/t.{format}'"));
            assert_eq!(exported, times, "{format}, seed {seed}");
        }
    }
}

#[test]
fn parquet_is_written_again_when_a_late_row_needs_a_wider_type() {
    let mut lab = Lab::new();
    lab.run(
        "COPY (SELECT value AS n, CAST(CASE value WHEN 20000 THEN '2024-01-31 10:00:00.000000001'
                 WHEN 40000 THEN '9999-12-31 00:00:00' ELSE '2024-01-31 10:00:00' END AS timestamp) AS at
               FROM range(50000)) TO '${dir}/out/t.parquet'",
    );
    assert_eq!(
        lab.rows("SELECT at, count(*), sum(n) FROM '${dir}/out/t.parquet' GROUP BY at"),
        [
            "2024-01-31 10:00:00\t49998\t1249915000",
            "2024-01-31 10:00:00.000000001\t1\t20000",
            "9999-12-31 00:00:00\t1\t40000"
        ]
    );
    assert_eq!(lab.files("out"), ["t.parquet"]);
}

#[test]
fn only_the_librarys_arrow_rounds() {
    let mut lab = Lab::new();
    let query = "SELECT TIMESTAMP '1970-01-01 00:00:00.000001999', array(INTERVAL '1' SECOND)";
    let batch = lab.connection.query(query).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.column(0).as_primitive::<TimestampMicrosecondType>().value(0), 1);
    assert_eq!(batch.column(1).as_list::<i32>().value_type(), DataType::Duration(TimeUnit::Microsecond));

    lab.run("SET skep.timestamp.precision=nanos");
    let batch = lab.connection.query(query).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.column(0).as_primitive::<TimestampNanosecondType>().value(0), 1999);
    let mut far = lab.connection.query("SELECT TIMESTAMP '9999-12-31 00:00:00'").unwrap();
    assert!(far.next().unwrap().unwrap_err().to_string().contains("1677 to 2262"));

    lab.run("RESET");
    let given = lab.connection.query_with("SELECT ?", &[batch.column(0).clone().into()]).unwrap();
    assert_eq!(given.into_text().unwrap(), [["1970-01-01 00:00:00.000001999"]]);
}
