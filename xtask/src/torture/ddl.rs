//! The workload of DDL: all clients insert into, read, replace, rename, drop and create the same four tables.
//!
//! Two are transactional, and rest on the commit. Two are plain, and rest on locks and intents.

use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result, ensure};
use rand::prelude::*;

use super::catalog::{Call, Entry, Reply, Rows};
use super::client::{Answer, Client, Setback};
use super::locks;
use super::workloads::Driver;

/// Where the tables are, in the warehouse.
pub const DIRECTORY: &str = "ddl.db";

/// Short, so that the cleaner removes dropped tables and frees their paths while the clients work.
pub const RETENTION_SECONDS: u64 = 2;

const TRANSACTIONAL: [&str; 2] = ["ddl.a", "ddl.b"];
const PLAIN: [&str; 2] = ["ddl.c", "ddl.d"];

/// The name under which a transaction builds or parks a table. No commit leaves it.
const STAGED: &str = "ddl.staged";

/// A query of the rows of the table `name`, and of one more.
fn with_row(name: &str, row: usize) -> String {
    format!("SELECT id, half FROM {name} UNION ALL SELECT {row} AS id, {} AS half", row % 2)
}

fn parse_rows(lines: &[String]) -> Result<Rows> {
    let rows: Rows = lines.iter().map(|line| line.parse().context(line.clone())).collect::<Result<_>>()?;
    ensure!(rows.len() == lines.len(), "rows are doubled: {lines:?}");
    Ok(rows)
}

/// What an answer says of a statement that commits.
fn reply_to(answer: &Answer) -> Reply {
    match answer {
        Ok(_) => Reply::Done,
        Err(Setback::Refused) => Reply::Refused,
        Err(Setback::Killed | Setback::Unconfirmed) => Reply::Unknown,
        Err(_) => Reply::Failed,
    }
}

/// Erases the tables, and the dropped ones that are still kept.
pub fn purge(client: &mut Client<'_>) -> Result<()> {
    for name in TRANSACTIONAL.iter().chain(&PLAIN) {
        client.run(&format!("DROP TABLE IF EXISTS {name} PURGE"))?;
    }
    for row in client.run("SHOW DROPPED TABLES")? {
        let name = row.split('\t').nth(1).context(row.clone())?;
        client.run(&format!("DROP TABLE IF EXISTS ddl.{name} PURGE"))?;
    }
    let left = client.run("SHOW TABLES IN ddl")?;
    ensure!(left.is_empty(), "no commit made the tables {left:?}");
    Ok(())
}

impl Driver<'_> {
    pub fn create_ddl_tables(&mut self) -> Result<()> {
        let properties = format!("'skep.history.retention'='{RETENTION_SECONDS}s'");
        self.client.run(&format!("CREATE DATABASE ddl WITH DBPROPERTIES ({properties})"))?;
        TRANSACTIONAL.iter().chain(&PLAIN).try_for_each(|name| self.create(name))
    }

    pub fn read_ddl_tables(&mut self) -> Result<()> {
        TRANSACTIONAL.iter().chain(&PLAIN).try_for_each(|name| self.select(name).map(drop))
    }

    /// One call, or a few that belong together.
    pub fn ddl_step(&mut self, random: &mut StdRng) -> Result<()> {
        let is_plain = random.random_ratio(1, 3);
        let mut names = if is_plain { PLAIN } else { TRANSACTIONAL };
        names.shuffle(random);
        let [name, other] = names;
        let row = 2 * self.tick() + random.random_range(0..2);
        match random.random_range(0..if is_plain { 11 } else { 18 }) {
            0..3 => self.insert(name, row),
            3..6 => self.select(name).map(drop),
            6 => {
                self.drop_table(name, random)?;
                self.insert_into_new(name, row)
            }
            7 => {
                self.drop_table(other, random)?;
                let rename = format!("ALTER TABLE {name} RENAME TO {other}");
                self.statement(Call::Rename(name.into(), other.into()), &rename)?;
                self.insert_into_new(name, row)
            }
            8 => {
                let drop = format!("ALTER TABLE {name} DROP IF EXISTS PARTITION (half = {})", row % 2);
                self.statement(Call::DropPartition(name.into(), row % 2), &drop)?;
                self.insert(name, row)
            }
            9 => {
                let overwrite = format!("INSERT OVERWRITE TABLE {name} {}", with_row(name, row));
                self.statement(Call::Insert(name.into(), row), &overwrite).map(drop)
            }
            10 => self.show_locks(),
            11 => {
                let query = with_row(name, row);
                let replace =
                    format!("CREATE OR REPLACE TRANSACTIONAL TABLE {name} PARTITIONED BY (half) AS {query}");
                self.statement(Call::Insert(name.into(), row), &replace).map(drop)
            }
            12 => self.swap(name, row),
            13 => {
                let renames = [(name, STAGED), (other, name), (STAGED, other)];
                let renames = renames.map(|(from, to)| format!("ALTER TABLE {from} RENAME TO {to}"));
                self.transaction(Call::Exchange(name.into(), other.into()), &renames)
            }
            14 => {
                let count = random.random_range(1..=3);
                let rebuild = format!("ALTER TABLE {name} CLUSTERED BY (id) INTO {count} BUCKETS");
                self.statement(Call::Rebuild(name.into()), &rebuild).map(drop)
            }
            15 => {
                let changes = ["ADD COLUMN spare int DEFAULT 1", "DROP COLUMN spare"];
                let changes = changes.map(|change| format!("ALTER TABLE {name} {change}"));
                self.transaction(Call::Rebuild(name.into()), &changes)
            }
            16 => self.restore(name),
            _ => self.drop_and_undrop(name, &format!("ddl.bin_{row}")),
        }
    }

    fn create(&mut self, name: &str) -> Result<()> {
        let kind = if PLAIN.contains(&name) { "TABLE" } else { "TRANSACTIONAL TABLE" };
        let create = format!("CREATE {kind} {name} (id int) PARTITIONED BY (half int)");
        self.statement(Call::Create(name.into()), &create).map(drop)
    }

    fn drop_table(&mut self, name: &str, random: &mut StdRng) -> Result<()> {
        let purge = if random.random() { " PURGE" } else { "" };
        self.statement(Call::Drop(name.into()), &format!("DROP TABLE IF EXISTS {name}{purge}")).map(drop)
    }

    /// A table that is missing is made, for the next to come.
    fn insert(&mut self, name: &str, row: usize) -> Result<()> {
        let insert = format!("INSERT INTO {name} VALUES ({row}, {})", row % 2);
        if self.statement(Call::Insert(name.into(), row), &insert)? == Reply::Refused {
            self.create(name)?;
        }
        Ok(())
    }

    fn insert_into_new(&mut self, name: &str, row: usize) -> Result<()> {
        self.create(name)?;
        self.insert(name, row)
    }

    fn swap(&mut self, name: &str, row: usize) -> Result<()> {
        let statements = [
            format!("CREATE TRANSACTIONAL TABLE {STAGED} PARTITIONED BY (half) AS {}", with_row(name, row)),
            format!("DROP TABLE {name}"),
            format!("ALTER TABLE {STAGED} RENAME TO {name}"),
        ];
        self.transaction(Call::Insert(name.into(), row), &statements)
    }

    /// The table is dropped under the name `bin`, which nobody else uses, so that it is the one that comes back.
    fn drop_and_undrop(&mut self, name: &str, bin: &str) -> Result<()> {
        let statements = [
            format!("ALTER TABLE {name} SET TBLPROPERTIES ('skep.history.retention'='1d')"),
            format!("ALTER TABLE {name} RENAME TO {bin}"),
            format!("DROP TABLE {bin}"),
        ];
        self.transaction(Call::Rename(name.into(), bin.into()), &statements)?;
        self.statement(Call::Rename(bin.into(), name.into()), &format!("UNDROP TABLE {bin} AS {name}"))?;
        // If it stayed there, nobody will ask for it again.
        self.note(self.tick(), Call::Drop(bin.into()), Reply::Done)
    }

    /// Reads the version before the table's last write, and restores it.
    fn restore(&mut self, name: &str) -> Result<()> {
        let start = self.tick();
        let mut rows = Rows::new();
        let reply = self.in_transaction(|driver| {
            let history = match driver.ask(&format!("SHOW HISTORY {name}"))? {
                Ok(history) => history,
                failure => return Ok(failure),
            };
            let Some(version) = history.iter().rev().nth(1).and_then(|row| row.split('\t').next()) else {
                return Ok(Err(Setback::Expired));
            };
            match driver.ask(&format!("SELECT id FROM {name} FOR SYSTEM_VERSION AS OF {version}"))? {
                Ok(lines) => rows = parse_rows(&lines)?,
                failure => return Ok(failure),
            }
            driver.ask(&format!("RESTORE TABLE {name} TO VERSION AS OF {version}"))
        })?;
        self.note(start, Call::Restore(name.into(), rows), reply)
    }

    /// Reads a table, and says whether there was an answer. No DDL may fail a reader.
    fn select(&mut self, name: &str) -> Result<bool> {
        let start = self.tick();
        let answer = self.ask(&format!("SELECT id FROM {name}"))?;
        ensure!(!matches!(answer, Err(Setback::Conflict | Setback::Expired)), "reading {name}: {answer:?}");
        let reply = match reply_to(&answer) {
            Reply::Unknown => Reply::Failed,
            reply => reply,
        };
        let rows = parse_rows(&answer.unwrap_or_default())?;
        self.note(start, Call::Read(name.into(), rows), reply)?;
        Ok(reply != Reply::Failed)
    }

    fn show_locks(&mut self) -> Result<()> {
        if let Ok(rows) = self.ask("SHOW LOCKS")? {
            self.journal.locks_seen += locks::check(&rows)?;
        }
        Ok(())
    }

    fn statement(&mut self, call: Call, statement: &str) -> Result<Reply> {
        let start = self.tick();
        let reply = reply_to(&self.ask_as_target(statement)?);
        self.note(start, call, reply)?;
        Ok(reply)
    }

    fn transaction(&mut self, call: Call, statements: &[String]) -> Result<()> {
        let start = self.tick();
        let reply = self.in_transaction(|driver| {
            for statement in statements {
                if let Err(setback) = driver.ask_as_target(statement)? {
                    return Ok(Err(setback));
                }
            }
            Ok(Ok(Vec::new()))
        })?;
        self.note(start, call, reply)
    }

    /// Commits what `body` does, or rolls back if it fails.
    fn in_transaction(&mut self, body: impl FnOnce(&mut Self) -> Result<Answer>) -> Result<Reply> {
        if self.ask("BEGIN")?.is_err() {
            return Ok(Reply::Failed);
        }
        let Err(setback) = body(self)? else {
            return Ok(reply_to(&self.ask_as_target("COMMIT")?));
        };
        if self.client.is_running() {
            _ = self.ask("ROLLBACK")?;
        }
        Ok(if setback == Setback::Refused { Reply::Refused } else { Reply::Failed })
    }

    /// Half of the faults are aimed at a client that is in here.
    fn ask_as_target(&mut self, statement: &str) -> Result<Answer> {
        self.client.seat.is_in_ddl.store(true, SeqCst);
        let answer = self.ask(statement);
        self.client.seat.is_in_ddl.store(false, SeqCst);
        answer
    }

    /// Ends a call. One with no verdict may commit after its client has gone, so it lasts until a later read.
    fn note(&mut self, start: usize, call: Call, reply: Reply) -> Result<()> {
        while reply == Reply::Unknown && !self.select(TRANSACTIONAL[0])? {}
        let end = self.tick();
        self.journal.calls.push(Entry { start, end, call, reply });
        Ok(())
    }
}
