//! AWS's wording for a refused pattern, with the position at which its streaming parser would have stood.

use crate::document::{JsonError, Kind, Problem, Value};

/// AWS quotes this much of the pattern in a message.
const MAX_QUOTED_CHARS: usize = 500;

/// A refused pattern. It displays as the message of the `InvalidEventPatternException`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Event pattern is not valid. Reason: {reason}")]
pub struct PatternError {
    reason: String,
}

impl PatternError {
    /// The message without its opening words, for the services that word those differently.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into() }
    }
}

/// The text of a pattern. The values given to its methods were scanned from it.
#[derive(Clone, Copy)]
pub(super) struct Source<'a>(pub(super) &'a str);

impl Source<'_> {
    /// Refuses a value for its type: the parser has read a whole number or word, but only an opening quote or bracket.
    pub(super) fn at(self, value: Value<'_>, reason: impl AsRef<str>) -> PatternError {
        let read = match value.kind() {
            Kind::String => 0,
            Kind::Object | Kind::Array => 1,
            _ => value.written().len(),
        };
        self.error(self.start(value) + read, reason.as_ref())
    }

    /// Refuses a value that has been read to its end.
    pub(super) fn after(self, value: Value<'_>, reason: impl AsRef<str>) -> PatternError {
        let closing_quote = usize::from(value.kind() == Kind::String);
        self.error(self.start(value) + value.written().len() + closing_quote, reason.as_ref())
    }

    pub(super) fn malformed(self, error: JsonError) -> PatternError {
        const VALUES: &str = "(JSON String, Number, Array, Object or token 'null', 'true' or 'false')";
        let rest = &self.0[error.offset..];
        let Some(found) = rest.chars().next() else {
            return self.error(error.offset, "Unexpected end-of-input");
        };
        let expectation = match error.problem {
            Problem::Value if found.is_alphabetic() => {
                let word = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or(rest);
                let reason = format!("Unrecognized token '{word}': was expecting {VALUES}");
                return self.error(error.offset + word.len(), &reason);
            }
            Problem::TooDeep(_) => return self.error(error.offset, &format!("Filter is {}", error.problem)),
            Problem::Value => format!("expected a valid value {VALUES}"),
            Problem::Name => "was expecting double-quote to start field name".to_owned(),
            Problem::Colon => "was expecting a colon to separate field name and value".to_owned(),
            other => other.to_string(),
        };
        self.error(error.offset, &format!("Unexpected character ('{found}' (code {})): {expectation}", found as u32))
    }

    fn start(self, value: Value<'_>) -> usize {
        value.written().as_ptr().addr() - self.0.as_ptr().addr()
    }

    fn error(self, offset: usize, reason: &str) -> PatternError {
        let before = &self.0[..offset];
        let line = 1 + before.matches('\n').count();
        let column = 1 + before.rsplit('\n').next().unwrap_or(before).encode_utf16().count();
        let quoted: String = self.0.chars().take(MAX_QUOTED_CHARS).collect();
        let cut = match self.0[quoted.len()..].chars().count() {
            0 => String::new(),
            count => format!("[truncated {count} chars]"),
        };
        PatternError::new(format!("{reason}\n at [Source: (String)\"{quoted}\"{cut}; line: {line}, column: {column}]"))
    }
}
