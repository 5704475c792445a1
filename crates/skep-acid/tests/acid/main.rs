//! The ACID layout on real files, against Hive's rules and a model. A failure names the seed that replays it.

mod choice;
mod foreign;
mod hashing;
mod model;
mod scanning;
mod writing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use skep_acid::*;
use skep_core::storage::{LocalStorage, Storage};
use skep_core::*;

/// Bucket 0, statement 0.
const FIRST_BUCKET: i32 = 1 << 29;

/// A partition of a table `(id int, name string)`, in which every name is made from its id.
struct Partition {
    storage: Arc<dyn Storage>,
    path: PathBuf,
    properties: Properties,
    bucketing: Option<Bucketing>,
    table: Table,
    _dir: tempfile::TempDir,
}

fn columns() -> Vec<Field> {
    vec![Field::new("id", HiveType::Int), Field::new("name", HiveType::String)]
}

fn rows(ids: impl IntoIterator<Item = i32>) -> RecordBatch {
    let ids = Int32Array::from_iter_values(ids);
    let names = StringArray::from_iter_values(ids.values().iter().map(|id| format!("name {id}")));
    RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("name", Arc::new(names))]).unwrap()
}

fn row_id(write_id: i64, bucket: i32, row: i64) -> RowId {
    RowId { write_id: WriteId(write_id), bucket, row }
}

fn id_columns(ids: &[RowId]) -> Vec<ArrayRef> {
    vec![
        Arc::new(Int64Array::from_iter_values(ids.iter().map(|id| id.write_id.0))),
        Arc::new(Int32Array::from_iter_values(ids.iter().map(|id| id.bucket))),
        Arc::new(Int64Array::from_iter_values(ids.iter().map(|id| id.row))),
    ]
}

fn id_array(ids: &[RowId]) -> StructArray {
    let DataType::Struct(fields) = row_id_type().to_arrow(Form::Query) else { unreachable!() };
    StructArray::new(fields, id_columns(ids), None)
}

fn ids_in(columns: &[ArrayRef]) -> Vec<RowId> {
    let (write_ids, rows) = (columns[0].as_primitive::<Int64Type>(), columns[2].as_primitive::<Int64Type>());
    let buckets = columns[1].as_primitive::<Int32Type>();
    (0..rows.len()).map(|at| row_id(write_ids.value(at), buckets.value(at), rows.value(at))).collect()
}

fn snapshot(list: &str) -> Snapshot {
    Snapshot::new(format!("t:{list}").parse().unwrap(), Committed::All)
}

fn names_in(dir: &Path) -> Vec<String> {
    LocalStorage.list(dir).unwrap().into_iter().map(|entry| entry.name).collect()
}

impl Partition {
    fn new() -> Self {
        let (dir, storage) = (tempfile::tempdir().unwrap(), Arc::new(LocalStorage));
        let table = Table::new(storage.clone(), columns()).with_cache(Arc::default(), 1);
        Self {
            storage,
            path: dir.path().join("p=1"),
            properties: Properties::default(),
            bucketing: None,
            table,
            _dir: dir,
        }
    }

    fn spec(&self, write_id: i64, statement: u16) -> WriteSpec {
        let spec = WriteSpec::delta(&self.path, &columns(), WriteId(write_id), StatementId(statement));
        WriteSpec { properties: self.properties.clone(), bucketing: self.bucketing.clone(), ..spec }
    }

    fn write(&self, spec: WriteSpec, inserts: impl IntoIterator<Item = i32>, deletes: &[RowId]) -> Published {
        let writer = DeltaWriter::new(self.storage.clone(), spec).unwrap();
        writer.insert(&rows(inserts), BucketId(0)).unwrap();
        if !deletes.is_empty() {
            writer.delete(&id_array(deletes)).unwrap();
        }
        writer.publish().unwrap()
    }

    /// The row id and `id` of each row of `splits`, sorted.
    fn read(&self, splits: &[Split], filter: Option<RowFilter>) -> Vec<(RowId, i32)> {
        let outputs = vec![Output::Column(1, Form::Query), Output::RowId, Output::Column(0, Form::Query)];
        let (read, mut found) = (Read { filter, ..Read::new(outputs) }, Vec::new());
        for batch in
            splits.iter().flat_map(|split| self.table.read(split, &read).unwrap()).map(Result::unwrap)
        {
            let values = batch.column(2).as_primitive::<Int32Type>().values();
            assert!(
                batch
                    .column(0)
                    .as_string_view()
                    .iter()
                    .zip(values)
                    .all(|(name, id)| name == Some(&format!("name {id}")))
            );
            found.extend(
                ids_in(batch.column(1).as_struct().columns()).into_iter().zip(values.iter().copied()),
            );
        }
        found.sort();
        found
    }

    fn plan(&self, snapshot: &Snapshot) -> Result<Plan> {
        self.table.plan(&self.path, snapshot, &Pruning::default())
    }

    fn scan(&self, snapshot: &Snapshot) -> Vec<(RowId, i32)> {
        self.read(&self.plan(snapshot).unwrap().splits, None)
    }

    fn values(&self, snapshot: &Snapshot) -> Vec<i32> {
        self.scan(snapshot).into_iter().map(|(_, value)| value).collect()
    }

    fn rewrite(
        &self,
        kind: CompactionKind,
        snapshot: &Snapshot,
        txn: i64,
        max_deltas: usize,
    ) -> Option<Rewrite> {
        let layout = Layout::read(&*self.storage, &self.path, snapshot).unwrap();
        Some(Rewrite {
            partition: self.path.clone(),
            inputs: layout.compaction_inputs(kind, &snapshot.write_ids, max_deltas)?,
            write_ids: snapshot.write_ids.clone(),
            txn: TxnId(txn),
            columns: columns(),
            properties: self.properties.clone(),
            keep_owner: true,
            keep_history: false,
        })
    }

    fn compact(&self, kind: CompactionKind, snapshot: &Snapshot) -> Result<Published> {
        self.rewrite(kind, snapshot, 99, 500).unwrap().run(&self.storage, &|| false)
    }
}
