//! Random histories of writes, aborts, compactions and cleaning, against a map of rows for each snapshot.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;

use super::*;

/// What one write did.
#[derive(Default)]
struct Write {
    overwrites: bool,
    inserted: Vec<(RowId, i32)>,
    deleted: Vec<RowId>,
}

struct History {
    partition: Partition,
    writes: Vec<Write>,
    open: BTreeSet<i64>,
    aborted: BTreeSet<i64>,
    compactions: BTreeSet<TxnId>,
    next_value: i32,
}

impl History {
    fn snapshot(&self) -> Snapshot {
        let (open, aborted) = (
            self.open.iter().map(|id| WriteId(*id)),
            self.aborted.iter().map(|id| WriteId(*id)..=WriteId(*id)),
        );
        Snapshot::new(
            ValidWriteIds::new(WriteId(self.writes.len() as i64), open, aborted),
            Committed::Only(self.compactions.clone()),
        )
    }

    fn expected(&self, snapshot: &Snapshot) -> Vec<(RowId, i32)> {
        let mut live = BTreeMap::new();
        for (write, _) in
            self.writes.iter().zip(1..).filter(|(_, id)| snapshot.write_ids.is_valid(WriteId(*id)))
        {
            if write.overwrites {
                live.clear();
            }
            write.deleted.iter().for_each(|id| _ = live.remove(id));
            live.extend(write.inserted.iter().copied());
        }
        live.into_iter().collect()
    }

    fn write(&mut self, rng: &mut StdRng) {
        let (id, mut visible) = (self.writes.len() as i64 + 1, self.expected(&self.snapshot()));
        let mut write = Write { overwrites: rng.random_ratio(1, 12), ..Write::default() };
        for statement in 0..if write.overwrites { 1 } else { rng.random_range(1..3) } {
            let values = self.next_value..self.next_value + [0, 1, 30, 120].choose(rng).unwrap();
            let chance = if write.overwrites { 0.0 } else { *[0.0, 0.05, 0.6].choose(rng).unwrap() };
            let mut victims: Vec<_> =
                visible.extract_if(.., |_| rng.random_bool(chance)).map(|(id, _)| id).collect();
            victims.shuffle(rng);
            let kind = if write.overwrites { WriteKind::Base } else { WriteKind::Delta };
            self.partition.write(
                WriteSpec { kind, ..self.partition.spec(id, statement) },
                values.clone(),
                &victims,
            );
            let buckets = match &self.partition.bucketing {
                Some(bucketing) => bucketing.buckets_of(&columns(), rows(values.clone()).columns()).unwrap(),
                None => vec![BucketId(0); values.len()],
            };
            let mut counts = BTreeMap::new();
            for (value, bucket) in values.clone().zip(buckets) {
                let count = counts.entry(bucket).or_insert(0);
                write
                    .inserted
                    .push((row_id(id, bucket_property(bucket, StatementId(statement)), *count), value));
                *count += 1;
            }
            write.deleted.extend(victims);
            self.next_value = values.end;
        }
        self.writes.push(write);
        self.open.insert(id);
    }

    fn end_one(&mut self, rng: &mut StdRng) {
        if let Some(id) = self.open.iter().copied().choose(rng) {
            self.open.remove(&id);
            self.aborted.extend(rng.random_ratio(1, 5).then_some(id));
        }
    }

    fn compact(&mut self, txn: i64, rng: &mut StdRng) -> bool {
        let kind =
            *[CompactionKind::Minor, CompactionKind::Minor, CompactionKind::Major].choose(rng).unwrap();
        let Some(rewrite) = self.partition.rewrite(kind, &self.snapshot(), txn, rng.random_range(2..8))
        else {
            return false;
        };
        rewrite.run(&self.partition.storage, &|| false).unwrap();
        rng.random_ratio(4, 5) && self.compactions.insert(TxnId(txn))
    }

    fn clean(&self) {
        let Partition { storage, path, .. } = &self.partition;
        let layout = Layout::read(&**storage, path, &self.snapshot()).unwrap();
        let dead = layout.in_state(State::Obsolete).chain(layout.in_state(State::Aborted));
        dead.for_each(|item| storage.remove(&path.join(&item.name)).unwrap());
    }

    fn check(&self, snapshot: &Snapshot, seed: u64) {
        let (partition, expected) = (&self.partition, self.expected(snapshot));
        let splits = partition.plan(snapshot).unwrap().splits;
        assert!(
            partition.read(&splits, None) == expected,
            "seed {seed}: {snapshot:?} in {:?}",
            names_in(&partition.path)
        );
        let counts = splits.iter().flat_map(|split| partition.table.read(split, &Read::default()).unwrap());
        assert_eq!(
            counts.map(|batch| batch.unwrap().num_rows()).sum::<usize>(),
            expected.len(),
            "seed {seed}"
        );
    }
}

#[test]
fn no_snapshots_rows_or_row_ids_ever_change() {
    let mut compactions = 0;
    for seed in 0..16 {
        let (rng, mut partition) = (&mut StdRng::seed_from_u64(seed), Partition::new());
        partition.properties.set("orc.stripe.row.count", "50");
        partition.properties.set("orc.create.index", (seed % 4 != 3).to_string());
        partition.bucketing =
            (seed % 2 == 0).then(|| Bucketing { columns: vec![0], buckets: 3, version: HashVersion::V2 });
        let (open, aborted, committed) = Default::default();
        let mut history =
            History { partition, writes: Vec::new(), open, aborted, compactions: committed, next_value: 0 };
        let mut readers = Vec::new();
        for step in 1..45 {
            match rng.random_range(0..12) {
                0..4 => history.write(rng),
                4..9 => history.end_one(rng),
                9..11 => compactions += usize::from(history.compact(step, rng)),
                _ => {
                    readers.clear();
                    history.clean();
                }
            }
            readers.push(history.snapshot());
            history.check(&history.snapshot(), seed);
            history.check(readers.choose(rng).unwrap(), seed);
        }
    }
    assert!(compactions > 20, "only {compactions} compactions ran");
}
