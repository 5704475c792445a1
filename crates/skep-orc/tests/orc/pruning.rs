//! Pruning drops rows that cannot match, and no others.

use arrow::array::*;
use arrow::compute::cast;
use arrow::compute::kernels::cmp;
use arrow::datatypes::*;
use rand::prelude::*;
use skep_core::Field;
use skep_orc::{Comparison, Literal, Predicate};

use super::*;

fn literal(ty: &HiveType, one: &ArrayRef) -> Option<Literal> {
    let as_type = |data_type| cast(one, &data_type).unwrap();
    Some(match ty {
        _ if one.is_null(0) => return None,
        HiveType::Boolean => Literal::Boolean(one.as_boolean().value(0)),
        HiveType::Float | HiveType::Double => {
            Literal::Double(as_type(DataType::Float64).as_primitive::<Float64Type>().value(0))
        }
        HiveType::Decimal(_, scale) => {
            Literal::Decimal(one.as_primitive::<Decimal128Type>().value(0), *scale)
        }
        HiveType::Date => Literal::Date(one.as_primitive::<Date32Type>().value(0)),
        HiveType::Timestamp | HiveType::TimestampLocalTz => {
            Literal::Timestamp(one.as_primitive::<Decimal128Type>().value(0))
        }
        _ if ty.is_integer() => {
            Literal::Integer(as_type(DataType::Int64).as_primitive::<Int64Type>().value(0))
        }
        _ => Literal::Text(as_type(DataType::Utf8).as_string::<i32>().value(0).to_owned()),
    })
}

/// A random condition on `values`, and the rows that satisfy it.
fn condition(ty: &HiveType, values: &ArrayRef, rng: &mut StdRng) -> (Predicate, BooleanArray) {
    let one = values.slice(rng.random_range(0..values.len()), 1);
    let (Some(literal), scalar) = (literal(ty, &one), Scalar::new(one.clone())) else {
        return match rng.random() {
            true => (Predicate::IsNull(0), arrow::compute::is_null(values).unwrap()),
            false => (Predicate::IsNotNull(0), arrow::compute::is_not_null(values).unwrap()),
        };
    };
    let (comparison, matches) = match rng.random_range(0..7) {
        0 => return (Predicate::In(0, vec![literal]), cmp::eq(values, &scalar).unwrap()),
        1 => (Comparison::Eq, cmp::eq(values, &scalar)),
        2 => (Comparison::NotEq, cmp::neq(values, &scalar)),
        3 => (Comparison::Lt, cmp::lt(values, &scalar)),
        4 => (Comparison::LtEq, cmp::lt_eq(values, &scalar)),
        5 => (Comparison::Gt, cmp::gt(values, &scalar)),
        _ => (Comparison::GtEq, cmp::gt_eq(values, &scalar)),
    };
    (Predicate::Compare(0, comparison, literal), matches.unwrap())
}

fn surviving(file: &TestFile, field: &Field, predicate: Predicate) -> Vec<std::ops::Range<usize>> {
    let reader = file.reader(std::slice::from_ref(field), Form::Lossless).unwrap().with_predicate(predicate);
    reader
        .map(Result::unwrap)
        .map(|b| b.first_row as usize..b.first_row as usize + b.rows.num_rows())
        .collect()
}

#[test]
fn pruning_never_drops_a_matching_row() {
    let (fields, mut pruned) = (generate::named(generate::scalar_types()), 0);
    for seed in 0..10 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let batch = generate::batch(&fields, rng, 1500);
        let file = TestFile::holding(&fields, &batch, generate::options(seed, rng));
        for (field, values) in fields.iter().zip(batch.columns()) {
            for _ in 0..12 {
                let ((first, a), (second, b)) =
                    (condition(&field.ty, values, rng), condition(&field.ty, values, rng));
                let (predicate, matches) = match rng.random_range(0..4) {
                    0 => (Predicate::And(vec![first, second]), arrow::compute::and_kleene(&a, &b).unwrap()),
                    1 => (Predicate::Or(vec![first, second]), arrow::compute::or_kleene(&a, &b).unwrap()),
                    _ => (first, a),
                };
                let runs = surviving(&file, field, predicate.clone());
                let found: usize =
                    runs.iter().map(|run| matches.slice(run.start, run.len()).true_count()).sum();
                assert_eq!(found, matches.true_count(), "seed {seed}, {}, {predicate:?}", field.ty);
                pruned += usize::from(runs.iter().map(|run| run.len()).sum::<usize>() < values.len());
            }
        }
    }
    assert!(pruned > 300, "only {pruned} predicates pruned anything");
}

#[test]
fn a_lookup_reads_one_row_group() {
    let fields = generate::named(vec![HiveType::Int, HiveType::String]);
    let scattered = (0..5000).map(|n| format!("key {}", n * 7919 % 5000));
    let batch = batch_of(vec![
        Arc::new(Int32Array::from_iter_values(0..5000)),
        Arc::new(StringArray::from_iter_values(scattered)),
    ]);
    let options =
        WriterOptions { row_index_stride: 1000, bloom_columns: vec!["c1".to_owned()], ..Default::default() };
    let file = TestFile::holding(&fields, &batch, options);
    let equals =
        |field, literal| surviving(&file, &fields[field], Predicate::Compare(0, Comparison::Eq, literal));
    let (by_range, by_bloom) =
        (equals(0, Literal::Integer(3500)), equals(1, Literal::Text(format!("key {}", 3500 * 7919 % 5000))));
    assert_eq!([by_range, by_bloom].concat(), [3000..4000, 3000..4000]);
}
