//! Compares answers across engines, which give quotients to different numbers of digits.

use anyhow::{Result, ensure};

/// How closely two answers must agree.
#[derive(Clone, Copy)]
pub enum Agreement {
    /// As [`check`] asks.
    Close,
    /// For queries that leave ties in any order, that DuckDB computes in floating point, or whose dates it makes times.
    Loose,
}

impl Agreement {
    pub fn check(self, expected: &[String], found: &[String]) -> Result<()> {
        let Self::Loose = self else { return check(expected, found) };
        let sorted = |rows: &[String]| {
            let mut rows = rows.to_vec();
            rows.sort();
            rows
        };
        check_rows(expected, found, alike)
            .or_else(|error| check_rows(&sorted(expected), &sorted(found), alike).or(Err(error)))
    }
}

/// Fails unless the rows agree, in order.
pub fn check(expected: &[String], found: &[String]) -> Result<()> {
    check_rows(expected, found, same)
}

fn check_rows(expected: &[String], found: &[String], same: fn(&str, &str) -> bool) -> Result<()> {
    ensure!(expected.len() == found.len(), "expected {} rows, found {}", expected.len(), found.len());
    for (number, (expected, found)) in (1..).zip(expected.iter().zip(found)) {
        let (left, right) = (expected.split('\t'), found.split('\t'));
        let agree = left.clone().count() == right.clone().count()
            && left.zip(right).all(|(a, b)| same(a.trim(), b.trim()));
        ensure!(agree, "row {number}: expected {expected:?}, found {found:?}");
    }
    Ok(())
}

/// Numbers of one scale must be equal. Otherwise the shorter may be the longer, rounded or cut.
fn same(expected: &str, found: &str) -> bool {
    if expected == found || expected == "*" {
        return true;
    }
    let (Ok(a), Ok(b)) = (expected.trim_start_matches('~').parse::<f64>(), found.parse::<f64>()) else {
        return false;
    };
    if expected.starts_with('~') {
        return (a - b).abs() < 0.1;
    }
    let [left, right] =
        [expected, found].map(|text| text.split_once('.').map_or(0, |(_, digits)| digits.len()));
    let is_exact = left == right && left <= 6;
    !is_exact && (a - b).abs() < 10f64.powi(-(left.min(right).max(2) as i32)).max(1e-13 * a.abs())
}

/// Also takes a date for its midnight, and numbers that share nine digits unless both have the same short scale.
fn alike(expected: &str, found: &str) -> bool {
    let [expected, found] = [expected, found].map(|text| text.strip_suffix(" 00:00:00").unwrap_or(text));
    // Division by zero is NULL in Hive.
    if matches!((expected, found), ("nan" | "inf" | "-inf", "NULL")) {
        return true;
    }
    let is_long = |text: &str| text.split_once('.').is_some_and(|(_, digits)| digits.len() > 6);
    match (expected.parse::<f64>(), found.parse::<f64>()) {
        (Ok(a), Ok(b)) if (is_long(expected) || is_long(found)) && (a - b).abs() <= 1e-9 * a.abs() => true,
        _ => same(expected, found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_agrees_and_a_wrong_digit_does_not() {
        for (expected, found) in [
            ("25.522005853257337", "25.522005"),
            ("123141078.23", "123141078.2283"),
            ("7", "7.00"),
            ("~7.02", "7.05"),
        ] {
            assert!(same(expected, found), "{expected} {found}");
        }
        for (expected, found) in [
            ("56586554400.73", "56586554400.74"),
            ("6001215", "6001216"),
            ("25.52", "25.531"),
            ("1", "NULL"),
            ("~7.02", "7.20"),
        ] {
            assert!(!same(expected, found), "{expected} {found}");
        }
        check(&["a\t1".into()], &["a".into()]).unwrap_err();
        check(&["a".into()], &[]).unwrap_err();
    }

    #[test]
    fn a_loose_agreement_takes_any_order_but_no_other_row() {
        let expected = ["b\t2000-01-31 00:00:00".into(), "a\t0.33333333333333".into()];
        let found = |cell: &str| [format!("a\t{cell}"), "b\t2000-01-31".into()];
        Agreement::Loose.check(&expected, &found("0.33333333333999")).unwrap();
        Agreement::Loose.check(&expected, &found("0.33333433333333")).unwrap_err();
        Agreement::Close.check(&expected, &found("0.33333333333333")).unwrap_err();
    }
}
