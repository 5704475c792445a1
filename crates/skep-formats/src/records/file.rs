//! Reads a stored CSV or JSON file with a [`Decoder`]. Its first bad record fails the read, with the file and line.
//!
//! A file is read once, unless a value could mean two things. `03/04/2024` is then settled by `25/04/2024` anywhere
//! in the file, which a feed could not wait for.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use serde::{Deserialize, Serialize};
use skep_core::storage::{FileReader, StorageError};
use skep_core::{Field, Form};
use skep_values::Tz;

use super::csv::Layout;
use super::frames::Frames;
use super::{BadRecord, Conventions, Decoded, Decoder, Dialect, Records, Run, infer};
use crate::io::open_text;
use crate::text::lines::MAX_RECORD_BYTES;
use crate::{Batches, FormatError, Reading, Remarks, Result};

const CHUNK_BYTES: usize = 1 << 20;

/// A file's text, on its way into frames.
pub(super) struct Input {
    pub path: PathBuf,
    text: Box<dyn BufRead + Send>,
}

impl Input {
    pub fn open(file: &Arc<dyn FileReader>, dialect: &Dialect) -> Result<Self> {
        Ok(Self { path: file.path().to_owned(), text: open_text(file.clone(), dialect.encoding)? })
    }

    /// Adds more text to `bytes`, and says whether there was any. Each try at a long record sees twice as much.
    pub fn read_more(&mut self, waiting: usize, bytes: &mut Vec<u8>) -> Result<bool> {
        let mut chunk = (&mut self.text).take(waiting.max(CHUNK_BYTES) as u64);
        Ok(chunk.read_to_end(bytes).map_err(StorageError::of("read", &self.path))? > 0)
    }

    /// Gives `frames` more text or its end, unless it has had both.
    pub fn fill(&mut self, frames: &mut Frames) -> Result<bool> {
        if frames.has_ended() {
            return Ok(false);
        }
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        if self.read_more(frames.waiting(), &mut bytes)? {
            frames.push(&bytes)
        } else {
            frames.end()
        }
        Ok(true)
    }
}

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
            match self.decoder.decode() {
                Ok(None) if self.input.fill(&mut self.decoder.frames)? => {}
                Err(FormatError::Header { line, problem }) => {
                    return Err(error_at(&self.input.path, line, problem));
                }
                decoded => return decoded,
            }
        }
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
        Self { dialect, fields, layout: None, conventions: None }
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
        Ok(Pass { input: Input::open(file, &self.dialect)?, decoder })
    }

    /// Reads the rows of `file`. After its own columns, `reading` may have a `boolean` for each of them, which says
    /// whether the record left that column out.
    pub fn read(&self, file: Arc<dyn FileReader>, reading: Reading) -> Result<Batches> {
        let remarks = Remarks::default();
        let pass = self.start(&file, self.outputs(&reading), reading.zone, remarks.clone())?;
        let mut rows = FileRows { format: self.clone(), file, reading, pass, remarks: Some(remarks) };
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
    /// What the search for the header has to say, until that has been passed on.
    remarks: Option<Remarks>,
}

impl FileRows {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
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
                Some(Decoded::Rows(run)) => return self.batch(&run).map(Some),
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
        self.format.conventions = Some(infer::conventions(&self.format, &self.file)?);
        let outputs = self.format.outputs(&self.reading);
        self.pass = self.format.start(&self.file, outputs, self.reading.zone, Remarks::default())?;
        self.pass.skip_to(number)
    }

    fn batch(&self, run: &Run) -> Result<RecordBatch> {
        let mut values = run.columns.iter();
        let array = |(column, _): &(usize, Form)| match column.checked_sub(self.format.fields.len()) {
            Some(flagged) => Arc::new(run.absent[flagged].clone()) as ArrayRef,
            None => values.next().expect("there is an array for each output").clone(),
        };
        self.reading.batch(self.reading.wanted.iter().map(array).collect(), run.rows())
    }
}
