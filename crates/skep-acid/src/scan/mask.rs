//! Works out which rows of a batch are live, decoding no more of the event columns than it must.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowPrimitiveType, Int32Type, Int64Type};
use roaring::RoaringTreemap;
use skep_core::WriteId;
use skep_orc::ColumnReader;

use super::column::LazyStripe;
use super::dense::DenseBits;
use super::split::{Bitmaps, Ids, Operations, Shape, Split};
use crate::error::{Error, Result};
use crate::events::{self, BUCKET, CURRENT, DELETE, INSERT, OPERATION, ORIGINAL, ROW_ID, UPDATE};
use crate::row_id::{Key, RowIds};

/// Tells the live rows of one split, and their ids.
pub struct Mask {
    split: Split,
    /// The file position of the stripe's first row.
    first_row: u64,
    header: Vec<ColumnReader>,
    /// What was last decoded of each event column, and the position of its first row.
    decoded: Vec<Option<(u64, ArrayRef)>>,
    /// The deleted rows, if all rows have one key and nothing else hides any.
    dense: Option<DenseBits>,
}

impl Mask {
    pub fn new(split: &Split, stripe: &mut LazyStripe) -> Result<Self> {
        let is_needed = split.shape == Shape::Events && (split.ids == Ids::Stored || split.visible.is_some());
        let columns = if is_needed { events::header_columns(&stripe.tail) } else { Vec::new() };
        let reader = |column| Ok(ColumnReader::new(stripe.open()?, column));
        let header = columns.into_iter().map(reader).collect::<Result<Vec<_>>>()?;
        let only_deletes = matches!(split.operations, Operations::Inserts)
            && split.only.is_none()
            && split.visible.is_none();
        let deleted = only_key(split).filter(|_| only_deletes).and_then(|key| split.deleted.get(key));
        let numbers = split.bounds.0.row..=split.bounds.1.row;
        Ok(Self {
            split: split.clone(),
            first_row: stripe.rows()?.start,
            decoded: vec![None; header.len()],
            header,
            dense: deleted.and_then(|deleted| DenseBits::new(deleted, numbers, split.rows)),
        })
    }

    /// Which of `rows` are live, unless all are.
    pub fn live(&mut self, rows: Range<u64>) -> Result<Option<BooleanBuffer>> {
        let split = &self.split;
        let only_inserts = matches!(split.operations, Operations::Inserts);
        if split.deleted.is_empty() && split.only.is_none() && split.visible.is_none() && only_inserts {
            return Ok(None);
        }
        let count = (rows.end - rows.start) as usize;
        if let Some(live) = self.live_by_bits(rows.clone())? {
            return Ok(Some(live).filter(|live| live.count_set_bits() < count));
        }
        let mut live = vec![true; count];
        if !self.split.deleted.is_empty() {
            let ids = self.ids(rows.clone(), None)?;
            members(&self.split.deleted, &ids, |index| live[index] = false);
        }
        if !only_inserts {
            self.apply_operations(rows.clone(), &mut live)?;
        } else if self.split.visible.is_some() {
            let writers = self.column::<Int64Type>(CURRENT, rows.clone())?;
            self.apply_visibility(&writers, &mut live);
        }
        if self.split.only.is_some() {
            let (ids, was_live) = (self.ids(rows, None)?, std::mem::take(&mut live));
            live.resize(was_live.len(), false);
            self.split
                .only
                .iter()
                .for_each(|only| members(only, &ids, |index| live[index] = was_live[index]));
        }
        Ok(live.contains(&false).then(|| BooleanBuffer::collect_bool(count, |index| live[index])))
    }

    /// Which of `rows` are live, if `dense` can tell.
    fn live_by_bits(&mut self, rows: Range<u64>) -> Result<Option<BooleanBuffer>> {
        let numbers = match (&self.dense, self.split.ids) {
            (None, _) => return Ok(None),
            (Some(bits), Ids::Consecutive) => {
                return Ok(bits.live_from(self.consecutive(rows.start).1, (rows.end - rows.start) as usize));
            }
            _ => self.column::<Int64Type>(ROW_ID, rows)?,
        };
        Ok(self.dense.as_ref().and_then(|bits| bits.live_among(&numbers)))
    }

    fn apply_visibility(&self, writers: &[i64], live: &mut [bool]) {
        let Some((snapshot, floor)) = &self.split.visible else { return };
        let mut start = 0;
        for run in writers.chunk_by(i64::eq) {
            if WriteId(run[0]) <= *floor || !snapshot.is_valid(WriteId(run[0])) {
                live[start..start + run.len()].fill(false);
            }
            start += run.len();
        }
    }

    fn apply_operations(&mut self, rows: Range<u64>, live: &mut [bool]) -> Result<()> {
        let operations = self.column::<Int32Type>(OPERATION, rows.clone())?;
        let (writers, ids) = (self.column::<Int64Type>(CURRENT, rows.clone())?, self.ids(rows, None)?);
        for (index, (live, operation)) in live.iter_mut().zip(&operations).enumerate() {
            *live = match (*operation, &self.split.operations) {
                (UPDATE, Operations::MixedDelta(updates)) => {
                    let standing = updates.iter().find(|(writer, _)| writer.0 == writers[index]);
                    let rows = standing.and_then(|(_, standing)| standing.get(ids.key(index)));
                    rows.is_some_and(|rows| rows.contains(ids.rows[index] as u64))
                }
                (INSERT | UPDATE, _) => *live,
                (DELETE, _) => false,
                _ => return Err(self.refusal("an event has an unknown operation")),
            };
        }
        self.apply_visibility(&writers, live);
        Ok(())
    }

    /// The ids of `rows`, or of those at the offsets `pick`.
    pub fn ids(&mut self, rows: Range<u64>, pick: Option<&[u32]>) -> Result<RowIds> {
        let count = (rows.end - rows.start) as usize;
        if self.split.ids == Ids::Consecutive {
            let (key, first) = self.consecutive(rows.start);
            let numbers = match pick {
                Some(pick) => pick.iter().map(|offset| first + i64::from(*offset)).collect(),
                None => (first..first + count as i64).collect(),
            };
            return Ok(RowIds::under(key, numbers));
        }
        let numbers = self.column::<Int64Type>(ROW_ID, rows.clone())?;
        if let Some(key) = only_key(&self.split) {
            let picked = |pick: &[u32]| pick.iter().map(|offset| numbers[*offset as usize]).collect();
            return Ok(RowIds::under(key, pick.map_or_else(|| numbers.to_vec(), picked)));
        }
        let all = RowIds {
            write_ids: self.column::<Int64Type>(ORIGINAL, rows.clone())?,
            buckets: self.column::<Int32Type>(BUCKET, rows)?,
            rows: numbers,
        };
        Ok(pick.map_or_else(|| all.clone(), |pick| all.take(pick)))
    }

    /// The key and row number at a file position.
    fn consecutive(&self, position: u64) -> (Key, i64) {
        let first = self.split.bounds.0;
        ((first.write_id, first.bucket), first.row + (position - self.first_row) as i64)
    }

    fn column<T: ArrowPrimitiveType>(
        &mut self,
        column: usize,
        rows: Range<u64>,
    ) -> Result<ScalarBuffer<T::Native>> {
        let array = match &self.decoded[column] {
            Some((start, array)) if *start <= rows.start && rows.end <= start + array.len() as u64 => {
                array.slice((rows.start - start) as usize, (rows.end - rows.start) as usize)
            }
            _ => self.decoded[column].insert((rows.start, self.header[column].read(rows, None)?)).1.clone(),
        };
        match array.null_count() {
            0 => Ok(array.as_primitive::<T>().values().clone()),
            _ => Err(self.refusal("an event has a null id")),
        }
    }

    fn refusal(&self, problem: &'static str) -> Error {
        Error::BadEvents { path: self.split.path().to_owned(), problem }
    }
}

/// The key of every row of `split`, if the statistics show that there is just one.
fn only_key(split: &Split) -> Option<Key> {
    let (first, last) = split.bounds;
    Some((first.write_id, first.bucket)).filter(|key| *key == (last.write_id, last.bucket))
}

fn within(bitmap: &RoaringTreemap, range: Range<u64>) -> impl Iterator<Item = u64> {
    let highs = range.start >> 32..=range.end.saturating_sub(1) >> 32;
    let parts = bitmap.bitmaps().filter(move |(high, _)| highs.contains(&u64::from(*high)));
    let rows = parts.flat_map(move |(high, part)| {
        let base = u64::from(high) << 32;
        part.range(range.start.saturating_sub(base) as u32..).map(move |low| base | u64::from(low))
    });
    rows.take_while(move |row| *row < range.end)
}

/// Calls `found` with the index of each of `ids` that is in `set`.
fn members(set: &Bitmaps, ids: &RowIds, mut found: impl FnMut(usize)) {
    for (key, run) in ids.runs() {
        let Some(bitmap) = set.get(key) else { continue };
        let rows = &ids.rows[run.clone()];
        let (first, last) = (rows[0], rows[rows.len() - 1]);
        // Walking the bitmap beats probing it, unless the rows are far apart or, against the rules, unsorted.
        if first < 0 || !rows.is_sorted() || (last - first) as u64 > rows.len() as u64 * 8 {
            run.filter(|index| bitmap.contains(ids.rows[*index] as u64)).for_each(&mut found);
            continue;
        }
        let mut index = 0;
        for member in within(bitmap, first as u64..last as u64 + 1).map(|row| row as i64) {
            index += rows[index..].iter().take_while(|row| **row < member).count();
            rows[index..]
                .iter()
                .take_while(|row| **row == member)
                .zip(run.start + index..)
                .for_each(|(_, at)| found(at));
        }
    }
}
