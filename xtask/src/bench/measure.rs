//! Runs one workload on one engine, and measures each step from outside the engine's process.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::answers;
use super::engine::{Connection, Engine, Launcher};
use super::operation::Operation;
use super::workload::{Work, Workload};
use crate::process::output;

#[derive(Clone, Copy, Default)]
pub struct Measurement {
    pub seconds: f64,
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
        if !workload.set_up.iter().all(can) {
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
                Work::Query(sql) => Some(self.query(&mut connection, sql)),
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

    fn query(&self, connection: &mut Connection, sql: &str) -> Result<Outcome> {
        connection.process().reset_peak_memory();
        let (seconds, answer) = median(self.runs, || connection.run(&Operation::query(sql)))?;
        let measurement =
            Measurement { seconds, peak_bytes: connection.process().peak_memory(), stored_bytes: None };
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
            measurement =
                (!self.engine.only_scans()).then_some(Measurement { seconds, peak_bytes, stored_bytes });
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
        output(&mut command)?;
        let (seconds, answer) =
            median(self.runs, || Ok(output(&mut command)?.lines().map(String::from).collect()))?;
        Ok(Some(Outcome { measurement: Some(Measurement { seconds, ..Measurement::default() }), answer }))
    }
}

/// The median time of `runs` runs, and the answer that they must all give.
fn median(runs: usize, mut run: impl FnMut() -> Result<Vec<String>>) -> Result<(f64, Vec<String>)> {
    let (mut times, mut first) = (Vec::new(), None);
    for _ in 0..runs {
        let start = Instant::now();
        let answer = run()?;
        times.push(start.elapsed().as_secs_f64());
        let first = first.get_or_insert_with(|| answer.clone());
        ensure!(answers::check(first, &answer).is_ok(), "two runs gave different answers");
    }
    times.sort_by(f64::total_cmp);
    Ok((times[runs / 2], first.unwrap_or_default()))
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
