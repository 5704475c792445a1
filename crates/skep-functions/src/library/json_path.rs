//! Hive's subset of JSONPath: `$`, `.name`, `[n]` and `[*]`.
//!
//! A path that leads to one place is followed while the document is parsed, and nothing else of it is kept. A path
//! that gathers from an array's elements is followed in the document's tree. Either way all of it must be JSON.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

#[derive(Clone, Copy)]
enum Step<'p> {
    /// A member of an object. That of an array is the array of its elements' members.
    Member(&'p str),
    /// A member of an object, and of nothing else.
    Key(&'p str),
    Element(usize),
    All,
}

pub(super) struct Path<'p>(Vec<Step<'p>>);

impl<'p> Path<'p> {
    /// The path that `text` spells, if it does.
    pub fn parse(text: &'p str) -> Option<Self> {
        let mut steps = Vec::new();
        for (index, step) in text.strip_prefix('$')?.split('.').enumerate() {
            let mut parts = step.split('[');
            match parts.next()? {
                "" if index == 0 => {}
                _ if index == 0 => return None,
                name => steps.push(Step::Member(name)),
            }
            for subscript in parts {
                steps.push(match subscript.strip_suffix(']')? {
                    "*" => Step::All,
                    position => Step::Element(position.parse().ok()?),
                });
            }
        }
        Some(Self(steps))
    }

    /// The path to the member `name` of the document.
    pub fn key(name: &'p str) -> Self {
        Self(vec![Step::Key(name)])
    }

    /// What it leads to in `document`: a string's own text, or else JSON.
    pub fn find<'d>(&self, document: &'d str) -> Option<Cow<'d, str>> {
        let mut parser = serde_json::Deserializer::from_str(document);
        let found = Follow(Some(&self.0)).deserialize(&mut parser).ok()?;
        parser.end().ok()?;
        match found {
            Found::Nothing => None,
            Found::Text(text) => Some(text),
            Found::Gathered => self.find_in_tree(document).map(Cow::Owned),
        }
    }

    fn find_in_tree(&self, document: &str) -> Option<String> {
        let mut json = serde_json::from_str(document).ok()?;
        for step in &self.0 {
            json = match (*step, json) {
                (Step::Member(name), json) => member(json, name)?,
                (Step::Key(name), Json::Object(mut members)) => members.remove(name)?,
                (Step::All, Json::Array(mut elements)) if elements.len() == 1 => elements.remove(0),
                (Step::All, Json::Array(elements)) if !elements.is_empty() => Json::Array(elements),
                (Step::Element(position), Json::Array(elements)) => elements.into_iter().nth(position)?,
                _ => return None,
            };
        }
        match json {
            Json::Null => None,
            Json::String(text) => Some(text),
            other => Some(other.to_string()),
        }
    }
}

fn member(json: Json, name: &str) -> Option<Json> {
    match json {
        Json::Object(mut members) => members.remove(name),
        Json::Array(elements) => {
            let found = elements.into_iter().filter_map(|element| member(element, name));
            let flat: Vec<Json> = found
                .flat_map(|found| if let Json::Array(many) = found { many } else { vec![found] })
                .collect();
            (!flat.is_empty()).then_some(Json::Array(flat))
        }
        _ => None,
    }
}

enum Found<'d> {
    Nothing,
    Text(Cow<'d, str>),
    /// The path gathers from an array's elements.
    Gathered,
}

/// Parses a value, and follows these steps into it. A value that is off the path has none, and is only checked.
#[derive(Clone, Copy)]
struct Follow<'s>(Option<&'s [Step<'s>]>);

impl Follow<'_> {
    #[inline]
    fn scalar<'d, E>(self, text: impl FnOnce() -> Cow<'d, str>) -> Result<Found<'d>, E> {
        Ok(if let Some([]) = self.0 { Found::Text(text()) } else { Found::Nothing })
    }
}

impl<'d> DeserializeSeed<'d> for Follow<'_> {
    type Value = Found<'d>;

    #[inline]
    fn deserialize<D: Deserializer<'d>>(self, parser: D) -> Result<Found<'d>, D::Error> {
        parser.deserialize_any(self)
    }
}

#[derive(Deserialize)]
struct Name<'d>(#[serde(borrow)] Cow<'d, str>);

impl<'d> Visitor<'d> for Follow<'_> {
    type Value = Found<'d>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Found<'d>, E> {
        Ok(Found::Nothing)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Found<'d>, E> {
        self.scalar(|| if value { "true" } else { "false" }.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Found<'d>, E> {
        self.scalar(|| value.to_string().into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Found<'d>, E> {
        self.scalar(|| value.to_string().into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Found<'d>, E> {
        self.scalar(|| Json::from(value).to_string().into())
    }

    fn visit_borrowed_str<E>(self, text: &'d str) -> Result<Found<'d>, E> {
        self.scalar(|| text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Found<'d>, E> {
        self.scalar(|| text.to_owned().into())
    }

    fn visit_seq<A: SeqAccess<'d>>(self, mut elements: A) -> Result<Found<'d>, A::Error> {
        let (wanted, mut found) = match self.0 {
            Some([]) => {
                let whole = Json::deserialize(SeqAccessDeserializer::new(elements))?;
                return Ok(Found::Text(whole.to_string().into()));
            }
            Some([Step::Element(position), rest @ ..]) => (Some((*position, rest)), Found::Nothing),
            Some([Step::Member(_) | Step::All, ..]) => (None, Found::Gathered),
            _ => (None, Found::Nothing),
        };
        for position in 0.. {
            let rest = wanted.filter(|(wanted, _)| *wanted == position).map(|(_, rest)| rest);
            match elements.next_element_seed(Follow(rest))? {
                Some(inner) if rest.is_some() => found = inner,
                Some(_) => {}
                None => break,
            }
        }
        Ok(found)
    }

    fn visit_map<A: MapAccess<'d>>(self, mut members: A) -> Result<Found<'d>, A::Error> {
        let wanted = match self.0 {
            Some([]) => {
                let whole = Json::deserialize(MapAccessDeserializer::new(members))?;
                return Ok(Found::Text(whole.to_string().into()));
            }
            Some([Step::Member(name) | Step::Key(name), rest @ ..]) => Some((*name, rest)),
            _ => None,
        };
        // Of two members with one name, the later counts.
        let mut found = Found::Nothing;
        while let Some(Name(name)) = members.next_key()? {
            let rest = wanted.filter(|(wanted, _)| *wanted == name).map(|(_, rest)| rest);
            let inner = members.next_value_seed(Follow(rest))?;
            if rest.is_some() {
                found = inner;
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn documents() -> impl Strategy<Value = String> {
        let scalars =
            ["null", "true", "-0", "7", "1.50", "1e2", "1e999", "\"é\"", r#""\n""#, r#""\ud800""#, "x"];
        select(scalars.map(String::from).to_vec()).prop_recursive(3, 12, 3, |inner| {
            let member = (select(vec!["a", "b", r"\u0061"]), inner.clone());
            let member = member.prop_map(|(name, value)| format!("\"{name}\": {value}"));
            prop_oneof![
                prop::collection::vec(inner, 0..3).prop_map(|parts| format!("[{}]", parts.join(", "))),
                prop::collection::vec(member, 0..4).prop_map(|parts| format!("{{{}}}", parts.join(","))),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_path_leads_to_the_same_while_parsing_as_in_the_tree(document in documents()) {
            let paths = ["$", "$.a", "$.a.b", "$[1]", "$[0].a", "$.a[0]", "$.b[*]", "$[*].a", "$[0][0]"];
            for path in paths.map(|path| Path::parse(path).unwrap()).into_iter().chain([Path::key("a")]) {
                prop_assert_eq!(path.find(&document).map(Cow::into_owned), path.find_in_tree(&document));
            }
        }
    }
}
