//! The ways people spell numbers and dates.

use std::borrow::Cow;

use chrono::{Datelike, NaiveDate, NaiveTime};
use skep_values::{Value, parse, time};

use super::{Conventions, DateOrder};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spelling {
    Boolean,
    /// The decimal mark, and any mark between thousands.
    Number(char, Option<char>),
    /// A chrono pattern for the date, which a time may follow.
    Time(&'static str),
}

/// A number as programs write it.
pub(super) const PLAIN_NUMBER: Spelling = Spelling::Number('.', None);

/// A date as programs write it, which has one meaning among dates of any spelling.
pub(super) const PLAIN_DATE: Spelling = Spelling::Time("%Y-%m-%d");

pub(super) const SPELLINGS: &[Spelling] = &[
    Spelling::Boolean,
    PLAIN_NUMBER,
    PLAIN_DATE,
    Spelling::Number('.', Some(',')),
    Spelling::Number(',', Some('.')),
    Spelling::Number(',', Some(' ')),
    Spelling::Number('.', Some(' ')),
    Spelling::Number('.', Some('\'')),
    Spelling::Time("%Y/%m/%d"),
    Spelling::Time("%Y.%m.%d"),
    Spelling::Time("%d/%m/%Y"),
    Spelling::Time("%m/%d/%Y"),
    Spelling::Time("%d-%m-%Y"),
    Spelling::Time("%m-%d-%Y"),
    Spelling::Time("%d.%m.%Y"),
    Spelling::Time("%d-%b-%Y"),
    Spelling::Time("%d %B %Y"),
    Spelling::Time("%B %d, %Y"),
];

/// What a cell says in one spelling.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Meaning<'a> {
    Boolean,
    /// As Rust spells it.
    Number(Cow<'a, str>),
    /// Days since 1970.
    Date(i32),
    /// The wall clock in nanoseconds, and how far its zone is ahead of UTC if it names one.
    Time(i128, Option<i128>),
}

impl Meaning<'_> {
    /// The date or wall clock that it gives.
    pub fn wall_clock(&self) -> Option<Value<'static>> {
        match self {
            Self::Date(days) => Some(Value::Date(*days)),
            Self::Time(wall, _) => Some(Value::Timestamp(*wall)),
            Self::Boolean | Self::Number(_) => None,
        }
    }
}

impl Spelling {
    /// What a column in this spelling says of the others.
    pub fn conventions(self) -> Conventions {
        let date_order = match self {
            Self::Time(pattern) if pattern.starts_with("%m") => Some(DateOrder::MonthFirst),
            Self::Time(pattern) if pattern.starts_with("%d") && pattern.contains("%m") => {
                Some(DateOrder::DayFirst)
            }
            _ => None,
        };
        let decimal_mark = if let Self::Number(mark, _) = self { Some(mark) } else { None };
        Conventions { date_order, decimal_mark }
    }

    pub fn obeys(self, conventions: Conventions) -> bool {
        let own = self.conventions();
        own.or(conventions) == conventions.or(own)
    }

    pub fn read(self, cell: &str) -> Option<Meaning<'_>> {
        match self {
            Self::Boolean => ["true", "false"]
                .iter()
                .any(|word| cell.eq_ignore_ascii_case(word))
                .then_some(Meaning::Boolean),
            Self::Number(point, between) => plain_number(cell, point, between).map(Meaning::Number),
            Self::Time(pattern) => date_and_time(cell, pattern),
        }
    }
}

fn date_and_time(cell: &str, pattern: &str) -> Option<Meaning<'static>> {
    let (date, rest) = NaiveDate::parse_and_remainder(cell, pattern).ok()?;
    // A short year could be in any century, or be the day, or part of a code.
    if !(1000..=9999).contains(&date.year()) && !starts_with_year(cell) {
        return None;
    }
    let days = date.to_epoch_days();
    if rest.is_empty() {
        return Some(Meaning::Date(days));
    }
    let clock = rest.strip_prefix([' ', 'T'])?;
    let mut twelve_hour = ["%I:%M:%S %p", "%I:%M %p"].iter().filter(|_| clock.ends_with(['m', 'M']));
    if let Some(clock) = twelve_hour.find_map(|pattern| NaiveTime::parse_from_str(clock, pattern).ok()) {
        return Some(Meaning::Time(time::nanos(date.and_time(clock)), None));
    }
    let (nanos, zone) = parse::time_prefix(clock)?;
    let wall = i128::from(days) * time::DAY + nanos;
    let offset = if zone.is_empty() { None } else { Some(parse::zone_offset(zone.trim(), wall)?) };
    Some(Meaning::Time(wall, offset))
}

/// Whether `text` starts as `2024-` does.
pub(super) fn starts_with_year(text: &str) -> bool {
    text.as_bytes().get(4) == Some(&b'-') && text.as_bytes()[..4].iter().all(u8::is_ascii_digit)
}

/// Whether `text` ends as Java's `1.5d` and `2f` do. In a file that is a unit or a code.
pub(super) fn has_type_suffix(text: &str) -> bool {
    text.ends_with(['d', 'D', 'f', 'F'])
}

fn plain_number(cell: &str, point: char, between: Option<char>) -> Option<Cow<'_, str>> {
    let mut plain = Cow::Borrowed(cell);
    if !cell.is_ascii() {
        plain = cell.replace(['\u{a0}', '\u{202f}'], " ").replace('\u{2212}', "-").into();
    }
    if let Some(between) = between.filter(|between| plain.contains(*between)) {
        let unsigned = plain.trim_start_matches(['-', '+']);
        let (whole, rest) = unsigned.split_at(unsigned.find([point, 'e', 'E']).unwrap_or(unsigned.len()));
        let mut groups = whole.split(between);
        let leads =
            groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
        if !leads || !groups.all(|group| group.len() == 3) || rest.contains(between) {
            return None;
        }
        plain = plain.replace(between, "").into();
    }
    if point != '.' {
        if plain.contains('.') {
            return None;
        } else if plain.contains(point) {
            plain = plain.replace(point, ".").into();
        }
    }
    (parse::floating::<f64>(&plain).is_some() && !has_type_suffix(&plain)).then_some(plain)
}
