//! A table's enforced constraints.

use arrow::array::{Array, AsArray, RecordBatch};
use skep_binder::{Binder, Catalog};
use skep_core::{Field, Form, TableName};
use skep_functions::{Env, Typed};
use skep_metastore::{CheckConstraint, Table};
use skep_values::{Strictness, Style, Value};

use crate::rows::schema_of;
use crate::{Error, Result, partition};

/// `NOT NULL` and `CHECK`, ready to test rows of the table's columns and then its partition columns.
pub struct Rules {
    table: TableName,
    env: Env,
    fields: Vec<Field>,
    not_null: Vec<usize>,
    checks: Vec<(CheckConstraint, Typed)>,
}

impl Rules {
    /// The rules of `table`. It fails if a `CHECK` does not bind.
    pub fn bind(catalog: &mut dyn Catalog, env: &Env, table: &Table) -> Result<Self> {
        let fields = [table.fields(), partition::fields(table)].concat();
        let columns = table.columns.iter().chain(&table.partition_columns).enumerate();
        let bind = |check: &CheckConstraint| {
            let bound = skep_hiveql::parse_expr(&check.sql)
                .map_err(Into::into)
                .and_then(|condition| Binder::new(catalog, env.clone()).bind_condition(&condition, &fields));
            let unusable = |error| {
                Error::refused(
                    "use a constraint of",
                    &table.name,
                    format!("in {}, which is CHECK ({}): {error}", check.name, check.sql),
                )
            };
            Ok((check.clone(), bound.map_err(unusable)?))
        };
        Ok(Self {
            table: table.name.clone(),
            env: env.clone(),
            not_null: columns.filter(|(_, column)| column.not_null).map(|(index, _)| index).collect(),
            checks: table.checks.iter().map(bind).collect::<Result<_>>()?,
            fields,
        })
    }

    /// Whether there is nothing to test.
    pub fn is_empty(&self) -> bool {
        self.not_null.is_empty() && self.checks.is_empty()
    }

    /// Fails on the first row that breaks a rule. As in SQL, a `CHECK` that is `NULL` holds.
    pub fn test(&self, rows: &RecordBatch) -> Result<()> {
        if let Some(index) = self.not_null.iter().find(|index| rows.column(**index).logical_null_count() > 0)
        {
            return Err(Error::NotNull {
                table: self.table.clone(),
                column: self.fields[*index].name.clone(),
            });
        } else if self.checks.is_empty() {
            return Ok(());
        }
        let (cast, form) = (self.env.cast(Strictness::Strict), Form::Query);
        let arrays = self
            .fields
            .iter()
            .zip(rows.columns())
            .map(|(Field { ty, .. }, array)| cast.array(array, ty, ty, form));
        let rows = RecordBatch::try_new(schema_of(&self.fields, form), arrays.collect::<Result<_, _>>()?)?;
        for (CheckConstraint { name, sql }, condition) in &self.checks {
            if let Some(row) =
                condition.evaluate_on(&rows)?.as_boolean().iter().position(|holds| holds == Some(false))
            {
                let cells = self.fields.iter().zip(rows.columns());
                let cells = cells.map(|(Field { ty, .. }, array)| {
                    format!("{:.40}", Value::at(array, ty, row).to_text(ty, Style::Hive, self.env.zone))
                });
                let row = format!("({})", cells.collect::<Vec<_>>().join(", "));
                return Err(Error::Check {
                    table: self.table.clone(),
                    name: name.clone(),
                    condition: sql.clone(),
                    row,
                });
            }
        }
        Ok(())
    }
}
