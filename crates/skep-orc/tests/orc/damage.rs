//! Damaged files give errors, never panics.

use rand::prelude::*;
use skep_orc::{Compression, Predicate};

use super::*;

#[test]
fn changed_bytes_never_panic() {
    let (fields, mut refused) = (generate::every_type(), 0);
    for seed in 0..8 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut options =
            WriterOptions { row_index_stride: 20, bloom_columns: Vec::new(), ..generate::options(seed, rng) };
        if seed >= 5 {
            options.compression = Compression::None;
        }
        let file = TestFile::holding(&fields, &generate::batch(&fields, rng, 60), options);
        let intact = std::fs::read(&file.path).unwrap();
        for _ in 0..150 {
            let mut bytes = intact.clone();
            (0..rng.random_range(1..4)).for_each(|_| *bytes.choose_mut(rng).unwrap() = rng.random());
            std::fs::write(&file.path, bytes).unwrap();
            let predicate = Predicate::IsNull(rng.random_range(0..fields.len()));
            match file
                .reader(&fields, Form::Micros)
                .and_then(|reader| collect(reader.with_predicate(predicate)))
            {
                Ok(batch) => batch.columns().iter().for_each(|column| column.to_data().validate().unwrap()),
                Err(error) => refused += usize::from(error.to_string().contains("test.orc")),
            }
        }
    }
    assert!(refused > 100, "only {refused} damaged files were refused");
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let file = TestFile::of(HiveType::Int, Arc::new(arrow::array::Int32Array::from(vec![1, 5, 2])));
    let intact = std::fs::read(&file.path).unwrap();
    for length in 0..intact.len() {
        std::fs::write(&file.path, &intact[..length]).unwrap();
        let message = file.open().unwrap_err().to_string();
        assert!(message.contains("test.orc") && message.contains("truncated"), "{length}: {message}");
    }
}

#[test]
fn another_format_is_named_as_such() {
    let file = TestFile::new();
    std::fs::write(&file.path, "id,name\n1,Jerry\n").unwrap();
    assert!(file.open().unwrap_err().to_string().contains("another format"));
}
