//! Storage on S3 and HDFS.
//!
//! A [`Router`] sends each call to the local disk, a bucket or a NameNode, by its path's scheme. It knows
//! nothing of tables. Invariant: a remote file is written only by `sync`, and is whole when that returns.

mod hdfs;
mod reader;
mod router;
mod runtime;
mod s3;
mod s3_http;
mod s3_settings;
mod spool;
mod store;

pub use router::Router;
