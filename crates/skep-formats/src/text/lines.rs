//! The lines of a text file, without its header and footer. LF, CRLF and CR all end a line, as in Hadoop.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::Encoding;
use memchr::memchr2;
use skep_core::storage::{FileReader, StorageError};

use crate::io::{BUFFER_BYTES, Cursor, open_text};
use crate::{FormatError, Result};

/// The longest line, or record of several lines.
pub(crate) const MAX_RECORD_BYTES: usize = 1 << 30;

pub(crate) struct Lines {
    pub path: PathBuf,
    /// The number of the line last given, from 1 at the start of the file or of the part.
    pub number: u64,
    input: Box<dyn BufRead + Send>,
    /// Read ahead, to know that they are not the footer.
    ahead: VecDeque<Vec<u8>>,
    footer: usize,
    /// How many more bytes a line may start in.
    left: u64,
    /// The file and where its first line here starts, if this is a part that has lines before it.
    part: Option<(Arc<dyn FileReader>, u64)>,
}

impl Lines {
    pub fn open(
        file: Arc<dyn FileReader>,
        encoding: Option<&'static Encoding>,
        header: usize,
        footer: usize,
    ) -> Result<Self> {
        let path = file.path().to_owned();
        let input = open_text(file, encoding)?;
        let mut lines =
            Self { path, number: 0, input, ahead: VecDeque::new(), footer, left: u64::MAX, part: None };
        while lines.number < header as u64 && lines.next(&mut Vec::new())? {}
        Ok(lines)
    }

    /// The lines that start in some `bytes` of a file that [is plain](crate::io::is_plain).
    pub fn within(file: Arc<dyn FileReader>, bytes: Range<u64>, header: usize) -> Result<Self> {
        let path = file.path().to_owned();
        let top = if file.read(0..file.size().min(3))? == "\u{feff}" { 3 } else { 0 };
        let mut start = skip_lines(&file, top, header).map_err(StorageError::of("read", &path))?;
        if start < bytes.start {
            start = skip_lines(&file, bytes.start - 1, 1).map_err(StorageError::of("read", &path))?;
        }
        Ok(Self {
            path,
            number: 0,
            input: Box::new(stored_from(&file, start)),
            ahead: VecDeque::new(),
            footer: 0,
            left: bytes.end.saturating_sub(start),
            part: (start > top).then_some((file, start)),
        })
    }

    /// Puts the next line in `line`, and says whether there was one.
    pub fn next(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        loop {
            if self.left == 0 {
                return Ok(false);
            }
            let taken = read_line(&mut self.input, line)
                .map_err(|error| StorageError::of("read", &self.path)(error))?;
            self.left = self.left.saturating_sub(taken);
            if taken == 0 {
                return Ok(false);
            } else if self.footer == 0 {
                break;
            }
            self.ahead.push_back(std::mem::take(line));
            if self.ahead.len() > self.footer {
                *line = self.ahead.pop_front().unwrap_or_default();
                break;
            }
        }
        self.number += 1;
        Ok(true)
    }

    /// Where the reader is, for a message. A part counts the lines before it only now.
    pub fn place(&self) -> String {
        let path = self.path.display();
        let Some((file, start)) = &self.part else { return format!("{path}, line {}", self.number) };
        match lines_before(file, *start) {
            Ok(before) => format!("{path}, line {}", before + self.number),
            Err(_) => format!("{path}, line {} from byte {start} on", self.number),
        }
    }

    pub fn error(&self, line: u64, problem: impl ToString) -> FormatError {
        FormatError::Line { path: self.path.clone(), line, problem: problem.to_string() }
    }
}

fn stored_from(file: &Arc<dyn FileReader>, offset: u64) -> BufReader<Cursor> {
    BufReader::with_capacity(BUFFER_BYTES, Cursor { file: file.clone(), offset })
}

/// The offset after `count` line ends, from `offset` on.
fn skip_lines(file: &Arc<dyn FileReader>, mut offset: u64, count: usize) -> io::Result<u64> {
    let mut input = stored_from(file, offset);
    for _ in 0..count {
        match read_line(&mut input, &mut Vec::new())? {
            0 => break,
            taken => offset += taken,
        }
    }
    Ok(offset)
}

fn lines_before(file: &Arc<dyn FileReader>, offset: u64) -> io::Result<u64> {
    let mut input = io::Read::take(stored_from(file, 0), offset);
    let mut line = Vec::new();
    let mut count = 0;
    while read_line(&mut input, &mut line)? > 0 {
        count += 1;
    }
    Ok(count)
}

/// Puts the next line in `line`, and gives how many bytes it took, its end included. That is 0 if there is none.
fn read_line(input: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    line.clear();
    loop {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return Ok(line.len() as u64);
        }
        let length = memchr2(b'\n', b'\r', buffer).unwrap_or(buffer.len());
        let end = buffer.get(length).copied();
        line.extend_from_slice(&buffer[..length]);
        input.consume(length + usize::from(end.is_some()));
        if line.len() > MAX_RECORD_BYTES {
            return Err(io::Error::other("a line is longer than 1 GiB"));
        }
        if end == Some(b'\r') && input.fill_buf()?.starts_with(b"\n") {
            input.consume(1);
            return Ok(line.len() as u64 + 2);
        } else if end.is_some() {
            return Ok(line.len() as u64 + 1);
        }
    }
}
