//! Hive types to and from the footer's list, where a column's id is its place in a pre-order walk.
//!
//! `struct<a:int,b:array<string>>` has the columns 0 (the struct), 1 (`a`), 2 (`b`) and 3 (its elements).

use skep_core::{Field, HiveType, MAX_DECIMAL_PRECISION};

use crate::error::{Decoded, ReadError, WriteError, corrupt, within};
use crate::{limits, proto};

/// Hive 0.11 declared no precision. Later releases read such columns as this.
const UNDECLARED_DECIMAL: HiveType = HiveType::Decimal(38, 18);

/// A column of a file.
#[derive(Debug)]
pub struct Node {
    pub ty: HiveType,
    pub children: Vec<usize>,
}

/// The columns that a footer lists, by id.
pub fn parse(types: &[proto::Type]) -> Decoded<Vec<Node>> {
    let mut nodes = Vec::with_capacity(types.len());
    parse_next(types, &mut nodes, 0)?;
    Ok(nodes)
}

fn parse_next(types: &[proto::Type], nodes: &mut Vec<Node>, depth: u64) -> Decoded<HiveType> {
    within(depth, limits::NESTING, "the nesting of its types")?;
    let malformed = || corrupt("its schema is malformed");
    let id = nodes.len();
    let stored = types.get(id).ok_or_else(malformed)?;
    nodes
        .push(Node { ty: HiveType::Void, children: stored.children.iter().map(|id| *id as usize).collect() });
    let mut inner = Vec::new();
    for &child in &stored.children {
        if child as usize != nodes.len() {
            return Err(malformed());
        }
        inner.push(parse_next(types, nodes, depth + 1)?);
    }
    let ty = match (stored.kind(), &inner[..]) {
        (0, []) => HiveType::Boolean,
        (1, []) => HiveType::TinyInt,
        (2, []) => HiveType::SmallInt,
        (3, []) => HiveType::Int,
        (4, []) => HiveType::BigInt,
        (5, []) => HiveType::Float,
        (6, []) => HiveType::Double,
        (7, []) => HiveType::String,
        (8, []) => HiveType::Binary,
        (9, []) => HiveType::Timestamp,
        (10, [element]) => HiveType::Array(Box::new(element.clone())),
        (11, [key, value]) => HiveType::Map(Box::new(key.clone()), Box::new(value.clone())),
        (12, _) if inner.len() == stored.field_names.len() => HiveType::Struct(
            stored.field_names.iter().zip(inner).map(|(name, ty)| Field::new(name, ty)).collect(),
        ),
        (13, _) if (1..=128).contains(&inner.len()) => HiveType::Union(inner),
        (14, []) => match (stored.precision(), stored.scale()) {
            (0, _) => UNDECLARED_DECIMAL,
            (precision, scale) if scale <= precision && precision <= MAX_DECIMAL_PRECISION.into() => {
                HiveType::Decimal(precision as u8, scale as u8)
            }
            _ => return Err(malformed()),
        },
        (15, []) => HiveType::Date,
        (16 | 17, []) if stored.max_length() == 0 => HiveType::String,
        (16, []) => HiveType::Varchar(stored.max_length()),
        (17, []) => HiveType::Char(stored.max_length()),
        (18, []) => HiveType::TimestampLocalTz,
        (19.., _) => return Err(ReadError::Unsupported("a column type that Hive lacks").into()),
        _ => return Err(malformed()),
    };
    nodes[id].ty = ty.clone();
    Ok(ty)
}

/// The types directly inside `ty`.
pub fn children(ty: &HiveType) -> Vec<&HiveType> {
    match ty {
        HiveType::Array(element) => vec![element],
        HiveType::Map(key, value) => vec![key, value],
        HiveType::Struct(fields) => fields.iter().map(|field| &field.ty).collect(),
        HiveType::Union(variants) => variants.iter().collect(),
        _ => Vec::new(),
    }
}

/// Appends the footer's entries for `ty`, which lies `depth` levels below the root.
pub fn flatten(ty: &HiveType, depth: usize, types: &mut Vec<proto::Type>) -> Result<(), WriteError> {
    if depth > limits::NESTING {
        return Err(WriteError::TooDeep);
    }
    let mut stored = proto::Type::default();
    match ty {
        HiveType::Struct(fields) => stored.field_names = fields.iter().map(|f| f.name.clone()).collect(),
        HiveType::Varchar(length) | HiveType::Char(length) => stored.max_length = Some(*length),
        HiveType::Decimal(precision, scale) => {
            (stored.precision, stored.scale) = (Some((*precision).into()), Some((*scale).into()));
        }
        _ => {}
    }
    stored.kind = Some(match ty {
        HiveType::Boolean => 0,
        HiveType::TinyInt => 1,
        HiveType::SmallInt => 2,
        HiveType::Int => 3,
        HiveType::BigInt => 4,
        HiveType::Float => 5,
        HiveType::Double => 6,
        HiveType::String => 7,
        HiveType::Binary => 8,
        HiveType::Timestamp => 9,
        HiveType::Array(_) => 10,
        HiveType::Map(..) => 11,
        HiveType::Struct(_) => 12,
        HiveType::Union(variants) if (1..=128).contains(&variants.len()) => 13,
        HiveType::Decimal(precision @ 1..=MAX_DECIMAL_PRECISION, scale) if scale <= precision => 14,
        HiveType::Date => 15,
        HiveType::Varchar(_) => 16,
        HiveType::Char(_) => 17,
        HiveType::TimestampLocalTz => 18,
        _ => return Err(WriteError::UnsupportedType(ty.clone())),
    });
    let id = types.len();
    types.push(stored);
    for child in children(ty) {
        let child_id = types.len() as u32;
        types[id].children.push(child_id);
        flatten(child, depth + 1, types)?;
    }
    Ok(())
}
