//! Syntax errors and places in a statement's text.

use std::fmt;

/// A place in a statement's text. Lines and columns count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: u32,
    /// The character within the line.
    pub column: u32,
}

impl Position {
    /// The first character.
    pub const START: Self = Self { line: 1, column: 1 };

    /// The place that follows `text`, which starts here.
    pub fn after(self, text: &str) -> Self {
        text.chars().fold(self, |at, next| match next {
            '\n' => Self { line: at.line + 1, column: 1 },
            _ => Self { column: at.column + 1, ..at },
        })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// Text that is not HiveQL, or is HiveQL that Skep does not run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the fields")]
pub enum SyntaxError {
    #[error("syntax error at {at}: expected {expected}, found {found}")]
    Unexpected { at: Position, expected: String, found: String },
    #[error("syntax error at {at}: this {what} is never closed")]
    Unclosed { at: Position, what: &'static str },
    #[error("syntax error at {at}: {rule}")]
    Invalid { at: Position, rule: String },
    #[error("Skep does not support {feature} (at {at})")]
    Unsupported { at: Position, feature: String },
    #[error("the statement nests more than {limit} levels deep at {at}")]
    TooDeep { at: Position, limit: usize },
}
