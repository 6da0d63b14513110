//! Reads a policy document. An unknown element is refused: skipping a misspelt `Condition` would widen a grant.

use serde_json::{Map, Value};

use super::{Attachment, Condition, Decision, Grantee, Selector, Statement};
use crate::arn;

type Object = Map<String, Value>;
type Result<T> = std::result::Result<T, String>;

const STATEMENT_ELEMENTS: [&str; 9] =
    ["Sid", "Effect", "Principal", "NotPrincipal", "Action", "NotAction", "Resource", "NotResource", "Condition"];

pub(super) fn statements(json: &str, attachment: Attachment) -> Result<Vec<Statement>> {
    let document = serde_json::from_str(json).map_err(|error| format!("The policy is not valid JSON: {error}."))?;
    let document = object_of(&document, "A policy", &["Version", "Id", "Statement"])?;
    let statements = document.get("Statement").ok_or("The policy has no Statement.")?;
    one_or_many(statements).iter().map(|value| statement(value, attachment)).collect()
}

fn statement(value: &Value, attachment: Attachment) -> Result<Statement> {
    let statement = object_of(value, "A statement", &STATEMENT_ELEMENTS)?;
    let effect = match value["Effect"].as_str() {
        Some("Allow") => Decision::Allow,
        Some("Deny") => Decision::Deny,
        _ => return Err("Effect must be Allow or Deny.".into()),
    };
    let principals = match (selector(statement, "Principal", grantees)?, attachment) {
        (Some(_), Attachment::Identity) => return Err("An identity's policy cannot name a Principal.".into()),
        (None, Attachment::Identity) => Selector::EVERYTHING,
        (principals, Attachment::Resource) => principals.unwrap_or(Selector::NOTHING),
    };
    let actions = selector(statement, "Action", texts)?.ok_or("A statement has no Action.")?;
    let resources = match (selector(statement, "Resource", texts)?, attachment) {
        (None, Attachment::Identity) => return Err("A statement has no Resource.".into()),
        // A trust policy names no resource: it speaks of the one that it is attached to.
        (resources, _) => resources.unwrap_or(Selector::EVERYTHING),
    };
    let conditions = statement.get("Condition").map(conditions).transpose()?.unwrap_or_default();
    Ok(Statement { effect, principals, actions, resources, conditions })
}

/// Reads the element `name`, or its `Not` form.
fn selector<T>(
    statement: &Object,
    name: &str,
    read: fn(&Value, &str) -> Result<Vec<T>>,
) -> Result<Option<Selector<T>>> {
    match (statement.get(name), statement.get(&format!("Not{name}"))) {
        (None, None) => Ok(None),
        (Some(_), Some(_)) => Err(format!("A statement cannot have both {name} and Not{name}.")),
        (Some(value), None) => Ok(Some(Selector { items: read(value, name)?, negated: false })),
        (None, Some(value)) => Ok(Some(Selector { items: read(value, name)?, negated: true })),
    }
}

fn grantees(value: &Value, name: &str) -> Result<Vec<Grantee>> {
    if value == "*" {
        return Ok(vec![Grantee::Anyone]);
    }
    let mut grantees = Vec::new();
    for (kind, names) in object_of(value, name, &["AWS", "Service", "Federated", "CanonicalUser"])? {
        // No caller is ever of the last two kinds.
        grantees.extend(texts(names, name)?.into_iter().filter_map(|name| match kind.as_str() {
            "AWS" => Some(aws_grantee(name)),
            "Service" => Some(Grantee::Service(name)),
            _ => None,
        }));
    }
    Ok(grantees)
}

fn aws_grantee(name: String) -> Grantee {
    match arn::fields(&name) {
        Some([_, "iam", _, account, "root"]) => Grantee::Account(account.into()),
        Some(_) => Grantee::Arn(name),
        None if name == "*" => Grantee::Anyone,
        None => Grantee::Account(name),
    }
}

fn conditions(value: &Value) -> Result<Vec<Condition>> {
    let mut conditions = Vec::new();
    for (operator, tests) in object(value, "Condition")? {
        for (key, values) in object(tests, operator)? {
            conditions.push(Condition::new(operator, key, texts(values, key)?));
        }
    }
    Ok(conditions)
}

/// Booleans and numbers may be written without quotes.
fn texts(value: &Value, name: &str) -> Result<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err(format!("{name} must be a string or a list of strings.")),
    };
    one_or_many(value).iter().map(text).collect()
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn object<'a>(value: &'a Value, name: &str) -> Result<&'a Object> {
    value.as_object().ok_or_else(|| format!("{name} must be an object."))
}

fn object_of<'a>(value: &'a Value, name: &str, elements: &[&str]) -> Result<&'a Object> {
    let object = object(value, name)?;
    match object.keys().find(|key| !elements.contains(&key.as_str())) {
        Some(key) => Err(format!("{name} cannot have the element {key}.")),
        None => Ok(object),
    }
}
