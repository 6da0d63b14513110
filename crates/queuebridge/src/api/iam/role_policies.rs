//! What a role may do: its inline policies, and the managed ones that are attached to it.

use engine::access::{ManagedPolicy, Role};
use wire::Error;
use wire::iam::error::{INVALID_INPUT, NO_SUCH_ENTITY};
use wire::iam::{
    AttachRolePolicyRequest, AttachedPolicy, DeleteRolePolicyRequest, DetachRolePolicyRequest, GetRolePolicyRequest,
    GetRolePolicyResponse, ListAttachedRolePoliciesRequest, ListAttachedRolePoliciesResponse, ListRolePoliciesRequest,
    ListRolePoliciesResponse, PutRolePolicyRequest,
};

use super::{check_quota, encoded, is_under, page, parse, policies, roles, size};
use crate::api::Caller;

/// For all of a role's inline policies together (AWS).
const INLINE_CHARS_MAX: usize = 10_240;
/// The most that AWS's quota can be raised to.
const ATTACHED_MAX: usize = 20;

fn no_such_policy(name: &str) -> Error {
    NO_SUCH_ENTITY.with(format!("The role policy with name {name} cannot be found."))
}

pub async fn put(caller: &Caller<'_>, request: PutRolePolicyRequest) -> Result<(), Error> {
    let document = parse(request.policy_document)?;
    let apply = |role: &mut Role| {
        role.inline.insert(request.policy_name, document);
        check_quota(
            "InlinePolicySizePerRole",
            role.inline.values().map(|policy| size(policy.text())).sum(),
            INLINE_CHARS_MAX,
        )
    };
    roles::change(caller, &request.role_name, apply).await.map(drop)
}

pub async fn get(caller: &Caller<'_>, request: GetRolePolicyRequest) -> Result<GetRolePolicyResponse, Error> {
    let GetRolePolicyRequest { role_name, policy_name } = request;
    let role = roles::find(caller, &role_name)?;
    let policy_document = encoded(role.inline.get(&policy_name).ok_or_else(|| no_such_policy(&policy_name))?);
    Ok(GetRolePolicyResponse { role_name, policy_name, policy_document })
}

pub async fn delete(caller: &Caller<'_>, request: DeleteRolePolicyRequest) -> Result<(), Error> {
    let name = &request.policy_name;
    let apply = |role: &mut Role| role.inline.remove(name).map(drop).ok_or_else(|| no_such_policy(name));
    roles::change(caller, &request.role_name, apply).await.map(drop)
}

pub async fn list(caller: &Caller<'_>, request: ListRolePoliciesRequest) -> Result<ListRolePoliciesResponse, Error> {
    let names: Vec<_> = roles::find(caller, &request.role_name)?.inline.keys().cloned().collect();
    let (names, marker) = page(&names, |name| name, request.marker, request.max_items)?;
    Ok(ListRolePoliciesResponse { policy_names: names.into(), is_truncated: Some(marker.is_some()), marker })
}

/// Templates attach many of AWS's policies that concern other services, so one that is not known here is taken.
pub async fn attach(caller: &Caller<'_>, request: AttachRolePolicyRequest) -> Result<(), Error> {
    let arn = request.policy_arn;
    let apply = |role: &mut Role| {
        match policies::find(caller, &arn) {
            Ok(_) => {}
            Err(_) if !arn.starts_with("arn:") || !arn.contains(":policy/") => {
                return Err(INVALID_INPUT.with(format!("ARN {arn} is not valid.")));
            }
            Err(_) if ManagedPolicy::is_provided(&arn) => {
                tracing::warn!("{arn:?} is not known here, and grants {} nothing", role.arn);
            }
            Err(missing) => return Err(missing),
        }
        role.attached.insert(arn);
        check_quota("PoliciesPerRole", role.attached.len(), ATTACHED_MAX)
    };
    roles::change(caller, &request.role_name, apply).await.map(drop)
}

pub async fn detach(caller: &Caller<'_>, request: DetachRolePolicyRequest) -> Result<(), Error> {
    let arn = &request.policy_arn;
    let apply = |role: &mut Role| {
        role.attached.take(arn).map(drop).ok_or_else(|| NO_SUCH_ENTITY.with(format!("Policy {arn} was not found.")))
    };
    roles::change(caller, &request.role_name, apply).await.map(drop)
}

pub async fn list_attached(
    caller: &Caller<'_>,
    request: ListAttachedRolePoliciesRequest,
) -> Result<ListAttachedRolePoliciesResponse, Error> {
    let role = roles::find(caller, &request.role_name)?;
    let arns: Vec<_> = role.attached.iter().filter(|arn| is_under(arn, &request.path_prefix)).cloned().collect();
    let (arns, marker) = page(&arns, |arn| arn, request.marker, request.max_items)?;
    let describe =
        |arn: &String| AttachedPolicy { policy_name: Some(Role::name_in(arn).into()), policy_arn: Some(arn.clone()) };
    let attached_policies = Some(arns.iter().map(describe).collect());
    Ok(ListAttachedRolePoliciesResponse { attached_policies, is_truncated: Some(marker.is_some()), marker })
}
