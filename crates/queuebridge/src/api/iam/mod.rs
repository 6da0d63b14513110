//! AWS Identity and Access Management: roles and managed policies. They belong to an account, in every region.

mod access;
mod policies;
mod role_policies;
mod roles;
mod tagging;
mod versions;

use engine::Document;
use wire::iam::error::{INVALID_INPUT, LIMIT_EXCEEDED, MALFORMED_POLICY_DOCUMENT};
use wire::{Error, Timestamp};

use super::{Caller, operations, paging, resources};

/// Items in an answer, unless the request says (AWS).
const PAGE_DEFAULT: usize = 100;

operations! {
    "iam", |request|
    "AttachRolePolicy" on access::role(&request.role_name) => role_policies::attach,
    "CreatePolicy" on access::new("policy", &request.path, &request.policy_name) => policies::create,
    "CreatePolicyVersion" on access::policy(&request.policy_arn) => versions::create,
    "CreateRole" on access::new("role", &request.path, &request.role_name) => roles::create,
    "DeletePolicy" on access::policy(&request.policy_arn) => policies::delete,
    "DeletePolicyVersion" on access::policy(&request.policy_arn) => versions::delete,
    "DeleteRole" on access::role(&request.role_name) => roles::delete,
    "DeleteRolePolicy" on access::role(&request.role_name) => role_policies::delete,
    "DetachRolePolicy" on access::role(&request.role_name) => role_policies::detach,
    "GetPolicy" on access::policy(&request.policy_arn) => policies::get,
    "GetPolicyVersion" on access::policy(&request.policy_arn) => versions::get,
    "GetRole" on access::role(&request.role_name) => roles::get,
    "GetRolePolicy" on access::role(&request.role_name) => role_policies::get,
    "ListAttachedRolePolicies" on access::role(&request.role_name) => role_policies::list_attached,
    "ListEntitiesForPolicy" on access::policy(&request.policy_arn) => policies::list_entities,
    "ListInstanceProfilesForRole" on access::role(&request.role_name) => roles::list_instance_profiles,
    "ListPolicies" on resources::all() => policies::list,
    "ListPolicyTags" on access::policy(&request.policy_arn) => tagging::list_of_policy,
    "ListPolicyVersions" on access::policy(&request.policy_arn) => versions::list,
    "ListRolePolicies" on access::role(&request.role_name) => role_policies::list,
    "ListRoleTags" on access::role(&request.role_name) => tagging::list_of_role,
    "ListRoles" on resources::all() => roles::list,
    "PutRolePolicy" on access::role(&request.role_name) => role_policies::put,
    "SetDefaultPolicyVersion" on access::policy(&request.policy_arn) => versions::set_default,
    "TagPolicy" on access::policy(&request.policy_arn) => tagging::add_to_policy,
    "TagRole" on access::role(&request.role_name) => tagging::add_to_role,
    "UntagPolicy" on access::policy(&request.policy_arn) => tagging::remove_from_policy,
    "UntagRole" on access::role(&request.role_name) => tagging::remove_from_role,
    "UpdateAssumeRolePolicy" on access::role(&request.role_name) => roles::update_trust,
    "UpdateRole" on access::role(&request.role_name) => roles::update,
    "UpdateRoleDescription" on access::role(&request.role_name) => roles::update_description,
}

/// `kind` is `role` or `policy`.
fn arn(caller: &Caller, kind: &str, path: Option<&str>, name: &str) -> String {
    format!("arn:{}:iam::{}:{kind}{}{name}", wire::partition(caller.region), caller.account, path.unwrap_or("/"))
}

fn path_in(arn: &str) -> &str {
    arn.find('/').zip(arn.rfind('/')).map_or("/", |(first, last)| &arn[first..=last])
}

fn is_under(arn: &str, path_prefix: &Option<String>) -> bool {
    path_in(arn).starts_with(path_prefix.as_deref().unwrap_or_default())
}

/// What the catalog's names for the caller's roles and policies start with.
fn own_prefix(caller: &Caller) -> String {
    engine::access::Role::key(caller.account, "")
}

fn date(time: shard::Timestamp) -> Timestamp {
    Timestamp::from_millis(time.0 / 1000 * 1000)
}

fn parse<const OF_IDENTITY: bool>(text: String) -> Result<Document<OF_IDENTITY>, Error> {
    Document::try_from(text).map_err(|reason| MALFORMED_POLICY_DOCUMENT.with(reason.to_string()))
}

/// Documents come back URL-encoded.
fn encoded<const OF_IDENTITY: bool>(document: &Document<OF_IDENTITY>) -> String {
    wire::percent_encode(document.text()).to_string()
}

/// As AWS counts it, without white space.
fn size(text: &str) -> usize {
    text.chars().filter(|character| !character.is_whitespace()).count()
}

fn check_quota(name: &str, amount: usize, quota: usize) -> Result<(), Error> {
    (amount <= quota)
        .then_some(())
        .ok_or_else(|| LIMIT_EXCEEDED.with(format!("Cannot exceed quota for {name}: {quota}")))
}

/// One page of a sorted list, and the marker of the next.
fn page<T>(
    sorted: &[T],
    name: impl Fn(&T) -> &str,
    marker: Option<String>,
    max_items: Option<i32>,
) -> Result<(&[T], Option<String>), Error> {
    let limit = max_items.map_or(PAGE_DEFAULT, |count| count as usize);
    paging::slice(sorted, name, "", marker.as_deref(), limit).map_err(|_| INVALID_INPUT.with("Invalid Marker."))
}
