//! The writer's settings, and the table properties that they come from.

use std::ops::RangeBounds;
use std::str::FromStr;

use skep_core::{Field, Properties};

use crate::compression::Compression;
use crate::error::{Error, Result};
use crate::limits;

/// How to write a file.
#[derive(Clone, Debug, PartialEq)]
pub struct WriterOptions {
    /// `orc.compress`.
    pub compression: Compression,
    /// `orc.compress.size`: the bytes compressed at a time.
    pub block_size: usize,
    /// `orc.stripe.size`: the buffered bytes at which a stripe is written out.
    pub stripe_size: usize,
    /// `orc.stripe.row.count`: the most rows in a stripe.
    pub stripe_rows: usize,
    /// `orc.row.index.stride`: the rows in a row group. 0, as under `orc.create.index=false`, writes no index.
    pub row_index_stride: usize,
    /// `orc.bloom.filter.columns`: dotted paths such as `address.city`. A path covers all that lies inside
    /// it, and `*` covers everything.
    pub bloom_columns: Vec<String>,
    /// `orc.bloom.filter.fpp`: the probability of a false positive.
    pub bloom_fpp: f64,
}

impl Default for WriterOptions {
    /// Stripes and blocks are a quarter the size of Hive's: a stripe is the unit of parallel scanning, and
    /// a block the least that a lookup decompresses.
    fn default() -> Self {
        Self {
            compression: Compression::Zstd,
            block_size: 64 << 10,
            stripe_size: 16 << 20,
            stripe_rows: 1_000_000,
            row_index_stride: 10_000,
            bloom_columns: Vec::new(),
            bloom_fpp: 0.01,
        }
    }
}

impl WriterOptions {
    /// The options that a table with these `columns` asks for. Fails on a bad value, saying what is allowed.
    pub fn from_properties(properties: &Properties, columns: &[Field]) -> Result<Self> {
        let mut options = Self::default();
        let source = Source(properties);
        let codec =
            |text: &str| Compression::ALL.into_iter().find(|c| c.to_string().eq_ignore_ascii_case(text));
        source.set(
            &mut options.compression,
            "orc.compress",
            "NONE, ZLIB, SNAPPY, LZO, LZ4 or ZSTD",
            codec,
        )?;
        let block = number(256..limits::BLOCK_BYTES);
        source.set(&mut options.block_size, "orc.compress.size", "from 256 to 8388607 bytes", block)?;
        let stripe = number(1..=1 << 30);
        source.set(&mut options.stripe_size, "orc.stripe.size", "from 1 to 1073741824 bytes", stripe)?;
        let rows = number(1..=i32::MAX as usize);
        source.set(&mut options.stripe_rows, "orc.stripe.row.count", "from 1 to 2147483647 rows", rows)?;
        let stride = |text: &str| number(0..=100_000_000)(text).filter(|rows| !(1..1000).contains(rows));
        source.set(
            &mut options.row_index_stride,
            "orc.row.index.stride",
            "0, or from 1000 to 100000000 rows",
            stride,
        )?;
        let mut indexed = true;
        source.set(&mut indexed, "orc.create.index", "true or false", |text| {
            text.to_lowercase().parse().ok()
        })?;
        if !indexed {
            options.row_index_stride = 0;
        }
        let fpp = number(f64::MIN_POSITIVE..1.0);
        source.set(&mut options.bloom_fpp, "orc.bloom.filter.fpp", "above 0 and below 1", fpp)?;
        let allowed = "* or names of the table's columns, separated by commas";
        source.set(&mut options.bloom_columns, "orc.bloom.filter.columns", allowed, |text| {
            let exists =
                |path: &&str| *path == "*" || columns.iter().any(|column| covers(&column.name, path));
            let paths = text.split(',').map(str::trim).filter(|path| !path.is_empty());
            paths.map(|path| Some(path).filter(exists).map(str::to_owned)).collect()
        })?;
        Ok(options)
    }

    pub(super) fn wants_bloom(&self, path: &str) -> bool {
        self.row_index_stride > 0
            && self.bloom_columns.iter().any(|wanted| wanted == "*" || covers(wanted, path))
    }
}

/// Whether the dotted path `inner` is `outer` or lies inside it.
fn covers(outer: &str, inner: &str) -> bool {
    let split = inner.split_at_checked(outer.len());
    split.is_some_and(|(head, rest)| {
        head.eq_ignore_ascii_case(outer) && (rest.is_empty() || rest.starts_with('.'))
    })
}

fn number<T: FromStr + PartialOrd>(range: impl RangeBounds<T>) -> impl Fn(&str) -> Option<T> {
    move |text| text.parse().ok().filter(|value| range.contains(value))
}

struct Source<'a>(&'a Properties);

impl Source<'_> {
    fn set<T>(
        &self,
        option: &mut T,
        name: &'static str,
        allowed: &'static str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<()> {
        if let Some(value) = self.0.get(name) {
            *option = parse(value.trim()).ok_or_else(|| Error::Property {
                name,
                value: value.to_owned(),
                allowed,
            })?;
        }
        Ok(())
    }
}
