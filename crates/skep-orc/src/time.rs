//! What ORC counts time from.
//!
//! A timestamp is stored as seconds since 2015-01-01 00:00:00 in the writer's zone. Reading adds that
//! instant, then the zone's offset at the result, to recover what the writer's wall clock showed.

use skep_values::JavaZone;

/// 2015-01-01 00:00:00 in seconds since 1970.
pub const ORC_EPOCH: i64 = 1_420_070_400;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The instant that a stripe written in `zone` counts its seconds from.
pub fn epoch(zone: JavaZone) -> i64 {
    ORC_EPOCH - zone.offset_at(ORC_EPOCH - zone.offset_at(ORC_EPOCH))
}
