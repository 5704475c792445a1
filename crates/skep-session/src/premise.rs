//! What a transaction has relied on, and whether the commits since its snapshot have overturned that.
//!
//! An upsert relies on the rows that it inserts having no match. A serializable transaction relies on the partitions
//! that it read, and on there being no others that pass its filters. The metastore refuses such a commit until it has
//! examined every later commit to those tables, and names the partitions that they wrote.

use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan};
use skep_acid::{Snapshot, Split};
use skep_binder::Upsert;
use skep_core::ValidWriteIds;
use skep_exec::runner::Spread;
use skep_exec::scan::{Filters, Finder, Origin, Piece, Provider, Shape, TableScan};
use skep_exec::{Runner, partition};
use skep_metastore::{PartitionFilter, Table};
use skep_txn::{Transaction, Wait};

use crate::write::Unmatched;
use crate::{Result, Warehouse};

/// One thing that a transaction has relied on.
pub(crate) struct Premise {
    pub table: Table,
    pub kind: Kind,
}

pub(crate) enum Kind {
    /// Nothing is written anywhere in the table.
    Unchanged,
    /// Nothing is written in a partition that passes these filters of a scan.
    Read { shape: Arc<Shape>, filters: Vec<Expr> },
    /// No new row matches a source row that the upsert inserted.
    Unmatched(Box<Keys>),
}

/// An upsert that has run.
pub(crate) struct Keys {
    pub runner: Runner,
    pub upsert: Upsert,
    pub unmatched: Arc<Unmatched>,
    /// The writes that it saw.
    pub seen: ValidWriteIds,
}

impl Premise {
    /// Whether it still holds, now that others have written the `partitions` of its table.
    pub fn holds(&self, warehouse: &Warehouse, partitions: &[String]) -> Result<bool> {
        match &self.kind {
            Kind::Unchanged => Ok(false),
            Kind::Read { shape, filters } => {
                let written = partitions.iter().map(|name| self.table.new_partition(name)).collect();
                Ok(Filters::new(shape, filters).select(written)?.is_empty())
            }
            Kind::Unmatched(keys) => keys.are_unmatched(warehouse, &self.table, partitions),
        }
    }
}

impl Keys {
    fn are_unmatched(&self, warehouse: &Warehouse, table: &Table, partitions: &[String]) -> Result<bool> {
        let Some(rows) = self.unmatched.keys() else { return Ok(false) };
        if rows.is_empty() {
            return Ok(true);
        }
        // Its snapshot keeps the newer files from the cleaner. It takes no lock, which could wait for the upsert's own.
        let mut reader =
            warehouse.engine().session(&self.runner.env.user).begin_explicit(&self.runner.settings)?;
        reader.start_statement(&self.runner.settings)?;
        reader.lock(&[], &Wait::default())?;
        let scan = TableScan::of(&self.upsert.target).expect("the target of a MERGE is a table's scan");
        let shape = scan.provider.shape.clone();
        let pieces = self.newer_rows(warehouse, &reader, table, partitions, &shape)?;
        let mut is_matched = false;
        if !pieces.is_empty() {
            let origin = Origin::Pieces(table.name.to_string(), pieces.into());
            let mut target = scan.node.clone();
            target.source = provider_as_source(Arc::new(Provider {
                runner: self.runner.clone(),
                shape,
                origin,
                identity: None,
            }));
            let target = LogicalPlan::TableScan(target);
            let query = self.runner.optimize(&self.upsert.first_match(rows, target)?)?;
            let mut matches = self.runner.stream(self.runner.physical(&query, Spread::OneThread)?)?;
            is_matched = matches.next().transpose()?.is_some();
        }
        reader.commit()?;
        Ok(!is_matched)
    }

    /// The rows of `partitions` that `reader` sees, and the upsert did not.
    fn newer_rows(
        &self,
        warehouse: &Warehouse,
        reader: &Transaction,
        table: &Table,
        partitions: &[String],
        shape: &Shape,
    ) -> Result<Vec<Piece>> {
        let snapshot = Snapshot::from(reader.view(table)?);
        let finder = Finder::new(&self.runner, table, Some(warehouse.cache())).verifying(reader.engine());
        let mut pieces = Vec::new();
        for partition in reader.partitions(table, &PartitionFilter::Names(partitions.to_vec()))? {
            let dir = reader.engine().partition_dir(table, &partition);
            let splits = finder.plan(&partition, &dir, &snapshot)?.splits;
            let newer =
                Split::unseen(splits, &snapshot, &self.seen).into_iter().map(Piece::of_split).collect();
            let values = partition::values(&shape.constants, &partition.name)?;
            pieces.extend(Piece::with_constants(newer, &shape.constants, values, shape.form)?);
        }
        Ok(pieces)
    }
}
