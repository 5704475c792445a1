//! The record of which directory a metastore in PostgreSQL belongs to.

use serde::{Deserialize, Serialize};

use super::SqlMetastore;
use super::driver::{Json, Tx};
use crate::Result;

/// Where the warehouse is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    /// A random word, which a file in the warehouse also bears.
    pub token: String,
    /// The paths or URLs that the warehouse has been given, the latest last. Machines may mount it differently.
    pub locations: Vec<String>,
}

impl Tx<'_> {
    fn home(&mut self) -> Result<Option<Home>> {
        Ok(self.bodies("SELECT body FROM home", &[])?.pop())
    }
}

impl SqlMetastore {
    /// Where the warehouse is, unless that has never been recorded.
    pub fn home(&self) -> Result<Option<Home>> {
        self.read(|tx| tx.home())
    }

    /// Records `new` if the record is still `old`. Returns the record as it then is.
    pub fn replace_home(&self, old: Option<&Home>, new: &Home) -> Result<Home> {
        self.write_durably(|tx| {
            if let Some(changed) = tx.home()?.filter(|current| Some(current) != old) {
                return Ok(changed);
            }
            tx.run("DELETE FROM home", &[])?;
            tx.run("INSERT INTO home VALUES (?1)", &[&Json(new)])?;
            Ok(new.clone())
        })
    }
}
