//! Roles, their inline policies, and the attachment of managed ones.

use serde_json::{Value, json};
use wire::iam::{
    AttachRolePolicyRequest, CreateRoleRequest, DeleteRolePolicyRequest, DeleteRoleRequest, DetachRolePolicyRequest,
    GetRolePolicyRequest, GetRoleRequest, ListAttachedRolePoliciesRequest, PutRolePolicyRequest, TagRoleRequest,
    UntagRoleRequest, UpdateAssumeRolePolicyRequest, UpdateRoleRequest,
};

use super::{Type, call};
use crate::draft::Draft;
use crate::mistake::{At, Result, wrong};
use crate::part::{Kind, Seen, Tagging, pairs};
use crate::value::{items, known_members, text, texts};

const NAME_CHARS_MAX: usize = 64;
/// AWS's default.
const SESSION_SECONDS: u32 = 3600;

pub const ROLE_TYPE: Type = Type::new(
    "AWS::IAM::Role",
    "AssumeRolePolicyDocument Description ManagedPolicyArns MaxSessionDuration Path PermissionsBoundary Policies \
     RoleName Tags",
    role,
);
pub const POLICY_TYPE: Type = Type::new("AWS::IAM::Policy", "Groups PolicyDocument PolicyName Roles Users", |draft| {
    refuse_people(draft).and_then(|()| policy(draft, "Roles"))
});
pub const ROLE_POLICY_TYPE: Type =
    Type::new("AWS::IAM::RolePolicy", "PolicyDocument PolicyName RoleName", |draft| policy(draft, "RoleName"));

pub static ROLE: Kind = Kind {
    stamp: |seen| seen.text("/Role/RoleId"),
    update: |seen, create| {
        let trust = &create.input["AssumeRolePolicyDocument"];
        vec![
            call!(UpdateAssumeRolePolicyRequest, {"RoleName": seen.name(0), "PolicyDocument": trust}),
            call!(UpdateRoleRequest, {"Description": "", "MaxSessionDuration": SESSION_SECONDS} under create),
        ]
    },
    tagging: Some(Tagging {
        add: |seen, tags| call!(TagRoleRequest, {"RoleName": seen.name(0), "Tags": pairs(tags)}),
        remove: |seen, keys| call!(UntagRoleRequest, {"RoleName": seen.name(0), "TagKeys": keys}),
    }),
    fixed: &["Path", "PermissionsBoundary"],
    attributes: &[("RoleId", "/Role/RoleId"), ("Arn", "/Role/Arn")],
    ..Kind::new(
        "role",
        |address| call!(GetRoleRequest, {"RoleName": address.name(0)}),
        |seen| vec![call!(DeleteRoleRequest, {"RoleName": seen.name(0)})],
    )
};

pub static INLINE_POLICY: Kind = Kind {
    parent: Some((&ROLE, 1)),
    ..Kind::new(
        "role policy",
        |address| call!(GetRolePolicyRequest, {"RoleName": address.name(0), "PolicyName": address.name(1)}),
        |seen| vec![call!(DeleteRolePolicyRequest, {"RoleName": seen.name(0), "PolicyName": seen.name(1)})],
    )
};

pub static ATTACHMENT: Kind = Kind {
    parent: Some((&ROLE, 1)),
    stamp: |seen| Seen::among(&seen.answer["AttachedPolicies"], "PolicyArn", seen.name(1)),
    ..Kind::new(
        "attached policy",
        |address| call!(ListAttachedRolePoliciesRequest, {"RoleName": address.name(0)}),
        |seen| vec![call!(DetachRolePolicyRequest, {"RoleName": seen.name(0), "PolicyArn": seen.name(1)})],
    )
};

fn role(draft: &mut Draft) -> Result<()> {
    let (name, tags) = (draft.name("RoleName", NAME_CHARS_MAX, &ROLE)?, draft.tags()?);
    let arn = draft.site.arn("iam", &format!("role{}{name}", draft.text_or("Path", "/")?));
    let (inline, managed) = (draft.take("Policies"), draft.take("ManagedPolicyArns"));
    let input = draft.rest(json!({"RoleName": name}));
    draft.add::<CreateRoleRequest>(&ROLE, &[&name], input)?.tags = tags;
    draft.each("Policies", inline, |draft, policy| {
        put(draft, &name, &known_members(policy, "PolicyDocument PolicyName")?.into())
    })?;
    draft.each("ManagedPolicyArns", managed, |draft, policy| attach(draft, &name, &text(&policy)?))?;
    draft.expose([("Ref", &name), ("Arn", &arn), ("RoleId", "AROA00000000000000000")]);
    Ok(())
}

fn policy(draft: &mut Draft, property: &str) -> Result<()> {
    let (name, roles) = (draft.text("PolicyName")?, texts(draft.take(property)).at(property)?);
    if roles.is_empty() {
        return wrong("is required").at(property);
    }
    let policy = draft.rest(Value::Null);
    roles.iter().try_for_each(|role| put(draft, role, &policy))?;
    draft.expose([("Ref", &name), ("Id", &name)]);
    Ok(())
}

fn put(draft: &mut Draft, role: &str, policy: &Value) -> Result<()> {
    let name = text(&policy["PolicyName"]).at("PolicyName")?;
    let input = json!({"RoleName": role, "PolicyName": name, "PolicyDocument": policy["PolicyDocument"]});
    draft.add::<PutRolePolicyRequest>(&INLINE_POLICY, &[role, &name], input).map(drop)
}

pub fn attach(draft: &mut Draft, role: &str, arn: &str) -> Result<()> {
    draft
        .add::<AttachRolePolicyRequest>(&ATTACHMENT, &[role, arn], json!({"RoleName": role, "PolicyArn": arn}))
        .map(drop)
}

pub fn refuse_people(draft: &mut Draft) -> Result<()> {
    let given = ["Groups", "Users"].into_iter().find(|name| !items(draft.take(name)).is_empty());
    given.map_or(Ok(()), |name| wrong("IAM users and groups are not supported").at(name))
}
