//! Runs those of the workspace's own tests that need a server.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::process::cargo;

/// The tests that take their metastore from `SKEP_TEST_POSTGRES` and their storage from `SKEP_TEST_STORE`.
pub const SQL_SWEEP: &[&str] = &["--test", "skep", "--", "sweep::"];
pub const VERSIONS: &[&str] = &["--test", "skep", "--", "versions::"];

/// `cargo test` on the whole workspace, with `arguments`. Fails if a test does, or if none ran.
pub fn cargo_test(arguments: &[&str], environment: &[(&str, String)]) -> Result<()> {
    let mut command = cargo();
    command
        .args(["test", "--quiet", "--workspace", "--features=cluster"])
        .args(arguments)
        .envs(environment.iter().cloned());
    let (mut child, mut passed) = (command.stdout(Stdio::piped()).spawn()?, 0);
    for line in BufReader::new(child.stdout.take().expect("standard output is piped")).lines() {
        let line = line?;
        let count = line
            .strip_prefix("test result: ok. ")
            .and_then(|rest| rest.split(' ').next()?.parse::<u32>().ok());
        passed += count.unwrap_or(0);
        if count != Some(0) && !["", "running 0 tests"].contains(&line.as_str()) {
            println!("{line}");
        }
    }
    ensure!(child.wait()?.success(), "cargo test failed");
    ensure!(passed > 0, "no test ran");
    Ok(())
}
