//! Pruning, filtering, schema changes and lists of changes.

use arrow::array::BooleanArray;
use arrow::error::ArrowError;

use super::*;

/// Ids 0 to 29,999 in three stripes, less every tenth.
fn thinned() -> Partition {
    let mut partition = Partition::new();
    partition.properties.extend([("orc.stripe.row.count", "10000"), ("orc.row.index.stride", "1000")]);
    partition.write(partition.spec(1, 0), 0..30_000, &[]);
    let victims: Vec<_> = (0..30_000).step_by(10).map(|row| row_id(1, FIRST_BUCKET, row)).collect();
    partition.write(partition.spec(2, 0), [], &victims);
    partition
}

#[test]
fn a_lookup_returns_one_row_group_with_its_deletes_applied() {
    let partition = thinned();
    let pruning =
        Pruning { predicate: Predicate::Compare(0, Comparison::Eq, Literal::Integer(14_321)), buckets: None };
    let splits = partition.table.plan(&partition.path, &Snapshot::all(), &pruning).unwrap().splits;
    assert_eq!(splits.iter().map(Split::live_rows).collect::<Vec<_>>(), [Some(9000)]);
    let shipped: Vec<Split> = serde_json::from_str(&serde_json::to_string(&splits).unwrap()).unwrap();
    let expected =
        (14_000..15_000).filter(|id| id % 10 != 0).map(|id| (row_id(1, FIRST_BUCKET, id.into()), id));
    assert_eq!(partition.read(&shipped, None), Vec::from_iter(expected));
}

#[test]
fn a_row_filter_keeps_the_live_rows_that_pass_and_cannot_fail_on_others() {
    let partition = thinned();
    for compacted in [false, true] {
        if compacted {
            partition.compact(CompactionKind::Major, &Snapshot::all()).unwrap();
        }
        for (modulus, fussy) in [(1, true), (3, true), (5000, true), (1, false), (2, false), (5000, false)] {
            let filter = RowFilter::new(vec![Output::Column(0, Form::Query)], move |batch| {
                let ids = batch.column(0).as_primitive::<Int32Type>().values();
                if fussy && ids.iter().any(|id| id % 10 == 0) {
                    return Err(ArrowError::DivideByZero);
                }
                Ok(ids
                    .iter()
                    .map(|id| (id % modulus == 1 % modulus).then_some(true))
                    .collect::<BooleanArray>())
            });
            let mut expected = partition.scan(&Snapshot::all());
            expected.retain(|(_, id)| id % modulus == 1 % modulus);
            assert!(
                partition.read(&partition.plan(&Snapshot::all()).unwrap().splits, Some(filter)) == expected
            );
        }
    }
}

#[test]
fn deletes_apply_to_a_base_whose_row_ids_have_gaps() {
    let partition = thinned();
    partition.compact(CompactionKind::Major, &Snapshot::all()).unwrap();
    let victims: Vec<_> = (1..20_000).step_by(2).map(|row| row_id(1, FIRST_BUCKET, row)).collect();
    partition.write(partition.spec(3, 0), [], &victims);
    let live = (0..30_000).filter(|id| id % 10 != 0 && (id % 2 == 0 || *id >= 20_000));
    assert!(
        partition.scan(&Snapshot::all())
            == Vec::from_iter(live.map(|id| (row_id(1, FIRST_BUCKET, id.into()), id)))
    );
}

fn on_ids(test: fn(i32) -> bool) -> RowFilter {
    RowFilter::new(vec![Output::Column(0, Form::Query)], move |batch| {
        Ok(BooleanArray::from_unary(batch.column(0).as_primitive::<Int32Type>(), test))
    })
}

#[test]
fn conditions_narrow_the_rows_in_turn() {
    let partition = thinned();
    let filter =
        on_ids(|id| id % 97 != 0).then(on_ids(|id| id % 10_000 > 7000)).then(on_ids(|id| id % 3 == 0));
    let mut expected = partition.scan(&Snapshot::all());
    expected.retain(|(_, id)| id % 97 != 0 && id % 10_000 > 7000 && id % 3 == 0);
    assert!(partition.read(&partition.plan(&Snapshot::all()).unwrap().splits, Some(filter)) == expected);
}

#[test]
fn a_hint_rests_only_if_most_rows_pass_it() {
    let partition = Partition::new();
    partition.write(partition.spec(1, 0), 0..30_000, &[]);
    let splits = partition.plan(&Snapshot::all()).unwrap().splits;
    let kept = |test| partition.read(&splits, Some(on_ids(test).as_hint())).len();
    assert_eq!(kept(|id| id % 4 == 0), 7500);
    // It is tried on the first batch.
    assert_eq!(kept(|id| id % 8 != 0), 30_000 - 8192 / 8);
    assert_eq!(partition.table.integer_ranges(&splits[0])[..2], [Some((0, 29_999)), None]);
}

#[test]
fn only_the_wanted_buckets_are_planned() {
    let mut partition = Partition::new();
    partition.bucketing = Some(Bucketing { columns: vec![0], buckets: 4, version: HashVersion::V1 });
    partition.write(partition.spec(1, 0), 0..10, &[]);
    let pruning = Pruning { buckets: Some([BucketId(1)].into()), ..Pruning::default() };
    let splits = partition.table.plan(&partition.path, &Snapshot::all(), &pruning).unwrap().splits;
    assert_eq!(Vec::from_iter(partition.read(&splits, None).into_iter().map(|(_, id)| id)), [1, 5, 9]);
}

#[test]
fn one_writes_changes_are_found_after_a_minor_compaction() {
    let partition = Partition::new();
    partition.write(partition.spec(1, 0), [1, 2, 3], &[]);
    partition.write(partition.spec(2, 0), [20], &[row_id(1, FIRST_BUCKET, 1)]);
    partition.write(partition.spec(3, 0), [30], &[row_id(2, FIRST_BUCKET, 0)]);
    let compacted = partition.compact(CompactionKind::Minor, &Snapshot::all()).unwrap();
    let directories: Vec<_> = compacted.directories.iter().map(DirName::to_string).collect();
    let events =
        partition.table.plan_events(&partition.path, &directories, &Snapshot::only(WriteId(2))).unwrap();
    assert_eq!(partition.read(&events.inserts, None), [(row_id(2, FIRST_BUCKET, 0), 20)]);
    assert_eq!(Vec::from_iter(events.deletes.keys()), [&WriteId(2)]);
    let before = Split::only(partition.plan(&snapshot("1:::")).unwrap().splits, &events.deletes[&WriteId(2)]);
    assert_eq!(partition.read(&before, None), [(row_id(1, FIRST_BUCKET, 1), 2)]);
}

#[test]
fn columns_are_matched_by_position_and_widened() {
    let partition = Partition::new();
    partition.write(partition.spec(1, 0), [7], &[]);
    let columns = [("key", HiveType::BigInt), ("label", HiveType::String), ("id", HiveType::Date)];
    let table = Table::new(partition.storage.clone(), columns.map(|(name, ty)| Field::new(name, ty)));
    let splits = table.plan(&partition.path, &Snapshot::all(), &Pruning::default()).unwrap().splits;
    let read = Read::new(vec![Output::Column(0, Form::Query), Output::Column(2, Form::Query)]);
    let batch = table.read(&splits[0], &read).unwrap().next().unwrap().unwrap();
    assert_eq!((batch.column(0).as_primitive::<Int64Type>().value(0), batch.column(1).null_count()), (7, 1));
}
