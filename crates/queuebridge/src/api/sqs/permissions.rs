//! AddPermission and RemovePermission, which edit a queue's policy.

use engine::access::is_account;
use engine::queues::{Queue, invalid_value};
use serde_json::{Value, json};
use wire::Error;
use wire::sqs::error::OVER_LIMIT;
use wire::sqs::{AddPermissionRequest, RemovePermissionRequest};

use super::attributes::{self, listed};
use super::{access, is_name, queues};
use crate::api::Caller;

/// In one statement (AWS's limit).
const ACTIONS_MAX: usize = 7;

pub async fn add(caller: &Caller<'_>, request: AddPermissionRequest) -> Result<(), Error> {
    check(&request)?;
    let AddPermissionRequest { queue_url, label, aws_account_ids, actions } = &request;
    let change = |queue: &Queue| {
        edit_statements(queue, |statements| {
            if statements.iter().any(|statement| statement["Sid"] == *label) {
                return Err(invalid_value("Label", label, "Already exists."));
            }
            let root = |account| format!("arn:{}:iam::{account}:root", wire::partition(&queue.region));
            statements.push(json!({
                "Sid": label,
                "Effect": "Allow",
                "Principal": { "AWS": one_or_list(aws_account_ids.iter().map(root).collect()) },
                "Action": one_or_list(actions.iter().map(|action| format!("SQS:{action}")).collect()),
                "Resource": queue.arn,
            }));
            Ok(())
        })
    };
    queues::update(caller, queue_url, change).await
}

fn check(AddPermissionRequest { label, aws_account_ids, actions, .. }: &AddPermissionRequest) -> Result<(), Error> {
    if !is_name(label) {
        return Err(invalid_value("Label", label, "It must be 1 to 80 letters, digits, hyphens or underscores."));
    }
    for (parameter, values) in [("AWSAccountIds", aws_account_ids), ("Actions", actions)] {
        if values.is_empty() {
            return Err(Error::missing_parameter(parameter));
        }
    }
    if let Some(id) = aws_account_ids.iter().find(|id| !is_account(id)) {
        return Err(invalid_value("PrincipalId", id, "Unable to verify."));
    }
    if actions.len() > ACTIONS_MAX {
        return Err(OVER_LIMIT.with(format!("{} Actions were found, maximum allowed is {ACTIONS_MAX}.", actions.len())));
    }
    let is_shareable = |action: &str| action == "*" || access::SHAREABLE.contains(&&*format!("sqs:{action}"));
    actions.iter().find(|action| !is_shareable(action)).map_or(Ok(()), |action| {
        Err(invalid_value(
            "ActionName",
            format!("SQS:{action}"),
            "Only the queue owner is allowed to invoke this action.",
        ))
    })
}

pub async fn remove(
    caller: &Caller<'_>,
    RemovePermissionRequest { queue_url, label }: RemovePermissionRequest,
) -> Result<(), Error> {
    let change = |queue: &Queue| {
        edit_statements(queue, |statements| {
            let position = statements.iter().position(|statement| statement["Sid"] == label);
            statements.remove(position.ok_or_else(|| invalid_value("Label", &label, "can't find label."))?);
            Ok(())
        })
    };
    queues::update(caller, &queue_url, change).await
}

/// A policy that is left without statements is removed.
pub fn edit_statements(queue: &Queue, edit: impl FnOnce(&mut Vec<Value>) -> Result<(), Error>) -> Result<Queue, Error> {
    let mut document = match &queue.attributes.policy {
        Some(policy) => serde_json::from_str(policy.text()).expect("a policy is a JSON object"),
        None => json!({ "Version": "2008-10-17", "Id": format!("{}/SQSDefaultPolicy", queue.arn) }),
    };
    let mut statements = listed(&document["Statement"]).to_vec();
    edit(&mut statements)?;
    let (mut queue, remains) = (queue.clone(), !statements.is_empty());
    document["Statement"] = statements.into();
    queue.attributes.policy = remains.then(|| attributes::policy(&document.to_string())).transpose()?;
    Ok(queue)
}

fn one_or_list(values: Vec<String>) -> Value {
    <[String; 1]>::try_from(values).map_or_else(Value::from, |[one]| one.into())
}
