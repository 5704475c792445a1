//! A compaction as one task of a cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_acid::{Published, Staging, list_files};
use skep_compactor::{RewritePlan, Task};
use skep_core::map_in_parallel;
use skep_core::storage::Storage;

use super::{Work, WorkExec, numbers, report, reports};
use crate::rewriter::QueryRewriter;
use crate::runner::Runner;
use crate::write::attempt_dir;
use crate::{Control, Error, Result};

/// Where an attempt left its output, or `None` if the files are of a kind that this compaction cannot take.
type Report = Option<(PathBuf, Published)>;

fn input_bytes(storage: &dyn Storage, plan: &RewritePlan) -> Result<u64> {
    let inputs = match &plan.task {
        Task::Compact { inputs, .. } => {
            inputs.originals.iter().chain(&inputs.directories).map(|name| plan.dir.join(name)).collect()
        }
        Task::Rebalance { .. } => vec![plan.dir.clone()],
    };
    inputs.iter().map(|input| Ok(list_files(storage, input)?.iter().map(|file| file.size).sum::<u64>())).sum()
}

/// Has an executor do `plan`, if it is large enough, and publishes the output.
pub(crate) fn delegate(
    runner: &Runner,
    plan: &RewritePlan,
    check: impl Fn() -> Result<()>,
) -> Result<Option<Published>> {
    if runner.cluster.is_none() || input_bytes(&*runner.storage, plan)? < runner.settings.cluster_min_bytes {
        return Ok(None);
    }
    let task = WorkExec::plan(Work::Rewrite(Box::new(plan.clone())), Vec::new(), runner, vec![numbers(1)?])?;
    let Some(batches) = runner.ship(task)? else { return Ok(None) };
    let adopted = reports::<Report>(batches, check).and_then(|mut reports| {
        reports.pop().flatten().map(|(dir, published)| adopt(runner, plan, &dir, published)).transpose()
    });
    // What cannot be removed now bears the job's transaction, and so falls to the cleaner.
    _ = runner.storage.remove(&plan.scratch);
    adopted
}

fn adopt(runner: &Runner, plan: &RewritePlan, from: &Path, published: Published) -> Result<Published> {
    let (storage, mut stagings) = (&runner.storage, Vec::new());
    for name in &published.directories {
        let (source, staging) =
            (from.join(name.to_string()), Staging::create(storage.clone(), &plan.dir, *name)?);
        let reported =
            published.files.iter().filter(|file| file.directory == *name).map(|file| file.name.clone());
        // A listing has the markers too, but on a shared disk it may lag.
        let listed = storage.list(&source)?.into_iter().map(|entry| entry.name);
        map_in_parallel(BTreeSet::from_iter(reported.chain(listed)), runner.threads() * 2, |file| {
            storage.rename(&source.join(&file), &staging.path().join(&file))
        })?;
        stagings.push(staging);
    }
    skep_acid::publish(stagings)?;
    Ok(published)
}

/// Cancels when dropped.
struct Running(Arc<Control>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// An executor's part.
pub(super) async fn attempt(
    runner: Runner,
    plan: Box<RewritePlan>,
) -> datafusion::error::Result<RecordBatch> {
    let running = Running(Arc::default());
    let (control, dir) = (running.0.clone(), attempt_dir(&plan.scratch));
    let rewrite = move || -> Result<Report> {
        let engine = QueryRewriter { storage: runner.storage, settings: runner.settings, cluster: None };
        match plan.run_into(&dir, &engine.runner(&plan)?.storage, Some(&engine), &|| control.check().is_err())
        {
            Err(skep_compactor::Error::Files(skep_acid::Error::Version1 { .. })) => Ok(None),
            outcome => Ok(Some((dir, outcome?))),
        }
    };
    report(&tokio::task::spawn_blocking(rewrite).await.map_err(Error::from)??)
}
