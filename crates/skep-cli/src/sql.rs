//! `skep sql`.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use skep_hiveql::Position;
use skep_session::{Control, Session};

use crate::args::{Common, Sql};
use crate::failure::{Failure, Result};
use crate::output::{self, Format};
use crate::script::{Arrival, Script};
use crate::{interrupt, messages, shell};

/// What a statement came to.
pub enum Outcome {
    Selected(u64),
    Changed(u64),
    Done,
}

/// Runs `work`, with a progress bar on a terminal once it has taken a second. `work` is given a function
/// that takes the bar away, to call before it prints.
pub fn with_progress<T>(control: &Arc<Control>, work: impl FnOnce(&mut dyn FnMut()) -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work(&mut || {});
    }
    let ((stop, stopped), control) = (channel::<()>(), control.clone());
    let thread = std::thread::spawn(move || {
        if stopped.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
            let style = ProgressStyle::with_template("{spinner} {bar:40} {percent}% {elapsed}")
                .expect("the template is valid");
            let bar = ProgressBar::new(1000).with_style(style).with_elapsed(Duration::from_secs(1));
            while stopped.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                bar.set_position((control.progress().unwrap_or(0.0) * 1000.0) as u64);
                bar.tick();
            }
            bar.finish_and_clear();
        }
    });
    let mut running = Some((stop, thread));
    let mut hide = || {
        if let Some((stop, thread)) = running.take() {
            drop(stop);
            thread.join().ok();
        }
    };
    let result = work(&mut hide);
    hide();
    result
}

/// Runs one statement, and prints its result and its warnings.
pub fn statement(session: &mut Session, sql: &str, start: Position, format: Format) -> Result<Outcome> {
    let control = session.control().clone();
    let outcome = with_progress(&control, |hide| {
        let rows = session.execute_at(sql, start)?;
        let (changed, has_result) = (rows.changed(), !rows.columns().is_empty());
        let count = output::print(rows, format, session.settings().print_header, hide)?;
        Ok(changed.map(Outcome::Changed).unwrap_or(if has_result {
            Outcome::Selected(count)
        } else {
            Outcome::Done
        }))
    });
    control.take_warnings().iter().for_each(messages::warn);
    outcome
}

fn run_script(session: &mut Session, mut script: Script, format: Format, force: bool) -> Result<()> {
    let mut outcome = Ok(());
    let mut run_all = || {
        while let Some((sql, start)) = script.next_statement()? {
            if interrupt::has_come() {
                return Err(Failure::Interrupted);
            }
            match statement(session, &sql, start, format) {
                Err(failure @ Failure::Sql(_)) if force => {
                    messages::fail(&failure);
                    if failure.is_outcome_unknown() {
                        outcome = Err(Failure::ReportedUnknown);
                    } else if outcome.is_ok() {
                        outcome = Err(Failure::Reported);
                    }
                }
                other => _ = other?,
            }
        }
        Ok(())
    };
    match (run_all(), outcome) {
        // No later failure may hide it from the exit status.
        (Err(later), Err(Failure::ReportedUnknown)) => {
            messages::fail(later);
            Err(Failure::ReportedUnknown)
        }
        (ended, outcome) => ended.and(outcome),
    }
}

pub fn run(common: &Common, arguments: &Sql) -> Result<()> {
    let unreadable =
        |path: &std::path::Path, source| Failure::Read { name: path.display().to_string(), source };
    let (script, waker) = match (&arguments.execute, &arguments.file) {
        (Some(text), _) => (Some(Script::of_text(text.trim_start_matches('\u{feff}'))), None),
        (None, Some(path)) => {
            let file = std::fs::File::open(path).map_err(|source| unreadable(path, source))?;
            Some(Script::of_reader(path.display().to_string(), file)).unzip()
        }
        (None, None) if std::io::stdin().is_terminal() => (None, None),
        (None, None) => Some(Script::of_reader("standard input".into(), std::io::stdin())).unzip(),
    };
    let mut session = common.open(common.settings()?)?.session(&skep_txn::Engine::local_user());
    for (key, value) in &arguments.hivevar {
        session.set(&format!("hivevar:{key}"), value)?;
    }
    session.on_wait(|waiting| messages::warn(waiting));
    let (control, format) = (session.control().clone(), Format::or_default(arguments.format));
    interrupt::on_signal(move || {
        control.cancel();
        waker.iter().for_each(|waker| drop(waker.try_send(Arrival::Interrupt)));
    })?;
    let result = match script {
        Some(script) => run_script(&mut session, script, format, arguments.force),
        None => shell::run(&mut session, format),
    };
    if session.in_transaction() && result.is_ok() {
        messages::warn("a transaction was still open, and is rolled back");
    }
    result
}
