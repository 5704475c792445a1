//! What a caller hands a statement besides its text: values for its `?`s, and Arrow data under a name.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchReader};
use skep_binder::Source;
use skep_core::{Field, Form, TableName};
use skep_exec::schema_of;
use skep_functions::PlanError;
use skep_hiveql::ast::{Expr, ExprKind, Insert, InsertTarget, QueryBody, Statement};
use skep_orc::BATCH_ROWS;
use skep_values::{Value, hive_type_of, import};

use super::Session;
use crate::context::Context;
use crate::{Error, Result};

/// The values of a statement's `?`s, each an array of one value.
pub type Parameters = Vec<ArrayRef>;

/// A session's Arrow data, by the names that statements read it under.
#[derive(Default)]
pub(crate) struct Registered(BTreeMap<TableName, (Vec<Field>, Vec<RecordBatch>)>);

impl Registered {
    /// The rows registered as `name`.
    pub fn source(&self, cx: &Context<'_>, name: &TableName) -> Result<Option<Source>> {
        let Some((fields, batches)) = self.0.get(name) else { return Ok(None) };
        let (schema, mut imported) = (schema_of(fields, Form::Query), Vec::new());
        for batch in batches {
            cx.control.check()?;
            let column = |(array, field): (&ArrayRef, &Field)| {
                import(array, &field.ty, Form::Query, cx.env.zone)
                    .map_err(|source| PlanError::Store { column: field.name.clone(), source })
            };
            let columns = batch.columns().iter().zip(fields).map(column).collect::<Result<_, _>>()?;
            let (batch, rows) = (RecordBatch::try_new(schema.clone(), columns)?, batch.num_rows());
            let slice = |start: usize| batch.slice(start, BATCH_ROWS.min(rows - start));
            imported.extend((0..rows).step_by(BATCH_ROWS).map(slice));
        }
        Ok(Some(Source::of_batches(fields, schema, imported)?))
    }
}

impl Session {
    /// Reads `data` to its end, and lets this session's statements read it as the table `name`. It is kept
    /// in memory, since a statement may read it twice or have to run again.
    pub fn register(&mut self, name: &str, data: impl RecordBatchReader) -> Result<()> {
        let (name, mut fields) = (self.table_name(name)?, Vec::<Field>::new());
        let refuse = |reason: String| Error::refused("register", &name, reason);
        for field in data.schema().fields() {
            let column = field.name().to_lowercase();
            if fields.iter().any(|earlier| earlier.name == column) {
                return Err(refuse(format!("two columns are called {column}")));
            }
            let ty = hive_type_of(field.data_type())
                .map_err(|error| refuse(format!("column {column}: {error}")))?;
            fields.push(Field::new(column, ty));
        }
        if fields.is_empty() {
            return Err(refuse("it has no columns".into()));
        }
        self.control.reset();
        let batches = data.map(|batch| self.control.check().and(Ok(batch?))).collect::<Result<_>>()?;
        self.registered.0.insert(name, (fields, batches));
        Ok(())
    }

    /// Undoes [`register`](Self::register), and says whether there was anything to undo.
    pub fn unregister(&mut self, name: &str) -> Result<bool> {
        Ok(self.registered.0.remove(&self.table_name(name)?).is_some())
    }

    fn table_name(&self, text: &str) -> Result<TableName> {
        Ok(self.context(text)?.name(&skep_hiveql::parse_table_name(text)?))
    }
}

/// The parameters as the parser wants them: each one's value, if it can be a count such as that of `LIMIT`.
pub(super) fn counts(parameters: &Parameters) -> Vec<Option<u64>> {
    let count = |array: &ArrayRef| {
        let ty = hive_type_of(array.data_type()).ok().filter(|_| array.data_type().is_signed_integer())?;
        Value::at(array, &ty, 0).as_int()?.try_into().ok()
    };
    parameters.iter().map(|array| count(array).filter(|_| array.len() == 1)).collect()
}

/// Whether `statement` only appends rows of `VALUES`, so that one run can add them for every set of parameters.
pub(super) fn takes_many(statement: &Statement) -> bool {
    let Statement::Insert { branches, .. } = statement else { return false };
    let [
        Insert {
            target: InsertTarget::Table { partition, overwrite: false, if_not_exists: false, .. },
            query,
        },
    ] = &branches[..]
    else {
        return false;
    };
    let is_literal =
        |expr: &Expr| matches!(expr.kind, ExprKind::Text(_) | ExprKind::Number(_) | ExprKind::Typed(..));
    matches!((&query.body, query.limit, &query.order_by[..]), (QueryBody::Values(_), None, []))
        && partition.iter().all(|(_, value)| value.as_ref().is_none_or(is_literal))
}
