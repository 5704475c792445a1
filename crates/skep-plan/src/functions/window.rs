//! `OVER` clauses, and the functions that exist only over a window.

use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, ntile, rank, row_number};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, cast, lit,
};
use skep_core::Form;
use skep_hiveql::Position;
use skep_hiveql::ast::{self, Frame, FrameBound};
use skep_values::Value;

use super::{BOOLEAN, Call, DOUBLE, INT, LONG, ordered};
use crate::error::invalid;
use crate::expr::Names;
use crate::query::sort_expr;
use crate::{Binder, Result, Typed};

pub(super) const NAMES: &str =
    "cume_dist dense_rank first_value lag last_value lead ntile percent_rank rank row_number";

/// A bound `OVER` clause.
#[derive(Clone)]
pub(super) struct Over {
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    frame: WindowFrame,
}

impl Over {
    pub fn apply(
        &self,
        fun: WindowFunctionDefinition,
        args: Vec<Expr>,
        distinct: bool,
        filter: Option<Box<Expr>>,
        null_treatment: Option<NullTreatment>,
    ) -> Expr {
        let Self { partition_by, order_by, frame: window_frame } = self.clone();
        let params = WindowFunctionParams {
            args,
            partition_by,
            order_by,
            window_frame,
            filter,
            null_treatment,
            distinct,
        };
        Expr::WindowFunction(Box::new(WindowFunction { fun, params }))
    }
}

impl Binder<'_> {
    pub(super) fn over(&mut self, names: Names<'_>, window: &ast::Window, at: Position) -> Result<Over> {
        let (mut window, mut known) = (window.clone(), names.windows);
        // A named window may extend only those before it, so this ends.
        while let Some(base) = window.base.take() {
            let Some(index) = known.iter().position(|(name, _)| name.text == base.text) else {
                return invalid(base.at, format!("there is no window {}", base.text));
            };
            let named = known[index].1.clone();
            known = &known[..index];
            window = ast::Window {
                base: named.base,
                partition_by: if window.partition_by.is_empty() {
                    named.partition_by
                } else {
                    window.partition_by
                },
                order_by: if window.order_by.is_empty() { named.order_by } else { window.order_by },
                frame: window.frame.or(named.frame),
            };
        }
        let partition_by = self.exprs(names, &window.partition_by)?.into_iter().map(|key| key.expr).collect();
        let conventions = self.env.conventions;
        let keys = window
            .order_by
            .iter()
            .map(|key| Ok(sort_expr(self.expr(names, &key.expr)?.expr, key, conventions)));
        let mut order_by = keys.collect::<Result<Vec<_>>>()?;
        let frame = match window.frame {
            Some(
                Frame { start: FrameBound::Following(None), .. }
                | Frame { end: FrameBound::Preceding(None), .. },
            ) => {
                return invalid(at, "a window frame cannot end before it starts");
            }
            Some(frame) => bound_frame(frame),
            None => WindowFrame::new((!order_by.is_empty()).then_some(false)),
        };
        frame.regularize_order_bys(&mut order_by)?;
        Ok(Over { partition_by, order_by, frame })
    }

    pub(super) fn window_function(
        &mut self,
        names: Names<'_>,
        call: &ast::Call,
        args: Vec<Typed>,
        at: Position,
    ) -> Result<Typed> {
        let name = NAMES.split(' ').find(|name| *name == call.name).expect("the caller found the name");
        let (Some(window), false, None, []) = (&call.over, call.distinct, &call.filter, &call.order_by[..])
        else {
            return invalid(
                at,
                format!("{name} needs an OVER clause, and takes no DISTINCT, FILTER or WITHIN GROUP"),
            );
        };
        let over = self.over(names, window, at)?;
        let mut f = Call::new(name, args, &self.env, at);
        let (own, mut ignore_nulls) = (f.ty(0), call.ignore_nulls);
        let (function, ty);
        (function, f, ty) = match name {
            "row_number" => (row_number::row_number_udwf(), f.takes(&[])?, INT),
            "rank" => (rank::rank_udwf(), f.takes(&[])?, INT),
            "dense_rank" => (rank::dense_rank_udwf(), f.takes(&[])?, INT),
            "percent_rank" => (rank::percent_rank_udwf(), f.takes(&[])?, DOUBLE),
            "cume_dist" => (cume_dist::cume_dist_udwf(), f.takes(&[])?, DOUBLE),
            "ntile" => (ntile::ntile_udwf(), f.takes(&[LONG])?, INT),
            _ => {
                if matches!(name, "lag" | "lead") {
                    f = f.takes_from(1, &[own.clone(), LONG, own.clone()])?;
                } else {
                    f = f.takes_from(1, &[own.clone(), BOOLEAN])?;
                    let is_true =
                        |skip: Typed| skip.constant(|skip| Some(skip == Value::Boolean(true))) == Some(true);
                    ignore_nulls |= f.args.drain(1..).any(is_true);
                }
                (ordered::neighbour(name, ignore_nulls).expect("`NAMES` has no other function"), f, own)
            }
        };
        let apply = |args| over.apply(function.clone().into(), args, false, None, None);
        let mut args: Vec<Expr> = f.args.into_iter().map(|arg| arg.expr).collect();
        // DataFusion takes only a constant default. A second window tells where the partition ends.
        if args.len() == 3
            && let Some(default) = args.pop_if(|default| default.as_literal().is_none())
        {
            let beyond = apply(vec![lit(false), args[1].clone(), lit(true)]);
            return Ok(Typed::new(
                crate::expr::compare::case(vec![(beyond, default)], Some(apply(args))),
                ty,
            ));
        }
        Ok(Typed::new(cast(apply(args), ty.to_arrow(Form::Query)), ty))
    }
}

fn bound_frame(frame: Frame) -> WindowFrame {
    // DataFusion reads a range's distance from text, in the type of the sort key.
    let distance = |distance: Option<u64>| match distance {
        Some(distance) if !frame.rows => ScalarValue::Utf8(Some(distance.to_string())),
        distance => ScalarValue::UInt64(distance),
    };
    let bound = |bound| match bound {
        FrameBound::Preceding(by) => WindowFrameBound::Preceding(distance(by)),
        FrameBound::CurrentRow => WindowFrameBound::CurrentRow,
        FrameBound::Following(by) => WindowFrameBound::Following(distance(by)),
    };
    WindowFrame::new_bounds(
        if frame.rows { WindowFrameUnits::Rows } else { WindowFrameUnits::Range },
        bound(frame.start),
        bound(frame.end),
    )
}
