//! The verifier against AWS's own signer.

use std::time::{Duration, UNIX_EPOCH};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use fastrand::Rng;
use http::{Method, Request};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use queuebridge_wire::Error;
use queuebridge_wire::error::common::{INCOMPLETE_SIGNATURE, INVALID_SIGNATURE, MISSING_AUTHENTICATION_TOKEN};
use queuebridge_wire::sigv4::{Signature, session_token};

const SEEDS: u64 = 400;
const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const SECRET: &str = "a/secret+key";

type Message = Request<Vec<u8>>;

#[derive(Default)]
struct Signer {
    token: Option<String>,
    settings: SigningSettings,
    leaves_payload_unsigned: bool,
}

impl Signer {
    fn presigning(seconds: u64) -> Self {
        let mut signer = Self::default();
        signer.settings.signature_location = SignatureLocation::QueryParams;
        signer.settings.expires_in = Some(Duration::from_secs(seconds));
        signer
    }

    fn sign(self, mut request: Message) -> Message {
        let time = UNIX_EPOCH + NOW.as_duration().unsigned_abs();
        let identity = Credentials::new("AKID", SECRET, self.token, None, "test").into();
        let params = SigningParams::builder().identity(&identity).region("eu-west-1").name("sqs").time(time);
        let params = params.settings(self.settings).build().unwrap().into();
        let headers = request.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
        let body = if self.leaves_payload_unsigned {
            SignableBody::UnsignedPayload
        } else {
            SignableBody::Bytes(request.body())
        };
        let signable = SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers, body);
        let (instructions, _) = sign(signable.unwrap(), &params).unwrap().into_parts();
        instructions.apply_to_request_http1x(&mut request);
        request
    }
}

/// Returns the session token.
fn verify(request: &Message, secret: &str, now: Timestamp) -> Result<Option<String>, Error> {
    let (parts, body) = request.clone().into_parts();
    Signature::of(&parts, now)?.verify(secret, &body)?;
    Ok(session_token(&parts).map(String::from))
}

fn plain() -> Message {
    Request::post("http://server/").header("host", "server").body(b"{}".into()).unwrap()
}

fn text(rng: &mut Rng, alphabet: &str, length_max: usize) -> String {
    let alphabet: Vec<_> = alphabet.chars().collect();
    (0..rng.usize(..=length_max)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

fn escaped(rng: &mut Rng) -> String {
    utf8_percent_encode(&text(rng, "aZ09-_~ +/%&=:*$é😀", 6), NON_ALPHANUMERIC).to_string()
}

fn random_request(rng: &mut Rng) -> Message {
    let mut uri = String::from("http://server:4566/");
    for _ in 0..rng.usize(..4) {
        uri += &[escaped(rng), text(rng, "a-_~:$*@", 3), text(rng, "/", 2)].concat();
    }
    for index in 0..rng.usize(..6) {
        let (name, value) = (text(rng, "aA-._", 2) + &escaped(rng), escaped(rng) + &text(rng, "a+:/*", 2));
        uri += &format!("{}p{name}{}{value}", if index == 0 { '?' } else { '&' }, text(rng, "=", 1));
    }
    let method = rng.choice([Method::GET, Method::POST, Method::PUT, Method::DELETE]).unwrap();
    let mut request = Request::builder().method(method).uri(uri).header("host", "server:4566");
    for _ in 0..rng.usize(..6) {
        let name = rng.choice(["content-type", "x-amz-target", "x-amz-log-type", "x-other"]).unwrap();
        request = request.header(name, text(rng, "aB1  ,;=\"", 12).trim());
    }
    request.body(text(rng, "{}\"a\n\0é", 300).into()).unwrap()
}

fn edit_uri(request: &mut Message, edit: impl FnOnce(String) -> String) {
    *request.uri_mut() = edit(request.uri().to_string()).parse().unwrap();
}

fn set_header(request: &mut Message, name: &'static str, value: &str) {
    request.headers_mut().insert(name, value.parse().unwrap());
}

/// Edits the URI and the headers alike, since a signature may be in either.
fn replace(request: &mut Message, old: &str, new: &str) {
    edit_uri(request, |uri| uri.replace(old, new));
    for value in request.headers_mut().values_mut() {
        *value = value.to_str().unwrap().replace(old, new).parse().unwrap();
    }
}

fn change_signature(request: &mut Message) {
    let all = format!("{} {:?}", request.uri(), request.headers().get("authorization").map(|value| value.to_str()));
    let signature = &all.split_once("Signature=").unwrap().1[..64];
    let last = if signature.ends_with('0') { '1' } else { '0' };
    replace(request, signature, &format!("{}{last}", &signature[..63]));
}

type Alteration = (&'static str, fn(&mut Message));

const ALTERATIONS: [Alteration; 13] = [
    ("method", |request| *request.method_mut() = Method::PATCH),
    ("path", |request| edit_uri(request, |uri| uri.replacen("4566/", "4566/x", 1))),
    ("dot segments", |request| edit_uri(request, |uri| uri.replacen("4566/", "4566/x/../", 1))),
    ("query", |request| edit_uri(request, |uri| format!("{uri}{}Action=A", if uri.contains('?') { '&' } else { '?' }))),
    ("host", |request| set_header(request, "host", "other")),
    ("target", |request| set_header(request, "x-amz-target", "AmazonSQS.PurgeQueue")),
    ("second target", |request| _ = request.headers_mut().append("x-amz-target", "A".parse().unwrap())),
    ("invocation type", |request| set_header(request, "x-amz-invocation-type", "Event")),
    ("body", |request| request.body_mut().push(b' ')),
    ("time", |request| replace(request, "T080000Z", "T080001Z")),
    ("region", |request| replace(request, "eu-west-1", "eu-west-2")),
    ("service", |request| replace(request, "sqs", "sts")),
    ("signature", change_signature),
];

#[test]
fn random_requests_verify_until_anything_is_altered() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut signer = if rng.bool() { Signer::presigning(60) } else { Signer::default() };
        signer.token = rng.bool().then(|| format!("t{}", text(rng, "aB1+/=", 20)));
        if rng.bool() {
            signer.settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        let (token, request) = (signer.token.clone(), signer.sign(random_request(rng)));
        assert_eq!(verify(&request, SECRET, NOW), Ok(token), "seed {seed}: {request:?}");
        assert_eq!(verify(&request, "rotated", NOW).unwrap_err().kind(), INVALID_SIGNATURE, "seed {seed}");
        for (what, alter) in ALTERATIONS {
            let mut altered = request.clone();
            alter(&mut altered);
            assert!(verify(&altered, SECRET, NOW).is_err(), "seed {seed}: another {what} passed");
        }
    }
}

#[test]
fn a_signature_lasts_fifteen_minutes_and_a_url_as_long_as_it_says() {
    for (signer, life) in [(Signer::default(), 900), (Signer::presigning(5), 5), (Signer::presigning(86400), 86400)] {
        let request = signer.sign(plain());
        let at = |seconds| verify(&request, SECRET, NOW + SignedDuration::from_secs(seconds));
        assert!(at(-900).is_ok() && at(life).is_ok());
        assert!(at(-901).unwrap_err().message().starts_with("Signature not yet current"));
        assert!(at(life + 1).unwrap_err().message().starts_with("Signature expired"));
    }
    let too_long = Signer::presigning(7 * 86400 + 1).sign(plain());
    assert_eq!(verify(&too_long, SECRET, NOW).unwrap_err().kind(), INCOMPLETE_SIGNATURE);
}

#[test]
fn an_unsigned_payload_is_refused() {
    let mut signer = Signer { leaves_payload_unsigned: true, ..Signer::default() };
    signer.settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    assert!(verify(&signer.sign(plain()), SECRET, NOW).unwrap_err().message().contains("no unsigned"));
}

#[test]
fn a_malformed_signature_is_told_what_it_lacks() {
    assert_eq!(verify(&plain(), SECRET, NOW).unwrap_err().kind(), MISSING_AUTHENTICATION_TOKEN);
    for (old, new, kind, message) in [
        ("AWS4-HMAC", "AWS4-ECDSA", INCOMPLETE_SIGNATURE, "algorithm"),
        ("Signature=", "Other=", INCOMPLETE_SIGNATURE, "'Signature'"),
        ("/aws4_request", "", INCOMPLETE_SIGNATURE, "Credential"),
        ("host;", "", INCOMPLETE_SIGNATURE, "'Host'"),
        ("host;", "host;host;", INCOMPLETE_SIGNATURE, "once"),
        ("host;", "absent;host;", INVALID_SIGNATURE, "'absent'"),
        ("T080000Z", "T08:00Z", INCOMPLETE_SIGNATURE, "basic format"),
        ("/20270115/", "/20270114/", INVALID_SIGNATURE, "scope"),
    ] {
        let mut request = Signer::default().sign(plain());
        replace(&mut request, old, new);
        let error = verify(&request, SECRET, NOW).unwrap_err();
        assert!(error.kind() == kind && error.message().contains(message), "{old}: {error}");
    }
}
