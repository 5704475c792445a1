//! Functions that build or take apart arrays, maps, structs and unions.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray, StructArray};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use skep_core::{Field, Form, HiveType};
use skep_values::{Column, Style, Value};

use super::{Args, BOOLEAN, Call, Function, INT, TEXT};
use crate::kernel::{Operands, Rows, row_count};
use crate::once::spread;
use crate::operators::coerce::{common_type, unified_type};
use crate::operators::nested::span;
use crate::{Result, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    ("array", |f| {
        let element = shared_type(&f, f.args.iter())?;
        let types = vec![element.clone(); f.args.len()];
        f.takes(&types)?.arrays(HiveType::Array(element.into()), array_of)
    }),
    ("map", |f| {
        let (key, value) =
            (shared_type(&f, f.args.iter().step_by(2))?, shared_type(&f, f.args.iter().skip(1).step_by(2))?);
        if key.is_nested() || f.args.len() % 2 == 1 {
            return f.wrong("pairs of a primitive key and a value");
        }
        let types: Vec<_> = [key.clone(), value.clone()].into_iter().cycle().take(f.args.len()).collect();
        f.takes(&types)?.rows_with_nulls(HiveType::Map(key.into(), value.into()), |a| {
            map_of(a.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())))
        })
    }),
    ("struct", |f| {
        let members =
            f.args.iter().enumerate().map(|(index, arg)| (format!("col{}", index + 1), arg.clone()));
        struct_of(&f, members.collect())
    }),
    ("named_struct", |f| {
        let member = |pair: &[Typed]| {
            Some((pair[0].constant(|name| name.as_str().map(str::to_lowercase))?, pair.get(1)?.clone()))
        };
        struct_of(&f, f.args.chunks(2).map(member).collect::<Option<_>>().unwrap_or_default())
    }),
    ("create_union", |f| {
        let variants: Vec<_> = f.args.iter().skip(1).map(|arg| arg.ty.clone()).collect();
        if !f.ty(0).is_integer() || !(1..=128).contains(&variants.len()) {
            return f.wrong("a tag and a value for each variant");
        }
        f.rows_with_nulls(HiveType::Union(variants), |a| {
            let tag = a[0].as_int().and_then(|tag| i8::try_from(tag).ok()).filter(|tag| *tag >= 0);
            tag.and_then(|tag| Some(Value::Union(tag, Box::new(a.get(tag as usize + 1)?.clone())))).into()
        })
    }),
    ("size", |f| match (f.ty(0), f.args.len()) {
        (HiveType::Array(_) | HiveType::Map(..) | HiveType::Void, 1) => {
            f.arrays(INT, |a| Ok(size(&a.arrays[0])))
        }
        _ => f.wrong("an array or a map"),
    }),
    ("map_keys map_values", |f| {
        let (HiveType::Map(key, value), 1, keys) = (f.ty(0), f.args.len(), f.name == "map_keys") else {
            return f.wrong("a map");
        };
        f.rows(HiveType::Array(if keys { key } else { value }), move |a| match &a[0] {
            Value::Map(entries) => Value::Array(
                entries.iter().map(|(key, value)| if keys { key } else { value }.clone()).collect(),
            ),
            _ => Value::Null,
        })
    }),
    ("array_contains", |f| with_element(f)?.arrays(BOOLEAN, |a| Ok(contains(a)))),
    ("array_position", |f| {
        with_element(f)?
            .rows(INT, |a| a.elements(0).iter().position(|e| *e == a[1]).map_or(0, |at| at as i64 + 1).into())
    }),
    ("array_remove", |f| {
        reshape(with_element(f)?, |a| a.elements(0).iter().filter(|e| **e != a[1]).cloned().collect())
    }),
    ("array_append", |f| reshape(with_element(f)?, |a| [a.elements(0), &a[1..]].concat())),
    ("sort_array", |f| reshape(arrays(f, 1)?, |a| sorted(a.elements(0)))),
    ("array_distinct", |f| reshape(arrays(f, 1)?, |a| distinct(a.elements(0).iter()))),
    ("array_union", |f| reshape(arrays(f, 2)?, |a| distinct(a.elements(0).iter().chain(a.elements(1))))),
    ("array_intersect", |f| {
        reshape(arrays(f, 2)?, |a| distinct(a.elements(0).iter().filter(|e| a.elements(1).contains(e))))
    }),
    ("array_except", |f| {
        reshape(arrays(f, 2)?, |a| distinct(a.elements(0).iter().filter(|e| !a.elements(1).contains(e))))
    }),
    ("array_slice", |f| {
        let array = HiveType::Array(element_type(&f)?.into());
        reshape(f.takes(&[array, INT, INT])?, |a| {
            a.elements(0).iter().skip(a.int(1) as usize).take(a.int(2).max(0) as usize).cloned().collect()
        })
    }),
    ("array_min array_max", |f| {
        let (element, least) = (element_type(&f)?, f.name == "array_min");
        arrays(f, 1)?.rows(element, move |a| {
            let mut known = sorted(a.elements(0)).into_iter().filter(|element| !element.is_null());
            if least { known.next() } else { known.next_back() }.into()
        })
    }),
    ("array_join", |f| {
        let (element, zone) = (element_type(&f)?, f.env.zone);
        f.takes_from(2, &[HiveType::Array(element.clone().into()), TEXT, TEXT])?.rows(TEXT, move |a| {
            let text = |value: &Value<'_>| {
                if value.is_null() {
                    a.get(2).map(|_| a.text(2).to_owned())
                } else {
                    Some(value.to_text(&element, Style::Hive, zone))
                }
            };
            a.elements(0).iter().filter_map(text).collect::<Vec<_>>().join(a.text(1)).into()
        })
    }),
];

/// As in Hive, a collection of nothing but nulls holds strings.
fn shared_type<'a>(f: &Call<'_>, args: impl Iterator<Item = &'a Typed>) -> Result<HiveType> {
    let ty = unified_type(args.map(|arg| &arg.ty), common_type, f.name, f.at)?;
    Ok(if ty == HiveType::Void { TEXT } else { ty })
}

/// A later value for a key replaces an earlier one, in its place.
fn map_of<'a>(pairs: impl Iterator<Item = (Value<'a>, Value<'a>)>) -> Value<'a> {
    let mut entries: Vec<(Value<'a>, Value<'a>)> = Vec::new();
    for (key, value) in pairs {
        match entries.iter_mut().find(|(known, _)| *known == key) {
            Some(entry) => entry.1 = value,
            None => entries.push((key, value)),
        }
    }
    Value::Map(entries)
}

fn struct_of(f: &Call<'_>, members: Vec<(String, Typed)>) -> Result<Typed> {
    let ty =
        HiveType::Struct(members.iter().map(|(name, value)| Field::new(name, value.ty.clone())).collect());
    let (DataType::Struct(fields), false) = (ty.to_arrow(Form::Query), members.is_empty()) else {
        return f.wrong(if f.name == "struct" {
            "at least one value"
        } else {
            "pairs of a constant name and a value"
        });
    };
    let values = members.into_iter().map(|(_, value)| value).collect();
    Typed::kernel(f.recipe.clone(), values, ty, f.env, move |arrays| {
        let columns = arrays.iter().map(|array| spread(array, row_count(arrays))).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
    })
}

fn array_of(a: &Operands<'_>) -> Result<ArrayRef> {
    let DataType::List(field) = a.carrier else { unreachable!("array gives an array") };
    let elements = match a.arrays {
        [] => arrow::array::new_empty_array(field.data_type()),
        [only] => only.clone(),
        arrays => {
            let sources = Vec::from_iter(arrays.iter().map(|array| array.as_ref()));
            let places = Vec::from_iter(arrays.iter().map(|array| Rows::of(array)));
            let of_row = |row| places.iter().enumerate().map(move |(source, rows)| (source, rows.place(row)));
            arrow::compute::interleave(&sources, &Vec::from_iter((0..a.rows()).flat_map(of_row)))?
        }
    };
    let offsets = OffsetBuffer::from_repeated_length(a.arrays.len(), a.rows());
    Ok(Arc::new(ListArray::try_new(field.clone(), offsets, elements, None)?))
}

/// As in Hive, the size of `NULL` is -1.
fn size(collections: &dyn Array) -> ArrayRef {
    let offsets = match collections.data_type() {
        DataType::List(_) => collections.as_list::<i32>().value_offsets(),
        DataType::Map(..) => collections.as_map().value_offsets(),
        _ => return Arc::new(Int32Array::from_value(-1, collections.len())),
    };
    let mut sizes = Vec::from_iter(offsets.windows(2).map(|ends| ends[1] - ends[0]));
    if let Some(nulls) = collections.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| sizes[row] = -1);
    }
    Arc::new(Int32Array::from(sizes))
}

/// It is false, and not `NULL`, of a null array or a null value.
fn contains(a: &Operands<'_>) -> ArrayRef {
    let lists = a.arrays[0].as_list::<i32>();
    let rows = Rows::of(lists);
    let elements = Column::new(lists.values(), &a.types[1]);
    let wanted = a.values(1);
    let found = BooleanBuffer::collect_bool(a.rows(), |row| {
        let wanted = wanted.at(row);
        let mut own = span(lists.value_offsets(), rows.place(row));
        !wanted.is_null()
            && lists.is_valid(rows.place(row))
            && own.any(|element| elements.at(element) == wanted)
    });
    Arc::new(BooleanArray::from(found))
}

fn element_type(f: &Call<'_>) -> Result<HiveType> {
    if let HiveType::Array(element) = f.ty(0) { Ok(*element) } else { f.wrong("an array first") }
}

/// Checks for an array and a value that could be in it.
fn with_element(f: Call<'_>) -> Result<Call<'_>> {
    let element = unified_type([&element_type(&f)?, &f.ty(1)], common_type, f.name, f.at)?;
    f.takes(&[HiveType::Array(element.clone().into()), element])
}

/// Checks for `count` arrays of one type.
fn arrays(f: Call<'_>, count: usize) -> Result<Call<'_>> {
    element_type(&f)?;
    let ty = shared_type(&f, f.args.iter())?;
    f.takes(&vec![ty; count])
}

/// An array of the first argument's type.
fn reshape(f: Call<'_>, elements: for<'a> fn(Args<'a>) -> Vec<Value<'a>>) -> Result<Typed> {
    let ty = f.ty(0);
    f.rows(ty, move |a| Value::Array(elements(a)))
}

/// Nulls first. NaN, which does not equal itself, last.
fn sorted<'a>(elements: &[Value<'a>]) -> Vec<Value<'a>> {
    let (mut ordered, unordered): (Vec<_>, Vec<_>) =
        elements.iter().cloned().partition(|value| value.partial_cmp(value).is_some());
    ordered.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    [ordered, unordered].concat()
}

fn distinct<'a>(elements: impl Iterator<Item = &'a Value<'a>>) -> Vec<Value<'a>> {
    let mut seen = Vec::new();
    for element in elements {
        if !seen.contains(element) {
            seen.push(element.clone());
        }
    }
    seen
}
