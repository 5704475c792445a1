//! Another engine's calls on the metastore port.

use skep_thrift::FaultKind;
use skep_thrift::metastore::*;

use super::{Server, Wire, dial, plain};
use crate::{ACID, NO_COMPACTOR, NONE, Warehouse, assert_mentions};

pub fn connect(server: &Server) -> Wire {
    plain(dial(server.metastore))
}

/// Asks for a table as Hive and Trino do.
pub fn declaring(table: &str) -> GetTable {
    let capabilities = Capabilities { values: vec![ClientCapability::INSERT_ONLY_TABLES] };
    GetTable { database: "default".into(), table: table.into(), capabilities, processor_capabilities: None }
}

pub fn begin(wire: &Wire) -> i64 {
    wire.open_txns(OpenTxns { count: 1, user: "hive".into(), ..OpenTxns::default() }).unwrap().ids[0]
}

pub fn lock(
    wire: &Wire,
    txn: Option<i64>,
    partition: Option<&str>,
    mode: LockType,
    operation: DataOperation,
) -> Locked {
    let component = LockComponent {
        mode,
        level: LockLevel::TABLE,
        database: "default".into(),
        table: Some("t".into()),
        partition: partition.map(str::to_owned),
        operation: Some(operation),
        ..LockComponent::default()
    };
    wire.lock(Lock { components: vec![component], txn, ..Lock::default() }).unwrap()
}

fn allocate(wire: &Wire, txn: i64) -> i64 {
    let request =
        AllocateWriteIds { database: "default".into(), table: "t".into(), txns: vec![txn], again: None };
    wire.allocate_table_write_ids(request).unwrap().allocations[0].write_id
}

fn commit(wire: &Wire, id: i64) -> Result<(), FaultKind> {
    wire.commit_txn(CommitTxn { id, ..CommitTxn::default() }).map_err(|fault| fault.kind)
}

pub fn partitioned() -> Warehouse {
    Warehouse::new(&format!(
        "CREATE TABLE t (n int) PARTITIONED BY (y int, c string) {ACID}; \
         INSERT INTO t VALUES (1, 9, 'Oslo'), (2, 10, 'Rome'), (3, 10, NULL)"
    ))
}

#[test]
fn updates_of_one_partition_conflict_and_those_of_two_do_not() {
    let warehouse = partitioned();
    let server = Server::start(&warehouse, &[]);
    let (wire, mut skep) = (connect(&server), warehouse.client(&NO_COMPACTOR));
    skep.run("BEGIN");
    skep.run("DELETE FROM t WHERE y = 9");
    let txns = ["y=9/c=Oslo", "y=9/c=Oslo", "y=10/c=Rome"].map(|partition| {
        let txn = begin(&wire);
        assert_eq!(
            lock(&wire, Some(txn), Some(partition), LockType::SHARED_WRITE, DataOperation::UPDATE).state,
            LockState::ACQUIRED
        );
        assert_eq!(allocate(&wire, txn), allocate(&wire, txn));
        txn
    });
    assert_eq!(commit(&wire, txns[0]), Ok(()));
    assert_eq!(
        txns[1..].iter().map(|txn| wire.get_latest_txnid_in_conflict(*txn).unwrap() > 0).collect::<Vec<_>>(),
        [true, false]
    );
    assert_eq!([commit(&wire, txns[1]), commit(&wire, txns[2])], [Err(FaultKind::TxnAborted), Ok(())]);
    assert!(commit(&wire, txns[1]).is_err(), "the loser's second try succeeded");
    skep.fails("COMMIT", "write conflict");
}

#[test]
fn a_guest_outlives_its_server_and_its_insert_keeps_an_overwrite_out() {
    let warehouse = Warehouse::with_two_rows();
    let first = Server::start(&warehouse, &[]);
    let txn = begin(&connect(&first));
    lock(&connect(&first), Some(txn), None, LockType::SHARED_READ, DataOperation::INSERT);
    drop(first);
    let mut skep = warehouse.client(&NO_COMPACTOR);
    skep.send_blocked("TRUNCATE TABLE t");
    let second = Server::start(&warehouse, &[]);
    connect(&second).heartbeat(Heartbeat { txn: Some(txn), lock: None }).unwrap();
    assert_eq!(commit(&connect(&second), txn), Ok(()));
    skep.receive().unwrap();
    // As after a lost reply. The transaction that came next was Skep's own.
    assert_eq!([txn, txn + 1].map(|id| commit(&connect(&second), id)), [Ok(()), Err(FaultKind::NoSuchTxn)]);
}

#[test]
fn a_guest_keeps_its_snapshot_and_its_files() {
    let warehouse = Warehouse::with_two_rows();
    let server = Server::start(&warehouse, &["--hiveconf=hive.compactor.initiator.on=false"]);
    let wire = connect(&server);
    let (open, aborted) = (begin(&wire), begin(&wire));
    assert_eq!([allocate(&wire, open), allocate(&wire, aborted)], [2, 3]);
    wire.abort_txn(Id { id: aborted }).unwrap();
    let txns = wire.get_open_txns().unwrap();
    assert_eq!(
        skep_metastore::hive::split_invalid_ids(&txns.invalid, &txns.aborted),
        (vec![open], vec![aborted])
    );
    warehouse.sql_with(&NO_COMPACTOR, "INSERT INTO t VALUES (3, 30)");
    let reader = begin(&wire);
    commit(&wire, open).unwrap();
    warehouse.sql("INSERT INTO t VALUES (4, 40); ALTER TABLE t COMPACT 'major' AND WAIT");

    let seen = |list: String| {
        let ids = wire
            .get_valid_write_ids(GetWriteIds { tables: vec!["default.t".into()], valid_txns: Some(list) });
        skep_metastore::hive::write_ids_from(&ids.unwrap().tables[0]).to_hive("t")
    };
    assert_eq!(seen(format!("{reader}:{open}:{open}:{aborted}")), "t:4:2:2:3");
    assert_eq!(seen(format!("{reader}:{reader}:{reader}:")), format!("t:5:{}::3", i64::MAX));
    assert_eq!(warehouse.ls("t").len(), 4);
    commit(&wire, reader).unwrap();
    warehouse.run(&["compact"], &[]);
    assert_eq!(warehouse.ls("t").len(), 1);
}

#[test]
fn a_guest_whose_table_was_replaced_before_its_lock_is_aborted() {
    let warehouse = Warehouse::with_two_rows();
    let server = Server::start(&warehouse, &[]);
    let wire = connect(&server);
    let txn = begin(&wire);
    allocate(&wire, txn);
    warehouse.sql(&format!("DROP TABLE t; CREATE TABLE t (id int, n int) {ACID}"));
    let component = LockComponent {
        mode: LockType::SHARED_READ,
        database: "default".into(),
        table: Some("t".into()),
        ..Default::default()
    };
    let refusal =
        wire.lock(Lock { components: vec![component], txn: Some(txn), ..Lock::default() }).unwrap_err();
    assert_eq!(refusal.kind, FaultKind::TxnAborted);
    assert!(commit(&wire, txn).is_err());
}

#[test]
fn a_lock_outside_a_transaction_lasts_until_it_is_released() {
    let warehouse = Warehouse::with_two_rows();
    let server = Server::start(&warehouse, &[]);
    let (wire, txn) = (connect(&server), begin(&connect(&server)));
    let held = lock(&wire, None, None, LockType::EXCLUSIVE, DataOperation::NO_TXN);
    let waiting = lock(&wire, Some(txn), None, LockType::SHARED_READ, DataOperation::SELECT);
    assert_eq!([held.state, waiting.state], [LockState::ACQUIRED, LockState::WAITING]);
    assert_eq!(wire.show_locks(ShowLocks::default()).unwrap().locks[1].blocked_by, Some(held.id));
    wire.unlock(Id { id: held.id }).unwrap();
    assert_eq!(wire.check_lock(Id { id: waiting.id }).unwrap().state, LockState::ACQUIRED);
    assert_eq!(wire.unlock(Id { id: waiting.id }).unwrap_err().kind, FaultKind::TxnOpen);
    assert_eq!(wire.check_lock(Id { id: held.id }).unwrap_err().kind, FaultKind::NoSuchLock);
    commit(&wire, txn).unwrap();
    assert_eq!(warehouse.sql("SHOW LOCKS t"), NONE);
}

#[test]
fn partitions_are_found_by_values_and_by_filter() {
    let warehouse = partitioned();
    let server = Server::start(&warehouse, &[]);
    let wire = connect(&server);
    wire.get_table_req(declaring("t")).unwrap();
    let filtered = |filter: &str| {
        let found =
            wire.get_partitions_by_filter("@hive#default".into(), "T".into(), filter.into(), Some(-1));
        found.map(|found| Vec::from_iter(found.iter().map(|partition| partition.values.join(" "))))
    };
    assert_eq!(filtered("y > 9").unwrap(), ["10 Rome", "10 __HIVE_DEFAULT_PARTITION__"]);
    assert_eq!(filtered("c != \"Rome\"").unwrap(), ["9 Oslo"]);
    assert_eq!(
        filtered("(10 <= y and c like 'R.*') or (c) in ('Oslo', 'x')").unwrap(),
        ["10 Rome", "9 Oslo"]
    );
    assert_eq!(filtered("y not between 1 and 9 and c >= 'A'").unwrap(), ["10 Rome"]);
    assert_mentions(&filtered("c = 2024-01-31").unwrap_err().message, "cannot filter");
    let names =
        wire.get_partition_names_ps("default".into(), "t".into(), vec!["".into(), "Oslo".into()], None);
    assert_eq!(names.unwrap(), ["y=9/c=Oslo"]);
    let missing = wire.get_partition("default".into(), "t".into(), vec!["1".into(), "x".into()]);
    assert_eq!(missing.unwrap_err().kind, FaultKind::NoSuchObject);
    assert_eq!(wire.mark_compacted(Job::default()).unwrap_err().kind, FaultKind::UnknownMethod);
}

#[test]
fn a_table_survives_the_round_trip_and_statistics_do_not_alter_it() {
    let warehouse = Warehouse::new(&format!(
        "CREATE TABLE t (id int NOT NULL, m map<string,struct<date:date>> COMMENT 'c', d int DEFAULT 1 CHECK (d > 0)) \
         PARTITIONED BY (p string) CLUSTERED BY (id) INTO 4 BUCKETS {ACID}"
    ));
    let server = Server::start(&warehouse, &[]);
    let (wire, mut skep) = (connect(&server), warehouse.client(&NO_COMPACTOR));
    let mut table = wire.get_table_req(declaring("t")).unwrap().table;
    skep.run("BEGIN");
    skep.run("SELECT * FROM t");
    table.parameters.insert("numFiles".into(), "3".into());
    wire.alter_table("default".into(), "t".into(), table.clone()).unwrap();
    skep.run("SELECT * FROM t");

    let Constraints { not_null, defaults, checks, .. } = wire
        .get_all_table_constraints(GetConstraints {
            database: "default".into(),
            table: "t".into(),
            catalog: "hive".into(),
        })
        .unwrap()
        .constraints;
    let mut copy = CreateTable {
        table: Table { name: "u".into(), ..table },
        not_null,
        defaults,
        checks,
        ..Default::default()
    };
    copy.table.storage.location = Some("file:/etc/u".into());
    assert_mentions(&wire.create_table_req(copy.clone()).unwrap_err().message, "--allow-dir");
    copy.table.storage.location = None;
    wire.create_table_req(copy.clone()).unwrap();
    assert_eq!(wire.create_table_req(copy).unwrap_err().kind, FaultKind::AlreadyExists);
    assert_eq!(warehouse.sql("DESCRIBE u"), warehouse.sql("DESCRIBE t"));
    assert_mentions(&warehouse.failure(&[], "INSERT INTO u (id, d, p) VALUES (1, 0, 'a')"), "CHECK");
    assert_eq!(wire.drop_table("default".into(), "u".into(), false).unwrap_err().kind, FaultKind::Meta);
    wire.drop_table("default".into(), "u".into(), true).unwrap();
    assert_eq!(wire.get_all_tables("default".into()).unwrap(), ["t"]);
}

#[test]
fn the_manifests_of_a_running_insert_of_hives_are_no_rows() {
    let warehouse = Warehouse::with_two_rows();
    warehouse.sql(
        "CREATE TABLE log (s string) TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only'); \
         INSERT INTO log VALUES ('a')",
    );
    for table in ["t", "log"] {
        let dir = warehouse.dir.path().join(table).join("-tmp.delta_0000002_0000002_0000");
        std::fs::create_dir(&dir).unwrap();
        std::fs::write(dir.join("000000_0.manifest"), "paths").unwrap();
    }
    assert_eq!(warehouse.sql("SELECT count(*) FROM t; SELECT * FROM log"), ["2", "a"]);
    warehouse.run(&["check"], &[]);
}
