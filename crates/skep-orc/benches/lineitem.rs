//! Encodes and decodes rows shaped like TPC-H's `lineitem`. Set `RAYON_NUM_THREADS=1` to measure one core.

#![allow(missing_docs, reason = "criterion's macros define public functions")]

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Int32Array, Int64Array, RecordBatch, StringViewArray,
};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rand::prelude::*;
use skep_core::storage::{LocalStorage, Storage};
use skep_core::{Field, Form, HiveType};
use skep_orc::{Matching, Reader, Tail, Writer, WriterOptions};

const ROWS: usize = 500_000;
const WORDS: [&str; 12] = [
    "furiously",
    "quickly",
    "regular",
    "final",
    "deposits",
    "packages",
    "accounts",
    "sleep",
    "haggle",
    "above",
    "the",
    "ironic",
];

fn values<T>(seed: u64, mut next: impl FnMut(&mut StdRng) -> T) -> impl Iterator<Item = T> {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..ROWS).map(move |_| next(&mut rng))
}

fn lineitem() -> (Vec<Field>, RecordBatch) {
    let key = |seed, most: i64| -> (_, ArrayRef) {
        (
            HiveType::BigInt,
            Arc::new(Int64Array::from_iter_values(values(seed, |rng| rng.random_range(1..=most)))),
        )
    };
    let money = |seed, most: i128, unit: i128| -> (_, ArrayRef) {
        let cents = Decimal128Array::from_iter_values(values(seed, |rng| rng.random_range(0..=most) * unit));
        (HiveType::Decimal(15, 2), Arc::new(cents.with_precision_and_scale(15, 2).unwrap()))
    };
    let date = |seed| -> (_, ArrayRef) {
        (
            HiveType::Date,
            Arc::new(Date32Array::from_iter_values(values(seed, |rng| rng.random_range(8036..10_562)))),
        )
    };
    let text = |seed, words: &[&str], count| -> (_, ArrayRef) {
        let phrases =
            values(seed, |rng| Vec::from_iter(words.choose_multiple(rng, count).copied()).join(" "));
        (HiveType::String, Arc::new(StringViewArray::from_iter_values(phrases)))
    };
    let columns: [(_, (_, ArrayRef)); 16] = [
        (
            "orderkey",
            (HiveType::BigInt, Arc::new(Int64Array::from_iter_values((0..ROWS as i64).map(|row| row / 4)))),
        ),
        ("partkey", key(1, 200_000)),
        ("suppkey", key(2, 10_000)),
        (
            "linenumber",
            (HiveType::Int, Arc::new(Int32Array::from_iter_values((0..ROWS as i32).map(|row| row % 4)))),
        ),
        ("quantity", money(3, 50, 100)),
        ("extendedprice", money(4, 10_000_000, 1)),
        ("discount", money(5, 10, 1)),
        ("tax", money(6, 8, 1)),
        ("returnflag", text(7, &["A", "N", "R"], 1)),
        ("linestatus", text(8, &["F", "O"], 1)),
        ("shipdate", date(9)),
        ("commitdate", date(10)),
        ("receiptdate", date(11)),
        ("shipinstruct", text(12, &["DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"], 1)),
        ("shipmode", text(13, &["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"], 1)),
        ("comment", text(14, &WORDS, 5)),
    ];
    let fields = columns.iter().map(|(name, (ty, _))| Field::new(*name, ty.clone())).collect();
    (fields, RecordBatch::try_from_iter(columns.map(|(name, (_, array))| (name, array))).unwrap())
}

fn write(path: &Path, fields: &[Field], rows: &RecordBatch) {
    LocalStorage.remove(path).unwrap();
    let mut writer =
        Writer::new(Arc::new(LocalStorage), path.to_owned(), fields, WriterOptions::default()).unwrap();
    writer.write(rows).unwrap();
    writer.finish().unwrap();
}

fn read(path: &Path, fields: &[Field]) {
    let file = LocalStorage.open(path).unwrap();
    let tail = Arc::new(Tail::read(&file, None).unwrap());
    let columns = tail.project(&[], fields, Matching::Name, Form::Query);
    Reader::new(file, tail, columns).for_each(|batch| _ = black_box(batch.unwrap()));
}

fn benchmarks(criterion: &mut Criterion) {
    let (dir, (fields, rows)) = (tempfile::tempdir().unwrap(), lineitem());
    let (path, scratch) = (dir.path().join("lineitem.orc"), dir.path().join("scratch.orc"));
    write(&path, &fields, &rows);
    let mut group = criterion.benchmark_group("lineitem");
    group.sample_size(10).throughput(Throughput::Elements(ROWS as u64));
    group.bench_function("encode", |bencher| bencher.iter(|| write(&scratch, &fields, &rows)));
    group.bench_function("decode", |bencher| bencher.iter(|| read(&path, &fields)));
    let q6 = [4, 5, 6, 10].map(|index| fields[index].clone());
    group.bench_function("decode Q6's columns", |bencher| bencher.iter(|| read(&path, &q6)));
    group.throughput(Throughput::Elements(1));
    group.bench_function("encode one row", |bencher| {
        bencher.iter(|| write(&scratch, &fields, &rows.slice(0, 1)))
    });
}

criterion_group!(benches, benchmarks);
criterion_main!(benches);
