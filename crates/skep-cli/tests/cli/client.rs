//! Running processes, and a `skep sql` that a test talks to one statement at a time.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};

use crate::{PATIENCE, eventually};

/// A process that is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(mut command: Command) -> Self {
        Self(command.stdout(Stdio::null()).spawn().unwrap())
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| self.has_exited());
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// What `SET ready` prints, which works in any state and so marks the end of a statement's output.
const READY: &str = "ready=yes";

/// A `skep sql --force` reading from a pipe. Its standard output and error arrive as one stream.
pub struct Client {
    pub process: Process,
    lines: Receiver<String>,
}

impl Client {
    pub fn start(mut command: Command) -> Self {
        let ((output, input), (sender, lines)) = (std::io::pipe().unwrap(), channel());
        command.stdin(Stdio::piped()).stdout(input.try_clone().unwrap()).stderr(input);
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut client = Self { process: Process(command.spawn().unwrap()), lines };
        client.run(&format!("SET {READY}"));
        client
    }

    /// Starts a statement, and does not wait for it.
    pub fn send(&mut self, statement: &str) {
        let text = format!("{statement};\nSET ready;\n");
        self.process.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    fn line(&mut self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("the client answers")
    }

    /// Starts a statement that must have to wait for a lock.
    #[track_caller]
    pub fn send_blocked(&mut self, statement: &str) {
        assert!(self.send_and_see_if_blocked(statement), "`{statement}` did not wait");
    }

    /// Starts a statement that has no rows, and returns when it has ended or, with `true`, has to wait.
    #[track_caller]
    pub fn send_and_see_if_blocked(&mut self, statement: &str) -> bool {
        self.send(statement);
        let line = self.line();
        assert!(is_notice(&line) || line == READY, "`{statement}`: {line}");
        line != READY
    }

    /// The rows of the statement that was sent, or its error.
    #[track_caller]
    pub fn receive(&mut self) -> Result<Vec<String>, String> {
        let mut rows = Vec::new();
        loop {
            match self.line() {
                line if line == READY => break,
                line if is_notice(&line) => {}
                line => rows.push(line),
            }
        }
        if rows.iter().any(|line| line.starts_with("FAILED: ")) { Err(rows.join("\n")) } else { Ok(rows) }
    }

    #[track_caller]
    pub fn attempt(&mut self, statement: &str) -> Result<Vec<String>, String> {
        self.send(statement);
        self.receive()
    }

    #[track_caller]
    pub fn run(&mut self, statement: &str) -> Vec<String> {
        self.attempt(statement).unwrap_or_else(|error| panic!("`{statement}`: {error}"))
    }

    #[track_caller]
    pub fn fails(&mut self, statement: &str, part: &str) {
        crate::assert_mentions(&self.attempt(statement).unwrap_err(), part);
    }

    /// Ends its input, and waits for it to exit.
    pub fn close(mut self) -> ExitStatus {
        self.process.0.stdin.take();
        self.process.wait()
    }
}

fn is_notice(line: &str) -> bool {
    !line.starts_with("FAILED: ") && line.to_lowercase().contains("waiting for the ") && !line.contains('\t')
}
