//! What is wrong, and where in the template.

use serde_json::Value;

pub type Result<T> = std::result::Result<T, Mistake>;

#[derive(Debug)]
pub struct Mistake {
    /// Keys, and positions counted from 0. It grows at the front as the mistake is handed up.
    pub path: Vec<String>,
    pub reason: String,
}

impl Mistake {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { path: Vec::new(), reason: reason.into() }
    }

    /// Points at the one of `properties` that a service's `message` names or quotes. Services know no paths.
    pub fn quoting(message: &str, properties: &Value) -> Self {
        let mut best = (0, Vec::new());
        mentioned(message, &squeezed(message), properties, &mut Vec::new(), &mut best);
        Self { path: best.1, reason: message.into() }
    }
}

pub fn wrong<T>(reason: impl Into<String>) -> Result<T> {
    Err(Mistake::new(reason))
}

pub trait At: Sized {
    fn under(self, path: &[impl ToString]) -> Self;

    fn at(self, step: impl ToString) -> Self {
        self.under(&[step])
    }
}

impl<T> At for Result<T> {
    fn under(self, path: &[impl ToString]) -> Self {
        self.map_err(|mut mistake| {
            mistake.path.splice(..0, path.iter().map(ToString::to_string));
            mistake
        })
    }
}

/// "Event pattern" and "eventPattern" both name `EventPattern`.
fn squeezed(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// The longest mention wins, since a short one may be chance.
fn mentioned(message: &str, letters: &str, value: &Value, path: &mut Vec<String>, best: &mut (usize, Vec<String>)) {
    const MENTION_CHARS_MIN: usize = 4;
    let named = path.last().map(|key| squeezed(key)).filter(|key| letters.contains(key)).map(|key| key.len());
    let quoted = value.as_str().filter(|text| message.contains(text)).map(str::len);
    if let Some(length) = named.max(quoted).filter(|length| *length >= MENTION_CHARS_MIN && *length > best.0) {
        *best = (length, path.clone());
    }
    for (step, child) in crate::value::children(value) {
        path.push(step);
        mentioned(message, letters, child, path, best);
        path.pop();
    }
}
