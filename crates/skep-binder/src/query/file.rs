//! What a query says of the file that it reads.

use skep_hiveql::ast::{Expr, ExprKind, Relation, Select, SelectItem};

/// The columns that `select` names, if it reads only a file and takes their names from there. A line of the file
/// that has one of them is its header.
pub(super) fn named_columns(select: &Select) -> Vec<String> {
    let mut names = Vec::new();
    let Some(Relation::File { alias, .. }) = &select.from else { return names };
    if alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()) {
        return names;
    }
    let items = select.items.iter().filter_map(|item| match item {
        SelectItem::Expr { expr, .. } => Some(expr),
        SelectItem::Star { .. } => None,
    });
    let mut pending: Vec<&Expr> = items.chain(&select.filter).collect();
    while let Some(expr) = pending.pop() {
        match &expr.kind {
            ExprKind::Name(name) => names.push(name.clone()),
            ExprKind::Call(call) => pending.extend(&call.args),
            ExprKind::Cast(inner, _) | ExprKind::Is(inner, _) => pending.push(inner),
            ExprKind::Compare(left, _, right) => pending.extend([&**left, &**right]),
            ExprKind::And(terms) | ExprKind::Or(terms) => pending.extend(terms),
            _ => {}
        }
    }
    names
}
