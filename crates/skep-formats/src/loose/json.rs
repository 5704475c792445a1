//! Works out the columns of a JSON file.

use std::sync::Arc;

use serde_json::value::RawValue;
use skep_core::storage::FileReader;
use skep_core::{Field, HiveType};

use super::spelling::Guess;
use crate::text::json::{Objects, elements, members};
use crate::text::lines::Lines;
use crate::{FormatError, Result};

/// Deeper values are kept as JSON text.
const MAX_DEPTH: usize = 32;
/// An object with more distinct keys than this is refused, since each would be a column.
const MAX_KEYS: usize = 10_000;

#[derive(Default)]
enum Shape {
    #[default]
    Unknown,
    Scalar(Guess),
    Text,
    Array(Box<Shape>),
    Object(Vec<(String, Shape)>),
}

/// The columns of a JSON file. Where values of one key differ in kind, the column holds their JSON text.
pub fn json_fields(file: Arc<dyn FileReader>) -> Result<Vec<Field>> {
    let (mut objects, mut shape) = (Objects::new(Lines::open(file, None, 0, 0)?), Shape::Unknown);
    while let Some((line, object)) = objects.next()? {
        shape.add(&object, 0);
        match &shape {
            Shape::Object(keys) if keys.len() <= MAX_KEYS => {}
            Shape::Object(_) => {
                return Err(objects.lines.error(line, format!("the objects have more than {MAX_KEYS} keys")));
            }
            _ => return Err(objects.lines.error(line, "a row must be a JSON object")),
        }
    }
    match shape.to_type() {
        HiveType::Struct(fields) => Ok(fields),
        _ => Err(FormatError::NoColumns(objects.lines.path)),
    }
}

impl Shape {
    fn add(&mut self, json: &RawValue, depth: usize) {
        let first = json.get().as_bytes()[0];
        if let Self::Unknown = self {
            *self = match first {
                b'n' => return,
                b'[' if depth < MAX_DEPTH => Self::Array(Box::default()),
                b'{' if depth < MAX_DEPTH => Self::Object(Vec::new()),
                _ => Self::Scalar(Guess::standard()),
            };
        }
        match (&mut *self, first) {
            (_, b'n') => {}
            (Self::Array(element), b'[') => {
                elements(json).into_iter().flatten().for_each(|json| element.add(json, depth + 1))
            }
            (Self::Object(keys), b'{') if keys.len() <= MAX_KEYS => {
                for (key, json) in members(json).into_iter().flatten().take(MAX_KEYS + 1) {
                    let key = key.trim().to_lowercase();
                    let index = keys.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                        keys.push((key, Self::Unknown));
                        keys.len() - 1
                    });
                    keys[index].1.add(json, depth + 1);
                }
            }
            (Self::Scalar(guess), b't' | b'f' | b'-' | b'0'..=b'9') => guess.add(json.get()),
            _ => *self = Self::Text,
        }
    }

    fn to_type(&self) -> HiveType {
        match self {
            Self::Scalar(guess) => guess.outcome().1,
            Self::Array(element) => HiveType::Array(element.to_type().into()),
            Self::Object(keys) if !keys.is_empty() => {
                HiveType::Struct(keys.iter().map(|(key, shape)| Field::new(key, shape.to_type())).collect())
            }
            _ => HiveType::String,
        }
    }
}
