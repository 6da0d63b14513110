//! Writing values back as text, without white space.

use super::scan::plain_len;
use super::{Form, Kind, Token, Value};

/// How the strings in a value are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strings {
    /// As JSON.
    Quoted,
    /// Escaped but without quotes, for a place inside a JSON string.
    Escaped,
    /// As their values, for free text.
    Plain,
}

impl Value<'_> {
    /// Appends this value as compact JSON. Numbers and escapes stay as they were written.
    pub fn write_json(self, out: &mut String) {
        self.write(Strings::Quoted, out);
    }

    pub(crate) fn write(self, strings: Strings, out: &mut String) {
        struct Open {
            end: usize,
            is_object: bool,
            written: usize,
        }
        let (mut at, mut open) = (0, Vec::<Open>::new());
        while let Some(token) = self.tokens.get(at) {
            if let Some(parent) = open.last_mut() {
                if parent.written > 0 {
                    out.push(if parent.is_object && parent.written % 2 == 1 { ':' } else { ',' });
                }
                parent.written += 1;
            }
            let end = at + token.len as usize;
            at = match token.kind {
                Kind::Object | Kind::Array if token.form == Form::Loose || strings != Strings::Quoted => {
                    let is_object = token.kind == Kind::Object;
                    out.push(if is_object { '{' } else { '[' });
                    open.push(Open { end, is_object, written: 0 });
                    at + 1
                }
                Kind::String => {
                    strings.write_token(token, out);
                    end
                }
                _ => {
                    out.push_str(token.text);
                    end
                }
            };
            while let Some(closed) = open.pop_if(|container| container.end == at) {
                out.push(if closed.is_object { '}' } else { ']' });
            }
        }
    }
}

impl Strings {
    pub(crate) fn write(self, text: &str, out: &mut String) {
        self.write_token(&Token::loose(Kind::String, text), out);
    }

    fn write_token(self, token: &Token<'_>, out: &mut String) {
        let quote = if self == Self::Quoted { "\"" } else { "" };
        out.push_str(quote);
        match (self, token.form) {
            (Self::Plain, _) => out.push_str(&token.decoded()),
            (_, Form::Loose) => escape(token.text, out),
            _ => out.push_str(token.text),
        }
        out.push_str(quote);
    }
}

/// Appends `text` as a JSON string, quotes included.
pub fn write_json_string(text: &str, out: &mut String) {
    Strings::Quoted.write(text, out);
}

fn escape(mut text: &str, out: &mut String) {
    loop {
        let (plain, rest) = text.split_at(plain_len(text.as_bytes()));
        out.push_str(plain);
        match rest.as_bytes().first() {
            None => return,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(control) => out.push_str(&format!("\\u{control:04x}")),
        }
        text = &rest[1..];
    }
}
