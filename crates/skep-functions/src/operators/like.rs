//! The patterns of `LIKE`.

use skep_core::HiveType;

use crate::recipe::Recipe;
use crate::{Env, Result, Typed};

/// A `LIKE` pattern with the character `escape`, as Arrow spells it.
pub fn escaped(pattern: Typed, escape: char, env: &Env) -> Result<Typed> {
    Typed::rows(Recipe::LikePattern(escape), vec![pattern], HiveType::String, env, move |values| {
        Ok(values[0].as_str().map(|pattern| like_pattern(pattern, escape)).into())
    })
}

/// Respells a `LIKE` pattern for Arrow. In Hive the escape character is special only before `%` and `_`.
fn like_pattern(pattern: &str, escape: char) -> String {
    let (mut spelled, mut chars) = (String::new(), pattern.chars().peekable());
    while let Some(c) = chars.next() {
        let escaped = chars.next_if(|next| {
            c == escape && (matches!(next, '%' | '_') || (*next == escape && escape != '\\'))
        });
        match escaped {
            Some(wildcard @ ('%' | '_')) => spelled.extend(['\\', wildcard]),
            _ if c == '\\' => spelled.push_str("\\\\"),
            _ => spelled.push(c),
        }
    }
    spelled
}
