//! `skep cluster` and `--cluster`.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::serve::{address, positive_time};

#[derive(clap::Subcommand)]
pub enum Role {
    /// Take plans from the processes that are given --cluster, and share them among the executors
    Scheduler {
        #[command(flatten)]
        listening: Listening,
        /// The port to listen on; 0 for any
        #[arg(long, default_value = "50050")]
        port: u16,
        /// The silence after which an executor's tasks go to others
        #[arg(long, value_name = "TIME", default_value = "30s", value_parser = positive_time)]
        executor_timeout: Duration,
    },
    /// Run tasks for the scheduler that --cluster names
    Executor {
        #[command(flatten)]
        listening: Listening,
        /// The port on which it hands out rows; 0 for any
        #[arg(long, default_value = "0")]
        port: u16,
        /// The port on which it takes tasks; 0 for any
        #[arg(long, value_name = "PORT", default_value = "0")]
        control_port: u16,
        /// How many streams to run at a time [default: one per core]
        #[arg(long, value_name = "N")]
        slots: Option<NonZeroUsize>,
        /// Where to keep shuffled and spilled rows [default: the temporary directory]
        #[arg(long, value_name = "DIR")]
        work_dir: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Listening {
    /// The address to listen on. Any but loopback needs --insecure
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    bind: IpAddr,
    /// The name by which other machines reach this one [default: the address, or the host's name]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Let other machines in. A cluster has no authentication
    #[arg(long)]
    insecure: bool,
}

pub use built::{join, run};

#[cfg(feature = "cluster")]
mod built {
    use skep_cluster::{Client, ExecutorOptions, SchedulerOptions, run_executor, run_scheduler};
    use skep_session::Warehouse;

    use super::{Listening, Role};
    use crate::args::Common;
    use crate::failure::{Failure, Result};
    use crate::messages;

    impl Listening {
        fn on(self, port: u16) -> skep_cluster::Listening {
            skep_cluster::Listening {
                address: (self.bind, port).into(),
                host: self.host,
                insecure: self.insecure,
            }
        }
    }

    fn failure(error: skep_cluster::Error) -> Failure {
        Failure::Cluster(error.to_string())
    }

    /// `warehouse` on the cluster at `url`.
    pub fn join(warehouse: Warehouse, url: &str) -> Result<Warehouse> {
        Ok(warehouse.on_cluster(std::sync::Arc::new(Client::new(url).map_err(failure)?)))
    }

    pub fn run(common: &Common, role: Role) -> Result<()> {
        let outcome = match role {
            Role::Scheduler { listening, port, executor_timeout } => {
                let options = SchedulerOptions { listening: listening.on(port), executor_timeout };
                run_scheduler(options, |url| messages::say(format_args!("Scheduler  {url}")))
            }
            Role::Executor { listening, port, control_port, slots, work_dir } => {
                let options = ExecutorOptions {
                    scheduler: common.cluster().unwrap_or("ballista://127.0.0.1").to_owned(),
                    listening: listening.on(port),
                    control_port,
                    work_dir: work_dir.unwrap_or_else(std::env::temp_dir),
                    slots: slots.or(std::thread::available_parallelism().ok()).map_or(1, usize::from),
                    settings: common.settings()?,
                };
                run_executor(options, |address| messages::say(format_args!("Executor   {address}")))
            }
        };
        outcome.map_err(failure)
    }
}

#[cfg(not(feature = "cluster"))]
mod built {
    use skep_session::Warehouse;

    use crate::args::Common;
    use crate::failure::{Failure, Result};

    const MISSING: &str = "this skep has no cluster support; build it with --features cluster";

    pub fn join(_: Warehouse, _: &str) -> Result<Warehouse> {
        Err(Failure::Cluster(MISSING.into()))
    }

    pub fn run(_: &Common, _: super::Role) -> Result<()> {
        Err(Failure::Cluster(MISSING.into()))
    }
}
