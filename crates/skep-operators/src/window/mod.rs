//! Window functions that share their partitions and order.
//!
//! Rows are divided among the threads by their partitions, and sorted. Partitions that fit in memory are then
//! [computed](call) many at a time. A [larger one](large) is spilled, and read once more for each function.

mod call;
mod large;
mod running;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{SortOptions, concat, partition};
use arrow::datatypes::SchemaRef;
use datafusion::common::not_impl_err;
use datafusion::logical_expr::Expr;

use self::call::{Partitions, WindowCall};
use crate::batch::{assemble, join_up, sliced};
use crate::memory::{Buckets, Spool};
use crate::plan::{Formula, Start};
use crate::sort::{Order, SortKey, sort};
use crate::{Result, Run, Stream, Wants, stream};

/// Its rows have the input's columns, and then the calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    partition_by: Vec<Formula>,
    order_by: Vec<SortKey>,
    /// Each is for one partition at a time, and so has no `PARTITION BY`.
    calls: Vec<Formula>,
}

/// A window that is ready for rows.
struct Ready {
    run: Run,
    /// By the partition's keys, and then by the window's own order.
    order: Option<Arc<Order>>,
    partition_keys: usize,
    calls: Vec<WindowCall>,
    schema: SchemaRef,
}

impl Window {
    pub fn new(calls: Vec<Formula>) -> Result<Self> {
        let mut window = Self { partition_by: Vec::new(), order_by: Vec::new(), calls: Vec::new() };
        for Formula(call) in calls {
            let Expr::WindowFunction(mut call) = call else { return not_impl_err!("the window {call}") };
            window.partition_by =
                std::mem::take(&mut call.params.partition_by).into_iter().map(Formula).collect();
            window.order_by =
                call.params.order_by.iter().map(|key| SortKey::new(Formula(key.expr.clone()), key)).collect();
            window.calls.push(Formula(Expr::WindowFunction(call)));
        }
        Ok(window)
    }

    pub fn describe(&self, show: &dyn Fn(&Formula) -> String) -> String {
        let list = |formulas: &[Formula]| Vec::from_iter(formulas.iter().map(show)).join(", ");
        format!("Window: partition_by=[{}], values=[{}]", list(&self.partition_by), list(&self.calls))
    }

    pub fn start(&self, start: &Start<'_>) -> Result<Vec<Stream>> {
        let run = start.run;
        let input = start.input();
        let in_any_order =
            |value: &Formula| SortKey { value: value.clone(), options: SortOptions::default() };
        let keys: Vec<_> =
            self.partition_by.iter().map(in_any_order).chain(self.order_by.iter().cloned()).collect();
        let calls = self.calls.iter().map(|call| WindowCall::new(call, input.schema(), &start.values));
        let ready = Arc::new(Ready {
            run: run.clone(),
            order: if keys.is_empty() { None } else { Some(Order::new(start, &keys, input.schema())?) },
            partition_keys: self.partition_by.len(),
            calls: calls.collect::<Result<_>>()?,
            schema: start.schema(),
        });
        let is_partition_key = |column: &usize| self.partition_by.contains(&Formula::column(*column));
        let wants = start.wants.of_input(|column| Some(column).filter(is_partition_key));
        let rows = input.start(run, &Wants { spread: !keys.is_empty(), are_stored: false, ..wants })?;
        let Some(order) = ready.order.clone() else {
            return Ok(vec![ready.of_partition(Spool::of(run, rows)?)?]);
        };
        if self.partition_by.is_empty() || run.threads() == 1 {
            return Ok(vec![ready.of_sorted(sort(run, &order, rows)?)]);
        }
        let buckets = Buckets::divide(run, rows, 0, |batch| ready.partition_values(batch))?;
        let count = run.threads_for(buckets.iter().map(Spool::rows).sum());
        let of_bucket = |bucket: Spool| {
            let ready = ready.clone();
            let order = order.clone();
            stream::later(move || {
                let sorted = sort(&ready.run, &order, vec![bucket.stream(&ready.run)])?;
                Ok(ready.of_sorted(sorted))
            })
        };
        Ok(stream::queued(
            buckets.into_iter().filter(|bucket| bucket.rows() > 0).map(of_bucket).collect(),
            count,
        ))
    }
}

/// The runs of rows that are equal in all of `columns`, of which there may be none.
fn runs(columns: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    Ok(if columns.is_empty() { std::iter::once(0..rows).collect() } else { partition(columns)?.ranges() })
}

/// Whether the last row of `earlier` equals the first of `later`.
fn continues(earlier: &[ArrayRef], later: &[ArrayRef]) -> Result<bool> {
    let seam = |(a, b): (&ArrayRef, &ArrayRef)| concat(&[&a.slice(a.len() - 1, 1), &b.slice(0, 1)]);
    let seams = earlier.iter().zip(later).map(seam).collect::<Result<Vec<_>, _>>()?;
    Ok(runs(&seams, 2)?.len() == 1)
}

impl Ready {
    /// The keys of the partition, and then those of the order.
    fn key_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.order.as_ref().map_or(Ok(Vec::new()), |order| order.values(batch))
    }

    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut values = self.key_values(batch)?;
        values.truncate(self.partition_keys);
        Ok(values)
    }

    /// The output for `rows`, which are sorted. The last partition of each batch is held, since it may go on.
    fn of_sorted(self: Arc<Self>, rows: Stream) -> Stream {
        let mut open = Spool::default();
        let mut open_keys: Option<Vec<ArrayRef>> = None;
        let step = move |batch: Option<Result<RecordBatch>>| {
            let Some(batch) = batch.transpose()? else {
                return self.clone().of_partition(std::mem::take(&mut open));
            };
            let keys = self.partition_values(&batch)?;
            let mut partitions = runs(&keys, batch.num_rows())?;
            if let Some(earlier) = open_keys.replace(keys.clone())
                && continues(&earlier, &keys)?
            {
                open.push(&self.run, &batch.slice(0, partitions.remove(0).len()))?;
            }
            let Some(last) = partitions.pop() else { return Ok(stream::of([])) };
            let mut finished = self.clone().of_partition(std::mem::take(&mut open))?;
            if let Some(first) = partitions.first() {
                let whole = self.of_whole_partitions(&batch.slice(first.start, last.start - first.start))?;
                finished = Box::new(finished.chain([Ok(whole)]));
            }
            open.push(&self.run, &batch.slice(last.start, last.len()))?;
            Ok(finished)
        };
        stream::chain(rows.map(Some).chain([None]).map(step))
    }

    /// The output for all the rows of one partition.
    fn of_partition(self: Arc<Self>, rows: Spool) -> Result<Stream> {
        if rows.rows() == 0 {
            return Ok(stream::of([]));
        } else if 2 * rows.bytes() + 32 * rows.rows() * self.calls.len() > self.run.work_bytes() {
            return large::of_partition(self, rows);
        }
        let batch = join_up(&rows.stream(&self.run).collect::<Result<Vec<_>>>()?)?;
        Ok(sliced(self.of_whole_partitions(&batch)?))
    }

    fn of_whole_partitions(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let keys = self.key_values(batch)?;
        let partitions = Partitions {
            batch,
            ranges: runs(&keys[..self.partition_keys], batch.num_rows())?,
            peers: runs(&keys, batch.num_rows())?,
        };
        let mut columns = batch.columns().to_vec();
        for call in &self.calls {
            columns.push(call.compute(&self.run, &partitions)?);
        }
        assemble(&self.schema, columns, batch.num_rows())
    }
}
