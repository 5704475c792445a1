//! Functions of numbers. Outside its domain a function is `NULL`, as in Hive.

use arrow::array::ArrayRef;
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Float64Type, Int32Type, Int64Type};
use datafusion::functions::math;
use datafusion_spark::function::math as spark;
use skep_core::HiveType;
use skep_hiveql::ast::Arithmetic;
use skep_values::{Value, decimal};

use super::rounding::{Rounding, round, whole};
use super::{Args, Call, DOUBLE, Function, INT, LONG, TEXT};
use crate::kernel::Operands;
use crate::operators::arithmetic::{arithmetic, negate};
use crate::operators::coerce::common_type;
use crate::{Result, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    ("round", |f| round(f, Rounding::HalfUp)),
    ("bround", |f| round(f, Rounding::HalfEven)),
    ("floor", |f| whole(f, Rounding::Floor)),
    ("ceil ceiling", |f| whole(f, Rounding::Ceiling)),
    ("abs", |f| {
        let ty = match f.ty(0) {
            HiveType::TinyInt | HiveType::SmallInt => INT,
            exact @ (INT | LONG | HiveType::Decimal(..)) => exact,
            _ => DOUBLE,
        };
        f.takes(std::slice::from_ref(&ty))?.arrays(ty, |a| match a.types[0] {
            INT => each::<Int32Type>(a, |value| Some(value.wrapping_abs())),
            LONG => each::<Int64Type>(a, |value| Some(value.wrapping_abs())),
            DOUBLE => each::<Float64Type>(a, |value| Some(value.abs())),
            _ => each::<Decimal128Type>(a, |digits| Some(digits.wrapping_abs())),
        })
    }),
    ("sign", |f| {
        let ty = if let HiveType::Decimal(..) = f.ty(0) { INT } else { DOUBLE };
        let (env, at) = (f.env, f.at);
        unary(f, |x| Some(if x == 0.0 { 0.0 } else { x.signum() }))?.cast(&ty, env, at)
    }),
    ("positive", |f| if f.args.len() == 1 { Ok(f.args[0].clone()) } else { f.wrong("one number") }),
    ("negative", |f| {
        if f.args.len() == 1 { negate(f.args[0].clone(), f.env, f.at) } else { f.wrong("one number") }
    }),
    ("mod", |f| {
        let [value, divisor] = &f.args[..] else { return f.wrong("two numbers") };
        arithmetic(value.clone(), Arithmetic::Remainder, divisor.clone(), f.env, f.at)
    }),
    ("pmod", positive_remainder),
    ("sqrt", |f| unary(f, |x| (x >= 0.0).then(|| x.sqrt()))),
    ("cbrt", |f| unary(f, |x| Some(x.cbrt()))),
    ("exp", |f| unary(f, |x| Some(x.exp()))),
    ("ln", |f| unary(f, |x| (x > 0.0).then(|| x.ln()))),
    ("log10", |f| unary(f, |x| (x > 0.0).then(|| x.log10()))),
    ("log2", |f| unary(f, |x| (x > 0.0).then(|| x.ln() / std::f64::consts::LN_2))),
    ("log", |f| match f.args.len() {
        1 => unary(f, |x| (x > 0.0).then(|| x.ln())),
        _ => binary(f, |base, x| (base > 1.0 && x > 0.0).then(|| x.ln() / base.ln())),
    }),
    ("pow power", |f| binary(f, |base, exponent| Some(base.powf(exponent)))),
    ("sin", |f| unary(f, |x| Some(x.sin()))),
    ("cos", |f| unary(f, |x| Some(x.cos()))),
    ("tan", |f| unary(f, |x| Some(x.tan()))),
    ("asin", |f| unary(f, |x| (x.abs() <= 1.0).then(|| x.asin()))),
    ("acos", |f| unary(f, |x| (x.abs() <= 1.0).then(|| x.acos()))),
    ("atan", |f| unary(f, |x| Some(x.atan()))),
    ("sinh", |f| unary(f, |x| Some(x.sinh()))),
    ("cosh", |f| unary(f, |x| Some(x.cosh()))),
    ("tanh", |f| unary(f, |x| Some(x.tanh()))),
    ("degrees", |f| unary(f, |x| Some(x.to_degrees()))),
    ("radians", |f| unary(f, |x| Some(x.to_radians()))),
    ("pi", |f| f.takes(&[])?.rows(DOUBLE, |_| std::f64::consts::PI.into())),
    ("e", |f| f.takes(&[])?.rows(DOUBLE, |_| std::f64::consts::E.into())),
    ("rand", |f| {
        if f.args.is_empty() {
            f.native(math::random(), DOUBLE)
        } else {
            f.wrong("no seed, since rows come in no fixed order")
        }
    }),
    ("factorial", |f| f.takes(&[INT])?.native(spark::factorial(), LONG)),
    ("bin", |f| f.takes(&[LONG])?.native(spark::bin(), TEXT)),
    ("conv", |f| f.takes(&[TEXT, INT, INT])?.rows(TEXT, |a| convert_base(a).into())),
    ("shiftleft", |f| shift(f, i32::wrapping_shl, i64::wrapping_shl)),
    ("shiftright", |f| shift(f, i32::wrapping_shr, i64::wrapping_shr)),
    ("shiftrightunsigned", |f| {
        shift(f, |x, by| (x as u32).wrapping_shr(by) as i32, |x, by| (x as u64).wrapping_shr(by) as i64)
    }),
    ("width_bucket", |f| {
        f.takes(&[DOUBLE, DOUBLE, DOUBLE, INT])?.try_rows(INT, |a| {
            let (share, buckets) = ((a.double(0) - a.double(1)) / (a.double(2) - a.double(1)), a.int(3));
            if buckets <= 0 || a.double(1) == a.double(2) {
                return Err("it needs a positive number of buckets and two different bounds".to_owned());
            }
            Ok((((share * buckets as f64).floor() + 1.0) as i64).clamp(0, buckets + 1).into())
        })
    }),
    ("format_number", |f| {
        let ty = Some(f.ty(0)).filter(|ty| decimal::shape(ty).is_some()).unwrap_or(DOUBLE);
        if f.ty(1).is_text() {
            f.wrong("a number and how many decimals to show")
        } else {
            f.takes(&[ty, INT])?.try_rows(TEXT, format_number)
        }
    }),
];

/// A function whose result has the type of its one argument.
fn each<T: ArrowPrimitiveType>(
    a: &Operands<'_>,
    apply: impl Fn(T::Native) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let values = a.numbers::<T>(0);
    a.to_numbers::<T>(|row| apply(values.at(row)))
}

fn unary(f: Call<'_>, apply: impl Fn(f64) -> Option<f64> + Send + Sync + 'static) -> Result<Typed> {
    f.takes(&[DOUBLE])?.arrays(DOUBLE, move |a| each::<Float64Type>(a, &apply))
}

fn binary(f: Call<'_>, apply: fn(f64, f64) -> Option<f64>) -> Result<Typed> {
    f.takes(&[DOUBLE, DOUBLE])?.arrays(DOUBLE, move |a| {
        let left = a.doubles(0);
        let right = a.doubles(1);
        a.to_numbers::<Float64Type>(|row| apply(left.at(row), right.at(row)))
    })
}

/// The remainder that has the divisor's sign.
fn positive_remainder(f: Call<'_>) -> Result<Typed> {
    let [value, divisor] = &f.args[..] else { return f.wrong("two numbers") };
    let Call { env, at, .. } = f;
    if let Some(ty) = common_type(&value.ty, &divisor.ty).filter(HiveType::is_integer) {
        let remainder = f.takes(&[LONG, LONG])?.arrays(LONG, |a| {
            let values = a.longs(0);
            let divisors = a.longs(1);
            a.to_numbers::<Int64Type>(|row| {
                let divisor = Some(divisors.at(row)).filter(|divisor| *divisor != 0)?;
                let remainder = values.at(row).wrapping_rem(divisor);
                let has_other_sign = remainder != 0 && (remainder < 0) != (divisor < 0);
                Some(remainder + if has_other_sign { divisor } else { 0 })
            })
        });
        return remainder?.cast(&ty, env, at);
    } else if f.has_large(1) {
        return f.once();
    }
    let apply = |value, operator| arithmetic(value, operator, divisor.clone(), env, at);
    let remainder = apply(value.clone(), Arithmetic::Remainder)?;
    let ty = remainder.ty.clone();
    apply(apply(remainder, Arithmetic::Add)?, Arithmetic::Remainder)?.cast(&ty, env, at)
}

fn shift(f: Call<'_>, narrow: fn(i32, u32) -> i32, wide: fn(i64, u32) -> i64) -> Result<Typed> {
    match f.ty(0) {
        LONG => f.takes(&[LONG, INT])?.rows(LONG, move |a| wide(a.int(0), a.int(1) as u32).into()),
        _ => f.takes(&[INT, INT])?.rows(INT, move |a| narrow(a.int(0) as i32, a.int(1) as u32).into()),
    }
}

/// Reads digits up to the first that is not one. The number is unsigned unless the new base is negative.
fn convert_base(a: Args<'_>) -> Option<String> {
    let base = |value: i64| u32::try_from(value).ok().filter(|base| (2..=36).contains(base));
    let (from, to, text) = (base(a.int(1))?, base(a.int(2).abs())?, a.text(0).trim());
    let digits = text.trim_start_matches('-').chars().map_while(|c| c.to_digit(from));
    let magnitude =
        digits.fold(0u64, |value, digit| value.saturating_mul(from.into()).saturating_add(digit.into()));
    let value = if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude };
    let negative = a.int(2) < 0 && (value as i64) < 0;
    let quotients =
        std::iter::successors(Some(if negative { value.wrapping_neg() } else { value }), |rest| {
            Some(rest / u64::from(to)).filter(|rest| *rest > 0)
        });
    let mut spelled: Vec<char> =
        quotients.filter_map(|rest| char::from_digit((rest % u64::from(to)) as u32, to)).collect();
    spelled.extend(negative.then_some('-'));
    Some(spelled.iter().rev().collect::<String>().to_uppercase())
}

fn format_number(a: Args<'_>) -> std::result::Result<Value<'_>, String> {
    let places = u8::try_from(a.int(1))
        .ok()
        .filter(|places| *places <= 38)
        .ok_or("the number of decimals must be from 0 to 38")?;
    let exact = |digits, scale| {
        Rounding::HalfEven.decimal(digits, scale, places.into()).map(|digits| decimal::text(digits, places))
    };
    let plain = match a[0] {
        Value::Int(value) => exact(value.into(), 0),
        Value::Decimal(digits, scale) => exact(digits, scale),
        _ => Some(format!("{:.*}", usize::from(places), a.double(0))),
    };
    let grouped = plain.map(|mut text| {
        let (first, point) = (usize::from(text.starts_with('-')), text.find('.').unwrap_or(text.len()));
        (first + 1..point).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
        text
    });
    Ok(grouped.into())
}
