//! Leaves out the Parquet row groups whose statistics rule out a scan's filters.

use skep_acid::Predicate;
use skep_orc::Statistics;
use skep_values::Value;

use super::filters::literal_of;
use super::piece::Content;
use super::{Piece, Shape};

/// Those of `pieces` in which a row may satisfy `predicate`, which is on the stored columns of `shape`.
pub fn matching(mut pieces: Vec<Piece>, shape: &Shape, predicate: &Predicate) -> Vec<Piece> {
    pieces.retain(|piece| may_match(piece, shape, predicate));
    pieces
}

fn may_match(piece: &Piece, shape: &Shape, predicate: &Predicate) -> bool {
    let Content::RowGroup(_, footer, group) = &piece.content else { return true };
    predicate.may_hold_given(|column| {
        let field = &shape.stored[column];
        let summary = footer.summary(*group, field);
        let literal = |array| literal_of(Value::at(&array, &field.ty, 0));
        let statistics = Statistics {
            values: summary.nulls.and_then(|nulls| piece.rows.checked_sub(nulls)),
            may_have_nulls: summary.nulls != Some(0),
            bounds: summary.bounds.and_then(|(min, max)| literal(min).zip(literal(max))),
        };
        (&field.ty, statistics)
    })
}
