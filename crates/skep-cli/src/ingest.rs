//! `skep ingest`.
//!
//! One thread reads standard input, so that the other can commit on time while nothing arrives.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use encoding_rs_io::DecodeReaderBytesBuilder;
use skep_core::settings::parse_duration;
use skep_ingest::{BadRecord, Caller, Dialect, Feed, OptionError, Step, Stream, Syntax};

use crate::args::Common;
use crate::failure::{Failure, Result};
use crate::{interrupt, messages};

const CHUNK_BYTES: usize = 1 << 20;
/// The chunks that may arrive while a commit is under way.
const CHUNKS_AHEAD: usize = 64;
/// How long the loop goes without looking for a signal.
const TICK: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Ingest {
    /// A transactional ORC table, as `name` or `database.name`
    table: String,
    /// How the records on standard input are written
    #[arg(long, default_value = "json")]
    format: Format,
    /// Commit whenever this many rows wait
    #[arg(long, value_name = "N")]
    commit_rows: Option<NonZero<u64>>,
    /// Commit waiting rows this often
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    commit_interval: Duration,
    /// Commit how far this source has been read, and pass over what an earlier run has committed of it
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    source: Option<String>,
    /// Print how many records of the source have been committed, and read nothing
    #[arg(long, requires = "source")]
    print_offset: bool,
    /// The input leaves out the source's first N records
    #[arg(long, value_name = "N", requires = "source")]
    input_offset: Option<u64>,
    /// Add bad records to this file and go on, where the first would otherwise stop the feed
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// The first line of CSV is a header
    #[arg(long)]
    header: bool,
    /// It is a row
    #[arg(long, conflicts_with = "header")]
    no_header: bool,
    /// The names of CSV's cells, in place of a header's
    #[arg(long, value_name = "A,B")]
    columns: Vec<String>,
    /// What separates CSV's cells
    #[arg(long, value_name = "CHARACTER")]
    delim: Option<String>,
    /// What encloses a cell, or '' for nothing
    #[arg(long, value_name = "CHARACTER")]
    quote: Option<String>,
    /// What makes the next character of a quoted cell an ordinary one
    #[arg(long, value_name = "CHARACTER")]
    escape: Option<String>,
    /// A cell that stands for NULL
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    nullstr: Option<String>,
    /// Pass over this many lines at the start
    #[arg(long, value_name = "N")]
    skip: Option<String>,
    /// The input's encoding, if it is not UTF-8
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Pass over keys and header cells that name no column
    #[arg(long)]
    ignore_unknown: bool,
    /// How to read a date such as 03/04/2024
    #[arg(long, value_name = "ORDER", value_parser = ["day-first", "month-first"])]
    date_order: Option<String>,
    /// What comes before the fraction in a number such as 1,234
    #[arg(long, value_name = "MARK", value_parser = ["point", "comma"])]
    decimal_mark: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Json,
    Csv,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = parse_duration(text, Duration::from_secs(1)).filter(|interval| !interval.is_zero());
    interval.ok_or("expected a time such as 500ms, 1s or 2min")
}

impl Ingest {
    /// Exits, as for other bad usage, if an option does not fit.
    fn dialect(&self) -> Dialect {
        let syntax = if self.format == Format::Json { Syntax::Json } else { Syntax::Csv };
        let mut dialect =
            Dialect { ignore_unknown: self.ignore_unknown, ..Dialect::new(syntax, Caller::Ingest) };
        let header = (self.header || self.no_header).then(|| self.header.to_string());
        let columns = (!self.columns.is_empty()).then(|| self.columns.join(","));
        let options = [
            ("header", &header),
            ("columns", &columns),
            ("delim", &self.delim),
            ("quote", &self.quote),
            ("escape", &self.escape),
            ("nullstr", &self.nullstr),
            ("skip", &self.skip),
            ("encoding", &self.encoding),
            ("date_order", &self.date_order),
            ("decimal_mark", &self.decimal_mark),
        ];
        for (name, value) in options {
            let message = match value.as_ref().map(|value| dialect.set(name, value)) {
                Some(Err(OptionError::OnlyForCsv(_))) => format!("--{name} needs --format csv\n"),
                Some(Err(error)) => format!("{error}\n"),
                _ => continue,
            };
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, message).exit();
        }
        dialect
    }
}

/// Standard input as UTF-8, in the pieces in which it arrives. An empty piece is its end. After a signal
/// nothing more is read.
fn read_input(dialect: &Dialect) -> Result<Receiver<io::Result<Vec<u8>>>> {
    let encoding = dialect.encoding;
    let (sender, receiver) = sync_channel(CHUNKS_AHEAD);
    let read = move || {
        let mut input = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .build(io::stdin());
        let (mut buffer, mut more) = (vec![0; CHUNK_BYTES], true);
        while more && !interrupt::has_come() {
            let chunk = input.read(&mut buffer).map(|length| buffer[..length].to_vec());
            if !chunk.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {
                more = chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                more &= sender.send(chunk).is_ok();
            }
        }
    };
    std::thread::Builder::new().name("skep-input".into()).spawn(read).map_err(Failure::Start)?;
    Ok(receiver)
}

/// A file of bad records, each a line of JSON.
struct Rejects<'a> {
    path: &'a Path,
    file: BufWriter<File>,
    count: u64,
    synced: u64,
}

impl<'a> Rejects<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let file = File::options().append(true).create(true).open(path);
        let file = file.map_err(|source| Failure::Write { path: path.to_owned(), source })?;
        Ok(Self { path, file: BufWriter::new(file), count: 0, synced: 0 })
    }

    fn add(&mut self, bad: &BadRecord) -> Result<()> {
        let text = String::from_utf8_lossy(&bad.text);
        let entry = serde_json::json!({"line": bad.line, "error": bad.problem, "record": text});
        self.count += 1;
        let written = self.file.write_all(format!("{entry}\n").as_bytes());
        written.map_err(|source| Failure::Write { path: self.path.to_owned(), source })
    }

    fn sync(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.synced, self.count) == self.count {
            return Ok(());
        }
        match self.file.flush().and_then(|()| self.file.get_ref().sync_data()) {
            // It is a pipe or a terminal.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            synced => synced.map_err(|source| Failure::Write { path: self.path.to_owned(), source }),
        }
    }
}

struct Run<'a> {
    arguments: &'a Ingest,
    stream: Stream,
    feed: Feed,
    rejects: Option<Rejects<'a>>,
    /// When the last commit began, or the run.
    last_commit: Instant,
    rows: u64,
}

impl Run<'_> {
    fn commit(&mut self) -> Result<()> {
        self.last_commit = Instant::now();
        // A record that the offset passes must be in the table or in the file.
        self.rejects.iter_mut().try_for_each(Rejects::sync)?;
        let offset = self.arguments.source.as_ref().and_then(|_| self.feed.offset());
        self.rows += self.stream.commit(offset.as_deref())?;
        self.stream.control().take_warnings().iter().for_each(messages::warn);
        Ok(())
    }

    fn time_left(&self) -> Duration {
        self.arguments.commit_interval.saturating_sub(self.last_commit.elapsed())
    }

    fn commit_if_due(&mut self) -> Result<()> {
        let is_full = self.arguments.commit_rows.is_some_and(|most| self.stream.pending_rows() >= most.get());
        if is_full || self.time_left().is_zero() || self.stream.is_overdue() { self.commit() } else { Ok(()) }
    }

    /// Takes all the complete records that have arrived.
    fn take_records(&mut self) -> Result<()> {
        loop {
            self.commit_if_due()?;
            let room =
                self.arguments.commit_rows.map_or(u64::MAX, |most| most.get() - self.stream.pending_rows());
            match (self.feed.step(&mut self.stream, room as usize)?, &mut self.rejects) {
                (Step::Starved, _) => return Ok(()),
                (Step::Wrote, _) => {}
                (Step::Bad(bad), Some(rejects)) => {
                    rejects.add(&bad)?;
                    self.feed.reject(&bad);
                    if rejects.count == 1 {
                        messages::warn(format_args!("{bad}; bad records go to {}", rejects.path.display()));
                    }
                }
                (Step::Bad(bad), None) => {
                    self.commit()?;
                    return Err(Failure::BadRecord { bad: Box::new(bad), rows: self.rows });
                }
            }
        }
    }

    fn take_input(&mut self, dialect: &Dialect) -> Result<()> {
        let input = read_input(dialect)?;
        loop {
            let (stopping, wait) = (interrupt::has_come(), self.time_left().min(TICK));
            match input.recv_timeout(wait) {
                Ok(Ok(chunk)) if chunk.is_empty() => self.feed.end(),
                Ok(Ok(chunk)) => self.feed.push(&chunk),
                Ok(Err(source)) => {
                    return self.commit().and(Err(Failure::Read { name: "standard input".into(), source }));
                }
                Err(RecvTimeoutError::Timeout) if !stopping => {}
                Err(_) => return self.commit(),
            }
            self.take_records()?;
        }
    }
}

pub fn run(common: &Common, arguments: &Ingest) -> Result<()> {
    let dialect = arguments.dialect();
    if common.is_missing() {
        return Err(Failure::NoWarehouse(common.warehouse.clone()));
    }
    let mut session = common.open(common.settings()?)?.session(&skep_txn::Engine::local_user());
    session.on_wait(|waiting| messages::warn(waiting));
    let stream = Stream::open(&session, &arguments.table, arguments.source.as_deref())?;
    if arguments.print_offset {
        return Ok(writeln!(io::stdout(), "{}", Feed::committed(&stream)?)?);
    }
    let feed = Feed::resume(&stream, dialect.clone(), arguments.input_offset.unwrap_or(0).saturating_add(1))?;
    let rejects = arguments.rejects.as_deref().map(Rejects::open).transpose()?;
    // The first signal ends the input. The second also gives up on a lock that the last commit waits for.
    let (control, signalled) = (stream.control().clone(), AtomicBool::new(false));
    interrupt::on_signal(move || {
        if signalled.swap(true, Relaxed) {
            control.cancel();
        }
    })?;
    let mut run = Run { arguments, stream, feed, rejects, last_commit: Instant::now(), rows: 0 };
    run.take_input(&dialect)?;
    if let Some(Rejects { path, count: count @ 1.., .. }) = run.rejects {
        messages::warn(format_args!(
            "{} rows were committed, and {count} bad records went to {}",
            run.rows,
            path.display()
        ));
    }
    Ok(())
}
