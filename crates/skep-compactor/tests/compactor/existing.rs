//! Tables made of files that were there before: Hive's directories, version 1, and plain ORC.

use std::path::Path;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StructArray};
use skep_core::TxnId;
use skep_orc::{Writer, WriterOptions};
use skep_txn::Survey;

use crate::*;

impl Fixture {
    /// `CREATE TABLE … LOCATION`, with Hive's valid write id list if there is one.
    pub fn adopt(&mut self, dir: &Path, valid: Option<&str>) {
        let found = skep_acid::survey(self.engine.storage(), dir, false).unwrap();
        let compactions = Vec::from_iter(found.compactions);
        let survey = Survey { partitions: Vec::new(), highest_write_id: found.highest_write_id, compactions };
        let (table, valid) = (
            Table { location: dir.to_owned(), ..definition(&[]) },
            valid.map_or_else(skep_core::ValidWriteIds::all, |list| list.parse().unwrap()),
        );
        self.table = self.run(|txn| txn.adopt_table(table, &survey, &valid).unwrap());
    }

    fn put_orc(&self, path: &Path, fields: &[Field], batch: &RecordBatch) {
        let storage = self.engine.storage().clone();
        storage.create_dir_all(path.parent().unwrap()).unwrap();
        let mut writer = Writer::new(storage, path.to_owned(), fields, WriterOptions::default()).unwrap();
        writer.write(batch).unwrap();
        writer.finish().unwrap();
    }

    /// Writes a bucket file of events: the operation, the row, and the current transaction.
    fn put_events(&self, dir: &Path, events: &[(i32, Row, i64)]) {
        use HiveType::{BigInt, Int, Struct};
        let names = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];
        let fields = names.into_iter().zip([Int, BigInt, Int, BigInt, BigInt, Struct(self.table.fields())]);
        let rows = Vec::from_iter(events.iter().map(|event| event.1));
        let mut arrays = rows::row_id_columns(&rows);
        arrays.insert(0, Arc::new(Int32Array::from_iter_values(events.iter().map(|event| event.0))));
        arrays.push(Arc::new(Int64Array::from_iter_values(events.iter().map(|event| event.2))));
        arrays.push(Arc::new(StructArray::from(rows::batch(&values(&rows)))) as ArrayRef);
        let batch = RecordBatch::try_from_iter(names.into_iter().zip(arrays)).unwrap();
        let fields = Vec::from_iter(fields.map(|(name, ty)| Field::new(name, ty)));
        self.put_orc(&dir.join("bucket_00000"), &fields, &batch);
    }
}

/// The event by which write `id` inserted the value `id`.
fn inserted(id: i32) -> (i32, Row, i64) {
    (0, Row { id, row_id: (id.into(), 1 << 29, 0) }, id.into())
}

#[test]
fn adopted_compactions_count_as_committed_and_no_row_is_hidden_doubled_or_cleaned_away() {
    let mut f = Fixture::empty();
    let dir = f.engine.root().join("hive");
    f.put_events(&dir.join("delta_0000001_0000001_0000"), &[inserted(1)]);
    f.put_events(&dir.join("base_0000002_v0000700"), &[1, 2].map(inserted));
    f.put_events(&dir.join("delta_0000003_0000004_v0000900"), &[3, 4].map(inserted));
    f.put_events(&dir.join("delta_0000005_0000005_0000"), &[inserted(5)]);
    f.adopt(&dir, Some("t:5:9223372036854775807::5"));
    assert!(f.statement().id() > TxnId(900));
    f.pass(&[("hive.compactor.delta.num.threshold", "0")]);
    assert_eq!((f.jobs(), f.ls().len()), (vec![], 4));

    // A cleaning that supersedes neither of Hive's compactions must not take them for failed ones.
    drop(f.paused_writer("", 6));
    f.compact(Minor);
    f.clean(&[]);
    assert_eq!(f.values(), [1, 2, 3, 4]);
    f.change("", Change::delete(3));
    f.compact(Minor);
    f.clean(&[]);
    assert_eq!(f.ls(), ["base_2_v", "delete_delta_3_7_v", "delta_3_7_v"]);
    f.compact(Major);
    f.clean(&[]);
    assert_eq!((f.ls(), f.values()), (vec!["base_7_v".into()], vec![1, 2, 4]));
}

#[test]
fn aborted_writes_inside_a_streaming_batch_count_towards_the_threshold() {
    let mut f = Fixture::empty();
    let dir = f.engine.root().join("hive");
    f.put_events(&dir.join("delta_0000001_0000004"), &[1, 2, 3, 4].map(inserted));
    f.adopt(&dir, Some("t:4:9223372036854775807::2,3"));
    f.set_property("no_auto_compaction", "false");
    f.pass(&[("hive.compactor.abortedtxn.threshold", "2")]);
    assert_eq!(f.ls(), ["delta_1_4"]);
    f.pass(&[("hive.compactor.abortedtxn.threshold", "1")]);
    assert_eq!((f.ls(), f.values()), (vec!["base_4_v".into()], vec![1, 4]));
}

#[test]
fn only_a_major_compaction_upgrades_version_1() {
    let mut f = Fixture::empty();
    let (dir, row) = (f.engine.root().join("hive"), |id, number| Row { id, row_id: (22, 0, number) });
    f.put_events(&dir.join("base_0000022"), &[0, 1, 2].map(|at| (0, row(at as i32, at), 22)));
    f.put_events(&dir.join("delta_0000023_0000023_0000"), &[(1, row(10, 0), 23)]);
    f.put_events(&dir.join("delta_0000024_0000024_0000"), &[(2, row(0, 1), 24)]);
    f.adopt(&dir, None);
    let is_version_1 = || skep_acid::survey(f.engine.storage(), &dir, true).unwrap().version_1;
    let rows = [row(2, 2), row(10, 0)];
    assert!(is_version_1() && f.rows() == rows);
    f.compact(Minor);
    assert_mentions(f.reason(), "only a major compaction");
    f.compact(Major);
    f.clean(&[]);
    assert!(!is_version_1() && f.rows() == rows);
    f.change("", Change::delete(10));
    assert_eq!((f.ls(), f.values()), (vec!["base_24_v".into(), "delete_delta_25".into()], vec![2]));
}

#[test]
fn converted_table_keeps_its_row_ids_and_loses_its_original_files() {
    for changed in [false, true] {
        let mut f = Fixture::of(definition(&[("transactional", "false")]));
        for (name, ids) in [("000000_0", [1, 2]), ("000000_0_copy_1", [3, 4])] {
            f.put_orc(&f.dir().join(name), &f.table.fields(), &rows::batch(&ids));
        }
        f.set_property("transactional", "true");
        if changed {
            f.change("", Change::delete(3));
        }
        let (mut reader, rows) = (f.begin(), f.rows());
        assert_eq!(rows.len(), 4 - usize::from(changed));
        f.compact(Major);
        f.clean(&[]);
        assert_eq!(read(&mut reader, &f.table, ""), rows);
        drop(reader);
        f.clean(&[]);
        assert_eq!((f.ls().len(), f.rows()), (1, rows));
    }
}
