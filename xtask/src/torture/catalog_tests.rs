//! The checkers of DDL and of locks pass good histories, and name the breach planted in each bad one.

use super::catalog::Breach::*;
use super::catalog::Reply::*;
use super::catalog::*;
use super::locks;

type Step = (Call, Reply);

fn insert(name: &str, row: usize) -> Call {
    Call::Insert(name.into(), row)
}

fn read(name: &str, rows: &[usize]) -> Step {
    (Call::Read(name.into(), rows.iter().copied().collect()), Done)
}

fn not_found(name: &str) -> Step {
    (Call::Read(name.into(), Rows::new()), Refused)
}

fn exchange() -> Call {
    Call::Exchange("a".into(), "b".into())
}

fn restore(name: &str, rows: &[usize]) -> Step {
    (Call::Restore(name.into(), rows.iter().copied().collect()), Done)
}

/// `a` gets the rows 1 and 2, and `b` gets 3. Then the `groups` run in turn, and the calls of each overlap.
/// The calls of the first group start at 100, those of the second at 200, and so on.
fn judge(groups: &[&[Step]]) -> Result<(), Breach> {
    let set_up =
        [Call::Create("a".into()), Call::Create("b".into()), insert("a", 1), insert("a", 2), insert("b", 3)];
    let mut history = Vec::new();
    for (place, call) in set_up.into_iter().enumerate() {
        history.push(Entry { start: 2 * place, end: 2 * place + 1, call, reply: Done });
    }
    for (group, round) in groups.iter().zip(1..) {
        for (place, (call, reply)) in group.iter().cloned().enumerate() {
            let start = 100 * round + place;
            history.push(Entry { start, end: start + 50, call, reply });
        }
    }
    check(&history)
}

#[test]
fn an_insert_beside_an_exchange_lands_in_either_table_and_not_in_both() {
    let race = [(insert("a", 4), Done), (exchange(), Done)];
    assert_eq!(judge(&[&race, &[read("a", &[3, 4]), read("b", &[1, 2])]]), Ok(()));
    assert_eq!(judge(&[&race, &[read("a", &[3]), read("b", &[1, 2, 4])]]), Ok(()));
    let in_both = judge(&[&race, &[read("a", &[3, 4])], &[read("b", &[1, 2, 4])]]);
    assert_eq!(in_both, Err(StrayRow { call: 300, row: 4 }));
    let in_neither = judge(&[&race, &[read("a", &[3])], &[read("b", &[1, 2])]]);
    assert_eq!(in_neither, Err(LostRow { call: 300, row: 4 }));
}

#[test]
fn a_call_without_a_verdict_takes_effect_wholly_or_not_at_all() {
    let killed = [(exchange(), Unknown)];
    assert_eq!(judge(&[&killed, &[read("a", &[1, 2]), read("b", &[3])]]), Ok(()));
    assert_eq!(judge(&[&killed, &[read("a", &[3]), read("b", &[1, 2])]]), Ok(()));
    let half = judge(&[&killed, &[read("a", &[3])], &[read("b", &[3])]]);
    assert_eq!(half, Err(StrayRow { call: 300, row: 3 }));
    assert_eq!(judge(&[&killed, &[read("a", &[])]]), Err(Impossible { call: 200 }));
}

#[test]
fn a_woken_drop_that_takes_its_successors_rows_is_caught() {
    let paused = Entry { start: 2, end: 9, call: Call::Drop("a".into()), reply: Unknown };
    let mut history = vec![paused];
    let others = [(0, Call::Create("a".into())), (3, Call::Create("a".into())), (5, insert("a", 7))];
    history.extend(others.map(|(start, call)| Entry { start, end: start + 1, call, reply: Done }));
    history.push(Entry { start: 10, end: 11, call: read("a", &[]).0, reply: Done });
    assert_eq!(check(&history), Err(LostRow { call: 10, row: 7 }));
}

#[test]
fn a_table_that_is_made_again_has_none_of_the_old_rows() {
    let dropped = [(Call::Drop("a".into()), Done)];
    let made = [(Call::Create("a".into()), Done)];
    assert_eq!(judge(&[&dropped, &[not_found("a")], &made, &[read("a", &[])]]), Ok(()));
    assert_eq!(judge(&[&dropped, &made, &[read("a", &[2])]]), Err(StrayRow { call: 300, row: 2 }));
    assert_eq!(judge(&[&made]), Err(Impossible { call: 100 }));
}

#[test]
fn a_rebuild_keeps_a_row_that_is_inserted_beside_it_and_is_never_seen_half_done() {
    let rebuild = (Call::Rebuild("a".into()), Done);
    let lost = judge(&[&[rebuild.clone(), (insert("a", 4), Done)], &[read("a", &[1, 2])]]);
    assert_eq!(lost, Err(LostRow { call: 200, row: 4 }));
    assert_eq!(judge(&[&[rebuild, not_found("a")]]), Err(WrongRefusal { call: 101 }));
}

#[test]
fn a_rename_takes_the_rows_along_and_a_failed_call_changes_nothing() {
    let rename = Call::Rename("a".into(), "c".into());
    assert_eq!(judge(&[&[(rename.clone(), Done)], &[not_found("a"), read("c", &[1, 2])]]), Ok(()));
    assert_eq!(judge(&[&[(rename, Failed)], &[not_found("a")]]), Err(WrongRefusal { call: 200 }));
    let aborted = judge(&[&[(insert("b", 4), Failed)], &[read("b", &[3, 4])]]);
    assert_eq!(aborted, Err(StrayRow { call: 200, row: 4 }));
}

#[test]
fn a_dropped_partition_comes_back_only_by_a_restore_of_its_own_table() {
    let dropped = [(Call::DropPartition("a".into(), 0), Done)];
    let again = [(insert("a", 4), Done)];
    assert_eq!(judge(&[&dropped, &again, &[read("a", &[1, 4])]]), Ok(()));
    assert_eq!(judge(&[&dropped, &again, &[read("a", &[1, 2, 4])]]), Err(StrayRow { call: 300, row: 2 }));
    assert_eq!(judge(&[&dropped, &[restore("a", &[1, 2])], &[read("a", &[1, 2])]]), Ok(()));
    assert_eq!(judge(&[&[restore("a", &[3])]]), Err(StrayRow { call: 100, row: 3 }));
}

#[test]
fn locks_that_exclude_each_other_are_caught() {
    let lock = |table, state, mode, txn| format!("1.1\td\t{table}\tNULL\t{state}\tNULL\t{mode}\t{txn}");
    let beside = |other| locks::check(&[lock("a", "ACQUIRED", "EXCL_WRITE", 1), other]);
    assert_eq!(beside(lock("a", "ACQUIRED", "SHARED_READ", 2)).unwrap(), 2);
    assert_eq!(beside(lock("a", "WAITING", "EXCLUSIVE", 2)).unwrap(), 1);
    assert_eq!(beside(lock("a", "ACQUIRED", "EXCLUSIVE", 1)).unwrap(), 2);
    assert_eq!(beside(lock("b", "ACQUIRED", "EXCLUSIVE", 2)).unwrap(), 2);
    for mode in ["SHARED_WRITE", "EXCL_WRITE", "EXCLUSIVE"] {
        let error = beside(lock("a", "ACQUIRED", mode, 2)).unwrap_err();
        assert!(error.to_string().contains("was granted beside"), "{error}");
    }
}
