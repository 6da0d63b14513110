//! Static descriptions of the API types. Validation, the Query and REST codecs and `Debug` all read
//! these, so each exists once instead of once a type.

use std::sync::OnceLock;

use regex::Regex;

pub struct Shape {
    pub(crate) kind: Kind,
    pub(crate) sensitive: bool,
    /// Bounds the value of a number, and the length of anything else.
    pub(crate) min: Option<f64>,
    pub(crate) max: Option<f64>,
    pub(crate) pattern: Option<&'static Pattern>,
    /// The values of an enum.
    pub(crate) values: &'static [&'static str],
}

pub(crate) enum Kind {
    Blob,
    Boolean,
    Double,
    Integer,
    Long,
    String,
    Timestamp,
    /// In Query and XML, a flattened list has no `member` level.
    List {
        item: &'static Shape,
        flattened: bool,
    },
    Map {
        key: &'static Member,
        value: &'static Member,
    },
    Structure {
        name: &'static str,
        members: &'static [Member],
    },
}

pub(crate) struct Member {
    /// The name in JSON.
    pub name: &'static str,
    /// The name in a form, an XML document, a URL or a header.
    pub wire_name: &'static str,
    pub shape: &'static Shape,
    pub required: bool,
    pub location: Location,
}

/// Where a REST operation carries a member.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Location {
    Body,
    Header,
    /// The member is the whole body.
    Payload,
    Querystring,
    StatusCode,
    Uri,
}

/// A constraint on a string, compiled on first use.
pub(crate) struct Pattern {
    /// As AWS quotes it.
    pub text: &'static str,
    translated: &'static str,
    compiled: OnceLock<Regex>,
}

impl Shape {
    pub(crate) const fn new(kind: Kind) -> Self {
        Self { kind, sensitive: false, min: None, max: None, pattern: None, values: &[] }
    }

    pub(crate) const fn sensitive(self) -> Self {
        Self { sensitive: true, ..self }
    }

    pub(crate) const fn min(self, min: f64) -> Self {
        Self { min: Some(min), ..self }
    }

    pub(crate) const fn max(self, max: f64) -> Self {
        Self { max: Some(max), ..self }
    }

    pub(crate) const fn pattern(self, pattern: &'static Pattern) -> Self {
        Self { pattern: Some(pattern), ..self }
    }

    pub(crate) const fn one_of(self, values: &'static [&'static str]) -> Self {
        Self { values, ..self }
    }

    /// Empty for anything but a structure.
    pub(crate) fn members(&self) -> &'static [Member] {
        match self.kind {
            Kind::Structure { members, .. } => members,
            _ => &[],
        }
    }

    pub(crate) fn has_member(&self, at: impl Fn(Location) -> bool) -> bool {
        self.members().iter().any(|member| at(member.location))
    }

    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self.kind, Kind::List { .. } | Kind::Map { .. } | Kind::Structure { .. })
    }
}

impl Member {
    pub const fn new(name: &'static str, shape: &'static Shape) -> Self {
        Self { name, wire_name: name, shape, required: false, location: Location::Body }
    }

    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub const fn named(self, wire_name: &'static str) -> Self {
        Self { wire_name, ..self }
    }

    pub const fn at(self, location: Location) -> Self {
        Self { location, ..self }
    }

    /// The name in AWS's validation messages, which has a lowercase initial.
    pub fn name_in_messages(&self) -> String {
        self.name[..1].to_ascii_lowercase() + &self.name[1..]
    }
}

impl Pattern {
    pub const fn new(text: &'static str, translated: &'static str) -> Self {
        Self { text, translated, compiled: OnceLock::new() }
    }

    pub fn matches(&self, value: &str) -> bool {
        self.compiled.get_or_init(|| Regex::new(self.translated).expect("generated patterns compile")).is_match(value)
    }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    #[test]
    fn every_generated_pattern_compiles() {
        let sources = [
            include_str!("generated/cloudwatch.rs"),
            include_str!("generated/events.rs"),
            include_str!("generated/lambda.rs"),
            include_str!("generated/pipes.rs"),
            include_str!("generated/scheduler.rs"),
            include_str!("generated/sts.rs"),
        ];
        for source in sources {
            let patterns: Vec<_> = source.lines().filter_map(|line| line.split_once(r#", "^(?:"#)).collect();
            assert!(!patterns.is_empty());
            for (_, rest) in patterns {
                let literal = format!(r#""^(?:{}"#, rest.trim_end_matches(");"));
                Regex::new(&serde_json::from_str::<String>(&literal).unwrap()).unwrap();
            }
        }
    }
}
