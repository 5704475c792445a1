//! Making transactional tables of existing files: a plain table's, or a directory that Hive wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use skep_acid::{DirName, bucket_of_original};
use skep_core::{BucketId, TxnId, ValidWriteIds, WriteId};
use skep_metastore::{
    Acid, CatalogChange, ExistingWrites, FileFormat, FileSteps, LockObject, Partition, PartitionFilter,
    Table, properties,
};

use super::{require_partition_name, require_writable};
use crate::plain::FreeNames;
use crate::transaction::require_transactional;
use crate::{Error, Result, Transaction};

/// Hive starts a converted table's write ids above this.
pub(crate) const CONVERTED: WriteId = WriteId(10_000_000);

/// What was found in a table directory that Hive wrote.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The name of each partition, and its directory below the table's, which may spell that otherwise.
    pub partitions: Vec<(String, String)>,
    /// The highest write id in any directory's name.
    pub highest_write_id: WriteId,
    /// The transaction ids in `_v` suffixes.
    pub compactions: Vec<TxnId>,
}

fn existing_writes(survey: &Survey, valid: &ValidWriteIds) -> ExistingWrites {
    let mut highest = survey.highest_write_id.max(WriteId(0));
    let mut aborted = Vec::new();
    if *valid != ValidWriteIds::all() {
        // What was still open, or not yet begun, when the list was taken will never commit here.
        let later = (valid.high() < highest).then(|| WriteId(valid.high().0 + 1)..=highest);
        let ranges = valid.open().iter().map(|id| *id..=*id).chain(valid.aborted().to_vec()).chain(later);
        if valid.high().0 < i64::MAX {
            highest = highest.max(valid.high());
        }
        aborted = ValidWriteIds::new(highest, [], ranges).aborted().to_vec();
    }
    ExistingWrites { highest, aborted, compactions: survey.compactions.clone(), files: Vec::new() }
}

impl Transaction {
    /// Creates a transactional table over the files at its `location`, and returns it as stored.
    ///
    /// Write ids continue above the survey's, and its `_v` directories count as committed. So do the
    /// writes that `valid` lists. Unless its properties say otherwise, the table is
    /// not compacted automatically and `DROP` leaves its files.
    pub fn adopt_table(&mut self, table: Table, survey: &Survey, valid: &ValidWriteIds) -> Result<Table> {
        require_transactional(&table)?;
        let mut table = self.name_table(table)?;
        for key in [properties::ADOPTED, properties::NO_AUTO_COMPACTION] {
            if table.properties.get(key).is_none() {
                table.properties.set(key, "true");
            }
        }
        let mut existing = existing_writes(survey, valid);
        let mut partitions = Vec::new();
        for (name, directory) in &survey.partitions {
            require_partition_name(&table, name)?;
            require_partition_name(&table, directory)?;
            let location = table.location.join(directory);
            existing.files.push((name.clone(), self.engine.existing_files(&location)?));
            partitions.push(Partition {
                location: (name != directory).then_some(location),
                ..table.new_partition(name)
            });
        }
        if !table.is_partitioned() {
            existing.files.push((String::new(), self.engine.existing_files(&table.location)?));
        }
        let table = self.create_over(table, existing)?;
        self.defer(CatalogChange::AddPartitions(table.id, partitions));
        Ok(table)
    }

    pub(super) fn convert(&mut self, table: Table) -> Result<Table> {
        require_writable(&table)?;
        self.require_single_statement("making a table transactional")?;
        let mut existing = ExistingWrites { highest: CONVERTED, ..ExistingWrites::default() };
        let mut steps = FileSteps { objects: vec![LockObject::table(&table.name)], ..FileSteps::default() };
        for partition in self.engine.metastore().partitions(table.id, &PartitionFilter::All)? {
            let location = table.location_of(&partition);
            if table.acid() == Acid::Full && partition.format.file != FileFormat::Orc {
                return Err(self.cannot_convert(&table, &location, "is not stored as ORC"));
            }
            let mut renames = Vec::new();
            self.name_originals(&table, &location, &mut renames)?;
            let mut files = self.engine.existing_files(&location)?;
            let new_names: BTreeMap<_, _> = renames.iter().cloned().collect();
            for file in &mut files {
                if let Some(new) = new_names.get(&location.join(&file.name)) {
                    file.name = new.strip_prefix(&location).unwrap_or(new).to_string_lossy().into_owned();
                }
            }
            existing.files.push((partition.name, files));
            steps.moves.extend(renames);
        }
        for path in steps.moves.iter().flat_map(|(from, to)| [from, to]) {
            self.engine.remove_hadoop_checksum(path)?;
        }
        self.locks.assumed.remove(&table.name);
        Ok(self
            .apply(CatalogChange::ConvertTable(table, existing), &steps)?
            .expect("altering a table returns it"))
    }

    fn cannot_convert(&self, table: &Table, location: &Path, reason: &'static str) -> Error {
        Error::CannotConvert { table: table.name.clone(), path: self.engine.path(location), reason }
    }

    /// Checks the files below `location`, and plans to rename those that a full ACID table could not read.
    fn name_originals(
        &self,
        table: &Table,
        location: &Path,
        renames: &mut Vec<(PathBuf, PathBuf)>,
    ) -> Result<()> {
        let entries = self.engine.visible_entries(location)?;
        let mut names = FreeNames::besides(&entries);
        for entry in entries {
            let path = location.join(&entry.name);
            if DirName::parse(&entry.name).is_some() {
                return Err(self.cannot_convert(table, &path, "is already part of a transactional table"));
            } else if entry.is_dir {
                self.name_originals(table, &path, renames)?;
            } else if table.acid() == Acid::Full {
                let file = self.engine.storage().open(&self.engine.path(&path))?;
                if file.size() > 0 && file.read(0..file.size().min(3))? != b"ORC"[..] {
                    return Err(self.cannot_convert(table, &path, "is not an ORC file"));
                }
                if bucket_of_original(&entry.name).is_none() {
                    if table.bucketing.is_some() {
                        return Err(self.cannot_convert(table, &path, "is not named after its bucket"));
                    }
                    renames.push((path, location.join(names.take(BucketId(0)))));
                }
            }
        }
        Ok(())
    }
}
