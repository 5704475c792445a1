//! Every interleaving of a few statements and cleaners, on a model of two table names and their directories.
//!
//! A step is one metastore call or one visit to storage. A transaction may time out between two steps, which frees its
//! locks, and its owner then goes on regardless as a *ghost*. Storage is an object store: a ghost can publish into a
//! directory that is gone, and two deltas of one name are one delta with the rows of both.
//!
//! Which locks go together is the product's own rule. The rest restates `skep_txn::removal`, its `placement`, and the
//! metastore's `paths` and `reservations`. A dropped table expires at once, which is the worst case.

mod state;
mod steps;

use stateright::{Checker, HasDiscoveries, Model, Property};

use self::state::{Name, Role, Role::*, Warehouse};
use self::steps::Step;

/// A rule of the protocol that is left out, to show that the checker can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    /// After its commit, a drop removes whatever is at the table's path.
    DropRemovesByName,
    /// After its commit, a rename moves whatever is at the table's path.
    RenameMovesByName,
    /// A path is free as soon as its files are gone, whoever may still wake there.
    GhostsDoNotContestPaths,
    /// A table at a contested `LOCATION` starts its write ids at 1.
    WriteIdsRestart,
    /// A new table trusts that its directory is still empty once it has claimed it.
    DirectoryIsCheckedOnce,
    CleanerSkipsLeaseCheck,
    CleanerIgnoresReaders,
    DefinitionsDoNotConflictWithWrites,
    WritesDoNotConflictWithDefinitions,
    LocksDoNotWait,
}

struct Catalog {
    cast: &'static [Role],
    /// How many transactions may time out.
    timeouts: usize,
    flaw: Option<Flaw>,
}

const KEPT: &str = "a table has every row that its commits left";
const OWN: &str = "a table has no other row";
const READERS: &str = "a reader gets its snapshot's rows, or an error if it has lapsed";
const LOCKS: &str = "a statement that locks before its snapshot never loses a conflict";
const SUCCESSOR: &str = "a table takes the path of one that is forgotten";

impl Model for Catalog {
    type State = Warehouse;
    type Action = Step;

    fn init_states(&self) -> Vec<Warehouse> {
        vec![Warehouse::new(self.cast, self.timeouts)]
    }

    fn actions(&self, warehouse: &Warehouse, steps: &mut Vec<Step>) {
        steps.extend(warehouse.steps(self.flaw));
    }

    fn next_state(&self, warehouse: &Warehouse, step: Step) -> Option<Warehouse> {
        let mut next = warehouse.clone();
        next.take(step, self.flaw);
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![
            Property::always(KEPT, |_, warehouse: &Warehouse| {
                Name::ALL
                    .iter()
                    .all(|name| warehouse.rows_due(*name).is_subset(&warehouse.latest_rows(*name)))
            }),
            Property::always(OWN, |_, warehouse: &Warehouse| {
                Name::ALL
                    .iter()
                    .all(|name| warehouse.latest_rows(*name).is_subset(&warehouse.rows_due(*name)))
            }),
            Property::always(READERS, |_, warehouse: &Warehouse| !warehouse.misread),
            Property::always(LOCKS, |_, warehouse: &Warehouse| !warehouse.lost_under_lock),
        ];
        // A protocol that never used a path again would keep the others too easily.
        if self.cast.contains(&Create) && self.cast.contains(&Cleaner) {
            properties
                .push(Property::sometimes(SUCCESSOR, |_, warehouse: &Warehouse| warehouse.reuses_a_path()));
        }
        properties
    }
}

#[test]
fn ddl_keeps_its_invariants() {
    let casts: &[&[Role]] = &[
        &[Insert, Drop, Cleaner, Create, Insert],
        &[Insert, Drop, Cleaner, CreateAtLocation, Insert],
        &[Drop, Cleaner, Cleaner, Create],
        &[Drop, Cleaner, Cleaner, CreateAtLocation],
        &[Insert, Rename, Create],
        &[Reader, Replace, Cleaner],
        &[Insert, ReplaceInBlock, Cleaner],
        &[InsertInBlock, Replace, Cleaner],
        &[Insert, Replace, Replace],
        &[Drop, Undrop, Cleaner, Create],
    ];
    let timeouts = if std::env::var_os("SKEP_TEST_FULL").is_some() { 5 } else { 1 };
    for cast in casts {
        let checker = Catalog { cast, timeouts, flaw: None }.checker().spawn_bfs().join();
        println!("{cast:?}: {} states", checker.unique_state_count());
        checker.assert_properties();
    }
}

#[test]
fn each_flaw_of_ddl_breaks_its_invariant() {
    let flaws: &[(_, &[Role], _)] = &[
        (Flaw::DropRemovesByName, &[Drop, Create], KEPT),
        (Flaw::RenameMovesByName, &[Rename, Create], OWN),
        (Flaw::GhostsDoNotContestPaths, &[Drop, Cleaner, Cleaner, Create], KEPT),
        (Flaw::GhostsDoNotContestPaths, &[Insert, Drop, Cleaner, Create, Insert], OWN),
        (Flaw::WriteIdsRestart, &[Drop, Cleaner, Cleaner, CreateAtLocation], KEPT),
        (Flaw::DirectoryIsCheckedOnce, &[Insert, Drop, Cleaner, CreateAtLocation, Insert], OWN),
        (Flaw::CleanerSkipsLeaseCheck, &[Drop, Cleaner, Cleaner, CreateAtLocation], KEPT),
        (Flaw::CleanerIgnoresReaders, &[Reader, Replace, Cleaner], READERS),
        (Flaw::DefinitionsDoNotConflictWithWrites, &[Insert, ReplaceInBlock], KEPT),
        (Flaw::WritesDoNotConflictWithDefinitions, &[InsertInBlock, Replace], KEPT),
        (Flaw::LocksDoNotWait, &[Insert, Replace], LOCKS),
    ];
    for &(flaw, cast, invariant) in flaws {
        let until = HasDiscoveries::AnyOf([invariant].into());
        let model = Catalog { cast, timeouts: 1, flaw: Some(flaw) };
        let checker = model.checker().finish_when(until).spawn_bfs().join();
        println!("{flaw:?}: {:?}", checker.assert_any_discovery(invariant).into_actions());
    }
}
