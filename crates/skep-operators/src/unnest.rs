//! Gives a row for each element of some arrays, which are stepped through together.

use arrow::array::{Array, AsArray, ListArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;

use crate::batch::assemble;
use crate::plan::Start;
use crate::{BATCH_ROWS, Result, Stream, stream};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Unnest {
    /// The places of the arrays. Each is replaced by its element, which is null past its end.
    pub arrays: Vec<usize>,
    /// Whether a row whose arrays are all null or empty gives one row, and not none.
    pub keeps_empty: bool,
}

fn length(list: &ListArray, row: usize) -> usize {
    if list.is_valid(row) { list.value_length(row) as usize } else { 0 }
}

impl Unnest {
    pub fn start(&self, start: &Start<'_>) -> Result<Vec<Stream>> {
        let wants =
            start.wants.of_input(|column| Some(column).filter(|column| !self.arrays.contains(column)));
        let expand_all = |input: Stream| {
            let unnest = self.clone();
            let schema = start.schema();
            stream::chain(input.map(move |batch| Ok(unnest.clone().expand(batch?, schema.clone()))))
        };
        Ok(start.input().start(start.run, &wants)?.into_iter().map(expand_all).collect())
    }

    fn expand(self, batch: RecordBatch, schema: SchemaRef) -> Stream {
        let lists: Vec<_> =
            self.arrays.iter().map(|place| batch.column(*place).as_list::<i32>().clone()).collect();
        let least = usize::from(self.keeps_empty);
        let rows_of = move |row| lists.iter().map(|list| length(list, row)).fold(least, usize::max);
        // Each is a row of the batch, and a position in its arrays.
        let mut places =
            (0..batch.num_rows()).flat_map(move |row| (0..rows_of(row)).map(move |at| (row, at)));
        stream::from_fn(move || {
            let places: Vec<_> = places.by_ref().take(BATCH_ROWS).collect();
            if places.is_empty() {
                return Ok(None);
            }
            let rows = UInt32Array::from_iter_values(places.iter().map(|(row, _)| *row as u32));
            let mut columns = Vec::new();
            for (place, column) in batch.columns().iter().enumerate() {
                columns.push(if self.arrays.contains(&place) {
                    let list = column.as_list::<i32>();
                    let element = |(row, at): &(usize, usize)| {
                        (*at < length(list, *row)).then(|| list.value_offsets()[*row] as u32 + *at as u32)
                    };
                    take(list.values(), &UInt32Array::from_iter(places.iter().map(element)), None)?
                } else {
                    take(column, &rows, None)?
                });
            }
            assemble(&schema, columns, places.len()).map(Some)
        })
    }
}
