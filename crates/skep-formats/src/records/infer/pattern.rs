//! The usual kinds of cells, so that a guess need try its spellings on only one of each.

use skep_values::parse::{self, Plain};

use crate::records::spelling::starts_with_year;

/// A kind of cell, of which the second tells a guess nothing that the first did not.
#[derive(Clone, Copy)]
pub(super) enum Pattern {
    /// `true` or `false`.
    Boolean,
    /// `2024-01-31`.
    Date,
    /// `2024-01-31 10:00:00`, with no zone.
    Time,
    /// A plain number with so many digits before and after the point.
    Number { whole: u8, scale: u8, starts_with_zero: bool },
}

/// A set of patterns, with a bit for each.
#[derive(Clone)]
pub(super) struct Patterns([u32; 38]);

impl Patterns {
    pub fn new() -> Self {
        Self([0; 38])
    }

    #[inline]
    pub fn contains(&self, pattern: Pattern) -> bool {
        let (word, bit) = pattern.place();
        self.0[word] & bit != 0
    }

    pub fn insert(&mut self, pattern: Pattern) {
        let (word, bit) = pattern.place();
        self.0[word] |= bit;
    }
}

impl Pattern {
    #[inline]
    pub fn of(cell: &str) -> Option<Self> {
        if let Some(Plain { whole, scale, is_negative, .. }) = Plain::read(cell) {
            let starts_with_zero = cell.as_bytes()[usize::from(is_negative)] == b'0';
            return Some(Self::Number { whole, scale, starts_with_zero });
        } else if !starts_with_year(cell) {
            return matches!(cell, "true" | "false").then_some(Self::Boolean);
        }
        match parse::date_prefix(cell)?.1 {
            "" => Some(Self::Date),
            clock => parse::time_prefix(clock.strip_prefix([' ', 'T'])?)?.1.is_empty().then_some(Self::Time),
        }
    }

    /// Its word among [`Patterns`], and its bit in that.
    #[inline]
    fn place(self) -> (usize, u32) {
        match self {
            Self::Boolean => (0, 1),
            Self::Date => (0, 2),
            Self::Time => (0, 4),
            Self::Number { whole, scale, starts_with_zero } => {
                (2 * usize::from(whole) + usize::from(starts_with_zero), 1 << scale)
            }
        }
    }
}
