//! The compactor in a command, in `skep compact` and in `skep serve`.

use std::time::Instant;

use crate::*;

const TOTALS: &str = "SELECT count(*), sum(id) FROM t";

fn totals(rows: usize) -> [String; 1] {
    [format!("{rows}\t{}", rows * (rows + 1) / 2)]
}

/// With `t (id)` holding 1 to `count`, each in a delta of its own.
fn with_deltas(count: usize) -> Warehouse {
    let warehouse = Warehouse::new(&format!("CREATE TABLE t (id int) {ACID}"));
    let mut client = warehouse.client(&NO_COMPACTOR);
    (1..=count).for_each(|id| _ = client.run(&format!("INSERT INTO t VALUES ({id})")));
    warehouse
}

/// The type and state of each job.
fn jobs(warehouse: &Warehouse) -> Vec<String> {
    columns(&warehouse.sql("SHOW COMPACTIONS"), &[4, 5])
}

#[track_caller]
fn assert_only_a_base(warehouse: &Warehouse, write_id: usize) {
    let names = warehouse.ls("t");
    assert!(names.len() == 1 && names[0].starts_with(&format!("base_{write_id:07}_v")), "{names:?}");
}

#[test]
fn one_row_commands_with_no_server_leave_few_directories() {
    let (warehouse, commands) = (with_deltas(0), size(40, 2000));
    let (mut times, mut most) = (Vec::new(), 0);
    for id in 1..=commands {
        let start = Instant::now();
        warehouse.sql(&format!("INSERT INTO t VALUES ({id})"));
        times.push(start.elapsed());
        most = most.max(warehouse.ls("t").len());
    }
    let mean = |times: &[Duration]| times.iter().sum::<Duration>() / times.len() as u32;
    let (first, last) = (mean(&times[..commands / 10]), mean(&times[commands - commands / 10..]));
    println!("at most {most} directories; the first tenth took {first:?} each, and the last {last:?}");
    assert!(most <= 25, "{most} directories");
    assert_eq!(warehouse.sql(TOTALS), totals(commands));
}

#[test]
fn one_row_commands_after_a_load_too_large_to_compact_at_exit_leave_few_directories() {
    let warehouse = with_deltas(0);
    warehouse.sql(
        "INSERT INTO t SELECT CAST(pos * 7919L * pos % 2147483647 AS int) FROM (SELECT posexplode(split(space(19999), ' '))) s",
    );
    for id in 1..=30 {
        warehouse.sql_with(&["skep.compactor.exit.job.size=40KB"], &format!("INSERT INTO t VALUES ({id})"));
    }
    assert!(warehouse.ls("t").len() <= 25, "{:?}", warehouse.ls("t"));
    assert_eq!(warehouse.sql("SELECT count(*) FROM t"), ["20030"]);
}

#[test]
fn more_deltas_than_open_files_are_read_and_compacted() {
    let (deltas, limit) = (size(100, 5000), size(64, 256));
    let warehouse = with_deltas(deltas);
    let limited = |arguments: &[&str]| {
        let mut shell = warehouse.aim(Command::new("sh"));
        shell.args(["-c", &format!("ulimit -n {limit} && exec \"$0\" \"$@\"")]).arg(binary()).args(arguments);
        succeeded(shell.output().unwrap())
    };
    assert_eq!(limited(&["sql", "-e", TOTALS, "--hiveconf", "skep.threads=4"]), totals(deltas));
    let start = Instant::now();
    limited(&["compact"]);
    println!("{deltas} deltas took {:?}", start.elapsed());
    assert_only_a_base(&warehouse, deltas);
    assert_eq!(warehouse.sql(TOTALS), totals(deltas));
}

#[test]
fn killed_worker_leaves_the_table_right_and_the_next_pass_finishes() {
    let warehouse = with_deltas(size(40, 400));
    let settings = ["hive.compactor.max.num.delta=2", "hive.txn.timeout=4s"];
    let (expected, deltas) = (warehouse.sql(TOTALS), warehouse.ls("t"));
    let mut left_debris = false;
    // Each worker gets further than the one before, and the last ones reach the cleaning.
    for published in (0..size(3, 12)).map(|round| round * deltas.len() / 10) {
        let before = warehouse.ls("t");
        let mut worker = Process::start(warehouse.command(&["compact"], &settings));
        let has_got_there =
            || warehouse.ls("t").iter().filter(|name| !before.contains(name)).count() > published;
        while !has_got_there() && !worker.has_exited() {
            std::thread::sleep(Duration::from_millis(1));
        }
        drop(worker);
        left_debris |= warehouse.ls("t").len() > deltas.len();
        assert_eq!(warehouse.sql(TOTALS), expected);
    }
    assert!(left_debris, "no worker was killed in time");
    if warehouse.backend.0.is_some() {
        // A remote metastore learns of a death only by the timeout.
        std::thread::sleep(Duration::from_secs(5));
    }
    warehouse.run(&["compact"], &[]);
    assert_only_a_base(&warehouse, deltas.len());
    assert_eq!(warehouse.sql(&format!("{TOTALS}; SHOW TRANSACTIONS")), expected);
    assert!(jobs(&warehouse).contains(&"MAJOR succeeded".to_owned()));
}

#[test]
fn old_reader_keeps_its_snapshot_and_show_compactions_names_it() {
    let warehouse = with_deltas(3);
    let mut reader = warehouse.client(&[]);
    assert_eq!(reader.run(&format!("BEGIN; {TOTALS}")), totals(3));
    let txn = columns(&warehouse.sql("SHOW TRANSACTIONS"), &[0]).remove(0);
    warehouse.sql("DELETE FROM t WHERE id = 3; ALTER TABLE t COMPACT 'major' AND WAIT");
    let reason = warehouse.sql("SELECT errormessage FROM sys.compactions WHERE state = 'ready for cleaning'");
    assert_mentions(&reason[0], &format!("waiting for txn {txn} "));
    assert_eq!(reader.run(&format!("{TOTALS}; COMMIT")), totals(3));
    warehouse.run(&["compact", "t"], &[]);
    assert_only_a_base(&warehouse, 4);
    assert_eq!((jobs(&warehouse), warehouse.sql(TOTALS)), (vec!["MAJOR succeeded".into()], totals(2).into()));
}

#[test]
fn queued_job_waits_for_its_pool_and_can_be_aborted() {
    let warehouse = with_deltas(3);
    warehouse.sql("ALTER TABLE t COMPACT 'major' POOL 'night'; ALTER TABLE t COMPACT 'minor' POOL 'night'");
    warehouse.run(&["compact"], &[]);
    assert_eq!(warehouse.ls("t").len(), 3);
    let minor = warehouse.sql("SELECT compactionid FROM sys.compactions WHERE type = 'MINOR'");
    warehouse.sql(&format!("ABORT COMPACTIONS {}", minor[0]));
    warehouse.run(&["compact"], &["hive.compactor.job.queue=night"]);
    assert_only_a_base(&warehouse, 3);
    let mut jobs = jobs(&warehouse);
    jobs.sort();
    assert_eq!(jobs, ["MAJOR succeeded", "MINOR aborted"]);
}

#[test]
fn server_compacts_what_others_write_and_stops_on_a_signal() {
    let warehouse = with_deltas(0);
    let periods = ["hive.compactor.check.interval=100ms", "hive.compactor.cleaner.run.interval=100ms"];
    let mut server = Process::start(
        warehouse.command(&["serve", "--hs2-port=off", "--metastore-port=off", "--web-port=off"], &periods),
    );
    let inserts = (1..=11).map(|id| format!("INSERT INTO t VALUES ({id});"));
    warehouse.sql_with(&NO_COMPACTOR, &String::from_iter(inserts));
    eventually(|| {
        assert!(!server.has_exited());
        warehouse.ls("t").len() == 1
    });
    assert_only_a_base(&warehouse, 11);
    server.signal("TERM");
    assert!(server.wait().success());
    assert_eq!(warehouse.sql(&format!("{TOTALS}; SHOW TRANSACTIONS")), totals(11));
}

#[test]
fn a_partition_can_opt_out_of_automatic_compaction() {
    let warehouse = Warehouse::new(&format!(
        "CREATE TABLE t (id int) PARTITIONED BY (p int) {ACID}; INSERT INTO t VALUES (1, 1), (1, 2);
         ALTER TABLE t PARTITION (p = 1) SET TBLPROPERTIES ('no_auto_compaction'='true');
         INSERT INTO t VALUES (2, 1), (2, 2)"
    ));
    warehouse.run(&["compact"], &["hive.compactor.delta.num.threshold=1"]);
    assert_eq!(["t/p=1", "t/p=2"].map(|partition| warehouse.ls(partition).len()), [2, 1]);
}
