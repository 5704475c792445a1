//! A plan as `EXPLAIN` shows it: a line for each operator, above its inputs.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use super::{Formula, Node, Step};

impl Node {
    /// The lines of the plan.
    pub fn explain(&self) -> Vec<String> {
        Explanation::default().of(self)
    }

    /// The same, with what each operator did. Its times include those of its inputs.
    pub fn explain_analyzed(&self) -> Vec<String> {
        Explanation { is_analyzed: true, ..Explanation::default() }.of(self)
    }

    fn describe(&self) -> String {
        let names: Vec<_> = self.inputs.iter().flat_map(|input| input.schema.fields()).collect();
        let show = |formula: &Formula| formula.renamed(|place| names[place].name().clone()).0.to_string();
        match &self.step {
            Step::Read(read) => read.source.to_string(),
            Step::Rows(count) => format!("Rows: {count}"),
            Step::Project(formulas) => {
                format!("Project: {}", Vec::from_iter(formulas.iter().map(show)).join(", "))
            }
            Step::Filter(condition) => format!("Filter: {}", show(condition)),
            Step::Limit { skip, fetch: Some(fetch) } => format!("Limit: skip={skip}, fetch={fetch}"),
            Step::Limit { skip, fetch: None } => format!("Limit: skip={skip}"),
            Step::Union => "Union".to_owned(),
            Step::Unnest(_) => "Unnest".to_owned(),
            Step::Join(join) => join.describe(self.inputs[0].schema.fields().len(), &show),
            Step::Aggregate(aggregate) => aggregate.describe(&show),
            Step::Window(window) => window.describe(&show),
            Step::Sort(sort) => sort.describe(&show),
        }
    }
}

#[derive(Default)]
struct Explanation {
    is_analyzed: bool,
    lines: Vec<String>,
    /// The number that each shared node is shown under.
    shown: HashMap<*const Node, usize>,
}

impl Explanation {
    fn of(mut self, root: &Node) -> Vec<String> {
        self.add(root, 0);
        self.lines
    }

    fn add(&mut self, node: &Node, depth: usize) {
        let mut line = "  ".repeat(depth);
        if let Some(number) = self.shown.get(&std::ptr::from_ref(node)) {
            return self.lines.push(format!("{line}Shared result {number}"));
        } else if node.parents.load(Relaxed) > 1 {
            self.shown.insert(node, self.shown.len() + 1);
            line += &format!("Shared result {} is ", self.shown.len());
        }
        line += &node.describe();
        if self.is_analyzed {
            let counters = &node.counters;
            line += &format!(
                ", metrics=[output_rows={}, spilled_bytes={}, starting={:.2}ms, reading={:.2}ms]",
                counters.rows.load(Relaxed),
                counters.spilled_bytes.load(Relaxed),
                counters.starting_nanos.load(Relaxed) as f64 / 1e6,
                counters.reading_nanos.load(Relaxed) as f64 / 1e6,
            );
        }
        self.lines.push(line);
        node.inputs.iter().for_each(|input| self.add(input, depth + 1));
        for (number, subquery) in node.subqueries.iter().enumerate() {
            self.lines.push(format!("{}Subquery {number}", "  ".repeat(depth + 1)));
            self.add(subquery, depth + 2);
        }
    }
}
