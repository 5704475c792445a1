//! What each kind of join gives: matching pairs, rows of one side by themselves, or both.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use datafusion::common::JoinType;

use super::Ready;
use crate::Result;
use crate::batch::assemble;

/// Which rows of one side come out without a row of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Alone {
    Never,
    Matched,
    Unmatched,
    /// All, each with whether it matched.
    Marked,
}

impl Alone {
    pub fn has_unmatched(self) -> bool {
        matches!(self, Self::Unmatched | Self::Marked)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    /// With the built side as the left.
    pub name: JoinType,
    pub gives_pairs: bool,
    pub build: Alone,
    pub probe: Alone,
}

/// Where a column of a join's rows comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Output {
    Build(usize),
    Probe(usize),
    Mark,
}

impl Kind {
    pub fn of(name: JoinType) -> Self {
        use Alone::*;
        let (gives_pairs, build, probe) = match name {
            JoinType::Inner => (true, Never, Never),
            JoinType::Left => (true, Unmatched, Never),
            JoinType::Right => (true, Never, Unmatched),
            JoinType::Full => (true, Unmatched, Unmatched),
            JoinType::LeftSemi => (false, Matched, Never),
            JoinType::LeftAnti => (false, Unmatched, Never),
            JoinType::LeftMark => (false, Marked, Never),
            JoinType::RightSemi => (false, Never, Matched),
            JoinType::RightAnti => (false, Never, Unmatched),
            JoinType::RightMark => (false, Never, Marked),
        };
        Self { name, gives_pairs, build, probe }
    }

    /// All the columns that it has, given how many each side has.
    pub fn outputs(self, build: usize, probe: usize) -> Vec<Output> {
        let shown = |side: Alone, width: usize| {
            if self.gives_pairs || side != Alone::Never { 0..width } else { 0..0 }
        };
        let mark = [self.build, self.probe].contains(&Alone::Marked).then_some(Output::Mark);
        let build = shown(self.build, build).map(Output::Build);
        build.chain(shown(self.probe, probe).map(Output::Probe)).chain(mark).collect()
    }
}

impl Ready {
    /// The rows of the probing side's `batch` that come alone, given which `matched`.
    pub(super) fn probe_rows_alone(
        &self,
        batch: &RecordBatch,
        matched: &BooleanBuffer,
    ) -> Result<RecordBatch> {
        let own = |output| if let Output::Probe(place) = output { Some(batch.column(place)) } else { None };
        self.rows_alone(self.kind.probe, matched, own)
    }

    /// The same for the built side.
    pub(super) fn build_rows_alone(
        &self,
        batch: &RecordBatch,
        matched: &BooleanBuffer,
    ) -> Result<RecordBatch> {
        let own = |output| if let Output::Build(place) = output { Some(batch.column(place)) } else { None };
        self.rows_alone(self.kind.build, matched, own)
    }

    fn rows_alone<'a>(
        &self,
        which: Alone,
        matched: &BooleanBuffer,
        own: impl Fn(Output) -> Option<&'a ArrayRef>,
    ) -> Result<RecordBatch> {
        let kept = match which {
            Alone::Never => return Ok(RecordBatch::new_empty(self.schema.clone())),
            Alone::Matched => matched.clone(),
            Alone::Unmatched => !matched,
            Alone::Marked => BooleanBuffer::new_set(matched.len()),
        };
        let kept = FilterBuilder::new(&BooleanArray::new(kept, None)).optimize().build();
        let mut columns = Vec::new();
        for (output, field) in self.outputs.iter().zip(self.schema.fields()) {
            columns.push(match own(*output) {
                Some(column) => kept.filter(column)?,
                None if *output == Output::Mark => Arc::new(BooleanArray::new(matched.clone(), None)),
                None => new_null_array(field.data_type(), kept.count()),
            });
        }
        assemble(&self.schema, columns, kept.count())
    }
}
