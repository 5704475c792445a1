//! Time zones and calendars as Java applies them to ORC's dates and timestamps.
//!
//! A timestamp is stored as seconds since 2015-01-01 00:00:00 in the writer's zone. Reading adds that
//! instant, then the zone's offset at the result, to recover what the writer's wall clock showed.

use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use chrono_tz::{OffsetComponents, Tz};

/// 2015-01-01 00:00:00 in seconds since 1970.
pub const ORC_EPOCH: i64 = 1_420_070_400;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;
/// 1582-10-15, before which the hybrid calendar is Julian.
pub const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// Java's zone tables start here; before it, they give the zone's present standard offset.
const YEAR_1900: i64 = -2_208_988_800;
/// chrono-tz's tables stop a little after this, whereas Java applies the last rule for ever.
const YEAR_2096: i64 = 3_976_214_400;

/// The time zone that a stripe was written in.
#[derive(Clone, Copy, Debug)]
pub enum Zone {
    /// Seconds east of Greenwich.
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// The zone with this Java id. A stripe that names none is taken to be in UTC.
    pub fn parse(id: &str) -> Option<Self> {
        let name = match id {
            "" | "UTC" | "GMT" | "Etc/UTC" => return Some(Self::UTC),
            "PST" => "America/Los_Angeles",
            "CST" => "America/Chicago",
            "IST" => "Asia/Kolkata",
            "CTT" => "Asia/Shanghai",
            "JST" => "Asia/Tokyo",
            name => name,
        };
        let custom = || name.strip_prefix("GMT")?.parse::<chrono::FixedOffset>().ok();
        name.parse().map(Self::Named).ok().or_else(|| Some(Self::Fixed(custom()?.local_minus_utc().into())))
    }

    /// The instant that stored seconds count from.
    pub fn epoch(self) -> i64 {
        ORC_EPOCH - self.offset_at(ORC_EPOCH - self.offset_at(ORC_EPOCH))
    }

    /// Seconds to add to `instant` to get the wall clock.
    pub fn offset_at(self, instant: i64) -> i64 {
        let zone = match self {
            Self::Fixed(offset) => return offset,
            Self::Named(zone) => zone,
        };
        let at = |instant| {
            zone.offset_from_utc_datetime(
                &DateTime::from_timestamp(instant, 0).unwrap_or_default().naive_utc(),
            )
        };
        match instant {
            ..YEAR_1900 => at(YEAR_2096).base_utc_offset().num_seconds(),
            YEAR_1900..YEAR_2096 => at(instant).fix().local_minus_utc().into(),
            _ => at(in_like_year(instant).unwrap_or(YEAR_2096)).fix().local_minus_utc().into(),
        }
    }
}

/// The same date and time in a year that the tables cover and in which it falls on the same weekday.
fn in_like_year(instant: i64) -> Option<i64> {
    let time = DateTime::from_timestamp(instant, 0)?;
    let mut candidates = (2068..2096).filter_map(|year| time.with_year(year));
    candidates.find(|like| like.weekday() == time.weekday()).map(|like| like.timestamp())
}

/// The proleptic Gregorian day that bears the same year, month and day as `day` does in the hybrid calendar.
pub fn hybrid_to_proleptic(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Counting years from 1 March puts each leap day last, so the day of the year means the same in both.
    const JULIAN_MARCH_OF_YEAR_0: i64 = -719_470;
    let elapsed = day - JULIAN_MARCH_OF_YEAR_0;
    let year = (4 * elapsed + 3).div_euclid(1461);
    let day_of_year = elapsed - (1461 * year).div_euclid(4);
    let march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    march.map_or(day, |march| i64::from(march.to_epoch_days()) + day_of_year)
}

/// [`hybrid_to_proleptic`] for seconds since 1970.
pub fn hybrid_seconds_to_proleptic(seconds: i64) -> i64 {
    let day = seconds.div_euclid(SECONDS_PER_DAY);
    seconds.saturating_add((hybrid_to_proleptic(day) - day) * SECONDS_PER_DAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(year: i32, month: u32, day: u32) -> i64 {
        NaiveDate::from_ymd_opt(year, month, day).unwrap().to_epoch_days().into()
    }

    #[test]
    fn julian_days_keep_their_names() {
        assert_eq!(hybrid_to_proleptic(FIRST_GREGORIAN_DAY), day(1582, 10, 15));
        assert_eq!(hybrid_to_proleptic(FIRST_GREGORIAN_DAY - 1), day(1582, 10, 4));
        assert_eq!(hybrid_to_proleptic(-719_164), day(1, 1, 1));
        assert_eq!(hybrid_to_proleptic(day(1000, 1, 6)), day(1000, 1, 1));
    }

    #[test]
    fn zones_follow_java_outside_their_tables() {
        let pacific = Zone::parse("US/Pacific").unwrap();
        let hours = |year, month| pacific.offset_at(day(year, month, 1) * SECONDS_PER_DAY) as f64 / 3600.0;
        assert_eq!(
            [hours(1800, 7), hours(2020, 7), hours(9999, 7), hours(9999, 12)],
            [-8.0, -7.0, -7.0, -8.0]
        );
        assert_eq!(Zone::parse("GMT+05:30").unwrap().offset_at(0), 19_800);
        assert!(Zone::parse("Mars/Olympus").is_none());
    }
}
