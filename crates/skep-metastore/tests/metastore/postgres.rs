//! What only PostgreSQL does. Besides `SKEP_TEST_POSTGRES`, two of these need `SKEP_TEST_POSTGRES_CA`, the
//! file of the authority behind the server's certificate, and `SKEP_TEST_POSTGRES_RESTART`, a shell command
//! that restarts the server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Duration;

use skep_core::{Clock, SystemClock};
use tokio_postgres::config::Host;

use crate::backend::{Postgres, execute, required};
use crate::*;

const LOSE_REQUEST: u8 = 1;
const LOSE_REPLY: u8 = 2;

/// Relays connections to the server, and cuts one at its next `COMMIT` when `fault` says so. A client's bytes wait
/// for `on_request`.
fn relay(url: &str, fault: Arc<AtomicU8>, on_request: impl Fn() + Clone + Send + 'static) -> String {
    let config: tokio_postgres::Config = url.parse().unwrap();
    let Host::Tcp(host) = config.get_hosts()[0].clone() else { panic!("SKEP_TEST_POSTGRES must use TCP") };
    let (port, listener) = (config.get_ports()[0], TcpListener::bind("127.0.0.1:0").unwrap());
    let (user, database) = (config.get_user().unwrap(), config.get_dbname().unwrap());
    let password = String::from_utf8_lossy(config.get_password().unwrap_or_default());
    let url =
        format!("postgres://{user}:{password}@{}/{database}?sslmode=disable", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, fault) = (TcpStream::connect((&*host, port)).unwrap(), fault.clone());
            let (mut replies, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            back.set_nodelay(true).unwrap();
            let is_cut = Arc::new(AtomicBool::new(false));
            let is_muted = is_cut.clone();
            std::thread::spawn(move || {
                let mut buffer = [0; 1 << 16];
                while let Ok(length @ 1..) = replies.read(&mut buffer) {
                    if !is_muted.load(Ordering::SeqCst) {
                        back.write_all(&buffer[..length])?;
                    }
                }
                // The client hears of a cut once the server is done, so its next try cannot overtake the lost one.
                back.shutdown(Shutdown::Both)
            });
            let on_request = on_request.clone();
            std::thread::spawn(move || {
                let mut buffer = [0; 1 << 16];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    on_request();
                    let is_commit = buffer[..length].ends_with(b"COMMIT\0");
                    let fault = if is_commit { fault.swap(0, Ordering::SeqCst) } else { 0 };
                    is_cut.store(fault != 0, Ordering::SeqCst);
                    if fault != LOSE_REQUEST {
                        server.write_all(&buffer[..length]).unwrap();
                    }
                    if fault != 0 {
                        break;
                    }
                }
                server.shutdown(Shutdown::Write)
            });
        }
    });
    url
}

#[test]
#[ignore = "needs PostgreSQL"]
fn commit_takes_effect_once_whether_its_request_or_its_reply_is_lost() {
    let _server = SERVER.read();
    let (postgres, fault) = (Postgres::create(), Arc::new(AtomicU8::new(0)));
    let store = &SqlMetastore::open_postgres(&relay(&postgres.url, fault.clone(), || ()), None).unwrap();
    let table = create(store, "t");
    for (lost, count) in [LOSE_REQUEST, LOSE_REPLY].into_iter().zip(1..) {
        let txn = begin(store);
        fault.store(lost, Ordering::SeqCst);
        assert_eq!(store.allocate_write_id(txn, table.id).unwrap().0, count);
        assert_eq!(fault.swap(lost, Ordering::SeqCst), 0);
        let commit = Commit { tables: [(table.id, TableWrite::default())].into(), ..Commit::default() };
        let version = store.commit(txn, &commit).unwrap();
        assert_eq!(fault.load(Ordering::SeqCst), 0);
        let history = store.history(table.id).unwrap();
        assert_eq!((history.len() as i64, history.last().map(|row| row.version)), (count, version));
    }
}

/// Starts a statement that writes `table`, unless that cannot be done at once.
fn start_insert(store: &SqlMetastore, table: &Table) -> Option<Started> {
    let txn = NewTxn {
        kind: TxnKind::Statement,
        user: "ada".into(),
        host: "here".into(),
        timeout: Duration::from_secs(300),
    };
    let object = LockObject::table(&table.name);
    let lock = Lock { object, mode: LockMode::SharedWrite, scope: LockScope::Subtree, purpose: None };
    let locks = LockRequest { locks: vec![lock], ..LockRequest::default() };
    store
        .start(&Start { txn: &txn, locks: &locks, tables: &[table.id], reads: &[], writes: Some(table) })
        .unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_start_whose_reply_is_lost_leaves_no_transaction() {
    let _server = SERVER.read();
    let postgres = Postgres::create();
    let fault = Arc::new(AtomicU8::new(0));
    let store = &SqlMetastore::open_postgres(&relay(&postgres.url, fault.clone(), || ()), None).unwrap();
    let table = create(store, "t");
    fault.store(LOSE_REPLY, Ordering::SeqCst);
    assert!(start_insert(store, &table).is_none());
    assert_eq!((store.transactions().unwrap(), store.locks().unwrap()), (vec![], vec![]));
    fault.store(LOSE_REQUEST, Ordering::SeqCst);
    assert!(start_insert(store, &table).is_some());
    assert_eq!(store.transactions().unwrap().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_insert_takes_two_requests_and_holds_nothing_between_them() {
    let _server = SERVER.read();
    let postgres = Postgres::create();
    let table = create(&SqlMetastore::open_postgres(&postgres.url, None).unwrap(), "t");
    let requests = Arc::new(AtomicU8::new(0));
    let url = postgres.url.clone();
    let counted = requests.clone();
    let relayed = relay(&postgres.url, Arc::default(), move || {
        counted.fetch_add(1, Ordering::SeqCst);
        execute(&url, "SELECT FROM skep.counter FOR UPDATE NOWAIT");
    });
    let store = &SqlMetastore::open_postgres(&relayed, None).unwrap();
    requests.store(0, Ordering::SeqCst);
    let txn = start_insert(store, &table).unwrap().id;
    let commit = Commit { tables: [(table.id, TableWrite::default())].into(), ..Commit::default() };
    store.commit(txn, &commit).unwrap().unwrap();
    assert_eq!(requests.load(Ordering::SeqCst), 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn locks_and_open_transactions_survive_a_restart() {
    let _server = SERVER.write();
    let postgres = Postgres::create();
    let store = &SqlMetastore::open_postgres(&postgres.url, None).unwrap();
    let (table, holder) = (create(store, "t"), open(store));
    assert!(is_granted(ask(store, holder, "t", LockMode::ExclWrite)));
    let write_id = store.allocate_write_id(holder, table.id).unwrap();

    let restart =
        std::process::Command::new("sh").args(["-c", &required("SKEP_TEST_POSTGRES_RESTART")]).status();
    assert!(restart.unwrap().success());
    assert_eq!(waiting(ask(store, open(store), "t", LockMode::ExclWrite)).1, holder);
    store.commit(holder, &Commit::default()).unwrap();
    assert!(store.latest_view(table.id).unwrap().write_ids.is_valid(write_id));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_checks_the_server_when_asked_to() {
    let _server = SERVER.read();
    let postgres = Postgres::create();
    let open = |options: &str| SqlMetastore::open_postgres(&format!("{}&{options}", postgres.url), None);
    open("sslmode=require").unwrap();
    open(&format!("sslmode=verify-full&sslrootcert={}", required("SKEP_TEST_POSTGRES_CA"))).unwrap();
    let unknown_issuer = open("sslmode=verify-full").unwrap_err().to_string();
    assert!(unknown_issuer.contains("certificate"), "{unknown_issuer}");
    assert!(matches!(open("sslrootcert=missing.pem"), Err(Error::Certificates { .. })));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn time_comes_from_the_database_and_a_newer_schema_is_refused() {
    let _server = SERVER.read();
    let postgres = Postgres::create();
    let now = SqlMetastore::open_postgres(&postgres.url, None).unwrap().now().unwrap();
    assert!((now.0 - SystemClock.now().0).abs() < 3_600_000, "{now:?}");
    execute(&postgres.url, "UPDATE skep.schema_version SET version = 999");
    assert!(matches!(
        SqlMetastore::open_postgres(&postgres.url, None),
        Err(Error::NewerSchema { found: 999, .. })
    ));
}

/// A read-only session stands for a demoted primary: both answer a write with SQLSTATE 25006.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_turns_read_only_is_left() {
    let _server = SERVER.read();
    let postgres = Postgres::create();
    let store = &SqlMetastore::open_postgres(&postgres.url, None).unwrap();
    // The session that makes the next change becomes read-only for good. A new one is not.
    execute(
        &postgres.url,
        "CREATE FUNCTION skep.demote() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN SET default_transaction_read_only = on; RETURN NULL; END';
         CREATE TRIGGER demote AFTER INSERT ON skep.txns EXECUTE FUNCTION skep.demote()",
    );
    let txn = open(store);
    assert!(is_granted(ask(store, txn, "t", LockMode::ExclWrite)));
    store.commit(txn, &Commit::default()).unwrap();

    let standby = format!("{}&options=-cdefault_transaction_read_only%3Don", postgres.url);
    let refusal = SqlMetastore::open_postgres(&standby, None).unwrap_err().to_string();
    assert!(refusal.contains("does not allow writes"), "{refusal}");
}
