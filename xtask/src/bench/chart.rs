//! The times as an SVG bar chart. Each step has its own linear scale, on which the slowest engine fills the width.

use super::engine::Engine;
use super::report::{Cell, Row, number};

/// By engine. These stay distinct to readers with the common kinds of colour blindness.
const COLOURS: [&str; 6] = ["#e69f00", "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#777777"];
const COLUMN: usize = 460;
const LABEL: usize = 150;
const BAR: f64 = 230.0;
const LINE: usize = 16;

pub fn svg(engines: &[Engine], rows: &[Row]) -> String {
    let (mut body, mut top) =
        (text(12, 22, "", "Time for each step. Shorter is better; each step has its own scale."), 52);
    for pair in rows.chunks(2) {
        let mut lines = 0;
        for (column, row) in pair.iter().enumerate() {
            let (left, bars) = (12 + column * COLUMN, bars(engines, row));
            body += &text(left, top, "font-weight='bold'", &row.title);
            for (line, (engine, share, label)) in (1..).zip(&bars) {
                let (x, y, width) = (left + LABEL, top + line * LINE, (share * BAR).max(1.0));
                body += &text(x - 6, y, "text-anchor='end'", engine.title());
                let colour = COLOURS[*engine as usize];
                body += &format!(
                    "<rect x='{x}' y='{}' width='{width:.1}' height='12' fill='{colour}'/>\n",
                    y - 10
                );
                body += &text(x + width as usize + 5, y, "", label);
            }
            lines = lines.max(bars.len());
        }
        top += (lines + 2) * LINE;
    }
    let width = 2 * COLUMN;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{top}' viewBox='0 0 {width} {top}' \
         font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
    )
}

/// Each engine that has the step, with its share of the longest time and its label.
fn bars(engines: &[Engine], row: &Row) -> Vec<(Engine, f64, String)> {
    let seconds = |cell: &Cell| if let Cell::Measured(measured) = cell { measured.seconds } else { 0.0 };
    let longest = row.cells.iter().map(seconds).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |(engine, cell): (&Engine, &Cell)| match cell {
        Cell::Empty => None,
        Cell::Failed => Some((*engine, 0.0, "failed".to_owned())),
        Cell::Measured(measured) => {
            Some((*engine, measured.seconds / longest, number(measured.seconds) + " s"))
        }
    };
    engines.iter().zip(&row.cells).filter_map(bar).collect()
}

fn text(x: usize, y: usize, attributes: &str, words: &str) -> String {
    format!("<text x='{x}' y='{y}' {attributes}>{words}</text>\n")
}
