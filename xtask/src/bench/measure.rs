//! Runs one workload on one engine, and measures each step from outside the engine's process.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};

use super::answers::Agreement;
use super::engine::{Connection, Engine, Launcher};
use super::operation::Operation;
use super::workload::{Query, Work, Workload};
use crate::process::output;

#[derive(Clone, Copy, Default)]
pub struct Measurement {
    /// Of a query, the median of the runs after the first.
    pub seconds: f64,
    /// Of a query, its first run.
    pub first_seconds: Option<f64>,
    /// The process's largest resident size during the step, where the system tells it.
    pub peak_bytes: Option<u64>,
    /// What the workload's tables take on disk after a change.
    pub stored_bytes: Option<u64>,
}

pub struct Outcome {
    /// Absent for a change that the engine has no need of.
    pub measurement: Option<Measurement>,
    pub answer: Vec<String>,
}

/// One engine's turn at a workload.
pub struct Turn<'a> {
    pub launcher: &'a Launcher,
    pub engine: Engine,
    pub dir: &'a Path,
    pub runs: usize,
}

impl Turn<'_> {
    /// The outcome of each step, as far as the engine gets. `None` is a step that it has no way to do.
    pub fn run(&self, warm_up: &[Operation], workload: &Workload) -> Result<Vec<Option<Result<Outcome>>>> {
        let can = |operation: &Operation| self.engine.can(operation);
        if !(workload.is_for)(self.engine) || !workload.set_up.iter().all(can) {
            return Ok(Vec::new());
        }
        let mut connection = self.launcher.connect(self.engine, self.dir)?;
        warm_up
            .iter()
            .filter(|operation| can(operation))
            .try_for_each(|operation| connection.run(operation).map(drop))?;
        let (baseline, mut outcomes) = (size(&self.dir.join("warehouse"))?, Vec::new());
        workload.set_up.iter().try_for_each(|operation| connection.run(operation).map(drop))?;
        for step in &workload.steps {
            let outcome = match &step.work {
                Work::Query(query) => Some(self.query(&mut connection, query)),
                Work::Changes(operations, _) if !operations.iter().all(can) => break,
                Work::Changes(operations, check) => {
                    Some(self.change(&mut connection, operations, check, baseline))
                }
                Work::Command(sql) => self.command(sql, &workload.set_up).transpose(),
            };
            if let Some(Ok(Outcome { measurement: Some(measured), .. })) = &outcome {
                eprintln!("{}: {}: {:.4} s", self.engine.title(), step.title, measured.seconds);
            }
            let spoils_the_rest = matches!((&step.work, &outcome), (Work::Changes(..), Some(Err(_))));
            outcomes.push(outcome);
            if spoils_the_rest {
                break;
            }
        }
        Ok(outcomes)
    }

    fn query(&self, connection: &mut Connection, query: &Query) -> Result<Outcome> {
        let operation = Operation::query(query.for_engine(self.engine));
        connection.process().reset_peak_memory();
        let (times, answer) = repeat(self.runs, query.agreement, || connection.run(&operation))?;
        let measurement = Measurement { peak_bytes: connection.process().peak_memory(), ..times };
        Ok(Outcome { measurement: Some(measurement), answer })
    }

    fn change(
        &self,
        connection: &mut Connection,
        operations: &[Operation],
        check: &str,
        baseline: u64,
    ) -> Result<Outcome> {
        let mut measurement = None;
        if self.engine.compacts() || !matches!(operations, [Operation::Compact { .. }]) {
            connection.process().reset_peak_memory();
            let start = Instant::now();
            operations.iter().try_for_each(|operation| connection.run(operation).map(drop))?;
            let (seconds, peak_bytes) = (start.elapsed().as_secs_f64(), connection.process().peak_memory());
            let stored_bytes = Some(size(&self.dir.join("warehouse"))?.saturating_sub(baseline));
            measurement = (!self.engine.only_scans()).then_some(Measurement {
                seconds,
                first_seconds: None,
                peak_bytes,
                stored_bytes,
            });
        }
        Ok(Outcome { measurement, answer: connection.run(&Operation::query(check))? })
    }

    /// The command gets tables of its own, since a running DuckDB keeps its file locked.
    fn command(&self, sql: &str, set_up: &[Operation]) -> Result<Option<Outcome>> {
        let dir = self.dir.join("command");
        let Some(mut command) = self.launcher.one_shot(self.engine, &dir, sql) else { return Ok(None) };
        let mut connection = self.launcher.connect(self.engine, &dir)?;
        set_up.iter().try_for_each(|operation| connection.run(operation).map(drop))?;
        drop(connection);
        let lines = || Ok(output(&mut command)?.lines().map(String::from).collect());
        let (times, answer) = repeat(self.runs, Agreement::Close, lines)?;
        Ok(Some(Outcome { measurement: Some(times), answer }))
    }
}

/// The times of a first run and of `runs` more, and the answer that they must all give.
fn repeat(
    runs: usize,
    agreement: Agreement,
    mut run: impl FnMut() -> Result<Vec<String>>,
) -> Result<(Measurement, Vec<String>)> {
    let start = Instant::now();
    let first = run()?;
    let first_seconds = Some(start.elapsed().as_secs_f64());
    let mut times = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        let answer = run()?;
        times.push(start.elapsed().as_secs_f64());
        agreement.check(&first, &answer).context("two runs gave different answers")?;
    }
    times.sort_by(f64::total_cmp);
    Ok((Measurement { seconds: times[runs / 2], first_seconds, ..Measurement::default() }, first))
}

/// Bytes of table data. Skep's metastore is left out, as Hive's is.
fn size(path: &Path) -> Result<u64> {
    if path.ends_with("_metastore") {
        Ok(0)
    } else if path.is_dir() {
        fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}
