//! A file's text, on its way into frames.

use std::io::{BufRead, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use skep_core::storage::{FileReader, StorageError};

use super::Dialect;
use super::frames::Frames;
use crate::Result;
use crate::io::open_text;

const CHUNK_BYTES: usize = 1 << 20;

enum Source {
    Decoded(Box<dyn BufRead + Send>),
    /// The bytes that are yet to be read, of a file that stores its text as it is.
    Stored(Arc<dyn FileReader>, Range<u64>),
}

pub(super) struct Input {
    pub path: PathBuf,
    source: Source,
}

impl Input {
    /// All of a file's text.
    pub fn open(file: &Arc<dyn FileReader>, dialect: &Dialect) -> Result<Self> {
        let source = Source::Decoded(open_text(file.clone(), dialect.encoding)?);
        Ok(Self { path: file.path().to_owned(), source })
    }

    /// Some `bytes` of a file that [is plain](crate::io::is_plain).
    pub fn within(file: &Arc<dyn FileReader>, bytes: Range<u64>) -> Self {
        let source = Source::Stored(file.clone(), bytes.start..bytes.end.min(file.size()));
        Self { path: file.path().to_owned(), source }
    }

    /// More text, or none at the end. Each try at a long record, of which some is `waiting`, sees twice as much.
    pub fn read_more(&mut self, waiting: usize) -> Result<bytes::Bytes> {
        let wanted = waiting.max(CHUNK_BYTES) as u64;
        match &mut self.source {
            Source::Decoded(text) => {
                let mut bytes = Vec::with_capacity(CHUNK_BYTES);
                text.take(wanted).read_to_end(&mut bytes).map_err(StorageError::of("read", &self.path))?;
                Ok(bytes.into())
            }
            Source::Stored(_, left) if left.is_empty() => Ok(Default::default()),
            Source::Stored(file, left) => {
                let end = left.end.min(left.start + wanted);
                Ok(file.read(std::mem::replace(&mut left.start, end)..end)?)
            }
        }
    }

    /// Gives `frames` more text or its end, unless it has had both.
    pub fn fill(&mut self, frames: &mut Frames) -> Result<bool> {
        if frames.has_ended() {
            return Ok(false);
        }
        match &self.read_more(frames.waiting())?[..] {
            [] => frames.end(),
            bytes => frames.push(bytes),
        }
        Ok(true)
    }
}
