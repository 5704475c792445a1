//! Each engine reads, changes and compacts what the other compacted.

use anyhow::{Context, Result, ensure};

use super::lab::{Lab, some_rows};
use super::redefined::require_history;
use super::tables::{MORE_CHANGES, Table};
use super::{Case, case};
use crate::sql::{Sql, directories, same_order};

pub fn cases() -> Result<Vec<Case>> {
    let tables = [
        Table::unpartitioned(),
        Table::partitioned(),
        Table::bucketed(2),
        Table::scalars(),
        Table::insert_only("ORC"),
    ];
    let mut cases =
        Vec::from(tables.map(|table| case(table.kind.clone(), move |lab| hive_reads_skeps(lab, &table))));
    cases.push(case("rebalance", hive_reads_and_changes_a_rebalanced_table));
    cases.push(case("adopt-mapreduce", |lab| skep_takes_over(lab, &Table::bucketed(2), false)));
    cases.push(case("adopt-query-based", |lab| skep_takes_over(lab, &Table::unpartitioned(), true)));
    cases.push(case("hive-takes-over", hive_takes_over));
    Ok(cases)
}

/// Compacts, and fails unless only the compaction's output is left.
pub fn compact(engine: &mut dyn Sql, table: &str, kind: &str) -> Result<()> {
    let dir = engine.location(table)?;
    let before = directories(&dir)?;
    engine.query(&format!("ALTER TABLE {table} COMPACT '{kind}' AND WAIT"))?;
    let after = directories(&dir)?;
    let done = if kind == "minor" {
        after.len() < before.len()
    } else {
        after.iter().all(|name| name.contains("base_"))
    };
    ensure!(done, "a {kind} compaction turned {before:?} into {after:?}");
    Ok(())
}

/// Compacts a table of Skep's whose history needs the old directories, and fails unless they stay beside a new one.
fn compact_keeping_inputs(skep: &mut dyn Sql, table: &str, kind: &str) -> Result<()> {
    let before = skep.directories(table)?;
    skep.query(&format!("ALTER TABLE {table} COMPACT '{kind}' AND WAIT"))?;
    let after = skep.directories(table)?;
    let done = after.len() > before.len() && before.iter().all(|name| after.contains(name));
    ensure!(done, "a {kind} compaction turned {before:?} into {after:?}");
    Ok(())
}

fn hive_reads_skeps(lab: &mut Lab, table: &Table) -> Result<()> {
    let mut pair = lab.pair()?;
    pair.skep.script(&table.create_and_fill(), "t")?;
    let before = some_rows(&mut pair.skep, &table.select_with_ids("t"))?;
    for kind in ["minor", "major"] {
        // An insert-only table's minor compaction leaves one delta, which a major one may leave alone.
        if kind == "major" && !table.has_row_ids() {
            pair.skep.script("INSERT INTO @ SELECT * FROM @ WHERE id < 0;", "t")?;
        }
        if table.has_row_ids() {
            compact(&mut pair.skep, "t", kind)?;
            same_order(&before, &pair.skep.sorted(&table.select_with_ids("t"))?).context(kind)?;
        } else {
            compact_keeping_inputs(&mut pair.skep, "t", kind)?;
        }
        let copy = pair.hand_to_hive(table, "t").context(kind)?;
        if kind == "major" && table.kind == Table::unpartitioned().kind {
            require_history(&pair.hive.location(&copy)?).context("what Hive read")?;
        }
    }
    Ok(())
}

fn hive_reads_and_changes_a_rebalanced_table(lab: &mut Lab) -> Result<()> {
    let (table, mut pair) = (Table::unpartitioned(), lab.pair()?);
    pair.skep.script(&table.create_and_fill(), "t")?;
    let before = some_rows(&mut pair.skep, "SELECT * FROM t")?;
    compact_keeping_inputs(&mut pair.skep, "t", "rebalance")?;
    same_order(&before, &pair.skep.sorted("SELECT * FROM t")?)?;
    let copy = pair.hand_to_hive(&table, "t")?;
    pair.hive.script(MORE_CHANGES, &copy)?;
    pair.skep.script(MORE_CHANGES, "t")?;
    pair.agree("*", &copy, "t")
}

fn skep_takes_over(lab: &mut Lab, table: &Table, query_based: bool) -> Result<()> {
    let mut pair = lab.pair()?;
    pair.hive.query(&format!("SET hive.compactor.crud.query.based={query_based}"))?;
    pair.hive.script(&table.create_and_fill(), "t")?;
    compact(pair.hive, "t", "minor")?;
    pair.hand_to_skep(table, "t").context("after Hive's minor compaction")?;
    pair.hive.query("DELETE FROM t WHERE id % 13 = 0")?;
    // Without the cleaner, Skep also finds the directories that the base superseded.
    pair.hive.query("ALTER TABLE t COMPACT 'major'")?;
    pair.hive.work()?;
    ensure!(directories(&pair.hive.location("t")?)?[0].starts_with("base_"), "Hive wrote no base");
    let adopted = pair.hand_to_skep(table, "t").context("after Hive's major compaction")?;
    pair.hive.script(MORE_CHANGES, "t")?;
    pair.skep.script(MORE_CHANGES, &adopted)?;
    for kind in ["minor", "major"] {
        compact(&mut pair.skep, &adopted, kind)?;
        pair.agree("*", "t", &adopted).context(kind)?;
        pair.hand_to_hive(table, &adopted).context(kind)?;
    }
    Ok(())
}

fn hive_takes_over(lab: &mut Lab) -> Result<()> {
    let (table, mut pair) = (Table::bucketed(2), lab.pair()?);
    pair.skep.script(&table.create_and_fill(), "t")?;
    compact(&mut pair.skep, "t", "minor")?;
    let copy = pair.copy_to_hive(&table, "t")?;
    pair.hive.script(MORE_CHANGES, &copy)?;
    pair.skep.script(MORE_CHANGES, "t")?;
    pair.hand_to_skep(&table, &copy).context("after Hive's changes")?;
    compact(pair.hive, &copy, "major")?;
    pair.agree("*", &copy, "t")?;
    pair.hand_to_skep(&table, &copy).context("after Hive's compaction").map(drop)
}
