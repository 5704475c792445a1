//! Keeps two machines from using one embedded metastore at once, as they could over a network file system.
//!
//! SQLite's processes meet in shared memory, so two machines would each corrupt the other's log. Every process holds
//! a shared lock on a file named after its running kernel, and then looks for a lock on any other such file.

use std::fs::{self, File, TryLockError};
use std::path::Path;

use skep_core::storage::StorageError;

use crate::{Error, Result};

/// All the containers of a machine have the same one, as they have the same page cache.
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// This machine's turn at the metastore in `dir`, which lasts as long as the file is open. A system with no
/// boot id takes none.
pub(super) fn take_turn(dir: &Path) -> Result<Option<File>> {
    let Ok(boot_id) = fs::read_to_string(BOOT_ID) else { return Ok(None) };
    let machines = dir.join("machines");
    let own = machines.join(boot_id.trim());
    let lock = || {
        fs::create_dir_all(&machines)?;
        // Another user of this machine may have made it, and a shared lock needs no right to write.
        let file =
            File::open(&own).or_else(|_| File::options().read(true).append(true).create(true).open(&own))?;
        file.lock_shared().map(|()| file)
    };
    let file = lock().map_err(StorageError::of("lock", &own))?;
    let entries = fs::read_dir(&machines).map_err(StorageError::of("list", &machines))?;
    for other in entries.flatten().map(|entry| entry.path()).filter(|path| *path != own) {
        let Ok(theirs) = File::options().read(true).write(true).open(&other) else { continue };
        match theirs.try_lock() {
            // Its machine has left, or has been started again since.
            Ok(()) => _ = fs::remove_file(&other),
            // Another process that is looking holds it only until it has removed it.
            Err(TryLockError::WouldBlock) if theirs.lock_shared().is_ok() && other.exists() => {
                return Err(Error::InUseElsewhere(dir.to_owned()));
            }
            Err(_) => {}
        }
    }
    Ok(Some(file))
}
