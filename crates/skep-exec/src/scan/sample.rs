//! What the planner learns of a scan: how many rows pass its filters, and each column's bounds and distinct values.
//!
//! Rows and bounds are in the files' footers, and partitions' values in their names. For the rest it reads a small table
//! whole, and a few stretches of a large one. So it needs no `ANALYZE`, is never out of date, and works as well on files
//! that Hive wrote. What cannot be read is guessed: the scan itself will say why it cannot.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take;
use datafusion::common::ScalarValue;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::logical_expr::Expr;
use parking_lot::Mutex;
use skep_acid::Output;
use skep_operators::integers;

use super::estimate::{integer_bounds, selectivity};
use super::shape::Slot;
use super::{Content, Origin, Piece, Reader, Shape, TableScan};
use crate::Result;
use crate::runner::Runner;

/// A table of up to this many rows is read whole.
const SMALL_TABLE_ROWS: u64 = 100_000;
/// Of a larger one, this many stretches are read, each of up to so many rows.
const STRETCHES: usize = 5;
const STRETCH_ROWS: u64 = 10_000;
/// A table of up to this many rows costs so little to join that its distinct values are not counted.
const TINY_TABLE_ROWS: f64 = 1000.0;
const REMEMBERED_COLUMNS: usize = 10_000;

/// The distinct values of columns, by their table's name, its rows and their own name. They change little while those stay.
type Remembered = HashMap<(String, u64, String), f64>;
static DISTINCT: LazyLock<Mutex<Remembered>> = LazyLock::new(Mutex::default);

/// What is known of a column's values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ColumnFacts {
    pub distinct: f64,
    /// The least and the greatest, if they are integers or dates.
    pub bounds: Option<(i64, i64)>,
}

pub(crate) struct Sample {
    name: String,
    runner: Runner,
    shape: Arc<Shape>,
    projection: Vec<usize>,
    /// The values of each constant, in the partitions or pieces that the scan reads.
    constants: Vec<ArrayRef>,
    stretches: Vec<Piece>,
    /// Whether the stretches are all the rows.
    is_whole: bool,
    table_rows: f64,
    rows: f64,
    /// The bounds of each stored column, among the rows that pass if that is known.
    bounds: Vec<Option<(i64, i64)>>,
}

/// At most [`STRETCHES`] of `items`, evenly spaced.
fn spaced<T: Clone>(items: &[T]) -> Vec<T> {
    let count = STRETCHES.min(items.len());
    (0..count).map(|at| items[(2 * at + 1) * items.len() / (2 * count)].clone()).collect()
}

fn stretches_of(pieces: &[Piece]) -> Vec<Piece> {
    let starts_of = |(number, piece): (usize, &Piece)| {
        let rows = if let Content::Stripe(split) = &piece.content { split.rows() } else { 1 };
        (0..rows).step_by(STRETCH_ROWS as usize).map(move |first| (number, first))
    };
    let starts: Vec<_> = pieces.iter().enumerate().flat_map(starts_of).collect();
    let stretch = |(number, first): (usize, u64)| match &pieces[number].content {
        Content::Stripe(split) => Piece {
            constants: pieces[number].constants.clone(),
            ..Piece::of_split(split.part(first..first + STRETCH_ROWS))
        },
        _ => pieces[number].clone(),
    };
    spaced(&starts).into_iter().map(stretch).collect()
}

fn bounds_of(array: &dyn Array) -> Option<(i64, i64)> {
    let values = arrow::array::Int64Array::new(integers(array)?, array.nulls().cloned());
    arrow::compute::min(&values).zip(arrow::compute::max(&values))
}

/// The hashes of the distinct values of `arrays`.
fn distinct_hashes<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Vec<u64>> {
    let mut all = Vec::new();
    for array in arrays {
        let mut hashes = vec![0; array.len()];
        create_hashes([array], &QualityRandomState::with_seed(0), &mut hashes)?;
        all.append(&mut hashes);
    }
    all.sort_unstable();
    all.dedup();
    Ok(all)
}

impl Sample {
    pub fn new(scan: &TableScan<'_>) -> Self {
        let provider = scan.provider;
        let shape = provider.shape.clone();
        let mut sample = Self {
            name: provider.origin.name(),
            // What it reads is neither progress nor a cause for warnings.
            runner: Runner {
                control: Arc::default(),
                remarks: Default::default(),
                ..provider.runner.clone()
            },
            projection: scan.node.projection.clone().unwrap_or_else(|| (0..shape.slots.len()).collect()),
            shape,
            constants: Vec::new(),
            stretches: Vec::new(),
            is_whole: false,
            table_rows: SMALL_TABLE_ROWS as f64,
            rows: 0.0,
            bounds: Vec::new(),
        };
        _ = sample.survey(&provider.origin);
        let filters = scan.filters().on_stored;
        let guess = || filters.iter().map(selectivity).product();
        let share =
            if filters.is_empty() { 1.0 } else { sample.share_passing(&filters).unwrap_or_else(|_| guess()) };
        sample.rows = sample.table_rows * share;
        sample
    }

    /// Takes what footers and partitions' names say, and chooses the stretches.
    fn survey(&mut self, origin: &Origin) -> Result<()> {
        let listed;
        let pieces = match origin {
            Origin::Pieces(_, pieces) => {
                self.table_rows = pieces.iter().map(|piece| piece.rows as f64).sum();
                self.is_whole = self.table_rows <= SMALL_TABLE_ROWS as f64 && pieces.len() <= 4 * STRETCHES;
                for constant in (0..self.shape.constants.len()).filter(|_| !pieces.is_empty()) {
                    self.constants.push(ScalarValue::iter_to_array(
                        pieces.iter().map(|piece| piece.constants[constant].clone()),
                    )?);
                }
                &pieces[..]
            }
            Origin::Partitions(unlisted) => {
                let places = UInt64Array::from_iter_values(unlisted.chosen.iter().map(|place| *place as u64));
                let values =
                    unlisted.partitions.values.columns().iter().map(|column| take(column, &places, None));
                self.constants = values.collect::<Result<_, _>>()?;
                listed = unlisted.list(&self.runner, &spaced(&unlisted.chosen))?.pieces;
                let of_partitions = listed.chunk_by(|a, b| Arc::ptr_eq(&a.constants, &b.constants));
                let mut sizes: Vec<u64> =
                    of_partitions.map(|own| own.iter().map(|piece| piece.rows).sum()).collect();
                // The partition of NULLs is often far larger than the others.
                sizes.sort_unstable();
                self.table_rows = sizes.get(sizes.len() / 2).map_or(1.0, |rows| *rows as f64)
                    * unlisted.chosen.len() as f64;
                &listed
            }
            Origin::Table(..) | Origin::Changes(..) => return Ok(()),
        };
        self.bounds = integer_bounds(
            &skep_acid::Table::new(self.runner.storage.clone(), self.shape.stored.as_slice()),
            pieces,
        );
        self.stretches = if self.is_whole { pieces.to_vec() } else { stretches_of(pieces) };
        Ok(())
    }

    /// The batches of `stretch`. Of a piece that cannot be read in part, that is the first.
    fn read(&self, reader: &Arc<Reader>, stretch: &Piece) -> Result<Vec<RecordBatch>> {
        let is_bounded = self.is_whole || matches!(stretch.content, Content::Stripe(_));
        reader.clone().read_all([stretch.clone()]).take(if is_bounded { usize::MAX } else { 1 }).collect()
    }

    /// The share of the rows that pass `filters`. If it reads them all, it also notes the bounds of those that pass.
    fn share_passing(&mut self, filters: &[Expr]) -> Result<f64> {
        let stored_integer = |place: &usize| match self.shape.slots[*place] {
            Slot::Stored(Output::Column(index, _)) => self.bounds.get(index)?.map(|_| (*place, index)),
            _ => None,
        };
        let bounded: Vec<_> =
            self.projection.iter().filter_map(stored_integer).filter(|_| self.is_whole).collect();
        let reader = Reader::new(
            &self.runner,
            &self.shape,
            &Vec::from_iter(bounded.iter().map(|own| own.0)),
            filters,
        )?;
        let mut passed = Vec::new();
        let mut tried = 0;
        for stretch in &self.stretches {
            passed.extend(self.read(&reader, stretch)?);
            let is_cut = !self.is_whole && !matches!(stretch.content, Content::Stripe(_));
            tried += if is_cut { stretch.rows.min(skep_orc::BATCH_ROWS as u64) } else { stretch.rows };
        }
        for (column, (_, index)) in bounded.into_iter().enumerate() {
            let each = passed.iter().filter_map(|batch| bounds_of(batch.column(column)));
            self.bounds[index] = each.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        }
        let passed: usize = passed.iter().map(RecordBatch::num_rows).sum();
        Ok(((passed as f64).max(0.5) / (tried as f64).max(1.0)).min(1.0))
    }

    /// The rows that pass the scan's filters.
    pub fn rows(&self) -> f64 {
        self.rows
    }

    /// The rows before those.
    pub fn table_rows(&self) -> f64 {
        self.table_rows
    }

    /// Of the scan's column at `place`.
    pub fn column(&self, place: usize) -> Option<ColumnFacts> {
        let place = self.projection[place];
        match self.shape.slots[place] {
            Slot::Constant(constant) => {
                let values = self.constants.get(constant)?;
                Some(ColumnFacts {
                    distinct: distinct_hashes([values]).ok()?.len() as f64,
                    bounds: bounds_of(values),
                })
            }
            Slot::Stored(Output::Column(index, _)) => {
                let bounds = self.bounds.get(index).copied().flatten();
                let span = bounds.map_or(f64::MAX, |(low, high)| high.abs_diff(low) as f64 + 1.0);
                let all = self.distinct(place).unwrap_or(self.table_rows).max(1.0);
                // A value is left if any one of its rows is.
                let left =
                    all * (1.0 - (1.0 - self.rows / self.table_rows.max(1.0)).powf(self.table_rows / all));
                Some(ColumnFacts { distinct: left.min(span), bounds })
            }
            _ => None,
        }
    }

    /// The distinct values of the shape's column at `place`, before any filter.
    fn distinct(&self, place: usize) -> Option<f64> {
        if self.table_rows <= TINY_TABLE_ROWS {
            return None;
        }
        let key = (self.name.clone(), self.table_rows as u64, self.shape.schema.field(place).name().clone());
        if let Some(known) = DISTINCT.lock().get(&key) {
            return Some(*known);
        }
        let found = self.count_distinct(place).ok()?;
        let mut remembered = DISTINCT.lock();
        if remembered.len() >= REMEMBERED_COLUMNS {
            remembered.clear();
        }
        remembered.insert(key, found);
        Some(found)
    }

    /// Haas and Stokes's estimator, with stretches as the unit since neighbouring rows often share their values: the more
    /// values that are in only one stretch, the more there must be that are in none.
    fn count_distinct(&self, place: usize) -> Result<f64> {
        let reader = Reader::new(&self.runner, &self.shape, &[place], &[])?;
        let mut rows = 0;
        let mut seen = Vec::new();
        for stretch in &self.stretches {
            let batches = self.read(&reader, stretch)?;
            rows += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
            seen.extend(distinct_hashes(batches.iter().map(|batch| batch.column(0)))?);
        }
        seen.sort_unstable();
        let distinct = seen.chunk_by(u64::eq).count() as f64;
        let once = seen.chunk_by(u64::eq).filter(|same| same.len() == 1).count() as f64;
        let unread = 1.0 - (rows as f64 / self.table_rows).min(1.0);
        Ok((distinct / (1.0 - unread * once / (seen.len() as f64).max(1.0))).min(self.table_rows))
    }
}
