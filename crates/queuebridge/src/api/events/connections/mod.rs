//! Connections. No reply or error holds a password, a key, a client secret or a value that is marked as secret.

mod auth;

use engine::keyring::Protection;
use std::sync::{Arc, OnceLock};

use engine::Definition;
use engine::destinations::{Connection, ConnectionState};
use uuid::Uuid;
use wire::Error;
use wire::events::error::{RESOURCE_ALREADY_EXISTS, RESOURCE_NOT_FOUND};
use wire::events::{
    self, CreateConnectionRequest, CreateConnectionResponse, DeauthorizeConnectionRequest,
    DeauthorizeConnectionResponse, DeleteConnectionRequest, DeleteConnectionResponse, DescribeConnectionRequest,
    DescribeConnectionResponse, ListConnectionsRequest, ListConnectionsResponse, UpdateConnectionRequest,
    UpdateConnectionResponse,
};

use super::scope::{self, non_empty, time};
use crate::api::{Caller, paging};

/// The answers to a change are alike, but each has a type of its own.
macro_rules! changed {
    ($response:ident, $connection:expr, $state:expr) => {
        $response {
            connection_arn: Some($connection.arn.clone()),
            connection_state: Some($state.into()),
            creation_time: Some(time($connection.created_at)),
            last_modified_time: Some(time($connection.modified_at)),
            last_authorized_time: Some(time($connection.authorized_at)),
        }
    };
}

fn arn_without_id(caller: &Caller, name: &str) -> String {
    caller.arn("events", &format!("connection/{name}"))
}

fn find(caller: &Caller, name: &str, verb: &str) -> Result<Arc<Connection>, Error> {
    caller.engine.connection(&arn_without_id(caller, name)).ok_or_else(|| {
        RESOURCE_NOT_FOUND.with(format!("Failed to {verb} the connection(s). Connection '{name}' does not exist."))
    })
}

fn state(connection: &Connection) -> &'static str {
    match connection.state {
        ConnectionState::Authorizing => "AUTHORIZING",
        ConnectionState::Authorized => "AUTHORIZED",
        // Terraform waits for as long as a connection is `AUTHORIZING`.
        ConnectionState::Unreachable | ConnectionState::Deauthorized => "DEAUTHORIZED",
    }
}

pub async fn create(caller: &Caller<'_>, request: CreateConnectionRequest) -> Result<CreateConnectionResponse, Error> {
    auth::refuse_connectivity(request.invocation_connectivity_parameters.as_ref())?;
    let (name, now, secret_id) = (request.name, caller.engine.clock.now(), Uuid::new_v4().to_string());
    let mut connection = Connection {
        arn: format!("{}/{}", arn_without_id(caller, &name), Uuid::new_v4()),
        // Secrets Manager ends an ARN with six random characters.
        secret_arn: caller
            .arn("secretsmanager", &format!("secret:events!connection/{name}/{secret_id}-{}", &secret_id[..6])),
        name,
        description: non_empty(request.description),
        authorization_type: request.authorization_type,
        credentials: None,
        parameters: None,
        state: ConnectionState::Deauthorized,
        state_reason: None,
        created_at: now,
        modified_at: now,
        authorized_at: now,
        protection: Protection::by(scope::key(caller, request.kms_key_identifier)?),
        session: OnceLock::new(),
    };
    auth::apply(&mut connection, auth::as_update(&request.auth_parameters))?;
    let mut edit = caller.engine.edit().await?;
    if caller.engine.connection(connection.name()).is_some() {
        return Err(RESOURCE_ALREADY_EXISTS.with(format!("Connection {} already exists.", connection.name)));
    }
    let limit = caller.engine.settings.limits.event_connections;
    scope::check_quota::<Connection>(caller, &arn_without_id(caller, ""), limit)?;
    caller.engine.key_for(&connection.protection).map_err(scope::locked)?;
    let connection = edit.put(connection);
    edit.commit().await?;
    Ok(CreateConnectionResponse {
        connection_arn: Some(connection.arn.clone()),
        connection_state: Some(state(&connection).into()),
        creation_time: Some(time(now)),
        last_modified_time: Some(time(now)),
    })
}

async fn change(
    caller: &Caller<'_>,
    name: &str,
    verb: &str,
    apply: impl FnOnce(&mut Connection) -> Result<(), Error>,
) -> Result<Arc<Connection>, Error> {
    let mut edit = caller.engine.edit().await?;
    let mut connection = Connection::clone(&*find(caller, name, verb)?);
    connection.modified_at = caller.engine.clock.now();
    connection.protection.check().map_err(scope::locked)?;
    apply(&mut connection)?;
    caller.engine.key_for(&connection.protection).map_err(scope::locked)?;
    let connection = edit.put(connection);
    edit.commit().await?;
    Ok(connection)
}

/// What the request leaves out stays as it is.
pub async fn update(caller: &Caller<'_>, request: UpdateConnectionRequest) -> Result<UpdateConnectionResponse, Error> {
    auth::refuse_connectivity(request.invocation_connectivity_parameters.as_ref())?;
    let connection = change(caller, &request.name, "update", |connection| {
        if request.description.is_some() {
            connection.description = non_empty(request.description);
        }
        if request.kms_key_identifier.is_some() {
            connection.protection.key = scope::key(caller, request.kms_key_identifier)?;
        }
        if request.authorization_type.is_none() && request.auth_parameters.is_none() {
            return Ok(());
        }
        if let Some(other) = request.authorization_type.filter(|kind| *kind != connection.authorization_type) {
            (connection.authorization_type, connection.credentials) = (other, None);
        }
        auth::apply(connection, request.auth_parameters.unwrap_or_default())
    });
    let connection = connection.await?;
    Ok(changed!(UpdateConnectionResponse, connection, state(&connection)))
}

pub async fn deauthorize(
    caller: &Caller<'_>,
    request: DeauthorizeConnectionRequest,
) -> Result<DeauthorizeConnectionResponse, Error> {
    let connection = change(caller, &request.name, "deauthorize", |connection| {
        (connection.credentials, connection.parameters, connection.session) = (None, None, OnceLock::new());
        (connection.state, connection.state_reason) = (ConnectionState::Deauthorized, None);
        Ok(())
    });
    let connection = connection.await?;
    Ok(changed!(DeauthorizeConnectionResponse, connection, state(&connection)))
}

pub async fn delete(caller: &Caller<'_>, request: DeleteConnectionRequest) -> Result<DeleteConnectionResponse, Error> {
    let mut edit = caller.engine.edit().await?;
    let connection = find(caller, &request.name, "delete")?;
    edit.remove::<Connection>(connection.name());
    edit.commit().await?;
    Ok(changed!(DeleteConnectionResponse, connection, "DELETING"))
}

pub async fn describe(
    caller: &Caller<'_>,
    request: DescribeConnectionRequest,
) -> Result<DescribeConnectionResponse, Error> {
    let connection = find(caller, &request.name, "describe")?;
    let summary = summary(&connection);
    Ok(DescribeConnectionResponse {
        connection_arn: summary.connection_arn,
        name: summary.name,
        connection_state: summary.connection_state,
        state_reason: summary.state_reason,
        authorization_type: summary.authorization_type,
        creation_time: summary.creation_time,
        last_modified_time: summary.last_modified_time,
        last_authorized_time: summary.last_authorized_time,
        description: connection.description.clone(),
        secret_arn: connection.credentials.as_ref().map(|_| connection.secret_arn.clone()),
        auth_parameters: auth::describe(&connection),
        kms_key_identifier: connection.protection.key.clone(),
        ..DescribeConnectionResponse::default()
    })
}

pub async fn list(caller: &Caller<'_>, request: ListConnectionsRequest) -> Result<ListConnectionsResponse, Error> {
    let prefix = arn_without_id(caller, request.name_prefix.as_deref().unwrap_or_default());
    let keep = |connection: &Connection| request.connection_state.as_ref().is_none_or(|s| s == state(connection));
    let (token, limit) = (request.next_token.as_deref(), scope::page_limit(request.limit));
    let page = paging::page(&caller.engine.catalog, &prefix, token, limit, keep).map_err(scope::invalid_token)?;
    let connections = page.items.iter().map(|connection| summary(connection)).collect();
    Ok(ListConnectionsResponse { connections: Some(connections), next_token: page.next_token })
}

fn summary(connection: &Connection) -> events::Connection {
    events::Connection {
        connection_arn: Some(connection.arn.clone()),
        name: Some(connection.name.clone()),
        connection_state: Some(state(connection).into()),
        state_reason: connection.state_reason.clone(),
        authorization_type: Some(connection.authorization_type.clone()),
        creation_time: Some(time(connection.created_at)),
        last_modified_time: Some(time(connection.modified_at)),
        last_authorized_time: Some(time(connection.authorized_at)),
    }
}
