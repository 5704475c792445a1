//! Accepting connections, up to the limit, and giving each a thread.

use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use crate::config::Admission;
use crate::connection::Connection;
use crate::server::Shared;
use crate::{Protocol, socket_owner, stranger};

/// Plans are dropped as recursively as they were built. Only the pages that are touched cost memory.
pub(crate) const STACK_BYTES: usize = 64 << 20;

/// A peer whose machine has vanished is noticed in about two minutes.
fn tune(socket: &TcpStream) -> std::io::Result<()> {
    let probes =
        TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
    SockRef::from(socket).set_tcp_keepalive(&probes)?;
    socket.set_nodelay(true)
}

/// Whether the port is only for the server's own user, and the client is not known to be that user.
fn is_stranger(shared: &Shared, protocol: Protocol, connection: &Connection) -> bool {
    if shared.config.admission(protocol) != Admission::OwnUser {
        return false;
    }
    match socket_owner::is_own_user(connection.client_address, connection.server_address) {
        Ok(is_own_user) => !is_own_user,
        Err(error) => {
            tracing::warn!("{protocol} cannot tell which user a client is: {error}");
            true
        }
    }
}

pub(crate) async fn accept(
    shared: Arc<Shared>,
    protocol: Protocol,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    serve: Arc<dyn Fn(Connection) + Send + Sync>,
) {
    let places = Arc::new(Semaphore::new(shared.config.max_connections.min(Semaphore::MAX_PERMITS)));
    let open = shared.metrics.connections.get_or_create(&[("port", protocol.label())]).clone();
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!("{protocol} cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let Ok(place) = places.clone().try_acquire_owned() else {
            shared.metrics.refuse("connections");
            continue;
        };
        let (shared, tls, serve, open) = (shared.clone(), tls.clone(), serve.clone(), open.clone());
        let (runtime, closing) = (tokio::runtime::Handle::current(), shared.closing.subscribe());
        let thread = std::thread::Builder::new().name(format!("skep-{}", protocol.label()));
        let started = thread.stack_size(STACK_BYTES).spawn(move || {
            open.inc();
            let idle = shared.config.idle_timeout;
            match tune(&socket).and_then(|()| Connection::open(socket, tls, runtime, closing.clone(), idle)) {
                Ok(connection) if is_stranger(&shared, protocol, &connection) => {
                    shared.metrics.refuse("user");
                    stranger::turn_away(connection);
                }
                Ok(connection) => serve(connection),
                Err(_) => shared.metrics.refuse("handshake"),
            }
            open.dec();
            // The server waits for `closing` to go, so it goes last.
            drop((place, serve, shared));
            drop(closing);
        });
        if let Err(error) = started {
            tracing::warn!("{protocol} cannot start a thread for a connection: {error}");
        }
    }
}
