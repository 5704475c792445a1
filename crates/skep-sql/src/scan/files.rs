//! Files that come with no table: `FROM 'file'`.

use std::path::Path;
use std::sync::Arc;

use skep_acid::{DataFile, DirName};
use skep_core::{Field, TableName};
use skep_formats::Compression;
use skep_formats::loose::{CsvLayout, json_fields};
use skep_formats::parquet::Footer;
use skep_formats::text::TextFormat;
use skep_metastore::{FileFormat, Table};

use super::piece::Content;
use super::{Finder, Piece};
use crate::runner::Runner;
use crate::{Error, Result};

/// The format that a file's name announces.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileKind {
    Orc,
    Parquet,
    /// With the separator to write.
    Csv(u8),
    Json,
}

impl FileKind {
    pub fn of(path: &Path) -> Result<Self> {
        let compressed = Compression::of(path)? != Compression::None;
        let name = if compressed { path.with_extension("") } else { path.to_owned() };
        match name.extension().unwrap_or_default().to_ascii_lowercase().to_str().unwrap_or_default() {
            "orc" if !compressed => Ok(Self::Orc),
            "parquet" | "pq" if !compressed => Ok(Self::Parquet),
            "csv" | "txt" => Ok(Self::Csv(b',')),
            "tsv" | "tab" => Ok(Self::Csv(b'\t')),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            _ => Err(Error::path(
                path,
                "the name does not say the format; it must end in .parquet, .orc, .csv, .tsv or .json",
            )),
        }
    }
}

fn open_file(runner: &Runner, file: DataFile) -> Result<(Vec<Field>, Vec<Piece>)> {
    if file.path.parent().and_then(Path::file_name).and_then(|dir| DirName::parse(dir.to_str()?)).is_some() {
        return Err(Error::path(
            file.path,
            "it is part of a transactional table; read that with skep scan, or with CREATE TABLE … LOCATION",
        ));
    }
    let (kind, opened) = (FileKind::of(&file.path)?, runner.storage.open(&file.path)?);
    let (mut fields, format) = match kind {
        FileKind::Orc => (skep_orc::Tail::read(&opened, None)?.fields(), FileFormat::Orc),
        FileKind::Parquet => (Footer::read(&opened)?.fields()?, FileFormat::Parquet),
        FileKind::Json => {
            let content = Content::Text(file.path, Arc::new(TextFormat::json()));
            return Ok((json_fields(opened)?, vec![Piece::of_text(content, file.size)]));
        }
        FileKind::Csv(_) => {
            let layout = CsvLayout::detect(&opened, &runner.remarks)?;
            return Ok((
                layout.fields(),
                vec![Piece::of_text(Content::Csv(file.path, Arc::new(layout)), file.size)],
            ));
        }
    };
    fields.iter_mut().for_each(|field| field.name = field.name.to_lowercase());
    let table =
        Table::new(TableName::new("", ""), fields.iter().cloned().map(Into::into).collect(), format.into());
    Ok((fields, Finder::new(runner, &table, None).of_files(&table.format, vec![file])?))
}

/// The columns and pieces of `files`, which must all have the same columns.
pub(crate) fn open_files(runner: &Runner, files: Vec<DataFile>) -> Result<(Vec<Field>, Vec<Piece>)> {
    let (mut first, mut all) = (None, Vec::new());
    let list = |fields: &[Field]| {
        fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect::<Vec<_>>().join(", ")
    };
    for file in files {
        let path = file.path.clone();
        let (fields, pieces) = open_file(runner, file)?;
        if let Some((_, twice)) = fields
            .iter()
            .enumerate()
            .find(|(index, field)| fields[..*index].iter().any(|other| other.name == field.name))
        {
            return Err(Error::path(path, format!("it has two columns called {}", twice.name)));
        }
        let (first_path, expected) = first.get_or_insert_with(|| (path.clone(), fields.clone()));
        if fields != *expected {
            let problem = format!(
                "its columns ({}) are not those of {} ({}); declare an external table to read them together",
                list(&fields),
                first_path.display(),
                list(expected)
            );
            return Err(Error::path(path, problem));
        }
        all.extend(pieces);
    }
    Ok((first.map(|(_, fields)| fields).unwrap_or_default(), all))
}
