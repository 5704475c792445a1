//! Ties a metastore in PostgreSQL to its warehouse.
//!
//! The catalog's locations are relative, so a process with the wrong `-w` would commit files that nobody else can
//! find. Two things must therefore agree before it starts. The metastore lists the paths that the warehouse has been
//! given, which tells it from a copy. The warehouse holds the empty file `_metastore/postgres-TOKEN`, which tells it
//! from another machine's directory of the same path. Relocating changes the token, so the old copy is refused from
//! then on, while other mounts of the same directory see the new file.
//!
//! Invariant: the file is durable before the metastore names a location for it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use skep_acid::Layout;
use skep_core::storage::{Storage, is_object, is_remote, real_path};
use skep_core::{Settings, nonce};
use skep_metastore::{Home, Metastore, PartitionFilter, SqlMetastore, Table};

use crate::{Access, Engine, Error, Operation, Result, Wait};

const MARKER_PREFIX: &str = "postgres-";
/// How many tables are looked for in a warehouse that an earlier version left unmarked.
const SAMPLE: usize = 25;

/// What relocating asks of the new directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    /// It has every table.
    Required,
    /// Nothing, because some files are lost for good.
    Waived,
}

/// The directory that a process was given as its warehouse.
pub(crate) struct Candidate<'a> {
    pub storage: &'a dyn Storage,
    pub root: &'a Path,
}

fn new_token() -> String {
    format!("{:016x}", nonce())
}

/// The tables whose files are inside the warehouse.
fn tables_inside(metastore: &dyn Metastore) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    for database in metastore.databases()? {
        tables.extend(metastore.tables(&database.name)?);
    }
    tables.retain(|table| !table.is_view() && table.location.is_relative() && !is_remote(&table.location));
    Ok(tables)
}

impl Candidate<'_> {
    fn location(&self) -> String {
        real_path(self.root).to_string_lossy().into_owned()
    }

    fn marker_dir(&self) -> PathBuf {
        self.root.join(SqlMetastore::DIRECTORY)
    }

    fn marker(&self, token: &str) -> PathBuf {
        self.marker_dir().join(format!("{MARKER_PREFIX}{token}"))
    }

    fn names_in(&self, dir: &Path) -> Result<Vec<String>> {
        match self.storage.list(dir) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            entries => Ok(entries?.into_iter().map(|entry| entry.name).collect()),
        }
    }

    fn tokens(&self) -> Result<Vec<String>> {
        let names = self.names_in(&self.marker_dir())?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(MARKER_PREFIX)).map(String::from).collect())
    }

    fn mark(&self, token: &str) -> Result<()> {
        self.storage.create_dir_durably(&self.marker_dir())?;
        let marker = self.marker(token);
        match self.storage.create(&marker).and_then(|mut file| file.sync()) {
            // Another process is opening the warehouse for the first time too.
            Err(error) if error.source.kind() == ErrorKind::AlreadyExists => {}
            created => created?,
        }
        Ok(self.storage.sync_dir(&self.marker_dir())?)
    }

    fn of_another(&self, owner: &'static str) -> Error {
        Error::WarehouseOfAnother { given: self.root.to_owned(), owner }
    }

    /// Fails if an embedded metastore would be created among the tables of one in PostgreSQL, or if this is a backup.
    pub fn require_fit_for_embedded(&self) -> Result<()> {
        if self.storage.status(&self.root.join(crate::BACKUP_MANIFEST))?.is_some() {
            let reason = "it is a backup, and would no longer restore once opened; make a warehouse from it with \
                          skep restore, or remove its _backup.json to turn it into one";
            return Err(Error::Backup { path: self.root.to_owned(), reason });
        }
        if SqlMetastore::is_embedded_in(self.root) || self.tokens()?.is_empty() {
            return Ok(());
        }
        Err(self.of_another("a metastore in PostgreSQL"))
    }

    /// Fails unless this is the warehouse of `store`. It becomes that if `store` has none yet.
    pub fn require_home_of(&self, store: &SqlMetastore) -> Result<()> {
        let home = match store.home()? {
            Some(home) if !home.locations.is_empty() => home,
            _ => self.claim(store)?,
        };
        let given = self.root.to_owned();
        if !home.locations.contains(&self.location()) {
            return Err(Error::WrongWarehouse {
                given,
                home: home.locations.last().cloned().unwrap_or_default(),
            });
        }
        let marker = self.marker(&home.token);
        match (self.storage.status(&marker)?, home.locations.last()) {
            (Some(_), _) => Ok(()),
            (None, Some(latest)) if *latest != self.location() => {
                Err(Error::WrongWarehouse { given, home: latest.clone() })
            }
            (None, _) => Err(Error::UnmarkedWarehouse { given, marker }),
        }
    }

    /// Becomes the warehouse of `store`, unless another directory is quicker. Returns the record either way.
    fn claim(&self, store: &SqlMetastore) -> Result<Home> {
        let unplaced = store.replace_home(None, &Home { token: new_token(), locations: Vec::new() })?;
        if !unplaced.locations.is_empty() {
            return Ok(unplaced);
        }
        let tables = tables_inside(store)?;
        if self.tokens()?.iter().any(|token| *token != unplaced.token) {
            return Err(self.of_another("another metastore in PostgreSQL"));
        } else if tables.is_empty() && SqlMetastore::is_embedded_in(self.root) {
            return Err(self.of_another("an embedded metastore"));
        }
        self.require_most_of(store, &tables)?;
        self.mark(&unplaced.token)?;
        let placed = Home { token: unplaced.token.clone(), locations: vec![self.location()] };
        Ok(store.replace_home(Some(&unplaced), &placed)?)
    }

    /// Fails unless most of a sample of `tables` are here. A damaged table must not keep its warehouse from opening.
    fn require_most_of(&self, store: &SqlMetastore, tables: &[Table]) -> Result<()> {
        let mut present = 0;
        let mut absent = Vec::new();
        for table in tables {
            match self.holds(store, table)? {
                Some(true) => present += 1,
                Some(false) => absent.push(table),
                None => {}
            }
            if present + absent.len() == SAMPLE {
                break;
            }
        }
        match absent.first() {
            Some(table) if absent.len() > present => {
                Err(Error::WarehouseLacksTables { given: self.root.to_owned(), table: table.name.clone() })
            }
            _ => Ok(()),
        }
    }

    /// Whether `table` is here, if that can be told.
    fn holds(&self, store: &dyn Metastore, table: &Table) -> Result<Option<bool>> {
        let dir = skep_core::storage::locate(self.root, &table.location);
        if let Some(records) = store.extension().filter(|_| table.is_transactional()) {
            let partitions = store.partitions(table.id, &PartitionFilter::All)?;
            for partition in partitions.iter().filter(|partition| partition.location.is_none()).take(SAMPLE) {
                let committed = records.recorded_dirs(table.id, &partition.name)?;
                if !committed.is_empty() {
                    let found = self.names_in(&dir.join(&partition.name))?;
                    return Ok(Some(committed.iter().any(|record| found.contains(&record.name))));
                }
            }
        }
        let exists = self.storage.status(&dir)?.is_some();
        // An object store has no empty directories.
        Ok((exists || !is_object(&dir)).then_some(exists))
    }
}

impl Engine {
    /// Makes this engine's directory the warehouse of `store`, which is its metastore.
    pub(crate) fn become_home(
        &self,
        store: &SqlMetastore,
        completeness: Completeness,
        settings: &Settings,
    ) -> Result<()> {
        let here = Candidate { storage: &**self.storage(), root: self.root() };
        if completeness == Completeness::Required {
            for table in tables_inside(store)? {
                if here.holds(store, &table)? == Some(false) {
                    return Err(Error::WarehouseLacksTables {
                        given: self.root().to_owned(),
                        table: table.name,
                    });
                }
                self.verify_table(&table, settings)
                    .map_err(|cause| Error::IncompleteWarehouse(Box::new(cause)))?;
            }
        }
        let old = store.home()?;
        let old_tokens = here.tokens()?;
        let mut locations = old.as_ref().map(|home| home.locations.clone()).unwrap_or_default();
        locations.retain(|location| *location != here.location());
        locations.push(here.location());
        let new = Home { token: new_token(), locations };
        here.mark(&new.token)?;
        if store.replace_home(old.as_ref(), &new)? != new {
            self.storage().remove(&here.marker(&new.token))?;
            return here.require_home_of(store);
        }
        Ok(old_tokens.iter().try_for_each(|token| self.storage().remove(&here.marker(token)))?)
    }

    /// Fails if a committed file of `table` is missing or has another size.
    fn verify_table(&self, table: &Table, settings: &Settings) -> Result<()> {
        if !table.is_transactional() {
            return Ok(());
        }
        let mut txn = self.session(&Self::local_user()).begin(settings)?;
        txn.lock(&[Access::table(table, Operation::Read)], &Wait::new("skep relocate"))?;
        let snapshot = txn.view(table)?.into();
        for partition in txn.partitions(table, &PartitionFilter::All)? {
            let layout = Layout::read(&**self.storage(), &self.partition_dir(table, &partition), &snapshot)?;
            self.verify_files(table, &partition, &snapshot, &layout)?;
        }
        txn.commit().map(drop)
    }
}
