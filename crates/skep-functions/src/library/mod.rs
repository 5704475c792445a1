//! Hive's built-in functions.
//!
//! Each family is a table from names to a closure that checks and casts the arguments and says how to
//! compute the result: with a DataFusion or Spark kernel where that agrees with Hive, or else with one of
//! Skep's own.

pub mod aggregate;
mod choice;
mod collections;
mod conditional;
mod dates;
mod documents;
pub mod generators;
mod json_path;
mod math;
mod ordered;
mod patterns;
mod regex;
mod rounding;
mod strings;
mod text;
pub mod window;

use std::ops::Deref;
use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::logical_expr::{ScalarUDF, cast};
use skep_core::{Form, HiveType};
use skep_hiveql::Position;
use skep_values::{Value, can_cast};

use self::generators::GENERATORS;
use crate::error::suggestion;
use crate::kernel::{Operands, once_per_value};
use crate::recipe::{Recipe, stand_ins};
use crate::{Env, PlanError, Result, Typed, call_once, is_large};

pub(crate) use self::aggregate::{or_empty, packed};
pub use self::ordered::{window_collector, window_function};

const TEXT: HiveType = HiveType::String;
const BYTES: HiveType = HiveType::Binary;
const INT: HiveType = HiveType::Int;
const LONG: HiveType = HiveType::BigInt;
const DOUBLE: HiveType = HiveType::Double;
const BOOLEAN: HiveType = HiveType::Boolean;
const DATE: HiveType = HiveType::Date;
const TIMESTAMP: HiveType = HiveType::Timestamp;

/// A function's names, separated by spaces, and how to bind it. A name that starts with `#` is internal.
type Function = (&'static str, fn(Call<'_>) -> Result<Typed>);

const FAMILIES: &[&[Function]] = &[
    conditional::FUNCTIONS,
    strings::FUNCTIONS,
    math::FUNCTIONS,
    dates::FUNCTIONS,
    collections::FUNCTIONS,
    patterns::FUNCTIONS,
    documents::FUNCTIONS,
];

/// The name of every function, sorted.
pub fn names() -> Vec<&'static str> {
    let scalars = FAMILIES.iter().copied().flatten().flat_map(|(names, _)| names.split(' '));
    let others =
        aggregate::NAMES.split(' ').chain(window::NAMES.split(' ')).chain(GENERATORS.iter().copied());
    let mut names: Vec<_> = scalars.chain(others).filter(|name| !name.starts_with('#')).collect();
    names.sort_unstable();
    names
}

/// A call of the scalar function `name`.
pub fn bind(name: &str, args: Vec<Typed>, env: &Env, at: Position) -> Result<Typed> {
    for (known, bind) in FAMILIES.iter().copied().flatten() {
        if let Some(name) = known.split(' ').find(|known| *known == name) {
            return bind(Call::new(name, args, env, at));
        }
    }
    Err(PlanError::UnknownFunction { name: name.to_owned(), at, hint: suggestion(name, names()) })
}

/// A call being bound.
struct Call<'a> {
    name: &'static str,
    args: Vec<Typed>,
    env: &'a Env,
    at: Position,
    /// For the kernels that it makes.
    recipe: Recipe,
}

impl<'e> Call<'e> {
    fn new(name: &'static str, args: Vec<Typed>, env: &'e Env, at: Position) -> Self {
        Self { name, recipe: Recipe::Function(name.to_owned(), stand_ins(&args)), args, env, at }
    }

    fn wrong<T>(&self, expected: impl Into<String>) -> Result<T> {
        let found = self.args.iter().map(|arg| arg.ty.clone()).collect();
        Err(PlanError::WrongArguments {
            function: self.name.to_owned(),
            at: self.at,
            expected: expected.into(),
            found,
        })
    }

    /// The type of an argument; `void` if there is none.
    fn ty(&self, index: usize) -> HiveType {
        self.args.get(index).map_or(HiveType::Void, |arg| arg.ty.clone())
    }

    /// Casts the arguments to `types`.
    fn takes(self, types: &[HiveType]) -> Result<Self> {
        self.takes_from(types.len(), types)
    }

    /// Casts the arguments to `types`, of which only the first `required` must be given.
    fn takes_from(mut self, required: usize, types: &[HiveType]) -> Result<Self> {
        let counted = (required..=types.len()).contains(&self.args.len());
        if !counted || !self.args.iter().zip(types).all(|(arg, ty)| can_cast(&arg.ty, ty)) {
            let name = |(index, ty): (usize, &HiveType)| {
                if index < required { ty.to_string() } else { format!("[{ty}]") }
            };
            return self
                .wrong(format!("({})", types.iter().enumerate().map(name).collect::<Vec<_>>().join(", ")));
        }
        let args = std::mem::take(&mut self.args).into_iter().zip(types);
        self.args = args.map(|(arg, ty)| arg.cast(ty, self.env, self.at)).collect::<Result<_>>()?;
        Ok(self)
    }

    /// Casts the first arguments to `first`, and one or more others to `rest`.
    fn takes_many(self, first: &[HiveType], rest: HiveType) -> Result<Self> {
        let count = self.args.len().max(first.len() + 1);
        self.takes(&first.iter().cloned().chain(std::iter::repeat(rest)).take(count).collect::<Vec<_>>())
    }

    /// Whether the argument `index` is too large to be copied.
    fn has_large(&self, index: usize) -> bool {
        is_large(&self.args[index].expr)
    }

    /// The same call, with each argument computed once.
    fn once(self) -> Result<Typed> {
        call_once(self.name, self.args, self.env, self.at)
    }

    /// Computes the result from whole arrays.
    fn arrays(
        self,
        ty: HiveType,
        run: impl Fn(&Operands<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        Typed::arrays(self.name, self.recipe, self.args, ty, self.env, run)
    }

    /// As [`arrays`](Self::arrays), for a function that takes longer than looking a value up does. It is computed
    /// once for each distinct value.
    fn costly(
        self,
        ty: HiveType,
        run: impl Fn(&Operands<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        self.arrays(ty, move |a| once_per_value(a.arrays, |arrays| run(&Operands { arrays, ..*a })))
    }

    /// Computes the result value by value. It is `NULL` if any argument is.
    fn rows(
        self,
        ty: HiveType,
        each: impl for<'a> Fn(Args<'a>) -> Value<'a> + Send + Sync + 'static,
    ) -> Result<Typed> {
        self.try_rows(ty, move |args| Ok(each(args)))
    }

    /// As [`rows`](Self::rows), for a function that can fail, saying why.
    fn try_rows(
        self,
        ty: HiveType,
        each: impl for<'a> Fn(Args<'a>) -> std::result::Result<Value<'a>, String> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let function = self.name;
        Typed::rows(self.recipe, self.args, ty, self.env, move |values| {
            match values.iter().any(Value::is_null) {
                true => Ok(Value::Null),
                false => each(Args(values)).map_err(|problem| PlanError::BadArgument { function, problem }),
            }
        })
    }

    /// Computes the result value by value, from nulls too.
    fn rows_with_nulls(
        self,
        ty: HiveType,
        each: impl for<'a> Fn(Args<'a>) -> Value<'a> + Send + Sync + 'static,
    ) -> Result<Typed> {
        Typed::rows(self.recipe, self.args, ty, self.env, move |values| Ok(each(Args(values))))
    }

    /// Computes the result with one of DataFusion's or Spark's functions.
    fn native(self, function: Arc<ScalarUDF>, ty: HiveType) -> Result<Typed> {
        let call = function.call(self.args.into_iter().map(|arg| arg.expr).collect());
        Ok(Typed::new(cast(call, ty.to_arrow(Form::Query)), ty))
    }
}

/// One row's arguments. The accessors expect the types that the call [`takes`](Call::takes), and give
/// zero or empty for `NULL` and for an optional argument that is absent.
#[derive(Clone, Copy)]
struct Args<'a>(&'a [Value<'a>]);

impl<'a> Deref for Args<'a> {
    type Target = &'a [Value<'a>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> Args<'a> {
    fn text(self, index: usize) -> &'a str {
        self.0.get(index).and_then(Value::as_str).unwrap_or_default()
    }

    fn bytes(self, index: usize) -> &'a [u8] {
        match &self.0[index] {
            Value::Bytes(bytes) => bytes,
            _ => self.text(index).as_bytes(),
        }
    }

    fn int(self, index: usize) -> i64 {
        self.int_or(index, 0)
    }

    fn int_or(self, index: usize, absent: i64) -> i64 {
        self.0.get(index).and_then(Value::as_int).unwrap_or(absent)
    }

    fn double(self, index: usize) -> f64 {
        if let Value::Double(value) = self.0[index] { value } else { 0.0 }
    }

    fn elements(self, index: usize) -> &'a [Value<'a>] {
        if let Value::Array(elements) = &self.0[index] { elements } else { &[] }
    }
}

/// The most bytes that a function will make one string of.
const MAX_STRING_BYTES: usize = 1 << 30;

/// Fails if `count` copies of `text` are too long.
fn check_length(text: &str, count: usize) -> std::result::Result<(), String> {
    if text.len().saturating_mul(count) > MAX_STRING_BYTES {
        return Err("the result would be longer than 1 GiB".to_owned());
    }
    Ok(())
}

/// `count` copies of `text`, or why not.
fn repeated(text: &str, count: i64) -> std::result::Result<String, String> {
    let count = usize::try_from(count).unwrap_or(0);
    check_length(text, count)?;
    Ok(text.repeat(count))
}
