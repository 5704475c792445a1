//! What goes to standard error. A closed standard error never stops the work.

use std::fmt::{Debug, Display};
use std::io::{IsTerminal, Write};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// `text` with the characters that would drive a terminal spelled out.
pub fn printable(text: &str, keep: &[char]) -> String {
    let shown = |next: char| {
        if next.is_control() && !keep.contains(&next) {
            next.escape_default().to_string()
        } else {
            next.to_string()
        }
    };
    text.chars().map(shown).collect()
}

pub fn say(message: impl Display) {
    let mut stderr = std::io::stderr().lock();
    // A progress bar may be on the line.
    let clear = if stderr.is_terminal() { "\r\x1b[K" } else { "" };
    stderr.write_all(format!("{clear}{}\n", printable(&message.to_string(), &['\n', '\t'])).as_bytes()).ok();
}

pub fn warn(message: impl Display) {
    say(format_args!("WARNING: {message}"));
}

pub fn fail(message: impl Display) {
    say(format_args!("FAILED: {message}"));
}

/// Prints what Skep's background threads log, since they have no caller to tell.
struct LoggedWarnings;

impl Subscriber for LoggedWarnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN && metadata.target().starts_with("skep")
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &tracing::field::Field, message: &dyn Debug| warn(format_args!("{message:?}")));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

pub fn show_logged_warnings() {
    tracing::subscriber::set_global_default(LoggedWarnings).expect("this runs once");
}
