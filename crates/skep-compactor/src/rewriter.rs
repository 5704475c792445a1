//! The seam between deciding what to rewrite and rewriting it.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_acid::{CompactionInputs, Published, Rewrite, Snapshot};
use skep_core::storage::{Owner, Storage, is_hidden};
use skep_core::{TxnId, WriteId};
use skep_metastore::{Acid, Partition, Table};

use crate::{Error, Result};

/// Why a [`Rewriter`] failed. Its message is what `SHOW COMPACTIONS` shows.
pub type RewriteError = Box<dyn std::error::Error + Send + Sync>;

/// Rewrites what needs a query engine: insert-only tables, and rebalancing.
pub trait Rewriter: Debug + Send + Sync {
    /// Writes the plan's output into `dir` and publishes it durably, with [`skep_acid::Staging`] or
    /// [`skep_acid::DeltaWriter`]. It commits nothing. It should fail soon after `cancelled` turns true,
    /// and none of its threads may still be writing when it returns.
    fn rewrite(
        &self,
        plan: &RewritePlan,
        dir: &Path,
        cancelled: &(dyn Fn() -> bool + Sync),
    ) -> std::result::Result<Published, RewriteError>;

    /// Has other processes do any kind of plan, and publishes their output in the partition. `None` leaves
    /// the plan to this one.
    fn delegate(
        &self,
        _plan: &RewritePlan,
        _cancelled: &(dyn Fn() -> bool + Sync),
    ) -> std::result::Result<Option<Published>, RewriteError> {
        Ok(None)
    }
}

/// One rewrite of one partition, as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RewritePlan {
    /// The table, with the job's properties laid over its own.
    pub table: Table,
    /// The partition, whose format is that of the inputs and the output.
    pub partition: Partition,
    /// The partition's directory, as an absolute path.
    pub dir: PathBuf,
    /// A hidden directory in the partition, not yet made, that is the job's alone.
    pub scratch: PathBuf,
    /// What the job sees.
    pub snapshot: Snapshot,
    /// Whether a major compaction of a full ACID table writes the rows that it drops, as history.
    pub keep_history: bool,
    /// What to make.
    pub task: Task,
}

/// The kinds of rewrite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Write every row of `inputs` into the directory `inputs.output(txn)`, even if there are none.
    /// A base also needs [`Staging::mark_base`](skep_acid::Staging::mark_base).
    Compact {
        /// The entries of the partition's directory to read.
        inputs: CompactionInputs,
        /// The job's transaction.
        txn: TxnId,
    },
    /// Write every row that the snapshot sees into `base_<write_id>`, in even files, as an overwrite would.
    Rebalance {
        /// A new write id. The statement id is 0.
        write_id: WriteId,
        /// The SQL text after `ORDER BY`.
        order_by: Option<String>,
    },
}

impl RewritePlan {
    /// How many files a rebalancing was asked to write.
    pub fn buckets(&self) -> Option<u32> {
        self.table.properties.get(skep_metastore::properties::REBALANCE_BUCKETS)?.parse().ok()
    }

    /// Who the table's files belong to, and so who the output is given to.
    fn owner(&self, storage: &dyn Storage, output: &Published) -> Result<Option<Owner>> {
        let is_new = |name: &str| output.directories.iter().any(|dir| dir.to_string() == name);
        let first = storage
            .list(&self.dir)?
            .into_iter()
            .find(|entry| !is_hidden(&entry.name) && !is_new(&entry.name));
        let path = first.map_or(self.dir.clone(), |entry| self.dir.join(entry.name));
        Ok(storage.status(&path)?.map(|status| status.owner))
    }

    fn is_native(&self) -> bool {
        matches!(self.task, Task::Compact { .. }) && self.table.acid() == Acid::Full
    }

    /// Writes the output into `dir`, in this process: natively if it can be, and otherwise with `engine`.
    pub fn run_into(
        &self,
        dir: &Path,
        storage: &Arc<dyn Storage>,
        engine: Option<&dyn Rewriter>,
        cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<Published> {
        match &self.task {
            Task::Compact { inputs, txn } if self.is_native() => {
                let rewrite = Rewrite {
                    partition: self.dir.clone(),
                    inputs: inputs.clone(),
                    write_ids: self.snapshot.write_ids.clone(),
                    txn: *txn,
                    columns: self.table.fields(),
                    properties: self.table.properties.clone(),
                    keep_owner: true,
                    keep_history: self.keep_history,
                };
                Ok(rewrite.run_into(dir, storage, cancelled)?)
            }
            _ => engine.ok_or(Error::NoRewriter)?.rewrite(self, dir, cancelled).map_err(Error::Rewriter),
        }
    }

    /// Puts the output in the partition, wherever it is written.
    pub(crate) fn run(
        &self,
        storage: &Arc<dyn Storage>,
        engine: Option<&dyn Rewriter>,
        cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<Published> {
        let delegated = engine.map_or(Ok(None), |engine| engine.delegate(self, cancelled));
        let published = match delegated.map_err(Error::Rewriter)? {
            Some(published) => published,
            None if self.is_native() => return self.run_into(&self.dir, storage, engine, cancelled),
            None => self.run_into(&self.dir, storage, engine, cancelled)?,
        };
        let owner = self.owner(&**storage, &published)?;
        let give = |owner| {
            published.directories.iter().map(|name| self.dir.join(name.to_string())).try_for_each(|dir| {
                storage
                    .list(&dir)?
                    .iter()
                    .try_for_each(|file| storage.set_owner(&dir.join(&file.name), owner))?;
                storage.set_owner(&dir, owner)
            })
        };
        match owner.map(give) {
            Some(Err(error)) if error.source.kind() != std::io::ErrorKind::PermissionDenied => {
                Err(error.into())
            }
            _ => Ok(published),
        }
    }
}
