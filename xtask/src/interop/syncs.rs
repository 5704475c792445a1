//! What the kernel was asked to make durable by the time Skep answered, as `strace` saw it.
//!
//! The fault sweeps model power loss above the storage interface. This checks the calls below it, and SQLite's.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::engines::ACID;
use super::lab::Lab;
use super::{Case, case};
use crate::process::output;
use crate::sql::Sql;

const CALLS: &str =
    "trace=write,writev,pwrite64,fsync,fdatasync,openat,?mkdir,mkdirat,?rename,renameat,renameat2";
const METASTORE: &str = "warehouse/_metastore";

pub fn cases() -> Result<Vec<Case>> {
    let statements = [
        ("insert", "INSERT INTO t VALUES (3, 'new')".to_owned()),
        ("update", "UPDATE t SET n = n + 1".to_owned()),
        ("overwrite", "INSERT OVERWRITE TABLE t PARTITION (p = 'a') VALUES (3)".to_owned()),
        ("compaction", "ALTER TABLE t COMPACT 'major' AND WAIT".to_owned()),
        ("rename", "ALTER TABLE plain RENAME TO u".to_owned()),
        ("drop-partition", "ALTER TABLE t DROP PARTITION (p = 'a')".to_owned()),
        ("rebuild", "ALTER TABLE t CLUSTERED BY (n) INTO 2 BUCKETS".to_owned()),
        ("create-as", format!("CREATE TABLE u {ACID} AS SELECT * FROM t")),
        ("plain", "INSERT INTO plain VALUES (1, 'new')".to_owned()),
    ];
    let committed = statements.map(|(name, sql)| {
        case(name, move |lab| {
            let disk = trace(lab, "sql", &["-e", &format!("{sql}; SELECT 'answered'")])?;
            ensure!(disk.log_is_synced, "the metastore's log was not synced after the last data file");
            Ok(())
        })
    });
    let copied = [
        case("export", |lab| trace(lab, "sql", &["-e", "COPY (SELECT * FROM t) TO 'rows.csv'"]).map(drop)),
        case("backup", |lab| trace(lab, "backup", &["backup"]).map(drop)),
    ];
    Ok(committed.into_iter().chain(copied).collect())
}

/// Runs a command on a small warehouse, and requires all that it made to be durable when it first prints, or ends.
fn trace(lab: &mut Lab, subcommand: &str, arguments: &[&str]) -> Result<Disk> {
    let skep = lab.binary()?;
    skep.connect(&lab.dir)?.script(
        "CREATE TABLE t (n int) PARTITIONED BY (p string) @;
         INSERT INTO t VALUES (1, 'a');
         INSERT INTO t VALUES (2, 'a');
         DELETE FROM t WHERE n = 1;
         CREATE TABLE plain (n int) PARTITIONED BY (p string) STORED AS PARQUET",
        ACID,
    )?;
    let (root, program) = (lab.dir.canonicalize()?, skep.command(subcommand));
    let mut strace = Command::new("strace");
    strace.args(["-f", "-qq", "--successful-only", "--decode-fds=path", "-s0", "-e", CALLS, "-o", "trace"]);
    strace.arg(program.get_program()).args(program.get_args()).args(["-w", "warehouse"]).args(arguments);
    program.get_envs().for_each(|(unset, _)| _ = strace.env_remove(unset));
    output(strace.current_dir(&root))?;

    let mut disk = Disk { root, ..Disk::default() };
    for line in
        fs::read_to_string(disk.root.join("trace"))?.lines().take_while(|line| !line.contains("write(1<"))
    {
        disk.replay(line).with_context(|| format!("cannot read the call {line}"))?;
    }
    ensure!(disk.changes > 0, "strace saw no change below {}", disk.root.display());
    for (what, paths) in [("bytes", &disk.bytes), ("names", &disk.names)] {
        let at_risk = Vec::from_iter(paths.iter().filter(|path| path.exists()));
        ensure!(at_risk.is_empty(), "the {what} of {at_risk:?} were not synced");
    }
    Ok(disk)
}

/// What a power cut would take from below `root`, the metastore aside.
#[derive(Default)]
struct Disk {
    root: PathBuf,
    /// Files that were written since their last sync.
    bytes: BTreeSet<PathBuf>,
    /// Entries that appeared since their directory's last sync.
    names: BTreeSet<PathBuf>,
    /// Whether SQLite has synced its log since a file was last written.
    log_is_synced: bool,
    changes: usize,
}

impl Disk {
    /// Takes a line such as `17 fsync(7</warehouse/t>) = 0` or `17 rename("/a", "/b") = 0`.
    fn replay(&mut self, line: &str) -> Option<()> {
        let Some((call, arguments)) = line.split_once('(') else { return Some(()) };
        let described = || Some(Path::new(arguments.split(['<', '>']).nth(1)?));
        let quoted = |place: usize| Some(self.root.join(arguments.split('"').nth(2 * place + 1)?));
        match call.split_whitespace().last()? {
            "write" | "writev" | "pwrite64" => self.write(described()?),
            "fsync" | "fdatasync" => self.sync(described()?),
            "openat" if !arguments.contains("O_CREAT") => {}
            "openat" | "mkdir" | "mkdirat" => self.name(quoted(0)?),
            "rename" | "renameat" | "renameat2" => self.rename(&quoted(0)?, quoted(1)?),
            _ => {}
        }
        Some(())
    }

    fn watches(&self, path: &Path) -> bool {
        // SQLite makes the index of its log afresh, and Skep the file that a machine locks.
        !path.ends_with("metastore.db-shm")
            && !path.parent().is_some_and(|dir| dir.ends_with("_metastore/machines"))
            && path.strip_prefix(&self.root).is_ok_and(|below| !below.starts_with(METASTORE))
    }

    fn write(&mut self, file: &Path) {
        if self.watches(file) {
            self.bytes.insert(file.to_owned());
            self.log_is_synced = false;
        }
    }

    fn name(&mut self, entry: PathBuf) {
        if self.watches(&entry) {
            self.names.insert(entry);
            self.changes += 1;
        }
    }

    fn sync(&mut self, path: &Path) {
        self.bytes.remove(path);
        self.names.retain(|entry| entry.parent() != Some(path));
        self.log_is_synced |= path == self.root.join(METASTORE).join("metastore.db-wal");
    }

    fn rename(&mut self, from: &Path, to: PathBuf) {
        let moved = |path: PathBuf| match path.strip_prefix(from) {
            Ok(below) => to.iter().chain(below).collect(),
            Err(_) => path,
        };
        for paths in [&mut self.bytes, &mut self.names] {
            *paths = std::mem::take(paths).into_iter().map(moved).collect();
        }
        self.name(to);
    }
}
