//! Reaching into structs, arrays and maps.

use arrow::array::{Array, AsArray, BooleanArray};
use skep_core::HiveType;
use skep_hiveql::Position;
use skep_values::Value;

use crate::error::{invalid, suggestion};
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
    Typed::rows(Recipe::Index, vec![value, key], ty, env, |values| {
        let found = match (&values[0], &values[1]) {
            (Value::Array(elements), Value::Int(position)) => {
                usize::try_from(*position).ok().and_then(|at| elements.get(at))
            }
            (Value::Map(entries), wanted) => {
                entries.iter().find(|(key, _)| key == wanted).map(|(_, value)| value)
            }
            _ => None,
        };
        Ok(found.cloned().unwrap_or_default())
    })
}
