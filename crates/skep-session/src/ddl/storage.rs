//! `ROW FORMAT` and `STORED AS`.

use skep_exec::scan::matching;
use skep_formats::text::{CSV_SERDE, JSON_SERDE, TextFormat};
use skep_hiveql::ast::StorageClauses;
use skep_metastore::{FileFormat, StorageFormat, Table};

use crate::{Error, Result};

fn last_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

fn file_of_serde(serde: &str) -> FileFormat {
    match last_name(serde) {
        "OrcSerde" => FileFormat::Orc,
        "ParquetHiveSerDe" => FileFormat::Parquet,
        _ => FileFormat::Text,
    }
}

/// `base` as `clauses` change it.
pub(crate) fn storage_format(clauses: &StorageClauses, base: &StorageFormat) -> Result<StorageFormat> {
    let text = |serde: &str| StorageFormat { serde: serde.into(), ..FileFormat::Text.into() };
    let mut format = match clauses.stored_as.as_deref().map(last_name) {
        None => base.clone(),
        Some("orc" | "orcfile" | "OrcInputFormat") => FileFormat::Orc.into(),
        Some("parquet" | "parquetfile" | "MapredParquetInputFormat") => FileFormat::Parquet.into(),
        Some("textfile" | "TextInputFormat") => FileFormat::Text.into(),
        Some("jsonfile" | "json") => text(JSON_SERDE),
        Some("csv") => text(CSV_SERDE),
        Some(other) => {
            return Err(Error::Unsupported(format!(
                "STORED AS {other}; it has ORC, PARQUET, TEXTFILE, JSONFILE and CSV"
            )));
        }
    };
    if format.file == base.file {
        format.serde_properties = base.serde_properties.clone();
    }
    if let Some(serde) = &clauses.serde {
        if clauses.stored_as.is_some() && file_of_serde(serde) != format.file {
            return Err(Error::Unsupported(format!(
                "the SerDe {serde} on files that are stored as {:?}",
                format.file
            )));
        }
        (format.file, format.serde) = (file_of_serde(serde), serde.clone());
    }
    format.serde_properties.extend(clauses.serde_properties.iter().cloned());
    Ok(format)
}

/// Fails unless files of `format` can be read and written with the table's columns and properties.
pub(super) fn check(table: &Table, format: &StorageFormat) -> Result<()> {
    match format.file {
        FileFormat::Orc => {
            drop(skep_orc::WriterOptions::from_properties(&table.properties, &table.fields())?)
        }
        FileFormat::Parquet => drop(skep_formats::parquet::codec(&table.properties)?),
        FileFormat::Text => {
            drop(TextFormat::new(&format.serde, &format.serde_properties, &table.properties)?)
        }
    }
    Ok(())
}

/// Whether files of `format` find the table's columns by name, and not by position.
pub(super) fn matches_by_name(table: &Table, format: &StorageFormat) -> bool {
    match format.file {
        FileFormat::Orc => matching(table) == skep_acid::Matching::Name,
        FileFormat::Parquet => true,
        FileFormat::Text => last_name(&format.serde) == last_name(JSON_SERDE),
    }
}
