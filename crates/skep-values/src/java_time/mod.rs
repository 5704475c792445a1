//! Java's date patterns, such as `yyyy-MM-dd'T'HH:mm`, translated to chrono's.

mod prepared;

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{NaiveDateTime, TimeZone};

pub use self::prepared::{Parser, Printer};
use crate::{Tz, time};

/// `wall`, a time in `zone`, spelled by `pattern`.
pub fn format(wall: NaiveDateTime, pattern: &str, zone: Tz) -> Result<String, String> {
    let instant = time::datetime(time::to_instant(time::nanos(wall), zone)).unwrap_or(wall);
    let offset = zone.offset_from_utc_datetime(&instant);
    let mut text = String::new();
    let items = strftime(pattern, Some(wall))?;
    let shown = chrono::format::DelayedFormat::new_with_offset(
        Some(wall.date()),
        Some(wall.time()),
        &offset,
        StrftimeItems::new(&items),
    );
    write!(text, "{shown}").map_err(|_| format!("the pattern '{pattern}' cannot be applied"))?;
    Ok(text)
}

/// The instant that `text` spells by a pattern that [`strftime`] has translated, if it does. Fields that the pattern
/// lacks are at their least.
pub fn parse_items(text: &str, items: &str, zone: Tz) -> Option<i128> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(items)).ok()?;
    // A setter fails where the field is already set to something else, which is as wanted.
    if parsed.year().is_none() {
        let _ = parsed.set_year(parsed.year_mod_100().map_or(1970, |year| 2000 + i64::from(year)));
    }
    if parsed.ordinal().is_none() {
        let _ = (parsed.set_month(1), parsed.set_day(1));
    }
    let _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    let wall = time::nanos(parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?));
    Some(
        parsed
            .offset()
            .map_or_else(|| time::to_instant(wall, zone), |offset| wall - i128::from(offset) * time::SECOND),
    )
}

enum Token {
    Literal(char),
    /// A letter, and how many times it stands.
    Field(char, usize),
}

fn tokens(pattern: &str) -> impl Iterator<Item = Token> {
    let mut chars = pattern.chars().peekable();
    let mut is_quoted = false;
    std::iter::from_fn(move || {
        loop {
            let c = chars.next()?;
            if c == '\'' && chars.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !c.is_ascii_alphabetic() {
                return Some(Token::Literal(c));
            } else {
                return Some(Token::Field(c, 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count()));
            }
        }
    })
}

/// Translates a pattern to chrono's. With `shown`, the pattern is for printing that time, and fields that chrono lacks are filled in.
pub fn strftime(pattern: &str, shown: Option<NaiveDateTime>) -> Result<String, String> {
    let mut items = String::new();
    for token in tokens(pattern) {
        match token {
            Token::Literal('%') => items.push_str("%%"),
            Token::Literal(c) => items.push(c),
            Token::Field(letter, count) => match shown.and_then(|time| computed(letter, count, time)) {
                Some(text) => items.push_str(&text),
                None => items.push_str(field(letter, count, shown.is_some()).ok_or_else(|| {
                    let field = letter.to_string().repeat(count);
                    format!("the pattern '{pattern}' has the field {field}, which Skep does not know")
                })?),
            },
        }
    }
    Ok(items)
}

fn computed(letter: char, count: usize, time: NaiveDateTime) -> Option<String> {
    use chrono::{Datelike, Days, Timelike};
    // In Java's default locale a week runs from Sunday, and belongs to the year of its Saturday.
    let saturday =
        time.date().checked_add_days(Days::new((7 - time.weekday().number_from_sunday()).into()))?;
    let number = match letter {
        'S' if count <= 9 => return Some(format!("{:09}", time.nanosecond())[..count].to_owned()),
        'Y' if count == 2 => saturday.year() % 100,
        'Y' => saturday.year(),
        'w' => saturday.ordinal0() as i32 / 7 + 1,
        'e' if count <= 2 => time.weekday().number_from_sunday() as i32,
        'D' => time.ordinal() as i32,
        'k' => (time.hour() as i32 + 23) % 24 + 1,
        'K' => time.hour() as i32 % 12,
        _ => return None,
    };
    Some(format!("{number:0count$}"))
}

fn field(letter: char, count: usize, printing: bool) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y' | 'u', 2) => "%y",
        ('y' | 'u', _) => "%Y",
        ('Q' | 'q', 1) => "%q",
        ('M' | 'L', 1) => "%-m",
        ('M' | 'L', 2) => "%m",
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', 4) => "%B",
        ('d', 1) => "%-d",
        ('d', 2) => "%d",
        ('D', 1..=3) => "%j",
        ('E', 1..=3) => "%a",
        ('E', 4) => "%A",
        ('a', 1) => "%p",
        ('H', 1) => "%-H",
        ('H', 2) => "%H",
        ('h', 1) => "%-I",
        ('h', 2) => "%I",
        ('m', 1) => "%-M",
        ('m', 2) => "%M",
        ('s', 1) => "%-S",
        ('s', 2) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('S', 9) => "%9f",
        ('X' | 'x' | 'Z', _) if !printing => "%#z",
        ('X' | 'x', 3) => "%:z",
        ('X' | 'x', 2) | ('Z', 1..=3) => "%z",
        ('z', 1..=3) if printing => "%Z",
        _ => return None,
    })
}
