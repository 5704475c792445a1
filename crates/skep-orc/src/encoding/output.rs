//! A stream being written: bytes gather until they fill a block, which is then compressed.

use crate::compression::Codec;

/// One stream of the stripe being built.
pub struct Output {
    codec: Codec,
    chunks: Vec<u8>,
    /// Less than a block, between calls.
    plain: Vec<u8>,
}

impl Output {
    pub fn new(codec: Codec) -> Self {
        Self { codec, chunks: Vec::new(), plain: Vec::new() }
    }

    /// Lets `fill` add to the end of the stream.
    pub fn append(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        fill(&mut self.plain);
        if self.codec.is_chunked() && self.plain.len() >= self.codec.block {
            let whole = self.plain.len() - self.plain.len() % self.codec.block;
            self.codec.compress(&self.plain[..whole], &mut self.chunks);
            self.plain.drain(..whole);
        }
    }

    /// Records where the next byte will go, as a row index does.
    pub fn mark(&self, positions: &mut Vec<u64>) {
        if self.codec.is_chunked() {
            positions.push(self.chunks.len() as u64);
        }
        positions.push(self.plain.len() as u64);
    }

    /// The bytes held.
    pub fn size(&self) -> usize {
        self.chunks.len() + self.plain.len()
    }

    /// The stream as it goes in the file. Leaves this one empty.
    pub fn finish(&mut self) -> Vec<u8> {
        let (mut chunks, plain) = (std::mem::take(&mut self.chunks), std::mem::take(&mut self.plain));
        if !self.codec.is_chunked() {
            return plain;
        }
        self.codec.compress(&plain, &mut chunks);
        chunks
    }
}
