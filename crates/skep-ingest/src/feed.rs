//! Feeds a stream with JSON or CSV records, and knows how far it has come.
//!
//! Its offset is the number of the last record taken and a checksum of that record, as in `1200:8f3a61c2`.
//! A feed that starts again passes over that many, and the checksum shows whether the input is the same.

use arrow::array::RecordBatch;
use skep_exec::write::Rules;
use skep_formats::Remarks;
use skep_formats::records::{BadRecord, Decoded, Decoder, Dialect, Record, Run};
use skep_session::{Error, ErrorKind, Result};

use crate::{Stream, columns};

/// What a feed did with the next of its input.
#[derive(Debug)]
pub enum Step {
    /// It wrote rows.
    Wrote,
    /// It met a bad record, which counts as taken only if it is [rejected](Feed::reject).
    Bad(BadRecord),
    /// No complete record is left.
    Starved,
}

#[derive(Clone, Copy, PartialEq)]
struct Mark {
    number: u64,
    checksum: u32,
}

impl Mark {
    fn of(record: Record<'_>) -> Self {
        Self { number: record.number, checksum: crc32fast::hash(record.text) }
    }

    fn parse(offset: &str) -> Option<Self> {
        let (number, checksum) = offset.split_once(':')?;
        Some(Self { number: number.parse().ok()?, checksum: u32::from_str_radix(checksum, 16).ok()? })
    }
}

/// Decoded rows, of which the first `taken` have been dealt with.
struct Pending {
    run: Run,
    rows: RecordBatch,
    taken: usize,
}

/// The records of one input, on their way to a [`Stream`].
pub struct Feed {
    decoder: Decoder,
    remarks: Remarks,
    pending: Option<Pending>,
    /// The last record taken.
    mark: Option<Mark>,
    /// Whether the input has yet to reach `mark`, which an earlier feed committed.
    behind: bool,
    ended: bool,
}

impl Feed {
    /// A feed of all its input.
    pub fn new(stream: &Stream, dialect: Dialect) -> Result<Self> {
        Self::starting_at(stream, dialect, 1)
    }

    /// A feed that goes on after the stream's offset. Its input starts with the source's record `first`.
    pub fn resume(stream: &Stream, dialect: Dialect, first: u64) -> Result<Self> {
        let committed = Self::committed(stream)?;
        if first > committed + 1 {
            let reason =
                format!("the input starts at record {first}, but only {committed} have been committed");
            return Err(stream.refused(&reason));
        }
        let mark = stream.offset().and_then(Mark::parse);
        Ok(Self { mark, behind: first <= committed, ..Self::starting_at(stream, dialect, first)? })
    }

    /// How many records of the stream's source have been committed.
    pub fn committed(stream: &Stream) -> Result<u64> {
        let foreign =
            |offset| stream.refused(&format!("the source's offset {offset:?} is another program's"));
        stream.offset().map_or(Ok(0), |offset| Ok(Mark::parse(offset).ok_or_else(|| foreign(offset))?.number))
    }

    fn starting_at(stream: &Stream, dialect: Dialect, first: u64) -> Result<Self> {
        let cx = stream.context()?;
        let (columns, remarks) = (columns::of_table(&stream.table), cx.remarks.clone());
        let decoder = Decoder::new(columns, dialect, cx.env.zone, first, remarks.clone());
        Ok(Self { decoder, remarks, pending: None, mark: None, behind: false, ended: false })
    }

    /// Adds the next bytes of the input.
    pub fn push(&mut self, bytes: &[u8]) {
        self.decoder.push(bytes);
    }

    /// Says that the input has ended.
    pub fn end(&mut self) {
        self.decoder.end();
        self.ended = true;
    }

    /// The offset to commit with the rows so far, once there has been a record.
    pub fn offset(&self) -> Option<String> {
        self.mark.map(|Mark { number, checksum }| format!("{number}:{checksum:08x}"))
    }

    /// Writes up to `most` rows of the records that are complete.
    pub fn step(&mut self, stream: &mut Stream, most: usize) -> Result<Step> {
        match self.check(stream, most)? {
            Some(Ok(rows)) => stream.hold(rows).map(|()| Step::Wrote),
            Some(Err(bad)) => Ok(Step::Bad(bad)),
            None => Ok(Step::Starved),
        }
    }

    /// Counts the bad record that was met last as taken.
    pub fn reject(&mut self, bad: &BadRecord) {
        self.mark = Some(Mark::of(Record { number: bad.number, line: bad.line, text: &bad.text }));
    }

    /// Passes over the records that have been committed, and says whether it is past them all.
    fn catch_up(&mut self, stream: &Stream) -> Result<bool> {
        while let Some(mark) = self.mark.filter(|_| self.behind) {
            let problem = match self.decoder.skip()? {
                Some(record) if record.number < mark.number => continue,
                Some(record) if Mark::of(record) == mark => break,
                Some(record) => format!("the last of them was not the one at line {}", record.line),
                None if self.ended => "this input has fewer".to_owned(),
                None => return Ok(false),
            };
            return Err(stream.refused(&format!(
                "{} records of the source have been committed, and {problem}; other input needs another source name",
                mark.number
            )));
        }
        self.behind = false;
        Ok(true)
    }

    /// Up to `most` good rows, or the next bad record, unless no complete record is left.
    pub(crate) fn check(
        &mut self,
        stream: &Stream,
        most: usize,
    ) -> Result<Option<Result<RecordBatch, BadRecord>>> {
        if !self.catch_up(stream)? {
            return Ok(None);
        }
        let cx = stream.context()?;
        let pending = match self.pending.take().filter(|pending| pending.taken < pending.run.rows()) {
            Some(pending) => pending,
            None => {
                let decoded = self.decoder.decode()?;
                self.remarks.take().into_iter().for_each(|remark| stream.control().warn(remark));
                match decoded {
                    Some(Decoded::Rows(run)) => {
                        let rows = columns::with_defaults(&cx, &stream.table, &run.columns, &run.absent)?;
                        Pending { run, rows, taken: 0 }
                    }
                    Some(Decoded::Bad(bad)) => return Ok(Some(Err(bad))),
                    None => return Ok(None),
                }
            }
        };
        let Pending { run, rows, taken } = self.pending.insert(pending);
        let rows = rows.slice(*taken, (run.rows() - *taken).min(most.max(1)));
        Ok(Some(match good_start(&cx.rules(&stream.table)?, &rows) {
            Ok(good) => {
                *taken += good;
                self.mark = Some(Mark::of(run.record(*taken - 1)));
                Ok(rows.slice(0, good))
            }
            Err(broken) if matches!(broken.kind(), ErrorKind::Constraint | ErrorKind::Data) => {
                *taken += 1;
                Err(run.record(*taken - 1).bad(broken))
            }
            Err(error) => return Err(error),
        }))
    }
}

/// A number of `rows` from the start that break no rule, or how the first one does.
fn good_start(rules: &Rules, rows: &RecordBatch) -> Result<usize, Error> {
    let mut count = rows.num_rows();
    loop {
        match rules.test(&rows.slice(0, count)) {
            Ok(()) => return Ok(count),
            Err(error) if count == 1 => return Err(error),
            Err(_) => count /= 2,
        }
    }
}
