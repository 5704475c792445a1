//! Looks through files on several threads, and finds what one thread would.
//!
//! A file is cut into spans of a few megabytes. Two things about a span depend on those before it: where its first
//! record starts, since a line break may be quoted, and what is known of the columns. So a thread *tries* a span on two
//! guesses: that a record starts after its first line break, and that it shows nothing new about the columns. The
//! trials are then taken in order. One counts if the span before it ended where it began, and if it learned nothing.
//! Otherwise that span is read again from the right place, which also gives any message its right line.
//!
//! Nearly all that a file shows is in its first span, so nearly all trials count. Their starts are kept, and let the
//! rows be read in parts too.

use std::convert::Infallible;
use std::ops::Range;
use std::path::Path;

use skep_core::map_in_parallel;
use skep_core::storage::Storage;

use crate::io::is_plain;
use crate::records::RecordFile;
use crate::records::blocks::{Block, Cutter, ROWS_BETWEEN_TRIES};
use crate::records::file::{Stretch, error_at};
use crate::records::frames::{Frame, Frames, Mark};
use crate::records::input::Input;
use crate::{FormatError, Result};

/// How many spans each thread tries before the trials are judged.
const SPANS_PER_ROUND: usize = 4;
/// A file is read in about this many parts at most.
const MAX_PARTS: u64 = 256;
/// The number that a trial gives to its first line. No real line has it.
const UNKNOWN_LINE: u64 = 1 << 62;

/// What may be spent on looking through files.
#[derive(Clone, Copy)]
pub struct Effort<'a> {
    /// How many threads may work at once.
    pub threads: usize,
    /// How many bytes a thread takes at a time, and the least that make a part.
    pub span_bytes: u64,
    /// Asked for each megabyte. If it is true, the work ends in [`FormatError::Cancelled`].
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl Default for Effort<'_> {
    fn default() -> Self {
        Self { threads: 1, span_bytes: 4 << 20, is_cancelled: &|| false }
    }
}

impl Effort<'_> {
    pub(super) fn check(&self) -> Result<()> {
        if (self.is_cancelled)() { Err(FormatError::Cancelled) } else { Ok(()) }
    }
}

/// What records show about their columns.
pub(super) trait Findings: Clone + Send + Sync {
    /// Takes account of the record that `frames` cut last, or says what is wrong with it.
    fn add(&mut self, file: &File<'_>, frames: &Frames, frame: &Frame) -> std::result::Result<(), String>;

    /// Takes account of a block of records, unless something is wrong with them. Taking them again must then do no harm.
    fn add_block(&mut self, file: &File<'_>, block: &Block<'_>) -> Option<()>;

    /// Takes account of the records that made `before`, an earlier state of these, into `after`. It does so, and says
    /// so, only if they showed nothing new.
    fn absorb(&mut self, before: &Self, after: &Self) -> bool;
}

pub(super) struct File<'a> {
    pub path: &'a Path,
    pub format: RecordFile,
}

/// The records of a file that start in some of its bytes.
struct Span {
    file: usize,
    /// All that there can be, for a file that is not cut.
    bytes: Range<u64>,
}

#[derive(Clone, Copy)]
enum Start {
    Top,
    At(Mark),
    /// At the first line of the span, cutting records as at this earlier mark.
    Guessed(Option<Mark>),
}

/// What reading a span found.
struct Read {
    first: Option<Mark>,
    /// The first record after it, unless the file ends.
    next: Option<Mark>,
    rows: u64,
}

impl Read {
    /// This trial with its true lines, if it began where the span's first record is.
    fn placed(self, start: Mark) -> Option<Self> {
        let guessed = self.first?;
        let is_right = Mark { line: start.line, ..guessed } == start
            && self.next.is_none_or(|next| next.open_array == start.open_array);
        let next = self.next.map(|next| Mark { line: start.line + (next.line - guessed.line), ..next });
        is_right.then_some(Self { first: Some(start), next, rows: self.rows })
    }
}

struct Survey<'a> {
    storage: &'a dyn Storage,
    files: &'a [File<'a>],
    effort: Effort<'a>,
}

/// Shows `findings` every record of `files`. For each file, it gives the stretches that its rows can be read in.
pub(super) fn survey<F: Findings>(
    storage: &dyn Storage,
    files: &[File<'_>],
    effort: Effort<'_>,
    findings: &mut F,
) -> Result<Vec<Vec<Stretch>>> {
    let survey = Survey { storage, files, effort };
    let (spans, sizes) = survey.spans()?;
    let mut stretches: Vec<Vec<Stretch>> = vec![Vec::new(); files.len()];
    let mut next: Option<Mark> = None;
    let (first, later) = spans.split_at(spans.len().min(1));
    for round in [first].into_iter().chain(later.chunks(effort.threads.max(1) * SPANS_PER_ROUND)) {
        let before = findings.clone();
        for (span, trial) in round.iter().zip(survey.try_all(round, next, &before)) {
            let start = match next {
                _ if span.bytes.start == 0 => Start::Top,
                Some(mark) if mark.offset < span.bytes.end => Start::At(mark),
                _ => continue,
            };
            let trial = trial.and_then(|(read, after)| match start {
                Start::At(mark) => Some((read.placed(mark)?, after)),
                _ => Some((read, after)),
            });
            let read = match trial {
                Some((read, after)) if findings.absorb(&before, &after) => read,
                _ => survey.read(span, start, findings)?,
            };
            next = read.next;
            let size = sizes[span.file];
            extend(&mut stretches[span.file], &read, size, effort.span_bytes.max(size / MAX_PARTS));
        }
    }
    Ok(stretches)
}

/// Adds the records of a span to the last of a file's `stretches`, or to a new one if that has `enough` bytes.
fn extend(stretches: &mut Vec<Stretch>, read: &Read, size: u64, enough: u64) {
    let Some(start) = read.first.filter(|_| read.rows > 0) else { return };
    let end = read.next.map_or(size, |next| next.offset);
    match stretches.last_mut() {
        Some(last) if last.end - last.start.offset < enough - enough / 8 => {
            last.end = end;
            last.rows += read.rows;
        }
        _ => stretches.push(Stretch { start, end, rows: read.rows }),
    }
}

impl Survey<'_> {
    /// The spans of all the files in order, and each file's size.
    fn spans(&self) -> Result<(Vec<Span>, Vec<u64>)> {
        let step = self.effort.span_bytes.max(1);
        let mut spans = Vec::new();
        let mut sizes = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            self.effort.check()?;
            let stored = self.storage.open(file.path)?;
            let is_cut = stored.size() > step && is_plain(&*stored, file.format.dialect.encoding)?;
            let count = if is_cut { stored.size().div_ceil(step) } else { 1 };
            let end = |place: u64| if place + 1 < count { (place + 1) * step } else { u64::MAX };
            spans.extend((0..count).map(|place| Span { file: index, bytes: place * step..end(place) }));
            sizes.push(stored.size());
        }
        Ok((spans, sizes))
    }

    /// A trial of each span, unless it failed or would save no time. `next` is the first record that is yet to be read.
    fn try_all<F: Findings>(&self, spans: &[Span], next: Option<Mark>, before: &F) -> Vec<Option<(Read, F)>> {
        if spans.len().min(self.effort.threads) <= 1 {
            return spans.iter().map(|_| None).collect();
        }
        let Ok(trials) = map_in_parallel(spans, self.effort.threads, |span| {
            let start = match span.bytes.start {
                0 => Start::Top,
                _ => Start::Guessed(next.filter(|_| span.file == spans[0].file)),
            };
            let mut after = before.clone();
            Ok::<_, Infallible>(self.read(span, start, &mut after).ok().map(|read| (read, after)))
        });
        trials
    }

    fn read<F: Findings>(&self, span: &Span, start: Start, findings: &mut F) -> Result<Read> {
        let file = &self.files[span.file];
        let stored = self.storage.open(file.path)?;
        let mut frames = file.format.frames();
        let mut input = match start {
            Start::Top if span.bytes.end == u64::MAX => Input::open(&stored, &file.format.dialect)?,
            Start::Top => Input::within(&stored, 0..u64::MAX),
            Start::At(mark) => {
                frames.resume(mark);
                Input::within(&stored, mark.offset..u64::MAX)
            }
            Start::Guessed(like) => {
                let offset = span.bytes.start - 1;
                frames.resume(Mark { offset, line: UNKNOWN_LINE, ..like.unwrap_or_default() });
                frames.pass_line();
                Input::within(&stored, offset..u64::MAX)
            }
        };
        // From a wrong guess, a closing quote looks like one that opens, and the rest of the file like one record.
        let limit = match start {
            Start::Guessed(_) => span.bytes.end.saturating_add(self.effort.span_bytes),
            _ => u64::MAX,
        };
        let mut read = Read { first: None, next: None, rows: 0 };
        let RecordFile { layout, dialect, .. } = &file.format;
        let mut cutter = Cutter::default();
        // How many records to take one by one before trying for a block. The first gives the span its mark.
        let mut singly = 1;
        while input.fill(&mut frames)? {
            self.effort.check()?;
            loop {
                if singly == 0 {
                    if let Some(block) = cutter.cut(&mut frames, layout.as_ref(), dialect, span.bytes.end)
                        && findings.add_block(file, &block).is_some()
                    {
                        read.rows += block.rows() as u64;
                        let length = block.length();
                        frames.advance(length);
                        continue;
                    }
                    singly = ROWS_BETWEEN_TRIES;
                }
                let Some(frame) = frames.next() else { break };
                singly -= 1;
                let mark = frames.mark(&frame);
                read.first.get_or_insert(mark);
                if mark.offset >= span.bytes.end && frame.is_sound() {
                    read.next = Some(mark);
                    return Ok(read);
                }
                findings
                    .add(file, &frames, &frame)
                    .map_err(|problem| error_at(file.path, frame.line, problem))?;
                read.rows += 1;
            }
            singly = usize::from(read.first.is_none());
            if frames.received() > limit {
                return Ok(Read { first: None, next: None, rows: 0 });
            }
        }
        Ok(read)
    }
}
