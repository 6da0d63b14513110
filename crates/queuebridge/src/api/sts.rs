//! AWS Security Token Service.

use wire::Error;
use wire::sts::{GetCallerIdentityRequest, GetCallerIdentityResponse};

use super::{Caller, operations};

operations! {
    "GetCallerIdentity" => get_caller_identity,
}

async fn get_caller_identity(
    caller: &Caller<'_>,
    _: GetCallerIdentityRequest,
) -> Result<GetCallerIdentityResponse, Error> {
    let account = Some(caller.account.to_owned());
    Ok(GetCallerIdentityResponse { user_id: account.clone(), account, arn: Some(caller.principal_arn()) })
}
