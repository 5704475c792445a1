//! What writers and compactions leave on disk.

use super::*;

fn footer_entry(path: &Path, key: &str) -> String {
    let tail = skep_orc::Tail::read(&LocalStorage.open(path).unwrap(), None).unwrap();
    String::from_utf8(tail.user_metadata().find(|(name, _)| *name == key).unwrap().1.to_vec()).unwrap()
}

#[test]
fn an_update_leaves_the_files_and_footer_entries_that_hive_expects() {
    let mut partition = Partition::new();
    partition.properties.set("orc.stripe.row.count", "2");
    let other_bucket = FIRST_BUCKET + (3 << 16);
    let victims = [row_id(2, FIRST_BUCKET, 0), row_id(1, other_bucket, 5), row_id(1, FIRST_BUCKET, 9)];
    let published = partition.write(partition.spec(3, 1), 0..5, &victims);
    assert_eq!(
        names_in(&partition.path),
        ["delete_delta_0000003_0000003_0001", "delta_0000003_0000003_0001"]
    );
    let [inserts, deletes] =
        [0, 1].map(|index| partition.path.join(published.directories[index].to_string()));
    assert_eq!(names_in(&deletes), ["_orc_acid_version", "bucket_00000", "bucket_00003"]);
    assert_eq!(std::fs::read(inserts.join("_orc_acid_version")).unwrap(), b"2");

    let (inserts, deletes) = (inserts.join("bucket_00000"), deletes.join("bucket_00000"));
    assert_eq!(footer_entry(&inserts, "hive.acid.key.index"), "3,536870913,1;3,536870913,3;3,536870913,4;");
    assert_eq!([&inserts, &deletes].map(|path| footer_entry(path, "hive.acid.stats")), ["5,0,0", "0,0,2"]);
    let events = dump_events(&LocalStorage, &deletes, Form::Query).unwrap().next().unwrap().unwrap().rows;
    assert_eq!(
        (ids_in(&events.columns()[1..4]), events.column(5).null_count()),
        (vec![victims[2], victims[0]], 2)
    );
    for file in published.files {
        let bytes = std::fs::read(partition.path.join(file.directory.to_string()).join(file.name)).unwrap();
        assert_eq!((bytes.len() as u64, crc32fast::hash(&bytes)), (file.size, file.crc32));
    }
}

#[test]
fn threads_share_one_file_until_a_write_is_large() {
    for (each, files) in [(100, 1), (70_000, 2)] {
        let partition = Partition::new();
        let writer = &DeltaWriter::new(partition.storage.clone(), partition.spec(1, 0)).unwrap();
        std::thread::scope(|scope| {
            for number in 0..2 {
                scope.spawn(move || {
                    writer.insert(&rows(number * each..(number + 1) * each), BucketId(number as u32)).unwrap()
                });
            }
        });
        writer.flush().unwrap();
        assert_eq!(writer.buffered_bytes(), 0);
        assert_eq!(names_in(&partition.path.join("_staging_delta_0000001_0000001_0000")).len(), files);
    }
}

#[test]
fn an_unpublished_write_is_hidden_and_then_removed() {
    let partition = Partition::new();
    let writer = DeltaWriter::new(partition.storage.clone(), partition.spec(1, 0)).unwrap();
    writer.insert(&rows(0..3), BucketId(0)).unwrap();
    writer.flush().unwrap();
    assert_eq!((names_in(&partition.path).len(), partition.values(&Snapshot::all())), (1, vec![]));
    drop(writer);
    assert!(names_in(&partition.path).is_empty());
}

#[test]
fn a_row_deleted_twice_counts_once() {
    let partition = Partition::new();
    let writer = DeltaWriter::new(partition.storage.clone(), partition.spec(2, 0)).unwrap();
    assert_eq!(writer.delete(&id_array(&[row_id(1, FIRST_BUCKET, 0); 2])).unwrap(), 1);
    assert!(matches!(writer.delete(&Int32Array::from(vec![1])), Err(Error::BadRowIds)));
}

#[test]
fn an_empty_delta_is_not_written_but_an_empty_base_has_a_file() {
    let partition = Partition::new();
    assert_eq!(partition.write(partition.spec(1, 0), [], &[]), Published::default());
    partition.write(WriteSpec { kind: WriteKind::Base, ..partition.spec(2, 0) }, [], &[]);
    assert_eq!(names_in(&partition.path.join("base_0000002")), ["_orc_acid_version", "bucket_00000"]);
}

#[test]
fn files_of_any_format_are_published_and_listed() {
    let partition = Partition::new();
    let staging = Staging::create(
        partition.storage.clone(),
        &partition.path,
        DirName::delta(WriteId(1), StatementId(0)),
    )
    .unwrap();
    let mut file =
        skep_core::storage::Appender::new(partition.storage.clone(), staging.path().join("000000_0"));
    file.put(b"1,a\n").unwrap();
    file.sync().unwrap();
    assert_eq!(file.crc32(), crc32fast::hash(b"1,a\n"));
    publish(vec![staging]).unwrap();
    let files = Layout::read(&LocalStorage, &partition.path, &Snapshot::all())
        .unwrap()
        .data_files(&LocalStorage)
        .unwrap();
    assert_eq!(
        files,
        [DataFile { path: partition.path.join("delta_0000001_0000001_0000/000000_0"), size: 4 }]
    );
}

#[test]
fn a_minor_compaction_keeps_every_delete_with_the_latest_first() {
    let (partition, victim) = (Partition::new(), row_id(1, FIRST_BUCKET, 0));
    (2..5).for_each(|write_id| _ = partition.write(partition.spec(write_id, 0), [], &[victim]));
    partition.compact(CompactionKind::Minor, &snapshot("4:::3")).unwrap();
    let path = partition.path.join("delete_delta_0000002_0000004_v0000099/bucket_00000");
    let events = dump_events(&LocalStorage, &path, Form::Query).unwrap().next().unwrap().unwrap().rows;
    assert_eq!(events.column(4).as_primitive::<Int64Type>().values()[..], [4, 2]);
}

#[test]
fn a_cancelled_or_unsafe_compaction_leaves_nothing() {
    let partition = Partition::new();
    (1..3).for_each(|write_id| _ = partition.write(partition.spec(write_id, 0), 0..9, &[]));
    let (before, rewrite) = (
        names_in(&partition.path),
        partition.rewrite(CompactionKind::Major, &Snapshot::all(), 9, 9).unwrap(),
    );
    assert!(matches!(rewrite.run(&partition.storage, &|| true), Err(Error::Cancelled)));
    let over_an_open_write = Rewrite { write_ids: snapshot("2:1:1:").write_ids, ..rewrite };
    assert!(matches!(over_an_open_write.run(&partition.storage, &|| false), Err(Error::BadRewrite { .. })));
    assert_eq!(names_in(&partition.path), before);
}
