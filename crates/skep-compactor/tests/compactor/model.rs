//! Seeded histories of writes, aborts, open snapshots, compactions and cleaning, against a model.
//!
//! The law: no snapshot's rows or row ids ever change.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use skep_core::CommitSeq;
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
}

struct World {
    random: StdRng,
    committed: Rows,
    versions: BTreeMap<CommitSeq, Rows>,
    clients: Vec<Client>,
    /// Aborted from outside, and yet to notice.
    paused: Vec<Transaction>,
    next_id: i32,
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
        });
    }

    fn write(&mut self, client: usize) {
        let (Client { txn, sees, .. }, place) = (&mut self.clients[client], self.random.random_range(0..2));
        let present = Vec::from_iter(sees[place].iter().map(|row| row.id));
        let fresh = self.next_id..self.next_id + self.random.random_range(0..3);
        self.next_id = fresh.end;
        let mut change =
            Change { overwrite: self.random.random_ratio(1, 25), ..Change::insert(fresh.clone()) };
        if !change.overwrite && self.random.random_bool(0.5) {
            change.delete.extend(present.choose(&mut self.random));
        }
        sees[place].retain(|row| !change.overwrite && !change.delete.contains(&row.id));
        write(txn, &self.f.table, PARTITIONS[place], change);
        // Only the ids of new rows are taken from the table.
        let mut new = read(txn, &self.f.table, PARTITIONS[place]);
        new.retain(|row| fresh.contains(&row.id));
        assert_eq!(values(&new), Vec::from_iter(fresh));
        sees[place].extend(new);
    }

    fn commit(&mut self, client: usize) {
        let Client { txn, snapshot, sees } = self.clients.swap_remove(client);
        match txn.commit() {
            Err(error) => assert!(error.is_write_conflict(), "{error}"),
            Ok(commit) => {
                for ((rows, before), after) in self.committed.iter_mut().zip(&snapshot).zip(&sees) {
                    assert!(before.difference(after).all(|row| rows.remove(row)), "a row was deleted twice");
                    rows.extend(after.difference(before));
                }
                self.versions.extend(commit.version.map(|version| (version, self.committed.clone())));
            }
        }
    }

    fn read_the_past(&mut self) {
        let recent = Vec::from_iter(self.versions.iter().rev().take(6));
        let Some((version, rows)) = recent.choose(&mut self.random) else { return };
        let txn = self.f.begin();
        match txn.view_as_of(&self.f.table, AsOf::Version(**version)) {
            Err(skep_txn::Error::Metastore(StoreError::HistoryGone { .. })) => {}
            view => {
                let snapshot = view.unwrap().into();
                self.f.clean(&[]);
                let scan = |name| rows::scan(self.f.engine.storage(), &self.f.dir().join(name), &snapshot);
                assert_eq!(PARTITIONS.map(|name| BTreeSet::from_iter(scan(name))), **rows);
            }
        }
    }

    fn step(&mut self) {
        let client = (!self.clients.is_empty()).then(|| self.random.random_range(0..self.clients.len()));
        match (self.random.random_range(0..24), client) {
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
            (18, _) => self.read_the_past(),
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
    for seed in 0..size(3, 100) {
        println!("seed {seed}");
        let (committed, versions, clients, paused) = Default::default();
        let (f, random) = (Fixture::partitioned(), StdRng::seed_from_u64(seed));
        let mut world = World { clients, paused, f, random, committed, versions, next_id: 0 };
        (0..STEPS).for_each(|_| world.step());
        world.check();

        world.clients.clear();
        world.paused.clear();
        world.f.compact(Major);
        world.f.clean(&[]);
        world.check();
        for partition in PARTITIONS {
            assert!(world.f.ls_in(partition).len() <= 1, "{:?}", world.f.ls_in(partition));
        }
    }
}
