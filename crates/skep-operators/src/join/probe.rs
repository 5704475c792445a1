//! Joins one batch of the probing side with a table.
//!
//! A semi or anti join asks only whether a row matches. It tries a few candidates for each row at a time, and drops the
//! row at its first match. So keys that repeat on both sides do not multiply its work.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;

use super::kind::{Alone, Output};
use super::table::Table;
use crate::batch::assemble;
use crate::keys::ABSENT;
use crate::{Result, Stream, stream};

/// Rows of the table and of the batch, side by side.
struct Pairs {
    build: UInt32Array,
    probe: UInt32Array,
    /// Whether `probe` is every row of the batch, in order.
    is_whole_batch: bool,
}

/// A row of the batch, and the table's rows that it has yet to be tried with.
struct Candidate {
    row: u32,
    span: Range<u32>,
}

struct Probe {
    table: Arc<Table>,
    batch: RecordBatch,
    /// The number of each row's key.
    keys: Vec<u32>,
    /// Empty unless the batch's rows can come alone.
    matched: Vec<bool>,
    /// The pairs to try first, and what is left after those.
    first: Option<Pairs>,
    candidates: VecDeque<Candidate>,
}

/// The matching pairs of `batch` and `table`, if the join gives pairs. They are followed by what `finish` makes of the
/// batch and of which of its rows matched.
pub(super) fn probe(
    table: &Arc<Table>,
    batch: RecordBatch,
    finish: impl FnOnce(&RecordBatch, BooleanBuffer) -> Result<RecordBatch> + Send + 'static,
) -> Result<Stream> {
    let mut probe = Probe::new(table.clone(), batch)?;
    let mut finish = Some(finish).filter(|_| table.join.kind.probe != Alone::Never);
    Ok(stream::from_fn(move || {
        if let Some(pairs) = probe.next()? {
            return Ok(Some(pairs));
        }
        let Some(finish) = finish.take() else { return Ok(None) };
        let matched = BooleanBuffer::collect_bool(probe.matched.len(), |row| probe.matched[row]);
        finish(&probe.batch, matched).map(Some)
    }))
}

impl Probe {
    fn new(table: Arc<Table>, batch: RecordBatch) -> Result<Self> {
        let keys = table.find(&batch)?;
        let kind = table.join.kind;
        let matched = vec![false; if kind.probe == Alone::Never { 0 } else { keys.len() }];
        let mut probe = Self { table, batch, keys, matched, first: None, candidates: VecDeque::new() };
        if !kind.gives_pairs && probe.table.join.condition.is_none() {
            probe.mark_by_keys();
        } else if probe.table.has_unique_keys() {
            probe.first = Some(probe.unique_pairs());
        } else {
            let found = (0..).zip(&probe.keys).filter(|(_, key)| **key != ABSENT);
            probe.candidates =
                found.map(|(row, key)| Candidate { row, span: probe.table.span(*key) }).collect();
        }
        Ok(probe)
    }

    /// Where only keys decide, and no pairs are wanted.
    fn mark_by_keys(&mut self) {
        self.matched.iter_mut().zip(&self.keys).for_each(|(matched, key)| *matched = *key != ABSENT);
        if self.table.join.kind.build == Alone::Never {
            return;
        }
        let mut rows = Vec::new();
        for key in self.keys.iter().copied().filter(|key| *key != ABSENT && !self.table.is_settled(*key)) {
            self.table.add_rows(self.table.span(key), &mut rows);
            rows.drain(..).for_each(|row| self.table.mark(key, row));
        }
    }

    fn unique_pairs(&self) -> Pairs {
        let found = BooleanBuffer::collect_bool(self.keys.len(), |row| self.keys[row] != ABSENT);
        if found.count_set_bits() == found.len() {
            let probe = UInt32Array::from_iter_values(0..found.len() as u32);
            return Pairs { build: self.keys.clone().into(), probe, is_whole_batch: true };
        }
        let mut probe = Vec::with_capacity(found.count_set_bits());
        probe.extend(found.set_indices_u32());
        let build = UInt32Array::from_iter_values(probe.iter().map(|row| self.keys[*row as usize]));
        Pairs { build, probe: probe.into(), is_whole_batch: false }
    }

    /// A batch of the pairs that have yet to be tried.
    fn next_candidates(&mut self) -> Option<Pairs> {
        let kind = self.table.join.kind;
        let room = self.table.batch_rows;
        let asks_of_probe = !kind.gives_pairs && kind.probe != Alone::Never;
        let asks_of_build = !kind.gives_pairs && kind.build != Alone::Never;
        let turn = if asks_of_probe { (room / self.candidates.len().max(1)).max(2) } else { room };
        let mut build = Vec::new();
        let mut probe = Vec::new();
        while build.len() < room
            && let Some(Candidate { row, span }) = self.candidates.pop_front()
        {
            if asks_of_probe && self.matched[row as usize]
                || asks_of_build && self.table.is_settled(self.keys[row as usize])
            {
                continue;
            }
            let end = span.start + span.len().min(turn).min(room - build.len()) as u32;
            self.table.add_rows(span.start..end, &mut build);
            probe.resize(build.len(), row);
            let rest = Candidate { row, span: end..span.end };
            match rest.span.is_empty() {
                true => {}
                false if asks_of_probe => self.candidates.push_back(rest),
                false => self.candidates.push_front(rest),
            }
        }
        (!build.is_empty()).then(|| Pairs { build: build.into(), probe: probe.into(), is_whole_batch: false })
    }

    fn column(&self, pairs: &Pairs, output: Output) -> Result<ArrayRef> {
        Ok(match output {
            Output::Build(place) => take(self.table.rows.column(place), &pairs.build, None)?,
            Output::Probe(place) if pairs.is_whole_batch => self.batch.column(place).clone(),
            Output::Probe(place) => take(self.batch.column(place), &pairs.probe, None)?,
            Output::Mark => unreachable!("a join that marks gives no pairs"),
        })
    }

    /// Those of `pairs` that pass the join's condition.
    fn passing(&self, pairs: Pairs) -> Result<Pairs> {
        let Some(condition) = self.table.join.condition.as_ref().filter(|_| !pairs.build.is_empty()) else {
            return Ok(pairs);
        };
        let passed = condition.test_with(pairs.build.len(), |place| {
            let in_probe = place.checked_sub(self.table.rows.num_columns());
            self.column(&pairs, in_probe.map_or(Output::Build(place), Output::Probe))
        })?;
        if passed.count_set_bits() == passed.len() {
            return Ok(pairs);
        }
        let kept =
            |rows: &UInt32Array| Vec::from_iter(passed.set_indices().map(|at| rows.values()[at])).into();
        Ok(Pairs { build: kept(&pairs.build), probe: kept(&pairs.probe), is_whole_batch: false })
    }

    /// The next rows of matching pairs.
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let join = self.table.join.clone();
        while let Some(pairs) = self.first.take().or_else(|| self.next_candidates()) {
            self.table.run.check()?;
            let pairs = self.passing(pairs)?;
            if join.kind.probe != Alone::Never {
                pairs.probe.values().iter().for_each(|row| self.matched[*row as usize] = true);
            }
            if join.kind.build != Alone::Never {
                for (row, probing) in pairs.build.values().iter().zip(pairs.probe.values()) {
                    self.table.mark(self.keys[*probing as usize], *row);
                }
            }
            if join.kind.gives_pairs && !pairs.build.is_empty() {
                let columns = join.outputs.iter().map(|output| self.column(&pairs, *output));
                return assemble(&join.schema, columns.collect::<Result<_>>()?, pairs.build.len()).map(Some);
            }
        }
        Ok(None)
    }
}
