//! One of DataFusion's plans as a source of rows, such as that of `VALUES` or `range`.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use skep_operators::{Run, Source, Stream, Wants, stream};

use crate::distributed::Plan;
use crate::runner::Runner;
use crate::runtime;

/// A plan that DataFusion runs.
pub struct Foreign {
    plan: Plan,
    context: Arc<TaskContext>,
    /// For the tasks that it may start.
    threads: usize,
}

impl Foreign {
    pub(crate) fn new(runner: &Runner, plan: Plan, state: &SessionState) -> Self {
        Self { plan, context: state.task_ctx(), threads: runner.threads() }
    }

    pub(crate) fn explain(&self, has_run: bool) -> Vec<String> {
        let display =
            if has_run { DisplayableExecutionPlan::with_metrics } else { DisplayableExecutionPlan::new };
        display(&*self.plan).indent(false).to_string().lines().map(String::from).collect()
    }
}

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(DisplayableExecutionPlan::new(&*self.plan).one_line().to_string().trim_end())
    }
}

impl Source for Foreign {
    fn identity(&self) -> Option<String> {
        None
    }

    fn start(&self, run: &Run, _: &Wants) -> skep_operators::Result<Vec<Stream>> {
        let pool = runtime::pool(self.threads)?;
        let _inside = pool.enter();
        let mut streams = Vec::new();
        for number in 0..self.plan.output_partitioning().partition_count() {
            streams.push(runtime::blocking(
                self.plan.execute(number, self.context.clone())?,
                pool.clone(),
                run,
            ));
        }
        Ok(stream::queued(streams, run.threads()))
    }
}
