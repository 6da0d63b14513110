//! Tags of roles and managed policies.

use engine::access::{ManagedPolicy, Role};
use wire::Error;
use wire::iam::error::INVALID_INPUT;
use wire::iam::{
    ListPolicyTagsRequest, ListPolicyTagsResponse, ListRoleTagsRequest, ListRoleTagsResponse, Tag, TagPolicyRequest,
    TagRoleRequest, UntagPolicyRequest, UntagRoleRequest,
};

use super::{page, policies, roles};
use crate::api::Caller;
use crate::api::tags::{self, Tags};

pub fn with(tags: &Tags, added: Vec<Tag>) -> Result<Tags, Error> {
    tags::with(tags, added.into_iter().map(|tag| (tag.key, tag.value)), INVALID_INPUT)
}

pub fn listed(tags: &Tags) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag { key: key.clone(), value: value.clone() }).collect()
}

pub async fn add_to_role(caller: &Caller<'_>, request: TagRoleRequest) -> Result<(), Error> {
    let apply = |role: &mut Role| with(&role.tags, request.tags).map(|tags| role.tags = tags);
    roles::change(caller, &request.role_name, apply).await.map(drop)
}

pub async fn remove_from_role(caller: &Caller<'_>, request: UntagRoleRequest) -> Result<(), Error> {
    let apply = |role: &mut Role| {
        role.tags = tags::without(&role.tags, &request.tag_keys);
        Ok(())
    };
    roles::change(caller, &request.role_name, apply).await.map(drop)
}

pub async fn list_of_role(caller: &Caller<'_>, request: ListRoleTagsRequest) -> Result<ListRoleTagsResponse, Error> {
    let tags = listed(&roles::find(caller, &request.role_name)?.tags);
    let (tags, marker) = page(&tags, |tag| &tag.key, request.marker, request.max_items)?;
    Ok(ListRoleTagsResponse { tags: tags.into(), is_truncated: Some(marker.is_some()), marker })
}

pub async fn add_to_policy(caller: &Caller<'_>, request: TagPolicyRequest) -> Result<(), Error> {
    let apply = |policy: &mut ManagedPolicy| with(&policy.tags, request.tags).map(|tags| policy.tags = tags);
    policies::change(caller, &request.policy_arn, apply).await
}

pub async fn remove_from_policy(caller: &Caller<'_>, request: UntagPolicyRequest) -> Result<(), Error> {
    let apply = |policy: &mut ManagedPolicy| {
        policy.tags = tags::without(&policy.tags, &request.tag_keys);
        Ok(())
    };
    policies::change(caller, &request.policy_arn, apply).await
}

pub async fn list_of_policy(
    caller: &Caller<'_>,
    request: ListPolicyTagsRequest,
) -> Result<ListPolicyTagsResponse, Error> {
    let tags = listed(&policies::find(caller, &request.policy_arn)?.tags);
    let (tags, marker) = page(&tags, |tag| &tag.key, request.marker, request.max_items)?;
    Ok(ListPolicyTagsResponse { tags: tags.into(), is_truncated: Some(marker.is_some()), marker })
}
