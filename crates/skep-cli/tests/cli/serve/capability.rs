//! Who is given transactional tables on the metastore port. The suite `spark` has a real client that is not.

use skep_thrift::Answer;
use skep_thrift::metastore::*;

use super::guests::{begin, connect, declaring, lock, partitioned};
use super::{Server, Wire};
use crate::{ACID, Warehouse, assert_mentions};

#[track_caller]
fn assert_withheld<T: std::fmt::Debug>(answer: Answer<T>) {
    assert_mentions(&answer.unwrap_err().message, "is a transactional (ACID) table");
}

fn oslo(wire: &Wire) -> Answer<Partition> {
    wire.get_partition("d".into(), "t".into(), vec!["Oslo".into()])
}

/// Makes every call that shows or changes the table `d.t`, or its partition `c=Oslo`.
fn assert_all_withheld(wire: &Wire) {
    let d = || String::from("d");
    let t = || String::from("t");
    let name = || String::from("c=Oslo");
    let values = || vec![String::from("Oslo")];
    let table = || Table { database: d(), name: t(), ..Default::default() };
    let partition = || Partition { database: d(), table: t(), values: values(), ..Default::default() };
    let by_values =
        || GetPartitionsByValues { database: d(), table: t(), values: values(), ..Default::default() };
    let filter = || String::from("c = 'Oslo'");

    assert_withheld(oslo(wire));
    assert_withheld(wire.get_partition_with_auth(d(), t(), values()));
    assert_withheld(wire.get_partition_by_name(d(), t(), name()));
    assert_withheld(wire.get_partition_req(by_values()));
    assert_withheld(wire.get_partitions(d(), t(), None));
    assert_withheld(wire.get_partitions_with_auth(d(), t(), None));
    assert_withheld(wire.get_partitions_req(GetPartitions { database: d(), table: t(), limit: None }));
    assert_withheld(wire.get_partitions_ps(d(), t(), values(), None));
    assert_withheld(wire.get_partitions_ps_with_auth(d(), t(), values(), None));
    assert_withheld(wire.get_partitions_ps_with_auth_req(by_values()));
    assert_withheld(wire.get_partitions_by_names(d(), t(), vec![name()]));
    assert_withheld(wire.get_partitions_by_names_req(GetPartitionsByNames {
        database: d(),
        table: t(),
        names: vec![name()],
    }));
    assert_withheld(wire.get_partitions_by_filter(d(), t(), filter(), None));
    assert_withheld(wire.get_partitions_by_filter_req(GetPartitionsByFilter {
        database: d(),
        table: t(),
        filter: filter(),
        limit: None,
    }));
    assert_withheld(wire.add_partition(partition()));
    assert_withheld(wire.add_partitions(vec![partition()]));
    assert_withheld(
        wire.add_partitions_req(AddPartitions { partitions: vec![partition()], ..Default::default() }),
    );
    assert_withheld(wire.add_partition_with_environment_context(partition()));
    assert_withheld(wire.alter_partition(d(), t(), partition()));
    assert_withheld(wire.alter_partition_with_environment_context(d(), t(), partition()));
    assert_withheld(wire.alter_partitions_with_environment_context(d(), t(), vec![partition()]));
    assert_withheld(wire.alter_partitions_req(AlterPartitions {
        database: d(),
        table: t(),
        partitions: vec![partition()],
        ..Default::default()
    }));
    assert_withheld(wire.drop_partition(d(), t(), values(), true));
    assert_withheld(wire.drop_partition_by_name(d(), t(), name(), true));
    assert_withheld(wire.drop_partition_req(DropPartition {
        database: d(),
        table: t(),
        name: Some(name()),
        values: values(),
        delete_data: true,
    }));
    let choice = PartitionChoice { names: Some(vec![name()]) };
    assert_withheld(wire.drop_partitions_req(DropPartitions {
        database: d(),
        table: t(),
        choice,
        delete_data: true,
        if_exists: None,
    }));
    assert_withheld(wire.alter_table(d(), t(), table()));
    assert_withheld(wire.alter_table_with_environment_context(d(), t(), table(), Context::default()));
    assert_withheld(wire.alter_table_req(AlterTable {
        database: d(),
        name: t(),
        table: table(),
        ..Default::default()
    }));
    assert_withheld(wire.truncate_table_req(Truncate { database: d(), table: t(), ..Default::default() }));
    assert_withheld(wire.drop_table(d(), t(), true));
    assert_withheld(wire.drop_table_with_environment_context(d(), t(), true));
    assert_withheld(wire.drop_table_req(DropTable { database: d(), table: t(), delete_data: true }));
    assert_withheld(wire.drop_database(d(), true, true));
    assert_withheld(wire.drop_database_req(DropDatabase {
        name: d(),
        if_exists: true,
        delete_data: true,
        cascade: true,
    }));
    assert_withheld(wire.get_table(d(), t()));
    assert_withheld(wire.get_table_req(GetTable { database: d(), table: t(), ..Default::default() }));
    assert_withheld(wire.get_table_objects_by_name_req(GetTables { database: d(), ..Default::default() }));
}

#[test]
fn a_client_that_declares_nothing_can_neither_find_nor_change_a_transactional_table() {
    let insert_only = "TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')";
    for kind in [ACID, insert_only] {
        let warehouse = Warehouse::new(&format!(
            "CREATE DATABASE d; CREATE TABLE d.t (n int) PARTITIONED BY (c string) {kind}; \
             INSERT INTO d.t VALUES (1, 'Oslo'); CREATE TABLE plain (n int) STORED AS ORC"
        ));
        let server = Server::start(&warehouse, &[]);
        let spark = connect(&server);
        assert_all_withheld(&spark);

        // Hive on the same host does not vouch for a connection that has shown what it is.
        let hive = connect(&server);
        let table = hive.get_table_req(GetTable { database: "d".into(), ..declaring("t") }).unwrap().table;
        assert!(oslo(&hive).unwrap().storage.unwrap().location.unwrap().ends_with("d.db/t/c=Oslo"));
        assert_all_withheld(&spark);
        assert_withheld(spark.create_table(Table { name: "new".into(), ..table.clone() }));
        let plain = spark.get_table("default".into(), "plain".into()).unwrap();
        let converted = Table { parameters: table.parameters, ..plain };
        assert_withheld(spark.alter_table("default".into(), "plain".into(), converted));
        spark.drop_table("default".into(), "plain".into(), true).unwrap();
        assert_eq!(warehouse.sql("SELECT * FROM d.t; SHOW TABLES IN d; SHOW TABLES"), ["1\tOslo", "t"]);
    }
}

#[test]
fn processor_capabilities_decide_if_there_are_any() {
    let warehouse = Warehouse::with_two_rows();
    let server = Server::start(&warehouse, &[]);
    for (names, is_given) in [
        ("", true),
        ("EXTREAD,HIVEFULLACIDREAD", true),
        ("CONNECTORREAD", true),
        ("EXTREAD,EXTWRITE", false),
        ("HIVEMANAGEDINSERTREAD", false),
    ] {
        let processor_capabilities = Some(names.split(',').map(String::from).collect());
        let answer = connect(&server).get_table_req(GetTable { processor_capabilities, ..declaring("t") });
        assert_eq!(answer.is_ok(), is_given, "{names}");
    }
}

/// Trino's coordinator asks for the table and locks it. It and its workers make each call on a new connection.
#[test]
fn a_new_connection_is_trusted_after_its_hosts_declaration_or_under_a_guests_lock() {
    let warehouse = partitioned();
    let ask = |server: &Server| connect(server).get_partitions("default".into(), "t".into(), None);
    let first = Server::start(&warehouse, &[]);
    assert_withheld(ask(&first));
    connect(&first).get_table_req(declaring("t")).unwrap();
    assert_eq!(ask(&first).unwrap().len(), 3);

    let second = Server::start(&warehouse, &[]);
    assert_withheld(ask(&second));
    let coordinator = connect(&first);
    lock(&coordinator, Some(begin(&coordinator)), None, LockType::SHARED_READ, DataOperation::SELECT);
    assert_eq!(ask(&second).unwrap().len(), 3);
}
