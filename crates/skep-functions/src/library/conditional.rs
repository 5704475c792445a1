//! Functions that choose between values, and those that describe the connection.

use datafusion::functions::core::coalesce;
use datafusion::logical_expr::{Expr, not};
use skep_core::HiveType;
use skep_hiveql::ast::Comparison;
use skep_values::Value;

use super::{BOOLEAN, Call, Function, TEXT};
use crate::operators::coerce::{common_type, comparison_type, unify};
use crate::operators::compare::{choose, compare};
use crate::{PlanError, Result, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    ("if", |f| {
        let [condition, then, otherwise] = &f.args[..] else { return f.wrong("a condition and two values") };
        choose(
            vec![(condition.clone().condition(f.env, f.at)?, then.clone())],
            Some(otherwise.clone()),
            f.env,
            f.at,
        )
    }),
    ("coalesce nvl ifnull", |mut f| {
        if f.args.is_empty() {
            return f.wrong("at least one value");
        }
        let ty;
        (f.args, ty) = unify(f.args, common_type, f.name, f.env, f.at)?;
        Ok(Typed::new(coalesce().call(f.args.into_iter().map(|arg| arg.expr).collect()), ty))
    }),
    ("nvl2", |f| {
        let [value, then, otherwise] = &f.args[..] else { return f.wrong("three values") };
        choose(vec![(value.expr.clone().is_not_null(), then.clone())], Some(otherwise.clone()), f.env, f.at)
    }),
    ("nullif", |f| {
        let [value, unless] = &f.args[..] else { return f.wrong("two values") };
        let null = Typed::literal(Value::Null, value.ty.clone())?;
        choose(
            vec![(comparing(&f, value, Comparison::Equal, unless)?, null)],
            Some(value.clone()),
            f.env,
            f.at,
        )
    }),
    ("between", |f| {
        let [value, low, high] = &f.args[..] else { return f.wrong("a value and two bounds") };
        let above = comparing(&f, value, Comparison::GreaterOrEqual, low)?;
        Ok(Typed::boolean(above.and(comparing(&f, value, Comparison::LessOrEqual, high)?)))
    }),
    ("isnull isnotnull", |f| {
        let [value] = &f.args[..] else { return f.wrong("one value") };
        let is_null = value.expr.clone().is_null();
        Ok(Typed::boolean(if f.name == "isnull" { is_null } else { not(is_null) }))
    }),
    ("greatest least", |mut f| {
        if f.args.len() < 2 {
            return f.wrong("at least two values");
        }
        let (ty, greatest);
        (f.args, ty) = unify(f.args, comparison_type, f.name, f.env, f.at)?;
        greatest = f.name == "greatest";
        f.rows(ty, move |a| {
            a.iter().reduce(|best, next| if (next > best) == greatest { next } else { best }).cloned().into()
        })
    }),
    ("assert_true", |f| {
        let f = f.takes(&[BOOLEAN])?;
        Typed::rows(f.recipe, f.args, HiveType::Void, f.env, |values| match values[0] {
            Value::Boolean(true) => Ok(Value::Null),
            _ => Err(PlanError::BadArgument {
                function: "assert_true",
                problem: "the assertion failed".to_owned(),
            }),
        })
    }),
    ("typeof", |f| {
        let [value] = &f.args[..] else { return f.wrong("one value") };
        Typed::literal(value.ty.to_string().into(), TEXT)
    }),
    ("boolean tinyint smallint int bigint float double string binary date timestamp", |f| {
        let ty = skep_hiveql::parse_type(f.name)?;
        Ok(f.takes(&[ty])?.args.remove(0))
    }),
    ("current_database current_schema", |f| fixed(f.env.database.clone(), f)),
    ("current_user logged_in_user", |f| fixed(f.env.user.clone(), f)),
    // Tools such as dbt read the first number to learn which HiveQL they may send.
    ("version", |f| fixed(concat!("4.1.0 Skep ", env!("CARGO_PKG_VERSION")).to_owned(), f)),
    ("uuid", |f| f.takes(&[])?.native(datafusion::functions::string::uuid(), TEXT)),
];

fn comparing(f: &Call<'_>, left: &Typed, comparison: Comparison, right: &Typed) -> Result<Expr> {
    compare(left.clone(), comparison, right.clone(), f.env, f.at)
}

fn fixed(text: String, f: Call<'_>) -> Result<Typed> {
    f.takes(&[])?;
    Typed::literal(text.into(), TEXT)
}
