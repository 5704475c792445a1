//! The formats through their public interface.

mod parquet;
mod parts;
mod records;
