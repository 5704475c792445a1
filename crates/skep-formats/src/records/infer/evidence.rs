//! Whether the first line of CSV is a header, where there is no table to compare it with.
//!
//! Each column gives evidence. A word above numbers speaks for a header, and a number in the line for a row. Text
//! above text says nothing, unless the statement, the letter case or the words themselves show it to be names.

use super::Expected;
use super::guess::is_value;
use crate::records::cells::find_name;
use crate::records::csv::is_null_word;

/// What people write for a missing value. Above numbers, it is no name.
const MISSING_WORDS: &[&str] = &["na", "n/a", "#n/a", "none", "nil", "unknown", "missing", "-", "?"];

/// The words that the names of text columns most often end in.
const COLUMN_WORDS: &[&str] = &[
    "address",
    "category",
    "city",
    "code",
    "comment",
    "company",
    "country",
    "customer",
    "date",
    "department",
    "description",
    "email",
    "firstname",
    "id",
    "key",
    "label",
    "lastname",
    "name",
    "note",
    "notes",
    "phone",
    "product",
    "region",
    "state",
    "status",
    "surname",
    "text",
    "title",
    "type",
    "url",
    "username",
    "value",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FirstLine {
    Header,
    Row,
    Unclear,
}

/// Whether `cell` is plainly data: a number, a date, a code that starts as one, a mail address or JSON.
fn is_data(cell: &str) -> bool {
    let unsigned = cell.trim_start_matches(['+', '-', '(', '$', '€', '£']);
    let is_numeral = unsigned.starts_with(|c: char| c.is_ascii_digit());
    is_numeral || cell.contains('@') && cell.contains('.') || cell.starts_with(['[', '{']) || is_value(cell)
}

fn year(cell: &str) -> Option<i32> {
    cell.parse().ok().filter(|year| (1900..2200).contains(year))
}

fn is_identifier(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && cell.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

fn is_among(cell: &str, names: &[String]) -> bool {
    find_name(cell, |name| names.iter().find(|known| *known == name)).is_some()
}

fn is_usual_name(cell: &str) -> bool {
    let cell = cell.to_lowercase();
    cell.rsplit([' ', '_', '-']).next().is_some_and(|word| COLUMN_WORDS.contains(&word))
}

/// A cell of the first line, and the cells with something in them below it.
struct Column<'a> {
    top: &'a str,
    below: Vec<&'a str>,
}

impl Column<'_> {
    fn all_below(&self, test: impl Fn(&str) -> bool) -> bool {
        !self.below.is_empty() && self.below.iter().all(|cell| test(cell))
    }

    fn speaks_for_header(&self) -> bool {
        let has_digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
        let is_word = !is_data(self.top) && !MISSING_WORDS.contains(&self.top.to_lowercase().as_str());
        let tops_data = 2 * self.below.iter().filter(|cell| is_data(cell)).count() >= self.below.len().max(1);
        let tops_codes = self.below.len() > 1 && self.all_below(has_digit) && !has_digit(self.top);
        is_word && (tops_data || tops_codes)
    }

    fn speaks_for_row(&self) -> bool {
        is_data(self.top) || self.below.contains(&self.top)
    }
}

/// What `first` is, given the records of the `body` that follow it.
pub(super) fn judge(first: &[String], body: &[&[String]], expected: &Expected) -> FirstLine {
    let mut columns = Vec::new();
    for (place, top) in first.iter().map(|cell| cell.trim()).enumerate().filter(|(_, top)| !is_null_word(top))
    {
        let below = body.iter().filter_map(|record| record.get(place)).map(|cell| cell.trim());
        columns.push(Column { top, below: below.filter(|cell| !is_null_word(cell)).collect() });
    }
    let count = |test: &dyn Fn(&Column<'_>) -> bool| columns.iter().filter(|column| test(column)).count();
    if columns.is_empty() {
        return FirstLine::Row;
    } else if count(&|column| is_among(column.top, &expected.selected)) > 0
        || count(&|column| is_among(column.top, &expected.likely)) == columns.len()
    {
        return FirstLine::Header;
    }

    let for_header = count(&|column| column.speaks_for_header());
    let for_row = count(&|column| column.speaks_for_row());
    // Years make good names, above values that are not years.
    let above_others = columns.iter().filter(|column| column.all_below(|cell| year(cell).is_none()));
    let years: Vec<_> = above_others.filter_map(|column| year(column.top)).collect();
    let are_consecutive = years.len() > 1 && years.windows(2).all(|pair| pair[0].abs_diff(pair[1]) == 1);
    if for_row == years.len() && (for_header > 0 || are_consecutive) {
        return FirstLine::Header;
    } else if for_row > 0 {
        return if for_header > 0 { FirstLine::Unclear } else { FirstLine::Row };
    }

    let known = count(&|column| is_usual_name(column.top) || is_among(column.top, &expected.likely));
    let tops_capitals = count(&|column| is_identifier(column.top)) == columns.len()
        && count(&|column| column.all_below(|cell| cell.starts_with(char::is_uppercase))) > 0
        && body.len() > 1;
    if 2 * known > columns.len() || tops_capitals { FirstLine::Header } else { FirstLine::Unclear }
}
