//! `skep compact`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use skep_compactor::JobState;

use crate::args::Common;
use crate::failure::{Failure, Result};
use crate::{interrupt, messages};

pub fn once(common: &Common, table: Option<&str>) -> Result<()> {
    let (warehouse, cancelled) = (common.open_existing()?, Arc::new(AtomicBool::new(false)));
    let flag = cancelled.clone();
    interrupt::on_signal(move || flag.store(true, Relaxed))?;
    let table = table.map(skep_core::TableName::parse);
    let report = warehouse
        .compactor()
        .pass(table.as_ref(), warehouse.settings(), &cancelled)
        .map_err(skep_session::Error::from)?;
    for job in &report.jobs {
        let what =
            format!("{} compaction {} of {} {}", job.request.kind, job.id, job.table, job.request.partition);
        let why = job.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        match job.state {
            JobState::Failed => messages::fail(format_args!("{}{why}", what.trim_end())),
            state => messages::say(format_args!("{}: {state}{why}", what.trim_end())),
        }
    }
    if report.removed + report.aborted > 0 {
        messages::say(format_args!(
            "removed {} directories and files; aborted {} dead transactions",
            report.removed, report.aborted
        ));
    }
    report.errors.iter().for_each(messages::fail);
    match report.errors.is_empty() && report.jobs.iter().all(|job| job.state != JobState::Failed) {
        _ if cancelled.load(Relaxed) => Err(Failure::Interrupted),
        true => Ok(()),
        false => Err(Failure::Reported),
    }
}
