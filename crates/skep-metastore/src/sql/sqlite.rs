//! The embedded backend: SQLite with a write-ahead log.
//!
//! The log is synced only by a durable transaction, which makes all before it durable too. What a power
//! failure can lose is then locks and heartbeats of processes that it also killed.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{ErrorCode, ToSql};
use skep_core::storage::{LocalStorage, Storage};
use skep_core::{Clock, Millis};

use super::driver::{Access, Backend, Body, Connection, Request, Value, Wanted};
use super::{busy, migrations};
use crate::{Error, Result};

pub(super) const FILE: &str = "metastore.db";

#[derive(Debug)]
pub(super) struct Sqlite {
    link: Mutex<Link>,
    /// For reads while `link` is taken, so that they wait for no commit. It is opened when that first happens.
    spare: Mutex<Option<Link>>,
    path: PathBuf,
    clock: Arc<dyn Clock>,
    _turn: Option<std::fs::File>,
}

#[derive(Debug)]
struct Link {
    connection: rusqlite::Connection,
    path: PathBuf,
    syncs: bool,
}

impl Sqlite {
    pub fn open(dir: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let path = dir.join(FILE);
        if LocalStorage.status(&path)?.is_none() {
            LocalStorage.create_dir_durably(dir)?;
        }
        let turn = super::machines::take_turn(dir)?;
        let mut link = Link::connect(path.clone())?;
        if link.version()? != migrations::CURRENT as i64 {
            link.transact(Access::Durable, |link| {
                let script = migrations::for_sqlite(link.version()?)?;
                link.script(&format!("{script}\nPRAGMA user_version = {}", migrations::CURRENT))
            })?;
            LocalStorage.sync_dir(dir)?;
        }
        Ok(Self { link: Mutex::new(link), spare: Mutex::default(), path, clock, _turn: turn })
    }
}

impl Backend for Sqlite {
    fn transact(&self, access: Access, body: &mut Body<'_>) -> Result<()> {
        let mut run =
            |link: &mut Link| link.transact(access, |link| body(&mut Open { link, now: self.clock.now() }));
        match self.link.try_lock() {
            Some(mut link) => run(&mut link)?,
            None if access == Access::Read => match &mut *self.spare.lock() {
                Some(spare) => run(spare)?,
                none => run(none.insert(Link::connect(self.path.clone())?))?,
            },
            None => run(&mut self.link.lock())?,
        }
        if access == Access::Reserve {
            // SQLite would keep every other writer out while it synced. It has no lock on this file that closing it
            // could drop, and a checkpoint that comes between syncs what it moves.
            LocalStorage.sync_file(&self.path.with_extension("db-wal"))?;
        }
        Ok(())
    }

    fn copy_to(&self, dir: &Path) -> Result<()> {
        LocalStorage.create_dir_durably(dir)?;
        let (link, copy) = (self.link.lock(), dir.join(FILE));
        let copied = link.connection.execute("VACUUM INTO ?1", [copy.to_string_lossy()]);
        copied.map(drop).map_err(|source| link.error(source))
    }

    fn scrub(&self) -> Result<()> {
        let link = self.link.lock();
        // Each page is written afresh, by way of the log, which is then emptied.
        link.script("VACUUM")?;
        let is_busy = || link.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        // Another process's checkpoint turns this one away without waiting.
        while is_busy().map_err(|source| link.error(source))? {
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

impl Link {
    fn connect(path: PathBuf) -> Result<Self> {
        busy::expect_waits_for(&path);
        let connect = || {
            let mut connection = rusqlite::Connection::open(&path)?;
            connection.busy_handler(Some(busy::wait))?;
            connection.set_prepared_statement_cache_capacity(256);
            // A checkpoint at exit would cost every command two syncs. A short log keeps opening cheap.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON;
                 PRAGMA wal_autocheckpoint = 256",
            )?;
            Ok::<_, rusqlite::Error>(connection)
        };
        let mut attempt = 0;
        let connection = loop {
            match connect() {
                // Processes that race to switch a new file to WAL are refused without the busy handler.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && attempt < 5000
                        && busy::wait(attempt) =>
                {
                    attempt += 1;
                }
                result => break result.map_err(|source| Error::Sqlite { path: path.clone(), source })?,
            }
        };
        Ok(Self { connection, path, syncs: false })
    }

    fn error(&self, source: rusqlite::Error) -> Error {
        Error::Sqlite { path: self.path.clone(), source }
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|source| self.error(source))
    }

    fn version(&self) -> Result<i64> {
        let version = self.connection.pragma_query_value(None, "user_version", |row| row.get(0));
        version.map_err(|source| self.error(source))
    }

    fn transact(&mut self, access: Access, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        // A body that panicked has left its transaction open.
        self.roll_back();
        busy::expect_waits_for(&self.path);
        let syncs = access == Access::Durable;
        if access != Access::Read && syncs != self.syncs {
            self.script(if syncs { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" })?;
            self.syncs = syncs;
        }
        self.query(if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, &[])?;
        let result = body(self).and_then(|()| match self.query("COMMIT", &[]) {
            // A commit whose sync failed may be in the log all the same.
            Err(Error::Sqlite { path, source })
                if syncs && source.sqlite_error_code() != Some(ErrorCode::DiskFull) =>
            {
                Err(Error::OutcomeUnknown(Box::new(Error::Sqlite { path, source })))
            }
            other => other.map(drop),
        });
        self.roll_back();
        result
    }

    fn roll_back(&self) {
        if !self.connection.is_autocommit() {
            // If this fails, so does the next `BEGIN`, which reports it.
            self.script("ROLLBACK").ok();
        }
    }
}

impl ToSql for Value {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Null | Self::Now | Self::Computed(_) | Self::Texts(_) => Null.to_sql(slot),
            Self::Int(n) => n.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
            Self::Blob(bytes) => bytes.to_sql(slot),
        }
    }
}

/// An open transaction.
struct Open<'a> {
    link: &'a mut Link,
    now: Millis,
}

impl Connection for Open<'_> {
    fn send(&mut self, Request { sql, mut params, wanted }: Request) -> Result<()> {
        let mut sql = Cow::Borrowed(sql);
        for param in &mut params {
            match param {
                Value::Now => *param = Value::Int(self.now.0),
                Value::Computed(query) => {
                    *param = self.link.query(query, &[])?.concat().pop().unwrap_or(Value::Null)
                }
                Value::Texts(texts) => {
                    *param = Value::Text(serde_json::to_string(texts)?);
                    sql = sql.replace("= ANY((", "IN (SELECT value FROM json_each(").into();
                }
                _ => {}
            }
        }
        let rows = self.link.query(&sql, &params)?;
        match wanted {
            Wanted::Rows(answer) | Wanted::Outcome(answer) => answer.set(rows),
            Wanted::SomeRow if rows.is_empty() => return Err(Error::Overtaken),
            Wanted::SomeRow | Wanted::Nothing => {}
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn now(&self) -> Millis {
        self.now
    }
}

impl Link {
    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
        let value = |row: &rusqlite::Row<'_>, column| {
            Ok(match row.get_ref(column)? {
                ValueRef::Null | ValueRef::Real(_) => Value::Null,
                ValueRef::Integer(n) => Value::Int(n),
                ValueRef::Text(_) => Value::Text(row.get(column)?),
                ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
            })
        };
        let rows = self.connection.prepare_cached(sql).and_then(|mut statement| {
            let width = statement.column_count();
            let row = |row: &rusqlite::Row<'_>| (0..width).map(|column| value(row, column)).collect();
            statement.query_map(rusqlite::params_from_iter(params), row)?.collect()
        });
        rows.map_err(|source| self.error(source))
    }
}
