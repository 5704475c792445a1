//! The locks that a scan needs.

use skep_exec::partition;
use skep_exec::scan::{Origin, TableScan};
use skep_metastore::Table;
use skep_txn::{Access, Operation};

use crate::Result;
use crate::context::Context;

/// What to lock. A transactional table's lock covers the partitions below it; a plain table's does not.
pub(crate) fn accesses(scan: &TableScan<'_>, cx: &Context<'_>) -> Result<Vec<Access>> {
    let read = |table: &Table, partition: &str| Access::partition(table, partition, Operation::Read);
    Ok(match &scan.provider.origin {
        Origin::Pieces(..) | Origin::Partitions(_) => Vec::new(),
        Origin::Table(table, _) if table.is_partitioned() && !table.is_transactional() => {
            let filters = scan.filters();
            let listed =
                cx.catalog_of(&table.name)?.partitions(table, &partition::filter(filters.prefix()))?;
            let partitions =
                filters.select(listed)?.into_iter().map(|(partition, _)| read(table, &partition.name));
            partitions.chain([read(table, "")]).collect()
        }
        Origin::Table(table, _) => vec![read(table, &scan.filters().prefix())],
        Origin::Changes(table, ..) => vec![read(table, "")],
    })
}
