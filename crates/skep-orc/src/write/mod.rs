//! Writing: a [`Writer`] feeds a tree of column encoders and lays their streams out as stripes.

mod column;
mod dictionary;
mod nested;
mod numbers;
mod options;
mod strings;
mod summary;
mod timestamps;
mod writer;

pub use options::WriterOptions;
pub use writer::{FileSummary, Writer};
