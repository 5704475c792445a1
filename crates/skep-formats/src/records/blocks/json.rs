//! Finds the values of a block of JSON.
//!
//! A program writes all its objects alike. So the first is parsed, and the others need only have the same bytes
//! around their values: `{"id":` before the first, `,"name":` before the second, and `}` and a line's end after it.

use memchr::memchr2;

use super::{Limit, Quoting, Span};
use crate::records::frames::object_length;
use crate::records::members::{value_length, walk};

pub(super) struct Template<'a> {
    pub keys: Vec<&'a str>,
    /// What stands before each value.
    befores: Vec<&'a [u8]>,
    /// What stands after the last, up to the next record.
    after: &'a [u8],
    ends_at_brace: bool,
}

impl<'a> Template<'a> {
    /// That of the object that starts `input`.
    pub fn of(input: &'a [u8], ends_at_brace: bool) -> Option<Self> {
        let length = match input.first()? {
            b'{' if ends_at_brace => object_length(input)?,
            b'{' => memchr2(b'\n', b'\r', input)?,
            _ => return None,
        };
        let is_gap = |byte: &&u8| {
            matches!(byte, b'\n' | b'\r') || ends_at_brace && matches!(byte, b' ' | b'\t' | b',')
        };
        let gap = input[length..].iter().take_while(is_gap).count();
        let object = str::from_utf8(&input[..length]).ok()?;
        let mut keys = Vec::new();
        let mut befores = Vec::new();
        let mut done = 0;
        walk(object, |key, json| {
            let start = json.as_ptr().addr() - object.as_ptr().addr();
            keys.push(key);
            befores.push(&input[done..start]);
            done = start + json.len();
            Some(())
        })?;
        Some(Self { keys, befores, after: &input[done..length + gap], ends_at_brace })
    }

    /// Adds to `spans` the values of the records that start `input` and fit, and gives those records' length.
    pub fn cut(&self, input: &[u8], limit: Limit, spans: &mut Vec<Span>) -> usize {
        let mut length = 0;
        while length < limit.bytes && spans.len() < limit.cells {
            let before = spans.len();
            let Some(end) = self.record(input, length, spans) else {
                spans.truncate(before);
                break;
            };
            length = end;
        }
        length
    }

    #[inline]
    fn record(&self, input: &[u8], mut at: usize, spans: &mut Vec<Span>) -> Option<usize> {
        for before in &self.befores {
            let start = pass(input, at, before)?;
            at = start + value_length(&input[start..])?;
            let is_nested = matches!(input[start], b'[' | b'{');
            if is_nested && !self.ends_at_brace && memchr2(b'\n', b'\r', &input[start..at]).is_some() {
                return None;
            }
            spans.push(Span::new(start..at, Quoting::Bare));
        }
        pass(input, at, self.after)
    }
}

/// The place after `expected`, if that stands at `at`.
#[inline]
fn pass(input: &[u8], at: usize, expected: &[u8]) -> Option<usize> {
    let found = input.get(at..at + expected.len())?;
    // Two words that may overlap cover most keys, and save a call.
    let is_same = match (found.first_chunk::<8>(), expected.len()) {
        (Some(first), ..=16) => {
            Some(first) == expected.first_chunk() && found.last_chunk::<8>() == expected.last_chunk()
        }
        _ => found == expected,
    };
    is_same.then_some(at + expected.len())
}
