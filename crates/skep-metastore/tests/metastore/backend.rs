//! A fresh metastore for each test: SQLite, or a new database on the server at `SKEP_TEST_POSTGRES`.
//! The crates above this one share this file.

use std::path::Path;
use std::sync::Arc;

use skep_core::Clock;
use skep_metastore::{SqlMetastore, background};

/// The value of a variable that a test cannot run without.
pub fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("this test needs {variable} to be set"))
}

pub fn execute(url: &str, sql: &str) {
    let (url, sql) = (url.to_owned(), sql.to_owned());
    let outcome = background::wait(async move {
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute(&sql).await
    });
    outcome.unwrap();
}

/// A database that lasts as long as this value.
pub struct Postgres {
    pub url: String,
    name: String,
}

impl Postgres {
    pub fn create() -> Self {
        let (server, name) = (required("SKEP_TEST_POSTGRES"), format!("skep_{:x}", skep_core::nonce()));
        execute(&server, &format!("CREATE DATABASE {name}"));
        Self { url: format!("{server}{}dbname={name}", if server.contains('?') { '&' } else { '?' }), name }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        execute(&required("SKEP_TEST_POSTGRES"), &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

pub struct Backend(pub Option<Postgres>);

impl Backend {
    pub fn from_environment() -> Self {
        Self(std::env::var_os("SKEP_TEST_POSTGRES").map(|_| Postgres::create()))
    }

    /// Opens the metastore as one more process would.
    pub fn open(&self, warehouse: &Path, clock: Arc<dyn Clock>) -> SqlMetastore {
        match &self.0 {
            Some(postgres) => SqlMetastore::open_postgres(&postgres.url, Some(clock)).unwrap(),
            None => SqlMetastore::open_embedded(warehouse, clock).unwrap(),
        }
    }
}
