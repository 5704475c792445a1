//! `GROUP BY`, with grouping sets and distinct aggregates.
//!
//! Each thread folds its rows into [groups](groups) of its own, and those are then [merged](merge). The other forms are
//! built on that. A distinct aggregate first groups by the keys and its argument. A grouping set merges the states of a
//! finer set, and so reads no row again.

mod function;
mod groups;
mod merge;
mod sets;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter;
use arrow::datatypes::Schema;

pub(crate) use self::function::{Call, Function};
use self::groups::{Gives, Shape};
use self::merge::{Share, merge_shares};
use crate::plan::{Compiled, Formula, Start, evaluate_all};
use crate::{Result, Run, Stream, Wants};

/// Its rows have the keys, then with grouping sets the set's id, and then the calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Aggregate {
    pub keys: Vec<Formula>,
    /// For each grouping set, whether it has each key.
    pub sets: Option<Vec<Vec<bool>>>,
    pub calls: Vec<Call>,
}

impl Aggregate {
    pub fn describe(&self, show: &dyn Fn(&Formula) -> String) -> String {
        let keys: Vec<_> = self.keys.iter().map(show).collect();
        let calls: Vec<_> = self.calls.iter().map(|call| call.describe(show)).collect();
        let sets = self.sets.iter().map(|sets| format!(", grouping_sets={}", sets.len()));
        format!(
            "Aggregate: keys=[{}]{}, values=[{}]",
            keys.join(", "),
            String::from_iter(sets),
            calls.join(", ")
        )
    }

    pub fn start(&self, start: &Start<'_>) -> Result<Vec<Stream>> {
        let input = start.input();
        let keys = start.compile_all(&self.keys, input.schema())?;
        let calls = Calls::new(start, &self.calls, input.schema())?;
        if let Some(sets) = &self.sets {
            return sets::start(start, sets, keys, &calls, input.start(start.run, &Wants::spread())?);
        }
        let wants = start.wants.of_input(|column| self.keys.get(column)?.source(input.schema()));
        let rows = input.start(start.run, &Wants { spread: true, ..wants })?;
        calls.fold(start.run, &keys, rows, Gives::Values(start.schema()))
    }
}

/// The calls that take the distinct values of the same arguments.
struct Distinct {
    /// Their places among all the calls.
    calls: Vec<usize>,
}

/// An aggregate's calls, ready for rows.
struct Calls {
    functions: Vec<Arc<Function>>,
    distinct: Vec<Distinct>,
}

impl Calls {
    fn new(start: &Start<'_>, calls: &[Call], input: &Schema) -> Result<Self> {
        let mut distinct = Vec::<Distinct>::new();
        for (place, call) in calls.iter().enumerate().filter(|(_, call)| call.is_distinct) {
            let is_alike = |other: &Call| other.args == call.args && other.filter == call.filter;
            match distinct.iter_mut().find(|known| is_alike(&calls[known.calls[0]])) {
                Some(known) => known.calls.push(place),
                None => distinct.push(Distinct { calls: vec![place] }),
            }
        }
        let functions = calls.iter().map(|call| Function::new(call, input, &start.values).map(Arc::new));
        Ok(Self { functions: functions.collect::<Result<_>>()?, distinct })
    }

    /// The groups that `keys` make of `rows`.
    fn fold(&self, run: &Run, keys: &[Compiled], rows: Vec<Stream>, gives: Gives) -> Result<Vec<Stream>> {
        let key_types = keys.iter().map(Compiled::data_type).collect::<Result<Vec<_>>>()?;
        let shape = Shape::new(key_types.clone(), self.functions.clone())?;
        let mut distinct_shapes = Vec::new();
        for distinct in &self.distinct {
            let args = self.functions[distinct.calls[0]].args.iter().map(Compiled::data_type);
            let types = key_types.iter().cloned().map(Ok).chain(args).collect::<Result<_>>()?;
            distinct_shapes.push(Shape::new(types, Vec::new())?);
        }
        // Otherwise the distinct values bring every group with them.
        let needs_rows =
            self.functions.iter().any(|function| !function.is_distinct || function.filter.is_some())
                || self.functions.is_empty();
        let sharers = 1 + distinct_shapes.len();
        let threads = run.each(rows, |stream| {
            let mut share = Share::new(run, &shape, sharers)?;
            let new_share = |shape| Share::new(run, shape, sharers);
            let mut distinct_shares = distinct_shapes.iter().map(new_share).collect::<Result<Vec<_>>>()?;
            for batch in stream {
                let batch = batch?;
                let keys = evaluate_all(keys, &batch)?;
                if needs_rows {
                    share.add_rows(&keys, batch.num_rows(), |_, function| {
                        if function.is_distinct { Ok(None) } else { function.inputs(&batch).map(Some) }
                    })?;
                }
                for (distinct, share) in self.distinct.iter().zip(&mut distinct_shares) {
                    let values = self.values_to_tell_apart(distinct, &keys, &batch)?;
                    share.add_rows(&values, values[0].len(), |_, _| Ok(None))?;
                }
            }
            Ok((share, distinct_shares))
        })?;

        let (mut shares, mut distinct_shares): (Vec<_>, Vec<_>) = threads.into_iter().unzip();
        for (distinct, distinct_shape) in self.distinct.iter().zip(&distinct_shapes).rev() {
            let own = distinct_shares.iter_mut().filter_map(Vec::pop).collect();
            let values = merge_shares(run, distinct_shape, own, Gives::States)?;
            shares.extend(run.each(values, |stream| {
                let mut share = Share::new(run, &shape, sharers)?;
                for batch in stream {
                    let batch = batch?;
                    let (keys, args) = batch.columns().split_at(keys.len());
                    share.add_rows(keys, batch.num_rows(), |place, _| {
                        Ok(distinct.calls.contains(&place).then(|| (args.to_vec(), None)))
                    })?;
                }
                Ok(share)
            })?);
        }
        merge_shares(run, &shape, shares, gives)
    }

    /// `keys` and then the arguments, of the rows that the calls' filter keeps.
    fn values_to_tell_apart(
        &self,
        distinct: &Distinct,
        keys: &[ArrayRef],
        batch: &RecordBatch,
    ) -> Result<Vec<ArrayRef>> {
        let (args, kept) = self.functions[distinct.calls[0]].inputs(batch)?;
        let keep = |column: &ArrayRef, kept: &Option<BooleanArray>| match kept {
            Some(kept) => Ok(filter(column, kept)?),
            None => Ok(column.clone()),
        };
        keys.iter().chain(&args).map(|column| keep(column, &kept)).collect()
    }
}
