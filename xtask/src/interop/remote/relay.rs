//! A TCP relay on loopback that counts requests, and can delay them or fail at a chosen one.
//!
//! A request begins when a client sends on a connection where the server spoke last, or nobody has yet.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

/// How the chosen request fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// It never arrives, and nor does any later one.
    Before,
    /// It is carried out and its answer is lost. No later one arrives.
    After,
    /// Only its answer is lost.
    Once,
}

#[derive(Default)]
struct State {
    requests: usize,
    plan: Option<(usize, Cut)>,
    delay: Duration,
}

pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("no thread panics while it counts")
}

impl Relay {
    pub fn to(server: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, state) = (listener.local_addr()?, Arc::<Mutex<State>>::default());
        let shared = Arc::downgrade(&state);
        thread::spawn(move || {
            for (client, state) in
                listener.incoming().flatten().map_while(|client| Some((client, shared.upgrade()?)))
            {
                thread::spawn(move || carry(&client, server, &state));
            }
        });
        Ok(Self { address, state })
    }

    /// Returns the number of requests since the last call, and from now fails as `plan` says, counting from 1.
    pub fn reset(&self, plan: Option<(usize, Cut)>) -> usize {
        let mut state = lock(&self.state);
        state.plan = plan;
        std::mem::take(&mut state.requests)
    }

    /// From now on holds each request back for so long.
    pub fn delay(&self, delay: Duration) {
        lock(&self.state).delay = delay;
    }
}

impl Drop for Relay {
    /// Wakes the listener, so that it ends.
    fn drop(&mut self) {
        self.state = Arc::default();
        _ = TcpStream::connect(self.address);
    }
}

/// Copies until either end closes or `pass` refuses a read, and then closes both.
fn pump(mut from: &TcpStream, mut to: &TcpStream, mut pass: impl FnMut() -> bool) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !pass() || to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}

fn carry(client: &TcpStream, server: SocketAddr, state: &Mutex<State>) -> io::Result<()> {
    let (server, answered, doomed) =
        (TcpStream::connect(server)?, AtomicBool::new(true), AtomicBool::new(false));
    server.set_nodelay(true).and(client.set_nodelay(true))?;
    thread::scope(|scope| {
        scope.spawn(|| {
            pump(&server, client, || {
                answered.store(true, SeqCst);
                !doomed.load(SeqCst)
            })
        });
        pump(client, &server, || {
            if !answered.swap(false, SeqCst) {
                return true;
            }
            let delay = lock(state).delay;
            thread::sleep(delay);
            let mut state = lock(state);
            state.requests += 1;
            match state.plan {
                Some((at, Cut::After | Cut::Once)) if at == state.requests => doomed.store(true, SeqCst),
                Some((at, Cut::Before | Cut::After)) if at <= state.requests => return false,
                _ => {}
            }
            true
        });
    });
    Ok(())
}
