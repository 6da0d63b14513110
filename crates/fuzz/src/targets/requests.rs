//! What clients send: requests in each protocol, their signatures, and receipt handles.
//!
//! A request's parts are its method, its URI, its headers with ` | ` between them, and its body.

use std::fmt::Debug;
use std::sync::LazyLock;

use engine::queues::Receipts;
use http::request::Parts;
use minicbor::Encoder;
use serde_json::Value;
use shard::{QueueId, Receipt, Seq};
use wire::sigv4::{Signature, session_token};
use wire::{Call, Error, Operation, Protocol, cloudwatch, events, iam, lambda, pipes, scheduler, sqs, sts};

use super::{is_json, lines, texts};
use crate::Input;

/// When the samples were signed, and with what.
const SIGNED_AT: jiff::Timestamp = jiff::Timestamp::constant(1_800_000_000, 0);
const KEY_ID: &str = "AKID";
const SECRET: &str = "secret";
/// Escaping makes an error longer than the input that it quotes, and each bad item has a sentence of its own.
const REFUSAL_BYTES_PER_BYTE_MAX: usize = 8;
const REFUSAL_BYTES_FREE: usize = 64 << 10;

/// `None` if HTTP itself would refuse it. HTTP also drops the space around a value.
fn head(input: &[Vec<u8>]) -> Option<Parts> {
    let request = http::Request::builder().method(&input[0][..]).uri(&input[1][..]);
    let [_, _, headers] = texts(input);
    let headers = headers.split(" | ").filter_map(|header| header.split_once(": "));
    let request = headers.fold(request, |request, (name, value)| request.header(name, value.trim_ascii()));
    Some(request.body(()).ok()?.into_parts().0)
}

/// The request as JSON, which reads as the same request again.
fn decode_as<T: Operation + Debug>(call: &Call) -> Result<String, Error> {
    let request = call.decode::<T>()?;
    let json = serde_json::to_string(&request).expect("a request is JSON");
    let again = wire::from_json::<T>(json.as_bytes()).unwrap_or_else(|error| panic!("{json} is refused: {error:?}"));
    assert_eq!(format!("{again:?}"), format!("{request:?}"));
    Ok(json)
}

/// Between them, these operations have every kind of member in every place.
fn decode(call: &Call) -> Result<String, Error> {
    macro_rules! among {
        ($($service:ident: $($request:ident)+;)+) => {
            $($(if (call.service, call.operation) == ($service::$request::SERVICE, $service::$request::NAME) {
                return decode_as::<$service::$request>(call);
            })+)+
        };
    }
    among! {
        cloudwatch: GetMetricDataInput GetMetricStatisticsInput ListMetricsInput;
        events: CreateConnectionRequest PutEventsRequest PutRuleRequest PutTargetsRequest StartReplayRequest;
        iam: CreateRoleRequest ListRolesRequest;
        lambda: CreateEventSourceMappingRequest CreateFunctionRequest GetFunctionRequest InvocationRequest;
        pipes: CreatePipeRequest ListPipesRequest UntagResourceRequest;
        scheduler: CreateScheduleInput DeleteScheduleInput TagResourceInput;
        sqs: CreateQueueRequest DeleteMessageBatchRequest ReceiveMessageRequest SendMessageRequest SendMessageBatchRequest;
        sts: AssumeRoleRequest;
    }
    Err(call.unsupported())
}

/// A request is decoded, or gets a refusal of bounded size that its client can read.
pub fn request(input: &[Vec<u8>]) -> bool {
    decoded(input).is_some()
}

fn decoded(input: &[Vec<u8>]) -> Option<String> {
    let parts = head(input)?;
    let (refusal, protocol) = match wire::recognize(&parts, input[3].clone().into()) {
        Ok(call) => match decode(&call) {
            Ok(json) => return Some(format!("{:?} {} {json}", call.service, call.operation)),
            Err(error) => (call.fail(&error), Some(call.protocol())),
        },
        Err(refusal) => (*refusal, None),
    };
    let (body, bytes) = (String::from_utf8_lossy(refusal.body()), input.iter().map(Vec::len).sum::<usize>());
    assert!(refusal.status().is_client_error(), "{}", refusal.status());
    assert!(refusal.body().len() <= REFUSAL_BYTES_FREE + REFUSAL_BYTES_PER_BYTE_MAX * bytes, "a long refusal: {body}");
    if refusal.headers()["content-type"] == "text/xml" {
        let is_xml = |next| matches!(next, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
        assert!(body.chars().all(is_xml) && body.matches('<').count() <= 16, "not XML: {body}");
    } else if matches!(protocol, Some(Protocol::Json | Protocol::QueryJson | Protocol::RestJson)) {
        assert!(is_json(&body), "not JSON: {body}");
    }
    None
}

/// Each is an operation and a body, once as JSON and once as CBOR.
pub fn cbor_samples() -> Vec<Input> {
    let samples = lines(include_str!("../../samples/cbor.tsv"));
    let encoded = |sample: &Input| vec![sample[0].clone(), as_cbor(&sample[1]).expect("the sample is JSON")];
    samples.iter().flat_map(|sample| [sample.clone(), encoded(sample)]).collect()
}

fn as_cbor(json: &[u8]) -> Option<Vec<u8>> {
    fn write(encoder: &mut Encoder<Vec<u8>>, value: &Value) {
        match value {
            Value::Null => _ = encoder.null(),
            Value::Bool(flag) => _ = encoder.bool(*flag),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => _ = encoder.i64(whole),
                None => _ = encoder.f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => _ = encoder.str(text),
            Value::Array(items) => {
                _ = encoder.array(items.len() as u64);
                items.iter().for_each(|item| write(encoder, item));
            }
            Value::Object(members) => {
                _ = encoder.begin_map();
                for (name, member) in members {
                    _ = encoder.str(name);
                    write(encoder, member);
                }
                _ = encoder.end();
            }
        }
    }
    let mut encoder = Encoder::new(Vec::new());
    write(&mut encoder, &serde_json::from_slice(json).ok()?);
    Some(encoder.into_writer())
}

/// A body means the same in CBOR as in JSON.
pub fn cbor(input: &[Vec<u8>]) -> bool {
    const SERVICE: &str = "GraniteServiceVersion20100801";
    let ([operation], body) = (texts(input), &input[1]);
    let post = |uri: &str, header: &str, body: &[u8]| decoded(&["POST".into(), uri.into(), header.into(), body.into()]);
    let (path, encoded) = (format!("/service/{SERVICE}/operation/{operation}"), as_cbor(body));
    let Some(request) = post(&path, "smithy-protocol: rpc-v2-cbor", encoded.as_ref().unwrap_or(body)) else {
        return false;
    };
    let in_json = encoded.and_then(|_| post("/", &format!("x-amz-target: {SERVICE}.{operation}"), body));
    assert!(in_json.is_none_or(|in_json| in_json == request));
    true
}

pub fn signed_samples() -> Vec<Input> {
    lines(include_str!("../../samples/signature.tsv"))
}

/// Who asks for what. Empty segments of a path name nothing.
fn meaning(input: &[Vec<u8>]) -> Option<String> {
    let parts = head(input)?;
    let request = decoded(input)?.replace('/', "");
    Some(format!("{:?} {:?} {request}", wire::Credential::of(&parts), session_token(&parts)))
}

/// No change that a signature survives changes what the request means.
pub fn signature(input: &[Vec<u8>]) -> bool {
    static SIGNED: LazyLock<Vec<String>> =
        LazyLock::new(|| signed_samples().iter().flat_map(|it| meaning(it)).collect());
    let Some(parts) = head(input) else { return false };
    let signature = Signature::of(&parts, SIGNED_AT).ok().filter(|it| it.credential.access_key_id == KEY_ID);
    let verified = signature.and_then(|signature| signature.verify(SECRET, &input[3]).ok());
    let Some(meaning) = verified.and_then(|()| meaning(input)) else { return false };
    assert!(SIGNED.contains(&meaning), "nobody signed {meaning}");
    true
}

const QUEUE: QueueId = QueueId(7);
const RECEIPT_KEY: [u8; 16] = [3; 16];

pub fn receipt_samples() -> Vec<Input> {
    let handle =
        |(seq, receive_count)| Receipts::new(RECEIPT_KEY).handle(QUEUE, Receipt { seq: Seq(seq), receive_count });
    [(0, 0), (1, 1), (1, 2), (u64::MAX, u32::MAX)].map(|receipt| vec![handle(receipt).into()]).into()
}

/// Only a handle that was given out is accepted, and only for its queue.
pub fn receipt(input: &[Vec<u8>]) -> bool {
    let ([handle], receipts) = (texts(input), Receipts::new(RECEIPT_KEY));
    assert_eq!(receipts.parse(QueueId(QUEUE.0 + 1), &handle), None);
    let Some(receipt) = receipts.parse(QUEUE, &handle) else { return false };
    assert!(receipt_samples().iter().any(|sample| sample == input) && receipts.handle(QUEUE, receipt) == handle);
    true
}
