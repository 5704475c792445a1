//! What the planner knows of a table or file.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::DefaultTableSource;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use skep_binder::Source;
use skep_metastore::{AsOf, Table};
use skep_txn::{Access, Operation};

use super::changes::Changes;
use super::exec::ScanExec;
use super::filters::{Filters, Reach, reach};
use super::{Piece, Reader, Shape};
use crate::context::Context;
use crate::runner::Runner;
use crate::{Error, Result, partition};

/// Where a scan's rows come from.
#[derive(Debug)]
pub(crate) enum Origin {
    /// A table, now or in the past.
    Table(Table, Option<AsOf>),
    /// The changes to a table between two versions.
    Changes(Table, Changes),
    /// Pieces that have been found, and what to call them. Only these can be read.
    Pieces(String, Vec<Piece>),
}

#[derive(Debug)]
pub(crate) struct Provider {
    pub runner: Runner,
    pub shape: Arc<Shape>,
    pub origin: Origin,
}

impl Provider {
    pub fn source(runner: &Runner, shape: Arc<Shape>, origin: Origin) -> Source {
        Source {
            columns: shape.columns.clone(),
            provider: Arc::new(Self { runner: runner.clone(), shape, origin }),
        }
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.shape.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match (reach(&self.shape, filter), &self.origin) {
            (Some(Reach::Stored), _) | (Some(Reach::Constants), Origin::Table(..)) => {
                TableProviderFilterPushDown::Exact
            }
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let Origin::Pieces(name, pieces) = &self.origin else {
            return Err(Error::Bug("a scan was planned before its files were found".into()).into());
        };
        let projection = projection.cloned().unwrap_or_else(|| (0..self.shape.slots.len()).collect());
        let filters = Filters::new(&self.shape, filters).on_stored;
        let reader = Reader::new(&self.runner, &self.shape, &projection, &filters)?;
        Ok(Arc::new(ScanExec::new(
            name.clone(),
            reader,
            &filters,
            pieces,
            state.config().target_partitions(),
        )))
    }
}

/// A node of a plan that scans a [`Provider`].
pub(crate) struct TableScan<'a> {
    pub node: &'a datafusion::logical_expr::TableScan,
    pub provider: &'a Provider,
}

impl<'a> TableScan<'a> {
    pub fn of(plan: &'a LogicalPlan) -> Option<Self> {
        let LogicalPlan::TableScan(node) = plan else { return None };
        let provider = node.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()?;
        Some(Self { node, provider })
    }

    pub(super) fn filters(&self) -> Filters<'a> {
        Filters::new(&self.provider.shape, &self.node.filters)
    }

    /// What to lock. A transactional table's lock covers the partitions below it; a plain table's does not.
    pub fn accesses(&self, cx: &Context<'_>) -> Result<Vec<Access>> {
        let read = |table: &Table, partition: &str| Access::partition(table, partition, Operation::Read);
        Ok(match &self.provider.origin {
            Origin::Pieces(..) => Vec::new(),
            Origin::Table(table, _) if table.is_partitioned() && !table.is_transactional() => {
                let filters = self.filters();
                let listed =
                    cx.catalog_of(&table.name)?.partitions(table, &partition::filter(filters.prefix()))?;
                let partitions =
                    filters.select(listed)?.into_iter().map(|(partition, _)| read(table, &partition.name));
                partitions.chain([read(table, "")]).collect()
            }
            Origin::Table(table, _) => vec![read(table, &self.filters().prefix())],
            Origin::Changes(table, ..) => vec![read(table, "")],
        })
    }
}
