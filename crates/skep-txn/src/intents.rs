//! Moving and removing live files so that a crash never leaves the job half done for anyone to see.
//!
//! The steps are recorded with the catalog change that calls for them, then carried out, then struck off.
//! Whoever next locks the object first claims and finishes any whose owner has died. An intent has one
//! owner at a time. But one that has timed out may only be paused, and wake to do the steps that it had begun. So the
//! directories that it was emptying count as contested, and files there get names that it does not know.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use skep_core::Settings;
use skep_core::storage::{is_object, same_store};
use skep_metastore::{CatalogChange, FileSteps, Intent, Lock, Table, TxnKind};

use crate::plain::{contested_name, first_contested_copy};
use crate::wait::Waiter;
use crate::{Engine, Error, Result, Transaction};

impl Transaction {
    /// Changes the catalog at once, and carries out `steps`. Returns the last table created or altered.
    /// The transaction's earlier changes are made with these.
    pub(crate) fn apply(&mut self, change: CatalogChange, steps: &FileSteps) -> Result<Option<Table>> {
        self.locks.zookeeper.as_ref().map_or(Ok(()), |holder| holder.check())?;
        self.engine.require_possible(steps)?;
        let changes: Vec<_> = self.changes.iter().cloned().chain([change]).collect();
        // Once the intent may have been recorded, the staged files are no longer ours to remove.
        let staging = std::mem::take(&mut self.staging);
        let applied = match self.engine.metastore().apply(self.id, &changes, steps) {
            Err(error) if !matches!(error, skep_metastore::Error::OutcomeUnknown(_)) => {
                self.staging = staging;
                return Err(error.into());
            }
            outcome => outcome?,
        };
        self.changes.clear();
        self.catalog.forget_changes();
        self.has_applied = true;
        if let Some(intent) = applied.intent {
            // Whoever locks the object next finishes it, so a failure here does not take the change back.
            self.carry_out(intent).map_err(|cause| Error::Unfinished(Box::new(cause)))?;
        }
        self.staging = staging;
        Ok(applied.table)
    }

    fn carry_out(&self, mut intent: Intent) -> Result<()> {
        let metastore = self.engine.metastore();
        let Intent { id, txn, .. } = intent;
        let record =
            |steps: &FileSteps| Ok(metastore.update_intent(&Intent { id, txn, steps: steps.clone() })?);
        self.engine.take_steps(&mut intent.steps, record)?;
        record(&FileSteps::default())
    }

    /// Finishes another transaction's intent.
    fn take_over(&self, mut intent: Intent) -> Result<()> {
        let contested = self.engine.contested_paths()?;
        let FileSteps { replaced, moves, .. } = &mut intent.steps;
        let replaced = BTreeSet::from_iter(&*replaced);
        let targets = moves.iter_mut().map(|(_, to)| to).filter(|to| replaced.contains(&**to));
        // Its first owner could yet remove these names.
        let at_risk = targets.filter(|to| contested.iter().any(|dir| to.starts_with(dir)));
        for (target, copy) in at_risk.zip(first_contested_copy()..) {
            *target = contested_name(target, copy);
        }
        self.carry_out(intent)
    }

    /// Sees to it that no other transaction's intent is unfinished on what `locks` give us.
    pub(crate) fn finish_intents_on(&self, locks: &[Lock], waiter: &mut Waiter<'_>) -> Result<()> {
        let in_our_way = |intent: &Intent| {
            let touched = |object| locks.iter().any(|lock| lock.touches(object));
            intent.txn != self.id && intent.steps.objects.iter().any(touched)
        };
        while let Some(intent) = self.engine.metastore().intents()?.into_iter().find(in_our_way) {
            match self.engine.metastore().claim_intent(self.id, intent.id)? {
                Some(claimed) => self.take_over(claimed)?,
                None if waiter.may_go_on()? => waiter.pause(),
                None => return Err(Error::IntentTimeout(intent.txn)),
            }
        }
        Ok(())
    }
}

impl Engine {
    pub(crate) fn require_possible(&self, steps: &FileSteps) -> Result<()> {
        // Another process, with a wider reach, would finish steps that this one is refused.
        let moved = steps.moves.iter().flat_map(|(from, to)| [from, to]);
        for location in moved.chain(&steps.replaced).chain(&steps.removals).chain(&steps.prunings) {
            self.storage().permit(&self.path(location))?;
        }
        for (from, to) in &steps.moves {
            let (from, to) = (self.path(from), self.path(to));
            if !same_store(&from, &to) {
                return Err(Error::MoveBetweenStores { from, to });
            }
        }
        Ok(())
    }

    /// Does `steps` durably. Before each stage that must not follow a repeat of the last, it has `record` store what is
    /// left.
    pub(crate) fn take_steps(
        &self,
        steps: &mut FileSteps,
        record: impl Fn(&FileSteps) -> Result<()>,
    ) -> Result<()> {
        if !steps.replaced.is_empty() {
            self.remove_all(&std::mem::take(&mut steps.replaced))?;
            record(steps)?;
        }
        self.move_all(&steps.moves)?;
        // A move is known to be done by its target, so none may be repeated once removals have begun.
        if !std::mem::take(&mut steps.moves).is_empty() && !steps.removals.is_empty() {
            record(steps)?;
        }
        self.remove_all(&steps.removals)?;
        for location in &steps.prunings {
            self.storage().remove_if_empty(&self.path(location))?;
        }
        Ok(())
    }

    fn move_all(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        let storage = self.storage();
        let mut touched = BTreeSet::new();
        for (from, to) in moves {
            let (from, to) = (self.path(from), self.path(to));
            // An object store may have copied only part. No move there takes a name that another one frees.
            if (is_object(&to) || storage.status(&to)?.is_none()) && storage.status(&from)?.is_some() {
                if let Some(dir) = to.parent().filter(|dir| !touched.contains(*dir)) {
                    self.create_dir(dir)?;
                }
                storage.rename(&from, &to)?;
            }
            touched.extend([&from, &to].into_iter().filter_map(|path| path.parent().map(Path::to_owned)));
        }
        self.sync_dirs(touched)
    }

    fn remove_all(&self, locations: &[PathBuf]) -> Result<()> {
        let mut touched = BTreeSet::new();
        for path in locations.iter().map(|location| self.path(location)) {
            self.storage().remove(&path)?;
            touched.extend(path.parent().map(Path::to_owned));
        }
        self.sync_dirs(touched)
    }

    /// The directories in which a paused transaction could still move or remove files.
    pub(crate) fn contested_paths(&self) -> Result<Vec<PathBuf>> {
        Ok(self
            .metastore()
            .extension()
            .map(|extension| extension.contested_paths())
            .transpose()?
            .unwrap_or_default())
    }

    /// Syncs those of `dirs` that exist.
    pub fn sync_dirs(&self, dirs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        dirs.into_iter().try_for_each(|dir| match self.storage().sync_dir(dir.as_ref()) {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        })
    }

    /// Finishes every intent whose owner is gone. That needs no locks, since lockers wait for an intent. One that fails
    /// does not hold up the others.
    pub fn finish_orphaned_intents(&self, settings: &Settings) -> Result<()> {
        let finish = |intent: &Intent| {
            let txn = self.begin_maintenance(TxnKind::Service, settings)?;
            if let Some(claimed) = self.metastore().claim_intent(txn.id, intent.id)? {
                txn.take_over(claimed)?;
            }
            txn.commit().map(drop)
        };
        let outcomes: Vec<_> = self.metastore().intents()?.iter().map(finish).collect();
        outcomes.into_iter().collect()
    }
}
