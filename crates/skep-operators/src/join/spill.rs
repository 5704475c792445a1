//! Joins whose built side does not fit in memory.
//!
//! Both sides are divided by the hash of their keys, and each pair of buckets is joined by itself or divided again. That
//! does not help rows that share a key, or a join without keys. Those are built a part at a time, and the probing side
//! is read once for each part.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use parking_lot::Mutex;

use super::Ready;
use super::kind::Alone;
use super::probe::probe;
use super::table::Table;
use crate::memory::{Buckets, MAX_DEPTH, Spool};
use crate::plan::evaluate_all;
use crate::{Result, Run, Stream, stream};

pub(super) fn join(run: &Run, join: &Arc<Ready>, build: Spool, probing: Vec<Stream>) -> Result<Vec<Stream>> {
    if !join.build_keys.is_empty() {
        let pairs = divided(run, join, build.streams(run), probing, 0)?;
        return Ok(stream::queued(pairs, run.threads()));
    }
    let probing = Spool::of(run, probing)?;
    // Where the built rows never come alone, each thread can take some of the probing rows.
    let share =
        if join.kind.build == Alone::Never { probing.bytes().div_ceil(run.threads()) } else { usize::MAX };
    let parts = probing.cut(share, 0).into_iter().map(|part| part_by_part(run, join, build.clone(), part));
    Ok(stream::queued(parts.collect(), run.threads()))
}

/// A stream for each pair of buckets.
fn divided(
    run: &Run,
    join: &Arc<Ready>,
    build: Vec<Stream>,
    probing: Vec<Stream>,
    depth: u64,
) -> Result<Vec<Stream>> {
    let build = Buckets::divide(run, build, depth, |batch| evaluate_all(&join.build_keys, batch))?;
    let probing = Buckets::divide(run, probing, depth, |batch| evaluate_all(&join.probe_keys, batch))?;
    let all_rows: usize = build.iter().map(Spool::rows).sum();
    let join_pair = |(build, probing): (Spool, Spool)| {
        let run = run.clone();
        let join = join.clone();
        stream::later(move || {
            let fits = build.bytes() + build.rows() * join.row_overhead() <= run.work_bytes();
            if fits || depth == MAX_DEPTH || build.rows() == all_rows {
                return Ok(part_by_part(&run, &join, build, probing));
            }
            let pairs =
                divided(&run, &join, vec![build.stream(&run)], vec![probing.stream(&run)], depth + 1)?;
            Ok(stream::chain(pairs.into_iter().map(Ok)))
        })
    };
    Ok(build.into_iter().zip(probing).map(join_pair).collect())
}

fn part_by_part(run: &Run, join: &Arc<Ready>, build: Spool, probing: Spool) -> Stream {
    let is_useless = |side: &Spool, other: Alone| side.rows() == 0 && !other.has_unmatched();
    if is_useless(&build, join.kind.probe) || is_useless(&probing, join.kind.build) {
        return stream::of([]);
    }
    let parts = build.cut(run.work_bytes(), join.row_overhead());
    let last = parts.len() - 1;
    let history = Arc::new(History::default());
    let run = run.clone();
    let join = join.clone();
    stream::chain(parts.into_iter().enumerate().map(move |(number, part)| {
        let table = Table::build(&run, &join, part, run.reserve())?;
        let probed = table.clone();
        let history = history.clone();
        let pairs = stream::chain(probing.clone().stream(&run).enumerate().map(move |(place, batch)| {
            let history = history.clone();
            let join = probed.join.clone();
            probe(&probed, batch?, move |batch, matched| {
                let matched = history.add(place, matched);
                match number == last {
                    true => join.probe_rows_alone(batch, &matched),
                    false => Ok(RecordBatch::new_empty(join.schema.clone())),
                }
            })
        }));
        Ok(Box::new(pairs.chain(stream::later(move || table.rows_alone()))) as Stream)
    }))
}

/// For each batch of the probing side, which of its rows have matched any part so far.
#[derive(Default)]
struct History(Mutex<Vec<BooleanBuffer>>);

impl History {
    /// Adds the rows of the batch at `place` that `matched` one more part, and gives all that have matched.
    fn add(&self, place: usize, matched: BooleanBuffer) -> BooleanBuffer {
        let mut batches = self.0.lock();
        match batches.get_mut(place) {
            Some(earlier) => *earlier = &*earlier | &matched,
            None => batches.push(matched),
        }
        batches[place].clone()
    }
}
