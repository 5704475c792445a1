//! Dates and timestamps as the integers that [`Value`](crate::Value) holds.

use chrono::{DateTime, LocalResult, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike};
use chrono_tz::Tz;

/// Nanoseconds in a second.
pub const SECOND: i128 = 1_000_000_000;
/// Nanoseconds in a day.
pub const DAY: i128 = 86_400 * SECOND;

/// The date `days` after 1970-01-01, unless it is hundreds of millennia away.
pub fn date(days: i32) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(days)
}

/// The wall-clock time `nanos` after 1970-01-01 00:00:00.
pub fn datetime(nanos: i128) -> Option<NaiveDateTime> {
    let seconds = i64::try_from(nanos.div_euclid(SECOND)).ok()?;
    DateTime::from_timestamp(seconds, nanos.rem_euclid(SECOND) as u32).map(|time| time.naive_utc())
}

/// Undoes [`datetime`].
pub fn nanos(time: NaiveDateTime) -> i128 {
    i128::from(time.and_utc().timestamp()) * SECOND + i128::from(time.nanosecond())
}

/// The day that a timestamp falls on.
pub fn day_of(nanos: i128) -> i32 {
    nanos.div_euclid(DAY) as i32
}

/// What clocks in `zone` show at an instant.
pub fn to_wall_clock(instant: i128, zone: Tz) -> i128 {
    let offset =
        datetime(instant).map_or(0, |time| zone.offset_from_utc_datetime(&time).fix().local_minus_utc());
    instant + i128::from(offset) * SECOND
}

/// When clocks in `zone` show `wall`. As in Java, a repeated or skipped time takes the earlier offset.
pub fn to_instant(wall: i128, zone: Tz) -> i128 {
    let offset = datetime(wall).and_then(|time| match zone.offset_from_local_datetime(&time) {
        LocalResult::None => zone.offset_from_local_datetime(&(time - TimeDelta::days(1))).earliest(),
        found => found.earliest(),
    });
    wall - i128::from(offset.map_or(0, |offset| offset.fix().local_minus_utc())) * SECOND
}

/// `time` moved by whole months, and back to the month's end where it would pass it.
pub fn add_months(time: NaiveDateTime, months: i32) -> Option<NaiveDateTime> {
    let distance = chrono::Months::new(months.unsigned_abs());
    if months < 0 { time.checked_sub_months(distance) } else { time.checked_add_months(distance) }
}

/// `2024-01-31`.
pub fn date_text(days: i32) -> String {
    date(days).map_or_else(|| format!("{days} days after 1970"), |date| date.to_string())
}

/// `2024-01-31 10:00:00`, with as many digits of a second as it needs.
pub fn timestamp_text(nanos: i128) -> String {
    let (seconds, fraction) = (nanos.rem_euclid(DAY) / SECOND, nanos.rem_euclid(SECOND));
    let mut text = format!(
        "{} {:02}:{:02}:{:02}",
        date_text(day_of(nanos)),
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    if fraction != 0 {
        text.push_str(format!(".{fraction:09}").trim_end_matches('0'));
    }
    text
}
