//! The steps of the benchmark, in workloads that each start from a new process and no tables.

use clap::ValueEnum;

use super::answers::Agreement;
use super::data::{Data, TABLES};
use super::engine::Engine;
use super::operation::Operation;
use super::tpch;

const TOTALS: &str = "SELECT count(*), sum(l_orderkey), sum(l_quantity), sum(l_extendedprice) FROM lineitem";
const SMALL_TOTAL: &str = "SELECT sum(id) FROM small";
const Q1: &str = "SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), \
    sum(l_extendedprice * (1 - l_discount)), avg(l_discount), count(*) FROM lineitem \
    WHERE l_shipdate <= DATE '1998-09-02' GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus";

/// What `--steps` chooses from.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Choice {
    Load,
    /// Q1 and Q6 after the load, after the changes and after compaction.
    Scan,
    UpdateKey,
    Update,
    Delete,
    Merge,
    Compact,
    /// Deletes half the rows, and scans.
    Half,
    Commits,
    /// A whole command on a small table.
    Start,
    /// A query on one partition of 10, and on one of 10,000.
    Partitions,
    Tpch,
    /// Inserts and deletes orders, and runs the 22 queries again.
    Refresh,
    /// Common functions and casts, and reading CSV and JSON.
    Expressions,
    /// The queries in the directory that --tpcds names.
    Tpcds,
    /// The same, with a partition for each day of sales.
    TpcdsPartitioned,
}

pub struct Query {
    pub sql: String,
    /// The same for DuckDB, where it spells that differently.
    pub duckdb: Option<String>,
    pub agreement: Agreement,
}

impl From<String> for Query {
    fn from(sql: String) -> Self {
        Self { sql, duckdb: None, agreement: Agreement::Close }
    }
}

impl Query {
    pub fn for_engine(&self, engine: Engine) -> &str {
        match (engine, &self.duckdb) {
            (Engine::Duckdb | Engine::DuckdbParquet, Some(reworded)) => reworded,
            _ => &self.sql,
        }
    }
}

pub enum Work {
    /// Timed several times over.
    Query(Query),
    /// Timed once, and followed by a query that shows their effect.
    Changes(Vec<Operation>, &'static str),
    /// A process that runs one query.
    Command(&'static str),
}

pub struct Step {
    pub title: String,
    /// The title of the total that this step is a part of.
    pub total: Option<&'static str>,
    pub work: Work,
    /// The published answer, if there is one.
    pub reference: Option<Vec<String>>,
}

pub struct Workload {
    pub name: &'static str,
    /// Whether an engine takes part.
    pub is_for: fn(Engine) -> bool,
    /// Not timed.
    pub set_up: Vec<Operation>,
    pub steps: Vec<Step>,
}

impl Step {
    pub fn new(title: impl Into<String>, work: Work) -> Self {
        Self { title: title.into(), total: None, work, reference: None }
    }
}

/// The workloads on TPC-H's tables that hold any of `chosen`.
pub fn plan(chosen: &[Choice], data: &Data, scale: f64, commits: u32) -> Vec<Workload> {
    let mut workloads = vec![
        lineitem(chosen, data, scale),
        small(chosen, commits),
        partitions(chosen, data),
        queries(chosen, data, scale),
    ];
    workloads.retain(|workload| !workload.steps.is_empty());
    workloads
}

/// Has an engine load its code, and a JVM compile it, before anything is timed.
pub fn warm_up(data: &Data) -> Vec<Operation> {
    let (table, filter) = ("warm_up", "l_linenumber = 1");
    let query = Operation::query(Q1.replace("lineitem", table));
    vec![Operation::Load { table, file: data.file("merged") }, query, Operation::Update { table, filter }]
}

fn lineitem(chosen: &[Choice], data: &Data, scale: f64) -> Workload {
    let (table, on) = ("lineitem", "t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber");
    let change = |title: &str, operation| Step::new(title, Work::Changes(vec![operation], TOTALS));
    let scans = |when: &str| {
        [("Q1", Q1.to_owned()), ("Q6", tpch::query(6, scale))]
            .map(|(name, sql)| Step::new(format!("{name}{when}"), Work::Query(sql.into())))
    };
    let one_order = if scale >= 0.51 { "l_orderkey = 3000001" } else { "l_orderkey = 3009" };
    let changes = [
        (Choice::UpdateKey, "Update one order", Operation::Update { table, filter: one_order }),
        (Choice::Update, "Update 1%", Operation::Update { table, filter: "l_orderkey % 100 = 7" }),
        (Choice::Delete, "Delete 1%", Operation::Delete { table, filter: "l_orderkey % 100 = 11" }),
        (Choice::Merge, "Merge 1%", Operation::Merge { table, file: data.file("merged"), on }),
    ];
    let scans_if_chosen = |when| scans(when).into_iter().filter(|_| chosen.contains(&Choice::Scan));
    let changes: Vec<_> = changes.into_iter().filter(|(choice, ..)| chosen.contains(choice)).collect();
    let mut steps = Vec::from_iter(scans_if_chosen(""));
    if !changes.is_empty() {
        steps.extend(changes.into_iter().map(|(_, title, operation)| change(title, operation)));
        steps.extend(scans_if_chosen(" after the changes"));
    }
    if chosen.contains(&Choice::Compact) {
        steps.push(change("Major compaction", Operation::Compact { table }));
        steps.extend(scans_if_chosen(" after compaction"));
    }
    if chosen.contains(&Choice::Half) {
        steps.push(change("Delete half", Operation::Delete { table, filter: "l_partkey % 2 = 0" }));
        steps.extend(scans(" with half deleted"));
    }
    if !steps.is_empty() || chosen.contains(&Choice::Load) {
        steps.insert(0, change("Load from Parquet", Operation::Load { table, file: data.file(table) }));
    }
    Workload { name: "lineitem", is_for: |_| true, set_up: Vec::new(), steps }
}

fn small(chosen: &[Choice], commits: u32) -> Workload {
    let table = "small";
    let inserts = |ids: std::ops::Range<u32>| ids.map(|id| Operation::Insert { table, id }).collect();
    let (mut set_up, mut steps) = (vec![Operation::Create { table }], Vec::new());
    set_up.push(Operation::Insert { table, id: 0 });
    if chosen.contains(&Choice::Start) {
        steps.push(Step::new("Start, query a small table, exit", Work::Command(SMALL_TOTAL)));
    }
    if chosen.contains(&Choice::Commits) {
        let batch = |title: String, ids| Step::new(title, Work::Changes(inserts(ids), SMALL_TOTAL));
        let (first, last) = (commits.min(200), commits.saturating_sub(200).max(200));
        steps.push(batch(format!("{first} one-row commits"), 0..first));
        for ids in [first..last.min(commits), last..commits].into_iter().filter(|ids| !ids.is_empty()) {
            steps.push(batch(format!("Commits {} to {}", ids.start + 1, ids.end), ids));
        }
    }
    Workload { name: "small", is_for: |_| true, set_up, steps }
}

fn partitions(chosen: &[Choice], data: &Data) -> Workload {
    let tables = [("few", "10"), ("many", "10,000")];
    let query = |(table, count)| {
        Step::new(
            format!("One partition of {count}"),
            Work::Query(format!("SELECT id FROM {table} WHERE p = 7").into()),
        )
    };
    Workload {
        name: "partitions",
        is_for: |engine| !engine.only_scans(),
        set_up: tables
            .map(|(table, _)| Operation::Partition { table, column: "p", file: data.file(table) })
            .into(),
        steps: if chosen.contains(&Choice::Partitions) { tables.map(query).into() } else { Vec::new() },
    }
}

fn queries(chosen: &[Choice], data: &Data, scale: f64) -> Workload {
    let all = |total, suffix: &'static str, published: bool| {
        (1..=22).map(move |number| Step {
            total: Some(total),
            reference: published.then(|| tpch::reference(number)),
            ..Step::new(format!("TPC-H Q{number}{suffix}"), Work::Query(tpch::query(number, scale).into()))
        })
    };
    let mut steps = Vec::new();
    if chosen.contains(&Choice::Tpch) {
        steps.extend(all("All 22 TPC-H queries", "", scale == 1.0));
    }
    if chosen.contains(&Choice::Refresh) {
        let refresh = vec![
            Operation::Append { table: "orders", file: data.file("new_orders") },
            Operation::Append { table: "lineitem", file: data.file("new_lineitem") },
            Operation::Delete { table: "orders", filter: "o_orderkey % 1000 = 501" },
            Operation::Delete { table: "lineitem", filter: "l_orderkey % 1000 = 501" },
        ];
        steps.push(Step::new("Refresh inserts and deletes", Work::Changes(refresh, TOTALS)));
        steps.extend(all("All 22 after the refresh", " after the refresh", false));
    }
    Workload {
        name: "tpch",
        is_for: |_| true,
        set_up: TABLES.map(|table| Operation::Load { table, file: data.file(table) }).into(),
        steps,
    }
}
