//! The engines, each as one warm child process that carries out operations.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;

use super::operation::Operation;
use crate::hive::{Hive, Tuning};
use crate::process::Process;
use crate::python;
use crate::skep::{Session, Skep};
use crate::sql::Sql;

const TRANSACTIONAL: &str = "STORED AS ORC TBLPROPERTIES ('transactional'='true')";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Engine {
    Skep,
    Duckdb,
    DeltaRs,
    DatafusionParquet,
    DuckdbParquet,
    Hive,
}

impl Engine {
    /// As `--engines` spells it.
    pub fn key(self) -> String {
        self.to_possible_value().expect("no engine is hidden").get_name().to_owned()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Skep => "Skep",
            Self::Duckdb => "DuckDB",
            Self::DeltaRs => "delta-rs",
            Self::DatafusionParquet => "DataFusion on Parquet",
            Self::DuckdbParquet => "DuckDB on Parquet",
            Self::Hive => "Hive",
        }
    }

    /// Whether it queries the input files in place, and so can change nothing.
    pub fn only_scans(self) -> bool {
        matches!(self, Self::DatafusionParquet | Self::DuckdbParquet)
    }

    /// Hive's defaults allow one statement a tenth of the partitions that the benchmark loads.
    pub fn can(self, operation: &Operation) -> bool {
        match operation {
            Operation::Load { .. } | Operation::Query { .. } => true,
            Operation::Partition { .. } if self == Self::Hive => false,
            Operation::Partition { .. } if self == Self::DuckdbParquet => true,
            _ => !self.only_scans(),
        }
    }

    pub fn compacts(self) -> bool {
        matches!(self, Self::Skep | Self::Hive)
    }
}

/// What starting an engine takes.
pub struct Launcher {
    /// Present if Skep is among the engines.
    pub skep: Option<Skep>,
    pub skep_settings: Vec<String>,
    pub python: PathBuf,
}

pub enum Connection {
    Skep(Session),
    Hive(Hive),
    Peer(Process),
}

impl Launcher {
    /// Starts `engine`, which keeps its tables in `dir/warehouse`.
    pub fn connect(&self, engine: Engine, dir: &Path) -> Result<Connection> {
        fs::create_dir_all(dir.join("warehouse"))?;
        let mut connection = match engine {
            Engine::Skep => {
                let mut session = self.skep().connect(dir)?;
                self.skep_settings
                    .iter()
                    .try_for_each(|setting| session.query(&format!("SET {setting}")).map(drop))?;
                Connection::Skep(session)
            }
            Engine::Hive => Connection::Hive(Hive::start(dir, Tuning::Throughput)?),
            _ => {
                let mut peer = python::script(&self.python, "peer.py");
                Connection::Peer(Process::start(
                    peer.arg(engine.key()).arg(dir.join("warehouse")),
                    &dir.join("peer.log"),
                )?)
            }
        };
        let (Connection::Skep(Session { process, .. })
        | Connection::Hive(Hive { process, .. })
        | Connection::Peer(process)) = &mut connection;
        process.patience = Duration::from_secs(20 * 60);
        Ok(connection)
    }

    /// A command that opens the tables in `dir`, prints the one value of `sql` and exits.
    pub fn one_shot(&self, engine: Engine, dir: &Path, sql: &str) -> Option<Command> {
        let mut command = match engine {
            Engine::Skep => self.skep().command("sql"),
            Engine::Duckdb => Command::new(self.python.join("python")),
            _ => return None,
        };
        let program = "import duckdb, sys; print(duckdb.connect('warehouse/tables.duckdb').sql(sys.argv[1]).fetchall()[0][0])";
        command.current_dir(dir).args(if engine == Engine::Skep {
            ["-e", sql].to_vec()
        } else {
            ["-c", program, sql].to_vec()
        });
        Some(command)
    }

    fn skep(&self) -> &Skep {
        self.skep.as_ref().expect("Skep was located, since it was asked for")
    }
}

fn file_literal(operation: &Operation) -> String {
    operation.file().map_or(String::new(), |file| format!("'{}'", file.display()))
}

pub fn for_skep(operation: &Operation) -> String {
    let wait = if matches!(operation, Operation::Compact { .. }) { " AND WAIT" } else { "" };
    operation.sql(TRANSACTIONAL, &file_literal(operation)) + wait
}

impl Connection {
    pub fn process(&self) -> &Process {
        match self {
            Self::Skep(Session { process, .. }) | Self::Hive(Hive { process, .. }) | Self::Peer(process) => {
                process
            }
        }
    }

    pub fn run(&mut self, operation: &Operation) -> Result<Vec<String>> {
        let literal = file_literal(operation);
        let compacts = matches!(operation, Operation::Compact { .. });
        match self {
            Self::Skep(skep) => skep.query(&for_skep(operation)),
            Self::Hive(hive) => {
                if let Some(dir) = operation.file().and_then(Path::parent) {
                    let like =
                        format!("LIKE FILE PARQUET {literal} STORED AS PARQUET LOCATION '{}'", dir.display());
                    hive.script(
                        &format!("DROP TABLE IF EXISTS @;\nCREATE EXTERNAL TABLE @ {like};"),
                        "input_file",
                    )?;
                }
                let rows = hive.query(&operation.sql(TRANSACTIONAL, "input_file"))?;
                if compacts { hive.work().map(|()| rows) } else { Ok(rows) }
            }
            Self::Peer(peer) => {
                let mut request = serde_json::to_value(operation)?;
                request["sql"] = operation.sql("", &literal).into();
                peer.request(&request)
            }
        }
    }
}
