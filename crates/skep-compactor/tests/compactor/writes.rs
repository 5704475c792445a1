//! Fails each storage and metastore call of a transaction in turn, before it takes effect and after.
//!
//! The table is then wholly as before or wholly as after, and as after if the commit was acknowledged.
//! Cleaning changes neither, and leaves nothing of a write that did not commit.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::disk::Fate;
use crate::rows::{Fallible, try_write};
use crate::*;

const PARTITIONS: [&str; 2] = ["p=1", "p=2"];

/// Updates one partition and overwrites another.
fn transaction(engine: &Engine, table: &Table) -> Fallible<()> {
    let mut txn = engine.session("ada").begin_explicit(&settings(&[("hive.txn.timeout", "300s")]))?;
    try_write(&mut txn, table, "p=1", Change { insert: vec![3], ..Change::delete(1) })?;
    try_write(&mut txn, table, "p=2", Change::overwrite([4]))?;
    Ok(txn.commit().map(drop)?)
}

fn sweep(engine: impl Fn(&Fixture, Box<dyn Fn() -> Fate + Send + Sync>) -> Engine) {
    let f = Fixture::partitioned();
    let contents = || f.run(|txn| PARTITIONS.map(|name| values(&read(txn, &f.table, name))));
    let (before, after) = ([vec![1, 2], vec![1, 2]], [vec![2, 3], vec![4]]);
    // The fate of the call that is struck, and of all later ones.
    for (fate, later) in
        [(Fate::Fails, Fate::Works), (Fate::ReplyLost, Fate::Works), (Fate::ReplyLost, Fate::Fails)]
    {
        for target in 1.. {
            if contents() != before {
                PARTITIONS.iter().for_each(|name| f.change(name, Change::overwrite([1, 2])));
            }
            let calls = Arc::new(AtomicUsize::new(0));
            let counted = calls.clone();
            let victim = engine(
                &f,
                Box::new(move || match counted.fetch_add(1, Ordering::SeqCst) {
                    call if call < target => Fate::Works,
                    call if call == target => fate,
                    _ => later,
                }),
            );
            let acknowledged = transaction(&victim, &f.table).is_ok();
            let (found, case) = (contents(), format!("{fate:?} at call {target}, then {later:?}"));
            assert!(found == after || (found == before && !acknowledged), "{found:?} after {case}");

            f.clock.advance(301 * SECOND);
            f.clean(&[]);
            assert_eq!(contents(), found, "{case}");
            let left = PARTITIONS.map(|name| f.ls_in(name));
            assert_eq!(left.concat().len(), if found == after { 4 } else { 2 }, "{left:?} after {case}");
            if calls.load(Ordering::SeqCst) <= target {
                assert!(acknowledged && target > 8, "{case} was the last");
                break;
            }
        }
    }
}

#[test]
fn transaction_is_all_or_nothing_whichever_storage_call_fails() {
    sweep(|f, fate| {
        let disk = Disk::hooked(move |call, _| match call {
            "status" | "open" | "read" | "write" if size(true, false) => Fate::Works,
            _ => fate(),
        });
        Engine::new(f.engine.root(), disk, f.metastore.clone(), f.clock.clone()).unwrap()
    });
}

#[test]
fn transaction_is_all_or_nothing_whichever_metastore_call_fails() {
    sweep(|f, fate| f.with_store(move |_| fate()));
}
