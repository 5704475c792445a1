//! The library's one error.

use std::fmt;

pub use skep_session::ErrorKind;

/// The result of a call on Skep.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its message names the cause, and its [`kind`](Self::kind) says what to do about it.
#[derive(Debug)]
pub struct Error(Box<skep_session::Error>);

impl Error {
    pub(crate) fn new(cause: impl Into<skep_session::Error>) -> Self {
        Self(Box::new(cause.into()))
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
