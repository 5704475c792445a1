//! Hive's metastore, served over Thrift from Hive's own JVM, with its tables in PostgreSQL.
//!
//! Derby will not do for two clients at once. There `check_lock` locks a row and then takes a mutex of the JVM,
//! while `commit_txn` takes the mutex and then reads that row. Derby cannot see that deadlock, and each of
//! Hive's ten tries waits out its time limit.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;

use anyhow::{Context, Result};

use super::postgres::Postgres;
use crate::hive::{Hive, Tuning, schema};
use crate::process::{eventually, free_address};

/// Its database stops when this is dropped.
pub struct HiveMetastore {
    pub address: SocketAddr,
    _database: Postgres,
}

impl HiveMetastore {
    /// Starts Hive 4.1 below `dir`, with its housekeeper, initiator and cleaner, and more `settings` as for [`Hive::start_with`].
    pub fn start(dir: &Path, settings: &str) -> Result<(Self, Hive)> {
        let database = Postgres::start(&dir.join("postgres"))?;
        let connection = database.host_metastore(&schema("4.0.0", "postgres")?)?;
        let settings =
            [&connection, include_str!("../../hive/hive4-threads.properties"), settings].join("\n");
        Self::serve(database, Hive::start_with(&dir.join("hive"), Tuning::QuickStart, &settings)?)
    }

    /// Starts Hive 3.1 below `dir`.
    pub fn start_version3(dir: &Path) -> Result<(Self, Hive)> {
        let database = Postgres::start(&dir.join("postgres"))?;
        let settings = database.host_metastore(&schema("3.1.0", "postgres")?)?;
        Self::serve(database, Hive::start_version3(&dir.join("hive"), &settings)?)
    }

    fn serve(database: Postgres, mut hive: Hive) -> Result<(Self, Hive)> {
        Ok((Self { address: listen(&mut hive, &[])?, _database: database }, hive))
    }

    /// The option that names it to `skep`.
    pub fn option(&self) -> String {
        format!("--metastore=thrift://{}", self.address)
    }
}

/// Has `hive` serve its metastore on one more port, with these `settings` as `name=value`.
pub fn listen(hive: &mut Hive, settings: &[&str]) -> Result<SocketAddr> {
    let address = free_address()?;
    hive.act("metastore", [&[&*address.port().to_string()], settings].concat().join("\n"))?;
    eventually(|| TcpStream::connect(address).context("Hive's metastore does not listen"))?;
    Ok(address)
}
