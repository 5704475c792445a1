//! What the statements and the cleaners do, in the order of `Transaction` and `Engine::remove_dropped`.

use super::Flaw;
use super::state::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// A party's next step.
    Go(PartyId),
    /// The housekeeper aborts its transaction, and it does not notice.
    TimeOut(PartyId),
    /// After that, it dies or says that it has stopped.
    Stop(PartyId),
}

impl Warehouse {
    pub fn steps(&self, flaw: Option<Flaw>) -> Vec<Step> {
        let mut steps = Vec::new();
        for (id, party) in self.parties.iter().enumerate().filter(|(_, party)| party.next != Next::Stopped) {
            if party.is_open && self.timeouts_left > 0 {
                steps.push(Step::TimeOut(id));
            } else if !party.is_open && party.next != Next::Begin {
                steps.push(Step::Stop(id));
            }
            if !self.must_wait(party, flaw) {
                steps.push(Step::Go(id));
            }
        }
        steps
    }

    pub fn take(&mut self, step: Step, flaw: Option<Flaw>) {
        match step {
            Step::Go(id) => match self.go(id, flaw) {
                Some(next) => self.parties[id].next = next,
                None => self.stop(id),
            },
            Step::TimeOut(id) => self.time_out(id),
            Step::Stop(id) => self.stop(id),
        }
    }

    fn must_wait(&self, party: &Party, flaw: Option<Flaw>) -> bool {
        match party.next {
            Next::Begin if party.role == Role::Cleaner => self.removable(flaw).is_none(),
            Next::Begin if party.role.is_in_block() => false,
            Next::Begin | Next::Lock => {
                flaw != Some(Flaw::LocksDoNotWait) && self.is_locked_against(party.role)
            }
            _ => false,
        }
    }

    fn is_locked_against(&self, role: Role) -> bool {
        let holders = self.parties.iter().filter(|party| party.has_locks);
        holders.flat_map(|holder| holder.role.locks()).any(|(held, held_mode)| {
            role.locks().iter().any(|(name, mode)| name == held && !mode.is_compatible_with(*held_mode))
        })
    }

    /// A dropped table that no open transaction reads, and that no other cleaner has the lease on.
    fn removable(&self, flaw: Option<Flaw>) -> Option<TableId> {
        let open = || self.parties.iter().filter(|party| party.is_open);
        (0..self.tables.len()).find(|&id| {
            let is_leased = open().any(|party| party.role == Role::Cleaner && party.target == Some(id));
            let is_read = open().any(|party| party.seen.as_ref().is_some_and(|seen| seen.table == id));
            match self.tables[id].life {
                Life::Dropped => !is_read || flaw == Some(Flaw::CleanerIgnoresReaders),
                Life::Condemned => !is_leased,
                _ => false,
            }
        })
    }

    /// Ends a transaction. A table that it has reserved and given no name is left to the cleaner.
    fn close(&mut self, id: PartyId) {
        let party = &mut self.parties[id];
        party.is_open = false;
        party.has_locks = false;
        if let Some(table) = party.target
            && self.tables[table].life == Life::Reserved
        {
            self.tables[table].life = Life::Condemned;
        }
    }

    fn time_out(&mut self, id: PartyId) {
        self.timeouts_left -= 1;
        self.close(id);
        if let Some(table) = self.parties[id].target {
            self.tables[table].ghosts.insert(id);
        }
        // An intent is finished by whoever comes next.
        if let Next::ActByName(path) = self.parties[id].next {
            self.act_by_name(id, path);
        }
    }

    fn stop(&mut self, id: PartyId) {
        self.close(id);
        self.parties[id] = Party::new(self.parties[id].role, Next::Stopped);
        for table in &mut self.tables {
            table.ghosts.remove(&id);
        }
    }

    /// Does a party's step and gives its next, or `None` if it is over. The metastore refuses one that has lapsed.
    fn go(&mut self, id: PartyId, flaw: Option<Flaw>) -> Option<Next> {
        let party = self.parties[id].clone();
        let target_path = party.target.map(|table| self.tables[table].path);
        match party.next {
            Next::Begin if party.role == Role::Cleaner => {
                let table = self.removable(flaw)?;
                self.tables[table].life = Life::Condemned;
                self.parties[id].is_open = true;
                self.parties[id].target = Some(table);
                Some(Next::List)
            }
            Next::Begin => {
                self.begin(id);
                if party.role.is_in_block() { Some(Next::Lock) } else { self.lock(id) }
            }
            Next::Lock if party.is_open => self.lock(id),
            Next::Read => {
                let seen = party.seen?;
                let rows = self.rows_at(self.tables[seen.table].path, &seen.committed);
                if party.role == Role::Reader {
                    return Some(Next::Return(rows == seen.rows_due));
                }
                self.parties[id].rows.extend(rows);
                Some(Next::ChoosePath)
            }
            Next::Return(is_right) => {
                self.misread |= party.is_open && !is_right;
                None
            }
            Next::ChoosePath => self.choose_path(party.role, flaw),
            Next::CheckEmpty(path) if self.list(path).is_empty() => Some(Next::Reserve(path)),
            Next::Reserve(path) if party.is_open => self.reserve(id, path, flaw),
            Next::CheckEmptyAgain if self.list(target_path?).is_empty() => Some(Next::Allocate),
            Next::Allocate if party.is_open => self.allocate(id),
            Next::Publish => {
                self.deltas.entry((target_path?, party.write_id?)).or_default().extend(party.rows);
                Some(Next::Commit)
            }
            Next::Commit if party.is_open => self.commit(id, flaw),
            Next::ActByName(path) => {
                self.act_by_name(id, path);
                None
            }
            Next::List => Some(Next::CheckLease(self.list(target_path?))),
            Next::CheckLease(listed) if party.is_open || flaw == Some(Flaw::CleanerSkipsLeaseCheck) => {
                Some(Next::Remove(listed))
            }
            Next::Remove(mut listed) => {
                if let Some(write_id) = listed.pop_first() {
                    self.deltas.remove(&(target_path?, write_id));
                    return Some(Next::Remove(listed));
                }
                if party.is_open {
                    self.tables[party.target?].life = Life::Forgotten;
                }
                None
            }
            _ => None,
        }
    }

    fn begin(&mut self, id: PartyId) {
        let seen = self.named(Name::T).map(|table| Seen {
            table,
            committed: self.tables[table].committed.clone(),
            rows_due: self.due[&table].clone(),
        });
        let party = &mut self.parties[id];
        party.is_open = true;
        party.seen = seen;
        party.rows.insert(id);
    }

    /// Takes the locks, and binds the statement against its snapshot.
    fn lock(&mut self, id: PartyId) -> Option<Next> {
        let party = &mut self.parties[id];
        party.has_locks = true;
        match (party.role, &party.seen) {
            (Role::Create | Role::CreateAtLocation, None) => Some(Next::ChoosePath),
            (Role::Reader | Role::Replace | Role::ReplaceInBlock, Some(_)) => Some(Next::Read),
            (Role::Insert | Role::InsertInBlock, Some(_)) => Some(Next::Allocate),
            (Role::Drop | Role::Rename, Some(_)) | (Role::Undrop, _) => Some(Next::Commit),
            _ => None,
        }
    }

    fn choose_path(&self, role: Role, flaw: Option<Flaw>) -> Option<Next> {
        let default = Path::Default(Name::T);
        let is_contested =
            self.contesting(default).next().is_some() && flaw != Some(Flaw::GhostsDoNotContestPaths);
        match role {
            Role::CreateAtLocation if self.is_claimed(default) => None,
            Role::CreateAtLocation => Some(Next::CheckEmpty(default)),
            // The metastore fills in the number.
            _ if self.is_claimed(default) || is_contested => Some(Next::Reserve(Path::Numbered(0))),
            _ => Some(Next::CheckEmpty(default)),
        }
    }

    /// A table at a contested path goes on above the write ids that the ghosts know.
    fn reserve(&mut self, id: PartyId, path: Path, flaw: Option<Flaw>) -> Option<Next> {
        let table_id = self.tables.len();
        let path = if matches!(path, Path::Numbered(_)) { Path::Numbered(table_id) } else { path };
        if self.is_claimed(path) {
            return None;
        }
        let mut table =
            Table { life: Life::Reserved, path, last_write_id: 0, committed: [].into(), ghosts: [].into() };
        if !matches!(flaw, Some(Flaw::WriteIdsRestart | Flaw::GhostsDoNotContestPaths)) {
            for earlier in self.contesting(path) {
                table.last_write_id = table.last_write_id.max(earlier.last_write_id);
                table.ghosts.extend(&earlier.ghosts);
            }
        }
        self.tables.push(table);
        self.parties[id].target = Some(table_id);
        let looks_again = path != Path::Numbered(table_id) && flaw != Some(Flaw::DirectoryIsCheckedOnce);
        Some(if looks_again { Next::CheckEmptyAgain } else { Next::Allocate })
    }

    fn allocate(&mut self, id: PartyId) -> Option<Next> {
        let party = &mut self.parties[id];
        let table_id = party.target.or(party.seen.as_ref().map(|seen| seen.table))?;
        let table = &mut self.tables[table_id];
        table.last_write_id += 1;
        party.target = Some(table_id);
        party.write_id = Some(table.last_write_id);
        Some(Next::Publish)
    }

    /// Whether the table that `party` saw has since been redefined, or been written under a party that redefines it.
    fn conflicts(&self, party: &Party, flaw: Option<Flaw>) -> bool {
        let Some(seen) = &party.seen else { return self.named(Name::T).is_some() };
        let table = &self.tables[seen.table];
        let is_redefined = table.life != Life::Named(Name::T);
        if matches!(party.role, Role::Insert | Role::InsertInBlock) {
            return is_redefined && flaw != Some(Flaw::WritesDoNotConflictWithDefinitions);
        }
        let is_written = table.committed != seen.committed;
        is_redefined || (is_written && flaw != Some(Flaw::DefinitionsDoNotConflictWithWrites))
    }

    fn commit(&mut self, id: PartyId, flaw: Option<Flaw>) -> Option<Next> {
        let party = self.parties[id].clone();
        if party.role == Role::Undrop {
            let table = self.tables.iter_mut().rfind(|table| table.life == Life::Dropped)?;
            table.life = Life::Named(Name::U);
            return None;
        }
        if self.conflicts(&party, flaw) {
            self.lost_under_lock |= !party.role.is_in_block();
            return None;
        }
        let old = self.named(Name::T);
        if let Some(target) = party.target {
            self.tables[target].committed.extend(party.write_id);
        }
        match party.role {
            Role::Insert | Role::InsertInBlock => _ = self.due.get_mut(&old?)?.insert(id),
            Role::Drop => self.tables[old?].life = Life::Dropped,
            Role::Rename => self.tables[old?].life = Life::Named(Name::U),
            _ => {
                let mut rows = self.rows_due(Name::T);
                rows.insert(id);
                self.due.insert(party.target?, rows);
                if let Some(old) = old {
                    self.tables[old].life = Life::Dropped;
                }
                self.tables[party.target?].life = Life::Named(Name::T);
            }
        }
        match (party.role, flaw) {
            (Role::Drop, Some(Flaw::DropRemovesByName)) | (Role::Rename, Some(Flaw::RenameMovesByName)) => {
                Some(Next::ActByName(self.tables[old?].path))
            }
            _ => None,
        }
    }

    /// Removes all that is at `path`, or for a rename moves it to `DIR/u`. The path is then free.
    fn act_by_name(&mut self, id: PartyId, path: Path) {
        let party = &self.parties[id];
        let table = party.seen.as_ref().expect("it has dropped or renamed a table").table;
        for write_id in self.list(path) {
            let rows = self.deltas.remove(&(path, write_id)).unwrap_or_default();
            if party.role == Role::Rename {
                self.deltas.entry((Path::Default(Name::U), write_id)).or_default().extend(rows);
            }
        }
        if party.role == Role::Rename {
            self.tables[table].path = Path::Default(Name::U);
        } else {
            self.tables[table].life = Life::Forgotten;
        }
    }
}
