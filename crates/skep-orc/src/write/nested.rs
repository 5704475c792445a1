//! Encodes the shape of structs, arrays, maps and unions, and finds the values of their children.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, UnionArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{filter, take};
use arrow::datatypes::DataType;
use skep_core::HiveType;

use super::column::{Context, Encoded, Encoder, Written};
use super::summary::Observer;
use crate::compression::Codec;
use crate::encoding::{IntEncoder, Output, Sign, encode_bytes};
use crate::proto::{Encoding, StreamKind};

/// The nulls of `array`. A union is null where it holds a null of its first variant.
pub fn nulls(array: &ArrayRef) -> Option<NullBuffer> {
    let nulls = array.logical_nulls()?;
    let Some(union) = array.as_union_opt() else { return Some(nulls) };
    Some(
        BooleanBuffer::collect_bool(union.len(), |row| nulls.is_valid(row) || union.type_id(row) != 0).into(),
    )
}

/// The values that the rows of a nested `array` hold, for each child.
pub fn children(array: &ArrayRef) -> Option<Vec<ArrayRef>> {
    let covered = |offsets: &[i32], values: &ArrayRef| {
        values.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
    };
    match array.data_type() {
        DataType::Struct(_) => Some(array.as_struct().columns().to_vec()),
        DataType::List(_) => {
            Some(vec![covered(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())])
        }
        DataType::Map(..) => {
            let map = array.as_map();
            Some(vec![covered(map.offsets(), map.keys()), covered(map.offsets(), map.values())])
        }
        DataType::Union(fields, _) => {
            let numbered = fields.iter().zip(0..);
            numbered
                .map(|((tag, _), place)| variant(array.as_union(), tag).filter(|_| tag == place))
                .collect()
        }
        _ => None,
    }
}

fn variant(union: &UnionArray, tag: i8) -> Option<ArrayRef> {
    let chosen = BooleanBuffer::collect_bool(union.len(), |row| union.type_id(row) == tag);
    if union.offsets().is_none() {
        return filter(union.child(tag), &BooleanArray::new(chosen, None)).ok();
    }
    let offsets: UInt32Array = chosen.set_indices().map(|row| union.value_offset(row) as u32).collect();
    take(union.child(tag), &offsets, None).ok()
}

pub fn encoder(ty: &HiveType, codec: Codec) -> Box<dyn Encoder> {
    match ty {
        HiveType::Struct(fields) => Box::new(Structs { fields: fields.len() }),
        HiveType::Union(variants) => {
            Box::new(Unions { variants: variants.len(), tags: Output::new(codec), marks: Vec::new() })
        }
        _ => Box::new(Repeated {
            is_map: matches!(ty, HiveType::Map(..)),
            lengths: IntEncoder::new(codec, Sign::Unsigned),
            marks: Vec::new(),
        }),
    }
}

struct Structs {
    fields: usize,
}

impl Encoder for Structs {
    fn write(&mut self, values: &ArrayRef, _: &mut Observer, _: Context) -> Option<Written> {
        let members = values.as_struct_opt()?.columns();
        (members.len() == self.fields).then(|| Ok(members.to_vec()))
    }

    fn mark(&mut self) {}

    fn size(&self) -> usize {
        0
    }

    fn finish(&mut self) -> Encoded {
        Encoded::new(Encoding::DIRECT, Vec::new(), &mut Vec::new())
    }
}

/// Arrays and maps.
struct Repeated {
    is_map: bool,
    lengths: IntEncoder,
    marks: Vec<Vec<u64>>,
}

impl Encoder for Repeated {
    fn write(&mut self, values: &ArrayRef, _: &mut Observer, _: Context) -> Option<Written> {
        let offsets =
            if self.is_map { values.as_map_opt()?.offsets() } else { values.as_list_opt::<i32>()?.offsets() };
        self.lengths.write(&offsets.lengths().map(|length| length as i64).collect::<Vec<_>>());
        children(values).map(Ok)
    }

    fn mark(&mut self) {
        self.lengths.mark(self.marks.push_mut(Vec::new()));
    }

    fn size(&self) -> usize {
        self.lengths.size()
    }

    fn finish(&mut self) -> Encoded {
        Encoded::new(Encoding::DIRECT_V2, vec![(StreamKind::Length, self.lengths.finish())], &mut self.marks)
    }
}

struct Unions {
    variants: usize,
    tags: Output,
    marks: Vec<Vec<u64>>,
}

impl Encoder for Unions {
    fn write(&mut self, values: &ArrayRef, _: &mut Observer, _: Context) -> Option<Written> {
        let tags = values.as_union_opt()?.type_ids();
        self.tags.append(|out| encode_bytes(tags.inner(), out));
        children(values).filter(|variants| variants.len() == self.variants).map(Ok)
    }

    fn mark(&mut self) {
        let position = self.marks.push_mut(Vec::new());
        self.tags.mark(position);
        position.push(0);
    }

    fn size(&self) -> usize {
        self.tags.size()
    }

    fn finish(&mut self) -> Encoded {
        Encoded::new(Encoding::DIRECT, vec![(StreamKind::Data, self.tags.finish())], &mut self.marks)
    }
}
