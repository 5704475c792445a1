//! A table's partitions, and finding their files only once it is known which are wanted.
//!
//! A join's keys may rule out most partitions of a large table, but those keys are known only while the statement runs.
//! That is soon enough to list a transactional table, whose snapshot decides what is read.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use parking_lot::Mutex;
use skep_acid::{Cache, Layout, Pruning, Snapshot};
use skep_core::Field;
use skep_metastore::{Partition, Table};
use skep_txn::Engine;

use super::{Finder, Piece};
use crate::runner::Runner;
use crate::{Result, batch_of, partition};

/// Partitions of one table, as one statement sees them. All its scans of them share it.
#[derive(Debug)]
pub struct Partitions {
    /// The table.
    pub table: Table,
    /// Each partition.
    pub all: Vec<Partition>,
    /// Their values, a row for each.
    pub values: RecordBatch,
    /// Whose commit records the files are compared with.
    engine: Engine,
    cache: Arc<Cache>,
    /// Those of the partitions that have been listed, by their places.
    layouts: Mutex<HashMap<usize, Arc<Layout>>>,
}

/// Some partitions, which have not been listed yet.
#[derive(Debug)]
pub struct Unlisted {
    /// What they are among.
    pub partitions: Arc<Partitions>,
    /// Their places there.
    pub chosen: Vec<usize>,
    /// What is read of them. A plain table has none.
    pub snapshot: Option<Snapshot>,
    /// What may be passed over in them.
    pub pruning: Pruning,
}

/// The pieces of some partitions.
pub struct Listed {
    /// In the order of the partitions.
    pub pieces: Vec<Piece>,
    /// Whether one has a delta of ACID version 1.
    pub version_1: bool,
}

/// The values of `partitions`, a row for each.
pub(super) fn values_of(fields: &[Field], partitions: &[Partition]) -> Result<RecordBatch> {
    let rows =
        partitions.iter().map(|each| partition::values(fields, &each.name)).collect::<Result<Vec<_>>>()?;
    batch_of(fields, skep_core::Form::Query, &rows)
}

impl Partitions {
    /// `all` the partitions of `table` that a statement has asked `engine` for. It keeps footers in `cache`.
    pub fn new(table: &Table, all: Vec<Partition>, engine: &Engine, cache: &Arc<Cache>) -> Result<Self> {
        Ok(Self {
            values: values_of(&partition::fields(table), &all)?,
            table: table.clone(),
            all,
            engine: engine.clone(),
            cache: cache.clone(),
            layouts: Mutex::default(),
        })
    }

    fn located(&self, place: usize) -> (&Partition, PathBuf) {
        (&self.all[place], self.engine.partition_dir(&self.table, &self.all[place]))
    }

    /// The layouts of the partitions at `places`, none of which is listed twice.
    fn layouts(
        &self,
        finder: &Finder<'_>,
        places: &[usize],
        snapshot: &Snapshot,
    ) -> Result<Vec<Arc<Layout>>> {
        let mut known = self.layouts.lock();
        let new: Vec<_> = places.iter().copied().filter(|place| !known.contains_key(place)).collect();
        let located: Vec<_> = new.iter().map(|place| self.located(*place)).collect();
        known.extend(new.into_iter().zip(finder.layouts(&located, snapshot)?.into_iter().map(Arc::new)));
        Ok(places.iter().map(|place| known[place].clone()).collect())
    }
}

impl Unlisted {
    /// The pieces of the partitions at `places`, each with its partition's values.
    pub fn list(&self, runner: &Runner, places: &[usize]) -> Result<Listed> {
        let partitions = &*self.partitions;
        let mut finder =
            Finder::new(runner, &partitions.table, Some(&partitions.cache)).verifying(&partitions.engine);
        finder.pruning = self.pruning.clone();
        let found = match &self.snapshot {
            Some(snapshot) => {
                let layouts = partitions.layouts(&finder, places, snapshot)?;
                let laid_out =
                    places.iter().zip(&layouts).map(|(place, layout)| (&partitions.all[*place], &**layout));
                finder.of_layouts(laid_out.collect(), snapshot)?
            }
            None => {
                finder.of_plain_partitions(places.iter().map(|place| partitions.located(*place)).collect())?
            }
        };
        let mut pieces = Vec::new();
        for (place, own) in places.iter().zip(found) {
            let value = |column| ScalarValue::try_from_array(column, *place);
            let constants: Arc<[_]> =
                partitions.values.columns().iter().map(|column| value(column)).collect::<Result<_, _>>()?;
            pieces.extend(own.into_iter().map(|piece| Piece { constants: constants.clone(), ..piece }));
        }
        Ok(Listed { pieces, version_1: finder.version_1 })
    }
}
