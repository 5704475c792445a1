//! `table_changes`: the rows that each commit inserted and deleted.
//!
//! A commit's inserts are its rows that are live just after it, and its deletes are the rows it names that
//! were live just before. So a row that one transaction inserts and then deletes is in neither, and the
//! answer does not depend on what has been compacted since.
//!
//! A commit that replaces the table deletes every row of its predecessor. One that only rebuilds it changes no row.

use std::path::Path;

use skep_acid::{DirKind, DirName, RowIdSet, Snapshot, Split, bucket_property, list_files};
use skep_core::{CommitSeq, Field, HiveType, WriteId};
use skep_exec::partition;
use skep_exec::scan::{Changes, Finder, Piece, Shape, Span};
use skep_metastore::{
    Acid, Action, AsOf, CommitRecord, Error as StoreError, Partition, PartitionFilter, PartitionWrite, Table,
};
use skep_txn::{Past, Transaction};
use skep_values::Value;

use crate::context::Context;
use crate::{Error, Result};

/// The columns that follow the table's.
pub(super) fn fields() -> [Field; 2] {
    [Field::new("_change", HiveType::String), Field::new("_version", HiveType::BigInt)]
}

fn column_names(table: &Table) -> Vec<&str> {
    table.columns.iter().chain(&table.partition_columns).map(|column| column.field.name.as_str()).collect()
}

/// The changes to `table`, in a part for each set of columns that it has had. The first has today's.
pub(super) fn by_columns(
    cx: &Context<'_>,
    table: &Table,
    from: CommitSeq,
    to: Option<CommitSeq>,
) -> Result<Vec<Changes>> {
    let mut parts = vec![Changes { spans: vec![Span { table: table.clone(), end: None }], from, to }];
    let mut successor = table.clone();
    for earlier in cx.engine_of(&table.name)?.readable_predecessors(table)? {
        let end = earlier.removal.version;
        let span = Span {
            table: earlier.table.clone(),
            end: Some((end, std::mem::replace(&mut successor, earlier.table))),
        };
        if end <= from {
            break;
        }
        // Columns are matched by name, so one that went and one that came could be the same.
        let (then, today) = (column_names(&span.table), column_names(table));
        if then.iter().any(|name| !today.contains(name)) && today.iter().any(|name| !then.contains(name)) {
            let reason = format!("it had other columns before version {end}; list the changes from there on");
            return Err(Error::refused("list the changes of", &table.name, reason));
        }
        let shape = |table: &Table| (table.fields(), partition::fields(table));
        match parts.iter_mut().find(|part| shape(part.definition()) == shape(&span.table)) {
            Some(part) => part.spans.push(span),
            None => parts.push(Changes { spans: vec![span], from, to }),
        }
    }
    Ok(parts)
}

/// The pieces that hold `changes`.
pub(super) fn pieces(
    changes: &Changes,
    cx: &Context<'_>,
    txn: &Transaction,
    shape: &Shape,
) -> Result<Vec<Piece>> {
    let to = changes.to.or(txn.snapshot()).expect("a statement that holds its locks has a snapshot");
    let mut pieces = Vec::new();
    for Span { table, end } in &changes.spans {
        let finder = Finder::new(cx, table, Some(cx.warehouse.cache())).verifying(txn.engine());
        let mut lister = Lister { cx, txn, table, shape, finder, pieces: &mut pieces };
        let mut replaced_at = None;
        if let Some((version, successor)) = end.as_ref().filter(|(version, _)| *version <= to) {
            let first = txn.changes(successor, CommitSeq(version.0 - 1), *version)?.pop();
            let is_rebuilt = first.is_some_and(|first| first.summary.operation.is_only(Action::Rebuild));
            replaced_at = Some(*version).filter(|_| !is_rebuilt);
        }
        for commit in txn.changes(table, changes.from, to)? {
            let keeps_rows =
                [Action::Rebalance, Action::Rebuild].map(|kind| commit.summary.operation.is_only(kind));
            if !keeps_rows.contains(&true) && Some(commit.summary.version) != replaced_at {
                lister.add_commit(&commit)?;
            }
        }
        replaced_at.map_or(Ok(()), |version| lister.add_replacement(version))?;
    }
    Ok(pieces)
}

/// Finds the pieces of one span.
struct Lister<'a> {
    cx: &'a Context<'a>,
    txn: &'a Transaction,
    table: &'a Table,
    shape: &'a Shape,
    finder: Finder<'a>,
    pieces: &'a mut Vec<Piece>,
}

impl Lister<'_> {
    /// The table just before commit `version`, unless that created it.
    fn before(&self, version: CommitSeq) -> Result<Option<Past>> {
        match self.txn.past(self.table, AsOf::Version(CommitSeq(version.0 - 1))) {
            Err(skep_txn::Error::Metastore(StoreError::BeforeCreation(_))) => Ok(None),
            past => Ok(Some(past?)),
        }
    }

    fn add(&mut self, found: Vec<Piece>, partition: &str, change: &str, version: CommitSeq) -> Result<()> {
        let mut values = partition::values(&partition::fields(self.table), partition)?;
        values.extend([Value::Text(change.to_owned().into()), Value::Int(version.0)]);
        self.pieces.extend(Piece::with_constants(found, &self.shape.constants, values, self.shape.form)?);
        Ok(())
    }

    fn add_replacement(&mut self, version: CommitSeq) -> Result<()> {
        let Some(before) = self.before(version)? else { return Ok(()) };
        let snapshot = Snapshot::from(before.view.clone());
        for partition in self.txn.past_partitions(self.table, &before, &PartitionFilter::All)? {
            let dir = self.txn.engine().partition_dir(self.table, &partition);
            let found = self.finder.of_partition(&partition, &dir, Some(&snapshot))?;
            self.add(found, &partition.name, "delete", version)?;
        }
        Ok(())
    }

    fn add_commit(&mut self, commit: &CommitRecord) -> Result<()> {
        let Self { cx, txn, table, .. } = *self;
        let version = commit.summary.version;
        let after = txn.past(table, AsOf::Version(version))?;
        let removes =
            commit.summary.rows_deleted > 0 || commit.partitions.values().any(|write| write.replaced);
        let is_streamed = commit.summary.operation.is_only(Action::Stream);
        let before = if removes || is_streamed { self.before(version)? } else { None };
        let seen_before = before.as_ref().map(|before| Snapshot::from(before.view.clone()));
        let seen_after = Snapshot::from(after.view.clone());
        for (name, write) in &commit.partitions {
            // The commit may have made the partition, or dropped it.
            let named = PartitionFilter::Names(vec![name.clone()]);
            if let Some((past, snapshot)) = before.as_ref().zip(seen_before.as_ref())
                && (write.replaced || !write.deleted.is_empty())
                && let Some(partition) = txn.past_partitions(table, past, &named)?.pop()
            {
                let dir = txn.engine().partition_dir(table, &partition);
                let found = match write.replaced {
                    true => self.finder.of_partition(&partition, &dir, Some(snapshot))?,
                    false => only(&self.finder, (&partition, &dir), snapshot, &write.deleted)?,
                };
                self.add(found, name, "delete", version)?;
            }
            if let Some(partition) = txn.past_partitions(table, &after, &named)?.pop() {
                let dir = txn.engine().partition_dir(table, &partition);
                let snapshots = (seen_before.as_ref(), &seen_after);
                let found = inserted(cx, &mut self.finder, table, (&partition, &dir), write, snapshots)?;
                self.add(found, name, "insert", version)?;
            }
        }
        Ok(())
    }
}

fn only(
    finder: &Finder<'_>,
    (partition, dir): (&Partition, &Path),
    snapshot: &Snapshot,
    wanted: &RowIdSet,
) -> Result<Vec<Piece>> {
    let splits = finder.plan(partition, dir, snapshot)?.splits;
    Ok(Split::only(splits, wanted).into_iter().map(Piece::of_split).collect())
}

fn inserted(
    cx: &Context<'_>,
    finder: &mut Finder<'_>,
    table: &Table,
    (partition, dir): (&Partition, &Path),
    write: &PartitionWrite,
    (before, after): (Option<&Snapshot>, &Snapshot),
) -> Result<Vec<Piece>> {
    if write.replaced {
        return finder.of_partition(partition, dir, Some(after));
    }
    if table.acid() == Acid::InsertOnly {
        finder.layout(partition, dir, after)?;
    }
    let (mut ids, mut files) = (RowIdSet::new(), Vec::new());
    for record in &write.dirs {
        let Some(name) = DirName::parse(&record.name).filter(|name| name.kind == DirKind::Delta) else {
            continue;
        };
        if table.acid() == Acid::InsertOnly {
            files.extend(list_files(&*cx.storage, &dir.join(&record.name))?);
            continue;
        }
        // A streamed delta holds several commits. This one's write id is the one that it made visible.
        let is_new = |id: &WriteId| {
            after.write_ids.is_valid(*id) && before.is_some_and(|before| !before.write_ids.is_valid(*id))
        };
        let write_id = (name.min.0..name.max.0).map(WriteId).find(is_new).unwrap_or(name.max);
        for file in &record.files {
            let bucket = skep_acid::parse_bucket_file(&file.name).map(|(bucket, _)| bucket);
            let bucket = bucket.ok_or_else(|| {
                Error::path(dir.join(&record.name).join(&file.name), "it is not named after its bucket")
            })?;
            let key = (write_id, bucket_property(bucket, name.statement.unwrap_or_default()));
            ids.entry(key).or_default().insert_range(0..file.rows);
        }
    }
    if ids.is_empty() {
        finder.of_files(&partition.format, files)
    } else {
        only(finder, (partition, dir), after, &ids)
    }
}
