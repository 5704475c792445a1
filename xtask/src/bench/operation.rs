//! What a step asks of an engine. It is data rather than text because delta-rs changes tables without SQL.

use std::path::{Path, PathBuf};

use serde::Serialize;

const LINEITEM: &str = "orderkey partkey suppkey linenumber quantity extendedprice discount tax returnflag \
                        linestatus shipdate commitdate receiptdate shipinstruct shipmode comment";

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Operation {
    Query {
        sql: String,
    },
    /// Creates `table` from a Parquet file.
    Load {
        table: &'static str,
        file: PathBuf,
    },
    /// As `Load`, with a partition for each value of `column`. DuckDB's own format has no partitions.
    Partition {
        table: &'static str,
        column: &'static str,
        file: PathBuf,
    },
    Append {
        table: &'static str,
        file: PathBuf,
    },
    /// Creates an empty table of an `id` and a `name`.
    Create {
        table: &'static str,
    },
    Insert {
        table: &'static str,
        id: u32,
    },
    /// Adds one to `l_quantity`.
    Update {
        table: &'static str,
        filter: &'static str,
    },
    Delete {
        table: &'static str,
        filter: &'static str,
    },
    /// Takes `l_quantity` from the rows of `file` that match, and inserts the others.
    Merge {
        table: &'static str,
        file: PathBuf,
        on: &'static str,
    },
    Compact {
        table: &'static str,
    },
}

impl Operation {
    pub fn query(sql: impl Into<String>) -> Self {
        Self::Query { sql: sql.into() }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Load { file, .. }
            | Self::Partition { file, .. }
            | Self::Append { file, .. }
            | Self::Merge { file, .. } => Some(file),
            _ => None,
        }
    }

    /// The statement, given a new table's `storage` clause and the `source` that stands for the file.
    pub fn sql(&self, storage: &str, source: &str) -> String {
        match self {
            Self::Query { sql } => sql.clone(),
            Self::Load { table, .. } => format!("CREATE TABLE {table} {storage} AS SELECT * FROM {source}"),
            Self::Partition { table, column, .. } => {
                let partitioned =
                    if storage.is_empty() { String::new() } else { format!("PARTITIONED BY ({column})") };
                format!("CREATE TABLE {table} {partitioned} {storage} AS SELECT * FROM {source}")
            }
            Self::Append { table, .. } => format!("INSERT INTO {table} SELECT * FROM {source}"),
            Self::Create { table } => format!("CREATE TABLE {table} (id int, name string) {storage}"),
            Self::Insert { table, id } => format!("INSERT INTO {table} VALUES ({id}, 'row')"),
            Self::Update { table, filter } => {
                format!("UPDATE {table} SET l_quantity = l_quantity + 1 WHERE {filter}")
            }
            Self::Delete { table, filter } => format!("DELETE FROM {table} WHERE {filter}"),
            Self::Merge { table, on, .. } => format!(
                "MERGE INTO {table} AS t USING (SELECT * FROM {source}) AS s ON {on} \
                 WHEN MATCHED THEN UPDATE SET l_quantity = s.l_quantity WHEN NOT MATCHED THEN INSERT VALUES ({})",
                LINEITEM.split(' ').map(|column| format!("s.l_{column}")).collect::<Vec<_>>().join(", ")
            ),
            Self::Compact { table } => format!("ALTER TABLE {table} COMPACT 'major'"),
        }
    }
}
