//! `ANALYZE TABLE`: counts rows, files and bytes, and keeps the figures for `DESCRIBE FORMATTED`.
//!
//! The planner does not need them, since it reads exact counts from the files' footers.

use skep_acid::Snapshot;
use skep_core::{Field, Form, Properties};
use skep_hiveql::ast::{Name, ObjectName, PartitionSpec};
use skep_metastore::Table;
use skep_txn::{Access, Operation};
use skep_values::{Style, Value};

use crate::context::Context;
use crate::partition::Spec;
use crate::query::Query;
use crate::scan::{Finder, Reader, Shape};
use crate::task::Task;
use crate::transactions::Transactions;
use crate::write::target;
use crate::{Error, Result};

const TOTALS: [&str; 3] = ["numRows", "numFiles", "totalSize"];

/// Starts the property that holds a column's least and greatest value, nulls and distinct values, as JSON.
pub(crate) const COLUMN_STATISTICS: &str = "skep.statistics.";

pub(super) fn is_statistic(key: &str) -> bool {
    TOTALS.contains(&key) || key.starts_with(COLUMN_STATISTICS)
}

fn store(properties: &mut Properties, totals: [u64; 3]) {
    properties.extend(TOTALS.into_iter().zip(totals.map(|total| total.to_string())));
}

fn column_statistics(
    cx: &Context<'_>,
    transactions: &mut Transactions<'_>,
    table: &Table,
    field: &Field,
) -> Result<String> {
    let quote = skep_hiveql::quoted_name;
    let (column, from) =
        (quote(&field.name), format!("{}.{}", quote(&table.name.database), quote(&table.name.table)));
    let select = skep_hiveql::parse_query(&format!(
        "SELECT min({column}), max({column}), count(*) - count({column}), count(DISTINCT {column}) FROM {from}"
    ))?;
    let (query, columns) = Query::bind(cx, |binder| binder.bind_query(&select))?;
    let batch = query.rows(cx, transactions, columns.clone())?.next().expect("an aggregate gives a row")?;
    let cells = columns
        .iter()
        .zip(batch.columns())
        .map(|(Field { ty, .. }, array)| Value::at(array, ty, 0).to_text(ty, Style::Hive, cx.env.zone));
    Ok(serde_json::Value::from_iter(cells).to_string())
}

pub(crate) fn analyze<'a>(
    cx: &'a Context<'a>,
    name: &ObjectName,
    partition: &'a PartitionSpec,
    columns: Option<&[Name]>,
) -> Result<Task<'a>> {
    let mut table = cx.stored_table(name, "analyze")?;
    let whole = Spec::bind(cx, &table, partition)?.values.iter().all(Option::is_none);
    let all = target(&table);
    let fields: Vec<_> = match columns {
        None => Vec::new(),
        Some(_) if !whole => {
            return Err(Error::Unsupported(
                "column statistics of single partitions; analyze the whole table".into(),
            ));
        }
        Some([]) => table.fields().into_iter().filter(|field| !field.ty.is_nested()).collect(),
        Some(names) => names
            .iter()
            .map(|name| Ok(all.columns[all.position(name)?].field.clone()))
            .collect::<Result<_>>()?,
    };
    let (access, assumed) = (Access::table(&table, Operation::Define), table.clone());
    let task = Task::silent(move |transactions| {
        for field in &fields {
            let statistics = column_statistics(cx, transactions, &table, field)?;
            table.properties.set(format!("{COLUMN_STATISTICS}{}", field.name), statistics);
        }
        let txn = transactions.of(&table.name)?;
        let snapshot = table.is_transactional().then(|| txn.view(&table)).transpose()?.map(Snapshot::from);
        let (shape, mut sums) = (Shape::new(table.fields(), Vec::new(), Form::Query, false), [0; 3]);
        for mut partition in Spec::bind(cx, &table, partition)?.some_existing(cx)? {
            let (dir, mut finder) = (
                txn.engine().partition_dir(&table, &partition),
                Finder::new(cx, &table, None).verifying(txn.engine()),
            );
            let rows = Reader::count(cx, &shape, finder.of_partition(&partition, &dir, snapshot.as_ref())?)?;
            let files = finder.files(&partition, &dir, snapshot.as_ref())?;
            let totals = [rows, files.len() as u64, files.iter().map(|file| file.size).sum()];
            sums = std::array::from_fn(|index| sums[index] + totals[index]);
            if table.is_partitioned() {
                store(&mut partition.properties, totals);
                txn.alter_partition(&table, partition)?;
            }
        }
        if whole {
            store(&mut table.properties, sums);
            txn.alter_table(table)?;
        }
        Ok(())
    });
    Ok(task.assuming(&assumed).locking([access]))
}
