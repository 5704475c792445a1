//! The native half of the Python package: the `skep` crate's types, as `skep._native`.
//!
//! The DB-API itself is Python, in `python/skep`, which also sees to it that one thread at a time calls an
//! object here. Invariant: nothing here waits or computes while it holds the GIL.

mod capsules;
mod connection;
mod errors;
mod fork;
mod parameters;
mod rows;
mod values;
mod waiting;
mod writer;

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs the `skep` command, and gives its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    fork::require_parent()?;
    let status = py.detach(|| skep_cli::main(arguments));
    Ok((0..=u8::MAX).find(|code| ExitCode::from(*code) == status).unwrap_or(1))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<writer::Writer>()?;
    module.add_function(wrap_pyfunction!(rows::scan, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
