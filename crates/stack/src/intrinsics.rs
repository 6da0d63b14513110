//! Works out values: references, the intrinsic functions and dynamic references.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::mistake::{At, Mistake, Result, wrong};
use crate::parameters::{self, Parameter};
use crate::record::State;
use crate::template::Template;
use crate::value::{Budget, Members, digest, intrinsic, items, text, texts, weight};

/// What is printed for a secret.
pub const MASK: &str = "****";
/// Functions and conditions within each other (ours).
const DEPTH_MAX: usize = 128;

/// What references to a resource yield.
pub enum Exposed {
    /// `Ref` is among them.
    Attributes(BTreeMap<&'static str, String>),
    /// It was skipped. References get a made-up name or ARN.
    StandIn { name: String, arn: String },
    /// Its condition is false.
    Absent,
}

pub struct Scope<'a> {
    template: &'a Template,
    state: &'a State,
    given: &'a BTreeMap<String, String>,
    parameters: BTreeMap<String, Parameter>,
    pub declared_conditions: Members,
    /// `None` while it is being decided.
    pub conditions: BTreeMap<String, Option<bool>>,
    pub resources: BTreeMap<String, Exposed>,
    pub imports: BTreeSet<String>,
    /// Each secret, and each value made from one that no longer shows it whole.
    pub secrets: BTreeSet<String>,
    /// Grows whenever a secret is read.
    pub secret_reads: usize,
    pub budget: Budget,
    depth: usize,
}

/// A piece of the text of an `Fn::Sub`.
pub enum Piece<'a> {
    Text(&'a str),
    Name(&'a str),
}

pub fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, (name, after))) = rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        pieces.push(Piece::Text(before));
        match name.strip_prefix('!') {
            Some(literal) => pieces.extend(["${", literal, "}"].map(Piece::Text)),
            None => pieces.push(Piece::Name(name.trim())),
        }
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// The arguments of a function that takes exactly `N`.
pub fn arguments<const N: usize>(argument: &Value) -> Result<&[Value; N]> {
    let all = argument.as_array().and_then(|all| all.as_slice().try_into().ok());
    all.ok_or_else(|| Mistake::new(format!("takes a list of {N}")))
}

impl<'a> Scope<'a> {
    pub fn new(template: &'a Template, state: &'a State, given: &'a BTreeMap<String, String>) -> Result<Self> {
        let parameters = parameters::resolve(template.section("Parameters"), given).at("Parameters")?;
        let secrets = parameters.values().filter(|one| one.is_secret).filter_map(|one| one.value.clone());
        Ok(Self {
            secrets: secrets.flat_map(texts).flatten().collect(),
            template,
            state,
            given,
            parameters,
            declared_conditions: Members::new(),
            conditions: BTreeMap::new(),
            resources: BTreeMap::new(),
            imports: BTreeSet::new(),
            secret_reads: 0,
            budget: Budget::default(),
            depth: 0,
        })
    }

    pub fn mask(&self, text: &str) -> String {
        // A message may quote one as JSON does.
        let escaped = |secret: &str| {
            let quoted = json!(secret).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        let mut secrets: Vec<_> = secrets.flat_map(|secret| [escaped(secret), secret.clone()]).collect();
        // One may be part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(text.into(), |text, secret| text.replace(&secret, MASK))
    }

    /// A resource's properties, with dynamic references filled in.
    pub fn properties(&mut self, properties: &Value) -> Result<Value> {
        let mut properties = self.value(properties)?;
        self.fill(&mut properties).map(|()| properties)
    }

    /// `AWS::NoValue` gives null.
    pub fn value(&mut self, value: &Value) -> Result<Value> {
        self.optional(value).map(Option::unwrap_or_default)
    }

    pub fn text(&mut self, value: &Value) -> Result<String> {
        text(&self.value(value)?)
    }

    pub fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == DEPTH_MAX {
            return wrong(format!("functions and conditions can nest at most {DEPTH_MAX} deep"));
        }
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    fn optional(&mut self, value: &Value) -> Result<Option<Value>> {
        self.deeper(|scope| match (intrinsic(value), value) {
            (Some(("Ref", name)), _) if name == "AWS::NoValue" => Ok(None),
            (Some(("Fn::If", argument)), _) => scope.branch(argument).at("Fn::If").and_then(|one| scope.optional(one)),
            (Some((name, argument)), _) => {
                let reads = scope.secret_reads;
                let result = scope.function(name, argument).at(name)?;
                scope.budget.spend(weight(&result))?;
                if scope.secret_reads > reads && matches!(name, "Fn::Base64" | "Fn::Select" | "Fn::Split") {
                    scope.secrets.extend(texts(result.clone()).unwrap_or_default());
                }
                Ok(Some(result))
            }
            (None, Value::Array(items)) => {
                let each = items.iter().enumerate().map(|(index, item)| scope.optional(item).at(index));
                each.filter_map(Result::transpose).collect::<Result<_>>().map(Some)
            }
            (None, Value::Object(members)) => {
                let each = members.iter().map(|(name, value)| Ok(scope.optional(value).at(name)?.map(|v| (name, v))));
                each.filter_map(Result::transpose).collect::<Result<_>>().map(Some)
            }
            (None, scalar) => Ok(Some(scalar.clone())),
        })
    }

    fn function(&mut self, name: &str, argument: &Value) -> Result<Value> {
        if name == "Fn::Sub" {
            return self.substitute(argument).map(Value::from);
        }
        let argument = self.value(argument)?;
        Ok(match name {
            "Ref" => self.reference(&text(&argument)?)?,
            "Fn::GetAtt" => match texts(argument)?.join(".").split_once('.') {
                Some((id, attribute)) => self.attribute(id, attribute)?,
                None => return wrong("takes a resource and an attribute, such as Queue.Arn"),
            },
            "Fn::Join" => {
                let [glue, list] = arguments(&argument)?;
                let (glue, list) = (text(glue).at(0)?, texts(list.clone()).at(1)?);
                self.budget.spend(glue.len().saturating_mul(list.len()))?;
                list.join(&glue).into()
            }
            "Fn::Split" => {
                let [separator, whole] = arguments(&argument)?;
                let (separator, whole) = (text(separator).at(0)?, text(whole).at(1)?);
                self.budget.spend(whole.matches(&separator).count() * size_of::<Value>())?;
                whole.split(&separator).collect()
            }
            "Fn::Select" => {
                let [index, list] = arguments(&argument)?;
                let chosen = text(index)?.parse().ok().and_then(|index: usize| list.get(index));
                chosen.cloned().ok_or_else(|| Mistake::new("the list has no item at that index"))?
            }
            "Fn::FindInMap" => self.find_in_map(items(argument))?,
            "Fn::ImportValue" => self.import(text(&argument)?)?,
            "Fn::Base64" => BASE64_STANDARD.encode(text(&argument)?).into(),
            "Fn::Length" => items(argument).len().into(),
            "Fn::ToJsonString" => argument.to_string().into(),
            "Fn::GetAZs" => {
                let region = Some(text(&argument).unwrap_or_default()).filter(|region| !region.is_empty());
                ["a", "b", "c"]
                    .map(|zone| format!("{}{zone}", region.as_ref().unwrap_or(&self.state.site.region)))
                    .into()
            }
            _ => return wrong("is not a function that can be used here"),
        })
    }

    fn reference(&mut self, name: &str) -> Result<Value> {
        let site = &self.state.site;
        if let Some(Parameter { value, is_secret }) = self.parameters.get(name) {
            self.secret_reads += usize::from(*is_secret);
            let advice = || format!("there is no Parameter Store here: give the value with --parameter {name}=VALUE");
            return value.clone().ok_or_else(|| Mistake::new(advice()));
        }
        Ok(match name {
            "AWS::AccountId" => json!(site.account),
            "AWS::NotificationARNs" => json!([]),
            "AWS::Partition" => json!(wire::partition(&site.region)),
            "AWS::Region" => json!(site.region),
            "AWS::StackName" => json!(site.stack),
            "AWS::URLSuffix" => json!("amazonaws.com"),
            "AWS::StackId" => {
                let (arn, id) = (site.arn("cloudformation", &format!("stack/{}", site.stack)), digest(&site.stack));
                json!(format!("{arn}/{}", [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..32]].join("-")))
            }
            _ => self.attribute(name, "Ref")?,
        })
    }

    fn attribute(&self, id: &str, name: &str) -> Result<Value> {
        match self.resources.get(id) {
            None => wrong(format!("there is no parameter or resource {id} that can be used here")),
            Some(Exposed::Absent) => wrong(format!("{id} is not created, because its condition is false")),
            Some(Exposed::StandIn { arn, .. }) if name.ends_with("Arn") => Ok(json!(arn)),
            Some(Exposed::StandIn { name, .. }) => Ok(json!(name)),
            Some(Exposed::Attributes(all)) => all.get(name).map(|value| json!(value)).ok_or_else(|| {
                let known: Vec<_> = all.keys().copied().filter(|name| *name != "Ref").collect();
                Mistake::new(format!("{id} has no attribute {name}; it has [{}]", known.join(", ")))
            }),
        }
    }

    fn substitute(&mut self, argument: &Value) -> Result<String> {
        let (pattern, variables) = match argument.as_array().map(Vec::as_slice) {
            Some([pattern, variables]) => (pattern, self.value(variables).at(1)?),
            Some([pattern]) => (pattern, Value::Null),
            _ => (argument, Value::Null),
        };
        let mut result = String::new();
        for piece in pieces(&text(pattern)?) {
            let value = match piece {
                Piece::Text(text) => text.into(),
                Piece::Name(name) => match (variables.get(name), name.split_once('.')) {
                    (Some(value), _) => value.clone(),
                    (None, Some((id, attribute))) if !self.resources.contains_key(name) => {
                        self.attribute(id, attribute)?
                    }
                    (None, _) => self.reference(name)?,
                },
            };
            self.budget.spend(weight(&value))?;
            result += &text(&value).or_else(|_| wrong("each variable must be a single value"))?;
        }
        Ok(result)
    }

    fn find_in_map(&self, mut keys: Vec<Value>) -> Result<Value> {
        let default = (keys.len() == 4).then(|| keys.remove(3)["DefaultValue"].clone());
        let [map, first, second] = &texts(keys.into())?[..] else { return wrong("takes a mapping and two keys") };
        let found = self.template.section("Mappings")[map][first].get(second).cloned().or(default);
        found.ok_or_else(|| Mistake::new(format!("Mappings has no {map}.{first}.{second}")))
    }

    fn import(&mut self, name: String) -> Result<Value> {
        let value = self.state.others.values().find_map(|links| links.exports.get(&name));
        let value = value.ok_or_else(|| Mistake::new(format!("no stack in this account and region exports {name}")))?;
        self.imports.insert(name);
        Ok(self.state.site.imported(value).into())
    }

    /// There is no Secrets Manager or Parameter Store to ask, so the user gives each value, and it counts as a secret.
    fn fill(&mut self, value: &mut Value) -> Result<()> {
        match value {
            Value::Array(items) => items.iter_mut().enumerate().try_for_each(|(index, item)| self.fill(item).at(index)),
            Value::Object(members) => members.iter_mut().try_for_each(|(name, value)| self.fill(value).at(name)),
            Value::String(text) if text.contains("{{resolve:") => {
                let (mut filled, mut rest) = (String::new(), text.as_str());
                while let Some((start, (name, after))) =
                    rest.find("{{resolve:").and_then(|start| Some((start, rest[start + 2..].split_once("}}")?)))
                {
                    let Some(secret) = self.given.get(name) else {
                        return wrong(format!(
                            "nothing here can look this up: give it with --parameter '{name}=VALUE'"
                        ));
                    };
                    self.budget.spend(secret.len())?;
                    self.secrets.insert(secret.clone());
                    self.secret_reads += 1;
                    filled.extend([&rest[..start], secret]);
                    rest = after;
                }
                *text = filled + rest;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
