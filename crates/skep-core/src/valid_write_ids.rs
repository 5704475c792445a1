//! Which of a table's writes a snapshot sees. Matches Hive's `ValidReaderWriteIdList`.
//!
//! `default.t:9:5:5,8:3` sees write ids up to 9, except the open 5 and 8 and the aborted 3.

use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::WriteId;

/// The write ids of one table that a snapshot sees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValidWriteIds {
    high: WriteId,
    /// Sorted. A write that committed after the snapshot counts as open.
    open: Vec<WriteId>,
    /// Sorted, disjoint ranges: aborts may be remembered for good.
    aborted: Vec<RangeInclusive<WriteId>>,
}

/// Text that is not a valid write id list.
#[derive(Debug, thiserror::Error)]
#[error("'{0}' is not a valid write id list; expected db.table:HIGH:MIN_OPEN:OPEN,…:ABORTED,…")]
pub struct ParseWriteIdsError(String);

impl ValidWriteIds {
    /// Sees every write.
    pub fn all() -> Self {
        Self::new(WriteId(i64::MAX), [], [])
    }

    /// Sees the write ids up to `high` that are neither `open` nor `aborted`.
    pub fn new(
        high: WriteId,
        open: impl IntoIterator<Item = WriteId>,
        aborted: impl IntoIterator<Item = RangeInclusive<WriteId>>,
    ) -> Self {
        let mut open: Vec<_> = open.into_iter().filter(|id| *id <= high).collect();
        open.sort_unstable();
        open.dedup();
        let mut ranges: Vec<_> = aborted.into_iter().filter(|range| *range.start() <= high).collect();
        ranges.sort_unstable_by_key(|range| *range.start());
        let mut aborted: Vec<RangeInclusive<WriteId>> = Vec::new();
        for range in ranges {
            let end = high.min(*range.end());
            match aborted.last_mut() {
                Some(last) if range.start().0 <= last.end().0.saturating_add(1) => {
                    *last = *last.start()..=end.max(*last.end());
                }
                _ => aborted.push(*range.start()..=end),
            }
        }
        let mut list = Self { high, open: Vec::new(), aborted };
        open.retain(|id| !list.is_aborted(*id));
        list.open = open;
        list
    }

    /// The highest write id that may be valid.
    pub fn high(&self) -> WriteId {
        self.high
    }

    /// The open write ids, ascending.
    pub fn open(&self) -> &[WriteId] {
        &self.open
    }

    /// The aborted write ids, ascending.
    pub fn aborted(&self) -> &[RangeInclusive<WriteId>] {
        &self.aborted
    }

    /// The lowest open write id.
    pub fn min_open(&self) -> Option<WriteId> {
        self.open.first().copied()
    }

    /// Whether the snapshot sees `id`.
    pub fn is_valid(&self, id: WriteId) -> bool {
        id <= self.high && self.open.binary_search(&id).is_err() && !self.is_aborted(id)
    }

    /// Whether `id` was aborted.
    pub fn is_aborted(&self, id: WriteId) -> bool {
        let next = self.aborted.partition_point(|range| *range.end() < id);
        self.aborted.get(next).is_some_and(|range| range.contains(&id))
    }

    /// Whether the snapshot sees at least one id from `min` to `max`.
    pub fn any_valid(&self, min: WriteId, max: WriteId) -> bool {
        let max = max.min(self.high);
        min <= max && self.count_open(min, max) + self.count_aborted(min, max) < span(min, max)
    }

    /// Whether the snapshot sees every id from `min` to `max`.
    pub fn all_valid(&self, min: WriteId, max: WriteId) -> bool {
        max <= self.high && self.count_open(min, max) + self.count_aborted(min, max) == 0
    }

    /// Whether every id from `min` to `max` was aborted.
    pub fn all_aborted(&self, min: WriteId, max: WriteId) -> bool {
        self.count_aborted(min, max) == span(min, max)
    }

    fn count_open(&self, min: WriteId, max: WriteId) -> i128 {
        self.open.iter().filter(|id| (min..=max).contains(id)).count() as i128
    }

    fn count_aborted(&self, min: WriteId, max: WriteId) -> i128 {
        let first = self.aborted.partition_point(|range| *range.end() < min);
        let overlapping = self.aborted[first..].iter().take_while(|range| *range.start() <= max);
        overlapping.map(|range| span(min.max(*range.start()), max.min(*range.end()))).sum()
    }

    /// Hive's text form, for the table named `table`.
    pub fn to_hive(&self, table: &str) -> String {
        let join =
            |ids: &mut dyn Iterator<Item = i64>| ids.map(|id| id.to_string()).collect::<Vec<_>>().join(",");
        let open = join(&mut self.open.iter().map(|id| id.0));
        let aborted = join(&mut self.aborted.iter().flat_map(|range| range.start().0..=range.end().0));
        let min_open = self.min_open().map_or(i64::MAX, |id| id.0);
        format!("{table}:{}:{min_open}:{open}:{aborted}", self.high)
    }
}

fn span(min: WriteId, max: WriteId) -> i128 {
    i128::from(max.0) - i128::from(min.0) + 1
}

impl FromStr for ValidWriteIds {
    type Err = ParseWriteIdsError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.is_empty() {
            return Ok(Self::all());
        }
        let bad = || ParseWriteIdsError(text.to_owned());
        let fields: Vec<&str> = text.split(':').collect();
        let ids = |index: usize| -> Result<Vec<WriteId>, Self::Err> {
            let list = fields.get(index).copied().unwrap_or_default();
            let ids = list.split(',').map(str::trim).filter(|id| !id.is_empty());
            ids.map(|id| id.parse().map(WriteId).map_err(|_| bad())).collect()
        };
        let (&[high], [] | [_], ..=5) = (&ids(1)?[..], &ids(2)?[..], fields.len()) else {
            return Err(bad());
        };
        Ok(Self::new(high, ids(3)?, ids(4)?.into_iter().map(|id| id..=id)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn hive_text_round_trips() {
        for text in ["default.t:9:5:5,8:3", "default.t:9:9223372036854775807::"] {
            assert_eq!(text.parse::<ValidWriteIds>().unwrap().to_hive("default.t"), text);
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in ["9", "t:x", "t:9:1:a", "t:1,2", "t:9:1:1:2:3"] {
            assert!(text.parse::<ValidWriteIds>().is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn range_questions_agree_with_single_ids(
            high in 0..20i64,
            open in prop::collection::vec(0..24i64, 0..6),
            aborted in prop::collection::vec((0..24i64, 0..4i64), 0..6),
            min in 0..24i64,
            length in 0..6i64,
        ) {
            let list = ValidWriteIds::new(
                WriteId(high),
                open.iter().map(|id| WriteId(*id)),
                aborted.iter().map(|(id, more)| WriteId(*id)..=WriteId(id + more)),
            );
            let is_aborted = |id: i64| id <= high && aborted.iter().any(|(a, more)| (*a..=a + more).contains(&id));
            let is_valid = |id: i64| id <= high && !open.contains(&id) && !is_aborted(id);
            let (ids, first, last) = (min..=min + length, WriteId(min), WriteId(min + length));
            prop_assert_eq!(list.is_valid(first), is_valid(min));
            prop_assert_eq!(list.any_valid(first, last), ids.clone().any(is_valid));
            prop_assert_eq!(list.all_valid(first, last), ids.clone().all(is_valid));
            prop_assert_eq!(list.all_aborted(first, last), ids.clone().all(is_aborted));
        }
    }
}
