//! Roles themselves, and whom they trust.

use std::sync::Arc;

use engine::PolicyDocument;
use engine::access::{Role, SESSION_SECONDS_DEFAULT, unique_id};
use engine::functions::OPERATOR_ROLE_NAME;
use wire::iam::error::{ACCESS_DENIED, DELETE_CONFLICT, ENTITY_ALREADY_EXISTS, INVALID_INPUT, NO_SUCH_ENTITY};
use wire::iam::{
    CreateRoleRequest, CreateRoleResponse, DeleteRoleRequest, GetRoleRequest, GetRoleResponse,
    ListInstanceProfilesForRoleRequest, ListInstanceProfilesForRoleResponse, ListRolesRequest, ListRolesResponse,
    UpdateAssumeRolePolicyRequest, UpdateRoleDescriptionRequest, UpdateRoleDescriptionResponse, UpdateRoleRequest,
    UpdateRoleResponse,
};
use wire::{Error, iam};

use super::{arn, check_quota, date, encoded, is_under, own_prefix, page, parse, path_in, size, tagging};
use crate::api::Caller;

/// The most that AWS's quotas can be raised to.
const ROLES_MAX: usize = 5000;
const TRUST_CHARS_MAX: usize = 4096;

pub fn find(caller: &Caller, name: &str) -> Result<Arc<Role>, Error> {
    let found = caller.engine.catalog.get(&Role::key(caller.account, name));
    found.ok_or_else(|| NO_SUCH_ENTITY.with(format!("The role with name {name} cannot be found.")))
}

pub fn all(caller: &Caller) -> Vec<Arc<Role>> {
    caller.engine.catalog.list(&own_prefix(caller))
}

pub async fn change(
    caller: &Caller<'_>,
    name: &str,
    apply: impl FnOnce(&mut Role) -> Result<(), Error>,
) -> Result<Arc<Role>, Error> {
    let mut edit = caller.engine.edit().await?;
    let mut role = Arc::unwrap_or_clone(find(caller, name)?);
    apply(&mut role)?;
    let role = edit.put(role);
    edit.commit().await?;
    Ok(role)
}

pub async fn create(caller: &Caller<'_>, request: CreateRoleRequest) -> Result<CreateRoleResponse, Error> {
    refuse("PermissionsBoundary", request.permissions_boundary.is_some())?;
    refuse("MaxSigninSessionDuration", request.max_signin_session_duration.is_some())?;
    let (engine, name) = (caller.engine, &request.role_name);
    let role = Role {
        key: Role::key(caller.account, name),
        arn: arn(caller, "role", request.path.as_deref(), name),
        id: unique_id("AROA"),
        description: request.description,
        trust: trust(request.assume_role_policy_document)?,
        inline: Default::default(),
        attached: Default::default(),
        session_seconds_max: request.max_session_duration.map_or(SESSION_SECONDS_DEFAULT, i32::unsigned_abs),
        tags: tagging::with(&Default::default(), request.tags.unwrap_or_default())?,
        created_at: engine.clock.now(),
    };
    let mut edit = engine.edit().await?;
    if find(caller, name).is_ok() || name == OPERATOR_ROLE_NAME {
        return Err(ENTITY_ALREADY_EXISTS.with(format!("Role with name {name} already exists.")));
    }
    check_quota("RolesPerAccount", all(caller).len() + 1, ROLES_MAX)?;
    if !caller.identity.is_unrestricted() && engine.is_named_by_a_policy(&role.arn) {
        return Err(ACCESS_DENIED.with(format!(
            "A resource's policy already names {}, so only a key without a policy may create it.",
            role.arn
        )));
    }
    let role = edit.put(role);
    edit.commit().await?;
    Ok(CreateRoleResponse { role: describe(&role) })
}

fn refuse(setting: &str, is_given: bool) -> Result<(), Error> {
    if is_given { Err(INVALID_INPUT.with(format!("queuebridge does not support {setting}."))) } else { Ok(()) }
}

fn trust(text: String) -> Result<PolicyDocument, Error> {
    check_quota("ACLSizePerRole", size(&text), TRUST_CHARS_MAX)?;
    parse(text)
}

pub async fn get(caller: &Caller<'_>, request: GetRoleRequest) -> Result<GetRoleResponse, Error> {
    Ok(GetRoleResponse { role: describe(&*find(caller, &request.role_name)?) })
}

pub async fn update(caller: &Caller<'_>, request: UpdateRoleRequest) -> Result<UpdateRoleResponse, Error> {
    refuse("MaxSigninSessionDuration", request.max_signin_session_duration.is_some())?;
    let apply = |role: &mut Role| {
        role.description = request.description.or(role.description.take());
        role.session_seconds_max = request.max_session_duration.map_or(role.session_seconds_max, i32::unsigned_abs);
        Ok(())
    };
    change(caller, &request.role_name, apply).await.map(|_| UpdateRoleResponse {})
}

pub async fn update_description(
    caller: &Caller<'_>,
    request: UpdateRoleDescriptionRequest,
) -> Result<UpdateRoleDescriptionResponse, Error> {
    let apply = |role: &mut Role| {
        role.description = Some(request.description);
        Ok(())
    };
    Ok(UpdateRoleDescriptionResponse { role: Some(describe(&*change(caller, &request.role_name, apply).await?)) })
}

pub async fn update_trust(caller: &Caller<'_>, request: UpdateAssumeRolePolicyRequest) -> Result<(), Error> {
    let apply = |role: &mut Role| trust(request.policy_document).map(|trust| role.trust = trust);
    change(caller, &request.role_name, apply).await.map(drop)
}

pub async fn delete(caller: &Caller<'_>, request: DeleteRoleRequest) -> Result<(), Error> {
    let mut edit = caller.engine.edit().await?;
    let role = find(caller, &request.role_name)?;
    if !role.attached.is_empty() {
        return Err(DELETE_CONFLICT.with("Cannot delete entity, must detach all policies first."));
    }
    if !role.inline.is_empty() {
        return Err(DELETE_CONFLICT.with("Cannot delete entity, must delete policies first."));
    }
    edit.remove_role(&role);
    Ok(edit.commit().await?)
}

pub async fn list(caller: &Caller<'_>, request: ListRolesRequest) -> Result<ListRolesResponse, Error> {
    let mut roles = all(caller);
    roles.retain(|role| is_under(&role.arn, &request.path_prefix));
    let (roles, marker) = page(&roles, |role| &role.key, request.marker, request.max_items)?;
    let roles = roles.iter().map(|role| iam::Role { tags: None, ..describe(role) }).collect();
    Ok(ListRolesResponse { roles, is_truncated: Some(marker.is_some()), marker })
}

/// There are no instances here, but Terraform asks before it deletes a role.
pub async fn list_instance_profiles(
    caller: &Caller<'_>,
    request: ListInstanceProfilesForRoleRequest,
) -> Result<ListInstanceProfilesForRoleResponse, Error> {
    find(caller, &request.role_name)?;
    Ok(ListInstanceProfilesForRoleResponse { is_truncated: Some(false), ..Default::default() })
}

fn describe(role: &Role) -> iam::Role {
    iam::Role {
        path: path_in(&role.arn).into(),
        role_name: Role::name_in(&role.arn).into(),
        role_id: role.id.clone(),
        arn: role.arn.clone(),
        create_date: date(role.created_at),
        assume_role_policy_document: Some(encoded(&role.trust)),
        description: role.description.clone().filter(|description| !description.is_empty()),
        max_session_duration: Some(role.session_seconds_max.cast_signed()),
        tags: Some(tagging::listed(&role.tags)).filter(|tags| !tags.is_empty()),
        ..Default::default()
    }
}
