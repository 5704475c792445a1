//! `CASE x WHEN …` and `(a, b) IN (…)`, which compare one operand with many others.
//!
//! A small operand is copied into each comparison, where DataFusion can see it. A large one is computed once.

use datafusion::logical_expr::{Expr, Operator};
use skep_core::HiveType;
use skep_functions::operators::compare::{choose, choose_by_place, compare, connect};
use skep_functions::{Result, Typed, call_once, is_large};
use skep_hiveql::Position;
use skep_hiveql::ast::{self, Comparison, ExprKind};
use skep_values::Value;

use super::Names;
use crate::Binder;

/// Whether an operand equals each of some others.
enum Equalities {
    Conditions(Vec<Expr>),
    /// The arguments of a function that finds out: the operand's width, its members, and those of each other in turn.
    Arguments(Vec<Typed>),
}

/// A member of the operand, and the member in the same place of each other.
struct Member<'e> {
    own: &'e ast::Expr,
    others: Vec<&'e ast::Expr>,
}

/// The members that `own` and `others` are compared by, unless only some of the others are rows of its width.
fn members<'e>(own: &'e ast::Expr, others: Vec<&'e ast::Expr>) -> Option<Vec<Member<'e>>> {
    let ExprKind::Row(items) = &own.kind else { return Some(vec![Member { own, others }]) };
    let as_row = |other: &&'e ast::Expr| match &other.kind {
        ExprKind::Row(row) if row.len() == items.len() => Some(row),
        _ => None,
    };
    let rows = Vec::from_iter(others.iter().filter_map(as_row));
    if rows.len() < others.len() {
        return rows.is_empty().then(|| vec![Member { own, others }]);
    }
    let mut all = Vec::new();
    for (place, item) in items.iter().enumerate() {
        all.extend(members(item, rows.iter().map(|row| &row[place]).collect())?);
    }
    Some(all)
}

impl Binder<'_> {
    pub(super) fn case(
        &mut self,
        names: Names<'_>,
        operand: Option<&ast::Expr>,
        branches: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
        at: Position,
    ) -> Result<Typed> {
        let whens = branches.iter().map(|(when, _)| when);
        let tests = match operand {
            Some(operand) => self.equalities(names, operand, whens.collect())?,
            None => {
                Equalities::Conditions(whens.map(|when| self.condition(names, when)).collect::<Result<_>>()?)
            }
        };
        let values = branches.iter().map(|(_, then)| self.expr(names, then)).collect::<Result<Vec<_>>>()?;
        let otherwise = otherwise.map(|value| self.expr(names, value)).transpose()?;
        match tests {
            Equalities::Conditions(conditions) => {
                choose(conditions.into_iter().zip(values).collect(), otherwise, &self.env, at)
            }
            Equalities::Arguments(args) => {
                let place = call_once("#first_equal", args, &self.env, at)?;
                choose_by_place(place, values, otherwise, &self.env, at)
            }
        }
    }

    pub(super) fn row_in_list(
        &mut self,
        names: Names<'_>,
        row: &ast::Expr,
        list: &[ast::Expr],
    ) -> Result<Expr> {
        Ok(match self.equalities(names, row, list.iter().collect())? {
            Equalities::Conditions(conditions) => connect(conditions, Operator::Or),
            Equalities::Arguments(args) => call_once("#equals_any", args, &self.env, row.at)?.expr,
        })
    }

    fn equalities(
        &mut self,
        names: Names<'_>,
        operand: &ast::Expr,
        others: Vec<&ast::Expr>,
    ) -> Result<Equalities> {
        let count = others.len();
        let Some(members) = members(operand, others.clone()) else {
            let conditions =
                others.iter().map(|other| self.comparison(names, operand, Comparison::Equal, other));
            return Ok(Equalities::Conditions(conditions.collect::<Result<_>>()?));
        };
        let own = members.iter().map(|member| self.expr(names, member.own)).collect::<Result<Vec<_>>>()?;
        if count > 1 && own.iter().any(|member| is_large(&member.expr)) {
            let mut args = vec![Typed::literal(Value::Int(own.len() as i64), HiveType::Int)?];
            args.extend(own);
            for other in 0..count {
                for member in &members {
                    args.push(self.expr(names, member.others[other])?);
                }
            }
            return Ok(Equalities::Arguments(args));
        }
        let mut conditions = Vec::new();
        for other in 0..count {
            let mut terms = Vec::new();
            for (member, own) in members.iter().zip(&own) {
                let other = self.expr(names, member.others[other])?;
                terms.push(compare(own.clone(), Comparison::Equal, other, &self.env, member.own.at)?);
            }
            conditions.push(connect(terms, Operator::And));
        }
        Ok(Equalities::Conditions(conditions))
    }
}
