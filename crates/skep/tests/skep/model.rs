//! Random statements on a table and on a list of rows in memory. A failure names the seed that replays it.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{ACID, Lab};

#[derive(Clone, Copy, Debug)]
struct Row {
    key: i32,
    value: Option<i32>,
    part: i32,
}

type Test = Box<dyn Fn(&Row) -> bool>;

fn text(value: Option<i32>) -> String {
    value.map_or("NULL".into(), |value| value.to_string())
}

/// Rows with different keys, and their `VALUES`.
fn fresh_rows(random: &mut StdRng) -> (Vec<Row>, String) {
    let count = random.random_range(1..6);
    let keys = rand::seq::index::sample(random, 20, count);
    let row = |key| Row {
        key: key as i32,
        value: random.random_bool(0.8).then(|| random.random_range(0..50)),
        part: random.random_range(0..3),
    };
    let rows: Vec<_> = keys.into_iter().map(row).collect();
    let values: Vec<_> = rows
        .iter()
        .map(|row| format!("({}, CAST({} AS INT), {})", row.key, text(row.value), row.part))
        .collect();
    (rows, format!("VALUES {}", values.join(", ")))
}

fn condition(random: &mut StdRng, all: &[Row]) -> (String, Test) {
    let (n, p) = (random.random_range(0..20), random.random_range(0..3));
    match random.random_range(0..7) {
        0 => (format!("k = {n}"), Box::new(move |row| row.key == n)),
        1 => (
            format!("v > {n} AND p = {p}"),
            Box::new(move |row| row.value.is_some_and(|value| value > n) && row.part == p),
        ),
        2 => (format!("v IS NULL OR p = {p}"), Box::new(move |row| row.value.is_none() || row.part == p)),
        3 => (format!("k IN ({n}, {p}, 7, 11)"), Box::new(move |row| [n, p, 7, 11].contains(&row.key))),
        4 => (format!("NOT (v < {n})"), Box::new(move |row| row.value.is_some_and(|value| value >= n))),
        5 => (format!("k % 3 = {p}"), Box::new(move |row| row.key % 3 == p)),
        _ => {
            let values: Vec<_> = all.iter().filter(|row| row.part == p).filter_map(|row| row.value).collect();
            (format!("k IN (SELECT v FROM t WHERE p = {p})"), Box::new(move |row| values.contains(&row.key)))
        }
    }
}

/// Applies a random change to `rows`, and gives its SQL and whether it must fail.
fn change(random: &mut StdRng, rows: &mut Vec<Row>, partitioned: bool) -> (String, bool) {
    let ((fresh, values), (sql, holds)) = (fresh_rows(random), condition(random, rows));
    let statement = match random.random_range(0..16) {
        0..=4 => {
            rows.extend(fresh);
            format!("INSERT INTO t {values}")
        }
        5..=7 => {
            rows.iter_mut()
                .filter(|row| holds(row))
                .for_each(|row| row.value = row.value.map(|value| value + row.key));
            format!("UPDATE t SET v = v + k WHERE {sql}")
        }
        8 | 9 => {
            rows.retain(|row| !holds(row));
            format!("DELETE FROM t WHERE {sql}")
        }
        10 => {
            let copies: Vec<_> = rows
                .iter()
                .filter(|row| holds(row))
                .map(|row| Row { part: (row.part + 1) % 3, ..*row })
                .collect();
            rows.extend(copies);
            format!("INSERT INTO t SELECT k, v, (p + 1) % 3 FROM t WHERE {sql}")
        }
        11..=13 => {
            let source = |row: &Row| fresh.iter().find(|source| source.key == row.key);
            let unmatched: Vec<_> =
                fresh.iter().filter(|source| rows.iter().all(|row| row.key != source.key)).copied().collect();
            rows.retain(|row| source(row).is_none_or(|source| source.value.is_some()));
            rows.iter_mut().for_each(|row| row.value = source(row).map_or(row.value, |source| source.value));
            rows.extend(unmatched);
            format!(
                "MERGE INTO t USING ({values}) AS s (k, v, p) ON t.k = s.k WHEN MATCHED AND s.v IS NULL THEN DELETE \
                 WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v, s.p)"
            )
        }
        14 => {
            rows.retain(|row| partitioned && fresh.iter().all(|new| new.part != row.part));
            rows.extend(fresh);
            format!("INSERT OVERWRITE TABLE t {values}")
        }
        _ => return (format!("INSERT INTO t {values}, ('not a number', 1, 1)"), true),
    };
    (statement, false)
}

fn run(seed: u64) {
    let (mut random, mut lab) = (StdRng::seed_from_u64(seed), Lab::new());
    let (partitioned, bucketed) = (seed & 1 == 1, seed & 2 == 2);
    let columns = if partitioned { "(k INT, v INT) PARTITIONED BY (p INT)" } else { "(k INT, v INT, p INT)" };
    lab.run(&format!(
        "CREATE TABLE t {columns} {} {ACID}",
        if bucketed { "CLUSTERED BY (k) INTO 3 BUCKETS" } else { "" }
    ));
    let (mut rows, mut before_begin, mut log) = (Vec::new(), None, Vec::new());
    for _ in 0..40 {
        let (sql, fails) = match (random.random_range(0..10), before_begin.is_some()) {
            (0, false) => {
                before_begin = Some(rows.clone());
                ("BEGIN".to_owned(), false)
            }
            (1, false) => {
                let kinds = ["minor", "major", "rebalance"];
                (
                    format!(
                        "ALTER TABLE t COMPACT '{}' AND WAIT",
                        kinds[random.random_range(0..if bucketed { 2 } else { 3 })]
                    ),
                    false,
                )
            }
            (0, true) => {
                rows = before_begin.take().unwrap();
                ("ROLLBACK".to_owned(), false)
            }
            (1 | 2, true) => {
                before_begin = None;
                ("COMMIT".to_owned(), false)
            }
            _ => change(&mut random, &mut rows, partitioned),
        };
        let result = lab.connection.execute(log.push_mut(sql));
        assert_eq!(result.is_err(), fails, "seed {seed}: {result:?} after {log:#?}");
        if let Some(earlier) = before_begin.take_if(|_| fails) {
            rows = earlier;
            lab.run("ROLLBACK");
        }
        let (filter, holds) = if random.random_bool(0.7) {
            ("true".into(), Box::new(|_: &Row| true) as _)
        } else {
            condition(&mut random, &rows)
        };
        let mut expected: Vec<_> = rows
            .iter()
            .filter(|row| holds(row))
            .map(|row| format!("{}\t{}\t{}", row.key, text(row.value), row.part))
            .collect();
        expected.sort();
        assert_eq!(
            lab.rows(&format!("SELECT * FROM t WHERE {filter}")),
            expected,
            "seed {seed}: {filter} after {log:#?}"
        );
        assert_eq!(
            lab.rows("SELECT count(*) FROM t"),
            [rows.len().to_string()],
            "seed {seed}: after {log:#?}"
        );
    }
}

#[test]
fn random_statements_agree_with_a_model() {
    let seeds = std::env::var("SKEP_TEST_SEEDS").map_or(4, |count| count.parse().unwrap());
    (0..seeds).for_each(run);
}

/// Statistics, bloom filters and buckets may skip only rows that the filter would. `if(…)` hides a
/// condition from all three.
#[test]
fn pruning_never_changes_a_result() {
    let mut lab = Lab::new();
    lab.run(
        "CREATE TABLE t (i INT, d DOUBLE, s STRING, m DECIMAL(9,2), at_time TIMESTAMP) CLUSTERED BY (i) INTO 2 BUCKETS STORED AS ORC
           TBLPROPERTIES ('transactional'='true', 'orc.row.index.stride'='1000', 'orc.bloom.filter.columns'='*');
         INSERT INTO t SELECT if(value % 97 = 0, NULL, value), CASE value WHEN 1500 THEN double('NaN') WHEN 0 THEN -0.0D ELSE value / 8 END,
           concat(if(value > 3000, repeat('z', 1100), ''), value), value / 100, concat(from_unixtime(value * 60), '.000000500') FROM range(4000)",
    );
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..80 {
        let n = [0, 999, 1000, 1500, 3999, 4000, random.random_range(0..4000)][random.random_range(0..7)];
        let sides = [
            ("i", n.to_string()),
            ("d", format!("{n}D / 8")),
            ("d", "double('NaN')".into()),
            ("s", format!("concat(if({n} > 3000, repeat('z', 1100), ''), {n})")),
            ("m", format!("{n}.0 / 100")),
            ("at_time", format!("CAST(from_unixtime({n} * 60) AS TIMESTAMP)")),
        ];
        let ((column, value), operator) = (
            &sides[random.random_range(0..sides.len())],
            ["=", "<", "<=", ">", ">=", "<>", "<=>"][random.random_range(0..7)],
        );
        let hidden = lab.rows(&format!("SELECT count(if({column} {operator} {value}, 1, NULL)) FROM t"));
        assert_eq!(
            lab.rows(&format!("SELECT count(*) FROM t WHERE {column} {operator} {value}")),
            hidden,
            "{column} {operator} {value}"
        );
    }
}
