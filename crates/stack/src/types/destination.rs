//! Connections and API destinations.

use serde_json::json;
use wire::client::Request;
use wire::events::{
    CreateApiDestinationRequest, CreateConnectionRequest, DeleteApiDestinationRequest, DeleteConnectionRequest,
    DescribeApiDestinationRequest, DescribeConnectionRequest, UpdateApiDestinationRequest, UpdateConnectionRequest,
};

use super::{Type, UNKNOWN_ID, call};
use crate::draft::Draft;
use crate::mistake::Result;
use crate::part::{Kind, Seen};

const NAME_CHARS_MAX: usize = 64;
/// AWS's default.
const CALLS_PER_SECOND: u32 = 300;

pub const CONNECTION_TYPE: Type = Type {
    holds_secrets: true,
    ..Type::new(
        "AWS::Events::Connection",
        "AuthorizationType AuthParameters Description InvocationConnectivityParameters KmsKeyIdentifier Name",
        connection,
    )
};
pub const DESTINATION_TYPE: Type = Type::new(
    "AWS::Events::ApiDestination",
    "ConnectionArn Description HttpMethod InvocationEndpoint InvocationRateLimitPerSecond Name",
    destination,
);

pub static CONNECTION: Kind = Kind {
    stamp: |seen| seen.text("/ConnectionArn"),
    update: update_connection,
    attributes: &[("Arn", "/ConnectionArn"), ("SecretArn", "/SecretArn")],
    ..Kind::new(
        "connection",
        |address| call!(DescribeConnectionRequest, {"Name": address.name(0)}),
        |seen| vec![call!(DeleteConnectionRequest, {"Name": seen.name(0)})],
    )
};

pub static DESTINATION: Kind = Kind {
    stamp: |seen| seen.text("/ApiDestinationArn"),
    update: |_, create| {
        let defaults = json!({"Description": "", "InvocationRateLimitPerSecond": CALLS_PER_SECOND});
        vec![call!(UpdateApiDestinationRequest, defaults under create)]
    },
    attributes: &[("Arn", "/ApiDestinationArn")],
    ..Kind::new(
        "API destination",
        |address| call!(DescribeApiDestinationRequest, {"Name": address.name(0)}),
        |seen| vec![call!(DeleteApiDestinationRequest, {"Name": seen.name(0)})],
    )
};

fn update_connection(_: &Seen, create: &Request) -> Vec<Request> {
    let is_oauth = create.input["AuthParameters"].get("OAuthParameters").is_some();
    let oauth = is_oauth.then(|| json!({"OAuthHttpParameters": {}}));
    vec![call!(UpdateConnectionRequest, {
        "AuthParameters": {"InvocationHttpParameters": {}, "OAuthParameters": oauth},
        "Description": "",
        "KmsKeyIdentifier": "",
    } under create)]
}

fn connection(draft: &mut Draft) -> Result<()> {
    let name = draft.name("Name", NAME_CHARS_MAX, &CONNECTION)?;
    let input = draft.rest(json!({"Name": name}));
    draft.add::<CreateConnectionRequest>(&CONNECTION, &[&name], input)?;
    let secret = draft.site.arn("secretsmanager", &format!("secret:events!connection/{name}/{UNKNOWN_ID}"));
    draft.expose([("SecretArn", &secret)]);
    expose(draft, "connection", &name);
    Ok(())
}

fn destination(draft: &mut Draft) -> Result<()> {
    let name = draft.name("Name", NAME_CHARS_MAX, &DESTINATION)?;
    let input = draft.rest(json!({"Name": name}));
    draft.add::<CreateApiDestinationRequest>(&DESTINATION, &[&name], input)?;
    expose(draft, "api-destination", &name);
    Ok(())
}

fn expose(draft: &mut Draft, noun: &str, name: &str) {
    let arn = draft.site.arn("events", &format!("{noun}/{name}"));
    draft.expose([("Ref", name), ("Arn", &format!("{arn}/{UNKNOWN_ID}")), ("ArnForPolicy", &arn)]);
}
