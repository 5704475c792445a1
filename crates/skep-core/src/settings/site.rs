//! Reads `hive-site.xml`: a `<configuration>` of `<property>` elements, each with a name and a value.

use encoding_rs::{Encoding, UTF_8};
use quick_xml::events::Event;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::SettingsError;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Document {
    Configuration(Configuration),
}

#[derive(Deserialize)]
pub(super) struct Configuration {
    #[serde(default, rename = "property")]
    pub properties: Vec<Property>,
    #[serde(default, rename = "include")]
    pub includes: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct Property {
    #[serde(alias = "@name")]
    pub name: String,
    #[serde(alias = "@value")]
    pub value: Option<String>,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Configuration, SettingsError> {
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
