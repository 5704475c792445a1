//! Opening a warehouse.

use std::path::Path;

use skep_core::Settings;
use skep_core::settings::Warning;

use crate::{Connection, Error, Result};

/// A directory of tables and its metastore. Clones share one compactor, which finishes its small jobs when
/// the last clone and connection are dropped.
#[derive(Clone, Debug)]
pub struct Warehouse(pub(crate) skep_session::Warehouse);

/// How to open a [`Warehouse`].
#[derive(Clone, Default)]
pub struct Options {
    metastore: Option<String>,
    settings: Vec<(String, String)>,
}

impl Options {
    /// Uses the metastore at a `postgres://` URL, in place of the embedded one.
    pub fn metastore(mut self, url: impl Into<String>) -> Self {
        self.metastore = Some(url.into());
        self
    }

    /// Gives every connection a setting, as `--hiveconf` does.
    pub fn setting(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }
}

/// Leaves out the metastore's URL and the settings' values, which may hold passwords.
impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let keys = Vec::from_iter(self.settings.iter().map(|(key, _)| key));
        f.debug_struct("Options").field("settings", &keys).finish_non_exhaustive()
    }
}

impl Warehouse {
    /// Opens the warehouse in `dir`, creating it if need be.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, &Options::default())
    }

    /// As [`open`](Self::open), with `options`. A misspelt setting of Skep's is an error.
    pub fn open_with(dir: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let mut settings = Settings::default();
        for (key, value) in &options.settings {
            if let Some(warning @ Warning::UnknownKey { .. }) =
                settings.set(key, value).map_err(Error::new)?
            {
                return Err(Error::new(skep_session::Error::Unsupported(format!("a setting: {warning}"))));
            }
        }
        skep_session::Warehouse::open(dir.as_ref(), options.metastore.as_deref(), settings)
            .map(Self)
            .map_err(Error::new)
    }

    /// A new connection, as the user that the process runs as.
    pub fn connect(&self) -> Connection {
        self.connect_as(&skep_txn::Engine::local_user())
    }

    /// A new connection whose tables, locks and commits bear the name `user`.
    pub fn connect_as(&self, user: &str) -> Connection {
        Connection(self.0.session(user))
    }
}
