//! Joins the small batches that filters and small files give.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use skep_operators::used_bytes;
use skep_orc::BATCH_ROWS;

use crate::Result;

/// A batch of this many rows or bytes is not worth copying.
const ENOUGH_ROWS: usize = BATCH_ROWS / 4;
const ENOUGH_BYTES: usize = 1 << 20;
/// The texts of a few rows may keep those of their whole batch in memory, so only this many batches are held.
const MOST_BATCHES: usize = 64;

pub(super) fn coalesced(
    schema: SchemaRef,
    input: impl Iterator<Item = Result<RecordBatch>>,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut input = input.fuse().peekable();
    let is_small = |batch: &RecordBatch| batch.num_rows() < ENOUGH_ROWS && used_bytes(batch) < ENOUGH_BYTES;
    std::iter::from_fn(move || {
        let first = match input.next()? {
            Ok(batch) if batch.num_columns() > 0 && is_small(&batch) => batch,
            other => return Some(other),
        };
        let mut rows = first.num_rows();
        let mut bytes = first.get_array_memory_size();
        let mut held = vec![first];
        while rows < BATCH_ROWS - ENOUGH_ROWS
            && bytes < 8 * ENOUGH_BYTES
            && held.len() < MOST_BATCHES
            && let Some(Ok(batch)) = input.next_if(|next| next.as_ref().is_ok_and(is_small))
        {
            rows += batch.num_rows();
            bytes += batch.get_array_memory_size();
            held.push(batch);
        }
        Some(if held.len() == 1 {
            Ok(held.remove(0))
        } else {
            concat_batches(&schema, &held).map_err(Into::into)
        })
    })
}
