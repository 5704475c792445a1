//! Keeps a forked child away from what its parent opened.
//!
//! A child has none of the parent's threads, but has its locks as they were held, its sockets and its SQLite
//! handles. A statement there would wait for ever, and closing a connection would abort the parent's transaction.
//! So in the child every call fails, and nothing is closed.

use std::sync::OnceLock;

use crate::errors::Failure;

/// The process that first used Skep.
static FIRST_USER: OnceLock<u32> = OnceLock::new();

/// Whether this process was forked from one that had used Skep.
pub fn is_child() -> bool {
    let own = std::process::id();
    *FIRST_USER.get_or_init(|| own) != own
}

pub fn require_parent() -> Result<(), Failure> {
    if is_child() {
        return Err(Failure::misuse(
            "Skep cannot be used in a process that was forked after its parent had used Skep; \
             connect only after the fork, or use multiprocessing's start method 'spawn' or 'forkserver'",
        ));
    }
    Ok(())
}

/// In a child, takes `value` away without dropping it.
pub fn abandon_in_child<T: Default>(value: &mut T) {
    if is_child() {
        std::mem::forget(std::mem::take(value));
    }
}
