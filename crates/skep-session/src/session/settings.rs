//! `SET` and `RESET`.

use skep_core::Settings;
use skep_exec::runner;

use super::Session;
use crate::{Error, Result, Rows};

/// Whether Skep itself reads the value that `SET key=…` gives, as it does not a variable's or a tuning setting's.
pub(super) fn is_acted_on(key: &str) -> bool {
    let key = key.trim_start_matches("hiveconf:");
    Settings::is_known(key) || key.starts_with("fs.s3a.") || key.contains("compress")
}

/// Whether `key` says where S3's data is, who reads it, or how it is protected.
fn decides_s3_access(key: &str) -> bool {
    let words =
        ["endpoint", "region", "key", "token", "credential", "role", "encryption", "ssl", "style", "acl"];
    key.starts_with("fs.s3a.") && words.iter().any(|word| key.contains(word))
}

impl Session {
    /// `SET key=value`. A key that starts with `hivevar:` is a variable.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let key = match key.split_once(':') {
            Some(("hivevar" | "system", _)) => {
                self.variables.values.insert(key.to_owned(), value.to_owned());
                return Ok(());
            }
            Some(("env", _)) => return Err(Error::Unsupported("setting env: variables".into())),
            Some(("hiveconf" | "metaconf", key)) => key,
            _ => key,
        };
        let mut settings = self.settings.clone();
        if let Some(warning) = settings.set(key, value)? {
            self.control.warn(warning.to_string());
        }
        // Comparing with a sealed secret would let a client guess it.
        if decides_s3_access(key) && self.settings.for_statement(key) != Some(value.trim()) {
            let change = format!("changing {key} in a session; give it with --hiveconf or --config");
            return Err(Error::Unsupported(change));
        }
        runner::zone(&settings)?;
        self.require_allowed(&settings)?;
        self.settings = settings;
        Ok(())
    }

    pub(super) fn set_statement(&mut self, key: Option<&str>, value: Option<&str>) -> Result<Rows> {
        let lines = match (key, value) {
            (Some(key), Some(value)) => return self.set(key, value).map(|()| Rows::none()),
            (None | Some("-v"), _) => {
                let variables =
                    self.variables.values.iter().map(|(key, value)| (key.as_str(), value.as_str()));
                self.settings
                    .all()
                    .into_iter()
                    .chain(variables)
                    .map(|(key, value)| format!("{key}={value}"))
                    .collect()
            }
            (Some(key), None) => {
                let value = self
                    .settings
                    .get(key.trim_start_matches("hiveconf:"))
                    .map(str::to_owned)
                    .or_else(|| self.variables.get(key, &self.settings));
                vec![value.map_or_else(|| format!("{key} is undefined"), |value| format!("{key}={value}"))]
            }
        };
        Rows::of_text(["set"], lines.into_iter().map(|line| [line]))
    }

    /// Gives `keys`, or with none every setting, the values that the session began with.
    pub(super) fn reset(&mut self, keys: &[String]) {
        let initial = self.initial_settings();
        if keys.is_empty() {
            self.settings = initial;
        } else {
            keys.iter().for_each(|key| self.settings.copy_from(&initial, key));
        }
    }

    /// The warehouse's settings. To a remote user, none of their secrets is their own.
    pub(super) fn initial_settings(&self) -> Settings {
        let mut settings = self.warehouse.settings().clone();
        if self.variables.remote {
            settings.seal_secrets();
        }
        settings
    }
}
