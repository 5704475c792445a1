//! Picks a statement's rule by its first word, and parses the short commands.

use super::{Parser, Result};
use crate::ast::{ExplainKind, LockTarget, Statement, TransactionMode};
use crate::lexer::{Kind, is_word_char, trivia_length};
use crate::{Position, SyntaxError};

/// `SET`, `RESET` and `dfs`, whose arguments are free text and not tokens.
pub(super) fn free_text_command(text: &str) -> Result<Option<Statement>> {
    let start = trivia_length(text).unwrap_or(0);
    let command = text[start..].trim_end().trim_end_matches(';');
    let (keyword, rest) = command.split_at(command.find(|c| !is_word_char(c)).unwrap_or(command.len()));
    let at = Position { line: 1 + text[..start].matches('\n').count() as u32, column: 1 };
    let rest = rest.trim();
    Ok(Some(match (keyword.to_lowercase().as_str(), rest.split_once('=')) {
        ("set", None) if matches!(rest, "" | "-v") => Statement::Set { key: None, value: None },
        ("set", assignment) => {
            let key = assignment.map_or(rest, |(key, _)| key.trim());
            if key.is_empty() || key.contains(char::is_whitespace) {
                return Err(SyntaxError::Invalid { at, rule: "SET takes `key` or `key=value`".to_owned() });
            }
            Statement::Set {
                key: Some(key.to_owned()),
                value: assignment.map(|(_, value)| value.trim().to_owned()),
            }
        }
        ("reset", _) => Statement::Reset(rest.split_whitespace().map(str::to_owned).collect()),
        ("dfs", _) => list_files(rest, at)?,
        _ => return Ok(None),
    }))
}

fn list_files(arguments: &str, at: Position) -> Result<Statement> {
    let (mut flags, mut paths, mut rest) = (Vec::new(), Vec::new(), arguments);
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '\'' | '"' => rest[1..].split_once(first).ok_or(SyntaxError::Unclosed { at, what: "string" })?,
            _ => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        if first == '-' {
            flags.push(word)
        } else {
            paths.push(word.to_owned())
        }
        rest = after.trim_start();
    }
    match flags[..] {
        ["-ls"] => Ok(Statement::ListFiles { paths, recursive: false }),
        ["-ls", "-R"] | ["-lsr"] => Ok(Statement::ListFiles { paths, recursive: true }),
        _ => Err(SyntaxError::Unsupported {
            at,
            feature: format!("dfs {}; only dfs -ls [-R]", flags.join(" ")),
        }),
    }
}

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        if self.sees_query(0) || matches!(self.word(0), "insert" | "update" | "delete" | "merge") {
            return self.data_statement();
        }
        let rule: fn(&mut Self) -> Result<Statement> = match self.word(0) {
            "create" => Self::create,
            "drop" => Self::drop,
            "undrop" => Self::undrop,
            "restore" => Self::restore,
            "alter" => Self::alter,
            "load" => Self::load,
            "copy" => Self::copy,
            "show" => |parser| parser.show().map(Statement::Show),
            "describe" | "desc" => Self::describe,
            "explain" => Self::explain,
            "truncate" => Self::truncate,
            "msck" => Self::repair,
            "analyze" => Self::analyze,
            "use" => |parser| parser.name().map(Statement::Use),
            "begin" => Self::begin,
            "start" if self.word(1) == "transaction" => Self::begin,
            "commit" => |parser| Ok(parser.end_transaction(Statement::Commit)),
            "rollback" => |parser| Ok(parser.end_transaction(Statement::Rollback)),
            "lock" => Self::lock,
            "unlock" => |parser| parser.lock_target().map(Statement::Unlock),
            "abort" => Self::abort,
            "grant" | "revoke" => return self.unsupported("roles and grants"),
            "add" | "reload" => return self.unsupported("Java UDFs and their resources (ADD JAR, ADD FILE)"),
            word @ ("export" | "import" | "repl" | "savepoint") => {
                return self.unsupported(word.to_uppercase());
            }
            _ => return self.expected("a statement such as SELECT, INSERT or CREATE"),
        };
        self.next += 1;
        rule(self)
    }

    fn explain(&mut self) -> Result<Statement> {
        let kinds = [
            ("locks", ExplainKind::Locks),
            ("analyze", ExplainKind::Analyze),
            ("extended", ExplainKind::Plan),
        ];
        let kind = self.choice(&kinds).unwrap_or(ExplainKind::Plan);
        Ok(Statement::Explain { kind, statement: Box::new(self.nested(Self::statement)?) })
    }

    fn truncate(&mut self) -> Result<Statement> {
        self.keyword("table");
        Ok(Statement::Truncate { table: self.object_name()?, partition: self.partition_spec()? })
    }

    fn repair(&mut self) -> Result<Statement> {
        let repair = self.keyword("repair");
        self.expect("table")?;
        let table = self.object_name()?;
        let modes = [
            ("add partitions", (true, false)),
            ("drop partitions", (false, true)),
            ("sync partitions", (true, true)),
        ];
        let (add, drop) = self.choice(&modes).unwrap_or((true, false));
        Ok(Statement::Repair { table, repair, add, drop })
    }

    fn analyze(&mut self) -> Result<Statement> {
        self.expect("table")?;
        let (table, partition) = (self.object_name()?, self.partition_spec()?);
        self.expect("compute statistics")?;
        self.keyword("noscan");
        let names =
            |parser: &mut Self| if parser.sees_name() { parser.list(Self::name) } else { Ok(Vec::new()) };
        Ok(Statement::Analyze { table, partition, columns: self.after("for columns", names)? })
    }

    fn begin(&mut self) -> Result<Statement> {
        self.any_keyword(&["transaction", "work"]);
        let mut mode = TransactionMode::default();
        loop {
            if let Some(read_only) = self.choice(&[("read only", true), ("read write", false)]) {
                mode.read_only = read_only;
            } else if self.keyword("isolation level") {
                match self.choice(&[("snapshot", false), ("repeatable read", false), ("serializable", true)])
                {
                    Some(serializable) => mode.serializable = serializable,
                    None => return self.unsupported("isolation levels other than SNAPSHOT and SERIALIZABLE"),
                }
            } else if !self.symbol(",") {
                return Ok(Statement::Begin(mode));
            }
        }
    }

    fn end_transaction(&mut self, statement: Statement) -> Statement {
        self.any_keyword(&["work", "transaction"]);
        statement
    }

    fn lock(&mut self) -> Result<Statement> {
        let target = self.lock_target()?;
        match self.choice(&[("shared", false), ("exclusive", true)]) {
            Some(exclusive) => Ok(Statement::Lock { target, exclusive }),
            None => self.expected("SHARED or EXCLUSIVE"),
        }
    }

    /// `DATABASE d`, or `[TABLE] t [PARTITION (…)]`.
    pub(super) fn lock_target(&mut self) -> Result<LockTarget> {
        if self.any_keyword(&["database", "schema"]) {
            return Ok(LockTarget::Database(self.name()?));
        }
        self.keyword("table");
        Ok(LockTarget::Table(self.object_name()?, self.partition_spec()?))
    }

    fn abort(&mut self) -> Result<Statement> {
        let Some(transactions) = self.choice(&[("transactions", true), ("compactions", false)]) else {
            return self.expected("TRANSACTIONS or COMPACTIONS");
        };
        let mut ids = vec![self.integer()?];
        while self.symbol(",") || matches!(self.peek(0), Kind::Number(_)) {
            ids.push(self.integer()?);
        }
        Ok(if transactions { Statement::AbortTransactions(ids) } else { Statement::AbortCompactions(ids) })
    }
}
