//! `ORDER BY`, with or without a limit. Rows that tie keep their order if one thread reads them all.
//!
//! Each thread sorts as many rows as its memory holds into a *run*, and the runs are then [merged](merge).

mod merge;
mod order;
mod top;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use datafusion::logical_expr::SortExpr;

pub(crate) use self::order::Order;
use crate::memory::Spool;
use crate::plan::{Formula, Start};
use crate::{Result, Run, Stream, Wants, used_bytes};

/// Up to this many first rows are found without sorting the others.
const TOP_ROWS: usize = 20_000;
/// What sorting takes for each row, beside the row and its key.
const ROW_OVERHEAD: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SortKey {
    pub value: Formula,
    pub options: SortOptions,
}

impl SortKey {
    /// `value`, in the direction of `like`.
    pub fn new(value: Formula, like: &SortExpr) -> Self {
        Self { value, options: SortOptions { descending: !like.asc, nulls_first: like.nulls_first } }
    }

    pub fn describe(&self, show: &dyn Fn(&Formula) -> String) -> String {
        format!("{} {}", show(&self.value), self.options)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sort {
    pub keys: Vec<SortKey>,
    /// How many of the first rows are wanted, if not all.
    pub fetch: Option<usize>,
}

impl Sort {
    pub fn describe(&self, show: &dyn Fn(&Formula) -> String) -> String {
        let keys: Vec<_> = self.keys.iter().map(|key| key.describe(show)).collect();
        let fetch = self.fetch.iter().map(|fetch| format!(", fetch={fetch}"));
        format!("Sort: [{}]{}", keys.join(", "), String::from_iter(fetch))
    }

    pub fn start(&self, start: &Start<'_>) -> Result<Vec<Stream>> {
        let run = start.run;
        let order = Order::new(start, &self.keys, start.input().schema())?;
        let filters = if self.fetch.is_none() { start.wants.filters.clone() } else { Vec::new() };
        let mut rows = start.input().start(run, &Wants { filters, ..Wants::spread() })?;
        if let Some(fetch) = self.fetch.filter(|fetch| *fetch <= TOP_ROWS) {
            rows = rows.into_iter().map(|stream| top::candidates(run, &order, fetch, stream)).collect();
        }
        let mut sorted = sort(run, &order, rows)?;
        let mut left = self.fetch.unwrap_or(usize::MAX);
        Ok(vec![crate::stream::from_fn(move || {
            let Some(batch) = (if left > 0 { sorted.next().transpose()? } else { None }) else {
                return Ok(None);
            };
            let rows = batch.num_rows().min(left);
            left -= rows;
            Ok(Some(batch.slice(0, rows)))
        })])
    }
}

/// All of `streams`, in `order`.
pub(crate) fn sort(run: &Run, order: &Arc<Order>, streams: Vec<Stream>) -> Result<Stream> {
    let runs = run.each(streams, |stream| runs_of(run, order, stream))?;
    merge::merge(run, order, runs.into_iter().flatten().collect())
}

fn runs_of(run: &Run, order: &Order, stream: Stream) -> Result<Vec<Spool>> {
    let mut runs = Vec::new();
    let mut held = Vec::<RecordBatch>::new();
    let mut keys = order.no_keys();
    let mut bytes = 0;
    let mut counted = run.reserve();
    let mut batches = stream.peekable();
    while let Some(batch) = batches.next() {
        let batch = crate::batch::compacted(&batch?)?;
        order.add_keys(&mut keys, &batch)?;
        bytes += used_bytes(&batch) + ROW_OVERHEAD * batch.num_rows();
        held.push(batch);
        counted.resize(bytes + keys.size());
        if counted.bytes() > run.work_bytes() || batches.peek().is_none() {
            let mut sorted = Spool::default();
            order::arrange(run, &held, std::mem::replace(&mut keys, order.no_keys()), |batch| {
                sorted.push(run, &batch)
            })?;
            runs.push(sorted);
            held.clear();
            bytes = 0;
        }
    }
    Ok(runs)
}
