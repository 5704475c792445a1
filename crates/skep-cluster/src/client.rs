//! Submits a plan to a scheduler, waits for it and fetches its rows.

use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use ballista_core::client::BallistaClient;
use ballista_core::config::BallistaConfig;
use ballista_core::extension::{SessionConfigExt, SessionConfigHelperExt};
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobMetricsParams, GetJobStatusParams,
    PartitionLocation, RemoveSessionParams, execute_query_params, execute_query_result, job_status,
    operator_metric,
};
use datafusion::arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;
use skep_exec::distributed::{Cluster, Listener, Plan, failure_from_text};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::Sender;
use tonic::transport::{Channel, Endpoint};

use crate::MESSAGE_BYTES;
use crate::chance::{has_run_twice, shares_chance_rows};
use crate::codec::Codec;
use crate::joins::seal;
use crate::nodes::scheduler_address;

/// How long the scheduler has to answer one call.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_POLL: Duration = Duration::from_millis(200);
/// How long a process that is ending waits for its jobs to be cancelled.
const FAREWELL: Duration = Duration::from_secs(2);

/// A cluster, as a coordinator sees it. It connects for each job.
#[derive(Debug)]
pub struct Client {
    endpoint: Endpoint,
    codec: Codec,
    runtime: &'static Runtime,
    /// Each job holds a clone of the sender. Nothing is sent.
    jobs: (Option<mpsc::Sender<()>>, std::sync::Mutex<mpsc::Receiver<()>>),
}

impl Client {
    /// A client of the scheduler at `url`.
    pub fn new(url: &str) -> crate::Result<Self> {
        static RUNTIME: OnceLock<Runtime> = OnceLock::new();
        let (host, port) = scheduler_address(url)?;
        let endpoint = Endpoint::from_shared(format!("http://{host}:{port}"))
            .map_err(|_| crate::Error::Address(url.into()))?;
        let runtime =
            Builder::new_multi_thread().worker_threads(2).thread_name("skep-cluster").enable_all().build()?;
        let (sender, receiver) = mpsc::channel();
        Ok(Self {
            endpoint: endpoint.connect_timeout(PATIENCE).timeout(PATIENCE).tcp_nodelay(true),
            codec: Codec::for_relay(),
            runtime: RUNTIME.get_or_init(|| runtime),
            jobs: (Some(sender), receiver.into()),
        })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.jobs.0 = None;
        if let Ok(ended) = self.jobs.1.get_mut() {
            _ = ended.recv_timeout(FAREWELL);
        }
    }
}

impl Cluster for Client {
    fn configure(&self, config: SessionConfig) -> SessionConfig {
        config
            .with_option_extension(BallistaConfig::default())
            .with_ballista_grpc_client_max_message_size(MESSAGE_BYTES)
            // Ballista would drop such steps from the plan.
            .with_round_robin_repartition(false)
            .with_repartition_file_scans(false)
            // These filters are passed through memory.
            .set_bool("datafusion.optimizer.enable_dynamic_filter_pushdown", false)
    }

    fn submit(
        &self,
        plan: Plan,
        config: &SessionConfig,
        listener: Listener,
    ) -> Result<SendableRecordBatchStream> {
        let rows = RecordBatchReceiverStream::builder(plan.schema(), 2);
        let reruns = if shares_chance_rows(&plan)? { Reruns::Fail } else { Reruns::AreHarmless };
        let bytes = self.codec.encode(seal(plan)?)?;
        // A plan can be too deep to decode.
        self.codec.decode(&bytes)?;
        let session_id = format!("{:016x}", skep_core::nonce());
        let query = ExecuteQueryParams {
            query: Some(execute_query_params::Query::PhysicalPlan(bytes)),
            settings: config.to_key_value_pairs(),
            operation_id: session_id.clone(),
            session_id,
        };
        let (endpoint, sender, running) = (self.endpoint.clone(), rows.tx(), self.jobs.0.clone());
        let job = self.runtime.spawn(async move {
            let _running = running;
            run(endpoint, query, reruns, listener, sender).await
        });
        // Were the job's task to panic unseen, its rows would seem to have ended.
        let mut rows = rows;
        rows.spawn_on(async { job.await.map_err(failure)? }, self.runtime.handle());
        Ok(rows.build())
    }
}

fn failure(cause: impl std::fmt::Display) -> DataFusionError {
    failure_from_text(&cause.to_string())
}

fn refusal(status: tonic::Status) -> DataFusionError {
    failure(format_args!("the scheduler did not answer: {}", status.message()))
}

type Rows = Sender<Result<RecordBatch>>;

/// Runs `query` until it ends or `rows` are no longer wanted, and leaves nothing of it running.
async fn run(
    endpoint: Endpoint,
    query: ExecuteQueryParams,
    reruns: Reruns,
    listener: Listener,
    rows: Rows,
) -> Result<()> {
    let channel = endpoint.connect().await.map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| (*cause).source());
        failure(format_args!(
            "cannot reach the scheduler at {}: {}",
            endpoint.uri(),
            causes.last().unwrap_or(&error)
        ))
    })?;
    let mut scheduler = SchedulerGrpcClient::new(channel)
        .max_encoding_message_size(MESSAGE_BYTES)
        .max_decoding_message_size(MESSAGE_BYTES);
    let (session_id, mut request) = (query.session_id.clone(), tonic::Request::new(query));
    ballista_core::version::insert_version_header(request.metadata_mut());
    let id = match scheduler.execute_query(request).await.map_err(refusal)?.into_inner().result {
        Some(execute_query_result::Result::Success(accepted)) => accepted.job_id,
        refused => return Err(failure(format_args!("the scheduler refused the plan: {refused:?}"))),
    };
    let mut job = Job { scheduler, id, reruns, has_ended: false };
    let outcome = tokio::select! {
        outcome = job.deliver(listener, &rows) => outcome,
        () = rows.closed() => Ok(()),
    };
    job.forget(session_id).await;
    outcome
}

/// What it means for a job that a finished task had to run again.
#[derive(Clone, Copy, PartialEq)]
enum Reruns {
    AreHarmless,
    Fail,
}

struct Job {
    scheduler: SchedulerGrpcClient<Channel>,
    id: String,
    reruns: Reruns,
    has_ended: bool,
}

impl Job {
    async fn deliver(&mut self, listener: Listener, rows: &Rows) -> Result<()> {
        let outputs = self.wait().await?;
        let metrics = self.scheduler.get_job_metrics(GetJobMetricsParams { job_id: self.id.clone() }).await;
        let operators =
            metrics.map_err(refusal)?.into_inner().stages.into_iter().flat_map(|stage| stage.operators);
        let mut counters = Vec::new();
        for metric in operators.flat_map(|operator| operator.metrics) {
            if let Some(operator_metric::Metric::Count(count)) = metric.metric {
                counters.push(count);
            }
        }
        if self.reruns == Reruns::Fail && has_run_twice(counters.iter().map(|counter| counter.name.as_str()))
        {
            return Err(failure(
                "an executor was lost with rows that depend on chance, as those of rand(), LIMIT or a window do; \
                 nothing was changed, so run the statement again",
            ));
        }
        counters.iter().for_each(|counter| listener(&counter.name, counter.value));
        for output in outputs {
            let mut batches = fetch(output).await?;
            while let Some(batch) = batches.try_next().await.map_err(failure)? {
                _ = rows.send(Ok(batch)).await;
            }
        }
        Ok(())
    }

    /// Where the finished job's rows are.
    async fn wait(&mut self) -> Result<Vec<PartitionLocation>> {
        let mut pause = Duration::from_millis(2);
        loop {
            let status = self.scheduler.get_job_status(GetJobStatusParams { job_id: self.id.clone() }).await;
            let outcome = match status.map_err(refusal)?.into_inner().status.and_then(|job| job.status) {
                Some(job_status::Status::Successful(job)) => Ok(job.partition_location),
                Some(job_status::Status::Failed(job)) => Err(failure(job.error)),
                // A scheduler keeps its jobs in memory.
                None if pause == LONGEST_POLL => {
                    Err(failure("the scheduler has forgotten the job; it may have restarted"))
                }
                _ => {
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_POLL.min(pause + pause / 8);
                    continue;
                }
            };
            self.has_ended = true;
            return outcome;
        }
    }

    /// Frees what the cluster holds for the job. If this fails, the cluster does so in time by itself.
    async fn forget(mut self, session_id: String) {
        let job_id = self.id.clone();
        if self.has_ended {
            _ = self
                .scheduler
                .clean_job_data(CleanJobDataParams { job_id, remove_stage_ids: Vec::new() })
                .await;
        } else {
            _ = self.scheduler.cancel_job(CancelJobParams { job_id }).await;
        }
        _ = self.scheduler.remove_session(RemoveSessionParams { session_id }).await;
    }
}

async fn fetch(output: PartitionLocation) -> Result<SendableRecordBatchStream> {
    let layout = output.layout();
    let (executor, id) =
        output.executor_meta.zip(output.partition_id).ok_or_else(|| failure("rows have no address"))?;
    let (host, port) = (executor.host.as_str(), executor.port as u16);
    let lost = |error| failure(format_args!("cannot fetch rows from the executor at {host}:{port}: {error}"));
    let mut client =
        BallistaClient::try_new(host, port, MESSAGE_BYTES, false, None, 1, 0, 0, 0).await.map_err(lost)?;
    client
        .fetch_partition_proxied(&executor.id, &id.into(), output.file_id, layout, host, port, true)
        .await
        .map_err(lost)
}
