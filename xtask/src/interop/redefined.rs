//! Tables whose directories are not what their names suggest, as another engine reads them through Skep's metastore port.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::engines::{ACID, both_give};
use crate::sql::Sql;

const INSERT_ONLY: &str =
    "STORED AS ORC TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')";

/// Skep makes each change, and then it and the `other` engine must give the same rows.
pub fn read_alike(other: &mut dyn Sql, skep: &mut dyn Sql) -> Result<()> {
    renamed_and_recreated(other, skep).context("a renamed table and a recreated one")?;
    for (table, kind) in [("full_days", ACID), ("insert_only_days", INSERT_ONLY)] {
        partition_made_again(other, skep, table, kind)
            .context("a partition that was dropped and made again")?;
    }
    compacted_with_history(other, skep).context("a table with history")
}

/// Fails unless `dir` has both the rows that a major compaction dropped and the events that deleted them.
pub fn require_history(dir: &Path) -> Result<()> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        names.push(entry?.file_name().display().to_string());
    }
    for prefix in ["_history_delta_", "_history_delete_delta_"] {
        ensure!(names.iter().any(|name| name.starts_with(prefix)), "no {prefix} is among {names:?}");
    }
    Ok(())
}

fn renamed_and_recreated(other: &mut dyn Sql, skep: &mut dyn Sql) -> Result<()> {
    let create = format!("CREATE TABLE orders (id int) PARTITIONED BY (p int) {ACID}");
    skep.query(&create)?;
    skep.query("INSERT INTO orders VALUES (1, 1), (2, 1)")?;
    both_give(other, skep, "SELECT * FROM orders", &["1 1", "2 1"])?;
    let first = skep.location("orders")?;

    skep.script("ALTER TABLE orders RENAME TO archive;\nDELETE FROM archive WHERE id = 2;", "")?;
    ensure!(skep.location("archive")? == first, "the rename moved the table");
    skep.query(&create)?;
    skep.query("INSERT INTO orders VALUES (3, 1)")?;
    both_give(other, skep, "SELECT * FROM archive", &["1 1"])?;
    both_give(other, skep, "SELECT * FROM orders", &["3 1"])?;
    let second = skep.location("orders")?;

    skep.query("DROP TABLE orders")?;
    skep.query(&create)?;
    skep.query("INSERT INTO orders VALUES (4, 1)")?;
    ensure!(second.join("p=1").exists(), "the dropped table's files are gone");
    both_give(other, skep, "SELECT * FROM orders", &["4 1"])?;

    skep.query(&format!("CREATE OR REPLACE TABLE orders {ACID} AS SELECT id + 1 AS n FROM orders"))?;
    both_give(other, skep, "SELECT n FROM orders", &["5"])
}

fn partition_made_again(other: &mut dyn Sql, skep: &mut dyn Sql, table: &str, kind: &str) -> Result<()> {
    let select = format!("SELECT * FROM {table}");
    skep.query(&format!("CREATE TABLE {table} (id int) PARTITIONED BY (p int) {kind}"))?;
    skep.script("INSERT INTO @ VALUES (1, 1), (2, 2);\nALTER TABLE @ DROP PARTITION (p = 1);", table)?;
    both_give(other, skep, &select, &["2 2"])?;
    skep.script("INSERT INTO @ VALUES (3, 1)", table)?;
    let dirs = skep.directories(table)?;
    ensure!(dirs.iter().any(|dir| dir == "p=1/delta_0000001_0000001"), "the old rows are not in {dirs:?}");
    both_give(other, skep, &select, &["2 2", "3 1"])?;
    skep.query(&format!("TRUNCATE TABLE {table} PARTITION (p = 2)"))?;
    both_give(other, skep, &select, &["3 1"])
}

fn compacted_with_history(other: &mut dyn Sql, skep: &mut dyn Sql) -> Result<()> {
    let script = format!(
        "CREATE TABLE stock (id int, n int) {ACID};
        INSERT INTO stock VALUES (1, 10), (2, 20), (3, 30);
        DELETE FROM stock WHERE id = 1;
        UPDATE stock SET n = 21 WHERE id = 2;
        ALTER TABLE stock COMPACT 'major' AND WAIT;"
    );
    skep.script(&script, "")?;
    require_history(&skep.location("stock")?)?;
    both_give(other, skep, "SELECT * FROM stock", &["2 21", "3 30"])
}
