//! Finds out which of Hive's two hashes put an adopted table's rows in their buckets.
//!
//! With the wrong one, a query that looks only in a key's bucket would miss its rows.

use skep_acid::{Bucketing, HashVersion, Snapshot, bucket_of_original, parse_bucket_file};
use skep_core::{BucketId, Form, HiveType};
use skep_exec::scan::{Finder, Piece, Reader, Shape};
use skep_exec::write::bucketing;
use skep_metastore::Table;
use skep_metastore::properties::BUCKETING_VERSION;

use crate::context::Context;
use crate::{Error, Result};

fn bucket_of(piece: &Piece) -> Option<BucketId> {
    let name = piece.path().file_name()?.to_str()?.split('.').next()?;
    parse_bucket_file(name).map(|(bucket, _)| bucket).or_else(|| bucket_of_original(name))
}

/// The hashes that agree with every row so far.
pub(super) struct HashCheck {
    /// Each takes the bucket columns alone.
    left: Vec<Bucketing>,
    columns: Vec<usize>,
}

impl HashCheck {
    /// `None` if `table` has no buckets that can be checked.
    pub fn of(table: &Table) -> Result<Option<Self>> {
        let Some(declared) = bucketing(table)? else { return Ok(None) };
        // Hive's own hash of a binary value depends on the rows before it.
        if declared.columns.iter().any(|index| table.columns[*index].field.ty == HiveType::Binary) {
            return Ok(None);
        }
        let candidate =
            |version| Bucketing { version, columns: (0..declared.columns.len()).collect(), ..declared };
        Ok(Some(Self {
            left: [HashVersion::V2, HashVersion::V1].map(candidate).into(),
            columns: declared.columns,
        }))
    }

    /// Looks at the rows of one partition: all of them until one hash is left, and then the first of each file.
    pub fn add(
        &mut self,
        cx: &Context<'_>,
        table: &Table,
        directory: &str,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let dir = table.location.join(directory);
        let pieces = Finder::new(cx, table, None).of_partition(
            &table.new_partition(directory),
            &dir,
            Some(snapshot),
        )?;
        let shape = Shape::new(table.fields(), Vec::new(), Form::Lossless, false);
        let fields: Vec<_> = self.columns.iter().map(|index| shape.stored[*index].clone()).collect();
        let reader = Reader::new(cx, &shape, &self.columns, &[])?;
        let mut sampled = None;
        for piece in pieces {
            let path = piece.path().to_owned();
            let Some(bucket) = bucket_of(&piece).filter(|_| sampled.as_ref() != Some(&path)) else {
                continue;
            };
            for batch in reader.clone().read_all([piece]) {
                let batch = batch?;
                for hash in std::mem::take(&mut self.left) {
                    if hash.buckets_of(&fields, batch.columns())?.iter().all(|own| *own == bucket) {
                        self.left.push(hash);
                    }
                }
                if self.left.is_empty() {
                    let reason = format!(
                        "{} has rows that neither of Hive's hashes puts in its bucket; declare the CLUSTERED BY \
                         that the table was written with, or none",
                        path.display()
                    );
                    return Err(Error::refused("adopt", &table.name, reason));
                } else if self.left.len() == 1 && batch.num_rows() > 0 {
                    sampled = Some(path);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Gives `table` the one version that fits, and fails if it declares the other.
    pub fn settle(self, table: &mut Table) -> Result<()> {
        let [only] = &self.left[..] else { return Ok(()) };
        let version = if only.version == HashVersion::V1 { "1" } else { "2" };
        if table.properties.get(BUCKETING_VERSION).is_some_and(|declared| declared.trim() != version) {
            let reason = format!("its rows are in their buckets by '{BUCKETING_VERSION}'='{version}'");
            return Err(Error::refused("adopt", &table.name, reason));
        }
        table.properties.set(BUCKETING_VERSION, version);
        Ok(())
    }
}
