//! AWS Security Token Service.

use std::time::Duration;

use engine::access::{Context, NoSession, SESSION_SECONDS_DEFAULT, is_account};
use wire::sts::error::VALIDATION;
use wire::sts::{
    AssumeRoleRequest, AssumeRoleResponse, AssumedRoleUser, Credentials, GetCallerIdentityRequest,
    GetCallerIdentityResponse,
};
use wire::{Arn, Error, Timestamp};

use super::{Caller, operations, resources};

/// The longest session that another session may start (AWS).
const CHAINED_SECONDS_MAX: u32 = 3600;

operations! {
    "sts", |request|
    // Decided together with the role's trust policy, when the session is made.
    "AssumeRole" on resources::none() => assume_role,
    "GetCallerIdentity" on resources::none() => get_caller_identity,
}

async fn get_caller_identity(
    Caller { identity, .. }: &Caller<'_>,
    _: GetCallerIdentityRequest,
) -> Result<GetCallerIdentityResponse, Error> {
    let [user_id, account, arn] =
        [identity.user_id(), identity.account(), identity.arn()].map(|text| Some(text.into()));
    Ok(GetCallerIdentityResponse { user_id, account, arn })
}

async fn assume_role(caller: &Caller<'_>, request: AssumeRoleRequest) -> Result<AssumeRoleResponse, Error> {
    check(&request)?;
    let (arn, name) = (&request.role_arn, request.role_session_name.as_str());
    let external_id = request.external_id.as_deref().map(|id| ("sts:ExternalId", id));
    let keys: Vec<_> = external_id.into_iter().chain([("sts:RoleSessionName", name)]).collect();
    let seconds = request.duration_seconds.map_or(SESSION_SECONDS_DEFAULT, i32::unsigned_abs);
    let (duration, context) = (Duration::from_secs(seconds.into()), Context { keys: &keys, ..caller.context });
    let session =
        caller.engine.assume_role(caller.identity, arn, name, duration, &context).await.map_err(
            |error| match error {
                NoSession::Denied(denied) => denied.into(),
                NoSession::Key(error) => VALIDATION.with(error.to_string()),
                NoSession::Unavailable(error) => error.into(),
            },
        )?;
    // Only those whom the role trusts learn of its limit.
    if caller.engine.role(arn).is_some_and(|role| seconds > role.session_seconds_max) {
        return Err(VALIDATION.with("The requested DurationSeconds exceeds the MaxSessionDuration set for this role."));
    }
    if caller.identity.is_session() && seconds > CHAINED_SECONDS_MAX {
        return Err(VALIDATION.with(
            "The requested DurationSeconds exceeds the 1 hour session limit for roles assumed by role chaining.",
        ));
    }
    Ok(AssumeRoleResponse {
        assumed_role_user: Some(AssumedRoleUser { assumed_role_id: session.user_id, arn: session.arn }),
        credentials: Some(Credentials {
            access_key_id: session.access_key_id,
            secret_access_key: session.secret_access_key,
            session_token: session.token,
            expiration: Timestamp::from_millis(session.expires_at.0),
        }),
        ..Default::default()
    })
}

fn check(request: &AssumeRoleRequest) -> Result<(), Error> {
    let is_role = |arn: Arn| arn.service == "iam" && is_account(&arn.account) && arn.resource.starts_with("role/");
    if !request.role_arn.parse().is_ok_and(is_role) {
        return Err(VALIDATION.with(format!("{} is not the ARN of a role.", request.role_arn)));
    }
    let unsupported = [
        ("session policies", request.policy.is_some() || has_any(&request.policy_arns)),
        ("session tags", has_any(&request.tags) || has_any(&request.transitive_tag_keys)),
        ("multi-factor authentication", request.serial_number.is_some() || request.token_code.is_some()),
        ("SourceIdentity", request.source_identity.is_some()),
        ("ProvidedContexts", has_any(&request.provided_contexts)),
        ("MinimumSessionTokenSize", request.minimum_session_token_size.is_some_and(|size| size > 0)),
    ];
    let given = unsupported.into_iter().find(|&(_, is_given)| is_given);
    given.map_or(Ok(()), |(what, _)| Err(VALIDATION.with(format!("queuebridge does not support {what}."))))
}

fn has_any<T>(list: &Option<Vec<T>>) -> bool {
    list.as_ref().is_some_and(|list| !list.is_empty())
}
