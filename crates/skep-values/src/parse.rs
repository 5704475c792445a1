//! Reads values from text, accepting what Hive's casts accept.

use chrono::{NaiveDate, NaiveTime};
use chrono_tz::Tz;

use crate::{decimal, time};

/// An integer. As in Hive, a fraction is dropped and an exponent is not allowed.
pub fn integer(text: &str) -> Option<i64> {
    let text = text.trim_ascii();
    match text.split_once('.') {
        None => text.parse().ok(),
        Some((_, fraction)) if !fraction.bytes().all(|b| b.is_ascii_digit()) => None,
        Some(("" | "-" | "+", fraction)) => (!fraction.is_empty()).then_some(0),
        Some((whole, _)) => whole.parse().ok(),
    }
}

/// A floating-point number as Java spells them.
pub fn floating<T: std::str::FromStr>(text: &str) -> Option<T> {
    let text = text.trim_ascii();
    let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    let named = matches!(text.trim_start_matches(['+', '-']), "NaN" | "Infinity");
    let numeric = number.ends_with(|c: char| c.is_ascii_digit() || c == '.');
    (named || numeric).then(|| number.parse().ok())?
}

/// A decimal's digits and scale, rounded to the 38 digits that Hive keeps.
pub fn decimal(text: &str) -> Option<(i128, u8)> {
    let text = text.trim_ascii();
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|b| b.is_ascii_digit()) {
        return None;
    }
    let significant = digits().skip_while(|b| *b == b'0');
    let (count, scale) = (significant.clone().count() as i64, fraction.len() as i64 - exponent);
    let dropped = (count - 38).max(scale - 38).max(0);
    let kept = usize::try_from(count - dropped).ok();
    let mut value =
        significant.clone().take(kept.unwrap_or(0)).fold(0, |value, b| value * 10 + i128::from(b - b'0'));
    value += i128::from(kept.and_then(|kept| significant.clone().nth(kept)).is_some_and(|b| b >= b'5'));
    let scale = scale - dropped;
    if scale < 0 && value != 0 {
        value = value.checked_mul(10i128.checked_pow(u32::try_from(-scale).ok()?)?)?;
    }
    decimal::fits(value, 38)
        .then_some((if mantissa.starts_with('-') { -value } else { value }, scale.max(0) as u8))
}

/// `true` or `false` in any of the spellings that Hive's cast names.
pub fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    is_any(["true", "yes", "on", "1"])
        .then_some(true)
        .or_else(|| is_any(["false", "no", "off", "0"]).then_some(false))
}

/// The `yyyy-m-d` that starts `text`, and what follows it.
pub fn date_prefix(text: &str) -> Option<(i32, &str)> {
    let mut rest = text.trim_ascii();
    let year = number(&mut rest, "", 4)?;
    let date = NaiveDate::from_ymd_opt(year as i32, number(&mut rest, "-", 2)?, number(&mut rest, "-", 2)?)?;
    Some((date.to_epoch_days(), rest))
}

/// The `h:m[:s[.f]]` that starts `text` in nanoseconds since midnight, and what follows it.
pub fn time_prefix(text: &str) -> Option<(i128, &str)> {
    let mut rest = text;
    let (hour, minute) = (number(&mut rest, "", 2)?, number(&mut rest, ":", 2)?);
    let second = if rest.starts_with(':') { number(&mut rest, ":", 2)? } else { 0 };
    NaiveTime::from_hms_opt(hour, minute, second)?;
    let mut nanos = i128::from(hour * 3600 + minute * 60 + second) * time::SECOND;
    if rest.starts_with('.') {
        let before = rest.len();
        let fraction = number(&mut rest, ".", 9)?;
        nanos += i128::from(fraction) * 10i128.pow((10 - (before - rest.len())) as u32);
    }
    Some((nanos, rest))
}

/// A timestamp's wall-clock nanoseconds, and the zone or offset written after it, if any.
pub fn timestamp(text: &str) -> Option<(i128, &str)> {
    let (days, rest) = date_prefix(text)?;
    let (nanos, zone) = if rest.is_empty() { (0, "") } else { time_prefix(rest.strip_prefix([' ', 'T'])?)? };
    let (wall, zone) = (i128::from(days) * time::DAY + nanos, zone.trim_ascii());
    (zone.is_empty() || zone_offset(zone, wall).is_some()).then_some((wall, zone))
}

/// An instant. Without a zone of its own, the text is a time in `local`.
pub fn instant(text: &str, local: Tz) -> Option<i128> {
    match timestamp(text)? {
        (wall, "") => Some(time::to_instant(wall, local)),
        (wall, zone) => Some(wall - zone_offset(zone, wall)?),
    }
}

/// How many nanoseconds `zone` (`Z`, `+05:30`, `GMT-8`, `Europe/Paris`) is ahead of UTC at `wall`.
pub fn zone_offset(zone: &str, wall: i128) -> Option<i128> {
    let offset = zone.strip_prefix("GMT").or_else(|| zone.strip_prefix("UTC")).unwrap_or(zone);
    let Some(digits) = offset.strip_prefix(['+', '-']) else {
        return if zone == "Z" { Some(0) } else { Some(wall - time::to_instant(wall, zone.parse().ok()?)) };
    };
    let compact = || digits.split_at_checked(2).filter(|_| digits.len() == 4);
    let (hours, minutes) = digits.split_once(':').or_else(compact).unwrap_or((digits, "0"));
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    let nanos = (i128::from(hours) * 3600 + i128::from(minutes) * 60) * time::SECOND;
    (hours <= 18 && minutes < 60).then_some(if offset.starts_with('-') { -nanos } else { nanos })
}

/// Takes `separator` and then from one to `max` digits off the front of `rest`.
fn number(rest: &mut &str, separator: &str, max: usize) -> Option<u32> {
    let text = rest.strip_prefix(separator)?;
    let (digits, after) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    digits.parse().ok().filter(|_| digits.len() <= max)
}
