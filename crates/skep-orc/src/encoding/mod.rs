//! ORC's streams and the run-length encodings inside them, in both directions.

mod bits;
mod bytes;
mod input;
mod int_decoder;
mod int_encoder;
mod output;
pub mod varint;

pub use bytes::{BitDecoder, ByteDecoder, encode_bits, encode_bytes};
pub use input::{Input, Positions, Source};
pub use int_decoder::IntDecoder;
pub use int_encoder::IntEncoder;
pub use output::Output;

/// Whether a stream's integers may be negative, and so are zigzag encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}
