//! The rule that a subquery used as a value gives at most one row.

use skep_values::Value;

use crate::recipe::Recipe;
use crate::{Env, PlanError, Result, Typed};

/// `value`, unless the subquery that gave it had several `rows`.
pub fn only_row(value: Typed, rows: Typed, env: &Env) -> Result<Typed> {
    let ty = value.ty.clone();
    Typed::rows(Recipe::OnlyRow, vec![value, rows], ty, env, |values| match values[1] {
        Value::Int(2..) => Err(PlanError::SubqueryRows),
        _ => Ok(values[0].clone()),
    })
}
