//! One client's socket, as a blocking stream whose every wait has an end.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use skep_thrift::Transport;
use socket2::{SockRef, Socket};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use crate::server::Shared;

/// How long a client has to finish TLS and to log in.
pub(crate) const LOGIN_TIME: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 32 << 10;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// When to stop waiting.
pub(crate) struct Patience {
    pub runtime: Handle,
    pub closing: watch::Receiver<bool>,
    pub idle: Duration,
    /// Until the client has logged in.
    login_by: Option<Instant>,
}

impl Patience {
    fn wait<T>(&mut self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let left = self.login_by.map_or(self.idle, |by| self.idle.min(by - Instant::now()));
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = self.closing.wait_for(|closing| *closing) => Err(ErrorKind::ConnectionAborted.into()),
                done = tokio::time::timeout(left, work) => done?,
            }
        })
    }
}

pub(crate) struct Connection {
    stream: Box<dyn Stream>,
    patience: Patience,
    /// What has arrived, of which `taken` bytes have been read.
    buffer: Vec<u8>,
    taken: usize,
    pub peer: Option<Peer>,
    pub client_address: SocketAddr,
    pub server_address: SocketAddr,
}

/// Tells, while a call is being answered, whether its client has left.
pub(crate) struct Peer {
    socket: Socket,
    encrypted: bool,
}

impl Peer {
    pub fn has_gone(&self) -> bool {
        match self.socket.peek(&mut [MaybeUninit::uninit()]) {
            // A client sends nothing while it waits, so under TLS these bytes are its goodbye.
            Ok(bytes) => bytes == 0 || self.encrypted,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        }
    }
}

impl Connection {
    pub fn open(
        socket: TcpStream,
        tls: Option<TlsAcceptor>,
        runtime: Handle,
        closing: watch::Receiver<bool>,
        idle: Duration,
    ) -> io::Result<Self> {
        let mut patience = Patience { runtime, closing, idle, login_by: Some(Instant::now() + LOGIN_TIME) };
        let peer = Some(Peer { socket: SockRef::from(&socket).try_clone()?, encrypted: tls.is_some() });
        let client_address = socket.peer_addr()?;
        let server_address = socket.local_addr()?;
        let stream: Box<dyn Stream> = match tls {
            Some(tls) => Box::new(patience.wait(tls.accept(socket))?),
            None => Box::new(socket),
        };
        let buffer = Vec::with_capacity(BUFFER_BYTES);
        Ok(Self { stream, patience, buffer, taken: 0, peer, client_address, server_address })
    }

    /// Lifts the deadline for logging in.
    pub fn admit(&mut self) {
        self.patience.login_by = None;
    }

    /// The stream from its next unread byte on, for asynchronous code.
    pub fn into_async(mut self) -> (impl Stream, Patience) {
        let (reader, writer) = tokio::io::split(self.stream);
        let unread = io::Cursor::new(self.buffer.split_off(self.taken));
        (tokio::io::join(AsyncReadExt::chain(unread, reader), writer), self.patience)
    }
}

impl BufRead for Connection {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.buffer.len() {
            self.buffer.clear();
            self.taken = 0;
            self.patience.wait(self.stream.read_buf(&mut self.buffer))?;
        }
        Ok(&self.buffer[self.taken..])
    }

    fn consume(&mut self, bytes: usize) {
        self.taken += bytes;
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = Read::read(&mut self.fill_buf()?, buffer)?;
        self.consume(read);
        Ok(read)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patience.wait(self.stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.patience.wait(self.stream.flush())
    }
}

/// Waits for a call, has `answer` reply to it, and says whether more may follow.
pub(crate) fn exchange(
    shared: &Arc<Shared>,
    transport: &mut Transport<Connection>,
    answer: impl FnOnce(&mut dyn Read, &mut Vec<u8>) -> skep_thrift::Result<()>,
) -> bool {
    if !transport.has_message().unwrap_or(false) {
        return false;
    }
    let (_calling, mut reply) = (shared.calling(), Vec::new());
    let understood = answer(transport, &mut reply).inspect_err(|_| shared.metrics.refuse("message"));
    transport.send(&reply).and(understood).is_ok()
}
