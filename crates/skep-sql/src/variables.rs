//! `${name}` in a statement's text. Matches Hive's `VariableSubstitution`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use skep_core::Settings;

use crate::{Error, Result};

const MAX_DEPTH: usize = 40;
const MAX_GROWTH: usize = 64 << 20;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}$ ]+)\}").expect("the pattern is valid"));

/// A session's `hivevar:` and `system:` variables, by their full names.
#[derive(Debug, Default)]
pub(crate) struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// The value of `name`, which may have a namespace.
    pub fn get(&self, name: &str, settings: &Settings) -> Option<String> {
        match name.split_once(':') {
            Some(("hiveconf", key)) => settings.get(key).map(str::to_owned),
            Some(("env", key)) => std::env::var(key).ok(),
            Some(("hivevar" | "system", _)) => self.0.get(name).cloned(),
            _ => self
                .0
                .get(&format!("hivevar:{name}"))
                .cloned()
                .or_else(|| settings.get(name).map(str::to_owned)),
        }
    }

    /// `text` with every variable replaced. As in Hive, one that is not set stays as it is.
    pub fn substitute<'a>(&self, text: &'a str, settings: &Settings) -> Result<Cow<'a, str>> {
        let (limit, mut text) = (text.len() + MAX_GROWTH, Cow::Borrowed(text));
        if !settings.variable_substitute || !text.contains("${") {
            return Ok(text);
        }
        for _ in 0..MAX_DEPTH {
            let (mut length, mut replaced) = (text.len(), false);
            let next = REFERENCE.replace_all(&text, |found: &regex::Captures<'_>| {
                let value = self.get(&found[1], settings).filter(|_| length <= limit);
                (length, replaced) =
                    (length + value.as_ref().map_or(0, String::len), replaced || value.is_some());
                value.unwrap_or_else(|| found[0].to_owned())
            });
            if length > limit {
                break;
            } else if !replaced {
                return Ok(text);
            }
            text = Cow::Owned(next.into_owned());
        }
        Err(Error::VariableLimit { depth: MAX_DEPTH, bytes: MAX_GROWTH })
    }
}

/// The name of the first variable that is left in `text`.
pub(crate) fn first_unset(text: &str) -> Option<&str> {
    text.contains("${").then(|| REFERENCE.captures(text)?.get(1)).flatten().map(|name| name.as_str())
}
