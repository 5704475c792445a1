//! Streams of batches, and the ways to put them together.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;

use crate::Result;

/// Batches for one thread to read. Its reader stops at the first error.
pub type Stream = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The batches that `next` gives, until it gives none.
pub fn from_fn(mut next: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static) -> Stream {
    Box::new(std::iter::from_fn(move || next().transpose()).fuse())
}

/// Batches that are at hand.
pub fn of(batches: impl IntoIterator<Item = RecordBatch, IntoIter: Send + 'static>) -> Stream {
    Box::new(batches.into_iter().map(Ok))
}

/// One stream after another. Each is made only when it is reached.
pub fn chain(streams: impl Iterator<Item = Result<Stream>> + Send + 'static) -> Stream {
    Box::new(streams.flat_map(|stream| stream.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))))
}

/// The stream that `make` gives, once it is first read.
pub fn later(make: impl FnOnce() -> Result<Stream> + Send + 'static) -> Stream {
    chain(std::iter::once_with(make))
}

/// `streams`, with each batch replaced by what `change` makes of it.
pub fn map(
    streams: Vec<Stream>,
    change: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
) -> Vec<Stream> {
    let change = Arc::new(change);
    let map_one = |stream: Stream| -> Stream {
        let change = change.clone();
        Box::new(stream.map(move |batch| change(batch?)))
    };
    streams.into_iter().map(map_one).collect()
}

/// At most `count` streams, each of which takes the next of `streams` whenever it has finished one.
pub fn queued(streams: Vec<Stream>, count: usize) -> Vec<Stream> {
    if streams.len() <= count {
        return streams;
    }
    let queue = Arc::new(Mutex::new(VecDeque::from(streams)));
    let taker = |_| {
        let queue = queue.clone();
        chain(std::iter::from_fn(move || queue.lock().pop_front().map(Ok)))
    };
    (0..count).map(taker).collect()
}

/// `count` streams that take turns at the batches of `stream`.
pub fn shared(stream: Stream, count: usize) -> Vec<Stream> {
    let stream = Arc::new(Mutex::new(stream.fuse()));
    let taker = |_| {
        let stream = stream.clone();
        from_fn(move || stream.lock().next().transpose())
    };
    (0..count).map(taker).collect()
}
