//! Real Hive still gives the answers recorded in the scripts that `cargo test` plays on Skep.

use anyhow::Result;

use super::{Case, case};
use crate::cache::checkout;
use crate::record::{self, Mode};
use crate::sql::data_files;

pub fn cases() -> Result<Vec<Case>> {
    let dir = checkout().join("crates/skep/tests/scripts/hive");
    let scripts =
        data_files(&dir)?.into_iter().filter(|file| file.extension().is_some_and(|end| end == "slt"));
    let cases = scripts.map(|file| {
        let path = dir.join(&file);
        case(file.with_extension("").to_string_lossy(), |lab| record::play(lab.hive()?, &[path], Mode::Check))
    });
    Ok(cases.collect())
}
