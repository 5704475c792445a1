//! Writing plain tables the old way: staged files are moved into the partition's directory.
//!
//! Files get Hive's names: `000000_0` for bucket 0, or `000000_0_copy_1` and so on if that is taken.
//! An overwrite first removes the old files; on an object store, where a move takes long, the new files
//! take other names and the old ones go last. It is all one intent, so no reader sees part of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use skep_core::BucketId;
use skep_core::storage::{Entry, is_hidden, is_object, is_remote};
use skep_metastore::{CatalogChange, FileSteps, LockObject, PartitionFilter, Table};

use crate::ddl::require_partition_name;
use crate::locking::Locker;
use crate::wait::Waiter;
use crate::{Access, Engine, Error, Operation, Result, Transaction, Wait};

/// A complete, synced file that is waiting to join a plain table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StagedFile {
    /// Where it is: in a [staging directory](Transaction::staging_dir) on the table's file system.
    pub path: PathBuf,
    /// Its bucket, or in an unbucketed table its writer's number.
    pub bucket: BucketId,
    /// What its name must end in, such as `.gz`. Usually empty.
    pub extension: String,
}

/// What happens to the files already in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlainWrite {
    /// They stay.
    Append,
    /// They go. With no new files this truncates.
    Overwrite,
}

/// Hands out the names of Hive's that a directory does not have yet, with any extension.
pub(crate) struct FreeNames {
    taken: BTreeSet<String>,
    first_copy: u32,
    next_copy: BTreeMap<BucketId, u32>,
}

impl FreeNames {
    pub fn besides(entries: &[Entry]) -> Self {
        let stem = |entry: &Entry| entry.name.split('.').next().unwrap_or_default().to_owned();
        Self { taken: entries.iter().map(stem).collect(), first_copy: 0, next_copy: BTreeMap::new() }
    }

    pub fn take(&mut self, bucket: BucketId) -> String {
        let copy = self.next_copy.entry(bucket).or_insert(self.first_copy);
        loop {
            let name = if *copy == 0 {
                format!("{:06}_0", bucket.0)
            } else {
                format!("{:06}_0_copy_{copy}", bucket.0)
            };
            *copy += 1;
            if !self.taken.contains(&name) {
                return name;
            }
        }
    }
}

/// Where to start numbering copies in a contested directory. Hive takes up to six digits.
pub(crate) fn first_contested_copy() -> u32 {
    100_000 + (skep_core::nonce() % 800_000) as u32
}

/// `path`, which has one of Hive's names, as the copy of that number.
pub(crate) fn contested_name(path: &Path, copy: u32) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
    let bucket = stem.split("_copy_").next().unwrap_or(stem);
    path.with_file_name(format!("{bucket}_copy_{copy}{extension}"))
}

/// Where Hadoop keeps the checksum of the file at `path`, on a local or shared disk. It refuses to read a file whose
/// checksum is that of an earlier one, and reads one that has none.
pub fn hadoop_checksum(path: &Path) -> Option<PathBuf> {
    let name = path.file_name().filter(|_| !is_remote(path))?;
    Some(path.with_file_name(format!(".{}.crc", name.to_string_lossy())))
}

impl Engine {
    /// Removes Hadoop's checksum of a file that is about to be replaced, moved or removed.
    pub fn remove_hadoop_checksum(&self, location: &Path) -> Result<()> {
        Ok(hadoop_checksum(&self.path(location))
            .map_or(Ok(()), |checksum| self.storage().remove(&checksum))?)
    }
}

impl Transaction {
    /// Publishes staged files into the named partitions of a plain table, durably and at once: a rollback
    /// does not undo it, unless that removes the table. Partitions that do not exist are added, in the format of `table`; files for an
    /// existing one must be in its own format. Under ZooKeeper it first checks that the locks are still held.
    pub fn publish_plain(
        &mut self,
        table: &Table,
        how: PlainWrite,
        files: &BTreeMap<String, Vec<StagedFile>>,
    ) -> Result<()> {
        if table.is_transactional() {
            return Err(Error::NotPlain(table.name.clone()));
        }
        self.admit(&[Access::table(table, Operation::Write)])?;
        files.keys().try_for_each(|name| require_partition_name(table, name))?;
        self.take_turn_without_locks()?;

        let filter = PartitionFilter::Names(files.keys().cloned().collect());
        let existing = self.catalog.partitions(table, &filter)?;
        let contested = self.engine.contested_paths()?;
        let (mut steps, mut added, mut staged_in) = (FileSteps::default(), Vec::new(), BTreeSet::new());
        for (name, files) in files {
            let location = match existing.binary_search_by(|partition| partition.name.cmp(name)) {
                Ok(place) => table.location_of(&existing[place]),
                Err(_) => table.location_of(added.push_mut(table.new_partition(name))),
            };
            steps.objects.push(LockObject::partition(&table.name, name));
            let mut names = self.make_room(&location, how, &mut steps)?;
            if contested.iter().any(|dir| location.starts_with(dir)) {
                names.first_copy = first_contested_copy();
            }
            for file in files {
                let from = file.path.strip_prefix(self.engine.root()).unwrap_or(&file.path);
                steps.moves.push((from.to_owned(), location.join(names.take(file.bucket) + &file.extension)));
                let above = file.path.ancestors().skip(1);
                let depth = above.clone().position(|dir| self.staging.iter().any(|staging| staging == dir));
                staged_in.extend(above.take(depth.map_or(1, |depth| depth + 2)).map(Path::to_owned));
            }
        }
        self.engine.sync_dirs(staged_in)?;
        added.retain(|partition| !partition.name.is_empty());
        self.change_files(
            table,
            CatalogChange::AddPartitions(table.id, added),
            steps,
            "writing a plain table",
        )
    }

    /// Makes the partition's directory, plans the removal of what an overwrite replaces, and gives the names left.
    fn make_room(&self, location: &Path, how: PlainWrite, steps: &mut FileSteps) -> Result<FreeNames> {
        let dir = self.engine.path(location);
        self.engine.create_dir(&dir)?;
        let mut entries = self.engine.entries(location)?;
        self.remove_abandoned_staging(&dir, &entries)?;
        // A new file may take the name of any file that is gone or is about to go.
        let stays = |name: &str| {
            how == PlainWrite::Append
                && entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).is_ok()
        };
        for entry in entries.iter().filter(|entry| !entry.is_dir) {
            let summed = entry.name.strip_prefix('.').and_then(|name| name.strip_suffix(".crc"));
            if summed.is_some_and(|name| !is_hidden(name) && !stays(name)) {
                self.engine.storage().remove(&dir.join(&entry.name))?;
            }
        }
        entries.retain(|entry| !is_hidden(&entry.name));
        if how == PlainWrite::Overwrite && !entries.is_empty() {
            self.engine.require_removable(location)?;
            steps.vacated.push(location.to_owned());
            let old = entries.iter().map(|old| location.join(&old.name));
            if !is_object(&dir) {
                steps.replaced.extend(old);
                return Ok(FreeNames::besides(&[]));
            }
            steps.removals.extend(old);
        }
        Ok(FreeNames::besides(&entries))
    }

    /// Writers that take no locks could pick the same free name, and one would lose its file.
    fn take_turn_without_locks(&self) -> Result<()> {
        let wait = Wait::default();
        let mut waiter = Waiter::new(&wait, &**self.engine.clock(), &self.settings);
        while self.locker() == Locker::None && !self.engine.metastore().try_lease(self.id, "publish")? {
            waiter.pause();
        }
        Ok(())
    }
}
