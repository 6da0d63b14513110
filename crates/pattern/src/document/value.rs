//! Reading a value on the tape.

use std::borrow::Cow;
use std::{fmt, iter};

use super::{Form, Kind, Token};

/// A value inside a [`Document`](super::Document). It displays as compact JSON.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(super) tokens: &'a [Token<'a>],
}

impl<'a> Value<'a> {
    pub(super) fn first_of(tokens: &'a [Token<'a>]) -> Self {
        Self { tokens: &tokens[..tokens[0].len as usize] }
    }

    pub fn kind(self) -> Kind {
        self.tokens[0].kind
    }

    /// Whether this is an object or an array.
    pub fn is_container(self) -> bool {
        matches!(self.kind(), Kind::Object | Kind::Array)
    }

    /// A string's value. Half a surrogate pair reads as U+FFFD.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        (self.kind() == Kind::String).then(|| self.tokens[0].decoded())
    }

    /// A number's value, if a 64-bit float holds every digit that was written.
    pub fn as_f64(self) -> Option<f64> {
        (self.kind() == Kind::Number).then(|| exact_float(self.written()))?
    }

    /// An object's member. Of duplicate names, the last wins.
    pub fn get(self, name: &str) -> Option<Self> {
        self.members().filter(|(key, _)| key == name).last().map(|(_, value)| value)
    }

    /// An object's members in the order written; nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> + Clone {
        let mut rest = self.inside(Kind::Object);
        iter::from_fn(move || {
            let name = rest.split_off_first()?;
            Some((name.decoded(), Self::take(&mut rest)?))
        })
    }

    /// An array's elements; nothing for any other value.
    pub fn elements(self) -> impl Iterator<Item = Self> + Clone {
        let mut rest = self.inside(Kind::Array);
        iter::from_fn(move || Self::take(&mut rest))
    }

    /// The value itself or, for an array, its elements and those of the arrays inside it.
    pub(crate) fn flatten(self) -> impl Iterator<Item = Self> {
        let mut rest = self.tokens;
        iter::from_fn(move || {
            while rest.first()?.kind == Kind::Array {
                rest = &rest[1..];
            }
            Self::take(&mut rest)
        })
    }

    /// The slice of the scanned text that this value came from; for a string, without its quotes.
    pub(crate) fn written(self) -> &'a str {
        self.tokens[0].text
    }

    fn inside(self, kind: Kind) -> &'a [Token<'a>] {
        if self.kind() == kind { &self.tokens[1..] } else { &[] }
    }

    #[inline]
    fn take(rest: &mut &'a [Token<'a>]) -> Option<Self> {
        let len = rest.first()?.len as usize;
        rest.split_off(..len).map(|tokens| Self { tokens })
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = String::new();
        self.write_json(&mut json);
        formatter.write_str(&json)
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl<'a> Token<'a> {
    #[inline]
    pub(super) fn decoded(&self) -> Cow<'a, str> {
        if self.form == Form::Escaped { Cow::Owned(unescape(self.text)) } else { Cow::Borrowed(self.text) }
    }
}

/// Decodes escapes that the scan has validated.
fn unescape(mut text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    while let Some((plain, escape)) = text.split_once('\\') {
        out.push_str(plain);
        if escape.starts_with('u') {
            text = &text[plain.len()..];
            let units = iter::from_fn(|| {
                let (digits, rest) = text.strip_prefix("\\u")?.split_at(4);
                text = rest;
                u16::from_str_radix(digits, 16).ok()
            });
            out.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        out.push(match escape.as_bytes()[0] {
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            itself => char::from(itself),
        });
        text = &escape[1..];
    }
    out + text
}

fn exact_float(text: &str) -> Option<f64> {
    // Adding zero turns -0 into 0, so that equal numbers have equal bits.
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())? + 0.0;
    if text == "0" || (text.len() <= f64::DIGITS as usize && number.is_normal()) {
        return Some(number);
    }
    let written = significant_digits(text);
    let survives = |printed: String| significant_digits(&printed) == written;
    let precision = u8::try_from(written.len().saturating_sub(1)).ok().map(usize::from)?;
    (survives(format!("{number:e}")) || survives(format!("{number:.precision$e}"))).then_some(number)
}

fn significant_digits(number: &str) -> String {
    let digits: String = number.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}
