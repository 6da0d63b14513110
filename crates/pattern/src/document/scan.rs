//! The validating scan of JSON text (RFC 8259) onto a tape: one pass, no recursion, no allocation but the tape's.

use super::{Form, Kind, MAX_DETAIL_DEPTH, Token};

/// Why text is not acceptable JSON, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at byte {offset}")]
pub struct JsonError {
    pub(crate) problem: Problem,
    pub(crate) offset: usize,
}

impl JsonError {
    /// Whether the text was refused for its nesting rather than its syntax.
    pub fn is_too_deep(&self) -> bool {
        matches!(self.problem, Problem::TooDeep(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("expected a value")]
    Value,
    #[error("expected an object")]
    Object,
    #[error("expected a field name in double quotes")]
    Name,
    #[error("expected a colon")]
    Colon,
    #[error("expected a comma or a closing bracket")]
    Comma,
    #[error("expected a digit")]
    Digit,
    #[error("expected a closing quote")]
    Quote,
    #[error("expected the end of the text")]
    End,
    #[error("invalid escape in a string")]
    Escape,
    #[error("unescaped control character in a string")]
    Control,
    #[error("nested deeper than {0} levels")]
    TooDeep(usize),
    #[error("text longer than 4 GiB")]
    TooLong,
}

/// Appends the tokens of `text` to `tape`, or leaves `tape` as it was.
pub(super) fn scan<'a>(text: &'a str, max_depth: usize, tape: &mut Vec<Token<'a>>) -> Result<(), JsonError> {
    /// Typical events have a token for about this many bytes, and never need the tape to grow.
    const BYTES_PER_TOKEN: usize = 8;
    const MAX_RESERVED_TOKENS: usize = 1024;

    let start = tape.len();
    if u32::try_from(start + text.len()).is_err() {
        return Err(JsonError { problem: Problem::TooLong, offset: 0 });
    }
    tape.reserve((text.len() / BYTES_PER_TOKEN).min(MAX_RESERVED_TOKENS));
    let mut scanner = Scanner { text, at: 0, last_space: 0, tape, open: 0, depth: 0 };
    let result = scanner.run(max_depth).map_err(|problem| JsonError { problem, offset: scanner.at });
    result.inspect_err(|_| tape.truncate(start))
}

pub(super) fn scan_detail<'a>(text: &'a str, tape: &mut Vec<Token<'a>>) -> Result<(), JsonError> {
    let rest = text.trim_ascii_start();
    if !rest.starts_with('{') {
        return Err(JsonError { problem: Problem::Object, offset: text.len() - rest.len() });
    }
    scan(text, MAX_DETAIL_DEPTH, tape)
}

struct Scanner<'a, 't> {
    text: &'a str,
    at: usize,
    /// Where white space was last skipped: a container that began at or after it is compact.
    last_space: usize,
    tape: &'t mut Vec<Token<'a>>,
    /// The innermost open container. Until it closes, its `len` is its parent's place and its `text` runs to the end.
    open: usize,
    depth: usize,
}

impl Scanner<'_, '_> {
    fn run(&mut self, max_depth: usize) -> Result<(), Problem> {
        loop {
            match self.next_byte() {
                Some(b'"') => self.string()?,
                Some(bracket @ (b'{' | b'[')) => {
                    if self.depth == max_depth {
                        return Err(Problem::TooDeep(max_depth));
                    }
                    let (kind, closer) = if bracket == b'{' { (Kind::Object, b'}') } else { (Kind::Array, b']') };
                    self.open(kind);
                    if self.next_byte() != Some(closer) {
                        self.name_if_in(kind)?;
                        continue;
                    }
                }
                Some(b'-' | b'0'..=b'9') => self.number()?,
                Some(b't') => self.word("true", Kind::Bool)?,
                Some(b'f') => self.word("false", Kind::Bool)?,
                _ => self.word("null", Kind::Null)?,
            }
            if !self.advance()? {
                return Ok(());
            }
        }
    }

    /// Moves from the end of a value to the start of the next. False at the end of the text.
    #[inline(always)]
    fn advance(&mut self) -> Result<bool, Problem> {
        while self.depth > 0 {
            match (self.next_byte(), self.tape[self.open].kind) {
                (Some(b','), kind) => {
                    self.at += 1;
                    return self.name_if_in(kind).map(|()| true);
                }
                (Some(b'}'), Kind::Object) | (Some(b']'), Kind::Array) => self.close(),
                _ => return Err(Problem::Comma),
            }
        }
        self.next_byte().map_or(Ok(false), |_| Err(Problem::End))
    }

    #[inline(always)]
    fn name_if_in(&mut self, container: Kind) -> Result<(), Problem> {
        if container == Kind::Object {
            if self.next_byte() != Some(b'"') {
                return Err(Problem::Name);
            }
            self.string()?;
            if self.next_byte() != Some(b':') {
                return Err(Problem::Colon);
            }
            self.at += 1;
        }
        Ok(())
    }

    fn open(&mut self, kind: Kind) {
        self.tape.push(Token { text: &self.text[self.at..], len: self.open as u32, kind, form: Form::Compact });
        self.open = self.tape.len() - 1;
        self.depth += 1;
        self.at += 1;
    }

    fn close(&mut self) {
        self.at += 1;
        self.depth -= 1;
        let len = (self.tape.len() - self.open) as u32;
        let token = &mut self.tape[self.open];
        let start = self.text.len() - token.text.len();
        token.text = &self.text[start..self.at];
        if self.last_space > start {
            token.form = Form::Loose;
        }
        self.open = std::mem::replace(&mut token.len, len) as usize;
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// Skips white space and returns the byte after it, unconsumed.
    #[inline(always)]
    fn next_byte(&mut self) -> Option<u8> {
        loop {
            let byte = self.byte()?;
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return Some(byte);
            }
            self.last_space = self.at;
            self.at += 1;
        }
    }

    #[inline(always)]
    fn push(&mut self, start: usize, kind: Kind, form: Form) {
        self.tape.push(Token { text: &self.text[start..self.at], len: 1, kind, form });
    }

    fn word(&mut self, word: &str, kind: Kind) -> Result<(), Problem> {
        let start = self.at;
        if !self.text.as_bytes()[start..].starts_with(word.as_bytes()) {
            return Err(Problem::Value);
        }
        self.at += word.len();
        self.push(start, kind, Form::Compact);
        Ok(())
    }

    fn number(&mut self) -> Result<(), Problem> {
        let start = self.at;
        self.skip(b"-");
        if !self.skip(b"0") {
            self.digits()?;
        }
        if self.skip(b".") {
            self.digits()?;
        }
        if self.skip(b"eE") {
            self.skip(b"+-");
            self.digits()?;
        }
        self.push(start, Kind::Number, Form::Compact);
        Ok(())
    }

    #[inline(always)]
    fn skip<const N: usize>(&mut self, one_of: &[u8; N]) -> bool {
        let found = one_of.iter().any(|byte| self.byte() == Some(*byte));
        self.at += usize::from(found);
        found
    }

    fn digits(&mut self) -> Result<(), Problem> {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(Problem::Digit) } else { Ok(()) }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(), Problem> {
        self.at += 1;
        let (start, mut form) = (self.at, Form::Compact);
        loop {
            self.at += plain_len(&self.text.as_bytes()[self.at..]);
            match self.byte() {
                Some(b'"') => break,
                Some(b'\\') => {
                    form = Form::Escaped;
                    self.at += escape_len(&self.text.as_bytes()[self.at + 1..]).ok_or(Problem::Escape)?;
                }
                Some(_) => return Err(Problem::Control),
                None => return Err(Problem::Quote),
            }
        }
        self.push(start, Kind::String, form);
        self.at += 1;
        Ok(())
    }
}

fn escape_len(after_backslash: &[u8]) -> Option<usize> {
    match after_backslash {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => Some(6),
        _ => None,
    }
}

/// The number of bytes before the first quote, backslash or control character.
#[inline(always)]
pub(super) fn plain_len(bytes: &[u8]) -> usize {
    /// Most strings end within this many words, before vector instructions would pay for their set-up.
    const SHORT_WORDS: usize = 5;
    const ONES: u64 = u64::MAX / 0xff;

    let mut len = 0;
    for word in bytes.as_chunks::<8>().0.iter().take(SHORT_WORDS) {
        let word = u64::from_le_bytes(*word);
        // Sets the high bit of the first byte under `limit`, and of no byte before it.
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES * 0x80);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let special = equal(b'"') | equal(b'\\') | below(word, 0x20);
        if special != 0 {
            return len + special.trailing_zeros() as usize / 8;
        }
        len += 8;
    }
    len + long_plain_len(&bytes[len..])
}

fn long_plain_len(bytes: &[u8]) -> usize {
    // `|` in place of `||`, so that a block is tested with a few vector instructions.
    let special = |byte: &u8| (*byte == b'"') | (*byte == b'\\') | (*byte < 0x20);
    let blocks = bytes.as_chunks::<32>().0.iter();
    let len = 32 * blocks.take_while(|block| !block.iter().fold(false, |any, byte| any | special(byte))).count();
    len + bytes[len..].iter().take_while(|byte| !special(byte)).count()
}
