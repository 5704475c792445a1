//! Reads JSON: an object a line, as Hive's `JsonSerDe` does, or objects over several lines, or an array of them.
//!
//! Values stay as raw text until their column's type is known, so a decimal keeps all its digits.

use std::collections::VecDeque;
use std::fmt;

use base64::Engine;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use skep_core::HiveType;
use skep_values::{Cast, Strictness, Value};

use super::lines::{Lines, MAX_RECORD_BYTES};
use super::patterned;
use crate::{Batches, Reading, Result};

/// The objects of a file, each with the number of its first line.
struct Objects {
    pub lines: Lines,
    ready: VecDeque<(u64, Box<RawValue>)>,
}

impl Objects {
    pub fn new(lines: Lines) -> Self {
        Self { lines, ready: VecDeque::new() }
    }

    pub fn next(&mut self) -> Result<Option<(u64, Box<RawValue>)>> {
        let (mut text, mut line, mut first, mut tried) =
            (String::new(), Vec::new(), self.lines.number + 1, 0);
        while self.ready.is_empty() {
            let more = self.lines.next(&mut line)?;
            if more {
                text.extend([
                    str::from_utf8(&line)
                        .map_err(|_| self.lines.error(self.lines.number, "the text is not UTF-8"))?,
                    "\n",
                ]);
            }
            // A value of many lines is parsed again only each time its text doubles.
            if more && text.len() < 2 * tried {
                continue;
            }
            match serde_json::Deserializer::from_str(&text)
                .into_iter()
                .collect::<serde_json::Result<Vec<&RawValue>>>()
            {
                Err(error) if error.is_eof() && more && text.len() <= MAX_RECORD_BYTES => tried = text.len(),
                Err(error) => {
                    let cause = error.to_string().replace(&format!(" line {}", error.line()), "");
                    let line = if error.is_eof() { first } else { first + error.line() as u64 - 1 };
                    return Err(self.lines.error(line, format!("this is not JSON: {cause}")));
                }
                Ok(values) => {
                    let (mut counted, mut line) = (0, first);
                    for object in values
                        .into_iter()
                        .flat_map(|value| elements(value.get()).unwrap_or_else(|| vec![value]))
                    {
                        let offset = object.get().as_ptr().addr() - text.as_ptr().addr();
                        line += text[std::mem::replace(&mut counted, offset)..offset].matches('\n').count()
                            as u64;
                        self.ready.push_back((line, object.to_owned()));
                    }
                    if !more {
                        break;
                    }
                    (text, first, tried) = (String::new(), self.lines.number + 1, 0);
                }
            }
        }
        Ok(self.ready.pop_front())
    }
}

pub(crate) fn elements(json: &str) -> Option<Vec<&RawValue>> {
    json.starts_with('[').then(|| serde_json::from_str(json).ok())?
}

/// An object's keys and values, in order.
pub(crate) fn members(json: &str) -> Option<Vec<(String, &RawValue)>> {
    parse_members(json).ok()
}

pub(crate) fn parse_members(text: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    struct Members<'a>(Vec<(String, &'a RawValue)>);
    impl<'a> Deserialize<'a> for Members<'a> {
        fn deserialize<D: Deserializer<'a>>(deserializer: D) -> std::result::Result<Self, D::Error> {
            deserializer.deserialize_map(Self(Vec::new()))
        }
    }
    impl<'a> Visitor<'a> for Members<'a> {
        type Value = Self;
        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }
        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
            while let Some(member) = map.next_entry()? {
                self.0.push(member);
            }
            Ok(self)
        }
    }
    serde_json::from_str::<Members<'_>>(text).map(|members| members.0)
}

fn find<'a>(members: &[(String, &'a RawValue)], name: &str) -> Option<&'a RawValue> {
    let is_named =
        |key: &str| key.eq_ignore_ascii_case(name) || (!key.is_ascii() && key.to_lowercase() == name);
    members.iter().rfind(|(key, _)| is_named(key.trim())).map(|(_, value)| *value)
}

pub(super) fn read(lines: Lines, patterns: Vec<String>, reading: Reading) -> Batches {
    let mut objects = Objects::new(lines);
    reading.batches(move |reading, builders| {
        let Some((line, object)) = objects.next()? else { return Ok(None) };
        let members =
            members(object.get()).ok_or_else(|| objects.lines.error(line, "a row must be a JSON object"))?;
        if !members.is_empty() && !reading.fields.iter().any(|field| find(&members, &field.name).is_some()) {
            reading.remarks.add("objects have none of the table's columns", || {
                format!("{}, line {line}", objects.lines.path.display())
            });
        }
        for (builder, (index, _)) in builders.iter_mut().zip(&reading.wanted) {
            let field = &reading.fields[*index];
            let value =
                typed(find(&members, &field.name), &field.ty, reading.cast(Strictness::Strict), &patterns)
                    .map_err(|(json, ty)| {
                        objects.lines.error(
                            line,
                            format!(
                                "column {}: {} does not fit type {ty}",
                                field.name,
                                json.chars().take(80).collect::<String>()
                            ),
                        )
                    })?;
            builder.push(&value)?;
        }
        Ok(Some(object.get().len()))
    })
}

/// The value of `json` as a `ty`, or the innermost text and type that do not fit.
fn typed<'a>(
    json: Option<&RawValue>,
    ty: &HiveType,
    cast: Cast,
    patterns: &[String],
) -> std::result::Result<Value<'a>, (String, HiveType)> {
    let Some(json) = json.filter(|json| json.get() != "null") else { return Ok(Value::Null) };
    let misfit = || (json.get().to_owned(), ty.clone());
    let inner = |json, ty| typed(json, ty, cast, patterns);
    let parse = |text: &str, ty| cast.parse(text, ty).map(Value::into_owned).ok_or_else(misfit);
    Ok(match ty {
        HiveType::Array(element) => Value::Array(
            elements(json.get())
                .ok_or_else(misfit)?
                .into_iter()
                .map(|json| inner(Some(json), element))
                .collect::<std::result::Result<_, _>>()?,
        ),
        HiveType::Map(key, value) => {
            let entry = |(name, json): (String, _)| Ok((parse(&name, key)?, inner(Some(json), value)?));
            Value::Map(
                members(json.get())
                    .ok_or_else(misfit)?
                    .into_iter()
                    .map(entry)
                    .collect::<std::result::Result<_, _>>()?,
            )
        }
        HiveType::Struct(fields) => {
            let members = members(json.get()).ok_or_else(misfit)?;
            Value::Struct(
                fields
                    .iter()
                    .map(|field| inner(find(&members, &field.name), &field.ty))
                    .collect::<std::result::Result<_, _>>()?,
            )
        }
        HiveType::Union(variants) => {
            let (tag, json) = members(json.get()).and_then(|mut members| members.pop()).ok_or_else(misfit)?;
            let (tag, variant) = tag
                .parse::<u8>()
                .ok()
                .and_then(|tag| Some((tag, variants.get(usize::from(tag))?)))
                .ok_or_else(misfit)?;
            Value::Union(tag as i8, inner(Some(json), variant)?.into())
        }
        _ => {
            let text = serde_json::from_str::<String>(json.get()).unwrap_or_else(|_| json.get().to_owned());
            match ty {
                HiveType::Binary => {
                    base64::engine::general_purpose::STANDARD.decode(&text).map_err(|_| misfit())?.into()
                }
                HiveType::String => text.into(),
                _ if text.is_empty() && !ty.is_text() => Value::Null,
                _ => patterned(&text, ty, patterns).map_or_else(|| parse(&text, ty), Ok)?,
            }
        }
    })
}
