//! Puts rows that are in memory in order.
//!
//! Arrow's row format spells a key as bytes that compare as the key does. Rows are sorted by the first eight, and those
//! that tie by the next eight. So most comparisons are of two integers that lie side by side.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, Rows, SortField};

use super::SortKey;
use crate::batch::{gather, rows_per_batch};
use crate::plan::{Compiled, Start, evaluate_all};
use crate::{Result, Run, used_bytes};

/// So few rows are sorted by all that is left of their keys at once.
const FEW_ROWS: usize = 12;
/// More rows than this are first split in two, since one sort of them could not be stopped for too long.
const MANY_ROWS: usize = 1 << 20;

/// Sort keys that are ready for rows.
pub(crate) struct Order {
    values: Vec<Compiled>,
    pub(super) options: Vec<SortOptions>,
    converter: RowConverter,
}

impl Order {
    pub fn new(start: &Start<'_>, keys: &[SortKey], input: &Schema) -> Result<Arc<Self>> {
        let values = start.compile_all(keys.iter().map(|key| &key.value), input)?;
        let options: Vec<_> = keys.iter().map(|key| key.options).collect();
        let field = |(value, options): (&Compiled, &SortOptions)| {
            Ok(SortField::new_with_options(value.data_type()?, *options))
        };
        let converter = RowConverter::new(values.iter().zip(&options).map(field).collect::<Result<_>>()?)?;
        Ok(Arc::new(Self { values, options, converter }))
    }

    /// The keys of `batch`, a column for each.
    pub fn values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(evaluate_all(&self.values, batch)?.iter().map(crate::keys::canonical).collect())
    }

    pub(super) fn no_keys(&self) -> Rows {
        self.converter.empty_rows(0, 0)
    }

    pub(super) fn add_keys(&self, keys: &mut Rows, batch: &RecordBatch) -> Result<()> {
        Ok(self.converter.append(keys, &self.values(batch)?)?)
    }
}

/// Gives `each` the rows of `batches`, which have `keys`, in order.
pub(super) fn arrange(
    run: &Run,
    batches: &[RecordBatch],
    keys: Rows,
    mut each: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let sorted = sorted_rows(run, &keys)?;
    drop(keys);
    let places_in = |(number, batch): (usize, &RecordBatch)| {
        (0..batch.num_rows() as u32).map(move |row| (number as u32, row))
    };
    let places: Vec<_> = batches.iter().enumerate().flat_map(places_in).collect();
    let step = rows_per_batch(places.len(), batches.iter().map(used_bytes).sum());
    for rows in sorted.chunks(step) {
        let place =
            |(_, row): &(u64, u32)| (places[*row as usize].0 as usize, places[*row as usize].1 as usize);
        each(gather(batches, &Vec::from_iter(rows.iter().map(place)))?)?;
    }
    Ok(())
}

/// The eight bytes of `key` from `depth` on, with zeros past its end. No key is the start of another.
#[inline]
fn word_at(key: &[u8], depth: usize) -> u64 {
    let rest = key.get(depth..).unwrap_or_default();
    if let Some(word) = rest.first_chunk() {
        return u64::from_be_bytes(*word);
    }
    let mut word = [0; 8];
    word[..rest.len()].copy_from_slice(rest);
    u64::from_be_bytes(word)
}

/// The numbers of the rows in order, each after a word that no longer matters.
fn sorted_rows(run: &Run, keys: &Rows) -> Result<Vec<(u64, u32)>> {
    let key = |row: u32| keys.row(row as usize).data();
    let mut rows: Vec<_> = (0..keys.num_rows() as u32).map(|row| (0, row)).collect();
    // Each is some rows whose keys are the same up to a depth.
    let mut ties = vec![(0..rows.len(), 0)];
    while let Some((span, depth)) = ties.pop() {
        let tied = &mut rows[span.clone()];
        if tied.len() <= FEW_ROWS {
            tied.sort_by(|a, b| key(a.1)[depth..].cmp(&key(b.1)[depth..]));
            continue;
        }
        tied.iter_mut().for_each(|(word, row)| *word = word_at(key(*row), depth));
        sort_words(run, tied)?;
        let mut first = span.start;
        for same in tied.chunk_by(|a, b| a.0 == b.0) {
            if same.len() > 1 && key(same[0].1).len() > depth + 8 {
                ties.push((first..first + same.len(), depth + 8));
            }
            first += same.len();
        }
    }
    Ok(rows)
}

fn sort_words(run: &Run, rows: &mut [(u64, u32)]) -> Result<()> {
    let as_one_number = |(word, row): &(u64, u32)| u128::from(*word) << 32 | u128::from(*row);
    if rows.len() <= MANY_ROWS {
        rows.sort_unstable_by_key(as_one_number);
        return Ok(());
    }
    run.check()?;
    let middle = rows.len() / 2;
    rows.select_nth_unstable_by_key(middle, as_one_number);
    let (low, high) = rows.split_at_mut(middle);
    sort_words(run, low)?;
    run.check()?;
    sort_words(run, high)
}
