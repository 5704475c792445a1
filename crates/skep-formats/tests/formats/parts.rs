//! A file that is read in parts, and on several threads, gives what it gives whole.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use skep_core::storage::{LocalStorage, Storage};
use skep_core::{Field, Form, HiveType, Properties};
use skep_formats::records::*;
use skep_formats::text::{DELIMITED_SERDE, TextFormat};
use skep_formats::{Batches, FormatError, Reading, Remarks, Result};
use skep_values::{Tz, Value};
use tempfile::TempDir;

fn write(dir: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = dir.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

fn reading(fields: &[Field], remarks: &Remarks) -> Reading {
    let wanted = (0..fields.len()).map(|column| (column, Form::Query)).collect();
    Reading { fields: fields.to_vec(), wanted, zone: Tz::UTC, remarks: remarks.clone() }
}

fn rows(batches: Batches, fields: &[Field]) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    for batch in batches {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let cells =
                batch.columns().iter().zip(fields).map(|(array, field)| Value::at(array, &field.ty, row));
            rows.push(format!("{:?}", Vec::from_iter(cells)));
        }
    }
    Ok(rows)
}

/// The columns, rows and remarks of some files, and the number of their parts.
fn query(
    paths: &[PathBuf],
    syntax: Syntax,
    expected: &Expected,
    effort: Effort<'_>,
) -> Result<(Vec<String>, usize)> {
    let remarks = Remarks::default();
    let dialect = Dialect::new(syntax, Caller::Query);
    let Inferred { fields, parts } = infer(&LocalStorage, paths, &dialect, expected, &remarks, effort)?;
    let mut found = Vec::from_iter(fields.iter().map(|field| format!("{} {}", field.name, field.ty)));
    for (path, parts) in paths.iter().zip(&parts) {
        for part in parts {
            let own = rows(part.format.read(LocalStorage.open(path)?, reading(&fields, &remarks))?, &fields)?;
            assert_eq!(own.len() as u64, part.rows);
            found.extend(own);
        }
    }
    found.extend(remarks.take());
    Ok((found, parts.iter().map(Vec::len).sum()))
}

fn in_spans(span_bytes: u64) -> Effort<'static> {
    Effort { threads: 3, span_bytes, ..Effort::default() }
}

fn agrees(texts: &[String], syntax: Syntax, span_bytes: u64) -> std::result::Result<(), TestCaseError> {
    let dir = TempDir::new().unwrap();
    let paths =
        Vec::from_iter(texts.iter().zip(0..).map(|(text, number)| write(&dir, &format!("{number}"), text)));
    let expected = Expected { selected: vec!["a".into()], ..Expected::default() };
    let outcome =
        |effort| query(&paths, syntax, &expected, effort).map(|(found, _)| found).map_err(|e| e.to_string());
    let whole = outcome(Effort::default());
    prop_assert_eq!(&outcome(in_spans(span_bytes)), &whole);
    // Spans this short hold too few records for a block, so each record is cut and read alone.
    prop_assert_eq!(&outcome(Effort { span_bytes: 4, ..Effort::default() }), &whole);
    Ok(())
}

/// One of `usual` nearly always, and now and then one of `rare`.
fn mostly(usual: &'static [&str], rare: &'static [&str]) -> impl Strategy<Value = &'static str> {
    prop_oneof![60 => select(usual), 1 => select(rare)]
}

fn csv() -> impl Strategy<Value = String> {
    let number = mostly(
        &["1", "25", "-3", ""],
        &["1.5", "1.234", "\"1,234\"", "007", "NA", "12345678901234567", "\"x"],
    );
    let date = mostly(
        &["2024-01-31", "NULL"],
        &["03/04/2024", "25/04/2024", "2024-01-31 10:00:00", "2024-02-30", "1,2"],
    );
    let text = mostly(
        &["é", "\"a\n1,2024-01-31,b\"", "\"\"\"\r\n\"", "plain"],
        &["\"a\"b", "\n,,\n", "5\" disk", "\n\\N,,", "\"a\" "],
    );
    let end = mostly(&["\n", "\r\n"], &["\r", "\n\n", "\n\u{feff}"]);
    let record = (number, date, text, end).prop_map(|(a, b, c, end)| format!("{a},{b},{c}{end}"));
    (select(&["a,b,c\n", "\u{feff}Title\r\n\r\na,b,c\r\n"][..]), prop::collection::vec(record, 0..150))
        .prop_map(|(header, records)| header.to_owned() + &records.concat())
}

fn json() -> impl Strategy<Value = String> {
    let usual = &[r#"{"a":1,"b":"}é"}"#, r#"{"A": 22, "c": [{"d": 1}]}"#, "{}"];
    let alike =
        &[r#"{"a":1,"b":"}é"}"#, r#"{"a":-20,"b":"\n"}"#, r#"{"a":null,"b":""}"#, r#"{"a":0,"b":[1, {}]}"#];
    let rare = &[
        r#"{"a":1.5}"#,
        r#"{"a":"x"}"#,
        r#"{"c":[{"e":true}]}"#,
        "{\"a\":\n{\"a\":1}\n}",
        r#"{"a":1,"a":2}"#,
        r#"{"a":01,"b":""}"#,
        "{\"a\":1,\"b\":[\n]}",
        "{",
    ];
    let records = |usual: &'static [&str]| prop::collection::vec(mostly(usual, rare), 1..60);
    let layouts = [
        ["", "\n", ""],
        ["\u{feff}", "\r\n", "\n\n"],
        ["[\n", ",\n", "\n]\n"],
        ["[", ",", "]"],
        ["[\n", ",\n", "\n\n"],
    ];
    (select(layouts.to_vec()), prop_oneof![records(usual), records(alike)])
        .prop_map(|([open, between, close], records)| [open, &records.join(between), close].concat())
}

fn text_table(path: &Path, header: usize, part_bytes: u64) -> Vec<String> {
    let header = header.to_string();
    let properties = Properties::from_iter([("field.delim", ","), ("skip.header.line.count", &header)]);
    let format = TextFormat::new(DELIMITED_SERDE, &properties, &Properties::default()).unwrap();
    let fields = [Field::new("n", HiveType::Int), Field::new("s", HiveType::String)];
    let remarks = Remarks::default();
    let file = LocalStorage.open(path).unwrap();
    let parts = format.parts(path, file.size(), part_bytes);
    assert_eq!(parts.iter().map(|(_, bytes)| bytes).sum::<u64>(), file.size());
    let read = |(part, _): &(TextFormat, _)| {
        rows(part.read(file.clone(), reading(&fields, &remarks)).unwrap(), &fields)
    };
    let found = Vec::from_iter(parts.iter().flat_map(|part| read(part).unwrap()));
    [found, remarks.take()].concat()
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn csv_in_parts_is_csv_whole(texts in prop::collection::vec(csv(), 1..3), span_bytes in 20..400u64) {
        agrees(&texts, Syntax::Csv, span_bytes)?;
    }

    #[test]
    fn json_in_parts_is_json_whole(texts in prop::collection::vec(json(), 1..3), span_bytes in 5..200u64) {
        agrees(&texts, Syntax::Json, span_bytes)?;
    }

    #[test]
    fn a_text_table_in_parts_has_the_same_rows_and_remarks(
        text in "\u{feff}?([0-9]{1,3},[aé]{0,5}|x,y|7|1,2,3|\n|\r\n|\r){0,60}",
        header in 0..4usize,
        part_bytes in 1..40u64,
    ) {
        let dir = TempDir::new().unwrap();
        let path = write(&dir, "rows", text);
        prop_assert_eq!(text_table(&path, header, part_bytes), text_table(&path, header, u64::MAX));
    }
}

#[test]
fn a_late_cell_decides_its_type_and_a_late_fault_has_its_line() {
    let dir = TempDir::new().unwrap();
    let body = "n,s\n".to_owned() + &"1,\"two\nlines\"\n".repeat(500);
    let read = |last: &str| {
        query(&[write(&dir, "t.csv", body.clone() + last)], Syntax::Csv, &Expected::default(), in_spans(500))
    };
    let (found, parts) = read("2.5,x\n").unwrap();
    assert_eq!((found[0].as_str(), found.len()), ("n double", 2 + 501));
    assert!(parts > 10, "{parts}");
    let error = read("2,x,y\n").unwrap_err().to_string();
    assert!(error.contains("line 1002: it has 3 fields"), "{error}");
}

#[test]
fn a_date_in_one_part_of_json_settles_those_in_the_others() {
    let dir = TempDir::new().unwrap();
    let path = write(&dir, "t.json", "{\"d\":\"03/04/2024\"}\n".repeat(100) + "{\"d\":\"25/04/2024\"}\n");
    let expected = Expected { named: vec![Field::new("d", HiveType::Date)], ..Expected::default() };
    let (found, parts) = query(&[path], Syntax::Json, &expected, in_spans(200)).unwrap();
    assert!(parts > 5, "{parts}");
    assert_eq!(found[1..=100], ["[Date(19816)]"; 100]);
}

#[test]
fn utf16_is_read_once_and_whole() {
    let dir = TempDir::new().unwrap();
    let text = "\u{feff}n,s\n".to_owned() + &"1,é\n".repeat(50);
    let path = write(&dir, "t.csv", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    let row = "[Int(1), Text(\"é\")]";
    assert_eq!(text_table(&path, 1, 30), [row; 50]);
    let (found, parts) = query(&[path], Syntax::Csv, &Expected::default(), in_spans(30)).unwrap();
    assert_eq!(parts, 1);
    assert_eq!(found[2..], [row; 50]);
}

#[test]
fn inference_stops_when_it_is_cancelled() {
    let dir = TempDir::new().unwrap();
    let path = write(&dir, "t.json", "{\"n\":1}\n".repeat(1000));
    let asked = std::sync::atomic::AtomicUsize::new(0);
    let is_cancelled = || asked.fetch_add(1, std::sync::atomic::Ordering::Relaxed) > 5;
    let effort = Effort { is_cancelled: &is_cancelled, ..in_spans(100) };
    assert!(matches!(
        query(&[path], Syntax::Json, &Expected::default(), effort),
        Err(FormatError::Cancelled)
    ));
    assert!(asked.into_inner() < 30);
}

#[test]
fn long_lines_make_short_batches() {
    let dir = TempDir::new().unwrap();
    let path = write(&dir, "rows", ("x".repeat(1 << 20) + "\n").repeat(20));
    let format = TextFormat::new(DELIMITED_SERDE, &Properties::default(), &Properties::default()).unwrap();
    let reading = reading(&[Field::new("s", HiveType::String)], &Remarks::default());
    let batches = format.read(LocalStorage.open(&path).unwrap(), reading).unwrap();
    assert_eq!(Vec::from_iter(batches.map(|batch| batch.unwrap().num_rows())), [8, 8, 4]);
}
