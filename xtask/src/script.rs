//! The `.slt` format: records separated by blank lines, each of comments, a kind, SQL and expected rows.

use anyhow::{Result, bail, ensure};

/// What a record asks for.
#[derive(Debug, PartialEq)]
pub enum Action {
    Succeed(String),
    Fail(String),
    Query {
        sql: String,
        sort: bool,
    },
    Directories(String),
    /// Only comments, or a deliberate difference from Hive.
    Nothing,
}

/// One record, which prints as it was written unless `expected` is changed.
#[derive(Debug)]
pub struct Record {
    pub line: usize,
    pub action: Action,
    pub expected: Vec<String>,
    /// The lines before the expected rows.
    head: Vec<String>,
}

pub fn parse(text: &str) -> Result<Vec<Record>> {
    let lines: Vec<_> = (1..).zip(text.lines()).collect();
    let blocks = lines.split(|(_, line)| line.is_empty()).filter(|block| !block.is_empty());
    blocks.map(|block| record(block[0].0, &block.iter().map(|(_, line)| *line).collect::<Vec<_>>())).collect()
}

fn record(line: usize, lines: &[&str]) -> Result<Record> {
    let owned = |lines: &[&str]| lines.iter().map(|line| (*line).to_owned()).collect::<Vec<_>>();
    let (comments, body) = lines.split_at(lines.iter().take_while(|line| line.starts_with('#')).count());
    if body.is_empty() || comments.iter().any(|comment| comment.starts_with("# differs:")) {
        return Ok(Record { line, action: Action::Nothing, expected: Vec::new(), head: owned(lines) });
    }
    let rule = body.iter().position(|line| *line == "----").unwrap_or(body.len());
    ensure!(rule > 0, "line {line}: expected rows with no query");
    let sql = body[1..rule].join("\n");
    let action = match body[0].split(' ').collect::<Vec<_>>()[..] {
        ["statement", "ok"] => Action::Succeed(sql),
        ["statement", "error", ..] => Action::Fail(sql),
        ["query"] => Action::Query { sql, sort: false },
        ["query", "rowsort"] => Action::Query { sql, sort: true },
        ["directories", table] => Action::Directories(table.to_owned()),
        _ => bail!("line {line}: `{}` is not a kind of record", body[0]),
    };
    let mut head = owned(&lines[..comments.len() + rule]);
    if rule < body.len() || matches!(action, Action::Query { .. } | Action::Directories(_)) {
        head.push("----".to_owned());
    }
    Ok(Record {
        line: line + comments.len(),
        action,
        expected: owned(body.get(rule + 1..).unwrap_or_default()),
        head,
    })
}

pub fn print(records: &[Record]) -> String {
    let text = |record: &Record| [&record.head[..], &record.expected].concat().join("\n") + "\n";
    records.iter().map(text).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn script_prints_as_it_was_written() {
        let text =
            "# why\nquery rowsort\nSELECT a\nFROM t\n----\n1\n\n# differs: ours\nquery\nSELECT 2\n----\n2\n";
        let records = parse(text).unwrap();
        assert_eq!(records[0].action, Action::Query { sql: "SELECT a\nFROM t".into(), sort: true });
        assert_eq!((records[0].line, &records[1].action), (2, &Action::Nothing));
        assert_eq!(print(&records), text);
    }

    #[test]
    fn unknown_kind_names_its_line() {
        let error = parse("statement ok\nUSE a\n\nquery sorted\nSELECT 1\n").unwrap_err();
        assert_eq!(error.to_string(), "line 4: `query sorted` is not a kind of record");
    }
}
