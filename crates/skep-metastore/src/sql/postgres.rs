//! The shared backend: PostgreSQL, over one connection that is made again when it breaks.
//!
//! A connection can break after the server has committed and before it has said so. Every change therefore
//! leaves a receipt: this client's id and the change's serial number. After reconnecting we take the
//! counter row, which waits out the old session, and the receipt says whether to run the change again.
//!
//! Every change is durable here, since clients outlive a crash of the server.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use parking_lot::Mutex;
use skep_core::{Clock, Millis, nonce};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::driver::{Access, Backend, Body, Connection, Value};
use super::{migrations, postgres_url};
use crate::{Error, Result, background};

/// How long a call keeps trying to reach a server that it had reached before.
const PATIENCE: Duration = Duration::from_secs(60);
const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";

pub(super) struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
    clock: Option<Arc<dyn Clock>>,
    client_id: i64,
    /// The connection, and the serial number of the last change.
    state: Mutex<(Option<Link>, i64)>,
}

struct Link {
    client: Arc<Client>,
    statements: HashMap<&'static str, Statement>,
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("config", &self.config).finish_non_exhaustive()
    }
}

/// Whether the server takes no writes, as a primary that has been demoted. Its address may come to name another.
fn is_read_only(error: &Error) -> bool {
    matches!(error, Error::Postgres(error) if error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION))
}

/// Whether the connection is gone, or the server is restarting or being replaced.
fn is_transient(error: &Error) -> bool {
    if is_read_only(error) {
        return true;
    }
    let Error::Postgres(error) = error else { return false };
    let session_ended = |state: &SqlState| {
        ["08", "57P"].iter().any(|class| state.code().starts_with(class))
            || [SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT, SqlState::TOO_MANY_CONNECTIONS].contains(state)
    };
    error.is_closed()
        || error.code().is_some_and(session_ended)
        || error.source().is_some_and(|cause| cause.is::<io::Error>())
}

impl Postgres {
    pub fn open(url: &str, clock: Option<Arc<dyn Clock>>) -> Result<Self> {
        let (config, tls) = postgres_url::configure(url, |name| std::env::var(name).ok())?;
        let tls = MakeRustlsConnect::new(tls);
        let client_id = nonce().cast_signed();
        let postgres = Self { config, tls, clock, client_id, state: Mutex::new((None, 0)) };
        let link = postgres.connect()?;
        link.migrate()?;
        postgres.state.lock().0 = Some(link);
        Ok(postgres)
    }

    fn connect(&self) -> Result<Link> {
        let (config, tls) = (self.config.clone(), self.tls.clone());
        let client = background::wait(async move {
            let (client, connection) = config.connect(tls).await?;
            tokio::spawn(connection);
            Ok::<_, tokio_postgres::Error>(client)
        })?;
        let link = Link { client: Arc::new(client), statements: HashMap::new() };
        // The timeout frees the counter row from a client that is paused in the middle of a change.
        link.script(
            "SET search_path = skep; SET idle_in_transaction_session_timeout = '10s';
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
        )?;
        Ok(link)
    }

    /// One try. `in_doubt` says whether a `COMMIT` has been sent and its outcome is still unknown.
    fn attempt(
        &self,
        link: &mut Link,
        serial: Option<i64>,
        in_doubt: &mut bool,
        body: &mut Body<'_>,
    ) -> Result<()> {
        let client = self.client_id;
        let numbers = match serial {
            None => link.script(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {NOW}"))?,
            Some(serial) => link.script(&format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM counter FOR UPDATE; {NOW};
                 INSERT INTO receipts VALUES ({client}, {serial}, now()) ON CONFLICT (client)
                 DO UPDATE SET serial = {serial}, at = now() WHERE receipts.serial < {serial} RETURNING serial"
            ))?,
        };
        *in_doubt = false;
        let now = match (serial, &numbers[..]) {
            // The receipt was there already, so the try whose reply was lost did commit.
            (Some(_), [_]) => {
                link.script("ROLLBACK").ok();
                return Ok(());
            }
            (_, [now, ..]) => self.clock.as_ref().map_or(Millis(*now), |clock| clock.now()),
            (_, []) => return Err(Error::DamagedValue { expected: "a time" }),
        };
        body(link, now)?;
        *in_doubt = serial.is_some();
        link.script("COMMIT").map(drop)
    }
}

impl Backend for Postgres {
    fn transact(&self, access: Access, body: &mut Body<'_>) -> Result<()> {
        let (slot, serial) = &mut *self.state.lock();
        *serial += 1;
        let serial = (access != Access::Read).then_some(*serial);
        let (mut in_doubt, mut first_failure, mut pause) = (false, None, Duration::from_millis(5));
        loop {
            let result = slot.take().map_or_else(|| self.connect(), Ok).and_then(|mut link| {
                let result = self.attempt(&mut link, serial, &mut in_doubt, body);
                let is_usable = match &result {
                    Ok(()) => true,
                    Err(error) => !is_read_only(error) && link.script("ROLLBACK").is_ok(),
                };
                *slot = is_usable.then_some(link);
                result
            });
            let Err(error) = result else { return Ok(()) };
            let failed_at = *first_failure.get_or_insert_with(Instant::now);
            if is_transient(&error) {
                thread::sleep(pause);
                pause = (pause * 2).min(Duration::from_millis(500));
            }
            if !is_transient(&error) || failed_at.elapsed() > PATIENCE {
                return Err(if in_doubt { Error::OutcomeUnknown(Box::new(error)) } else { error });
            }
        }
    }
}

impl Link {
    /// Runs statements in one round trip, and returns the first column of every row that has an integer there.
    fn script(&self, sql: &str) -> Result<Vec<i64>> {
        let (client, sql) = (self.client.clone(), sql.to_owned());
        let messages = background::wait(async move { client.simple_query(&sql).await })?;
        let number = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()??.parse().ok(),
            _ => None,
        };
        Ok(messages.iter().filter_map(number).collect())
    }

    fn version(&self) -> Result<i64> {
        let present = "SELECT 1 FROM pg_tables WHERE schemaname = 'skep' AND tablename = 'schema_version'";
        if self.script(present)?.is_empty() {
            return Ok(0);
        }
        Ok(self.script("SELECT version FROM schema_version")?.first().copied().unwrap_or(0))
    }

    fn migrate(&self) -> Result<()> {
        if self.version()? != migrations::CURRENT as i64 {
            // The key is "skep" in ASCII.
            self.script("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1936418160)")?;
            let found = self.version()?;
            if self.script("SELECT 1 FROM pg_namespace WHERE nspname = 'skep'")?.is_empty() {
                self.script("CREATE SCHEMA skep")?;
            }
            if found == 0 {
                self.script(
                    "CREATE TABLE schema_version (version BIGINT NOT NULL); INSERT INTO schema_version VALUES (0);
                     CREATE TABLE receipts (client BIGINT PRIMARY KEY, serial BIGINT NOT NULL, at TIMESTAMPTZ NOT NULL)",
                )?;
            }
            let (script, current) = (migrations::for_postgres(found)?, migrations::CURRENT);
            self.script(&format!("{script}\nUPDATE schema_version SET version = {current}; COMMIT"))?;
        }
        // Each client leaves one receipt, so an occasional one can clear up for the rest.
        if nonce().is_multiple_of(64) {
            self.script(
                "SELECT FROM counter FOR UPDATE; DELETE FROM receipts WHERE at < now() - interval '30 days'",
            )?;
        }
        Ok(())
    }
}

fn bind(value: &Value) -> (Type, Box<dyn ToSql + Send + Sync>) {
    match value {
        Value::Null => (Type::INT8, Box::new(None::<i64>)),
        Value::Int(n) => (Type::INT8, Box::new(*n)),
        Value::Text(text) => (Type::TEXT, Box::new(text.clone())),
        Value::Blob(bytes) => (Type::BYTEA, Box::new(bytes.clone())),
    }
}

fn column(row: &Row, index: usize) -> Result<Value> {
    let value = match *row.columns()[index].type_() {
        Type::INT4 => row.try_get::<_, Option<i32>>(index)?.map(|n| Value::Int(n.into())),
        Type::INT8 => row.try_get::<_, Option<_>>(index)?.map(Value::Int),
        Type::BYTEA => row.try_get::<_, Option<_>>(index)?.map(Value::Blob),
        _ => row.try_get::<_, Option<_>>(index)?.map(Value::Text),
    };
    Ok(value.unwrap_or(Value::Null))
}

impl Connection for Link {
    fn query(&mut self, sql: &'static str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
        let (types, values): (Vec<_>, Vec<_>) = params.iter().map(bind).unzip();
        let (client, prepared) = (self.client.clone(), self.statements.get(sql).cloned());
        let (statement, rows) = background::wait(async move {
            let statement = match prepared {
                Some(statement) => statement,
                None => client.prepare_typed(&sql.replace('?', "$"), &types).await?,
            };
            let values: Vec<_> = values.iter().map(|value| &**value as &(dyn ToSql + Sync)).collect();
            let rows = client.query(&statement, &values).await?;
            Ok::<_, tokio_postgres::Error>((statement, rows))
        })?;
        self.statements.insert(sql, statement);
        rows.iter().map(|row| (0..row.len()).map(|index| column(row, index)).collect()).collect()
    }
}
