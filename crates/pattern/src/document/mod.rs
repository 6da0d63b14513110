//! JSON as a flat tape of tokens that borrow their text.
//!
//! A value is a slice of the tape: its own token, then those of everything inside it. Nothing here recurses, and
//! numbers and escapes stay as they were written.

mod scan;
mod value;
mod write;

pub use scan::JsonError;
pub(crate) use scan::Problem;
pub use value::Value;
pub(crate) use write::Strings;
pub use write::write_json_string;

/// How deeply objects and arrays may nest in an event's detail (AWS's limit).
pub const MAX_DETAIL_DEPTH: usize = 1000;
/// A whole event has one more level: its envelope.
const MAX_EVENT_DEPTH: usize = MAX_DETAIL_DEPTH + 1;

/// The type of a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// How a token's text relates to its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    /// The text is compact JSON, and for a string also its value.
    Compact,
    /// A string whose text holds JSON escapes.
    Escaped,
    /// The text cannot be copied out as JSON: a composed string, or a container that is composed or holds white space.
    Loose,
}

#[derive(Clone, Copy, Debug)]
struct Token<'a> {
    /// The value as written; for a string, without its quotes.
    text: &'a str,
    /// The tokens this value takes, itself included. A member takes one for its name, then its value's.
    len: u32,
    kind: Kind,
    form: Form,
}

impl<'a> Token<'a> {
    fn loose(kind: Kind, text: &'a str) -> Self {
        Self { text, len: 1, kind, form: Form::Loose }
    }
}

/// The memory of a finished [`Document`], kept so that the next one need not allocate.
#[derive(Debug, Default)]
pub struct Buffer(Vec<Token<'static>>);

/// One valid JSON value.
#[derive(Clone, Debug)]
pub struct Document<'a> {
    tape: Vec<Token<'a>>,
}

impl<'a> Document<'a> {
    /// Scans any JSON text that nests no deeper than a whole event may.
    pub fn parse(text: &'a str) -> Result<Self, JsonError> {
        Self::parse_in(text, Buffer::default())
    }

    /// Like [`Document::parse`], in the memory of an earlier document.
    pub fn parse_in(text: &'a str, buffer: Buffer) -> Result<Self, JsonError> {
        let mut tape = buffer.0;
        scan::scan(text, MAX_EVENT_DEPTH, &mut tape)?;
        Ok(Self { tape })
    }

    /// Scans an event's detail: an object of at most [`MAX_DETAIL_DEPTH`] levels.
    pub fn parse_detail(text: &'a str) -> Result<Self, JsonError> {
        let mut tape = Vec::new();
        scan::scan_detail(text, &mut tape)?;
        Ok(Self { tape })
    }

    /// The document that is the string `text`, for a payload that is not JSON.
    pub fn string(text: &'a str) -> Self {
        Self { tape: vec![Token::loose(Kind::String, text)] }
    }

    pub fn root(&self) -> Value<'_> {
        Value::first_of(&self.tape)
    }

    pub fn into_buffer(mut self) -> Buffer {
        self.tape.clear();
        // Collecting in place keeps the allocation and drops the borrow.
        Buffer(self.tape.into_iter().map(|token| Token::loose(token.kind, "")).collect())
    }
}

/// Composes an object from borrowed parts, so that an envelope or a queue record is read without being serialised.
///
/// ```
/// use queuebridge_pattern::{Builder, Pattern};
///
/// let mut record = Builder::new();
/// record.string("messageId", "m-1").body("body", r#"{"size": 3}"#);
/// assert!(Pattern::parse(r#"{"body": {"size": [3]}}"#).unwrap().matches(record.finish().root()));
/// ```
#[derive(Debug)]
pub struct Builder<'a> {
    tape: Vec<Token<'a>>,
}

impl Default for Builder<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Builder<'a> {
    pub fn new() -> Self {
        Self::new_in(Buffer::default())
    }

    /// Like [`Builder::new`], in the memory of an earlier document.
    pub fn new_in(buffer: Buffer) -> Self {
        let mut tape = buffer.0;
        tape.push(Token::loose(Kind::Object, ""));
        Self { tape }
    }

    /// Adds a string. `text` is its value, not JSON.
    pub fn string(&mut self, name: &'a str, text: &'a str) -> &mut Self {
        self.push_string(name);
        self.push_string(text);
        self
    }

    /// Adds an array of strings.
    pub fn strings(&mut self, name: &'a str, texts: impl IntoIterator<Item = &'a str>) -> &mut Self {
        self.container(name, Kind::Array, |array| texts.into_iter().for_each(|text| array.push_string(text)))
    }

    /// Adds an object, whose members `fill` adds.
    pub fn object(&mut self, name: &'a str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.container(name, Kind::Object, fill)
    }

    /// Adds a value of another document.
    pub fn value(&mut self, name: &'a str, value: Value<'a>) -> &mut Self {
        self.push_string(name);
        self.tape.extend_from_slice(value.tokens);
        self
    }

    /// Adds JSON text that [`Document::parse_detail`] would accept. On an error nothing is added.
    pub fn detail(&mut self, name: &'a str, text: &'a str) -> Result<&mut Self, JsonError> {
        self.push_string(name);
        if let Err(error) = scan::scan_detail(text, &mut self.tape) {
            self.tape.pop();
            return Err(error);
        }
        Ok(self)
    }

    /// Adds a message body as a pipe sees it: JSON if it is an object or an array, else a string.
    pub fn body(&mut self, name: &'a str, text: &'a str) -> &mut Self {
        self.push_string(name);
        let opens = text.trim_ascii_start().starts_with(['{', '[']);
        if !opens || scan::scan(text, MAX_EVENT_DEPTH, &mut self.tape).is_err() {
            self.push_string(text);
        }
        self
    }

    pub fn finish(mut self) -> Document<'a> {
        self.close(0);
        Document { tape: self.tape }
    }

    fn container(&mut self, name: &'a str, kind: Kind, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.push_string(name);
        let start = self.tape.len();
        self.tape.push(Token::loose(kind, ""));
        fill(self);
        self.close(start);
        self
    }

    fn push_string(&mut self, text: &'a str) {
        self.tape.push(Token::loose(Kind::String, text));
    }

    fn close(&mut self, start: usize) {
        self.tape[start].len = u32::try_from(self.tape.len() - start).expect("a tape that long would take 96 GiB");
    }
}
