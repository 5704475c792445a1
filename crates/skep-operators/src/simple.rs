//! The operators that hold no rows.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{BooleanArray, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::batch::assemble;
use crate::plan::{Formula, Start, evaluate_all};
use crate::{KeyFilter, KeySet, Result, Source, Stream, Wants, stream};

/// `streams`, whose batches have the node's types, under the node's schema.
fn relabelled(start: &Start<'_>, streams: Vec<Stream>) -> Vec<Stream> {
    let schema = start.schema();
    stream::map(streams, move |batch| assemble(&schema, batch.columns().to_vec(), batch.num_rows()))
}

pub(crate) fn read(start: &Start<'_>, source: &dyn Source) -> Result<Vec<Stream>> {
    Ok(relabelled(start, source.start(start.run, start.wants)?))
}

pub(crate) fn rows(start: &Start<'_>, count: usize) -> Result<Vec<Stream>> {
    let schema = start.schema();
    let columns = schema.fields().iter().map(|field| new_null_array(field.data_type(), count)).collect();
    Ok(vec![stream::of([assemble(&schema, columns, count)?])])
}

pub(crate) fn project(start: &Start<'_>, formulas: &[Formula]) -> Result<Vec<Stream>> {
    let input = start.input();
    let mut wants = start.wants.of_input(|column| formulas[column].source(input.schema()));
    wants.spread |= formulas.iter().any(|formula| !matches!(formula.0, Expr::Column(_) | Expr::Literal(..)));
    let compiled = start.compile_all(formulas, input.schema())?;
    let schema = start.schema();
    let compute =
        move |batch: RecordBatch| assemble(&schema, evaluate_all(&compiled, &batch)?, batch.num_rows());
    Ok(stream::map(input.start(start.run, &wants)?, compute))
}

pub(crate) fn filter(start: &Start<'_>, condition: &Formula) -> Result<Vec<Stream>> {
    let input = start.input();
    let mut wants = Wants { spread: true, ..start.wants.clone() };
    if start.shortcuts().join_filters {
        for term in split_conjunction(&condition.0) {
            wants.filters.extend(equal_to_subquery(start, term)?);
        }
    }
    let condition = start.compile(condition, input.schema())?;
    let keep = move |batch: RecordBatch| {
        Ok(filter_record_batch(&batch, &BooleanArray::new(condition.test(&batch)?, None))?)
    };
    Ok(stream::map(input.start(start.run, &wants)?, keep))
}

/// A filter for a term such as `day = (SELECT max(day) FROM t)`, whose value is known only now.
fn equal_to_subquery(start: &Start<'_>, term: &Expr) -> Result<Option<KeyFilter>> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { return Ok(None) };
    let [left, right] = [left, right].map(|side| Formula((**side).clone()));
    let sides =
        |column: &Formula, value: &Formula| column.source(start.input().schema()).zip(value.as_subquery());
    let Some((column, subquery)) = sides(&left, &right).or_else(|| sides(&right, &left)) else {
        return Ok(None);
    };
    Ok(Some(KeyFilter { column, keys: KeySet::new(start.values[subquery].to_array()?) }))
}

/// The streams count their rows together, and the one that gives the last stops the others' input.
pub(crate) fn limit(start: &Start<'_>, skip: usize, fetch: Option<usize>) -> Result<Vec<Stream>> {
    let end = fetch.map_or(usize::MAX, |fetch| skip.saturating_add(fetch));
    let below = start.run.part();
    let seen = Arc::new(AtomicUsize::new(0));
    let limit_one = |mut input: Stream| {
        let below = below.clone();
        let seen = seen.clone();
        stream::from_fn(move || {
            let next = if seen.load(Relaxed) < end { input.next() } else { None };
            let batch = match next {
                Some(Err(_)) if seen.load(Relaxed) >= end => return Ok(None),
                Some(batch) => batch?,
                None => return Ok(None),
            };
            let first = seen.fetch_add(batch.num_rows(), Relaxed);
            if first + batch.num_rows() >= end {
                below.stop();
            }
            let within = |row: usize| row.saturating_sub(first).min(batch.num_rows());
            Ok(Some(batch.slice(within(skip), within(end) - within(skip))))
        })
    };
    Ok(start.input().start(&below, &Wants::default())?.into_iter().map(limit_one).collect())
}

pub(crate) fn union(start: &Start<'_>) -> Result<Vec<Stream>> {
    let mut streams = Vec::new();
    let mut widest = 1;
    for input in start.inputs() {
        let own = input.start(start.run, start.wants)?;
        widest = widest.max(own.len());
        streams.extend(own);
    }
    let count = if start.wants.spread { start.run.threads() } else { widest };
    Ok(relabelled(start, stream::queued(streams, count)))
}
