//! Points in a table's history, and `table_changes`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union};
use skep_core::{Form, HiveType, TableName};
use skep_functions::{Result, Typed, invalid};
use skep_hiveql::ast::{self, AsOf, Name};
use skep_values::Value;

use super::Rel;
use crate::scope::{Column, Scope};
use crate::{Binder, Version};

impl Binder<'_> {
    /// The value of `expr`, which may have subqueries, as an array of one `ty`.
    fn computed(&mut self, expr: &ast::Expr, ty: &HiveType, what: &str) -> Result<ArrayRef> {
        let outer = std::mem::take(&mut self.outer);
        let value = self.expr(&Scope::default(), expr);
        self.outer = outer;
        let value = value?.store(ty, Form::Query, what, &self.env, expr.at)?;
        if !value.expr.exists(|expr| Ok(matches!(expr, Expr::ScalarSubquery(_))))? {
            return value.evaluate(expr.at);
        }
        let query =
            self.project(LogicalPlanBuilder::empty(true).build()?, vec![Column::new("version", value)])?;
        self.catalog.evaluate(query.into())
    }

    /// Binds the `AS OF` of a table or of `RESTORE`.
    pub fn bind_version(&mut self, as_of: &AsOf) -> Result<Version> {
        let (expr, ty) = match as_of {
            AsOf::Version(expr) => (expr, HiveType::BigInt),
            AsOf::Time(expr) => (expr, HiveType::TimestampLocalTz),
        };
        match Value::at(&self.computed(expr, &ty, "AS OF")?, &ty, 0) {
            Value::Int(commit) => Ok(Version::Commit(commit)),
            Value::Instant(nanos) => Ok(Version::Time(nanos)),
            _ => invalid(expr.at, "AS OF cannot be NULL"),
        }
    }

    fn commit_number(&mut self, expr: &ast::Expr) -> Result<i64> {
        let array = self.computed(expr, &HiveType::BigInt, "table_changes")?;
        let number = Value::at(&array, &HiveType::BigInt, 0).as_int();
        number.map_or_else(|| invalid(expr.at, "table_changes cannot take NULL"), Ok)
    }

    pub(super) fn table_changes(
        &mut self,
        function: &Name,
        table: &str,
        from: &ast::Expr,
        to: Option<&ast::Expr>,
    ) -> Result<Rel> {
        let (database, table) = table.split_once('.').unwrap_or((&self.env.database, table));
        let table = TableName::new(database, table);
        let from = self.commit_number(from)?;
        let to = to.map(|to| self.commit_number(to)).transpose()?;
        let mut parts = Vec::new();
        for source in self.catalog.changes(&table, from, to)? {
            parts.push(self.scan(&function.text, source, function.at)?);
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let today: Vec<_> = parts[0].scope.star(None).cloned().collect();
        let mut aligned = Vec::new();
        for Rel { plan, scope } in parts {
            let columns =
                today.iter().map(|column| self.aligned(&scope, column, function)).collect::<Result<_>>()?;
            aligned.push(self.project(plan, columns)?);
        }
        let mut scope = aligned[0].scope.clone();
        scope.columns.iter_mut().for_each(|column| column.table = Some(function.text.clone()));
        let plans = aligned.into_iter().map(|rel| Arc::new(rel.plan)).collect();
        Ok(Rel { plan: LogicalPlan::Union(Union::try_new_with_loose_types(plans)?), scope })
    }

    /// The column of `scope` that has the name of `wanted`, in its type. One that came later is `NULL`.
    fn aligned(&self, scope: &Scope, wanted: &Column, function: &Name) -> Result<Column> {
        let ty = &wanted.value.ty;
        let value = match scope.star(None).find(|column| column.name == wanted.name) {
            Some(found) => found.value.clone().store_exactly(ty, &wanted.name, &self.env, function.at)?,
            None => Typed::literal(Value::Null, ty.clone())?,
        };
        Ok(Column::new(&wanted.name, value))
    }
}
