//! Reading a table's directory with no metastore.

use std::path::Path;

use skep_core::{Form, Precision, Settings};
use skep_sql::direct::Files;

use crate::{Error, Result, Rows};

/// The live rows of a table or partition directory, Hive's or Skep's, or of one plain ORC file, as
/// `skep scan` finds them. Partition values follow the columns, as text. Timestamps have microseconds.
///
/// `valid_write_ids` says which writes count, in Hive's form: `table:high watermark:lowest open:open
/// ids:aborted ids`. Without it every write counts as committed, even an open or aborted one.
pub fn scan(path: impl AsRef<Path>, valid_write_ids: Option<&str>) -> Result<Rows> {
    let misspelt = |error| Error::new(skep_sql::Error::Argument(format!("{error}")));
    let valid = valid_write_ids.map(str::parse::<skep_core::ValidWriteIds>).transpose().map_err(misspelt)?;
    let rows =
        Files::new(&Settings::default(), valid).and_then(|files| files.scan_as(path.as_ref(), Form::Query));
    Ok(Rows::new(rows.map_err(Error::new)?, Precision::Micros))
}
