//! Compares answers across engines, which give quotients to different numbers of digits.

use anyhow::{Result, ensure};

/// Fails unless the rows agree, in order.
pub fn check(expected: &[String], found: &[String]) -> Result<()> {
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
}
