//! A `skep sql` process that may be killed, paused or refused space at any moment, and is then started again.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// A setting whose echo marks the end of a statement's output.
const END: &str = "xtask.end";

/// The silence after which a process counts as hung.
const PATIENCE: Duration = Duration::from_secs(600);

/// The errors that the faults and the other clients may cause, by a part of their text. Any other fails the run.
const EXCUSES: &[(&str, Setback)] = &[
    ("may or may not have been made", Setback::Unconfirmed),
    ("is dropped, but its files are not all removed", Setback::Unconfirmed),
    ("write conflict", Setback::Conflict),
    ("No such transaction", Setback::TimedOut),
    ("File too large", Setback::DiskFull),
    ("disk I/O error", Setback::DiskFull),
    ("PostgreSQL metastore", Setback::Disconnected),
    ("deadlock", Setback::Conflict),
    ("another transaction has created, changed or dropped table ddl.", Setback::Conflict),
    (") was dropped", Setback::Conflict),
    ("table not found: ddl.", Setback::Refused),
    ("does not exist", Setback::Refused),
    ("already exists", Setback::Refused),
    ("no dropped table called ddl.", Setback::Refused),
    ("is no longer available", Setback::Expired),
    ("that history has expired", Setback::Expired),
];

/// Why a statement gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setback {
    Conflict,
    TimedOut,
    DiskFull,
    Disconnected,
    Unconfirmed,
    Killed,
    /// A table is missing, or a name is taken. The checker judges whether that was so.
    Refused,
    /// The version that it wanted is not kept.
    Expired,
}

pub type Answer = std::result::Result<Vec<String>, Setback>;

/// Where a client keeps its process.
#[derive(Default)]
pub struct Seat {
    /// While this is locked, the process's id cannot pass to another.
    process: Mutex<Option<Child>>,
    /// Whether it is changing a table of the DDL workload.
    pub is_in_ddl: AtomicBool,
}

impl Seat {
    /// Does `action` to the process, and says whether there was one.
    pub fn if_running(&self, action: impl FnOnce(&mut Child) -> Result<()>) -> Result<bool> {
        let mut seat = self.lock();
        let Some(child) = seat.as_mut() else { return Ok(false) };
        Ok(child.try_wait()?.is_none() && action(child).map(|()| true)?)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Child>> {
        self.process.lock().expect("no thread panics with a seat locked")
    }
}

pub struct Client<'a> {
    command: Command,
    pub seat: &'a Seat,
    /// The process's standard input and output, and its standard error. A file would fill up with the disk.
    streams: Option<(BufReader<UnixStream>, UnixStream)>,
}

impl<'a> Client<'a> {
    /// `command` is a `skep sql`, which starts with the first statement.
    pub fn new(mut command: Command, seat: &'a Seat) -> Self {
        command.args(["--force", "--hiveconf", &format!("{END}=1")]);
        Self { command, seat, streams: None }
    }

    fn start(&self) -> Result<(BufReader<UnixStream>, UnixStream)> {
        let ((talk, their_talk), (errors, their_errors)) = (UnixStream::pair()?, UnixStream::pair()?);
        talk.set_read_timeout(Some(PATIENCE))?;
        errors.set_nonblocking(true)?;
        // With the signal ignored, a write beyond the limit on file sizes fails as on a full disk.
        let mut shell = Command::new("sh");
        shell.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]);
        shell.arg(self.command.get_program()).args(self.command.get_args());
        self.command.get_envs().for_each(|(name, _)| _ = shell.env_remove(name));
        shell.stdin(OwnedFd::from(their_talk.try_clone()?)).stdout(OwnedFd::from(their_talk));
        *self.seat.lock() = Some(shell.stderr(OwnedFd::from(their_errors)).spawn()?);
        Ok((BufReader::new(talk), errors))
    }

    /// Fails if the process crashes, hangs or gives an error that no fault explains.
    pub fn attempt(&mut self, statement: &str) -> Result<Answer> {
        let (mut talk, mut errors) = self.streams.take().map_or_else(|| self.start(), Ok)?;
        // If the process has gone, reading will show it.
        _ = talk.get_mut().write_all(format!("{statement};\nSET {END};\n").as_bytes());
        let (mut rows, mut answered) = (Vec::new(), false);
        for line in (&mut talk).lines() {
            match line {
                Ok(line) if line.strip_prefix(END) == Some("=1") => answered = true,
                Ok(line) => rows.push(line),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => break,
                Err(error) => return Err(error).context(format!("no answer to `{statement}`")),
            }
            if answered {
                break;
            }
        }
        let mut said = Vec::new();
        // This ends with an error when there is no more for now.
        _ = errors.read_to_end(&mut said);
        let said = String::from_utf8_lossy(&said);
        ensure!(!said.contains("panicked"), "`{statement}`: {said}");
        if answered {
            self.streams = Some((talk, errors));
        } else {
            let status = self.seat.lock().take().context("the seat is empty")?.wait()?;
            if status.signal() == Some(9) {
                return Ok(Err(Setback::Killed));
            }
            // A process that cannot open the warehouse says why and exits.
            ensure!(status.code() == Some(1) && said.contains("FAILED: "), "`{statement}`: {status}: {said}");
        }
        let Some((_, error)) = said.split_once("FAILED: ") else { return Ok(Ok(rows)) };
        let error = error.lines().next().unwrap_or_default();
        match EXCUSES.iter().find(|(part, _)| error.contains(part)) {
            Some((_, setback)) => Ok(Err(*setback)),
            None => bail!("`{statement}`: {said}"),
        }
    }

    /// Whether the next statement goes to the same process as the last.
    pub fn is_running(&self) -> bool {
        self.streams.is_some()
    }

    /// For when no fault is at work.
    pub fn run(&mut self, statement: &str) -> Result<Vec<String>> {
        self.attempt(statement)?.or_else(|setback| bail!("`{statement}`: {setback:?}"))
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        if let Some(mut child) = self.seat.lock().take() {
            // Both fail only if it has already gone.
            _ = child.kill();
            _ = child.wait();
        }
    }
}
