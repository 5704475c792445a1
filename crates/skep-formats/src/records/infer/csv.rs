//! Works out the separator, header and types of CSV files.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use skep_core::storage::{FileReader, Storage};
use skep_core::{Field, HiveType};

use super::evidence::{FirstLine, judge};
use super::guess::Guesses;
use super::spans::{Effort, File, Findings, survey};
use super::{Expected, Inferred};
use crate::records::blocks::Block;
use crate::records::cells::excerpt;
use crate::records::csv::{Layout, Slot, is_null_row};
use crate::records::file::{error_at, file_frames};
use crate::records::frames::{Frame, Frames};
use crate::records::header::TITLES_SKIPPED;
use crate::records::input::Input;
use crate::records::splitter::{SEPARATORS, Separator, announced_separator, looks_padded};
use crate::records::{Dialect, RecordFile};
use crate::{FormatError, Remarks, Result};

/// How many records decide the separator and where the header is.
const SAMPLE_RECORDS: usize = 100;

struct Sampled {
    line: u64,
    next_line: u64,
    text: String,
    cells: Vec<String>,
    /// Why it cannot be a record.
    problem: Option<String>,
}

impl Sampled {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// The start of a file.
struct Head<'a> {
    bytes: Vec<u8>,
    is_whole: bool,
    dialect: &'a Dialect,
}

/// A file's first records under one separator.
struct Sample {
    separator: Separator,
    records: Vec<Sampled>,
    /// The commonest number of cells, and how many records have it.
    width: usize,
    regular: usize,
}

impl Head<'_> {
    fn sample(&self, separator: Separator) -> Sample {
        let mut frames = file_frames(self.dialect);
        frames.split_at(separator, self.dialect.skip.saturating_add(1), self.dialect);
        frames.push(&self.bytes);
        if self.is_whole {
            frames.end();
        }
        let mut records = Vec::new();
        while records.len() < SAMPLE_RECORDS
            && let Some(frame) = frames.next()
        {
            let text = String::from_utf8_lossy(frames.text(&frame));
            if records.is_empty() && announced_separator(&text).is_some() {
                continue;
            }
            records.push(Sampled {
                line: frame.line,
                next_line: frames.line() + 1,
                text: excerpt(&text),
                cells: frames.splitter().cells().map(|cell| cell.text.to_owned()).collect(),
                problem: frames.checked_text(&frame, self.dialect).err(),
            });
        }
        let tally = |record: &Sampled| {
            let width = record.cells.len();
            (width > 1, records.iter().filter(|other| other.cells.len() == width).count(), width)
        };
        let sound = records.iter().filter(|record| record.problem.is_none());
        let (_, regular, width) = sound.map(tally).max().unwrap_or_default();
        Sample { separator, records, width, regular }
    }

    /// A sample for each separator that the file may have, the commonest first.
    fn samples(&self) -> Vec<Sample> {
        let first_line = self.bytes.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
        let given = self.dialect.separator.or_else(|| announced_separator(str::from_utf8(first_line).ok()?));
        let sample = |byte| {
            let plain = self.sample(Separator { byte, is_padded: false });
            match plain.records.get(plain.titles()) {
                Some(first) if looks_padded(&first.cells) => self.sample(Separator { byte, is_padded: true }),
                _ => plain,
            }
        };
        given.map_or(SEPARATORS.to_vec(), |byte| vec![byte]).into_iter().map(sample).collect()
    }
}

impl Sample {
    /// The sample under the separator that splits `file` most evenly.
    fn of(file: &Arc<dyn FileReader>, dialect: &Dialect) -> Result<Self> {
        let mut input = Input::open(file, dialect)?;
        let mut head = Head { bytes: Vec::new(), is_whole: false, dialect };
        let mut samples = loop {
            let more = input.read_more(head.bytes.len())?;
            head.bytes.extend_from_slice(&more);
            head.is_whole = more.is_empty();
            let samples = head.samples();
            let is_enough = if head.bytes.len() < 1 << 20 { SAMPLE_RECORDS } else { 2 };
            if head.is_whole || samples.iter().any(|sample| sample.records.len() >= is_enough) {
                break samples;
            }
        };
        samples.sort_by_key(|sample| std::cmp::Reverse(sample.score()));
        if let [best, next, ..] = &samples[..]
            && best.score().is_some()
            && best.score() == next.score()
        {
            let [one, other] = [best, next].map(|sample| char::from(sample.separator.byte));
            let option = dialect.option("delim", &format!("{other:?}"));
            let problem =
                format!("{one:?} and {other:?} could each be the separator; name it as in {option}");
            return Err(error_at(file.path(), best.records[0].line, problem));
        }
        Ok(samples.swap_remove(0))
    }

    /// How many records may be titles. A title has one thing to say, where a header has several.
    fn titles(&self) -> usize {
        let is_table = |record: &Sampled| {
            let is_comment = record.text.starts_with("# ") && record.cells.len() != self.width;
            record.filled() > 1 && record.cells.len() + 1 >= self.width && !is_comment
        };
        self.records.iter().position(is_table).unwrap_or(0)
    }

    /// How well the separator does, if it splits the header and most of what follows.
    fn score(&self) -> Option<(usize, usize)> {
        let titles = self.titles();
        let split = self.records.iter().filter(|record| record.cells.len() > 1).count();
        let is_plausible = self.width > 1
            && 2 * split > self.records.len() - titles
            && titles + 1 < self.records.len().max(2);
        is_plausible.then_some((self.regular, self.width))
    }

    fn judge(&self, index: usize, expected: &Expected) -> FirstLine {
        let body: Vec<_> = self.records[index + 1..].iter().map(|record| &record.cells[..]).collect();
        judge(&self.records[index].cells, &body, expected)
    }

    /// Which record is the header, if one is. Lines are taken for titles only above a header.
    fn header(&self, dialect: &Dialect, expected: &Expected) -> std::result::Result<Option<usize>, &Sampled> {
        let titles = self.titles();
        let first = &self.records[titles];
        match (dialect.header, &dialect.columns) {
            (Some(true), _) => {
                let is_below_titles = match self.judge(titles, expected) {
                    FirstLine::Header => true,
                    FirstLine::Row => false,
                    // With one name, as in `,total`, a header looks like a title.
                    FirstLine::Unclear => self.records[0].cells.len() != self.width,
                };
                return Ok(Some(if is_below_titles { titles } else { 0 }));
            }
            (Some(false), _) => return Ok(None),
            (None, Some(names)) => {
                let own = first.cells.iter().map(|cell| cell.trim().to_lowercase());
                return Ok(own.eq(names.iter().map(|name| name.to_lowercase())).then_some(titles));
            }
            (None, None) => {}
        }
        // A spreadsheet may have the names of groups of columns above those of the columns.
        let names_groups = self.records.get(titles + 2).is_some()
            && 2 * first.filled() <= self.records[titles + 1].filled()
            && self.judge(titles + 1, expected) == FirstLine::Header;
        match (self.judge(titles, expected), self.judge(0, expected)) {
            (FirstLine::Header | FirstLine::Unclear, _) if names_groups => Ok(Some(titles + 1)),
            (FirstLine::Header, _) => Ok(Some(titles)),
            (FirstLine::Row, FirstLine::Row) => Ok(None),
            (FirstLine::Row, FirstLine::Header) if self.records[0].cells.len() == self.width => Ok(Some(0)),
            (FirstLine::Row, _) => Err(&self.records[0]),
            (FirstLine::Unclear, _) => Err(first),
        }
    }
}

/// A file's layout with a column for each cell, and the cells' names, which are empty where it gives none.
fn layout_of(
    file: &Arc<dyn FileReader>,
    dialect: &Dialect,
    expected: &Expected,
    remarks: &Remarks,
) -> Result<Option<(Layout, Vec<String>)>> {
    let sample = Sample::of(file, dialect)?;
    if sample.records.is_empty() {
        return Ok(None);
    }
    let refuse = |record: &Sampled, problem: &str| error_at(file.path(), record.line, problem);
    let flawed = sample.records.iter().find_map(|record| Some(refuse(record, record.problem.as_ref()?)));
    let header = match sample.header(dialect, expected) {
        Ok(header) => header,
        Err(record) => {
            let problem =
                format!("{:?} could be a header or a row; {}", record.text, dialect.header_advice());
            return Err(flawed.unwrap_or_else(|| refuse(record, &problem)));
        }
    };
    let first = &sample.records[header.unwrap_or(0)];
    let preamble = &sample.records[..header.unwrap_or(0)];
    if let Some(error) =
        flawed.filter(|_| preamble.iter().chain([first]).any(|record| record.problem.is_some()))
    {
        return Err(error);
    }
    for title in preamble {
        remarks.add(TITLES_SKIPPED, || {
            format!("{}, line {}: {:?}", file.path().display(), title.line, title.text)
        });
    }
    let names = match (&dialect.columns, header) {
        (Some(names), _) => names,
        (None, Some(_)) => &first.cells,
        (None, None) => &vec![String::new(); first.cells.len()],
    };
    let names: Vec<_> = names.iter().map(|name| name.trim().to_lowercase()).collect();
    // In a row, one space after one separator may be part of a text.
    let is_padded = sample.separator.is_padded && (header.is_some() || first.filled() > 2);
    let layout = Layout {
        separator: Separator { is_padded, ..sample.separator },
        first_line: if header.is_some() { first.next_line } else { first.line },
        slots: (0..names.len()).map(Slot::Column).collect(),
        width: names.iter().rposition(|name| !name.is_empty()).map_or(names.len(), |last| last + 1),
    };
    Ok(Some((layout, names)))
}

impl Findings for Guesses {
    #[inline]
    fn add(&mut self, file: &File<'_>, frames: &Frames, frame: &Frame) -> std::result::Result<(), String> {
        let RecordFile { dialect, layout, .. } = &file.format;
        let layout = layout.as_ref().expect("only a file that has a layout is looked through");
        let text = frames.checked_text(frame, dialect)?;
        let record = frames.splitter().cells();
        layout.check_width(text, record.clone())?;
        if is_null_row(record.clone()) {
            return Ok(());
        }
        for (cell, guess) in record.zip(&mut self.columns) {
            if !cell.text.is_empty() && dialect.null.as_deref() != Some(cell.text) {
                guess.add(cell.text, || format!("{}, line {}", file.path.display(), frame.line));
            }
        }
        Ok(())
    }

    fn add_block(&mut self, file: &File<'_>, block: &Block<'_>) -> Option<()> {
        let null = file.format.dialect.null.as_deref();
        let mut scratch = String::new();
        for (place, guess) in self.columns.iter_mut().enumerate().filter(|(_, guess)| !guess.is_settled()) {
            for row in 0..block.rows() {
                let cell = block.cell(row, place, &mut scratch).text;
                if !cell.is_empty() && null != Some(cell) {
                    guess.add(cell, || format!("{}, line {}", file.path.display(), block.line(row)));
                }
            }
        }
        Some(())
    }

    fn absorb(&mut self, before: &Self, after: &Self) -> bool {
        Guesses::absorb(self, before, after)
    }
}

/// The files that have records, each with its layout, and the names of their cells, which all must share.
fn lay_out<'a>(
    storage: &dyn Storage,
    paths: &'a [PathBuf],
    dialect: &Dialect,
    expected: &Expected,
    remarks: &Remarks,
    effort: Effort<'_>,
) -> Result<(Vec<File<'a>>, Vec<String>)> {
    let mut expected = expected.clone();
    let mut shared: Option<(&PathBuf, Vec<String>)> = None;
    let mut files = Vec::new();
    for path in paths {
        effort.check()?;
        let Some((layout, names)) = layout_of(&storage.open(path)?, dialect, &expected, remarks)? else {
            continue;
        };
        let (first_path, first_names) = shared.get_or_insert_with(|| {
            expected.likely.extend(names.iter().cloned());
            (path, names.clone())
        });
        if names != *first_names {
            let list = |names: &[String]| column_names(names).join(", ");
            let problem = format!(
                "its columns ({}) are not those of {} ({})",
                list(&names),
                first_path.display(),
                list(first_names)
            );
            return Err(error_at(path, 1, problem));
        }
        let format = RecordFile { layout: Some(layout), ..RecordFile::new(Vec::new(), dialect.clone()) };
        files.push(File { path, format });
    }
    let (_, names) = shared.ok_or_else(|| FormatError::NoColumns(paths[0].clone()))?;
    Ok((files, names))
}

pub(super) fn infer(
    storage: &dyn Storage,
    paths: &[PathBuf],
    dialect: &Dialect,
    expected: &Expected,
    remarks: &Remarks,
    effort: Effort<'_>,
) -> Result<Inferred> {
    let (files, names) = lay_out(storage, paths, dialect, expected, remarks, effort)?;
    let mut guesses = Guesses::new(names.len(), dialect.conventions);
    guesses.doubts_points =
        files.iter().flat_map(|file| &file.format.layout).any(|layout| layout.separator.byte == b';');
    let stretches = survey(storage, &files, effort, &mut guesses)?;

    // Beside named columns, one with neither a name nor a value is left over from a spreadsheet.
    let has_names = names.iter().any(|name| !name.is_empty());
    let mut fields = Vec::new();
    let mut conventions = Vec::new();
    let mut slots = Vec::new();
    for (place, (name, conclusion)) in column_names(&names).into_iter().zip(guesses.conclude()).enumerate() {
        let guess = &guesses.columns[place];
        let is_needed = !has_names && (place + 1 < names.len() || place < expected.placed.len().max(1));
        if names[place].is_empty() && !guess.is_used && !is_needed {
            slots.push(Slot::Ignored);
            continue;
        }
        let given = expected.type_of(fields.len(), &name);
        let stays_text = given.is_none() && conclusion.ty == HiveType::String;
        if let Some((kind, example)) = guess.reason_for_text(&name, dialect).filter(|_| stays_text) {
            remarks.add(kind, || example);
        }
        slots.push(Slot::Column(fields.len()));
        fields.push(Field::new(name, given.unwrap_or(conclusion.ty)));
        conventions.push(conclusion.conventions);
    }
    let format = |layout: Option<Layout>| RecordFile {
        layout: layout.map(|layout| Layout { slots: slots.clone(), ..layout }),
        conventions: Some(conventions.clone()),
        ..RecordFile::new(fields.clone(), dialect.clone())
    };
    let mut surveyed = files.into_iter().zip(stretches).peekable();
    let parts = paths.iter().map(|path| match surveyed.next_if(|(file, _)| file.path == path) {
        Some((file, stretches)) => format(file.format.layout).parts(&stretches),
        None => format(None).whole(&[]),
    });
    Ok(Inferred { parts: parts.collect(), fields })
}

/// `names`, with `_c` and its place added to each that is empty or taken.
fn column_names(names: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |(place, name): (usize, &String)| {
        if !name.is_empty() && taken.insert(name.clone()) { name.clone() } else { format!("{name}_c{place}") }
    };
    names.iter().enumerate().map(name).collect()
}
