//! Parquet files, as Hive, Spark and Arrow each mean them.

mod encoder;
mod int96;
mod origin;
mod read;
mod schema;
mod write;

pub use read::{Footer, Summary};
pub use write::{Writer, codec};
