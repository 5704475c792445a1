//! Writes text files.

use arrow::array::RecordBatch;
use base64::Engine;
use skep_core::{Field, HiveType};
use skep_values::{Style, Tz, Value};

use super::{Delimiters, Syntax, TextFormat};
use crate::io::Compressor;
use crate::records::{NULL_ROW, null_row};
use crate::{Compression, Encoder, FormatError, Result};

/// Starts a text file whose rows have `fields`. Header lines, if the format has them, name the columns.
pub fn encoder(
    format: &TextFormat,
    fields: &[Field],
    compression: Compression,
    zone: Tz,
) -> Result<Box<dyn Encoder>> {
    if let Some(encoding) = format.encoding {
        return Err(FormatError::Property {
            key: "serialization.encoding",
            value: encoding.name().to_owned(),
            allowed: "only UTF-8 in a table that is written",
        });
    }
    let rows = Rows { syntax: format.syntax.clone(), fields: fields.to_vec(), zone };
    let names = Rows {
        fields: fields.iter().map(|field| Field::new(&field.name, HiveType::String)).collect(),
        ..rows.clone()
    };
    let mut header = Vec::new();
    for _ in 0..format.header_lines {
        names.write(fields.iter().map(|field| field.name.as_str().into()).collect(), &mut header)?;
    }
    let mut compressor = compression.compressor()?;
    Ok(Box::new(TextEncoder {
        rows,
        ready: compressor.compress(&header)?,
        compressor,
        footer_lines: format.footer_lines,
    }))
}

struct TextEncoder {
    rows: Rows,
    compressor: Compressor,
    ready: Vec<u8>,
    footer_lines: usize,
}

impl Encoder for TextEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut text = Vec::new();
        for row in 0..batch.num_rows() {
            let values = batch
                .columns()
                .iter()
                .zip(&self.rows.fields)
                .map(|(column, field)| Value::at(column, &field.ty, row));
            self.rows.write(values.collect(), &mut text)?;
        }
        self.ready.append(&mut self.compressor.compress(&text)?);
        Ok(())
    }

    fn buffered(&self) -> usize {
        self.ready.capacity()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.ready)
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        // Readers skip this many lines at the end, and they must not be rows.
        let footer = self.compressor.compress(&vec![b'\n'; self.footer_lines])?;
        Ok([self.ready, footer, self.compressor.finish()?].concat())
    }
}

#[derive(Clone)]
struct Rows {
    syntax: Syntax,
    fields: Vec<Field>,
    zone: Tz,
}

impl Rows {
    fn write(&self, values: Vec<Value<'_>>, out: &mut Vec<u8>) -> Result<()> {
        let (separator, quote, escape, always) = match &self.syntax {
            Syntax::Json => {
                out.extend(
                    Value::Struct(values)
                        .to_text(&HiveType::Struct(self.fields.clone()), Style::Json, self.zone)
                        .bytes()
                        .chain([b'\n']),
                );
                return Ok(());
            }
            Syntax::Delimited(delimiters) => (delimiters.separators[0], 0, None, false),
            Syntax::Quoted { separator, quote, escape } => (*separator, *quote, *escape, true),
            Syntax::Export { separator } if values.iter().all(Value::is_null) => {
                out.extend(null_row(&self.fields, *separator).bytes().chain([b'\n']));
                return Ok(());
            }
            Syntax::Export { separator } => (*separator, b'"', None, values.len() == 1),
        };
        for (index, (value, field)) in values.iter().zip(&self.fields).enumerate() {
            out.extend((index > 0).then_some(separator));
            if let Syntax::Delimited(delimiters) = &self.syntax {
                self.delimited(delimiters, value, &field.ty, 1, out)
                    .map_err(|value| FormatError::Unstorable { column: field.name.clone(), value })?;
            } else if !value.is_null() || values.len() == 1 {
                let text = if value.is_null() {
                    String::new()
                } else {
                    value.to_text(&field.ty, Style::Hive, self.zone)
                };
                let quoted = always
                    || text.trim_ascii().is_empty()
                    || text == NULL_ROW
                    || text.bytes().any(|byte| [separator, quote, b'\n', b'\r'].contains(&byte));
                out.extend(quoted.then_some(quote));
                for byte in text.bytes() {
                    out.extend(
                        (byte == quote || Some(byte) == escape)
                            .then_some(escape.unwrap_or(quote))
                            .into_iter()
                            .chain([byte]),
                    );
                }
                out.extend(quoted.then_some(quote));
            }
        }
        out.push(b'\n');
        Ok(())
    }

    /// Fails with the text that would not read back as it was written.
    fn delimited(
        &self,
        delimiters: &Delimiters,
        value: &Value<'_>,
        ty: &HiveType,
        level: usize,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), String> {
        let separator = |level: usize| {
            delimiters.separators.get(level).copied().ok_or_else(|| "nested too deep".to_owned())
        };
        let parts: Vec<(&Value<'_>, &HiveType)> = match (value, ty) {
            (Value::Array(elements), HiveType::Array(element)) => {
                elements.iter().map(|value| (value, &**element)).collect()
            }
            (Value::Struct(members), HiveType::Struct(fields)) => {
                members.iter().zip(fields.iter().map(|field| &field.ty)).collect()
            }
            (Value::Union(tag, value), HiveType::Union(variants)) => {
                out.extend(tag.to_string().bytes().chain([separator(level)?]));
                vec![(value, &variants[*tag as usize])]
            }
            (Value::Map(entries), HiveType::Map(key_type, value_type)) => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    out.extend((index > 0).then_some(separator(level)?));
                    self.delimited(delimiters, key, key_type, level + 2, out)?;
                    out.push(separator(level + 1)?);
                    self.delimited(delimiters, value, value_type, level + 2, out)?;
                }
                Vec::new()
            }
            _ => return self.primitive(delimiters, value, ty, level, out),
        };
        for (index, (value, ty)) in parts.into_iter().enumerate() {
            out.extend((index > 0).then_some(separator(level)?));
            self.delimited(delimiters, value, ty, level + 1, out)?;
        }
        Ok(())
    }

    fn primitive(
        &self,
        delimiters: &Delimiters,
        value: &Value<'_>,
        ty: &HiveType,
        level: usize,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), String> {
        let bytes = match value {
            Value::Null => {
                out.extend(delimiters.null.bytes());
                return Ok(());
            }
            Value::Bytes(bytes) if *ty == HiveType::Binary => {
                base64::engine::general_purpose::STANDARD.encode(bytes).into_bytes()
            }
            Value::Bytes(bytes) => bytes.to_vec(),
            _ => value.to_text(ty, Style::Hive, self.zone).into_bytes(),
        };
        for byte in &bytes {
            let is_separator = delimiters.separators.iter().take(level).any(|separator| separator == byte);
            match (byte, delimiters.escape) {
                (b'\n', Some(escape)) if delimiters.escapes_line_breaks => out.extend([escape, b'n']),
                (b'\r', Some(escape)) if delimiters.escapes_line_breaks => out.extend([escape, b'r']),
                (_, Some(escape)) if is_separator || *byte == escape => out.extend([escape, *byte]),
                _ if is_separator || matches!(byte, b'\n' | b'\r') => {
                    return Err(String::from_utf8_lossy(&bytes).chars().take(80).collect());
                }
                _ => out.push(*byte),
            }
        }
        Ok(())
    }
}
