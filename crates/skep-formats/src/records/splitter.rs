//! Splits a CSV record into its cells, and remembers which were quoted: `""` is text, and nothing is `NULL`.

use std::ops::Range;

use csv_core::ReadFieldResult;
use serde::{Deserialize, Serialize};

use super::Dialect;
use crate::search::cell_end;

/// The separators that are tried, the commonest first.
pub(super) const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// What lies between cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Separator {
    pub byte: u8,
    /// Whether spaces around it belong to it, as in `a, b`, and not to the cells.
    pub is_padded: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub is_quoted: bool,
}

impl Cell<'_> {
    pub fn is_blank(self) -> bool {
        self.text.trim().is_empty()
    }
}

pub(super) struct Splitter {
    parser: csv_core::Reader,
    separator: u8,
    quote: Option<u8>,
    has_escape: bool,
    is_padded: bool,
    output: Vec<u8>,
    /// Each cell's part of `output`, and whether it was quoted.
    cells: Vec<(Range<usize>, bool)>,
    /// Whether a quoted cell went on past its closing quote. The parser would drop the quotes without a word.
    pub is_misquoted: bool,
}

impl Splitter {
    pub fn new(separator: Separator, dialect: &Dialect) -> Self {
        let escape = dialect.escape.filter(|escape| Some(*escape) != dialect.quote);
        let parser = csv_core::ReaderBuilder::new()
            .delimiter(separator.byte)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or(b'"'))
            .escape(escape)
            .build();
        Self {
            parser,
            separator: separator.byte,
            quote: dialect.quote,
            has_escape: escape.is_some(),
            is_padded: separator.is_padded,
            output: vec![0; 1024],
            cells: Vec::new(),
            is_misquoted: false,
        }
    }

    /// Splits the record that starts `input`, and gives its length if its line's end is there too.
    pub fn split(&mut self, input: &[u8]) -> Option<usize> {
        self.is_misquoted = false;
        self.split_usual(input).or_else(|| self.split_any(input))
    }

    /// Splits a record whose cells stand in it as they are, with no padding, escape or doubled quote.
    fn split_usual(&mut self, input: &[u8]) -> Option<usize> {
        // The parser passes over blank lines and a byte-order mark.
        if self.is_padded
            || self.quote == Some(self.separator)
            || matches!(input.first()?, b'\n' | b'\r' | 0xef)
        {
            return None;
        }
        self.cells.clear();
        let mut start = 0;
        loop {
            let end = match self.quote {
                Some(quote) if *input.get(start)? == quote => {
                    let closing = start
                        + 1
                        + memchr::memchr(quote, &input[start + 1..]).filter(|_| !self.has_escape)?;
                    self.cells.push((start + 1..closing, true));
                    closing + 1
                }
                _ => {
                    let end = start + cell_end(&input[start..], self.separator)?;
                    self.cells.push((start..end, false));
                    end
                }
            };
            match *input.get(end)? {
                b'\n' | b'\r' => {
                    self.output.resize(self.output.len().max(end), 0);
                    self.output[..end].copy_from_slice(&input[..end]);
                    return Some(end);
                }
                next if next == self.separator => start = end + 1,
                _ => return None,
            }
        }
    }

    fn split_any(&mut self, input: &[u8]) -> Option<usize> {
        self.parser.reset();
        self.cells.clear();
        let mut read = 0;
        loop {
            read += self.padding_before_quote(&input[read..]);
            let raw_start = read;
            let start = self.written();
            let mut end = start;
            let is_last = loop {
                // To the parser, no input would mean the end of the file.
                if read == input.len() {
                    return None;
                }
                let (state, taken, written) = self.parser.read_field(&input[read..], &mut self.output[end..]);
                read += taken;
                end += written;
                match state {
                    ReadFieldResult::Field { record_end } => break record_end,
                    ReadFieldResult::OutputFull => self.output.resize(2 * self.output.len(), 0),
                    ReadFieldResult::InputEmpty | ReadFieldResult::End => return None,
                }
            };
            self.add_cell(&input[raw_start..read - 1], start..end);
            if is_last {
                return Some(read - 1);
            }
        }
    }

    fn written(&self) -> usize {
        self.cells.last().map_or(0, |(span, _)| span.end)
    }

    /// To the parser, a quote after a space would be text.
    fn padding_before_quote(&self, input: &[u8]) -> usize {
        if !self.is_padded {
            return 0;
        }
        let spaces = input.iter().take_while(|byte| **byte == b' ').count();
        if input.get(spaces).copied() == self.quote { spaces } else { 0 }
    }

    fn add_cell(&mut self, raw: &[u8], span: Range<usize>) {
        let Some(quote) = self.quote.filter(|quote| raw.first() == Some(quote)) else {
            self.cells.push((span, false));
            return;
        };
        let closed = raw.trim_ascii_end();
        let span = span.start..span.end - (raw.len() - closed.len());
        let quotes = memchr::memchr_iter(quote, &self.output[span.clone()]).count();
        let is_doubled = self.has_escape || closed.len() == span.len() + quotes + 2;
        self.is_misquoted |= closed.last() != Some(&quote) || !is_doubled;
        self.cells.push((span, true));
    }

    /// Whether the last record had only separators and spaces.
    pub fn is_blank(&self) -> bool {
        self.cells
            .iter()
            .all(|(span, is_quoted)| !is_quoted && self.output[span.clone()].trim_ascii().is_empty())
    }

    /// The cells of the last record. There are none if it is not UTF-8.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'_>> + Clone {
        let (output, cells) = match simdutf8::basic::from_utf8(&self.output[..self.written()]) {
            Ok(output) => (output, &self.cells[..]),
            Err(_) => ("", &[][..]),
        };
        cells.iter().map(move |(span, is_quoted)| {
            let text = output.get(span.clone()).unwrap_or_default();
            let text = if self.is_padded && !is_quoted { text.trim_matches(' ') } else { text };
            Cell { text, is_quoted: *is_quoted }
        })
    }
}

/// The separator that a first line such as `sep=;` announces to a spreadsheet.
pub(super) fn announced_separator(line: &str) -> Option<u8> {
    match line.trim_matches('"').strip_prefix("sep=")?.as_bytes() {
        [byte] => Some(*byte),
        _ => None,
    }
}

/// Whether `cells`, split with no regard to padding, have a space after each separator.
pub(super) fn looks_padded(cells: &[String]) -> bool {
    let mut later = cells.iter().skip(1).filter(|cell| !cell.is_empty()).peekable();
    later.peek().is_some() && later.all(|cell| cell.starts_with(' '))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_shortcut_splits_as_the_parser_does(text in "([,,,\" \r\n]|\"[a,\n]{0,3}\"|[aé]{1,9}){0,8}\n") {
            let mut splitter = Splitter::new(Separator { byte: b',', is_padded: false }, &Dialect::default());
            let cells = |splitter: &Splitter| format!("{:?}", Vec::from_iter(splitter.cells()));
            if let Some(length) = splitter.split_usual(text.as_bytes()) {
                let usual = cells(&splitter);
                prop_assert_eq!(splitter.split_any(text.as_bytes()), Some(length));
                prop_assert_eq!(cells(&splitter), usual);
                prop_assert!(!splitter.is_misquoted);
            }
        }
    }
}
