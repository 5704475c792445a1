//! Finds the cells of a block of CSV.

use super::{Limit, Quoting, Span};
use crate::records::Dialect;
use crate::records::csv::{Layout, NULL_ROW};
use crate::search::Places;

/// Adds to `spans` the cells of the usual records that start `input`, and gives those records' length.
pub(super) fn cut(
    input: &[u8],
    layout: &Layout,
    dialect: &Dialect,
    limit: Limit,
    spans: &mut Vec<Span>,
) -> Option<usize> {
    let separator = layout.separator.byte;
    let width = layout.slots.len();
    if layout.separator.is_padded
        || dialect.escape.is_some()
        || dialect.quote == Some(separator)
        || width == 0
    {
        return None;
    }
    let marks = Places::new(input, [separator, dialect.quote.unwrap_or(separator), b'\n', b'\r']);
    let mut scanner = Scanner { input, marks, separator, quote: dialect.quote };
    let mut start = 0;
    let mut length = 0;
    while start < limit.bytes && spans.len() < limit.cells {
        let before = spans.len();
        let Some(end) = scanner.record(start, spans) else {
            spans.truncate(before);
            break;
        };
        if end == start {
            // A blank line, or the second half of CRLF.
            spans.truncate(before);
        } else if spans.len() - before == width && is_usual(input, &spans[before..]) {
            length = end;
        } else {
            spans.truncate(before);
            break;
        }
        start = end + 1;
    }
    Some(length)
}

/// Whether a record is neither blank, nor the row of `NULL`s, nor after a byte-order mark.
#[inline]
fn is_usual(input: &[u8], cells: &[Span]) -> bool {
    let first = &input[cells[0].bytes()];
    let is_blank = |cell: &Span| cell.quoting == Quoting::Bare && input[cell.bytes()].trim_ascii().is_empty();
    let is_null_row = || first == NULL_ROW.as_bytes() && cells[1..].iter().all(is_blank);
    !cells.iter().all(is_blank) && !is_null_row() && !first.starts_with("\u{feff}".as_bytes())
}

struct Scanner<'a> {
    input: &'a [u8],
    /// The places of the separators, quotes and line ends that are yet to come.
    marks: Places<'a, 4>,
    separator: u8,
    quote: Option<u8>,
}

impl Scanner<'_> {
    /// Adds the cells of the record at `start`, and gives the place of its line's end.
    #[inline]
    fn record(&mut self, mut start: usize, spans: &mut Vec<Span>) -> Option<usize> {
        loop {
            let mut end = self.marks.next()?;
            if Some(self.input[end]) != self.quote {
                spans.push(Span::new(start..end, Quoting::Bare));
            } else if end == start {
                let span = self.quoted(start + 1)?;
                end = span.bytes().end + 1;
                spans.push(span);
            } else {
                // Inside a bare cell, a quote is text.
                continue;
            }
            if self.input[end] != self.separator {
                return Some(end);
            }
            start = end + 1;
        }
    }

    /// The quoted cell whose text is at `start`. It takes the mark after the closing quote too.
    #[inline]
    fn quoted(&mut self, start: usize) -> Option<Span> {
        let mut quoting = Quoting::Quoted;
        loop {
            let closing = self.marks.find(|place| Some(self.input[*place]) == self.quote)?;
            let after = self.marks.next().filter(|after| *after == closing + 1)?;
            if Some(self.input[after]) != self.quote {
                return Some(Span::new(start..closing, quoting));
            }
            quoting = Quoting::Doubled;
        }
    }
}
