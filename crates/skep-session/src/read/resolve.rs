//! Gives each scan the pieces that the snapshot reads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlan;
use skep_acid::{Pruning, Snapshot};
use skep_core::storage::is_remote;
use skep_exec::partition;
use skep_exec::runner::Spread;
use skep_exec::scan::{Content, Filters, Finder, Origin, Piece, Provider, TableScan, row_groups};
use skep_exec::write::bucketing;
use skep_metastore::{Acid, AsOf, Table, properties};
use skep_txn::{Access, Operation};

use crate::context::Context;
use crate::premise::Kind;
use crate::query::Query;
use crate::transactions::Transactions;
use crate::{Error, Result};

/// A plan that reads no more rows than this runs on one thread.
const SMALL_ROWS: u64 = 50_000;

pub(crate) struct Resolver<'a, 't> {
    cx: &'a Context<'a>,
    transactions: &'a mut Transactions<'t>,
    query: &'a Query,
    rows: u64,
    bytes: u64,
    /// Whether a scan reads files that only this machine may have.
    stays: bool,
}

impl<'a, 't> Resolver<'a, 't> {
    pub fn new(cx: &'a Context<'a>, transactions: &'a mut Transactions<'t>, query: &'a Query) -> Self {
        Self { cx, transactions, query, rows: 0, bytes: 0, stays: false }
    }

    /// How far the scans so far are worth spreading. A plan that `stays` does not leave the process.
    pub fn spread(&self, stays: bool) -> Spread {
        let may_leave = self.cx.cluster.is_some() && !stays && !self.stays;
        if may_leave && self.bytes >= self.cx.settings.cluster_min_bytes {
            Spread::Cluster
        } else if self.rows > SMALL_ROWS {
            Spread::Threads
        } else {
            Spread::OneThread
        }
    }

    fn is_private(&self, origin: &Origin) -> Result<bool> {
        let is_shared = |piece: &Piece| {
            is_remote(piece.path()) || piece.path().starts_with(self.cx.warehouse.engine().root())
        };
        match origin {
            Origin::Pieces(_, pieces) => Ok(!pieces.iter().all(is_shared)),
            Origin::Table(table, _) | Origin::Changes(table, ..) => self.cx.is_temporary(&table.name),
        }
    }

    /// `node` with its pieces, if it is a scan that lacks them.
    pub fn resolve(&mut self, node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(scan) = TableScan::of(node) else { return Ok(None) };
        let (name, mut pieces) = match &scan.provider.origin {
            Origin::Pieces(name, pieces) => (name.clone(), pieces.clone()),
            Origin::Table(table, as_of) => (table.name.to_string(), self.pieces(&scan, table, *as_of)?),
            Origin::Changes(table, changes) => {
                if changes.to.is_none() {
                    self.transactions.note_read(table, || Kind::Unchanged)?;
                }
                let txn = self.transactions.of(&table.name)?;
                (
                    format!("changes of {}", table.name),
                    super::changes::pieces(changes, self.cx, txn, &scan.provider.shape)?,
                )
            }
        };
        if pieces.iter().any(|piece| matches!(piece.content, Content::RowGroup(..))) {
            let predicate = scan.filters().predicate();
            pieces.retain(|piece| row_groups::may_match(piece, &scan.provider.shape, &predicate));
        }
        self.rows += pieces.iter().map(|piece| piece.rows).sum::<u64>();
        let bytes = pieces.iter().map(|piece| piece.bytes).sum();
        self.bytes += bytes;
        self.cx.control.bytes_planned.fetch_add(bytes, Relaxed);
        self.stays |= self.cx.cluster.is_some() && self.is_private(&scan.provider.origin)?;
        let provider = Provider {
            runner: self.cx.runner.clone(),
            shape: scan.provider.shape.clone(),
            origin: Origin::Pieces(name, pieces),
        };
        let mut node = scan.node.clone();
        node.source = provider_as_source(Arc::new(provider));
        Ok(Some(LogicalPlan::TableScan(node)))
    }

    fn pieces(&mut self, scan: &TableScan<'_>, table: &Table, as_of: Option<AsOf>) -> Result<Vec<Piece>> {
        let shape = &scan.provider.shape;
        let mut conditions = scan.node.filters.clone();
        if let Some((name, more)) = &self.query.narrowing
            && *name == scan.node.table_name
        {
            conditions.extend(more.iter().cloned());
        }
        let filters = Filters::new(shape, &conditions);
        if as_of.is_none() {
            let read = || Kind::Read { shape: shape.clone(), filters: conditions.clone() };
            self.transactions.note_read(table, read)?;
        }
        let txn = self.transactions.of(&table.name)?;
        let wanted = partition::filter(filters.prefix());
        let past = as_of.map(|as_of| txn.past(table, as_of)).transpose()?;
        let listed = match &past {
            Some(past) => txn.past_partitions(table, past, &wanted)?,
            None => txn.partitions(table, &wanted)?,
        };
        let partitions = filters.select(listed)?;
        if !table.is_transactional() {
            // Some may have been added while the statement waited.
            self.transactions.lock(
                partitions
                    .iter()
                    .map(|(each, _)| Access::partition(table, &each.name, Operation::Read))
                    .collect(),
            )?;
        }
        let txn = self.transactions.of(&table.name)?;
        let snapshot = match past {
            Some(past) => Some(Snapshot::from(past.view)),
            None => table.is_transactional().then(|| txn.view(table)).transpose()?.map(Snapshot::from),
        };
        let mut finder = Finder::new(self.cx, table, Some(self.cx.warehouse.cache())).verifying(txn.engine());
        // Only rows that Skep itself placed are sure to be in the buckets that the table declares.
        let placed = table.acid() == Acid::Full && !table.properties.is_true(properties::ADOPTED);
        let buckets = bucketing(table)?.filter(|_| placed).and_then(|bucketing| filters.buckets(&bucketing));
        finder.pruning = Pruning { predicate: filters.predicate(), buckets };
        let (partitions, values): (Vec<_>, Vec<_>) = partitions.into_iter().unzip();
        let dirs: Vec<_> =
            partitions.iter().map(|partition| txn.engine().partition_dir(table, partition)).collect();
        let located: Vec<_> = partitions.into_iter().zip(dirs).collect();
        let mut pieces = Vec::new();
        for (found, values) in finder.of_partitions(&located, snapshot.as_ref())?.into_iter().zip(values) {
            pieces.extend(Piece::with_constants(found, &shape.constants, values, shape.form)?);
        }
        if finder.version_1 && self.query.changes.as_ref() == Some(&table.name) {
            let reason = format!(
                "it has ACID version 1 files; upgrade them with ALTER TABLE {} COMPACT 'major' AND WAIT",
                table.name
            );
            return Err(Error::refused("change", &table.name, reason));
        }
        Ok(pieces)
    }
}
