//! The tree of encoders for a file: nulls, statistics and indexes here, and the values in an [`Encoder`].

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::compute::{cast, filter};
use arrow::datatypes::DataType;
use prost::Message;
use rayon::prelude::*;
use skep_core::HiveType;

use super::summary::{Observer, Summary};
use super::{WriterOptions, nested, numbers, strings, timestamps};
use crate::bloom::Bloom;
use crate::compression::Codec;
use crate::encoding::{Output, encode_bits};
use crate::error::{Result, WriteError};
use crate::proto::{self, StreamKind};
use crate::schema;

/// What holds for a whole call to write.
#[derive(Clone, Copy)]
pub struct Context {
    /// Whether to spread columns over threads.
    pub parallel: bool,
    /// The stripe's time zone, in hours west of Greenwich.
    pub hours_west: i64,
}

/// Encodes the values of one column, leaving those of its children to theirs.
pub trait Encoder: Send {
    /// Takes at least one value and no nulls, and returns the values for each child. `None` means that the
    /// array is of the wrong type.
    fn write(&mut self, values: &ArrayRef, seen: &mut Observer, context: Context) -> Option<Written>;
    /// Notes that a row group starts.
    fn mark(&mut self);
    /// The bytes held.
    fn size(&self) -> usize;
    /// Ends the stripe.
    fn finish(&mut self) -> Encoded;
}

pub type Written = Result<Vec<ArrayRef>, WriteError>;

/// A column's values in a finished stripe.
pub struct Encoded {
    pub encoding: i32,
    pub dictionary_size: Option<u32>,
    pub streams: Vec<(StreamKind, Vec<u8>)>,
    /// For each row group.
    pub positions: Vec<Vec<u64>>,
}

impl Encoded {
    pub fn new(encoding: i32, streams: Vec<(StreamKind, Vec<u8>)>, positions: &mut Vec<Vec<u64>>) -> Self {
        Self { encoding, dictionary_size: None, streams, positions: std::mem::take(positions) }
    }
}

/// A column's whole part in a finished stripe.
pub struct Finished {
    pub encoding: proto::Encoding,
    pub indexes: Vec<(StreamKind, Vec<u8>)>,
    pub streams: Vec<(StreamKind, Vec<u8>)>,
    pub statistics: proto::Statistics,
}

/// A stream of bits. Row groups share bytes, so it is encoded only when the stripe ends.
pub struct Bits {
    pub bits: BooleanBufferBuilder,
    marks: Vec<usize>,
}

impl Bits {
    pub fn new() -> Self {
        Self { bits: BooleanBufferBuilder::new(0), marks: Vec::new() }
    }

    pub fn mark(&mut self) {
        self.marks.push(self.bits.len());
    }

    /// The stream, and the positions of the row groups in it.
    pub fn encode(self, codec: Codec) -> (Vec<u8>, Vec<Vec<u64>>) {
        let (mut output, bytes, mut done) = (Output::new(codec), self.bits.as_slice(), 0);
        let position = |mark: &usize| {
            output.append(|out| encode_bits(&bytes[done..mark / 8], out));
            done = mark / 8;
            let mut position = Vec::new();
            output.mark(&mut position);
            position.extend([0, (mark % 8) as u64]);
            position
        };
        let positions = self.marks.iter().map(position).collect();
        output.append(|out| encode_bits(&bytes[done..], out));
        (output.finish(), positions)
    }
}

pub struct ColumnWriter {
    /// The dotted path, for messages.
    path: String,
    ty: HiveType,
    codec: Codec,
    /// The entries and false positive probability of a row group's bloom filter, if it has one.
    bloom: Option<(usize, f64)>,
    present: Bits,
    encoder: Box<dyn Encoder>,
    children: Vec<ColumnWriter>,
    /// The stripe's row groups. The last is being written.
    groups: Vec<Observer>,
    file: Summary,
}

impl ColumnWriter {
    pub fn new(path: String, ty: &HiveType, options: &WriterOptions, codec: Codec) -> Self {
        let child = |(index, child): (usize, &HiveType)| {
            let path = match ty {
                HiveType::Struct(fields) if path.is_empty() => fields[index].name.clone(),
                HiveType::Struct(fields) => format!("{path}.{}", fields[index].name),
                _ => path.clone(),
            };
            Self::new(path, child, options, codec)
        };
        let encoder = match ty {
            HiveType::Timestamp | HiveType::TimestampLocalTz => timestamps::encoder(ty, codec),
            _ if ty.is_nested() => nested::encoder(ty, codec),
            _ if ty.is_text() || *ty == HiveType::Binary => strings::encoder(ty, codec),
            _ => numbers::encoder(ty, codec),
        };
        let has_bloom = !ty.is_nested() && *ty != HiveType::Boolean && options.wants_bloom(&path);
        Self {
            children: schema::children(ty).into_iter().enumerate().map(child).collect(),
            bloom: has_bloom.then_some((options.row_index_stride, options.bloom_fpp)),
            ty: ty.clone(),
            present: Bits::new(),
            groups: Vec::new(),
            file: Summary::default(),
            path,
            codec,
            encoder,
        }
    }

    pub fn start_group(&mut self) {
        let bloom = self.bloom.map(|(entries, fpp)| Bloom::new(entries, fpp));
        self.groups.reserve_exact(usize::from(self.groups.is_empty()));
        self.groups.push(Observer { summary: Summary::default(), bloom });
        self.present.mark();
        self.encoder.mark();
        self.children.iter_mut().for_each(Self::start_group);
    }

    /// Adds a value for each row in which the enclosing value is not null.
    pub fn write(&mut self, array: &ArrayRef, context: Context) -> Result<()> {
        let children = self.write_own(array, context).map_err(|cause| cause.in_column(&self.path))?;
        if context.parallel && children.len() > 1 {
            let pairs = self.children.par_iter_mut().zip(&children).with_max_len(1);
            return pairs.try_for_each(|(child, array)| child.write(array, context));
        }
        self.children.iter_mut().zip(&children).try_for_each(|(child, array)| child.write(array, context))
    }

    fn write_own(&mut self, array: &ArrayRef, context: Context) -> Written {
        let mut values = match array.data_type() {
            DataType::Dictionary(_, plain) => cast(array, plain)?,
            _ => array.clone(),
        };
        let seen = self.groups.last_mut().expect("a row group has been started");
        match nested::nulls(&values).filter(|nulls| nulls.null_count() > 0) {
            None => self.present.bits.append_n(values.len(), true),
            Some(nulls) => {
                self.present.bits.append_buffer(nulls.inner());
                seen.summary.has_null = true;
                values = filter(&values, &BooleanArray::new(nulls.into_inner(), None))?;
            }
        }
        if values.is_empty() {
            return Ok(Vec::new());
        }
        seen.summary.values += values.len() as u64;
        let mismatch =
            || Err(WriteError::Mismatch { expected: self.ty.clone(), found: array.data_type().clone() });
        self.encoder.write(&values, seen, context).unwrap_or_else(mismatch)
    }

    /// The bytes held for the current stripe.
    pub fn size(&self) -> usize {
        let group = self.groups.first().map_or(0, |group| 256 + group.bloom.as_ref().map_or(0, Bloom::size));
        let own = self.encoder.size() + self.present.bits.len() / 8 + self.groups.len() * group;
        own + self.children.iter().map(Self::size).sum::<usize>()
    }

    /// Ends the stripe for this column and those inside it, in the order of their ids.
    pub fn finish_stripe(&mut self, indexed: bool, parallel: bool) -> Vec<Finished> {
        let finish = |child: &mut Self| child.finish_stripe(indexed, parallel);
        let children: Vec<_> = if parallel {
            self.children.par_iter_mut().map(finish).collect()
        } else {
            self.children.iter_mut().map(finish).collect()
        };
        [self.finish_own(indexed)].into_iter().chain(children.into_iter().flatten()).collect()
    }

    fn finish_own(&mut self, indexed: bool) -> Finished {
        let (groups, present) =
            (std::mem::take(&mut self.groups), std::mem::replace(&mut self.present, Bits::new()));
        let mut stripe = Summary::default();
        groups.iter().for_each(|group| stripe.merge(&group.summary));
        self.file.merge(&stripe);

        let Encoded { encoding, dictionary_size, mut streams, mut positions } = self.encoder.finish();
        positions.resize(groups.len(), Vec::new());
        if stripe.has_null {
            let (stream, starts) = present.encode(self.codec);
            streams.insert(0, (StreamKind::Present, stream));
            positions =
                starts.into_iter().zip(positions).map(|(start, rest)| [start, rest].concat()).collect();
        }
        let mut indexes = Vec::new();
        if indexed {
            let entry = |(positions, group): (_, &Observer)| proto::RowIndexEntry {
                positions,
                statistics: Some(group.summary.to_proto(&self.ty)),
            };
            let entries = positions.into_iter().zip(&groups).map(entry).collect();
            indexes.push((StreamKind::RowIndex, compressed(&proto::RowIndex { entries }, self.codec)));
        }
        if self.bloom.is_some() {
            let filters = groups.into_iter().filter_map(|group| group.bloom).map(Bloom::into_proto).collect();
            indexes.push((StreamKind::Bloom, compressed(&proto::BloomIndex { filters }, self.codec)));
        }
        let encoding =
            proto::Encoding { kind: Some(encoding), dictionary_size, bloom_encoding: self.bloom.map(|_| 1) };
        Finished { encoding, indexes, streams, statistics: stripe.to_proto(&self.ty) }
    }

    /// Appends the statistics of the finished stripes, in the order of the columns' ids.
    pub fn file_statistics(&self, out: &mut Vec<proto::Statistics>) {
        out.push(self.file.to_proto(&self.ty));
        self.children.iter().for_each(|child| child.file_statistics(out));
    }
}

pub fn compressed(message: &impl Message, codec: Codec) -> Vec<u8> {
    let mut out = Vec::new();
    codec.compress(&message.encode_to_vec(), &mut out);
    out
}
