//! Judges what `SHOW LOCKS` lists against Hive's table of lock modes.

use anyhow::{Result, bail, ensure};

/// The modes that two transactions may hold on one object, each pair in one of its orders.
const COMPATIBLE: [[&str; 2]; 4] = [
    ["SHARED_READ", "SHARED_READ"],
    ["SHARED_READ", "SHARED_WRITE"],
    ["SHARED_READ", "EXCL_WRITE"],
    ["SHARED_WRITE", "SHARED_WRITE"],
];

#[derive(Debug)]
struct Held<'a> {
    /// The database, the table and the partition.
    object: [&'a str; 3],
    mode: &'a str,
    txn: &'a str,
}

/// Fails if two transactions hold one object in modes that exclude each other. Gives the number of locks held.
pub fn check(rows: &[String]) -> Result<usize> {
    let mut held: Vec<Held<'_>> = Vec::new();
    for row in rows {
        let cells = Vec::from_iter(row.split('\t'));
        let [_, database, table, partition, state @ ("ACQUIRED" | "WAITING"), _, mode, txn, ..] = cells[..]
        else {
            bail!("not a lock: {row}");
        };
        if state == "WAITING" {
            continue;
        }
        let lock = Held { object: [database, table, partition], mode, txn };
        for other in held.iter().filter(|other| other.object == lock.object && other.txn != txn) {
            let agree = COMPATIBLE.contains(&[mode, other.mode]) || COMPATIBLE.contains(&[other.mode, mode]);
            ensure!(agree, "{lock:?} was granted beside {other:?}");
        }
        held.push(lock);
    }
    Ok(held.len())
}
