//! The scheduler's and the executors' processes.

use std::fs::Permissions;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use skep_core::Settings;
use skep_exec::distributed::Executor;

use crate::codec::Codec;
use crate::engine::Engine;
use crate::{Error, MESSAGE_BYTES, Result};

const DEFAULT_PORT: u16 = 50050;
const HEARTBEAT_SECONDS: u64 = 1;
/// How long a job's rows wait on the executors for a client that has vanished, or that is slow to read them.
const ROWS_KEPT_SECONDS: u64 = 24 * 3600;
/// Decoding a plan recurses as deep as the plan is.
const STACK_BYTES: usize = 64 << 20;

/// Where a process listens.
#[derive(Clone, Debug)]
pub struct Listening {
    /// The address to listen on. Port 0 means any.
    pub address: SocketAddr,
    /// The name by which other machines reach it, if that is neither the address nor the machine's own name.
    pub host: Option<String>,
    /// Whether it may listen beyond loopback.
    pub insecure: bool,
}

/// How to run a scheduler.
#[derive(Clone, Debug)]
pub struct SchedulerOptions {
    /// Where clients and executors find it.
    pub listening: Listening,
    /// The silence after which an executor's tasks go to others. Jobs also wait this long while there is none.
    pub executor_timeout: Duration,
}

/// How to run an executor.
#[derive(Clone, Debug)]
pub struct ExecutorOptions {
    /// The scheduler's URL.
    pub scheduler: String,
    /// Where clients and other executors fetch its rows.
    pub listening: Listening,
    /// The port on which the scheduler gives it tasks, or 0 for any.
    pub control_port: u16,
    /// Where it makes a directory for shuffled and spilled rows.
    pub work_dir: PathBuf,
    /// How many streams it runs at a time.
    pub slots: usize,
    /// How to reach storage, and the memory limit that the slots share.
    pub settings: Settings,
}

/// The host and port in `ballista://host[:port]`.
pub(crate) fn scheduler_address(text: &str) -> Result<(String, u16)> {
    let is_bare =
        |url: &url::Url| matches!(url.path(), "" | "/") && url.query().is_none() && url.username().is_empty();
    let url = url::Url::parse(text).ok().filter(|url| url.scheme() == "ballista" && is_bare(url));
    let address = url.and_then(|url| Some((url.host_str()?.to_owned(), url.port().unwrap_or(DEFAULT_PORT))));
    address.ok_or_else(|| Error::Address(text.to_owned()))
}

/// `ip` as a URL has it.
fn in_url(ip: IpAddr) -> String {
    if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() }
}

impl Listening {
    fn bind(&self, port: u16) -> Result<TcpListener> {
        let address = SocketAddr::new(self.address.ip(), port);
        if !address.ip().is_loopback() && !self.insecure {
            return Err(Error::Exposed(address.ip()));
        }
        TcpListener::bind(address).map_err(|error| Error::Listen(address, error))
    }

    fn name(&self) -> String {
        self.host.clone().unwrap_or_else(|| match self.address.ip() {
            any if any.is_unspecified() => gethostname::gethostname().to_string_lossy().into_owned(),
            ip => in_url(ip),
        })
    }
}

/// Passes Ballista's warnings on to the process's own.
struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        tracing::warn!("{}", record.args());
    }

    fn flush(&self) {}
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Runs a scheduler for as long as the process lives. `ready` gets its URL once it listens.
pub fn run_scheduler(options: SchedulerOptions, ready: impl FnOnce(&str)) -> Result<()> {
    let (listening, timeout) =
        (options.listening, options.executor_timeout.as_secs().max(2 * HEARTBEAT_SECONDS));
    let listener = listening.bind(listening.address.port())?;
    let config = SchedulerConfig {
        external_host: listening.name(),
        bind_port: listener.local_addr()?.port(),
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: timeout,
        no_executors_grace_period_seconds: timeout,
        expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
        finished_job_data_clean_up_interval_seconds: ROWS_KEPT_SECONDS,
        finished_job_state_clean_up_interval_seconds: 300,
        grpc_server_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES as u32,
        grpc_client_max_message_size: MESSAGE_BYTES as u32,
        override_physical_codec: Some(Arc::new(Codec::for_relay())),
        ..SchedulerConfig::default()
    };
    listener.set_nonblocking(true)?;
    block_on(async {
        let (url, cluster) = (
            format!("ballista://{}:{}", config.external_host, config.bind_port),
            BallistaCluster::new_from_config(&config).await?,
        );
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
        ready(&url);
        Ok(start_grpc_service_with_listener(tokio::net::TcpListener::from_std(listener)?, scheduler).await?)
    })
}

/// Runs an executor until SIGINT or SIGTERM, and then until its tasks have ended. It waits for the scheduler, and
/// `ready` gets its own address once it has joined.
pub fn run_executor(options: ExecutorOptions, ready: impl FnOnce(&str)) -> Result<()> {
    let ExecutorOptions { scheduler, listening, control_port, work_dir, slots, settings } = options;
    let (scheduler_host, scheduler_port) = scheduler_address(&scheduler)?;
    // Ballista binds the ports itself, and cannot say which it got.
    let ports = (listening.bind(listening.address.port())?, listening.bind(control_port)?);
    let (port, grpc_port) = (ports.0.local_addr()?.port(), ports.1.local_addr()?.port());
    drop(ports);
    // It also takes every directory in its work directory for its own.
    let own_dir = tempfile::Builder::new()
        .prefix("skep-executor-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(work_dir)?;
    let executor = Arc::new(Executor::new(settings, slots));
    let config = ExecutorProcessConfig {
        bind_host: in_url(listening.address.ip()),
        external_host: Some(listening.name()),
        port,
        grpc_port,
        scheduler_host,
        scheduler_port,
        scheduler_connect_timeout_seconds: u16::MAX,
        vcores: slots,
        work_dir: Some(own_dir.path().to_string_lossy().into_owned()),
        job_data_ttl_seconds: ROWS_KEPT_SECONDS,
        job_data_clean_up_interval_seconds: 3600,
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        grpc_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_max_encoding_message_size: MESSAGE_BYTES as u32,
        memory_pool_size: Some(executor.task_bytes().map_or(0, |bytes| (bytes * slots) as u64)),
        override_physical_codec: Some(Arc::new(Codec::new(executor.clone()))),
        override_execution_engine: Some(Arc::new(Engine(executor))),
        ..ExecutorProcessConfig::default()
    };
    let health = config.health.clone();
    let announce = async {
        while !health.is_ready() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        ready(&format!("{}:{port}", listening.name()));
        std::future::pending().await
    };
    block_on(async {
        tokio::select! {
            outcome = start_executor_process(Arc::new(config)) => Ok(outcome?),
            never = announce => never,
        }
    })
}
