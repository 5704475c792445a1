//! Skep's errors as the exceptions of `skep.errors`.

use pyo3::prelude::*;
use skep::ErrorKind;

/// A failure that can be made and passed on without the GIL.
#[derive(Clone)]
pub struct Failure {
    class: &'static str,
    pub message: String,
}

impl Failure {
    /// A call that makes no sense as things stand.
    pub fn misuse(message: impl Into<String>) -> Self {
        Self { class: "ProgrammingError", message: message.into() }
    }

    /// A value that Python or Skep cannot hold.
    pub fn data(message: impl ToString) -> Self {
        Self { class: "DataError", message: message.to_string() }
    }
}

impl From<skep::Error> for Failure {
    fn from(error: skep::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Syntax | ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::AlreadyExists => {
                "ProgrammingError"
            }
            ErrorKind::Data => "DataError",
            ErrorKind::Constraint => "IntegrityError",
            ErrorKind::Conflict => "ConflictError",
            ErrorKind::OutcomeUnknown => "OutcomeUnknownError",
            _ => "OperationalError",
        };
        Self { class, message: error.to_string() }
    }
}

impl From<Failure> for PyErr {
    fn from(Failure { class, message }: Failure) -> Self {
        Python::attach(|py| {
            let exception =
                py.import("skep.errors").and_then(|errors| errors.getattr(class)?.call1((message,)));
            exception.map_or_else(|error| error, PyErr::from_value)
        })
    }
}
