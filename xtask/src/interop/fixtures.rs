//! `skep scan` on files that Hive, Trino and the ORC project published, against the rows they are known to hold.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde_json::Value;

use super::lab::Lab;
use super::{Case, case};
use crate::cache::checkout;
use crate::sql::{same_order, sorted};

pub fn cases() -> Result<Vec<Case>> {
    let shared = std::env::var_os("SKEP_SHARED").map_or_else(|| checkout().join("../shared"), PathBuf::from);
    let root = shared.join("fixtures").canonicalize().context("no fixtures in ../shared; set SKEP_SHARED")?;
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut cases = Vec::new();
    for entry in fs::read_dir(root.join("acid"))?.chain(fs::read_dir(root.join("orc"))?) {
        let path = entry?.path();
        if path.is_dir() {
            cases.push(case(format!("acid/{}", name(&path)), move |lab| table(lab, &path)));
        } else if path.extension().is_some_and(|end| end == "orc") {
            cases.push(case(format!("orc/{}", name(&path)), move |lab| plain_file(lab, &path)));
        }
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(cases)
}

fn scan(lab: &mut Lab, path: &Path) -> Result<Vec<Value>> {
    let lines = lab.binary()?.scan(path, &["--valid-write-ids=all", "--format", "json"])?;
    lines.iter().map(|line| serde_json::from_str(line).with_context(|| line.clone())).collect()
}

fn expected_rows(path: &Path) -> Result<Vec<Value>> {
    let (mut file, mut text) = (File::open(path).with_context(|| path.display().to_string())?, String::new());
    if path.extension().is_some_and(|end| end == "gz") {
        flate2::read::MultiGzDecoder::new(file).read_to_string(&mut text)?;
    } else {
        file.read_to_string(&mut text)?;
    }
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

fn table(lab: &mut Lab, dir: &Path) -> Result<()> {
    let plain = dir.join("expected.jsonl");
    let expected = expected_rows(&if plain.exists() { plain } else { dir.join("expected.jsonl.gz") })?;
    let lines = |rows: &[Value]| sorted(rows.iter().map(Value::to_string).collect());
    same_order(&lines(&expected), &lines(&scan(lab, &dir.join("table"))?))
}

fn plain_file(lab: &mut Lab, file: &Path) -> Result<()> {
    let (expected, found) = (expected_rows(&file.with_extension("jsn.gz"))?, scan(lab, file)?);
    ensure!(expected.len() == found.len(), "expected {} rows, found {}", expected.len(), found.len());
    for (number, (expected, found)) in (1..).zip(expected.iter().zip(&found)) {
        // A file whose root is not a struct scans as one column.
        let only = found
            .as_object()
            .filter(|row| row.len() == 1 && !expected.is_object())
            .and_then(|row| row.values().next());
        ensure!(matches(expected, only.unwrap_or(found)), "row {number}: expected {expected}, found {found}");
    }
    Ok(())
}

/// Whether `found`, in Skep's JSON, is the value that the ORC project's tools print as `expected`.
fn matches(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            // Those tools round what is not whole to about seven digits.
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-6 * a.abs())
        }
        (Value::String(a), Value::String(b)) => {
            a == b || (a.contains(':') && a.strip_suffix(".0") == Some(b))
        }
        (Value::Array(bytes), Value::String(text)) => {
            base64::engine::general_purpose::STANDARD.decode(text).is_ok_and(|found| *bytes == found)
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| matches(a, b))
        }
        (Value::Array(entries), Value::Object(map)) => {
            let has = |entry: &Value| Some(matches(&entry["value"], map.get(entry["key"].as_str()?)?));
            entries.len() == map.len() && entries.iter().all(|entry| has(entry) == Some(true))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().zip(b).all(|(a, b)| a.0.eq_ignore_ascii_case(b.0) && matches(a.1, b.1))
        }
        _ => expected == found,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::matches;

    #[test]
    fn spellings_match_and_values_do_not() {
        let entries = json!([{"key": "k", "value": 1}]);
        for (expected, same, other) in [
            (json!(1), json!(1.0), json!(1.001)),
            (json!(i64::MAX), json!(i64::MAX), json!(i64::MAX - 1)),
            (json!([1, 2]), json!("AQI="), json!("AQM=")),
            (entries, json!({"k": 1}), json!({"k": 2})),
            (json!("2000-01-01 00:00:00.0"), json!("2000-01-01 00:00:00"), json!(null)),
        ] {
            assert!(matches(&expected, &same) && !matches(&expected, &other), "{expected}");
        }
    }
}
