//! Hive and Skep run the same statements. They must end with the same rows, and read each other's files.

use anyhow::{Context, Result, ensure};

use super::lab::{Lab, Pair};
use super::tables::Table;
use super::{Case, case};
use crate::process::output;
use crate::python;
use crate::sql::{Sql, data_files, same_order};

/// The bucket's number within a row id.
const BUCKET: &str = "ROW__ID.bucketid DIV 65536 % 4096";

/// Each type that can be a bucket column, and the value of `n` in it. `binary` is missing because Hive's
/// version 2 hash of it takes in stale bytes of a reused buffer, and so depends on the rows before.
const KEYS: [(&str, &str); 13] = [
    ("boolean", "n % 2 = 0"),
    ("tinyint", "n - 20"),
    ("smallint", "n * 700 - 9000"),
    ("int", "n * 1000003 - 7000000"),
    ("bigint", "n * 300000000007 - 900000000000"),
    ("float", "n * 1.25 - 9"),
    ("double", "n * 12.34 - 99"),
    ("decimal(30,4)", "n * 1234567890123456789.5 - 2469135780246913579"),
    ("string", "concat('é', repeat('x', n))"),
    ("varchar(50)", "concat('蜂', n)"),
    ("char(10)", "concat('c', n)"),
    ("date", "date_add('1969-01-01', n * 77)"),
    ("timestamp", "concat(1950 + n, '-02-03 04:05:06.', n)"),
];

pub fn cases() -> Result<Vec<Case>> {
    let mut tables =
        vec![Table::unpartitioned(), Table::partitioned(), Table::bucketed(1), Table::bucketed(2)];
    tables.extend([Table::scalars(), Table::nested()]);
    tables.extend(["NONE", "ZLIB", "SNAPPY", "LZO", "LZ4", "ZSTD"].map(Table::compressed));
    tables.extend(["ORC", "PARQUET", "TEXTFILE"].map(Table::insert_only));
    let mut cases: Vec<_> = tables
        .into_iter()
        .map(|table| case(table.kind.clone(), move |lab| round_trip(lab, &table)))
        .collect();
    cases.extend(
        [1, 2].map(|version| {
            case(format!("hash-v{version}"), move |lab| every_type_hashes_alike(lab, version))
        }),
    );
    cases.push(case("nanoseconds", nanoseconds_survive_an_update_and_a_compaction));
    cases.push(case("awkward-times", hive_reads_times_that_it_cannot_write));
    cases.push(case("parquet-times", super::times::parquet_with_hive4));
    Ok(cases)
}

/// With the version 1 hash, two of Hive 4.1's reducers can claim one file name, and a bucket's rows are lost.
fn pair_for<'a>(lab: &'a mut Lab, table: &Table) -> Result<Pair<'a>> {
    let pair = lab.pair()?;
    if table.properties.contains("'bucketing_version'='1'") {
        pair.hive.query("SET hive.exec.reducers.max=1")?;
    }
    Ok(pair)
}

fn round_trip(lab: &mut Lab, table: &Table) -> Result<()> {
    let mut pair = pair_for(lab, table)?;
    pair.both(&table.create_and_fill(), "t")?;
    pair.hand_to_hive(table, "t")?;
    pair.hand_to_skep(table, "t")?;
    let is_bucketed = table.shape.contains("CLUSTERED BY");
    pair.agree(&if is_bucketed { format!("*, {BUCKET}") } else { "*".to_owned() }, "t", "t")?;
    if table.shape.ends_with("ORC") { other_readers_open(&mut pair) } else { Ok(()) }
}

fn other_readers_open(pair: &mut Pair) -> Result<()> {
    let dir = pair.skep.location("t")?;
    let mut open = python::script(&python::environment("readers")?, "open_orc.py");
    let stored: usize = output(open.current_dir(&dir).args(data_files(&dir)?))?.trim().parse()?;
    let live: usize = pair.skep.query("SELECT count(*) FROM t")?.concat().parse()?;
    ensure!(stored >= live, "pyorc and pyarrow found {stored} rows in a table of {live}");
    Ok(())
}

/// A row has one key column that is not null, so a row in the wrong bucket names the type at fault.
fn every_type_hashes_alike(lab: &mut Lab, version: u8) -> Result<()> {
    let each = |text: fn(usize, &str, &str) -> String| {
        KEYS.iter().enumerate().map(|(at, (ty, value))| text(at, ty, value)).collect::<Vec<_>>().join(", ")
    };
    let columns = format!(
        "(key_type string, n int, {}) CLUSTERED BY ({}) INTO 7 BUCKETS",
        each(|at, ty, _| format!("k{at} {ty}")),
        each(|at, _, _| format!("k{at}"))
    );
    let insert = format!(
        "INSERT INTO @ SELECT array({})[k], n, {} FROM (SELECT n % 30 AS n, CAST(n DIV 30 AS int) AS k FROM numbers WHERE n < {}) s;",
        each(|_, ty, _| format!("'{ty}'")),
        each(|at, ty, value| format!("IF(k = {at}, CAST({value} AS {ty}), NULL)")),
        30 * KEYS.len()
    );
    let table = Table::acid("hashes", &columns, "").with("bucketing_version", &version.to_string());
    let mut pair = pair_for(lab, &table)?;
    pair.both(&(table.create_and_fill() + &insert), "t")?;
    pair.agree(&format!("key_type, n, {BUCKET}"), "t", "t")
}

fn nanoseconds_survive_an_update_and_a_compaction(lab: &mut Lab) -> Result<()> {
    let insert =
        "INSERT INTO @ VALUES (1, '9999-12-31 23:59:59.999999999'), (2, '1900-01-01 00:00:00.000000001');";
    let (table, mut pair) = (Table::acid("nanoseconds", "(id int, ts timestamp)", insert), lab.pair()?);
    pair.hive.script(&table.create_and_fill(), "t")?;
    let written = pair.hive.location("t")?;
    let adopted = pair.adopt(&table, &written)?;
    pair.skep
        .script("UPDATE @ SET id = 3 WHERE id = 1;\nALTER TABLE @ COMPACT 'major' AND WAIT;", &adopted)?;
    let copy = pair.copy_to_hive(&table, &adopted)?;
    let expected = ["2\t1900-01-01 00:00:00.000000001", "3\t9999-12-31 23:59:59.999999999"].map(String::from);
    same_order(&expected, &pair.hive.sorted(&format!("SELECT * FROM {copy}"))?)
}

/// The last second of 1969, and the ten days that the hybrid calendar lacks.
fn hive_reads_times_that_it_cannot_write(lab: &mut Lab) -> Result<()> {
    let insert = "INSERT INTO @ VALUES ('1582-10-10', '1969-12-31 23:59:59.5'), ('1970-01-01', '1582-10-10 00:00:00');";
    let (table, mut pair) = (Table::acid("times", "(dt date, ts timestamp)", insert), lab.pair()?);
    pair.skep.script(&table.create_and_fill(), "t")?;
    let expected = ["1582-10-10\t1969-12-31 23:59:59.5", "1970-01-01\t1582-10-10 00:00:00"].map(String::from);
    same_order(&expected, &pair.skep.sorted("SELECT * FROM t")?).context("Skep on its own files")?;
    pair.hand_to_hive(&table, "t").map(drop)
}
