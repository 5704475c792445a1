//! Changes the scalars inside an array, however deep, and keeps its shape.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UnionArray};
use arrow::datatypes::{DataType, FieldRef, Fields};
use skep_core::HiveType;

use crate::{Result, ValueError};

/// `array`, which holds values of `ty`, with each array of scalars in it replaced by what `change` makes of it.
pub fn map_scalars<E: From<ValueError>>(
    array: &ArrayRef,
    ty: &HiveType,
    change: &mut impl FnMut(&ArrayRef, &HiveType) -> std::result::Result<ArrayRef, E>,
) -> std::result::Result<ArrayRef, E> {
    let children: Vec<(&ArrayRef, &HiveType)> = match (array.data_type(), ty) {
        (DataType::List(_), HiveType::Array(element)) => vec![(array.as_list::<i32>().values(), element)],
        (DataType::Map(..), HiveType::Map(key, value)) => {
            vec![(array.as_map().keys(), key), (array.as_map().values(), value)]
        }
        (DataType::Struct(_), HiveType::Struct(members)) => {
            array.as_struct().columns().iter().zip(members.iter().map(|member| &member.ty)).collect()
        }
        (DataType::Union(fields, _), HiveType::Union(variants)) => {
            fields.iter().map(|(tag, _)| array.as_union().child(tag)).zip(variants).collect()
        }
        _ => return change(array, ty),
    };
    let changed = children.into_iter().map(|(child, ty)| map_scalars(child, ty, change));
    Ok(with_children(array, changed.collect::<std::result::Result<_, E>>()?)?)
}

/// The nested `array` around other `children`, which may have other types.
fn with_children(array: &ArrayRef, mut children: Vec<ArrayRef>) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::List(element) => {
            let elements = children.remove(0);
            let offsets = array.as_list::<i32>().offsets().clone();
            Arc::new(ListArray::try_new(holding(element, &elements), offsets, elements, nulls)?)
        }
        DataType::Map(field, sorted) => {
            let map = array.as_map();
            let entries =
                StructArray::try_new(all_holding(map.entries().fields(), &children), children, None)?;
            Arc::new(MapArray::try_new(
                holding(field, &entries),
                map.offsets().clone(),
                entries,
                nulls,
                *sorted,
            )?)
        }
        DataType::Struct(members) => {
            let members = all_holding(members, &children);
            Arc::new(StructArray::try_new_with_length(members, children, nulls, array.len())?)
        }
        DataType::Union(variants, _) => {
            let union = array.as_union();
            let variants =
                variants.iter().zip(&children).map(|((tag, field), child)| (tag, holding(field, child)));
            let variants = variants.collect();
            Arc::new(UnionArray::try_new(
                variants,
                union.type_ids().clone(),
                union.offsets().cloned(),
                children,
            )?)
        }
        other => unreachable!("{other} has no children"),
    })
}

fn holding(field: &FieldRef, values: &dyn Array) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()))
}

fn all_holding(fields: &Fields, values: &[ArrayRef]) -> Fields {
    fields.iter().zip(values).map(|(field, values)| holding(field, values)).collect()
}
