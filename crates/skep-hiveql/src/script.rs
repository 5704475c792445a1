//! Finds where statements end in a script that may still be arriving.

use crate::lexer::{is_word_char, quoted_length, trivia_length};

/// The offset of the `;` that ends the first statement in `script`, or `None` if it has not arrived.
pub fn statement_end(script: &str) -> Option<usize> {
    let mut next = trivia_length(script)?;
    let keyword = script[next..].split(|c| !is_word_char(c)).next().unwrap_or_default();
    // A setting's value or a path is free text: `/*` opens no comment there, and a lone quote no string.
    let free_text = keyword.eq_ignore_ascii_case("set") || keyword.eq_ignore_ascii_case("dfs");
    loop {
        next += script[next..].find([';', '\'', '"', '`', '-', '/'])?;
        let rest = &script[next..];
        next += match rest.as_bytes()[0] {
            b';' => return Some(next),
            b'-' | b'/' if free_text => 1,
            b'-' | b'/' => trivia_length(rest)?.max(1),
            _ if free_text => rest.lines().next().and_then(quoted_length).unwrap_or(1),
            _ => quoted_length(rest)?,
        };
    }
}

/// Whether `text` holds only white space and comments.
pub fn is_blank(text: &str) -> bool {
    trivia_length(text) == Some(text.len())
}

/// The parts of `text` that are not comments. Strings and quoted names count as parts.
pub fn without_comments(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut next = 0;
    while let Some(distance) = text[next..].find(['\'', '"', '`', '-', '/']) {
        next += distance;
        let rest = &text[next..];
        if !rest.starts_with(['-', '/']) {
            next += quoted_length(rest).unwrap_or(rest.len());
        } else if let Some(length @ 1..) = trivia_length(rest) {
            parts.push(&text[start..next]);
            next += length;
            start = next;
        } else if rest.starts_with("/*") {
            break;
        } else {
            next += 1;
        }
    }
    parts.push(&text[start..]);
    parts
}
