//! The Protocol Buffers messages in an ORC file, with only the fields that Skep uses.

use prost::Message;

use crate::error::{Decoded, ReadError};

pub const MAGIC: &[u8] = b"ORC";
pub const PROLEPTIC_CALENDAR: i32 = 2;

/// Parses the `part` of a file that `bytes` holds.
pub fn parse<M: Message + Default>(bytes: &[u8], part: &'static str) -> Decoded<M> {
    M::decode(bytes).map_err(|source| ReadError::Metadata { part, source }.into())
}

/// What a stream holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    Present = 0,
    Data = 1,
    Length = 2,
    Dictionary = 3,
    Secondary = 5,
    RowIndex = 6,
    OldBloom = 7,
    Bloom = 8,
}

impl Encoding {
    pub const DIRECT: i32 = 0;
    pub const DICTIONARY: i32 = 1;
    pub const DIRECT_V2: i32 = 2;
    pub const DICTIONARY_V2: i32 = 3;
}

/// The uncompressed end of a file, which says how to read the footer.
#[derive(Clone, PartialEq, Message)]
pub struct PostScript {
    #[prost(uint64, optional, tag = "1")]
    pub footer_length: Option<u64>,
    #[prost(int32, optional, tag = "2")]
    pub compression: Option<i32>,
    #[prost(uint64, optional, tag = "3")]
    pub block_size: Option<u64>,
    #[prost(uint32, repeated, tag = "4")]
    pub version: Vec<u32>,
    #[prost(uint64, optional, tag = "5")]
    pub metadata_length: Option<u64>,
    #[prost(uint32, optional, tag = "6")]
    pub writer_version: Option<u32>,
    #[prost(bytes = "vec", optional, tag = "8000")]
    pub magic: Option<Vec<u8>>,
}

/// The file's schema, stripes and statistics.
#[derive(Clone, PartialEq, Message)]
pub struct Footer {
    #[prost(uint64, optional, tag = "1")]
    pub header_length: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    pub content_length: Option<u64>,
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<StripeLocation>,
    #[prost(message, repeated, tag = "4")]
    pub types: Vec<Type>,
    #[prost(message, repeated, tag = "5")]
    pub user_metadata: Vec<UserItem>,
    #[prost(uint64, optional, tag = "6")]
    pub rows: Option<u64>,
    #[prost(message, repeated, tag = "7")]
    pub statistics: Vec<Statistics>,
    #[prost(uint32, optional, tag = "8")]
    pub stride: Option<u32>,
    #[prost(uint32, optional, tag = "9")]
    pub writer: Option<u32>,
    #[prost(bytes = "vec", optional, tag = "10")]
    pub encryption: Option<Vec<u8>>,
    #[prost(int32, optional, tag = "11")]
    pub calendar: Option<i32>,
    #[prost(string, optional, tag = "12")]
    pub software: Option<String>,
}

/// Where a stripe's indexes, data and footer lie.
#[derive(Clone, PartialEq, Message)]
pub struct StripeLocation {
    #[prost(uint64, optional, tag = "1")]
    pub offset: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    pub index_length: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub data_length: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    pub footer_length: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    pub rows: Option<u64>,
}

/// One node of the schema, which is flattened in pre-order.
#[derive(Clone, PartialEq, Message)]
pub struct Type {
    #[prost(int32, optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, repeated, tag = "2")]
    pub children: Vec<u32>,
    #[prost(string, repeated, tag = "3")]
    pub field_names: Vec<String>,
    #[prost(uint32, optional, tag = "4")]
    pub max_length: Option<u32>,
    #[prost(uint32, optional, tag = "5")]
    pub precision: Option<u32>,
    #[prost(uint32, optional, tag = "6")]
    pub scale: Option<u32>,
}

/// A key and value that the application stored.
#[derive(Clone, PartialEq, Message)]
pub struct UserItem {
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub value: Option<Vec<u8>>,
}

/// The statistics of every stripe.
#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    #[prost(message, repeated, tag = "1")]
    pub stripes: Vec<StripeStatistics>,
}

/// One stripe's statistics, by column.
#[derive(Clone, PartialEq, Message)]
pub struct StripeStatistics {
    #[prost(message, repeated, tag = "1")]
    pub columns: Vec<Statistics>,
}

/// A stripe's streams, in file order, and its columns' encodings.
#[derive(Clone, PartialEq, Message)]
pub struct StripeFooter {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<Stream>,
    #[prost(message, repeated, tag = "2")]
    pub encodings: Vec<Encoding>,
    #[prost(string, optional, tag = "3")]
    pub time_zone: Option<String>,
}

/// One stream of a stripe.
#[derive(Clone, PartialEq, Message)]
pub struct Stream {
    #[prost(int32, optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, optional, tag = "2")]
    pub column: Option<u32>,
    #[prost(uint64, optional, tag = "3")]
    pub length: Option<u64>,
}

/// How a stripe encodes a column.
#[derive(Clone, PartialEq, Message)]
pub struct Encoding {
    #[prost(int32, optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, optional, tag = "2")]
    pub dictionary_size: Option<u32>,
    #[prost(uint32, optional, tag = "3")]
    pub bloom_encoding: Option<u32>,
}

/// A column's index: an entry for each row group.
#[derive(Clone, PartialEq, Message)]
pub struct RowIndex {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<RowIndexEntry>,
}

/// Where a row group starts in each of a column's streams.
#[derive(Clone, PartialEq, Message)]
pub struct RowIndexEntry {
    #[prost(uint64, repeated, tag = "1")]
    pub positions: Vec<u64>,
    #[prost(message, optional, tag = "2")]
    pub statistics: Option<Statistics>,
}

/// A column's bloom filters: one for each row group.
#[derive(Clone, PartialEq, Message)]
pub struct BloomIndex {
    #[prost(message, repeated, tag = "1")]
    pub filters: Vec<Bloom>,
}

/// A bloom filter. Old writers fill `words`, and new ones `bytes`.
#[derive(Clone, PartialEq, Message)]
pub struct Bloom {
    #[prost(uint32, optional, tag = "1")]
    pub hashes: Option<u32>,
    #[prost(fixed64, repeated, tag = "2")]
    pub words: Vec<u64>,
    #[prost(bytes = "vec", optional, tag = "3")]
    pub bytes: Option<Vec<u8>>,
}

/// A summary of a column's values in a row group, stripe or file.
#[derive(Clone, PartialEq, Message)]
pub struct Statistics {
    #[prost(uint64, optional, tag = "1")]
    pub values: Option<u64>,
    #[prost(message, optional, tag = "2")]
    pub integer: Option<IntegerRange>,
    #[prost(message, optional, tag = "3")]
    pub double: Option<DoubleRange>,
    #[prost(message, optional, tag = "4")]
    pub string: Option<StringRange>,
    #[prost(message, optional, tag = "5")]
    pub boolean: Option<TrueCount>,
    #[prost(message, optional, tag = "6")]
    pub decimal: Option<DecimalRange>,
    #[prost(message, optional, tag = "7")]
    pub date: Option<DateRange>,
    #[prost(message, optional, tag = "8")]
    pub binary: Option<ByteCount>,
    #[prost(message, optional, tag = "9")]
    pub timestamp: Option<TimestampRange>,
    #[prost(bool, optional, tag = "10")]
    pub has_null: Option<bool>,
    #[prost(uint64, optional, tag = "11")]
    pub bytes_on_disk: Option<u64>,
}

/// The sum is absent if it overflowed.
#[derive(Clone, PartialEq, Message)]
pub struct IntegerRange {
    #[prost(sint64, optional, tag = "1")]
    pub min: Option<i64>,
    #[prost(sint64, optional, tag = "2")]
    pub max: Option<i64>,
    #[prost(sint64, optional, tag = "3")]
    pub sum: Option<i64>,
}

/// A NaN among the values shows only in the sum.
#[derive(Clone, PartialEq, Message)]
pub struct DoubleRange {
    #[prost(double, optional, tag = "1")]
    pub min: Option<f64>,
    #[prost(double, optional, tag = "2")]
    pub max: Option<f64>,
    #[prost(double, optional, tag = "3")]
    pub sum: Option<f64>,
}

/// A bound stands in for a minimum or maximum that is too long.
#[derive(Clone, PartialEq, Message)]
pub struct StringRange {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub min: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub max: Option<Vec<u8>>,
    #[prost(sint64, optional, tag = "3")]
    pub total_length: Option<i64>,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub lower_bound: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub upper_bound: Option<Vec<u8>>,
}

/// Holds one number.
#[derive(Clone, PartialEq, Message)]
pub struct TrueCount {
    #[prost(uint64, repeated, tag = "1")]
    pub count: Vec<u64>,
}

/// Decimals as text.
#[derive(Clone, PartialEq, Message)]
pub struct DecimalRange {
    #[prost(string, optional, tag = "1")]
    pub min: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub max: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub sum: Option<String>,
}

/// Days since 1970.
#[derive(Clone, PartialEq, Message)]
pub struct DateRange {
    #[prost(sint32, optional, tag = "1")]
    pub min: Option<i32>,
    #[prost(sint32, optional, tag = "2")]
    pub max: Option<i32>,
}

/// The size of binary values.
#[derive(Clone, PartialEq, Message)]
pub struct ByteCount {
    #[prost(sint64, optional, tag = "1")]
    pub total_length: Option<i64>,
}

/// Milliseconds since 1970 on the wall clock, and one more than the nanoseconds beyond them.
#[derive(Clone, PartialEq, Message)]
pub struct TimestampRange {
    #[prost(sint64, optional, tag = "3")]
    pub min_millis: Option<i64>,
    #[prost(sint64, optional, tag = "4")]
    pub max_millis: Option<i64>,
    #[prost(int32, optional, tag = "5")]
    pub min_nanos: Option<i32>,
    #[prost(int32, optional, tag = "6")]
    pub max_nanos: Option<i32>,
}
