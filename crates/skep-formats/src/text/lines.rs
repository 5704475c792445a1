//! The lines of a text file, without its header and footer. LF, CRLF and CR all end a line, as in Hadoop.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::Encoding;
use skep_core::storage::{FileReader, StorageError};

use crate::io::open_text;
use crate::{FormatError, Result};

/// The longest line, or record of several lines.
pub(crate) const MAX_RECORD_BYTES: usize = 1 << 30;

pub(crate) struct Lines {
    pub path: PathBuf,
    /// The number of the line last given, from 1.
    pub number: u64,
    input: Box<dyn BufRead + Send>,
    /// Read ahead, to know that they are not the footer.
    ahead: VecDeque<Vec<u8>>,
    footer: usize,
}

impl Lines {
    pub fn open(
        file: Arc<dyn FileReader>,
        encoding: Option<&'static Encoding>,
        header: usize,
        footer: usize,
    ) -> Result<Self> {
        let path = file.path().to_owned();
        let mut lines =
            Self { path, number: 0, input: open_text(file, encoding)?, ahead: VecDeque::new(), footer };
        while lines.number < header as u64 && lines.next(&mut Vec::new())? {}
        Ok(lines)
    }

    /// Puts the next line in `line`, and says whether there was one.
    pub fn next(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        while self.ahead.len() <= self.footer {
            line.clear();
            if !read_line(&mut self.input, line).map_err(StorageError::of("read", &self.path))? {
                return Ok(false);
            }
            self.ahead.push_back(std::mem::take(line));
        }
        *line = self.ahead.pop_front().unwrap_or_default();
        self.number += 1;
        Ok(true)
    }

    /// Where the reader is, for a message.
    pub fn place(&self) -> String {
        format!("{}, line {}", self.path.display(), self.number)
    }

    pub fn error(&self, line: u64, problem: impl ToString) -> FormatError {
        FormatError::Line { path: self.path.clone(), line, problem: problem.to_string() }
    }
}

fn read_line(input: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    loop {
        let buffer = input.fill_buf()?;
        let length = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(buffer.len());
        let (end, exhausted) = (buffer.get(length).copied(), buffer.is_empty());
        line.extend_from_slice(&buffer[..length]);
        input.consume(length + usize::from(end.is_some()));
        if line.len() > MAX_RECORD_BYTES {
            return Err(io::Error::other("a line is longer than 1 GiB"));
        }
        if end == Some(b'\r') && input.fill_buf()?.starts_with(b"\n") {
            input.consume(1);
        }
        if end.is_some() || exhausted {
            return Ok(!exhausted || !line.is_empty());
        }
    }
}
