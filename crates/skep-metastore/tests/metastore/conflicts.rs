//! Which of two overlapping transactions may both commit.

use skep_core::WriteId;

use crate::*;

#[derive(Clone, Copy, Debug)]
enum Write {
    Insert,
    Delete(u64),
    /// A delete under Hive's rule, which claims the whole partition.
    HiveDelete(u64),
    Overwrite,
}

use Write::*;

fn commit(store: &SqlMetastore, txn: TxnId, table: &Table, write: Write) -> Result<()> {
    let mut change = PartitionWrite { replaced: matches!(write, Overwrite), ..PartitionWrite::default() };
    if let Delete(row) | HiveDelete(row) = write {
        change.deleted.insert((WriteId(1), 0), [row].into());
    }
    if let HiveDelete(_) = write {
        change.claim_any_row();
    }
    let partitions = [("p=1".to_owned(), change)].into();
    let write = TableWrite { partitions, ..TableWrite::default() };
    store.commit(txn, &Commit { tables: [(table.id, write)].into(), ..Commit::default() }).map(drop)
}

/// Whether the second commit is refused, if the two transactions take their write ids in `order`.
fn conflict(kind: TxnKind, order: [usize; 2], first: Write, second: Write) -> bool {
    let Fixture { store, _keep, .. } = &fixture();
    let table = create(store, "t");
    let txns = [begin(store), open_as(store, kind)];
    store.lock(txns[1], &LockRequest::default()).unwrap();
    order.into_iter().for_each(|index| _ = store.allocate_write_id(txns[index], table.id).unwrap());
    commit(store, txns[0], &table, first).unwrap();
    let refusal = commit(store, txns[1], &table, second).err();
    refusal.inspect(|error| assert!(matches!(error, Error::WriteConflict { .. }), "{error}")).is_some()
}

#[test]
fn writes_conflict_in_either_order_or_in_neither() {
    for (one, other, expected) in [
        (Insert, Insert, false),
        (Delete(1), Delete(2), false),
        (Delete(1), Delete(1), true),
        (HiveDelete(1), Delete(2), true),
        (HiveDelete(1), Insert, false),
        (Overwrite, Insert, true),
    ] {
        for (first, second) in [(one, other), (other, one)] {
            assert_eq!(conflict(TxnKind::Explicit, [0, 1], first, second), expected, "{first:?}, {second:?}");
        }
    }
}

#[test]
fn a_guests_insert_may_follow_an_overwrite_whose_base_does_not_hide_it() {
    for (order, first, second, expected) in [
        ([0, 1], Overwrite, Insert, false),
        ([1, 0], Overwrite, Insert, true),
        ([0, 1], Overwrite, Delete(1), true),
        ([0, 1], Overwrite, Overwrite, true),
        ([0, 1], Insert, Overwrite, true),
        ([0, 1], Delete(1), Delete(1), true),
    ] {
        assert_eq!(conflict(TxnKind::Guest, order, first, second), expected, "{first:?}, {second:?}");
    }
}
