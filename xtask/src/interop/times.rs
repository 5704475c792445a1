//! Dates, timestamps and decimals in plain files, which each version of Hive writes in a way of its own.

use std::path::Path;

use anyhow::{Context, Result};

use super::lab::Lab;
use crate::sql::{Sql, same_order};

const COLUMNS: &str = "(n int, dt date, ts timestamp, money decimal(7,2))";
/// As each engine prints them. The first three need neither nanoseconds nor a late year.
const ROWS: [[&str; 4]; 6] = [
    ["1", "0001-01-03", "0001-01-03 10:00:00", "-12345.67"],
    ["2", "1500-06-30", "1500-06-30 23:59:59.5", "0.01"],
    ["3", "1899-07-04", "1899-07-04 09:15:00", "1.25"],
    ["4", "2023-07-04", "2023-07-04 09:15:00.123456789", "99999.99"],
    ["5", "2023-12-31", "2023-12-31 23:30:00", "7.75"],
    ["6", "9999-07-31", "9999-07-31 12:00:00.999999999", "2.25"],
];

/// Has `writer` put some of the rows in `table`, and `reader` find them there.
fn pass(writer: &mut dyn Sql, reader: &mut dyn Sql, table: &str, rows: &[[&str; 4]]) -> Result<()> {
    let values = Vec::from_iter(rows.iter().map(|row| format!("('{}')", row.join("', '"))));
    writer.query(&format!("INSERT OVERWRITE TABLE {table} VALUES {}", values.join(", ")))?;
    let expected = Vec::from_iter(rows.iter().map(|row| row.join("\t")));
    same_order(&expected, &reader.sorted(&format!("SELECT * FROM {table}"))?)
}

fn create(table: &str, format: &str, dir: &Path) -> String {
    format!("CREATE EXTERNAL TABLE {table} {COLUMNS} STORED AS {format} LOCATION '{}/{table}'", dir.display())
}

/// Hive 4 in a zone with daylight saving time, and each of the three types in which Skep writes timestamps.
pub fn parquet_with_hive4(lab: &mut Lab) -> Result<()> {
    let pair = &mut lab.pair()?;
    let create = create("times", "PARQUET", &pair.dir);
    pair.hive.query(&create)?;
    pair.skep.query(&create)?;
    pair.hive.act("zone", "America/Los_Angeles")?;
    let mut exchange = || {
        pass(pair.hive, &mut pair.skep, "times", &ROWS).context("from Hive")?;
        for conversion in ["none", "more"] {
            pair.hive.query(&format!("SET hive.fetch.task.conversion={conversion}"))?;
            for rows in [&ROWS[..3], &ROWS[2..5], &ROWS[..]] {
                pass(&mut pair.skep, pair.hive, "times", rows).context("from Skep")?;
            }
        }
        Ok(())
    };
    let outcome = exchange();
    pair.hive.act("zone", "UTC")?;
    outcome
}

/// Hive 3.1, which marks no calendar, and Skep as a client of its metastore.
pub fn with_hive3(hive: &mut dyn Sql, skep: &mut dyn Sql, dir: &Path) -> Result<()> {
    for format in ["orc", "parquet"] {
        let table = format!("times_{format}");
        hive.query(&create(&table, format, dir))?;
        pass(hive, skep, &table, &ROWS).with_context(|| format!("{format} from Hive"))?;
        pass(skep, hive, &table, &ROWS[..3]).with_context(|| format!("{format} from Skep"))?;
    }
    Ok(())
}
