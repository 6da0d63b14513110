//! Parts, and the table entry that says how each kind of them is found, changed and removed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wire::client::Request;

use crate::types::KINDS;
use crate::value::{children, digest, text};

/// Marks the kinds that have no id or time of creation to be told apart by.
pub const OWNER_TAG: &str = "queuebridge:stack";

pub type Tags = BTreeMap<String, String>;

/// Names one part on the server.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub kind: String,
    /// Those of its parent come first.
    pub names: Vec<String>,
}

impl Address {
    pub fn name(&self, index: usize) -> &str {
        self.names.get(index).map_or("", String::as_str)
    }

    pub fn key(&self) -> String {
        json!([self.kind, self.names]).to_string()
    }

    /// The kind, and its turn when parts are removed.
    pub fn kind(&self) -> Option<(usize, &'static Kind)> {
        KINDS.iter().copied().enumerate().find(|(_, kind)| kind.noun == self.kind)
    }

    pub fn parent(&self) -> Option<Self> {
        let (kind, count) = self.kind()?.1.parent?;
        Some(Self { kind: kind.noun.into(), names: self.names.iter().take(count).cloned().collect() })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        // The end of an ARN is enough for people.
        let short = |name| if str::starts_with(name, "arn:") { name.rsplit(':').next().unwrap_or(name) } else { name };
        let names: Vec<_> = self.names.iter().map(|name| short(name).trim_start_matches("rule/")).collect();
        write!(formatter, "{} {}", self.kind, names.join(", "))
    }
}

/// A part as the server has it.
pub struct Seen<'a> {
    pub address: &'a Address,
    /// The answer to its kind's `read`, or null.
    pub answer: &'a Value,
}

impl Seen<'_> {
    pub fn name(&self, index: usize) -> &str {
        self.address.name(index)
    }

    pub fn text(&self, pointer: &str) -> Option<String> {
        text(self.answer.pointer(pointer)?).ok()
    }

    /// The stamp of a part that is an item of `list`, with `name` as its `member`.
    pub fn among(list: &Value, member: &str, name: &str) -> Option<String> {
        list.as_array()?.iter().any(|item| item[member] == name).then(String::new)
    }

    /// The statements of the policy that the answer has as text.
    pub fn statements(&self) -> Value {
        let mut policy: Value =
            self.text("/Policy").and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        crate::value::items(policy.get_mut("Statement").map(Value::take).unwrap_or_default()).into()
    }
}

/// The calls that set a part, given the request that would create it.
type Setting = fn(&Seen, &Request) -> Vec<Request>;
type Reading = fn(&Address) -> Request;

pub struct Kind {
    /// Part of the stored format.
    pub noun: &'static str,
    /// What it is attached to, and how many of its names are that one's.
    pub parent: Option<(&'static Kind, usize)>,
    pub read: Reading,
    /// `None` if the part is not there.
    pub stamp: fn(&Seen) -> Option<String>,
    pub create: Setting,
    /// It must also undo what the template no longer says.
    pub update: Setting,
    pub delete: fn(&Seen) -> Vec<Request>,
    pub tagging: Option<Tagging>,
    /// The members of the creating request that no update can change.
    pub fixed: &'static [&'static str],
    /// Where the creating request names what the part is useless without.
    pub needs: &'static [&'static str],
    /// Where the answer has attributes that only the server knows.
    pub attributes: &'static [(&'static str, &'static str)],
    /// Where the answer counts the messages or events that would go with it.
    pub contents: &'static [&'static str],
    /// Whether its deletion would take along other resources, which need not be the stack's.
    pub has_occupants: bool,
}

impl Kind {
    /// A kind that exists if it can be read, and that its creating request also updates.
    pub const fn new(noun: &'static str, read: Reading, delete: fn(&Seen) -> Vec<Request>) -> Self {
        Self {
            noun,
            parent: None,
            read,
            stamp: |_| Some(String::new()),
            create: |_, create| vec![create.clone()],
            update: |_, create| vec![create.clone()],
            delete,
            tagging: None,
            fixed: &[],
            needs: &[],
            attributes: &[],
            contents: &[],
            has_occupants: false,
        }
    }
}

pub struct Tagging {
    pub add: fn(&Seen, &Tags) -> Request,
    pub remove: fn(&Seen, &[&String]) -> Request,
}

/// Tags as EventBridge, Scheduler and IAM take them.
pub fn pairs(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

/// A part as the template wants it.
pub struct Part {
    pub kind: &'static Kind,
    pub address: Address,
    pub create: Request,
    pub tags: Tags,
    /// Where it comes from among the resource's properties.
    pub path: Vec<String>,
}

impl Part {
    pub fn digest(&self) -> String {
        digest(format!("{}{}", self.create.input, json!(self.tags)))
    }

    /// A member that cannot change, and that the server's `answer` has with another value.
    pub fn fixed_otherwise(&self, answer: &Value) -> Option<&'static str> {
        // IAM wraps what it describes.
        let levels = || children(answer).map(|(_, child)| child).chain([answer]);
        let differs = |member: &&str| {
            let found = levels().find_map(|level| level[member].as_str());
            found.zip(self.create.input[member].as_str()).is_some_and(|(found, wanted)| found != wanted)
        };
        self.kind.fixed.iter().copied().find(differs)
    }

    pub fn fixed_digest(&self) -> String {
        digest(self.kind.fixed.iter().map(|member| self.create.input[member].to_string()).collect::<String>())
    }
}
