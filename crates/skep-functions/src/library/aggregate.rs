//! Aggregates, over a group or over a window.

use std::sync::Arc;

use arrow::array::BinaryArray;
use arrow::row::{RowConverter, SortField};
use datafusion::functions_aggregate as native;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{AggregateUDF, Expr, lit};
use skep_core::{Field, HiveType};
use skep_hiveql::Position;
use skep_values::Value;
use skep_values::decimal::Operation;

use super::window::Over;
use super::{BOOLEAN, Call, DOUBLE, LONG};
use crate::operators::arithmetic::{as_decimal, exact};
use crate::operators::compare::case;
use crate::recipe::Recipe;
use crate::{Env, Result, Typed};

pub(super) const NAMES: &str = "approx_distinct avg collect_list collect_set corr count covar_pop covar_samp grouping \
    max min percentile percentile_approx percentile_cont regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope \
    regr_sxx regr_sxy regr_syy std stddev stddev_pop stddev_samp sum var_pop var_samp variance";

/// The clauses of an aggregate's call.
pub struct Modifiers {
    /// Whether equal values count once.
    pub distinct: bool,
    /// The condition of `FILTER`.
    pub filter: Option<Expr>,
    /// Its window, if it has one.
    pub over: Option<Over>,
}

impl Modifiers {
    fn apply(&self, function: Arc<AggregateUDF>, args: Vec<Expr>, ty: HiveType) -> Typed {
        let filter = self.filter.clone().map(Box::new);
        let collects = function.name() == "array_agg";
        let nulls = collects.then_some(NullTreatment::IgnoreNulls);
        let expr = match &self.over {
            Some(over) => {
                let function = if collects { super::window_collector() } else { function };
                over.apply(function.into(), args, self.distinct, filter, nulls)
            }
            None => Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                args,
                self.distinct,
                filter,
                Vec::new(),
                nulls,
            )),
        };
        Typed::new(expr, ty)
    }

    fn of(&self, function: Arc<AggregateUDF>, f: Call<'_>, ty: HiveType) -> Typed {
        self.apply(function, f.args.into_iter().map(|arg| arg.expr).collect(), ty)
    }
}

/// The aggregate called `name`, if there is one.
pub fn find(name: &str) -> Option<&'static str> {
    NAMES.split(' ').find(|known| *known == name)
}

/// A call of the aggregate that [`find`] gave.
pub fn bind(
    name: &'static str,
    args: Vec<Typed>,
    modifiers: &Modifiers,
    env: &Env,
    at: Position,
) -> Result<Typed> {
    bind_call(Call::new(name, args, env, at), modifiers)
}

fn bind_call(f: Call<'_>, modifiers: &Modifiers) -> Result<Typed> {
    use native::{correlation, covariance, regr, stddev, variance};
    let (env, at, ty) = (f.env, f.at, f.ty(0));
    let own = std::slice::from_ref(&ty);
    let statistic =
        |f: Call<'_>, function, count| Ok(modifiers.of(function, f.takes(&vec![DOUBLE; count])?, DOUBLE));
    let sum = |f: Call<'_>, precision: u8, scale| {
        Ok(modifiers.of(
            native::sum::sum_udaf(),
            f.takes(own)?,
            HiveType::Decimal((precision + 10).min(38), scale),
        ))
    };
    match (f.name, &ty) {
        ("count", _) => count(f, modifiers),
        ("sum", HiveType::Decimal(precision, scale)) => sum(f, *precision, *scale),
        ("sum", ty) if ty.is_integer() => Ok(modifiers.of(native::sum::sum_udaf(), f.takes(&[LONG])?, LONG)),
        ("sum", _) => statistic(f, native::sum::sum_udaf(), 1),
        // DataFusion's average of decimals rounds down.
        ("avg", HiveType::Decimal(precision, scale)) => {
            let rows = as_decimal(
                modifiers.apply(native::count::count_udaf(), vec![f.args[0].expr.clone()], LONG),
                env,
                at,
            )?;
            let more = 4.min(38 - precision);
            exact(
                sum(f, *precision, *scale)?,
                Operation::Divide,
                rows,
                Some((precision + more, scale + more)),
                env,
            )
        }
        ("avg", _) => statistic(f, native::average::avg_udaf(), 1),
        ("min" | "max", HiveType::Void) => {
            bind_call(f.takes(&[BOOLEAN])?, modifiers)?.cast(&BOOLEAN, env, at)
        }
        ("min", _) => Ok(modifiers.of(native::min_max::min_udaf(), f.takes(own)?, ty)),
        ("max", _) => Ok(modifiers.of(native::min_max::max_udaf(), f.takes(own)?, ty)),
        ("std" | "stddev" | "stddev_pop", _) => statistic(f, stddev::stddev_pop_udaf(), 1),
        ("stddev_samp", _) => statistic(f, stddev::stddev_udaf(), 1),
        ("variance" | "var_pop", _) => statistic(f, variance::var_pop_udaf(), 1),
        ("var_samp", _) => statistic(f, variance::var_samp_udaf(), 1),
        ("covar_pop", _) => statistic(f, covariance::covar_pop_udaf(), 2),
        ("covar_samp", _) => statistic(f, covariance::covar_samp_udaf(), 2),
        ("corr", _) => statistic(f, correlation::corr_udaf(), 2),
        ("regr_avgx", _) => statistic(f, regr::regr_avgx_udaf(), 2),
        ("regr_avgy", _) => statistic(f, regr::regr_avgy_udaf(), 2),
        ("regr_intercept", _) => statistic(f, regr::regr_intercept_udaf(), 2),
        ("regr_r2", _) => statistic(f, regr::regr_r2_udaf(), 2),
        ("regr_slope", _) => statistic(f, regr::regr_slope_udaf(), 2),
        ("regr_sxx", _) => statistic(f, regr::regr_sxx_udaf(), 2),
        ("regr_sxy", _) => statistic(f, regr::regr_sxy_udaf(), 2),
        ("regr_syy", _) => statistic(f, regr::regr_syy_udaf(), 2),
        ("regr_count", _) => count(f.takes(&[DOUBLE, DOUBLE])?, modifiers),
        // An exact count is as good an estimate as any.
        ("approx_distinct", _) => count(
            f.takes(own)?,
            &Modifiers { distinct: true, filter: modifiers.filter.clone(), over: modifiers.over.clone() },
        ),
        ("collect_list" | "collect_set", _) => {
            let distinct = Modifiers {
                distinct: modifiers.distinct || f.name == "collect_set",
                filter: modifiers.filter.clone(),
                over: modifiers.over.clone(),
            };
            let array = HiveType::Array(ty.clone().into());
            or_empty(distinct.of(native::array_agg::array_agg_udaf(), f.takes(own)?, array), env)
        }
        _ => percentile(f, modifiers),
    }
}

/// `array`, or an empty one where it is `NULL`.
pub(crate) fn or_empty(array: Typed, env: &Env) -> Result<Typed> {
    let ty = array.ty.clone();
    Typed::rows(Recipe::OrEmpty, vec![array], ty, env, |values| {
        Ok(if values[0].is_null() { Value::Array(Vec::new()) } else { values[0].clone() })
    })
}

/// Counts the rows where no argument is null.
fn count(mut f: Call<'_>, modifiers: &Modifiers) -> Result<Typed> {
    let counted = match f.args.len() {
        0 if modifiers.distinct => return f.wrong("a value after DISTINCT"),
        0 => Typed::new(lit(1i64), LONG),
        1 => f.args.remove(0),
        _ => {
            let known = f
                .args
                .iter()
                .map(|arg| arg.expr.clone().is_not_null())
                .reduce(Expr::and)
                .expect("there are arguments");
            let field = |(place, arg): (usize, Typed)| (arg.expr, Field::new(format!("c{place}"), arg.ty));
            let (values, fields): (_, Vec<_>) = f.args.into_iter().enumerate().map(field).unzip();
            let row = datafusion::functions::core::r#struct().call(values);
            Typed::new(case(vec![(known, row)], None), HiveType::Struct(fields))
        }
    };
    let counted =
        if modifiers.distinct && counted.ty.is_nested() { packed(counted, f.env)? } else { counted };
    Ok(modifiers.apply(native::count::count_udaf(), vec![counted.expr], LONG))
}

/// Bytes that are equal when the values are. DataFusion counts distinct bytes far faster than nested values.
pub(crate) fn packed(value: Typed, env: &Env) -> Result<Typed> {
    Typed::kernel(Recipe::Packed, vec![value], HiveType::Binary, env, |arrays| {
        let converter = RowConverter::new(vec![SortField::new(arrays[0].data_type().clone())])?;
        let (offsets, bytes, _) = converter.convert_columns(arrays)?.try_into_binary()?.into_parts();
        Ok(Arc::new(BinaryArray::new(offsets, bytes, arrays[0].logical_nulls())))
    })
}

/// Exact and interpolated. The third argument of `percentile_approx` is only a hint of accuracy.
fn percentile(mut f: Call<'_>, modifiers: &Modifiers) -> Result<Typed> {
    let shares = if let HiveType::Array(_) = f.ty(1) { HiveType::Array(DOUBLE.into()) } else { DOUBLE };
    f = f.takes_from(2, &[DOUBLE, shares.clone(), LONG])?;
    let as_share =
        |value: &Value<'_>| if let Value::Double(share @ 0.0..=1.0) = value { Some(*share) } else { None };
    let Some(wanted) = f.args[1].constant(|value| match &value {
        Value::Array(many) => many.iter().map(as_share).collect::<Option<Vec<_>>>(),
        one => Some(vec![as_share(one)?]),
    }) else {
        return f.wrong("a value and constant shares from 0 to 1");
    };
    let one = |share: f64| {
        modifiers.apply(
            native::percentile_cont::percentile_cont_udaf(),
            vec![f.args[0].expr.clone(), lit(share)],
            DOUBLE,
        )
    };
    let mut results: Vec<Typed> = wanted.into_iter().map(one).collect();
    if shares == DOUBLE {
        return Ok(results.remove(0));
    }
    super::bind("array", results, f.env, f.at)
}
