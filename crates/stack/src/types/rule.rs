//! Rules and their targets.

use std::collections::BTreeSet;

use serde_json::json;
use wire::client::Request;
use wire::events::{
    DeleteRuleRequest, ListTagsForResourceRequest, ListTargetsByRuleRequest, PutRuleRequest, PutTargetsRequest,
    RemoveTargetsRequest, TagResourceRequest, UntagResourceRequest,
};

use super::{Type, bus, call};
use crate::draft::Draft;
use crate::mistake::{At, Result, wrong};
use crate::part::{Address, Kind, OWNER_TAG, Seen, Tagging, pairs};
use crate::value::{items, text};

const NAME_CHARS_MAX: usize = 64;

pub const RULE_TYPE: Type = Type::new(
    "AWS::Events::Rule",
    "Description EventBusName EventPattern Name RoleArn ScheduleExpression State Tags Targets",
    rule,
)
.eager();

/// Its name is its ARN, by which its tags are read.
pub static RULE: Kind = Kind {
    stamp: |seen| {
        let mark = seen.answer["Tags"].as_array().and_then(|tags| tags.iter().find(|tag| tag["Key"] == OWNER_TAG));
        Some(mark.and_then(|tag| tag["Value"].as_str()).unwrap_or_default().into())
    },
    tagging: Some(Tagging {
        add: |seen, tags| call!(TagResourceRequest, {"ResourceARN": seen.name(0), "Tags": pairs(tags)}),
        remove: |seen, keys| call!(UntagResourceRequest, {"ResourceARN": seen.name(0), "TagKeys": keys}),
    }),
    ..Kind::new(
        "rule",
        |address| call!(ListTagsForResourceRequest, {"ResourceARN": address.name(0)}),
        |seen| {
            let (bus, rule) = names(seen.address);
            vec![call!(DeleteRuleRequest, {"EventBusName": bus, "Name": rule})]
        },
    )
};

pub static TARGET: Kind = Kind {
    parent: Some((&RULE, 1)),
    stamp: |seen| Seen::among(&seen.answer["Targets"], "Id", seen.name(1)),
    needs: &["/Targets/0/Arn"],
    ..Kind::new(
        "target",
        |address| {
            let (bus, rule) = names(address);
            call!(ListTargetsByRuleRequest, {"EventBusName": bus, "Rule": rule})
        },
        |seen| {
            let (bus, rule) = names(seen.address);
            vec![call!(RemoveTargetsRequest, {"EventBusName": bus, "Rule": rule, "Ids": [seen.name(1)]})]
        },
    )
};

fn names(address: &Address) -> (&str, &str) {
    let path = address.name(0).split_once(":rule/").unwrap_or_default().1;
    path.rsplit_once('/').unwrap_or(("default", path))
}

fn rule(draft: &mut Draft) -> Result<()> {
    let (bus, name) = (bus::named(draft)?, draft.name("Name", NAME_CHARS_MAX, &RULE)?);
    if bus.starts_with("arn:") {
        return wrong("must be a bus of the stack's own account and region").at("EventBusName");
    }
    let (path, reference) = if bus == "default" {
        (name.clone(), name.clone())
    } else {
        (format!("{bus}/{name}"), format!("{bus}|{name}"))
    };
    let (arn, targets) = (draft.site.arn("events", &format!("rule/{path}")), items(draft.take("Targets")));
    let mut tags = draft.tags()?;
    tags.insert(OWNER_TAG.into(), draft.site.stack.clone());
    let input = draft.rest(json!({"Name": name, "EventBusName": bus}));
    draft.add::<PutRuleRequest>(&RULE, &[&arn], input)?.tags = tags;

    // All at once first, so that a mistake has its target's position.
    Request::fitted::<PutTargetsRequest>(json!({"Rule": name, "Targets": targets}))?;
    let mut ids = BTreeSet::new();
    if let Some(index) = targets.iter().position(|target| !ids.insert(target["Id"].to_string())) {
        return wrong("another target has this id").under(&["Targets", &index.to_string(), "Id"]);
    }
    draft.each("Targets", targets.into(), |draft, target| {
        let (id, input) = (text(&target["Id"])?, json!({"Rule": name, "EventBusName": bus, "Targets": [target]}));
        draft.add::<PutTargetsRequest>(&TARGET, &[&arn, &id], input).map(drop).map_err(|mut mistake| {
            mistake.path.drain(..mistake.path.len().min(2));
            mistake
        })
    })?;
    draft.expose([("Ref", &reference), ("Arn", &arn), ("RuleName", &name)]);
    Ok(())
}
