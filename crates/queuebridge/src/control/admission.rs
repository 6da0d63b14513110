//! Lets a rule or a bus send to a queue, as AWS's console does when the queue is chosen there.

use axum::Json;
use engine::queues::{Queue, SEND_ACTION, invalid_value};
use engine::targets::Service;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wire::Arn;
use wire::policy::{self, Decision, Principal};

use super::operator::{Operator, Outcome};
use crate::api::edit_statements;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    queue: String,
    source_arn: String,
}

#[derive(Serialize)]
pub struct Admitted {
    /// False if the queue's policy already allowed it.
    is_changed: bool,
}

pub async fn admit(operator: Operator, Json(Request { queue, source_arn }): Json<Request>) -> Outcome<Admitted> {
    let mut edit = operator.engine.edit().await?;
    let queue = operator.queue(&queue, None, &["sqs:SetQueueAttributes"])?;
    let invalid = |reason| invalid_value("source_arn", &source_arn, reason);
    let is_source = |arn: Arn| arn.service == "events" && arn.account == queue.account;
    // A policy would read these marks as wildcards and variables.
    if !source_arn.parse().is_ok_and(is_source) || source_arn.contains(['*', '?', '$']) {
        return Err(invalid("It must be one rule or bus of the queue's account.").into());
    }
    match decision(&queue, &source_arn) {
        Decision::Allow => return Ok(Json(Admitted { is_changed: false })),
        Decision::Deny => return Err(invalid("A statement of the queue's policy denies it.").into()),
        Decision::Silent | Decision::Delegated => {}
    }
    let changed = edit_statements(&queue, |statements| {
        add_source(statements, &queue.arn, &source_arn);
        Ok(())
    })?;
    edit.put(Queue { modified_at: operator.engine.clock.now(), ..changed });
    edit.commit().await?;
    Ok(Json(Admitted { is_changed: true }))
}

fn decision(queue: &Queue, source_arn: &str) -> Decision {
    let sending = policy::Request {
        principal: Principal::Service(Service::Events.principal()),
        action: SEND_ACTION,
        resource: &queue.arn,
        context: &[("aws:SourceArn", source_arn), ("aws:SourceAccount", &queue.account)],
    };
    queue.attributes.policy.as_ref().map(|policy| policy.evaluate(&sending)).unwrap_or_default()
}

/// The sources share one statement, since a policy has room for few.
fn add_source(statements: &mut Vec<Value>, queue_arn: &str, source_arn: &str) {
    let admitting = |sources: &[Value]| {
        json!({
            "Effect": "Allow",
            "Principal": { "Service": Service::Events.principal() },
            "Action": SEND_ACTION,
            "Resource": queue_arn,
            "Condition": { "ArnEquals": { "aws:SourceArn": sources } },
        })
    };
    let sources = |statement: &Value| {
        statement["Condition"]["ArnEquals"]["aws:SourceArn"].as_array().cloned().unwrap_or_default()
    };
    match statements.iter_mut().find(|statement| **statement == admitting(&sources(statement))) {
        Some(shared) => *shared = admitting(&[sources(shared), vec![source_arn.into()]].concat()),
        None => statements.push(admitting(&[source_arn.into()])),
    }
}
