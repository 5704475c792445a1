//! Binds `UPDATE`, `DELETE` and `MERGE`, each as one query that yields row ids and new rows.
//!
//! A `MERGE` joins its source to the target, works out which clause each joined row falls under, and picks
//! every column by that number. Columns that a clause leaves alone pass through in the lossless form.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, lit};
use skep_core::{Form, HiveType};
use skep_functions::operators::compare::{case, connect};
use skep_functions::{Result, Typed, column, invalid};
use skep_hiveql::ast::{
    self, Assignment, ChangeTarget, Delete, JoinCondition, JoinKind, Merge, MergeAction, Update,
};
use skep_values::Value;

use crate::query::Rel;
use crate::query::select::row_wise;
use crate::scope::{Column, Scope};
use crate::upsert::has_subquery;
use crate::{Binder, Reach, Target, Upsert, Write, WriteRows, wide};

/// The hidden column that holds a row's id.
pub const ROW_ID: &str = "row__id";

/// The target's rows as they stand.
struct Old {
    /// Each column in the lossless form.
    values: Vec<Typed>,
    row_id: Typed,
    table: Option<String>,
    /// Whether a partition column is assigned.
    may_move: bool,
    /// How an upsert finds them.
    upsert: Option<Upsert>,
    /// The partitions that a `MERGE` can find them in.
    reach: Option<Reach>,
}

impl Old {
    /// The columns of `plan` that a change needs in order to store `values`.
    fn columns_needed(&self, target: &Target, values: &[Typed], plan: &LogicalPlan) -> Vec<Expr> {
        let computed = values.iter().chain([&self.row_id]).chain(&self.values[target.width..]);
        let keys = self.upsert.iter().flat_map(Upsert::keys);
        let needed = computed.flat_map(|value| value.expr.column_refs()).chain(keys);
        let needed: HashSet<_> = needed.map(|column| &column.name).collect();
        let mut columns = plan.schema().columns();
        // A subquery may name any of them.
        if !values.iter().any(|value| has_subquery(&value.expr)) {
            columns.retain(|column| needed.contains(&column.name));
        }
        columns.into_iter().map(Expr::Column).collect()
    }
}

/// Whether the rows of a `MERGE` that inserts should end with the keys of its [`Upsert`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeKeys {
    /// They should, if it has one.
    Wanted,
    /// They must not.
    Unwanted,
}

impl Binder<'_> {
    /// Binds an `UPDATE`.
    pub fn bind_update(&mut self, target: &Target, update: &Update) -> Result<Write> {
        self.with(&update.target.with, |binder| {
            let (Rel { plan, scope }, mut old) =
                binder.matching_rows(target, &update.target, update.filter.as_ref())?;
            let values = binder.assigned(target, &mut old, &scope, &update.assignments)?;
            binder.change(plan, target, values, old, lit(true), lit(true))
        })
    }

    /// Binds a `DELETE`.
    pub fn bind_delete(&mut self, target: &Target, delete: &Delete) -> Result<Write> {
        self.with(&delete.target.with, |binder| {
            let (rel, old) = binder.matching_rows(target, &delete.target, delete.filter.as_ref())?;
            binder.change(rel.plan, target, partition_only(target, &old)?, old, lit(true), lit(false))
        })
    }

    /// Binds a `MERGE`. Every matched row is in the result, changed or not, so that the writer can tell when
    /// one is matched twice.
    pub fn bind_merge(&mut self, target: &Target, merge: &Merge, keys: MergeKeys) -> Result<Write> {
        self.with(&merge.target.with, |binder| {
            let (rows, mut old) = binder.matching_rows(target, &merge.target, None)?;
            let source = binder.relation(&merge.source)?;
            let source_scope = source.scope.clone();
            let is_insert = |clause: &ast::MergeClause| matches!(clause.action, MergeAction::Insert { .. });
            let kind = if merge.clauses.iter().any(is_insert) { JoinKind::Left } else { JoinKind::Inner };
            let both = Scope { columns: [&source.scope.columns[..], &rows.scope.columns].concat() };
            let on = binder.filter((&both).into(), &merge.on)?;
            let partition_columns =
                Vec::from_iter(old.values[target.width..].iter().map(|value| value.expr.clone()));
            old.reach = Reach::new(&source.plan, &rows.plan, &partition_columns, &on)?;
            if kind == JoinKind::Left && keys == MergeKeys::Wanted {
                old.upsert = Upsert::new(&source.plan, &rows.plan, on);
            }
            let Rel { plan, scope } =
                binder.join(source, rows, kind, &JoinCondition::On(merge.on.clone()))?;

            let matched = old.row_id.expr.clone().is_not_null();
            let (mut choices, mut rows, mut deletes) = (Vec::new(), Vec::new(), Vec::new());
            let chosen = binder.unique("clause");
            for (number, clause) in (0i32..).zip(&merge.clauses) {
                // A row that matched nothing has only the source's columns.
                let (scope, mut applies) = if is_insert(clause) {
                    (&source_scope, !matched.clone())
                } else {
                    (&scope, matched.clone())
                };
                if let Some(condition) = &clause.condition {
                    applies =
                        applies.and(row_wise(binder.condition(scope, condition)?, "WHEN", condition.at)?);
                }
                choices.push((applies, lit(number)));
                let is_chosen = column(&chosen).eq(lit(number));
                match &clause.action {
                    MergeAction::Delete => {}
                    MergeAction::Update(assignments) => {
                        rows.push((is_chosen.clone(), binder.assigned(target, &mut old, scope, assignments)?))
                    }
                    MergeAction::Insert { columns, values } => {
                        rows.push((is_chosen.clone(), binder.inserted(target, scope, columns, values)?))
                    }
                }
                deletes.extend((!is_insert(clause)).then_some(is_chosen));
            }
            let relevant =
                column(&chosen).not_eq(lit(-1)).or(if deletes.is_empty() { lit(false) } else { matched });
            let mut values = partition_only(target, &old)?;
            for (index, value) in values.iter_mut().enumerate() {
                let mut branches: Vec<_> =
                    rows.iter().map(|(when, row)| (when.clone(), row[index].expr.clone())).collect();
                // Only the partition matters for a row that is not inserted.
                let otherwise = if index < target.width {
                    branches.pop_if(|(_, last)| last.try_as_col().is_some())
                } else {
                    None
                };
                value.expr = case(branches, Some(otherwise.map_or(value.expr.clone(), |(_, last)| last)));
            }
            let inserts = rows.into_iter().map(|(when, _)| when).collect();
            let mut inputs = old.columns_needed(target, &values, &plan);
            inputs.push(case(choices, Some(lit(-1))).alias(&chosen));
            let plan = LogicalPlanBuilder::from(wide::projection(plan, inputs)?).filter(relevant)?.build()?;
            binder.change(
                plan,
                target,
                values,
                old,
                connect(deletes, Operator::Or),
                connect(inserts, Operator::Or),
            )
        })
    }

    fn matching_rows(
        &mut self,
        target: &Target,
        named: &ChangeTarget,
        filter: Option<&ast::Expr>,
    ) -> Result<(Rel, Old)> {
        let name = ast::ObjectName { database: Some(target.name.database.clone()), ..named.table.clone() };
        let Rel { mut plan, mut scope } = self.named(&name, None)?;
        let lossless = |column: &Column| {
            Typed::new(column.lossless.clone().unwrap_or(column.value.expr.clone()), column.value.ty.clone())
        };
        let values = scope.star(None).map(lossless).collect();
        let row_id = scope
            .columns
            .iter()
            .rfind(|column| column.name == ROW_ID)
            .expect("a transactional table has row ids")
            .value
            .clone();
        if let Some(alias) = &named.alias {
            scope.alias(alias)?;
        }
        if let Some(filter) = filter {
            plan = self.filtered(plan, (&scope).into(), filter)?;
        }
        let table = scope.columns[0].table.clone();
        Ok((Rel { plan, scope }, Old { values, row_id, table, may_move: false, upsert: None, reach: None }))
    }

    /// Partition values stay in the form that queries use.
    fn change_form(&self, target: &Target, index: usize) -> Form {
        if index < target.width { Form::Lossless } else { Form::Query }
    }

    fn assigned(
        &mut self,
        target: &Target,
        old: &mut Old,
        scope: &Scope,
        assignments: &[Assignment],
    ) -> Result<Vec<Typed>> {
        let (mut values, mut seen) = (old.values.clone(), Vec::new());
        for Assignment { table, column, value } in assignments {
            let index = target.position(column)?;
            let problem = if table.as_ref().is_some_and(|table| Some(&table.text) != old.table.as_ref()) {
                "is not a column of the table being changed"
            } else if seen.contains(&index) {
                "is set twice"
            } else if target.bucketed_by.contains(&column.text) {
                "is a bucketing column and cannot be updated; delete the row and insert it again"
            } else {
                seen.push(index);
                old.may_move |= index >= target.width;
                let form = self.change_form(target, index);
                values[index] = self.stored(scope.into(), Some(value), &target.columns[index], form)?;
                continue;
            };
            return invalid(column.at, format!("{} {problem}", column.text));
        }
        Ok(values)
    }

    fn inserted(
        &mut self,
        target: &Target,
        scope: &Scope,
        names: &[ast::Name],
        values: &[ast::Expr],
    ) -> Result<Vec<Typed>> {
        let listed = target.listed(names, &[], values.len(), values[0].at)?;
        let value = |(index, each)| {
            let given = listed.iter().position(|listed| *listed == index).map(|place| &values[place]);
            self.stored(scope.into(), given, each, self.change_form(target, index))
        };
        target.columns.iter().enumerate().map(value).collect()
    }

    fn change(
        &mut self,
        plan: LogicalPlan,
        target: &Target,
        values: Vec<Typed>,
        old: Old,
        delete: Expr,
        insert: Expr,
    ) -> Result<Write> {
        let flags =
            [("row_id", old.row_id), ("delete", Typed::boolean(delete)), ("insert", Typed::boolean(insert))];
        let old_partition = old.values.into_iter().skip(target.width).filter(|_| old.may_move);
        // The keys are only carried along, so their Hive types do not matter.
        let keys = old.upsert.iter().flat_map(Upsert::keys);
        let keys = keys.map(|key| ("key", Typed::new(Expr::Column(key.clone()), HiveType::Void)));
        let columns = values
            .into_iter()
            .map(|value| ("value", value))
            .chain(flags)
            .chain(old_partition.map(|value| ("old", value)))
            .chain(keys)
            .map(|(name, value)| Column::new(name, value));
        Ok(Write {
            rows: WriteRows::Plan(Box::new(self.project(plan, columns.collect())?.plan)),
            changes: true,
            moves: old.may_move,
            upsert: old.upsert,
            reach: old.reach,
        })
    }
}

/// A row of nulls in the old row's partition, so that a delete reads no column it does not test.
fn partition_only(target: &Target, old: &Old) -> Result<Vec<Typed>> {
    let null = |ty: &HiveType| Typed::literal_in(Value::Null, ty.clone(), Form::Lossless);
    let value =
        |(index, old): (usize, &Typed)| if index < target.width { null(&old.ty) } else { Ok(old.clone()) };
    old.values.iter().enumerate().map(value).collect()
}
