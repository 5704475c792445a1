//! Strikes a pass of worker and cleaner at each of its storage or metastore calls in turn.
//!
//! Whatever happens, every snapshot keeps its rows, and the next pass finishes the job and leaves no debris.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::disk::Fate;
use crate::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    /// One call fails.
    Error(Fate),
    /// The process is silent from this call on.
    Kill,
    /// The process sleeps until another has done all its work, and then goes on.
    Pause,
}

#[derive(Clone, Copy, Debug)]
enum Seam {
    Storage,
    Metastore,
}

/// Strikes at every call of a job with two steps, and of the cleaning that follows it.
fn sweep(kind: CompactionKind, seam: Seam, blow: Blow) {
    let f = Arc::new(Fixture::new(&[("no_auto_compaction", "true"), ("orc.compress", "NONE")]));
    let victims = settings(&[
        NO_INITIATOR,
        CLEANER,
        ("hive.txn.timeout", "300s"),
        ("hive.compactor.max.num.delta", "2"),
    ]);
    for target in 0.. {
        // An overwrite makes every round start alike.
        f.change("", Change::overwrite([1, 2]));
        f.clean(&[]);
        f.insert_each([3]);
        f.change("", Change::delete(1));
        f.insert_each([4]);
        let rows = f.rows();
        f.request(kind);

        let (shared, calls) = (f.clone(), Arc::new(AtomicUsize::new(0)));
        let counted = calls.clone();
        let hook = move |name: &str, _: &Path| {
            // These are most of the calls, and leave the same directories as the next one.
            if size(matches!(name, "status" | "open" | "read" | "write"), false) {
                return Fate::Works;
            }
            let call = counted.fetch_add(1, Ordering::SeqCst);
            match blow {
                Blow::Error(fate) if call == target => return fate,
                Blow::Kill if call == target => {
                    shared.clock.advance(301 * SECOND);
                    shared.engine.metastore().reap().unwrap();
                }
                Blow::Pause if call == target => {
                    shared.clock.advance(301 * SECOND);
                    shared.pass(&[]);
                }
                _ => {}
            }
            if blow == Blow::Kill && call >= target { Fate::Fails } else { Fate::Works }
        };
        let victim = match seam {
            Seam::Storage => {
                Engine::new(f.engine.root(), Disk::hooked(hook), f.metastore.clone(), f.clock.clone())
            }
            Seam::Metastore => Ok(f.with_store(move |name| hook(name, Path::new("")))),
        };
        victim.map(|engine| Compactor::new(engine, None).pass(None, &victims, &AtomicBool::new(false))).ok();
        // Whatever it could not tell the metastore, the timeout settles.
        f.clock.advance(301 * SECOND);

        let case = format!("{kind} with {blow:?} at {seam:?} call {target}");
        assert_eq!(f.rows(), rows, "{case}");
        // A cleaner that failed has a row of its own.
        let last_job = || f.jobs().into_iter().rfind(|job| !job.ends_with("did not initiate")).unwrap();
        if last_job().ends_with("failed") {
            assert!(matches!(blow, Blow::Error(_)), "{case} counted as a failure");
            assert_mentions(f.reason(), "injected fault");
            f.request(kind);
        }
        f.pass(&[]);
        assert_eq!(f.rows(), rows, "{case}");
        assert_eq!(last_job(), format!("{kind} succeeded"), "{case}");
        assert_eq!(f.ls().len(), if kind == Major { 1 } else { 3 }, "{case}: {:?}", f.ls());
        assert_eq!(f.engine.show_transactions().unwrap(), [], "{case}");
        if calls.load(Ordering::SeqCst) <= target {
            return assert!(target > 20, "{case} was the last");
        }
    }
}

#[test]
fn killed_major_is_finished_by_the_next_pass() {
    sweep(Major, Seam::Storage, Blow::Kill);
}

#[test]
fn killed_minor_is_finished_by_the_next_pass() {
    sweep(Minor, Seam::Storage, Blow::Kill);
}

#[test]
fn paused_worker_or_cleaner_does_no_harm_when_it_wakes() {
    sweep(Major, Seam::Storage, Blow::Pause);
}

#[test]
fn failed_call_is_reported_and_changes_no_row() {
    sweep(Major, Seam::Storage, Blow::Error(Fate::Fails));
}

#[test]
fn call_that_fails_after_taking_effect_changes_no_row() {
    sweep(Minor, Seam::Storage, Blow::Error(Fate::ReplyLost));
}

#[test]
fn fault_at_any_metastore_call_changes_no_row() {
    for blow in [Blow::Error(Fate::Fails), Blow::Error(Fate::ReplyLost), Blow::Pause] {
        sweep(Major, Seam::Metastore, blow);
    }
}
