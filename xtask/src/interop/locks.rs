//! Hive and Skep, each with DummyTxnManager, contend for one table through a real ZooKeeper.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::lab::Lab;
use super::{Case, case};
use crate::sql::Sql;

const READ: &str = "SELECT * FROM t WHERE p = 1";
const WRITE: &str = "INSERT INTO t PARTITION (p = 1) VALUES (1)";
const WRITE_OTHER: &str = "INSERT INTO t PARTITION (p = 2) VALUES (2)";
const ALTER: &str = "ALTER TABLE t CHANGE n n int";

pub fn cases() -> Result<Vec<Case>> {
    Ok(vec![
        case("hive-holds", |lab| contend(lab, |hive, skep| excludes(hive, skep))),
        case("skep-holds", |lab| contend(lab, |hive, skep| excludes(skep, hive))),
        case("skep-waits", |lab| contend(lab, waiter_goes_on_when_hive_unlocks)),
    ])
}

fn contend(lab: &mut Lab, check: fn(&mut dyn Sql, &mut (dyn Sql + Send)) -> Result<()>) -> Result<()> {
    let (address, database) = (lab.zookeeper()?, lab.database());
    let set_up = format!(
        "SET hive.txn.manager=org.apache.hadoop.hive.ql.lockmgr.DummyTxnManager;
        SET hive.zookeeper.quorum={address};
        SET hive.lock.numretries=1;
        SET hive.lock.sleep.between.retries=1s;
        CREATE DATABASE @;
        USE @;
        CREATE TABLE t (n int) PARTITIONED BY (p int);
        ALTER TABLE t ADD PARTITION (p = 1) PARTITION (p = 2);"
    );
    let (mut skep, hive) = (lab.binary()?.connect(&lab.dir)?, lab.hive()?);
    hive.script(&set_up, &database)?;
    skep.script(&set_up, &database)?;
    check(hive, &mut skep)
}

fn excludes(holder: &mut dyn Sql, other: &mut dyn Sql) -> Result<()> {
    for (object, mode, allowed, refused) in [
        ("t", "EXCLUSIVE", &[][..], &[READ, WRITE][..]),
        ("t", "SHARED", &[READ], &[ALTER]),
        ("t PARTITION (p = 1)", "EXCLUSIVE", &[WRITE_OTHER], &[READ, WRITE]),
        ("t PARTITION (p = 1)", "SHARED", &[READ], &[WRITE]),
    ] {
        let lock = format!("LOCK TABLE {object} {mode}");
        holder.query(&lock)?;
        let shown = other.query(&format!("SHOW LOCKS {object}"))?;
        ensure!(shown.concat().contains(mode), "after {lock}, the other's SHOW LOCKS gives {shown:?}");
        allowed.iter().try_for_each(|sql| other.query(sql).map(drop)).context(lock.clone())?;
        for sql in refused {
            let error = other.query(sql).err().with_context(|| format!("{sql} ran despite {lock}"))?;
            ensure!(
                error.root_cause().to_string().to_lowercase().contains("lock"),
                "after {lock}: {error:#}"
            );
        }
        holder.query(&format!("UNLOCK TABLE {object}"))?;
        refused.iter().try_for_each(|sql| other.query(sql).map(drop)).context("after UNLOCK")?;
    }
    Ok(())
}

fn waiter_goes_on_when_hive_unlocks(hive: &mut dyn Sql, skep: &mut (dyn Sql + Send)) -> Result<()> {
    hive.query("LOCK TABLE t EXCLUSIVE")?;
    skep.query("SET hive.lock.numretries=100")?;
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| skep.query("INSERT INTO t PARTITION (p = 1) VALUES (7)"));
        std::thread::sleep(Duration::from_secs(3));
        ensure!(!waiter.is_finished(), "Skep did not wait for Hive's lock");
        hive.query("UNLOCK TABLE t")?;
        waiter.join().expect("the waiter does not panic")
    })?;
    ensure!(skep.query(READ)? == ["7\t1"], "the insert that waited is missing");
    Ok(())
}
