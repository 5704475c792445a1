//! Bloom filters. A filter that hashes differently from its reader loses rows without an error.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::lab::{Lab, some_rows};
use super::tables::Table;
use super::{Case, case};
use crate::sql::{Sql, data_files, same_order};

const COLUMNS: &str = "(i int, bi bigint, f float, d double, de decimal(12,3), s string, v varchar(20), c char(8), \
    b binary, dt date, ts timestamp)";

/// One stripe of three row groups.
const INSERT: &str = "
    INSERT INTO @ SELECT n, n * 3000000007, CAST(n / 4 AS float), n / 8, n * 0.25, concat('é', n), concat('v', n),
        concat('c', n), CAST(concat('b', n) AS binary), date_add('1950-01-01', n),
        CAST(concat(date_add('1950-01-01', n), ' 01:02:03.456') AS timestamp)
    FROM numbers ORDER BY n LIMIT 25000;";

/// Each finds the row of 12,345.
const LOOKUPS: [&str; 10] = [
    "i = 12345",
    "bi = 37035000086415",
    "f = 3086.25",
    "d = 1543.125",
    "de = 3086.25",
    "s = 'é12345'",
    "v = 'v12345'",
    "c = 'c12345'",
    "dt = DATE '1983-10-20'",
    "ts = TIMESTAMP '1983-10-20 01:02:03.456'",
];

pub fn cases() -> Result<Vec<Case>> {
    Ok(vec![case("every-type", filters_are_hives)])
}

fn filters_are_hives(lab: &mut Lab) -> Result<()> {
    let table =
        Table::acid("", COLUMNS, INSERT).with("orc.bloom.filter.columns", "i,bi,f,d,de,s,v,c,b,dt,ts");
    let (table, mut pair) = (table.with("orc.bloom.filter.fpp", "0.02"), lab.pair()?);
    pair.both(&table.create_and_fill(), "t")?;
    let (in_hive, in_skep) = (pair.hand_to_hive(&table, "t")?, pair.hand_to_skep(&table, "t")?);
    pair.hive.script("SET hive.optimize.index.filter=true;\nSET hive.fetch.task.conversion=none;", "")?;
    for lookup in LOOKUPS {
        for (engine, name) in [(&mut *pair.hive as &mut dyn Sql, &in_hive), (&mut pair.skep, &in_skep)] {
            same_order(
                &["12345".to_owned()],
                &some_rows(engine, &format!("SELECT i FROM {name} WHERE {lookup}"))?,
            )?;
        }
    }
    // The lookups would also pass if Hive ignored the filters, so compare them bit for bit.
    let (hives, skeps) = (only_file(pair.hive)?, only_file(&mut pair.skep)?);
    let expected = pair.hive.act("blooms", hives)?;
    ensure!(expected.len() == 11 * 3, "Hive wrote {} filters", expected.len());
    same_order(&expected, &pair.hive.act("blooms", skeps)?)
        .context("type, row group, bytes and digest of a filter")
}

fn only_file(engine: &mut dyn Sql) -> Result<PathBuf> {
    let dir = engine.location("t")?;
    let files = data_files(&dir)?;
    ensure!(files.len() == 1, "more than one file: {files:?}");
    Ok(dir.join(&files[0]))
}
