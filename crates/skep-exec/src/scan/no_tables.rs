//! A catalog without tables.

use arrow::array::ArrayRef;
use skep_binder::{Bound, Catalog, Resolved, Source, Version};
use skep_core::TableName;
use skep_hiveql::ast::FileSource;

use crate::Error;

/// For what sees only one table's own columns: a rebalancing's `ORDER BY`, and a constraint on an executor.
pub struct NoTables;

impl NoTables {
    fn refuse<T>() -> skep_functions::Result<T> {
        Err(Error::Unsupported("subqueries in a rebalancing's ORDER BY or in a constraint".into()).into())
    }
}

impl Catalog for NoTables {
    fn table(&mut self, _: &TableName, _: Option<Version>) -> skep_functions::Result<Resolved> {
        Self::refuse()
    }

    fn file(&mut self, _: &FileSource, _: Vec<String>) -> skep_functions::Result<Source> {
        Self::refuse()
    }

    fn changes(&mut self, _: &TableName, _: i64, _: Option<i64>) -> skep_functions::Result<Vec<Source>> {
        Self::refuse()
    }

    fn evaluate(&mut self, _: Bound) -> skep_functions::Result<ArrayRef> {
        Self::refuse()
    }
}
