//! Lets the table of `INSERT … SELECT … FROM 'file'` decide how the file's cells are read.
//!
//! A guess followed by a cast would store `1.10` in a `string` as `1.1`, and `2.7` in an `int` as 2. So a column that
//! goes straight from the file to the table is read as the table's type.

use skep_core::{Field, HiveType};
use skep_formats::records::Expected;
use skep_hiveql::ast::{ExprKind, FileSource, Name, PartitionSpec, Query, QueryBody, Relation, SelectItem};
use skep_metastore::Table;

use crate::{Error, Result};

/// The file that an insert copies from, and what its table says of that file's columns.
pub(crate) struct FileTarget {
    pub source: FileSource,
    pub expected: Expected,
    /// The names of the table's columns that `*` fills, in order.
    starred: Vec<String>,
}

/// The columns that the query of an insert gives values to, in order.
fn filled_columns(table: &Table, partition: &PartitionSpec, listed: &[Name]) -> Vec<Field> {
    let is_static =
        |field: &Field| partition.iter().any(|(key, value)| key.text == field.name && value.is_some());
    let all = table
        .fields()
        .into_iter()
        .chain(skep_exec::partition::fields(table))
        .filter(|field| !is_static(field));
    if listed.is_empty() {
        return all.collect();
    }
    let all: Vec<_> = all.collect();
    listed.iter().map_while(|name| all.iter().find(|field| field.name == name.text).cloned()).collect()
}

impl FileTarget {
    /// `None` unless `query` takes rows from one file as they are.
    pub fn of(table: &Table, partition: &PartitionSpec, listed: &[Name], query: &Query) -> Option<Self> {
        let QueryBody::Select(select) = &query.body else { return None };
        let Some(Relation::File { source, alias, .. }) = &select.from else { return None };
        // A type must not change which rows are taken.
        let limits_by_order = !query.order_by.is_empty() && (query.limit.is_some() || query.offset > 0);
        if limits_by_order || !select.group_by.is_empty() || select.qualify.is_some() {
            return None;
        }
        // A row that the filter drops need not fit the table.
        let decides = |ty: &HiveType| match select.filter {
            None => Some(ty.clone()),
            Some(_) => ty.is_text().then_some(HiveType::String),
        };
        let columns = filled_columns(table, partition, listed);
        let renamed = alias.as_ref().map_or(&[][..], |alias| &alias.columns);
        let mut expected = Expected { placed: vec![None; renamed.len()], ..Expected::default() };
        let mut starred = Vec::new();
        for (place, (item, column)) in select.items.iter().zip(&columns).enumerate() {
            let name = match item {
                SelectItem::Expr { expr, .. } => match &expr.kind {
                    ExprKind::Name(name) => name,
                    ExprKind::Member(table, name) if is_alias(&table.kind, alias.as_ref()) => name,
                    _ => continue,
                },
                SelectItem::Star { .. } => {
                    let after = select.items.len() - place - 1;
                    let filled = columns.get(place..columns.len().saturating_sub(after))?;
                    expected.placed = filled.iter().map(|column| decides(&column.ty)).collect();
                    starred = filled.iter().map(|column| column.name.clone()).collect();
                    break;
                }
            };
            match renamed.iter().position(|own| own.text == *name) {
                Some(place) => expected.placed[place] = decides(&column.ty),
                // Text can become any other type, so it serves a column that is selected twice.
                None => match expected.named.iter_mut().find(|field| field.name == *name) {
                    Some(field) if field.ty != column.ty => field.ty = HiveType::String,
                    Some(_) => {}
                    None => expected.named.extend(decides(&column.ty).map(|ty| Field::new(name, ty))),
                },
            }
        }
        expected.likely = columns.into_iter().map(|column| column.name).collect();
        Some(Self { source: source.clone(), expected, starred })
    }

    /// Fails if `*` would put a column of CSV or JSON into another's place. Their order is often an accident.
    pub fn require_order(&self, fields: &[Field]) -> Result<()> {
        let is_moved =
            |(field, own): (&Field, &String)| field.name != *own && self.starred.contains(&field.name);
        if !fields.iter().zip(&self.starred).any(is_moved) {
            return Ok(());
        }
        let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
        let problem = format!(
            "its columns ({}) are not in the order of the table's ({}); name them in place of *, or use LOAD DATA",
            names.join(", "),
            self.starred.join(", ")
        );
        Err(Error::path(&self.source.path, problem))
    }
}

fn is_alias(expr: &ExprKind, alias: Option<&skep_hiveql::ast::Alias>) -> bool {
    matches!((expr, alias), (ExprKind::Name(name), Some(alias)) if alias.name.text == *name)
}
