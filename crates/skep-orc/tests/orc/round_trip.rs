//! What is written is read back.

use arrow::array::*;
use arrow::compute::take;
use rand::prelude::*;
use skep_orc::{ColumnReader, Stripe};

use super::*;

#[test]
fn every_type_round_trips_under_every_codec() {
    let fields = generate::every_type();
    for seed in 0..24 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[0, 1, 9, 1500, 2500].choose(rng).unwrap();
        let (batch, file) = (generate::batch(&fields, rng, count), TestFile::new());
        let (mut writer, mut done) = (file.writer(&fields, generate::options(seed, rng)), 0);
        while done < count {
            let length = rng.random_range(1..=count - done);
            writer.write(&batch.slice(done, length)).unwrap();
            done += length;
        }
        writer.finish().unwrap();
        let read = file.read(&fields, Form::Lossless).unwrap();
        for (field, (read, written)) in fields.iter().zip(read.columns().iter().zip(batch.columns())) {
            read.to_data().validate_full().unwrap();
            assert!(shown(read) == shown(written), "seed {seed}, type {}", field.ty);
        }
    }
}

#[test]
fn long_columns_round_trip() {
    let fields =
        generate::named(vec![HiveType::BigInt, HiveType::Decimal(18, 2), HiveType::String, HiveType::Date]);
    for seed in 0..4 {
        let batch = generate::batch(&fields, &mut StdRng::seed_from_u64(seed), 60_000);
        let file = TestFile::holding(&fields, &batch, WriterOptions::default());
        assert!(file.read(&fields, Form::Lossless).unwrap().columns() == batch.columns(), "seed {seed}");
    }
}

#[test]
fn decimals_of_every_stored_length_can_be_picked() {
    let (fields, rng) = (generate::named(vec![HiveType::Decimal(38, 2)]), &mut StdRng::seed_from_u64(1));
    // The first two take one byte each and two bytes each.
    for sizes in [0..64, 65..8192, 0..1 << 24, 0..1 << 54, 0..1 << 56, 0..1 << 100] {
        let values =
            (0..25_000).map(|_| rng.random_range::<i128, _>(sizes.clone()) * [1, -1].choose(rng).unwrap());
        let written = Decimal128Array::from_iter_values(values).with_precision_and_scale(38, 2).unwrap();
        let batch = RecordBatch::try_from_iter([("c0", Arc::new(written.clone()) as ArrayRef)]).unwrap();
        let file =
            TestFile::holding(&fields, &batch, WriterOptions { block_size: 5000, ..Default::default() });
        let (file, tail) = file.open().unwrap();
        let stripe = Stripe::open(file, tail.clone(), 0).unwrap();
        let column = tail.project(&[], &fields, Matching::Position, Form::Query).remove(0);
        let mut reader = ColumnReader::new(&stripe, column);
        for (start, chance) in (0..25_000).step_by(5000).zip([0.01, 0.3, 0.0, 1.0, 0.1]) {
            let pick: Vec<u32> = (0..5000).filter(|_| rng.random_bool(chance)).collect();
            let wanted = Vec::from_iter(pick.iter().map(|offset| written.value(start + *offset as usize)));
            let read = reader.read(start as u64..start as u64 + 5000, Some(&pick)).unwrap();
            assert!(
                read.as_primitive::<arrow::datatypes::Decimal128Type>().values()[..] == wanted,
                "{sizes:?}"
            );
        }
    }
}

#[test]
fn any_rows_can_be_picked_after_any_jump() {
    let fields = generate::every_type();
    for seed in 0..12 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let batch = generate::batch(&fields, rng, 2500);
        let file = TestFile::holding(&fields, &batch, generate::options(seed, rng));
        let (file, tail) = file.open().unwrap();
        let stripe = Stripe::open(file, tail.clone(), tail.stripes().len() / 2).unwrap();
        for (column, written) in
            tail.project(&[], &fields, Matching::Position, Form::Lossless).iter().zip(batch.columns())
        {
            let mut reader = ColumnReader::new(&stripe, column.clone());
            for _ in 0..6 {
                let start = rng.random_range(stripe.rows());
                let rows = start..stripe.rows().end.min(start + rng.random_range(1..300));
                let chance = *[0.02, 0.5, 1.0].choose(rng).unwrap();
                let pick: Vec<u32> =
                    (0..(rows.end - start) as u32).filter(|_| rng.random_bool(chance)).collect();
                let positions: UInt64Array = pick.iter().map(|offset| start + u64::from(*offset)).collect();
                let (read, wanted) =
                    (reader.read(rows, Some(&pick)).unwrap(), take(written, &positions, None).unwrap());
                assert!(shown(&read) == shown(&wanted), "seed {seed}, {column:?}");
            }
        }
    }
}

#[test]
fn a_member_of_a_struct_is_read_alone_with_the_structs_nulls() {
    let members = vec![Field::new("a", HiveType::String), Field::new("b", HiveType::Int)];
    let values: Vec<ArrayRef> = vec![
        Arc::new(StringViewArray::from(vec!["x", "y", "z"])),
        Arc::new(Int32Array::from(vec![None, Some(2), Some(3)])),
    ];
    let arrow_fields = members.iter().map(|member| member.to_arrow(Form::Query)).collect();
    let rows = StructArray::new(arrow_fields, values, Some(vec![true, false, true].into()));
    let file = TestFile::of(HiveType::Struct(members.clone()), Arc::new(rows));
    let (file, tail) = file.open().unwrap();
    let columns = tail.project(&[0], &members[1..], Matching::Name, Form::Query);
    assert_eq!(shown(collect(Reader::new(file, tail, columns)).unwrap().column(0)), ["NULL", "NULL", "3"]);
}

#[test]
fn the_last_second_of_1969_survives_beside_every_other_zones_hole() {
    let nanos: Vec<i128> = (0..14).map(|hours| -500_000_000 - hours * 3_600_000_000_000).collect();
    let values: ArrayRef = Arc::new(Decimal128Array::from(nanos).with_data_type(skep_core::NANOSECONDS));
    let file = TestFile::of(HiveType::Timestamp, values.clone());
    assert_eq!(&file.column(HiveType::Timestamp, Form::Query).unwrap(), &values);
}

#[test]
fn the_last_nanosecond_of_9999_is_kept() {
    let nanos =
        Decimal128Array::from(vec![253_402_300_799_999_999_999]).with_data_type(skep_core::NANOSECONDS);
    let values: ArrayRef = Arc::new(nanos);
    let file = TestFile::of(HiveType::Timestamp, values.clone());
    assert_eq!(&file.column(HiveType::Timestamp, Form::Query).unwrap(), &values);
}

#[test]
fn invalid_utf8_is_replaced_for_queries_and_otherwise_kept() {
    // Joined, the first two would be valid.
    let values: ArrayRef = Arc::new(BinaryViewArray::from_iter_values([&b"a\xc3"[..], b"\xa9b", b"plain"]));
    let file = TestFile::of(HiveType::String, values.clone());
    assert_eq!(
        shown(&file.column(HiveType::String, Form::Query).unwrap()),
        ["a\u{fffd}", "\u{fffd}b", "plain"]
    );
    assert_eq!(&file.column(HiveType::String, Form::Lossless).unwrap(), &values);
}
