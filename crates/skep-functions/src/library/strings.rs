//! Functions of text and bytes.

use arrow::array::ArrayRef;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::functions::{crypto, string, unicode};
use datafusion_spark::function::{hash, math, string as spark};
use skep_acid::{HashVersion, hash_columns};
use skep_core::HiveType;
use skep_values::Value;

use super::text::{self, Side};
use super::{Args, BYTES, Call, Function, INT, LONG, TEXT, repeated};
use crate::kernel::{Operands, row_count};
use crate::{PlanError, Result, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    ("concat", |f| {
        if !f.args.is_empty() && f.args.iter().all(|arg| arg.ty == BYTES) {
            return f.rows(BYTES, |a| {
                (0..a.len()).flat_map(|index| a.bytes(index)).copied().collect::<Vec<u8>>().into()
            });
        }
        f.takes_many(&[], TEXT)?.costly(TEXT, text::concat)
    }),
    ("concat_ws", |f| {
        let part =
            |index| if let HiveType::Array(_) = f.ty(index) { HiveType::Array(TEXT.into()) } else { TEXT };
        let types: Vec<_> = [TEXT].into_iter().chain((1..f.args.len().max(2)).map(part)).collect();
        f.takes(&types)?.costly(TEXT, text::concat_ws)
    }),
    ("length char_length character_length", |f| match f.ty(0) {
        BYTES => f.takes(&[BYTES])?.rows(INT, |a| (a.bytes(0).len() as i64).into()),
        _ => f.takes(&[TEXT])?.native(unicode::character_length(), INT),
    }),
    ("octet_length", |f| f.takes(&[BYTES])?.rows(INT, |a| (a.bytes(0).len() as i64).into())),
    ("upper ucase", |f| same_text_type(f, text::upper)),
    ("lower lcase", |f| same_text_type(f, text::lower)),
    ("trim", |f| f.takes_from(1, &[TEXT, TEXT])?.native(string::btrim(), TEXT)),
    ("ltrim", |f| f.takes_from(1, &[TEXT, TEXT])?.native(string::ltrim(), TEXT)),
    ("rtrim", |f| f.takes_from(1, &[TEXT, TEXT])?.native(string::rtrim(), TEXT)),
    ("reverse", |f| f.takes(&[TEXT])?.native(unicode::reverse(), TEXT)),
    ("substr substring mid", |f| {
        let from_start = |arg: &Typed| arg.constant(|value| value.as_int()).is_some_and(|value| value > 0);
        match f.ty(0) {
            BYTES => f.takes_from(2, &[BYTES, INT, INT])?.rows(BYTES, |a| {
                let taken = text::slice(a.bytes(0).len(), a.int(1), a.int_or(2, i32::MAX.into()));
                Value::Bytes(a.bytes(0)[taken].into())
            }),
            // Such a position may be beyond the range of an `int`.
            _ if f.args.iter().skip(1).all(from_start) && f.args.iter().skip(1).any(|arg| arg.ty == LONG) => {
                f.takes_from(2, &[TEXT, LONG, LONG])?.native(unicode::substr(), TEXT)
            }
            _ => f.takes_from(2, &[TEXT, INT, INT])?.costly(TEXT, text::substr),
        }
    }),
    ("left", |f| f.takes(&[TEXT, LONG])?.native(unicode::left(), TEXT)),
    ("right", |f| f.takes(&[TEXT, LONG])?.native(unicode::right(), TEXT)),
    ("instr", |f| f.takes(&[TEXT, TEXT])?.costly(INT, |a| text::find(a, a.texts(0), a.texts(1)))),
    ("locate", |f| {
        f.takes_from(2, &[TEXT, TEXT, INT])?.costly(INT, |a| text::find(a, a.texts(1), a.texts(0)))
    }),
    ("replace", |f| f.takes(&[TEXT, TEXT, TEXT])?.costly(TEXT, text::replace)),
    ("translate", |f| {
        f.takes(&[TEXT, TEXT, TEXT])?.rows(TEXT, |a| {
            let swap = |c| {
                a.text(1).chars().position(|from| from == c).map_or(Some(c), |at| a.text(2).chars().nth(at))
            };
            a.text(0).chars().filter_map(swap).collect::<String>().into()
        })
    }),
    ("lpad", |f| f.takes(&[TEXT, INT, TEXT])?.costly(TEXT, |a| text::pad(a, Side::Left))),
    ("rpad", |f| f.takes(&[TEXT, INT, TEXT])?.costly(TEXT, |a| text::pad(a, Side::Right))),
    ("repeat", |f| f.takes(&[TEXT, INT])?.try_rows(TEXT, |a| repeated(a.text(0), a.int(1)).map(Value::from))),
    ("space", |f| f.takes(&[INT])?.try_rows(TEXT, |a| repeated(" ", a.int(0)).map(Value::from))),
    ("initcap", |f| f.takes(&[TEXT])?.costly(TEXT, text::initcap)),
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
        let mut combined = vec![0i32; row_count(arrays)];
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
fn same_text_type(f: Call<'_>, run: fn(&Operands<'_>) -> Result<ArrayRef>) -> Result<Typed> {
    let ty = Some(f.ty(0)).filter(HiveType::is_text).unwrap_or(TEXT);
    f.takes(std::slice::from_ref(&ty))?.costly(ty, run)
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
