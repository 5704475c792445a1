//! Executors that die, or stall and wake, while they are writing.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Pair, connect};
use crate::cluster::Cluster;
use crate::interop::engines::ACID;
use crate::interop::lab::Lab;
use crate::process::{Refusal, eventually, output};
use crate::sql::{Sql, same_order};

const DIGEST: &str = "SELECT count(*), count(DISTINCT ROW__ID), sum(id), sum(n), sum(crc32(s)) FROM t";
const INSERT: &str = "INSERT INTO t SELECT id, 0, sha2(s, 256) FROM source";
const UPDATE: &str = "UPDATE t SET n = n + 1, s = sha2(s, 256) WHERE id % 3 = 0";
const COMPACT: &str = "ALTER TABLE t COMPACT 'major' AND WAIT";

/// Each row of `source` goes to a random group. A mix of two draws would lose some rows and double others.
const DRAW: &str = "INSERT INTO drawn SELECT id, sha2(max(s), 256)
    FROM (SELECT id, s, CAST(rand() * 1000 AS int) AS lot FROM source) r GROUP BY id, lot";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    OneKilled,
    BothKilled,
    /// One is stopped, and wakes after the statement has ended.
    OneStalled,
}

/// The hidden entries of `dir`, other than the table's history.
fn hidden(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_hidden = |name: &str| name.starts_with('_') && !name.starts_with("_history_");
    let entries =
        fs::read_dir(dir)?.flatten().filter(|entry| is_hidden(&entry.file_name().to_string_lossy()));
    Ok(entries.map(|entry| entry.path()).collect())
}

/// Whether an executor has begun to write in a hidden directory of `table` that is not `old`.
fn is_writing(table: &Path, old: &[PathBuf]) -> Result<bool> {
    let is_used = |dir: &PathBuf| fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some());
    Ok(hidden(table)?.iter().any(|dir| !old.contains(dir) && is_used(dir)))
}

pub fn run(lab: &mut Lab) -> Result<()> {
    lab.stop_hive();
    let (skep, dir) = (lab.binary()?, lab.dir.join("many"));
    let mut cluster = Cluster::start(&skep, &lab.dir, &[])?;
    let mut pair = Pair::new(skep.connect(&lab.dir.join("one"))?, connect(&skep, &cluster, &dir)?);
    let (rounds, rows) =
        if std::env::var_os("SKEP_TEST_FULL").is_some() { (4, 400_000) } else { (1, 10_000) };
    pair.script(
        &format!(
            "CREATE TABLE source (id int, s string) {ACID};\nCREATE TABLE t (id int, n int, s string) {ACID}"
        ),
        "",
    )?;
    for part in 0..4 {
        pair.query(&format!(
            "INSERT INTO source SELECT value * 4 + {part}, concat('row ', value) FROM range({rows})"
        ))?;
    }
    let (table, mut struck, mut finished) = (pair.many.location("t")?, 0, 0);
    let plan = [
        (INSERT, Fate::OneKilled),
        (UPDATE, Fate::OneKilled),
        (COMPACT, Fate::BothKilled),
        (INSERT, Fate::OneStalled),
    ];
    for (sql, fate) in plan.repeat(rounds) {
        let old = hidden(&table)?;
        let outcome = std::thread::scope(|scope| {
            let statement = scope.spawn(|| pair.many.query(sql));
            while !statement.is_finished() && !is_writing(&table, &old)? {
                std::thread::sleep(Duration::from_millis(1));
            }
            struck += usize::from(!statement.is_finished());
            match fate {
                Fate::OneKilled => drop(cluster.executors.remove(0)),
                Fate::BothKilled => cluster.executors.clear(),
                Fate::OneStalled => cluster.executors[0].signal("STOP")?,
            }
            while cluster.executors.len() < 2 {
                cluster.add_executor()?;
            }
            Ok::<_, anyhow::Error>(statement.join().expect("a query does not panic"))
        })?;
        if fate == Fate::OneStalled {
            // It finishes what it can of its old tasks before it ends.
            let mut stalled = cluster.executors.remove(0);
            stalled.signal("CONT").and_then(|()| stalled.signal("TERM"))?;
            _ = eventually(|| stalled.has_ended().then_some(()).context("it is still running"));
            cluster.add_executor()?;
        }
        match outcome {
            Ok(_) => finished += pair.one.query(sql).map(|_| 1)?,
            Err(error) => println!("  aborted: {}", error.downcast::<Refusal>()?),
        }
        pair.query(DIGEST).with_context(|| format!("after {sql}, with {fate:?}"))?;
    }
    let statements = plan.len() * rounds;
    println!("  {struck} of {statements} statements lost an executor while writing; {finished} finished");
    ensure!(struck > 0 && finished > 0, "no task was run again");
    chance_is_drawn_once(&mut cluster, &mut pair.many)?;
    // What a stalled executor left goes with the table's next cleaning.
    pair.script(&format!("{UPDATE};\n{COMPACT}"), "")?;
    for command in ["compact", "check"] {
        output(skep.command(command).arg("-w").arg(dir.join("warehouse")))?;
    }
    let left = hidden(&table)?;
    ensure!(left.is_empty(), "the cleaner left {left:?}");
    pair.query(DIGEST).and_then(|_| pair.require_sent())
}

/// Kills an executor whose random rows are being read. The statement may fail, but not mix two draws.
fn chance_is_drawn_once(cluster: &mut Cluster, session: &mut (impl Sql + Send)) -> Result<()> {
    session.query(&format!("CREATE TABLE drawn (id int, s string) {ACID}"))?;
    let table = session.location("drawn")?;
    let outcome = std::thread::scope(|scope| {
        let statement = scope.spawn(|| session.query(DRAW));
        while !statement.is_finished() && !is_writing(&table, &[])? {
            std::thread::sleep(Duration::from_millis(1));
        }
        drop(cluster.executors.remove(0));
        cluster.add_executor()?;
        Ok::<_, anyhow::Error>(statement.join().expect("a query does not panic"))
    })?;
    let expected = match outcome {
        Ok(_) => session.query("SELECT count(*), count(*) FROM source")?,
        Err(error) => {
            println!("  aborted: {}", error.downcast::<Refusal>()?);
            vec!["0\t0".to_owned()]
        }
    };
    same_order(&expected, &session.query("SELECT count(*), count(DISTINCT id) FROM drawn")?)
}
