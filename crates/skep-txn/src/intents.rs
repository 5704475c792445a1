//! Moving and removing live files so that a crash never leaves the job half done for anyone to see.
//!
//! The steps are recorded with the catalog change that calls for them, then carried out, then struck off.
//! Whoever next locks the object first claims and finishes any whose owner has died. An intent has one
//! owner at a time, so no two processes run its steps at once.

use std::collections::BTreeSet;
use std::path::Path;

use skep_core::Settings;
use skep_core::storage::{is_object, same_store};
use skep_metastore::{CatalogChange, FileSteps, Intent, Lock, Table, TxnKind};

use crate::wait::Waiter;
use crate::{Engine, Error, Result, Transaction};

impl Transaction {
    /// Changes the catalog and carries out `steps`. Returns the last table created or altered.
    pub(crate) fn apply(&mut self, changes: &[CatalogChange], steps: &FileSteps) -> Result<Option<Table>> {
        self.locks.zookeeper.as_ref().map_or(Ok(()), |holder| holder.check())?;
        // Another process, with a wider reach, would finish steps that this one is refused.
        let moved = steps.moves.iter().flat_map(|(from, to)| [from, to]);
        for location in moved.chain(&steps.removals).chain(&steps.prunings) {
            self.engine.storage().permit(&self.engine.path(location))?;
        }
        for (from, to) in &steps.moves {
            let (from, to) = (self.engine.path(from), self.engine.path(to));
            if !same_store(&from, &to) {
                return Err(Error::MoveBetweenStores { from, to });
            }
        }
        // Once the intent may have been recorded, the staged files are no longer ours to remove.
        let staging = std::mem::take(&mut self.staging);
        let applied = match self.engine.metastore().apply(self.id, changes, steps) {
            Err(error) if !matches!(error, skep_metastore::Error::OutcomeUnknown(_)) => {
                self.staging = staging;
                return Err(error.into());
            }
            outcome => outcome?,
        };
        self.snapshot = Some(applied.seq);
        self.has_applied = true;
        if let Some(intent) = applied.intent {
            // Whoever locks the object next finishes it, so a failure here does not take the change back.
            self.carry_out(intent).map_err(|cause| Error::Unfinished(Box::new(cause)))?;
        }
        self.staging = staging;
        Ok(applied.table)
    }

    fn carry_out(&self, mut intent: Intent) -> Result<()> {
        let (engine, storage) = (&self.engine, self.engine.storage());
        let mut touched = BTreeSet::new();
        for (from, to) in &intent.steps.moves {
            let (from, to) = (engine.path(from), engine.path(to));
            // An object store may have copied only part. No move there takes a name that another one frees.
            if (is_object(&to) || storage.status(&to)?.is_none()) && storage.status(&from)?.is_some() {
                if let Some(dir) = to.parent().filter(|dir| !touched.contains(*dir)) {
                    engine.create_dir(dir)?;
                }
                storage.rename(&from, &to)?;
            }
            touched.extend([&from, &to].into_iter().filter_map(|path| path.parent().map(Path::to_owned)));
        }
        engine.sync_dirs(std::mem::take(&mut touched))?;

        // A move is known to be done by its target, so none may be repeated once removals have begun.
        if !std::mem::take(&mut intent.steps.moves).is_empty() && !intent.steps.removals.is_empty() {
            engine.metastore().update_intent(&intent)?;
        }
        for path in intent.steps.removals.iter().map(|location| engine.path(location)) {
            storage.remove(&path)?;
            touched.extend(path.parent().map(Path::to_owned));
        }
        for location in &intent.steps.prunings {
            storage.remove_if_empty(&engine.path(location))?;
        }
        engine.sync_dirs(touched)?;
        Ok(engine.metastore().update_intent(&Intent { steps: FileSteps::default(), ..intent })?)
    }

    /// Sees to it that no other transaction's intent is unfinished on what `locks` give us.
    pub(crate) fn finish_intents_on(&self, locks: &[Lock], waiter: &mut Waiter<'_>) -> Result<()> {
        let in_our_way = |intent: &Intent| {
            let touched = |object| locks.iter().any(|lock| lock.touches(object));
            intent.txn != self.id && intent.steps.objects.iter().any(touched)
        };
        while let Some(intent) = self.engine.metastore().intents()?.into_iter().find(in_our_way) {
            match self.engine.metastore().claim_intent(self.id, intent.id)? {
                Some(claimed) => self.carry_out(claimed)?,
                None if waiter.may_go_on()? => waiter.pause(),
                None => return Err(Error::IntentTimeout(intent.txn)),
            }
        }
        Ok(())
    }
}

impl Engine {
    /// Syncs those of `dirs` that exist.
    pub fn sync_dirs(&self, dirs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        dirs.into_iter().try_for_each(|dir| match self.storage().sync_dir(dir.as_ref()) {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        })
    }

    /// Finishes every intent whose owner is gone. That needs no locks, since lockers wait for an intent.
    pub fn finish_orphaned_intents(&self, settings: &Settings) -> Result<()> {
        for intent in self.metastore().intents()? {
            let txn = self.begin_maintenance(TxnKind::Service, settings)?;
            self.metastore()
                .claim_intent(txn.id, intent.id)?
                .map_or(Ok(()), |claimed| txn.carry_out(claimed))?;
            txn.commit()?;
        }
        Ok(())
    }
}
