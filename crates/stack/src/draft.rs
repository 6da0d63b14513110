//! What a resource type works on while it turns properties into parts.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wire::Operation;
use wire::client::{Misfit, Request};

use crate::deployment::Code;
use crate::mistake::{At, Mistake, Result, wrong};
use crate::part::{Address, Kind, Part, Tags};
use crate::record::Site;
use crate::value::{Members, digest, known_members, take, text};

/// The length of the ending that makes a generated name unique, as on AWS.
const SUFFIX_CHARS: usize = 12;
/// Of one resource (ours). Each may hold a copy of the same document.
const PARTS_MAX: usize = 500;

pub struct Draft<'a> {
    pub id: &'a str,
    pub site: &'a Site,
    /// Those that have not been taken yet.
    pub properties: Members,
    pub metadata: &'a Value,
    pub package: &'a dyn Fn(&Code) -> std::result::Result<String, String>,
    /// The one that the resource is named after comes first.
    pub parts: Vec<Part>,
    /// What `Ref` and `Fn::GetAtt` yield.
    pub attributes: BTreeMap<&'static str, String>,
    pub notes: Vec<String>,
}

impl From<Misfit> for Mistake {
    fn from(Misfit { path, reason }: Misfit) -> Self {
        Self { path, reason }
    }
}

impl Draft<'_> {
    pub fn take(&mut self, name: &str) -> Value {
        take(&mut self.properties, name)
    }

    pub fn get(&self, name: &str) -> &Value {
        self.properties.get(name).unwrap_or(&Value::Null)
    }

    pub fn text(&self, name: &str) -> Result<String> {
        text(self.get(name)).at(name)
    }

    pub fn text_or(&self, name: &str, default: &str) -> Result<String> {
        if self.get(name).is_null() { Ok(default.into()) } else { self.text(name) }
    }

    /// The properties that are left, with `more`.
    pub fn rest(&mut self, more: Value) -> Value {
        crate::value::overlaid(std::mem::take(&mut self.properties).into(), more)
    }

    /// Takes the name that `property` gives, or generates one.
    pub fn name(&mut self, property: &str, chars_max: usize, kind: &Kind) -> Result<String> {
        match self.take(property) {
            Value::Null => Ok(self.generated_name(chars_max, kind.fixed)),
            given => text(&given).at(property),
        }
    }

    /// The same at every run. It changes with the `fixed` properties, which is how a resource is replaced.
    pub fn generated_name(&self, chars_max: usize, fixed: &[&str]) -> String {
        let Site { stack, region, .. } = self.site;
        let fixed: Vec<_> = fixed.iter().map(|name| self.get(name)).collect();
        let suffix = digest(json!([stack, region, self.id, fixed]).to_string())[..SUFFIX_CHARS].to_uppercase();
        let room = chars_max - SUFFIX_CHARS - "--".len();
        let id: String = self.id.chars().take(room - stack.len().min(room / 2)).collect();
        let stack: String = stack.chars().take(room - id.len()).collect();
        format!("{}-{id}-{suffix}", stack.trim_end_matches('-'))
    }

    /// Takes `Tags`, as a list of pairs or as a mapping.
    pub fn tags(&mut self) -> Result<Tags> {
        let pair = |pair: Value| {
            let mut pair = known_members(pair, "Key Value")?;
            Ok((text(&take(&mut pair, "Key")).at("Key")?, take(&mut pair, "Value")))
        };
        let given: Result<Members> = match self.take("Tags") {
            Value::Array(pairs) => pairs.into_iter().enumerate().map(|(index, one)| pair(one).at(index)).collect(),
            other => crate::value::members(other),
        };
        let tag = |(key, value): (String, Value)| {
            if value.is_null() { Ok(String::new()) } else { text(&value).at(&key) }.map(|value| (key, value))
        };
        given.and_then(|given| given.into_iter().map(tag).collect()).at("Tags")
    }

    /// Adds the part that `input` creates, once that fits the operation's model.
    pub fn add<T: Operation>(&mut self, kind: &'static Kind, names: &[&str], input: Value) -> Result<&mut Part> {
        if self.parts.len() == PARTS_MAX {
            return wrong(format!("a resource can have at most {PARTS_MAX} parts"));
        }
        let create = Request::fitted::<T>(input)?;
        create.validate().map_err(|error| Mistake::quoting(error.message(), &create.input))?;
        let address = Address { kind: kind.noun.into(), names: names.iter().map(|name| (*name).into()).collect() };
        Ok(self.parts.push_mut(Part { kind, address, create, tags: Tags::new(), path: Vec::new() }))
    }

    /// Runs `build` on each item of the list `property`, and notes where its parts come from.
    pub fn each(&mut self, property: &str, list: Value, build: impl Fn(&mut Self, Value) -> Result<()>) -> Result<()> {
        for (index, item) in crate::value::items(list).into_iter().enumerate() {
            let (path, first) = ([property.to_owned(), index.to_string()], self.parts.len());
            build(self, item).under(&path)?;
            self.parts[first..].iter_mut().for_each(|part| part.path = path.to_vec());
        }
        Ok(())
    }

    pub fn expose<const N: usize>(&mut self, attributes: [(&'static str, &str); N]) {
        self.attributes.extend(attributes.map(|(name, value)| (name, value.into())));
    }

    /// Drops those of the space-separated `properties` that are given, and says so in the plan.
    pub fn pass_over(&mut self, properties: &str, why: &str) {
        let given: Vec<_> = properties.split_whitespace().filter(|name| !self.take(name).is_null()).collect();
        if !given.is_empty() {
            self.notes.push(format!("{} not applied: {why}", given.join(", ")));
        }
    }
}
