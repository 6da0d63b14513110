//! Authentication. With keys a request needs a valid signature; without, it must not come from a foreign web page.

use std::sync::Arc;

use engine::Engine;
use engine::access::{Credential, Identity, Unidentified};
use http::request::Parts;
use wire::Error;
use wire::error::common::{EXPIRED_TOKEN, UNRECOGNIZED_CLIENT};
use wire::sigv4::{self, Signature};

use super::browser::{self, HostPattern};

/// The region of an unsigned request.
const DEFAULT_REGION: &str = "us-east-1";

pub struct Gate {
    /// The names, besides localhost, by which a server without keys may be called.
    pub allowed_hosts: Vec<HostPattern>,
}

/// A request whose head is in order. Its body is still to be read.
pub struct Claim<'a> {
    identity: Arc<Identity>,
    scope: Option<wire::Credential<'a>>,
    proof: Option<(Signature<'a>, Arc<str>)>,
}

/// An authenticated caller.
pub struct Visitor<'a> {
    identity: Arc<Identity>,
    scope: Option<wire::Credential<'a>>,
    is_verified: bool,
}

impl Gate {
    /// Refuses all that it can before the body is read. `is_api` tells an AWS call from one to the server's own routes.
    pub fn screen<'a>(&self, engine: &Engine, parts: &'a Parts, is_api: bool) -> Result<Claim<'a>, Error> {
        if !engine.access.has_keys() {
            browser::check(parts, &self.allowed_hosts, is_api)?;
            let scope = wire::Credential::of(parts);
            let key = scope.as_ref().map(|scope| &*scope.access_key_id);
            let token = sigv4::session_token(parts);
            // A secret means that the server has been given keys this instant.
            if let Credential { identity, secret: None } = identify(engine, key, token.as_deref(), region(&scope))? {
                return Ok(Claim { identity, scope, proof: None });
            }
        }
        // Clients sign by the real time, whatever the test clock says.
        let signature = Signature::of(parts, jiff::Timestamp::now())?;
        let scope = signature.credential.clone();
        let token = sigv4::session_token(parts);
        let Credential { identity, secret } =
            identify(engine, Some(&scope.access_key_id), token.as_deref(), &scope.region)?;
        Ok(Claim { identity, scope: Some(scope), proof: Some((signature, secret.ok_or_else(unrecognized)?)) })
    }
}

impl<'a> Claim<'a> {
    pub fn verify(self, body: &[u8]) -> Result<Visitor<'a>, Error> {
        let Self { identity, scope, proof } = self;
        let is_verified = proof.map(|(signature, secret)| signature.verify(&secret, body)).transpose()?.is_some();
        Ok(Visitor { identity, scope, is_verified })
    }
}

impl<'a> Visitor<'a> {
    /// The default account's root, for a request that the server makes of itself at the operator's bidding.
    pub fn operator(parts: &'a Parts) -> Self {
        let scope = wire::Credential::of(parts);
        let identity = Identity::root(wire::partition(region(&scope)), engine::access::DEFAULT_ACCOUNT).into();
        Self { identity, scope, is_verified: false }
    }

    /// The caller, unless its signature was made for another service.
    pub fn identity_for(&self, signing_name: &str) -> Result<&Arc<Identity>, Error> {
        if let Some(scope) = self.scope.as_ref().filter(|_| self.is_verified) {
            sigv4::check_signing_name(&scope.signing_name, signing_name)?;
        }
        Ok(&self.identity)
    }

    pub fn region(&self) -> &str {
        region(&self.scope)
    }
}

fn region<'a>(scope: &'a Option<wire::Credential>) -> &'a str {
    scope.as_ref().map_or(DEFAULT_REGION, |scope| &scope.region)
}

fn identify(engine: &Engine, key: Option<&str>, token: Option<&str>, region: &str) -> Result<Credential, Error> {
    engine.identify(key, token, region).map_err(|reason| match reason {
        Unidentified::ExpiredToken => EXPIRED_TOKEN.with("The security token included in the request is expired"),
        Unidentified::Missing | Unidentified::UnknownKey | Unidentified::InvalidToken => unrecognized(),
    })
}

fn unrecognized() -> Error {
    UNRECOGNIZED_CLIENT.with("The security token included in the request is invalid.")
}
