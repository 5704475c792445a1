//! `skep relocate`.

use skep_session::Warehouse;
use skep_txn::Completeness;

use crate::args::Common;
use crate::failure::{Failure, Result};
use crate::messages;

pub fn run(common: &Common, force: bool) -> Result<()> {
    if common.is_missing() && !force {
        return Err(Failure::NoWarehouse(common.warehouse.clone()));
    }
    let completeness = if force { Completeness::Waived } else { Completeness::Required };
    let metastore = common.metastore.as_deref();
    let warehouse = Warehouse::relocate(&common.warehouse, metastore, completeness, common.settings()?)?;
    messages::say(format_args!("the warehouse is now at {}", warehouse.engine().root().display()));
    Ok(())
}
