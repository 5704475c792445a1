//! One connection's dealings with the transaction manager.

use std::collections::BTreeMap;

use skep_core::Settings;
use skep_core::settings::TxnManager;
use skep_metastore::{LockInfo, LockObject, LockScope, Table, TxnKind};

use crate::locking::{Grant, Locker, SessionLocks};
use crate::{Access, Engine, Error, Result, Transaction, Wait, lock_list, zookeeper};

/// A connection's user and its explicit locks, which last until `UNLOCK` or until it is dropped.
#[derive(Debug)]
pub struct Session {
    engine: Engine,
    user: String,
    /// Holds the explicit locks.
    holder: Option<Transaction>,
    explicit: BTreeMap<LockObject, Vec<Grant>>,
}

impl Session {
    pub(crate) fn new(engine: Engine, user: &str) -> Self {
        Self { engine, user: user.to_owned(), holder: None, explicit: BTreeMap::new() }
    }

    /// The engine that it belongs to.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Its user.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Opens a transaction for one statement, under the manager that `settings` name.
    pub fn begin(&self, settings: &Settings) -> Result<Transaction> {
        let mut txn = self.unopened(settings)?;
        txn.open_as(self.engine.metastore().open_txn(&txn.description())?);
        Ok(txn)
    }

    /// As [`begin`](Self::begin) and then [`lock`](Transaction::lock), for a statement that was bound to `tables`.
    pub fn start(
        &self,
        settings: &Settings,
        accesses: &[Access],
        tables: &[Table],
        wait: &Wait<'_>,
    ) -> Result<Transaction> {
        let mut txn = self.unopened(settings)?;
        txn.start(accesses, tables, wait)?;
        Ok(txn)
    }

    fn unopened(&self, settings: &Settings) -> Result<Transaction> {
        let kind = if settings.manager()? == TxnManager::Db { TxnKind::Statement } else { TxnKind::Dummy };
        let mut txn = Transaction::unopened(&self.engine, &self.user, kind, settings);
        txn.locks.of_session = self.holder.as_ref().map(SessionLocks::of);
        Ok(txn)
    }

    /// `BEGIN`. The transaction starts out idle; bracket each statement with
    /// [`start_statement`](Transaction::start_statement) and [`end_statement`](Transaction::end_statement).
    pub fn begin_explicit(&self, settings: &Settings) -> Result<Transaction> {
        if settings.manager()? == TxnManager::Dummy {
            return Err(Error::BeginUnderDummy);
        }
        let mut txn = Transaction::open(&self.engine, &self.user, TxnKind::Explicit, settings)?;
        txn.end_statement();
        Ok(txn)
    }

    /// `LOCK TABLE` or `LOCK DATABASE`, under DummyTxnManager: `SHARED` is [`Operation::Read`] and
    /// `EXCLUSIVE` is [`Operation::Write`]. The session's own statements are not kept out.
    ///
    /// [`Operation::Read`]: crate::Operation::Read
    /// [`Operation::Write`]: crate::Operation::Write
    pub fn lock(&mut self, settings: &Settings, access: Access, wait: &Wait<'_>) -> Result<()> {
        require_explicit_locks(settings)?;
        let holder = match &mut self.holder {
            Some(holder) => holder,
            none => none.insert(Transaction::open(&self.engine, &self.user, TxnKind::Dummy, settings)?),
        };
        holder.settings = settings.clone();
        let accesses = [access];
        let grant = holder.admit(&accesses).and_then(|()| holder.acquire(&lock_list(&accesses), wait, true));
        let [Access { object, .. }] = accesses;
        let result = grant.map(|grant| self.explicit.entry(object).or_default().push(grant));
        self.holder.take_if(|_| self.explicit.is_empty());
        result
    }

    /// `UNLOCK TABLE` or `UNLOCK DATABASE`. Fails unless this session has locked exactly that object.
    pub fn unlock(&mut self, settings: &Settings, object: &LockObject) -> Result<()> {
        require_explicit_locks(settings)?;
        let (Some(grants), Some(holder)) = (self.explicit.remove(object), &mut self.holder) else {
            return Err(Error::NotLocked(object.clone()));
        };
        let result = grants.into_iter().try_for_each(|grant| holder.release(grant));
        self.holder.take_if(|_| self.explicit.is_empty());
        result
    }

    /// The rows of `SHOW LOCKS`, from the lock manager that `settings` name: all, or those on and below
    /// `object`. As in Hive, DbTxnManager leaves out the locks that are only on a parent, and lists
    /// by arrival; DummyTxnManager lists by object.
    pub fn show_locks(&self, settings: &Settings, object: Option<&LockObject>) -> Result<Vec<LockInfo>> {
        let manager = settings.manager()?;
        let mut locks = match Locker::choose(manager, settings) {
            Locker::ZooKeeper => zookeeper::list(&self.engine.0.zookeeper, settings, object)?,
            Locker::Metastore | Locker::None => self.engine.metastore().locks()?,
        };
        locks.retain(|info| object.is_none_or(|object| object.contains(&info.lock.object)));
        match manager {
            TxnManager::Db => locks.retain(|info| info.lock.scope != LockScope::Parent),
            TxnManager::Dummy => locks.sort_by(|a, b| a.lock.object.cmp(&b.lock.object)),
        }
        Ok(locks)
    }
}

fn require_explicit_locks(settings: &Settings) -> Result<()> {
    let supported = settings.manager()? == TxnManager::Dummy && settings.support_concurrency;
    supported.then_some(()).ok_or(Error::ExplicitLocksUnsupported)
}
