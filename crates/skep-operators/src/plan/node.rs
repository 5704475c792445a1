//! One operator of a plan, and starting it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{ScalarValue, exec_err};
use parking_lot::Mutex;

use super::{Compiled, Formula, Shortcuts, Source, Wants};
use crate::aggregate::Aggregate;
use crate::join::Join;
use crate::memory::Spool;
use crate::sort::Sort;
use crate::unnest::Unnest;
use crate::window::Window;
use crate::{Result, Run, Stream, simple, stream};

/// What a node does with its inputs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Read(Read),
    /// Gives this many rows, which have no values.
    Rows(usize),
    Project(Vec<Formula>),
    Filter(Formula),
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    Union,
    Unnest(Unnest),
    Join(Join),
    Aggregate(Aggregate),
    Window(Window),
    Sort(Sort),
}

/// A source, which is the same as any other of its `identity`.
#[derive(Clone)]
pub(crate) struct Read {
    pub source: Arc<dyn Source>,
    pub identity: String,
}

impl PartialEq for Read {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Read {}

impl Hash for Read {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

/// What `EXPLAIN ANALYZE` shows.
#[derive(Default)]
pub(super) struct Counters {
    pub rows: AtomicU64,
    /// On the thread that starts the node, and then on those that read its streams. Its inputs' time is included.
    pub starting_nanos: AtomicU64,
    pub reading_nanos: AtomicU64,
    pub spilled_bytes: Arc<AtomicU64>,
}

/// An operator with its inputs, ready to run once.
pub struct Node {
    pub(super) step: Step,
    pub(super) inputs: Vec<Arc<Node>>,
    /// Those whose values its formulas use.
    pub(super) subqueries: Vec<Arc<Node>>,
    pub(super) schema: SchemaRef,
    /// Nodes that have the same number give the same rows.
    pub(super) identity: usize,
    pub(super) shortcuts: Shortcuts,
    /// How many nodes start it.
    pub(super) parents: AtomicUsize,
    /// If several do, its rows, and how many have yet to take them.
    pub(super) kept: Mutex<Option<(Spool, usize)>>,
    pub(super) counters: Arc<Counters>,
}

impl Node {
    /// The columns of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Does the work that comes before its first row, and gives its rows in at most as many streams as `run` has threads.
    pub fn start(&self, run: &Run, wants: &Wants) -> Result<Vec<Stream>> {
        run.check()?;
        let run = &Run::clone(run).counting(self.counters.spilled_bytes.clone());
        let parents = self.parents.load(Relaxed);
        if parents <= 1 {
            return self.start_measured(run, wants);
        }
        let kept = self.kept.lock().take();
        let (rows, waiting) = match kept {
            Some(kept) => kept,
            None => (Spool::of(run, self.start_measured(run, &Wants::spread())?)?, parents),
        };
        if waiting > 1 {
            *self.kept.lock() = Some((rows.clone(), waiting - 1));
        }
        Ok(if wants.spread { rows.streams(run) } else { vec![rows.stream(run)] })
    }

    fn start_measured(&self, run: &Run, wants: &Wants) -> Result<Vec<Stream>> {
        let began = Instant::now();
        let values = self.subqueries.iter().map(|subquery| subquery.value(run)).collect::<Result<_>>()?;
        let start = Start { node: self, run, wants, values };
        let streams = match &self.step {
            Step::Read(read) => simple::read(&start, &*read.source),
            Step::Rows(count) => simple::rows(&start, *count),
            Step::Project(formulas) => simple::project(&start, formulas),
            Step::Filter(condition) => simple::filter(&start, condition),
            Step::Limit { skip, fetch } => simple::limit(&start, *skip, *fetch),
            Step::Union => simple::union(&start),
            Step::Unnest(unnest) => unnest.start(&start),
            Step::Join(join) => join.start(&start),
            Step::Aggregate(aggregate) => aggregate.start(&start),
            Step::Window(window) => window.start(&start),
            Step::Sort(sort) => sort.start(&start),
        }?;
        self.counters.starting_nanos.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
        Ok(streams.into_iter().map(|stream| self.measured(run, stream)).collect())
    }

    /// `rows` without its empty batches. It counts the others, and fails once the run is to stop.
    fn measured(&self, run: &Run, mut rows: Stream) -> Stream {
        let run = run.clone();
        let counters = self.counters.clone();
        stream::from_fn(move || {
            loop {
                run.check()?;
                let began = Instant::now();
                let batch = rows.next().transpose()?;
                counters.reading_nanos.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
                let Some(batch) = batch else { return Ok(None) };
                if batch.num_rows() > 0 {
                    counters.rows.fetch_add(batch.num_rows() as u64, Relaxed);
                    return Ok(Some(batch));
                }
            }
        })
    }

    /// The one value of a subquery, which is null if it has no row.
    fn value(&self, run: &Run) -> Result<ScalarValue> {
        let value = Mutex::new(None);
        run.each(self.start(run, &Wants::default())?, |stream| {
            for batch in stream {
                let batch = batch?;
                let earlier = value.lock().replace(ScalarValue::try_from_array(batch.column(0), 0)?);
                if earlier.is_some() || batch.num_rows() > 1 {
                    return exec_err!("Scalar subquery returned more than one row");
                }
            }
            Ok(())
        })?;
        value.into_inner().map_or_else(|| ScalarValue::try_new_null(self.schema.field(0).data_type()), Ok)
    }
}

impl Run {
    fn counting(mut self, spilled_bytes: Arc<AtomicU64>) -> Self {
        self.spilled_bytes = spilled_bytes;
        self
    }
}

/// What an operator has at hand as it starts.
pub(crate) struct Start<'a> {
    node: &'a Node,
    pub run: &'a Run,
    pub wants: &'a Wants,
    /// Those of the node's subqueries.
    pub values: Vec<ScalarValue>,
}

impl Start<'_> {
    /// The schema of the batches to give.
    pub fn schema(&self) -> SchemaRef {
        self.node.schema.clone()
    }

    pub fn inputs(&self) -> &[Arc<Node>] {
        &self.node.inputs
    }

    /// The only input, or the first.
    pub fn input(&self) -> &Node {
        &self.node.inputs[0]
    }

    pub fn shortcuts(&self) -> Shortcuts {
        self.node.shortcuts
    }

    pub fn compile(&self, formula: &Formula, input: &Schema) -> Result<Compiled> {
        formula.compile(input, &self.values)
    }

    pub fn compile_all<'f>(
        &self,
        formulas: impl IntoIterator<Item = &'f Formula>,
        input: &Schema,
    ) -> Result<Vec<Compiled>> {
        formulas.into_iter().map(|formula| self.compile(formula, input)).collect()
    }
}
