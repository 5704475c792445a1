//! Waiting for another process's SQLite transaction, and saying which process that is.

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

/// After this many waits, which take about two seconds, the holder is more likely paused than busy.
const SUSPICIOUS: i32 = 1250;
/// The byte of the log's index that a writer locks.
const WRITE_LOCK: &str = "120";

thread_local! {
    /// The database that this thread is using. SQLite's handler is a plain function, and has no other way to know.
    static DATABASE: RefCell<PathBuf> = RefCell::default();
}

/// Notes that this thread's next waits are for the `database`.
pub(super) fn expect_waits_for(database: &Path) {
    DATABASE.with_borrow_mut(|path| database.clone_into(path));
}

/// Waits for another process's transaction, for about five minutes in all. SQLite's own handler backs off
/// to 100 ms, which is hundreds of our transactions.
pub(super) fn wait(attempt: i32) -> bool {
    if attempt == SUSPICIOUS {
        DATABASE.with_borrow(|path| {
            let holder = writer_of(path).map_or("another process".to_owned(), |id| format!("process {id}"));
            tracing::warn!(
                "waiting for {holder}, which is in a change to {}; if it is paused, resume or kill it",
                path.display()
            );
        });
    }
    thread::sleep(Duration::from_micros(50 << attempt.clamp(0, 5)));
    attempt < 200_000
}

/// The process that is writing the `database`, where Linux tells. Asking the file itself would mean opening it, and
/// closing it again would drop this process's own locks.
fn writer_of(database: &Path) -> Option<u32> {
    let inode = fs::metadata(database.with_extension("db-shm")).ok()?.ino();
    let locks = fs::read_to_string("/proc/locks").ok()?;
    locks.lines().find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [_, "POSIX", _, "WRITE", process, file, WRITE_LOCK, _] if file.ends_with(&format!(":{inode}")) => {
            process.parse().ok()
        }
        _ => None,
    })
}
