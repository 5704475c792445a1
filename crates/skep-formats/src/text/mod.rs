//! Text tables: Hive's `LazySimpleSerDe`, `OpenCSVSerde` and `JsonSerDe`.

mod delimited;
mod join;
pub(crate) mod json;
pub(crate) mod lines;
mod quoted;
mod write;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::Encoding;
pub use join::Joiner;
use skep_core::Properties;
use skep_core::storage::FileReader;
pub use write::encoder;

use self::lines::Lines;
use crate::io::is_plain;
use crate::{Batches, Compression, FormatError, Reading, Result};

/// The class of `ROW FORMAT DELIMITED`.
pub const DELIMITED_SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
/// The class of quoted CSV.
pub const CSV_SERDE: &str = "org.apache.hadoop.hive.serde2.OpenCSVSerde";
/// The class of one JSON object a line.
pub const JSON_SERDE: &str = "org.apache.hadoop.hive.serde2.JsonSerDe";

/// How a table's text files are laid out.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct TextFormat {
    syntax: Syntax,
    header_lines: usize,
    footer_lines: usize,
    encoding: Option<&'static Encoding>,
    /// chrono patterns tried on a timestamp before Hive's own spelling.
    timestamp_patterns: Vec<String>,
    /// If it reads a part of a file, the bytes that its lines start in.
    part: Option<Range<u64>>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
enum Syntax {
    Delimited(Delimiters),
    Quoted {
        separator: u8,
        quote: u8,
        escape: Option<u8>,
    },
    Json,
    /// What `COPY` writes: a header, and quotes only where needed.
    Export {
        separator: u8,
    },
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
struct Delimiters {
    /// One for each level of nesting, the fields' first.
    separators: Vec<u8>,
    escape: Option<u8>,
    escapes_line_breaks: bool,
    null: String,
    last_takes_rest: bool,
}

impl TextFormat {
    /// The layout that a SerDe class and its properties describe. As in Hive, table properties count too.
    pub fn new(serde: &str, serde_properties: &Properties, table_properties: &Properties) -> Result<Self> {
        let get = |key: &str| table_properties.get(key).or_else(|| serde_properties.get(key));
        let bad = |key, allowed| FormatError::Property {
            key,
            value: get(key).unwrap_or_default().to_owned(),
            allowed,
        };
        let byte = |key| {
            get(key).map(|text| one_byte(text).ok_or_else(|| bad(key, "one ASCII character"))).transpose()
        };
        let count = |key| {
            get(key).map_or(Ok(0), |text| text.trim().parse().map_err(|_| bad(key, "a number of lines")))
        };
        let is_true = |key| get(key).is_some_and(|text| text.eq_ignore_ascii_case("true"));
        if get("line.delim").is_some_and(|text| one_byte(text) != Some(b'\n')) {
            return Err(bad("line.delim", "only '\\n', as in Hive; CRLF is read too"));
        }
        let syntax = match serde.rsplit('.').next() {
            Some("LazySimpleSerDe") => {
                let field = byte("field.delim")?.or(byte("serialization.format")?).unwrap_or(1);
                // Hive before 3 misspelt this key.
                let collection = byte("collection.delim")?.or(byte("colelction.delim")?).unwrap_or(2);
                let deeper = (4..=8).chain([11]).chain(14..=26).chain(28..=31);
                Syntax::Delimited(Delimiters {
                    separators: [field, collection, byte("mapkey.delim")?.unwrap_or(3)]
                        .into_iter()
                        .chain(deeper)
                        .collect(),
                    escape: byte("escape.delim")?,
                    escapes_line_breaks: is_true("serialization.escape.crlf"),
                    null: get("serialization.null.format").unwrap_or("\\N").to_owned(),
                    last_takes_rest: is_true("serialization.last.column.takes.rest"),
                })
            }
            Some("OpenCSVSerde") => {
                let quote = byte("quoteChar")?.unwrap_or(b'"');
                let escape = byte("escapeChar")?.filter(|escape| *escape != quote);
                Syntax::Quoted { separator: byte("separatorChar")?.unwrap_or(b','), quote, escape }
            }
            Some("JsonSerDe") => Syntax::Json,
            _ => return Err(FormatError::UnknownSerde(serde.to_owned())),
        };
        let label = |label: &str| {
            Encoding::for_label(label.as_bytes())
                .ok_or_else(|| bad("serialization.encoding", "a name such as UTF-8 or ISO-8859-1"))
        };
        let pattern = |java: &str| {
            skep_values::java_time::strftime(java.trim(), None)
                .map_err(|_| bad("timestamp.formats", "Java date patterns, separated by commas"))
        };
        Ok(Self {
            syntax,
            header_lines: count("skip.header.line.count")?,
            footer_lines: count("skip.footer.line.count")?,
            encoding: get("serialization.encoding")
                .map(label)
                .transpose()?
                .filter(|encoding| *encoding != encoding_rs::UTF_8),
            timestamp_patterns: get("timestamp.formats")
                .into_iter()
                .flat_map(|list| list.split(','))
                .map(pattern)
                .collect::<Result<_>>()?,
            part: None,
        })
    }

    /// CSV with a header, as other programs expect it.
    pub fn export_csv(separator: u8) -> Self {
        Self { syntax: Syntax::Export { separator }, header_lines: 1, ..Self::json() }
    }

    /// One JSON object a line.
    pub fn json() -> Self {
        Self {
            syntax: Syntax::Json,
            header_lines: 0,
            footer_lines: 0,
            encoding: None,
            timestamp_patterns: Vec::new(),
            part: None,
        }
    }

    /// Cuts the file at `path`, which has `size` bytes, into parts of about `part_bytes` that can be read at once. It
    /// gives how to read each, in order, and its size.
    ///
    /// A file stays whole if it is compressed, is in another encoding or has a footer. So does one of quoted CSV or of
    /// JSON, where a row may have several lines.
    pub fn parts(&self, path: &Path, size: u64, part_bytes: u64) -> Vec<(Self, u64)> {
        let count = size / part_bytes.max(1);
        let can_be_cut = matches!(self.syntax, Syntax::Delimited(_))
            && self.footer_lines == 0
            && self.encoding.is_none()
            && matches!(Compression::of(path), Ok(Compression::None));
        if count <= 1 || !can_be_cut {
            return vec![(self.clone(), size)];
        }
        let step = size / count;
        let part = |place: u64| {
            let start = place * step;
            let end = if place + 1 < count { start + step } else { u64::MAX };
            (Self { part: Some(start..end), ..self.clone() }, end.min(size) - start)
        };
        (0..count).map(part).collect()
    }

    /// Reads a file, or the one of its [`parts`](Self::parts) that this is for.
    pub fn read(&self, file: Arc<dyn FileReader>, reading: Reading) -> Result<Batches> {
        let lines = match &self.part {
            Some(part) if is_plain(&*file, self.encoding)? => {
                Lines::within(file, part.clone(), self.header_lines)?
            }
            // Its first bytes show it to be UTF-16, so the first part reads it all.
            Some(part) if part.start > 0 => return Ok(Box::new(std::iter::empty())),
            _ => Lines::open(file, self.encoding, self.header_lines, self.footer_lines)?,
        };
        let patterns = self.timestamp_patterns.clone();
        Ok(match self.syntax.clone() {
            Syntax::Delimited(delimiters) => delimited::read(lines, delimiters, patterns, reading),
            Syntax::Quoted { separator, quote, escape } => {
                quoted::read(lines, separator, quote, escape, reading)
            }
            Syntax::Export { separator } => quoted::read(lines, separator, b'"', None, reading),
            Syntax::Json => json::read(lines, patterns, reading),
        })
    }
}

/// A delimiter is a character or, as in Hive, its number.
fn one_byte(text: &str) -> Option<u8> {
    match text.as_bytes() {
        _ if let Ok(number) = text.parse::<i8>() => Some(number as u8),
        [byte] => Some(*byte),
        _ => None,
    }
}

/// Reads a timestamp by the first of a table's own patterns that fits.
fn patterned<'a>(
    text: &str,
    ty: &skep_core::HiveType,
    patterns: &[String],
) -> Option<skep_values::Value<'a>> {
    let patterns = patterns.iter().filter(|_| *ty == skep_core::HiveType::Timestamp);
    let mut parsed = patterns
        .filter_map(|pattern| skep_values::java_time::parse_items(text, pattern, skep_values::Tz::UTC));
    parsed.next().map(skep_values::Value::Timestamp)
}
