//! `cargo xtask interop`: the suites, and what they share.

use anyhow::{Result, ensure};

use crate::cache::{checkout, with_scratch};
use crate::hive::Hive;
use crate::record::{self, Mode};
use crate::sql::data_files;

#[derive(clap::Args)]
pub struct Options {}

pub fn run(_: &Options) -> Result<()> {
    let scripts = checkout().join("crates/skep/tests/scripts/hive");
    let files: Vec<_> = data_files(&scripts)?.iter().map(|file| scripts.join(file)).collect();
    ensure!(!files.is_empty(), "{} has no scripts", scripts.display());
    with_scratch(|dir| record::play(&mut Hive::start(dir, &[])?, &files, Mode::Check))
}
