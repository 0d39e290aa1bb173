//! Recognizing a pickled entry as an earlier one with other numbers in it.
//!
//! A job makes the same few dozen calls over and over, and PyTorch pickles each with the same bytes
//! but for its counters and times. Comparing those bytes is far quicker than running them.

use std::ops::Range;

use super::document::{Document, Value};

/// With more kinds of entry than this, a dump does not repeat enough to be worth the search.
const MAX_TEMPLATES: usize = 192;

/// The bytes of one dict that defines nothing, split at the numbers that are its own values.
struct Template {
    container: u32,
    /// Ranges of the input. A number stands between each and the next.
    literals: Vec<Range<usize>>,
    /// The template that matched next last time.
    successor: usize,
}

/// A dict that is being read in the ordinary way, and may become a template.
pub(super) struct Draft {
    pub(super) container: u32,
    literals: Vec<Range<usize>>,
    literal_start: usize,
}

#[derive(Default)]
pub(super) struct Repeats {
    templates: Vec<Template>,
    latest: usize,
    misses: usize,
    hits: usize,
}

impl Draft {
    pub(super) fn new(container: u32, start: usize) -> Draft {
        Draft { container, literals: Vec::new(), literal_start: start }
    }

    pub(super) fn add_number(&mut self, bytes: Range<usize>) {
        self.literals.push(self.literal_start..bytes.start);
        self.literal_start = bytes.end;
    }
}

impl Repeats {
    pub(super) fn add(&mut self, mut draft: Draft, end: usize) {
        if self.templates.len() < MAX_TEMPLATES {
            draft.literals.push(draft.literal_start..end);
            self.latest = self.templates.len();
            self.templates.push(Template {
                container: draft.container,
                literals: draft.literals,
                successor: 0,
            });
        }
    }

    /// If the dict at `start` repeats a template, returns it and where it ends.
    #[inline]
    pub(super) fn recognize(
        &mut self,
        input: &[u8],
        start: usize,
        document: &mut Document<'_>,
    ) -> Option<(Value, usize)> {
        let expected = self
            .templates
            .get(self.latest)
            .filter(|_| self.misses <= self.hits + 2 * MAX_TEMPLATES)?
            .successor;
        let mut candidates = [expected].into_iter().chain((0..self.templates.len()).rev());
        let found =
            candidates.find_map(|at| Some((at, self.templates[at].read(input, start, document)?)));
        self.misses += usize::from(found.is_none());
        let (at, found) = found?;
        self.hits += 1;
        self.templates[self.latest].successor = at;
        self.latest = at;
        Some(found)
    }
}

impl Template {
    #[inline]
    fn read(
        &self,
        input: &[u8],
        start: usize,
        document: &mut Document<'_>,
    ) -> Option<(Value, usize)> {
        let (first, others) = self.literals.split_first()?;
        let mut rest = input[start..].strip_prefix(&input[first.clone()])?;
        let numbers = document.numbers.len();
        for literal in others {
            let Some((number, after)) = number(rest).and_then(|(number, after)| {
                Some((number, after_literal(after, &input[literal.clone()])?))
            }) else {
                document.numbers.truncate(numbers);
                return None;
            };
            document.numbers.push(number);
            rest = after;
        }
        Some((
            Value::Repeat { of: self.container, numbers: numbers as u32 },
            input.len() - rest.len(),
        ))
    }
}

/// Most literals are one key of two bytes, which a call to `memcmp` would cost more than.
#[inline(always)]
fn after_literal<'a>(bytes: &'a [u8], literal: &[u8]) -> Option<&'a [u8]> {
    match (literal, bytes) {
        ([a, b], [c, d, rest @ ..]) => (a == c && b == d).then_some(rest),
        _ => bytes.strip_prefix(literal),
    }
}

/// A number in any of its pickled forms, and what follows it.
#[inline(always)]
pub(super) fn number(bytes: &[u8]) -> Option<(Value, &[u8])> {
    let (&opcode, rest) = bytes.split_first()?;
    match opcode {
        // BININT1, BININT2, BININT, BINFLOAT, LONG1
        b'K' => rest.split_first().map(|(&number, rest)| (Value::Int(number.into()), rest)),
        b'M' => rest
            .split_first_chunk()
            .map(|(&number, rest)| (Value::Int(u16::from_le_bytes(number).into()), rest)),
        b'J' => rest
            .split_first_chunk()
            .map(|(&number, rest)| (Value::Int(i32::from_le_bytes(number).into()), rest)),
        b'G' => rest
            .split_first_chunk()
            .map(|(&number, rest)| (Value::Float(f64::from_be_bytes(number)), rest)),
        0x8a => match rest.split_first()? {
            (8, rest) => rest
                .split_first_chunk()
                .map(|(&number, rest)| (Value::Int(i64::from_le_bytes(number)), rest)),
            (&length, rest) => {
                rest.split_at_checked(length.into()).map(|(number, rest)| (long(number), rest))
            }
        },
        _ => None,
    }
}

/// A number too wide for us is none that a dump needs.
fn long(bytes: &[u8]) -> Value {
    let mut wide = [if bytes.last().is_some_and(|&last| last >= 0x80) { 0xff } else { 0 }; 8];
    let Some(low) = wide.get_mut(..bytes.len()) else { return Value::Int(0) };
    low.copy_from_slice(bytes);
    Value::Int(i64::from_le_bytes(wide))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_numbers_keep_their_sign() {
        assert_eq!(
            [long(&[]), long(&[0xfe]), long(&[0xff, 0x00])],
            [Value::Int(0), Value::Int(-2), Value::Int(255)]
        );
    }
}
