//! The hybrid calendar of Java's older classes, which is Julian before 1582-10-15.
//!
//! Skep's dates are proleptic Gregorian. A file in the hybrid calendar gives an early date another number, so
//! converting keeps the year, month and day, and changes the number. Matches Hive's `CalendarUtils`.

use chrono::{Datelike, NaiveDate};

use crate::time::SECONDS_PER_DAY;

/// 1582-10-15, before which the hybrid calendar is Julian.
pub const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// Counting years from 1 March puts each leap day last, so a day of the year means the same in both calendars.
const JULIAN_MARCH_OF_YEAR_0: i64 = -719_470;

/// The proleptic Gregorian day that bears the same year, month and day as `day` does in the hybrid calendar.
pub fn hybrid_to_proleptic(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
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

/// Undoes [`hybrid_to_proleptic`]. The hybrid calendar has no 1582-10-05 to 1582-10-14.
pub fn proleptic_to_hybrid(day: i64) -> Option<i64> {
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    let date = NaiveDate::from_epoch_days(day.try_into().ok()?)?;
    let year = date.year() - i32::from(date.month() < 3);
    let day_of_year = day - i64::from(NaiveDate::from_ymd_opt(year, 3, 1)?.to_epoch_days());
    let hybrid = JULIAN_MARCH_OF_YEAR_0 + (1461 * i64::from(year)).div_euclid(4) + day_of_year;
    (hybrid < FIRST_GREGORIAN_DAY).then_some(hybrid)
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
    fn every_day_but_ten_has_a_hybrid_number() {
        for proleptic in day(1, 1, 1)..day(1583, 1, 1) {
            let is_skipped = (day(1582, 10, 5)..day(1582, 10, 15)).contains(&proleptic);
            let back = proleptic_to_hybrid(proleptic).map(hybrid_to_proleptic);
            assert_eq!(back, (!is_skipped).then_some(proleptic));
        }
    }
}
