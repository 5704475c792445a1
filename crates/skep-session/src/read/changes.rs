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
    Acid, Action, AsOf, CommitRecord, DirRecord, DroppedTable, Error as StoreError, Partition,
    PartitionFilter, PartitionWrite, Table,
};
use skep_txn::{Past, Transaction};
use skep_values::Value;

use crate::context::Context;
use crate::{Error, Result};

/// The columns that follow the table's.
pub(super) fn fields() -> [Field; 2] {
    [Field::new("_change", HiveType::String), Field::new("_version", HiveType::BigInt)]
}

fn all_fields(table: &Table) -> Vec<Field> {
    [table.fields(), partition::fields(table)].concat()
}

/// Those of `columns` that `successor` took over from `earlier`. They are matched by name, and there is no answer
/// if one may have been renamed.
fn inherited(columns: &[Field], earlier: &DroppedTable, successor: &Table) -> Option<Vec<Field>> {
    let mut began_with = earlier.removal.successor_columns.clone();
    let ended_with: Vec<_> = successor.fields().into_iter().map(|field| field.name).collect();
    if !ended_with.starts_with(&began_with) {
        return None;
    }
    began_with.extend(partition::fields(successor).into_iter().map(|field| field.name));
    let before = all_fields(&earlier.table);
    let one_went = before.iter().any(|field| !began_with.contains(&field.name));
    let mut inherited = Vec::new();
    for column in columns.iter().filter(|column| began_with.contains(&column.name)) {
        if before.iter().any(|field| field.name == column.name) {
            inherited.push(column.clone());
        } else if one_went {
            return None;
        }
    }
    Some(inherited)
}

/// The changes to `table`, in a part for each set of columns that it has had. The first has today's.
pub(super) fn by_columns(
    cx: &Context<'_>,
    table: &Table,
    from: CommitSeq,
    to: Option<CommitSeq>,
) -> Result<Vec<Changes>> {
    let mut columns = all_fields(table);
    let today = Span { table: table.clone(), end: None };
    let mut parts = vec![Changes { spans: vec![today], columns: columns.clone(), from, to }];
    let mut successor = table.clone();
    for earlier in cx.engine_of(&table.name)?.readable_predecessors(table)? {
        let end = earlier.removal.version;
        if end <= from {
            break;
        }
        columns = inherited(&columns, &earlier, &successor).ok_or_else(|| {
            let reason = format!("it had other columns before version {end}; list the changes from there on");
            Error::refused("list the changes of", &table.name, reason)
        })?;
        let span = Span { table: earlier.table.clone(), end: Some((end, successor)) };
        successor = earlier.table;
        let shape = |table: &Table| (table.fields(), partition::fields(table));
        let is_alike =
            |part: &&mut Changes| part.columns == columns && shape(part.definition()) == shape(&span.table);
        match parts.iter_mut().find(is_alike) {
            Some(part) => part.spans.push(span),
            None => parts.push(Changes { spans: vec![span], columns: columns.clone(), from, to }),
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
        if !is_streamed && commit.partitions.values().flat_map(|write| &write.dirs).any(is_hives_stream) {
            let reason = format!(
                "Hive's streaming API wrote version {version}, and does not say which rows it added; list the changes from there on"
            );
            return Err(Error::refused("list the changes of", &table.name, reason));
        }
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

/// Another engine's streaming batch was still growing when it committed, so its files have no record.
fn is_hives_stream(record: &DirRecord) -> bool {
    let is_batch = |name: DirName| name.kind == DirKind::Delta && name.statement.is_none();
    record.files.is_empty() && DirName::parse(&record.name).is_some_and(is_batch)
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
