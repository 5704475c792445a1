//! A warehouse as a catalog of DataFusion's, for queries that join its tables to other sources.
//!
//! Each scan is a query of its own on a connection of its own, so it has its own snapshot and locks.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use skep_core::TableName;
use skep_hiveql::{quoted_name, quoted_text};

use crate::rows::exported_schema;
use crate::{Error, Rows, Warehouse};

fn external(error: impl Into<skep_session::Error>) -> DataFusionError {
    Error::new(error).into()
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl Warehouse {
    /// Its databases, tables and views, read-only, for `SessionContext::register_catalog`. Each scan reads the
    /// latest commit, so two scans in one query may see different ones.
    pub fn datafusion_catalog(&self) -> Arc<dyn CatalogProvider> {
        Arc::new(Catalog(self.clone()))
    }

    fn query_verbatim(&self, sql: &str) -> crate::Result<Rows> {
        let mut connection = self.connect();
        connection.set("hive.variable.substitute", "false")?;
        connection.query(sql)
    }
}

#[derive(Debug)]
struct Catalog(Warehouse);

impl CatalogProvider for Catalog {
    /// DataFusion has no place for an error here. One that lasts shows when a table is used.
    fn schema_names(&self) -> Vec<String> {
        self.0
            .0
            .engine()
            .metastore()
            .databases()
            .into_iter()
            .flatten()
            .map(|database| database.name)
            .collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let absent = matches!(self.0.0.engine().metastore().database(name), Ok(None));
        (!absent).then(|| Arc::new(Database { warehouse: self.0.clone(), name: name.into() }) as _)
    }
}

#[derive(Debug)]
struct Database {
    warehouse: Warehouse,
    name: String,
}

#[async_trait]
impl SchemaProvider for Database {
    fn table_names(&self) -> Vec<String> {
        self.warehouse
            .0
            .engine()
            .metastore()
            .tables(&self.name)
            .into_iter()
            .flatten()
            .map(|table| table.name.table)
            .collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let (warehouse, name) = (self.warehouse.clone(), TableName::new(&self.name, name));
        let Some(table) = warehouse.0.engine().metastore().table(&name).map_err(external)? else {
            return Ok(None);
        };
        let columns = table.columns.iter().chain(&table.partition_columns).map(|column| &column.field);
        let schema = exported_schema(columns, warehouse.0.settings().timestamp_precision);
        Ok(Some(Arc::new(Table { warehouse, name, schema })))
    }

    fn table_exist(&self, name: &str) -> bool {
        matches!(self.warehouse.0.engine().metastore().table(&TableName::new(&self.name, name)), Ok(Some(_)))
    }
}

#[derive(Debug)]
struct Table {
    warehouse: Warehouse,
    name: TableName,
    schema: SchemaRef,
}

/// `filter` in HiveQL, if it is a comparison that the two engines agree on.
fn hiveql(filter: &Expr) -> Option<String> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Lt | LtEq | Gt | GtEq), right }) = filter else {
        return None;
    };
    let value = match right.as_literal().filter(|value| !value.is_null())? {
        number if number.data_type().is_signed_integer() => number.to_string(),
        ScalarValue::Date32(Some(days @ 0..2_932_897)) => {
            format!("DATE '{}'", skep_values::time::date_text(*days))
        }
        // Hive compares a `char` without its trailing spaces.
        text => quoted_text(text.try_as_str()?.filter(|text| !text.ends_with(' '))?),
    };
    Some(format!("{} {op} {value}", quoted_name(&left.try_as_col()?.name)))
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = projection
            .map_or(Ok(self.schema.clone()), |columns| self.schema.project(columns).map(Arc::new))?;
        // The last column lets there be no other.
        let columns: Vec<_> =
            schema.fields().iter().map(|field| quoted_name(field.name())).chain(["true".into()]).collect();
        let conditions: Vec<_> = filters.iter().filter_map(hiveql).chain(["true".into()]).collect();
        let (database, table) = (quoted_name(&self.name.database), quoted_name(&self.name.table));
        let sql = format!(
            "SELECT {} FROM {database}.{table} WHERE {}",
            columns.join(", "),
            conditions.join(" AND ")
        );
        let scan = Scan { warehouse: self.warehouse.clone(), sql, schema: schema.clone() };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(scan)], None, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Scan {
    warehouse: Warehouse,
    sql: String,
    schema: SchemaRef,
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStream::builder(self.schema.clone(), 2);
        let (warehouse, sql, schema, sender) =
            (self.warehouse.clone(), self.sql.clone(), self.schema.clone(), stream.tx());
        stream.spawn_blocking(move || {
            let wanted: Vec<_> = (0..schema.fields().len()).collect();
            for batch in warehouse.query_verbatim(&sql)? {
                // This fails if a column's type has changed since the query was planned.
                let batch = batch?.project(&wanted)?.with_schema(schema.clone())?;
                if sender.blocking_send(Ok(batch)).is_err() {
                    break;
                }
            }
            Ok(())
        });
        stream.build()
    }
}
