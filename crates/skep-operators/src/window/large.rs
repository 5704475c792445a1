//! A window over one partition that does not fit in memory.
//!
//! Each function reads the spilled rows for itself, and gives its values in a stream that is laid beside them. Most need
//! only their frame in memory. One whose frame reaches the partition's end, and moves, holds the columns that it uses.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{concat, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::StreamExt;
use parking_lot::Mutex;

use super::Ready;
use super::call::{Method, WindowCall};
use crate::aggregate::Function;
use crate::batch::{assemble, compacted, join_up};
use crate::memory::Spool;
use crate::{BATCH_ROWS, Result, Run, Stream, stream, used_bytes};

/// A function's values for the rows in order, in arrays of any length.
type Values = Box<dyn Iterator<Item = Result<ArrayRef>> + Send>;

pub(super) fn of_partition(window: Arc<Ready>, rows: Spool) -> Result<Stream> {
    let mut columns = Vec::new();
    for call in &window.calls {
        columns.push(Column { values: values_of(&window.run, call, rows.clone())?, pending: None });
    }
    Ok(Box::new(rows.stream(&window.run).map(move |batch| {
        let batch = batch?;
        let mut all = batch.columns().to_vec();
        for column in &mut columns {
            all.push(column.take(batch.num_rows())?);
        }
        assemble(&window.schema, all, batch.num_rows())
    })))
}

struct Column {
    values: Values,
    /// What is left of the last array.
    pending: Option<ArrayRef>,
}

impl Column {
    fn take(&mut self, mut rows: usize) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        while rows > 0 {
            let next = self.pending.take().map(Ok).or_else(|| self.values.next());
            let next =
                next.ok_or_else(|| internal_datafusion_err!("a window function gave too few values"))??;
            let taken = rows.min(next.len());
            parts.push(next.slice(0, taken));
            self.pending = Some(next.slice(taken, next.len() - taken)).filter(|rest| !rest.is_empty());
            rows -= taken;
        }
        Ok(concat(&Vec::from_iter(parts.iter().map(|part| part as &dyn Array)))?)
    }
}

fn values_of(run: &Run, call: &WindowCall, rows: Spool) -> Result<Values> {
    match &call.method {
        Method::RowNumber => {
            let numbers = |first| {
                Ok(Arc::new(UInt64Array::from_iter_values(first..first + BATCH_ROWS as u64)) as ArrayRef)
            };
            Ok(Box::new((1..).step_by(BATCH_ROWS).map(numbers)))
        }
        Method::Whole(function) => whole(run, function, rows),
        _ if call.general.uses_bounded_memory() => streamed(run, call, rows),
        _ => held(run, call, rows),
    }
}

fn whole(run: &Run, function: &Function, rows: Spool) -> Result<Values> {
    let mut accumulator = function.for_one_group()?;
    let mut counted = run.reserve();
    for batch in rows.stream(run) {
        let (args, kept) = function.inputs(&batch?)?;
        accumulator.update_batch(&args, &[], kept.as_ref(), 1)?;
        counted.require(accumulator.size(), "the state of one window")?;
    }
    let repeated = take(&accumulator.evaluate(EmitTo::All)?, &UInt32Array::from_value(0, BATCH_ROWS), None)?;
    Ok(Box::new(std::iter::repeat_with(move || Ok(repeated.clone()))))
}

fn held(run: &Run, call: &WindowCall, rows: Spool) -> Result<Values> {
    let mut counted = run.reserve();
    let mut bytes = 0;
    let mut batches = Vec::new();
    for batch in rows.stream(run) {
        let batch = compacted(&call.narrow(&batch?)?)?;
        bytes += used_bytes(&batch) + size_of::<u64>() * batch.num_rows();
        counted.require(bytes, "a window whose frame reaches the end of its partition")?;
        batches.push(batch);
    }
    let all = join_up(&std::mem::take(&mut batches))?;
    let values = call.general.evaluate(&all)?;
    counted.resize(values.get_buffer_memory_size());
    Ok(Box::new(std::iter::once(Ok(values)).inspect(move |_| _ = &counted)))
}

/// Rows as the input of one of DataFusion's operators.
struct Fed(SchemaRef, Mutex<Option<Stream>>);

impl std::fmt::Debug for Fed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Fed")
    }
}

impl PartitionStream for Fed {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self.1.lock().take().unwrap_or_else(|| stream::of([]));
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), futures::stream::iter(rows)))
    }
}

/// DataFusion's operator forgets each row once no frame needs it.
fn streamed(run: &Run, call: &WindowCall, rows: Spool) -> Result<Values> {
    let schema = call.schema.clone();
    let places = call.columns.clone();
    let narrow = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        assemble(&schema, places.iter().map(|place| batch.column(*place).clone()).collect(), batch.num_rows())
    };
    let fed = Fed(call.schema.clone(), Mutex::new(Some(Box::new(rows.stream(run).map(narrow)))));
    let input = StreamingTableExec::try_new(call.schema.clone(), vec![Arc::new(fed)], None, [], false, None)?;
    let window = BoundedWindowAggExec::try_new(
        vec![call.general.clone()],
        Arc::new(input),
        InputOrderMode::Sorted,
        false,
    )?;
    let mut output = window.execute(0, Arc::new(TaskContext::default()))?;
    // Its input is always ready, so it has nothing to wait for.
    let mut next = move || loop {
        if let Poll::Ready(batch) = output.poll_next_unpin(&mut Context::from_waker(Waker::noop())) {
            return batch;
        }
    };
    Ok(Box::new(std::iter::from_fn(move || {
        Some(next()?.map(|batch| batch.column(batch.num_columns() - 1).clone()))
    })))
}
