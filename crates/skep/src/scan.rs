//! Reading a table by its directory.

use std::path::Path;

use skep_core::{Form, Precision, Settings};
use skep_session::direct::{Files, parse_write_ids};

use crate::{Error, Result, Rows, Warehouse};

/// What a message calls the list of valid write ids.
const OPTION: &str = "valid_write_ids";

/// The live rows of a table or partition directory, Hive's or Skep's, or of plain ORC files, as
/// `skep scan` finds them. Partition values follow the columns, as text. Timestamps have microseconds.
///
/// `valid_write_ids` says which writes count: `all`, or a list in Hive's form, `table:high watermark:lowest
/// open:open ids:aborted ids`. Without it, the warehouse that the directory lies in is asked. If there is none and a
/// write may have been aborted, it fails.
pub fn scan(path: impl AsRef<Path>, valid_write_ids: Option<&str>) -> Result<Rows> {
    let valid = valid_write_ids.map(parse_write_ids).transpose().map_err(Error::new)?;
    read(Files::new(&Settings::default(), valid, OPTION), path.as_ref())
}

fn read(files: skep_session::Result<Files>, path: &Path) -> Result<Rows> {
    let rows = files.and_then(|files| files.scan_as(path, Form::Query)).map_err(Error::new)?;
    Ok(Rows::new(rows, Precision::Micros))
}

impl Warehouse {
    /// As [`scan`], asking this warehouse's metastore first, which may be PostgreSQL or Hive's.
    pub fn scan(&self, path: impl AsRef<Path>) -> Result<Rows> {
        read(
            Files::new(self.0.settings(), None, OPTION).map(|files| files.asking(self.0.clone())),
            path.as_ref(),
        )
    }
}
