//! Sorts one stream's rows into their partitions.
//!
//! A batch that spans many partitions would reach each writer a few rows at a time. So such batches are
//! held until there are enough, and each partition then gets its rows from all of them at once.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave_record_batch, is_not_null};
use arrow::row::{RowConverter, SortField};
use skep_core::{BucketId, Field};
use skep_orc::BATCH_ROWS;
use skep_values::Value;

use super::part::Part;
use super::sink::Sink;
use crate::runner::Consumer;
use crate::{Result, partition};

/// A batch among those held, and a row of it.
type HeldRow = (usize, usize);

/// Takes one stream of rows to the partitions' writers.
pub struct Router {
    sink: Arc<Sink>,
    writer: BucketId,
    /// The partition of every row, if the statement names it.
    fixed: Option<Arc<Part>>,
    keys: Vec<Field>,
    converter: Option<RowConverter>,
    /// For each encoded partition key, its place in `parts`.
    places: HashMap<Box<[u8]>, usize>,
    /// Each partition, with its held rows.
    parts: Vec<(Arc<Part>, Vec<HeldRow>)>,
    held: Vec<RecordBatch>,
    held_bytes: usize,
}

impl Router {
    /// The router of the stream numbered `writer`. If there is a `fixed` partition, every row goes there.
    pub fn new(sink: Arc<Sink>, fixed: Option<Arc<Part>>, writer: usize) -> Self {
        let (keys, writer) = (partition::fields(&sink.table), BucketId(writer as u32));
        Self {
            sink,
            writer,
            fixed,
            keys,
            converter: None,
            places: HashMap::new(),
            parts: Vec::new(),
            held: Vec::new(),
            held_bytes: 0,
        }
    }

    /// The place in `parts` of each row.
    fn places_of(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let columns = &batch.columns()[self.sink.table.columns.len()..][..self.keys.len()];
        let converter = match self.converter.take() {
            Some(converter) => converter,
            None => RowConverter::new(
                columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
            )?,
        };
        let (encoded, mut places) = (
            self.converter.insert(converter).convert_columns(columns)?,
            Vec::with_capacity(batch.num_rows()),
        );
        let mut new_names = Vec::new();
        for (row, key) in encoded.iter().enumerate() {
            let known =
                places.last().filter(|_| encoded.row(row - 1) == key).or_else(|| self.places.get(key.data()));
            let place = match known {
                Some(place) => *place,
                None => {
                    let values: Vec<_> = columns
                        .iter()
                        .zip(&self.keys)
                        .map(|(column, field)| Value::at(column, &field.ty, row))
                        .collect();
                    let name = partition::name_of_row(&self.sink.runner.remarks, &self.keys, values);
                    new_names.push(name);
                    *self.places.entry(key.data().into()).or_insert(self.parts.len() + new_names.len() - 1)
                }
            };
            places.push(place);
        }
        if !new_names.is_empty() {
            self.parts.extend(self.sink.parts_named(&new_names)?.into_iter().map(|part| (part, Vec::new())));
        }
        Ok(places)
    }
}

/// Splits changes that may move rows in two: the deletes, in the partitions that the rows were in, and the inserts.
/// `batch` has the columns of a [`skep_binder::Write`] to a table of `stored` columns and `keys` partition columns.
fn split_moves(batch: &RecordBatch, stored: usize, keys: usize) -> Result<[RecordBatch; 2]> {
    let width = stored + keys;
    let [row_id, delete, insert] = [width, width + 1, width + 2];
    let never: ArrayRef = Arc::new(BooleanArray::from(vec![false; batch.num_rows()]));
    let half = |partition_at: usize, unset: usize, rows: &BooleanArray| {
        let places = (0..stored).chain(partition_at..partition_at + keys).chain(row_id..=insert);
        let array = |place: usize| if place == unset { never.clone() } else { batch.column(place).clone() };
        let columns = places.enumerate().map(|(index, place)| (index.to_string(), array(place), true));
        filter_record_batch(&RecordBatch::try_from_iter_with_nullable(columns)?, rows)
    };
    Ok([
        half(insert + 1, insert, &is_not_null(batch.column(row_id))?)?,
        half(stored, delete, batch.column(insert).as_boolean())?,
    ])
}

impl Consumer for Router {
    fn take(&mut self, batch: RecordBatch) -> Result<()> {
        let stored = self.sink.table.columns.len();
        if batch.num_columns() > stored + self.keys.len() + 3 {
            return split_moves(&batch, stored, self.keys.len())?
                .into_iter()
                .try_for_each(|half| self.take(half));
        }
        if batch.num_rows() == 0 {
            return Ok(());
        } else if let Some(part) = &self.fixed {
            self.sink.write(part, &batch, self.writer)?;
            return self.sink.relieve();
        }
        let places = self.places_of(&batch)?;
        if self.held.is_empty() && places.iter().all(|place| *place == places[0]) {
            self.sink.write(&self.parts[places[0]].0, &batch, self.writer)?;
            return self.sink.relieve();
        }
        for (row, place) in places.into_iter().enumerate() {
            self.parts[place].1.push((self.held.len(), row));
        }
        self.held_bytes += batch.get_array_memory_size() + batch.num_rows() * size_of::<HeldRow>();
        self.held.push(batch);
        let enough = self.held.len() >= self.parts.len()
            || self.held_bytes > self.sink.buffer_limit() / 2 / self.sink.runner.threads();
        if enough { self.finish() } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<()> {
        let held: Vec<_> = self.held.iter().collect();
        for (number, (part, rows)) in self.parts.iter_mut().enumerate() {
            for rows in std::mem::take(rows).chunks(BATCH_ROWS) {
                self.sink.runner.control.check()?;
                self.sink.write(part, &interleave_record_batch(&held, rows)?, self.writer)?;
            }
            if number % 64 == 63 {
                self.sink.relieve()?;
            }
        }
        (self.held, self.held_bytes) = (Vec::new(), 0);
        self.sink.relieve()
    }
}
