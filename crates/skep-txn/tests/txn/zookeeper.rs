//! Needs a ZooKeeper server, whose `host:port` is in `SKEP_TEST_ZOOKEEPER`.

use std::cell::Cell;

use zookeeper_client::{Acls, Client, CreateMode};

use crate::backend::required;
use crate::*;

fn with_zookeeper(test: impl FnOnce(&[(&str, &str)], &str)) {
    let (quorum, namespace) = (required("SKEP_TEST_ZOOKEEPER"), format!("skep_{:x}", skep_core::nonce()));
    test(&[DUMMY, ("hive.zookeeper.quorum", &quorum), ("hive.zookeeper.namespace", &namespace)], &namespace);
}

/// A client that plays Hive.
fn client() -> Client {
    background::wait(async { Client::connect(&required("SKEP_TEST_ZOOKEEPER")).await }).unwrap()
}

/// The path and contents of the first child of `parent`.
fn first_node(parent: String) -> (String, String) {
    let client = client();
    background::wait(async move {
        let node = format!("{parent}/{}", client.list_children(&parent).await.unwrap()[0]);
        let data = client.get_data(&node).await.unwrap().0;
        (node, String::from_utf8(data).unwrap())
    })
}

#[test]
#[ignore = "needs ZooKeeper"]
fn s_and_x_hold() {
    with_zookeeper(|manager, _| locks::check_shared_and_exclusive(manager));
}

#[test]
#[ignore = "needs ZooKeeper"]
fn writer_gets_through_a_stream_of_readers() {
    with_zookeeper(|manager, _| locks::check_writer_is_not_starved(manager));
}

#[test]
#[ignore = "needs ZooKeeper"]
fn explicit_lock_lasts_until_unlock_or_the_end_of_the_session() {
    with_zookeeper(|manager, _| locks::check_explicit_locks(manager));
}

#[test]
#[ignore = "needs ZooKeeper"]
fn nodes_are_hives_and_a_holder_that_lost_its_node_does_not_publish() {
    with_zookeeper(|manager, namespace| {
        let f = fixture();
        let (table, mut txn) =
            (f.create(plain("t", &["p"])), f.engine.session("ada").begin(&settings(manager)).unwrap());
        lock(&mut txn, Access::partition(&table, "p=1", Operation::Write)).unwrap();
        let (node, data) = first_node(format!("/{namespace}/default/t/p=1"));
        assert_eq!(node, format!("/{namespace}/default/t/p=1/LOCK-EXCLUSIVE-0000000000"));
        assert_eq!(data, format!("ada_{}:1735689600000:IMPLICIT:SELECT 'ab':{}", txn.id(), f.engine.host()));

        let client = client();
        background::wait(async move { client.delete(&node, None).await }).unwrap();
        let published = write_plain(&mut txn, &table, "p=1", PlainWrite::Append, &["a"]);
        assert!(matches!(published, Err(Error::ZooKeeperLockLost(_))));
        assert_eq!(f.ls("t/p=1"), [""; 0]);
    });
}

#[test]
#[ignore = "needs ZooKeeper"]
fn hives_node_holds_a_reader_back_until_its_session_ends() {
    with_zookeeper(|manager, namespace| {
        let (f, client, parent) = (fixture(), client(), format!("/{namespace}/default/t"));
        let hive = Cell::new(Some(background::wait(async move {
            client.mkdir(&parent, &CreateMode::Persistent.with_acls(Acls::anyone_all())).await.unwrap();
            let options = CreateMode::EphemeralSequential.with_acls(Acls::anyone_all());
            let data = b"hive_1:5:IMPLICIT:drop table t:::1";
            client.create(&format!("{parent}/LOCK-EXCLUSIVE-"), data, &options).await.unwrap();
            client
        })));
        let on_wait = |blocker: &Blocker| {
            assert_eq!((&*blocker.owner, &*blocker.statement), ("query hive_1 from ::1", "drop table t"));
            hive.take().unwrap();
        };
        let mut txn = f.engine.session("ada").begin(&settings(manager)).unwrap();
        let wait = Wait { on_wait: Some(&on_wait), ..Wait::default() };
        txn.lock(&[Access::table(&plain("t", &[]), Operation::Read)], &wait).unwrap();
        assert!(hive.take().is_none());
    });
}
