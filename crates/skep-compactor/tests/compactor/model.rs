//! Seeded histories of writes, aborts, open snapshots, compactions and cleaning, against a model.
//!
//! The laws: no snapshot's rows or row ids ever change, every version within the retention can be read, and a commit
//! fails only if another has really got in its way.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use skep_core::{Clock, CommitSeq, Millis};
use skep_metastore::{AsOf, Error as StoreError};

use crate::*;

const PARTITIONS: [&str; 2] = ["p=1", "p=2"];
const STEPS: usize = 120;

/// The rows of each partition.
type Rows = [BTreeSet<Row>; 2];

/// An open transaction, with what it saw at first and what it must see now.
struct Client {
    txn: Transaction,
    snapshot: Rows,
    sees: Rows,
    /// How many commits its snapshot has.
    seen_commits: usize,
    footprint: [Footprint; 2],
}

/// What a transaction has done to one partition.
#[derive(Clone, Default)]
struct Footprint {
    is_written: bool,
    is_replaced: bool,
    deleted: BTreeSet<i32>,
}

impl Footprint {
    fn conflicts_with(&self, other: &Self) -> bool {
        let one_replaces = self.is_replaced || other.is_replaced;
        (self.is_written && other.is_written && one_replaces) || !self.deleted.is_disjoint(&other.deleted)
    }
}

struct World {
    random: StdRng,
    committed: Rows,
    versions: BTreeMap<CommitSeq, (Millis, Rows)>,
    commits: Vec<[Footprint; 2]>,
    clients: Vec<Client>,
    /// Aborted from outside, and yet to notice.
    paused: Vec<Transaction>,
    next_id: i32,
    retention: Duration,
    f: Fixture,
}

fn read_all(txn: &mut Transaction, table: &Table) -> Rows {
    PARTITIONS.map(|partition| {
        let rows = read(txn, table, partition);
        assert!(rows.is_sorted_by(|a, b| a.id < b.id), "a row is doubled in {rows:?}");
        BTreeSet::from_iter(rows)
    })
}

impl World {
    fn begin(&mut self) {
        self.clients.push(Client {
            txn: self.f.begin(),
            snapshot: self.committed.clone(),
            sees: self.committed.clone(),
            seen_commits: self.commits.len(),
            footprint: Default::default(),
        });
    }

    fn write(&mut self, client: usize) {
        let Client { txn, sees, footprint, .. } = &mut self.clients[client];
        let place = self.random.random_range(0..2);
        let present = Vec::from_iter(sees[place].iter().map(|row| row.id));
        let fresh = self.next_id..self.next_id + self.random.random_range(0..3);
        self.next_id = fresh.end;
        let mut change =
            Change { overwrite: self.random.random_ratio(1, 25), ..Change::insert(fresh.clone()) };
        if !change.overwrite && self.random.random_bool(0.5) {
            change.delete.extend(present.choose(&mut self.random));
        }
        footprint[place].is_written = true;
        footprint[place].is_replaced |= change.overwrite;
        footprint[place].deleted.extend(&change.delete);
        sees[place].retain(|row| !change.overwrite && !change.delete.contains(&row.id));
        write(txn, &self.f.table, PARTITIONS[place], change);
        // Only the ids of new rows are taken from the table.
        let mut new = read(txn, &self.f.table, PARTITIONS[place]);
        new.retain(|row| fresh.contains(&row.id));
        assert_eq!(values(&new), Vec::from_iter(fresh));
        sees[place].extend(new);
    }

    fn commit(&mut self, client: usize) {
        let Client { txn, snapshot, sees, seen_commits, footprint } = self.clients.swap_remove(client);
        let conflicts = |other: &[Footprint; 2]| {
            footprint.iter().zip(other).any(|(ours, theirs)| ours.conflicts_with(theirs))
        };
        let must_lose = self.commits[seen_commits..].iter().any(conflicts);
        match txn.commit() {
            Err(error) => assert!(error.is_write_conflict() && must_lose, "{error}"),
            Ok(commit) => {
                assert!(!must_lose, "it committed over another's write");
                self.commits.push(footprint);
                for ((rows, before), after) in self.committed.iter_mut().zip(&snapshot).zip(&sees) {
                    assert!(before.difference(after).all(|row| rows.remove(row)), "a row was deleted twice");
                    rows.extend(after.difference(before));
                }
                self.versions.extend(
                    commit.version.map(|version| (version, (self.f.clock.now(), self.committed.clone()))),
                );
            }
        }
    }

    fn read_the_past(&mut self) {
        let recent = Vec::from_iter(self.versions.iter().rev().take(20));
        let Some((version, (time, rows))) = recent.choose(&mut self.random) else { return };
        let txn = self.f.begin();
        match txn.past(&self.f.table, AsOf::Version(**version)) {
            Err(skep_txn::Error::Metastore(StoreError::HistoryGone { .. })) => {
                assert!(*time + self.retention <= self.f.clock.now(), "version {version} went early");
            }
            past => {
                let snapshot = past.unwrap().view.into();
                self.f.clean(&[]);
                let scan = |name| rows::scan(self.f.engine.storage(), &self.f.dir().join(name), &snapshot);
                assert_eq!(PARTITIONS.map(|name| BTreeSet::from_iter(scan(name))), *rows);
            }
        }
    }

    fn step(&mut self) {
        let client = (!self.clients.is_empty()).then(|| self.random.random_range(0..self.clients.len()));
        match (self.random.random_range(0..27), client) {
            (0..2, _) if self.clients.len() < 4 => self.begin(),
            (2..6, Some(client)) => self.write(client),
            (6..8, Some(client)) => self.commit(client),
            (8, Some(client)) => drop(self.clients.swap_remove(client)),
            (9, Some(client)) => {
                let txn = self.clients.swap_remove(client).txn;
                self.f.engine.abort_transactions(&[txn.id()]).unwrap();
                self.paused.push(txn);
            }
            (10, _) => drop(self.paused.pop()),
            (11..15, _) => {
                self.f.request(*[Minor, Major].choose(&mut self.random).unwrap());
                let most = self.random.random_range(2..8).to_string();
                let jobs = self.f.work(&[("hive.compactor.max.num.delta", &most)]);
                assert!(jobs.iter().all(|job| job.state != JobState::Failed), "{jobs:?}");
            }
            (15..18, _) => {
                self.f.clean(&[]);
                self.check();
            }
            (18..21, _) => self.read_the_past(),
            (21, _) => self.f.clock.advance(DAY / 2),
            _ => {
                self.begin();
                self.write(self.clients.len() - 1);
                self.commit(self.clients.len() - 1);
            }
        }
    }

    fn check(&mut self) {
        for Client { txn, sees, .. } in &mut self.clients {
            assert_eq!(read_all(txn, &self.f.table), *sees, "in txn {}", txn.id());
        }
        assert_eq!(self.f.run(|txn| read_all(txn, &self.f.table)), self.committed);
    }
}

#[test]
fn no_snapshots_rows_or_row_ids_ever_change() {
    for seed in 0..size(4, 100) {
        println!("seed {seed}");
        let retention = if seed % 4 == 0 { Duration::ZERO } else { DAY };
        let f = Fixture::partitioned_with(&[("skep.history.retention", &retention.as_secs().to_string())]);
        let random = StdRng::seed_from_u64(seed);
        let (committed, versions, commits, clients, paused) = Default::default();
        let mut world =
            World { clients, paused, f, random, committed, versions, commits, retention, next_id: 0 };
        (0..STEPS).for_each(|_| world.step());
        world.check();

        world.clients.clear();
        world.paused.clear();
        world.f.compact(Major);
        world.f.clock.advance(DAY);
        world.f.clean(&[]);
        world.check();
        for partition in PARTITIONS {
            assert!(world.f.ls_in(partition).len() <= 1, "{:?}", world.f.ls_in(partition));
        }
    }
}
