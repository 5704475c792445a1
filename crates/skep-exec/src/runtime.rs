//! Deep stacks, and waiting for DataFusion's asynchronous code from a plain thread.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use parking_lot::Mutex;
use skep_operators::{Run, STACK_BYTES, Stream, stream};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Error, Result};

/// How long a thread waits before it looks whether its statement has been cancelled.
pub(crate) const TICK: Duration = Duration::from_millis(20);

/// The process's pool of `threads` threads for DataFusion's tasks, which starts on first use.
pub fn pool(threads: usize) -> Result<Handle> {
    static POOLS: Mutex<BTreeMap<usize, Runtime>> = Mutex::new(BTreeMap::new());
    let mut pools = POOLS.lock();
    if let Some(pool) = pools.get(&threads) {
        return Ok(pool.handle().clone());
    }
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("skep-task").thread_stack_size(STACK_BYTES);
    Ok(pools.entry(threads).or_insert(builder.build().map_err(Error::Threads)?).handle().clone())
}

/// Runs `work`, which recurses over a statement of `length` bytes, on a stack that is deep enough.
pub fn with_stack<T>(length: usize, work: impl FnOnce() -> T) -> T {
    // Views may be deep however short the statement, but mapping a new stack costs a tiny one too much.
    let needed = ((4 << 20) + length * (64 << 10)).min(STACK_BYTES);
    stacker::maybe_grow(needed, STACK_BYTES, work)
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks until `future` is ready or `check` fails. Unlike an executor's `block_on`, it may be called from
/// inside asynchronous code.
pub fn wait<T>(future: impl Future<Output = T>, check: impl Fn() -> Result<()>) -> Result<T> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        check()?;
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return Ok(value),
            Poll::Pending => thread::park_timeout(TICK),
        }
    }
}

/// `rows`, whose tasks go to `pool`, as a stream of `run`.
pub(crate) fn blocking(mut rows: SendableRecordBatchStream, pool: Handle, run: &Run) -> Stream {
    let run = run.clone();
    stream::from_fn(move || {
        let _inside = pool.enter();
        wait(rows.next(), || Ok(run.check()?))?.transpose()
    })
}
