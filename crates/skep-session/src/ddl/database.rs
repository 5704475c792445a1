//! `CREATE`, `ALTER` and `DROP DATABASE`, and `ALTER WAREHOUSE`.

use skep_hiveql::ast::{Pairs, Statement};
use skep_metastore::Database;
use skep_metastore::properties::HISTORY_RETENTION;
use skep_txn::{Access, Operation, Retain};

use crate::context::Context;
use crate::show::SYSTEM_DATABASE;
use crate::task::Task;
use crate::{Error, Result};

pub(crate) fn database<'a>(cx: &'a Context<'a>, statement: &'a Statement) -> Result<Task<'a>> {
    let (Statement::CreateDatabase { name, .. }
    | Statement::AlterDatabase { name, .. }
    | Statement::DropDatabase { name, .. }) = statement
    else {
        unreachable!("only statements on databases come here");
    };
    if name.text == SYSTEM_DATABASE {
        return Err(Error::invalid(name.at, "the database sys is Skep's own"));
    }
    let task = Task::silent(move |transactions| {
        let txn = transactions.lasting()?;
        let exists = txn.catalog().database(&name.text)?.is_some();
        match statement {
            Statement::CreateDatabase { if_not_exists: true, .. } if exists => {}
            Statement::CreateDatabase { comment, location, properties, .. } => {
                txn.create_database(Database {
                    name: name.text.clone(),
                    comment: comment.clone(),
                    location: location
                        .as_deref()
                        .map(|location| cx.path(location))
                        .transpose()?
                        .unwrap_or_default(),
                    owner: String::new(),
                    properties: properties.iter().cloned().collect(),
                })?
            }
            Statement::AlterDatabase { properties, .. } => {
                let mut database = cx.database(&name.text)?;
                database.properties.extend(properties.iter().cloned());
                txn.alter_database(database)?;
            }
            Statement::DropDatabase { if_exists, cascade, .. } if exists || !if_exists => {
                txn.drop_database(&name.text, cascade.then_some(Retain::History))?
            }
            _ => {}
        }
        Ok(())
    });
    Ok(task.locking([Access::database(&name.text, Operation::Define)]))
}

pub(crate) fn alter_warehouse<'a>(cx: &'a Context<'a>, pairs: &'a Pairs) -> Result<Task<'a>> {
    let store = cx.warehouse.engine().extension("ALTER WAREHOUSE")?;
    if let Some((key, _)) = pairs.iter().find(|(key, _)| !key.eq_ignore_ascii_case(HISTORY_RETENTION)) {
        return Err(Error::Argument(format!("a warehouse has no property {key}, only {HISTORY_RETENTION}")));
    }
    let task = Task::silent(move |transactions| {
        let mut properties = store.warehouse_properties()?;
        properties.extend(pairs.iter().cloned());
        Ok(transactions.lasting()?.alter_warehouse(properties)?)
    });
    Ok(task.locking([Access::database("default", Operation::AlterFuture)]))
}
