//! Snapshot isolation, one anomaly at a time, by Adya's names. The table starts as `(1, 10), (2, 20)`.

use crate::*;

const ALL: &str = "SELECT n FROM t ORDER BY id";

/// The warehouse, and two clients in transactions whose snapshots have been taken.
fn two_transactions() -> (Warehouse, Client, Client) {
    let warehouse = Warehouse::with_two_rows();
    let [a, b] = [(); 2].map(|()| {
        let mut client = warehouse.client(&[]);
        assert_eq!(client.run(&format!("BEGIN; {ALL}")), ["10", "20"]);
        client
    });
    (warehouse, a, b)
}

fn set(id: i32, n: i32) -> String {
    format!("UPDATE t SET n = {n} WHERE id = {id}")
}

#[test]
fn g0_writes_of_two_transactions_never_interleave() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run(&set(1, 11));
    b.run(&set(1, 12));
    b.run(&set(2, 22));
    a.run(&set(2, 21));
    a.run("COMMIT");
    b.fails("COMMIT", "write conflict");
    assert_eq!(warehouse.sql(ALL), ["11", "21"]);
}

#[test]
fn g1a_aborted_write_is_never_read() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run(&set(1, 101));
    assert_eq!(warehouse.sql(ALL), ["10", "20"]);
    a.run("ROLLBACK");
    assert_eq!(b.run(&format!("{ALL}; COMMIT; {ALL}")), ["10", "20", "10", "20"]);
}

#[test]
fn g1b_intermediate_write_is_never_read() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run(&set(1, 101));
    assert_eq!(b.run(ALL), ["10", "20"]);
    a.run(&format!("{}; COMMIT", set(1, 11)));
    assert_eq!(b.run(ALL), ["10", "20"]);
    assert_eq!(warehouse.sql(ALL), ["11", "20"]);
}

#[test]
fn g1c_information_never_flows_in_a_circle() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run(&set(1, 11));
    b.run(&set(2, 22));
    assert_eq!(a.run(ALL), ["11", "20"]);
    assert_eq!(b.run(ALL), ["10", "22"]);
    // The two changed different rows of one partition, so both commit.
    a.run("COMMIT");
    b.run("COMMIT");
    assert_eq!(warehouse.sql(ALL), ["11", "22"]);
}

#[test]
fn otv_observed_transaction_never_vanishes() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run(&format!("{}; {}; COMMIT", set(1, 11), set(2, 19)));
    b.run(&format!("COMMIT; BEGIN; {}", set(1, 12)));
    let mut observer = warehouse.client(&[]);
    assert_eq!(observer.run("BEGIN; SELECT n FROM t WHERE id = 1"), ["11"]);
    b.run(&format!("{}; COMMIT", set(2, 18)));
    assert_eq!(observer.run(ALL), ["11", "19"]);
}

#[test]
fn pmp_predicate_matches_the_same_rows_throughout() {
    let (_warehouse, mut a, mut b) = two_transactions();
    b.run("INSERT INTO t VALUES (3, 30); UPDATE t SET n = n + 10; COMMIT");
    assert_eq!(a.run("SELECT id FROM t WHERE n % 3 = 0"), NONE);
    a.run("DELETE FROM t WHERE n = 20");
    a.fails("COMMIT", "write conflict");
    assert_eq!(a.run(ALL), ["20", "30", "40"]);
}

#[test]
fn p4_update_is_never_lost() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run("UPDATE t SET n = n + 1 WHERE id = 1");
    b.run("UPDATE t SET n = n + 2 WHERE id = 1; COMMIT");
    a.fails("COMMIT", "write conflict");
    assert_eq!(warehouse.sql(ALL), ["12", "20"]);
}

#[test]
fn g_single_read_is_never_skewed_even_across_tables() {
    let warehouse = Warehouse::with_two_rows();
    warehouse.sql(&format!("CREATE TABLE u (n int) {ACID}; INSERT INTO u VALUES (5)"));
    let mut reader = warehouse.client(&[]);
    assert_eq!(reader.run("BEGIN; SELECT n FROM t WHERE id = 1"), ["10"]);
    warehouse.sql(&format!("BEGIN; {}; {}; UPDATE u SET n = 6; COMMIT", set(1, 12), set(2, 17)));
    warehouse.sql("ALTER TABLE u COMPACT 'major' AND WAIT");
    assert_eq!(reader.run("SELECT n FROM t WHERE id = 2; SELECT n FROM u"), ["20", "5"]);
}

#[test]
fn write_skew_is_allowed() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run("UPDATE t SET n = n - 30 WHERE id = 1");
    b.run("UPDATE t SET n = n - 30 WHERE id = 2");
    for client in [&mut a, &mut b] {
        assert_eq!(client.run("SELECT sum(n) FROM t; COMMIT"), ["0"]);
    }
    assert_eq!(warehouse.sql("SELECT sum(n) FROM t"), ["-30"]);
}

const UPSERT: &str = "MERGE INTO t USING (SELECT 3 AS id) s ON t.id = s.id \
    WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)";

#[test]
fn two_merges_of_one_new_key_store_it_once() {
    let (warehouse, mut a, mut b) = two_transactions();
    let mut alone = warehouse.client(&[]);
    a.run(UPSERT);
    alone.run(UPSERT);
    a.fails("COMMIT", "write conflict");
    b.fails(&format!("{UPSERT}; COMMIT"), "write conflict");
    alone.run(UPSERT);
    assert_eq!(warehouse.sql("SELECT n FROM t WHERE id = 3"), ["2"]);
}

#[test]
fn overwrite_conflicts_with_an_insert_that_it_did_not_see() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run("INSERT INTO t VALUES (3, 30); COMMIT");
    b.fails("INSERT OVERWRITE TABLE t VALUES (9, 90); COMMIT", "write conflict");
    assert_eq!(warehouse.sql(ALL), ["10", "20", "30"]);
}

#[test]
fn failed_statement_dooms_its_transaction_and_one_left_open_is_rolled_back() {
    let (warehouse, mut a, mut b) = two_transactions();
    a.run(&set(1, 11));
    a.fails("SELECT * FROM missing", "missing");
    a.fails(ALL, "ROLLBACK");
    a.attempt("COMMIT").unwrap_err();
    assert_eq!(a.run(ALL), ["10", "20"]);
    b.run(&set(2, 22));
    assert!(b.close().success());
    assert_eq!(warehouse.sql(&format!("{ALL}; SHOW TRANSACTIONS")), ["10", "20"]);
    assert_eq!(warehouse.ls("t"), ["delta_0000001_0000001_0000"]);
}
