//! Which writes in a directory were committed. Its files do not say: an aborted delta looks like any other.
//!
//! The user's list decides if there is one. Otherwise the metastore that knows the directory is asked: the one that
//! was given, or the embedded one of a warehouse above it. With neither, only what a finished compaction left, and
//! files from before the table was transactional, are beyond doubt.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skep_acid::{Committed, Layout, Listing, Snapshot, State, find_partitions};
use skep_core::storage::{Storage, is_remote, real_path};
use skep_core::{Settings, ValidWriteIds, WriteId, partition};
use skep_metastore::{PartitionFilter, SqlMetastore, Table};
use skep_txn::Engine;

use crate::{Error, Result};

/// Parses Hive's list of valid write ids, or the word `all`.
pub fn parse_write_ids(text: &str) -> Result<ValidWriteIds> {
    match text.trim() {
        word if word.eq_ignore_ascii_case("all") => Ok(ValidWriteIds::all()),
        // Hive takes this for all, but it is more likely a variable that was not set.
        "" => Err(Error::Argument(
            "the list of valid write ids is empty; give Hive's list, or the word all".into(),
        )),
        list => list.parse().map_err(|error| Error::Argument(format!("{error}, or the word all"))),
    }
}

/// The transactional table that a directory belongs to.
pub(crate) struct Owner {
    pub engine: Engine,
    pub table: Table,
}

/// Whether `dir` is `table_dir`, or the directory of some of its partitions.
fn is_part_of(dir: &Path, table_dir: &Path) -> bool {
    let below = dir.strip_prefix(real_path(table_dir)).ok().and_then(Path::to_str);
    below.is_some_and(|below| partition::parse(below).is_some())
}

/// The warehouses that may know `path`: the `given` one, and then each embedded one above it, the nearest first.
pub(super) fn warehouses_around<'a>(
    storage: &'a Arc<dyn Storage>,
    path: &'a Path,
    given: Option<&Engine>,
    settings: &'a Settings,
) -> impl Iterator<Item = Result<Engine>> + use<'a> {
    let has = |root: &Path, name| matches!(storage.status(&root.join(name)), Ok(Some(_)));
    // Opening a backup would change it.
    let is_warehouse = move |root: &&Path| {
        !is_remote(root) && SqlMetastore::is_embedded_in(root) && !has(root, skep_txn::BACKUP_MANIFEST)
    };
    let open = |root| Ok(Engine::open_on(storage.clone(), root, None, settings)?);
    given.cloned().map(Ok).into_iter().chain(path.ancestors().filter(is_warehouse).map(open))
}

impl Owner {
    /// The owner of `dir` in the metastore of `given`, or else in that of the nearest warehouse above it.
    fn find(
        storage: &Arc<dyn Storage>,
        dir: &Path,
        given: Option<&Engine>,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let dir = real_path(dir);
        for engine in warehouses_around(storage, &dir, given, settings) {
            if let Some(owner) = Self::find_in(&engine?, &dir)? {
                return Ok(Some(owner));
            }
        }
        Ok(None)
    }

    fn find_in(engine: &Engine, dir: &Path) -> Result<Option<Self>> {
        let metastore = engine.metastore();
        let owner = |table| Some(Self { engine: engine.clone(), table });
        let mut partitioned = Vec::new();
        for database in metastore.databases()? {
            for table in metastore.tables(&database.name)?.into_iter().filter(Table::is_transactional) {
                if is_part_of(dir, &engine.table_dir(&table)) {
                    return Ok(owner(table));
                } else if table.is_partitioned() {
                    partitioned.push(table);
                }
            }
        }
        for table in partitioned {
            let partitions = metastore.partitions(table.id, &PartitionFilter::All)?;
            let mut locations = partitions.iter().filter_map(|partition| partition.location.as_ref());
            if locations.any(|location| real_path(&engine.path(location)) == dir) {
                return Ok(owner(table));
            }
        }
        Ok(None)
    }

    /// What is committed now. Nothing keeps the cleaner from its files.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(skep_txn::ReadView::from(self.engine.metastore().latest_view(self.table.id)?).into())
    }
}

/// What a table's files say of their own writes.
enum Evidence {
    /// All of them are committed. The snapshot sees those, and no later one.
    Settled(Snapshot),
    /// This directory's may not be.
    Doubt(PathBuf),
}

impl Evidence {
    /// That of the table or partition in `dir`.
    fn of(storage: &dyn Storage, dir: &Path) -> Result<Self> {
        let mut highest = WriteId(0);
        let mut compactions = std::collections::BTreeSet::new();
        for name in find_partitions(storage, dir)? {
            let listing = Listing::read(storage, &dir.join(name))?;
            let layout = Layout::choose(&listing, &Snapshot::all())?;
            // A compaction leaves out aborted writes, and its inputs go only once it has committed.
            let has_inputs = layout.in_state(State::Obsolete).any(|item| !item.name.starts_with('_'));
            for (name, own) in layout.live() {
                if has_inputs || !listing.is_compacted(name, own) {
                    return Ok(Self::Doubt(layout.partition.join(name)));
                }
                highest = highest.max(own.max);
                compactions.extend(own.compaction);
            }
        }
        Ok(Self::Settled(Snapshot::new(ValidWriteIds::new(highest, [], []), Committed::Only(compactions))))
    }
}

/// What is known of the writes in a directory.
pub(crate) enum Writes {
    /// A metastore knows them.
    Owned(Box<Owner>),
    /// These are the committed ones.
    Known(Snapshot),
    /// Nothing is. The text says so, and names the choices.
    Unknown(String),
}

impl Writes {
    /// Those of the table or partition in `dir`. `option` is what takes a list of valid write ids.
    pub fn of(
        storage: &Arc<dyn Storage>,
        dir: &Path,
        given: Option<&Engine>,
        settings: &Settings,
        option: &str,
    ) -> Result<Self> {
        let cause = match Owner::find(storage, dir, given, settings) {
            Ok(Some(owner)) => return Ok(Self::Owned(Box::new(owner))),
            Ok(None) => "no metastore here knows".to_owned(),
            Err(error) => format!("the metastore cannot be asked ({error})"),
        };
        Ok(match Evidence::of(&**storage, dir)? {
            Evidence::Settled(snapshot) => Self::Known(snapshot),
            Evidence::Doubt(doubtful) => Self::Unknown(format!(
                "{cause} whether {} was committed or aborted; give {option} Hive's list of valid write ids, or the \
                 word all to count every write as committed",
                doubtful.display()
            )),
        })
    }
}
