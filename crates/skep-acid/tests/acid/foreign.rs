//! Layouts that other programs write: plain files, streaming batches, task attempts and version 1.

use skep_orc::{Writer, WriterOptions};

use super::*;

fn writer(partition: &Partition, name: &str, fields: &[Field]) -> Writer {
    let path = partition.path.join(name);
    partition.storage.create_dir_all(path.parent().unwrap()).unwrap();
    Writer::new(partition.storage.clone(), path, fields, WriterOptions::default()).unwrap()
}

fn plain(partition: &Partition, name: &str, values: impl IntoIterator<Item = i32>) {
    let mut writer = writer(partition, name, &columns());
    writer.write(&rows(values)).unwrap();
    writer.finish().unwrap();
}

/// The operation, row id, current transaction and value.
type Event = (i32, RowId, i64, i32);

fn event_writer(partition: &Partition, name: &str) -> Writer {
    use HiveType::*;
    let names = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];
    let fields = names.into_iter().zip([Int, BigInt, Int, BigInt, BigInt, Struct(columns())]);
    writer(partition, name, &fields.map(|(name, ty)| Field::new(name, ty)).collect::<Vec<_>>())
}

fn append(writer: &mut Writer, events: &[Event]) -> u64 {
    let mut arrays: Vec<ArrayRef> =
        vec![Arc::new(Int32Array::from_iter_values(events.iter().map(|event| event.0)))];
    arrays.extend(id_columns(&events.iter().map(|event| event.1).collect::<Vec<_>>()));
    arrays.push(Arc::new(Int64Array::from_iter_values(events.iter().map(|event| event.2))));
    arrays.push(Arc::new(StructArray::from(rows(events.iter().map(|event| event.3)))));
    writer.write(&RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("c", array))).unwrap()).unwrap();
    writer.write_footer().unwrap().size
}

fn events(partition: &Partition, name: &str, events: &[Event]) {
    append(&mut event_writer(partition, name), events);
}

#[test]
fn plain_files_are_numbered_by_bucket_in_order_of_path_and_keep_their_ids_when_compacted() {
    let partition = Partition::new();
    plain(&partition, "000000_0", [1, 2]);
    plain(&partition, "000000_0_copy_2", [4]);
    plain(&partition, "000000_0_copy_10", [3]);
    plain(&partition, "HIVE_UNION_SUBDIR_1/000000_0", [5]);
    plain(&partition, "000001_0", [6]);
    plain(&partition, "delta_0000001_0000001_0002/000000_0", [7]);
    std::fs::write(partition.path.join("000000_0_copy_1"), "").unwrap();
    partition.write(partition.spec(2, 0), [], &[row_id(0, FIRST_BUCKET, 1)]);
    let mut expected: Vec<_> =
        [(0, 1), (2, 3), (3, 4), (4, 5)].map(|(row, value)| (row_id(0, FIRST_BUCKET, row), value)).into();
    expected.extend([(row_id(0, FIRST_BUCKET + (1 << 16), 0), 6), (row_id(1, FIRST_BUCKET + 2, 0), 7)]);
    for kind in [CompactionKind::Minor, CompactionKind::Major] {
        assert_eq!(partition.scan(&Snapshot::all()), expected);
        partition.compact(kind, &Snapshot::all()).unwrap();
    }
    assert_eq!(partition.scan(&Snapshot::all()), expected);
    assert_eq!(infer_columns(&LocalStorage, &partition.path, &Snapshot::all()).unwrap(), Some(columns()));
}

#[test]
fn a_file_with_a_strange_name_is_an_error_and_not_skipped() {
    for name in ["part-0.orc", "delta_0000001_0000001_0000/bucket_00000.bak"] {
        let partition = Partition::new();
        plain(&partition, name, [1]);
        let error = partition.plan(&Snapshot::all()).unwrap_err();
        assert!(matches!(&error, Error::UnknownName { path, .. } if path.ends_with(name)), "{error}");
    }
}

#[test]
fn only_the_last_attempt_at_a_bucket_is_read() {
    let partition = Partition::new();
    for attempt in [2, 10] {
        events(
            &partition,
            &format!("delta_1_1_0/bucket_00000_{attempt}"),
            &[(0, row_id(1, FIRST_BUCKET, 0), 1, attempt)],
        );
    }
    assert_eq!(partition.values(&Snapshot::all()), [10]);
}

#[test]
fn a_streaming_batch_is_read_up_to_its_last_flush_and_by_transaction() {
    let partition = Partition::new();
    let (mut writer, mut lengths) = (event_writer(&partition, "delta_1_3/bucket_00000"), vec![0u64]);
    let side = partition.path.join("delta_1_3/bucket_00000_flush_length");
    for id in 1..=3 {
        let whole: Vec<u8> = lengths.iter().flat_map(|length| length.to_be_bytes()).collect();
        std::fs::write(&side, [&whole[..], &[0, 0]].concat()).unwrap();
        lengths.push(append(&mut writer, &[(0, row_id(id, FIRST_BUCKET, 0), id, id as i32)]));
        assert_eq!(partition.values(&Snapshot::all()), Vec::from_iter(1..id as i32));
    }
    std::fs::remove_file(side).unwrap();
    assert_eq!(partition.values(&snapshot("3:::2")), [1, 3]);
    partition.write(WriteSpec { kind: WriteKind::Base, ..partition.spec(2, 0) }, [20], &[]);
    assert_eq!(partition.values(&Snapshot::all()), [20, 3]);
}

#[test]
fn in_version_1_the_latest_event_wins_and_a_major_compaction_upgrades() {
    let partition = Partition::new();
    let (a, b, c, d) = (row_id(0, 0, 0), row_id(0, 0, 1), row_id(0, 0, 2), row_id(21, 0, 0));
    plain(&partition, "000000_0", [1, 2, 3]);
    events(&partition, "delta_0000021_0000021_0000/bucket_00000", &[(0, d, 21, 4)]);
    events(
        &partition,
        "delta_0000022_0000023/bucket_00000",
        &[(1, b, 23, 23), (1, b, 22, 22), (1, d, 22, 42)],
    );
    events(&partition, "delta_0000024_0000024_0000/bucket_00000", &[(1, a, 24, 10), (2, d, 24, 0)]);
    events(&partition, "delta_0000024_0000024_0001/bucket_00000", &[(1, a, 24, 11)]);
    assert_eq!(partition.scan(&snapshot("22:::")), [(a, 1), (b, 22), (c, 3), (d, 42)]);
    let (all, latest) = (Snapshot::all(), [(a, 11), (b, 23), (c, 3)]);
    assert_eq!(partition.scan(&all), latest);
    let surveyed = survey(&partition.storage, &partition.path, true).unwrap();
    assert_eq!((surveyed.highest_write_id, surveyed.version_1), (WriteId(24), true));

    assert!(matches!(partition.compact(CompactionKind::Minor, &all), Err(Error::Version1 { .. })));
    partition.compact(CompactionKind::Major, &all).unwrap();
    assert!(!partition.plan(&all).unwrap().version_1);
    assert_eq!(partition.scan(&all), latest);
    partition.write(partition.spec(25, 0), [], &[b]);
    assert_eq!(partition.values(&all), [11, 3]);
}

#[test]
fn a_version_1_base_keeps_its_updated_rows() {
    let partition = Partition::new();
    events(
        &partition,
        "base_0000022/bucket_00000",
        &[(0, row_id(3, 0, 0), 3, 1), (1, row_id(3, 0, 1), 22, 2)],
    );
    assert_eq!(partition.values(&Snapshot::all()), [1, 2]);
}

#[test]
fn partitions_are_the_deepest_key_value_directories() {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(find_partitions(&LocalStorage, dir.path()).unwrap(), [""]);
    for below in ["a=1/b=x/delta_1_1", "a=1/b=y", "a=2/b=x", "_tmp=1"] {
        std::fs::create_dir_all(dir.path().join(below)).unwrap();
    }
    assert_eq!(find_partitions(&LocalStorage, dir.path()).unwrap(), ["a=1/b=x", "a=1/b=y", "a=2/b=x"]);
}
