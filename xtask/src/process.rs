//! Child processes: commands that run to their end, and ones that answer lines over a pipe.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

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
