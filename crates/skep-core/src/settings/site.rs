//! Reads `hive-site.xml`: a `<configuration>` of `<property>` elements, each with a name and a value.

use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use quick_xml::events::Event;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::SettingsError;

const MAX_INCLUDE_DEPTH: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Document {
    Configuration(Configuration),
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(default, rename = "$value")]
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    Property(Property),
    /// `xi:include`.
    Include(Include),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Property {
    #[serde(alias = "@name")]
    name: String,
    #[serde(alias = "@value")]
    value: Option<String>,
}

#[derive(Deserialize)]
struct Include {
    #[serde(rename = "@href")]
    href: String,
    /// Lets the file be missing.
    fallback: Option<IgnoredAny>,
}

/// The names and values in the file at `path` and in those that it includes, in order.
pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>, SettingsError> {
    let mut properties = Vec::new();
    read_into(&mut properties, path, 0)?;
    Ok(properties)
}

fn read_into(properties: &mut Vec<(String, String)>, path: &Path, depth: usize) -> Result<(), SettingsError> {
    if depth > MAX_INCLUDE_DEPTH {
        return Err(SettingsError::IncludesTooDeep(MAX_INCLUDE_DEPTH));
    }
    for entry in parse(&std::fs::read(path).map_err(SettingsError::Read)?)?.entries {
        match entry {
            // Hadoop skips a property with no value.
            Entry::Property(Property { name, value: Some(value) }) if !value.trim().is_empty() => {
                properties.push((name, value));
            }
            Entry::Include(include) => {
                let included = include.path_from(path);
                if include.fallback.is_none() || included.exists() {
                    read_into(properties, &included, depth + 1).map_err(|source| {
                        SettingsError::Included { path: included, source: source.into() }
                    })?;
                }
            }
            Entry::Property(_) | Entry::Other => {}
        }
    }
    Ok(())
}

impl Include {
    fn path_from(&self, including: &Path) -> PathBuf {
        let href = self.href.trim_start_matches("file://").trim_start_matches("file:");
        including.parent().unwrap_or(including).join(href)
    }
}

fn parse(bytes: &[u8]) -> Result<Configuration, SettingsError> {
    let (text, encoding, malformed) = declared_encoding(bytes).unwrap_or(UTF_8).decode(bytes);
    if malformed {
        return Err(SettingsError::Encoding(encoding.name()));
    }
    let mut reader = quick_xml::de::Deserializer::from_str(&text);
    match Document::deserialize(&mut reader) {
        Ok(Document::Configuration(configuration)) => Ok(configuration),
        Err(source) => {
            let read = reader.get_ref().get_ref().buffer_position() as usize;
            let line = 1 + text.bytes().take(read).filter(|byte| *byte == b'\n').count();
            Err(SettingsError::Xml { line, source })
        }
    }
}

fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let first_tag = str::from_utf8(bytes.split_inclusive(|byte| *byte == b'>').next()?).ok()?;
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_str(first_tag).read_event() else {
        return None;
    };
    // A declaration that reads as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(declaration.encoding()?.ok()?.as_bytes()).map(Encoding::output_encoding)
}
