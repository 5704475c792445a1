//! Making transactional tables of existing files: a plain table's, or a directory that Hive wrote.

use std::path::Path;

use skep_acid::{DirName, bucket_of_original};
use skep_core::{BucketId, TxnId, ValidWriteIds, WriteId};
use skep_metastore::{
    Acid, CatalogChange, ExistingWrites, FileFormat, FileSteps, LockObject, PartitionFilter, Table,
    properties,
};

use super::require_partition_name;
use crate::plain::FreeNames;
use crate::transaction::require_transactional;
use crate::{Error, Result, Transaction};

/// Hive starts a converted table's write ids above this.
const CONVERTED: WriteId = WriteId(10_000_000);

/// What was found in a table directory that Hive wrote.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The names of its partitions, as their directories spell them.
    pub partitions: Vec<String>,
    /// The highest write id in any directory's name.
    pub highest_write_id: WriteId,
    /// The transaction ids in `_v` suffixes.
    pub compactions: Vec<TxnId>,
}

fn existing_writes(survey: &Survey, valid: Option<&ValidWriteIds>) -> ExistingWrites {
    let mut highest = survey.highest_write_id.max(WriteId(0));
    let mut aborted = Vec::new();
    if let Some(valid) = valid.filter(|valid| valid.high().0 < i64::MAX) {
        // What was still open, or not yet begun, when the list was taken will never commit here.
        let later = (valid.high() < highest).then(|| WriteId(valid.high().0 + 1)..=highest);
        let ranges = valid.open().iter().map(|id| *id..=*id).chain(valid.aborted().to_vec()).chain(later);
        highest = highest.max(valid.high());
        aborted = ValidWriteIds::new(highest, [], ranges).aborted().to_vec();
    }
    ExistingWrites { highest, aborted, compactions: survey.compactions.clone() }
}

impl Transaction {
    /// Creates a transactional table over the files at its `location`, and returns it as stored.
    ///
    /// Write ids continue above the survey's, and its `_v` directories count as committed. Without Hive's
    /// `valid` list so does every write, aborted or not. Unless its properties say otherwise, the table is
    /// not compacted automatically and `DROP` leaves its files.
    pub fn adopt_table(
        &mut self,
        table: Table,
        survey: &Survey,
        valid: Option<&ValidWriteIds>,
    ) -> Result<Table> {
        require_transactional(&table)?;
        let mut table = self.prepare_table(table)?;
        for key in [properties::ADOPTED, properties::NO_AUTO_COMPACTION] {
            if table.properties.get(key).is_none() {
                table.properties.set(key, "true");
            }
        }
        survey.partitions.iter().try_for_each(|name| require_partition_name(&table, name))?;
        let partitions = survey.partitions.iter().map(|name| table.new_partition(name)).collect();
        self.store(
            CatalogChange::CreateTable(table, partitions, Some(existing_writes(survey, valid))),
            &FileSteps::default(),
        )
    }

    pub(super) fn convert(&mut self, table: Table) -> Result<Table> {
        let mut steps = FileSteps { objects: vec![LockObject::table(&table.name)], ..FileSteps::default() };
        for partition in self.engine.metastore().partitions(table.id, &PartitionFilter::All, None)? {
            let location = table.location_of(&partition);
            if table.acid() == Acid::Full && partition.format.file != FileFormat::Orc {
                return Err(self.cannot_convert(&table, &location, "is not stored as ORC"));
            }
            self.name_originals(&table, &location, &mut steps)?;
        }
        let existing = ExistingWrites { highest: CONVERTED, ..ExistingWrites::default() };
        self.locks.assumed.remove(&table.name);
        self.store(CatalogChange::AlterTable(table, Some(existing)), &steps)
    }

    fn cannot_convert(&self, table: &Table, location: &Path, reason: &'static str) -> Error {
        Error::CannotConvert { table: table.name.clone(), path: self.engine.path(location), reason }
    }

    /// Checks the files below `location`, and plans to rename those that a full ACID table could not read.
    fn name_originals(&self, table: &Table, location: &Path, steps: &mut FileSteps) -> Result<()> {
        let entries = self.engine.visible_entries(location)?;
        let mut names = FreeNames::besides(&entries);
        for entry in entries {
            let path = location.join(&entry.name);
            if DirName::parse(&entry.name).is_some() {
                return Err(self.cannot_convert(table, &path, "is already part of a transactional table"));
            } else if entry.is_dir {
                self.name_originals(table, &path, steps)?;
            } else if table.acid() == Acid::Full {
                let file = self.engine.storage().open(&self.engine.path(&path))?;
                if file.size() > 0 && file.read(0..file.size().min(3))? != b"ORC"[..] {
                    return Err(self.cannot_convert(table, &path, "is not an ORC file"));
                }
                if bucket_of_original(&entry.name).is_none() {
                    if table.bucketing.is_some() {
                        return Err(self.cannot_convert(table, &path, "is not named after its bucket"));
                    }
                    steps.moves.push((path, location.join(names.take(BucketId(0)))));
                }
            }
        }
        Ok(())
    }
}
