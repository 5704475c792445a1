//! ACID version 1, which Hive 2.3 writes and Hive 4 cannot read: Skep carries such a table across.

use anyhow::{Context, Result, ensure};

use super::compaction::compact;
use super::lab::{EVERY_WRITE, Lab, some_rows};
use super::tables::Table;
use super::{Case, case};
use crate::hive::Hive;
use crate::sql::{Sql, directories, same_order, sorted};

const SCRIPT: &str = "
    INSERT INTO @ VALUES (1, 'one', '1500-03-01'), (2, 'two', '2001-02-03'), (3, 'three', NULL), (4, NULL, NULL), (5, 'five', NULL);
    INSERT INTO @ VALUES (6, 'six', NULL), (7, 'seven', '1969-12-31');
    UPDATE @ SET name = 'updated' WHERE id IN (2, 3, 6);
    DELETE FROM @ WHERE id IN (3, 5);
    UPDATE @ SET name = 'again' WHERE id = 2;";

pub fn cases() -> Result<Vec<Case>> {
    Ok(vec![case("upgrade", upgrade)])
}

fn upgrade(lab: &mut Lab) -> Result<()> {
    let table = Table::acid("", "(id int, name string, day date) CLUSTERED BY (id) INTO 2 BUCKETS", SCRIPT);
    lab.stop_hive();
    let mut old = Hive::start_version2(&lab.dir.join("hive2"))?;
    old.script(&table.create_and_fill(), "t")?;
    let (mut expected, dir) = (some_rows(&mut old, "SELECT * FROM t")?, lab.dir.join("hive2/warehouse/t"));
    drop(old);
    let names = directories(&dir)?;
    ensure!(
        names.len() == 5 && names.iter().all(|name| name.starts_with("delta_")),
        "not version 1: {names:?}"
    );

    let (table, mut pair) = (table.with("bucketing_version", "1"), lab.pair()?);
    same_order(&expected, &sorted(pair.binary.scan(&dir, &EVERY_WRITE)?)).context("skep scan")?;
    let name = pair.adopt(&table, &dir)?;
    let (select, delete) = (format!("SELECT * FROM {name}"), format!("DELETE FROM {name} WHERE id = 7"));
    same_order(&expected, &pair.skep.sorted(&select)?).context("the adopted table")?;
    let refusal = pair.skep.query(&delete).err().context("a version 1 table was changed")?;
    ensure!(format!("{refusal:#}").contains("major"), "the refusal does not name the remedy: {refusal:#}");

    compact(&mut pair.skep, &name, "major")?;
    pair.skep.query(&delete)?;
    expected.retain(|row| !row.starts_with("7\t"));
    same_order(&expected, &pair.skep.sorted(&select)?).context("the upgraded table")?;
    pair.hand_to_hive(&table, &name).map(drop)
}
