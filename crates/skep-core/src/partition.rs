//! Partition names such as `year=2024/city=New York`. Matches Hive's `FileUtils.makePartName`.
//!
//! A name is also the partition's path below its table. Invariant: a value never adds a path
//! component, since `/` is escaped and every component starts with `key=`.

use std::fmt::Write;

/// Stands for a null or empty partition value.
pub const DEFAULT_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// The name of the partition with these keys and values. An unpartitioned table's only partition is `""`.
pub fn name<'a>(spec: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> String {
    let component = |(key, value): (&str, Option<&str>)| {
        let value = value.filter(|value| !value.is_empty()).unwrap_or(DEFAULT_VALUE);
        format!("{}={}", escape(&key.to_lowercase()), escape(value))
    };
    spec.into_iter().map(component).collect::<Vec<_>>().join("/")
}

/// The keys and values in a partition's name, or `None` if a component is not `key=value`.
pub fn parse(name: &str) -> Option<Vec<(String, Option<String>)>> {
    let component = |component: &str| {
        let (key, value) = component.split_once('=').filter(|(key, _)| !key.is_empty())?;
        Some((unescape(key).to_lowercase(), (value != DEFAULT_VALUE).then(|| unescape(value))))
    };
    name.split('/').filter(|component| !component.is_empty()).map(component).collect()
}

/// Replaces the characters that Hive keeps out of path names with `%XX`.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            write!(escaped, "%{:02X}", c as u32).expect("writing to a string cannot fail");
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Undoes [`escape`]. A `%` without two hex digits is literal.
pub fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) => plain.extend([char::from(code)].into_iter().chain(piece[2..].chars())),
            None => plain.extend(["%", piece]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_are_spelled_as_hive_does() {
        let spelled = name([("City", Some("a/b=c 100% é}")), ("day", None), ("x", Some(""))]);
        assert_eq!(
            spelled,
            "city=a%2Fb%3Dc 100%25 é}/day=__HIVE_DEFAULT_PARTITION__/x=__HIVE_DEFAULT_PARTITION__"
        );
        assert_eq!(unescape("50%+1%zz%"), "50%+1%zz%");
    }

    proptest! {
        #[test]
        fn any_value_round_trips_in_one_component(value in "[ -~é\t\n]{1,12}") {
            let spelled = name([("k", Some(value.as_str()))]);
            prop_assert!(!spelled.contains('/'));
            prop_assert_eq!(parse(&spelled), Some(vec![("k".to_owned(), Some(value))]));
        }
    }
}
