//! Keeping transactional tables from clients that would take them for plain ones.
//!
//! Given such a table's location, Spark reads it as empty, and overwrites it by deleting its deltas. So a call that
//! returns a table must itself declare that the client knows transactional tables, as those of Hive 3, Hive 4 and
//! Trino do. Matches `HMSHandler.assertClientHasCapability`, which in Hive guards only insert-only tables.
//!
//! The calls about partitions, and those that create, alter or drop, have no place for that. They are judged by the last
//! table call on their connection. Trino connects anew for every call, so a connection that has made none is judged
//! by its host, or else by whether a guest has locked the table: Trino's workers never ask for a table themselves.

use std::collections::HashSet;
use std::net::IpAddr;

use parking_lot::Mutex;
use skep_metastore::{Acid, LockObject, Table, TxnKind};
use skep_thrift::FaultKind;
use skep_thrift::metastore::{Capabilities, ClientCapability};

use super::Guest;
use super::fault::{Result, refuse};

/// The addresses from which some client has declared that it knows transactional tables.
#[derive(Default)]
pub(crate) struct AcidHosts(Mutex<HashSet<IpAddr>>);

/// The kinds of transactional table that a client says it knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Declared {
    full: bool,
    insert_only: bool,
}

impl Declared {
    const NOTHING: Self = Self { full: false, insert_only: false };

    /// Hive 4's processor capabilities are the more exact, so they decide if there are any.
    pub fn of(client: &Capabilities, processor: Option<&[String]>) -> Self {
        // A Hive that is configured with none sends one empty name.
        let names = processor.unwrap_or_default().iter().map(|name| name.trim());
        let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        if names.is_empty() {
            let knows = client.values.contains(&ClientCapability::INSERT_ONLY_TABLES);
            return Self { full: knows, insert_only: knows };
        }
        let has = |prefix: &str| names.iter().any(|name| name.starts_with(prefix));
        let knows_all = has("CONNECTOR") || has("MANAGERAWMETADATA");
        Self { full: knows_all || has("HIVEFULLACID"), insert_only: knows_all || has("HIVEMANAGEDINSERT") }
    }

    fn covers(self, table: &Table) -> bool {
        match table.acid() {
            Acid::Plain => true,
            Acid::InsertOnly => self.insert_only,
            Acid::Full => self.full,
        }
    }
}

impl Guest<'_> {
    /// Notes what a call that asks for tables has declared.
    pub(super) fn declare(&self, declared: Declared) {
        self.declared.set(Some(declared));
        if declared != Declared::NOTHING {
            self.shared.acid_hosts.0.lock().insert(self.host);
        }
    }

    /// Fails unless the client may be told where `table` and its partitions are, and may change them.
    pub(super) fn require_capability(&self, table: &Table) -> Result<()> {
        self.require_capability_under(table, &LockObject::table(&table.name))
    }

    /// Fails unless the client may create `table`. Hive 3 does that before it has asked for any table, and under a
    /// lock on only the database.
    pub(super) fn require_capability_to_create(&self, table: &Table) -> Result<()> {
        self.require_capability_under(table, &LockObject::database(&table.name.database))
    }

    fn require_capability_under(&self, table: &Table, locked: &LockObject) -> Result<()> {
        let is_known_host = || self.shared.acid_hosts.0.lock().contains(&self.host);
        let is_capable = match self.declared.get() {
            _ if !table.is_transactional() => true,
            Some(declared) => declared.covers(table),
            None => is_known_host() || self.is_locked_by_guest(locked)?,
        };
        if is_capable {
            return Ok(());
        }
        let reason = format_args!(
            "{} is a transactional (ACID) table, and this client has not declared the capability to use one. \
             It would read wrong rows and destroy committed ones. Use Skep, Hive or Trino for this table",
            table.name
        );
        refuse(FaultKind::Meta, reason)
    }

    /// Whether a guest's transaction has a lock on `object` or below it.
    fn is_locked_by_guest(&self, object: &LockObject) -> Result<bool> {
        let mut guests = self.store().transactions()?;
        guests.retain(|txn| txn.kind == TxnKind::Guest);
        let mut locks = self.store().locks()?;
        locks.retain(|info| object.contains(&info.lock.object));
        Ok(locks.iter().any(|info| guests.iter().any(|guest| info.txn == Some(guest.id))))
    }
}
