//! Random queries give the same rows with each optimisation on and off. A failure names the seed that replays it.
//!
//! With `operators` off the rows come from DataFusion's operators, which share no code with Skep's.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::{ACID, Lab};

const ALL_OFF: &str = "join_order,join_filters,shared_results,operators";
const TABLES: [&str; 6] = ["wide", "narrow", "parted", "shrunk", "plain", "nothing"];

/// Every table and every generated query has the columns `k`, `j`, `s` and `d`, each with NULLs.
///
/// What the planner knows is stale: deletes and updates leave the footers of the first files as they were, and `ANALYZE` runs
/// before the changes.
fn tables() -> Lab {
    let rows = |count: u32, keys: u32| {
        format!(
            "SELECT CAST(nullif(value * 7 % {keys}, 3) AS INT) AS k, nullif(value % 23, 5) * 1000003 AS j,
                    if(value % 11 = 0, NULL, concat(repeat('text ', CAST(value % 4 AS INT)), value % 40)) AS s,
                    CAST(nullif(value % 31, 7) / 4 - 2 AS DECIMAL(7,2)) AS d FROM range({count})"
        )
    };
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE wide {ACID} AS {};
         CREATE TABLE narrow {ACID} AS {};
         CREATE TABLE parted PARTITIONED BY (k) {ACID} AS {};
         CREATE TABLE shrunk {ACID} AS {};
         CREATE TABLE plain STORED AS PARQUET AS {};
         CREATE TABLE nothing {ACID} AS {};
         ANALYZE TABLE wide COMPUTE STATISTICS;
         ANALYZE TABLE shrunk COMPUTE STATISTICS;
         DELETE FROM wide WHERE k % 5 = 1;
         UPDATE wide SET k = k - 400, s = 'changed' WHERE k % 17 = 0;
         INSERT INTO narrow VALUES (-400, -1, '', 99999.99), (NULL, NULL, NULL, NULL), (8, 0, '8', 0);
         DELETE FROM parted WHERE k = 4 OR d = 1;
         DELETE FROM shrunk WHERE k > 12",
        rows(700, 300),
        rows(9, 30),
        rows(60, 20),
        rows(3000, 1500),
        rows(80, 50),
        rows(0, 1),
    ));
    lab
}

struct Queries {
    random: StdRng,
    /// The tables, and the `WITH` queries made so far.
    names: Vec<String>,
}

impl Queries {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices.choose(&mut self.random).unwrap()
    }

    /// A condition on the rows of `t`.
    fn condition(&mut self, t: &str) -> String {
        let n = self.random.random_range(0..30);
        match self.random.random_range(0..8) {
            0 => format!("{t}.k < {n}"),
            1 => format!("{t}.k BETWEEN {n} AND {}", n * 4),
            2 => format!("{t}.k IN ({n}, 8, -400)"),
            3 => format!("{t}.{} IS NULL", self.pick(&["k", "j", "s", "d"])),
            4 => format!("{t}.s LIKE 'text%{}'", n % 10),
            5 => format!("{t}.d > {}", n % 5),
            6 => format!("{t}.j <> {}", n * 1000003),
            _ => format!("({} OR {})", self.condition(t), self.condition(t)),
        }
    }

    /// What pairs the rows of `a` and `b`.
    fn pairing(&mut self, a: &str, b: &str) -> String {
        let key = format!("{a}.k {} {b}.k", self.pick(&["=", "=", "=", "<=>"]));
        match self.random.random_range(0..8) {
            0 => format!("{key} AND {a}.s = {b}.s"),
            1 => format!("{a}.s = {b}.s AND {a}.j = {b}.j"),
            2 => format!("{a}.d = {b}.d AND {a}.j <=> {b}.j"),
            3 => format!("{key} AND {a}.d {} {b}.d", self.pick(&["<", "<>", ">="])),
            4 => format!("{a}.k + 1 = {b}.k AND {}", self.condition(b)),
            5 => format!("{key} AND ({} OR {})", self.condition(a), self.condition(b)),
            _ => key,
        }
    }

    fn relation(&mut self, depth: u32) -> String {
        match depth == 0 || self.random.random_bool(0.3) {
            true => self.names.choose(&mut self.random).unwrap().clone(),
            false => format!("({})", self.query(depth - 1)),
        }
    }

    fn join(&mut self, depth: u32) -> String {
        let aliases = &["a", "b", "c", "e"][..self.random.random_range(2..5)];
        let mut from = format!("{} a", self.relation(depth));
        for (place, alias) in aliases.iter().enumerate().skip(1) {
            let kind = self.pick(&["JOIN", "JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
            let earlier = self.pick(&aliases[..place]);
            let relation = self.relation(if place == 1 { depth } else { 0 });
            from += &format!(" {kind} {relation} {alias} ON {}", self.pairing(earlier, alias));
        }
        let columns = ["k", "j", "s", "d"].map(|column| format!("{}.{column}", self.pick(aliases)));
        let filtered = self.pick(aliases);
        let filter = match self.random.random_bool(0.5) {
            true => format!("WHERE {}", self.condition(filtered)),
            false => String::new(),
        };
        // Joins of joins would grow without `DISTINCT`.
        format!(
            "SELECT {} {} FROM {from} {filter}",
            if depth == 0 { "DISTINCT" } else { "" },
            columns.join(", ")
        )
    }

    fn subquery(&mut self, depth: u32) -> String {
        let (outer, inner) = (self.relation(depth), self.relation(depth));
        let (not, column) = (self.pick(&["", "NOT"]), self.pick(&["k", "s", "d"]));
        let test = match self.random.random_range(0..5) {
            0 => format!(
                "a.{column} {not} IN (SELECT b.{column} FROM {inner} b WHERE {})",
                self.condition("b")
            ),
            1 => format!("{not} EXISTS (SELECT 1 FROM {inner} b WHERE {})", self.pairing("a", "b")),
            2 => format!("{} OR {not} EXISTS (SELECT 1 FROM {inner} b WHERE a.k = b.k)", self.condition("a")),
            3 => format!("a.d >= (SELECT max(b.d) FROM {inner} b WHERE a.{column} = b.{column})"),
            _ => format!("a.k > (SELECT count(*) % 20 FROM {inner} b)"),
        };
        format!("SELECT a.k, a.j, a.s, a.d FROM {outer} a WHERE {test}")
    }

    fn aggregate(&mut self, depth: u32) -> String {
        let count = self.pick(&["count(*)", "count(DISTINCT j) + count(DISTINCT d)", "sum(j)", "count(d)"]);
        let amount = self.pick(&["min(d)", "sum(d) % 100", "avg(d)", "sum(DISTINCT d) % 100"]);
        let groups = self.pick(&["k, s", "ROLLUP (k, s)", "CUBE (k, s)"]);
        let from = self.relation(depth);
        format!(
            "SELECT k, {count} AS j, s, CAST({amount} AS DECIMAL(7,2)) AS d FROM {from} a GROUP BY {groups}"
        )
    }

    fn window(&mut self, depth: u32) -> String {
        let call = self.pick(&[
            "rank() OVER (PARTITION BY s ORDER BY d DESC, k)",
            "dense_rank() OVER (ORDER BY s)",
            "sum(j) OVER (PARTITION BY d)",
            "count(s) OVER (PARTITION BY k ORDER BY d)",
            "max(j) OVER (ORDER BY k RANGE BETWEEN 3 PRECEDING AND 1 FOLLOWING)",
        ]);
        format!("SELECT k, CAST({call} AS BIGINT) AS j, s, d FROM {} a", self.relation(depth))
    }

    fn query(&mut self, depth: u32) -> String {
        match self.random.random_range(0..11) {
            0..3 => self.join(depth),
            3..6 => self.subquery(depth),
            6 | 7 => {
                let operator =
                    self.pick(&["UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]);
                let (first, second, filter) =
                    (self.relation(depth), self.relation(depth), self.condition("b"));
                format!(
                    "SELECT k, j, s, d FROM {first} a {operator} SELECT k, j, s, d FROM {second} b WHERE {filter}"
                )
            }
            8 => self.aggregate(depth),
            9 => self.window(depth),
            _ => {
                format!("SELECT k, j, s, d FROM {} a ORDER BY d DESC, s, k, j LIMIT 25", self.relation(depth))
            }
        }
    }

    fn statement(seed: u64) -> String {
        let mut queries =
            Self { random: StdRng::seed_from_u64(seed), names: TABLES.map(String::from).into() };
        let named = queries.query(0);
        queries.names.extend(["named"; 3].map(String::from));
        let columns = queries.pick(&["*", "*", "k", "s, d", "count(*)"]);
        format!("WITH named AS ({named}) SELECT {columns} FROM ({}) q", queries.query(1))
    }
}

/// `SKEP_TEST_QUERIES` asks for a longer run.
#[test]
fn random_queries_give_the_same_rows_with_each_optimisation_on_and_off() {
    let count = std::env::var("SKEP_TEST_QUERIES").map_or(60, |count| count.parse().unwrap());
    let mut lab = tables();
    let mut with_rows = 0;
    for seed in 0..count {
        let query = Queries::statement(seed);
        lab.run(&format!("SET skep.optimizer.disabled={ALL_OFF}; SET skep.cache.size=0; SET skep.threads=1"));
        let expected = lab.rows(&query);
        with_rows += u64::from(!expected.is_empty());
        let one_off = ALL_OFF.split(',').map(|name| format!("SET skep.optimizer.disabled={name}"));
        let others = ["", "", "SET skep.cache.size=0", "SET skep.memory.limit=64KB", "SET skep.threads=1"];
        for setting in one_off.chain(others.map(String::from)) {
            lab.run(&format!("RESET; SET skep.threads=3; {setting}"));
            assert_eq!(lab.rows(&query), expected, "seed {seed}, after `{setting}`: {query}");
        }
        lab.run("RESET");
    }
    assert!(with_rows > count / 2, "only {with_rows} of {count} queries had rows");
}
