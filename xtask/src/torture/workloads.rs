//! The tables, and the transactions that clients run on them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use rand::prelude::*;

use super::catalog::Entry;
use super::client::{Answer, Client, Setback};
use super::history::{Outcome, Txn, Version};

const KEYS: usize = 24;
pub const OPENING: [i64; KEYS] = [100; KEYS];

/// The directories that hold bases and deltas.
pub const PARTITIONS: [&str; 4] = ["checking", "savings", "lists/half=0", "lists/half=1"];

/// Even accounts are in the first table, and odd ones in the second.
const ACCOUNTS: [&str; 2] = ["checking", "savings"];

/// A list is a string of ids, each of this many digits.
const DIGITS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workload {
    Transfers,
    Appends,
}

pub fn create_tables(client: &mut Client<'_>) -> Result<()> {
    let acid = "STORED AS ORC TBLPROPERTIES ('transactional'='true')";
    for (table, half) in ACCOUNTS.iter().zip(0..) {
        let rows = Vec::from_iter((half..KEYS).step_by(2).map(|id| format!("({id}, {}, 0)", OPENING[id])));
        client.run(&format!("CREATE TABLE {table} (id int, balance int, writer int) {acid}"))?;
        client.run(&format!("INSERT INTO {table} VALUES {}", rows.join(", ")))?;
    }
    let rows = Vec::from_iter((0..KEYS).map(|id| format!("({id}, '{:0DIGITS$}', {})", 0, id % 2)));
    client.run(&format!("CREATE TABLE lists (id int, items string) PARTITIONED BY (half int) {acid}"))?;
    // The accounts keep their history, as by default, and the lists keep none.
    client.run("ALTER TABLE lists SET TBLPROPERTIES ('skep.history.retention'='0s')")?;
    client.run(&format!("INSERT INTO lists VALUES {}", rows.join(", "))).map(drop)
}

/// The items of each list, without the 0 that it began with.
pub fn read_lists(client: &mut Client<'_>) -> Result<Vec<Vec<usize>>> {
    let rows = client.run("SELECT items FROM lists ORDER BY id")?;
    let items = |row: &String| {
        row.as_bytes().chunks(DIGITS).skip(1).map(|item| Ok(str::from_utf8(item)?.parse()?)).collect()
    };
    rows.iter().map(items).collect()
}

impl Workload {
    fn query(self) -> String {
        match self {
            Self::Transfers => "SELECT * FROM checking UNION ALL SELECT * FROM savings".to_owned(),
            Self::Appends => format!("SELECT id, length(items), substr(items, -{DIGITS}) FROM lists"),
        }
    }

    fn versions(self, rows: &[String]) -> Result<Vec<Version>> {
        let numbers = |row: &String| -> Option<[i64; 3]> {
            row.split('\t').map(|field| field.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
        };
        let mut found =
            rows.iter().map(numbers).collect::<Option<Vec<_>>>().with_context(|| format!("{rows:?}"))?;
        found.sort_unstable();
        ensure!(found.iter().map(|row| row[0]).eq(0..KEYS as i64), "rows are lost or doubled: {found:?}");
        let value = |number| if self == Self::Appends { number / DIGITS as i64 - 1 } else { number };
        Ok(found.iter().map(|row| Version { value: value(row[1]), writer: row[2] as usize }).collect())
    }

    fn change(self, txn: usize, (key, amount): (usize, i64)) -> String {
        let (half, append) = (key % 2, format!("SET items = concat(items, '{txn:0DIGITS$}')"));
        match self {
            Self::Transfers => {
                format!(
                    "UPDATE {} SET balance = balance + {amount}, writer = {txn} WHERE id = {key}",
                    ACCOUNTS[half]
                )
            }
            Self::Appends if txn.is_multiple_of(8) => format!(
                "MERGE INTO lists USING (SELECT {key} AS wanted) s ON id = wanted WHEN MATCHED THEN UPDATE {append}"
            ),
            Self::Appends => format!("UPDATE lists {append} WHERE half = {half} AND id = {key}"),
        }
    }
}

/// What one client has done.
#[derive(Default)]
pub struct Journal {
    pub histories: BTreeMap<Workload, Vec<Txn>>,
    /// The calls of the DDL workload.
    pub calls: Vec<Entry>,
    /// How many granted locks it has checked.
    pub locks_seen: usize,
    pub setbacks: BTreeMap<Setback, usize>,
}

impl Journal {
    pub fn absorb(&mut self, other: Self) {
        for (workload, txns) in other.histories {
            self.histories.entry(workload).or_default().extend(txns);
        }
        self.calls.extend(other.calls);
        self.locks_seen += other.locks_seen;
        for (setback, count) in other.setbacks {
            *self.setbacks.entry(setback).or_default() += count;
        }
    }
}

/// Runs transactions through one client, and keeps their journal.
pub struct Driver<'a> {
    /// The statement that opens a transfer or a run of appends.
    pub begin: &'static str,
    pub client: Client<'a>,
    /// Gives ids, and orders all clients' starts and ends.
    pub counter: &'a AtomicUsize,
    pub journal: Journal,
}

impl Driver<'_> {
    /// One transaction: a block that changes two keys, an append on its own, or a read on its own.
    /// Or else a step of the DDL workload.
    pub fn step(&mut self, random: &mut StdRng) -> Result<()> {
        if random.random_ratio(1, 3) {
            return self.ddl_step(random);
        }
        let [even, odd] = [0, 1].map(|half| 2 * random.random_range(0..KEYS / 2) + half);
        let (amount, commits) = (random.random_range(-20..=20), random.random_ratio(9, 10));
        match random.random_range(0..20) {
            0..2 => self.block(Workload::Transfers, vec![(even, -amount), (odd, amount)], commits),
            2 => self.block(Workload::Appends, vec![(even, 1), (odd, 1)], commits),
            3..10 => self.append(if random.random() { even } else { odd }),
            10..15 => self.read(Workload::Transfers),
            _ => self.read(Workload::Appends),
        }
    }

    fn record(
        &mut self,
        workload: Workload,
        changes: Vec<(usize, i64)>,
        body: impl FnOnce(&mut Self, &mut Txn) -> Result<Outcome>,
    ) -> Result<()> {
        let (id, before, after) = (self.tick(), Vec::new(), Vec::new());
        let mut txn = Txn { id, span: (id, id), before, changes, after, outcome: Outcome::Unknown };
        txn.outcome = body(self, &mut txn)?;
        txn.span.1 = self.tick();
        self.journal.histories.entry(workload).or_default().push(txn);
        Ok(())
    }

    /// The next moment, for all clients.
    pub fn tick(&self) -> usize {
        self.counter.fetch_add(1, SeqCst)
    }

    /// Runs a statement, and counts its failure. A refusal is an answer.
    pub fn ask(&mut self, statement: &str) -> Result<Answer> {
        let answer = self.client.attempt(statement)?;
        if let Err(setback) = answer
            && setback != Setback::Refused
        {
            *self.journal.setbacks.entry(setback).or_default() += 1;
        }
        Ok(answer)
    }

    /// A statement's rows, or what its failure would mean for a commit.
    fn attempt(&mut self, statement: &str) -> Result<std::result::Result<Vec<String>, Outcome>> {
        let answer = self.ask(statement)?;
        ensure!(!matches!(answer, Err(Setback::Refused | Setback::Expired)), "`{statement}`: {answer:?}");
        Ok(answer.map_err(|setback| {
            if matches!(setback, Setback::Killed | Setback::Unconfirmed) {
                Outcome::Unknown
            } else {
                Outcome::Aborted
            }
        }))
    }

    fn commit(&mut self, statement: &str) -> Result<Outcome> {
        Ok(self.attempt(statement)?.err().unwrap_or(Outcome::Committed))
    }

    /// Reads every key, and says whether it could.
    fn look(&mut self, workload: Workload, into: &mut Vec<Version>) -> Result<bool> {
        if let Ok(rows) = self.attempt(&workload.query())? {
            *into = workload.versions(&rows)?;
        }
        Ok(!into.is_empty())
    }

    pub fn read(&mut self, workload: Workload) -> Result<()> {
        self.record(workload, Vec::new(), |driver, txn| {
            Ok(if driver.look(workload, &mut txn.before)? { Outcome::Committed } else { Outcome::Aborted })
        })
    }

    fn append(&mut self, key: usize) -> Result<()> {
        let workload = Workload::Appends;
        self.record(workload, vec![(key, 1)], |driver, txn| driver.commit(&workload.change(txn.id, (key, 1))))
    }

    fn block(&mut self, workload: Workload, changes: Vec<(usize, i64)>, commits: bool) -> Result<()> {
        self.record(workload, changes, |driver, txn| {
            if driver.attempt(driver.begin)?.is_err() {
                return Ok(Outcome::Aborted);
            }
            let mut whole = driver.look(workload, &mut txn.before)?;
            for change in &txn.changes {
                whole = whole && driver.attempt(&workload.change(txn.id, *change))?.is_ok();
            }
            if whole && driver.look(workload, &mut txn.after)? && commits {
                return driver.commit("COMMIT");
            }
            if driver.client.is_running() {
                _ = driver.attempt("ROLLBACK")?;
            }
            Ok(Outcome::Aborted)
        })
    }
}
