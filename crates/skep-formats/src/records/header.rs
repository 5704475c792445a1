//! Finds the separator and the header of CSV by the table's columns, from as few lines as possible.
//!
//! | A line that | Is |
//! | --- | --- |
//! | Names columns | The header. Lines above it that cannot be rows are titles |
//! | Is first, and is a whole row with a value that is not text | A row |
//! | Has a word for every column, two or more of which take no text | A header with other names |
//! | Could be a header or a row | An error that names the option |
//!
//! Invariant: no line that could be a row is dropped on a guess.

use std::collections::HashSet;

use skep_values::Value;

use super::Dialect;
use super::cells::{Cells, excerpt};
use super::csv::{Layout, Slot, value};
use super::frames::Frames;
use super::splitter::{Cell, SEPARATORS, Separator, Splitter, announced_separator, looks_padded};
use crate::{FormatError, Remarks, Result};

/// The most lines above a header.
const MAX_TITLES: usize = 20;

pub(super) const TITLES_SKIPPED: &str = "lines above the header were skipped";

/// One line under one separator.
struct Split {
    separator: Separator,
    texts: Vec<String>,
}

/// How well a line would do as a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    /// It has only text and `NULL`s, as a header would.
    AsText,
    WithValues,
}

enum Verdict {
    Header(Separator, Vec<Slot>),
    Row(Separator, Vec<Slot>),
    Title,
}

impl Split {
    fn of(line: &str, byte: u8, dialect: &Dialect) -> Self {
        let split = |separator| {
            let mut splitter = Splitter::new(separator, dialect);
            let mut text = format!("{line}\n").into_bytes();
            if splitter.split(&text).is_none() {
                // Its last cell goes on in the next line.
                text.extend(dialect.quote.into_iter().chain([b'\n']));
                splitter.split(&text);
            }
            Self { separator, texts: splitter.cells().map(|cell| cell.text.to_owned()).collect() }
        };
        let plain = split(Separator { byte, is_padded: false });
        if looks_padded(&plain.texts) { split(Separator { byte, is_padded: true }) } else { plain }
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    /// Whether it has `width` cells, and after them only empty ones.
    fn has_width(&self, width: usize) -> bool {
        self.texts.len() >= width && self.texts[width..].iter().all(|text| text.trim().is_empty())
    }

    /// How many of its cells name a column.
    fn known(&self, cells: &Cells) -> usize {
        self.filled().filter_map(|name| cells.position(name)).count()
    }

    fn values<'a>(&'a self, cells: &'a Cells) -> impl Iterator<Item = super::cells::Outcome<Value<'a>>> {
        let texts = self.texts.iter().zip(0..cells.fields.len());
        texts.map(|(text, column)| value(Cell { text, is_quoted: false }, cells, column))
    }

    fn fit(&self, cells: &Cells) -> Fit {
        if !self.has_width(cells.fields.len()) {
            return Fit::None;
        }
        let mut fit = Fit::AsText;
        for value in self.values(cells) {
            match value {
                Ok(Value::Null | Value::Text(_) | Value::Bytes(_)) => {}
                Err(problem) if !problem.is_ambiguous => return Fit::None,
                _ => fit = Fit::WithValues,
            }
        }
        fit
    }

    /// Whether it has a different word for each column, and several columns that could not hold theirs.
    fn has_other_names(&self, cells: &Cells) -> bool {
        let words: HashSet<_> = self.filled().filter(|text| text.starts_with(char::is_alphabetic)).collect();
        let typed = cells.fields.iter().filter(|field| !field.ty.is_text()).count();
        let misfits = self.values(cells).filter(|value| value.is_err()).count();
        self.has_width(cells.fields.len())
            && words.len() == cells.fields.len()
            && misfits == typed
            && typed > 1
    }

    /// Whether it has a cell for each column, and names none in another's place.
    fn lines_up(&self, cells: &Cells) -> bool {
        let is_in_place =
            |(text, place): (&String, usize)| cells.position(text).is_none_or(|own| own == place);
        self.has_width(cells.fields.len()) && self.texts.iter().zip(0..).all(is_in_place)
    }

    /// As a row, one space after one separator may be part of a text.
    fn as_row(&self, slots: Vec<Slot>) -> Verdict {
        let is_padded = self.separator.is_padded && self.filled().count() > 2;
        Verdict::Row(Separator { is_padded, ..self.separator }, slots)
    }
}

/// The split that scores highest. Of equals, that of the commoner separator.
fn best<K: Ord>(splits: &[Split], score: impl Fn(&Split) -> K) -> &Split {
    splits.iter().rev().max_by_key(|split| score(split)).expect("there is always a separator to try")
}

fn in_order(cells: &Cells) -> Vec<Slot> {
    (0..cells.fields.len()).map(Slot::Column).collect()
}

fn by_name(names: &[String], cells: &Cells) -> std::result::Result<Vec<Slot>, String> {
    let mut slots = Vec::new();
    let mut taken = vec![false; cells.fields.len()];
    let named = names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
    for name in &names[..named] {
        slots.push(match cells.position(name) {
            Some(column) if taken[column] => return Err(format!("column {} is given twice", name.trim())),
            Some(column) => {
                taken[column] = true;
                Slot::Column(column)
            }
            None if cells.dialect.ignore_unknown => Slot::Ignored,
            None if name.trim().is_empty() => Slot::Unnamed,
            None => return Err(cells.unknown(name.trim())),
        });
    }
    Ok(slots)
}

/// The search for the first row, which goes on as lines arrive.
pub(super) struct HeaderSearch {
    announced: Option<u8>,
    titles: Vec<(u64, String)>,
    remarks: Remarks,
}

impl HeaderSearch {
    pub fn new(remarks: Remarks) -> Self {
        Self { announced: None, titles: Vec::new(), remarks }
    }

    /// Takes lines until the rows begin, and then gives their layout.
    pub fn find(&mut self, frames: &mut Frames, cells: &Cells) -> Result<Option<Layout>> {
        while let Some(frame) = frames.next() {
            let refuse = |problem| FormatError::Header { line: frame.line, problem };
            let line = frames.checked_text(&frame, &cells.dialect).map_err(refuse)?;
            if line.bytes().all(|byte| SEPARATORS.contains(&byte) || byte == b' ') {
                continue;
            } else if let Some(byte) = announced_separator(line) {
                self.announced = Some(byte);
                continue;
            }
            let (separator, slots, first_line) = match self.judge(line, cells).map_err(refuse)? {
                Verdict::Header(separator, slots) => (separator, slots, frame.line + 1),
                Verdict::Row(separator, slots) if self.titles.is_empty() => {
                    frames.put_back(&frame);
                    (separator, slots, frame.line)
                }
                Verdict::Title if self.titles.len() < MAX_TITLES => {
                    self.titles.push((frame.line, excerpt(line)));
                    continue;
                }
                Verdict::Row(..) | Verdict::Title => return Err(self.no_header(cells)),
            };
            self.remark(&slots, cells);
            return Ok(Some(Layout { separator, first_line, width: slots.len(), slots }));
        }
        if frames.has_ended() && !self.titles.is_empty() { Err(self.no_header(cells)) } else { Ok(None) }
    }

    fn no_header(&self, cells: &Cells) -> FormatError {
        let (line, text) = &self.titles[0];
        let dialect = &cells.dialect;
        let advice = match dialect.header {
            Some(_) => "a header with other names must have one for each".to_owned(),
            None => dialect.header_advice(),
        };
        let problem = format!(
            "{text:?} is neither a header that names the columns {} nor a row of them; {advice}. {} names the cells, \
             and {} passes over lines",
            cells.names(),
            dialect.option("columns", "'a,b'"),
            dialect.option("skip", "N"),
        );
        FormatError::Header { line: *line, problem }
    }

    fn remark(&self, slots: &[Slot], cells: &Cells) {
        for (line, title) in &self.titles {
            self.remarks.add(TITLES_SKIPPED, || format!("line {line}: {title:?}"));
        }
        if cells.dialect.columns.is_some() {
            return;
        }
        let given: HashSet<_> = slots
            .iter()
            .filter_map(|slot| if let Slot::Column(column) = slot { Some(*column) } else { None })
            .collect();
        for (_, field) in cells.fields.iter().enumerate().filter(|(column, _)| !given.contains(column)) {
            self.remarks
                .add("columns are not in the header, and get their default or NULL", || field.name.clone());
        }
    }

    fn judge(&self, line: &str, cells: &Cells) -> std::result::Result<Verdict, String> {
        let dialect = &cells.dialect;
        let bytes = dialect.separator.or(self.announced).map_or(SEPARATORS.to_vec(), |byte| vec![byte]);
        let splits: Vec<_> = bytes.into_iter().map(|byte| Split::of(line, byte, dialect)).collect();
        let of_width = |width| best(&splits, |split| (split.has_width(width), split.texts.len()));

        if let Some(names) = &dialect.columns {
            let split = of_width(names.len());
            let slots = by_name(names, cells)?;
            let repeats_names =
                split.filled().map(str::to_lowercase).eq(names.iter().map(|name| name.to_lowercase()));
            let is_header = dialect.header.unwrap_or(repeats_names);
            return Ok(if is_header { Verdict::Header(split.separator, slots) } else { split.as_row(slots) });
        }
        let whole = of_width(cells.fields.len());
        let row = best(&splits, |split| split.fit(cells));
        let fit = row.fit(cells);
        if dialect.header == Some(false) {
            return Ok(if fit == Fit::None { whole } else { row }.as_row(in_order(cells)));
        }

        let is_declared = dialect.header == Some(true);
        let ambiguous = || {
            let advice = dialect.header_advice();
            format!(
                "{:?} could be a header or a row of the columns {}; {advice}",
                excerpt(line),
                cells.names()
            )
        };
        let named = best(&splits, |split| split.known(cells));
        let known = named.known(cells);
        let has_other_cells = known < named.filled().count();
        if known > 0 {
            let could_be_row = fit == Fit::WithValues || fit == Fit::AsText && known == 1;
            if has_other_cells && could_be_row && !is_declared {
                return Err(ambiguous());
            }
            return match by_name(&named.texts, cells) {
                Ok(slots) => Ok(Verdict::Header(named.separator, slots)),
                Err(problem) if !named.lines_up(cells) => Err(problem),
                Err(_) if is_declared => Ok(Verdict::Header(named.separator, in_order(cells))),
                Err(problem) => Err(format!(
                    "{problem}, and {} takes the cells in order",
                    dialect.option("header", "true")
                )),
            };
        }
        // A title has one thing to say, where a header or a row has several.
        let is_title = whole.filled().count() < cells.fields.len().min(2);
        if is_declared && !whole.has_other_names(cells) {
            // Below a line that was passed over, this one could be the first row.
            let is_header = whole.has_width(cells.fields.len()) && self.titles.is_empty() && !is_title;
            return Ok(if is_header {
                Verdict::Header(whole.separator, in_order(cells))
            } else {
                Verdict::Title
            });
        }
        match fit {
            Fit::WithValues => Ok(row.as_row(in_order(cells))),
            Fit::AsText if !is_title => Err(ambiguous()),
            Fit::None if whole.has_other_names(cells) => {
                let kind = "headers name none of the columns, so their cells were taken in order";
                self.remarks.add(kind, || format!("{:?}", excerpt(line)));
                Ok(Verdict::Header(whole.separator, in_order(cells)))
            }
            _ => Ok(Verdict::Title),
        }
    }
}
