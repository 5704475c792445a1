//! `${name}` in a statement's text. Matches Hive's `VariableSubstitution`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use skep_core::Settings;

use crate::{Error, Result};

const MAX_DEPTH: usize = 40;
const MAX_USES: usize = 20_000;
const MAX_GROWTH: usize = 64 << 20;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}$ ]+)\}").expect("the pattern is valid"));

/// A session's `hivevar:` and `system:` variables, by their full names.
#[derive(Debug, Default)]
pub(crate) struct Variables {
    pub values: BTreeMap<String, String>,
    /// Whether the session's user is on another machine, and so has no `env:` variables.
    pub remote: bool,
}

impl Variables {
    /// The value of `name`, which may have a namespace.
    pub fn get(&self, name: &str, settings: &Settings) -> Option<String> {
        match name.split_once(':') {
            Some(("hiveconf", key)) => settings.for_statement(key).map(str::to_owned),
            Some(("env", key)) => std::env::var(key).ok().filter(|_| !self.remote),
            Some(("hivevar" | "system", _)) => self.values.get(name).cloned(),
            _ => self
                .values
                .get(&format!("hivevar:{name}"))
                .cloned()
                .or_else(|| settings.for_statement(name).map(str::to_owned)),
        }
    }

    /// `text` with every variable replaced. One that is not set stays as it is.
    pub fn substitute<'a>(&self, text: &'a str, settings: &Settings) -> Result<Cow<'a, str>> {
        let (limit, mut text) = (text.len() + MAX_GROWTH, Cow::Borrowed(text));
        if !settings.variable_substitute || !text.contains("${") {
            return Ok(text);
        }
        let mut uses = 0;
        'passes: for _ in 0..MAX_DEPTH {
            let (mut next, mut copied) = (String::new(), 0);
            for found in REFERENCE.find_iter(&text) {
                let Some(value) = self.get(&text[found.start() + 2..found.end() - 1], settings) else {
                    continue;
                };
                next.extend([&text[copied..found.start()], &value]);
                (copied, uses) = (found.end(), uses + 1);
                if uses > MAX_USES || next.len() > limit {
                    break 'passes;
                }
            }
            if copied == 0 {
                return Ok(text);
            }
            text = Cow::Owned(next + &text[copied..]);
        }
        Err(Error::VariableLimit { depth: MAX_DEPTH, uses: MAX_USES, bytes: MAX_GROWTH })
    }
}

/// Fails if a variable is left in any of `parts`. Hive would take it as plain text.
pub(crate) fn require_none_left<'a>(
    parts: impl IntoIterator<Item = &'a str>,
    settings: &Settings,
) -> Result<()> {
    let mut parts = parts.into_iter().filter(|_| settings.variable_substitute);
    let Some(name) = parts.find_map(|part| REFERENCE.captures(part)?.get(1)) else { return Ok(()) };
    let name = name.as_str();
    let (namespace, key) = name.split_once(':').unwrap_or_default();
    if settings.is_sealed(name) || (namespace == "hiveconf" && settings.is_sealed(key)) {
        return Err(Error::SecretVariable(name.to_owned()));
    }
    let advice = match namespace {
        "hiveconf" => format!("give it with --hiveconf {key}=… or SET {key}=…"),
        "env" => format!("export {key} before a local skep starts"),
        "system" => format!("give it with SET {name}=…"),
        "hivevar" => format!("give it with --hivevar {key}=… or SET {name}=…"),
        _ => format!("give it with --hivevar {name}=… or SET hivevar:{name}=…"),
    };
    Err(Error::UnsetVariable { name: name.to_owned(), advice })
}
