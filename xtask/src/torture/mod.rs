//! `cargo xtask torture`: real processes transact, with their compactors on, while faults strike them.
//!
//! The seed fixes each client's transactions and the order of the faults, but not how they interleave.

mod catalog;
#[cfg(test)]
mod catalog_tests;
mod client;
mod ddl;
mod faults;
mod history;
#[cfg(test)]
mod history_tests;
mod locks;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use rand::prelude::*;

use self::catalog::{Entry, Reply};
use self::client::{Client, Seat};
use self::faults::{CYCLE, Faults, TIMEOUT};
use self::history::{Outcome, Txn};
use self::workloads::{Driver, Journal, OPENING, PARTITIONS, Workload};
use crate::cache::with_scratch;
use crate::interop::postgres::Postgres;
use crate::process::output;
use crate::skep::Skep;

#[derive(clap::Args)]
pub struct Options {
    /// The binary to test. By default the checkout's is built.
    #[arg(long, value_name = "PATH")]
    skep: Option<PathBuf>,
    /// The metastores to run on, one after the other.
    #[arg(long, value_enum, value_delimiter = ',', default_value = "embedded,postgres")]
    metastores: Vec<Metastore>,
    /// The least number of transactions on each metastore, not counting those that fail.
    #[arg(long, default_value_t = 200)]
    transactions: usize,
    /// The number of kills on each metastore. The other faults come between them.
    #[arg(long, default_value_t = CYCLE)]
    kills: usize,
    /// The number of pauses past the transaction timeout on each metastore, spread among the kills.
    #[arg(long, default_value_t = 1)]
    pauses: usize,
    /// Ends the transactions and the faults after so many minutes on each metastore, however few they were.
    #[arg(long)]
    minutes: Option<u64>,
    /// The number of processes.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    clients: u8,
    /// Runs the transactions at this level, and requires a serial order of the transfers.
    #[arg(long)]
    serializable: bool,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Metastore {
    Embedded,
    Postgres,
}

pub fn run(options: &Options) -> Result<()> {
    let skep = Skep::locate(options.skep.as_deref(), "dev")?;
    options.metastores.iter().try_for_each(|metastore| {
        with_scratch(|dir| {
            let server = dir.join("postgres");
            fs::create_dir(&server)?;
            let postgres =
                (*metastore == Metastore::Postgres).then(|| Postgres::start(&server)).transpose()?;
            println!("{metastore:?}, seed {}", options.seed);
            Trial { options, skep: &skep, warehouse: &dir.join("warehouse"), postgres }.run()
        })
    })
}

/// One run on one warehouse.
struct Trial<'a> {
    options: &'a Options,
    skep: &'a Skep,
    warehouse: &'a Path,
    postgres: Option<Postgres>,
}

impl Trial<'_> {
    fn command(&self, subcommand: &str, settings: &[&str]) -> Command {
        let mut command = self.skep.command(subcommand);
        command.arg("-w").arg(self.warehouse);
        command.args(self.postgres.iter().map(|postgres| format!("--metastore={}", postgres.url())));
        // A full disk fails any number of compactions in a row.
        let settings = settings.iter().chain(&["hive.compactor.initiator.failed.compacts.threshold=1000000"]);
        command.args(settings.map(|setting| format!("--hiveconf={setting}")));
        command
    }

    fn driver<'c>(&self, client: Client<'c>, counter: &'c AtomicUsize) -> Driver<'c> {
        let begin = if self.options.serializable { "BEGIN ISOLATION LEVEL SERIALIZABLE" } else { "BEGIN" };
        Driver { client, counter, begin, journal: Journal::default() }
    }

    fn check_level(&self, transfers: &[Txn]) -> Result<(), history::Anomaly> {
        match history::check_serial(&OPENING, transfers) {
            Err(skew) if !self.options.serializable => println!("  {skew:?}, as this level allows"),
            verdict => verdict?,
        }
        Ok(())
    }

    fn run(&self) -> Result<()> {
        let (start, seat, counter) = (Instant::now(), Seat::default(), &AtomicUsize::new(1));
        let no_compactor = ["hive.compactor.initiator.on=false", "hive.compactor.worker.threads=0"];
        let client = Client::new(self.command("sql", &no_compactor), &seat);
        let mut judge = self.driver(client, counter);
        workloads::create_tables(&mut judge.client)?;
        judge.create_ddl_tables()?;
        let journals = self.storm(counter)?;
        self.compact(&mut judge.client)?;

        judge.read(Workload::Transfers)?;
        judge.read_ddl_tables()?;
        ensure!(judge.journal.setbacks.is_empty(), "the last read failed: {:?}", judge.journal.setbacks);
        let mut all = judge.journal;
        journals.into_iter().for_each(|journal| all.absorb(journal));
        println!("  failed statements: {:?}", all.setbacks);
        let lists = workloads::read_lists(&mut judge.client)?;
        for (workload, txns) in &all.histories {
            println!("  {workload:?}: {}", tally(txns));
            let verdict = match workload {
                Workload::Transfers => {
                    history::check_transfers(&OPENING, txns).and_then(|()| self.check_level(txns))
                }
                Workload::Appends => history::check_appends(&lists, txns),
            };
            if let Err(anomaly) = verdict {
                let lines = String::from_iter(txns.iter().map(|txn| format!("{txn:?}\n")));
                fs::write(self.warehouse.with_file_name("history"), lines)?;
                return Err(anyhow!("{anomaly:?} among the {workload:?}; see the file `history`"));
            }
        }
        self.check_calls(all.calls)?;
        println!("  {} granted locks seen, none beside one that excludes it", all.locks_seen);
        output(&mut self.command("check", &[]))?;
        ddl::purge(&mut judge.client)?;
        self.require_no_debris(&mut judge.client)?;
        println!("  no lost commit, no anomaly and no debris, in {} s", start.elapsed().as_secs());
        Ok(())
    }

    fn check_calls(&self, mut calls: Vec<Entry>) -> Result<()> {
        let count = |reply| calls.iter().filter(|entry| entry.reply == reply).count();
        println!(
            "  DDL: {} calls done, {} refused, {} failed and {} got no verdict",
            count(Reply::Done),
            count(Reply::Refused),
            count(Reply::Failed),
            count(Reply::Unknown)
        );
        let Err(breach) = catalog::check(&calls) else { return Ok(()) };
        calls.sort_by_key(|entry| entry.start);
        let lines = String::from_iter(calls.iter().map(|entry| format!("{entry:?}\n")));
        fs::write(self.warehouse.with_file_name("history"), lines)?;
        Err(anyhow!("{breach:?} among the DDL; see the file `history`"))
    }

    /// Runs the clients until there have been enough transactions, kills and pauses.
    fn storm(&self, counter: &AtomicUsize) -> Result<Vec<Journal>> {
        let Options { transactions, kills, pauses, minutes, clients, seed, .. } = *self.options;
        let seats = Vec::from_iter((0..clients).map(|_| Seat::default()));
        let (done, over) = (&AtomicUsize::new(0), &AtomicBool::new(false));
        let timeouts =
            ["hive.txn.timeout", "hive.timedout.txn.reaper.interval", "hive.compactor.cleaner.run.interval"]
                .map(|setting| format!("{setting}={}ms", TIMEOUT.as_millis()));
        let work = |seat, mut random: StdRng| {
            let client = Client::new(self.command("sql", &timeouts.each_ref().map(String::as_str)), seat);
            let mut driver = self.driver(client, counter);
            while !over.load(SeqCst) {
                let setbacks = driver.journal.setbacks.clone();
                driver.step(&mut random).inspect_err(|_| over.store(true, SeqCst))?;
                done.fetch_add(usize::from(driver.journal.setbacks == setbacks), SeqCst);
            }
            Ok(driver.journal)
        };
        let deadline = minutes.map(|minutes| Instant::now() + Duration::from_secs(60 * minutes));
        let goes_on = || !over.load(SeqCst) && deadline.is_none_or(|deadline| Instant::now() < deadline);
        let reach = |count| {
            while done.load(SeqCst) < count && goes_on() {
                thread::sleep(Duration::from_millis(5));
            }
            goes_on()
        };
        let mut random = StdRng::seed_from_u64(seed);
        let mut faults = Faults::new(&seats, self.postgres.as_ref(), StdRng::from_rng(&mut random));
        let journals = thread::scope(|scope| {
            let start = |seat| {
                let random = StdRng::from_rng(&mut random);
                scope.spawn(move || work(seat, random))
            };
            let (workers, mut struck) = (Vec::from_iter(seats.iter().map(start)), Ok(()));
            while struck.is_ok() && faults.kills + faults.long_pauses < kills + pauses {
                let next = faults.kills + faults.long_pauses + 1;
                if !reach(next * transactions / (kills + pauses + 1)) {
                    break;
                }
                let pause_is_due = faults.long_pauses < pauses
                    && (faults.long_pauses + 1) * kills <= faults.kills * (pauses + 1);
                struck = if pause_is_due { faults.pause_past_the_timeout() } else { faults.strike() };
            }
            _ = struck.is_ok() && reach(transactions);
            over.store(true, SeqCst);
            let journals = workers.into_iter().map(|worker| worker.join().expect("a client does not panic"));
            journals.collect::<Result<Vec<_>>>().and_then(|journals| struck.map(|()| journals))
        });
        let Faults { kills, long_pauses, short_pauses, full_disks, restarts, .. } = faults;
        println!(
            "  {} transactions without a failure; {kills} kills, {long_pauses} pauses past the timeout, \
             {short_pauses} shorter ones, {full_disks} full disks, {restarts} restarts",
            done.load(SeqCst)
        );
        journals
    }

    /// One `skep compact` for which any delta is too many, once the last clients' transactions have timed out
    /// and the tables that they dropped have expired.
    fn compact(&self, client: &mut Client<'_>) -> Result<()> {
        thread::sleep(Duration::from_secs(ddl::RETENTION_SECONDS).max(2 * TIMEOUT));
        let eager = ["hive.compactor.delta.num.threshold=0", "hive.compactor.delta.pct.threshold=0"];
        output(&mut self.command("compact", &eager))?;
        let compactions = client.run("SELECT count(*) FROM sys.compactions WHERE state = 'succeeded'")?;
        ensure!(compactions != ["0"], "no compaction succeeded");
        Ok(())
    }

    fn require_no_debris(&self, client: &mut Client<'_>) -> Result<()> {
        for partition in PARTITIONS {
            let entries = fs::read_dir(self.warehouse.join(partition)).context(partition)?;
            let mut names = entries
                .map(|entry| Ok(entry?.file_name().display().to_string()))
                .collect::<Result<Vec<_>>>()?;
            if !partition.starts_with("lists") {
                names.retain(|name| !name.starts_with("_history_"));
            }
            ensure!(matches!(&names[..], [only] if only.starts_with("base_")), "{partition} holds {names:?}");
        }
        let left =
            output(Command::new("find").arg(self.warehouse.join(ddl::DIRECTORY)).args(["-type", "f"]))?;
        ensure!(left.is_empty(), "the purged tables left these files:\n{left}");
        for listing in [
            "SHOW TRANSACTIONS",
            "SHOW LOCKS",
            "SELECT * FROM sys.compactions WHERE state IN ('initiated', 'working', 'ready for cleaning')",
        ] {
            let rows = client.run(listing)?;
            ensure!(rows.is_empty(), "`{listing}` gives {rows:#?}");
        }
        Ok(())
    }
}

fn tally(txns: &[Txn]) -> String {
    let (readers, writers): (Vec<_>, Vec<_>) = txns.iter().partition(|txn| txn.changes.is_empty());
    let count = |outcome| writers.iter().filter(|txn| txn.outcome == outcome).count();
    let [committed, aborted, unknown] = [Outcome::Committed, Outcome::Aborted, Outcome::Unknown].map(count);
    format!(
        "{committed} writers committed, {aborted} aborted and {unknown} got no verdict; {} readers",
        readers.len()
    )
}
