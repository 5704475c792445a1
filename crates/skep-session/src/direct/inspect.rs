//! What a directory or an ORC file is made of.

use std::path::Path;

use skep_acid::{DirKind, ItemKind, Layout, Snapshot, State, dump_events, find_partitions};
use skep_core::{Field, Form, HiveType};
use skep_orc::Tail;
use skep_values::Value;

use super::{Files, Writes};
use crate::{Error, Result, Rows};

impl Files {
    /// For a directory, each base, delta and original with its state and size. For an ORC file, its schema and
    /// stripes.
    pub fn inspect(&self, path: &Path) -> Result<Rows> {
        let (dir, true) = self.locate(path)? else { return self.inspect_file(path) };
        let known = match self.writes(&dir)? {
            Writes::Owned(owner) => Some(owner.snapshot()?),
            Writes::Known(snapshot) => Some(snapshot),
            Writes::Unknown(problem) => {
                self.runner.control.warn(problem);
                None
            }
        };
        let is_known = known.is_some();
        let snapshot = known.unwrap_or_else(Snapshot::all);
        let storage = &*self.runner.storage;
        let mut rows = Vec::new();
        for partition in find_partitions(storage, &dir)? {
            let layout = Layout::read(storage, &dir.join(&partition), &snapshot)?;
            for item in &layout.items {
                let kind = match item.kind {
                    ItemKind::Directory(name) if name.kind == DirKind::Base => "base",
                    ItemKind::Directory(name) if name.kind == DirKind::Delta => "delta",
                    ItemKind::Directory(_) => "delete delta",
                    ItemKind::History(_) => "history",
                    ItemKind::Staging(_) => "staging",
                    ItemKind::Original { .. } => "original",
                };
                let state = match item.state {
                    _ if !is_known => "unknown",
                    State::Live => "live",
                    State::Obsolete if matches!(item.kind, ItemKind::History(_)) => "kept",
                    State::Obsolete => "superseded",
                    State::Aborted => "aborted",
                    State::NotYetVisible => "uncommitted",
                };
                let name = Path::new(&partition).join(&item.name).display().to_string();
                rows.push(vec![
                    Value::Text(name.into()),
                    Value::Text(kind.into()),
                    Value::Text(state.into()),
                    Value::Int(layout.size_of(storage, item)? as i64),
                ]);
            }
        }
        let columns = ["name", "kind", "state"].map(|name| Field::new(name, HiveType::String));
        Rows::of_values([&columns[..], &[Field::new("bytes", HiveType::BigInt)]].concat(), Form::Query, &rows)
    }

    fn inspect_file(&self, path: &Path) -> Result<Rows> {
        let file = self.runner.storage.open(&self.locate(path)?.0)?;
        let tail = Tail::read(&file, None)?;
        let facts = [
            ("schema", tail.schema().to_string()),
            ("rows", tail.rows().to_string()),
            ("bytes", file.size().to_string()),
            ("compression", format!("{:?}", tail.compression()).to_uppercase()),
            ("row index stride", tail.row_index_stride().to_string()),
            ("writer", tail.software().unwrap_or("unknown").to_owned()),
            ("stripes", tail.stripes().len().to_string()),
        ];
        let stripes = tail.stripes().iter().zip(0..).map(|(stripe, number)| {
            let (rows, bytes) = (stripe.rows.end - stripe.rows.start, stripe.bytes.end - stripe.bytes.start);
            [
                format!("stripe {number}"),
                format!("{rows} rows, {bytes} bytes at offset {}", stripe.bytes.start),
            ]
        });
        let metadata =
            tail.user_metadata().map(|(key, value)| [key.to_owned(), value.escape_ascii().to_string()]);
        Rows::of_text(
            ["property", "value"],
            facts.into_iter().map(|(name, value)| [name.to_owned(), value]).chain(stripes).chain(metadata),
        )
    }

    /// Every event in one file of a full ACID table, as it is stored.
    pub fn events(&self, path: &Path) -> Result<Rows> {
        let (path, false) = self.locate(path)? else {
            return Err(Error::path(path, "it is a directory; give one of its bucket files"));
        };
        let reader = dump_events(&*self.runner.storage, &path, Form::Lossless)?;
        let columns = reader.fields();
        Ok(Rows::new(columns, Form::Lossless, reader.map(|batch| Ok(batch?.rows))))
    }
}
