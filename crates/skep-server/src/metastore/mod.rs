//! The metastore protocol, through which other engines use Skep's tables and locks.
//!
//! The server keeps nothing of a guest but its user's name and its [capability]. So a guest may reconnect
//! between any two calls, or go on through another server of the same warehouse.

mod calls;
mod capability;
mod compactions;
mod databases;
mod fault;
mod filter;
mod locks;
mod partitions;
mod tables;
mod transactions;

use std::cell::{Cell, RefCell};
use std::io::BufRead;
use std::net::IpAddr;
use std::sync::Arc;

use skep_core::Settings;
use skep_metastore::{Extension, Metastore};
use skep_thrift::Transport;
use skep_txn::{Engine, Transaction};

pub(crate) use self::capability::AcidHosts;
use self::capability::Declared;
use self::fault::Result;
use crate::connection::{Connection, exchange};
use crate::server::Shared;

/// The engine at the other end of one connection.
struct Guest<'a> {
    shared: &'a Shared,
    user: RefCell<String>,
    host: IpAddr,
    /// What its last call for a table declared, if it has made one.
    declared: Cell<Option<Declared>>,
}

impl Guest<'_> {
    fn engine(&self) -> &Engine {
        self.shared.warehouse.engine()
    }

    fn store(&self) -> &dyn Metastore {
        self.engine().metastore()
    }

    fn extension(&self) -> Result<&dyn Extension> {
        Ok(self.engine().extension("serving other engines")?)
    }

    fn settings(&self) -> &Settings {
        self.shared.warehouse.settings()
    }

    /// Changes the catalog.
    fn define<T>(&self, change: impl FnOnce(&mut Transaction) -> skep_txn::Result<T>) -> Result<T> {
        let mut txn = self.engine().begin_for_guest(&self.user.borrow(), self.settings())?;
        let value = change(&mut txn)?;
        txn.commit()?;
        Ok(value)
    }
}

/// Answers calls until the connection ends. A strict binary message starts with a high bit, and a frame's
/// length cannot.
pub(crate) fn serve(shared: &Arc<Shared>, mut connection: Connection) {
    connection.admit();
    let host = connection.client_address.ip();
    let framed = connection.fill_buf().is_ok_and(|bytes| bytes.first().is_some_and(|first| *first < 0x80));
    let mut transport =
        if framed { Transport::framed_requests(connection) } else { Transport::plain(connection) };
    let guest = Guest { shared, user: RefCell::new("anonymous".into()), host, declared: Cell::new(None) };
    while exchange(shared, &mut transport, |call, reply| skep_thrift::metastore::answer(&guest, call, reply))
    {
    }
}
