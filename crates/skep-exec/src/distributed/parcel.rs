//! Skep's operators and functions as bytes, and back.

use std::sync::Arc;

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_core::Settings;
use skep_core::storage::Storage;
use skep_functions::KernelSpec;

use super::join::with_spilling_joins;
use super::{Plan, Work, WorkExec};
use crate::Error;
use crate::memory::operator_bytes;
use crate::runner::Runner;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The settings of a statement that reading and writing rows heed. The rest, and with them the means of
/// reaching storage, are the executor's own.
const SENT: [&str; 4] = [
    "hive.exec.compress.output",
    "hive.exec.max.dynamic.partitions",
    "mapred.output.compression.codec",
    "mapreduce.output.fileoutputformat.compress.codec",
];

pub(crate) fn to_bytes(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|error| exec_datafusion_err!("cannot encode a task: {error}"))
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| exec_datafusion_err!("cannot decode a task: {error}"))
}

/// What an operator needs to know of its statement.
#[derive(Serialize, Deserialize)]
struct Circumstances {
    settings: Vec<(String, String)>,
    database: String,
    user: String,
    now: i128,
}

impl Circumstances {
    fn of(Runner { settings, env, .. }: &Runner) -> Self {
        let sent = SENT.iter().filter_map(|key| Some((*key, settings.get(key)?)));
        let settings = sent.chain([("hive.local.time.zone", env.zone.name())]);
        Self {
            settings: settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            database: env.database.clone(),
            user: env.user.clone(),
            now: env.now,
        }
    }

    fn runner(self, executor: &Executor) -> crate::Result<Runner> {
        let mut settings = executor.settings.clone();
        for (key, value) in &self.settings {
            settings.set(key, value)?;
        }
        let mut runner = Runner::new(executor.storage.clone(), &settings, Arc::default())?;
        (runner.env.database, runner.env.user) = (self.database, self.user);
        runner.env.now = self.now;
        Ok(runner)
    }
}

/// One of Skep's operators or functions, without its inputs.
#[derive(Debug)]
pub struct Parcel {
    /// The version of Skep that made it. No other opens it.
    pub version: String,
    /// All but its expressions.
    pub data: Vec<u8>,
    /// Its expressions, which the cluster knows how to send.
    pub exprs: Vec<Expr>,
}

impl Parcel {
    fn new(value: &impl Serialize, exprs: Vec<Expr>) -> Result<Self> {
        Ok(Self { version: VERSION.into(), data: to_bytes(value)?, exprs })
    }

    fn open<T: DeserializeOwned>(self) -> Result<(T, Vec<Expr>)> {
        match self.version == VERSION {
            true => Ok((from_bytes(&self.data)?, self.exprs)),
            false => Err(exec_datafusion_err!("the cluster runs Skep {VERSION}, not {}", self.version)),
        }
    }

    /// The parcel of `operator`, if it is Skep's.
    pub fn of_operator(operator: &dyn ExecutionPlan) -> Option<Result<Self>> {
        let WorkExec { work, runner, filters, .. } = operator.downcast_ref()?;
        Some(Self::new(&(Circumstances::of(runner), work), filters.clone()))
    }

    /// The parcel of `function`, if it is Skep's.
    pub fn of_function(function: &ScalarUDF) -> Option<Result<Self>> {
        KernelSpec::of(function).map(|(spec, operands)| Self::new(&spec, operands))
    }

    /// The function that it holds.
    pub fn into_function(self) -> Result<Arc<ScalarUDF>> {
        let (spec, operands) = self.open::<KernelSpec>()?;
        Ok(spec.build(operands).map_err(Error::from)?)
    }
}

/// What a process brings to the operators that it is sent.
#[derive(Debug)]
pub struct Executor {
    storage: Arc<dyn Storage>,
    settings: Settings,
    slots: usize,
}

impl Executor {
    /// `settings` say how to reach S3 and HDFS, and how much memory the `slots` tasks that run at once may use.
    pub fn new(settings: Settings, slots: usize) -> Self {
        Self { storage: Arc::new(skep_remote::Router::new(&settings)), settings, slots }
    }

    /// The operator that `parcel` holds, on `inputs`. It touches no storage until it runs.
    pub fn operator(&self, parcel: Parcel, inputs: &[Plan]) -> Result<Plan> {
        let ((circumstances, work), filters) = parcel.open::<(Circumstances, Work)>()?;
        WorkExec::plan(work, filters, &circumstances.runner(self)?, inputs.to_vec())
    }

    /// The bytes that one task's operators may hold, if there is a limit.
    pub fn task_bytes(&self) -> Option<usize> {
        operator_bytes(&self.settings).map(|bytes| bytes / self.slots)
    }

    /// A task's `plan`, with joins that keep within the limit.
    pub fn within_limit(&self, plan: Plan) -> Result<Plan> {
        self.task_bytes().into_iter().try_fold(plan, with_spilling_joins)
    }
}
