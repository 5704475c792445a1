//! Which settings hold a password or another secret.

use std::fmt;

/// What is shown in a secret's place.
pub(super) const HIDDEN: &str = "(hidden)";

/// Hive's setting that lists the beginnings of further secret keys.
pub(super) const HIDDEN_LIST: &str = "hive.conf.hidden.list";

/// Words that make a key secret, wherever they stand in it.
const WORDS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "secret",
    "credential",
    "token",
    "jaas",
    "account.key",
    "pwd",
    "bindpw",
];
/// What stands before `key` in the name of a secret key.
const KEYS: &[&str] = &["access", "api", "encryption", "private", "shared", "signing", "master", "sse"];

/// A secret's true value.
#[derive(Clone, PartialEq)]
pub(super) struct Secret {
    pub value: String,
    /// Whether someone other than the session's user gave it.
    pub is_sealed: bool,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// Whether `key` is named as a secret is.
pub(super) fn is_secret_key(key: &str) -> bool {
    let key = key.to_lowercase();
    let joined = key.replace(['.', '_', '-'], "");
    WORDS.iter().any(|word| key.contains(word))
        || KEYS.iter().any(|kind| joined.contains(&format!("{kind}key")))
        || (key.starts_with("fs.") && (key.ends_with(".key") || key.contains(".sas.")))
        || key.ends_with(".pass")
}

/// Whether `value` has a secret inside, as a JDBC URL or a JVM's options may.
pub(super) fn holds_secret(value: &str) -> bool {
    let value = value.to_lowercase();
    let is_assigned = |word: &&str| value.contains(&format!("{word}="));
    let has_login =
        |authority: &str| authority.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'));
    WORDS.iter().chain(&["secret.key", "access.key", "accountkey"]).any(is_assigned)
        || value.split("://").skip(1).any(has_login)
        // Oracle's `user/password@host`.
        || (value.starts_with("jdbc:") && value.split_once('@').is_some_and(|(login, _)| login.contains('/')))
}

/// Whether `key` begins as one in `list`, the value of [`HIDDEN_LIST`], does.
pub(super) fn is_listed(key: &str, list: &str) -> bool {
    list.split(',').map(str::trim).any(|start| !start.is_empty() && key.starts_with(start))
}
