//! Functions of numbers. Outside its domain a function is `NULL`, as in Hive.

use datafusion::functions::math;
use datafusion_spark::function::math as spark;
use skep_core::HiveType;
use skep_hiveql::ast::Arithmetic;
use skep_values::{Value, decimal, parse};

use super::{Args, Call, DOUBLE, Function, INT, LONG, TEXT};
use crate::operators::arithmetic::{arithmetic, negate};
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
        f.takes(std::slice::from_ref(&ty))?.rows(ty, |a| match a[0] {
            Value::Int(value) => value.wrapping_abs().into(),
            Value::Decimal(digits, scale) => Value::Decimal(digits.abs(), scale),
            _ => a.double(0).abs().into(),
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
    ("mod pmod", |f| {
        let [value, divisor] = &f.args[..] else { return f.wrong("two numbers") };
        let apply = |value, operator| arithmetic(value, operator, divisor.clone(), f.env, f.at);
        let remainder = apply(value.clone(), Arithmetic::Remainder)?;
        if f.name == "mod" {
            return Ok(remainder);
        }
        // In the wider type the sum cannot wrap.
        let (ty, wide) = (
            remainder.ty.clone(),
            if remainder.ty.is_integer() { &HiveType::Decimal(20, 0) } else { &remainder.ty.clone() },
        );
        apply(apply(remainder.cast(wide, f.env, f.at)?, Arithmetic::Add)?, Arithmetic::Remainder)?
            .cast(&ty, f.env, f.at)
    }),
    ("sqrt", |f| unary(f, |x| (x >= 0.0).then(|| x.sqrt()))),
    ("cbrt", |f| unary(f, |x| Some(x.cbrt()))),
    ("exp", |f| unary(f, |x| Some(x.exp()))),
    ("ln", |f| unary(f, |x| (x > 0.0).then(|| x.ln()))),
    ("log10", |f| unary(f, |x| (x > 0.0).then(|| x.log10()))),
    ("log2", |f| unary(f, |x| (x > 0.0).then(|| x.ln() / std::f64::consts::LN_2))),
    ("log", |f| match f.args.len() {
        1 => unary(f, |x| (x > 0.0).then(|| x.ln())),
        _ => f.takes(&[DOUBLE, DOUBLE])?.rows(DOUBLE, |a| {
            (a.double(0) > 1.0 && a.double(1) > 0.0).then(|| a.double(1).ln() / a.double(0).ln()).into()
        }),
    }),
    ("pow power", |f| f.takes(&[DOUBLE, DOUBLE])?.rows(DOUBLE, |a| a.double(0).powf(a.double(1)).into())),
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
    Down,
}

impl Rounding {
    /// Rounds away the last `dropped` digits of `digits`, and gives what is left of them.
    fn drop_digits(self, digits: i128, dropped: i64) -> i128 {
        let Some(unit) = u32::try_from(dropped).ok().and_then(|dropped| 10i128.checked_pow(dropped)) else {
            return if dropped < 0 { digits } else { 0 };
        };
        let (kept, rest) = (digits / unit, (digits % unit).abs());
        let away = rest > 0
            && match self {
                Self::HalfUp => rest >= unit - rest,
                Self::HalfEven => rest > unit - rest || (rest == unit - rest && kept % 2 != 0),
                Self::Floor => digits < 0,
                Self::Ceiling => digits > 0,
                Self::Down => false,
            };
        kept + if away { digits.signum() } else { 0 }
    }

    /// A decimal rounded to `places`, which may be negative, as digits at scale `max(places, 0)`.
    fn decimal(self, digits: i128, scale: u8, places: i64) -> Option<i128> {
        let kept = self.drop_digits(digits, i64::from(scale) - places);
        let zeros = if places < 0 { -places } else { (places - i64::from(scale)).max(0) };
        if kept == 0 { Some(0) } else { kept.checked_mul(10i128.checked_pow(u32::try_from(zeros).ok()?)?) }
    }

    /// As Java does it: on the double's shortest decimal spelling.
    fn double(self, value: f64, places: i64) -> f64 {
        match parse::decimal(&format!("{value:e}")).filter(|(_, scale)| i64::from(*scale) > places) {
            Some((digits, scale)) => {
                format!("{}e{}", self.drop_digits(digits, i64::from(scale) - places), -places)
                    .parse()
                    .unwrap_or(value)
            }
            None => value,
        }
    }
}

fn unary(f: Call<'_>, apply: fn(f64) -> Option<f64>) -> Result<Typed> {
    f.takes(&[DOUBLE])?.rows(DOUBLE, move |a| apply(a.double(0)).into())
}

pub(super) fn round(f: Call<'_>, rounding: Rounding) -> Result<Typed> {
    let from = Some(f.ty(0)).filter(HiveType::is_numeric).unwrap_or(DOUBLE);
    let f = f.takes_from(1, &[from.clone(), INT])?;
    let (ty, shape) =
        match (from, f.args.get(1).map_or(Some(0), |places| places.constant(|places| places.as_int()))) {
            (HiveType::Decimal(precision, scale), places) => {
                let new_scale = places.map_or(scale, |places| places.clamp(0, 38) as u8);
                let carry =
                    u8::from(rounding != Rounding::Down && places.is_none_or(|places| places < scale.into()));
                let new_precision = (precision - scale + carry + new_scale).clamp(1, 38);
                (HiveType::Decimal(new_precision, new_scale), (new_precision, new_scale))
            }
            (other, _) => (other, (0, 0)),
        };
    f.rows(ty, move |a| match (&a[0], a.int(1)) {
        (Value::Int(value), places) => rounding
            .decimal((*value).into(), 0, places.min(0))
            .and_then(|value| i64::try_from(value).ok())
            .into(),
        (Value::Decimal(digits, scale), places) => {
            let places = places.min(shape.1.into());
            let rounded = rounding
                .decimal(*digits, *scale, places)
                .and_then(|digits| decimal::rescale(digits, places.max(0) as u8, shape.1));
            rounded
                .filter(|digits| decimal::fits(*digits, shape.0))
                .map(|digits| Value::Decimal(digits, shape.1))
                .into()
        }
        (Value::Float(value), places) => {
            Value::Float(rounding.double(format!("{value:e}").parse().unwrap_or_default(), places) as f32)
        }
        (_, places) => rounding.double(a.double(0), places).into(),
    })
}

fn whole(f: Call<'_>, rounding: Rounding) -> Result<Typed> {
    match f.ty(0) {
        HiveType::Decimal(..) if f.args.len() == 1 => round(f, rounding),
        ty if ty.is_integer() => Ok(f.takes(&[LONG])?.args.remove(0)),
        _ if rounding == Rounding::Floor => {
            f.takes(&[DOUBLE])?.rows(LONG, |a| (a.double(0).floor() as i64).into())
        }
        _ => f.takes(&[DOUBLE])?.rows(LONG, |a| (a.double(0).ceil() as i64).into()),
    }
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
