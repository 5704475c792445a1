//! Child processes: commands that run to their end, and ones that answer lines over a pipe.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::cache::checkout;

/// The silence after which a child counts as hung.
const PATIENCE: Duration = Duration::from_secs(20 * 60);

/// Runs `command` to its end and returns its standard output. A failure quotes what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let done = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let (out, err) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    ensure!(done.status.success(), "{program} ended with {}:\n{}\n{}", done.status, tail(&out), tail(&err));
    Ok(out.into_owned())
}

/// Cargo, in the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // Some build scripts watch the variables that `cargo run` set for this program, and would run again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(checkout());
    cargo
}

/// An address on the loopback interface that nothing listens on.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

fn tail(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

/// A statement that an engine ran and refused, as opposed to a fault in running the engine.
#[derive(Debug)]
pub struct Refusal(pub String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.1200}", self.0)
    }
}

impl std::error::Error for Refusal {}

/// A child that is spoken to in lines, logs to a file, and is killed when dropped.
pub struct Process {
    child: Child,
    lines: Receiver<String>,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let mut child =
            (command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(log)?).spawn())
                .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let stdout = BufReader::new(child.stdout.take().expect("standard output is piped"));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let mut lines = stdout.split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Ok(Self { child, lines, log: log.to_owned() })
    }

    pub fn send(&mut self, line: &str) -> Result<()> {
        let stdin = self.child.stdin.as_mut().expect("standard input is piped");
        stdin.write_all(format!("{line}\n").as_bytes()).with_context(|| self.last_words())
    }

    pub fn receive(&mut self) -> Result<String> {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => Ok(line),
            Err(RecvTimeoutError::Timeout) => bail!("no answer in {PATIENCE:?}; {}", self.last_words()),
            Err(RecvTimeoutError::Disconnected) => bail!("{}; {}", self.child.wait()?, self.last_words()),
        }
    }

    /// One exchange of the JSON protocol that `hive/Judge.java` describes.
    pub fn request(&mut self, request: &serde_json::Value) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Answer {
            Rows(Vec<String>),
            Error(String),
        }
        self.send(&request.to_string())?;
        let line = self.receive()?;
        match serde_json::from_str(&line).with_context(|| format!("not an answer: {line}"))? {
            Answer::Rows(rows) => Ok(rows),
            Answer::Error(message) => Err(Refusal(message).into()),
        }
    }

    /// Makes [`Self::peak_memory`] count from now.
    pub fn reset_peak_memory(&self) {
        // Where this fails, the peak is the whole life's or is not known.
        let _ = fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5");
    }

    /// The largest resident size in bytes, on Linux.
    pub fn peak_memory(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
        Some(kibibytes.trim().parse::<u64>().ok()? * 1024)
    }

    fn last_words(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        format!("{} ends:\n{}", self.log.display(), tail(&String::from_utf8_lossy(&log)))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the child has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
