//! `UPDATE`, `DELETE` and `MERGE`.

use skep_binder::{Binder, Target, Write};
use skep_hiveql::ast::{ChangeTarget, Delete, Merge, MergeAction, Update};
use skep_metastore::{Acid, Action, LockObject, Table, TableKind};
use skep_txn::{Access, Operation};

use super::{Writing, target};
use crate::context::Context;
use crate::read::Tables;
use crate::task::Task;
use crate::{Error, Result};

pub(crate) fn update<'a>(cx: &'a Context<'a>, update: &Update) -> Result<Task<'a>> {
    change(cx, &update.target, (Action::Update, "update"), false, |binder, target| {
        binder.bind_update(target, update)
    })
}

pub(crate) fn delete<'a>(cx: &'a Context<'a>, delete: &Delete) -> Result<Task<'a>> {
    change(cx, &delete.target, (Action::Delete, "delete from"), false, |binder, target| {
        binder.bind_delete(target, delete)
    })
}

pub(crate) fn merge<'a>(cx: &'a Context<'a>, merge: &Merge) -> Result<Task<'a>> {
    let inserts = merge.clauses.iter().any(|clause| matches!(clause.action, MergeAction::Insert { .. }));
    change(cx, &merge.target, (Action::Merge, "merge into"), inserts, |binder, target| {
        binder.bind_merge(target, merge)
    })
}

fn require_full_acid(table: &Table, action: &'static str) -> Result<()> {
    let copy = "copy it into a table that is STORED AS ORC with TBLPROPERTIES ('transactional'='true')";
    let reason = match table.acid() {
        Acid::Full => return Ok(()),
        Acid::InsertOnly => format!("it is insert-only; {copy}"),
        Acid::Plain
            if table.kind == TableKind::Managed && table.format.file == skep_metastore::FileFormat::Orc =>
        {
            format!(
                "it is not transactional; run ALTER TABLE {} SET TBLPROPERTIES ('transactional'='true')",
                table.name
            )
        }
        Acid::Plain => format!("it is not transactional; {copy}"),
    };
    Err(Error::refused(action, &table.name, reason))
}

/// The narrowest object of `table` that holds all that `reads` read of it.
fn covering(table: &Table, reads: &[Access]) -> LockObject {
    let whole = LockObject::table(&table.name);
    let read: Vec<_> =
        reads.iter().map(|access| &access.object).filter(|object| whole.contains(object)).collect();
    let candidates = read.first().into_iter().flat_map(|first| first.parents().chain([(*first).clone()]));
    candidates
        .filter(|object| whole.contains(object) && read.iter().all(|other| object.contains(other)))
        .last()
        .unwrap_or(whole)
}

fn change<'a>(
    cx: &'a Context<'a>,
    named: &ChangeTarget,
    (operation, action): (Action, &'static str),
    inserts: bool,
    bind: impl FnOnce(&mut Binder<'_>, &Target) -> skep_functions::Result<Write>,
) -> Result<Task<'a>> {
    let table = cx.stored_table(&named.table, action)?;
    require_full_acid(&table, action)?;
    let mut tables = Tables::with(cx, &table);
    let rows = bind(&mut Binder::new(&mut tables, cx.env.clone()), &target(&table))?;
    let moves = rows.moves;
    let writing = Writing::new(cx, &table, operation, rows, tables.assumed)?;
    let query = writing.query().cloned();
    let access = match query.as_ref().filter(|_| !inserts) {
        Some(_) if moves => Access::table(&table, Operation::Write),
        Some(query) => {
            Access { object: covering(&table, &query.accesses), ..Access::table(&table, Operation::Write) }
        }
        None => Access::table(&table, Operation::ExclusiveWrite),
    };
    let task = Task::new(move |transactions| writing.run(cx, transactions));
    Ok(task.locking([access]).running(format!("{operation} {}", table.name), query.as_ref()))
}
