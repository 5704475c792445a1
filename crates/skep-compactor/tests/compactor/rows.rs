//! Statements on a table `(id int)`, without SQL.

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use skep_acid::{DeltaWriter, Output, Pruning, Read, Snapshot, WriteKind, WriteSpec, row_id_type};
use skep_core::storage::Storage;
use skep_core::{BucketId, Form};
use skep_metastore::TableWrite;
use skep_txn::{OutputKind, partition_write};

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub id: i32,
    /// The write id, the bucket property and the row's number.
    pub row_id: (i64, i32, i64),
}

pub fn values(rows: &[Row]) -> Vec<i32> {
    rows.iter().map(|row| row.id).collect()
}

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub insert: Vec<i32>,
    pub delete: Vec<i32>,
    pub overwrite: bool,
    /// Whether its inserts are a `MERGE`'s.
    pub merges: bool,
}

impl Change {
    pub fn insert(ids: impl IntoIterator<Item = i32>) -> Self {
        Self { insert: Vec::from_iter(ids), ..Self::default() }
    }

    pub fn delete(id: i32) -> Self {
        Self { delete: vec![id], ..Self::default() }
    }

    pub fn overwrite(ids: impl IntoIterator<Item = i32>) -> Self {
        Self { overwrite: true, ..Self::insert(ids) }
    }
}

pub fn batch(ids: &[i32]) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int32Array::from(ids.to_vec())) as ArrayRef)]).unwrap()
}

pub fn row_id_columns(rows: &[Row]) -> Vec<ArrayRef> {
    vec![
        Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.row_id.0))),
        Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.row_id.1))),
        Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.row_id.2))),
    ]
}

pub type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// The rows that `snapshot` sees in `dir`, sorted.
fn try_scan(storage: &Arc<dyn Storage>, dir: &std::path::Path, snapshot: &Snapshot) -> Fallible<Vec<Row>> {
    let files = skep_acid::Table::new(storage.clone(), definition(&[]).fields());
    let (read, mut rows) = (Read::new(vec![Output::Column(0, Form::Query), Output::RowId]), Vec::new());
    for split in files.plan(dir, snapshot, &Pruning::default())?.splits {
        for batch in files.read(&split, &read)? {
            let batch = batch?;
            let (ids, key) = (batch.column(0).as_primitive::<Int32Type>(), batch.column(1).as_struct());
            let long = |column: usize, at| key.column(column).as_primitive::<Int64Type>().value(at);
            let buckets = key.column(1).as_primitive::<Int32Type>();
            let row = |at| Row { id: ids.value(at), row_id: (long(0, at), buckets.value(at), long(2, at)) };
            rows.extend((0..batch.num_rows()).map(row));
        }
    }
    rows.sort();
    Ok(rows)
}

/// `SELECT`.
fn try_read(txn: &mut Transaction, table: &Table, partition: &str) -> Fallible<Vec<Row>> {
    txn.lock(&[Access::partition(table, partition, Operation::Read)], &Wait::default())?;
    let (engine, snapshot) = (txn.engine(), txn.view(table)?.into());
    try_scan(engine.storage(), &engine.table_dir(table).join(partition), &snapshot)
}

/// One statement. It takes the weakest lock, so that only conflicts protect it.
pub fn try_write(txn: &mut Transaction, table: &Table, partition: &str, change: Change) -> Fallible<()> {
    txn.lock(&[Access::partition(table, partition, Operation::Write)], &Wait::default())?;
    let mut victims = if change.delete.is_empty() { Vec::new() } else { try_read(txn, table, partition)? };
    victims.retain(|row| change.delete.contains(&row.id));
    let (output, kind) = match change.overwrite {
        true => (txn.new_output(table, OutputKind::Base)?, WriteKind::Base),
        false => (txn.new_output(table, OutputKind::Delta)?, WriteKind::Delta),
    };
    let dir = txn.engine().table_dir(table).join(partition);
    let spec =
        WriteSpec { kind, ..WriteSpec::delta(&dir, &table.fields(), output.write_id, output.statement) };
    let writer = DeltaWriter::new(txn.engine().storage().clone(), spec)?;
    writer.insert(&batch(&change.insert), BucketId(0))?;
    if !victims.is_empty() {
        let DataType::Struct(fields) = row_id_type().to_arrow(Form::Query) else { unreachable!() };
        writer.delete(&StructArray::new(fields, row_id_columns(&victims), None))?;
    }
    let partitions = [(partition.to_owned(), partition_write(writer.publish()?))].into();
    txn.record(table, TableWrite { partitions, merge_inserted: change.merges, ..TableWrite::default() })?;
    txn.end_statement();
    Ok(())
}

pub fn scan(storage: &Arc<dyn Storage>, dir: &std::path::Path, snapshot: &Snapshot) -> Vec<Row> {
    try_scan(storage, dir, snapshot).unwrap()
}

pub fn read(txn: &mut Transaction, table: &Table, partition: &str) -> Vec<Row> {
    try_read(txn, table, partition).unwrap()
}

pub fn write(txn: &mut Transaction, table: &Table, partition: &str, change: Change) {
    try_write(txn, table, partition, change).unwrap();
}
