//! Grouping sets, as `ROLLUP` and `CUBE` make them.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::not_impl_err;

use super::Calls;
use super::groups::{Gives, Shape};
use super::merge::{Share, merge_shares};
use crate::batch::assemble;
use crate::memory::Spool;
use crate::plan::{Compiled, Start};
use crate::{Result, Run, Stream, stream};

/// The groups of one set, with their states.
#[derive(Clone)]
struct Level {
    /// Whether it has each key.
    has: Vec<bool>,
    shape: Arc<Shape>,
    states: Spool,
}

/// The items of `all` for the keys that a set `has`.
fn only<T: Clone>(all: &[T], has: &[bool]) -> Vec<T> {
    all.iter().zip(has).filter(|(_, has)| **has).map(|(item, _)| item.clone()).collect()
}

impl Level {
    fn covers(&self, has: &[bool]) -> bool {
        self.has.iter().zip(has).all(|(own, wanted)| *own || !wanted)
    }

    /// The level that `has` only some of this one's keys.
    fn coarser(&self, run: &Run, has: &[bool]) -> Result<Self> {
        if self.has == has {
            return Ok(self.clone());
        }
        let kept = only(has, &self.has);
        let shape = Shape::new(only(&self.shape.key_types, &kept), self.shape.functions.clone())?;
        let shares = run.each(self.states.clone().streams(run), |stream| {
            let mut share = Share::new(run, &shape, 1)?;
            for batch in stream {
                let batch = batch?;
                let (keys, states) = batch.columns().split_at(kept.len());
                share.add_states(&only(keys, &kept), states)?;
            }
            Ok(share)
        })?;
        let states = Spool::of(run, merge_shares(run, &shape, shares, Gives::States)?)?;
        Ok(Self { has: has.to_vec(), shape, states })
    }
}

pub(super) fn start(
    start: &Start<'_>,
    sets: &[Vec<bool>],
    keys: Vec<Compiled>,
    calls: &Calls,
    rows: Vec<Stream>,
) -> Result<Vec<Stream>> {
    let run = start.run;
    let key_types = keys.iter().map(Compiled::data_type).collect::<Result<Vec<DataType>>>()?;
    let from_rows = |has: &[bool], rows: Vec<Stream>| -> Result<Level> {
        let states = Spool::of(run, calls.fold(run, &only(&keys, has), rows, Gives::States)?)?;
        Ok(Level {
            has: has.to_vec(),
            shape: Shape::new(only(&key_types, has), calls.functions.clone())?,
            states,
        })
    };
    let mut levels = Vec::new();
    if calls.distinct.is_empty() {
        levels.push(from_rows(&vec![true; keys.len()], rows)?);
        let mut finest_first: Vec<_> = sets.iter().collect();
        finest_first.sort_by_key(|has| Reverse(has.iter().filter(|has| **has).count()));
        for has in finest_first {
            let finer =
                levels.iter().filter(|level| level.covers(has)).min_by_key(|level| level.states.rows());
            levels.push(finer.expect("the first level has every key").coarser(run, has)?);
        }
    } else {
        // A value may be in several of the finer groups, so each set needs the rows.
        let rows = Spool::of(run, rows)?;
        for has in sets {
            levels.push(from_rows(has, rows.clone().streams(run))?);
        }
    }

    let mut streams = Vec::new();
    let mut total = 0;
    for (place, has) in sets.iter().enumerate() {
        let level = levels.iter().find(|level| level.has == *has).expect("every set has a level").clone();
        let id = grouping_id(has, sets[..place].iter().filter(|earlier| *earlier == has).count())?;
        total += level.states.rows();
        streams.extend(rows_of(start, level, id));
    }
    Ok(stream::queued(streams, run.threads_for(total)))
}

/// As DataFusion's plans expect it: a bit for each key that the set lacks, the first highest, and above those how often
/// the same set has come before.
fn grouping_id(has: &[bool], repeats: usize) -> Result<u64> {
    let id = has.iter().try_fold(repeats as u64, |id, has| Some(id.checked_mul(2)? | u64::from(!has)));
    id.map_or_else(|| not_impl_err!("grouping sets of more than 64 keys"), Ok)
}

fn rows_of(start: &Start<'_>, level: Level, id: u64) -> Vec<Stream> {
    let schema = start.schema();
    let Level { has, shape, states } = level;
    stream::map(states.streams(start.run), move |states: RecordBatch| {
        let rows = states.num_rows();
        let mut own_keys = states.columns().iter();
        let mut columns = Vec::<ArrayRef>::new();
        for (has, field) in has.iter().zip(schema.fields()) {
            let key = if *has { own_keys.next().cloned() } else { None };
            columns.push(key.unwrap_or_else(|| new_null_array(field.data_type(), rows)));
        }
        columns.push(Arc::new(UInt64Array::from_value(id, rows)));
        columns.extend(shape.values(&states)?);
        assemble(&schema, columns, rows)
    })
}
