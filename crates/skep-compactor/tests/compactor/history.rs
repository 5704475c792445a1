//! What history keeps, what it costs, and when it goes.

use skep_core::CommitSeq;
use skep_metastore::PartitionFilter;

use crate::cleaner::{first_version, read_as_of};
use crate::*;

fn as_of(f: &Fixture, version: CommitSeq) -> skep_txn::Result<Vec<i32>> {
    read_as_of(f, &f.begin(), version)
}

fn nth(f: &Fixture, commit: usize) -> CommitSeq {
    f.engine.extension("history").unwrap().history(f.table.id).unwrap()[commit].version
}

#[test]
fn append_only_table_keeps_every_version_in_its_base_alone() {
    let f = Fixture::new(&[A_DAY_OF_HISTORY]);
    f.insert_each(1..=3);
    f.compact(Major);
    f.clean(&[]);
    assert_eq!((f.ls(), f.jobs()), (vec!["base_3_v".into()], vec!["MAJOR succeeded".into()]));
    assert_eq!([0, 1].map(|commit| as_of(&f, nth(&f, commit)).unwrap()), [vec![1], vec![1, 2]]);
}

#[test]
fn major_compaction_keeps_only_the_rows_that_it_drops_and_only_until_they_expire() {
    let f = Fixture::new(&[("skep.history.retention", "7d")]);
    f.change("", Change::insert(1..=3));
    for id in [1, 2] {
        f.change("", Change::delete(id));
        f.compact(Major);
        f.clean(&[]);
        f.clock.advance(DAY);
    }
    let history = [
        "_history_delete_delta_0_2_v",
        "_history_delete_delta_0_3_v",
        "_history_delta_0_2_v",
        "_history_delta_0_3_v",
    ];
    assert_eq!(f.ls(), [&history[..], &["base_3_v"]].concat());
    f.clock.advance(5 * DAY - SECOND);
    f.clean(&[]);
    assert_eq!(as_of(&f, nth(&f, 0)).unwrap(), [1, 2, 3]);

    f.clock.advance(SECOND);
    f.clean(&[]);
    assert_eq!(f.ls(), [history[1], history[3], "base_3_v"]);
    assert_mentions(as_of(&f, nth(&f, 0)).unwrap_err(), "no longer available");
    assert_eq!(as_of(&f, nth(&f, 1)).unwrap(), [2, 3]);
    f.clock.advance(DAY);
    f.clean(&[]);
    assert_eq!(
        (f.ls(), f.engine.extension("cleaning").unwrap().backlog().unwrap()),
        (vec!["base_3_v".into()], vec![])
    );
}

#[test]
fn base_with_no_history_keeps_its_inputs_through_later_compactions() {
    let f = Fixture::new(&[A_DAY_OF_HISTORY]);
    f.insert_each([1]);
    f.change("", Change::delete(1));
    let mut lossy = Request::new(Major);
    lossy.properties.set("skep.history.retention", "0s");
    f.compactor.request(&f.table, &lossy, &settings(&[])).unwrap();
    f.work(&[]);
    f.insert_each([2]);
    f.compact(Major);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_3_v", "delete_delta_2", "delta_1"]);
    assert_eq!([0, 1, 2].map(|commit| as_of(&f, nth(&f, commit)).unwrap()), [vec![1], vec![], vec![2]]);
    f.clock.advance(DAY);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_3_v"]);
}

#[test]
fn overwritten_generation_stays_in_place_until_it_expires() {
    let f = Fixture::new(&[A_DAY_OF_HISTORY]);
    f.insert_each(1..=2);
    f.change("", Change::overwrite([3]));
    f.insert_each([4]);
    f.compact(Major);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_4_v", "delta_1", "delta_2"]);
    assert_eq!([1, 2].map(|commit| as_of(&f, nth(&f, commit)).unwrap()), [vec![1, 2], vec![3]]);
    f.clock.advance(DAY);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_4_v"]);
}

#[test]
fn lost_history_is_an_error_and_never_fewer_rows() {
    for lost in ["_history_delta_", "_history_delete_delta_", "base_"] {
        let f = Fixture::new(&[A_DAY_OF_HISTORY]);
        f.change("", Change::insert(1..=2));
        f.change("", Change::delete(1));
        f.compact(Major);
        f.clean(&[]);
        let entry =
            f.engine.entries(&f.dir()).unwrap().into_iter().find(|entry| entry.name.starts_with(lost));
        std::fs::remove_dir_all(f.dir().join(entry.unwrap().name)).unwrap();
        let txn = f.begin();
        let snapshot =
            txn.past(&f.table, skep_metastore::AsOf::Version(first_version(&f))).unwrap().view.into();
        let layout = skep_acid::Layout::read(&**f.engine.storage(), &f.dir(), &snapshot).unwrap();
        let verified = f.engine.verify_files(&f.table, &f.table.new_partition(""), &snapshot, &layout);
        assert_mentions(verified.unwrap_err(), lost);
    }
}

#[test]
fn dropped_partition_keeps_its_directory_until_it_expires() {
    let f = Fixture::partitioned_with(&[A_DAY_OF_HISTORY]);
    f.change("p=1", Change::insert([1]));
    f.run(|txn| txn.drop_partitions(&f.table, &["p=1".into()], Default::default()).unwrap());
    f.clean(&[]);
    assert_eq!(f.ls_in("p=1"), ["base_2", "delta_1"]);
    f.clock.advance(DAY);
    f.clean(&[]);
    assert_eq!(f.ls(), NONE);
    let store = f.engine.extension("cleaning").unwrap();
    assert_eq!(store.dropped_partitions(f.table.id, &PartitionFilter::All).unwrap(), []);
    f.change("p=1", Change::insert([2]));
    assert_eq!(values(&f.run(|txn| read(txn, &f.table, "p=1"))), [2]);
}

#[test]
fn dropped_table_goes_once_it_has_expired_and_its_last_reader_has_ended() {
    let f = Fixture::new(&[A_DAY_OF_HISTORY]);
    f.insert_each([1]);
    let mut reader = f.begin();
    f.run(|txn| txn.drop_table(&f.table, Retain::History).unwrap());
    f.clock.advance(DAY);
    f.clean(&[]);
    assert_eq!(values(&read(&mut reader, &f.table, "")), [1]);
    reader.commit().unwrap();
    f.clean(&[]);
    assert!(!f.dir().exists());
    assert_eq!(f.engine.dropped_tables().unwrap(), []);
}

#[test]
fn directory_that_cannot_be_removed_holds_up_only_its_own_table_and_is_shown() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=2);
    let stuck = f.run(|txn| {
        let table = Table { name: TableName::new("default", "stuck"), ..definition(&[]) };
        let table = txn.create_table(table, NewRows::None).unwrap();
        write(txn, &table, "", Change::insert([1]));
        table
    });
    let stuck = f.engine.metastore().table_by_id(stuck.id).unwrap().unwrap();
    f.run(|txn| txn.drop_table(&stuck, Retain::History).unwrap());
    f.request(Major);
    let disk =
        Disk::hooked(|call, path| match call == "remove" && path.to_string_lossy().contains("stuck") {
            true => disk::Fate::Fails,
            false => disk::Fate::Works,
        });
    let report =
        Compactor::new(f.process(disk), None).pass(None, &settings(&[]), &AtomicBool::new(false)).unwrap();
    assert_eq!((f.ls(), report.errors.len()), (vec!["base_2_v".into()], 1));
    assert_mentions(f.reason(), "the cleaner failed: cannot remove");
    f.clean(&[]);
    assert_eq!(f.jobs(), ["MAJOR succeeded"]);
}
