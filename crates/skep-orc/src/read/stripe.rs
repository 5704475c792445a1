//! An open stripe: where its streams lie, and which of its row groups a predicate leaves.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use skep_core::storage::FileReader;

use super::{Column, StripeInfo, Tail};
use crate::bloom::Bloom;
use crate::encoding::{Input, IntDecoder, Sign, Source};
use crate::error::{Decoded, Error, Fault, Result, corrupt};
use crate::predicate::Predicate;
use crate::proto::{self, Encoding, StreamKind};

/// A stripe of up to this many bytes is fetched in one read.
const SMALL_STRIPE: u64 = 128 << 10;

/// One stripe of a file, from which [`ColumnReader`](super::ColumnReader)s read.
#[derive(Debug)]
pub struct Stripe {
    pub(super) tail: Arc<Tail>,
    info: StripeInfo,
    file: Arc<dyn FileReader>,
    source: Source,
    footer: proto::StripeFooter,
    streams: HashMap<(usize, i32), Range<u64>, ahash::RandomState>,
    indexes: Vec<OnceLock<proto::RowIndex>>,
}

impl Stripe {
    /// Opens stripe number `index`.
    pub fn open(file: Arc<dyn FileReader>, tail: Arc<Tail>, index: usize) -> Result<Arc<Self>> {
        let open = || {
            let info = tail.stripes().get(index).ok_or_else(|| corrupt("a stripe is missing"))?.clone();
            let mut source = Source::new(file.clone());
            if info.bytes.end - info.bytes.start <= SMALL_STRIPE {
                source.get(info.bytes.clone(), 0)?;
            }
            let bytes =
                Input::new(source.clone(), info.footer_start..info.bytes.end, tail.codec).into_bytes()?;
            let footer: proto::StripeFooter = proto::parse(&bytes, "stripe footer")?;
            let (mut streams, mut start) = (HashMap::default(), info.bytes.start);
            for stream in &footer.streams {
                let end = start.checked_add(stream.length()).filter(|end| *end <= info.footer_start);
                let end = end.ok_or_else(|| corrupt("a stream lies outside its stripe"))?;
                streams.insert((stream.column() as usize, stream.kind()), start..end);
                start = end;
            }
            let indexes = tail.nodes.iter().map(|_| OnceLock::new()).collect();
            Ok(Arc::new(Self { tail, info, file: file.clone(), source, footer, streams, indexes }))
        };
        open().map_err(|fault: Fault| fault.in_file(file.path()))
    }

    /// The positions of its rows in the file.
    pub fn rows(&self) -> Range<u64> {
        self.info.rows.clone()
    }

    /// The runs of rows that may satisfy a predicate over `columns`, judged by row group.
    pub fn select(&self, predicate: &Predicate, columns: &[Column]) -> Result<Vec<Range<u64>>> {
        self.try_select(predicate, columns).map_err(|fault| self.error(fault))
    }

    fn try_select(&self, predicate: &Predicate, columns: &[Column]) -> Decoded<Vec<Range<u64>>> {
        let (rows, stride) = (self.rows(), self.tail.row_index_stride());
        let id_of = |index: usize| columns.get(index)?.unconverted_id(&self.tail);
        let (mut indexes, mut blooms) = (HashMap::new(), HashMap::new());
        for (index, equality) in predicate.columns() {
            let Some(id) = id_of(index) else { continue };
            indexes.extend(self.row_index(id)?.map(|entries| (id, entries)));
            if equality && !blooms.contains_key(&id) {
                blooms.insert(id, self.blooms(id)?);
            }
        }
        if indexes.is_empty() {
            return Ok(vec![rows]);
        }
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (group, start) in rows.clone().step_by(stride as usize).enumerate() {
            let end = rows.end.min(start + stride);
            let may_hold = predicate.may_hold(&|index| {
                let stored = |id| indexes.get(&id)?[group].statistics.as_ref();
                let mut evidence = self.tail.weigh(columns.get(index), end - start, stored);
                evidence.bloom = id_of(index).and_then(|id| blooms.get(&id)?.get(group)?.as_ref());
                evidence
            });
            match runs.last_mut() {
                _ if !may_hold => {}
                Some(run) if run.end == start => run.end = end,
                _ => runs.push(start..end),
            }
        }
        Ok(runs)
    }

    fn blooms(&self, id: usize) -> Decoded<Vec<Option<Bloom>>> {
        // The C++ writer hashed differently for years, with nothing in the file to say so.
        let trusted = (self.tail.writer.is_java() || self.tail.writer.is_skep())
            && self.encoding(id)?.bloom_encoding() <= 1;
        let kind = [StreamKind::Bloom, StreamKind::OldBloom].into_iter().find(|kind| self.has(id, *kind));
        let Some(kind) = kind.filter(|_| trusted) else { return Ok(Vec::new()) };
        let bytes = self.input(id, kind).into_bytes()?;
        // Before Hive 1.2 was released, its filters had other fields. The rows can be read without them.
        let index: proto::BloomIndex = proto::parse(&bytes, "bloom filter").unwrap_or_default();
        Ok(index.filters.into_iter().map(Bloom::parse).collect())
    }

    /// An entry for each row group, if the column has a complete index.
    pub(super) fn row_index(&self, id: usize) -> Decoded<Option<&[proto::RowIndexEntry]>> {
        let index = match self.indexes[id].get() {
            Some(index) => index,
            None => {
                let index = proto::parse(&self.input(id, StreamKind::RowIndex).into_bytes()?, "row index")?;
                self.indexes[id].get_or_init(|| index)
            }
        };
        let (rows, stride) = (self.rows(), self.tail.row_index_stride());
        let complete = stride > 0 && index.entries.len() as u64 >= (rows.end - rows.start).div_ceil(stride);
        Ok(complete.then_some(&index.entries[..]))
    }

    pub(super) fn has(&self, id: usize, kind: StreamKind) -> bool {
        self.streams.get(&(id, kind as i32)).is_some_and(|range| !range.is_empty())
    }

    /// A stream. Writers leave out empty ones.
    pub(super) fn input(&self, id: usize, kind: StreamKind) -> Input {
        let range = self.streams.get(&(id, kind as i32)).cloned().unwrap_or_default();
        Input::new(self.source.clone(), range, self.tail.codec)
    }

    pub(super) fn integers(&self, id: usize, kind: StreamKind, sign: Sign) -> Decoded<IntDecoder> {
        Ok(IntDecoder::new(self.input(id, kind), sign, self.encoding(id)?.kind() >= Encoding::DIRECT_V2))
    }

    pub(super) fn encoding(&self, id: usize) -> Decoded<&Encoding> {
        let known =
            |encoding: &&Encoding| (Encoding::DIRECT..=Encoding::DICTIONARY_V2).contains(&encoding.kind());
        self.footer.encodings.get(id).filter(known).ok_or_else(|| corrupt("a column has no known encoding"))
    }

    pub(super) fn time_zone(&self) -> &str {
        self.footer.time_zone()
    }

    pub(super) fn error(&self, fault: Fault) -> Error {
        fault.in_file(self.file.path())
    }
}
