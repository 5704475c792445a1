//! `ADD COLUMNS`, `REPLACE COLUMNS` and `CHANGE COLUMN`, as edits of a definition.

use skep_hiveql::ast::{ColumnDef, ColumnPlace, Name};
use skep_metastore::Table;

use super::definition;
use crate::context::Context;
use crate::write::target;
use crate::{Error, Result};

pub(super) fn add(cx: &Context<'_>, table: &mut Table, added: &[ColumnDef]) -> Result<()> {
    table.columns.extend(added.iter().map(definition::column));
    definition::add_column_constraints(cx, table, added)
}

pub(super) fn replace(cx: &Context<'_>, table: &mut Table, all: &[ColumnDef]) -> Result<()> {
    table.columns.clear();
    add(cx, table, all)
}

fn position(table: &Table, name: &Name) -> Result<usize> {
    match target(table).position(name)? {
        index if index < table.columns.len() => Ok(index),
        _ => Err(Error::invalid(
            name.at,
            format!("{} is a partition column, which the table's directories fix", name.text),
        )),
    }
}

pub(super) fn change(
    cx: &Context<'_>,
    table: &mut Table,
    old: &Name,
    new: &ColumnDef,
    place: Option<&ColumnPlace>,
) -> Result<()> {
    let index = position(table, old)?;
    let mut column = table.columns.remove(index);
    column.field = definition::column(new).field;
    column.comment = new.comment.clone().or(column.comment);
    let index = match place {
        None => index,
        Some(ColumnPlace::First) => 0,
        Some(ColumnPlace::After(other)) => position(table, other)? + 1,
    };
    table.columns.insert(index, column);
    rename_in_keys(table, &old.text, &new.name.text);
    definition::add_column_constraints(cx, table, [new])
}

/// Gives a column its new name in the table's buckets and keys.
pub(super) fn rename_in_keys(table: &mut Table, old: &str, new: &str) {
    let bucketing = table.bucketing.iter_mut().flat_map(|bucketing| {
        bucketing.columns.iter_mut().chain(bucketing.sorted_by.iter_mut().map(|key| &mut key.name))
    });
    let keys = table.keys.iter_mut().flat_map(|key| &mut key.columns);
    for name in bucketing.chain(keys).filter(|name| *name == old) {
        new.clone_into(name);
    }
}
