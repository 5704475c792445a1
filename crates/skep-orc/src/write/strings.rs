//! Encodes text and binary.
//!
//! Each stripe of a text column starts with a dictionary, and gives it up as soon as enough values have
//! shown that few repeat. While it has one, statistics look at each value once per row group.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use skep_core::HiveType;

use super::column::{Context, Encoded, Encoder, Written};
use super::dictionary::Dictionary;
use super::summary::{Extent, Observer};
use crate::bloom;
use crate::compression::Codec;
use crate::encoding::{IntEncoder, Output, Sign};
use crate::error::WriteError;
use crate::proto::{Encoding, StreamKind};

/// How many values must be seen before judging a dictionary.
const SAMPLE: usize = 8000;

pub fn encoder(ty: &HiveType, codec: Codec) -> Box<dyn Encoder> {
    Box::new(Strings { ty: ty.clone(), codec, interned: Interned::for_type(ty), direct: Direct::new(codec) })
}

struct Strings {
    ty: HiveType,
    codec: Codec,
    /// The stripe's values are here while there is a dictionary, and in `direct` after.
    interned: Option<Interned>,
    direct: Direct,
}

#[derive(Default)]
struct Interned {
    dictionary: Dictionary,
    ids: Vec<u32>,
    /// Where each row group starts in `ids`.
    marks: Vec<usize>,
}

impl Interned {
    fn for_type(ty: &HiveType) -> Option<Self> {
        ty.is_text().then(Self::default)
    }

    fn pays(&self) -> bool {
        self.dictionary.len() * 5 <= self.ids.len() * 4 && !self.ids.is_empty()
    }

    fn groups(&self) -> impl Iterator<Item = &[u32]> {
        let ends = self.marks.iter().skip(1).copied().chain([self.ids.len()]);
        self.marks.iter().zip(ends).map(|(start, end)| &self.ids[*start..end])
    }

    fn encode(&self, codec: Codec) -> Encoded {
        let (sorted, mut entries) = (self.dictionary.sorted(), Direct::new(codec));
        entries.write(sorted.iter().map(|id| self.dictionary.get(*id)));
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|(id, rank)| ranks[*id as usize] = rank);
        let (mut data, mut positions) = (IntEncoder::new(codec, Sign::Unsigned), Vec::new());
        for group in self.groups() {
            data.mark(positions.push_mut(Vec::new()));
            data.write(&group.iter().map(|id| ranks[*id as usize]).collect::<Vec<_>>());
        }
        let streams = vec![
            (StreamKind::Data, data.finish()),
            (StreamKind::Length, entries.lengths.finish()),
            (StreamKind::Dictionary, entries.bytes.finish()),
        ];
        Encoded {
            encoding: Encoding::DICTIONARY_V2,
            dictionary_size: Some(sorted.len() as u32),
            streams,
            positions,
        }
    }
}

struct Direct {
    bytes: Output,
    lengths: IntEncoder,
    marks: Vec<Vec<u64>>,
}

impl Direct {
    fn new(codec: Codec) -> Self {
        Self { bytes: Output::new(codec), lengths: IntEncoder::new(codec, Sign::Unsigned), marks: Vec::new() }
    }

    fn write<'a>(&mut self, values: impl Iterator<Item = &'a [u8]>) {
        let mut lengths = Vec::new();
        self.bytes.append(|out| {
            lengths
                .extend(values.inspect(|value| out.extend_from_slice(value)).map(|value| value.len() as i64));
        });
        self.lengths.write(&lengths);
    }

    fn mark(&mut self) {
        let position = self.marks.push_mut(Vec::new());
        self.bytes.mark(position);
        self.lengths.mark(position);
    }
}

impl Strings {
    fn drop_dictionary_unless_it_pays(&mut self) {
        let Some(interned) = self.interned.take_if(|interned| !interned.pays()) else { return };
        for group in interned.groups() {
            self.direct.mark();
            self.direct.write(group.iter().map(|id| interned.dictionary.get(*id)));
        }
    }

    /// Checks the lengths of `varchar` and `char`, and pads the latter.
    fn fit(&self, values: BinaryViewArray) -> Option<BinaryViewArray> {
        let characters = |value: &[u8]| value.iter().filter(|byte| **byte & 0xc0 != 0x80).count();
        match self.ty {
            HiveType::Varchar(most) => {
                let fits = |value: &[u8]| value.len() <= most as usize || characters(value) <= most as usize;
                let all_fit = values.bytes_iter().all(fits);
                all_fit.then_some(values)
            }
            HiveType::Char(length) => {
                let (mut all, mut padded) = (BinaryViewBuilder::with_capacity(values.len()), Vec::new());
                for value in values.bytes_iter() {
                    let value =
                        &value[..value.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)];
                    padded.clear();
                    padded.extend_from_slice(value);
                    padded.resize(value.len() + (length as usize).checked_sub(characters(value))?, b' ');
                    all.append_value(&padded);
                }
                Some(all.finish())
            }
            _ => Some(values),
        }
    }
}

fn as_views(values: &ArrayRef) -> Option<BinaryViewArray> {
    match values.data_type() {
        DataType::BinaryView => Some(values.as_binary_view().clone()),
        DataType::Utf8View => Some(values.as_string_view().clone().to_binary_view()),
        DataType::Utf8 | DataType::LargeUtf8 => as_views(&cast(values, &DataType::Utf8View).ok()?),
        DataType::Binary | DataType::LargeBinary => as_views(&cast(values, &DataType::BinaryView).ok()?),
        _ => None,
    }
}

/// The values that may be the least or the greatest, judging by the four bytes that every view holds.
fn extremes(values: &BinaryViewArray) -> impl Iterator<Item = &[u8]> + Clone {
    let prefixes = values.views().iter().map(|view| ((view >> 32) as u32).swap_bytes());
    let (min, max) =
        prefixes.clone().fold((u32::MAX, 0), |(min, max), prefix| (min.min(prefix), max.max(prefix)));
    prefixes
        .enumerate()
        .filter(move |(_, prefix)| *prefix == min || *prefix == max)
        .map(|(row, _)| values.value(row))
}

/// Statistics for values of `total_length`, among which only `candidates` can be new extremes.
fn extent<'a>(candidates: impl Iterator<Item = &'a [u8]>, any: &'a [u8], total_length: u64) -> Extent {
    let (min, max) = candidates.fold((any, any), |(min, max), value| (min.min(value), max.max(value)));
    Extent::of_strings(min, max, total_length)
}

impl Encoder for Strings {
    fn write(&mut self, values: &ArrayRef, seen: &mut Observer, _: Context) -> Option<Written> {
        let Some(values) = self.fit(as_views(values)?) else {
            return Some(Err(WriteError::OutOfRange(self.ty.clone())));
        };
        let total_length = values.lengths().map(u64::from).sum();
        if let Some(Interned { dictionary, ids, marks }) = &mut self.interned {
            let fresh = dictionary.intern(&values, marks.len(), ids);
            let fresh = fresh.iter().map(|id| dictionary.get(*id));
            seen.summary.extent.merge(&extent(fresh.clone(), values.value(0), total_length));
            seen.hash(fresh.map(bloom::hash_bytes));
            if ids.len() >= SAMPLE {
                self.drop_dictionary_unless_it_pays();
            }
        } else {
            seen.summary.extent.merge(&match self.ty {
                HiveType::Binary => Extent::Integers(0, 0, Some(total_length.into())),
                _ => extent(extremes(&values), values.value(0), total_length),
            });
            seen.hash(values.bytes_iter().map(bloom::hash_bytes));
            self.direct.write(values.bytes_iter());
        }
        Some(Ok(Vec::new()))
    }

    fn mark(&mut self) {
        match &mut self.interned {
            Some(interned) => interned.marks.push(interned.ids.len()),
            None => self.direct.mark(),
        }
    }

    fn size(&self) -> usize {
        let interned =
            self.interned.as_ref().map_or(0, |interned| interned.dictionary.size() + interned.ids.len() * 4);
        interned + self.direct.bytes.size() + self.direct.lengths.size()
    }

    fn finish(&mut self) -> Encoded {
        self.drop_dictionary_unless_it_pays();
        if let Some(interned) = std::mem::replace(&mut self.interned, Interned::for_type(&self.ty)) {
            return interned.encode(self.codec);
        }
        let Direct { bytes, lengths, marks } = &mut self.direct;
        let streams = vec![(StreamKind::Data, bytes.finish()), (StreamKind::Length, lengths.finish())];
        Encoded::new(Encoding::DIRECT_V2, streams, marks)
    }
}
