//! The versions of a managed policy. Only the default one is in force.

use engine::access::{ManagedPolicy, PolicyVersion};
use wire::iam::error::{DELETE_CONFLICT, NO_SUCH_ENTITY};
use wire::iam::{
    CreatePolicyVersionRequest, CreatePolicyVersionResponse, DeletePolicyVersionRequest, GetPolicyVersionRequest,
    GetPolicyVersionResponse, ListPolicyVersionsRequest, ListPolicyVersionsResponse, SetDefaultPolicyVersionRequest,
};
use wire::{Error, iam};

use super::{check_quota, date, encoded, page, policies};
use crate::api::Caller;

/// AWS's limit.
const VERSIONS_MAX: usize = 5;

pub fn id(number: u32) -> String {
    format!("v{number}")
}

fn find(policy: &ManagedPolicy, version_id: &str) -> Result<u32, Error> {
    let found = policy.versions.keys().copied().find(|number| id(*number) == version_id);
    found.ok_or_else(|| NO_SUCH_ENTITY.with(format!("Policy {} version {version_id} does not exist.", policy.arn)))
}

pub async fn create(
    caller: &Caller<'_>,
    request: CreatePolicyVersionRequest,
) -> Result<CreatePolicyVersionResponse, Error> {
    let version =
        PolicyVersion { document: policies::document(request.policy_document)?, created_at: caller.engine.clock.now() };
    let apply = |policy: &mut ManagedPolicy| {
        check_quota("VersionsPerPolicy", policy.versions.len() + 1, VERSIONS_MAX)?;
        policy.last_version += 1;
        policy.versions.insert(policy.last_version, version);
        if request.set_as_default == Some(true) {
            policy.default_version = policy.last_version;
        }
        Ok(CreatePolicyVersionResponse { policy_version: Some(summary(policy, policy.last_version)) })
    };
    policies::change(caller, &request.policy_arn, apply).await
}

pub async fn get(caller: &Caller<'_>, request: GetPolicyVersionRequest) -> Result<GetPolicyVersionResponse, Error> {
    let policy = policies::find(caller, &request.policy_arn)?;
    let number = find(&policy, &request.version_id)?;
    let document = Some(encoded(&policy.versions[&number].document));
    Ok(GetPolicyVersionResponse { policy_version: Some(iam::PolicyVersion { document, ..summary(&policy, number) }) })
}

pub async fn set_default(caller: &Caller<'_>, request: SetDefaultPolicyVersionRequest) -> Result<(), Error> {
    let apply =
        |policy: &mut ManagedPolicy| find(policy, &request.version_id).map(|number| policy.default_version = number);
    policies::change(caller, &request.policy_arn, apply).await
}

pub async fn delete(caller: &Caller<'_>, request: DeletePolicyVersionRequest) -> Result<(), Error> {
    let apply = |policy: &mut ManagedPolicy| {
        let number = find(policy, &request.version_id)?;
        if number == policy.default_version {
            return Err(DELETE_CONFLICT.with("Cannot delete the default version of a policy."));
        }
        policy.versions.remove(&number);
        Ok(())
    };
    policies::change(caller, &request.policy_arn, apply).await
}

/// The latest first.
pub async fn list(
    caller: &Caller<'_>,
    request: ListPolicyVersionsRequest,
) -> Result<ListPolicyVersionsResponse, Error> {
    let policy = policies::find(caller, &request.policy_arn)?;
    let ranked: Vec<_> =
        policy.versions.keys().rev().map(|&number| (format!("{:010}", u32::MAX - number), number)).collect();
    let (ranked, marker) = page(&ranked, |(rank, _)| rank, request.marker, request.max_items)?;
    let versions = Some(ranked.iter().map(|&(_, number)| summary(&policy, number)).collect());
    Ok(ListPolicyVersionsResponse { versions, is_truncated: Some(marker.is_some()), marker })
}

fn summary(policy: &ManagedPolicy, number: u32) -> iam::PolicyVersion {
    iam::PolicyVersion {
        document: None,
        version_id: Some(id(number)),
        is_default_version: Some(number == policy.default_version),
        create_date: Some(date(policy.versions[&number].created_at)),
    }
}
