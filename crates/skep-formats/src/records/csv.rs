//! Reads CSV records as rows, once it is known where the rows begin and which cell goes to which column.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use skep_core::{Field, HiveType};
use skep_values::Value;

use super::cells::{Cells, Outcome, excerpt};
use super::splitter::{Cell, Separator, Splitter};
use super::{Row, json};

/// Stands in the first cell of a row that has only `NULL`s, which would otherwise pass for an empty row.
pub const NULL_ROW: &str = "\\N";

/// How to write a row of `fields` that has only `NULL`s. One cell is filled: with `""` in a column that cannot hold
/// an empty string, which other programs read as `NULL` too, or else with `\N`.
pub fn null_row(fields: &[Field], separator: u8) -> String {
    let mut cells = vec![""; fields.len().max(1)];
    match fields.iter().position(|field| !field.ty.is_text() && field.ty != HiveType::Binary) {
        Some(place) => cells[place] = "\"\"",
        None => cells[0] = NULL_ROW,
    }
    cells.join(&char::from(separator).to_string())
}

/// Where a cell goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Slot {
    Column(usize),
    Ignored,
    /// It is under no name, and must be empty.
    Unnamed,
}

/// How a CSV file is laid out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    pub separator: Separator,
    /// The first line below the titles and the header.
    pub first_line: u64,
    pub slots: Vec<Slot>,
    /// How many cells a record must have.
    pub width: usize,
}

/// Whether `cell`, among values that are not text, stands for no value.
#[inline]
pub(super) fn is_null_word(cell: &str) -> bool {
    cell.is_empty() || cell == "\\N" || cell.eq_ignore_ascii_case("null")
}

/// A cell's value in `column`.
pub(super) fn value<'a>(cell: Cell<'a>, cells: &Cells, column: usize) -> Outcome<Value<'a>> {
    let Cell { text, is_quoted } = cell;
    let ty = &cells.fields[column].ty;
    let is_marker = text.is_empty() || cells.dialect.null.as_deref() == Some(text);
    let is_null = match ty {
        _ if ty.is_text() => is_marker && !is_quoted,
        HiveType::Binary if is_quoted => false,
        _ => is_marker || is_null_word(text.trim()),
    };
    if is_null {
        Ok(Value::Null)
    } else if ty.is_nested() {
        let not_json = |_| cells.problem(column, format_args!("{:?} is not JSON", excerpt(text)));
        json::value(serde_json::from_str::<&RawValue>(text).map_err(not_json)?.get(), ty, cells, column)
    } else {
        cells.read(text, ty, column)
    }
}

/// Whether `record` is how a row of only `NULL`s is written.
pub(super) fn is_null_row<'a>(record: impl Iterator<Item = Cell<'a>>) -> bool {
    record
        .zip(0..)
        .all(|(cell, place)| !cell.is_quoted && cell.text == if place == 0 { NULL_ROW } else { "" })
}

impl Layout {
    /// Fails if the record `text` has too few or too many cells.
    pub fn check_width<'a>(
        &self,
        text: &str,
        record: impl ExactSizeIterator<Item = Cell<'a>>,
    ) -> Result<(), String> {
        let count = record.len();
        let has_extra =
            count > self.slots.len() && record.skip(self.slots.len()).any(|cell| !cell.is_blank());
        if count < self.width || has_extra {
            return Err(format!(
                "it has {count} fields where there should be {}: {:?}",
                self.width,
                excerpt(text)
            ));
        }
        Ok(())
    }

    /// Reads the record `text`, which `splitter` split last.
    pub fn read<'a>(
        &self,
        text: &str,
        splitter: &'a Splitter,
        cells: &Cells,
        row: &mut Row<'a>,
    ) -> Outcome<()> {
        let record = splitter.cells();
        self.check_width(text, record.clone())?;
        let is_null_row = is_null_row(record.clone());
        for (cell, slot) in record.zip(&self.slots) {
            match *slot {
                Slot::Column(column) if is_null_row || !cells.wanted[column] => {
                    row[column] = Some(Value::Null)
                }
                Slot::Column(column) => row[column] = Some(value(cell, cells, column)?),
                Slot::Unnamed if !cell.is_blank() && !is_null_row => {
                    let option = cells.dialect.option("ignore_unknown", "true");
                    return Err(format!(
                        "{:?} is under no name; {option} passes over it",
                        excerpt(cell.text)
                    )
                    .into());
                }
                Slot::Unnamed | Slot::Ignored => {}
            }
        }
        Ok(())
    }
}
