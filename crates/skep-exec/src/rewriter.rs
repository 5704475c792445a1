//! The compactions that need more than ORC events: those of insert-only tables, and rebalancing.

use std::path::Path;
use std::sync::Arc;

use skep_acid::{CompactionInputs, DeltaWriter, Published, Staging, WriteKind, WriteSpec, list_rows};
use skep_binder::{Binder, Bound, SourceColumn};
use skep_compactor::{RewriteError, RewritePlan, Rewriter, Task};
use skep_core::storage::Storage;
use skep_core::{BucketId, Form, Settings, StatementId, TxnId, WriteId};
use skep_hiveql::ast::Narrowing;
use skep_metastore::Table;

use crate::distributed::{self, Cluster};
use crate::runner::{Runner, Spread};
use crate::scan::{Finder, NoTables, Origin, Piece, Provider, Reader, Shape};
use crate::write::FileSet;
use crate::{Error, Result};

/// The size that rebalancing aims at for a file.
const FILE_BYTES: u64 = 256 << 20;

/// Does the compactions that need a query.
#[derive(Debug)]
pub struct QueryRewriter {
    /// Where the files are.
    pub storage: Arc<dyn Storage>,
    /// The warehouse's settings.
    pub settings: Settings,
    /// Where large compactions run, if not here.
    pub cluster: Option<Arc<dyn Cluster>>,
}

type Check<'a> = &'a dyn Fn() -> Result<()>;

impl QueryRewriter {
    /// A runner for `plan`, as the partition's owner where storage can act as one.
    pub fn runner(&self, plan: &RewritePlan) -> Result<Runner> {
        let storage =
            self.storage.as_owner_of(&plan.dir)?.map_or_else(|| self.storage.clone(), |(_, storage)| storage);
        Ok(Runner { cluster: self.cluster.clone(), ..Runner::new(storage, &self.settings, Arc::default())? })
    }
}

impl Rewriter for QueryRewriter {
    fn rewrite(
        &self,
        plan: &RewritePlan,
        dir: &Path,
        cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<Published, RewriteError> {
        let runner = self.runner(plan)?;
        let check = || check(cancelled);
        Ok(match &plan.task {
            Task::Rebalance { write_id, order_by } => {
                rebalance(&runner, plan, dir, *write_id, order_by.as_deref(), &check)?
            }
            Task::Compact { inputs, txn } => compact(&runner, plan, dir, inputs, *txn, &check)?,
        })
    }

    fn delegate(
        &self,
        plan: &RewritePlan,
        cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<Option<Published>, RewriteError> {
        Ok(distributed::delegate(&self.runner(plan)?, plan, || check(cancelled))?)
    }
}

fn check(cancelled: &dyn Fn() -> bool) -> Result<()> {
    if cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

/// Rewrites an insert-only table's `inputs`.
fn compact(
    runner: &Runner,
    plan: &RewritePlan,
    dir: &Path,
    inputs: &CompactionInputs,
    txn: TxnId,
    check: Check<'_>,
) -> Result<Published> {
    let mut files = Vec::new();
    for name in inputs.originals.iter().chain(&inputs.directories) {
        files.extend(list_rows(&*runner.storage, &plan.dir.join(name))?);
    }
    let shape = Shape::new(plan.table.fields(), Vec::new(), Form::Lossless, false);
    let staging = Staging::create(runner.storage.clone(), dir, inputs.output(txn))?;
    let output = FileSet::new(runner, staging.path(), &plan.table, &plan.partition.format)?;
    let files = crate::verbatim::keep(runner, plan, files, &output, check)?;
    let pieces = Finder::new(runner, &plan.table, None).of_files(&plan.partition.format, files)?;
    for batch in Reader::new(runner, &shape, &shape.visible(), &[])?.read_all(pieces) {
        check()?;
        output.write(&batch?, BucketId(0))?;
        if output.buffered_bytes() as u64 > FILE_BYTES / 2 {
            output.flush()?;
        }
    }
    output.publish(staging)
}

/// The rows of `pieces`, exactly as stored, in the order `order_by`.
pub fn ordered(runner: &Runner, table: &Table, pieces: Vec<Piece>, order_by: Option<&str>) -> Result<Bound> {
    let shape = Shape::new(table.fields(), Vec::new(), Form::Query, true);
    let mut source = Provider::source(runner, shape, Origin::Pieces(table.name.to_string(), pieces.into()));
    // `*` takes each lossless twin, and the keys find the columns that queries compute on.
    for index in 0..table.columns.len() {
        if let Some(twin) = source.columns[index].lossless.take() {
            source.columns.push(SourceColumn { hidden: true, ..source.columns[index].clone() });
            source.columns[index].name = twin;
        }
    }
    let order_by = order_by.map(skep_hiveql::parse_sort_keys).transpose()?.unwrap_or_default();
    Ok(Binder::new(&mut NoTables, runner.env.clone())
        .bind_narrowed(source, &Narrowing { order_by, ..Narrowing::default() })?)
}

fn rebalance(
    runner: &Runner,
    plan: &RewritePlan,
    dir: &Path,
    write_id: WriteId,
    order_by: Option<&str>,
    check: Check<'_>,
) -> Result<Published> {
    let table = &plan.table;
    let pieces =
        Finder::new(runner, table, None).of_partition(&plan.partition, &plan.dir, Some(&plan.snapshot))?;
    let rows =
        Reader::count(runner, &Shape::new(table.fields(), Vec::new(), Form::Query, false), pieces.clone())?;
    let by_size = pieces.iter().map(|piece| piece.bytes).sum::<u64>().div_ceil(FILE_BYTES);
    let files = plan.buckets().map_or(by_size, u64::from).clamp(1, 4096);
    let query = runner.optimize(&ordered(runner, table, pieces, order_by)?.plan)?;
    let spread = if order_by.is_none() { Spread::OneThread } else { Spread::Threads };
    let mut batches = runner.stream(runner.physical(&query, spread)?)?;
    let delta = WriteSpec::delta(dir, &table.fields(), write_id, StatementId(0));
    let writer = DeltaWriter::new(
        runner.storage.clone(),
        WriteSpec { properties: table.properties.clone(), kind: WriteKind::Base, ..delta },
    )?;
    let (mut file, mut written) = (0, 0);
    while let Some(mut batch) = batches.next_unless(check)? {
        while batch.num_rows() > 0 {
            let end = if file + 1 == files { u64::MAX } else { (rows * (file + 1)).div_ceil(files) };
            let taken = (end - written).min(batch.num_rows() as u64) as usize;
            if taken > 0 {
                writer.insert_into(BucketId(file as u32), batch.slice(0, taken))?;
            }
            (batch, written) = (batch.slice(taken, batch.num_rows() - taken), written + taken as u64);
            if written == end {
                writer.flush()?;
                file += 1;
            }
        }
    }
    Ok(writer.publish()?)
}
