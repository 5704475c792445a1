//! Dates and timestamps as the integers that [`Value`](crate::Value) holds.

use chrono::{
    DateTime, Datelike, LocalResult, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone,
    Timelike,
};
use chrono_tz::Tz;

/// Nanoseconds in a second.
pub const SECOND: i128 = 1_000_000_000;
/// Nanoseconds in a day.
pub const DAY: i128 = SECONDS_PER_DAY as i128 * SECOND;
/// Seconds in a day.
pub const SECONDS_PER_DAY: i64 = 86_400;

/// chrono-tz's tables stop a little after this, whereas Java applies a zone's last rule for ever.
pub(crate) const END_OF_ZONE_TABLES: NaiveDateTime =
    NaiveDate::from_ymd_opt(2096, 1, 1).expect("the date exists").and_time(NaiveTime::MIN);

/// The whole `units` in `nanos`, rounded down, and the nanoseconds left over.
#[inline]
pub fn divide(nanos: i128, unit: i64) -> (i64, i64) {
    // Dividing 128 bits is many times slower, and nearly every timestamp fits in 64.
    match i64::try_from(nanos) {
        Ok(nanos) => (nanos.div_euclid(unit), nanos.rem_euclid(unit)),
        Err(_) => {
            let whole = nanos.div_euclid(unit.into()).clamp(i64::MIN.into(), i64::MAX.into());
            (whole as i64, nanos.rem_euclid(unit.into()) as i64)
        }
    }
}

/// The seconds in `nanos`, rounded down, and the nanoseconds left over.
#[inline]
pub fn split(nanos: i128) -> (i64, i64) {
    divide(nanos, SECOND as i64)
}

/// The date `days` after 1970-01-01, unless it is hundreds of millennia away.
pub fn date(days: i32) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(days)
}

/// The wall-clock time `nanos` after 1970-01-01 00:00:00.
pub fn datetime(nanos: i128) -> Option<NaiveDateTime> {
    let (seconds, fraction) = split(nanos);
    DateTime::from_timestamp(seconds, fraction as u32).map(|time| time.naive_utc())
}

/// Undoes [`datetime`].
pub fn nanos(time: NaiveDateTime) -> i128 {
    i128::from(time.and_utc().timestamp()) * SECOND + i128::from(time.nanosecond())
}

/// The day that a timestamp falls on.
pub fn day_of(nanos: i128) -> i32 {
    divide(nanos, DAY as i64).0 as i32
}

/// `time`, or the same date and weekday in a year that the zones' tables cover.
fn within_zone_tables(time: NaiveDateTime) -> NaiveDateTime {
    if time < END_OF_ZONE_TABLES {
        return time;
    }
    let mut candidates = (2068..END_OF_ZONE_TABLES.year()).filter_map(|year| time.with_year(year));
    candidates.find(|like| like.weekday() == time.weekday()).unwrap_or(END_OF_ZONE_TABLES)
}

/// How many seconds clocks in `zone` are ahead of Greenwich, `instant` seconds after 1970.
pub(crate) fn offset_at(instant: i64, zone: Tz) -> i64 {
    let Some(time) = DateTime::from_timestamp(instant, 0) else { return 0 };
    zone.offset_from_utc_datetime(&within_zone_tables(time.naive_utc())).fix().local_minus_utc().into()
}

/// What clocks in `zone` show at an instant.
pub fn to_wall_clock(instant: i128, zone: Tz) -> i128 {
    instant + i128::from(offset_at(split(instant).0, zone)) * SECOND
}

/// When clocks in `zone` show `wall`. As in Java, a repeated or skipped time takes the earlier offset.
pub fn to_instant(wall: i128, zone: Tz) -> i128 {
    let offset = datetime(wall).map(within_zone_tables).and_then(|time| {
        match zone.offset_from_local_datetime(&time) {
            LocalResult::None => zone.offset_from_local_datetime(&(time - TimeDelta::days(1))).earliest(),
            found => found.earliest(),
        }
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
    let (seconds, fraction) = split(nanos);
    let seconds = seconds.rem_euclid(SECONDS_PER_DAY);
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
