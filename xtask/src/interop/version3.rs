//! Skep as a client of Hive 3.1's metastore, beside Hive 3.1 on local MapReduce, and as the metastore of that Hive.

use std::process::Command;

use anyhow::{Result, ensure};

use super::beside_hive::{INSERT, OVERWRITE, UPDATE, Version, run};
use super::engines::{ACID, Engines};
use super::hive_metastore::HiveMetastore;
use super::lab::Lab;
use super::{Case, case, times};
use crate::hive::Hive;
use crate::process::output;
use crate::server::Server;
use crate::sql::{Sql, refuses};

/// Few cases, since Hive takes long to start.
pub fn cases() -> Result<Vec<Case>> {
    Ok(vec![
        case("beside", |lab| run(lab, &HIVE3)),
        case("times", exchange_times),
        case("metastore-port", as_guest),
    ])
}

fn exchange_times(lab: &mut Lab) -> Result<()> {
    lab.stop_hive();
    let (metastore, hive) = HiveMetastore::start_version3(&lab.dir)?;
    let mut engines = Engines::beside(hive, &lab.binary()?, &lab.dir, &[&metastore.option()])?;
    times::with_hive3(&mut engines.hive, &mut engines.skep, &lab.dir)
}

/// If a table changes before Hive 3.1.3 has its lock for an update or an overwrite, it plans the statement again and
/// forgets the write id. Only a write conflict then keeps it from acknowledging rows that nobody can see.
const HIVE3: Version = Version {
    start: HiveMetastore::start_version3,
    compact,
    wait,
    races: [([INSERT, INSERT], &[INSERT, UPDATE, OVERWRITE]), ([INSERT, UPDATE], &[UPDATE])],
    settings: &["hive.txn.xlock.iow=true"],
};

/// Hive 3 could not read Skep's compactions, so the job is left to Hive.
fn compact(engines: &mut Engines, worker: &mut Command) -> Result<()> {
    let quoted =
        r#"ALTER TABLE t PARTITION (p = 1) COMPACT 'major' WITH OVERWRITE TBLPROPERTIES ('a'="it's")"#;
    refuses(engines.skep.query(quoted), "Hive 3 cannot store")?;
    engines.skep.query("ALTER TABLE t PARTITION (p = 1) COMPACT 'major'")?;
    output(worker)?;
    let jobs = engines.skep.query("SHOW COMPACTIONS")?;
    ensure!(jobs.concat().contains("initiated"), "the jobs are {jobs:#?}");
    engines.hive.work()?;
    engines.hive.clean()?;
    let mut left = engines.skep.directories("t")?;
    left.retain(|dir| dir.starts_with("p=1/"));
    ensure!(left.len() == 1 && left[0].starts_with("p=1/base_"), "Hive's compactor left {left:?}");
    engines.skep.query("UPDATE t SET n = n + 1 WHERE id = 2")?;
    engines.expect("SELECT * FROM t", &["2 23 1", "3 33 2", "5 50 3", "6 60 1"])
}

/// Hive 3 judges conflicts from before its wait, so its update then loses.
fn wait(engines: &mut Engines) -> Result<()> {
    let set_up = format!(
        "CREATE TABLE w (n int) {ACID};\nINSERT INTO w VALUES (1);\nBEGIN;\nUPDATE w SET n = n + 10;"
    );
    engines.skep.script(&set_up, "")?;
    refuses(engines.hive_waits_for_commit("w", "UPDATE w SET n = n * 2"), "write conflict")?;
    engines.expect("SELECT * FROM w", &["11"])?;
    engines.skep.script("BEGIN;\nTRUNCATE TABLE w;", "")?;
    engines.hive_waits_for_commit("w", "INSERT INTO w VALUES (22)")?;
    engines.expect("SELECT * FROM w", &["22"])
}

/// Hive 3 declares less than Hive 4 does, and must still be given transactional tables.
fn as_guest(lab: &mut Lab) -> Result<()> {
    lab.stop_hive();
    let binary = lab.binary()?;
    let server = Server::start(&binary, &lab.dir, &[])?;
    let settings = format!("hive.metastore.uris=thrift://127.0.0.1:{}", server.metastore_port);
    let hive = Hive::start_version3(&lab.dir, &settings)?;
    let mut engines = Engines::beside(hive, &binary, &lab.dir, &[])?;
    // Hive 3 cannot read Skep's default codec.
    let create = "CREATE TABLE t (n int) PARTITIONED BY (p int) STORED AS ORC \
        TBLPROPERTIES ('transactional'='true', 'orc.compress'='ZLIB')";
    engines.hive.query(create)?;
    engines.skep.query("INSERT INTO t VALUES (1, 1), (2, 2)")?;
    engines.hive.script("INSERT INTO t PARTITION (p = 3) VALUES (3);\nDELETE FROM t WHERE n = 1;", "")?;
    engines.expect("SELECT * FROM t", &["2 2", "3 3"])?;
    engines.skep.script("ALTER TABLE t DROP PARTITION (p = 2);\nINSERT INTO t VALUES (4, 2);", "")?;
    engines.expect("SELECT * FROM t", &["3 3", "4 2"])?;
    engines.hive.query("DROP TABLE t")?;
    engines.expect("SHOW TABLES", &[])
}
