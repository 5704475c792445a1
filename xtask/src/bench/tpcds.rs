//! TPC-DS: tables from `tpcgen-cli`, and queries in HiveQL from a directory that the user names.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::answers::Agreement;
use super::engine::{Engine, Launcher};
use super::operation::Operation;
use super::workload::{Query, Step, Work, Workload};
use crate::cache::cached;
use crate::process::output_whenever;

const TABLES: &str = "call_center catalog_page catalog_returns catalog_sales customer customer_address \
    customer_demographics date_dim household_demographics income_band inventory item promotion reason ship_mode store \
    store_returns store_sales time_dim warehouse web_page web_returns web_sales web_site";

/// What DuckDB needs in place of Hive's spelling, as regular expressions and their replacements.
const REWORDINGS: [(&str, &str); 3] =
    [("`", "\""), (r"([+-]) *(\d+) days\)", "$1 interval $2 day)"), (r"\) at,", ") \"at\",")];

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Unpartitioned,
    /// The three tables of sales have a partition for each day.
    Partitioned,
}

impl Layout {
    fn load(self, table: &'static str, file: PathBuf) -> Operation {
        let column = match (self, table) {
            (Self::Partitioned, "store_sales") => "ss_sold_date_sk",
            (Self::Partitioned, "catalog_sales") => "cs_sold_date_sk",
            (Self::Partitioned, "web_sales") => "ws_sold_date_sk",
            _ => return Operation::Load { table, file },
        };
        Operation::Partition { table, file, column }
    }
}

/// The statements in the directory `queries`, on tables of `scale` that are generated on first use.
pub fn workload(queries: &Path, layout: Layout, scale: f64, launcher: &Launcher) -> Result<Workload> {
    let (name, total, suffix) = match layout {
        Layout::Unpartitioned => ("tpcds", "TPC-DS", ""),
        Layout::Partitioned => ("tpcds-partitioned", "TPC-DS, partitioned", ", partitioned"),
    };
    let mut steps = Vec::new();
    for (title, sql) in statements(queries)? {
        let query = Query { duckdb: Some(for_duckdb(&sql)?), sql, agreement: Agreement::Loose };
        steps.push(Step {
            total: Some(total),
            ..Step::new(format!("TPC-DS {title}{suffix}"), Work::Query(query))
        });
    }
    let dir = cached(&format!("tpcds-{scale}"), &launcher.python, |dir| {
        let mut generator = Command::new(launcher.python.join("tpcgen-cli"));
        output_whenever(generator.args(["tpcds", "parquet", "-q", "-s", &scale.to_string(), "-o"]).arg(dir))
            .map(drop)
    })?;
    let load = |table| layout.load(table, dir.join(format!("{table}.parquet")));
    Ok(Workload {
        name,
        is_for: |engine| matches!(engine, Engine::Skep | Engine::Duckdb | Engine::DuckdbParquet),
        set_up: TABLES.split_whitespace().map(load).collect(),
        steps,
    })
}

/// The statements of the `.sql` files in `dir`, each with a title. `query2` comes before `query10`.
fn statements(dir: &Path) -> Result<Vec<(String, String)>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("listing {}", dir.display()))? {
        names
            .extend(entry?.file_name().to_str().and_then(|name| name.strip_suffix(".sql")).map(String::from));
    }
    names.sort_by_key(|name| (name.len(), name.clone()));
    let mut all = Vec::new();
    for name in names {
        let path = dir.join(format!("{name}.sql"));
        let own = split(&fs::read_to_string(&path).with_context(|| format!("reading {}", path.display()))?);
        let has_several = own.len() > 1;
        for (sql, number) in own.into_iter().zip(1..) {
            all.push((if has_several { format!("{name} ({number})") } else { name.clone() }, sql));
        }
    }
    ensure!(!all.is_empty(), "{} has no .sql file with a statement", dir.display());
    Ok(all)
}

/// The statements of a script, each on one line. No string in it may hold a `;` or a `--`.
fn split(script: &str) -> Vec<String> {
    let code = Vec::from_iter(
        script.lines().map(|line| line.split_once("--").map_or(line, |(code, _)| code).trim()),
    );
    code.join(" ").split(';').map(str::trim).filter(|sql| !sql.is_empty()).map(String::from).collect()
}

fn for_duckdb(sql: &str) -> Result<String> {
    let mut sql = sql.to_owned();
    for (pattern, replacement) in REWORDINGS {
        sql = Regex::new(pattern)?.replace_all(&sql, replacement).into_owned();
    }
    Ok(sql)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_becomes_statements_that_duckdb_reads() {
        let statements = split("-- one; two\nselect `a b`\n  from t;\nselect (d + 14 days); -- end\n");
        let reworded = Vec::from_iter(statements.iter().map(|sql| for_duckdb(sql).unwrap()));
        assert_eq!(reworded, ["select \"a b\" from t", "select (d + interval 14 day)"]);
    }
}
