//! Between a partition's name and its typed values.
//!
//! Invariant: values have one name. `month=01` in an `INT` column is `month=1`, whoever spells it, so a row
//! read from a partition always routes back to it.

use skep_core::{Field, HiveType, partition};
use skep_formats::Remarks;
use skep_metastore::{PartitionFilter, Table};
use skep_values::{Cast, Strictness, Style, Tz, Value};

use crate::{Error, Result};

/// The partition columns of `table`.
pub fn fields(table: &Table) -> Vec<Field> {
    table.partition_columns.iter().map(|column| column.field.clone()).collect()
}

/// A value as a partition's name spells it.
fn spell(value: &Value<'_>, ty: &HiveType) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Text(text) => text.to_string(),
        Value::Decimal(_, 1..) => {
            value.to_text(ty, Style::Hive, Tz::UTC).trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        _ => value.to_text(ty, Style::Hive, Tz::UTC),
    })
}

/// The name of the partition, or of the prefix of partitions, that has `values`.
pub fn name<'v>(fields: &[Field], values: impl IntoIterator<Item = Value<'v>>) -> String {
    let texts: Vec<_> =
        values.into_iter().zip(fields).map(|(value, field)| spell(&value, &field.ty)).collect();
    partition::name(fields.iter().zip(&texts).map(|(field, text)| (field.name.as_str(), text.as_deref())))
}

/// The name of the partition for a row that has `values`.
pub fn name_of_row(remarks: &Remarks, fields: &[Field], values: Vec<Value<'_>>) -> String {
    if let Some(index) = values.iter().position(|value| value.as_str() == Some("")) {
        remarks.add("partitions had an empty string as a value, which Hive's layout stores as NULL", || {
            fields[index].name.clone()
        });
    }
    if let Some(index) = values.iter().position(|value| value.as_str() == Some(partition::DEFAULT_VALUE)) {
        remarks.add("partitions had as a value the text by which Hive's layout stores NULL", || {
            fields[index].name.clone()
        });
    }
    name(fields, values)
}

/// The values in `name`, which must have the keys of `fields`.
pub fn values(fields: &[Field], name: &str) -> Result<Vec<Value<'static>>> {
    let parts = if name.is_empty() { Vec::new() } else { partition::parse(name).unwrap_or_default() };
    if parts.len() != fields.len()
        || parts.iter().zip(fields).any(|((key, _), field)| !key.eq_ignore_ascii_case(&field.name))
    {
        let keys: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
        return Err(Error::path(
            name,
            format!("the directory does not match the partition columns ({})", keys.join(", ")),
        ));
    }
    let value = |((_, text), field): (&(String, Option<String>), &Field)| {
        let Some(text) = text else { return Ok(Value::Null) };
        let value = Cast { strictness: Strictness::Strict, zone: Tz::UTC }.parse(text, &field.ty);
        let misfit = || Error::PartitionValue {
            partition: name.into(),
            column: field.name.clone(),
            ty: field.ty.clone(),
        };
        value.map(Value::into_owned).ok_or_else(misfit)
    };
    parts.iter().zip(fields).map(value).collect()
}

/// The partitions whose names start with `prefix`.
pub fn filter(prefix: String) -> PartitionFilter {
    if prefix.is_empty() { PartitionFilter::All } else { PartitionFilter::Prefix(prefix) }
}
