//! Walks the members of a usual JSON object, faster than a parser that can also say what is wrong with one.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::search::json_string_end;

/// Shows `each` the key and the JSON text of every member of `object`. It gives up, perhaps after some, if a key has
/// an escape, if the text is not a JSON object, or if `each` does. The caller then starts again with a full parser.
#[inline]
pub(crate) fn walk<'a>(object: &'a str, mut each: impl FnMut(&'a str, &'a str) -> Option<()>) -> Option<()> {
    let mut rest = after(object, b'{')?;
    loop {
        let quoted = after(rest, b'"')?;
        let (key, closed) = quoted.split_at(json_string_end(quoted.as_bytes())?);
        let value = skip_spaces(after(closed.strip_prefix('"')?, b':')?);
        let (json, beyond) = value.split_at(value_length(value.as_bytes())?);
        let Some(more) = after(beyond, b',') else {
            return skip_spaces(after(beyond, b'}')?).is_empty().then(|| each(key, json))?;
        };
        each(key, json)?;
        rest = more;
    }
}

#[inline]
fn skip_spaces(mut text: &str) -> &str {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = text.as_bytes().first() {
        text = &text[1..];
    }
    text
}

/// What follows `mark`, if that comes next.
#[inline]
fn after(text: &str, mark: u8) -> Option<&str> {
    skip_spaces(text).strip_prefix(char::from(mark))
}

/// The length of the value that starts `bytes`.
#[inline(always)]
pub(super) fn value_length(bytes: &[u8]) -> Option<usize> {
    let plain = match bytes {
        [b'"', inner @ ..] => json_string_end(inner).filter(|end| inner[*end] == b'"').map(|end| end + 2),
        [b'0', b'0'..=b'9', ..] => None,
        [b'0'..=b'9', ..] => plain_number_length(bytes),
        [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => Some(4),
        _ => None,
    };
    plain.or_else(|| parsed_length(bytes))
}

fn parsed_length(bytes: &[u8]) -> Option<usize> {
    // The parser would pass over spaces.
    bytes.first().filter(|byte| !byte.is_ascii_whitespace())?;
    Some(<&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).ok()?.get().len())
}

/// The length of the number that starts `bytes`, unless it has an exponent or is malformed.
#[inline]
fn plain_number_length(bytes: &[u8]) -> Option<usize> {
    let digits = |from: usize| bytes[from..].iter().position(|byte| !byte.is_ascii_digit());
    let mut length = digits(0)?;
    if bytes[length] == b'.' {
        length += 1 + digits(length + 1).filter(|count| *count > 0)?;
    }
    (!matches!(bytes[length], b'e' | b'E')).then_some(length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::text::json::parse_members;

    const KEYS: &[&str] = &["\"a\":", " \"é b\" : ", "\"\":", "\"\\n\":", "\"a\"", "\"\t\":"];
    const VALUES: &[&str] = &[
        "1",
        "12.50",
        "-0",
        "1e5",
        "1.",
        "01",
        "true",
        "null ",
        "nul",
        "\"é\"",
        "\"\\\"\"",
        "\"\\x\"",
        "\"\t\"",
        "[1, {}]",
        "{\"a\":[]}",
        "",
    ];

    proptest! {
        #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_walk_that_ends_has_seen_what_the_parser_sees(
            members in prop::collection::vec((select(KEYS), select(VALUES)), 1..3),
            end in select(vec!["}", " }\r\n", ",}", "}x", ""]),
        ) {
            let text = format!("{{{}{end}", Vec::from_iter(members.iter().map(|(key, json)| [*key, json].concat())).join(","));
            let mut seen = Vec::new();
            let ended = walk(&text, |key, json| {
                seen.push((key.to_owned(), json));
                Some(())
            });
            let parsed = parse_members(&text).ok().filter(|_| members.iter().all(|(key, _)| !key.contains('\\')));
            let parsed = parsed.map(|all| Vec::from_iter(all.into_iter().map(|(key, json)| (key, json.get()))));
            prop_assert_eq!(ended.map(|()| seen), parsed);
        }
    }
}
