//! Carries an executor's warnings and errors to the coordinator, as counters and as text.

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::error::DataFusionError;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use serde::{Deserialize, Serialize};

use super::Listener;
use crate::error::{engine_kind, engine_message};
use crate::runner::Runner;
use crate::{Error, ErrorKind};

/// The name of a counter, as JSON.
#[derive(Serialize, Deserialize)]
struct Remark {
    kind: String,
    example: String,
}

/// What `runner` has got past so far.
pub(super) fn counters(runner: &Runner) -> MetricsSet {
    let metrics = ExecutionPlanMetricsSet::new();
    for (kind, count, example) in runner.remarks.counts() {
        let name = serde_json::to_string(&Remark { kind, example }).expect("a remark is text");
        MetricBuilder::new(&metrics).global_counter(name).add(count as usize);
    }
    metrics.clone_inner()
}

/// Gives `runner` what the executors' [`counters`] say.
pub(crate) fn listener(runner: &Runner) -> Listener {
    let remarks = runner.remarks.clone();
    Box::new(move |name, count| {
        if let Ok(Remark { kind, example }) = serde_json::from_str(name) {
            remarks.absorb(kind, count, example);
        }
    })
}

/// The ways in which a running plan can fail.
const KINDS: [ErrorKind; 4] = [ErrorKind::System, ErrorKind::Invalid, ErrorKind::Data, ErrorKind::Constraint];
const MARK: &str = "#skep#";

/// `error` as text that survives being quoted, however often, in another message.
pub fn failure_to_text(error: &DataFusionError) -> String {
    let kind = KINDS.iter().position(|kind| *kind == engine_kind(error)).unwrap_or(0);
    format!("{MARK}{kind}{MARK}{}{MARK}", BASE64_STANDARD.encode(engine_message(error)))
}

/// The error whose [text](failure_to_text) is within `text`, or else `text` as a failure of the cluster.
pub fn failure_from_text(text: &str) -> DataFusionError {
    let own = || {
        let mut parts = text.split(MARK).skip(1);
        let kind = *KINDS.get(parts.next()?.parse::<usize>().ok()?)?;
        Some((kind, String::from_utf8(BASE64_STANDARD.decode(parts.next()?).ok()?).ok()?))
    };
    let (kind, message) = own().unwrap_or_else(|| (ErrorKind::System, format!("the cluster failed: {text}")));
    Error::Cluster { kind, message }.into()
}
