//! Cuts text that is still arriving into statements.

use std::io::Read;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use encoding_rs_io::DecodeReaderBytesBuilder;
use skep_hiveql::{Position, is_blank, statement_end};

use crate::failure::{Failure, Result};

/// What the reading thread, or a signal, sends.
pub enum Arrival {
    Bytes(Vec<u8>),
    End(std::io::Result<()>),
    Interrupt,
}

/// The statements of a script, each with the place where it starts.
pub struct Script {
    name: String,
    arrivals: Option<Receiver<Arrival>>,
    /// Bytes that are not yet whole characters.
    undecoded: Vec<u8>,
    text: String,
    /// How much of `text` has been handed out.
    taken: usize,
    start: Position,
}

impl Script {
    pub fn of_text(text: &str) -> Self {
        Self {
            name: String::new(),
            arrivals: None,
            undecoded: Vec::new(),
            text: text.into(),
            taken: 0,
            start: Position::START,
        }
    }

    /// Reads `input` on a thread, so that a signal, sent to the returned sender, ends the wait for more.
    pub fn of_reader(name: String, input: impl Read + Send + 'static) -> (Self, SyncSender<Arrival>) {
        let (sender, arrivals) = sync_channel(2);
        let feed = sender.clone();
        std::thread::spawn(move || {
            let mut input = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
            let mut buffer = vec![0; 256 << 10];
            let end = loop {
                match input.read(&mut buffer) {
                    Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                    Ok(length @ 1..) if feed.send(Arrival::Bytes(buffer[..length].to_vec())).is_ok() => {}
                    other => break other.map(drop),
                }
            };
            feed.send(Arrival::End(end)).ok();
        });
        (Self { name, arrivals: Some(arrivals), ..Self::of_text("") }, sender)
    }

    /// Waits until there is a further `;` or the input has ended.
    fn fill(&mut self) -> Result<()> {
        self.text.drain(..std::mem::take(&mut self.taken));
        while let Some(arrivals) = &self.arrivals {
            // Text before a bad byte has had its turn by now.
            if self.undecoded.len() >= 4 {
                break;
            }
            match arrivals.recv().unwrap_or(Arrival::End(Ok(()))) {
                Arrival::Interrupt => return Err(Failure::Interrupted),
                Arrival::End(end) => {
                    end.map_err(|source| Failure::Read { name: self.name.clone(), source })?;
                    self.arrivals = None;
                }
                Arrival::Bytes(bytes) => {
                    self.undecoded.extend(bytes);
                    let valid = self.undecoded.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                    let (length, ends_statement) = (valid.len(), valid.contains(';'));
                    self.text.push_str(valid);
                    self.undecoded.drain(..length);
                    if ends_statement {
                        return Ok(());
                    }
                }
            }
        }
        match self.undecoded.is_empty() {
            true => Ok(()),
            false => {
                Err(Failure::NotText { name: self.name.clone(), line: self.start.after(&self.text).line })
            }
        }
    }

    pub fn next_statement(&mut self) -> Result<Option<(String, Position)>> {
        loop {
            let rest = &self.text[self.taken..];
            let Some(end) = statement_end(rest).or(self.arrivals.is_none().then_some(rest.len())) else {
                self.fill()?;
                continue;
            };
            if rest.is_empty() {
                return Ok(None);
            }
            let (statement, start, whole) = (&rest[..end], self.start, &rest[..rest.len().min(end + 1)]);
            (self.taken, self.start) = (self.taken + whole.len(), start.after(whole));
            if !is_blank(statement) {
                return Ok(Some((statement.replace("\r\n", "\n"), start)));
            }
        }
    }
}
