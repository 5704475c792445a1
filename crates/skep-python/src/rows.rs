//! A result, to be taken as Python's values or as an Arrow stream.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use skep::Canceller;

use crate::errors::Failure;
use crate::waiting::interruptibly;
use crate::{capsules, fork, values};

#[derive(Default)]
struct State {
    /// The query, while it has more to compute. It holds a snapshot and locks.
    running: Option<skep::Rows>,
    ready: VecDeque<RecordBatch>,
    /// What follows the batches that are ready, for good: a result that was cut short must never look whole.
    failure: Option<Failure>,
    /// Whether an Arrow stream has begun to take the batches.
    claimed: bool,
}

impl State {
    /// Computes batches until `count` are ready.
    fn compute(&mut self, count: usize) {
        while self.ready.len() < count
            && let Some(rows) = &mut self.running
        {
            match rows.next() {
                Some(Ok(batch)) => self.ready.push_back(batch),
                end => (self.running, self.failure) = (None, end.and_then(Result::err).map(Failure::from)),
            }
        }
    }

    /// The next batch. It looks one further, so that a query has ended by the time its last rows are seen.
    fn take(&mut self) -> Result<Option<RecordBatch>, Failure> {
        self.compute(2);
        match self.ready.pop_front() {
            None => self.failure.clone().map_or(Ok(None), Err),
            batch => Ok(batch),
        }
    }
}

/// A result, which its cursor, its connection and its Arrow streams share.
pub struct Shared {
    state: Mutex<State>,
    schema: SchemaRef,
    canceller: Option<Canceller>,
}

impl Shared {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut State) -> Result<T, Failure> + Send,
    ) -> PyResult<T> {
        fork::require_parent()?;
        // With nothing left to compute there is nothing to wait for.
        if let Some(mut state) = self.state.try_lock().filter(|state| state.running.is_none()) {
            return Ok(work(&mut state)?);
        }
        let outcome = interruptibly(
            py,
            || self.canceller.iter().for_each(Canceller::cancel),
            || Ok(work(&mut self.state.lock())),
        );
        Ok(outcome.inspect_err(|_| self.end(py, "the result was interrupted"))??)
    }

    /// Computes the rest into memory, so that the query's locks are free. Gives what cut it short, if anything.
    pub fn finish(&self, py: Python<'_>) -> PyResult<Option<Failure>> {
        self.run(py, |state| {
            state.compute(usize::MAX);
            Ok(state.failure.clone())
        })
    }

    pub fn end(&self, py: Python<'_>, why: &str) {
        if fork::is_child() {
            return;
        }
        py.detach(|| *self.state.lock() = State { failure: Some(Failure::misuse(why)), ..State::default() });
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        fork::abandon_in_child(self.state.get_mut());
    }
}

#[pyclass(frozen, module = "skep._native")]
pub struct Rows {
    pub shared: Arc<Shared>,
    /// Each column's name and Hive type.
    #[pyo3(get)]
    columns: Vec<(String, String)>,
    #[pyo3(get)]
    changed: Option<u64>,
}

impl Rows {
    /// Computes the first batches, so that a query that fails at once does so in `execute`.
    pub fn start(rows: skep::Rows, canceller: Option<Canceller>) -> Result<Self, Failure> {
        let (schema, changed) = (rows.schema(), rows.changed());
        let columns =
            schema.fields().iter().map(|field| field.name().clone()).zip(rows.hive_types()).collect();
        let mut state = State { running: Some(rows), ..State::default() };
        state.compute(2);
        state.failure.take().map_or(Ok(()), Err)?;
        Ok(Self {
            shared: Arc::new(Shared { state: Mutex::new(state), schema, canceller }),
            columns,
            changed,
        })
    }
}

#[pymethods]
impl Rows {
    /// The rows of the next batch, or `None` at the end.
    fn next_batch<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyTuple>>>> {
        self.shared.run(py, State::take)?.map(|batch| values::tuples(py, &batch)).transpose()
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        Ok(self.shared.finish(py)?.map_or(Ok(()), Err)?)
    }

    fn close(&self, py: Python<'_>) {
        self.shared.end(py, "the result is closed");
    }

    fn export<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsules::export(
            py,
            Export { shared: self.shared.clone(), asker: thread::current().id(), begun: false },
        )
    }
}

/// An Arrow stream of a result. It takes nothing until it is read, since some libraries first ask for one
/// only to see the schema.
struct Export {
    shared: Arc<Shared>,
    /// The Python thread that asked for it. Any other might wait for the GIL for ever.
    asker: ThreadId,
    begun: bool,
}

impl Iterator for Export {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let begun = std::mem::replace(&mut self.begun, true);
        let take = |state: &mut State| match std::mem::replace(&mut state.claimed, true) && !begun {
            true => Err(Failure::misuse("the result has already been read as Arrow; run the query again")),
            false => state.take(),
        };
        let batch = match thread::current().id() == self.asker {
            true => Python::attach(|py| self.shared.run(py, take).map_err(|error| pass_on(py, &error))),
            false => fork::require_parent()
                .and_then(|()| take(&mut self.shared.state.lock()))
                .map_err(|failure| failure.message),
        };
        // Arrow's C interface ends a message at a zero byte, and the crate panics on one.
        batch.map_err(|message| ArrowError::ExternalError(message.replace('\0', "\\0").into())).transpose()
    }
}

/// Only a message can pass through the consumer, so Ctrl-C is made pending again.
fn pass_on(py: Python<'_>, error: &PyErr) -> String {
    let message = error.to_string();
    if error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
        // SAFETY: it only sets a flag, and may be called at any time.
        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
    }
    message
}

impl RecordBatchReader for Export {
    fn schema(&self) -> SchemaRef {
        self.shared.schema.clone()
    }
}

#[pyfunction]
#[pyo3(signature = (path, valid_write_ids, warehouse, metastore))]
pub fn scan(
    py: Python<'_>,
    path: PathBuf,
    valid_write_ids: Option<&str>,
    warehouse: Option<PathBuf>,
    metastore: Option<String>,
) -> PyResult<Rows> {
    let scan = || match warehouse.filter(|_| valid_write_ids.is_none()) {
        Some(dir) => {
            let options = metastore.iter().fold(skep::Options::default(), skep::Options::metastore);
            skep::Warehouse::open_with(dir, &options)?.scan(path)
        }
        None => skep::scan(path, valid_write_ids),
    };
    interruptibly(py, || {}, || Rows::start(scan()?, None))
}
