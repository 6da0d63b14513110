//! The tests that a pattern can put to one scalar. Each takes time linear in the scalar.

use std::borrow::Cow;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use compact_str::CompactString;
use memchr::memmem;

use crate::document::{Kind, Value};

/// A scalar of an event, decoded once for all the operators that look at it.
pub(crate) enum Scalar<'a> {
    String(Cow<'a, str>),
    Number(f64),
    /// `true`, `false`, `null`, or a number that a float cannot hold, as written.
    Word(&'a str),
}

impl<'a> Scalar<'a> {
    pub(crate) fn of(value: Value<'a>) -> Self {
        let decoded = match value.kind() {
            Kind::String => value.as_str().map(Self::String),
            _ => value.as_f64().map(Self::Number),
        };
        decoded.unwrap_or(Self::Word(value.written()))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Operator {
    Exists,
    Word(CompactString),
    Numeric(RangeInclusive<f64>),
    Text(Anchor, CompactString),
    /// Holds the text folded.
    TextIgnoringCase(Anchor, CompactString),
    Wildcard(Box<Wildcard>),
    Cidr(Block),
    AnythingBut(Vec<Operator>),
}

/// The part of a string that is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Anchor {
    Whole,
    Prefix,
    Suffix,
}

impl Operator {
    pub(crate) fn accepts(&self, scalar: &Scalar<'_>) -> bool {
        match (self, scalar) {
            (Self::Exists, _) => true,
            (Self::AnythingBut(excluded), _) => !excluded.iter().any(|operator| operator.accepts(scalar)),
            (Self::Word(expected), Scalar::Word(word)) => **expected == **word,
            (Self::Numeric(range), Scalar::Number(number)) => range.contains(number),
            (Self::Text(anchor, expected), Scalar::String(text)) => match anchor {
                Anchor::Whole => **text == **expected,
                Anchor::Prefix => text.starts_with(&**expected),
                Anchor::Suffix => text.ends_with(&**expected),
            },
            (Self::TextIgnoringCase(anchor, expected), Scalar::String(text)) => {
                let mut folded = text.chars().map(fold_char);
                match anchor {
                    Anchor::Whole => folded.eq(expected.chars()),
                    Anchor::Prefix => expected.chars().all(|c| folded.next() == Some(c)),
                    Anchor::Suffix => expected.chars().rev().all(|c| folded.next_back() == Some(c)),
                }
            }
            (Self::Wildcard(wildcard), Scalar::String(text)) => wildcard.matches(text),
            (Self::Cidr(block), Scalar::String(text)) => {
                text.parse().is_ok_and(|address| Block::around(address, block.bits) == Some(*block))
            }
            _ => false,
        }
    }
}

/// Maps strings that differ only in case to the same string.
pub(crate) fn fold_case(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(fold_char).collect() }
}

fn fold_char(c: char) -> char {
    fn single(mut chars: impl ExactSizeIterator<Item = char>) -> Option<char> {
        if chars.len() == 1 { chars.next() } else { None }
    }
    if c.is_ascii() {
        return c.to_ascii_lowercase();
    }
    // Through upper case, because some letters have two lower cases, such as sigma.
    let upper = single(c.to_uppercase()).unwrap_or(c);
    single(upper.to_lowercase()).unwrap_or(upper)
}

/// The literal parts of a wildcard with at least one star.
#[derive(Clone, Debug)]
pub(crate) struct Wildcard {
    pub(crate) prefix: CompactString,
    pub(crate) middle: Vec<CompactString>,
    pub(crate) suffix: CompactString,
}

impl Wildcard {
    /// The earliest place for each part leaves the most room for the rest, so nothing is tried twice.
    fn matches(&self, text: &str) -> bool {
        let between = text.strip_prefix(&*self.prefix).and_then(|text| text.strip_suffix(&*self.suffix));
        between.is_some_and(|between| {
            let mut parts = self.middle.iter().map(CompactString::as_bytes);
            let rest =
                parts.try_fold(between.as_bytes(), |rest, part| rest.get(memmem::find(rest, part)? + part.len()..));
            rest.is_some()
        })
    }
}

/// The addresses that share their first `bits` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    first: IpAddr,
    pub(crate) bits: u8,
}

impl Block {
    /// `None` if the address has fewer than `bits` bits.
    pub(crate) fn around(address: IpAddr, bits: u8) -> Option<Self> {
        let mask = !u128::MAX.unbounded_shr(bits.into());
        let first = match address {
            IpAddr::V4(v4) if bits <= 32 => IpAddr::V4((v4.to_bits() & (mask >> 96) as u32).into()),
            IpAddr::V6(v6) if bits <= 128 => IpAddr::V6((v6.to_bits() & mask).into()),
            _ => return None,
        };
        Some(Self { first, bits })
    }
}
