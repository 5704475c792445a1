//! A stream being read: fetched and decompressed a chunk at a time, so a seek skips what lies between.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use skep_core::storage::FileReader;

use crate::compression::{Codec, HEADER_BYTES};
use crate::error::{Decoded, corrupt, within};
use crate::limits;

/// Bytes that always follow the unread ones, so that decoders can load whole words without a special case.
pub const PADDING: usize = 80;
const READ_AHEAD: u64 = 64 << 10;

/// A file, and a part of it that is already in memory.
#[derive(Clone, Debug)]
pub struct Source {
    file: Arc<dyn FileReader>,
    window: Bytes,
    window_start: u64,
}

impl Source {
    pub fn new(file: Arc<dyn FileReader>) -> Self {
        Self { file, window: Bytes::new(), window_start: 0 }
    }

    /// The bytes of `range`. If they must be read, so are those up to `ahead`.
    pub fn get(&mut self, range: Range<u64>, ahead: u64) -> Decoded<&[u8]> {
        if range.start < self.window_start || range.end > self.window_start + self.window.len() as u64 {
            self.window = self.file.read(range.start..ahead.max(range.end))?;
            self.window_start = range.start;
        }
        Ok(&self.window[(range.start - self.window_start) as usize..(range.end - self.window_start) as usize])
    }
}

/// The numbers of a row index entry, which a column's streams consume in turn.
pub struct Positions<'a>(pub &'a [u64]);

impl Positions<'_> {
    pub fn next(&mut self) -> Decoded<u64> {
        self.0.split_off_first().copied().ok_or_else(|| corrupt("a row index entry is too short"))
    }

    /// A count of values to pass over within a run.
    pub fn next_in_run(&mut self) -> Decoded<usize> {
        within(self.next()?, 1 << 16, "a row index offset")
    }
}

/// The decompressed bytes of one stream.
pub struct Input {
    source: Source,
    codec: Codec,
    range: Range<u64>,
    /// Where in the file the next chunk starts.
    next_chunk: u64,
    /// The last chunk's place in the file and in `buffer`.
    last_chunk: Option<(u64, usize)>,
    /// Unread bytes lie at `position..end`, and `PADDING` follows.
    buffer: Vec<u8>,
    position: usize,
    end: usize,
}

impl Input {
    pub fn new(source: Source, range: Range<u64>, codec: Codec) -> Self {
        let (next_chunk, buffer) = (range.start, vec![0; PADDING]);
        Self { source, codec, range, next_chunk, last_chunk: None, buffer, position: 0, end: 0 }
    }

    /// How many bytes can be read without loading a chunk.
    pub fn available(&self) -> usize {
        self.end - self.position
    }

    /// The available bytes and the padding after them.
    pub fn padded(&self) -> &[u8] {
        &self.buffer[self.position..]
    }

    pub fn advance(&mut self, count: usize) {
        debug_assert!(count <= self.available());
        self.position += count;
    }

    /// Makes `count` bytes available, or all that remain.
    #[inline]
    pub fn want(&mut self, count: usize) -> Decoded<()> {
        while self.available() < count && self.next_chunk < self.range.end {
            self.load_chunk()?;
        }
        Ok(())
    }

    /// Consumes `count` bytes and returns them with at least `PADDING` more.
    #[inline]
    pub fn take_padded(&mut self, count: usize) -> Decoded<&[u8]> {
        self.want(count)?;
        if self.available() < count {
            return Err(corrupt("a stream ends before its last value"));
        }
        self.position += count;
        Ok(&self.buffer[self.position - count..])
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Decoded<&[u8]> {
        Ok(&self.take_padded(count)?[..count])
    }

    #[inline]
    pub fn byte(&mut self) -> Decoded<u8> {
        Ok(self.take(1)?[0])
    }

    /// Hands `count` bytes to `sink` in pieces, so that only one chunk is in memory.
    pub fn drain(&mut self, mut count: usize, mut sink: impl FnMut(&[u8])) -> Decoded<()> {
        while count > 0 {
            self.want(1)?;
            let piece = self.available().clamp(1, count);
            sink(self.take(piece)?);
            count -= piece;
        }
        Ok(())
    }

    /// Everything in a stream of metadata.
    pub fn into_bytes(mut self) -> Decoded<Vec<u8>> {
        self.want(limits::METADATA_BYTES + 1)?;
        self.buffer.truncate(within(self.end as u64, limits::METADATA_BYTES, "the size of its metadata")?);
        Ok(self.buffer)
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Decoded<()> {
        let chunk = self.range.start.checked_add(positions.next()?).filter(|chunk| *chunk <= self.range.end);
        let chunk = chunk.ok_or_else(|| corrupt("a row index points outside its stream"))?;
        let offset = if self.codec.is_chunked() { positions.next()? } else { 0 };
        match self.last_chunk {
            Some((loaded, start)) if loaded == chunk => self.position = start,
            _ => (self.next_chunk, self.last_chunk, self.position) = (chunk, None, self.end),
        }
        self.take(within(offset, limits::BLOCK_BYTES, "a row index offset")?).map(drop)
    }

    #[inline(never)]
    fn load_chunk(&mut self) -> Decoded<()> {
        let unread = self.available();
        if self.position > 0 {
            self.buffer.copy_within(self.position..self.end, 0);
        }
        self.buffer.truncate(unread);
        self.last_chunk = Some((self.next_chunk, unread));
        let loaded = self.append_chunk();
        (self.position, self.end) = (0, self.buffer.len());
        self.buffer.extend_from_slice(&[0; PADDING]);
        loaded
    }

    fn append_chunk(&mut self) -> Decoded<()> {
        let (start, end) = (self.next_chunk, self.range.end);
        let ahead = end.min(start + READ_AHEAD);
        if !self.codec.is_chunked() {
            self.buffer.extend_from_slice(self.source.get(start..ahead, ahead)?);
            self.next_chunk = ahead;
            return Ok(());
        }
        let inside = |offset: u64| {
            if offset <= end { Ok(offset) } else { Err(corrupt("a chunk overruns its stream")) }
        };
        let body = inside(start + HEADER_BYTES as u64)?;
        let header =
            self.source.get(start..body, ahead)?.iter().rfold(0, |n, byte| n << 8 | u64::from(*byte));
        self.next_chunk = inside(body + (header >> 1))?;
        // Reading the next header along with this body makes it one read for each chunk.
        let bytes = self.source.get(body..self.next_chunk, end.min(self.next_chunk + HEADER_BYTES as u64))?;
        if header & 1 == 1 {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        }
        self.codec.decompress(bytes, &mut self.buffer)
    }
}
