//! Drives DataFusion for one statement: optimises plans, and runs them on the query threads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use skep_core::Settings;
use skep_core::storage::Storage;
use skep_formats::Remarks;
use skep_functions::{Conventions, Env};
use skep_values::Tz;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::distributed::{Cluster, Plan, listener};
use crate::join::with_spilling_joins;
use crate::memory::Pool;
use crate::scan::{connect_joins, with_sent_scans};
use crate::{Control, Error, Result, runtime};

/// The share of `skep.memory.limit` that DataFusion's operators get. Writers and scans use the rest.
const OPERATORS_SHARE: f64 = 0.6;

/// A merge opens one spilled run for each so many bytes of its stream's share of the pool.
const SPILLED_RUN_BYTES: usize = 32 << 20;
/// Up to these sizes a join's table is built once for all threads, which spares shuffling the other side.
const SHARED_TABLE_BYTES: usize = 32 << 20;
const SHARED_TABLE_ROWS: usize = 1 << 20;

/// What reading and writing rows needs. It holds no metastore. Clones share their remarks.
#[derive(Clone, Debug)]
pub struct Runner {
    /// Where the files are.
    pub storage: Arc<dyn Storage>,
    /// The statement's settings.
    pub settings: Settings,
    /// What its expressions may depend on.
    pub env: Env,
    /// Cancels it, and takes its progress and warnings.
    pub control: Arc<Control>,
    /// What its reads and writes have got past.
    pub remarks: Remarks,
    /// Where it may run, if it is large.
    pub cluster: Option<Arc<dyn Cluster>>,
}

/// Where a plan runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// It is so small that more would only slow it down.
    OneThread,
    /// On this machine's threads.
    Threads,
    /// On the cluster.
    Cluster,
}

/// A physical plan, ready to run once.
pub struct Execution {
    /// Its operators.
    pub plan: Arc<dyn ExecutionPlan>,
    /// Whether it was planned for the cluster. It can still run here.
    pub is_for_cluster: bool,
    context: Arc<TaskContext>,
}

/// Takes the batches of one of a plan's streams.
pub trait Consumer: Send + 'static {
    /// Takes the next rows.
    fn take(&mut self, batch: RecordBatch) -> Result<()>;
    /// Follows the last rows.
    fn finish(&mut self) -> Result<()>;
}

/// A running plan's batches. Dropping it stops the plan.
pub struct Batches {
    receiver: mpsc::Receiver<RecordBatch>,
    pump: JoinSet<Result<()>>,
    control: Arc<Control>,
}

/// The zone that `hive.local.time.zone` names.
pub fn zone(settings: &Settings) -> Result<Tz> {
    let name = match settings.time_zone.parse::<chrono::FixedOffset>() {
        Ok(offset) if offset.local_minus_utc() % 3600 == 0 => {
            format!("Etc/GMT{:+}", offset.utc_minus_local() / 3600)
        }
        _ if settings.time_zone == "LOCAL" => iana_time_zone::get_timezone().unwrap_or_else(|_| "UTC".into()),
        _ => settings.time_zone.clone(),
    };
    name.parse()
        .map_err(|_| Error::Unsupported(format!("the time zone {name}; name a region, such as Asia/Kolkata")))
}

/// The bytes that DataFusion's operators may hold, if there is a limit.
pub(crate) fn pool_bytes(settings: &Settings) -> Option<usize> {
    settings.memory_limit.map(|limit| (limit as f64 * OPERATORS_SHARE) as usize)
}

impl Runner {
    /// A runner without a cluster. It fails if `settings` name an unknown zone.
    pub fn new(storage: Arc<dyn Storage>, settings: &Settings, control: Arc<Control>) -> Result<Self> {
        let env = Env {
            database: "default".into(),
            user: String::new(),
            conventions: Conventions::of(settings),
            zone: zone(settings)?,
            now: 0,
        };
        let settings = settings.clone();
        Ok(Self { storage, settings, env, control, remarks: Remarks::default(), cluster: None })
    }

    /// Turns what reads and writes have got past so far into warnings.
    pub fn report(&self) {
        self.remarks.take().into_iter().for_each(|remark| self.control.warn(remark));
    }

    /// How many threads a plan may use.
    pub fn threads(&self) -> usize {
        static CORES: std::sync::LazyLock<usize> =
            std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        if self.settings.threads == 0 { *CORES } else { self.settings.threads.min(1024) }
    }

    fn state(&self, spread: Spread) -> Result<SessionState> {
        let streams = match spread {
            Spread::OneThread => 1,
            Spread::Threads => self.threads(),
            Spread::Cluster => self.settings.cluster_streams.min(1024),
        };
        let mut config = SessionConfig::new()
            .with_target_partitions(streams)
            .with_create_default_catalog_and_schema(false);
        let optimizer = &mut config.options_mut().optimizer;
        optimizer.hash_join_single_partition_threshold = SHARED_TABLE_BYTES;
        optimizer.hash_join_single_partition_threshold_rows = SHARED_TABLE_ROWS;
        let mut resources = RuntimeEnvBuilder::new();
        if let Some(pool) = pool_bytes(&self.settings) {
            // Left to itself, a merge of spilled runs opens as many as fit, and starves the other sorts.
            let runs = (pool / streams / SPILLED_RUN_BYTES).max(2);
            resources =
                resources.with_memory_pool(Arc::new(Pool::new(pool))).with_max_spill_merge_fan_in(runs);
            let reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
            *reserve = (*reserve).min(pool / 8 / streams);
        }
        if let (Some(cluster), Spread::Cluster) = (&self.cluster, spread) {
            config = cluster.configure(config);
        }
        Ok(SessionStateBuilder::new()
            .with_session_id(String::new())
            .with_config(config)
            .with_runtime_env(resources.build_arc()?)
            .build())
    }

    /// `plan`, optimised.
    pub fn optimize(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        Ok(self.state(Spread::OneThread)?.optimize(plan)?)
    }

    /// Plans an optimised `plan` whose scans are resolved.
    pub fn physical(&self, plan: &LogicalPlan, spread: Spread) -> Result<Execution> {
        let (state, is_for_cluster) = (self.state(spread)?, spread == Spread::Cluster);
        let planner = DefaultPhysicalPlanner::default();
        let mut plan = runtime::wait(planner.create_physical_plan(plan, &state), || self.control.check())??;
        if is_for_cluster {
            plan = with_sent_scans(plan)?;
        } else {
            connect_joins(&plan)?;
            plan = pool_bytes(&self.settings).into_iter().try_fold(plan, with_spilling_joins)?;
        }
        Ok(Execution { plan, is_for_cluster, context: state.task_ctx() })
    }

    /// Starts `execution`, and gives all its rows as one stream.
    pub fn stream(&self, Execution { plan, is_for_cluster, context }: Execution) -> Result<Batches> {
        if is_for_cluster && let Some(batches) = self.ship(plan.clone())? {
            return Ok(batches);
        }
        self.pump(|| execute_stream(plan, context))
    }

    /// Starts `plan` on the cluster, unless it cannot be sent.
    pub fn ship(&self, plan: Plan) -> Result<Option<Batches>> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        let rows = cluster.submit(plan, self.state(Spread::Cluster)?.config(), listener(self));
        rows.map_err(|error| self.stay(&error.message())).ok().map(|rows| self.pump(|| Ok(rows))).transpose()
    }

    /// Says why work that was meant for the cluster runs here.
    pub fn stay(&self, obstacle: &str) {
        self.control.warn(format!("the statement did not run on the cluster: {obstacle}"));
    }

    fn pump(
        &self,
        start: impl FnOnce() -> datafusion::error::Result<SendableRecordBatchStream> + Send + 'static,
    ) -> Result<Batches> {
        let ((sender, receiver), mut pump) = (mpsc::channel(2), JoinSet::new());
        let work = async move {
            let mut stream = start()?;
            while let Some(batch) = stream.next().await.transpose()? {
                if batch.num_rows() > 0 && sender.send(batch).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        pump.spawn_on(work, &runtime::pool(self.threads())?);
        Ok(Batches { receiver, pump, control: self.control.clone() })
    }

    /// Runs `execution` to its end, with a consumer for each of its streams. Whatever the result, every
    /// consumer has been dropped by the time this returns.
    pub fn drain<C: Consumer>(
        &self,
        execution: Execution,
        mut consumer: impl FnMut(usize) -> C,
    ) -> Result<()> {
        let (pool, mut tasks) = (runtime::pool(self.threads())?, JoinSet::new());
        for number in 0..execution.plan.output_partitioning().partition_count() {
            let (plan, context, mut consumer) =
                (execution.plan.clone(), execution.context.clone(), consumer(number));
            let work = async move {
                let mut stream = plan.execute(number, context)?;
                while let Some(batch) = stream.next().await.transpose()? {
                    consumer.take(batch)?;
                }
                consumer.finish()
            };
            tasks.spawn_on(work, &pool);
        }
        let all = async {
            while let Some(finished) = tasks.join_next().await {
                finished??;
            }
            Ok(())
        };
        let result = runtime::wait(all, || self.control.check());
        runtime::wait(tasks.shutdown(), || Ok(()))?;
        result?
    }
}

impl Batches {
    /// The next batch, unless `check` fails first.
    pub fn next_unless(&mut self, check: impl Fn() -> Result<()>) -> Result<Option<RecordBatch>> {
        let next = async {
            match self.receiver.recv().await {
                Some(batch) => Ok(Some(batch)),
                None => self.pump.join_next().await.transpose()?.transpose().map(|_| None),
            }
        };
        runtime::wait(next, check)?
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let control = self.control.clone();
        self.next_unless(|| control.check()).transpose()
    }
}
