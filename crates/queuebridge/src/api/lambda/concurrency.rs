//! Reserved concurrency: the most calls of a function at once.

use wire::Error;
use wire::lambda::{
    Concurrency, DeleteFunctionConcurrencyRequest, GetFunctionConcurrencyRequest, GetFunctionConcurrencyResponse,
    PutFunctionConcurrencyRequest,
};

use super::{Caller, Change, invalid, named};

/// AWS's default quota for a whole account.
const RESERVED_MAX: u16 = 1000;

pub async fn put(caller: &Caller<'_>, request: PutFunctionConcurrencyRequest) -> Result<Concurrency, Error> {
    let limit = u16::try_from(request.reserved_concurrent_executions).ok().filter(|limit| *limit <= RESERVED_MAX);
    let limit =
        limit.ok_or_else(|| invalid(format!("ReservedConcurrentExecutions must be at most {RESERVED_MAX}.")))?;
    reserve(caller, &request.function_name, Some(limit)).await?;
    Ok(Concurrency { reserved_concurrent_executions: Some(limit.into()) })
}

pub async fn delete(caller: &Caller<'_>, request: DeleteFunctionConcurrencyRequest) -> Result<(), Error> {
    reserve(caller, &request.function_name, None).await
}

pub async fn get(
    caller: &Caller<'_>,
    request: GetFunctionConcurrencyRequest,
) -> Result<GetFunctionConcurrencyResponse, Error> {
    let limit = named(caller, &request.function_name, None)?.reserved_concurrency;
    Ok(GetFunctionConcurrencyResponse { reserved_concurrent_executions: limit.map(Into::into) })
}

async fn reserve(caller: &Caller<'_>, name: &str, limit: Option<u16>) -> Result<(), Error> {
    let mut change = Change::begin(caller, name, None).await?;
    change.new.reserved_concurrency = limit;
    change.commit().await.map(drop)
}
