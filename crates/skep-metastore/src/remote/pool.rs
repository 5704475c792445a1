//! Connections to a metastore, or to whichever of several answers.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use parking_lot::Mutex;
use skep_thrift::{Buffered, Channel, Fault, Transport};

use super::login::Login;
use super::retry;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Hive's own client waits as long.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

type Connection = RefCell<Transport<Buffered<TcpStream>>>;

#[derive(Debug)]
pub(super) struct Pool {
    addresses: Vec<String>,
    login: Login,
    idle: Mutex<Vec<Connection>>,
}

/// A server says nothing unasked, so anything to read on an idle connection is its end.
fn is_open(connection: &Connection) -> bool {
    let transport = connection.borrow();
    let socket = transport.stream.socket();
    let peeked = socket.set_nonblocking(true).and_then(|()| socket.peek(&mut [0]));
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) && socket.set_nonblocking(false).is_ok()
}

impl Pool {
    pub fn new(uris: &str, login: Login) -> Result<Self> {
        let address = |uri: &str| {
            let address = uri.trim().strip_prefix("thrift://")?.trim_end_matches('/');
            let (host, port) = address.rsplit_once(':')?;
            // An address is shown in errors, so it must not hold a password.
            (!host.contains(['@', '?', '/', ';']) && port.parse::<u16>().is_ok()).then(|| address.to_owned())
        };
        let addresses = uris.split(',').map(address).collect::<Option<_>>().ok_or(Error::HiveAddress)?;
        Ok(Self { addresses, login, idle: Mutex::default() })
    }

    fn dial(&self, address: &str) -> skep_thrift::Result<Connection> {
        let mut socket = Err(io::Error::from(ErrorKind::NotFound));
        for resolved in address.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&resolved, CONNECT_TIMEOUT));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        socket.set_write_timeout(Some(CALL_TIMEOUT))?;
        let transport = self.login.start(socket, address)?;
        transport.stream.socket().set_read_timeout(Some(CALL_TIMEOUT))?;
        Ok(RefCell::new(transport))
    }

    fn connection(&self) -> skep_thrift::Result<Connection> {
        use skep_thrift::Error::{Sasl, Unreachable};
        if let Some(connection) = std::iter::from_fn(|| self.idle.lock().pop()).find(is_open) {
            return Ok(connection);
        }
        let (mut failures, mut denials) = (Vec::new(), 0);
        for address in &self.addresses {
            failures.push(match self.dial(address) {
                Ok(connection) => return Ok(connection),
                Err(Sasl(reason)) => {
                    denials += 1;
                    reason
                }
                Err(error) => format!("cannot reach {address}: {error}"),
            });
        }
        Err(if denials == failures.len() { Sasl } else { Unreachable }(failures.join("; ")))
    }
}

impl Channel for Pool {
    fn exchange(
        &self,
        method: &str,
        request: &[u8],
        read: &mut dyn FnMut(&mut dyn Read) -> skep_thrift::Result<()>,
    ) -> skep_thrift::Result<()> {
        let connection = self.connection()?;
        connection.exchange(method, request, read)?;
        self.idle.lock().push(connection);
        Ok(())
    }

    fn pause_before_repeat(&self, method: &str, fault: &Fault, repeats: usize) -> Option<Duration> {
        retry::pause(repeats).filter(|_| retry::may_repeat(method, fault))
    }
}
