//! The tree of operators that a logical plan becomes.

mod explain;
mod formula;
mod lower;
mod node;

use std::fmt;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;

pub(crate) use self::formula::{Compiled, Formula, evaluate_all};
pub use self::lower::lower;
pub use self::node::Node;
pub(crate) use self::node::{Start, Step};
use crate::{KeyFilter, Result, Run, Stream};

/// What a node's parent tells it as it starts.
#[derive(Clone, Debug, Default)]
pub struct Wants {
    /// The rows that are of no use.
    pub filters: Vec<KeyFilter>,
    /// Whether there is enough work ahead for more streams to be worth the loss of the rows' order.
    pub spread: bool,
    /// Whether they go straight into a table, which keeps no order anyway.
    pub are_stored: bool,
}

impl Wants {
    /// Every row, on as many threads as may be.
    pub(crate) fn spread() -> Self {
        Self { spread: true, ..Self::default() }
    }

    /// The same of an input, which has a column of the output at `place`, or not at all.
    pub(crate) fn of_input(&self, place: impl Fn(usize) -> Option<usize>) -> Self {
        let moved =
            |filter: &KeyFilter| Some(KeyFilter { column: place(filter.column)?, keys: filter.keys.clone() });
        Self { filters: self.filters.iter().filter_map(moved).collect(), ..*self }
    }
}

/// Rows that come from outside the plan. It shows itself as a line of `EXPLAIN`.
pub trait Source: fmt::Display + Send + Sync {
    /// Text that two sources share only if they give the same rows.
    fn identity(&self) -> Option<String>;

    /// At most as many streams as `run` has threads.
    fn start(&self, run: &Run, wants: &Wants) -> Result<Vec<Stream>>;
}

/// What a scan in a logical plan stands for.
pub enum Leaf {
    /// Rows that have the scan's columns and pass its filters.
    Source(Arc<dyn Source>),
    /// A query that is computed once for all the scans that give its number.
    Shared(usize, Arc<LogicalPlan>),
}

/// The optimisations to use. None changes a result.
#[derive(Clone, Copy, Debug)]
pub struct Shortcuts {
    /// Hand a join's keys to the scans on its other side.
    pub join_filters: bool,
    /// Compute an aggregate or a window once, however often the plan has it.
    pub shared_results: bool,
}
