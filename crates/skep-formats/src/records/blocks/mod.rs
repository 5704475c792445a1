//! Cuts many usual records into their cells at once, so that each column can then be handled in a loop of its own.
//!
//! A block is a shortcut. It ends before the first record that is blank, broken or laid out in an unusual way, and its
//! user gives it up if a cell does not fit. Those records go through [`Frames`] one by one, where all the rules and
//! messages are.
//!
//! Invariant: a block has exactly the records, and the cells, that cutting them one by one would give.

mod csv;
mod json;

use std::ops::Range;

use super::Dialect;
use super::csv::Layout;
use super::frames::{Frames, count_lines};
use super::splitter::Cell;
use crate::rows::{BATCH_BYTES, BATCH_ROWS};

/// Fewer records are not worth a block.
const LEAST_ROWS: usize = 4;
/// How many records to take one by one where no block starts, before trying again.
pub(super) const ROWS_BETWEEN_TRIES: usize = 512;

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Quoted,
    /// Quoted, with doubled quotes inside.
    Doubled,
}

/// A cell's place in its block, without CSV's quotes.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    quoting: Quoting,
}

impl Span {
    fn new(bytes: Range<usize>, quoting: Quoting) -> Self {
        Self { start: bytes.start as u32, end: bytes.end as u32, quoting }
    }

    #[inline]
    fn bytes(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Where a block must end.
#[derive(Clone, Copy)]
struct Limit {
    /// No record starts here or later.
    bytes: usize,
    cells: usize,
}

/// Cuts blocks. It keeps only their memory from one to the next.
#[derive(Default)]
pub(super) struct Cutter {
    spans: Vec<Span>,
}

/// Consecutive records that have the same number of cells.
pub(super) struct Block<'a> {
    text: &'a str,
    /// Row by row.
    spans: &'a [Span],
    width: usize,
    line: u64,
    quote: char,
    /// The keys of JSON's cells, which are the same in every record. A cell is its value's JSON text.
    pub keys: Vec<&'a str>,
}

impl Cutter {
    /// The usual records that come next in `frames`, and start before the offset `end`. They are CSV if there is a
    /// `layout`. They stay in `frames` until it is told to [`advance`](Frames::advance) by the block's length.
    pub fn cut<'a>(
        &'a mut self,
        frames: &'a mut Frames,
        layout: Option<&Layout>,
        dialect: &Dialect,
        end: u64,
    ) -> Option<Block<'a>> {
        let (mark, rest) = frames.upcoming()?;
        let rest = &rest[..rest.len().min(BATCH_BYTES)];
        let bytes = usize::try_from(end.saturating_sub(mark.offset)).unwrap_or(usize::MAX);
        let limit = |width: usize| Limit { bytes, cells: width * BATCH_ROWS };
        self.spans.clear();
        let (length, width, keys) = match layout {
            Some(layout) => {
                let width = layout.slots.len();
                (csv::cut(rest, layout, dialect, limit(width), &mut self.spans)?, width, Vec::new())
            }
            None => {
                let template = json::Template::of(rest, mark.ends_at_brace?)?;
                let width = template.keys.len();
                (template.cut(rest, limit(width), &mut self.spans), width, template.keys)
            }
        };
        if self.spans.len() < LEAST_ROWS * width {
            return None;
        }
        let text = simdutf8::basic::from_utf8(&rest[..length]).ok()?;
        let quote = dialect.quote.unwrap_or_default().into();
        Some(Block { text, spans: &self.spans, width, line: mark.line, quote, keys })
    }
}

impl<'a> Block<'a> {
    pub fn rows(&self) -> usize {
        self.spans.len() / self.width
    }

    /// How many bytes of the input it takes.
    pub fn length(&self) -> usize {
        self.text.len()
    }

    /// The line that a record of CSV starts on.
    pub fn line(&self, row: usize) -> u64 {
        self.line + count_lines(&self.text.as_bytes()[..self.spans[row * self.width].bytes().start], false)
    }

    /// The JSON in `place` of a record.
    #[inline]
    pub fn json(&self, row: usize, place: usize) -> &'a str {
        &self.text[self.spans[row * self.width + place].bytes()]
    }

    /// The CSV cell in `place` of a record. One that has doubled quotes is spelled out in `scratch`.
    #[inline(always)]
    pub fn cell<'s>(&self, row: usize, place: usize, scratch: &'s mut String) -> Cell<'s>
    where
        'a: 's,
    {
        let span = self.spans[row * self.width + place];
        let mut text = &self.text[span.bytes()];
        if span.quoting == Quoting::Doubled {
            text = self.undoubled(text, scratch);
        }
        Cell { text, is_quoted: span.quoting != Quoting::Bare }
    }

    fn undoubled<'s>(&self, text: &str, scratch: &'s mut String) -> &'s str {
        scratch.clear();
        // Every other piece is the second quote of a pair.
        text.split_inclusive(self.quote).step_by(2).for_each(|piece| scratch.push_str(piece));
        scratch
    }
}
