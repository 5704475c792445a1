//! Shares a scan's pieces among its streams.
//!
//! Each stream starts with a run of neighbouring pieces, so rows that are copied stay as clustered as they
//! were. Sizes predict the work only roughly, so a stream that runs out takes from the end of the longest
//! run left.
//!
//! Invariant: streams that are all read to their end give each piece once.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Piece;

#[derive(Debug)]
pub(super) struct Streams {
    /// The pieces that each stream starts with. There is at least one stream.
    pub runs: Vec<Vec<Piece>>,
    /// What is left of each run whose stream has started.
    left: Arc<Mutex<Vec<VecDeque<Piece>>>>,
}

impl Streams {
    /// Cuts `pieces` into at most `count` runs of about equal size.
    pub fn new(pieces: Vec<Piece>, count: usize) -> Self {
        let weight = |piece: &Piece| u128::from(piece.bytes) + 4096;
        let (total, mut before) = (pieces.iter().map(weight).sum::<u128>(), 0);
        let mut runs = vec![Vec::new(); count];
        for piece in pieces {
            let own = weight(&piece);
            runs[((before + own / 2) * count as u128 / total) as usize].push(piece);
            before += own;
        }
        runs.retain(|run| !run.is_empty());
        runs.resize(runs.len().max(1), Vec::new());
        Self { left: Arc::new(Mutex::new(vec![VecDeque::new(); runs.len()])), runs }
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Piece> + Clone {
        self.runs.iter().flatten()
    }

    /// The pieces for the stream of this number to read.
    pub fn start(&self, stream: usize) -> impl Iterator<Item = Piece> + Send + use<> {
        let left = self.left.clone();
        left.lock()[stream] = self.runs[stream].clone().into();
        let next = move || {
            let mut left = left.lock();
            left[stream].pop_front().or_else(|| left.iter_mut().max_by_key(|run| run.len())?.pop_back())
        };
        std::iter::from_fn(next).fuse()
    }
}
