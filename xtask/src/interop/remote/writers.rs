//! `cargo xtask bench --writers`: small commits from many processes, and a scan of small partitions, across a network.
//!
//! A relay adds the delay. Each process inserts single rows into a table of its own, with its default settings.

use std::path::Path;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::relay::Relay;
use super::servers;
use crate::cache::with_scratch;
use crate::interop::engines::ACID;
use crate::interop::postgres::Postgres;
use crate::process::{Process, Refusal};
use crate::python;
use crate::skep::{Session, Skep};
use crate::sql::Sql;

const PROCESSES: [usize; 2] = [1, 16];
const PARTITIONS: usize = 300;

pub struct Conditions {
    /// For how long each process inserts.
    pub span: Duration,
    /// What the relays add to each round trip.
    pub postgres: Duration,
    pub s3: Duration,
}

struct DuckLake(Process);

impl Sql for DuckLake {
    fn query(&mut self, sql: &str) -> Result<Vec<String>> {
        self.0.request(&json!({ "sql": sql }))
    }
}

/// Inserts until the time is up, and gives how many inserts committed and how long the last made it take.
fn insert_for_a_while(client: &mut dyn Sql, table: &str, span: Duration) -> Result<(usize, Duration)> {
    let start = Instant::now();
    let mut commits = 0;
    while start.elapsed() < span {
        match client.query(&format!("INSERT INTO {table} VALUES ({commits})")) {
            Ok(_) => commits += 1,
            // DuckLake gives up on a commit that has lost too often.
            Err(error) if error.is::<Refusal>() => {}
            Err(error) => return Err(error),
        }
    }
    Ok((commits, start.elapsed()))
}

/// The commits a second of so many `processes`, each of which `connect` starts.
fn rate<C: Sql + Send>(
    processes: usize,
    span: Duration,
    storage: &str,
    connect: impl Fn(usize) -> Result<C>,
) -> Result<f64> {
    let mut clients = Vec::new();
    for number in 0..processes {
        let table = format!("t{processes}_{number}");
        let mut client = connect(number)?;
        client.query(&format!("CREATE TABLE {table} (n int) {storage}"))?;
        clients.push((client, table));
    }
    let together = &Barrier::new(processes);
    let outcomes = thread::scope(|scope| {
        let threads = Vec::from_iter(clients.iter_mut().map(|(client, table)| {
            scope.spawn(move || {
                together.wait();
                insert_for_a_while(client, table, span)
            })
        }));
        threads
            .into_iter()
            .map(|thread| thread.join().expect("it does not panic"))
            .collect::<Result<Vec<_>>>()
    })?;
    for ((client, table), (commits, _)) in clients.iter_mut().zip(&outcomes) {
        let rows = client.query(&format!("SELECT count(*) FROM {table}"))?;
        ensure!(rows == [commits.to_string()], "{table} has {rows:?} rows after {commits} commits");
    }
    let longest = outcomes.iter().map(|(_, time)| *time).max().unwrap_or(span);
    Ok(outcomes.iter().map(|(commits, _)| *commits as f64).sum::<f64>() / longest.as_secs_f64())
}

/// A process that compacts as it does by default.
fn with_compactor(skep: &Skep, log: &Path, warehouse: &Path, options: &[&str]) -> Result<Session> {
    let mut session = skep.connect_to(log, warehouse, options)?;
    session.query("SET hive.compactor.initiator.on=true")?;
    Ok(session)
}

/// The round trips of the second run of `sql`.
fn round_trips(session: &mut Session, relay: &Relay, sql: &str) -> Result<usize> {
    session.query(sql)?;
    relay.reset(None);
    session.query(sql)?;
    Ok(relay.reset(None))
}

fn commits(skep: &Skep, dir: &Path, delay: Duration, span: Duration) -> Result<()> {
    let postgres = Postgres::start_durable(&dir.join("postgres"))?;
    let relay = Relay::to(postgres.address())?;
    relay.delay(delay);
    let url = format!("postgres://skep:skep@{}/postgres?sslmode=disable", relay.address);
    let metastore = format!("--metastore={url}");
    let python = python::environment("ducklake")?;

    println!(
        "| Processes | Skep, embedded | Skep, PostgreSQL | DuckLake, PostgreSQL |\n|{}",
        " ---: |".repeat(4)
    );
    for processes in PROCESSES {
        let log = |number: usize| dir.join(format!("log{number}"));
        let embedded = rate(processes, span, ACID, |number| {
            with_compactor(skep, &log(number), &dir.join("embedded"), &[])
        })?;
        let shared = rate(processes, span, ACID, |number| {
            with_compactor(skep, &log(number), &dir.join("shared"), &[&metastore])
        })?;
        let ducklake = rate(processes, span, "", |number| {
            let mut command = python::script(&python, "ducklake.py");
            Process::start(command.arg(&url).arg(dir.join("lake")), &log(number).join("ducklake.log"))
                .map(DuckLake)
        })?;
        println!("| {processes} | {embedded:.1} | {shared:.1} | {ducklake:.1} |");
    }

    let session = &mut skep.connect_to(
        dir,
        &dir.join("shared"),
        &[&metastore, "--hiveconf=hive.compactor.worker.threads=0"],
    )?;
    session.query("SET hive.compactor.cleaner.on=false")?;
    let insert = round_trips(session, &relay, "INSERT INTO t1_0 VALUES (0)")?;
    let query = round_trips(session, &relay, "SELECT sum(n) FROM t1_0")?;
    println!(
        "\nRound trips to PostgreSQL, without the compactor's: {insert} for an insert, and {query} for a query."
    );
    Ok(())
}

fn scan(skep: &Skep, dir: &Path, delay: Duration) -> Result<()> {
    let store = servers::minio(dir)?;
    let options = Vec::from_iter(store.options.iter().map(String::as_str));
    let connect = || skep.connect_to(dir, &dir.join("warehouse"), &options);
    let fill = format!(
        "CREATE TABLE t (n int) PARTITIONED BY (p int) STORED AS ORC LOCATION '{}/t' TBLPROPERTIES ('transactional'='true');
         INSERT INTO t SELECT 1, value FROM range({PARTITIONS})",
        store.root
    );
    connect()?.script(&fill, "")?;
    for added in [Duration::ZERO, delay] {
        store.relay.delay(added);
        // A new process has nothing cached.
        let mut session = connect()?;
        store.relay.reset(None);
        let start = Instant::now();
        let rows = session.query("SELECT sum(n) FROM t")?;
        let seconds = start.elapsed().as_secs_f64();
        ensure!(rows == [PARTITIONS.to_string()], "the scan gave {rows:?}");
        let requests = store.relay.reset(None);
        println!(
            "A scan of {PARTITIONS} partitions on S3, with {added:?} added: {seconds:.2} s and {requests} requests."
        );
    }
    Ok(())
}

pub fn bench(skep: &Skep, conditions: &Conditions) -> Result<()> {
    with_scratch(|dir| commits(skep, dir, conditions.postgres, conditions.span))?;
    with_scratch(|dir| scan(skep, dir, conditions.s3))
}
