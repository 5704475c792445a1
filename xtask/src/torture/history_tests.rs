//! The checker passes good histories, and names the anomaly planted in each bad one.

use super::history::Anomaly::*;
use super::history::Outcome::*;
use super::history::*;

const OPENING: [i64; 4] = [10; 4];
const START: &[(i64, usize)] = &[(10, 0); 4];
const AFTER_1: &[(i64, usize)] = &[(7, 1), (13, 1), (10, 0), (10, 0)];
const AFTER_2: &[(i64, usize)] = &[(10, 0), (10, 0), (9, 2), (11, 2)];
const HALF_OF_1: &[(i64, usize)] = &[(7, 1), (10, 0), (10, 0), (10, 0)];

/// A committed transaction that overlaps all others. `before` holds values with their writers.
fn txn(id: usize, before: &[(i64, usize)], changes: &[(usize, i64)]) -> Txn {
    let before = Vec::from_iter(before.iter().map(|&(value, writer)| Version { value, writer }));
    let txn =
        Txn { id, span: (0, 9), before, changes: changes.to_vec(), after: Vec::new(), outcome: Committed };
    if txn.before.is_empty() { txn } else { Txn { after: txn.expected_after(), ..txn } }
}

fn reader(before: &[(i64, usize)]) -> Txn {
    txn(9, before, &[])
}

fn later(txn: Txn) -> Txn {
    Txn { span: (10, 11), ..txn }
}

fn ending(outcome: Outcome, txn: Txn) -> Txn {
    Txn { outcome, ..txn }
}

fn first() -> Txn {
    txn(1, START, &[(0, -3), (1, 3)])
}

fn second() -> Txn {
    txn(2, START, &[(2, -1), (3, 1)])
}

#[test]
fn good_transfers_pass() {
    let rival = || txn(3, START, &[(0, -1), (2, 1)]);
    for history in [
        vec![first(), second(), ending(Aborted, rival()), txn(4, AFTER_1, &[]), txn(5, START, &[])],
        vec![ending(Unknown, first()), later(txn(8, START, &[])), later(reader(AFTER_1))],
        vec![first(), ending(Unknown, rival()), later(reader(AFTER_1))],
    ] {
        assert_eq!(check_transfers(&OPENING, &history), Ok(()));
    }
}

#[test]
fn each_anomaly_among_transfers_is_caught() {
    for (history, anomaly) in [
        (vec![first(), Txn { after: first().after, ..reader(START) }], Unrepeatable(9)),
        (vec![first(), txn(2, START, &[(0, -1), (2, 1)])], LostUpdate(2)),
        (vec![ending(Aborted, first()), reader(AFTER_1)], DirtyRead(9)),
        (vec![ending(Aborted, first()), txn(2, AFTER_1, &[(0, 1), (1, -1)])], DirtyRead(2)),
        (vec![first(), reader(&[(8, 1), (12, 1), (10, 0), (10, 0)])], DirtyRead(9)),
        (vec![first(), reader(HALF_OF_1)], Fractured(9)),
        (vec![ending(Unknown, first()), reader(HALF_OF_1)], Fractured(9)),
        (vec![first(), second(), txn(8, AFTER_2, &[]), reader(AFTER_1)], Fork(9)),
        (vec![first(), later(reader(START))], OutOfTime(9)),
        (vec![later(first()), reader(AFTER_1)], OutOfTime(9)),
        (vec![txn(1, START, &[(0, -3)]), reader(HALF_OF_1)], WrongTotal(9)),
    ] {
        assert_eq!(check_transfers(&OPENING, &history), Err(anomaly));
    }
}

#[test]
fn good_appends_pass_and_each_anomaly_among_them_is_caught() {
    let (both, blind) = (|| txn(1, &[(0, 0); 2], &[(0, 1), (1, 1)]), || txn(2, &[], &[(0, 1)]));
    let cases: [([&[usize]; 2], _, _); 11] = [
        ([&[1, 2], &[1]], vec![both(), blind(), reader(&[(1, 1); 2])], Ok(())),
        ([&[2], &[]], vec![ending(Unknown, both()), ending(Unknown, blind())], Ok(())),
        ([&[1], &[1]], vec![both(), blind()], Err(LostCommit(2))),
        ([&[1], &[]], vec![ending(Unknown, both())], Err(LostCommit(1))),
        ([&[2, 1], &[1]], vec![both(), blind()], Err(LostUpdate(1))),
        ([&[2, 2], &[]], vec![blind()], Err(StrayItem(2))),
        ([&[2], &[2]], vec![blind()], Err(StrayItem(2))),
        ([&[2], &[]], vec![ending(Aborted, blind())], Err(StrayItem(2))),
        ([&[1, 2], &[1]], vec![both(), blind(), reader(&[(1, 2), (1, 1)])], Err(DirtyRead(9))),
        ([&[1, 2], &[1]], vec![both(), blind(), reader(&[(2, 2), (0, 0)])], Err(Fractured(9))),
        ([&[2], &[]], vec![blind(), later(reader(&[(0, 0); 2]))], Err(OutOfTime(9))),
    ];
    for (lists, history, verdict) in cases {
        assert_eq!(check_appends(&lists.map(Vec::from), &history), verdict, "{lists:?}");
    }
}

#[test]
fn write_skew_is_found_and_a_serial_history_passes() {
    assert_eq!(check_serial(&OPENING, &[first(), second()]), Err(WriteSkew(2)));
    assert_eq!(check_serial(&OPENING, &[first(), ending(Aborted, second())]), Ok(()));
    assert_eq!(check_serial(&OPENING, &[txn(2, AFTER_1, &[(2, -1), (3, 1)]), first()]), Ok(()));
}
