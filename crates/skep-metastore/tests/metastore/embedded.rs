use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::*;

fn embedded(dir: &Path) -> Result<SqlMetastore> {
    SqlMetastore::open_embedded(dir, Arc::<TestClock>::default())
}

#[test]
fn killed_holder_is_noticed_with_no_timeout() {
    // The test runs itself again, as the process to be killed.
    if let Some(dir) = std::env::var_os("SKEP_TEST_HOLDER") {
        let store = embedded(dir.as_ref()).unwrap();
        assert!(is_granted(ask(&store, open(&store), "t", LockMode::Exclusive)));
        println!("holding");
        std::io::stdin().lines().for_each(drop);
        return;
    }
    let dir = TempDir::new().unwrap();
    let mut holder = Command::new(std::env::current_exe().unwrap())
        .args(["killed_holder_is_noticed_with_no_timeout", "--nocapture"])
        .env("SKEP_TEST_HOLDER", dir.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(
        BufReader::new(holder.stdout.take().unwrap()).lines().any(|line| line.unwrap().ends_with("holding"))
    );

    let store = embedded(dir.path()).unwrap();
    let txn = open(&store);
    let (lock, _) = waiting(ask(&store, txn, "t", LockMode::SharedRead));
    assert_eq!(store.reap().unwrap(), []);
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(is_granted(store.check_lock(txn, lock)));
    store.reap().unwrap();
    assert_eq!(std::fs::read_dir(dir.path().join("_metastore/owners")).unwrap().count(), 1);
}

#[test]
fn newer_schema_is_refused() {
    let dir = TempDir::new().unwrap();
    embedded(dir.path()).unwrap();
    let database = rusqlite::Connection::open(dir.path().join("_metastore/metastore.db")).unwrap();
    database.pragma_update(None, "user_version", 999).unwrap();
    assert!(matches!(embedded(dir.path()), Err(Error::NewerSchema { found: 999, .. })));
}

#[test]
fn file_that_is_no_database_is_named_in_the_error() {
    let dir = TempDir::new().unwrap();
    std::fs::create_dir(dir.path().join("_metastore")).unwrap();
    std::fs::write(dir.path().join("_metastore/metastore.db"), [b'x'; 4096]).unwrap();
    assert!(embedded(dir.path()).unwrap_err().to_string().ends_with("metastore.db: file is not a database"));
}

#[test]
fn log_stays_short_over_many_short_processes() {
    let dir = TempDir::new().unwrap();
    for _ in 0..300 {
        let store = embedded(dir.path()).unwrap();
        store.commit(begin(&store), &Commit::default()).unwrap();
    }
    let size = std::fs::metadata(dir.path().join("_metastore/metastore.db-wal")).unwrap().len();
    assert!(size < 1 << 21, "{size}");
}

#[test]
fn two_machines_take_turns_and_never_share() {
    let dir = TempDir::new().unwrap();
    drop(embedded(dir.path()).unwrap());
    let other_machine = std::fs::File::create(dir.path().join("_metastore/machines/another-boot")).unwrap();
    other_machine.lock_shared().unwrap();
    assert!(matches!(embedded(dir.path()), Err(Error::InUseElsewhere(_))));
    other_machine.unlock().unwrap();
    std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| embedded(dir.path()).unwrap())));
    assert_eq!(std::fs::read_dir(dir.path().join("_metastore/machines")).unwrap().count(), 1);
}
