//! Managed policies.

use serde_json::json;
use wire::client::Request;
use wire::iam::{
    CreatePolicyRequest, CreatePolicyVersionRequest, DeletePolicyRequest, DeletePolicyVersionRequest, GetPolicyRequest,
};

use super::{Type, call, role};
use crate::draft::Draft;
use crate::mistake::Result;
use crate::part::{Kind, Seen};
use crate::value::text;

const NAME_CHARS_MAX: usize = 128;

pub const MANAGED_TYPE: Type = Type::new(
    "AWS::IAM::ManagedPolicy",
    "Description Groups ManagedPolicyName Path PolicyDocument Roles Users",
    managed,
);

pub static MANAGED: Kind = Kind {
    stamp: |seen| seen.text("/Policy/PolicyId"),
    update: |seen, create| {
        let add = call!(CreatePolicyVersionRequest, {"PolicyArn": seen.name(0), "SetAsDefault": true} under create);
        delete_previous_version(seen).into_iter().chain([add]).collect()
    },
    fixed: &["Description", "Path"],
    ..Kind::new(
        "managed policy",
        |address| call!(GetPolicyRequest, {"PolicyArn": address.name(0)}),
        |seen| {
            let delete = call!(DeletePolicyRequest, {"PolicyArn": seen.name(0)});
            delete_previous_version(seen).into_iter().chain([delete]).collect()
        },
    )
};

/// Each update does this first, so a policy has at most two versions.
fn delete_previous_version(seen: &Seen) -> Option<Request> {
    let current: u32 = seen.text("/Policy/DefaultVersionId")?.strip_prefix('v')?.parse().ok()?;
    let previous = (current > 1).then(|| format!("v{}", current - 1))?;
    Some(call!(DeletePolicyVersionRequest, {"PolicyArn": seen.name(0), "VersionId": previous}))
}

fn managed(draft: &mut Draft) -> Result<()> {
    role::refuse_people(draft)?;
    let (name, roles) = (draft.name("ManagedPolicyName", NAME_CHARS_MAX, &MANAGED)?, draft.take("Roles"));
    let arn = draft.site.arn("iam", &format!("policy{}{name}", draft.text_or("Path", "/")?));
    let input = draft.rest(json!({"PolicyName": name}));
    draft.add::<CreatePolicyRequest>(&MANAGED, &[&arn], input)?;
    draft.each("Roles", roles, |draft, role| role::attach(draft, &text(&role)?, &arn))?;
    draft.expose([("Ref", &arn), ("PolicyArn", &arn)]);
    Ok(())
}
