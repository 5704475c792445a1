//! The functions that jobs use most, each in one aggregate over rows made from TPC-H's `orders`, and reading the same
//! rows from CSV and JSON.

use std::path::Path;

use anyhow::Result;

use super::data::Data;
use super::engine::{Engine, Launcher};
use super::operation::Operation;
use super::workload::{Query, Step, Work, Workload};
use crate::cache::{cached, with_scratch};

const ROWS: &str = "SELECT o_orderkey AS id, CAST(o_custkey AS int) AS n, o_totalprice AS price, \
    CAST(o_totalprice AS double) AS x, nullif(o_custkey % 5, 0) AS gap, o_orderdate AS d, \
    o_orderdate + to_seconds(o_orderkey % 86400) AS ts, o_orderpriority AS priority, o_clerk AS clerk, \
    o_comment AS note, CAST(o_orderdate AS varchar) AS d_text, CAST(ts AS varchar) AS ts_text, \
    CAST(o_totalprice AS varchar) AS price_text, CAST(o_orderkey AS varchar) AS id_text, \
    'id:' || o_orderkey || ',status:' || o_orderstatus || ',clerk:' || o_clerk AS pairs, \
    CAST(to_json({'id': o_orderkey, 'note': o_comment, 'by': {'clerk': o_clerk}}) AS varchar) AS doc FROM orders";

/// What is measured, the aggregate in HiveQL, and the same for DuckDB where it spells that differently.
const AGGREGATES: &[(&str, &str, Option<&str>)] = &[
    (
        "split and an index",
        "sum(length(split(note, ' ')[1]))",
        Some("sum(length(string_split(note, ' ')[2]))"),
    ),
    ("size of split", "sum(size(split(note, ' ')))", Some("sum(len(string_split(note, ' ')))")),
    ("regexp_extract", "sum(length(regexp_extract(note, '([a-z]+)ly ', 1)))", None),
    (
        "regexp_replace",
        "sum(length(regexp_replace(note, '[aeiou]+', '_')))",
        Some("sum(length(regexp_replace(note, '[aeiou]+', '_', 'g')))"),
    ),
    (
        "rlike",
        "sum(if(note RLIKE 'f[a-z]+ly', 1, 0))",
        Some("sum(if(regexp_matches(note, 'f[a-z]+ly'), 1, 0))"),
    ),
    (
        "str_to_map and a key",
        "sum(length(str_to_map(pairs)['clerk']))",
        Some(
            "sum(length(map_from_entries([(e[1], e[2]) FOR e IN [split(p, ':') FOR p IN split(pairs, ',')]])['clerk']))",
        ),
    ),
    ("concat, upper and substr", "max(concat(upper(substr(note, 1, 10)), '-', clerk))", None),
    ("concat_ws", "max(concat_ws('-', priority, clerk, note))", None),
    ("lower of repeated text", "max(lower(priority))", None),
    ("substr from the end", "max(substr(note, -5))", None),
    ("instr", "sum(instr(note, 'the'))", None),
    ("replace", "sum(length(replace(note, 'the', 'a')))", None),
    ("lpad", "max(lpad(id_text, 12, '0'))", None),
    ("trim", "sum(length(trim(note)))", None),
    (
        "get_json_object",
        "max(get_json_object(doc, '$.by.clerk'))",
        Some("max(json_extract_string(doc, '$.by.clerk'))"),
    ),
    ("date_format of a date", "max(date_format(d, 'yyyy-MM'))", Some("max(strftime(d, '%Y-%m'))")),
    (
        "date_format of a timestamp",
        "max(date_format(ts, 'yyyy-MM-dd HH:mm'))",
        Some("max(strftime(ts, '%Y-%m-%d %H:%M'))"),
    ),
    (
        "from_unixtime",
        "max(from_unixtime(id * 100))",
        Some("max(strftime(make_timestamp(id * 100000000), '%Y-%m-%d %H:%M:%S'))"),
    ),
    (
        "unix_timestamp of text",
        "sum(unix_timestamp(ts_text))",
        Some("sum(epoch_ms(strptime(ts_text, '%Y-%m-%d %H:%M:%S')) // 1000)"),
    ),
    (
        "datediff of text",
        "sum(datediff(d_text, '1992-01-01'))",
        Some("sum(CAST(d_text AS date) - DATE '1992-01-01')"),
    ),
    ("year and month", "sum(year(d) * 100 + month(d))", None),
    ("hour", "sum(hour(ts))", None),
    ("date_add", "max(date_add(d, n))", Some("max(d + n)")),
    (
        "add_months",
        "max(add_months(d, 12))",
        Some("max(CAST(CAST(d + INTERVAL 12 MONTH AS date) AS varchar))"),
    ),
    (
        "trunc of a date",
        "max(trunc(d, 'MM'))",
        Some("max(CAST(CAST(date_trunc('month', d) AS date) AS varchar))"),
    ),
    ("A timestamp plus an interval", "max(ts + INTERVAL '90' MINUTE)", None),
    ("Text to timestamp", "max(CAST(ts_text AS timestamp))", None),
    ("Timestamp to text", "max(CAST(ts AS string))", None),
    ("Text to bigint", "sum(CAST(id_text AS bigint))", None),
    ("Bigint to text", "max(CAST(id AS string))", None),
    ("Text to decimal", "sum(CAST(price_text AS decimal(15,2)))", None),
    ("Decimal to text to double", "max(CAST(CAST(price AS string) AS double))", None),
    ("Double to decimal", "sum(CAST(x AS decimal(15,2)))", None),
    ("Decimal product and sum", "sum(price * 1.07 + n)", None),
    ("Decimal quotient", "max(round(price / n, 2))", None),
    (
        "CASE with round of a decimal",
        "sum(CASE WHEN n % 2 = 0 THEN round(price * 1.1, 1) ELSE price END)",
        None,
    ),
    ("round of a double", "max(round(x / 7, 2))", None),
    ("floor, sqrt and abs", "sum(floor(sqrt(abs(x))))", Some("sum(CAST(floor(sqrt(abs(x))) AS bigint))")),
    ("coalesce and greatest", "sum(greatest(coalesce(gap, 9), 2))", None),
    ("pmod", "sum(pmod(n, 7))", Some("sum((n % 7 + 7) % 7)")),
];

/// Reads every column of a file.
const OF_FILE: &str = "SELECT count(*), sum(o_orderkey), sum(o_custkey), max(o_orderstatus), max(o_totalprice), \
    max(o_orderdate), max(o_orderpriority), max(o_clerk), sum(o_shippriority), sum(length(o_comment)) FROM";

/// The workload for `scale`, whose files are made on first use.
pub fn workload(data: &Data, scale: f64, launcher: &Launcher) -> Result<Workload> {
    let dir = cached(&format!("expressions-{scale}"), (&launcher.python, ROWS), |dir| {
        generate(data, launcher, dir)
    })?;
    let select = |aggregate| format!("SELECT {aggregate} FROM facts");
    let mut steps = Vec::new();
    for (title, hive, duckdb) in AGGREGATES {
        steps.push(Step::new(
            *title,
            Work::Query(Query { duckdb: duckdb.map(select), ..select(hive).into() }),
        ));
    }
    for (title, name) in [("Reading a CSV file", "orders.csv"), ("Reading a JSON file", "orders.json")] {
        steps.push(Step::new(title, Work::Query(format!("{OF_FILE} '{}'", dir.join(name).display()).into())));
    }
    Ok(Workload {
        name: "expressions",
        is_for: |engine| matches!(engine, Engine::Skep | Engine::Duckdb),
        set_up: vec![Operation::Load { table: "facts", file: dir.join("facts.parquet") }],
        steps,
    })
}

fn generate(data: &Data, launcher: &Launcher, dir: &Path) -> Result<()> {
    with_scratch(|scratch| {
        let mut duckdb = launcher.connect(Engine::DuckdbParquet, scratch)?;
        duckdb.run(&Operation::Load { table: "orders", file: data.file("orders") })?;
        for (query, name) in
            [(ROWS, "facts.parquet"), ("FROM orders", "orders.csv"), ("FROM orders", "orders.json")]
        {
            duckdb.run(&Operation::query(format!("COPY ({query}) TO '{}'", dir.join(name).display())))?;
        }
        Ok(())
    })
}
