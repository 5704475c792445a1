//! Runs network clients on a runtime of their own, so that their blocking callers may be any thread,
//! including one that belongs to another runtime.

use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime =
        Builder::new_multi_thread().worker_threads(1).thread_name("skep-network").enable_all().build();
    runtime.expect("the process can start one more thread")
});

/// Runs `future` in the background and blocks until it is done.
pub fn wait<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::sync_channel(1);
    RUNTIME.spawn(async move { sender.send(future.await).is_ok() });
    receiver.recv().expect("a network task does not panic")
}
