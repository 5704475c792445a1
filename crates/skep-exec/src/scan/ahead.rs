//! Reads small pieces on an object store ahead of their turn, since most of that is waiting for it.
//!
//! The first is read alone, and each one taken lets twice as many be under way. So a `LIMIT` that is met early wastes little.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arrow::array::RecordBatch;
use skep_core::storage::is_remote;
use skep_operators::STACK_BYTES;

use super::{Piece, Reader};
use crate::{Error, Result};

/// The most requests to an object store that one step of a statement, or one stream of a scan, has under way.
pub(crate) const REQUESTS_AT_ONCE: usize = 32;
/// A piece that is read ahead is held whole, so it has at most these bytes and rows.
const SMALL_BYTES: u64 = 256 << 10;
const SMALL_ROWS: u64 = 8192;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

enum Turn {
    Waiting(Box<Piece>),
    Started(JoinHandle<Vec<Result<RecordBatch>>>),
}

fn is_small_and_remote(piece: &Piece) -> bool {
    piece.bytes <= SMALL_BYTES && piece.rows <= SMALL_ROWS && is_remote(piece.path())
}

fn start(reader: &Arc<Reader>, piece: Piece) -> Turn {
    if is_small_and_remote(&piece) {
        let reader = reader.clone();
        let own = piece.clone();
        // Without a thread it only takes longer.
        if let Ok(thread) =
            thread::Builder::new().stack_size(STACK_BYTES).spawn(move || reader.read_all([own]).collect())
        {
            return Turn::Started(thread);
        }
    }
    Turn::Waiting(Box::new(piece))
}

/// The batches of `pieces`, in order.
pub(super) fn read_ahead(
    reader: Arc<Reader>,
    mut pieces: impl Iterator<Item = Piece> + Send,
) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    let mut turns = VecDeque::new();
    let mut window = 0;
    let next = move || -> Option<Batches> {
        window = REQUESTS_AT_ONCE.min(2 * window + 1);
        // A piece that waits here is one that no idle stream can take over.
        while turns.len() < window && !matches!(turns.back(), Some(Turn::Waiting(_))) {
            let Some(piece) = pieces.next() else { break };
            turns.push_back(start(&reader, piece));
        }
        Some(match turns.pop_front()? {
            Turn::Waiting(piece) => Box::new(reader.clone().read_all([*piece])),
            Turn::Started(thread) => Box::new(
                thread.join().unwrap_or_else(|panic| vec![Err(Error::from_panic(panic))]).into_iter(),
            ),
        })
    };
    std::iter::from_fn(next).flatten()
}
