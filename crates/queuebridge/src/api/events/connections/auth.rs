//! A connection's `AuthParameters`, from requests and for replies.

use std::sync::OnceLock;

use engine::destinations::{Connection, ConnectionState, Credentials};
use outbound::destination::{HttpParameters, Parameter};
use wire::Error;
use wire::events::{
    ConnectionApiKeyAuthResponseParameters, ConnectionAuthResponseParameters, ConnectionBasicAuthResponseParameters,
    ConnectionBodyParameter, ConnectionHeaderParameter, ConnectionHttpParameters,
    ConnectionOAuthClientResponseParameters, ConnectionOAuthResponseParameters, ConnectionQueryStringParameter,
    ConnectivityResourceParameters, CreateConnectionAuthRequestParameters, UpdateConnectionAuthRequestParameters,
    UpdateConnectionOAuthRequestParameters,
};

use crate::api::events::scope::invalid;

/// The two have the same members, but an update's are all optional.
pub fn as_update(create: &CreateConnectionAuthRequestParameters) -> UpdateConnectionAuthRequestParameters {
    serde_json::to_value(create).and_then(serde_json::from_value).expect("the members have the same names")
}

pub fn refuse_connectivity(parameters: Option<&ConnectivityResourceParameters>) -> Result<(), Error> {
    let reason = "queuebridge does not support VPC Lattice resources. It calls private addresses directly.";
    // Tools send an empty ARN for none.
    let resource = parameters.filter(|given| !given.resource_parameters.resource_configuration_arn.is_empty());
    resource.map_or(Ok(()), |_| Err(invalid("ConnectivityParameters", reason)))
}

/// Lays `given` over the connection's credentials, and starts its authorization afresh.
pub fn apply(connection: &mut Connection, mut given: UpdateConnectionAuthRequestParameters) -> Result<(), Error> {
    refuse_connectivity(given.connectivity_parameters.as_ref())?;
    if let Some(parameters) = given.invocation_http_parameters.take() {
        connection.parameters = Some(read(parameters)?);
    }
    let credentials = merge(&connection.authorization_type, connection.credentials.take(), given)?;
    let is_oauth = matches!(credentials, Credentials::OAuth { .. });
    (connection.credentials, connection.state_reason, connection.session) = (Some(credentials), None, OnceLock::new());
    if is_oauth {
        // As on AWS, what is wrong with OAuth parameters shows in the connection's state.
        connection.state = ConnectionState::Authorizing;
        return Ok(());
    }
    (connection.state, connection.authorized_at) = (ConnectionState::Authorized, connection.modified_at);
    connection.open().map(drop).map_err(|failure| invalid("AuthParameters", failure.message))
}

fn required(name: &str, new: Option<String>, old: Option<String>) -> Result<String, Error> {
    new.or(old).ok_or_else(|| invalid("AuthParameters", format!("{name} is required.")))
}

fn merge(
    kind: &str,
    old: Option<Credentials>,
    new: UpdateConnectionAuthRequestParameters,
) -> Result<Credentials, Error> {
    match (kind, new.basic_auth_parameters, new.api_key_auth_parameters, new.o_auth_parameters) {
        ("BASIC", new, None, None) => {
            let new = new.unwrap_or_default();
            let (username, password) = match old {
                Some(Credentials::Basic { username, password }) => (Some(username), Some(password)),
                _ => (None, None),
            };
            Ok(Credentials::Basic {
                username: required("BasicAuthParameters.Username", new.username, username)?,
                password: required("BasicAuthParameters.Password", new.password, password)?,
            })
        }
        ("API_KEY", None, new, None) => {
            let new = new.unwrap_or_default();
            let (name, value) = match old {
                Some(Credentials::ApiKey { name, value }) => (Some(name), Some(value)),
                _ => (None, None),
            };
            Ok(Credentials::ApiKey {
                name: required("ApiKeyAuthParameters.ApiKeyName", new.api_key_name, name)?,
                value: required("ApiKeyAuthParameters.ApiKeyValue", new.api_key_value, value)?,
            })
        }
        ("OAUTH_CLIENT_CREDENTIALS", None, None, new) => merge_oauth(old, new.unwrap_or_default()),
        _ => Err(invalid("AuthParameters", format!("It holds the parameters of a type other than {kind}."))),
    }
}

fn merge_oauth(old: Option<Credentials>, new: UpdateConnectionOAuthRequestParameters) -> Result<Credentials, Error> {
    let ([endpoint, method, client_id, secret], parameters) = match old {
        Some(Credentials::OAuth { endpoint, method, client_id, secret, parameters }) => {
            ([endpoint, method, client_id, secret].map(Some), parameters)
        }
        _ => Default::default(),
    };
    let client = new.client_parameters.unwrap_or_default();
    Ok(Credentials::OAuth {
        endpoint: required("OAuthParameters.AuthorizationEndpoint", new.authorization_endpoint, endpoint)?,
        method: token_method(&required("OAuthParameters.HttpMethod", new.http_method, method)?)?,
        client_id: required("OAuthParameters.ClientParameters.ClientID", client.client_id, client_id)?,
        secret: required("OAuthParameters.ClientParameters.ClientSecret", client.client_secret, secret)?,
        parameters: new.o_auth_http_parameters.map(read).transpose()?.or(parameters),
    })
}

fn token_method(given: &str) -> Result<String, Error> {
    let method = ["GET", "POST", "PUT"].into_iter().find(|method| method.eq_ignore_ascii_case(given));
    method.map(String::from).ok_or_else(|| invalid("OAuthParameters.HttpMethod", "It must be GET, POST or PUT."))
}

fn read(given: ConnectionHttpParameters) -> Result<HttpParameters, Error> {
    // Headers, query strings and bodies each have a type of their own, with the same members.
    macro_rules! each {
        ($list:expr) => {
            $list.into_iter().flatten().map(|one| parameter(one.key, one.value, one.is_value_secret))
        };
    }
    Ok(HttpParameters {
        headers: each!(given.header_parameters).collect::<Result<_, _>>()?,
        query: each!(given.query_string_parameters).collect::<Result<_, _>>()?,
        body: each!(given.body_parameters).collect::<Result<_, _>>()?,
    })
}

fn parameter(key: Option<String>, value: Option<String>, secret: Option<bool>) -> Result<Parameter, Error> {
    let missing = || invalid("AuthParameters", "Each HTTP parameter needs a Key and a Value.");
    let (key, value) = key.zip(value).ok_or_else(missing)?;
    Ok(Parameter { key, value, secret: secret.unwrap_or(false) })
}

fn show(parameters: &HttpParameters) -> ConnectionHttpParameters {
    macro_rules! each {
        ($list:expr, $shown:ident) => {
            Some(&$list).filter(|list| !list.is_empty()).map(|list| {
                let show = |Parameter { key, value, secret }: &Parameter| $shown {
                    key: Some(key.clone()),
                    value: (!secret).then(|| value.clone()),
                    is_value_secret: Some(*secret),
                };
                list.iter().map(show).collect()
            })
        };
    }
    ConnectionHttpParameters {
        header_parameters: each!(parameters.headers, ConnectionHeaderParameter),
        query_string_parameters: each!(parameters.query, ConnectionQueryStringParameter),
        body_parameters: each!(parameters.body, ConnectionBodyParameter),
    }
}

pub fn describe(connection: &Connection) -> Option<ConnectionAuthResponseParameters> {
    let invocation_http_parameters = connection.parameters.as_ref().map(show);
    let mut shown = ConnectionAuthResponseParameters { invocation_http_parameters, ..Default::default() };
    match connection.credentials.clone()? {
        Credentials::Basic { username, .. } => {
            shown.basic_auth_parameters = Some(ConnectionBasicAuthResponseParameters { username: Some(username) });
        }
        Credentials::ApiKey { name, .. } => {
            shown.api_key_auth_parameters = Some(ConnectionApiKeyAuthResponseParameters { api_key_name: Some(name) });
        }
        Credentials::OAuth { endpoint, method, client_id, parameters, .. } => {
            shown.o_auth_parameters = Some(ConnectionOAuthResponseParameters {
                client_parameters: Some(ConnectionOAuthClientResponseParameters { client_id: Some(client_id) }),
                authorization_endpoint: Some(endpoint),
                http_method: Some(method),
                o_auth_http_parameters: parameters.as_ref().map(show),
            });
        }
    }
    Some(shown)
}
