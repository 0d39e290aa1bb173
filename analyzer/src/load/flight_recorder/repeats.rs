//! Recognizing a pickled entry as an earlier one with other numbers in it.
//!
//! A job makes the same few dozen calls over and over, and PyTorch pickles each with the same bytes
//! but for its counters and times. Comparing those bytes is far quicker than running them.

use super::document::Value;

/// BINFLOAT
pub(super) const FLOAT: u8 = b'G';

/// With more kinds of entry than this, a dump does not repeat enough to be worth the search.
const MAX_TEMPLATES: usize = 192;

/// The bytes of one dict that defines nothing, split at the numbers that are its own values.
pub(super) struct Template<'a> {
    pub(super) container: u32,
    /// Each stretch of bytes that a number follows, and whether that is a float.
    parts: Vec<(&'a [u8], bool)>,
    /// What follows the last number. While the dict is being read, all the rest of the input.
    tail: &'a [u8],
    /// The last two templates that have matched next, the latest first.
    successors: [usize; 2],
}

#[derive(Default)]
pub(super) struct Repeats<'a> {
    templates: Vec<Template<'a>>,
    latest: usize,
    misses: usize,
    hits: usize,
}

impl<'a> Repeats<'a> {
    /// `rest` is what follows the dict.
    pub(super) fn add(&mut self, mut template: Template<'a>, rest: &[u8]) {
        if self.templates.len() < MAX_TEMPLATES {
            template.tail = up_to(template.tail, rest);
            self.latest = self.templates.len();
            self.templates.push(template);
        }
    }

    /// Reads dicts into `values` for as long as they repeat templates, and returns what follows.
    #[inline(never)]
    pub(super) fn read_run(
        &mut self,
        mut rest: &'a [u8],
        numbers: &mut Vec<i64>,
        values: &mut Vec<Value>,
    ) -> &'a [u8] {
        let is_worthwhile = self.misses <= self.hits + 2 * MAX_TEMPLATES;
        'run: while let Some(latest) = self.templates.get(self.latest).filter(|_| is_worthwhile) {
            let ([first, second], start) = (latest.successors, numbers.len());
            for attempt in 0..self.templates.len() + 2 {
                let at = [first, second].get(attempt).copied().unwrap_or_else(|| attempt - 2);
                let Some(after) = self.templates[at].read(rest, numbers) else {
                    numbers.truncate(start);
                    continue;
                };
                values.push(Value::Repeat {
                    of: self.templates[at].container,
                    numbers: start as u32,
                });
                if at != first {
                    self.templates[self.latest].successors = [at, first];
                }
                (self.latest, self.hits, rest) = (at, self.hits + 1, after);
                continue 'run;
            }
            self.misses += 1;
            break;
        }
        rest
    }
}

impl<'a> Template<'a> {
    /// Starts on a dict that is being read in the ordinary way, at the start of `rest`.
    pub(super) fn new(container: u32, rest: &'a [u8]) -> Template<'a> {
        Template { container, parts: Vec::new(), tail: rest, successors: [0; 2] }
    }

    /// The number lies between the starts of `from` and of `rest`.
    pub(super) fn add_number(&mut self, is_float: bool, from: &[u8], rest: &'a [u8]) {
        self.parts.push((up_to(self.tail, from), is_float));
        self.tail = rest;
    }

    #[inline(always)]
    fn read(&self, mut rest: &'a [u8], numbers: &mut Vec<i64>) -> Option<&'a [u8]> {
        for &(literal, is_float) in &self.parts {
            rest = after_literal(rest, literal)?;
            if is_float != (rest.first() == Some(&FLOAT)) {
                return None;
            }
            let (bits, after) = number(rest)?;
            numbers.push(bits);
            rest = after;
        }
        after_literal(rest, self.tail)
    }
}

/// `bytes` without their end, `rest`.
fn up_to<'a>(bytes: &'a [u8], rest: &[u8]) -> &'a [u8] {
    &bytes[..bytes.len() - rest.len()]
}

/// Literals are short, most of them one key of two bytes, so a call to `memcmp` would cost more.
#[inline(always)]
fn after_literal<'a>(bytes: &'a [u8], literal: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = bytes.split_at_checked(literal.len())?;
    let is_same = match literal.len() {
        2..4 => are_same_by::<2>(start, literal),
        4..8 => are_same_by::<4>(start, literal),
        8..16 => are_same_by::<8>(start, literal),
        16.. => are_same_by::<16>(start, literal),
        _ => start == literal,
    };
    is_same.then_some(rest)
}

/// For equal lengths of at least `N`.
#[inline(always)]
fn are_same_by<const N: usize>(a: &[u8], b: &[u8]) -> bool {
    a.last_chunk::<N>() == b.last_chunk::<N>()
        && a.as_chunks::<N>().0.iter().zip(b.as_chunks::<N>().0).all(|(a, b)| a == b)
}

/// A number in any of its pickled forms, as an integer or a float's bits, and what follows it.
#[inline(always)]
pub(super) fn number(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let (&opcode, rest) = bytes.split_first()?;
    match opcode {
        // BININT1, BININT2, BININT, BINFLOAT, LONG1
        b'K' => rest.split_first().map(|(&number, rest)| (number.into(), rest)),
        b'M' => rest
            .split_first_chunk()
            .map(|(&number, rest)| (u16::from_le_bytes(number).into(), rest)),
        b'J' => rest
            .split_first_chunk()
            .map(|(&number, rest)| (i32::from_le_bytes(number).into(), rest)),
        FLOAT => rest.split_first_chunk().map(|(&number, rest)| (i64::from_be_bytes(number), rest)),
        0x8a => match rest.split_first()? {
            (8, rest) => {
                rest.split_first_chunk().map(|(&number, rest)| (i64::from_le_bytes(number), rest))
            }
            (&length, rest) => {
                rest.split_at_checked(length.into()).map(|(number, rest)| (long(number), rest))
            }
        },
        _ => None,
    }
}

/// A number too wide for us is none that a dump needs.
fn long(bytes: &[u8]) -> i64 {
    let mut wide = [if bytes.last().is_some_and(|&last| last >= 0x80) { 0xff } else { 0 }; 8];
    let Some(low) = wide.get_mut(..bytes.len()) else { return 0 };
    low.copy_from_slice(bytes);
    i64::from_le_bytes(wide)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_numbers_keep_their_sign() {
        assert_eq!([long(&[]), long(&[0xfe]), long(&[0xff, 0x00])], [0, -2, 255]);
    }

    #[test]
    fn a_literal_of_any_length_is_compared_in_every_byte() {
        for length in 0..40 {
            let (literal, bytes) = (vec![7; length], vec![7; length + 1]);
            assert_eq!(after_literal(&bytes, &literal), Some(&[7][..]));
            for at in 0..length {
                let mut other = bytes.clone();
                other[at] = 8;
                assert_eq!(after_literal(&other, &literal), None);
            }
        }
    }
}
