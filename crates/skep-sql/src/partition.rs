//! Between a partition's name and its typed values.
//!
//! Invariant: values have one name. `month=01` in an `INT` column is `month=1`, whoever spells it, so a row
//! read from a partition always routes back to it.

use skep_binder::Binder;
use skep_core::partition::{self, DEFAULT_VALUE};
use skep_core::{Field, HiveType};
use skep_formats::Remarks;
use skep_hiveql::ast::{Expr, ExprKind, Name, PartitionSpec};
use skep_metastore::{Partition, PartitionFilter, Table};
use skep_values::{Cast, Strictness, Style, Tz, Value};

use crate::context::Context;
use crate::scan::Tables;
use crate::{Error, Result};

pub(crate) fn fields(table: &Table) -> Vec<Field> {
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
pub(crate) fn name<'v>(fields: &[Field], values: impl IntoIterator<Item = Value<'v>>) -> String {
    let texts: Vec<_> =
        values.into_iter().zip(fields).map(|(value, field)| spell(&value, &field.ty)).collect();
    partition::name(fields.iter().zip(&texts).map(|(field, text)| (field.name.as_str(), text.as_deref())))
}

/// The name of the partition for a row that has `values`.
pub(crate) fn name_of_row(remarks: &Remarks, fields: &[Field], values: Vec<Value<'_>>) -> String {
    if let Some(index) = values.iter().position(|value| value.as_str() == Some("")) {
        remarks.add("partitions had an empty string as a value, which Hive's layout stores as NULL", || {
            fields[index].name.clone()
        });
    }
    name(fields, values)
}

/// The values in `name`, which must have the keys of `fields`.
pub(crate) fn values(fields: &[Field], name: &str) -> Result<Vec<Value<'static>>> {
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

/// The position among the partition columns of `key`, and its constant `value`.
pub(crate) fn bind_value(
    cx: &Context<'_>,
    table: &Table,
    key: &Name,
    value: Option<&Expr>,
) -> Result<(usize, Option<Value<'static>>)> {
    let Some(index) = table.partition_columns.iter().position(|column| column.field.name == key.text) else {
        return Err(Error::invalid(
            key.at,
            format!("{} is not a partition column of {}", key.text, table.name),
        ));
    };
    let ty = &table.partition_columns[index].field.ty;
    let value = match value {
        None => None,
        Some(Expr { kind: ExprKind::Text(text), .. }) if text == DEFAULT_VALUE => Some(Value::Null),
        Some(expr) => {
            let array = Binder::new(&mut Tables::new(cx), cx.env.clone()).constant(expr, ty, &key.text)?;
            Some(Value::at(&array, ty, 0).into_owned())
        }
    };
    Ok((index, value.map(|value| if value.as_str() == Some("") { Value::Null } else { value })))
}

/// A bound `PARTITION (…)` clause.
pub(crate) struct Spec<'t> {
    table: &'t Table,
    /// For each partition column, its value if the clause gives one.
    pub values: Vec<Option<Value<'static>>>,
}

impl<'t> Spec<'t> {
    pub fn bind(cx: &Context<'_>, table: &'t Table, spec: &PartitionSpec) -> Result<Self> {
        let mut values = vec![None; table.partition_columns.len()];
        for (place, (key, value)) in spec.iter().enumerate() {
            if spec[..place].iter().any(|(earlier, _)| earlier.text == key.text) {
                return Err(Error::invalid(key.at, format!("{} is given twice", key.text)));
            }
            let (index, value) = bind_value(cx, table, key, value.as_ref())?;
            values[index] = value;
        }
        Ok(Self { table, values })
    }

    /// Whether it names one partition. For an unpartitioned table it does.
    pub fn is_complete(&self) -> bool {
        self.values.iter().all(Option::is_some)
    }

    /// The name made of its leading values.
    pub fn prefix(&self) -> String {
        name(&fields(self.table), self.values.iter().map_while(Clone::clone))
    }

    /// The name of the one partition that it must name.
    pub fn name(&self) -> Result<String> {
        match self.values.iter().position(Option::is_none) {
            None => Ok(self.prefix()),
            Some(index) => {
                let missing = &self.table.partition_columns[index].field.name;
                Err(Error::refused(
                    "name a partition of",
                    &self.table.name,
                    format!("no value is given for {missing}"),
                ))
            }
        }
    }

    /// That partition, which must exist.
    pub fn existing(&self, cx: &Context<'_>) -> Result<Partition> {
        self.name()?;
        Ok(self.some_existing(cx)?.remove(0))
    }

    /// The partitions that match.
    pub fn matching(&self, cx: &Context<'_>) -> Result<Vec<Partition>> {
        self.select(cx.catalog_of(&self.table.name)?.partitions(self.table, &self.filter())?)
    }

    /// As [`matching`](Self::matching), but a clause that matches nothing is an error.
    pub fn some_existing(&self, cx: &Context<'_>) -> Result<Vec<Partition>> {
        self.require_some(self.matching(cx)?)
    }

    /// Each `key=value` that it gives.
    pub fn parts(&self) -> Vec<String> {
        self.values
            .iter()
            .zip(fields(self.table))
            .filter_map(|(value, field)| Some(name(&[field], [value.clone()?])))
            .collect()
    }

    pub fn require_some(&self, found: Vec<Partition>) -> Result<Vec<Partition>> {
        match self.parts().join("/") {
            name if found.is_empty() && !name.is_empty() => {
                Err(Error::NoSuchPart { table: self.table.name.clone(), what: "partition", name })
            }
            _ => Ok(found),
        }
    }

    /// Narrows a listing to the prefix. [`select`](Self::select) does the rest.
    pub fn filter(&self) -> PartitionFilter {
        filter(self.prefix())
    }

    pub fn select(&self, partitions: Vec<Partition>) -> Result<Vec<Partition>> {
        let (fields, mut kept) = (fields(self.table), Vec::new());
        for partition in partitions {
            let own = values(&fields, &partition.name)?;
            if self
                .values
                .iter()
                .zip(&own)
                .all(|(wanted, own)| wanted.as_ref().is_none_or(|wanted| wanted == own))
            {
                kept.push(partition);
            }
        }
        Ok(kept)
    }
}

pub(crate) fn filter(prefix: String) -> PartitionFilter {
    if prefix.is_empty() { PartitionFilter::All } else { PartitionFilter::Prefix(prefix) }
}
