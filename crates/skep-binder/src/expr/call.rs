//! Binds a call's arguments and clauses, and hands it to its function.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use skep_functions::library::aggregate::{self, Modifiers};
use skep_functions::library::generators::is_generator;
use skep_functions::library::window::{self, Over};
use skep_functions::{Result, Typed, invalid, library};
use skep_hiveql::Position;
use skep_hiveql::ast::{self, Frame, FrameBound};

use super::Names;
use crate::Binder;
use crate::query::select::row_wise;
use crate::query::sort_expr;

impl Binder<'_> {
    pub(crate) fn call(&mut self, names: Names<'_>, call: &ast::Call, at: Position) -> Result<Typed> {
        let (name, args) = (call.name.as_str(), self.exprs(names, &call.args)?);
        if let Some(name) = window::find(name) {
            return self.window_function(name, names, call, args, at);
        }
        if let Some(name) = aggregate::find(name) {
            return self.aggregate(name, names, call, args, at);
        }
        if is_generator(name) {
            return invalid(at, format!("{name} must be alone in the select list, or in a LATERAL VIEW"));
        }
        let bound = self.function(name, args, at)?;
        if call.distinct
            || call.ignore_nulls
            || call.over.is_some()
            || call.filter.is_some()
            || !call.order_by.is_empty()
        {
            return invalid(at, format!("{name} is not an aggregate or window function"));
        }
        Ok(bound)
    }

    pub(crate) fn function(&self, name: &str, args: Vec<Typed>, at: Position) -> Result<Typed> {
        library::bind(name, args, &self.env, at)
    }

    fn aggregate(
        &mut self,
        name: &'static str,
        names: Names<'_>,
        call: &ast::Call,
        mut args: Vec<Typed>,
        at: Position,
    ) -> Result<Typed> {
        if name == "grouping" {
            return self.grouping(names, args, at);
        }
        match (name, &call.order_by[..]) {
            ("percentile_cont", [key]) if key.ascending => args.insert(0, self.expr(names, &key.expr)?),
            ("percentile_cont", _) => {
                return invalid(at, "percentile_cont needs WITHIN GROUP (ORDER BY one ascending value)");
            }
            (_, []) if !call.ignore_nulls => {}
            _ => return invalid(at, format!("{name} takes neither WITHIN GROUP nor IGNORE NULLS")),
        }
        let filter = call.filter.as_ref().map(|filter| self.condition(names, filter)).transpose()?;
        let over = call.over.as_ref().map(|window| self.over(names, window, at)).transpose()?;
        if over.is_none() {
            for expr in args.iter().map(|arg| &arg.expr).chain(&filter) {
                row_wise(expr.clone(), "an aggregate's argument", at)?;
            }
        }
        aggregate::bind(name, args, &Modifiers { distinct: call.distinct, filter, over }, &self.env, at)
    }

    fn over(&mut self, names: Names<'_>, window: &ast::Window, at: Position) -> Result<Over> {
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

    fn window_function(
        &mut self,
        name: &'static str,
        names: Names<'_>,
        call: &ast::Call,
        args: Vec<Typed>,
        at: Position,
    ) -> Result<Typed> {
        let (Some(window), false, None, []) = (&call.over, call.distinct, &call.filter, &call.order_by[..])
        else {
            return invalid(
                at,
                format!("{name} needs an OVER clause, and takes no DISTINCT, FILTER or WITHIN GROUP"),
            );
        };
        let over = self.over(names, window, at)?;
        window::bind(name, args, &over, call.ignore_nulls, &self.env, at)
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
