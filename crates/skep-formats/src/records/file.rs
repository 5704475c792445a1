//! Reads a stored CSV or JSON file with a [`Decoder`]. Its first bad record fails the read, with the file and line.
//!
//! A file is read once, unless a value could mean two things. `03/04/2024` is then settled by `25/04/2024` anywhere
//! in the file, which a feed could not wait for.
//!
//! A file whose columns were inferred has been looked through, so it is known where its records start. It is read in
//! [`Part`]s.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_core::storage::FileReader;
use skep_core::{Field, Form};
use skep_values::Tz;

use super::blocks::{Cutter, ROWS_BETWEEN_TRIES};
use super::columns::Columns;
use super::csv::Layout;
use super::frames::{Frames, Mark};
use super::input::Input;
use super::{BadRecord, Conventions, Decoded, Decoder, Dialect, Records, infer};
use crate::text::lines::MAX_RECORD_BYTES;
use crate::{Batches, FormatError, Reading, Remarks, Result};

/// With less than this waiting, more is read before a block is cut, so that blocks are not cut short.
const LOW_BYTES: usize = 64 << 10;

pub(super) fn file_frames(dialect: &Dialect) -> Frames {
    Frames::new(dialect, MAX_RECORD_BYTES)
}

pub(super) fn error_at(path: &Path, line: u64, problem: impl ToString) -> FormatError {
    FormatError::Line { path: path.to_owned(), line, problem: problem.to_string() }
}

/// How to read one file as some columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordFile {
    pub(super) dialect: Dialect,
    pub(super) fields: Vec<Field>,
    /// That of CSV, unless it is yet to be found by the columns.
    pub(super) layout: Option<Layout>,
    /// How each column is spelled, if the whole file has been looked through.
    pub(super) conventions: Option<Vec<Conventions>>,
    /// The records to read, if not all.
    pub(super) stretch: Option<Stretch>,
    /// The conventions, once any part of the file has had to look for them.
    #[serde(skip)]
    pub(super) settled: Arc<Mutex<Option<Vec<Conventions>>>>,
}

/// Consecutive records of a file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Stretch {
    pub start: Mark,
    /// The offset that they end at.
    pub end: u64,
    pub rows: u64,
}

/// Rows of a file that can be read apart from its others.
#[derive(Debug)]
pub struct Part {
    /// How to read just these.
    pub format: RecordFile,
    /// How many there are.
    pub rows: u64,
    /// Their size in the file, unless they are all of it.
    pub bytes: Option<u64>,
}

/// One pass over a file.
pub(super) struct Pass {
    input: Input,
    decoder: Decoder,
}

impl Pass {
    /// The next good records, or the next bad one.
    pub fn next(&mut self) -> Result<Option<Decoded>> {
        loop {
            match self.decoder.decode_at_most(ROWS_BETWEEN_TRIES) {
                Ok(None) if self.input.fill(&mut self.decoder.frames)? => {}
                Err(FormatError::Header { line, problem }) => {
                    return Err(error_at(&self.input.path, line, problem));
                }
                decoded => return decoded,
            }
        }
    }

    /// The next good records, if they make a block.
    fn next_block(&mut self, cutter: &mut Cutter) -> Result<Option<Columns>> {
        if self.decoder.frames.waiting() < LOW_BYTES {
            self.input.fill(&mut self.decoder.frames)?;
        }
        Ok(self.decoder.decode_block(cutter))
    }

    fn skip_to(&mut self, number: u64) -> Result<()> {
        while self.decoder.number + 1 < number {
            if self.decoder.skip()?.is_none() && !self.input.fill(&mut self.decoder.frames)? {
                break;
            }
        }
        Ok(())
    }

    pub fn failure(&self, bad: BadRecord) -> FormatError {
        error_at(&self.input.path, bad.line, bad.problem)
    }
}

impl RecordFile {
    /// A file of rows for a table that has `fields`.
    pub fn new(fields: Vec<Field>, dialect: Dialect) -> Self {
        Self { dialect, fields, layout: None, conventions: None, stretch: None, settled: Arc::default() }
    }

    /// The file as one part.
    pub(super) fn whole(self, stretches: &[Stretch]) -> Vec<Part> {
        vec![Part { format: self, rows: stretches.iter().map(|stretch| stretch.rows).sum(), bytes: None }]
    }

    /// The file as a part for each of `stretches`.
    pub(super) fn parts(self, stretches: &[Stretch]) -> Vec<Part> {
        if stretches.len() <= 1 {
            return self.whole(stretches);
        }
        let part = |stretch: &Stretch| Part {
            format: Self { stretch: Some(*stretch), ..self.clone() },
            rows: stretch.rows,
            bytes: Some(stretch.end - stretch.start.offset),
        };
        stretches.iter().map(part).collect()
    }

    /// What cuts the file into records. That of CSV must have its layout.
    pub(super) fn frames(&self) -> Frames {
        let mut frames = file_frames(&self.dialect);
        if let Some(layout) = &self.layout {
            frames.split_at(layout.separator, layout.first_line, &self.dialect);
        }
        frames
    }

    /// Whether `file` has neither a header nor a record.
    pub fn is_empty(&self, file: &Arc<dyn FileReader>) -> Result<bool> {
        let mut input = Input::open(file, &self.dialect)?;
        let mut frames = file_frames(&self.dialect);
        while input.fill(&mut frames)? {
            if frames.next().is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn start(
        &self,
        file: &Arc<dyn FileReader>,
        outputs: Vec<(usize, Form)>,
        zone: Tz,
        remarks: Remarks,
    ) -> Result<Pass> {
        let columns = self.fields.iter().map(|field| (field.clone(), Form::default())).collect();
        let mut decoder = Decoder::new(columns, self.dialect.clone(), zone, 1, remarks);
        decoder.frames = file_frames(&self.dialect);
        decoder.cells.wanted.fill(false);
        outputs.iter().for_each(|(column, _)| decoder.cells.wanted[*column] = true);
        decoder.outputs = outputs;
        match &self.conventions {
            Some(conventions) => decoder.cells.conventions.clone_from(conventions),
            None => decoder.can_look_ahead = true,
        }
        if let Some(layout) = &self.layout {
            decoder.use_layout(layout.clone());
        }
        let Some(Stretch { start, end, .. }) = self.stretch else {
            return Ok(Pass { input: Input::open(file, &self.dialect)?, decoder });
        };
        decoder.frames.resume(start);
        decoder.frames.is_part = true;
        Ok(Pass { input: Input::within(file, start.offset..end), decoder })
    }

    /// Reads the rows of `file`. After its own columns, `reading` may have a `boolean` for each of them, which says
    /// whether the record left that column out.
    pub fn read(&self, file: Arc<dyn FileReader>, reading: Reading) -> Result<Batches> {
        let remarks = Remarks::default();
        let pass = self.start(&file, self.outputs(&reading), reading.zone, remarks.clone())?;
        let mut rows = FileRows {
            format: self.clone(),
            file,
            reading,
            pass,
            cutter: Cutter::default(),
            remarks: Some(remarks),
        };
        let mut has_failed = false;
        Ok(Box::new(std::iter::from_fn(move || {
            let next = if has_failed { None } else { rows.next().transpose() };
            has_failed |= matches!(next, Some(Err(_)));
            next
        })))
    }

    fn outputs(&self, reading: &Reading) -> Vec<(usize, Form)> {
        reading.wanted.iter().copied().filter(|(column, _)| *column < self.fields.len()).collect()
    }
}

struct FileRows {
    format: RecordFile,
    file: Arc<dyn FileReader>,
    reading: Reading,
    pass: Pass,
    cutter: Cutter,
    /// What the search for the header has to say, until that has been passed on.
    remarks: Option<Remarks>,
}

impl FileRows {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(Columns { rows, arrays, places }) = self.pass.next_block(&mut self.cutter)? {
                let absent = |column: usize| match places[column] {
                    Some(_) => BooleanBuffer::new_unset(rows).into(),
                    None => BooleanBuffer::new_set(rows).into(),
                };
                return self.batch(&arrays, absent, rows).map(Some);
            }
            let decoded = self.pass.next()?;
            for (kind, count, example) in self.remarks.take().iter().flat_map(Remarks::counts) {
                self.reading.remarks.absorb(
                    kind,
                    count,
                    format!("{}, {example}", self.file.path().display()),
                );
            }
            match decoded {
                None => return Ok(None),
                Some(Decoded::Rows(run)) => {
                    return self
                        .batch(&run.columns, |column| run.absent[column].clone(), run.rows())
                        .map(Some);
                }
                Some(Decoded::Bad(bad)) if bad.is_ambiguous && self.format.conventions.is_none() => {
                    self.settle_and_resume_at(bad.number)?;
                }
                Some(Decoded::Bad(bad)) => return Err(self.pass.failure(bad)),
            }
        }
    }

    fn settle_and_resume_at(&mut self, number: u64) -> Result<()> {
        if let Records::Csv(layout) = &self.pass.decoder.records {
            self.format.layout = Some(layout.clone());
        }
        let mut settled = self.format.settled.lock();
        if settled.is_none() {
            *settled = Some(infer::conventions(&self.format, &self.file)?);
        }
        self.format.conventions = settled.clone();
        drop(settled);
        let outputs = self.format.outputs(&self.reading);
        self.pass = self.format.start(&self.file, outputs, self.reading.zone, Remarks::default())?;
        self.pass.skip_to(number)
    }

    fn batch(
        &self,
        arrays: &[ArrayRef],
        absent: impl Fn(usize) -> BooleanArray,
        rows: usize,
    ) -> Result<RecordBatch> {
        let mut values = arrays.iter();
        let array = |(column, _): &(usize, Form)| match column.checked_sub(self.format.fields.len()) {
            Some(flagged) => Arc::new(absent(flagged)) as ArrayRef,
            None => values.next().expect("there is an array for each output").clone(),
        };
        self.reading.batch(self.reading.wanted.iter().map(array).collect(), rows)
    }
}
