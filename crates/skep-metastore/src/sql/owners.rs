//! Tells whether the process that owns a transaction is still there.
//!
//! Each process keeps a file of its own locked, and its transactions name that file. The operating system
//! frees the lock when the process dies, however it dies, and keeps it while the process is only paused.
//! Files are created and swept under the database's write lock, so none is seen before it is locked.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use parking_lot::Mutex;
use skep_core::storage::StorageError;

use crate::Result;

#[derive(Debug)]
pub(super) struct Owners {
    dir: PathBuf,
    own: Mutex<Option<(String, File)>>,
}

impl Owners {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, own: Mutex::new(None) }
    }

    /// This process's name as an owner.
    pub fn own_name(&self) -> Result<String> {
        let mut own = self.own.lock();
        if let Some((name, _)) = &*own {
            return Ok(name.clone());
        }
        let name = format!("{}-{:016x}", std::process::id(), skep_core::nonce());
        let path = self.dir.join(&name);
        let file = fs::create_dir_all(&self.dir).and_then(|()| File::create_new(&path));
        let file =
            file.and_then(|file| file.lock().map(|()| file)).map_err(StorageError::of("lock", &path))?;
        *own = Some((name.clone(), file));
        Ok(name)
    }

    /// Whether the owner has provably gone. Any doubt counts as alive.
    pub fn is_dead(&self, name: &str) -> bool {
        match File::open(self.dir.join(name)) {
            Ok(file) => file.try_lock_shared().is_ok(),
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }

    /// Removes the files of dead owners. One that stays does no harm.
    pub fn sweep(&self) {
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            if self.is_dead(&entry.file_name().to_string_lossy()) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        if let Some((name, _)) = self.own.get_mut() {
            fs::remove_file(self.dir.join(name)).ok();
        }
    }
}
