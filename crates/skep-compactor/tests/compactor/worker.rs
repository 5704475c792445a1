//! What a job writes, and what may happen while it runs.

use std::sync::atomic::Ordering;

use skep_acid::{DeltaWriter, Published, WriteKind, WriteSpec};
use skep_compactor::{RewriteError, RewritePlan, Rewriter, Task};
use skep_core::{BucketId, StatementId, WriteId};
use skep_metastore::PartitionFilter;

use crate::disk::Fate;
use crate::*;

/// Runs the queued jobs in another process, and `action` when the first has begun to write.
fn work_while(f: &Arc<Fixture>, pairs: &[(&str, &str)], action: impl FnOnce(&Fixture) + Send + 'static) {
    let (shared, settings) = (f.clone(), settings(&[pairs, &[NO_INITIATOR]].concat()));
    let worker = Compactor::new(f.process(Disk::before("create", move || action(&shared))), None);
    let report = worker.pass(None, &settings, &AtomicBool::new(false)).unwrap();
    assert!(report.errors.is_empty(), "{:?}", report.errors);
}

fn with_three_deltas() -> Arc<Fixture> {
    let f = Fixture::new(&[]);
    f.insert_each(1..=3);
    Arc::new(f)
}

#[test]
fn minor_makes_one_delta_and_one_delete_delta_and_major_makes_a_base() {
    let f = with_three_deltas();
    f.change("", Change::delete(2));
    let rows = f.rows();
    for (kind, dirs) in [(Minor, &["delete_delta_1_4_v", "delta_1_4_v"][..]), (Major, &["base_4_v"])] {
        f.compact(kind);
        f.clean(&[]);
        assert_eq!(f.ls(), dirs);
        assert_eq!(f.rows(), rows);
    }
    f.compact(Major);
    assert_eq!(f.jobs(), ["MINOR succeeded", "MAJOR succeeded", "MAJOR refused"]);
    assert_eq!(f.reason(), "nothing to compact");
}

#[test]
fn output_goes_to_the_owner_of_the_input_if_this_process_may_give_it() {
    use skep_core::storage::{LocalStorage, Owner, Storage};
    let (f, theirs) = (with_three_deltas(), Owner { user: 4242, group: 4243 });
    f.request(Major);
    let worker = Compactor::new(f.process(Disk::with_deltas_of(theirs)), None);
    worker.pass(None, &settings(&[NO_INITIATOR]), &AtomicBool::new(false)).unwrap();
    let owner = |path: PathBuf| LocalStorage.status(&path).unwrap().unwrap().owner;
    let (base, own) = (f.dir().join(&LocalStorage.list(&f.dir()).unwrap()[0].name), owner(f.dir()));
    assert_mentions(base.display(), "base_");
    let expected = if own.user == 0 { theirs } else { own };
    assert_eq!([owner(base.join("bucket_00000")), owner(base)], [expected; 2]);
}

#[test]
fn job_stops_below_the_lowest_open_write_and_leaves_out_aborted_ones() {
    let f = Fixture::new(&[]);
    f.insert_each([1]);
    let _paused = f.paused_writer("", 2);
    f.insert_each([3]);
    let mut open = f.begin();
    write(&mut open, &f.table, "", Change::insert([4]));
    f.insert_each([5]);
    f.compact(Major);
    f.compact(Major);
    assert_mentions(f.reason(), "write id 4, which is still open");
    open.commit().unwrap();
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_3_v", "delta_4", "delta_5"]);
    assert_eq!(f.values(), [1, 3, 4, 5]);
}

#[test]
fn delete_made_during_a_compaction_is_honoured_after_it() {
    for kind in [Minor, Major] {
        let f = with_three_deltas();
        let mut straddling = f.begin();
        write(&mut straddling, &f.table, "", Change::delete(1));
        f.request(kind);
        work_while(&f, &[], |f| f.change("", Change::delete(2)));
        straddling.commit().unwrap();
        f.clean(&[]);
        assert_eq!((f.jobs(), f.values()), (vec![format!("{kind} succeeded")], vec![3]));
    }
}

#[test]
fn running_job_has_hives_name_and_a_second_one_waits_for_it() {
    let f = Arc::new(Fixture::partitioned());
    f.change("p=1", Change::insert([1]));
    let first = f.request(Major)[0].id;
    assert_eq!(f.reason(), "waiting for a worker of pool 'default', in skep compact or skep serve");
    work_while(&f, &[], move |f| {
        let row = f.compactor.show().unwrap().remove(0).values().map(Option::unwrap_or_default);
        assert_eq!(row[1..6], ["default", "t", "p=1", "MAJOR", "working"]);
        assert_eq!(row[11], format!("{}-compactor-default.t.p=1", f.engine.host()));
        f.request(Minor);
        assert_eq!(f.work(&[]), []);
        assert_eq!(f.reason(), format!("waiting for compaction {first} of the same partition"));
    });
    assert_eq!(f.jobs(), ["MAJOR ready for cleaning", "MINOR initiated"]);
    assert_eq!(f.compactor.show().unwrap()[0].reason.as_deref(), Some("waiting for the cleaner"));
}

#[test]
fn worker_serves_only_its_own_queue() {
    let f = with_three_deltas();
    let request = Request { pool: Some("night".into()), ..Request::new(Major) };
    f.compactor.request(&f.table, &request, &settings(&[])).unwrap();
    assert_eq!(f.work(&[]), []);
    assert_mentions(f.reason(), "pool 'night'");
    f.request(Minor);
    f.work(&[("hive.compactor.job.queue", "night")]);
    assert_eq!(f.jobs(), ["MAJOR ready for cleaning", "MINOR initiated"]);
}

#[test]
fn number_of_workers_bounds_the_jobs_that_run_at_once() {
    let f = Arc::new(Fixture::partitioned());
    (1..=4).for_each(|id| f.change(&format!("p={id}"), Change::insert([id])));
    f.request(Major);
    let (shared, pair) = (f.clone(), std::sync::Barrier::new(2));
    let running = Arc::new(parking_lot::Mutex::new(BTreeSet::new()));
    let seen = running.clone();
    let disk = Disk::hooked(move |call, _| {
        if call == "rename" {
            pair.wait();
            seen.lock().insert(shared.jobs().iter().filter(|job| job.ends_with("working")).count());
            pair.wait();
        }
        Fate::Works
    });
    let two = settings(&[NO_INITIATOR, ("hive.compactor.worker.threads", "2")]);
    Compactor::new(f.process(disk), None).pass(None, &two, &AtomicBool::new(false)).unwrap();
    assert_eq!(*running.lock(), [2].into());
    assert_eq!(f.jobs(), ["MAJOR ready for cleaning"; 4]);
}

#[test]
fn job_past_the_worker_timeout_fails_and_is_queued_again() {
    let f = with_three_deltas();
    f.request(Major);
    work_while(&f, &[], |f| f.clock.advance(DAY + SECOND));
    assert_eq!(f.jobs(), ["MAJOR failed", "MAJOR initiated"]);
    assert_mentions(f.compactor.show().unwrap()[0].reason.as_ref().unwrap(), "worker.timeout");
    assert_eq!(f.ls(), ["delta_1", "delta_2", "delta_3"]);
    work_while(&f, &[], |f| f.clock.advance(DAY));
    assert_eq!(f.jobs(), ["MAJOR failed", "MAJOR ready for cleaning"]);
}

#[test]
fn aborted_job_cannot_commit_and_an_ended_one_cannot_be_aborted() {
    let f = with_three_deltas();
    let job = f.request(Major)[0].id;
    work_while(&f, &[], move |f| f.compactor.abort(job).unwrap());
    assert_eq!(f.jobs(), ["MAJOR aborted"]);
    assert_eq!(f.ls(), ["delta_1", "delta_2", "delta_3"]);
    assert_mentions(f.compactor.abort(job).unwrap_err(), "in state 'aborted'");
}

#[test]
fn exclusive_lock_cancels_a_job_which_is_no_failure() {
    let f = with_three_deltas();
    f.request(Major);
    work_while(&f, &[], |f| {
        _ = f.run(|txn| txn.rename_table(&f.table, &TableName::new("default", "u")).unwrap())
    });
    assert_eq!(f.jobs(), ["MAJOR initiated"]);
    f.pass(&[]);
    assert_eq!(f.jobs(), ["MAJOR succeeded"]);
    assert_eq!(f.ls(), ["base_3_v"]);
}

#[test]
fn cancelled_pass_leaves_its_job_queued() {
    let (f, cancel) = (with_three_deltas(), Arc::new(AtomicBool::new(false)));
    f.request(Major);
    let flag = cancel.clone();
    let disk = Disk::before("create_dir", move || flag.store(true, Ordering::Relaxed));
    Compactor::new(f.process(disk), None).pass(None, &settings(&[]), &cancel).unwrap();
    assert_eq!(f.jobs(), ["MAJOR initiated"]);
    assert_eq!(f.ls(), ["delta_1", "delta_2", "delta_3"]);
}

#[test]
fn too_many_deltas_are_first_merged_in_runs() {
    let f = Fixture::new(&[]);
    f.insert_each(1..=7);
    let rows = f.rows();
    f.request(Major);
    f.work(&[("hive.compactor.max.num.delta", "3")]);
    let made: Vec<_> = f.ls().into_iter().filter(|name| name.ends_with("_v")).collect();
    assert_eq!(made, ["base_7_v", "delta_1_3_v", "delta_4_6_v"]);
    f.clean(&[]);
    assert_eq!((f.ls(), f.rows()), (vec!["base_7_v".into()], rows));
}

#[test]
fn more_deltas_than_a_job_may_take_compact_with_few_files_open() {
    let mut f = Fixture::empty();
    let dir = f.engine.root().join("many");
    let deltas = size(520, 5000);
    for id in 1..=deltas {
        let mut spec = WriteSpec::delta(&dir, &f.table.fields(), WriteId(id.into()), StatementId(0));
        spec.properties.set("orc.compress", "NONE");
        let writer = DeltaWriter::new(f.engine.storage().clone(), spec).unwrap();
        writer.insert(&rows::batch(&[id]), BucketId(0)).unwrap();
        writer.publish().unwrap();
    }
    f.adopt(&dir, None);
    f.request(Major);
    let disk = Disk::plain();
    Compactor::new(f.process(disk.clone()), None)
        .pass(None, &settings(&[]), &AtomicBool::new(false))
        .unwrap();
    assert_eq!((f.ls(), f.values()), (vec![format!("base_{deltas}_v")], Vec::from_iter(1..=deltas)));
    assert!((1..64).contains(&disk.most_open_files()), "{}", disk.most_open_files());
}

#[test]
fn request_names_what_is_wrong_with_it() {
    let f = Fixture::partitioned();
    f.change("p=1", Change::insert([1]));
    let refuses = |request: Request, part| {
        assert_mentions(f.compactor.request(&f.table, &request, &settings(&[])).unwrap_err(), part);
    };
    let partitions = PartitionFilter::Names(vec!["p=2".into()]);
    refuses(Request { partitions, ..Request::new(Major) }, "partition p=2 of default.t does not exist");
    refuses(Request { order_by: Some("id".into()), ..Request::new(Minor) }, "ORDER BY applies only");
    refuses(Request::new(Major).clustered_into(2), "CLUSTERED INTO applies only");
    refuses(Request::new(Rebalance).clustered_into(0), "from 1 to 4096");
    assert_eq!(f.jobs(), NONE);
}

#[test]
fn waiting_runs_the_job_here_and_returns_its_error() {
    let (f, never) = (with_three_deltas(), AtomicBool::new(false));
    let failure = f.compactor.wait(&f.request(Rebalance), &settings(&[]), &never).unwrap_err();
    assert!(matches!(failure, Error::JobFailed { state: JobState::Failed, .. }));
    assert_mentions(failure, "no query engine");
    f.compactor.wait(&f.request(Major), &settings(&[NO_WORKER]), &never).unwrap();
    assert_eq!(f.ls(), ["base_3_v"]);
}

/// Rebalances as the query engine would, with the rows in descending order.
#[derive(Debug)]
struct Reverser(Engine);

impl Rewriter for Reverser {
    fn rewrite(
        &self,
        plan: &RewritePlan,
        dir: &std::path::Path,
        _: &(dyn Fn() -> bool + Sync),
    ) -> Result<Published, RewriteError> {
        let Task::Rebalance { write_id, .. } = plan.task else { panic!("{:?}", plan.task) };
        assert_eq!(plan.buckets(), Some(1));
        let mut ids = values(&rows::scan(self.0.storage(), &plan.dir, &plan.snapshot));
        ids.reverse();
        let spec = WriteSpec::delta(dir, &plan.table.fields(), write_id, StatementId(0));
        let writer = DeltaWriter::new(self.0.storage().clone(), WriteSpec { kind: WriteKind::Base, ..spec })?;
        writer.insert(&rows::batch(&ids), BucketId(0))?;
        Ok(writer.publish()?)
    }
}

#[test]
fn rebalancing_waits_for_writers_and_conflicts_as_an_overwrite_does() {
    let f = with_three_deltas();
    let compactor = Compactor::new(f.engine.clone(), Some(Arc::new(Reverser(f.engine.clone()))));
    let jobs =
        compactor.request(&f.table, &Request::new(Rebalance).clustered_into(1), &settings(&[])).unwrap();
    let (mut writer, mut late) = (f.begin(), f.begin());
    write(&mut writer, &f.table, "", Change::insert([4]));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| compactor.wait(&jobs, &settings(&[]), &AtomicBool::new(false)).unwrap());
        while f.reason() != format!("waiting for the SHARED_WRITE lock of txn {}", writer.id()) {
            assert!(!waiting.is_finished());
            std::thread::sleep(SECOND / 200);
        }
        writer.commit().unwrap();
    });
    write(&mut late, &f.table, "", Change::delete(1));
    assert!(late.commit().unwrap_err().is_write_conflict());
    f.clean(&[]);
    assert_eq!((f.ls(), f.values()), (vec!["base_5".into()], vec![1, 2, 3, 4]));
    assert_eq!(f.rows()[0].row_id, (5, 1 << 29, 3));
}
