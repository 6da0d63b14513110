//! Event buses, and the statements of their policies.

use serde_json::{Value, json};
use wire::client::Request;
use wire::events::{
    CreateEventBusRequest, DeleteEventBusRequest, DescribeEventBusRequest, PutPermissionRequest,
    RemovePermissionRequest, TagResourceRequest, UntagResourceRequest, UpdateEventBusRequest,
};

use super::{Type, call};
use crate::draft::Draft;
use crate::mistake::{At, Result, wrong};
use crate::part::{Address, Kind, Seen, Tagging, pairs};
use crate::value::{document, items, take, text};

pub const BUS_TYPE: Type = Type::new(
    "AWS::Events::EventBus",
    "DeadLetterConfig Description EventSourceName KmsKeyIdentifier LogConfig Name Policy Tags",
    bus,
);
pub const POLICY_TYPE: Type =
    Type::new("AWS::Events::EventBusPolicy", "Action Condition EventBusName Principal Statement StatementId", policy);

pub static BUS: Kind = Kind {
    stamp: |seen| Some(seen.text("/CreationTime").unwrap_or_default()),
    update: |seen, create| {
        let logs = seen.answer.get("LogConfig").map(|_| json!({}));
        let blanks = json!({"Description": "", "KmsKeyIdentifier": "", "DeadLetterConfig": {}, "LogConfig": logs});
        vec![call!(UpdateEventBusRequest, blanks under create)]
    },
    tagging: Some(Tagging {
        add: |seen, tags| call!(TagResourceRequest, {"ResourceARN": seen.text("/Arn"), "Tags": pairs(tags)}),
        remove: |seen, keys| call!(UntagResourceRequest, {"ResourceARN": seen.text("/Arn"), "TagKeys": keys}),
    }),
    fixed: &["EventSourceName"],
    ..Kind::new("event bus", read, |seen| vec![call!(DeleteEventBusRequest, {"Name": seen.name(0)})])
};

pub static STATEMENT: Kind = Kind {
    parent: Some((&BUS, 1)),
    stamp: |seen| Seen::among(&seen.statements(), "Sid", seen.name(1)),
    create: put_statement,
    update: put_statement,
    ..Kind::new("bus policy statement", read, |seen| {
        vec![call!(RemovePermissionRequest, {"EventBusName": seen.name(0), "StatementId": seen.name(1)})]
    })
};

fn read(address: &Address) -> Request {
    call!(DescribeEventBusRequest, {"Name": address.name(0)})
}

/// The API takes a free-form statement only as a whole policy, so the others that the bus has are sent along.
fn put_statement(seen: &Seen, create: &Request) -> Vec<Request> {
    let Ok(statement) = serde_json::from_str(create.input["Policy"].as_str().unwrap_or_default()) else {
        return vec![create.clone()];
    };
    let others = items(seen.statements()).into_iter().filter(|other| other["Sid"] != seen.name(1));
    let policy = json!({"Version": "2012-10-17", "Statement": others.chain([statement]).collect::<Value>()});
    vec![call!(PutPermissionRequest, {"EventBusName": seen.name(0), "Policy": policy.to_string()})]
}

/// The bus that `EventBusName` names, by its name if it is this site's.
pub fn named(draft: &Draft) -> Result<String> {
    Ok(draft.site.local_name("events", "event-bus/", &draft.text_or("EventBusName", "default")?))
}

fn bus(draft: &mut Draft) -> Result<()> {
    let (name, tags) = (draft.text("Name")?, draft.tags()?);
    let mut policy = document(draft.take("Policy")).at("Policy")?;
    let input = draft.rest(Value::Null);
    draft.add::<CreateEventBusRequest>(&BUS, &[&name], input)?.tags = tags;
    for (index, given) in items(take(&mut policy, "Statement")).into_iter().enumerate() {
        let id = text(&given["Sid"]).unwrap_or_else(|_| format!("Statement{index}"));
        statement(draft, &name, &id, given).at("Policy")?;
    }
    let arn = draft.site.arn("events", &format!("event-bus/{name}"));
    draft.expose([("Ref", &name), ("Name", &name), ("Arn", &arn)]);
    Ok(())
}

fn policy(draft: &mut Draft) -> Result<()> {
    let (bus, id) = (named(draft)?, draft.text("StatementId")?);
    match draft.take("Statement") {
        Value::Null => {
            let input = draft.rest(json!({"EventBusName": bus}));
            draft.add::<PutPermissionRequest>(&STATEMENT, &[&bus, &id], input)?;
        }
        _ if ["Action", "Condition", "Principal"].iter().any(|name| !draft.get(name).is_null()) => {
            return wrong("cannot be given with Action, Condition or Principal").at("Statement");
        }
        given => statement(draft, &bus, &id, given).at("Statement")?,
    }
    draft.expose([("Ref", &id)]);
    Ok(())
}

fn statement(draft: &mut Draft, bus: &str, id: &str, given: Value) -> Result<()> {
    let mut statement = document(given)?;
    statement.insert("Sid".into(), id.into());
    draft
        .add::<PutPermissionRequest>(&STATEMENT, &[bus, id], json!({"EventBusName": bus, "Policy": statement}))
        .map(drop)
}
