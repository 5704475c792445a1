//! What can be said of a scan without reading any of it.

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::logical_expr::{Expr, Operator};
use skep_acid::Output;

use super::piece::Content;
use super::shape::Slot;
use super::{Piece, Reader};

/// The most files whose footers are consulted.
const SAMPLED_FILES: usize = 12;

/// A join's table costs by its rows far more than by their width. Counted in full, a `MERGE`'s few wide source
/// rows would seem too many to share between threads, and the whole target would be shuffled instead.
const WIDEST_ROW: usize = 32;

/// How many bytes a row counts for.
fn row_bytes(schema: &Schema) -> usize {
    let widths =
        schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(WIDEST_ROW));
    widths.sum::<usize>().min(WIDEST_ROW)
}

/// What DataFusion is told of a scan.
#[derive(Clone, Debug)]
pub(super) struct Estimate {
    /// The share of rows that the filters are taken to keep, if there are any.
    selectivity: Option<f64>,
    /// For each column, how many values lie between its least and its greatest.
    spans: Vec<Option<usize>>,
}

/// A guess at the share of rows that `filter` keeps.
pub(crate) fn selectivity(filter: &Expr) -> f64 {
    match filter {
        Expr::BinaryExpr(binary) => match binary.op {
            Operator::And => selectivity(&binary.left) * selectivity(&binary.right),
            Operator::Or => (selectivity(&binary.left) + selectivity(&binary.right)).min(0.9),
            Operator::Eq | Operator::IsNotDistinctFrom => 0.1,
            Operator::NotEq | Operator::IsDistinctFrom => 0.9,
            _ => 0.4,
        },
        Expr::InList(list) if !list.negated => 0.2,
        Expr::Like(like) if !like.negated => 0.1,
        Expr::IsNull(_) => 0.1,
        Expr::InList(_) | Expr::Like(_) | Expr::IsNotNull(_) | Expr::Not(_) => 0.9,
        _ => 0.4,
    }
}

/// For each of the columns of `table` that holds integers, its least and greatest value in some of the files of `pieces`.
pub(super) fn integer_bounds(table: &skep_acid::Table, pieces: &[Piece]) -> Vec<Option<(i64, i64)>> {
    let sample = pieces.iter().step_by(pieces.len() / SAMPLED_FILES + 1).chain(pieces.last());
    let files: BTreeMap<_, _> = sample.map(|piece| (piece.path().as_os_str(), &piece.content)).collect();
    let of_files = files.into_values().filter_map(|content| match content {
        Content::Stripe(split) => Some(table.integer_ranges(split)),
        _ => None,
    });
    let widest = |(one, other): (Option<(i64, i64)>, Option<_>)| {
        one.into_iter().chain(other).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    };
    of_files.reduce(|all, file| all.into_iter().zip(file).map(widest).collect()).unwrap_or_default()
}

impl Estimate {
    pub fn new(reader: &Reader, filters: &[Expr], pieces: &[Piece]) -> Self {
        let bounds = integer_bounds(&reader.orc, pieces);
        let span = |slot: &Slot| {
            let Slot::Stored(Output::Column(index, _)) = slot else { return None };
            let (min, max) = (*bounds.get(*index)?)?;
            usize::try_from(max.abs_diff(min)).ok()?.checked_add(1)
        };
        Self {
            selectivity: filters.iter().map(selectivity).reduce(|a, b| (a * b).max(0.001)),
            spans: reader.slots.iter().map(span).collect(),
        }
    }

    /// An exact count answers `count(*)` with no reading.
    pub fn of<'a>(&self, schema: &Schema, mut pieces: impl Iterator<Item = &'a Piece> + Clone) -> Statistics {
        let rows = pieces.clone().map(|piece| piece.rows as usize).sum::<usize>();
        let count = match self.selectivity {
            Some(share) => Precision::Inexact((rows as f64 * share).ceil() as usize),
            None if pieces.all(|piece| piece.exact) => Precision::Exact(rows),
            None => Precision::Inexact(rows),
        };
        let bytes = count.to_inexact().map(|rows| rows.saturating_mul(row_bytes(schema)));
        let mut statistics = Statistics::new_unknown(schema).with_num_rows(count).with_total_byte_size(bytes);
        for (column, span) in statistics.column_statistics.iter_mut().zip(&self.spans) {
            column.distinct_count = span.map_or(Precision::Absent, |span| Precision::Inexact(span.min(rows)));
        }
        statistics
    }
}
