//! Functions that take a regular expression. PCRE2 runs them, since its syntax is all but Java's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use pcre2::bytes::{CaptureLocations, Regex, RegexBuilder};
use skep_core::HiveType;
use skep_values::Value;

use super::collections::map_of;
use super::{BOOLEAN, Function, INT, TEXT};

type Outcome<T> = Result<T, String>;

/// How many compiled expressions each thread keeps.
const CACHED: usize = 64;

pub(super) const FUNCTIONS: &[Function] = &[
    ("rlike regexp", |f| {
        f.takes(&[TEXT, TEXT])?
            .try_rows(BOOLEAN, |a| Ok(compiled(a.text(1))?.is_match(a.bytes(0)).map_err(describe)?.into()))
    }),
    ("regexp_extract", |f| {
        f.takes_from(2, &[TEXT, TEXT, INT])?.try_rows(TEXT, |a| {
            match matches(a.text(0), a.text(1))?.next().transpose()? {
                Some(captures) => Ok(group(&captures, a.int_or(2, 1))?.into()),
                None => Ok("".into()),
            }
        })
    }),
    ("regexp_replace", |f| {
        f.takes(&[TEXT, TEXT, TEXT])?.try_rows(TEXT, |a| {
            let (text, mut replaced, mut done) = (a.text(0), String::new(), 0);
            for captures in matches(text, a.text(1))? {
                let captures = captures?;
                replaced.push_str(text.get(done..captures.span.start).unwrap_or_default());
                expand(a.text(2), &captures, &mut replaced)?;
                done = captures.span.end;
            }
            Ok((replaced + text.get(done..).unwrap_or_default()).into())
        })
    }),
    ("split", |f| {
        f.takes(&[TEXT, TEXT])?.try_rows(HiveType::Array(TEXT.into()), |a| {
            Ok(Value::Array(split(a.text(0), a.text(1), usize::MAX)?.into_iter().map(Value::from).collect()))
        })
    }),
    ("str_to_map", |f| {
        f.takes_from(1, &[TEXT, TEXT, TEXT])?.try_rows(HiveType::Map(TEXT.into(), TEXT.into()), |a| {
            let mut pairs = split(a.text(0), a.text_or(1, ","), usize::MAX)?;
            while pairs.len() > 1 && pairs.pop_if(|last| last.is_empty()).is_some() {}
            let entry = |pair| {
                split(pair, a.text_or(2, ":"), 2).map(|parts| (parts[0].into(), parts.get(1).copied().into()))
            };
            Ok(map_of(pairs.into_iter().map(entry).collect::<Outcome<Vec<_>>>()?.into_iter()))
        })
    }),
];

fn describe(error: pcre2::Error) -> String {
    error.to_string()
}

fn compiled(pattern: &str) -> Outcome<Rc<Regex>> {
    thread_local!(static CACHE: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| {
        if let Some(regex) = cache.get(pattern) {
            return Ok(regex.clone());
        }
        let regex = RegexBuilder::new()
            .utf(true)
            .jit_if_available(true)
            .max_jit_stack_size(Some(16 << 20))
            .build(pattern)
            .map_err(|error| format!("'{pattern}' is not a regular expression: {error}"))?;
        if cache.len() == CACHED {
            cache.clear();
        }
        Ok(cache.entry(pattern.to_owned()).or_insert(Rc::new(regex)).clone())
    })
}

/// One match in a text.
struct Captures<'t> {
    text: &'t str,
    groups: CaptureLocations,
    span: std::ops::Range<usize>,
}

/// The matches of `pattern` in `text`, found as Java finds them: after an empty one, a character further on.
fn matches<'t>(
    text: &'t str,
    pattern: &str,
) -> Outcome<impl Iterator<Item = Outcome<Captures<'t>>> + use<'t>> {
    let (regex, mut from) = (compiled(pattern)?, Some(0));
    Ok(std::iter::from_fn(move || {
        let mut groups = regex.capture_locations();
        let found = regex
            .captures_read_at(&mut groups, text.as_bytes(), from.take()?)
            .map_err(describe)
            .transpose()?;
        Some(found.map(|found| {
            let span = found.start()..found.end();
            let step = text.get(span.end..).and_then(|rest| rest.chars().next()).map(char::len_utf8);
            from = if span.is_empty() { step.map(|step| span.end + step) } else { Some(span.end) };
            Captures { text, groups, span }
        }))
    }))
}

fn group<'t>(captures: &Captures<'t>, index: i64) -> Outcome<Option<&'t str>> {
    let known = usize::try_from(index).ok().filter(|index| *index < captures.groups.len());
    let span = captures.groups.get(known.ok_or_else(|| format!("the expression has no group {index}"))?);
    Ok(span.and_then(|(start, end)| captures.text.get(start..end)))
}

/// Java's replacement text: `$1` is a group and a backslash quotes.
fn expand(template: &str, captures: &Captures<'_>, out: &mut String) -> Outcome<()> {
    let mut chars = template.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => out.extend(chars.next()),
            '$' => {
                let mut index = chars
                    .next()
                    .and_then(|c| c.to_digit(10))
                    .ok_or("a $ in the replacement needs a group's number")?;
                while let Some(longer) = chars
                    .clone()
                    .next()
                    .and_then(|c| c.to_digit(10))
                    .map(|digit| index * 10 + digit)
                    .filter(|n| (*n as usize) < captures.groups.len())
                {
                    (index, _) = (longer, chars.next());
                }
                out.push_str(group(captures, index.into())?.unwrap_or_default());
            }
            _ => out.push(c),
        }
    }
    Ok(())
}

/// At most `limit` pieces. As in Java, an empty match at the start makes no empty piece.
fn split<'t>(text: &'t str, pattern: &str, limit: usize) -> Outcome<Vec<&'t str>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in matches(text, pattern)? {
        let found = found?.span;
        if found.end > 0 && pieces.len() + 1 < limit {
            pieces.push(text.get(done..found.start).unwrap_or_default());
            done = found.end;
        }
    }
    pieces.push(text.get(done..).unwrap_or_default());
    Ok(pieces)
}
