//! A bus's resource policy, given whole or one statement at a time.

use engine::PolicyDocument;
use engine::buses::Bus;
use serde_json::{Value, json};
use wire::Error;
use wire::error::common::VALIDATION;
use wire::events::error::{POLICY_LENGTH_EXCEEDED, RESOURCE_NOT_FOUND};
use wire::events::{Condition, PutPermissionRequest, RemovePermissionRequest};

use super::buses;
use super::scope::invalid;
use crate::api::Caller;

pub async fn put(caller: &Caller<'_>, request: PutPermissionRequest) -> Result<(), Error> {
    let PutPermissionRequest { event_bus_name, action, principal, statement_id, condition, policy } = request;
    let apply = |bus: &mut Bus| {
        let text = match (policy, statement_id, action, principal, condition) {
            (Some(text), None, None, None, None) => text,
            (None, Some(id), Some(action), Some(principal), condition) => {
                let statement = statement(caller, bus, &id, &action, &principal, condition)?;
                let (document, mut statements) = take_apart(bus);
                match statements.iter_mut().find(|statement| statement["Sid"] == *id) {
                    Some(same) => *same = statement,
                    None => statements.push(statement),
                }
                put_together(document, statements)
            }
            _ => return Err(VALIDATION.with("Give either Policy alone, or StatementId, Action and Principal.")),
        };
        let limit = caller.engine.settings.limits.event_bus_policy_chars;
        if text.chars().count() > limit {
            return Err(POLICY_LENGTH_EXCEEDED.with(format!("The policy can have at most {limit} characters.")));
        }
        bus.policy = Some(parse(text)?);
        Ok(())
    };
    buses::change(caller, event_bus_name.as_deref(), apply).await.map(drop)
}

pub async fn remove(caller: &Caller<'_>, request: RemovePermissionRequest) -> Result<(), Error> {
    let apply = |bus: &mut Bus| {
        let (document, mut statements) = take_apart(bus);
        match (&request.statement_id, request.remove_all_permissions == Some(true)) {
            (None, true) => statements.clear(),
            (Some(id), false) => {
                if statements.extract_if(.., |statement| statement["Sid"] == **id).count() == 0 {
                    return Err(RESOURCE_NOT_FOUND.with("Statement with the provided id does not exist."));
                }
            }
            _ => return Err(VALIDATION.with("Give either StatementId or RemoveAllPermissions.")),
        }
        bus.policy = (!statements.is_empty()).then(|| parse(put_together(document, statements))).transpose()?;
        Ok(())
    };
    buses::change(caller, request.event_bus_name.as_deref(), apply).await.map(drop)
}

fn statement(
    caller: &Caller,
    bus: &Bus,
    id: &str,
    action: &str,
    principal: &str,
    condition: Option<Condition>,
) -> Result<Value, Error> {
    if action != "events:PutEvents" {
        return Err(invalid("Action", "Only events:PutEvents can be granted without a Policy."));
    }
    let principal = match principal {
        "*" => json!("*"),
        account => json!({"AWS": format!("arn:{}:iam::{account}:root", wire::partition(caller.region))}),
    };
    let mut statement =
        json!({"Sid": id, "Effect": "Allow", "Principal": principal, "Action": action, "Resource": bus.arn});
    if let Some(Condition { r#type, key, value }) = condition {
        if (&*r#type, &*key) != ("StringEquals", "aws:PrincipalOrgID") {
            return Err(invalid("Condition", "Its Type must be StringEquals, and its Key aws:PrincipalOrgID."));
        }
        statement["Condition"] = json!({r#type: {key: value}});
    }
    Ok(statement)
}

/// The policy's document, and the statements taken out of it.
fn take_apart(bus: &Bus) -> (Value, Vec<Value>) {
    let stored = bus.policy.as_ref().map(|policy| serde_json::from_str(policy.text()).expect("it parsed as a policy"));
    let mut document: Value = stored.unwrap_or_else(|| json!({"Version": "2012-10-17", "Statement": []}));
    match document["Statement"].take() {
        Value::Array(statements) => (document, statements),
        only => (document, vec![only]),
    }
}

fn put_together(mut document: Value, statements: Vec<Value>) -> String {
    document["Statement"] = statements.into();
    document.to_string()
}

fn parse(text: String) -> Result<PolicyDocument, Error> {
    text.try_into().map_err(|reason| invalid("Policy", reason))
}
