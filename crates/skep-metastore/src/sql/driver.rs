//! The little that the SQL code needs from a database: transactions, and statements with typed values.
//!
//! Statements are written once, with `?1` placeholders, in what SQLite and PostgreSQL have in common.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_core::{CommitSeq, Millis, TxnId, WriteId};

use super::owners::Owners;
use crate::{Error, JobId, LockId, Result, TableId};

/// What a database transaction may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Read one consistent state.
    Read,
    /// Hold the counter row and change what matters only while the machine stays up, such as a lock.
    Write,
    /// Hold the counter row and change what must survive a power failure.
    Durable,
}

pub(super) type Body<'a> = dyn FnMut(&mut dyn Connection, Millis) -> Result<()> + 'a;

pub(super) trait Backend: Debug + Send + Sync {
    /// Runs `body` in a transaction, with the time. It may run several times, but takes effect at most once.
    fn transact(&self, access: Access, body: &mut Body<'_>) -> Result<()>;

    /// Writes a consistent copy of the database into the new directory `dir`.
    fn copy_to(&self, _dir: &std::path::Path) -> Result<()> {
        Err(Error::NotEmbedded("a backup"))
    }

    /// Overwrites what deleted rows have left in the database's files, if those are ours.
    fn scrub(&self) -> Result<()> {
        Ok(())
    }
}

pub(super) trait Connection {
    fn query(&mut self, sql: &'static str, params: &[Value]) -> Result<Vec<Vec<Value>>>;
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// Only ever a result, so that a parameter's type is always known.
    Null,
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
}

/// A struct stored as JSON text.
pub(super) struct Json<T>(pub T);

pub(super) trait Param {
    fn value(&self) -> Result<Value>;
}

pub(super) trait Decode: Sized {
    fn decode(values: &mut std::vec::IntoIter<Value>) -> Result<Self>;
}

macro_rules! scalars {
    ($($ty:ty: $variant:ident, $encode:expr, $decode:expr;)*) => {$(
        impl Param for $ty {
            fn value(&self) -> Result<Value> {
                let encode: fn(&$ty) -> _ = $encode;
                Ok(Value::$variant(encode(self)))
            }
        }

        impl Decode for $ty {
            fn decode(values: &mut std::vec::IntoIter<Value>) -> Result<Self> {
                match values.next() {
                    Some(Value::$variant(value)) => Ok($decode(value)),
                    _ => Err(Error::DamagedValue { expected: stringify!($ty) }),
                }
            }
        }
    )*};
}

scalars! {
    i64: Int, |n| *n, i64::from;
    bool: Int, |flag| i64::from(*flag), |n| n != 0;
    String: Text, String::clone, String::from;
    Vec<u8>: Blob, Vec::clone, Vec::from;
    CommitSeq: Int, |id| id.0, CommitSeq;
    JobId: Int, |id| id.0, JobId;
    LockId: Int, |id| id.0, LockId;
    Millis: Int, |time| time.0, Millis;
    TableId: Int, |id| id.0, TableId;
    TxnId: Int, |id| id.0, TxnId;
    WriteId: Int, |id| id.0, WriteId;
}

impl Param for &str {
    fn value(&self) -> Result<Value> {
        Ok(Value::Text((*self).to_owned()))
    }
}

impl<T: Serialize> Param for Json<T> {
    fn value(&self) -> Result<Value> {
        Ok(Value::Text(serde_json::to_string(&self.0)?))
    }
}

impl<T: DeserializeOwned> Decode for Json<T> {
    fn decode(values: &mut std::vec::IntoIter<Value>) -> Result<Self> {
        Ok(Self(serde_json::from_str(&String::decode(values)?)?))
    }
}

macro_rules! tuples {
    ($(($($name:ident)*))*) => {$(
        impl<$($name: Decode),*> Decode for ($($name,)*) {
            fn decode(values: &mut std::vec::IntoIter<Value>) -> Result<Self> {
                Ok(($($name::decode(values)?,)*))
            }
        }
    )*};
}

tuples! { (A B) (A B C) (A B C D) (A B C D E) (A B C D E F) (A B C D E F G) }

/// An open database transaction. The modules beside this one add their operations to it.
pub(super) struct Tx<'a> {
    pub connection: &'a mut dyn Connection,
    pub owners: Option<&'a Owners>,
    pub now: Millis,
}

impl Tx<'_> {
    pub fn all<T: Decode>(&mut self, sql: &'static str, params: &[&dyn Param]) -> Result<Vec<T>> {
        let params = params.iter().map(|param| param.value()).collect::<Result<Vec<_>>>()?;
        self.connection.query(sql, &params)?.into_iter().map(|row| T::decode(&mut row.into_iter())).collect()
    }

    pub fn first<T: Decode>(&mut self, sql: &'static str, params: &[&dyn Param]) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.into_iter().next())
    }

    pub fn one<T: Decode>(&mut self, sql: &'static str, params: &[&dyn Param]) -> Result<T> {
        self.first(sql, params)?.ok_or(Error::DamagedValue { expected: "present" })
    }

    /// Runs a query whose one column is JSON.
    pub fn bodies<T: DeserializeOwned>(
        &mut self,
        sql: &'static str,
        params: &[&dyn Param],
    ) -> Result<Vec<T>> {
        Ok(self.all(sql, params)?.into_iter().map(|Json(body)| body).collect())
    }

    /// Whether a query of one integer column finds a row.
    pub fn exists(&mut self, sql: &'static str, params: &[&dyn Param]) -> Result<bool> {
        Ok(self.first::<i64>(sql, params)?.is_some())
    }

    pub fn run(&mut self, sql: &'static str, params: &[&dyn Param]) -> Result<()> {
        self.exists(sql, params).map(drop)
    }
}
