//! Paths on remote stores.
//!
//! A remote path is a `Path` that holds its URL as written, such as `s3a://bucket/t/delta_1_1`, so it is shown,
//! stored and given to Hive as it is. `join`, `parent` and `file_name` work on it. What does not is here:
//! `std` takes it for a relative path, and collecting its components loses the `//`. As in Hadoop, `%` and `?`
//! in it are ordinary characters.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use super::{Result, StorageError};

/// The parts of a remote path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url<'a> {
    /// What precedes `://`.
    pub scheme: &'a str,
    /// The bucket or the NameNode. Empty for Hadoop's default file system.
    pub authority: &'a str,
    /// The rest, with `.` and `..` resolved and no slash at either end.
    pub key: String,
}

impl<'a> Url<'a> {
    /// The parts of `path`, unless it is local.
    pub fn of(path: &'a Path) -> Option<Self> {
        if path.has_root() {
            return None;
        }
        let (scheme, rest) = path.to_str()?.split_once("://")?;
        if scheme.is_empty() || !scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return None;
        }
        let (authority, rest) = rest.split_once('/').unwrap_or((rest, ""));
        let mut names = Vec::new();
        for name in rest.split('/') {
            match name {
                "" | "." => {}
                ".." => _ = names.pop(),
                name => names.push(name),
            }
        }
        Some(Self { scheme, authority, key: names.join("/") })
    }

    /// The scheme and authority, with S3's schemes under one name.
    pub fn store(&self) -> (&'a str, &'a str) {
        (if matches!(self.scheme, "s3" | "s3n") { "s3a" } else { self.scheme }, self.authority)
    }
}

impl fmt::Display for Url<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.key.is_empty() && !self.authority.is_empty() { "" } else { "/" };
        write!(f, "{}://{}{slash}{}", self.scheme, self.authority, self.key)
    }
}

/// Whether `path` is a URL.
pub fn is_remote(path: &Path) -> bool {
    Url::of(path).is_some()
}

/// Whether `path` is on a store that has no directories, and that renames by copying.
pub fn is_object(path: &Path) -> bool {
    Url::of(path).is_some_and(|url| url.store().0 == "s3a")
}

/// Whether both paths are local, or in one bucket, or on one HDFS.
pub fn same_store(a: &Path, b: &Path) -> bool {
    Url::of(a).map(|url| url.store()) == Url::of(b).map(|url| url.store())
}

/// Where `path` leads from `base`, with no `.` and no slash at the end. An absolute path or a URL ignores `base`.
pub fn locate(base: &Path, path: &Path) -> PathBuf {
    let joined = if is_remote(path) { path.to_owned() } else { base.join(path) };
    Url::of(&joined).map_or_else(|| joined.components().collect(), |url| url.to_string().into())
}

/// A user's `path`, made independent of the working directory. A URL that holds a password is refused.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let Some(url) = Url::of(path) else {
        return std::path::absolute(path).map_err(StorageError::of("find", path));
    };
    // A secret key may hold a slash, and so reach beyond the authority.
    let has_login = url.authority.contains('@') || (is_object(path) && url.authority.contains(':'));
    let reason = if !matches!(url.store().0, "s3a" | "hdfs") {
        "Skep works on local paths, s3a://, s3:// and hdfs://"
    } else if has_login {
        "a URL may not hold a user, a key or a bucket's port; those are settings"
    } else {
        return Ok(url.to_string().into());
    };
    // A metastore's URL that is given as a path may have its password among its options.
    let may_hold_password = has_login || path.to_string_lossy().contains(['@', '?']);
    let shown = if may_hold_password { format!("{}://…", url.scheme).into() } else { path.to_owned() };
    Err(StorageError::of("use", &shown)(io::Error::new(io::ErrorKind::InvalidInput, reason)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::{Fenced, LocalStorage, Storage};
    use super::*;

    #[test]
    fn urls_keep_their_form() {
        for (base, path, expected) in [
            ("/w", "t/./p=1/", "/w/t/p=1"),
            ("/w", "s3a://b/t//p=%2F/", "s3a://b/t/p=%2F"),
            ("s3://b/w", ".", "s3://b/w"),
            ("s3a://b/w", "/local", "/local"),
            ("s3a://b/w", "../../../c", "s3a://b/c"),
            ("hdfs:///", "t", "hdfs:///t"),
        ] {
            assert_eq!(locate(base.as_ref(), path.as_ref()).to_str(), Some(expected));
        }
    }

    #[test]
    fn a_key_in_a_url_is_refused_and_not_shown() {
        let message = absolute("s3a://id:hun/ter2@b/t".as_ref()).unwrap_err().to_string();
        assert!(message.contains("may not hold") && !message.contains("hun"), "{message}");
    }

    #[test]
    fn a_fence_holds_for_urls() {
        let fence = Fenced::new(Arc::new(LocalStorage), &["s3a://b/w".into(), "hdfs:///data".into()], &[]);
        for inside in ["s3a://b/w/t", "s3://b/w", "hdfs:///data/t"] {
            fence.permit(inside.as_ref()).unwrap();
        }
        for outside in ["s3a://b/w2", "s3a://b/w/../x", "s3a://c/../b/w", "hdfs://data/t", "s3a:/b/w/t"] {
            assert!(fence.permit(outside.as_ref()).is_err(), "{outside}");
        }
    }
}
