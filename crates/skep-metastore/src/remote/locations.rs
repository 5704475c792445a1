//! Where Hive will put a table that is created without a location.
//!
//! Hive 4 keeps transactional tables under `hive.metastore.warehouse.dir` and all others under
//! `hive.metastore.warehouse.external.dir`, and a database can override either. Skep sends no location and takes
//! what Hive chose. It asks beforehand only to see that no files lie there already.

use std::path::PathBuf;

use skep_core::storage::Url;
use skep_thrift::metastore::{self as wire, Service};
use skep_thrift::{Fault, FaultKind};

use super::HiveMetastore;
use crate::{Catalog, Error, Result, Table, TableKind, hive};

impl HiveMetastore {
    /// The location of the database `default` will not do, since in Hive 4 that is the external warehouse.
    pub(super) fn managed_warehouse(&self) -> Result<PathBuf> {
        let default = self.database("default")?.unwrap_or_default().location;
        let configured =
            self.client.get_config_value("hive.metastore.warehouse.dir".into(), String::new())?;
        Ok(match Url::of(&default) {
            _ if configured.is_empty() => default,
            // A bare path is on Hadoop's default file system.
            Some(url) if configured.starts_with('/') => {
                format!("{}://{}{configured}", url.scheme, url.authority).into()
            }
            _ => hive::path_of(&configured),
        })
    }

    pub(super) fn foresee_location(&self, table: &Table) -> Result<PathBuf> {
        let name = &table.name;
        let database = self.raw_database(&name.database)?;
        let database = database.ok_or_else(|| Error::NoSuchDatabase(name.database.clone()))?;
        if self.is_hive4 {
            match self.client.translate_table_dryrun(self.create_request(table)) {
                Ok(wire::Table { storage: wire::StorageDescriptor { location: Some(url), .. }, .. }) => {
                    return Ok(hive::path_of(&url));
                }
                // The transformer is off, or this is an early Hive 4, whose call takes another argument.
                Ok(_) | Err(Fault { kind: FaultKind::UnknownMethod | FaultKind::Internal, .. }) => {}
                Err(refusal) => return Err(refusal.into()),
            }
        }
        let dir = match database.managed_location {
            _ if !self.is_hive4 || table.kind != TableKind::Managed => {
                hive::path_of(&database.location.unwrap_or_default())
            }
            Some(url) => hive::path_of(&url),
            None if name.database == "default" => self.managed_warehouse()?,
            None => self.managed_warehouse()?.join(format!("{}.db", name.database)),
        };
        Ok(dir.join(&name.table))
    }
}
