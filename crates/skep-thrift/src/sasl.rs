//! Thrift's SASL handshake, with the mechanism PLAIN. Each step is a status byte, a length and a payload.

use std::io::{Read, Write};

use crate::transport::read_length;
use crate::{Error, Result, limits};

/// The first byte of a connection that begins with SASL.
pub const START: u8 = 1;
pub(crate) const OK: u8 = 2;
const BAD: u8 = 3;
pub(crate) const COMPLETE: u8 = 5;

/// What guards the messages after a Kerberos login. Each value is its bit in the handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// `auth`: nothing does.
    Authentication = 1,
    /// `auth-int`: they are signed.
    Integrity = 2,
    /// `auth-conf`: they are signed and encrypted.
    Privacy = 4,
}

impl Protection {
    /// The strongest first.
    pub const ALL: [Self; 3] = [Self::Privacy, Self::Integrity, Self::Authentication];

    /// Its name in `hadoop.rpc.protection`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        }
    }
}

pub(crate) fn send(stream: &mut impl Write, status: u8, payload: &[u8]) -> Result<()> {
    stream.write_all(&[&[status][..], &(payload.len() as u32).to_be_bytes(), payload].concat())?;
    Ok(stream.flush()?)
}

pub(crate) fn receive(stream: &mut impl Read, expected: &[u8]) -> Result<Vec<u8>> {
    let mut status = [0];
    stream.read_exact(&mut status)?;
    let mut payload = vec![0; read_length(stream, limits::SASL_BYTES)?];
    stream.read_exact(&mut payload)?;
    if expected.contains(&status[0]) {
        Ok(payload)
    } else {
        Err(Error::Sasl(format!("{:.200}", String::from_utf8_lossy(&payload))))
    }
}

/// A server's side. `check` is given the user and the password, and the user is returned.
pub fn accept<S: Read + Write>(stream: &mut S, check: impl FnOnce(&str, &str) -> bool) -> Result<String> {
    let negotiate = || {
        if receive(stream, &[START])? != b"PLAIN" {
            return Err(Error::Sasl("the only SASL mechanism here is PLAIN".into()));
        }
        let payload = String::from_utf8(receive(stream, &[OK, COMPLETE])?).unwrap_or_default();
        match payload.splitn(3, '\0').collect::<Vec<_>>()[..] {
            [_acting_as, user, password] if check(user, password) => Ok(user.to_owned()),
            _ => Err(Error::Sasl("wrong user or password".into())),
        }
    };
    let outcome = { negotiate }();
    match &outcome {
        Ok(_) => send(stream, COMPLETE, &[])?,
        Err(Error::Io(_)) => {}
        Err(Error::Sasl(reason)) => send(stream, BAD, reason.as_bytes())?,
        Err(error) => send(stream, BAD, error.to_string().as_bytes())?,
    }
    outcome
}

/// A server's side, for a client that is refused for `reason` whatever it sends.
pub fn refuse<S: Read + Write>(stream: &mut S, reason: &str) -> Result<()> {
    receive(stream, &[START])?;
    receive(stream, &[OK, COMPLETE])?;
    send(stream, BAD, reason.as_bytes())
}

/// A client's side.
pub fn log_in<S: Read + Write>(stream: &mut S, user: &str, password: &str) -> Result<()> {
    send(stream, START, b"PLAIN")?;
    send(stream, COMPLETE, format!("\0{user}\0{password}").as_bytes())?;
    receive(stream, &[COMPLETE]).map(drop)
}
