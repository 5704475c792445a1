//! Statements that need more memory or time than they may have.

use skep::ErrorKind;

use super::*;

const ENDLESS: &str =
    "SELECT count(*) FROM range(10000000) a, range(10000000) b WHERE a.value + b.value = -1";

#[test]
fn aggregates_sorts_and_windows_spill_and_give_the_same_rows() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t {ACID} AS SELECT value AS v, nullif(value * 7919 % 50021, 3) AS k, md5(string(value % 70001)) AS s
         FROM range(120000)"
    ));
    for (operator, rows) in [
        ("Aggregate:", "SELECT k, s, sum(v) AS x FROM t GROUP BY k, s"),
        (
            "Aggregate:",
            "SELECT count(DISTINCT k) AS k, count(DISTINCT s) AS s, count(DISTINCT v) AS x FROM t",
        ),
        ("Aggregate:", "SELECT k, s, count(*) AS x FROM t GROUP BY ROLLUP (k, s)"),
        ("Sort:", "SELECT k, s, v AS x FROM t ORDER BY s, v LIMIT 110000"),
        ("Window:", "SELECT k, s, row_number() OVER (ORDER BY s, v) AS x FROM t"),
        ("Window:", "SELECT k, s, sum(v) OVER (PARTITION BY v % 2) AS x FROM t"),
        ("Window:", "SELECT k, s, lag(v, 2) OVER (PARTITION BY k ORDER BY s, v) AS x FROM t"),
        (
            "Window:",
            "SELECT k, s, sum(v) OVER (ORDER BY s, v ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING) AS x FROM t",
        ),
    ] {
        let query = format!(
            "SELECT count(*), sum(crc32(concat_ws(',', string(k), string(s), string(x)))) FROM ({rows}) r"
        );
        lab.run("SET skep.memory.limit=none; SET skep.optimizer.disabled=operators");
        let expected = lab.rows(&query);
        lab.run("RESET; SET skep.memory.limit=2MB");
        assert_eq!(lab.rows(&query), expected, "{rows}");
        let plan = lab.rows(&format!("EXPLAIN ANALYZE {query}"));
        let spills = |line: &String| line.contains(operator) && !line.contains("spilled_bytes=0,");
        assert!(plan.iter().any(spills), "{rows}\n{}", plan.join("\n"));
    }
}

#[test]
fn statement_ends_at_its_timeout_and_the_connection_goes_on() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n BIGINT) {ACID}; SET hive.query.timeout.seconds=1"));
    lab.fails(ENDLESS, &["hive.query.timeout.seconds"]);
    lab.fails(&format!("INSERT INTO t {ENDLESS}"), &["hive.query.timeout.seconds"]);
    lab.run("RESET");
    assert_eq!(lab.rows("SELECT count(*) FROM t"), ["0"]);
    assert_eq!(lab.rows("SHOW LOCKS"), [""; 0]);
}

#[test]
fn statement_ends_when_its_transaction_is_aborted() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (n BIGINT) {ACID}"));
    let mut other = lab.warehouse.connect_as("ada");
    let running = std::thread::spawn(move || other.execute_script(&format!("INSERT INTO t {ENDLESS}")));
    let transaction = loop {
        let open = lab.rows("SHOW TRANSACTIONS").into_iter().find(|row| row.contains("OPEN"));
        match open {
            Some(row) => break row.split('\t').next().unwrap().to_string(),
            None => std::thread::yield_now(),
        }
    };
    lab.run(&format!("ABORT TRANSACTIONS {transaction}"));
    let error = running.join().unwrap().unwrap_err();
    assert!(error.to_string().contains("aborted"), "{error}");
}

#[test]
fn cancel_ends_a_join_that_yields_no_rows() {
    let mut lab = Lab::new();
    let canceller = lab.connection.canceller();
    let running = std::thread::spawn(move || lab.fails(ENDLESS, &["cancelled"]).kind());
    while !running.is_finished() {
        std::thread::sleep(std::time::Duration::from_millis(300));
        canceller.cancel();
    }
    assert_eq!(running.join().unwrap(), ErrorKind::Cancelled);
}
