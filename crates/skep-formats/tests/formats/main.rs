//! The formats through their public interface.

mod feed;
mod parquet;
