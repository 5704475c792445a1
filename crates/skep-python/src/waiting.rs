//! Waiting for Skep without the GIL, and still answering Ctrl-C.
//!
//! Python runs a signal's handler only when its main thread asks. So the work goes to another thread, while
//! the caller's asks every so often, and cancels the work if the handler raises.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::prelude::*;

use crate::errors::Failure;
use crate::fork;

const TICK: Duration = Duration::from_millis(50);
/// Enough that a statement seldom has to map a deeper one. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 32 << 20;

/// Runs `work` to its end, which `cancel` hastens. An exception from a signal's handler wins over its result.
pub fn interruptibly<T: Send>(
    py: Python<'_>,
    cancel: impl Fn() + Send,
    work: impl FnOnce() -> Result<T, Failure> + Send,
) -> PyResult<T> {
    fork::require_parent()?;
    let (result, interrupt) = py.detach(move || {
        std::thread::scope(|scope| {
            let ((running, ended), mut interrupt) = (channel::<()>(), None);
            let worker =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                    let _running = running;
                    work()
                })?;
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                interrupt = interrupt.or_else(|| Python::try_attach(|py| py.check_signals().err()).flatten());
                // Again and again, since a statement that was only starting forgets the first time.
                interrupt.is_some().then(&cancel);
            }
            Ok::<_, std::io::Error>((
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                interrupt,
            ))
        })
    })?;
    interrupt.map_or_else(|| Ok(result?), Err)
}
