//! Reaching into structs, arrays and maps.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::datatypes::UInt32Type;
use skep_core::HiveType;
use skep_hiveql::Position;
use skep_values::arrays::numbers;
use skep_values::{Column, Value};

use crate::error::{invalid, suggestion};
use crate::kernel::{Operands, Rows};
use crate::recipe::Recipe;
use crate::{Env, Result, Typed};

/// `value.name`. On an array of structs it gives the array of that member.
pub fn member(value: Typed, name: &str, env: &Env, at: Position) -> Result<Typed> {
    let (fields, in_array) = match &value.ty {
        HiveType::Struct(fields) => (fields, false),
        HiveType::Array(element) if let HiveType::Struct(fields) = &**element => (fields, true),
        ty => return invalid(at, format!("a value of type {ty} has no member {name}")),
    };
    let Some(index) = fields.iter().position(|field| field.name == name) else {
        let hint = suggestion(name, fields.iter().map(|field| field.name.as_str()));
        return invalid(at, format!("{} has no member {name}{hint}", value.ty));
    };
    let (recipe, ty) = (Recipe::Member(name.to_owned()), fields[index].ty.clone());
    if in_array {
        return Typed::rows(recipe, vec![value], HiveType::Array(ty.into()), env, move |values| {
            let Value::Array(elements) = &values[0] else { return Ok(Value::Null) };
            let members = elements.iter().map(|element| match element {
                Value::Struct(members) => members[index].clone(),
                _ => Value::Null,
            });
            Ok(Value::Array(members.collect()))
        });
    }
    Typed::kernel(recipe, vec![value], ty, env, move |arrays| {
        let (parent, child) = (&arrays[0], arrays[0].as_struct().column(index));
        Ok(match parent.nulls() {
            Some(nulls) if child.data_type() != &arrow::datatypes::DataType::Null => {
                arrow::compute::nullif(child, &BooleanArray::from(!nulls.inner()))?
            }
            _ => child.clone(),
        })
    })
}

/// `array[position]`, counting from 0, or `map[key]`. What is not there is `NULL`.
pub fn index(value: Typed, key: Typed, env: &Env, at: Position) -> Result<Typed> {
    let (key_type, ty) = match &value.ty {
        HiveType::Array(element) if key.ty.is_integer() || key.ty == HiveType::Void => {
            (HiveType::BigInt, element)
        }
        HiveType::Map(key, element) => ((**key).clone(), element),
        ty => return invalid(at, format!("a value of type {ty} cannot be indexed by {}", key.ty)),
    };
    let (ty, key) = ((**ty).clone(), key.cast(&key_type, env, at)?);
    Typed::arrays("an index", Recipe::Index, vec![value, key], ty, env, |a| match &a.types[0] {
        HiveType::Map(key_type, _) => value_of_key(a, key_type),
        _ => element_at(a),
    })
}

/// Where the elements of `row` are, in an array of arrays or of maps.
#[inline]
pub(crate) fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn element_at(a: &Operands<'_>) -> Result<ArrayRef> {
    let lists = a.arrays[0].as_list::<i32>();
    let rows = Rows::of(lists);
    let positions = a.longs(1);
    pick(a, lists.values(), |row| {
        span(lists.value_offsets(), rows.place(row)).nth(usize::try_from(positions.at(row)).ok()?)
    })
}

fn value_of_key(a: &Operands<'_>, key_type: &HiveType) -> Result<ArrayRef> {
    let maps = a.arrays[0].as_map();
    let rows = Rows::of(maps);
    let entries = |row| span(maps.value_offsets(), rows.place(row));
    if let Some(keys) = maps.keys().as_string_view_opt() {
        let wanted = a.texts(1);
        return pick(a, maps.values(), |row| entries(row).find(|entry| keys.value(*entry) == wanted.at(row)));
    }
    let keys = Column::new(maps.keys(), key_type);
    let wanted = a.values(1);
    pick(a, maps.values(), |row| {
        let wanted = wanted.at(row);
        entries(row).find(|entry| keys.at(*entry) == wanted)
    })
}

/// For each row, the one of `values` that `find` gives the place of.
fn pick(a: &Operands<'_>, values: &dyn Array, find: impl Fn(usize) -> Option<usize>) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_null_array(a.carrier, a.rows()));
    }
    let places = numbers::<UInt32Type>(a.rows(), a.nulls().as_ref(), |row| Some(find(row)? as u32));
    Ok(arrow::compute::take(values, &places, None)?)
}
