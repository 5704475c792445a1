//! Decoding records as they arrive.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use skep_core::{Field, Form, HiveType};
use skep_formats::records::*;
use skep_formats::{Remarks, Result};
use skep_values::{Style, Tz, Value};

fn csv(options: &[(&str, &str)]) -> Dialect {
    let mut dialect = Dialect::new(Syntax::Csv, Caller::Ingest);
    options.iter().for_each(|(name, value)| dialect.set(name, value).unwrap());
    dialect
}

/// A line for each record: its number and line, and then its values or what is wrong with it.
fn decode<'a>(dialect: Dialect, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<String>> {
    let fields = [
        ("id", HiveType::Int),
        ("name", HiveType::String),
        ("day", HiveType::Date),
        ("net_price", HiveType::Decimal(9, 3)),
    ];
    let columns = fields.iter().map(|(name, ty)| (Field::new(*name, ty.clone()), Form::Query)).collect();
    let (mut decoder, mut lines) =
        (Decoder::new(columns, dialect, Tz::UTC, 1, Remarks::default()), Vec::new());
    for piece in pieces.into_iter().map(Some).chain([None]) {
        match piece {
            Some(piece) => decoder.push(piece),
            None => decoder.end(),
        }
        while let Some(decoded) = decoder.decode()? {
            match decoded {
                Decoded::Bad(bad) => lines.push(format!("{}@{} {}", bad.number, bad.line, bad.problem)),
                Decoded::Rows(run) => lines.extend((0..run.rows()).map(|row| {
                    let cell = |(column, (_, ty)): (usize, &(_, HiveType))| match run.absent[column]
                        .value(row)
                    {
                        true => "-".to_owned(),
                        false => Value::at(&run.columns[column], ty, row).to_text(ty, Style::Hive, Tz::UTC),
                    };
                    let Record { number, line, .. } = run.record(row);
                    format!(
                        "{number}@{line} {}",
                        Vec::from_iter(fields.iter().enumerate().map(cell)).join("|")
                    )
                })),
            }
        }
    }
    Ok(lines)
}

#[track_caller]
fn check(dialect: Dialect, text: &str, expected: &[&str]) {
    let found = decode(dialect, [text.as_bytes()]).unwrap();
    assert!(
        found.len() == expected.len()
            && found.iter().zip(expected).all(|(found, start)| found.starts_with(start)),
        "{found:#?}"
    );
}

#[test]
fn a_bad_json_record_costs_no_other() {
    let text = r#"{"id": 1, "Name": "a\n", "day": "2024-01-31", "net_price": 1.5}

        {"id": 2, "name": "cut
        {"id": 1.5}
        {"id": ""}
        {"nmae": "x"}
        {"id": 3, "ID": 4}
        [1]
        {}
        {"id": 3000000000}
        {"name": null, "id": "7"}"#;
    let expected = [
        "1@1 1|a\n|2024-01-31|1.500",
        "2@3 this is not JSON",
        "3@4 column id: \"1.5\" does not fit type int",
        "4@5 column id: \"\" does not fit",
        "5@6 the table has no column \"nmae\"",
        "6@7 column id is given twice",
        "7@8 a record must be a JSON object",
        "8@9 the object has none of the columns",
        "9@10 column id: \"3000000000\" does not fit",
        "10@11 7|NULL|-|-",
    ];
    check(Dialect::default(), text, &expected);
}

#[test]
fn json_may_be_an_array_or_spread_over_lines() {
    check(Dialect::default(), r#"[{"id": 1, "name": "}\""}, {"id": 2}]"#, &["1@1 1|}\"|", "2@1 2|-"]);
    check(
        Dialect::default(),
        "{\r\n \"id\": 1\r\n}\r\n{\r\n \"id\": 2",
        &["1@1 1|-", "2@4 an object opens", "3@5 a record must"],
    );
}

#[test]
fn csv_is_read_as_spreadsheets_save_it() {
    let text =
        "\u{feff}Sales;;\r\n;;\r\nDay;ID;Net Price;\r\n31.01.2024;1;1.234,5;\r\n;;;\r\n25/04/2024;2;;\r\n";
    check(csv(&[]), text, &["1@4 1|-|2024-01-31|1234.500", "2@6 2|-|2024-04-25|NULL"]);
    check(
        csv(&[]),
        "0,z,,\n1,\"a,\n\"\"b\",2024-01-31,2\n2,\"open\n3,c,,",
        &["1@1 0|z|", "2@2 1|a,\n\"b|", "3@4 a quote opens", "4@5 3|c|NULL"],
    );
    check(
        csv(&[]),
        "id,name\n1\n2,a,b\nn/a,c",
        &["1@2 it has 1 fields", "2@3 it has 3 fields", "3@4 column id: \"n/a\""],
    );
}

#[test]
fn a_value_with_two_meanings_needs_an_option() {
    let text = "day;net_price\n03/04/2024;1\n;1.234\n03-04-24;1\n";
    let doubts =
        ["1@2 column day: \"03/04/2024\" can be", "2@3 column net_price: \"1.234\" can be", "3@4 column day"];
    check(csv(&[]), text, &doubts);
    let settled = csv(&[("date_order", "day-first"), ("decimal_mark", "comma")]);
    check(settled, text, &["1@2 -|-|2024-04-03|", "2@3 -|-|NULL|1234.000", "3@4 column day"]);
    check(csv(&[]), "net_price\nNaN\n", &["1@2 column net_price: \"NaN\" does not fit"]);
}

#[test]
fn a_header_must_name_the_columns() {
    for (text, message) in
        [("id,nmae\n1,a", "line 1: the table has no column \"nmae\""), ("a,b\nx,y", "--columns")]
    {
        let error = decode(csv(&[]), [text.as_bytes()]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    check(csv(&[("ignore_unknown", "true")]), "id,nmae\n1,a", &["1@2 1|-"]);
    check(csv(&[("columns", "name,id")]), "a\t1", &["1@1 1|a|-"]);
}

#[test]
fn a_first_line_is_a_header_only_on_evidence() {
    check(csv(&[]), "1,Ada,,\n2,Bo,,", &["1@1 1|Ada|", "2@2 2|Bo|"]);
    check(csv(&[]), "nr,who,when,cost\n1,Ada,,", &["1@2 1|Ada|"]);
    for text in [",Ada,,\n2,Bo,,", "x17,Ada,,\n2,Bo,,", "1,name,,\n2,Bo,,", "Sales\n2,Bo,,"] {
        let error = decode(csv(&[]), [text.as_bytes()]).unwrap_err().to_string();
        assert!(error.starts_with("line 1") && error.contains("--no-header"), "{text}: {error}");
    }
    check(csv(&[("header", "false")]), "1,name,,\n2,Bo,,", &["1@1 1|name|", "2@2 2|Bo|"]);
    check(csv(&[("header", "true")]), "id,who,,\n2,Bo,,", &["1@2 2|Bo|"]);
    check(csv(&[("skip", "1")]), "Sales\n2,Bo,,", &["1@2 2|Bo|"]);
    check(csv(&[("columns", "name,id")]), "Name,ID\nBo,2", &["1@2 2|Bo|"]);
}

#[test]
fn text_stays_as_written() {
    let text = "id,name\n1,\"\"\n2,\n3, a \n4,NULL\n5,\"Big\" Bob\n6,\"a \\\"b\\\" c\"\n7,5\" disk\n\"\",\n";
    let expected = [
        "1@2 1||",
        "2@3 2|NULL|",
        "3@4 3| a |",
        "4@5 4|NULL|",
        "5@6 a quoted cell goes on",
        "6@7 a quoted cell goes on",
        "7@8 7|5\" disk|",
        "8@9 NULL|NULL|",
    ];
    check(csv(&[]), text, &expected);
    check(csv(&[("escape", "\\")]), "id,name\n6,\"a \\\"b\\\" c\"", &["1@2 6|a \"b\" c|"]);
    check(csv(&[("quote", "")]), "id,name\n5,\"Big\" Bob", &["1@2 5|\"Big\" Bob|"]);
    check(csv(&[]), "id, name\n1, \"Smith, J\"\n2, Bo", &["1@2 1|Smith, J|", "2@3 2|Bo|"]);
    check(csv(&[("nullstr", "NA")]), "id,name\nNA,NA\n1,\"NA\"", &["1@2 NULL|NULL|", "2@3 1|NA|"]);
}

#[test]
fn json_that_is_cut_short_is_a_bad_record() {
    check(Dialect::default(), "[{\"id\": 1},\n{\"id\": 2}", &["1@1 1|", "2@2 2|", "3@1 an array opens"]);
    check(Dialect::default(), "{\"id\": 1,\n \"name\": \"a\"}{\"id\": 2}", &["1@1 1|a|", "2@2 2|"]);
}

#[test]
fn a_line_past_the_limit_is_one_bad_record() {
    let long = vec![b'x'; MAX_RECORD_BYTES + 1];
    let found = decode(Dialect::default(), [&b"{\"id\":1}\n"[..], &long, b"more", b"\n{\"id\":2}"]).unwrap();
    assert_eq!(found, ["1@1 1|-|-|-", "2@2 the record is longer than 16 MiB", "3@3 2|-|-|-"]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn records_do_not_depend_on_how_the_bytes_arrive(
        start in prop::sample::select(vec!["", "[", "id,name\r\n", "\u{feff}T\nid;name\n", "id, name\n"]),
        parts in prop::collection::vec(prop::sample::select(vec![
            "{\"id\":1}", "{", "}", "\"", "\\", "\n", "\r", "\r\n", ",", ";", " ", "é", "2,b", "\"\"", " \"", "\u{feff}", "]",
        ]), 0..40),
        size in 1..7usize,
    ) {
        let text = [start.to_owned(), parts.concat()].concat().into_bytes();
        let dialect = if start.contains("id") { csv(&[]) } else { Dialect::default() };
        prop_assert_eq!(decode(dialect.clone(), text.chunks(size)).unwrap(), decode(dialect, [&text[..]]).unwrap());
    }
}
