//! A statement's `PARTITION (…)` clause.

use skep_binder::Binder;
use skep_core::partition::DEFAULT_VALUE;
use skep_exec::partition::{fields, filter, name, values};
use skep_hiveql::ast::{Expr, ExprKind, Name, PartitionSpec};
use skep_metastore::{Partition, PartitionFilter, Table};
use skep_values::Value;

use crate::context::Context;
use crate::read::Tables;
use crate::{Error, Result};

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
