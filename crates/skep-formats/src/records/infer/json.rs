//! Works out the columns of JSON files. Where values of one key differ in kind, the column holds their JSON text.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::value::RawValue;
use skep_core::storage::Storage;
use skep_core::{Field, HiveType};

use super::digits::Digits;
use super::{Expected, Inferred};
use crate::Result;
use crate::records::file::{Input, error_at, file_frames};
use crate::records::json::syntax_problem;
use crate::records::{Dialect, RecordFile};
use crate::text::json::{elements, members};

/// Deeper values are kept as JSON text.
const MAX_DEPTH: usize = 32;
/// Records with more distinct keys than this are refused, since each would be a column.
const MAX_KEYS: usize = 10_000;

#[derive(Default)]
enum Shape {
    #[default]
    Unknown,
    Boolean,
    Number(Digits),
    Text,
    Array(Box<Shape>),
    Object(Keys),
}

#[derive(Default)]
struct Keys {
    shapes: Vec<(String, Shape)>,
    places: HashMap<String, usize>,
}

impl Keys {
    /// Takes account of an object's members, unless they make too many keys.
    fn add(&mut self, members: Vec<(String, &RawValue)>, depth: usize) -> Option<()> {
        for (key, json) in members {
            let place = *self.places.entry(key.trim().to_lowercase()).or_insert_with_key(|key| {
                self.shapes.push((key.clone(), Shape::Unknown));
                self.shapes.len() - 1
            });
            if place == MAX_KEYS {
                return None;
            }
            self.shapes[place].1.add(json, depth + 1);
        }
        Some(())
    }

    fn fields(&self) -> Vec<Field> {
        self.shapes.iter().map(|(key, shape)| Field::new(key, shape.to_type())).collect()
    }
}

impl Shape {
    fn add(&mut self, json: &RawValue, depth: usize) {
        let first = json.get().as_bytes()[0];
        if let Self::Unknown = self {
            *self = match first {
                b'n' => return,
                b't' | b'f' => Self::Boolean,
                b'[' if depth < MAX_DEPTH => Self::Array(Box::default()),
                b'{' if depth < MAX_DEPTH => Self::Object(Keys::default()),
                _ => Self::Number(Digits::default()),
            };
        }
        match (&mut *self, first) {
            (_, b'n') | (Self::Boolean, b't' | b'f') => {}
            (Self::Number(digits), b'-' | b'0'..=b'9') => digits.add(json.get()),
            (Self::Array(element), b'[') => {
                elements(json).into_iter().flatten().for_each(|json| element.add(json, depth + 1));
            }
            (Self::Object(keys), b'{') => {
                if members(json).and_then(|members| keys.add(members, depth)).is_none() {
                    *self = Self::Text;
                }
            }
            _ => *self = Self::Text,
        }
    }

    fn to_type(&self) -> HiveType {
        match self {
            Self::Boolean => HiveType::Boolean,
            Self::Number(digits) => digits.to_type().unwrap_or(HiveType::String),
            Self::Array(element) => HiveType::Array(element.to_type().into()),
            Self::Object(keys) if !keys.shapes.is_empty() => HiveType::Struct(keys.fields()),
            _ => HiveType::String,
        }
    }
}

fn add_record(keys: &mut Keys, text: &str) -> std::result::Result<(), String> {
    let members = crate::text::json::parse_members(text).map_err(|error| syntax_problem(text, &error))?;
    keys.add(members, 0).ok_or_else(|| format!("the objects have more than {MAX_KEYS} keys"))
}

pub(super) fn infer(
    storage: &dyn Storage,
    paths: &[PathBuf],
    dialect: &Dialect,
    expected: &Expected,
) -> Result<Inferred> {
    let mut keys = Keys::default();
    for path in paths {
        let mut input = Input::open(&storage.open(path)?, dialect)?;
        let mut frames = file_frames(dialect);
        while input.fill(&mut frames)? {
            while let Some(frame) = frames.next() {
                let added = frames.checked_text(&frame, dialect).and_then(|text| add_record(&mut keys, text));
                added.map_err(|problem| error_at(path, frame.line, problem))?;
            }
        }
    }
    let mut fields = keys.fields();
    for (place, field) in fields.iter_mut().enumerate() {
        if let Some(ty) = expected.type_of(place, &field.name) {
            field.ty = ty;
        }
    }
    Ok(Inferred { formats: vec![RecordFile::new(fields.clone(), dialect.clone()); paths.len()], fields })
}
