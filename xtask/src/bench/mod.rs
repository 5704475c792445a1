//! `cargo xtask bench`: one workload on Skep and its peers, in one run, with every answer checked.

mod answers;
mod chart;
mod data;
mod engine;
mod expressions;
mod measure;
mod operation;
mod report;
mod tpcds;
mod tpch;
mod workload;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::answers::Agreement;
use self::data::Data;
use self::engine::{Engine, Launcher};
use self::measure::{Outcome, Turn};
use self::operation::Operation;
use self::report::{Cell, Row};
use self::tpcds::Layout;
use self::workload::{Choice, Step, Work, Workload};
use crate::cache::{checkout, with_scratch};
use crate::interop::writers::{self, Conditions};
use crate::python;
use crate::skep::Skep;

#[derive(clap::Args)]
pub struct Options {
    /// The scale factor of TPC-H and TPC-DS. 1 is six million rows of lineitem.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// DuckDB runs too, because the others' answers are checked against its.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "skep,duckdb,delta-rs,datafusion-parquet,duckdb-parquet"
    )]
    engines: Vec<Engine>,
    /// Adds real Hive to the engines.
    #[arg(long)]
    hive: bool,
    /// Does not add DuckDB to the engines. Without it, only the published answers are checked.
    #[arg(long)]
    unchecked: bool,
    /// By default all, but TPC-DS only with --tpcds.
    #[arg(long, value_delimiter = ',')]
    steps: Vec<Choice>,
    /// A directory of TPC-DS queries in HiveQL, in files that end in .sql.
    #[arg(long, value_name = "DIR")]
    tpcds: Option<PathBuf>,
    /// Runs of each query after its first, of which the median is reported.
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
    /// One-row commits. Beyond 200, the last 200 are reported apart.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    commits: u32,
    /// In place of those steps, measures many writers beside DuckLake, and a scan of small partitions on S3.
    #[arg(long)]
    writers: bool,
    /// For how long each of the --writers inserts.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// The milliseconds that --writers adds to each round trip to PostgreSQL.
    #[arg(long, default_value_t = 2.4)]
    postgres_delay: f64,
    /// The same for S3.
    #[arg(long, default_value_t = 20.0)]
    s3_delay: f64,
    /// A setting for Skep, such as skep.threads=1.
    #[arg(long, value_name = "KEY=VALUE")]
    hiveconf: Vec<String>,
    /// The binary to measure. By default the checkout's is built for release.
    #[arg(long, value_name = "PATH")]
    skep: Option<PathBuf>,
    /// Where to write bench.md and bench.svg. By default target/bench.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    if options.writers {
        let milliseconds = |delay: f64| Duration::try_from_secs_f64(delay / 1000.0);
        let conditions = Conditions {
            span: Duration::from_secs(options.seconds),
            postgres: milliseconds(options.postgres_delay)?,
            s3: milliseconds(options.s3_delay)?,
        };
        return writers::bench(&Skep::locate(options.skep.as_deref(), "release")?, &conditions);
    }
    ensure!(options.scale >= 0.01, "the scale factor must be at least 0.01");
    let wants_tpcds =
        options.steps.iter().any(|step| matches!(step, Choice::Tpcds | Choice::TpcdsPartitioned));
    ensure!(options.tpcds.is_some() || !wants_tpcds, "name the directory of the TPC-DS queries with --tpcds");
    let mut engines = options.engines.clone();
    engines.extend((!options.unchecked).then_some(Engine::Duckdb));
    engines.extend(options.hive.then_some(Engine::Hive));
    engines.sort();
    engines.dedup();
    let skep = engines
        .contains(&Engine::Skep)
        .then(|| Skep::locate(options.skep.as_deref(), "release"))
        .transpose()?;
    let launcher =
        Launcher { skep, skep_settings: options.hiveconf.clone(), python: python::environment("bench")? };
    with_scratch(|dir| {
        let data = Data::prepare(options.scale, &launcher, &dir.join("data"))?;
        let workloads = workloads(options, &data, &launcher)?;
        let mut run =
            Run { launcher, engines, runs: options.runs.get(), rows: Vec::new(), faults: Vec::new() };
        for workload in workloads {
            run.play(&workload, &workload::warm_up(&data), &dir.join(workload.name))?;
        }
        let out = options.out.clone().unwrap_or_else(|| checkout().join("target/bench"));
        let markdown = report::markdown(&heading(options)?, &run.engines, &run.rows);
        fs::create_dir_all(&out)?;
        fs::write(out.join("bench.md"), &markdown)?;
        fs::write(out.join("bench.svg"), chart::svg(&run.engines, &report::summary(&run.rows)))?;
        println!("{markdown}");
        eprintln!("wrote bench.md and bench.svg in {}", out.display());
        ensure!(run.faults.is_empty(), "{} steps failed:\n{}", run.faults.len(), run.faults.join("\n"));
        Ok(())
    })
}

/// The workloads that `options` choose. Their input is generated now, so that no engine is timed beside that.
fn workloads(options: &Options, data: &Data, launcher: &Launcher) -> Result<Vec<Workload>> {
    let chosen = if options.steps.is_empty() { Choice::value_variants() } else { &options.steps };
    let mut workloads = workload::plan(chosen, data, options.scale, options.commits);
    if chosen.contains(&Choice::Expressions) {
        workloads.push(expressions::workload(data, options.scale, launcher)?);
    }
    for (choice, layout) in
        [(Choice::Tpcds, Layout::Unpartitioned), (Choice::TpcdsPartitioned, Layout::Partitioned)]
    {
        if let Some(queries) = &options.tpcds
            && chosen.contains(&choice)
        {
            workloads.push(tpcds::workload(queries, layout, options.scale, launcher)?);
        }
    }
    Ok(workloads)
}

/// Skep's statements in the change workload and in TPC-H, with their input in `dir`.
pub fn statements(scale: f64, dir: &Path) -> Result<Vec<Vec<String>>> {
    use Choice::*;
    let launcher = Launcher { skep: None, skep_settings: Vec::new(), python: python::environment("bench")? };
    let chosen = [Load, Scan, UpdateKey, Update, Delete, Merge, Compact, Tpch, Refresh];
    let of_step = |step: workload::Step| match step.work {
        workload::Work::Query(query) => vec![query.sql],
        workload::Work::Changes(changes, totals) => {
            changes.iter().map(engine::for_skep).chain([totals.into()]).collect()
        }
        workload::Work::Command(sql) => vec![sql.into()],
    };
    let of_workload = |workload: workload::Workload| {
        workload
            .set_up
            .iter()
            .map(engine::for_skep)
            .chain(workload.steps.into_iter().flat_map(of_step))
            .collect()
    };
    Ok(workload::plan(&chosen, &Data::prepare(scale, &launcher, dir)?, scale, 0)
        .into_iter()
        .map(of_workload)
        .collect())
}

struct Run {
    launcher: Launcher,
    engines: Vec<Engine>,
    runs: usize,
    rows: Vec<Row>,
    faults: Vec<String>,
}

impl Run {
    /// Gives the engines their turns one after another, so that each has the machine to itself.
    fn play(&mut self, workload: &Workload, warm_up: &[Operation], dir: &Path) -> Result<()> {
        let mut turns = Vec::new();
        for &engine in &self.engines {
            let dir = dir.join(engine.key());
            let turn = Turn { launcher: &self.launcher, engine, dir: &dir, runs: self.runs };
            let outcomes =
                turn.run(warm_up, workload).with_context(|| format!("setting up {}", engine.title()))?;
            if dir.exists() && outcomes.iter().flatten().all(Result::is_ok) {
                fs::remove_dir_all(&dir)?;
            }
            turns.push(outcomes);
        }
        let judge = self.engines.iter().position(|engine| *engine == Engine::Duckdb);
        for (at, step) in workload.steps.iter().enumerate() {
            let outcome = |engine: usize| turns[engine].get(at).and_then(Option::as_ref);
            let mut cells = Vec::new();
            for (index, engine) in self.engines.iter().enumerate() {
                cells.push(
                    outcome(index)
                        .map_or(Ok(Cell::Empty), |found| judged(step, found, judge.map(outcome)))
                        .unwrap_or_else(|fault| {
                            self.faults.push(format!("{}: {}: {fault:#}", engine.title(), step.title));
                            Cell::Failed
                        }),
                );
            }
            self.rows.push(Row { title: step.title.clone(), total: step.total, cells });
        }
        Ok(())
    }
}

/// The cell for an outcome, if its answer is the published one, and DuckDB's if that ran.
fn judged(step: &Step, found: &Result<Outcome>, duckdb: Option<Option<&Result<Outcome>>>) -> Result<Cell> {
    let found = found.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
    if let Some(duckdb) = duckdb {
        let expected = duckdb
            .and_then(|outcome| outcome.as_ref().ok())
            .context("DuckDB gave no answer to check against")?;
        let agreement = if let Work::Query(query) = &step.work { query.agreement } else { Agreement::Close };
        agreement.check(&expected.answer, &found.answer).context("not DuckDB's answer")?;
    }
    if let Some(reference) = &step.reference {
        answers::check(reference, &found.answer).context("not the published answer")?;
    }
    Ok(found.measurement.map_or(Cell::Empty, Cell::Measured))
}

/// What was measured, and on what.
fn heading(options: &Options) -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let versions = include_str!("../../python/requirements-bench.txt").replace("==", " ");
    Ok(format!(
        "Scale factor {}, on {} cores of {}. Queries are the median of {} runs after the first.\nWith {}.\nCommand: `cargo xtask {}`",
        options.scale,
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        options.runs,
        versions.trim().replace('\n', ", "),
        std::env::args().skip(1).collect::<Vec<_>>().join(" ")
    ))
}
