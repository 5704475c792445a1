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

use super::changes::Changes;
use super::exec::ScanExec;
use super::filters::{Filters, Reach, reach};
use super::{Piece, Reader, Shape, Unlisted};
use crate::Error;
use crate::runner::Runner;

/// Where a scan's rows come from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A table, now or in the past.
    Table(Table, Option<AsOf>),
    /// The changes to a table between two versions.
    Changes(Table, Changes),
    /// Pieces that have been found, and what to call them. Only these and the next can be read.
    Pieces(String, Arc<[Piece]>),
    /// Partitions whose pieces are found as the scan starts.
    Partitions(Arc<Unlisted>),
}

impl Origin {
    /// What to call it.
    pub fn name(&self) -> String {
        match self {
            Self::Table(table, _) => table.name.to_string(),
            Self::Changes(table, _) => format!("changes of {}", table.name),
            Self::Pieces(name, _) => name.clone(),
            Self::Partitions(unlisted) => unlisted.partitions.table.name.to_string(),
        }
    }
}

/// A table or file, as DataFusion's planner sees it.
#[derive(Debug)]
pub struct Provider {
    /// The statement that reads it.
    pub runner: Runner,
    /// Its columns.
    pub shape: Arc<Shape>,
    /// Where its rows come from.
    pub origin: Origin,
    /// Text that two providers share only if they give the same rows, when their scans have the same filters.
    pub identity: Option<String>,
}

impl Provider {
    /// A provider, as the binder takes it.
    pub fn source(runner: &Runner, shape: Arc<Shape>, origin: Origin) -> Source {
        Source {
            columns: shape.columns.clone(),
            provider: Arc::new(Self { runner: runner.clone(), shape, origin, identity: None }),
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
            return Err(Error::unresolved_scan().into());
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
pub struct TableScan<'a> {
    /// The node, with its filters and projection.
    pub node: &'a datafusion::logical_expr::TableScan,
    /// What it scans.
    pub provider: &'a Provider,
}

impl<'a> TableScan<'a> {
    /// `plan`, if it is such a node.
    pub fn of(plan: &'a LogicalPlan) -> Option<Self> {
        let LogicalPlan::TableScan(node) = plan else { return None };
        let provider = node.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()?;
        Some(Self { node, provider })
    }

    /// The filters that the optimiser gave it.
    pub fn filters(&self) -> Filters<'a> {
        Filters::new(&self.provider.shape, &self.node.filters)
    }
}
