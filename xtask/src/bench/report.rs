//! The results as Markdown tables.

use super::engine::Engine;
use super::measure::Measurement;

#[derive(Clone, Copy)]
pub enum Cell {
    /// The engine has no such step.
    Empty,
    /// An error or a wrong answer, whose time would mean nothing.
    Failed,
    Measured(Measurement),
}

/// One step, with a cell for each engine.
#[derive(Clone)]
pub struct Row {
    pub title: String,
    pub total: Option<&'static str>,
    pub cells: Vec<Cell>,
}

/// The rows, with the parts of each total added up.
pub fn summary(rows: &[Row]) -> Vec<Row> {
    let add = |sum: Cell, part: Cell| match (sum, part) {
        (Cell::Measured(a), Cell::Measured(b)) => Cell::Measured(Measurement {
            seconds: a.seconds + b.seconds,
            first_seconds: a.first_seconds.zip(b.first_seconds).map(|(a, b)| a + b),
            peak_bytes: a.peak_bytes.max(b.peak_bytes),
            ..a
        }),
        (Cell::Empty, Cell::Empty) => Cell::Empty,
        _ => Cell::Failed,
    };
    let total = |parts: &[Row]| Row {
        title: parts[0].total.unwrap_or(&parts[0].title).to_owned(),
        total: None,
        cells: (0..parts[0].cells.len())
            .filter_map(|at| parts.iter().map(|part| part.cells[at]).reduce(add))
            .collect(),
    };
    rows.chunk_by(|a, b| a.total.is_some() && a.total == b.total).map(total).collect()
}

/// Three significant digits.
pub fn number(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 5.0) as usize)
}

pub fn markdown(heading: &str, engines: &[Engine], rows: &[Row]) -> String {
    let (summary, parts) =
        (summary(rows), Vec::from_iter(rows.iter().filter(|row| row.total.is_some()).cloned()));
    [
        format!("{heading}\n"),
        table("Seconds", engines, &summary, |cell| Some(cell.seconds)),
        table("Seconds in the first run", engines, &summary, |cell| cell.first_seconds),
        table("Peak memory, MiB", engines, &summary, |cell| {
            Some(cell.peak_bytes? as f64 / f64::from(1 << 20))
        }),
        table("Stored afterwards, MB", engines, &summary, |cell| Some(cell.stored_bytes? as f64 / 1e6)),
        table("Seconds for each query", engines, &parts, |cell| Some(cell.seconds)),
        table("Seconds for each query's first run", engines, &parts, |cell| cell.first_seconds),
    ]
    .concat()
}

fn table(what: &str, engines: &[Engine], rows: &[Row], value: fn(&Measurement) -> Option<f64>) -> String {
    let text = |cell: &Cell| match cell {
        Cell::Empty => String::new(),
        Cell::Failed => "failed".to_owned(),
        Cell::Measured(measured) => value(measured).map(number).unwrap_or_default(),
    };
    let line = |first: &str, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let filled = rows.iter().filter(|row| row.cells.iter().any(|cell| !text(cell).is_empty()));
    let body: String = filled.map(|row| line(&row.title, row.cells.iter().map(text).collect())).collect();
    if body.is_empty() {
        return body;
    }
    let head = line(what, engines.iter().map(|engine| engine.title().to_owned()).collect());
    format!("\n{head}{}{body}", line("---", vec!["---:".to_owned(); engines.len()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failed_part_fails_the_total() {
        let took = |seconds| Cell::Measured(Measurement { seconds, ..Measurement::default() });
        let part = |cells: [Cell; 2]| Row { title: "Q".into(), total: Some("All"), cells: cells.into() };
        let rows = [part([took(1.0), took(1.0)]), part([took(0.25), Cell::Failed])];
        let text = markdown("", &[Engine::Skep, Engine::Duckdb], &rows);
        assert!(text.contains("| All | 1.25 | failed |\n"), "{text}");
    }
}
