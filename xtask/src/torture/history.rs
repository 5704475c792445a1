//! Judges what clients saw against snapshot isolation. The tests of `skep-cli` share this file.
//!
//! Every value carries the id of the transaction that wrote it. First each key's versions are put in order:
//! an account's by what each writer had read, and a list's by its final items. That places every read in the
//! commit order, where the reads must form one chain and each commit must appear whole and in its time.

use std::collections::{BTreeMap, BTreeSet};

/// An account's balance or a list's length, and who wrote it. Transaction 0 made the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub value: i64,
    pub writer: usize,
}

/// What a client heard of its transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    Aborted,
    /// It asked to commit, and got no verdict.
    Unknown,
}

/// One transaction as its client saw it.
#[derive(Clone, Debug)]
pub struct Txn {
    pub id: usize,
    /// When its start was sent and its end was heard, by one counter for all clients.
    pub span: (usize, usize),
    /// Every key as read at its start, or nothing. Only an append may commit without it.
    pub before: Vec<Version>,
    /// What it added to which keys. An append adds 1.
    pub changes: Vec<(usize, i64)>,
    /// Every key as read at its end, or nothing.
    pub after: Vec<Version>,
    pub outcome: Outcome,
}

/// A breach, with the transaction that shows it.
#[derive(Debug, PartialEq, Eq)]
pub enum Anomaly {
    /// Its second read was not its first plus its own changes.
    Unrepeatable(usize),
    /// It overwrote a version that another committed transaction overwrote too.
    LostUpdate(usize),
    /// It committed, and a list lacks its item.
    LostCommit(usize),
    /// A list holds its item twice, or though it did not commit or did not append there.
    StrayItem(usize),
    /// It read something that no committed transaction left behind.
    DirtyRead(usize),
    /// It saw a part of another transaction.
    Fractured(usize),
    /// It and another each saw a commit that the other missed.
    Fork(usize),
    /// It missed a commit that was acknowledged before it began, or saw one that began after it ended.
    OutOfTime(usize),
    /// It saw another total than there was at first.
    WrongTotal(usize),
    /// It and another each missed the other's change, so no serial order has both. Snapshot isolation allows that.
    WriteSkew(usize),
}

/// For one key, each committed writer's place in its order of versions, and the value that it left.
type Order = BTreeMap<usize, (usize, i64)>;

fn require(holds: bool, anomaly: Anomaly) -> Result<(), Anomaly> {
    holds.then_some(()).ok_or(anomaly)
}

impl Txn {
    /// What its second read must be.
    pub fn expected_after(&self) -> Vec<Version> {
        let mut keys = self.before.clone();
        for (key, amount) in &self.changes {
            keys[*key] = Version { value: keys[*key].value + amount, writer: self.id };
        }
        keys
    }

    fn change_to(&self, key: usize) -> Option<i64> {
        self.changes.iter().find(|change| change.0 == key).map(|change| change.1)
    }
}

/// The writers that committed. One with no verdict did if its write was `seen`.
fn committed<'a>(history: &'a [Txn], seen: &BTreeSet<usize>) -> Vec<&'a Txn> {
    let did = |txn: &&Txn| match txn.outcome {
        Outcome::Unknown => seen.contains(&txn.id),
        outcome => outcome == Outcome::Committed,
    };
    history.iter().filter(|txn| !txn.changes.is_empty()).filter(did).collect()
}

/// Checks transfers between accounts that began with these balances. The history should end with a read.
pub fn check_transfers(opening: &[i64], history: &[Txn]) -> Result<(), Anomaly> {
    let seen = history.iter().flat_map(|txn| &txn.before).map(|version| version.writer).collect();
    let (writers, mut orders) = (committed(history, &seen), Vec::new());
    for (account, balance) in opening.iter().enumerate() {
        let mut successors = BTreeMap::new();
        for (txn, amount) in writers.iter().filter_map(|txn| Some((txn, txn.change_to(account)?))) {
            let read = txn.before[account];
            let rival = successors.insert(read.writer, (txn.id, read.value + amount));
            require(rival.is_none(), Anomaly::LostUpdate(txn.id))?;
        }
        let (mut order, mut last) = (Order::from([(0, (0, *balance))]), 0);
        while let Some((id, balance)) = successors.remove(&last) {
            order.insert(id, (order.len(), balance));
            last = id;
        }
        successors.values().try_for_each(|(id, _)| Err(Anomaly::DirtyRead(*id)))?;
        orders.push(order);
    }
    check_reads(&orders, &writers, history)?;
    history.iter().filter(|txn| !txn.before.is_empty()).try_for_each(|txn| {
        let total: i64 = txn.before.iter().map(|version| version.value).sum();
        require(total == opening.iter().sum::<i64>(), Anomaly::WrongTotal(txn.id))
    })
}

/// Checks that transfers which pass [`check_transfers`] are also serializable. Each has read every account, so each
/// must have found just what the one before it left.
pub fn check_serial(opening: &[i64], history: &[Txn]) -> Result<(), Anomaly> {
    let seen = history.iter().flat_map(|txn| &txn.before).map(|version| version.writer).collect();
    let mut left = committed(history, &seen);
    let mut state = Vec::from_iter(opening.iter().map(|value| Version { value: *value, writer: 0 }));
    while let Some(next) = left.iter().position(|txn| txn.before == state) {
        state = left.swap_remove(next).expected_after();
    }
    left.iter().map(|txn| txn.id).min().map_or(Ok(()), |id| Err(Anomaly::WriteSkew(id)))
}

/// Checks appends, each of its own transaction's id, to lists that began empty and ended as `lists`.
pub fn check_appends(lists: &[Vec<usize>], history: &[Txn]) -> Result<(), Anomaly> {
    let (writers, mut orders) = (committed(history, &lists.iter().flatten().copied().collect()), Vec::new());
    for (key, list) in lists.iter().enumerate() {
        let appenders = writers.iter().filter(|txn| txn.change_to(key).is_some());
        let mut appenders = BTreeMap::from_iter(appenders.map(|txn| (txn.id, txn)));
        let mut order = Order::from([(0, (0, 0))]);
        for (id, length) in list.iter().zip(1..) {
            let txn = appenders.remove(id).ok_or(Anomaly::StrayItem(*id))?;
            let saw_the_rest = txn.before.get(key).is_none_or(|read| read.value + 1 == length);
            require(saw_the_rest, Anomaly::LostUpdate(*id))?;
            order.insert(*id, (order.len(), length));
        }
        appenders.keys().try_for_each(|id| Err(Anomaly::LostCommit(*id)))?;
        orders.push(order);
    }
    check_reads(&orders, &writers, history)
}

fn check_reads(orders: &[Order], writers: &[&Txn], history: &[Txn]) -> Result<(), Anomaly> {
    let mut reads = Vec::new();
    for txn in history.iter().filter(|txn| !txn.before.is_empty()) {
        require(txn.after.is_empty() || txn.after == txn.expected_after(), Anomaly::Unrepeatable(txn.id))?;
        let place = |(seen, order): (&Version, &Order)| {
            let found = order.get(&seen.writer).filter(|(_, value)| *value == seen.value);
            found.map(|(place, _)| *place).ok_or(Anomaly::DirtyRead(txn.id))
        };
        reads.push((txn.before.iter().zip(orders).map(place).collect::<Result<Vec<_>, _>>()?, txn));
    }
    reads.sort_by_cached_key(|(places, txn)| (places.iter().sum::<usize>(), places.clone(), txn.id));
    for ((earlier, _), (later, txn)) in reads.iter().zip(reads.iter().skip(1)) {
        require(earlier.iter().zip(later).all(|(earlier, later)| earlier <= later), Anomaly::Fork(txn.id))?;
    }

    // For each cut of the chain, the last to start before the cut and the first to end after it.
    let (mut last_start, mut first_end) = (vec![(0, 0)], vec![(usize::MAX, 0); reads.len() + 1]);
    for (cut, (_, txn)) in reads.iter().enumerate() {
        last_start.push(last_start[cut].max((txn.span.0, txn.id)));
    }
    for (cut, (_, txn)) in reads.iter().enumerate().rev() {
        first_end[cut] = first_end[cut + 1].min((txn.span.1, txn.id));
    }
    for writer in writers {
        let first_to_see = |(key, _): &(usize, i64)| {
            reads.partition_point(|(places, _)| places[*key] < orders[*key][&writer.id].0)
        };
        let cut = writer.changes.iter().map(first_to_see).min().expect("a writer changes something");
        if writer.changes.iter().any(|change| first_to_see(change) > cut) {
            return Err(Anomaly::Fractured(reads[cut].1.id));
        }
        // A commit that got no verdict may take effect after its client has gone.
        let was_due = writer.outcome == Outcome::Committed && writer.span.1 < last_start[cut].0;
        require(!was_due, Anomaly::OutOfTime(last_start[cut].1))?;
        require(writer.span.0 < first_end[cut].0, Anomaly::OutOfTime(first_end[cut].1))?;
    }
    Ok(())
}
