//! One connection: its settings, its open transaction, and the course of each statement.

mod attempt;
mod settings;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use skep_core::Settings;
use skep_hiveql::Position;
use skep_hiveql::ast::{LockTarget, Statement};
use skep_txn::{Access, Operation};

use crate::context::{Context, OnWait, Temporary};
use crate::runner::Runner;
use crate::transactions::Main;
use crate::variables::{Variables, first_unset};
use crate::{Control, Error, Result, Rows, Warehouse, partition, runtime};

/// A `BEGIN` block. Results that are still being read share it.
#[derive(Clone)]
struct Block {
    /// Has no transaction once a statement has failed.
    main: Arc<Mutex<Main>>,
    read_only: bool,
}

/// A connection to a warehouse. Dropping it rolls back its open transaction.
pub struct Session {
    block: Option<Block>,
    inner: skep_txn::Session,
    temporary: Temporary,
    settings: Settings,
    variables: Variables,
    database: String,
    control: Arc<Control>,
    on_wait: Option<Box<OnWait>>,
    /// Last, so that the session's locks are free before the warehouse finishes its compactions.
    warehouse: Warehouse,
}

impl Session {
    pub(crate) fn new(warehouse: Warehouse, user: &str) -> Self {
        Self {
            block: None,
            inner: warehouse.engine().session(user),
            temporary: Temporary::default(),
            settings: warehouse.settings().clone(),
            variables: Variables::default(),
            database: "default".into(),
            control: Arc::default(),
            on_wait: None,
            warehouse,
        }
    }

    /// Cancels statements, and gives their progress and warnings.
    pub fn control(&self) -> &Arc<Control> {
        &self.control
    }

    /// Has `tell` called with who is in the way, as soon as a statement has to wait for a lock.
    pub fn on_wait(&mut self, tell: impl Fn(&str) + Send + Sync + 'static) {
        self.on_wait = Some(Box::new(tell));
    }

    /// Its warehouse.
    pub fn warehouse(&self) -> &Warehouse {
        &self.warehouse
    }

    /// The present settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The current database.
    pub fn database(&self) -> &str {
        &self.database
    }

    /// Whether a `BEGIN` awaits its `COMMIT` or `ROLLBACK`.
    pub fn in_transaction(&self) -> bool {
        self.block.is_some()
    }

    /// Runs one statement. A write is complete on return; a query runs as its rows are taken.
    pub fn execute(&mut self, sql: &str) -> Result<Rows> {
        self.execute_at(sql, Position::START)
    }

    /// As [`execute`](Self::execute), for a statement that begins at `start` in its script.
    pub fn execute_at(&mut self, sql: &str, start: Position) -> Result<Rows> {
        self.control.reset();
        let run = AssertUnwindSafe(|| runtime::with_stack(sql.len(), || self.parse_and_run(sql, start)));
        let result = catch_unwind(run).unwrap_or_else(|panic| Err(Error::from_panic(panic)));
        if let (Err(_), Some(block)) = (&result, &self.block) {
            *block.main.lock() = Main::default();
        }
        result
    }

    fn parse_and_run(&mut self, sql: &str, start: Position) -> Result<Rows> {
        let text = self.variables.substitute(sql, &self.settings)?;
        let unset = first_unset(&text).filter(|_| self.settings.variable_substitute);
        let statement = match (skep_hiveql::parse_statement_at(&text, start), unset) {
            (Err(_), Some(name)) => return Err(Error::UnsetVariable(name.into())),
            (parsed, _) => parsed?,
        };
        if let Some(name) = unset {
            self.control.warn(format!("the variable ${{{name}}} is not set, and was left as it is"));
        }
        let failed = self.block.as_ref().is_some_and(|block| block.main.lock().txn.is_none());
        match &statement {
            Statement::Set { key, value } => return self.set_statement(key.as_deref(), value.as_deref()),
            Statement::Reset(keys) => self.reset(keys)?,
            Statement::Commit => self.end_block(true)?,
            Statement::Rollback => self.end_block(false)?,
            _ if failed => return Err(Error::TransactionFailed),
            Statement::Begin { read_only } => self.begin(*read_only)?,
            Statement::Use(name) if name.text == crate::show::SYSTEM_DATABASE => {
                self.database.clone_from(&name.text)
            }
            Statement::Use(name) => self.database = self.context(&text)?.database(&name.text)?.name,
            Statement::Lock { target, exclusive } => self.lock(&text, target, *exclusive)?,
            Statement::Unlock(target) => {
                let access = lock_access(&self.context(&text)?, target, Operation::Read)?;
                self.inner.unlock(&self.settings, &access.object)?;
            }
            _ => {
                let cx = self.context(&text)?;
                let mut rows = match &self.block {
                    Some(block) => attempt::in_block(&cx, &statement, block)?,
                    None => attempt::by_itself(&cx, &statement)?,
                };
                rows.zone = cx.env.zone;
                return Ok(rows);
            }
        }
        Ok(Rows::none())
    }

    fn context<'a>(&'a self, text: &'a str) -> Result<Context<'a>> {
        let engine = self.warehouse.engine();
        let mut runner = Runner::new(engine.storage().clone(), &self.settings, self.control.clone())?;
        runner.env.database.clone_from(&self.database);
        runner.env.user = self.inner.user().to_owned();
        runner.env.now = i128::from(engine.clock().now().0) * 1_000_000;
        Ok(Context {
            runner,
            warehouse: &self.warehouse,
            session: &self.inner,
            temporary: &self.temporary,
            on_wait: self.on_wait.as_deref(),
            text: text.trim(),
            in_transaction: self.block.is_some(),
        })
    }

    fn begin(&mut self, read_only: bool) -> Result<()> {
        if self.block.is_some() {
            return Err(Error::AlreadyInTransaction);
        }
        let main = Main { txn: Some(self.inner.begin_explicit(&self.settings)?), loaded: Vec::new() };
        self.block = Some(Block { main: Arc::new(Mutex::new(main)), read_only });
        Ok(())
    }

    fn end_block(&mut self, commit: bool) -> Result<()> {
        let Some(block) = self.block.take() else {
            self.control.warn("no transaction is open");
            return Ok(());
        };
        let main = std::mem::take(&mut *block.main.lock());
        match (commit, &main.txn) {
            (true, None) => Err(Error::CommitOfFailed),
            (true, Some(_)) => main.commit(&self.warehouse, &self.settings, &self.control),
            (false, _) => {
                // The writes can never appear, which is what was asked for.
                if let Some(Err(error)) = main.txn.map(skep_txn::Transaction::rollback) {
                    self.control
                        .warn(format!("the transaction is rolled back, but not tidied away: {error}"));
                }
                Ok(())
            }
        }
    }

    fn lock(&mut self, text: &str, target: &LockTarget, exclusive: bool) -> Result<()> {
        let operation = if exclusive { Operation::Write } else { Operation::Read };
        let access = lock_access(&self.context(text)?, target, operation)?;
        let (settings, inner) = (&self.settings, &mut self.inner);
        crate::context::waiting(text.trim(), &self.control, self.on_wait.as_deref(), |wait| {
            inner.lock(settings, access, wait)
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A result that outlives the session must not keep its transaction open.
        if let Some(block) = self.block.take() {
            *block.main.lock() = Main::default();
        }
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session")
            .field("warehouse", &self.warehouse)
            .field("database", &self.database)
            .finish_non_exhaustive()
    }
}

fn lock_access(cx: &Context<'_>, target: &LockTarget, operation: Operation) -> Result<Access> {
    match target {
        LockTarget::Database(name) => Ok(Access::database(&cx.database(&name.text)?.name, operation)),
        LockTarget::Table(name, spec) => {
            let table = cx.table(&cx.name(name))?;
            let name = match spec.is_empty() {
                true => String::new(),
                false => partition::Spec::bind(cx, &table, spec)?.existing(cx)?.name,
            };
            Ok(Access::partition(&table, &name, operation))
        }
    }
}
