//! Ctrl-C, SIGTERM and SIGHUP. The first asks the work to stop tidily; a third ends the process at once,
//! which loses nothing that was committed.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::failure::{Failure, Result};

static SIGNALS: AtomicUsize = AtomicUsize::new(0);

/// Has `stop` called on each signal.
pub fn on_signal(stop: impl Fn() + Send + 'static) -> Result<()> {
    let handler = move || match SIGNALS.fetch_add(1, SeqCst) {
        0 | 1 => stop(),
        _ => std::process::exit(130),
    };
    ctrlc::set_handler(handler).map_err(|error| Failure::Start(std::io::Error::other(error)))
}

pub fn has_come() -> bool {
    SIGNALS.load(SeqCst) > 0
}

/// Forgets the signals so far, as the shell does before each statement.
pub fn forget() {
    SIGNALS.store(0, SeqCst);
}
