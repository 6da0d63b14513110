//! Amazon EventBridge Pipes.

mod parameters;
mod tagging;

use std::sync::Arc;

use engine::access::{Grant, account_of};
use engine::keyring::Protection;
use engine::pipes::{Change, DesiredState, Pipe, Progress, Statuses};
use engine::targets::Service;
use engine::{Edit, Unavailable};
use wire::pipes::error::{ACCESS_DENIED, CONFLICT, INTERNAL, NOT_FOUND, SERVICE_QUOTA_EXCEEDED, VALIDATION};
use wire::pipes::{
    CreatePipeRequest, CreatePipeResponse, DeletePipeRequest, DeletePipeResponse, DescribePipeRequest,
    DescribePipeResponse, ListPipesRequest, ListPipesResponse, StartPipeRequest, StartPipeResponse, StopPipeRequest,
    StopPipeResponse, UpdatePipeRequest, UpdatePipeResponse,
};
use wire::{Error, Timestamp};

use super::{Caller, operations, paging, resources, tags};

/// AWS's limits.
const PAGE_PIPES_MAX: usize = 100;
const STATE_REASON_CHARS_MAX: usize = 512;

operations! {
    "pipes", |request|
    "CreatePipe" on resources::own("pipe/", &request.name) => create,
    "DeletePipe" on resources::own("pipe/", &request.name) => delete,
    "DescribePipe" on resources::own("pipe/", &request.name) => describe,
    "ListPipes" on resources::all() => list,
    "ListTagsForResource" on resources::given(&request.resource_arn) => tagging::list,
    "StartPipe" on resources::own("pipe/", &request.name) => start,
    "StopPipe" on resources::own("pipe/", &request.name) => stop,
    "TagResource" on resources::given(&request.resource_arn) => tagging::add,
    "UntagResource" on resources::given(&request.resource_arn) => tagging::remove,
    "UpdatePipe" on resources::own("pipe/", &request.name) => update,
}

/// The members that most answers about a pipe share, followed by an answer's own.
macro_rules! answer {
    ($response:path, $pipe:expr, $state:expr $(, $member:ident: $value:expr)* $(,)?) => {{
        use $response as Response;
        Response {
            arn: Some($pipe.arn.clone()),
            name: Some($pipe.short_name().to_owned()),
            desired_state: Some($state.desired.into()),
            current_state: Some($state.current.into()),
            creation_time: Some(Timestamp::from_millis($pipe.created_at.0)),
            last_modified_time: Some(Timestamp::from_millis($pipe.modified_at.0)),
            $($member: $value,)*
        }
    }};
}

struct State {
    desired: &'static str,
    current: &'static str,
    reason: Option<String>,
}

impl State {
    const DELETING: Self = Self { desired: "DELETED", current: "DELETING", reason: None };

    /// Straight after a change.
    fn passing(pipe: &Pipe) -> Self {
        let desired = if pipe.desired_state == DesiredState::Running { "RUNNING" } else { "STOPPED" };
        let current = match pipe.last_change {
            Change::Create => "CREATING",
            Change::Update => "UPDATING",
            Change::Start => "STARTING",
            Change::Stop => "STOPPING",
        };
        Self { desired, current, reason: None }
    }

    fn of(statuses: &Statuses, pipe: &Pipe) -> Self {
        let (passing, status) = (Self::passing(pipe), statuses.of(&pipe.arn));
        let current = match status.progress {
            Progress::Pending => passing.current,
            Progress::Done => passing.desired,
            Progress::Denied if pipe.last_change == Change::Create => "CREATE_FAILED",
            Progress::Denied if pipe.last_change == Change::Update => "UPDATE_FAILED",
            Progress::Denied | Progress::Failed => "START_FAILED",
        };
        let reason = status.problem.map(|problem| problem.chars().take(STATE_REASON_CHARS_MAX).collect());
        Self { current, reason, ..passing }
    }
}

fn pipe_arn(caller: &Caller, name: &str) -> String {
    caller.arn("pipes", &format!("pipe/{name}"))
}

fn find(caller: &Caller, name: &str) -> Result<Arc<Pipe>, Error> {
    let found = caller.engine.catalog.get(&pipe_arn(caller, name));
    found.ok_or_else(|| NOT_FOUND.with(format!("Pipe {name} does not exist.")))
}

fn find_unlocked(caller: &Caller, name: &str) -> Result<Arc<Pipe>, Error> {
    find(caller, name).and_then(unlocked)
}

fn unlocked(pipe: Arc<Pipe>) -> Result<Arc<Pipe>, Error> {
    pipe.protection.check().map(|()| pipe).map_err(|error| VALIDATION.with(error.to_string()))
}

fn unavailable(error: Unavailable) -> Error {
    INTERNAL.with(error.to_string())
}

fn desired_state(given: Option<&str>) -> Option<DesiredState> {
    given.map(|state| if state == "STOPPED" { DesiredState::Stopped } else { DesiredState::Running })
}

fn grant(caller: &Caller, role_arn: &str) -> Result<Grant, Error> {
    if account_of(role_arn) != caller.account {
        let message = format!("Cross-account pass role is not allowed: RoleArn must be in account {}.", caller.account);
        return Err(ACCESS_DENIED.with(message));
    }
    crate::api::grants::of(caller, Service::Pipes, Some(role_arn))
}

/// Checks new settings, and warns of a source queue that is ill set up for them.
fn check(caller: &Caller, pipe: &Pipe) -> Result<(), Error> {
    pipe.check(caller.engine).map_err(|reason| VALIDATION.with(reason))?;
    parameters::check(pipe)?;
    pipe.advice(caller.engine).iter().for_each(|advice| tracing::warn!("{}: {advice}", pipe.arn));
    Ok(())
}

async fn store(caller: &Caller<'_>, mut edit: Edit, pipe: Pipe, last_change: Change) -> Result<Arc<Pipe>, Error> {
    let modified_at = if last_change == Change::Create { pipe.created_at } else { caller.engine.clock.now() };
    let pipe = edit.put(Pipe { last_change, modified_at, revision: pipe.revision + 1, ..pipe });
    edit.commit().await.map_err(unavailable)?;
    Ok(pipe)
}

async fn create(caller: &Caller<'_>, request: CreatePipeRequest) -> Result<CreatePipeResponse, Error> {
    let (engine, name) = (caller.engine, request.name);
    let edit = engine.edit().await.map_err(unavailable)?;
    if find(caller, &name).is_ok() {
        let conflict = CONFLICT.with(format!("Pipe with name {name} already exists."));
        return Err(conflict.member("resourceId", name).member("resourceType", "pipe"));
    }
    let quota = engine.settings.limits.pipes;
    if engine.catalog.scan::<Pipe, _>(&pipe_arn(caller, ""), None, |all| all.count()) >= quota {
        let error = SERVICE_QUOTA_EXCEEDED.with(format!("An account can have {quota} pipes in a region."));
        let error = error.member("resourceId", name).member("resourceType", "pipe");
        return Err(error.member("serviceCode", "pipes").member("quotaCode", "limits.pipes"));
    }
    let now = engine.clock.now();
    let pipe = parameters::without_blanks(Pipe {
        arn: pipe_arn(caller, &name),
        description: request.description,
        grant: grant(caller, &request.role_arn)?,
        role_arn: request.role_arn,
        desired_state: desired_state(request.desired_state.as_deref()).unwrap_or(DesiredState::Running),
        source: request.source,
        source_parameters: request.source_parameters,
        enrichment: request.enrichment,
        enrichment_parameters: request.enrichment_parameters,
        target: request.target,
        target_parameters: request.target_parameters,
        log_configuration: request.log_configuration,
        tags: tags::with(&tags::Tags::new(), request.tags.into_iter().flatten(), VALIDATION)?,
        created_at: now,
        modified_at: now,
        last_change: Change::Create,
        revision: 0,
        protection: Protection::by(request.kms_key_identifier),
    });
    check(caller, &pipe)?;
    let pipe = store(caller, edit, pipe, Change::Create).await?;
    Ok(answer!(CreatePipeResponse, pipe, State::passing(&pipe)))
}

async fn update(caller: &Caller<'_>, request: UpdatePipeRequest) -> Result<UpdatePipeResponse, Error> {
    let edit = caller.engine.edit().await.map_err(unavailable)?;
    let old = find_unlocked(caller, &request.name)?;
    let pipe = Pipe { grant: grant(caller, &request.role_arn)?, ..parameters::updated(&old, request)? };
    check(caller, &pipe)?;
    let pipe = store(caller, edit, pipe, Change::Update).await?;
    Ok(answer!(UpdatePipeResponse, pipe, State::passing(&pipe)))
}

/// Asking for the state that is already desired disturbs nothing.
async fn switch(caller: &Caller<'_>, name: &str, desired_state: DesiredState) -> Result<(Arc<Pipe>, State), Error> {
    let edit = caller.engine.edit().await.map_err(unavailable)?;
    let old = find_unlocked(caller, name)?;
    if old.desired_state == desired_state {
        return Ok((old.clone(), State::of(&caller.engine.statuses(&old.arn).await, &old)));
    }
    let change = if desired_state == DesiredState::Running { Change::Start } else { Change::Stop };
    let pipe = store(caller, edit, Pipe { desired_state, ..Pipe::clone(&old) }, change).await?;
    Ok((pipe.clone(), State::passing(&pipe)))
}

async fn start(caller: &Caller<'_>, request: StartPipeRequest) -> Result<StartPipeResponse, Error> {
    let (pipe, state) = switch(caller, &request.name, DesiredState::Running).await?;
    Ok(answer!(StartPipeResponse, pipe, state))
}

async fn stop(caller: &Caller<'_>, request: StopPipeRequest) -> Result<StopPipeResponse, Error> {
    let (pipe, state) = switch(caller, &request.name, DesiredState::Stopped).await?;
    Ok(answer!(StopPipeResponse, pipe, state))
}

async fn delete(caller: &Caller<'_>, request: DeletePipeRequest) -> Result<DeletePipeResponse, Error> {
    let mut edit = caller.engine.edit().await.map_err(unavailable)?;
    let (pipe, _) = find_or_leaving(caller, &request.name).await?;
    edit.remove::<Pipe>(&pipe.arn);
    edit.commit().await.map_err(unavailable)?;
    Ok(answer!(DeletePipeResponse, pipe, State::DELETING))
}

/// A deleted pipe is shown until its last batch has ended.
async fn find_or_leaving(caller: &Caller<'_>, name: &str) -> Result<(Arc<Pipe>, State), Error> {
    let (found, arn) = (find(caller, name), pipe_arn(caller, name));
    let statuses = caller.engine.statuses(&arn).await;
    match found {
        Ok(pipe) => Ok((pipe.clone(), State::of(&statuses, &pipe))),
        Err(error) => Ok((statuses.leaving::<Pipe>(&arn).ok_or(error)?.into(), State::DELETING)),
    }
}

async fn describe(caller: &Caller<'_>, request: DescribePipeRequest) -> Result<DescribePipeResponse, Error> {
    let (pipe, state) = find_or_leaving(caller, &request.name).await?;
    let pipe = Arc::unwrap_or_clone(unlocked(pipe)?);
    let source_parameters = parameters::described_source(&pipe);
    Ok(answer!(DescribePipeResponse, pipe, state,
        state_reason: state.reason,
        description: pipe.description,
        role_arn: Some(pipe.role_arn),
        source: Some(pipe.source),
        source_parameters: Some(source_parameters),
        enrichment: pipe.enrichment,
        enrichment_parameters: pipe.enrichment_parameters,
        target: Some(pipe.target),
        target_parameters: pipe.target_parameters,
        log_configuration: pipe.log_configuration.map(parameters::described),
        tags: Some(pipe.tags),
        kms_key_identifier: pipe.protection.key,
    ))
}

async fn list(caller: &Caller<'_>, request: ListPipesRequest) -> Result<ListPipesResponse, Error> {
    let prefix = pipe_arn(caller, request.name_prefix.as_deref().unwrap_or_default());
    let statuses = caller.engine.statuses(&prefix).await;
    let keep = |pipe: &Pipe| {
        let state = State::of(&statuses, pipe);
        let has_prefix =
            |text: &str, prefix: &Option<String>| prefix.as_ref().is_none_or(|prefix| text.starts_with(prefix));
        has_prefix(&pipe.source, &request.source_prefix)
            && has_prefix(&pipe.target, &request.target_prefix)
            && request.desired_state.as_ref().is_none_or(|desired| desired == state.desired)
            && request.current_state.as_ref().is_none_or(|current| current == state.current)
    };
    let limit = request.limit.map_or(PAGE_PIPES_MAX, |limit| limit as usize);
    let page = paging::page(&caller.engine.catalog, &prefix, request.next_token.as_deref(), limit, keep);
    let page = page.map_err(|_| VALIDATION.with("The NextToken is not valid for this listing."))?;
    let pipes = page.items.iter().map(|pipe| {
        let state = State::of(&statuses, pipe);
        answer!(wire::pipes::Pipe, pipe, state,
            state_reason: state.reason,
            source: Some(pipe.source.clone()),
            enrichment: pipe.enrichment.clone(),
            target: Some(pipe.target.clone()),
        )
    });
    Ok(ListPipesResponse { pipes: Some(pipes.collect()), next_token: page.next_token })
}
