//! A real Hive metastore, version 3.1 or 4, as Skep's [`Metastore`].
//!
//! Hive's rules hold here in place of Skep's: its lock modes, its conflicts by partition, and its initiator
//! and cleaner. There is no commit order, so every table's version and every snapshot's number is 0.
//!
//! Invariant: Hive knows that a transaction writes a table before any file bears its write id. Otherwise Hive
//! would forget the transaction soon after its abort, and the files would then read as committed.

mod catalog;
mod commit;
mod ddl;
mod locations;
mod locks;
mod login;
mod pool;
mod queue;
mod retry;
mod transactions;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use skep_core::{Clock, Millis, Settings, TableName, TxnId, WriteId};
use skep_thrift::metastore::{self as wire, Service};
use skep_thrift::{Client, Fault, FaultKind};

use self::login::Login;
use self::pool::Pool;
use crate::{Blocker, Error, Extension, Lock, Metastore, Result, TableId};

/// A client of Hive's metastore.
#[derive(Debug)]
pub struct HiveMetastore {
    client: Arc<Client<Pool>>,
    /// Hive 3 has no `EXCL_WRITE`, no ids of tables, and no `_v` suffixes.
    is_hive4: bool,
    /// What relative locations start from.
    root: PathBuf,
    clock: Arc<dyn Clock>,
    /// Hive's calls take names, so this remembers whose each id is.
    names: Mutex<HashMap<TableId, TableName>>,
    /// How often this process has dropped a table of each name.
    drops: Mutex<HashMap<TableName, u64>>,
    txns: Mutex<HashMap<TxnId, Open>>,
}

/// What this process knows of one of its open transactions.
#[derive(Clone, Debug, Default)]
struct Open {
    user: String,
    host: String,
    snapshot: Option<wire::ValidTxns>,
    /// The locks that it has asked for in order to write, each with whether that was after its snapshot.
    write_locks: Vec<(Lock, bool)>,
    write_ids: BTreeMap<TableId, WriteId>,
    /// The id of its latest lock request.
    last_request: i64,
    /// Who its last waiting request was found to wait for.
    blocker: Option<Box<Blocker>>,
    /// The tables that it has created, and that go if it aborts.
    created: Vec<TableName>,
    job: Option<wire::Job>,
}

impl HiveMetastore {
    /// Connects as `user` to the first that answers of `uris`, which are `thrift://host:port` with commas between.
    /// If `settings` ask for Kerberos, the user is the ticket's.
    pub fn open(
        uris: &str,
        user: &str,
        settings: &Settings,
        root: &Path,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let client = Arc::new(Client(Pool::new(uris, Login::new(user, settings)?)?));
        let is_hive4 = match client.get_open_txns_req(wire::TxnTypes::default()) {
            Err(Fault { kind: FaultKind::UnknownMethod, .. }) => false,
            answer => answer.map(|_| true)?,
        };
        let (names, drops, txns) = Default::default();
        Ok(Self { client, is_hive4, root: root.to_owned(), clock, names, drops, txns })
    }

    /// `text` for a call about transactions. Hive 3 pastes those into its SQL as they are.
    fn harmless(&self, text: &str) -> String {
        if self.is_hive4 { text.to_owned() } else { text.replace(['\'', '\\'], "\"") }
    }

    fn name_of(&self, id: TableId) -> Result<TableName> {
        self.names.lock().get(&id).cloned().ok_or(Error::TableDropped(id))
    }

    fn with_txn<T>(&self, txn: TxnId, act: impl FnOnce(&mut Open) -> T) -> Result<T> {
        self.txns.lock().get_mut(&txn).map(act).ok_or(Error::NoSuchTxn(txn))
    }
}

impl Metastore for HiveMetastore {
    fn now(&self) -> Result<Millis> {
        Ok(self.clock.now())
    }

    fn extension(&self) -> Option<&dyn Extension> {
        None
    }
}

/// The error of a call on behalf of `txn`, for `map_err`.
fn of_txn(txn: TxnId) -> impl Fn(Fault) -> Error {
    move |fault| match fault.kind {
        FaultKind::NoSuchTxn | FaultKind::TxnAborted | FaultKind::NoSuchLock => Error::NoSuchTxn(txn),
        _ => fault.into(),
    }
}

/// `None` if what was asked for does not exist.
fn found<T>(answer: skep_thrift::Answer<T>) -> Result<Option<T>> {
    match answer {
        Err(Fault { kind: FaultKind::NoSuchObject, .. }) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}
