//! Functions that pick parts out of JSON and URLs.

use datafusion_spark::function::url::try_parse_url;
use serde_json::Value as Json;
use skep_values::Value;

use super::{Call, Function, TEXT};

pub(super) const FUNCTIONS: &[Function] = &[
    ("get_json_object", |f| {
        f.takes(&[TEXT, TEXT])?.rows(TEXT, |a| {
            serde_json::from_str(a.text(0))
                .ok()
                .and_then(|json| follow(json, a.text(1)))
                .and_then(text)
                .into()
        })
    }),
    ("#json_member", |f| {
        f.takes(&[TEXT, TEXT])?.rows(TEXT, |a| {
            serde_json::from_str(a.text(0))
                .ok()
                .and_then(|json| member(json, a.text(1), false))
                .and_then(text)
                .into()
        })
    }),
    ("parse_url", |f| f.takes_from(2, &[TEXT, TEXT, TEXT])?.native(try_parse_url(), TEXT)),
    ("#url_part", |mut f| {
        // `QUERY:key` is parse_url's two last arguments in one.
        if let Some(key) = f.args[1].constant(|part| Some(part.as_str()?.strip_prefix("QUERY:")?.to_owned()))
        {
            f.args.truncate(1);
            for part in ["QUERY", &key] {
                f.args.push(crate::Typed::literal(Value::from(part), TEXT)?);
            }
        }
        Call::takes_from(f, 2, &[TEXT, TEXT, TEXT])?.native(try_parse_url(), TEXT)
    }),
];

fn text(json: Json) -> Option<String> {
    match json {
        Json::Null => None,
        Json::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

/// Hive's subset of JSONPath: `$`, `.name`, `[n]` and `[*]`.
fn follow(mut json: Json, path: &str) -> Option<Json> {
    for (index, step) in path.strip_prefix('$')?.split('.').enumerate() {
        let mut parts = step.split('[');
        match parts.next()? {
            "" if index == 0 => {}
            _ if index == 0 => return None,
            name => json = member(json, name, true)?,
        }
        for subscript in parts {
            json = match (subscript.strip_suffix(']')?, json) {
                ("*", Json::Array(mut elements)) if elements.len() == 1 => elements.remove(0),
                ("*", Json::Array(elements)) if !elements.is_empty() => Json::Array(elements),
                (position, Json::Array(elements)) => elements.into_iter().nth(position.parse().ok()?)?,
                _ => return None,
            };
        }
    }
    Some(json)
}

/// With `across`, the member of an array is the array of its elements' members.
fn member(json: Json, name: &str, across: bool) -> Option<Json> {
    match json {
        Json::Object(mut members) => members.remove(name),
        Json::Array(elements) if across => {
            let found = elements.into_iter().filter_map(|element| member(element, name, true));
            let flat: Vec<Json> = found
                .flat_map(|found| if let Json::Array(many) = found { many } else { vec![found] })
                .collect();
            (!flat.is_empty()).then_some(Json::Array(flat))
        }
        _ => None,
    }
}
