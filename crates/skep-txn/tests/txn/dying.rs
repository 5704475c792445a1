//! Storage that stops working for good after a number of changes, as if its process had been killed.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use skep_core::storage::*;

#[derive(Debug)]
pub struct Dying(AtomicI64);

impl Dying {
    pub fn after(changes: i64) -> Arc<Self> {
        Arc::new(Self(AtomicI64::new(changes)))
    }

    pub fn has_died(&self) -> bool {
        self.0.load(Ordering::SeqCst) < 0
    }

    fn change(&self, path: &Path) -> Result<LocalStorage> {
        let alive = self.0.fetch_sub(1, Ordering::SeqCst) > 0;
        alive
            .then_some(LocalStorage)
            .ok_or_else(|| StorageError::of("change", path)(io::Error::other("killed")))
    }
}

impl Storage for Dying {
    fn list(&self, dir: &Path) -> Result<Vec<Entry>> {
        LocalStorage.list(dir)
    }
    fn status(&self, path: &Path) -> Result<Option<Status>> {
        LocalStorage.status(path)
    }
    fn open(&self, path: &Path) -> Result<Arc<dyn FileReader>> {
        LocalStorage.open(path)
    }
    fn create(&self, path: &Path) -> Result<Box<dyn FileWriter>> {
        self.change(path)?.create(path)
    }
    fn append(&self, path: &Path) -> Result<Box<dyn FileWriter>> {
        self.change(path)?.append(path)
    }
    fn create_dir_all(&self, dir: &Path) -> Result<()> {
        self.change(dir)?.create_dir_all(dir)
    }
    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.change(from)?.rename(from, to)
    }
    fn remove(&self, path: &Path) -> Result<()> {
        self.change(path)?.remove(path)
    }
    fn remove_if_empty(&self, dir: &Path) -> Result<bool> {
        self.change(dir)?.remove_if_empty(dir)
    }
    fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.change(dir)?.sync_dir(dir)
    }
    fn set_owner(&self, path: &Path, owner: Owner) -> Result<()> {
        self.change(path)?.set_owner(path, owner)
    }
}
