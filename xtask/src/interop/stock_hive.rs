//! Skep on a Hive 4.1 that is laid out as distributions have it: managed and external tables have separate
//! warehouses, the default transformer keeps them apart, and the metastore's own threads queue and clean compactions.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::engines::{ACID, Engines};
use super::hive_metastore::HiveMetastore;
use super::lab::Lab;
use crate::cache::checkout;
use crate::process::{eventually, output};
use crate::sql::{Sql, directories, refuses};

/// The initiator looks every second, and not every five minutes.
const SETTINGS: &str =
    "hive.metastore.warehouse.external.dir=@DIR@/external\nhive.compactor.check.interval=1s";
/// Keeps the initiator away, since on a local disk Hadoop fails if the cleaner removes a directory that it is listing.
const UNCOMPACTED: &str = "'transactional'='true', 'no_auto_compaction'='true'";

pub fn run(lab: &mut Lab) -> Result<()> {
    lab.stop_hive();
    let binary = lab.binary()?;
    let (metastore, hive) = HiveMetastore::start(&lab.dir, SETTINGS)?;
    let home = hive.dir.clone();
    let engines = &mut Engines::beside(hive, &binary, &lab.dir, &[&metastore.option()])?;
    let skep = |subcommand: &str| {
        let mut command = binary.command(subcommand);
        command.arg(metastore.option()).current_dir(&lab.dir);
        command
    };
    tour(engines, &skep).context("the tour")?;
    locations(engines, &home).context("locations")?;
    plain_tables(engines, &home).context("plain tables")?;
    background_compaction(engines, &skep).context("compacting")?;
    materialized_view(engines, &skep).context("a materialized view")
}

/// Waits until Hive's cleaner has left only a base in `dir`.
fn await_only_base(dir: &Path) -> Result<()> {
    eventually(|| {
        let left = directories(dir)?;
        ensure!(left.len() == 1 && left[0].starts_with("base_"), "Hive's cleaner left {left:?}");
        Ok(())
    })
}

fn tour(engines: &mut Engines, skep: &dyn Fn(&str) -> Command) -> Result<()> {
    let printed = output(skep("sql").arg("-f").arg(checkout().join("examples/tour.sql")))?;
    ensure!(printed.contains("/warehouse/tour.db/emp/base_"), "the tour printed {printed}");
    await_only_base(&engines.skep.location("tour.emp")?)?;
    engines.expect("SELECT * FROM tour.emp", &["1 Jerry 5500", "3 Kate 6500", "4 Allen 4500"])
}

fn expect_location(engines: &mut Engines, table: &str, expected: &Path) -> Result<()> {
    for found in [engines.hive.location(table)?, engines.skep.location(table)?] {
        ensure!(found == expected, "{table} is at {}, and not at {}", found.display(), expected.display());
    }
    Ok(())
}

fn locations(engines: &mut Engines, home: &Path) -> Result<()> {
    let create_own = format!("CREATE DATABASE own MANAGEDLOCATION '{}/elsewhere'", home.display());
    engines.hive.query(&create_own)?;
    let script = format!(
        "CREATE DATABASE shop;
        ALTER DATABASE shop SET DBPROPERTIES ('owner' = 'sales');
        CREATE TABLE top (n int) {ACID};
        CREATE TABLE own.t (n int) {ACID};
        CREATE TABLE shop.log (n int) TBLPROPERTIES ({UNCOMPACTED}, 'transactional_properties'='insert_only');
        INSERT INTO shop.log VALUES (1);
        CREATE TABLE shop.first STORED AS ORC TBLPROPERTIES ({UNCOMPACTED}) AS SELECT * FROM shop.log;
        ALTER TABLE shop.first RENAME TO shop.copy;
        CREATE EXTERNAL TABLE shop.outside (n int) CLUSTERED BY (n) INTO 2 BUCKETS;"
    );
    engines.skep.script(&script, "")?;
    for (table, dir) in [
        ("top", "warehouse/top"),
        ("own.t", "elsewhere/t"),
        ("shop.log", "warehouse/shop.db/log"),
        ("shop.copy", "warehouse/shop.db/copy"),
        ("shop.outside", "external/shop.db/outside"),
    ] {
        expect_location(engines, table, &home.join(dir))?;
    }
    engines.expect("SELECT * FROM shop.log", &["1"])?;
    engines.expect("SELECT * FROM shop.copy", &["1"])?;
    let definition = engines.skep.query("SHOW CREATE TABLE shop.outside")?.concat();
    ensure!(definition.contains("INTO 2 BUCKETS"), "the transformer hid the buckets: {definition}");

    // What lies where Hive would put a table neither becomes its rows nor goes with its failure.
    let stray = home.join("warehouse/shop.db/taken/000000_0");
    fs::create_dir(home.join("warehouse/shop.db/taken"))?;
    fs::write(&stray, "left behind")?;
    for definition in [format!("(n int) {ACID}"), format!("{ACID} AS SELECT 1 AS n")] {
        refuses(engines.skep.query(&format!("CREATE TABLE shop.taken {definition}")), "already holds files")?;
    }
    ensure!(stray.exists(), "a file that was no table's is gone");
    Ok(())
}

/// The transformer makes these external, and has them keep their files to themselves all the same.
fn plain_tables(engines: &mut Engines, home: &Path) -> Result<()> {
    let script = "CREATE TABLE shop.a (n int) PARTITIONED BY (p int) STORED AS ORC;
        INSERT INTO shop.a VALUES (1, 1), (2, 2), (3, 3);
        INSERT OVERWRITE TABLE shop.a PARTITION (p = 2) VALUES (20);
        ALTER TABLE shop.a DROP PARTITION (p = 3);
        ALTER TABLE shop.a RENAME TO shop.b;
        CREATE TABLE shop.c STORED AS ORC AS SELECT n FROM shop.b;
        ALTER TABLE shop.c CHANGE COLUMN n m int;";
    engines.skep.script(script, "")?;
    let dir = home.join("external/shop.db");
    expect_location(engines, "shop.b", &dir.join("b"))?;
    expect_location(engines, "shop.c", &dir.join("c"))?;
    engines.expect("SELECT * FROM shop.b", &["1 1", "20 2"])?;
    engines.expect("SELECT m FROM shop.c", &["1", "20"])?;
    ensure!(!dir.join("a").exists() && !dir.join("b/p=3").exists(), "a rename or a drop left files");
    engines.skep.script("TRUNCATE TABLE shop.c;\nINSERT INTO shop.c VALUES (4);\nDROP TABLE shop.b;", "")?;
    engines.expect("SELECT * FROM shop.c", &["4"])?;
    ensure!(!dir.join("b").exists(), "a dropped table's files are still there");
    Ok(())
}

/// Hive's initiator notices Skep's deltas, Skep does the job, and Hive's cleaner removes the deltas.
fn background_compaction(engines: &mut Engines, skep: &dyn Fn(&str) -> Command) -> Result<()> {
    // Hive's initiator asks for a compaction once there are more than ten.
    (1..=11).try_for_each(|n| engines.skep.query(&format!("INSERT INTO top VALUES ({n})")).map(drop))?;
    eventually(|| {
        // It looks only at tables with a commit in its last interval, and can miss one.
        engines.skep.query("INSERT INTO top VALUES (0)")?;
        let jobs = engines.skep.query("SHOW COMPACTIONS")?;
        let is_queued = |job: &String| job.contains("\ttop\t") && job.contains("\tinitiated\t");
        ensure!(jobs.iter().any(is_queued), "Hive's initiator queued only {jobs:#?}");
        Ok(())
    })?;
    output(&mut skep("compact"))?;
    await_only_base(&engines.skep.location("top")?)?;
    engines.expect("SELECT sum(n) FROM top", &["66"])
}

fn materialized_view(engines: &mut Engines, skep: &dyn Fn(&str) -> Command) -> Result<()> {
    engines.hive.query("CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM top")?;
    // Hive must see that the view is now out of date, and not answer from it.
    engines.skep.query("INSERT INTO top VALUES (34)")?;
    engines.expect("SELECT sum(n) FROM top", &["100"])?;
    let checked = skep("check").output()?;
    let said = String::from_utf8_lossy(&checked.stderr);
    let has_seen_both = said.contains("default.total: skipped") && said.contains("default.top: ok");
    ensure!(checked.status.success() && has_seen_both, "skep check said {said}");
    Ok(())
}
