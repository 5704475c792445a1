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
                .reader(&fields, Form::Query)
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

/// Protobuf's encoding of the field `tag` with this number, or for a message, this length.
fn field(tag: u8, is_message: bool, mut number: u64) -> Vec<u8> {
    let mut bytes = vec![tag << 3 | if is_message { 2 } else { 0 }];
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

fn message(tag: u8, parts: &[Vec<u8>]) -> Vec<u8> {
    [field(tag, true, parts.concat().len() as u64), parts.concat()].concat()
}

/// A file of one string column and one stripe, with each length right but for the one called `huge`.
fn file_that_declares(huge: &str) -> Vec<u8> {
    let number =
        |tag, name, right: usize| field(tag, false, if name == huge { 1 << 40 } else { right as u64 });
    let fixed = |tag, value| field(tag, false, value);
    // One literal in the first run-length encoding.
    let lengths = [&[0xff], &number(1, "string", 2)[1..]].concat();
    let streams = [(1, "stream", 2), (2, "", lengths.len())];
    let mut layout = streams
        .map(|(kind, name, size)| message(1, &[fixed(1, kind), fixed(2, 1), number(3, name, size)]))
        .concat();
    layout.extend(message(2, &[fixed(1, 0)]).repeat(2));
    let stripe = [
        fixed(1, 3),
        number(3, "stripe", 2 + lengths.len()),
        number(4, "stripe footer", layout.len()),
        number(5, "rows", 1),
    ];
    let root = message(4, &[fixed(1, 12), message(2, &[vec![1]]), message(3, &[b"c".to_vec()])]);
    let footer = [message(3, &stripe), root, message(4, &[fixed(1, 7)])].concat();
    let script =
        [number(1, "footer", footer.len()), number(3, "block", 256), fixed(4, 0), number(5, "statistics", 0)]
            .concat();
    [b"ORCok", &lengths[..], &layout, &footer, &script, &[script.len() as u8]].concat()
}

#[test]
fn a_huge_declared_length_is_refused() {
    let file = TestFile::new();
    let read = |huge| {
        std::fs::write(&file.path, file_that_declares(huge)).unwrap();
        file.column(HiveType::String, Form::Query)
    };
    assert_eq!(shown(&read("nothing").unwrap()), ["ok"]);
    for huge in ["footer", "statistics", "block", "stripe", "stripe footer", "rows", "stream", "string"] {
        let message = read(huge).unwrap_err().to_string();
        assert!(message.contains("test.orc"), "{huge}: {message}");
    }
}
