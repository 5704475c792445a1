//! Which spelling a whole column fits.
//!
//! A column starts with every spelling and loses each one that a cell does not fit. `03/04/2024` leaves day
//! first and month first; `25/04/2024` further down settles it, and so do the file's other columns if they agree.
//! If nothing does, the column stays text.
//!
//! Trying every spelling is slow, so it is done once for each [`Pattern`] of the usual cells.

use skep_core::HiveType;

use super::digits::{DOUBLE_DIGITS, Digits};
use super::pattern::{Pattern, Patterns};
use crate::records::cells::{advice, excerpt};
use crate::records::csv::is_null_word;
use crate::records::spelling::{Meaning, PLAIN_DATE, PLAIN_NUMBER, SPELLINGS, Spelling, starts_with_year};
use crate::records::{Conventions, Dialect};

/// Whether `cell` has what a number would lose, as `007`, `+4915112345678` and `12E3` do.
fn is_code(cell: &str) -> bool {
    let has_leading_zero = matches!(cell.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
    let is_alphanumeric = || cell.bytes().all(|byte| byte.is_ascii_alphanumeric());
    has_leading_zero || cell.starts_with('+') || cell.contains(['e', 'E']) && is_alphanumeric()
}

/// Whether `cell` is a number, a date or a truth value in some spelling.
pub(super) fn is_value(cell: &str) -> bool {
    SPELLINGS.iter().any(|spelling| spelling.read(cell).is_some())
}

#[derive(Clone, PartialEq)]
struct Candidate {
    spelling: Spelling,
    digits: Digits,
    has_clock: bool,
}

/// A cell for a message.
#[derive(Clone)]
struct Example {
    place: String,
    cell: String,
}

/// The spellings that a column's cells have all fitted so far.
#[derive(Clone)]
pub(super) struct Guess {
    left: Vec<Candidate>,
    /// How many cells are values in some spelling.
    values: u64,
    /// How many are no value in any spelling. Once no spelling is left, only the first cells are counted.
    strays: u64,
    /// The first cell that is no value at all.
    stray: Option<Example>,
    /// The first cell that two spellings read differently.
    doubt: Option<Example>,
    /// Whether a cell is one that no type keeps as it is: a code, or a time with its zone.
    must_stay_text: bool,
    has_plain_space: bool,
    seen: Patterns,
    /// Whether any cell has something in it.
    pub is_used: bool,
}

/// What a column turned out to be.
pub(super) struct Conclusion {
    pub ty: HiveType,
    pub conventions: Conventions,
}

/// How many cells say whether a column of text is mostly values.
const COUNTED_CELLS: u64 = 100;

impl Guess {
    fn new(conventions: Conventions) -> Self {
        let spellings = SPELLINGS.iter().filter(|spelling| spelling.obeys(conventions));
        let candidate = |spelling: &Spelling| Candidate {
            spelling: *spelling,
            digits: Digits::default(),
            has_clock: false,
        };
        Self {
            left: spellings.map(candidate).collect(),
            values: 0,
            strays: 0,
            stray: None,
            doubt: None,
            must_stay_text: false,
            has_plain_space: false,
            seen: Patterns::new(),
            is_used: false,
        }
    }

    /// Takes account of `cell`. `place` says where it is.
    #[inline]
    pub fn add(&mut self, cell: &str, place: impl Fn() -> String) {
        if self.is_settled() {
            return;
        }
        let pattern = Pattern::of(cell);
        if pattern.is_some_and(|pattern| self.seen.contains(pattern)) {
            self.values += 1;
            return;
        }
        self.try_spellings(cell.trim(), &place);
        // Whether a double keeps a long number depends on its very digits, until one has not been kept.
        let is_long = matches!(pattern, Some(Pattern::Number { whole, scale, .. }) if i64::from(whole + scale) > DOUBLE_DIGITS);
        if let Some(pattern) = pattern
            && (!is_long || self.left.iter().all(|candidate| candidate.digits.is_outside_double()))
        {
            self.seen.insert(pattern);
        }
    }

    /// Whether the column is text, whatever else it holds.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.left.is_empty() && self.values + self.strays >= COUNTED_CELLS
    }

    /// Whether the cells that made `before` into `after` showed nothing new, and would only add to this one's values.
    fn can_absorb(&self, before: &Self, after: &Self) -> bool {
        let flags = |guess: &Self| {
            [
                guess.values > 0,
                guess.doubt.is_some(),
                guess.must_stay_text,
                guess.has_plain_space,
                guess.is_used,
            ]
        };
        let is_unchanged =
            before.left == after.left && before.strays == after.strays && flags(before) == flags(after);
        self.is_settled() || is_unchanged && (!self.left.is_empty() || before.values == after.values)
    }

    fn try_spellings(&mut self, cell: &str, place: &dyn Fn() -> String) {
        self.is_used |= !cell.is_empty();
        if is_null_word(cell) {
            return;
        }
        let example = || Example { place: place(), cell: excerpt(cell) };
        let plain_date = if starts_with_year(cell) { PLAIN_DATE.read(cell) } else { None };
        let mut first = None;
        let mut differs = false;
        self.left.retain_mut(|candidate| {
            let meaning = match candidate.spelling {
                Spelling::Time(_) if plain_date.is_some() => plain_date.clone(),
                spelling => spelling.read(cell),
            };
            let Some(meaning) = meaning else { return false };
            match &meaning {
                Meaning::Number(plain) => candidate.digits.add(plain),
                Meaning::Time(..) => candidate.has_clock = true,
                Meaning::Boolean | Meaning::Date(_) => {}
            }
            match &first {
                Some(first) => differs |= *first != meaning,
                None => first = Some(meaning),
            }
            true
        });
        match first {
            Some(Meaning::Number(_)) => {
                self.must_stay_text |= is_code(cell);
                self.has_plain_space |= cell.contains(' ');
            }
            Some(Meaning::Time(_, offset)) => self.must_stay_text |= offset.is_some(),
            _ => {}
        }
        if differs {
            self.doubt.get_or_insert_with(example);
        }
        if first.is_some() || is_value(cell) {
            self.values += 1;
        } else {
            self.strays += 1;
            self.stray.get_or_insert_with(example);
        }
    }

    /// What this column proves of how its file is spelled.
    fn proof(&self) -> Conventions {
        let Some(first) = self.left.first().filter(|_| self.values > 0) else {
            return Conventions::default();
        };
        let own = first.spelling.conventions();
        let is_shared = self.left.iter().all(|candidate| candidate.spelling.conventions() == own);
        // Points alone could be those of an address or a version.
        let is_shown = own.decimal_mark.is_none() || first.digits.has_fraction();
        if is_shared && is_shown { own } else { Conventions::default() }
    }

    /// The candidate that reads the column, given what the rest of the file has `agreed` on.
    fn choose(&self, agreed: Conventions, doubts_points: bool) -> Option<&Candidate> {
        let first = self.left.first().filter(|_| self.values > 0)?;
        let rival = |of: &Candidate, among: Conventions| {
            let mut others = self.left.iter().filter(|other| other.spelling.obeys(among));
            self.doubt.is_some() && others.any(|other| !other.spelling.obeys(of.spelling.conventions()))
        };
        if !rival(first, Conventions::default()) {
            return Some(first);
        }
        let agreeing = self.left.iter().find(|candidate| candidate.spelling.obeys(agreed))?;
        let is_usual = agreeing.spelling == PLAIN_NUMBER && !doubts_points;
        (is_usual || !rival(agreeing, agreed)).then_some(agreeing)
    }

    fn type_of(&self, chosen: &Candidate, agreed: Conventions) -> Option<HiveType> {
        // With no fraction, groups of digits could be a telephone number or an address.
        let may_be_code = match chosen.spelling {
            _ if chosen.digits.has_fraction() => false,
            Spelling::Number(_, Some('.')) => agreed.decimal_mark != Some(','),
            _ => self.has_plain_space,
        };
        match chosen.spelling {
            _ if self.must_stay_text || may_be_code => None,
            Spelling::Boolean => Some(HiveType::Boolean),
            Spelling::Number(..) => chosen.digits.to_type(),
            Spelling::Time(_) if chosen.has_clock => Some(HiveType::Timestamp),
            Spelling::Time(_) => Some(HiveType::Date),
        }
    }

    /// Why a column that looks like values stays text: the kind of remark, and its example.
    pub fn reason_for_text(&self, column: &str, dialect: &Dialect) -> Option<(&'static str, String)> {
        let example = |Example { place, cell }: &Example| format!("{place}, column {column}: {cell:?}");
        if let Some(stray) = &self.stray {
            let option = dialect.option("nullstr", "'…'");
            let example = format!("{}; if that means no value, give {option}", example(stray));
            let kind = "columns have text among their numbers or dates, and so stay text";
            return (self.values > self.strays).then_some((kind, example));
        }
        let Some(first) = self.left.first() else {
            return Some(("columns spell their values in several ways, and so stay text", column.to_owned()));
        };
        let doubt = self.doubt.as_ref().filter(|_| !self.must_stay_text)?;
        let advice = advice(&first.spelling.read(&doubt.cell)?, dialect);
        Some(("columns could be read in two ways, and so stay text", format!("{}; {advice}", example(doubt))))
    }
}

/// A guess for each column of a file.
#[derive(Clone)]
pub(super) struct Guesses {
    pub columns: Vec<Guess>,
    /// Whether `1.234` may be a thousand and more.
    pub doubts_points: bool,
    given: Conventions,
}

/// The one value that all of `values` have.
fn unanimous<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|other| other == *first))
}

impl Guesses {
    pub fn new(columns: usize, given: Conventions) -> Self {
        Self { columns: vec![Guess::new(given); columns], doubts_points: false, given }
    }

    /// Counts the cells that made `before` into `after`, if they showed nothing new, and says whether it did.
    pub fn absorb(&mut self, before: &Self, after: &Self) -> bool {
        let changes = || before.columns.iter().zip(&after.columns);
        if !self.columns.iter().zip(changes()).all(|(own, (before, after))| own.can_absorb(before, after)) {
            return false;
        }
        for (own, (before, after)) in self.columns.iter_mut().zip(changes()) {
            if !own.is_settled() {
                own.values += after.values - before.values;
            }
        }
        true
    }

    pub fn conclude(&self) -> Vec<Conclusion> {
        let proofs: Vec<_> = self.columns.iter().map(Guess::proof).collect();
        let agreed = self.given.or(Conventions {
            date_order: unanimous(proofs.iter().filter_map(|proof| proof.date_order)),
            decimal_mark: unanimous(proofs.iter().filter_map(|proof| proof.decimal_mark)),
        });
        let conclude = |guess: &Guess| match guess.choose(agreed, self.doubts_points) {
            Some(chosen) => Conclusion {
                ty: guess.type_of(chosen, agreed).unwrap_or(HiveType::String),
                conventions: self.given.or(chosen.spelling.conventions()),
            },
            None => Conclusion { ty: HiveType::String, conventions: self.given },
        };
        self.columns.iter().map(conclude).collect()
    }
}
