//! When a partition is due for compaction. Matches Hive's `CompactorUtil.determineCompactionType`.

use skep_core::{Millis, Settings, WriteId};
use skep_metastore::{CompactionKind, Job, JobState, Retention};

/// What the initiator has measured of a partition.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape {
    /// Live deltas and delete deltas.
    pub deltas: usize,
    pub delta_bytes: u64,
    /// Bytes in the base, or else in the original files. Zero if there is neither.
    pub base_bytes: u64,
    /// The deltas' events over the base's rows, where that is known and is to be heeded.
    pub row_ratio: Option<f64>,
    /// Aborted write ids that have directories here.
    pub aborted: usize,
}

/// The compaction that a partition of this shape calls for.
///
/// A one-row file is nearly all footer, so by bytes alone every insert into a small table would rewrite it.
/// A check after each commit therefore gives a row ratio, which must pass the threshold too.
pub(crate) fn due(shape: &Shape, settings: &Settings, major_is_queued: bool) -> Option<CompactionKind> {
    let threshold = settings.delta_pct_threshold;
    let many = shape.deltas > settings.delta_num_threshold;
    let heavy = shape.base_bytes > 0
        && shape.delta_bytes as f64 > shape.base_bytes as f64 * threshold
        && (many || shape.row_ratio.is_none_or(|ratio| ratio > threshold));
    let major = heavy || (many && shape.base_bytes == 0) || shape.aborted > settings.aborted_txn_threshold;
    // A major job may stay queued for want of a server, and must not let deltas pile up meanwhile.
    if major && !major_is_queued {
        Some(CompactionKind::Major)
    } else {
        many.then_some(CompactionKind::Minor)
    }
}

/// Deltas up to this size are always worth merging with newer ones.
const SMALL_DELTA: u64 = 1 << 20;

/// The first write id and the bytes of the newest `deltas` that are cheap to merge, if there are several.
/// `deltas` are first write ids with sizes, oldest first.
///
/// A delta is taken only once the newer ones come to half its size, so each row is rewritten a logarithmic
/// number of times.
pub(crate) fn small_tail(deltas: &[(WriteId, u64)], limit: u64) -> Option<(WriteId, u64)> {
    let mut total = 0;
    let take = |&(first, bytes): &(WriteId, u64)| {
        let cheap = total == 0 || bytes <= SMALL_DELTA.max(2 * total);
        total += bytes;
        (cheap && total <= limit).then_some((first, total))
    };
    deltas.iter().rev().map_while(take).skip(1).last()
}

/// The latest failure, if a partition's `jobs` (oldest first) have failed too often to try again yet.
pub(crate) fn barred_by<'a>(jobs: &'a [Job], settings: &Settings, now: Millis) -> Option<&'a Job> {
    let ran =
        |job: &&Job| matches!(job.state, JobState::Failed | JobState::Succeeded | JobState::ReadyForCleaning);
    let failures: Vec<_> =
        jobs.iter().rev().filter(ran).take_while(|job| job.state == JobState::Failed).collect();
    let (latest, retry) = (*failures.first()?, settings.failed_retry_time);
    let may_retry = !retry.is_zero() && latest.ended.is_some_and(|ended| now > ended + retry);
    (failures.len() >= settings.failed_compacts_threshold && !may_retry).then_some(latest)
}

/// How much history to keep. Enough failures must stay for [`barred_by`] to count.
pub(crate) fn retention(settings: &Settings) -> Retention {
    Retention {
        succeeded: settings.history_succeeded,
        failed: settings.history_failed.max(settings.failed_compacts_threshold),
        attempted: settings.history_attempted,
    }
}
