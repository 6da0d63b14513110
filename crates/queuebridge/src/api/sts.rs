//! AWS Security Token Service.

use wire::Error;
use wire::sts::{GetCallerIdentityRequest, GetCallerIdentityResponse};

use super::{Caller, operations, resources};

operations! {
    "sts", |request|
    "GetCallerIdentity" on resources::none() => get_caller_identity,
}

async fn get_caller_identity(
    caller: &Caller<'_>,
    _: GetCallerIdentityRequest,
) -> Result<GetCallerIdentityResponse, Error> {
    let Caller { identity, account, .. } = *caller;
    Ok(GetCallerIdentityResponse {
        user_id: Some(identity.user_id().into()),
        account: Some(account.into()),
        arn: Some(identity.arn().into()),
    })
}
