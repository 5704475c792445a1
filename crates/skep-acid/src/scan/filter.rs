//! The conditions that a scan applies while it decodes.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;

use super::read::Output;
use crate::error::Result;

/// A hint that nearly all of a batch passes is not tried on this many of the next.
const RESTING_BATCHES: usize = 7;

type Test = dyn Fn(&RecordBatch) -> Result<BooleanArray, ArrowError> + Send + Sync;

/// Conditions that a scan applies in turn. Each one's columns are decoded only for the rows that passed those
/// before it, and the scan's other columns only for the rows that passed all.
#[derive(Clone, Debug)]
pub struct RowFilter(pub(super) Vec<Condition>);

#[derive(Clone)]
pub(super) struct Condition {
    pub inputs: Vec<Output>,
    test: Arc<Test>,
    is_hint: bool,
}

impl RowFilter {
    /// Keeps the rows for which `test` gives true. It is given batches of `inputs`, which need not be among
    /// the scan's outputs. It may be shown rows that are not live, but only an error that it gives for live
    /// ones comes back, as [`Error::Arrow`](crate::Error::Arrow).
    pub fn new(
        inputs: Vec<Output>,
        test: impl Fn(&RecordBatch) -> Result<BooleanArray, ArrowError> + Send + Sync + 'static,
    ) -> Self {
        Self(vec![Condition { inputs, test: Arc::new(test), is_hint: false }])
    }

    /// Makes the conditions optional: the scan seldom tries one while most rows pass it.
    pub fn as_hint(mut self) -> Self {
        self.0.iter_mut().for_each(|condition| condition.is_hint = true);
        self
    }

    /// These conditions, and then those of `next`.
    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condition").field("inputs", &self.inputs).finish_non_exhaustive()
    }
}

/// A condition at work on one split.
pub(super) struct Stage {
    pub condition: Condition,
    /// That of its inputs.
    pub schema: SchemaRef,
    /// For how many more batches it rests, counting this one.
    resting: usize,
}

impl Stage {
    pub fn new(condition: Condition, schema: SchemaRef) -> Self {
        Self { condition, schema, resting: 0 }
    }

    pub fn start_batch(&mut self) {
        self.resting = self.resting.saturating_sub(1);
    }

    pub fn is_active(&self) -> bool {
        self.resting == 0
    }

    /// Which rows of `inputs` pass.
    pub fn test(&mut self, inputs: &RecordBatch) -> Result<BooleanBuffer> {
        let verdicts = (self.condition.test)(inputs)?;
        if verdicts.len() != inputs.num_rows() {
            return Err(
                ArrowError::ComputeError("a row filter must give one value for each row".into()).into()
            );
        }
        let passed = match verdicts.nulls() {
            Some(nulls) => verdicts.values() & nulls.inner(),
            None => verdicts.values().clone(),
        };
        if self.condition.is_hint && passed.count_set_bits() * 4 > passed.len() * 3 {
            self.resting = RESTING_BATCHES + 1;
        }
        Ok(passed)
    }
}
