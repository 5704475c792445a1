//! Functions of dates and times. Text that is not a date gives `NULL`, as in Hive.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int32Array};
use arrow::compute::{DatePart, date_part};
use arrow::datatypes::Date32Type;
use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, Timelike, Weekday};
use skep_core::HiveType;
use skep_values::{Value, java_time, parse, time};

use super::math::{Rounding, round};
use super::{Args, BOOLEAN, Call, DATE, DOUBLE, Function, INT, LONG, TEXT, TIMESTAMP};
use crate::{Result, Typed};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Function] = &[
    ("current_timestamp now", |f| now(f, TIMESTAMP)),
    ("current_date", |f| now(f, DATE)),
    ("to_date", |f| Ok(f.takes(&[DATE])?.args.remove(0))),
    ("year", |f| part(f, DatePart::Year, DATE)),
    ("quarter", |f| part(f, DatePart::Quarter, DATE)),
    ("month", |f| part(f, DatePart::Month, DATE)),
    ("day dayofmonth", |f| part(f, DatePart::Day, DATE)),
    ("weekofyear", |f| part(f, DatePart::WeekISO, DATE)),
    ("dayofweek", |f| {
        f.takes(&[DATE])?.rows(INT, |a| date(a, 0).map(|date| date.weekday().number_from_sunday()).into())
    }),
    ("hour", |f| part(f, DatePart::Hour, TIMESTAMP)),
    ("minute", |f| part(f, DatePart::Minute, TIMESTAMP)),
    ("second", |f| part(f, DatePart::Second, TIMESTAMP)),
    ("date_add", |f| f.takes(&[DATE, INT])?.rows(DATE, |a| add_days(a, a.int(1)))),
    ("date_sub", |f| f.takes(&[DATE, INT])?.rows(DATE, |a| add_days(a, -a.int(1)))),
    ("datediff", |f| {
        f.takes(&[DATE, DATE])?
            .rows(INT, |a| date(a, 0).zip(date(a, 1)).map(|(end, start)| (end - start).num_days()).into())
    }),
    ("last_day", |f| {
        f.takes(&[DATE])?.rows(TEXT, |a| date(a, 0).and_then(month_end).map(|date| date.to_string()).into())
    }),
    ("next_day", |f| f.takes(&[DATE, TEXT])?.rows(TEXT, |a| next_day(a).map(|date| date.to_string()).into())),
    ("add_months", |f| {
        let zone = f.env.zone;
        f.takes_from(2, &[TIMESTAMP, INT, TEXT])?.try_rows(TEXT, move |a| {
            Ok(add_months(a)
                .map(|moved| java_time::format(moved, a.text_or(2, "yyyy-MM-dd"), zone))
                .transpose()?
                .into())
        })
    }),
    ("months_between", |f| {
        f.takes_from(2, &[TIMESTAMP, TIMESTAMP, BOOLEAN])?.rows(DOUBLE, |a| months_between(a).into())
    }),
    ("trunc", |f| match f.ty(0).is_numeric() {
        true => round(f, Rounding::Down),
        false => f.takes(&[DATE, TEXT])?.rows(TEXT, |a| truncate(a).map(|date| date.to_string()).into()),
    }),
    ("date_format", |f| {
        let zone = f.env.zone;
        f.takes(&[TIMESTAMP, TEXT])?.try_rows(TEXT, move |a| {
            Ok(wall(a, 0).map(|time| java_time::format(time, a.text(1), zone)).transpose()?.into())
        })
    }),
    ("from_unixtime", |f| {
        let zone = f.env.zone;
        f.takes_from(1, &[LONG, TEXT])?.try_rows(TEXT, move |a| {
            let shown = time::datetime(time::to_wall_clock(i128::from(a.int(0)) * time::SECOND, zone));
            Ok(shown
                .map(|time| java_time::format(time, a.text_or(1, DEFAULT_PATTERN), zone))
                .transpose()?
                .into())
        })
    }),
    ("unix_timestamp to_unix_timestamp", unix_timestamp),
    ("from_utc_timestamp to_utc_timestamp", |f| {
        let from_utc = f.name == "from_utc_timestamp";
        // A whole number is milliseconds here, as it is in Hive.
        let first = if f.ty(0).is_integer() { LONG } else { TIMESTAMP };
        f.takes(&[first, TEXT])?.try_rows(TIMESTAMP, move |a| {
            let start =
                if let Value::Timestamp(nanos) = a[0] { nanos } else { i128::from(a.int(0)) * 1_000_000 };
            let offset = |wall| {
                parse::zone_offset(a.text(1), wall).ok_or_else(|| format!("{} is not a time zone", a.text(1)))
            };
            Ok(Value::Timestamp(match a.text(1).parse() {
                Ok(zone) if from_utc => time::to_wall_clock(start, zone),
                _ if from_utc => start + offset(start)?,
                _ => start - offset(start)?,
            }))
        })
    }),
];

fn now(f: Call<'_>, ty: HiveType) -> Result<Typed> {
    let f = f.takes(&[])?;
    // Hive's clock ticks in milliseconds.
    let wall = time::to_wall_clock(f.env.now - f.env.now % 1_000_000, f.env.zone);
    Typed::literal(Value::Timestamp(wall), TIMESTAMP)?.cast(&ty, f.env, f.at)
}

fn date(a: Args<'_>, index: usize) -> Option<NaiveDate> {
    if let Value::Date(days) = a[index] { time::date(days) } else { None }
}

fn wall(a: Args<'_>, index: usize) -> Option<NaiveDateTime> {
    if let Value::Timestamp(nanos) = a[index] { time::datetime(nanos) } else { None }
}

fn part(f: Call<'_>, part: DatePart, of: HiveType) -> Result<Typed> {
    let (recipe, env) = (f.recipe.clone(), f.env);
    let arg = match f.ty(0) {
        own @ (HiveType::IntervalYearMonth | HiveType::IntervalDayTime) => {
            return f.takes(&[own])?.rows(INT, move |a| interval_part(&a[0], part));
        }
        TIMESTAMP => f.takes(&[TIMESTAMP])?.args,
        // A bare time of day has hours too.
        text if text.is_text() && of == TIMESTAMP => vec![f.takes(&[TEXT])?.rows(TIMESTAMP, |a| {
            parse::timestamp(a.text(0))
                .or_else(|| parse::time_prefix(a.text(0)))
                .map(|(nanos, _)| Value::Timestamp(nanos.rem_euclid(time::DAY)))
                .into()
        })?],
        _ => f.takes(&[of])?.args,
    };
    Typed::kernel(recipe, arg, INT, env, move |arrays| match arrays[0].as_primitive_opt() {
        Some(timestamps) => timestamp_part(timestamps, part),
        None => Ok(date_part(&arrays[0], part)?),
    })
}

fn timestamp_part(timestamps: &Decimal128Array, part: DatePart) -> Result<ArrayRef> {
    let second_of_day = |nanos| time::split(nanos).0.rem_euclid(time::SECONDS_PER_DAY) as i32;
    let parts: Int32Array = match part {
        DatePart::Hour => timestamps.unary(|nanos| second_of_day(nanos) / 3600),
        DatePart::Minute => timestamps.unary(|nanos| second_of_day(nanos) / 60 % 60),
        DatePart::Second => timestamps.unary(|nanos| second_of_day(nanos) % 60),
        _ => return Ok(date_part(&timestamps.unary::<_, Date32Type>(time::day_of), part)?),
    };
    Ok(Arc::new(parts))
}

fn interval_part<'a>(interval: &Value<'_>, part: DatePart) -> Value<'a> {
    let amount = match (interval, part) {
        (Value::Months(months), DatePart::Year) => i128::from(months / 12),
        (Value::Months(months), DatePart::Month) => i128::from(months % 12),
        (Value::Span(nanos), DatePart::Day) => nanos / time::DAY,
        (Value::Span(nanos), DatePart::Hour) => nanos / time::SECOND / 3600 % 24,
        (Value::Span(nanos), DatePart::Minute) => nanos / time::SECOND / 60 % 60,
        (Value::Span(nanos), DatePart::Second) => nanos / time::SECOND % 60,
        _ => 0,
    };
    Value::Int(amount as i64)
}

fn add_days<'a>(a: Args<'_>, days: i64) -> Value<'a> {
    let moved = date(a, 0).and_then(|start| start.checked_add_signed(chrono::TimeDelta::days(days)));
    moved.map(|date| Value::Date(date.to_epoch_days())).into()
}

fn month_end(date: NaiveDate) -> Option<NaiveDate> {
    date.with_day(date.num_days_in_month().into())
}

/// The end of a month moves to the end of the other.
fn add_months(a: Args<'_>) -> Option<NaiveDateTime> {
    let start = wall(a, 0)?;
    let moved = time::add_months(start, a.int(1) as i32)?;
    if month_end(start.date())? == start.date() {
        Some(month_end(moved.date())?.and_time(moved.time()))
    } else {
        Some(moved)
    }
}

fn months_between(a: Args<'_>) -> Option<f64> {
    let (end, start) = (wall(a, 0)?, wall(a, 1)?);
    let months = f64::from((end.year() - start.year()) * 12 + end.month() as i32 - start.month() as i32);
    let at_end = |time: NaiveDateTime| month_end(time.date()) == Some(time.date());
    if end.day() == start.day() || (at_end(end) && at_end(start)) {
        return Some(months);
    }
    let into_month = |time: NaiveDateTime| f64::from(time.day() * 86_400 + time.num_seconds_from_midnight());
    let exact = months + (into_month(end) - into_month(start)) / (31.0 * 86_400.0);
    Some(if a.get(2) == Some(&Value::Boolean(false)) { exact } else { (exact * 1e8).round() / 1e8 })
}

fn next_day(a: Args<'_>) -> Option<NaiveDate> {
    let (start, name) = (date(a, 0)?, a.text(1).to_lowercase());
    let short = ["mo", "tu", "we", "th", "fr", "sa", "su"].iter().position(|short| *short == name);
    let wanted = short.and_then(|day| Weekday::try_from(day as u8).ok()).or_else(|| name.parse().ok())?;
    start.checked_add_days(Days::new(u64::from(wanted.days_since(start.weekday().succ())) + 1))
}

fn truncate(a: Args<'_>) -> Option<NaiveDate> {
    let first = date(a, 0)?.with_day(1)?;
    match a.text(1) {
        "MONTH" | "MON" | "MM" => Some(first),
        "QUARTER" | "Q" => first.with_month0(first.month0() / 3 * 3),
        "YEAR" | "YYYY" | "YY" => first.with_month0(0),
        _ => None,
    }
}

fn unix_timestamp(f: Call<'_>) -> Result<Typed> {
    let (zone, now) = (f.env.zone, f.env.now);
    let seconds = |instant: i128| instant.div_euclid(time::SECOND) as i64;
    match f.ty(0) {
        _ if f.args.is_empty() => f.rows(LONG, move |_| seconds(now).into()),
        DATE | TIMESTAMP | HiveType::TimestampLocalTz => {
            f.takes_from(1, &[TIMESTAMP, TEXT])?.rows(LONG, move |a| {
                wall(a, 0).map(|wall| seconds(time::to_instant(time::nanos(wall), zone))).into()
            })
        }
        _ => f.takes_from(1, &[TEXT, TEXT])?.try_rows(LONG, move |a| {
            Ok(java_time::parse(a.text(0), a.text_or(1, DEFAULT_PATTERN), zone)?.map(seconds).into())
        }),
    }
}
