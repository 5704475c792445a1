//! What the parties and the cleaner do, in the order of `Transaction`, `Run` and `Cleaning`.

use std::collections::BTreeSet;

use skep_acid::{CompactionKind, DirName};
use skep_core::{CommitSeq, StatementId, TxnId, ValidWriteIds, WriteId};
use skep_metastore::{CleaningPlan, OpenTxns, PartitionWrite, Sweep, TableId};

use super::Flaw;
use super::world::*;
use crate::cleaner::{aborted_in, current_layout, debris, superseded, survivors};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// A party's next step. A worker that is about to list takes on a major compaction.
    Go(usize),
    /// Or else a minor one.
    GoMinor(usize),
    /// The housekeeper aborts its transaction, and it does not notice.
    TimeOut(usize),
    /// After that, it dies or says that it has stopped.
    Stop(usize),
    Clean,
}

impl World {
    pub fn steps(&self) -> Vec<Step> {
        let job_is_claimed =
            self.parties.iter().any(|party| party.role == Role::Worker && party.snapshot.is_some());
        let mut steps = vec![Step::Clean];
        for (index, party) in self.parties.iter().enumerate() {
            match (party.role, &party.next) {
                (_, Next::Stopped) => continue,
                (Role::Worker, Next::Begin) if job_is_claimed => continue,
                (_, Next::Begin) => {}
                _ if party.snapshot.is_some() => steps.push(Step::TimeOut(index)),
                _ => steps.push(Step::Stop(index)),
            }
            steps.push(Step::Go(index));
            if party.role == Role::Worker && matches!(party.next, Next::List(_)) {
                steps.push(Step::GoMinor(index));
            }
        }
        steps
    }

    pub fn take(&mut self, step: Step, flaw: Option<Flaw>) {
        match step {
            Step::Go(party) => self.go(party, CompactionKind::Major, flaw),
            Step::GoMinor(party) => self.go(party, CompactionKind::Minor, flaw),
            Step::TimeOut(party) => self.abort(party),
            Step::Stop(party) => self.parties[party].next = Next::Stopped,
            Step::Clean => self.cleaner = self.clean(flaw),
        }
    }

    fn abort(&mut self, party: usize) {
        self.parties[party].snapshot = None;
        self.aborted.extend(self.parties[party].open_write.take().map(|id| (id, party)));
    }

    fn go(&mut self, party: usize, kind: CompactionKind, flaw: Option<Flaw>) {
        self.parties[party].next = self.after(party, kind, flaw).unwrap_or_else(|| {
            self.abort(party);
            Next::Stopped
        });
    }

    /// Does a party's step and gives its next, or `None` if its transaction is over.
    fn after(&mut self, party: usize, kind: CompactionKind, flaw: Option<Flaw>) -> Option<Next> {
        let Party { role, next, snapshot, .. } = self.parties[party].clone();
        Some(match next {
            Next::Begin => {
                self.parties[party].snapshot = Some(self.commits.len());
                match role {
                    Role::Reader | Role::Worker => Next::GetView,
                    Role::Merge if self.merged_among(&self.latest_rows()) > 0 => return None,
                    _ => Next::Allocate,
                }
            }
            Next::GetView => Next::List(self.view_at(snapshot?)),
            Next::List(view) if role == Role::Worker => {
                let heeded = if flaw == Some(Flaw::JobCoversOpenWrites) {
                    ValidWriteIds::all()
                } else {
                    view.real().write_ids
                };
                let inputs = self.layout(&view)?.compaction_inputs(kind, &heeded, usize::MAX)?;
                Next::Read(inputs.directories.clone(), Some(inputs.output(txn_id(party))))
            }
            Next::List(view) => {
                let live = self.live(&view);
                self.misread |= live.is_none() && snapshot.is_some();
                Next::Read(live?, None)
            }
            Next::Read(names, output) => {
                let rows = self.rows_in(&names);
                self.misread |= rows.is_none() && snapshot.is_some();
                match output {
                    Some(name) => {
                        self.dirs.insert(name.to_string(), rows?).is_none().then_some(Next::Commit(None))?
                    }
                    // A lapsed reader's snapshot is no longer known, so any rows that some commit left will do.
                    None => Next::Return(match snapshot {
                        Some(seq) => rows? == self.rows_due(seq),
                        None => (1..=self.commits.len()).any(|seq| rows == Some(self.rows_due(seq))),
                    }),
                }
            }
            Next::Return(right) => {
                self.misread |= !right && (snapshot.is_some() || flaw == Some(Flaw::ReadEndsWithoutCheck));
                return None;
            }
            Next::Allocate => {
                snapshot?;
                self.last_write_id.0 += 1;
                Next::Publish(*self.parties[party].open_write.insert(self.last_write_id))
            }
            Next::Publish(id) => {
                let name = if role == Role::Overwrite {
                    DirName::base(id)
                } else {
                    DirName::delta(id, StatementId(0))
                };
                self.dirs.insert(name.to_string(), vec![id]);
                Next::Commit(Some(id))
            }
            Next::Commit(row) => {
                self.commit(party, Commit { role, snapshot: snapshot?, row }, flaw);
                return None;
            }
            Next::Stopped => return None,
        })
    }

    fn commit(&mut self, party: usize, commit: Commit, flaw: Option<Flaw>) {
        let write = |commit: &Commit| PartitionWrite {
            replaced: commit.role == Role::Overwrite && flaw != Some(Flaw::OverwritesDoNotConflict),
            ..PartitionWrite::default()
        };
        let conflicts = |other: &Commit| {
            let both_merge =
                [commit.role, other.role] == [Role::Merge; 2] && flaw != Some(Flaw::MergesDoNotConflict);
            commit.row.and(other.row).is_some()
                && (both_merge || write(&commit).conflicts_with(&write(other)))
        };
        if self.commits[commit.snapshot..].iter().any(conflicts) {
            // A rollback removes its own directory, and so need not be remembered.
            self.dirs.retain(|name, _| DirName::parse(name).map(|dir| dir.max) != commit.row);
        } else {
            self.compactions.extend(commit.row.is_none().then(|| (txn_id(party), self.commits.len() + 1)));
            self.commits.push(commit);
        }
        self.parties[party].open_write = None;
    }

    fn clean(&mut self, flaw: Option<Flaw>) -> Cleaner {
        match self.cleaner.clone() {
            Cleaner::Idle => Cleaner::Planned(self.plan(flaw)),
            Cleaner::Planned(plan) => self.doom(plan),
            Cleaner::Listed { mut doomed, aborts, compactions } => {
                if let Some(name) = doomed.pop_first() {
                    self.dirs.remove(&name);
                } else {
                    self.aborted.retain(|id, _| !aborts.contains(id));
                    self.compactions.retain(|txn, _| !compactions.contains(txn));
                    return Cleaner::Idle;
                }
                Cleaner::Listed { doomed, aborts, compactions }
            }
        }
    }

    fn plan(&self, flaw: Option<Flaw>) -> Plan {
        let supersedes = |commit: &Commit| matches!(commit.role, Role::Overwrite | Role::Worker);
        let (seq, floor) =
            (self.commits.len(), self.commits.iter().rposition(supersedes).map_or(0, |place| place + 1));
        let parties = || self.parties.iter().enumerate().map(|(index, party)| (txn_id(index), party));
        let reader = |(txn, party): (TxnId, &Party)| {
            Some((txn, self.view_at(party.snapshot.filter(|seq| *seq < floor)?)))
        };
        let has_stopped = |party: usize| {
            self.parties[party].next == Next::Stopped
                || flaw == Some(Flaw::AbortForgottenBeforeItsWriterStops)
        };
        Plan {
            seq,
            now: self.view_at(seq),
            running: parties()
                .filter(|(_, party)| party.next == Next::Begin || party.snapshot.is_some())
                .map(|(txn, _)| txn)
                .collect(),
            forgettable: self
                .aborted
                .iter()
                .filter(|(_, party)| has_stopped(**party))
                .map(|(id, _)| *id)
                .collect(),
            floor,
            horizon: self.view_at(floor),
            readers: parties()
                .filter(|_| flaw != Some(Flaw::CleanerIgnoresReaders))
                .filter_map(reader)
                .collect(),
        }
    }

    fn doom(&self, plan: Plan) -> Cleaner {
        let txns = OpenTxns { open: plan.running, next: txn_id(self.parties.len()) };
        let real = CleaningPlan {
            keep: Default::default(),
            now: Sweep {
                table: TableId(1),
                seq: CommitSeq(plan.seq as i64),
                view: plan.now.real(),
                txns,
                aborted: Vec::new(),
            },
            partition: String::new(),
            floor: CommitSeq(plan.floor as i64),
            horizon: plan.horizon.real(),
            readers: plan.readers.iter().map(|(txn, view)| (*txn, view.real())).collect(),
            inputs: BTreeSet::new(),
            reach: CommitSeq(plan.floor as i64),
            versions: Vec::new(),
            spared_below: None,
            expired: Vec::new(),
            retained: Vec::new(),
            oldest: None,
            is_last: true,
            pinned_by: None,
        };
        let listing = self.listing();
        let current = current_layout(&listing, &real.now).expect("the latest snapshot is readable");
        let Ok((mut doomed, _)) = superseded(&listing, &current, &real) else { return Cleaner::Idle };
        doomed.extend(debris(&listing, &current, &real.now));
        let left = Vec::from_iter(survivors(&current, &doomed).map(|(_, dir)| dir));
        let remaining: BTreeSet<WriteId> =
            left.iter().flat_map(|dir| aborted_in(*dir, &real.now.view.write_ids)).collect();
        let is_gone = |txn: &TxnId| {
            real.now.view.compactions.contains(*txn) && left.iter().all(|dir| dir.compaction != Some(*txn))
        };
        let compactions = self.compactions.keys().copied().filter(is_gone).collect();
        Cleaner::Listed { doomed, aborts: &plan.forgettable - &remaining, compactions }
    }
}
