//! Judges a history of transfers between accounts against snapshot isolation.
//!
//! Every balance carries the id of the transaction that wrote it, and every writer has read what it
//! overwrites. That gives each account's order of versions, and so places each read in the commit order.

use std::collections::BTreeMap;

/// An account's balance, and who wrote it. Transaction 0 opened the accounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub balance: i64,
    pub writer: usize,
}

/// One transaction as its client saw it.
#[derive(Clone, Debug)]
pub struct Txn {
    pub id: usize,
    /// When its `BEGIN` was sent and its end was heard, by one counter for all clients.
    pub span: (usize, usize),
    /// Every account, read at its start.
    pub before: Vec<Version>,
    /// What it added to which accounts.
    pub changes: Vec<(usize, i64)>,
    /// Every account, read at its end.
    pub after: Vec<Version>,
    pub committed: bool,
}

/// A breach, with the transaction that shows it.
#[derive(Debug, PartialEq, Eq)]
pub enum Anomaly {
    /// Its second read was not its first plus its own changes.
    Unrepeatable(usize),
    /// It overwrote a version that another committed transaction overwrote too.
    LostUpdate(usize),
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
}

impl Txn {
    fn expected_after(&self) -> Vec<Version> {
        let mut accounts = self.before.clone();
        for (account, amount) in &self.changes {
            accounts[*account] = Version { balance: accounts[*account].balance + amount, writer: self.id };
        }
        accounts
    }
}

/// For one account, each committed writer's place in its order of versions, and the balance it left.
fn versions(account: usize, opening: i64, history: &[Txn]) -> Result<BTreeMap<usize, (usize, i64)>, Anomaly> {
    let mut successors = BTreeMap::new();
    for txn in
        history.iter().filter(|txn| txn.committed && txn.changes.iter().any(|change| change.0 == account))
    {
        if successors.insert(txn.before[account].writer, txn).is_some() {
            return Err(Anomaly::LostUpdate(txn.id));
        }
    }
    let (mut places, mut last) = (BTreeMap::from([(0, (0, opening))]), 0);
    while let Some(txn) = successors.remove(&last) {
        places.insert(txn.id, (places.len(), txn.after[account].balance));
        last = txn.id;
    }
    successors.values().next().map_or(Ok(places), |txn| Err(Anomaly::DirtyRead(txn.id)))
}

/// Checks a history that began with these balances.
pub fn check(opening: &[i64], history: &[Txn]) -> Result<(), Anomaly> {
    let require = |holds: bool, anomaly| holds.then_some(()).ok_or(anomaly);
    history
        .iter()
        .try_for_each(|txn| require(txn.after == txn.expected_after(), Anomaly::Unrepeatable(txn.id)))?;
    let accounts = opening.iter().enumerate().map(|(account, balance)| versions(account, *balance, history));
    let accounts = accounts.collect::<Result<Vec<_>, _>>()?;
    let mut snapshots = Vec::new();
    for txn in history {
        let place = |(seen, places): (&Version, &BTreeMap<usize, (usize, i64)>)| {
            let found = places.get(&seen.writer).filter(|(_, balance)| *balance == seen.balance);
            found.map(|(place, _)| *place).ok_or(Anomaly::DirtyRead(txn.id))
        };
        let snapshot = txn.before.iter().zip(&accounts).map(place).collect::<Result<Vec<_>, _>>()?;
        for other in history.iter().filter(|other| other.committed && !other.changes.is_empty()) {
            let is_seen = |(account, _): &(usize, i64)| accounts[*account][&other.id].0 <= snapshot[*account];
            let seen = other.changes.iter().any(is_seen);
            require(seen == other.changes.iter().all(is_seen), Anomaly::Fractured(txn.id))?;
            let in_time = if seen { other.span.0 < txn.span.1 } else { txn.span.0 < other.span.1 };
            require(in_time, Anomaly::OutOfTime(txn.id))?;
        }
        let total: i64 = txn.before.iter().map(|version| version.balance).sum();
        require(total == opening.iter().sum::<i64>(), Anomaly::WrongTotal(txn.id))?;
        snapshots.push((snapshot.iter().sum::<usize>(), snapshot, txn.id));
    }
    snapshots.sort();
    snapshots.windows(2).try_for_each(|pair| {
        require(
            pair[0].1.iter().zip(&pair[1].1).all(|(earlier, later)| earlier <= later),
            Anomaly::Fork(pair[1].2),
        )
    })
}

mod tests {
    use super::*;

    const OPENING: [i64; 4] = [10; 4];

    /// A committed transaction that overlaps all others. `before` holds balances with their writers.
    fn txn(id: usize, before: [(i64, usize); 4], changes: &[(usize, i64)]) -> Txn {
        let before = before.map(|(balance, writer)| Version { balance, writer }).to_vec();
        let txn =
            Txn { id, span: (0, 9), before, changes: changes.to_vec(), after: Vec::new(), committed: true };
        Txn { after: txn.expected_after(), ..txn }
    }

    const START: [(i64, usize); 4] = [(10, 0); 4];
    const AFTER_1: [(i64, usize); 4] = [(7, 1), (13, 1), (10, 0), (10, 0)];
    const AFTER_2: [(i64, usize); 4] = [(10, 0), (10, 0), (9, 2), (11, 2)];

    fn first() -> Txn {
        txn(1, START, &[(0, -3), (1, 3)])
    }

    fn second() -> Txn {
        txn(2, START, &[(2, -1), (3, 1)])
    }

    #[test]
    fn checker_accepts_overlapping_transfers_on_other_accounts_and_a_loser_that_aborted() {
        let loser = Txn { committed: false, ..txn(3, START, &[(0, -1), (2, 1)]) };
        assert_eq!(
            check(&OPENING, &[first(), second(), loser, txn(4, AFTER_1, &[]), txn(5, START, &[])]),
            Ok(())
        );
    }

    #[test]
    fn checker_rejects_each_kind_of_bad_history() {
        use Anomaly::*;
        let reader = |before| txn(9, before, &[]);
        for (history, anomaly) in [
            (vec![first(), Txn { after: first().after, ..reader(START) }], Unrepeatable(9)),
            (vec![first(), txn(2, START, &[(0, -1), (2, 1)])], LostUpdate(2)),
            (vec![Txn { committed: false, ..first() }, reader(AFTER_1)], DirtyRead(9)),
            (vec![Txn { committed: false, ..first() }, txn(2, AFTER_1, &[(0, 1), (1, -1)])], DirtyRead(2)),
            (vec![first(), reader([(8, 1), (12, 1), (10, 0), (10, 0)])], DirtyRead(9)),
            (vec![first(), reader([(7, 1), (10, 0), (10, 0), (10, 0)])], Fractured(9)),
            (vec![first(), second(), txn(8, AFTER_2, &[]), reader(AFTER_1)], Fork(9)),
            (vec![first(), Txn { span: (10, 11), ..reader(START) }], OutOfTime(9)),
            (vec![Txn { span: (10, 11), ..first() }, reader(AFTER_1)], OutOfTime(9)),
            (vec![txn(1, START, &[(0, -3)]), reader([(7, 1), (10, 0), (10, 0), (10, 0)])], WrongTotal(9)),
        ] {
            assert_eq!(check(&OPENING, &history), Err(anomaly));
        }
    }
}
