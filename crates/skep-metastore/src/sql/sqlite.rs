//! The embedded backend: SQLite with a write-ahead log.
//!
//! The log is synced only by a durable transaction, which makes all before it durable too. What a power
//! failure can lose is then locks and heartbeats of processes that it also killed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{ErrorCode, ToSql};
use skep_core::Clock;
use skep_core::storage::{LocalStorage, Storage};

use super::driver::{Access, Backend, Body, Connection, Value};
use super::migrations;
use crate::{Error, Result};

pub(super) const FILE: &str = "metastore.db";

#[derive(Debug)]
pub(super) struct Sqlite {
    link: Mutex<Link>,
    clock: Arc<dyn Clock>,
    _turn: Option<std::fs::File>,
}

#[derive(Debug)]
struct Link {
    connection: rusqlite::Connection,
    path: PathBuf,
    syncs: bool,
}

/// Waits for another process's transaction, for about five minutes in all. SQLite's own handler backs off
/// to 100 ms, which is hundreds of our transactions.
fn wait_while_busy(attempt: i32) -> bool {
    thread::sleep(Duration::from_micros(50 << attempt.clamp(0, 5)));
    attempt < 200_000
}

impl Sqlite {
    pub fn open(dir: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let path = dir.join(FILE);
        if LocalStorage.status(&path)?.is_none() {
            LocalStorage.create_dir_durably(dir)?;
        }
        let turn = super::machines::take_turn(dir)?;
        let connect = || {
            let mut connection = rusqlite::Connection::open(&path)?;
            connection.busy_handler(Some(wait_while_busy))?;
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
                        && wait_while_busy(attempt) =>
                {
                    attempt += 1;
                }
                result => break result.map_err(|source| Error::Sqlite { path: path.clone(), source })?,
            }
        };
        let mut link = Link { connection, path, syncs: false };
        if link.version()? != migrations::CURRENT as i64 {
            link.transact(Access::Durable, |link| {
                let script = migrations::for_sqlite(link.version()?)?;
                link.script(&format!("{script}\nPRAGMA user_version = {}", migrations::CURRENT))
            })?;
            LocalStorage.sync_dir(dir)?;
        }
        Ok(Self { link: Mutex::new(link), clock, _turn: turn })
    }
}

impl Backend for Sqlite {
    fn transact(&self, access: Access, body: &mut Body<'_>) -> Result<()> {
        self.link.lock().transact(access, |link| body(link, self.clock.now()))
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
            Self::Null => Null.to_sql(slot),
            Self::Int(n) => n.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
            Self::Blob(bytes) => bytes.to_sql(slot),
        }
    }
}

impl Connection for Link {
    fn query(&mut self, sql: &'static str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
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
