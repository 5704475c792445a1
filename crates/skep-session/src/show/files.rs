//! `dfs -ls`, and the file counts of `SHOW TABLE EXTENDED`.

use std::path::{Path, PathBuf};

use skep_core::storage::Status;
use skep_core::{HiveType, Millis};
use skep_hiveql::ast::PartitionSpec;
use skep_metastore::{Column, Table};

use crate::context::Context;
use crate::partition_spec::Spec;
use crate::{Result, Rows, paths};

fn line(cx: &Context<'_>, path: &Path, status: &Status) -> String {
    let mode: String = "rwxrwxrwx"
        .chars()
        .zip((0..9).rev())
        .map(|(letter, bit)| if status.mode >> bit & 1 == 1 { letter } else { '-' })
        .collect();
    let time = chrono::DateTime::<chrono::Utc>::from(status.modified)
        .with_timezone(&cx.env.zone)
        .format("%Y-%m-%d %H:%M");
    let (kind, copies, size) = if status.is_dir { ('d', '-', 0) } else { ('-', '1', status.size) };
    format!(
        "{kind}{mode}   {copies} {} {} {size:>10} {time} {}",
        status.owner.user,
        status.owner.group,
        path.display()
    )
}

fn list_into(cx: &Context<'_>, dir: &Path, depth: usize, lines: &mut Vec<String>) -> Result<()> {
    for path in cx.storage.list(dir)?.into_iter().map(|entry| dir.join(entry.name)) {
        cx.control.check()?;
        // The cleaner may be at work.
        let Some(status) = cx.storage.status(&path)? else { continue };
        lines.push(line(cx, &path, &status));
        if status.is_dir && depth > 0 {
            list_into(cx, &path, depth - 1, lines)?;
        }
    }
    Ok(())
}

/// What `text` names. `DIR/t` stands for the table called `t`, wherever that is.
fn matches(cx: &Context<'_>, text: &str) -> Result<Vec<PathBuf>> {
    match cx.warehouse.engine().follow_name(&cx.path(text)?)? {
        Some(actual) => cx.matches(&actual.to_string_lossy()),
        None => cx.matches(text),
    }
}

/// A relative path is looked for in the working directory, and then in the warehouse.
pub(crate) fn list_files(cx: &Context<'_>, given: &[String], recursive: bool) -> Result<Rows> {
    const MAX_DEPTH: usize = 64;
    let root = cx.warehouse.engine().tables_root()?;
    let mut lines = Vec::new();
    let whole = [root.display().to_string()];
    for text in if given.is_empty() { &whole } else { given } {
        let found = matches(cx, text)
            .or_else(|error| matches(cx, &root.join(text).to_string_lossy()).map_err(|_| error))?;
        for path in found {
            match cx.storage.status(&path)? {
                Some(status) if !status.is_dir => lines.push(line(cx, &path, &status)),
                _ if recursive => list_into(cx, &path, MAX_DEPTH, &mut lines)?,
                _ => {
                    let start = lines.len();
                    list_into(cx, &path, 0, &mut lines)?;
                    lines.insert(start, format!("Found {} items", lines.len() - start));
                }
            }
        }
    }
    Rows::of_text(["dfs_output"], lines.into_iter().map(|line| [line]))
}

/// Columns as Hive spells them here, in Thrift's type names.
fn thrift_struct(name: &str, columns: &[Column]) -> String {
    let member = |Column { field, .. }: &Column| {
        let ty = match &field.ty {
            HiveType::Boolean => "bool".into(),
            HiveType::TinyInt => "byte".into(),
            HiveType::SmallInt => "i16".into(),
            HiveType::Int => "i32".into(),
            HiveType::BigInt => "i64".into(),
            other => other.to_string(),
        };
        format!(" {ty} {}", field.name)
    };
    format!("struct {name} {{{}}}", columns.iter().map(member).collect::<Vec<_>>().join(","))
}

pub(super) fn table_status(cx: &Context<'_>, table: &Table, spec: &PartitionSpec) -> Result<Vec<String>> {
    let (engine, bound) = (cx.engine_of(&table.name)?, Spec::bind(cx, table, spec)?);
    let own = (!spec.is_empty()).then(|| bound.existing(cx)).transpose()?;
    let (mut sizes, mut updated) = (Vec::new(), 0);
    for partition in if table.is_view() { Vec::new() } else { bound.matching(cx)? } {
        let dir = engine.partition_dir(table, &partition);
        if let Some(status) = cx.storage.status(&dir)? {
            sizes.extend(skep_acid::list_files(&*cx.storage, &dir)?.iter().map(|file| file.size));
            updated = updated.max(Millis::from(status.modified).0);
        }
    }
    let (input, output) =
        own.as_ref().map_or(&table.format, |partition| &partition.format).file.hadoop_classes();
    let location =
        own.map_or_else(|| engine.table_dir(table), |partition| engine.partition_dir(table, &partition));
    let facts = [
        ("tableName", table.name.table.clone()),
        ("owner", table.owner.clone()),
        ("location", if table.is_view() { "null".into() } else { paths::url(&location) }),
        ("inputformat", input.into()),
        ("outputformat", output.into()),
        ("columns", thrift_struct("columns", &table.columns)),
        ("partitioned", table.is_partitioned().to_string()),
        (
            "partitionColumns",
            if table.is_partitioned() {
                thrift_struct("partition_columns", &table.partition_columns)
            } else {
                String::new()
            },
        ),
        ("totalNumberFiles", sizes.len().to_string()),
        ("totalFileSize", sizes.iter().sum::<u64>().to_string()),
        ("maxFileSize", sizes.iter().max().unwrap_or(&0).to_string()),
        ("minFileSize", sizes.iter().min().unwrap_or(&0).to_string()),
        ("lastUpdateTime", updated.to_string()),
    ];
    Ok(facts.into_iter().map(|(label, value)| format!("{label}:{value}")).chain([String::new()]).collect())
}
