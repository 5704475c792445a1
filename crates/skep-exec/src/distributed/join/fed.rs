//! Streams that are already running, as the input of one of DataFusion's operators.

use std::fmt;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream as Stream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use parking_lot::Mutex;

use super::Plan;

pub(super) struct Fed {
    streams: Mutex<Vec<Option<Stream>>>,
    properties: Arc<PlanProperties>,
    /// Where the streams come from. A join fills its filter in only if it finds a user for it there.
    origin: Option<Plan>,
}

impl Fed {
    /// Stands for `origin`, and gives `streams` for its streams.
    pub fn replacing(origin: &Plan, streams: Vec<Stream>) -> Plan {
        let streams = Mutex::new(streams.into_iter().map(Some).collect());
        Arc::new(Self { streams, properties: origin.properties().clone(), origin: Some(origin.clone()) })
    }

    /// One stream, in no known order.
    pub fn single(stream: Stream) -> Plan {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(stream.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Arc::new(Self { streams: Mutex::new(vec![Some(stream)]), properties, origin: None })
    }
}

impl fmt::Debug for Fed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for Fed {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Fed {
    fn name(&self) -> &str {
        "Fed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.origin.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, stream: usize, _: Arc<TaskContext>) -> Result<Stream> {
        let stream = self.streams.lock().get_mut(stream).and_then(Option::take);
        stream.ok_or_else(|| internal_datafusion_err!("a join's input was read twice"))
    }
}
