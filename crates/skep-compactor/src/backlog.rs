//! Which tables the cleaner has work in, and reporting those that it cannot clean.

use std::time::Duration;

use skep_core::Settings;
use skep_metastore::{CompactionKind, DroppedFilter, JobState, Keep, Readers, Table, TableId};
use skep_txn::Removed;

use crate::cleaner::Round;
use crate::{Compactor, Report, Result};

impl Compactor {
    /// One round of the cleaner over the tables that `wanted` picks. Says whether any has work left.
    pub(crate) fn clean(
        &self,
        wanted: impl Fn(TableId) -> bool,
        settings: &Settings,
        report: &mut Report,
    ) -> Result<bool> {
        // Hive's metastore runs its own cleaner.
        if self.engine.is_beside_hive() {
            return Ok(false);
        }
        let has_dropped_left = self.remove_expired(&wanted, settings, report)?;
        let rounds = self.rounds(&wanted, settings)?;
        for round in &rounds {
            let outcome = self.clean_table(round, settings, report);
            report.note(outcome, "clean", &round.table.name);
        }
        Ok(has_dropped_left || (!rounds.is_empty() && !self.rounds(&wanted, settings)?.is_empty()))
    }

    /// The work that is due. A partition that holds nothing but history has none until some of that expires.
    fn rounds(&self, wanted: &dyn Fn(TableId) -> bool, settings: &Settings) -> Result<Vec<Round>> {
        let metastore = self.engine.metastore();
        let delay = if settings.delayed_cleanup { settings.cleaner_delay } else { Duration::ZERO };
        let mut rounds = Vec::new();
        for backlog in
            self.engine.extension("cleaning")?.backlog()?.into_iter().filter(|each| wanted(each.table))
        {
            let Some(table) = metastore.table_by_id(backlog.table)? else { continue };
            let keep = Keep { history: self.engine.catalog().retention(&table)?, delay };
            let now = metastore.now()?;
            let due = backlog
                .partitions
                .into_iter()
                .filter(|(_, oldest)| oldest.is_none_or(|time| keep.has_expired(time, now)));
            let partitions: Vec<_> = due.map(|(name, _)| name).collect();
            if backlog.aborted || !partitions.is_empty() {
                rounds.push(Round { table, partitions, has_aborts: backlog.aborted, keep });
            }
        }
        Ok(rounds)
    }

    /// Removes the dropped tables whose time is up. Says whether any is left.
    pub(crate) fn remove_expired(
        &self,
        wanted: &dyn Fn(TableId) -> bool,
        settings: &Settings,
        report: &mut Report,
    ) -> Result<bool> {
        let mut is_any_left = false;
        for dropped in self.engine.extension("cleaning")?.dropped_tables(DroppedFilter::Expired)? {
            if !wanted(dropped.table.id) && !dropped.removal.successor.is_some_and(wanted) {
                continue;
            }
            let outcome =
                self.engine.remove_dropped(dropped.table.id, Readers::Await, settings).map_err(Into::into);
            match self.note_failure(&dropped.table, "", outcome, settings, report)? {
                Some(Removed::Gone(count)) => report.removed += count,
                _ => is_any_left = true,
            }
        }
        Ok(is_any_left)
    }

    /// Gives the `outcome` of cleaning a partition. A failure goes into `report`, and into `SHOW COMPACTIONS`: on the
    /// jobs that wait for the cleaner, or else as a row of its own.
    pub(crate) fn note_failure<T>(
        &self,
        table: &Table,
        partition: &str,
        outcome: Result<T>,
        settings: &Settings,
        report: &mut Report,
    ) -> Result<Option<T>> {
        if let Err(error) = &outcome
            && !error.is_interruption()
        {
            let reason = format!("the cleaner failed: {error}");
            let jobs = self.engine.metastore().jobs(Some((table.id, partition)))?;
            if jobs.iter().any(|job| job.state == JobState::ReadyForCleaning) {
                self.engine.extension("cleaning")?.note_cleaning(table.id, partition, &reason)?;
            } else {
                self.decline(
                    &self.job_request(table, partition, CompactionKind::Major, settings),
                    &reason,
                    settings,
                )?;
            }
        }
        Ok(report.note(outcome, "clean", &table.name))
    }
}
