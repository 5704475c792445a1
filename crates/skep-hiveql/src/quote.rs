//! Puts any text into a statement as a name or a string, and as nothing more.

/// `name` in backticks.
pub fn quoted_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// `text` as a string literal.
pub fn quoted_text(text: &str) -> String {
    let escape = |next: char| match next {
        '\'' | '\\' => format!("\\{next}"),
        '\n' => "\\n".to_owned(),
        '\t' => "\\t".to_owned(),
        control if control.is_control() => format!("\\u{:04x}", u32::from(control)),
        other => other.to_string(),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}
