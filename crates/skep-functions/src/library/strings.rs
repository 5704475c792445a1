//! Functions of text and bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::functions::{crypto, string, unicode};
use datafusion::logical_expr::{Operator, binary_expr};
use datafusion_spark::function::{hash, math, string as spark};
use skep_acid::{HashVersion, hash_columns};
use skep_core::HiveType;
use skep_values::Value;

use super::{Args, BYTES, Call, Function, INT, LONG, TEXT, repeated};
use crate::{PlanError, Result, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    ("concat", |f| {
        if !f.args.is_empty() && f.args.iter().all(|arg| arg.ty == BYTES) {
            return f.rows(BYTES, |a| {
                (0..a.len()).flat_map(|index| a.bytes(index)).copied().collect::<Vec<u8>>().into()
            });
        }
        let parts = f.takes_many(&[], TEXT)?.args.into_iter().map(|arg| arg.expr);
        Ok(Typed::new(
            parts.reduce(|a, b| binary_expr(a, Operator::StringConcat, b)).expect("there is a part"),
            TEXT,
        ))
    }),
    ("concat_ws", |f| {
        let part =
            |index| if let HiveType::Array(_) = f.ty(index) { HiveType::Array(TEXT.into()) } else { TEXT };
        let types: Vec<_> = [TEXT].into_iter().chain((1..f.args.len().max(2)).map(part)).collect();
        f.takes(&types)?.rows_with_nulls(TEXT, concat_ws)
    }),
    ("length char_length character_length", |f| match f.ty(0) {
        BYTES => f.takes(&[BYTES])?.rows(INT, |a| (a.bytes(0).len() as i64).into()),
        _ => f.takes(&[TEXT])?.native(unicode::character_length(), INT),
    }),
    ("octet_length", |f| f.takes(&[BYTES])?.rows(INT, |a| (a.bytes(0).len() as i64).into())),
    ("upper ucase", |f| same_text_type(f, string::upper())),
    ("lower lcase", |f| same_text_type(f, string::lower())),
    ("trim", |f| f.takes_from(1, &[TEXT, TEXT])?.native(string::btrim(), TEXT)),
    ("ltrim", |f| f.takes_from(1, &[TEXT, TEXT])?.native(string::ltrim(), TEXT)),
    ("rtrim", |f| f.takes_from(1, &[TEXT, TEXT])?.native(string::rtrim(), TEXT)),
    ("reverse", |f| f.takes(&[TEXT])?.native(unicode::reverse(), TEXT)),
    ("substr substring mid", |f| {
        let from_start = |arg: &Typed| arg.constant(|value| value.as_int()).is_some_and(|value| value > 0);
        match f.ty(0) {
            BYTES => f
                .takes_from(2, &[BYTES, INT, INT])?
                .rows(BYTES, |a| a.bytes(0)[slice(a.bytes(0).len(), a)].to_vec().into()),
            _ if f.args.iter().skip(1).all(from_start) => {
                f.takes_from(2, &[TEXT, LONG, LONG])?.native(unicode::substr(), TEXT)
            }
            _ => f.takes_from(2, &[TEXT, INT, INT])?.rows(TEXT, |a| {
                let range = slice(a.text(0).chars().count(), a);
                a.text(0).chars().take(range.end).skip(range.start).collect::<String>().into()
            }),
        }
    }),
    ("left", |f| f.takes(&[TEXT, LONG])?.native(unicode::left(), TEXT)),
    ("right", |f| f.takes(&[TEXT, LONG])?.native(unicode::right(), TEXT)),
    ("instr", |f| f.takes(&[TEXT, TEXT])?.rows(INT, |a| find(a.text(0), a.text(1), 1).into())),
    ("locate", |f| {
        f.takes_from(2, &[TEXT, TEXT, INT])?.rows(INT, |a| find(a.text(1), a.text(0), a.int_or(2, 1)).into())
    }),
    ("replace", |f| {
        f.takes(&[TEXT, TEXT, TEXT])?.rows(TEXT, |a| a.text(0).replace(a.text(1), a.text(2)).into())
    }),
    ("translate", |f| {
        f.takes(&[TEXT, TEXT, TEXT])?.rows(TEXT, |a| {
            let swap = |c| {
                a.text(1).chars().position(|from| from == c).map_or(Some(c), |at| a.text(2).chars().nth(at))
            };
            a.text(0).chars().filter_map(swap).collect::<String>().into()
        })
    }),
    ("lpad", |f| f.takes(&[TEXT, INT, TEXT])?.try_rows(TEXT, |a| pad(a, true))),
    ("rpad", |f| f.takes(&[TEXT, INT, TEXT])?.try_rows(TEXT, |a| pad(a, false))),
    ("repeat", |f| f.takes(&[TEXT, INT])?.try_rows(TEXT, |a| repeated(a.text(0), a.int(1)).map(Value::from))),
    ("space", |f| f.takes(&[INT])?.try_rows(TEXT, |a| repeated(" ", a.int(0)).map(Value::from))),
    ("initcap", |f| {
        f.takes(&[TEXT])?.rows(TEXT, |a| {
            let lower = a.text(0).to_lowercase();
            let words = lower.split_inclusive(char::is_whitespace);
            words
                .flat_map(|word| {
                    word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1))
                })
                .collect::<String>()
                .into()
        })
    }),
    ("ascii", |f| {
        f.takes(&[TEXT])?.rows(INT, |a| a.bytes(0).first().map_or(0, |byte| i32::from(*byte as i8)).into())
    }),
    ("chr", |f| f.takes(&[LONG])?.native(spark::char(), TEXT)),
    ("substring_index", |f| f.takes(&[TEXT, TEXT, LONG])?.native(unicode::substr_index(), TEXT)),
    ("find_in_set", |f| f.takes(&[TEXT, TEXT])?.native(unicode::find_in_set(), INT)),
    ("levenshtein", |f| f.takes(&[TEXT, TEXT])?.native(string::levenshtein(), INT)),
    ("soundex", |f| f.takes(&[TEXT])?.native(spark::soundex(), TEXT)),
    ("quote", |f| f.takes(&[TEXT])?.rows(TEXT, |a| format!("'{}'", a.text(0).replace('\'', "\\'")).into())),
    ("elt", |f| {
        f.takes_many(&[INT], TEXT)?.rows_with_nulls(TEXT, |a| {
            usize::try_from(a.int(0)).ok().filter(|n| *n > 0).and_then(|n| a.get(n).cloned()).into()
        })
    }),
    ("field", |f| {
        let position = |a: Args<'_>| a[1..].iter().position(|other| !other.is_null() && *other == a[0]);
        f.takes_many(&[TEXT], TEXT)?
            .rows_with_nulls(INT, move |a| position(a).map_or(0, |at| at as i64 + 1).into())
    }),
    ("printf", |f| {
        if f.ty(0).is_text() {
            f.native(spark::format_string(), TEXT)
        } else {
            f.wrong("a format and values")
        }
    }),
    ("hex", |f| {
        let ty = if f.ty(0).is_numeric() { LONG } else { BYTES };
        f.takes(&[ty])?.native(math::hex(), TEXT)
    }),
    ("unhex", |f| f.takes(&[TEXT])?.native(math::unhex(), BYTES)),
    ("base64", |f| f.takes(&[BYTES])?.rows(TEXT, |a| STANDARD.encode(a.bytes(0)).into())),
    ("unbase64", |f| {
        f.takes(&[TEXT])?.rows(BYTES, |a| STANDARD.decode(a.text(0).replace(['\r', '\n'], "")).ok().into())
    }),
    ("encode", |f| f.takes(&[TEXT, TEXT])?.try_rows(BYTES, encode)),
    ("decode", |f| f.takes(&[BYTES, TEXT])?.try_rows(TEXT, decode)),
    ("md5", |f| f.takes(&[BYTES])?.native(crypto::md5(), TEXT)),
    ("sha1 sha", |f| f.takes(&[BYTES])?.native(hash::sha1(), TEXT)),
    ("sha2", |f| f.takes(&[BYTES, INT])?.native(hash::sha2(), TEXT)),
    ("crc32", |f| f.takes(&[BYTES])?.native(hash::crc32(), LONG)),
    ("hash", |f| row_hash(f, HashVersion::V1)),
    ("murmur_hash", |f| row_hash(f, HashVersion::V2)),
];

/// The hash that chooses a row's bucket.
fn row_hash(f: Call<'_>, version: HashVersion) -> Result<Typed> {
    if f.args.is_empty() {
        return f.wrong("at least one value");
    }
    let (function, types): (_, Vec<_>) = (f.name, f.args.iter().map(|arg| arg.ty.clone()).collect());
    Typed::kernel(f.recipe, f.args, INT, f.env, move |arrays| {
        let rows = arrays.iter().map(|array| array.len()).find(|rows| *rows != 1).unwrap_or(1);
        let mut combined = vec![0i32; rows];
        for (array, ty) in arrays.iter().zip(&types) {
            let own = if *ty == HiveType::Void { Ok(vec![0]) } else { hash_columns([(array, ty)], version) };
            let own = own.map_err(|error| PlanError::BadArgument { function, problem: error.to_string() })?;
            for (hash, own) in combined.iter_mut().zip(own.into_iter().cycle()) {
                *hash = hash.wrapping_mul(31).wrapping_add(own);
            }
        }
        Ok(std::sync::Arc::new(arrow::array::Int32Array::from(combined)))
    })
}

/// A `char` or `varchar` keeps its type.
fn same_text_type(
    f: Call<'_>,
    function: std::sync::Arc<datafusion::logical_expr::ScalarUDF>,
) -> Result<Typed> {
    let ty = Some(f.ty(0)).filter(HiveType::is_text).unwrap_or(TEXT);
    f.takes(std::slice::from_ref(&ty))?.native(function, ty)
}

/// A null argument is left out, but Hive spells a null inside an array.
fn concat_ws(a: Args<'_>) -> Value<'_> {
    let mut parts = Vec::new();
    for index in 1..a.len() {
        parts.extend(a[index].as_str());
        parts.extend(a.elements(index).iter().map(|element| element.as_str().unwrap_or("null")));
    }
    a[0].as_str().map(|separator| parts.join(separator)).into()
}

/// What `substr` takes of `length` units. It counts from 1, or from the end if the start is negative.
fn slice(length: usize, a: Args<'_>) -> std::ops::Range<usize> {
    let (length, start, count) = (length as i64, a.int(1), a.int_or(2, i32::MAX.into()));
    if start.abs() > length || count <= 0 {
        return 0..0;
    }
    let first = if start < 0 { length + start } else { (start - 1).max(0) };
    first as usize..(first + count).min(length) as usize
}

/// Where `needle` first stands at or after character `from`, counting from 1; or 0.
fn find(text: &str, needle: &str, from: i64) -> i64 {
    let boundaries = || text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    let start = usize::try_from(from - 1).ok().and_then(|skipped| boundaries().nth(skipped));
    let found = start.and_then(|start| Some(start + text[start..].find(needle)?));
    found.map_or(0, |offset| text[..offset].chars().count() as i64 + 1)
}

fn pad(a: Args<'_>, left: bool) -> std::result::Result<Value<'_>, String> {
    let (text, filler) = (a.text(0), a.text(2));
    let (Ok(length), false) = (usize::try_from(a.int(1)), filler.is_empty()) else { return Ok(Value::Null) };
    let missing = length.saturating_sub(text.chars().count());
    let padding = repeated(filler, missing.div_ceil(filler.chars().count()) as i64)?;
    let (text, padding) = (text.chars().take(length), padding.chars().take(missing));
    Ok(if left { padding.chain(text).collect::<String>() } else { text.chain(padding).collect() }.into())
}

fn unknown_charset(name: &str) -> String {
    format!(
        "the character set {name} is not one of US-ASCII, ISO-8859-1, UTF-8, UTF-16, UTF-16BE and UTF-16LE"
    )
}

fn encode(a: Args<'_>) -> std::result::Result<Value<'_>, String> {
    let text = a.text(0);
    let narrow = |max: u8| {
        text.chars().map(|c| u8::try_from(c).ok().filter(|byte| *byte <= max).unwrap_or(b'?')).collect()
    };
    let bytes: Vec<u8> = match a.text(1).to_uppercase().as_str() {
        "UTF-8" | "UTF8" => text.into(),
        "US-ASCII" => narrow(0x7f),
        "ISO-8859-1" => narrow(0xff),
        "UTF-16BE" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "UTF-16LE" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "UTF-16" => [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect(),
        other => return Err(unknown_charset(other)),
    };
    Ok(bytes.into())
}

fn decode(a: Args<'_>) -> std::result::Result<Value<'_>, String> {
    let bytes = a.bytes(0);
    let wide = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16_lossy(&units).trim_start_matches('\u{feff}').to_owned()
    };
    Ok(match a.text(1).to_uppercase().as_str() {
        "UTF-8" | "UTF8" | "US-ASCII" => Value::Text(String::from_utf8_lossy(bytes)),
        "ISO-8859-1" => bytes.iter().map(|byte| char::from(*byte)).collect::<String>().into(),
        "UTF-16" if bytes.starts_with(&[0xff, 0xfe]) => wide(u16::from_le_bytes).into(),
        "UTF-16LE" => wide(u16::from_le_bytes).into(),
        "UTF-16" | "UTF-16BE" => wide(u16::from_be_bytes).into(),
        other => return Err(unknown_charset(other)),
    })
}
