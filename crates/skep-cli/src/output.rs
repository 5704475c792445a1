//! Results on standard output.

use std::io::{IsTerminal, Write};

use arrow::array::RecordBatch;
use comfy_table::{CellAlignment, Table, presets};
use skep_core::Field;
use skep_session::Rows;
use skep_values::{Style, Tz, Value};

use crate::failure::Result;
use crate::messages::printable;

/// A table's column widths are fitted to this many rows at a time.
const PAGE_ROWS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Aligned, with a header
    Table,
    /// Tab-separated, as Hive prints
    Tsv,
    /// With a header. NULL is an empty field, and an empty string is ""
    Csv,
    /// One object a line
    Json,
}

impl Format {
    pub fn or_default(given: Option<Self>) -> Self {
        given.unwrap_or(if std::io::stdout().is_terminal() { Self::Table } else { Self::Tsv })
    }
}

struct Printer {
    format: Format,
    columns: Vec<Field>,
    zone: Tz,
    text: String,
    /// A table's rows that are not yet in `text`.
    page: Vec<Vec<String>>,
}

/// Quotes the CSV field that `text` has from `start` on, if it needs that.
fn quote_field(text: &mut String, start: usize) {
    if text[start..].trim_ascii().is_empty()
        || text[start..] == *skep_formats::records::NULL_ROW
        || text[start..].contains([',', '"', '\n', '\r'])
    {
        let field = text.split_off(start).replace('"', "\"\"");
        text.extend(["\"", &field, "\""]);
    }
}

impl Printer {
    fn header(&mut self) {
        for (index, column) in self.columns.iter().enumerate() {
            self.text.extend((index > 0).then_some(if self.format == Format::Csv { ',' } else { '\t' }));
            let start = self.text.len();
            self.text.push_str(&column.name);
            if self.format == Format::Csv {
                quote_field(&mut self.text, start);
            }
        }
        self.text.push('\n');
    }

    fn add(&mut self, batch: &RecordBatch) {
        let keys: Vec<_> = self
            .columns
            .iter()
            .map(|column| format!("{}:", serde_json::Value::from(column.name.as_str())))
            .collect();
        let (text, zone) = (&mut self.text, self.zone);
        for row in 0..batch.num_rows() {
            let cells = self
                .columns
                .iter()
                .zip(batch.columns())
                .map(|(Field { ty, .. }, array)| (Value::at(array, ty, row), ty));
            if self.format == Format::Table {
                self.page.push(
                    cells.map(|(value, ty)| printable(&value.to_text(ty, Style::Hive, zone), &[])).collect(),
                );
                continue;
            }
            if self.format == Format::Csv && cells.clone().all(|(value, _)| value.is_null()) {
                text.extend([&skep_formats::records::null_row(&self.columns, b','), "\n"]);
                continue;
            }
            for (index, (value, ty)) in cells.enumerate() {
                match self.format {
                    Format::Json => text.extend([if index == 0 { "{" } else { "," }, &keys[index]]),
                    _ if index == 0 => {}
                    Format::Csv => text.push(','),
                    _ => text.push('\t'),
                }
                let start = text.len();
                match self.format {
                    Format::Json => value.write(text, ty, Style::Json, zone),
                    Format::Csv if value.is_null() => {}
                    Format::Csv => {
                        value.write(text, ty, Style::Hive, zone);
                        quote_field(text, start);
                    }
                    _ => value.write(text, ty, Style::Hive, zone),
                }
            }
            text.push_str(if self.format == Format::Json { "}\n" } else { "\n" });
        }
        if self.page.len() >= PAGE_ROWS {
            self.end_page();
        }
    }

    fn end_page(&mut self) {
        let mut table = Table::new();
        table
            .load_preset(presets::ASCII_FULL_CONDENSED)
            .set_header(self.columns.iter().map(|column| printable(&column.name, &[])));
        table.add_rows(self.page.drain(..));
        let numeric = table.column_iter_mut().zip(&self.columns).filter(|(_, field)| field.ty.is_numeric());
        numeric.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
        self.text.extend([table.to_string(), "\n".into()]);
    }
}

/// Prints `rows` as they come, and counts them. `first` is called before anything is printed.
pub fn print(rows: Rows, format: Format, tsv_header: bool, mut first: impl FnMut()) -> Result<u64> {
    if rows.columns().is_empty() {
        return Ok(0);
    }
    let mut printer = Printer {
        format,
        columns: rows.columns().to_vec(),
        zone: rows.zone(),
        text: String::new(),
        page: Vec::new(),
    };
    if format == Format::Csv || (format == Format::Tsv && tsv_header) {
        printer.header();
    }
    let (mut stdout, mut count) = (std::io::stdout().lock(), 0);
    let mut emit = |text: &mut String| {
        if !text.is_empty() {
            first();
        }
        stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map(|()| text.clear())
    };
    for batch in rows {
        let batch = batch?;
        count += batch.num_rows() as u64;
        printer.add(&batch);
        emit(&mut printer.text)?;
    }
    if format == Format::Table && (count == 0 || !printer.page.is_empty()) {
        printer.end_page();
    }
    emit(&mut printer.text)?;
    Ok(count)
}
