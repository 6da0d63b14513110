//! Managed policies. AWS's can be read and attached, and an account's own also changed.

use std::sync::Arc;

use engine::IdentityPolicy;
use engine::access::{ManagedPolicy, Role, account_of, unique_id};
use wire::Error;
use wire::iam::error::{ACCESS_DENIED, DELETE_CONFLICT, ENTITY_ALREADY_EXISTS, NO_SUCH_ENTITY};
use wire::iam::{
    CreatePolicyRequest, CreatePolicyResponse, DeletePolicyRequest, GetPolicyRequest, GetPolicyResponse,
    ListEntitiesForPolicyRequest, ListEntitiesForPolicyResponse, ListPoliciesRequest, ListPoliciesResponse, Policy,
    PolicyRole,
};

use super::{arn, check_quota, date, is_under, own_prefix, page, parse, path_in, roles, size, tagging, versions};
use crate::api::Caller;

/// The most that AWS's quota can be raised to.
const POLICIES_MAX: usize = 5000;
/// For one version (AWS).
const POLICY_CHARS_MAX: usize = 6144;
/// No policy is used as one here.
const BOUNDARY_USAGE: &str = "PermissionsBoundary";

pub fn find(caller: &Caller, arn: &str) -> Result<Arc<ManagedPolicy>, Error> {
    let is_visible = account_of(arn) == caller.account || ManagedPolicy::is_provided(arn);
    let found = caller.engine.managed_policy(arn).filter(|_| is_visible);
    found.ok_or_else(|| NO_SUCH_ENTITY.with(format!("Policy {arn} does not exist or is not attachable.")))
}

fn find_own(caller: &Caller, arn: &str) -> Result<Arc<ManagedPolicy>, Error> {
    if ManagedPolicy::is_provided(arn) {
        return Err(ACCESS_DENIED.with("A policy that AWS manages cannot be changed."));
    }
    find(caller, arn)
}

pub async fn change<T>(
    caller: &Caller<'_>,
    arn: &str,
    apply: impl FnOnce(&mut ManagedPolicy) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut edit = caller.engine.edit().await?;
    let mut policy = Arc::unwrap_or_clone(find_own(caller, arn)?);
    let result = apply(&mut policy)?;
    edit.put(policy);
    edit.commit().await?;
    Ok(result)
}

pub fn document(text: String) -> Result<IdentityPolicy, Error> {
    check_quota("PolicySize", size(&text), POLICY_CHARS_MAX)?;
    parse(text)
}

pub async fn create(caller: &Caller<'_>, request: CreatePolicyRequest) -> Result<CreatePolicyResponse, Error> {
    let (engine, name) = (caller.engine, &request.policy_name);
    let arn = arn(caller, "policy", request.path.as_deref(), name);
    let policy = ManagedPolicy {
        description: request.description,
        tags: tagging::with(&Default::default(), request.tags.unwrap_or_default())?,
        ..ManagedPolicy::new(arn, unique_id("ANPA"), document(request.policy_document)?, engine.clock.now())
    };
    let mut edit = engine.edit().await?;
    if engine.catalog.get::<ManagedPolicy>(&policy.key).is_some() {
        let message = format!("A policy called {name} already exists. Duplicate names are not allowed.");
        return Err(ENTITY_ALREADY_EXISTS.with(message));
    }
    let count = engine.catalog.scan::<ManagedPolicy, _>(&own_prefix(caller), None, |all| all.count());
    check_quota("PoliciesPerAccount", count + 1, POLICIES_MAX)?;
    let policy = edit.put(policy);
    edit.commit().await?;
    Ok(CreatePolicyResponse { policy: Some(describe(&policy, &[])) })
}

pub async fn get(caller: &Caller<'_>, request: GetPolicyRequest) -> Result<GetPolicyResponse, Error> {
    Ok(GetPolicyResponse { policy: Some(describe(&*find(caller, &request.policy_arn)?, &roles::all(caller))) })
}

pub async fn delete(caller: &Caller<'_>, request: DeletePolicyRequest) -> Result<(), Error> {
    let mut edit = caller.engine.edit().await?;
    let policy = find_own(caller, &request.policy_arn)?;
    if holders(&policy, &roles::all(caller)).next().is_some() {
        return Err(DELETE_CONFLICT.with("Cannot delete a policy attached to entities."));
    }
    if policy.versions.len() > 1 {
        return Err(
            DELETE_CONFLICT.with("This policy has more than one version. Delete all but its default version first.")
        );
    }
    edit.remove::<ManagedPolicy>(&policy.key);
    Ok(edit.commit().await?)
}

pub async fn list(caller: &Caller<'_>, request: ListPoliciesRequest) -> Result<ListPoliciesResponse, Error> {
    let (roles, scope) = (roles::all(caller), request.scope.as_deref());
    let mut policies = caller.engine.catalog.list::<ManagedPolicy>(&own_prefix(caller));
    policies.extend_from_slice(ManagedPolicy::provided());
    policies.retain(|policy| {
        scope != Some(if ManagedPolicy::is_provided(&policy.arn) { "Local" } else { "AWS" })
            && request.policy_usage_filter.as_deref() != Some(BOUNDARY_USAGE)
            && is_under(&policy.arn, &request.path_prefix)
            && (request.only_attached != Some(true) || holders(policy, &roles).next().is_some())
    });
    policies.sort_by(|a, b| a.key.cmp(&b.key));
    let (policies, marker) = page(&policies, |policy| &policy.key, request.marker, request.max_items)?;
    let summary = |policy: &Arc<_>| Policy { description: None, tags: None, ..describe(policy, &roles) };
    let policies = Some(policies.iter().map(summary).collect());
    Ok(ListPoliciesResponse { policies, is_truncated: Some(marker.is_some()), marker })
}

pub async fn list_entities(
    caller: &Caller<'_>,
    request: ListEntitiesForPolicyRequest,
) -> Result<ListEntitiesForPolicyResponse, Error> {
    let (policy, roles) = (find(caller, &request.policy_arn)?, roles::all(caller));
    let wants_roles = request.entity_filter.is_none_or(|kind| kind == "Role")
        && request.policy_usage_filter.as_deref() != Some(BOUNDARY_USAGE);
    let is_wanted = |role: &&Role| wants_roles && is_under(&role.arn, &request.path_prefix);
    let holders: Vec<_> = holders(&policy, &roles).filter(is_wanted).collect();
    let (holders, marker) = page(&holders, |role| &role.key, request.marker, request.max_items)?;
    let describe =
        |role: &&Role| PolicyRole { role_name: Some(Role::name_in(&role.arn).into()), role_id: Some(role.id.clone()) };
    Ok(ListEntitiesForPolicyResponse {
        policy_roles: Some(holders.iter().map(describe).collect()),
        policy_groups: Some(Vec::new()),
        policy_users: Some(Vec::new()),
        is_truncated: Some(marker.is_some()),
        marker,
    })
}

fn holders<'a>(policy: &'a ManagedPolicy, roles: &'a [Arc<Role>]) -> impl Iterator<Item = &'a Role> {
    roles.iter().map(|role| &**role).filter(|role| role.attached.contains(&policy.arn))
}

fn describe(policy: &ManagedPolicy, roles: &[Arc<Role>]) -> Policy {
    Policy {
        policy_name: Some(Role::name_in(&policy.arn).into()),
        policy_id: Some(policy.id.clone()),
        arn: Some(policy.arn.clone()),
        path: Some(path_in(&policy.arn).into()),
        default_version_id: Some(versions::id(policy.default_version)),
        attachment_count: Some(holders(policy, roles).count() as i32),
        permissions_boundary_usage_count: Some(0),
        is_attachable: Some(true),
        description: policy.description.clone(),
        create_date: Some(date(policy.created_at)),
        update_date: policy.versions.values().last().map(|version| date(version.created_at)),
        tags: Some(tagging::listed(&policy.tags)),
    }
}
