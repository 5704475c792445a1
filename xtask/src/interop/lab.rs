//! What the cases share: a scratch directory, one Hive, and the ways to hand a table between Hive and Skep.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::tables::Table;
use super::zookeeper::ZooKeeper;
use crate::hive::{Hive, Tuning, last_errors};
use crate::process::output;
use crate::skep::{Session, Skep};
use crate::sql::{Sql, same_order, sorted};

/// Starts things when a case first asks for them.
pub struct Lab {
    root: PathBuf,
    /// The running case's own directory.
    pub dir: PathBuf,
    cases: usize,
    given: Option<PathBuf>,
    binary: Option<Skep>,
    hive: Option<Hive>,
    zookeeper: Option<ZooKeeper>,
}

impl Lab {
    pub fn new(root: &Path, given: Option<PathBuf>) -> Self {
        Self {
            root: root.to_owned(),
            dir: root.to_owned(),
            cases: 0,
            given,
            binary: None,
            hive: None,
            zookeeper: None,
        }
    }

    pub fn begin(&mut self, case: &str) -> Result<()> {
        (self.dir, self.cases) = (self.root.join(case), self.cases + 1);
        Ok(fs::create_dir_all(&self.dir)?)
    }

    pub fn binary(&mut self) -> Result<Skep> {
        let binary = self.binary.take().map_or_else(|| Skep::locate(self.given.as_deref(), "dev"), Ok)?;
        Ok(self.binary.insert(binary).clone())
    }

    /// Hive, in a new session.
    pub fn hive(&mut self) -> Result<&mut Hive> {
        let alive = self.hive.take().and_then(|mut hive| hive.new_session().is_ok().then_some(hive));
        let hive = alive.map_or_else(
            || Hive::start(&self.root.join(format!("hive-{}", self.cases)), Tuning::QuickStart),
            Ok,
        )?;
        Ok(self.hive.insert(hive))
    }

    /// What the running case's Hive, or the shared one, has last complained of. CI keeps no files.
    pub fn hive_errors(&self) -> String {
        let shared = self.hive.iter().map(|hive| hive.dir.clone());
        [self.dir.clone(), self.dir.join("hive")]
            .into_iter()
            .chain(shared)
            .filter_map(|dir| last_errors(&dir))
            .collect()
    }

    pub fn stop_hive(&mut self) {
        self.hive = None;
    }

    /// The address of the run's one ZooKeeper. Hive keeps its first connection for as long as it runs.
    pub fn zookeeper(&mut self) -> Result<SocketAddr> {
        let server = self
            .zookeeper
            .take()
            .map_or_else(|| ZooKeeper::start(&self.root.join("zookeeper-server")), Ok)?;
        Ok(self.zookeeper.insert(server).address)
    }

    /// A name for a database that no other case uses.
    pub fn database(&self) -> String {
        format!("case_{}", self.cases)
    }

    /// Both engines, each in a new database whose table `numbers` has the column `n`, from 0 to 24,999.
    pub fn pair(&mut self) -> Result<Pair<'_>> {
        let (binary, dir, database) = (self.binary()?, self.dir.clone(), self.database());
        fs::create_dir_all(dir.join("numbers"))?;
        fs::write(dir.join("numbers/all"), (0..25_000).map(|n| format!("{n}\n")).collect::<String>())?;
        let mut pair = Pair { skep: binary.connect(&dir)?, hive: self.hive()?, binary, dir, copies: 0 };
        let numbers =
            format!("CREATE EXTERNAL TABLE numbers (n int) LOCATION '{}/numbers'", pair.dir.display());
        pair.both(&format!("CREATE DATABASE @;\nUSE @;\n{numbers};"), &database)?;
        Ok(pair)
    }
}

/// Has `skep scan` count every write as committed.
pub const EVERY_WRITE: [&str; 2] = ["--valid-write-ids", "all"];

/// Hive and Skep, with separate metastores and warehouses.
pub struct Pair<'a> {
    pub hive: &'a mut Hive,
    pub skep: Session,
    pub binary: Skep,
    pub dir: PathBuf,
    copies: usize,
}

impl Pair<'_> {
    pub fn both(&mut self, script: &str, table: &str) -> Result<()> {
        self.skep.script(script, table)?;
        self.hive.script(script, table)
    }

    /// Gives Hive a copy of Skep's table `name`, and returns the copy's name.
    pub fn copy_to_hive(&mut self, table: &Table, name: &str) -> Result<String> {
        let copy = self.next_name();
        self.hive.query(&table.create(&copy))?;
        copy_contents(&self.skep.location(name)?, &self.hive.location(&copy)?)?;
        // By default MSCK refuses a partition whose name has an escaped character, even one that Hive wrote.
        self.hive.script("SET hive.msck.path.validation=ignore;\nMSCK REPAIR TABLE @;", &copy)?;
        // Hive reads a directory with the suffix `_vT` only once it has had a transaction T itself.
        // Skep's ids start at 1, or above the adopted ones of this same Hive, so they are never far ahead.
        for _ in 0..crate::sql::last_compaction(&self.hive.location(&copy)?)?.min(20) {
            self.hive.query(&format!("SELECT * FROM {copy} LIMIT 0"))?;
        }
        Ok(copy)
    }

    /// As [`Self::copy_to_hive`], and fails unless both of Hive's readers find the rows and row ids that Skep does.
    pub fn hand_to_hive(&mut self, table: &Table, name: &str) -> Result<String> {
        let copy = self.copy_to_hive(table, name)?;
        let expected = some_rows(&mut self.skep, &table.select_with_ids(name))?;
        for (reader, conversion) in [("vectorised", "none"), ("row", "more")] {
            self.hive.query(&format!("SET hive.fetch.task.conversion={conversion}"))?;
            let found = some_rows(self.hive, &table.select_with_ids(&copy))?;
            same_order(&expected, &found)
                .with_context(|| format!("Hive's {reader} reader on Skep's files"))?;
        }
        Ok(copy)
    }

    /// Has Skep adopt a copy of Hive's table `name`, and returns the copy's name.
    /// Fails unless `SELECT` and, for a full ACID table, `skep scan` find what Hive does.
    pub fn hand_to_skep(&mut self, table: &Table, name: &str) -> Result<String> {
        let dir = self.hive.location(name)?;
        let (copy, expected) =
            (self.adopt(table, &dir)?, some_rows(self.hive, &table.select_with_ids(name))?);
        same_order(&expected, &self.skep.sorted(&table.select_with_ids(&copy))?)
            .context("Skep on Hive's files")?;
        if table.has_row_ids() {
            let without_id = |row: &String| row.rsplit_once('\t').map_or("", |(row, _)| row).to_owned();
            let scanned = sorted(self.binary.scan(&dir, &EVERY_WRITE)?);
            same_order(&sorted(expected.iter().map(without_id).collect()), &scanned).context("skep scan")?;
        }
        Ok(copy)
    }

    /// Has Skep adopt a copy of `dir`, and returns the table's name.
    pub fn adopt(&mut self, table: &Table, dir: &Path) -> Result<String> {
        let name = self.next_name();
        copy_contents(dir, &self.dir.join(&name))?;
        self.skep.query(&table.adopt(&name, &self.dir.join(&name)))?;
        Ok(name)
    }

    /// Fails unless Hive's table and Skep's have the same `columns`, in some rows.
    pub fn agree(&mut self, columns: &str, in_hive: &str, in_skep: &str) -> Result<()> {
        let expected = some_rows(self.hive, &format!("SELECT {columns} FROM {in_hive}"))?;
        let found = self.skep.sorted(&format!("SELECT {columns} FROM {in_skep}"))?;
        same_order(&expected, &found)
            .with_context(|| format!("{columns} after the same statements in Hive and Skep"))
    }

    fn next_name(&mut self) -> String {
        self.copies += 1;
        format!("copy_{}", self.copies)
    }
}

/// Sorted rows. A table that cannot be read often looks empty, and two empty answers would agree.
pub fn some_rows(engine: &mut dyn Sql, sql: &str) -> Result<Vec<String>> {
    // Where a partition value of type string is null, Hive gives its directory's name.
    let with_null = |row: &String| row.replace("__HIVE_DEFAULT_PARTITION__", "NULL");
    let rows = sorted(engine.query(sql)?.iter().map(with_null).collect());
    ensure!(!rows.is_empty(), "no rows from {sql}");
    Ok(rows)
}

fn copy_contents(from: &Path, to: &Path) -> Result<()> {
    output(std::process::Command::new("cp").arg("-R").arg(from.join(".")).arg(to)).map(drop)
}
