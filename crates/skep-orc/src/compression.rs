//! ORC's compression framing: a stream is a run of chunks, each compressed alone or stored as it is.
//!
//! A chunk starts with three little-endian bytes holding `length * 2 + is_stored`. Codec contexts are
//! costly to make, so each thread keeps its own.

use std::cell::RefCell;
use std::fmt;
use std::io::Cursor;

use flate2::{FlushCompress, FlushDecompress, Status};
use zstd::zstd_safe::{self, CCtx, DCtx};

use crate::error::{Decoded, ReadError};
use crate::lzo;

pub const HEADER_BYTES: usize = 3;
const ZSTD_LEVEL: i32 = 1;
const ZLIB_LEVEL: u32 = 2;

/// A compression codec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// No compression and no chunks.
    None = 0,
    /// Raw deflate.
    Zlib = 1,
    /// Snappy.
    Snappy = 2,
    /// LZO. Skep reads it, but stores the chunks of an LZO file uncompressed.
    Lzo = 3,
    /// LZ4 blocks.
    Lz4 = 4,
    /// Zstandard.
    #[default]
    Zstd = 5,
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["NONE", "ZLIB", "SNAPPY", "LZO", "LZ4", "ZSTD"][*self as usize])
    }
}

thread_local! {
    static ZSTD_IN: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static ZSTD_OUT: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static ZLIB_IN: RefCell<flate2::Decompress> = RefCell::new(flate2::Decompress::new(false));
    static ZLIB_OUT: RefCell<flate2::Compress> =
        RefCell::new(flate2::Compress::new(flate2::Compression::new(ZLIB_LEVEL), false));
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// A file's codec and the most bytes that one of its chunks decompresses to.
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    pub kind: Compression,
    pub block: usize,
}

impl Compression {
    pub(crate) const ALL: [Self; 6] =
        [Self::None, Self::Zlib, Self::Snappy, Self::Lzo, Self::Lz4, Self::Zstd];
}

impl Codec {
    pub fn is_chunked(self) -> bool {
        self.kind != Compression::None
    }

    /// Appends the decompressed body of a chunk to `out`.
    pub fn decompress(self, input: &[u8], out: &mut Vec<u8>) -> Decoded<()> {
        self.try_decompress(input, out).ok_or_else(|| ReadError::Decompression(self.kind).into())
    }

    fn try_decompress(self, input: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        match self.kind {
            Compression::None => out.extend_from_slice(input),
            Compression::Zstd => {
                let declared = zstd_safe::get_frame_content_size(input).ok()?;
                out.reserve(declared.map_or(self.block, |size| size.min(self.block as u64) as usize));
                let mut end = Cursor::new(out);
                end.set_position(start as u64);
                ZSTD_IN.with_borrow_mut(|context| context.decompress(&mut end, input)).ok()?;
            }
            Compression::Snappy => {
                let length = snap::raw::decompress_len(input).ok().filter(|length| *length <= self.block)?;
                out.resize(start + length, 0);
                snap::raw::Decoder::new().decompress(input, &mut out[start..]).ok()?;
            }
            Compression::Zlib => through_scratch(self.block + 1, out, |room| {
                ZLIB_IN.with_borrow_mut(|context| {
                    context.reset(false);
                    let status = context.decompress(input, room, FlushDecompress::Finish).ok()?;
                    (status == Status::StreamEnd).then(|| context.total_out() as usize)
                })
            })?,
            Compression::Lz4 => {
                through_scratch(self.block, out, |room| lz4_flex::block::decompress_into(input, room).ok())?;
            }
            Compression::Lzo => lzo::decompress(input, out, self.block)?,
        }
        Some(())
    }

    /// Appends `input` to `out` as chunks.
    pub fn compress(self, input: &[u8], out: &mut Vec<u8>) {
        if !self.is_chunked() {
            return out.extend_from_slice(input);
        }
        for block in input.chunks(self.block) {
            SCRATCH.with_borrow_mut(|scratch| {
                // Every scan pays to decompress a chunk, so a small saving is not worth having.
                let packed =
                    self.try_compress(block, scratch).filter(|size| *size < block.len() - block.len() / 8);
                let body = packed.map_or(block, |size| &scratch[..size]);
                let header = body.len() << 1 | usize::from(packed.is_none());
                out.extend_from_slice(&header.to_le_bytes()[..HEADER_BYTES]);
                out.extend_from_slice(body);
            });
        }
    }

    /// Compresses `block` into the start of `scratch` and returns the size, unless it is best stored.
    fn try_compress(self, block: &[u8], scratch: &mut Vec<u8>) -> Option<usize> {
        if block.len() < 64 {
            return None;
        }
        let room = grown(scratch, block.len() + block.len() / 4 + 128);
        match self.kind {
            Compression::None | Compression::Lzo => None,
            Compression::Zstd => {
                ZSTD_OUT.with_borrow_mut(|context| context.compress(room, block, ZSTD_LEVEL)).ok()
            }
            Compression::Snappy => snap::raw::Encoder::new().compress(block, room).ok(),
            Compression::Lz4 => lz4_flex::block::compress_into(block, room).ok(),
            Compression::Zlib => ZLIB_OUT.with_borrow_mut(|context| {
                context.reset();
                let status = context.compress(block, room, FlushCompress::Finish).ok()?;
                (status == Status::StreamEnd).then(|| context.total_out() as usize)
            }),
        }
    }
}

fn grown(scratch: &mut Vec<u8>, size: usize) -> &mut [u8] {
    if scratch.len() < size {
        scratch.resize(size, 0);
    }
    &mut scratch[..size]
}

/// For codecs that do not declare their output's size: spares zeroing a whole block for a small chunk.
fn through_scratch(
    size: usize,
    out: &mut Vec<u8>,
    fill: impl FnOnce(&mut [u8]) -> Option<usize>,
) -> Option<()> {
    SCRATCH.with_borrow_mut(|scratch| {
        let length = fill(grown(scratch, size))?;
        out.extend_from_slice(&scratch[..length]);
        Some(())
    })
}
